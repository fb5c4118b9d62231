//! Instructions.

use std::sync::Arc;

use nncc_core::Op;

use crate::list::{Ends, Links, Node};
use crate::{Block, BlockId, ObjectId, RegionId};

/// One step of a program, with explicit inputs and outputs.
#[derive(Clone, Debug)]
pub struct Instr {
    pub(crate) kind: InstrKind,
    pub(crate) names: Vec<Arc<str>>,
    /// The inputs, then the outputs.
    pub(crate) operands: Vec<ObjectId>,
    pub(crate) input_count: usize,
    /// Where each operand is listed in its bag's reads or updates, so that unlinking needs no
    /// search.
    pub(crate) slots: Vec<usize>,
    links: Links<Instr, Block>,
}

/// What an instruction does. A condition is one `bool`. Regions take their arguments by value.
#[derive(Clone, Debug, PartialEq)]
pub enum InstrKind {
    /// Applies an operator.
    Eval(Op),
    /// `(source) -> (target)`: moves stored values, whatever their quantisation, from one bag to
    /// another.
    ///
    /// The source may be strided. The target has the source's shape; if it is state, only as many
    /// elements.
    Copy,
    /// `(condition, arguments...) -> (results...)`: runs one region on the arguments.
    If {
        /// Runs if the condition holds.
        then: RegionId,
        /// Runs if it does not.
        otherwise: RegionId,
    },
    /// `(limit, condition, carried..., invariants...) -> (carried..., scans...)`: runs the body
    /// while the condition holds, at most `limit` times, which is one `int64`.
    ///
    /// Each scan output stacks what all iterations gave along a new first axis.
    Loop {
        /// `(iteration, condition, carried..., invariants...) -> (condition, carried...,
        /// scans...)`. The first two inputs are scalars, and the iteration counts from zero.
        body: RegionId,
        /// How many values each iteration hands to the next.
        carried: usize,
    },
}

impl InstrKind {
    /// The regions that it runs.
    pub fn regions(&self) -> impl Iterator<Item = RegionId> + use<> {
        let regions = match *self {
            Self::Eval(_) | Self::Copy => [None, None],
            Self::If { then, otherwise } => [Some(then), Some(otherwise)],
            Self::Loop { body, .. } => [Some(body), None],
        };
        regions.into_iter().flatten()
    }

    /// A short name for messages, such as `Conv` or `Loop`.
    pub fn name(&self) -> String {
        match self {
            Self::Eval(op) => op.name(),
            Self::Copy => "Copy".into(),
            Self::If { .. } => "If".into(),
            Self::Loop { .. } => "Loop".into(),
        }
    }
}

impl Instr {
    /// An instruction to add to a module.
    pub fn new(kind: InstrKind, inputs: &[ObjectId], outputs: &[ObjectId]) -> Self {
        let operands = [inputs, outputs].concat();
        let input_count = inputs.len();
        Self {
            kind,
            names: Vec::new(),
            operands,
            input_count,
            slots: Vec::new(),
            links: Links::DETACHED,
        }
    }

    /// Says which of the model's nodes it stands for.
    pub fn named(self, names: Vec<Arc<str>>) -> Self {
        Self { names, ..self }
    }

    /// What it does.
    pub fn kind(&self) -> &InstrKind {
        &self.kind
    }

    /// The operator, if it applies one.
    pub fn op(&self) -> Option<&Op> {
        match &self.kind {
            InstrKind::Eval(op) => Some(op),
            _ => None,
        }
    }

    /// The model's nodes that it stands for: several after fusing.
    pub fn names(&self) -> &[Arc<str>] {
        &self.names
    }

    /// What it reads.
    pub fn inputs(&self) -> &[ObjectId] {
        &self.operands[..self.input_count]
    }

    /// What it writes.
    pub fn outputs(&self) -> &[ObjectId] {
        &self.operands[self.input_count..]
    }

    /// The block that holds it, until it is removed.
    pub fn block(&self) -> Option<BlockId> {
        self.links.parent
    }

    /// A number that grows along the block, with gaps. An insertion may change it, but never the
    /// order.
    pub fn position(&self) -> u64 {
        self.links.position
    }
}

impl Node for Instr {
    type Parent = Block;

    fn links(&self) -> &Links<Self, Block> {
        &self.links
    }

    fn links_mut(&mut self) -> &mut Links<Self, Block> {
        &mut self.links
    }

    fn ends(parent: &mut Block) -> &mut Ends<Self> {
        &mut parent.instrs
    }
}
