//! Storage.

use crate::{InstrId, ObjectId};

/// A run of elements that [`Object`](crate::Object)s view.
///
/// A bag takes its name, element type and size from its [`home`](Self::home) object.
#[derive(Clone, Debug)]
pub struct Bag {
    pub(crate) kind: BagKind,
    pub(crate) home: ObjectId,
    /// Every object on the bag but the home.
    pub(crate) aliases: Vec<ObjectId>,
    pub(crate) reads: Vec<Use>,
    pub(crate) updates: Vec<Use>,
    /// How many output ports show the bag.
    pub(crate) ports: usize,
}

/// Where a bag's contents come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BagKind {
    /// One instruction writes it, through the home object, before anything reads it.
    Temporary,
    /// It arrives through an input port of the model or of a region, and is never written.
    Input,
    /// Its value is in [`Data`](crate::Data). Any region may read it.
    Constant,
    /// It keeps its contents from run to run, starting from its value in [`Data`](crate::Data) or
    /// else from bytes of zero. Any region may read it, and update it by a copy, so program order
    /// matters. Its shape is known.
    State,
}

/// One operand of one instruction.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Use {
    pub(crate) instr: InstrId,
    pub(crate) operand: usize,
}

impl Bag {
    /// Where the contents come from.
    pub fn kind(&self) -> BagKind {
        self.kind
    }

    /// The object that the bag was made with: a dense view of all of it.
    pub fn home(&self) -> ObjectId {
        self.home
    }

    /// Every object on the bag, the home first.
    pub fn objects(&self) -> impl Iterator<Item = ObjectId> + '_ {
        [self.home].into_iter().chain(self.aliases.iter().copied())
    }

    /// The instructions that read the bag, once for each operand, in no particular order.
    pub fn reads(&self) -> impl ExactSizeIterator<Item = InstrId> + '_ {
        self.reads.iter().map(|read| read.instr)
    }

    /// The instructions that write the bag, in no particular order.
    pub fn updates(&self) -> impl ExactSizeIterator<Item = InstrId> + '_ {
        self.updates.iter().map(|update| update.instr)
    }

    /// The instruction that computes a temporary.
    pub fn producer(&self) -> Option<InstrId> {
        self.updates()
            .next()
            .filter(|_| self.kind == BagKind::Temporary)
    }

    /// Whether an output of the model or of a region views the bag.
    pub fn is_output(&self) -> bool {
        self.ports > 0
    }

    /// Whether an instruction reads the bag or an output views it.
    pub fn is_used(&self) -> bool {
        self.is_output() || !self.reads.is_empty()
    }
}
