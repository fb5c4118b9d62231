//! A model's graph as it is planned: which operation runs where, in what order, and on whose
//! results.

use std::collections::HashMap;

use coco_ir::{BagId, BlockId, BlockKind, Code, InstrId, InstrKind, ObjectId, RegionId};
use enco_lower::{Backends, Subnet};
use neurun_core::{Assignment, Lowered, OperandId, OperationId, PlanState, Site};

use crate::{Model, Result, Shape};

/// The graph in the order in which it runs, for whoever draws it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Outline {
    /// The model's inputs, then its operations, then its outputs. Reshapes cost nothing, and are
    /// left out.
    pub nodes: Vec<Node>,
    /// The subnets and what lies between them.
    pub sections: Vec<Section>,
}

/// Nodes that follow each other.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Section {
    /// The position of its first node. It ends where the next section begins.
    pub start: usize,
    /// As in `subnet 0` or `host`.
    pub title: String,
    /// How many branches and loops it lies in.
    pub depth: usize,
}

/// An operation, an input or an output.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Node {
    /// Its name in the model, or those of several nodes with ` + ` between.
    pub name: String,
    /// Its operator.
    pub op: String,
    /// The types of its results, as they lie in memory.
    pub result: String,
    /// Who runs it: a backend, or `host`. A port has none.
    pub backend: Option<String>,
    /// The earlier nodes whose results it reads.
    pub sources: Vec<usize>,
}

impl Model {
    /// Its graph for these input shapes.
    pub fn outline(&self, shapes: &[Shape]) -> Result<Outline> {
        let compiler = &self.0.compiler;
        let mut code = self.code().clone();
        compiler.specialization(shapes).run(&mut code)?;
        let (outline, writers, subnets) = Default::default();
        let mut tracer = Tracer {
            code: &code,
            backends: compiler.backends(),
            outline,
            writers,
            subnets,
        };
        tracer.section("inputs", 0);
        for port in code.module.inputs() {
            let node = tracer.add(&port.name, "Input", &[], &[port.object]);
            tracer.writers.insert(code.module[port.object].bag(), node);
        }
        tracer.region(code.module.main(), 0)?;
        tracer.section("outputs", 0);
        for port in code.module.outputs() {
            tracer.add(&port.name, "Output", &[port.object], &[port.object]);
        }
        Ok(tracer.outline)
    }
}

struct Tracer<'a> {
    code: &'a Code,
    backends: &'a Backends,
    outline: Outline,
    /// The node that last wrote each bag.
    writers: HashMap<BagId, usize>,
    subnets: usize,
}

impl Tracer<'_> {
    fn region(&mut self, region: RegionId, depth: usize) -> Result<()> {
        let module = &self.code.module;
        module
            .blocks(region)
            .try_for_each(|block| match module[block].kind() {
                BlockKind::Host => module
                    .instrs(block)
                    .try_for_each(|instr| self.host(instr, depth)),
                BlockKind::Subnet | BlockKind::Unsplit => self.subnet(block, depth),
            })
    }

    fn subnet(&mut self, block: BlockId, depth: usize) -> Result<()> {
        self.section(&format!("subnet {}", self.subnets), depth);
        self.subnets += 1;
        let Subnet {
            graph,
            inputs,
            outputs,
        } = Subnet::new(self.code, block)?;
        let mut plan = self.backends.plan(graph);
        let linearized = loop {
            match plan.state() {
                PlanState::Linearized(linearized) => break linearized,
                PlanState::NotCompiled(error) => return Err(error.clone().into()),
                _ => plan.advance(),
            };
        };
        let lowered = linearized.lowered();
        let graph = linearized.lowered().graph();
        let known = graph
            .inputs()
            .iter()
            .zip(inputs)
            .filter_map(|(&x, bag)| Some((x, *self.writers.get(&bag)?)));
        let mut writers: HashMap<OperandId, usize> = known.collect();
        for (id, operation) in linearized.order().flatten().map(|&id| (id, &graph[id])) {
            let sources: Vec<_> = operation
                .inputs
                .iter()
                .filter_map(|x| writers.get(x).copied())
                .collect();
            let Some((op, backend)) = placement(lowered, id) else {
                writers.extend(sources.first().map(|&node| (operation.outputs[0], node)));
                continue;
            };
            writers.extend(
                operation
                    .outputs
                    .iter()
                    .map(|&y| (y, self.outline.nodes.len())),
            );
            let result = operation
                .outputs
                .iter()
                .map(|&y| graph[y].ty.to_string())
                .collect::<Vec<_>>()
                .join(", ");
            self.outline.nodes.push(Node {
                name: operation.name.clone(),
                op,
                result,
                backend: Some(backend),
                sources,
            });
        }
        self.writers.extend(
            outputs
                .into_iter()
                .zip(graph.outputs())
                .filter_map(|(bag, y)| Some((bag, *writers.get(y)?))),
        );
        Ok(())
    }

    /// Control flow is a node that takes the operands, then its regions, then a node that gives the
    /// results.
    fn host(&mut self, id: InstrId, depth: usize) -> Result<()> {
        let module = &self.code.module;
        let instr = &self.code.module[id];
        let name = instr.names().join(" + ");
        let op = instr.kind().name();
        let is_plain = matches!(instr.kind(), InstrKind::Eval(_) | InstrKind::Copy);
        self.section("host", depth);
        let first = self.add(
            &name,
            &op,
            instr.inputs(),
            if is_plain { instr.outputs() } else { &[] },
        );
        let mut last = first;
        let mut results = Vec::new();
        for region in instr.kind().regions() {
            self.writers.extend(
                module[region]
                    .inputs()
                    .iter()
                    .map(|port| (module[port.object].bag(), first)),
            );
            self.region(region, depth + 1)?;
            results.extend(module[region].outputs().iter().map(|port| port.object));
        }
        if !is_plain {
            self.section("host", depth);
            last = self.add(&name, &format!("End{op}"), &results, instr.outputs());
        }
        [first, last]
            .into_iter()
            .for_each(|node| self.outline.nodes[node].backend = Some("host".into()));
        self.writers
            .extend(instr.outputs().iter().map(|&y| (module[y].bag(), last)));
        Ok(())
    }

    fn add(&mut self, name: &str, op: &str, inputs: &[ObjectId], outputs: &[ObjectId]) -> usize {
        let module = &self.code.module;
        let sources = inputs
            .iter()
            .filter_map(|&x| self.writers.get(&module[x].bag()).copied())
            .collect();
        let ty = |&y: &ObjectId| {
            module[y]
                .ty()
                .map_or(format!("{}[...]", module[y].dtype()), ToString::to_string)
        };
        let result = outputs.iter().map(ty).collect::<Vec<_>>().join(", ");
        self.outline.nodes.push(Node {
            name: name.into(),
            op: op.into(),
            result,
            sources,
            ..Node::default()
        });
        self.outline.nodes.len() - 1
    }

    /// Begins a section, unless that is the present one. An empty one is dropped.
    fn section(&mut self, title: &str, depth: usize) {
        let sections = &mut self.outline.sections;
        let start = self.outline.nodes.len();
        sections.pop_if(|last| last.start == start);
        if sections
            .last()
            .is_none_or(|last| (&*last.title, last.depth) != (title, depth))
        {
            sections.push(Section {
                start,
                title: title.into(),
                depth,
            });
        }
    }
}

/// The operator and the backend of an operation that takes a step.
fn placement(lowered: &Lowered, id: OperationId) -> Option<(String, String)> {
    let (op, backend) = match lowered.assignment(id) {
        Assignment::Compute(_) if lowered.graph().is_alias(id) => return None,
        Assignment::Compute(site) => (lowered.graph()[id].op.name(), site.backend),
        Assignment::Permute {
            to: Site { run: Some(_), .. },
            from: Site { run: None, .. },
            by,
        } => ("Upload".into(), by),
        Assignment::Permute {
            from: Site { run: Some(_), .. },
            to: Site { run: None, .. },
            by,
        } => ("Download".into(), by),
        Assignment::Permute { by, .. } => ("Permute".into(), by),
    };
    Some((op, lowered.backend(backend?).name().to_owned()))
}
