//! The owner of all entities, and the questions that it answers.

mod program;
mod storage;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Index;

use crate::id::Arena;
use crate::{
    Bag, BagId, Block, BlockId, Id, Instr, InstrId, Object, ObjectId, Port, Region, RegionId,
};

/// A program without its weights. Index it with any id.
///
/// Entities change only through the module's mutators, which keep parents, positions and def and
/// use links true. The other rules may be broken in the middle of a rewrite;
/// [`Code::verify`](crate::Code::verify) checks them.
#[derive(Clone, Debug)]
pub struct Module {
    /// The model's name.
    pub name: String,
    /// What else the file says about the model.
    pub metadata: BTreeMap<String, String>,
    bags: Arena<Bag>,
    objects: Arena<Object>,
    instrs: Arena<Instr>,
    blocks: Arena<Block>,
    regions: Arena<Region>,
}

impl Default for Module {
    fn default() -> Self {
        let mut module = Self {
            name: String::new(),
            metadata: BTreeMap::new(),
            bags: Arena::new(),
            objects: Arena::new(),
            instrs: Arena::new(),
            blocks: Arena::new(),
            regions: Arena::new(),
        };
        module.add_region();
        module
    }
}

impl Module {
    /// The outermost region.
    pub fn main(&self) -> RegionId {
        RegionId::FIRST
    }

    /// The model's inputs.
    pub fn inputs(&self) -> &[Port] {
        self[self.main()].inputs()
    }

    /// The model's outputs.
    pub fn outputs(&self) -> &[Port] {
        self[self.main()].outputs()
    }

    /// Every bag that was ever made, including those that passes have left without a use.
    pub fn bags(&self) -> impl ExactSizeIterator<Item = BagId> + '_ {
        self.bags.iter().map(|(bag, _)| bag)
    }

    /// The bag that `object` views.
    pub fn bag_of(&self, object: ObjectId) -> &Bag {
        &self[self[object].bag()]
    }

    /// The object that gives `bag` its name, element type and size.
    pub fn home(&self, bag: BagId) -> &Object {
        &self[self[bag].home()]
    }

    /// The blocks of `region`, in order.
    pub fn blocks(&self, region: RegionId) -> impl Iterator<Item = BlockId> + '_ {
        self[region].blocks.iter(&self.blocks)
    }

    /// The instructions of `block`, in order.
    pub fn instrs(&self, block: BlockId) -> impl Iterator<Item = InstrId> + '_ {
        self[block].instrs.iter(&self.instrs)
    }

    /// The instructions of all blocks of `region`, in order, without those of nested regions.
    pub fn region_instrs(&self, region: RegionId) -> impl Iterator<Item = InstrId> + '_ {
        self.blocks(region).flat_map(|block| self.instrs(block))
    }

    /// `root` and all regions below it, outer ones first.
    pub fn regions(&self, root: RegionId) -> Vec<RegionId> {
        let mut regions = vec![root];
        let mut done = 0;
        while let Some(&region) = regions.get(done) {
            regions.extend(
                self.region_instrs(region)
                    .flat_map(|instr| self[instr].kind().regions()),
            );
            done += 1;
        }
        regions
    }

    /// The instructions of all regions, outer regions first and each in order: a list to walk while
    /// editing.
    pub fn all_instrs(&self) -> Vec<InstrId> {
        self.regions(self.main())
            .into_iter()
            .flat_map(|region| self.region_instrs(region))
            .collect()
    }

    /// Whether both instructions are in one region and `first` runs earlier. It takes constant
    /// time.
    pub fn precedes(&self, first: InstrId, second: InstrId) -> bool {
        let locate = |instr: InstrId| {
            let block = &self[self[instr].block()?];
            Some((block.region()?, (block.position(), self[instr].position())))
        };
        locate(first)
            .zip(locate(second))
            .is_some_and(|(first, second)| first.0 == second.0 && first.1 < second.1)
    }

    /// The blocks with an instruction that reads `bag`.
    pub fn readers(&self, bag: BagId) -> BTreeSet<BlockId> {
        self[bag]
            .reads()
            .filter_map(|instr| self[instr].block())
            .collect()
    }

    /// The blocks with an instruction that writes `bag`.
    pub fn updaters(&self, bag: BagId) -> BTreeSet<BlockId> {
        self[bag]
            .updates()
            .filter_map(|instr| self[instr].block())
            .collect()
    }

    /// Points out an instruction in a message, by the model's names and with those escaped.
    pub fn describe(&self, instr: InstrId) -> String {
        let kind = self[instr].kind().name();
        let outputs = self[instr].outputs();
        let names: Vec<_> = self[instr]
            .names()
            .iter()
            .map(|name| format!("{name:?}"))
            .collect();
        match outputs
            .iter()
            .map(|&output| self[output].name())
            .find(|name| !name.is_empty())
        {
            _ if !names.is_empty() => format!("{kind} {}", names.join(" + ")),
            Some(output) => format!("the {kind} that writes {output:?}"),
            None => format!("an unnamed {kind}"),
        }
    }
}

macro_rules! index_by_id {
    ($($arena:ident: $entity:ty),*) => {
        $(impl Index<Id<$entity>> for Module {
            type Output = $entity;

            fn index(&self, id: Id<$entity>) -> &$entity {
                &self.$arena[id]
            }
        })*
    };
}
index_by_id!(bags: Bag, objects: Object, instrs: Instr, blocks: Block, regions: Region);
