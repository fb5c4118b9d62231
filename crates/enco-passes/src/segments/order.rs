//! Sorts instructions into parts, each as early as it can be.

use std::collections::{BTreeMap, HashMap};

use coco_ir::{BagId, BagKind, Code, InstrId};

use super::attentions;
use crate::access::accesses;
use crate::facts::Facts;

/// The instructions of one segment, in order.
pub(super) struct Part {
    pub(super) kind: PartKind,
    pub(super) instrs: Vec<InstrId>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum PartKind {
    Plain,
    Attention,
    /// One branch or loop.
    Control,
}

/// The plain part of a round runs first. After it come the others, which see nothing of each other.
type Round = usize;

pub(super) fn parts(code: &Code, facts: &Facts) -> Vec<Part> {
    let module = &code.module;
    let instrs: Vec<_> = module.region_instrs(module.main()).collect();
    let attentions = attentions::members(code, facts);
    // The parts that are not plain, each by its last instruction.
    let apart: HashMap<_, _> = (attentions
        .iter()
        .map(|(&instr, &last)| (instr, (last, PartKind::Attention))))
    .chain(
        instrs
            .iter()
            .filter(|&&instr| module[instr].kind().regions().next().is_some())
            .map(|&instr| (instr, (instr, PartKind::Control))),
    )
    .collect();
    let leader = |instr: InstrId| apart.get(&instr).map_or(instr, |&(last, _)| last);

    let mut rounds: HashMap<InstrId, Round> = HashMap::new();
    let mut state_users: HashMap<BagId, InstrId> = HashMap::new();
    for &id in &instrs {
        let instr = &module[id];
        let mut earlier: Vec<_> = instr
            .inputs()
            .iter()
            .filter_map(|&x| module.bag_of(x).producer())
            .collect();
        let state = accesses(module, id).filter(|&(bag, _)| module[bag].kind() == BagKind::State);
        earlier.extend(state.filter_map(|(bag, _)| state_users.insert(bag, id)));
        earlier.retain(|&other| leader(other) != leader(id));

        let after = |other: InstrId, is_awaited: bool| {
            rounds[&leader(other)] + usize::from(is_awaited || apart.contains_key(&other))
        };
        let seen = earlier.iter().map(|&other| after(other, false));
        let awaited = facts
            .awaited_producers(module, instr)
            .map(|other| after(other, true));
        // Masks and positions change with every token, so the first layers must not be with them.
        let least = usize::from(!attentions.is_empty() && facts.is_layer(module, instr));
        let round = seen.chain(awaited).fold(least, usize::max);
        let entry = rounds.entry(leader(id)).or_default();
        *entry = round.max(*entry);
    }
    // What is computed from constants alone waits for its first reader, which may fold it in.
    for &id in instrs
        .iter()
        .rev()
        .filter(|&&id| facts.is_fixed(module, id) && !apart.contains_key(&id))
    {
        let readers = module[id]
            .outputs()
            .iter()
            .flat_map(|&y| module.bag_of(y).reads());
        if let Some(round) = readers.map(|reader| rounds[&leader(reader)]).min() {
            rounds.insert(id, round);
        }
    }

    let mut parts: BTreeMap<_, Vec<InstrId>> = BTreeMap::new();
    for &id in &instrs {
        let (last, kind) = apart.get(&id).copied().unzip();
        parts
            .entry((rounds[&leader(id)], kind.unwrap_or(PartKind::Plain), last))
            .or_default()
            .push(id);
    }
    parts
        .into_iter()
        .map(|((_, kind, _), instrs)| Part { kind, instrs })
        .collect()
}
