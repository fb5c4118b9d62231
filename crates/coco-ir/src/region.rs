//! Regions, their ports and their blocks.

use nncc_core::{Dim, Shape};

use crate::list::{Ends, Links, Node};
use crate::{Instr, ObjectId, RegionId};

/// How deep regions may nest below the main one.
pub const MAX_NESTING: usize = 32;

/// A list of blocks between inputs and outputs: the whole model, a branch, or a loop's body.
///
/// A region is closed. Of the bags outside it, it may use only constants and state.
#[derive(Clone, Debug)]
pub struct Region {
    pub(crate) inputs: Vec<Port>,
    pub(crate) outputs: Vec<Port>,
    pub(crate) blocks: Ends<Block>,
}

impl Region {
    /// The inputs. Each is the home object of its own bag.
    pub fn inputs(&self) -> &[Port] {
        &self.inputs
    }

    /// The outputs, which are read when the region ends. Each is a dense object on a bag of any
    /// kind, and several may share one.
    pub fn outputs(&self) -> &[Port] {
        &self.outputs
    }
}

/// An input or output of the model or of a nested region.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Port {
    /// The name by which callers know it.
    pub name: String,
    /// The tensor.
    pub object: ObjectId,
    /// The axes as the file declares them, or `None` if it does not give the rank.
    pub dims: Option<Vec<Dim>>,
}

impl Port {
    /// Whether the declared axes allow `shape`.
    pub fn admits(&self, shape: &Shape) -> bool {
        let fits =
            |(dim, length): (&Dim, &usize)| !matches!(dim, Dim::Fixed(fixed) if fixed != length);
        self.dims.as_ref().is_none_or(|dims| {
            dims.len() == shape.rank() && dims.iter().zip(shape.iter()).all(fits)
        })
    }
}

/// A list of instructions that run in order.
#[derive(Clone, Debug)]
pub struct Block {
    kind: BlockKind,
    pub(crate) instrs: Ends<Instr>,
    links: Links<Block, Region>,
}

/// Who runs a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BlockKind {
    /// That is not decided yet.
    Unsplit,
    /// The target, as one unit.
    Subnet,
    /// The host, one instruction at a time.
    Host,
}

impl Block {
    pub(crate) fn new(kind: BlockKind) -> Self {
        Self {
            kind,
            instrs: Ends::EMPTY,
            links: Links::DETACHED,
        }
    }

    /// Who runs it.
    pub fn kind(&self) -> BlockKind {
        self.kind
    }

    /// The region that holds it, until it is removed.
    pub fn region(&self) -> Option<RegionId> {
        self.links.parent
    }

    /// A number that grows along the region, with gaps. An insertion may change it, but never the
    /// order.
    pub fn position(&self) -> u64 {
        self.links.position
    }
}

impl Node for Block {
    type Parent = Region;

    fn links(&self) -> &Links<Self, Region> {
        &self.links
    }

    fn links_mut(&mut self) -> &mut Links<Self, Region> {
        &mut self.links
    }

    fn ends(parent: &mut Region) -> &mut Ends<Self> {
        &mut parent.blocks
    }
}
