//! Code in segments that get their lengths one after the other.
//!
//! A segment starts wherever a shape depends on a value, and each branch or loop is one. Those
//! borders are needed. Others only save time: a decoder gets new lengths with every token, but they
//! change only around its caches. With each attention in a segment of its own, the layers between
//! them stay bound. The attentions have no weights and are alike, so binding one serves them all.

mod appends;
mod attentions;
mod likeness;
mod order;
mod values;

use std::collections::{HashMap, HashSet};

use coco_ir::{BagId, BagKind, Code, InstrId, InstrKind, ObjectId, RegionId};
use nncc_core::{ElementType, Op, Shape};

pub use self::appends::Append;
use self::order::{Part, PartKind};
use crate::facts::Facts;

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
    /// What it runs.
    pub body: Body,
    /// The value for each of its inputs.
    pub arguments: Vec<usize>,
}

/// What a [`Segment`] runs. The ports of its code are named by their positions.
pub enum Body {
    /// Code without control flow, whose shapes follow from those of its inputs and from the
    /// elements of the [`awaited`] ones.
    Straight(Box<Code>),
    /// What this earlier segment runs, from which it differs only in names.
    Twin(usize),
    /// The branch for true and that for false. A further argument, the first, decides.
    Branches(Box<[Code; 2]>),
    /// A loop.
    Loop(Box<HostLoop>),
}

/// An [`InstrKind::Loop`] that is taken out of its code. It can be planned as a whole if no shape
/// changes from trip to trip, and otherwise the host runs its body.
pub struct HostLoop {
    /// How errors name it.
    pub name: String,
    /// The one instruction.
    pub whole: Code,
    /// The positions of its integers that follow from shapes, as a number of trips may.
    pub counts: Vec<usize>,
    /// The body.
    pub body: Code,
    /// How many values each trip hands to the next.
    pub carried: usize,
    /// Those of them that only grow.
    pub appends: Vec<Append>,
    /// The element type of each scan output, and its shape after no trips.
    pub scans: Vec<(ElementType, Vec<usize>)>,
}

impl Segments {
    /// Cuts prepared or specialised code.
    pub fn of(mut code: Code) -> Self {
        values::make_whole(&mut code);
        let module = &code.module;
        let facts = Facts::of(&code);
        let inputs = module.inputs().iter().map(|port| port.object);
        let mut cutter = Cutter {
            code: &code,
            facts: &facts,
            values: inputs.zip(0..).collect(),
            count: module.inputs().len(),
            signatures: HashMap::new(),
        };
        let parts = order::parts(&code, &facts).into_iter().enumerate();
        let segments = parts.map(|(n, part)| cutter.segment(n, &part)).collect();
        let outputs = module
            .outputs()
            .iter()
            .map(|port| cutter.value(port.object))
            .collect();
        Self { segments, outputs }
    }
}

/// The bags of straight code whose elements decide shapes.
pub fn awaited(code: &Code) -> HashSet<BagId> {
    let module = &code.module;
    let mut awaited = HashSet::new();
    for instr in module
        .all_instrs()
        .into_iter()
        .rev()
        .map(|instr| &module[instr])
    {
        let leads_to_a_shape = instr.op() != Some(&Op::Shape)
            && instr
                .outputs()
                .iter()
                .any(|&y| awaited.contains(&module[y].bag()));
        for (position, &x) in instr.inputs().iter().enumerate() {
            if leads_to_a_shape || instr.op().is_some_and(|op| op.is_parameter(position)) {
                awaited.insert(module[x].bag());
            }
        }
    }
    awaited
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
    /// The number of the value that each object is.
    values: HashMap<ObjectId, usize>,
    count: usize,
    /// The first segment with each signature.
    signatures: HashMap<String, usize>,
}

impl Cutter<'_> {
    fn segment(&mut self, number: usize, part: &Part) -> Segment {
        let (segment, outputs) = match part.kind {
            PartKind::Control => self.control(part.instrs[0]),
            PartKind::Plain | PartKind::Attention => self.straight(number, part),
        };
        self.values
            .extend(outputs.iter().copied().zip(self.count..));
        self.count += outputs.len();
        segment
    }

    /// The number of an object's value, or else of its bag's.
    fn value(&self, object: ObjectId) -> usize {
        let home = self.code.module.bag_of(object).home();
        *self
            .values
            .get(&object)
            .unwrap_or_else(|| &self.values[&home])
    }

    /// The segment, and the objects that it gives.
    fn straight(&mut self, number: usize, part: &Part) -> (Segment, Vec<ObjectId>) {
        let module = &self.code.module;
        let members: HashSet<_> = part.instrs.iter().copied().collect();
        let is_own = |bag: BagId| {
            module[bag]
                .producer()
                .is_some_and(|instr| members.contains(&instr))
        };

        let written = part
            .instrs
            .iter()
            .flat_map(|&instr| module[instr].outputs());
        let written = written.map(|&y| module[y].bag()).filter(|&bag| is_own(bag));
        let needed =
            written.filter(|&bag| module[bag].reads().any(|reader| !members.contains(&reader)));
        let results = module.outputs().iter().map(|port| port.object);
        let results = results.filter(|&object| is_own(module[object].bag()));
        let outputs = distinct(needed.map(|bag| module[bag].home()).chain(results));

        let read = part.instrs.iter().flat_map(|&instr| module[instr].inputs());
        let is_passed = |&bag: &BagId| {
            matches!(module[bag].kind(), BagKind::Input | BagKind::Temporary) && !is_own(bag)
        };
        let inputs = distinct(read.map(|&object| module[object].bag()).filter(is_passed));
        let arguments = inputs
            .iter()
            .map(|&bag| self.value(module[bag].home()))
            .collect();

        let own = self.code.extract(&inputs, &part.instrs, &outputs);
        let first = match part.kind {
            PartKind::Attention => *self
                .signatures
                .entry(likeness::signature(&own))
                .or_insert(number),
            _ => number,
        };
        let body = if first == number {
            Body::Straight(Box::new(own))
        } else {
            Body::Twin(first)
        };
        (Segment { body, arguments }, outputs)
    }

    fn control(&self, id: InstrId) -> (Segment, Vec<ObjectId>) {
        let module = &self.code.module;
        let instr = &module[id];
        let body = match *instr.kind() {
            InstrKind::If { then, otherwise } => Body::Branches(Box::new(
                [then, otherwise].map(|region| region_code(self.code, region)),
            )),
            InstrKind::Loop { body, carried } => {
                Body::Loop(Box::new(self.host_loop(id, body, carried)))
            }
            InstrKind::Eval(_) | InstrKind::Copy => unreachable!("it is control flow"),
        };
        let arguments = instr.inputs().iter().map(|&x| self.value(x)).collect();
        let outputs = instr
            .outputs()
            .iter()
            .map(|&y| module.bag_of(y).home())
            .collect();
        (Segment { body, arguments }, outputs)
    }

    fn host_loop(&self, id: InstrId, body: RegionId, carried: usize) -> HostLoop {
        let module = &self.code.module;
        let instr = &module[id];
        let is_count = |&position: &usize| {
            let x = &module[instr.inputs()[position]];
            !x.dtype().is_float() && self.facts.follows_from_shapes(x.bag())
        };
        let scans = module[body].outputs()[1 + carried..].iter().map(|port| {
            let row = &module[port.object];
            let dims = row.shape().map_or(&[][..], Shape::dims);
            (row.element(), [&[0], dims].concat())
        });
        let mut body = region_code(self.code, body);
        HostLoop {
            appends: appends::extract(&mut body, carried),
            name: module.describe(id),
            whole: self.code.extract_instr(id),
            counts: (0..instr.inputs().len()).filter(is_count).collect(),
            body,
            carried,
            scans: scans.collect(),
        }
    }
}

/// Each item where it first comes.
fn distinct<T: Copy + Eq + std::hash::Hash>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut seen = HashSet::new();
    items.filter(|&item| seen.insert(item)).collect()
}
