//! Cuts a model's imported code where the file has its tensors.

use std::collections::{HashMap, HashSet};

use coco_ir::{BagId, BagKind, Code, InstrId, ObjectId};
use enco::{DType, Model, Tensor};
use nncc_core::Op;

use super::{Layer, Network, Node, Operand, OperandId, options};
use crate::Result;
use crate::formats::{Entry, Outline, Rule, Style};

/// The imported code, with what has been found out about its main region.
pub(super) struct Source<'a> {
    pub(super) code: &'a Code,
    by_name: HashMap<&'a str, BagId>,
    positions: HashMap<InstrId, usize>,
    /// The bags that depend on the model's inputs.
    computed: HashSet<BagId>,
}

/// Some instructions in their order, and the bags at which the walk to them stopped.
struct Cone {
    instrs: Vec<InstrId>,
    leaves: Vec<BagId>,
}

impl<'a> Source<'a> {
    fn new(code: &'a Code) -> Self {
        let module = &code.module;
        let bag = |object: &ObjectId| module[*object].bag();
        let mut computed: HashSet<_> = module
            .inputs()
            .iter()
            .map(|port| bag(&port.object))
            .collect();
        let constants = module
            .bags()
            .filter(|&bag| module[bag].kind() == BagKind::Constant);
        let mut bags: Vec<_> = constants.collect();
        let mut positions = HashMap::new();
        for (position, id) in module.region_instrs(module.main()).enumerate() {
            positions.insert(id, position);
            let outputs = module[id].outputs().iter().map(bag);
            bags.extend(outputs.clone());
            if module[id]
                .inputs()
                .iter()
                .any(|x| computed.contains(&bag(x)))
            {
                computed.extend(outputs);
            }
        }
        let by_name = bags.into_iter().map(|bag| (module.home(bag).name(), bag));
        let by_name = by_name.filter(|(name, _)| !name.is_empty()).collect();
        Self {
            code,
            by_name,
            positions,
            computed,
        }
    }

    pub(super) fn is_computed(&self, object: ObjectId) -> bool {
        self.computed.contains(&self.code.module[object].bag())
    }

    /// What it takes to compute `roots` from bags that are `given`.
    fn cone(&self, roots: &[BagId], given: impl Fn(BagId) -> bool) -> Cone {
        let module = &self.code.module;
        let mut pending: Vec<_> = roots.iter().rev().copied().collect();
        let mut seen = HashSet::new();
        let mut instrs = Vec::new();
        let mut leaves = Vec::new();
        while let Some(bag) = pending.pop() {
            if !seen.insert(bag) {
                continue;
            }
            if given(bag) {
                leaves.push(bag);
            } else if let Some(id) = module[bag].producer() {
                instrs.push(id);
                pending.extend(module[id].inputs().iter().rev().map(|&x| module[x].bag()));
            }
        }
        instrs.sort_by_key(|id| self.positions[id]);
        instrs.dedup();
        Cone { instrs, leaves }
    }

    /// The value of a dense object that does not depend on the inputs.
    pub(super) fn evaluate(&self, object: ObjectId) -> Result<Tensor> {
        if let Some(value) = self.code.value(object) {
            return Ok(value.into_owned());
        }
        let cone = self.cone(&[self.code.module[object].bag()], |_| false);
        let code = self.code.extract(&[], &cone.instrs, &[object]);
        Ok(Model::from_code(code, &options())?.session().run(&[])?[0].to_tensor()?)
    }

    fn find(&self, names: &[String]) -> Vec<BagId> {
        let bags = names
            .iter()
            .filter_map(|name| self.by_name.get(name.as_str()));
        bags.copied().collect()
    }

    fn operand(&self, bag: BagId) -> Operand {
        let home = self.code.module.home(bag);
        Operand {
            name: home.name().to_owned(),
            is_float: home.dtype() == DType::F32,
            ..Operand::default()
        }
    }
}

impl Network {
    pub(crate) fn new(code: &Code, outline: &Outline) -> Result<Self> {
        let module = &code.module;
        let source = Source::new(code);
        let mut network = Self {
            style: outline.style,
            nodes: Vec::new().into(),
            operands: Vec::new().into(),
            inputs: Vec::new(),
        };
        let mut ids = HashMap::new();
        for (port, name) in module.inputs().iter().zip(&outline.inputs) {
            let bag = module[port.object].bag();
            let operand = Operand {
                name: name.clone(),
                ..source.operand(bag)
            };
            let id = network.operands.push_and_get_key(operand);
            network.inputs.push(id);
            ids.insert(bag, id);
        }

        let mut entries = Vec::new();
        for (place, entry) in outline.entries.iter().enumerate() {
            let mut results = source.find(&entry.outputs);
            results.retain(|bag| source.computed.contains(bag));
            let producers = results.iter().filter_map(|&bag| module[bag].producer());
            if let Some(position) = producers.map(|id| source.positions[&id]).max() {
                entries.push((position, place, results));
            }
        }
        entries.sort_by_key(|&(position, place, _)| (position, place));
        for (_, place, results) in entries {
            network.add(&source, &outline.entries[place], place, &results, &mut ids)?;
        }

        let outputs: Vec<_> = module
            .outputs()
            .iter()
            .map(|port| module[port.object].bag())
            .collect();
        for bag in source.cone(&outputs, |bag| ids.contains_key(&bag)).leaves {
            network.operands[ids[&bag]].is_output = true;
        }
        network
            .nodes
            .iter_mut()
            .filter_map(|node| node.layer.as_mut())
            .for_each(|layer| layer.tie(&outline.tables));
        network.link();
        Ok(network)
    }

    fn add(
        &mut self,
        source: &Source<'_>,
        entry: &Entry,
        place: usize,
        results: &[BagId],
        ids: &mut HashMap<BagId, OperandId>,
    ) -> Result<()> {
        let module = &source.code.module;
        let mut quantised = source.find(&entry.constants);
        quantised.retain(|bag| !source.computed.contains(bag) && source.operand(*bag).is_float);
        let cone = source.cone(results, |bag| {
            ids.contains_key(&bag) || quantised.contains(&bag)
        });
        let (mut inputs, constants): (Vec<_>, Vec<_>) =
            cone.leaves.iter().partition(|bag| ids.contains_key(bag));
        // Of the inputs of a product, a tensor then comes before its gate.
        inputs.sort_by_key(|bag| (!self.operands[ids[bag]].is_float, ids[bag]));
        let given = [&inputs[..], &constants].concat();
        let homes: Vec<_> = results.iter().map(|&bag| module[bag].home()).collect();
        let mut code = source.code.extract(&given, &cone.instrs, &homes);
        for port in code.module.inputs() {
            code.data.remove(code.module[port.object].bag());
        }

        let mut instrs = cone.instrs;
        instrs.retain(|&id| module[id].inputs().iter().any(|&x| source.is_computed(x)));
        let is_layer = matches!(entry.rule, Rule::Layer { .. });
        let layer = is_layer
            .then(|| Layer::find(source, &instrs, entry))
            .transpose()?
            .flatten();
        let inputs: Vec<_> = inputs.iter().map(|bag| ids[bag]).collect();
        let floats: HashSet<_> = self
            .floats(&inputs)
            .map(|x| &self.operands[x].name)
            .collect();
        // A name that merely repeats another is not in the code, and could not be replaced.
        let is_plain = self.style == Style::Integer || floats == entry.inputs.iter().collect();
        let keeps_rule = match entry.rule {
            Rule::Layer { .. } => layer.is_some(),
            Rule::Affine => true,
            _ => is_plain,
        };
        let has_constant = matches!(&instrs[..], &[only] if matches!(module[only].op(), Some(Op::Binary(_))))
            && inputs.len() == 1;
        let rule = match keeps_rule {
            true => entry.rule,
            false if has_constant => Rule::Affine,
            false => Rule::Float,
        };

        let mut node = Node {
            name: entry.name.clone(),
            places: vec![place],
            rule,
            inputs,
            constants: Vec::new(),
            outputs: Vec::new(),
            layer,
            ops: instrs.iter().map(|&id| op(&module[id])).collect(),
            code,
        };
        for bag in constants {
            let constant = Some(source.evaluate(module[bag].home())?);
            node.constants.push(self.operands.push_and_get_key(Operand {
                constant,
                ..source.operand(bag)
            }));
        }
        for &bag in results {
            let id = self.operands.push_and_get_key(source.operand(bag));
            node.outputs.push(id);
            ids.insert(bag, id);
        }
        self.nodes.push(node);
        Ok(())
    }

    /// Tells each operand of its producer and its readers.
    pub(super) fn link(&mut self) {
        for operand in &mut self.operands {
            operand.producer = None;
            operand.readers.clear();
        }
        for (id, node) in self.nodes.iter_enumerated() {
            let has_floats = node.outputs.iter().any(|&y| self.operands[y].is_float);
            if has_floats || node.ops.first() != Some(&Op::Shape) {
                for &x in node.inputs.iter().chain(&node.constants) {
                    self.operands[x].readers.push(id);
                }
            }
            for &y in &node.outputs {
                self.operands[y].producer = Some(id);
            }
        }
    }
}

/// A copy moves elements as a transposition does. Nothing is known of a branch or a loop, as of a
/// selection.
fn op(instr: &coco_ir::Instr) -> Op {
    match instr.kind() {
        coco_ir::InstrKind::Eval(op) => op.clone(),
        coco_ir::InstrKind::Copy => Op::Transpose,
        _ => Op::Select,
    }
}
