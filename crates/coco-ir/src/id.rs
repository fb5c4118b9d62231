//! The ids by which a module's entities refer to each other.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;

use crate::{Bag, Block, Instr, Object, Region};

/// Names an entity of a [`Module`](crate::Module), and the same entity in every clone of that
/// module.
///
/// Ids are never reused. Looking one up in an unrelated module is a programming error and may
/// panic.
pub struct Id<T>(u32, PhantomData<fn() -> T>);

/// Names a [`Bag`].
pub type BagId = Id<Bag>;
/// Names an [`Object`].
pub type ObjectId = Id<Object>;
/// Names an [`Instr`].
pub type InstrId = Id<Instr>;
/// Names a [`Block`].
pub type BlockId = Id<Block>;
/// Names a [`Region`].
pub type RegionId = Id<Region>;

pub(crate) type Arena<T> = id_arena::Arena<T, Id<T>>;

impl<T> Id<T> {
    pub(crate) const FIRST: Self = Self(0, PhantomData);

    /// Counts the entities of one kind from zero, in the order of their making.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

// All arenas share one arena id, which keeps an id at four bytes and makes its value repeatable.
impl<T> id_arena::ArenaBehavior for Id<T> {
    type Id = Self;

    fn new_id(_arena: u32, index: usize) -> Self {
        Self(
            index.try_into().expect("memory runs out before ids do"),
            PhantomData,
        )
    }

    fn index(id: Self) -> usize {
        id.index()
    }

    fn arena_id(_: Self) -> u32 {
        0
    }

    fn new_arena_id() -> u32 {
        0
    }
}

// Deriving these would demand them of `T` too.
impl<T> Clone for Id<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Id<T> {}

impl<T> PartialEq for Id<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T> Eq for Id<T> {}

impl<T> PartialOrd for Id<T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T> Ord for Id<T> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.cmp(&other.0)
    }
}

impl<T> Hash for Id<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

impl<T> fmt::Debug for Id<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "#{}", self.0)
    }
}
