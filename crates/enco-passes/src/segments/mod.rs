//! Prepared code in segments that are planned apart, each for the shapes that it meets.
//!
//! A decoder gets new shapes with every token, but they change only around its caches. With each
//! attention in a segment of its own, the layers between them keep their plans. The attentions have
//! no weights and are alike, so one plan serves them all. A segment also starts wherever a shape
//! depends on a value.
//!
//! Where the borders lie decides only how much is planned again. Any would give the same results.

mod attentions;
mod facts;
mod likeness;
mod order;

use std::collections::{HashMap, HashSet};

use coco_ir::{BagId, BagKind, Code, InstrId, InstrKind, ObjectId, Port, RegionId};
use nncc_core::Op;

use self::facts::Facts;
use self::order::{Part, PartKind};

/// Segments that run one after the other. They pass *values*, which are numbered: first the code's
/// inputs, then the outputs of each segment in turn.
pub struct Segments {
    /// In order.
    pub segments: Vec<Segment>,
    /// The value for each of the code's outputs.
    pub outputs: Vec<usize>,
}

/// One of [`Segments`].
pub struct Segment {
    /// What it runs. The inputs of that are named by their positions.
    pub body: Body,
    /// One for each input.
    pub arguments: Vec<Argument>,
}

/// What a [`Segment`] runs.
#[allow(clippy::large_enum_variant)]
pub enum Body {
    /// Prepared code.
    Code(Code),
    /// The same, if it differs only in its names from the code of this earlier segment.
    Twin(Code, usize),
    /// The branch for true and that for false. A further argument, the first, decides.
    Branches([Code; 2]),
}

/// A value that a [`Segment`] takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Argument {
    /// Its number.
    pub value: usize,
    /// Whether shapes depend on its elements, so that it must be [frozen](crate::freeze).
    pub is_frozen: bool,
}

impl Segments {
    /// Cuts prepared code, unless that would gain nothing.
    pub fn of(code: &Code) -> Option<Self> {
        let module = &code.module;
        let is_open = |port: &Port| module[port.object].shape().is_none();
        if !module.inputs().iter().any(is_open) {
            return None;
        }
        let facts = Facts::of(code);
        let mut parts = order::parts(code, &facts);
        if let []
        | [
            Part {
                kind: PartKind::Plain,
                ..
            },
        ] = parts[..]
        {
            return None;
        }
        // Outputs that nothing computes are copied by a last segment.
        let is_computed = |port: &Port| module.bag_of(port.object).producer().is_some();
        if !module.outputs().iter().all(is_computed) {
            parts.push(Part {
                kind: PartKind::Plain,
                instrs: Vec::new(),
            });
        }
        let inputs = module.inputs().iter().map(|port| port.object);
        let mut cutter = Cutter {
            code,
            facts: &facts,
            freezes_all: parts.iter().all(|part| part.kind == PartKind::Plain),
            values: inputs.zip(0..).collect(),
            count: module.inputs().len(),
            signatures: HashMap::new(),
        };
        let segments = parts
            .iter()
            .enumerate()
            .map(|(n, part)| cutter.segment(n, part))
            .collect();
        let outputs = module
            .outputs()
            .iter()
            .map(|port| cutter.values[&port.object])
            .collect();
        Some(Self { segments, outputs })
    }
}

/// A region as code of its own.
fn region_code(code: &Code, region: RegionId) -> Code {
    let module = &code.module;
    let inputs: Vec<_> = module[region]
        .inputs()
        .iter()
        .map(|port| module[port.object].bag())
        .collect();
    let instrs: Vec<_> = module.region_instrs(region).collect();
    let outputs: Vec<_> = module[region]
        .outputs()
        .iter()
        .map(|port| port.object)
        .collect();
    code.extract(&inputs, &instrs, &outputs)
}

struct Cutter<'a> {
    code: &'a Code,
    facts: &'a Facts,
    /// Whether all that follows from shapes is frozen. Without a cache, no plan lasts longer for
    /// leaving it to the run.
    freezes_all: bool,
    /// The number of the value that each object is.
    values: HashMap<ObjectId, usize>,
    count: usize,
    /// The first segment with each signature.
    signatures: HashMap<String, usize>,
}

impl Cutter<'_> {
    fn segment(&mut self, number: usize, part: &Part) -> Segment {
        let code = self.code;
        let module = &code.module;
        let members: HashSet<_> = part.instrs.iter().copied().collect();
        let is_own = |bag: BagId| {
            module[bag]
                .producer()
                .is_some_and(|instr| members.contains(&instr))
        };

        let written = part
            .instrs
            .iter()
            .flat_map(|&instr| module[instr].outputs())
            .copied();
        let is_needed = |&object: &ObjectId| {
            module
                .bag_of(object)
                .reads()
                .any(|reader| !members.contains(&reader))
        };
        let results =
            module
                .outputs()
                .iter()
                .map(|port| port.object)
                .filter(|&object| match members.len() {
                    0 => module.bag_of(object).producer().is_none(),
                    _ => is_own(module[object].bag()),
                });
        let outputs = distinct(written.filter(is_needed).chain(results));

        let read = part
            .instrs
            .iter()
            .flat_map(|&instr| module[instr].inputs())
            .chain(&outputs);
        let is_passed = |&bag: &BagId| {
            matches!(module[bag].kind(), BagKind::Input | BagKind::Temporary) && !is_own(bag)
        };
        let inputs = distinct(read.map(|&object| module[object].bag()).filter(is_passed));
        let awaited = self.awaited(&part.instrs);
        let argument = |bag: BagId| Argument {
            value: self.values[&module[bag].home()],
            is_frozen: awaited.contains(&bag)
                || self.freezes_all && self.facts.follows_from_shapes(bag),
        };

        let segment = match part.kind {
            PartKind::Branches { then, otherwise } => {
                let instr = &module[part.instrs[0]];
                let arguments = instr.inputs().iter().map(|&x| Argument {
                    is_frozen: false,
                    ..argument(module[x].bag())
                });
                let branches = [then, otherwise].map(|region| region_code(code, region));
                let segment = Segment {
                    body: Body::Branches(branches),
                    arguments: arguments.collect(),
                };
                for (n, &y) in instr.outputs().iter().enumerate() {
                    self.values.extend(
                        module
                            .bag_of(y)
                            .objects()
                            .map(|object| (object, self.count + n)),
                    );
                }
                self.count += instr.outputs().len();
                return segment;
            }
            kind => {
                let arguments = inputs.iter().copied().map(argument).collect();
                let own = code.extract(&inputs, &part.instrs, &outputs);
                let first = (kind == PartKind::Attention).then(|| {
                    *self
                        .signatures
                        .entry(likeness::signature(&own))
                        .or_insert(number)
                });
                let body = match first.filter(|&first| first != number) {
                    Some(first) => Body::Twin(own, first),
                    None => Body::Code(own),
                };
                Segment { body, arguments }
            }
        };
        self.values
            .extend(outputs.iter().copied().zip(self.count..));
        self.count += outputs.len();
        segment
    }

    /// The bags whose elements decide shapes among `instrs`.
    fn awaited(&self, instrs: &[InstrId]) -> HashSet<BagId> {
        let module = &self.code.module;
        let mut awaited = HashSet::new();
        for instr in instrs.iter().rev().map(|&instr| &module[instr]) {
            let leads_to_a_shape = instr.op() != Some(&Op::Shape)
                && instr
                    .outputs()
                    .iter()
                    .map(|&y| module[y].bag())
                    .any(|y| awaited.contains(&y) && self.facts.follows_from_shapes(y));
            for (n, bag) in instr.inputs().iter().map(|&x| module[x].bag()).enumerate() {
                let is_awaited = match instr.kind() {
                    InstrKind::Eval(op) => op.is_parameter(n),
                    InstrKind::Copy => false,
                    InstrKind::If { .. } | InstrKind::Loop { .. } => {
                        self.facts.follows_from_shapes(bag)
                    }
                };
                if is_awaited || leads_to_a_shape {
                    awaited.insert(bag);
                }
            }
        }
        awaited
    }
}

/// Each item where it first comes.
fn distinct<T: Copy + Eq + std::hash::Hash>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut seen = HashSet::new();
    items.filter(|&item| seen.insert(item)).collect()
}
