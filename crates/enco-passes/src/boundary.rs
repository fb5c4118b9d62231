//! What crosses the edge of a block.

use std::collections::{BTreeSet, HashSet};

use coco_ir::{BagId, BagKind, BlockId, BlockKind, Module};

use crate::access::{Access, accesses};

/// The bags that a block takes and gives, each once and in the order of their first use. Constants
/// are neither.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Boundary {
    /// The block.
    pub block: BlockId,
    /// What it reads that is state, an input of its region, or written by another block.
    pub inputs: Vec<BagId>,
    /// What it writes that is state, an output of its region, or read by another block.
    pub outputs: Vec<BagId>,
}

impl Boundary {
    /// Finds the boundary of `block`.
    pub fn of(module: &Module, block: BlockId) -> Self {
        let is_elsewhere =
            |blocks: BTreeSet<BlockId>| blocks.into_iter().any(|other| other != block);
        let mut boundary = Self {
            block,
            inputs: Vec::new(),
            outputs: Vec::new(),
        };
        let mut seen = HashSet::new();
        for (id, access) in module
            .instrs(block)
            .flat_map(|instr| accesses(module, instr))
        {
            let bag = &module[id];
            let crosses = match (bag.kind(), access) {
                (BagKind::Constant, _) => false,
                (BagKind::State | BagKind::Input, _) => true,
                (BagKind::Temporary, Access::Read) => is_elsewhere(module.updaters(id)),
                (BagKind::Temporary, Access::Update) => {
                    bag.is_output() || is_elsewhere(module.readers(id))
                }
            };
            if crosses && seen.insert((id, access)) {
                if access == Access::Read {
                    &mut boundary.inputs
                } else {
                    &mut boundary.outputs
                }
                .push(id);
            }
        }
        boundary
    }
}

/// The boundary of every subnet, outer regions first and each in order.
pub fn subnets(module: &Module) -> Vec<Boundary> {
    let blocks = module
        .regions(module.main())
        .into_iter()
        .flat_map(|region| module.blocks(region));
    blocks
        .filter(|&block| module[block].kind() == BlockKind::Subnet)
        .map(|block| Boundary::of(module, block))
        .collect()
}
