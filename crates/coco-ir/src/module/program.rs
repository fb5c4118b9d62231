//! The mutators of regions, blocks and instructions.

use std::mem::replace;
use std::sync::Arc;

use nncc_core::Op;

use crate::list::{Ends, Links, Lists, Node};
use crate::{
    Block, BlockId, BlockKind, Instr, InstrId, InstrKind, Module, ObjectId, Place, Region, RegionId,
};

impl Module {
    /// Adds an empty region, for one instruction to run.
    pub fn add_region(&mut self) -> RegionId {
        self.regions.alloc(Region {
            inputs: Vec::new(),
            outputs: Vec::new(),
            blocks: Ends::EMPTY,
        })
    }

    /// Adds an empty block at `place`.
    pub fn add_block(&mut self, place: Place<Block, Region>, kind: BlockKind) -> BlockId {
        let block = self.blocks.alloc(Block::new(kind));
        self.move_block(block, place);
        block
    }

    /// Moves `block` to `place`.
    pub fn move_block(&mut self, block: BlockId, place: Place<Block, Region>) {
        Lists {
            nodes: &mut self.blocks,
            parents: &mut self.regions,
        }
        .insert(block, place);
    }

    /// Removes `block` with the instructions that are still in it.
    pub fn remove_block(&mut self, block: BlockId) {
        for instr in self.instrs(block).collect::<Vec<_>>() {
            self.remove_instr(instr);
        }
        Lists {
            nodes: &mut self.blocks,
            parents: &mut self.regions,
        }
        .detach(block);
    }

    /// Adds `instr` at `place`.
    pub fn add_instr(&mut self, place: Place<Instr, Block>, mut instr: Instr) -> InstrId {
        let operands = instr.operands.len();
        instr.slots = vec![0; operands];
        // A clone of an instruction that is on a list still has that one's links.
        *instr.links_mut() = Links::DETACHED;
        let instr = self.instrs.alloc(instr);
        (0..operands).for_each(|operand| self.link(instr, operand));
        self.move_instr(instr, place);
        instr
    }

    /// Moves `instr` to `place`.
    pub fn move_instr(&mut self, instr: InstrId, place: Place<Instr, Block>) {
        Lists {
            nodes: &mut self.instrs,
            parents: &mut self.blocks,
        }
        .insert(instr, place);
    }

    /// Removes `instr` and hands it back, with its regions emptied. What the id names from now on
    /// has no block and no operands.
    pub fn remove_instr(&mut self, instr: InstrId) -> Instr {
        for region in self[instr].kind().regions() {
            self.take_outputs(region);
            for block in self.blocks(region).collect::<Vec<_>>() {
                self.remove_block(block);
            }
        }
        (0..self[instr].operands.len()).for_each(|operand| self.unlink(instr, operand));
        Lists {
            nodes: &mut self.instrs,
            parents: &mut self.blocks,
        }
        .detach(instr);
        replace(
            &mut self.instrs[instr],
            Instr::new(InstrKind::Copy, &[], &[]),
        )
    }

    /// Lets `instr` read `object` as its input `index`.
    pub fn set_input(&mut self, instr: InstrId, index: usize, object: ObjectId) {
        assert!(
            index < self[instr].inputs().len(),
            "there is no input {index}"
        );
        self.set_operand(instr, index, object);
    }

    /// Lets `instr` write `object` as its output `index`.
    pub fn set_output(&mut self, instr: InstrId, index: usize, object: ObjectId) {
        self.set_operand(instr, self[instr].input_count + index, object);
    }

    /// The operator of `instr`, if it applies one.
    pub fn op_mut(&mut self, instr: InstrId) -> Option<&mut Op> {
        match &mut self.instrs[instr].kind {
            InstrKind::Eval(op) => Some(op),
            _ => None,
        }
    }

    /// The model's nodes that `instr` stands for.
    pub fn names_mut(&mut self, instr: InstrId) -> &mut Vec<Arc<str>> {
        &mut self.instrs[instr].names
    }

    fn set_operand(&mut self, instr: InstrId, operand: usize, object: ObjectId) {
        self.unlink(instr, operand);
        self.instrs[instr].operands[operand] = object;
        self.link(instr, operand);
    }
}
