//! The mutators of bags, objects and ports, and the upkeep of def and use links.

use std::mem::take;

use nncc_core::Shape;

use crate::bag::Use;
use crate::{Bag, BagId, BagKind, InstrId, Module, Object, ObjectId, Port, RegionId};

impl Module {
    /// Adds a bag with `home` as its first object, and returns that object.
    pub fn add_bag(&mut self, kind: BagKind, mut home: Object) -> ObjectId {
        home.bag = self.bags.next_id();
        let home = self.objects.alloc(home);
        self.bags.alloc(Bag {
            kind,
            home,
            aliases: Vec::new(),
            reads: Vec::new(),
            updates: Vec::new(),
            ports: 0,
        });
        home
    }

    /// Adds another view of `bag`.
    pub fn add_object(&mut self, bag: BagId, mut object: Object) -> ObjectId {
        object.bag = bag;
        let object = self.objects.alloc(object);
        self.bags[bag].aliases.push(object);
        object
    }

    /// Changes where the contents of `bag` come from.
    pub fn set_kind(&mut self, bag: BagId, kind: BagKind) {
        self.bags[bag].kind = kind;
    }

    /// Changes the name of one object.
    pub fn rename(&mut self, object: ObjectId, name: &str) {
        self.objects[object].name = name.into();
    }

    /// Gives a shape to all objects of a bag that has none yet, or with `None` takes that back.
    pub fn set_shape(&mut self, bag: BagId, shape: Option<Shape>) {
        for &alias in &self.bags[bag].aliases {
            self.objects[alias].set_shape(shape.clone());
        }
        self.objects[self.bags[bag].home].set_shape(shape);
    }

    /// Moves every object of `from` onto `into`, which must hold the same elements. The objects
    /// keep their names and types, and `from` is left without a use.
    ///
    /// # Panics
    /// If an instruction still writes `from`.
    pub fn merge_bag(&mut self, from: BagId, into: BagId) {
        let old = &mut self.bags[from];
        assert!(
            old.updates.is_empty() && from != into,
            "a bag is merged into another once nothing writes it"
        );
        let home = old.home;
        let aliases = take(&mut old.aliases);
        let reads = take(&mut old.reads);
        let ports = take(&mut old.ports);
        for object in [home].into_iter().chain(aliases) {
            self.objects[object].bag = into;
            self.bags[into].aliases.push(object);
        }
        self.bags[into].ports += ports;
        for read in reads {
            self.link(read.instr, read.operand);
        }
    }

    /// Inserts an input of `region` at `index`.
    pub fn insert_input(&mut self, region: RegionId, index: usize, port: Port) {
        self.regions[region].inputs.insert(index, port);
    }

    /// Takes away the input of `region` at `index`. Its bag stays.
    pub fn remove_input(&mut self, region: RegionId, index: usize) -> Port {
        self.regions[region].inputs.remove(index)
    }

    /// Lets the input of `region` at `index` arrive in another object.
    pub fn redirect_input(&mut self, region: RegionId, index: usize, object: ObjectId) {
        self.regions[region].inputs[index].object = object;
    }

    /// Appends an output to `region`.
    pub fn add_output(&mut self, region: RegionId, port: Port) {
        self.bags[self.objects[port.object].bag].ports += 1;
        self.regions[region].outputs.push(port);
    }

    /// Takes away all outputs of `region`.
    pub fn take_outputs(&mut self, region: RegionId) -> Vec<Port> {
        let ports = take(&mut self.regions[region].outputs);
        for port in &ports {
            self.bags[self.objects[port.object].bag].ports -= 1;
        }
        ports
    }

    /// Enters an operand among its bag's reads or updates.
    pub(super) fn link(&mut self, instr: InstrId, operand: usize) {
        let uses = self.uses(instr, operand);
        let slot = uses.len();
        uses.push(Use { instr, operand });
        self.instrs[instr].slots[operand] = slot;
    }

    /// The inverse of [`link`](Self::link).
    pub(super) fn unlink(&mut self, instr: InstrId, operand: usize) {
        let slot = self.instrs[instr].slots[operand];
        let uses = self.uses(instr, operand);
        uses.swap_remove(slot);
        if let Some(&moved) = uses.get(slot) {
            self.instrs[moved.instr].slots[moved.operand] = slot;
        }
    }

    fn uses(&mut self, instr: InstrId, operand: usize) -> &mut Vec<Use> {
        let instr = &self.instrs[instr];
        let bag = &mut self.bags[self.objects[instr.operands[operand]].bag];
        if operand < instr.input_count {
            &mut bag.reads
        } else {
            &mut bag.updates
        }
    }
}
