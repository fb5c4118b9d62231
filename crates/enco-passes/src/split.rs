//! Splitting regions into subnets and host blocks.

use std::collections::HashMap;

use coco_ir::{
    BagId, BagKind, BlockKind, Code, InstrId, InstrKind, Module, ObjectId, Place, RegionId,
};

use crate::access::{Access, accesses};
use crate::{Pass, Result};

/// Regroups the instructions of every region into as few blocks as their dependencies allow:
/// subnets, whose instructions the predicate accepts, and host blocks of the rest. Earlier blocks
/// do not matter.
///
/// Within a block instructions keep their order, and so does each update of state with the other
/// uses of that state.
pub struct Split<P>(pub P);

impl<P: Fn(&Code, InstrId) -> bool> Pass for Split<P> {
    fn name(&self) -> &str {
        "split"
    }

    fn run(&self, code: &mut Code) -> Result<()> {
        let mut written = vec![[0; 2]; code.module.bags().len()];
        for region in code.module.regions(code.module.main()) {
            let instrs = code
                .module
                .region_instrs(region)
                .map(|instr| (instr, self.0(code, instr)));
            let levels = schedule(&code.module, instrs, &mut written);
            regroup(&mut code.module, region, &levels);
        }
        Ok(())
    }
}

/// Whether `instr` can be planned ahead: it is no control flow, its shapes are known and its
/// parameters constant.
pub fn can_plan(code: &Code, instr: InstrId) -> bool {
    let module = &code.module;
    let instr = &code.module[instr];
    let settled = match instr.kind() {
        InstrKind::Eval(op) => {
            let mut inputs = instr.inputs().iter().enumerate();
            inputs.all(|(index, &input)| {
                !op.is_parameter(index) || module.bag_of(input).kind() == BagKind::Constant
            })
        }
        InstrKind::Copy => true,
        InstrKind::If { .. } | InstrKind::Loop { .. } => false,
    };
    settled
        && instr
            .inputs()
            .iter()
            .chain(instr.outputs())
            .all(|&operand| module[operand].shape().is_some())
}

/// Whether `instr` can be part of a program that is planned ahead, as control flow can if all
/// inside it can.
pub fn is_static(code: &Code, instr: InstrId) -> bool {
    let module = &code.module;
    let shaped = |object: ObjectId| module[object].shape().is_some();
    let region = |region: RegionId| {
        module[region]
            .inputs()
            .iter()
            .chain(module[region].outputs())
            .all(|port| shaped(port.object))
            && module
                .region_instrs(region)
                .all(|nested| is_static(code, nested))
    };
    match module[instr].kind() {
        InstrKind::Eval(_) | InstrKind::Copy => can_plan(code, instr),
        kind => {
            let operands = module[instr].inputs().iter().chain(module[instr].outputs());
            operands.copied().all(shaped) && kind.regions().all(region)
        }
    }
}

/// A place in a row of blocks where even levels are subnets and odd ones host blocks. There is one
/// for each way to start: `[0]` counts from level 0 and `[1]` from level 1.
type Levels = [usize; 2];

/// Puts each instruction on the first level of its kind that is below none of those it depends on.
/// No instruction could be earlier, so for each start no row of blocks is shorter.
fn schedule(
    module: &Module,
    instrs: impl Iterator<Item = (InstrId, bool)>,
    written: &mut [Levels],
) -> Vec<(InstrId, Levels)> {
    let later = |a: Levels, b: Levels| [a[0].max(b[0]), a[1].max(b[1])];
    // State outlives the region, so its levels are kept apart: those of its last update and of its
    // last use.
    let mut state: HashMap<BagId, (Levels, Levels)> = HashMap::new();
    let mut touched = Vec::new();
    let levels = instrs.map(|(instr, accepted)| {
        touched.extend(accesses(module, instr));
        let after = touched
            .iter()
            .map(|(bag, access)| match (state.get(bag), access) {
                (Some(&(updated, _)), Access::Read) => updated,
                (Some(&(_, used)), Access::Update) => used,
                (None, _) => written[bag.index()],
            });
        let levels = after
            .fold([0, 1], later)
            .map(|level| level + usize::from(level.is_multiple_of(2) != accepted));
        for (bag, access) in touched.drain(..) {
            if module[bag].kind() == BagKind::State {
                let (updated, used) = state.entry(bag).or_default();
                *used = later(*used, levels);
                *updated = if access == Access::Update {
                    levels
                } else {
                    *updated
                };
            } else if access == Access::Update {
                written[bag.index()] = levels;
            }
        }
        (instr, levels)
    });
    levels.collect()
}

fn regroup(module: &mut Module, region: RegionId, instrs: &[(InstrId, Levels)]) {
    let span = |start: usize| {
        let levels = instrs.iter().map(|(_, levels)| levels[start]);
        levels.clone().min().unwrap_or(0)..levels.max().map_or(0, |last| last + 1)
    };
    // On a tie, starting on the host never makes more subnets.
    let start = usize::from(span(1).len() <= span(0).len());
    let span = span(start);
    let old = module.blocks(region).collect::<Vec<_>>();
    let kind = |level: usize| {
        if level.is_multiple_of(2) {
            BlockKind::Subnet
        } else {
            BlockKind::Host
        }
    };
    let blocks: Vec<_> = span
        .clone()
        .map(|level| module.add_block(Place::End(region), kind(level)))
        .collect();
    for &(instr, levels) in instrs {
        module.move_instr(instr, Place::End(blocks[levels[start] - span.start]));
    }
    old.into_iter().for_each(|block| module.remove_block(block));
}
