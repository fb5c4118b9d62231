//! What an instruction touches, seen from its own region.

use coco_ir::{BagId, InstrId, Module, ObjectId};

use crate::edit::is_state;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Access {
    Read,
    Update,
}

/// The bags of the operands of `instr`, and the state that its regions use at any depth. A bag may
/// repeat.
pub(crate) fn accesses(
    module: &Module,
    instr: InstrId,
) -> impl Iterator<Item = (BagId, Access)> + '_ {
    let regions = module[instr]
        .kind()
        .regions()
        .flat_map(|region| module.regions(region));
    let nested = regions.flat_map(|region| {
        let results = module[region]
            .outputs()
            .iter()
            .map(|port| (port.object, Access::Read));
        module
            .region_instrs(region)
            .flat_map(|instr| operands(module, instr))
            .chain(results)
    });
    let all = operands(module, instr).chain(nested.filter(|&(object, _)| is_state(module, object)));
    all.map(|(object, access)| (module[object].bag(), access))
}

fn operands(module: &Module, instr: InstrId) -> impl Iterator<Item = (ObjectId, Access)> + '_ {
    let reads = module[instr]
        .inputs()
        .iter()
        .map(|&input| (input, Access::Read));
    reads.chain(
        module[instr]
            .outputs()
            .iter()
            .map(|&output| (output, Access::Update)),
    )
}

/// Whether running `instr` may change state.
pub(crate) fn updates_state(module: &Module, instr: InstrId) -> bool {
    accesses(module, instr)
        .any(|(bag, access)| access == Access::Update && is_state(module, module[bag].home()))
}
