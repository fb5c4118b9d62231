//! Some instructions as code of their own.

use std::collections::HashMap;

use crate::{
    BagId, BagKind, BlockKind, Code, Instr, InstrId, InstrKind, ObjectId, Place, Port, RegionId,
};

impl Code {
    /// New code that takes `inputs`, runs `instrs` and gives `outputs`. Ports are named by their
    /// positions. It has the constants that it reads, and all the state, in the same order.
    ///
    /// Whatever else the instructions read must be written by an earlier one of them.
    pub fn extract(&self, inputs: &[BagId], instrs: &[InstrId], outputs: &[ObjectId]) -> Self {
        let mut copier = Copier::new(self);
        let main = copier.into.module.main();
        let homes: Vec<_> = inputs.iter().map(|&bag| self.module[bag].home()).collect();
        copier.region(main, &homes, instrs, outputs);
        copier.into
    }

    /// The same for one instruction, with an input for each of its operands and an output for each
    /// of its results.
    pub fn extract_instr(&self, id: InstrId) -> Self {
        let instr = &self.module[id];
        let mut copier = Copier::new(self);
        let main = copier.into.module.main();
        copier.region(main, &[], &[id], instr.outputs());
        let module = &mut copier.into.module;
        let copy = module
            .region_instrs(main)
            .next()
            .expect("it has just been added");
        for (position, &x) in instr.inputs().iter().enumerate() {
            let object = module.add_bag(BagKind::Input, self.module[x].clone());
            module.insert_input(main, position, port(position, object));
            module.set_input(copy, position, object);
        }
        copier.into
    }
}

fn port(position: usize, object: ObjectId) -> Port {
    Port {
        name: position.to_string(),
        object,
        dims: None,
    }
}

struct Copier<'a> {
    from: &'a Code,
    into: Code,
    objects: HashMap<ObjectId, ObjectId>,
}

impl<'a> Copier<'a> {
    fn new(from: &'a Code) -> Self {
        let mut copier = Self {
            from,
            into: Code::default(),
            objects: HashMap::new(),
        };
        for bag in from.module.bags() {
            if from.module[bag].kind() == BagKind::State {
                copier.object(from.module[bag].home());
            }
        }
        copier
    }

    fn region(
        &mut self,
        region: RegionId,
        inputs: &[ObjectId],
        instrs: &[InstrId],
        outputs: &[ObjectId],
    ) {
        for (position, &input) in inputs.iter().enumerate() {
            let object = self.object(input);
            let module = &mut self.into.module;
            module.set_kind(module[object].bag(), BagKind::Input);
            module.insert_input(region, position, port(position, object));
        }
        let block = self
            .into
            .module
            .add_block(Place::End(region), BlockKind::Unsplit);
        for &instr in instrs {
            let instr = self.instr(&self.from.module[instr]);
            self.into.module.add_instr(Place::End(block), instr);
        }
        for (position, &output) in outputs.iter().enumerate() {
            let object = self.object(output);
            self.into.module.add_output(region, port(position, object));
        }
    }

    fn instr(&mut self, instr: &Instr) -> Instr {
        let kind = match *instr.kind() {
            InstrKind::If { then, otherwise } => InstrKind::If {
                then: self.nested(then),
                otherwise: self.nested(otherwise),
            },
            InstrKind::Loop { body, carried } => InstrKind::Loop {
                body: self.nested(body),
                carried,
            },
            ref kind => kind.clone(),
        };
        let [inputs, outputs] = [instr.inputs(), instr.outputs()].map(|objects| {
            objects
                .iter()
                .map(|&object| self.object(object))
                .collect::<Vec<_>>()
        });
        Instr::new(kind, &inputs, &outputs).named(instr.names().to_vec())
    }

    fn nested(&mut self, old: RegionId) -> RegionId {
        let module = &self.from.module;
        let [inputs, outputs] = [module[old].inputs(), module[old].outputs()]
            .map(|ports| ports.iter().map(|port| port.object).collect::<Vec<_>>());
        let instrs: Vec<_> = module.region_instrs(old).collect();
        let new = self.into.module.add_region();
        self.region(new, &inputs, &instrs, &outputs);
        new
    }

    fn object(&mut self, old: ObjectId) -> ObjectId {
        if let Some(&new) = self.objects.get(&old) {
            return new;
        }
        let object = self.from.module[old].clone();
        let old_bag = object.bag();
        let bag = &self.from.module[old_bag];
        let new = if bag.home() == old {
            let new = self.into.module.add_bag(bag.kind(), object);
            if let Some(value) = self.from.data.get(old_bag) {
                self.into
                    .data
                    .insert(self.into.module[new].bag(), value.clone());
            }
            new
        } else {
            let home = self.object(bag.home());
            self.into
                .module
                .add_object(self.into.module[home].bag(), object)
        };
        self.objects.insert(old, new);
        new
    }
}
