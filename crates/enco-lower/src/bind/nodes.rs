//! Straight code as a flat list, which is quick to walk for each new set of lengths.

use std::collections::{HashMap, HashSet};

use coco_ir::{BagId, BagKind, Code, Instr, InstrId, InstrKind, ObjectId};
use nncc_core::{Op, Tensor};
use smallvec::{SmallVec, smallvec};

/// A position in [`Nodes::slots`].
pub(super) type SlotId = usize;
type SlotIds = SmallVec<[SlotId; 3]>;

pub(super) struct Nodes {
    pub(super) slots: Vec<Slot>,
    pub(super) nodes: Vec<Node>,
    /// For the code's inputs, then for each piece of state.
    pub(super) inputs: Vec<SlotId>,
    /// For the code's outputs, then for each of `updates`.
    pub(super) outputs: Vec<SlotId>,
    /// The pieces of state that get a new value, by their numbers.
    pub(super) updates: Vec<usize>,
    /// The positions of the inputs whose elements decide shapes.
    pub(super) awaited: Vec<usize>,
}

/// A tensor that is written once.
pub(super) struct Slot {
    /// Gives it its name and element type.
    pub(super) object: ObjectId,
    pub(super) constant: Option<Tensor>,
    /// How many operands see its elements.
    reads: usize,
}

pub(super) struct Node {
    pub(super) kind: NodeKind,
    /// What it comes from, or else what first needs it.
    pub(super) instr: Option<InstrId>,
    pub(super) inputs: SlotIds,
    pub(super) outputs: SlotIds,
    /// Whether its elements decide shapes.
    pub(super) is_awaited: bool,
    /// Whether another node reads its first input too.
    pub(super) shares_input: bool,
    /// Nodes of one class give the same for the same inputs.
    pub(super) class: usize,
}

#[derive(Debug)]
pub(super) enum NodeKind {
    Op(Box<Op>),
    /// The same elements under the output's type, and under its shape if that is known.
    Retype,
}

impl NodeKind {
    pub(super) fn op(&self) -> Option<&Op> {
        match self {
            Self::Op(op) => Some(op),
            Self::Retype => None,
        }
    }
}

impl Nodes {
    pub(super) fn of(code: &Code) -> Self {
        let module = &code.module;
        let mut builder = Builder {
            code,
            awaited: enco_passes::awaited(code),
            slots: Vec::new(),
            nodes: Vec::new(),
            contents: HashMap::new(),
        };
        let given = module.inputs().iter().map(|port| module[port.object].bag());
        let state: Vec<_> = module
            .bags()
            .filter(|&bag| module[bag].kind() == BagKind::State)
            .collect();
        let awaited = given
            .clone()
            .enumerate()
            .filter(|(_, bag)| builder.awaited.contains(bag));
        let awaited = awaited.map(|(position, _)| position).collect();
        let inputs = given.chain(state.iter().copied());
        let inputs: Vec<_> = inputs
            .map(|bag| builder.write(module[bag].home()))
            .collect();

        for id in module.all_instrs() {
            builder.instr(id, &module[id]);
        }
        let outputs = module
            .outputs()
            .iter()
            .map(|port| builder.read(port.object, None));
        let mut outputs: Vec<_> = outputs.collect();
        let first_state = module.inputs().len();
        let is_updated = |&n: &usize| builder.contents[&state[n]] != inputs[first_state + n];
        let updates: Vec<_> = (0..state.len()).filter(is_updated).collect();
        outputs.extend(updates.iter().map(|&n| builder.contents[&state[n]]));

        let Builder {
            slots, mut nodes, ..
        } = builder;
        classify(code, &slots, &mut nodes);
        Self {
            slots,
            nodes,
            inputs,
            outputs,
            updates,
            awaited,
        }
    }
}

fn classify(code: &Code, slots: &[Slot], nodes: &mut [Node]) {
    let mut classes = HashMap::new();
    for node in nodes {
        node.shares_input = node.inputs.first().is_some_and(|&x| slots[x].reads > 1);
        let outputs = node.outputs.iter().map(|&y| &code.module[slots[y].object]);
        let outputs: Vec<_> = outputs.map(|y| (y.element(), y.shape().cloned())).collect();
        // An operator's floats have no hash.
        let key = (
            format!("{:?}", node.kind),
            outputs,
            node.is_awaited,
            node.shares_input,
        );
        let next = classes.len();
        node.class = *classes.entry(key).or_insert(next);
    }
}

struct Builder<'a> {
    code: &'a Code,
    awaited: HashSet<BagId>,
    slots: Vec<Slot>,
    nodes: Vec<Node>,
    /// The slot that holds each bag's present contents.
    contents: HashMap<BagId, SlotId>,
}

impl Builder<'_> {
    fn instr(&mut self, id: InstrId, instr: &Instr) {
        let module = &self.code.module;
        let (kind, inputs) = match instr.kind() {
            InstrKind::Eval(op) => {
                let inputs = instr.inputs().iter().map(|&x| self.read(x, Some(id)));
                (NodeKind::Op(Box::new(op.clone())), inputs.collect())
            }
            InstrKind::Copy => {
                let source = &module[instr.inputs()[0]];
                let kind = match source.view().filter(|_| !source.is_dense()) {
                    Some(view) => NodeKind::Op(Box::new(Op::View(view))),
                    None => NodeKind::Retype,
                };
                (kind, smallvec![self.contents(source.bag())])
            }
            InstrKind::If { .. } | InstrKind::Loop { .. } => unreachable!("the code is straight"),
        };
        let outputs = instr.outputs().iter().map(|&y| self.write(y)).collect();
        self.push(kind, Some(id), inputs, outputs);
    }

    fn push(&mut self, kind: NodeKind, instr: Option<InstrId>, inputs: SlotIds, outputs: SlotIds) {
        if kind.op() != Some(&Op::Shape) {
            inputs.iter().for_each(|&x| self.slots[x].reads += 1);
        }
        let bag = |&y: &SlotId| self.code.module[self.slots[y].object].bag();
        let is_awaited = outputs.iter().any(|y| self.awaited.contains(&bag(y)));
        self.nodes.push(Node {
            kind,
            instr,
            inputs,
            outputs,
            is_awaited,
            shares_input: false,
            class: 0,
        });
    }

    fn slot(&mut self, object: ObjectId, constant: Option<Tensor>) -> SlotId {
        self.slots.push(Slot {
            object,
            constant,
            reads: 0,
        });
        self.slots.len() - 1
    }

    fn write(&mut self, object: ObjectId) -> SlotId {
        let slot = self.slot(object, None);
        self.contents.insert(self.code.module[object].bag(), slot);
        slot
    }

    fn contents(&mut self, bag: BagId) -> SlotId {
        if let Some(&slot) = self.contents.get(&bag) {
            return slot;
        }
        let value = self
            .code
            .data
            .get(bag)
            .expect("what is neither an input nor computed is a constant");
        let slot = self.slot(self.code.module[bag].home(), Some(value.clone()));
        self.contents.insert(bag, slot);
        slot
    }

    /// The slot for a dense object: that of its bag, or one with the object's own type.
    fn read(&mut self, object: ObjectId, reader: Option<InstrId>) -> SlotId {
        let module = &self.code.module;
        let whole = self.contents(module[object].bag());
        if module[object].has_type_of(&module[self.slots[whole].object]) {
            return whole;
        }
        if let Some(value) = self.code.value(object) {
            return self.slot(object, Some(value.into_owned()));
        }
        let own = self.slot(object, None);
        self.push(NodeKind::Retype, reader, smallvec![whole], smallvec![own]);
        own
    }
}
