//! Makes all that passes between segments a whole, computed tensor.

use coco_ir::{
    BagKind, Block, BlockKind, Code, Instr, InstrId, InstrKind, Module, Object, ObjectId, Place,
};

use crate::edit::is_state;

/// Copies each operand of control flow and each output that is a constant, state, or another view
/// of a value. It does the same for state that decides a shape, so that a segment can end there.
pub(super) fn make_whole(code: &mut Code) {
    let module = &mut code.module;
    let main = module.main();
    for id in module.region_instrs(main).collect::<Vec<_>>() {
        for (position, x) in module[id].inputs().to_vec().into_iter().enumerate() {
            let needs_copy = match module[id].kind() {
                InstrKind::Eval(op) => op.is_parameter(position) && is_state(module, x),
                InstrKind::Copy => false,
                InstrKind::If { .. } | InstrKind::Loop { .. } => !is_value(module, x),
            };
            if needs_copy {
                let copy = copy(module, x, Place::Before(id));
                module.set_input(id, position, copy);
            }
        }
    }
    let block = module.add_block(Place::End(main), BlockKind::Unsplit);
    for mut port in module.take_outputs(main) {
        let is_plain = |instr: InstrId| module[instr].kind().regions().next().is_none();
        if !is_value(module, port.object)
            && !module.bag_of(port.object).producer().is_some_and(is_plain)
        {
            port.object = copy(module, port.object, Place::End(block));
        }
        module.add_output(main, port);
    }
}

fn is_value(module: &Module, x: ObjectId) -> bool {
    let bag = module.bag_of(x);
    matches!(bag.kind(), BagKind::Input | BagKind::Temporary)
        && module[x].has_type_of(&module[bag.home()])
}

fn copy(module: &mut Module, x: ObjectId, place: Place<Instr, Block>) -> ObjectId {
    let old = &module[x];
    let home = Object::new(old.name(), old.element(), old.shape().cloned());
    let copy = module.add_bag(BagKind::Temporary, home);
    module.add_instr(place, Instr::new(InstrKind::Copy, &[x], &[copy]));
    copy
}
