//! A model's tensors, by the names that its file gives them.

use std::collections::HashMap;

use coco_ir::{Module, ObjectId};

/// Those of the outermost region. Where a name repeats, it means a port, or else the last tensor
/// that has it.
pub(crate) struct Tensors<'a> {
    objects: HashMap<&'a str, ObjectId>,
    /// In the order in which they are computed.
    pub(crate) computed: Vec<(&'a str, ObjectId)>,
}

impl<'a> Tensors<'a> {
    pub(crate) fn of(module: &'a Module) -> Self {
        let results = module
            .region_instrs(module.main())
            .flat_map(|instr| module[instr].outputs());
        let named = results
            .map(|&object| (module[object].name(), object))
            .filter(|(name, _)| !name.is_empty());
        let mut computed: Vec<_> = named.collect();
        let ports = module
            .inputs()
            .iter()
            .chain(module.outputs())
            .map(|port| (&*port.name, port.object));
        let objects: HashMap<_, _> = computed.iter().copied().chain(ports).collect();
        computed.retain(|&(name, object)| module[objects[name]].bag() == module[object].bag());
        Self { objects, computed }
    }

    pub(crate) fn get(&self, name: &str) -> Option<ObjectId> {
        self.objects.get(name).copied()
    }
}
