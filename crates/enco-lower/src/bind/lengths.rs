//! Works out every shape of straight code, for one set of lengths.
//!
//! What is known of a tensor is a numbered *fact*, and equal facts have one number. Layers that are
//! alike therefore meet the same numbers, and all but the first cost a look-up for each node.

use std::hash::{Hash, Hasher};

use coco_ir::{Code, Object};
use enco_passes::Evaluator;
use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use nncc_core::{Error, Op, Operand, Result, Shape, Tensor, TensorType, View};
use smallvec::SmallVec;

use super::nodes::{Node, NodeKind, Nodes, SlotId};

/// Values of up to this many elements are taken for lengths. They are compared by their contents,
/// and what follows from them alone is computed while binding.
const FEW: usize = 16;

type FactId = u32;
type FactIds = SmallVec<[FactId; 4]>;

/// What is known of a tensor before the run.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Fact {
    pub(super) ty: TensorType,
    value: Option<Value>,
    /// If it is a copy: its view, and the number of elements in the tensor that it picks from.
    pub(super) origin: Option<(View, usize)>,
}

/// A large one is the same only as itself.
struct Value(Tensor);

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        match self.0.shape().count() {
            ..=FEW => self.0.bytes() == other.0.bytes(),
            _ => self.0.bytes().key() == other.0.bytes().key(),
        }
    }
}

impl Eq for Value {}

impl Hash for Value {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self.0.shape().count() {
            ..=FEW => self.0.bytes().hash(state),
            _ => self.0.bytes().key().hash(state),
        }
    }
}

impl Fact {
    pub(super) fn unknown(ty: TensorType) -> Self {
        Self {
            ty,
            value: None,
            origin: None,
        }
    }

    pub(super) fn known(value: Tensor) -> Self {
        Self {
            ty: value.ty().clone(),
            value: Some(Value(value)),
            origin: None,
        }
    }

    pub(super) fn value(&self) -> Option<&Tensor> {
        self.value.as_ref().map(|value| &value.0)
    }

    fn operand(&self) -> Operand<'_> {
        Operand {
            ty: &self.ty,
            value: self.value(),
        }
    }
}

/// What a node comes to for some lengths.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// Its outputs are constants.
    Known,
    /// It runs as it is.
    Computed,
    /// It is the same bytes as its source.
    Alias(Source),
    /// It copies the view in its [origin](Fact::origin). If that `is_split`, it has more axes than
    /// the output.
    Copy { source: Source, is_split: bool },
}

/// What a node that only moves elements reads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Source {
    Input,
    /// What its input is a copy of.
    Origin,
}

/// All that decides which operations a graph has: the role of each node, and the rank of its first
/// output.
pub(super) type Roles = Vec<(Role, u8)>;

pub(super) struct Lengths {
    facts: IndexSet<Fact, RandomState>,
    /// The facts up to this one are those of constants, and stay.
    constants: usize,
    of_slot: Vec<FactId>,
    /// By a node's class and its inputs.
    outcomes: HashMap<(usize, FactIds), (Role, FactIds)>,
    pub(super) roles: Roles,
}

impl Lengths {
    pub(super) fn new(nodes: &Nodes) -> Self {
        let mut lengths = Self {
            facts: IndexSet::default(),
            constants: 0,
            of_slot: vec![0; nodes.slots.len()],
            outcomes: HashMap::default(),
            roles: Vec::new(),
        };
        for (id, slot) in nodes.slots.iter().enumerate() {
            if let Some(value) = &slot.constant {
                lengths.of_slot[id] = lengths.number(Fact::known(value.clone()));
            }
        }
        lengths.constants = lengths.facts.len();
        lengths
    }

    pub(super) fn of(&self, slot: SlotId) -> &Fact {
        &self.facts[self.of_slot[slot] as usize]
    }

    /// Starts again from these facts, of which there is one for each input.
    pub(super) fn bind(
        &mut self,
        code: &Code,
        nodes: &Nodes,
        inputs: Vec<Fact>,
        evaluator: &dyn Evaluator,
    ) -> crate::Result<()> {
        self.facts.truncate(self.constants);
        self.outcomes.clear();
        self.roles.clear();
        for (&slot, fact) in nodes.inputs.iter().zip(inputs) {
            self.of_slot[slot] = self.number(fact);
        }
        for node in &nodes.nodes {
            let key = (
                node.class,
                node.inputs.iter().map(|&x| self.of_slot[x]).collect(),
            );
            let (role, outputs) = match self.outcomes.get(&key) {
                Some(outcome) => outcome,
                None => {
                    let rule = Rule {
                        node,
                        inputs: node.inputs.iter().map(|&x| self.of(x)).collect(),
                        outputs: node
                            .outputs
                            .iter()
                            .map(|&y| &code.module[nodes.slots[y].object])
                            .collect(),
                        evaluator,
                    };
                    let (role, facts) = rule.apply().map_err(|cause| blame(code, node, cause))?;
                    drop(rule);
                    let facts = facts.into_iter().map(|fact| self.number(fact)).collect();
                    self.outcomes.entry(key).or_insert((role, facts))
                }
            };
            for (&y, &fact) in node.outputs.iter().zip(outputs) {
                self.of_slot[y] = fact;
            }
            let rank = outputs
                .first()
                .map_or(0, |&fact| self.facts[fact as usize].ty.shape.rank());
            self.roles.push((*role, rank as u8));
        }
        Ok(())
    }

    fn number(&mut self, fact: Fact) -> FactId {
        self.facts.insert_full(fact).0 as FactId
    }
}

fn blame(code: &Code, node: &Node, cause: Error) -> crate::Error {
    match node.instr {
        Some(instr) => enco_passes::Error::at(&code.module, instr, cause).into(),
        None => cause.into(),
    }
}

/// One node with the facts of its inputs.
struct Rule<'a> {
    node: &'a Node,
    inputs: SmallVec<[&'a Fact; 4]>,
    outputs: SmallVec<[&'a Object; 1]>,
    evaluator: &'a dyn Evaluator,
}

type Outcome = (Role, SmallVec<[Fact; 1]>);

impl Rule<'_> {
    fn apply(&self) -> Result<Outcome> {
        let op = match &self.node.kind {
            NodeKind::Op(op) => &**op,
            NodeKind::Retype => {
                let old = &self.inputs[0].ty.shape;
                let shape = self.outputs[0].shape().unwrap_or(old);
                if shape.count() != old.count() {
                    return Err(Error::Invalid(format!(
                        "{old} does not fill the shape {shape}"
                    )));
                }
                return self.alias(self.outputs[0].element().shaped(shape.clone()));
            }
        };
        let operands: SmallVec<[_; 4]> = self.inputs.iter().map(|fact| fact.operand()).collect();
        let keeps_type = operands
            .first()
            .is_some_and(|x| x.ty.dtype == self.outputs[0].dtype());
        if let (Op::Reshape(_), true) = (op, keeps_type) {
            return self.alias(self.ty(0, op.infer(&operands)?.swap_remove(0))?);
        }
        if let Some(view) = op.view(&operands)?.filter(|_| keeps_type) {
            return self.moved(view);
        }
        if let Some(ty) = self.sole_part(op, &operands)? {
            return self.alias(ty);
        }
        let shapes = op.infer(&operands)?.into_iter().enumerate();
        let types = shapes
            .map(|(n, shape)| self.ty(n, shape))
            .collect::<Result<SmallVec<[_; 1]>>>()?;
        Ok(match self.evaluate(op, &types)? {
            Some(values) => (Role::Known, values.into_iter().map(Fact::known).collect()),
            None => (
                Role::Computed,
                types.into_iter().map(Fact::unknown).collect(),
            ),
        })
    }

    /// The type of output `n`, whose shape the code may state.
    fn ty(&self, n: usize, shape: Shape) -> Result<TensorType> {
        let object = self.outputs[n];
        match object.shape() {
            Some(stated) if *stated != shape => Err(Error::Invalid(format!(
                "{:?} has the shape {stated}, but gets {shape}",
                object.name()
            ))),
            _ => Ok(object.element().shaped(shape)),
        }
    }

    /// The result's type, if it is a concatenation to which only the first part adds anything.
    fn sole_part(&self, op: &Op, operands: &[Operand<'_>]) -> Result<Option<TensorType>> {
        if !matches!(op, Op::Concat(_)) || operands[1..].iter().any(|x| x.ty.shape.count() > 0) {
            return Ok(None);
        }
        let ty = self.ty(0, op.infer(operands)?.swap_remove(0))?;
        Ok((ty == *operands[0].ty).then_some(ty))
    }

    fn alias(&self, ty: TensorType) -> Result<Outcome> {
        let x = self.inputs[0];
        let (role, fact) = match x.value() {
            Some(value) => (Role::Known, Fact::known(value.with_type(ty)?)),
            None => (
                Role::Alias(Source::Input),
                Fact {
                    origin: x.origin.clone(),
                    ..Fact::unknown(ty)
                },
            ),
        };
        Ok((role, [fact].into()))
    }

    /// A copy of a copy becomes one, where a single view can express both.
    fn moved(&self, view: View) -> Result<Outcome> {
        let x = self.inputs[0];
        let shape = Shape::new(&view.dims)?;
        // A copy into state may have other axes than the state.
        let ty = match self.outputs[0].shape() {
            Some(stated) if stated.count() == shape.count() => self.ty(0, stated.clone())?,
            _ => self.ty(0, shape)?,
        };
        if view.is_whole(x.ty.shape.count()) {
            return self.alias(ty);
        }
        if let Some(value) = x.value().filter(|_| self.is_due(&[&ty])) {
            return Ok((Role::Known, [Fact::known(value.picked(&view, ty)?)].into()));
        }
        let joined = x
            .origin
            .as_ref()
            .and_then(|(first, count)| Some((first.then(&view)?, *count)));
        // The slices of a shuffle would each shuffle again, where they could be views of its result.
        let joined = joined.filter(|(both, _)| both.dims == view.dims || !self.node.shares_input);
        let source = if joined.is_some() {
            Source::Origin
        } else {
            Source::Input
        };
        let (view, count) = joined.unwrap_or((view, x.ty.shape.count()));
        if view.is_whole(count) {
            return Ok((Role::Alias(source), [Fact::unknown(ty)].into()));
        }
        let role = Role::Copy {
            source,
            is_split: view.dims != ty.shape.dims(),
        };
        Ok((
            role,
            [Fact {
                origin: Some((view, count)),
                ..Fact::unknown(ty)
            }]
            .into(),
        ))
    }

    /// Whether it is to be computed now, if its inputs are known.
    fn is_due(&self, outputs: &[&TensorType]) -> bool {
        // Such a result would be a constant for some lengths and not for others.
        let can_grow = matches!(
            self.node.kind.op(),
            Some(Op::Range | Op::Broadcast | Op::Tile | Op::Random { .. })
        );
        let mut types = self
            .inputs
            .iter()
            .map(|x| &x.ty)
            .chain(outputs.iter().copied());
        self.node.is_awaited || !can_grow && types.all(|ty| ty.shape.count() <= FEW)
    }

    fn evaluate(&self, op: &Op, outputs: &[TensorType]) -> Result<Option<Vec<Tensor>>> {
        if *op == Op::Shape {
            let lengths = Tensor::of_lengths(&self.inputs[0].ty.shape, outputs[0].dtype);
            return Ok(lengths.transpose()?.map(|value| vec![value]));
        }
        let is_known =
            self.inputs.iter().all(|x| x.value.is_some()) && !matches!(op, Op::Custom(_));
        if !is_known || !self.is_due(&outputs.iter().collect::<SmallVec<[_; 1]>>()) {
            return Ok(None);
        }
        let inputs: SmallVec<[_; 4]> = self
            .inputs
            .iter()
            .filter_map(|x| x.value().cloned())
            .collect();
        self.evaluator
            .evaluate(op, &inputs, outputs)
            .map_err(Error::Invalid)
    }
}
