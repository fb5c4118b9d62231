//! Finds the instructions that serve only one attention over a cache.

use std::collections::{HashMap, HashSet};

use coco_ir::{BagKind, Code, Instr, InstrId, Module, ObjectId};
use nncc_core::Op;

use crate::edit::is_state;
use crate::facts::Facts;

/// The most operators between a softmax and the product with the values.
const MAX_DETOUR: usize = 3;

/// A float constant with more elements than this, and one reader, is that layer's own weights.
const MAX_SHARED: usize = 8;

/// For each such instruction, the last one of its attention. No other result of an attention is
/// read outside it.
pub(super) fn members(code: &Code, facts: &Facts) -> HashMap<InstrId, InstrId> {
    let module = &code.module;
    let instrs: Vec<_> = module.region_instrs(module.main()).collect();
    let lasts: HashSet<_> = instrs
        .iter()
        .filter_map(|&instr| last_of_attention(module, facts, instr))
        .collect();
    if lasts.is_empty() {
        return HashMap::new();
    }
    let kept = kept_with_layers(module, facts, &instrs);

    let mut members = HashMap::new();
    for &id in instrs.iter().rev() {
        let instr = &module[id];
        if kept.contains(&id) || !may_join(module, facts, instr) {
            continue;
        }
        let mut readers = instr
            .outputs()
            .iter()
            .flat_map(|&y| module.bag_of(y).reads());
        let served = readers
            .next()
            .and_then(|reader| members.get(&reader).copied());
        let served = served.filter(|last| readers.all(|reader| members.get(&reader) == Some(last)));
        if let Some(last) = lasts.get(&id).copied().or(served) {
            members.insert(id, last);
        }
    }
    let cached: HashSet<_> = members
        .iter()
        .filter(|&(&id, _)| reads_cache(module, &module[id]))
        .map(|(_, &last)| last)
        .collect();
    members.retain(|_, last| cached.contains(last));
    members
}

/// If `id` is attention, or multiplies the weights of a softmax by values: itself, or what then masks its result.
fn last_of_attention(module: &Module, facts: &Facts, id: InstrId) -> Option<InstrId> {
    let instr = &module[id];
    let is_product = matches!(instr.op(), Some(Op::MatMul(_))) && !facts.is_layer(module, instr);
    let is_spelled_out = is_product && is_softmax(module, instr.inputs()[0], MAX_DETOUR);
    if !is_spelled_out && !matches!(instr.op(), Some(Op::Attention(_))) {
        return None;
    }
    let readers = module.bag_of(instr.outputs()[0]).reads();
    let mask = readers
        .filter(|&reader| module[reader].op() == Some(&Op::Select))
        .last();
    mask.or(Some(id))
}

fn is_softmax(module: &Module, object: ObjectId, detour: usize) -> bool {
    let Some(instr) = module.bag_of(object).producer().map(|instr| &module[instr]) else {
        return false;
    };
    match instr.op() {
        Some(Op::Softmax(_)) => true,
        Some(Op::Select | Op::Cast | Op::Reshape(_)) if detour > 0 => instr
            .inputs()
            .iter()
            .any(|&x| is_softmax(module, x, detour - 1)),
        _ => false,
    }
}

/// The layers, and the elementwise operators after them that can be their epilogues.
fn kept_with_layers(module: &Module, facts: &Facts, instrs: &[InstrId]) -> HashSet<InstrId> {
    let mut kept = HashSet::new();
    for &id in instrs {
        let instr = &module[id];
        let is_elementwise = matches!(
            instr.op(),
            Some(Op::Unary(_) | Op::Binary(_) | Op::Cast | Op::Requantize(_))
        );
        let mut producers = instr
            .inputs()
            .iter()
            .filter_map(|&x| module.bag_of(x).producer());
        if facts.is_layer(module, instr)
            || is_elementwise && producers.any(|producer| kept.contains(&producer))
        {
            kept.insert(id);
        }
    }
    kept
}

fn may_join(module: &Module, facts: &Facts, instr: &Instr) -> bool {
    let is_own_weight = |&x: &ObjectId| {
        let bag = module.bag_of(x);
        let is_large = module[x]
            .shape()
            .is_some_and(|shape| shape.count() > MAX_SHARED);
        bag.kind() == BagKind::Constant
            && bag.reads().len() == 1
            && is_large
            && module[x].dtype().is_float()
    };
    instr.kind().regions().next().is_none()
        && !instr
            .inputs()
            .iter()
            .chain(instr.outputs())
            .any(|&x| is_state(module, x))
        && !instr.inputs().iter().any(is_own_weight)
        && facts.awaited_producers(module, instr).next().is_none()
}

/// Whether it reads the elements of an input of floats whose shape is open.
fn reads_cache(module: &Module, instr: &Instr) -> bool {
    let is_cache = |&x: &ObjectId| {
        module.bag_of(x).kind() == BagKind::Input
            && module[x].shape().is_none()
            && module[x].dtype().is_float()
    };
    instr.op() != Some(&Op::Shape) && instr.inputs().iter().any(is_cache)
}
