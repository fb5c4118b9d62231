//! Brings the layouts that lowering chooses back into the code.

use std::collections::HashMap;

use coco_ir::{BagKind, BlockId, Code, Instr, InstrKind, Object, Place};
use enco_passes::{CopyElimination, DeadCodeElimination, Pipeline, ViewLowering, subnets};
use neurun_core::{Graph, PlanState};

use crate::{Backends, Result, Subnet};

/// Restates specialised code as `backends` would see it, with a copy wherever the order of axes
/// changes. A later split can then hand those copies to whoever is able to make them, and adds none
/// at the edges of its blocks.
pub fn settle_layouts(code: &mut Code, backends: &Backends) -> Result<()> {
    for block in subnets(&code.module)
        .into_iter()
        .map(|boundary| boundary.block)
    {
        let subnet = Subnet::new(code, block)?;
        let mut plan = backends.plan(subnet.graph.clone());
        plan.advance();
        match plan.state() {
            PlanState::Lowered(lowered) => rewrite(code, block, &subnet, lowered.graph()),
            PlanState::NotCompiled(error) => return Err(error.clone().into()),
            _ => unreachable!("lowering is a plan's first step"),
        }
    }
    Ok(Pipeline::default()
        .then(ViewLowering)
        .then(CopyElimination)
        .then(DeadCodeElimination)
        .run(code)?)
}

/// Fills `block` with `graph`, which has the inputs and outputs of `subnet`.
fn rewrite(code: &mut Code, block: BlockId, subnet: &Subnet, graph: &Graph) {
    for instr in code.module.instrs(block).collect::<Vec<_>>() {
        code.module.remove_instr(instr);
    }
    let homes = subnet.inputs.iter().map(|&bag| code.module[bag].home());
    let mut objects: HashMap<_, _> = graph.inputs().iter().copied().zip(homes).collect();
    for (id, operand) in graph.operands().iter_enumerated() {
        objects.entry(id).or_insert_with(|| match &operand.value {
            Some(value) => code.add_constant(&operand.name, value.clone()),
            None => {
                let home = Object::new(
                    &operand.name,
                    operand.ty.element(),
                    Some(operand.ty.shape.clone()),
                );
                code.module.add_bag(BagKind::Temporary, home)
            }
        });
    }
    for operation in graph.order().iter().map(|&id| &graph[id]) {
        let [inputs, outputs] = [&operation.inputs, &operation.outputs]
            .map(|operands| operands.iter().map(|x| objects[x]).collect::<Vec<_>>());
        let instr = Instr::new(InstrKind::Eval(operation.op.clone()), &inputs, &outputs);
        let names = Some(&*operation.name)
            .filter(|name| !name.is_empty())
            .map(Into::into);
        code.module
            .add_instr(Place::End(block), instr.named(names.into_iter().collect()));
    }
    for (y, &bag) in graph.outputs().iter().zip(&subnet.outputs) {
        let copy = Instr::new(InstrKind::Copy, &[objects[y]], &[code.module[bag].home()]);
        code.module.add_instr(Place::End(block), copy);
    }
}
