//! A group whose operations all work row by row, and its steps for a band.

mod rows;

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use self::rows::{Reach, Rowwise};
use super::write::{self, Part, Roots, Written};
use crate::memory::{self, Arena, Block};
use crate::{Backend, Graph, GraphBuilder, OperandId, Operation, Result, Slot, Step, Steps};

pub(super) struct Layer<'a> {
    backend: &'a dyn Backend,
    members: Vec<(&'a Operation, Rowwise<'a>)>,
    pub(super) reads: Vec<Read>,
    pub(super) output: OperandId,
    pub(super) rows: usize,
    row_bytes: usize,
    /// Most bands are alike, and share their kernels.
    compiled: RefCell<HashMap<Form, Rc<Band>>>,
}

/// A band's height, and the padding and length of each of its reads.
type Form = (usize, Vec<[usize; 3]>);

/// An input from outside the group, unless it is all of a constant.
pub(super) struct Read {
    pub(super) tensor: OperandId,
    reach: Option<Reach>,
    bytes: usize,
}

impl Read {
    pub(super) fn bytes(&self, rows: &Range<usize>) -> Range<usize> {
        let Some(reach) = self.reach else { return 0..self.bytes };
        let (units, size) = (reach.units(rows), self.bytes / reach.len);
        units.start * size..units.end * size
    }
}

/// The steps for some rows.
pub(super) struct Band {
    pub(super) steps: Steps,
    /// What the steps call each read, and then the output.
    operands: Vec<OperandId>,
    /// Where their temporaries lie in one block.
    pub(super) working: Arena,
}

impl Band {
    /// Its steps, on `parts` for the reads and then the output, and on what `temporary` gives for each of its temporaries.
    pub(super) fn steps_on(&self, parts: &[Part], temporary: impl Fn(usize) -> Part) -> Vec<Step<Part>> {
        let place = |slot: &Slot| match slot {
            Slot::Operand(x) => parts[self.operands.iter().position(|y| x == y).expect("a layer's")].clone(),
            Slot::Temporary(n) => temporary(*n),
            Slot::Constant(_) => slot.clone().into(),
        };
        let mut steps: Vec<_> = self.steps.steps.iter().map(|step| step.map(place)).collect();
        // Placement hands over only whole buffers.
        let is_whole = |part: Option<&Part>| part.is_some_and(|part| part.bytes.is_none());
        for step in &mut steps {
            step.reusable.retain(|&n| is_whole(step.inputs.get(n)) && is_whole(step.outputs.first()));
        }
        steps
    }
}

impl<'a> Layer<'a> {
    pub(super) fn new(graph: &'a Graph, roots: &Roots, group: &Written<'a>) -> Option<Self> {
        let member = |&id| {
            let operation: &Operation = &graph[id];
            let &[y] = &operation.outputs[..] else { return None };
            Some((operation, Rowwise::new(&operation.op, graph.describe(&operation.inputs), &graph[y].ty)?))
        };
        let members: Vec<_> = group.operations.iter().map(member).collect::<Option<_>>()?;
        let is_member = |id: Option<_>| id.is_some_and(|id| group.operations.contains(&id));
        let leaving: Vec<_> =
            members.iter().map(|(x, _)| x.outputs[0]).filter(|&y| !is_member(graph.sole_use(y))).collect();
        let (&[output], rows, mut reads) = (&leaving[..], members[0].1.rows(), Vec::new()) else {
            return None;
        };
        for (operation, rowwise) in &members {
            (rowwise.rows() == rows).then_some(())?;
            for (position, (&x, &reach)) in operation.inputs.iter().zip(&rowwise.reaches).enumerate() {
                if is_member(graph.definition(x)) {
                    rowwise.reads_in_step(position).then_some(())?;
                } else if reach.is_some() || graph[x].value.is_none() {
                    reads.push(Read { tensor: roots[x], reach, bytes: graph[x].ty.bytes() });
                }
            }
        }
        let (row_bytes, compiled) = (graph[output].ty.bytes() / rows, RefCell::default());
        Some(Self { backend: group.backend, members, reads, output, rows, row_bytes, compiled })
    }

    /// The bytes of the output that are these rows.
    pub(super) fn bytes(&self, rows: &Range<usize>) -> Range<usize> {
        rows.start * self.row_bytes..rows.end * self.row_bytes
    }

    pub(super) fn band(&self, rows: &Range<usize>) -> Result<Rc<Band>> {
        let edges = self.reads.iter().filter_map(|read| read.reach).map(|reach| {
            let [before, after] = reach.padding(rows);
            [before, after, reach.units(rows).len()]
        });
        let key = (rows.len(), edges.collect());
        if let Some(band) = self.compiled.borrow().get(&key) {
            return Ok(band.clone());
        }
        let band = Rc::new(self.compile(rows)?);
        self.compiled.borrow_mut().insert(key, band.clone());
        Ok(band)
    }

    /// Hands the backend a graph of its own for the band, so that it needs to know nothing of bands.
    fn compile(&self, rows: &Range<usize>) -> Result<Band> {
        let (mut builder, mut inner, mut operands) = (GraphBuilder::new(), HashMap::new(), Vec::new());
        for (operation, rowwise) in &self.members {
            inner.insert(operation.outputs[0], builder.operand(&operation.name, rowwise.output(rows)?));
        }
        let mut operations = Vec::new();
        for (operation, rowwise) in &self.members {
            let mut inputs = Vec::new();
            for (position, x) in operation.inputs.iter().enumerate().take(rowwise.reaches.len()) {
                inputs.push(match (inner.get(x), rowwise.input(position, rows)?) {
                    (Some(&x), _) => x,
                    (None, (_, Some(value))) => builder.constant("", value.clone()),
                    (None, (ty, None)) => *operands.push_mut(builder.input("", ty)),
                });
            }
            let (name, outputs) = (operation.name.clone(), vec![inner[&operation.outputs[0]]]);
            operations.push(builder.operation(Operation { name, op: rowwise.op(rows), inputs, outputs }));
        }
        builder.output(*operands.push_mut(inner[&self.output]));
        let steps = write::group(self.backend, &builder.finish()?, &operations)?;
        Ok(Band { working: working_memory(&steps)?, steps, operands })
    }
}

/// Places the temporaries of one group.
pub(super) fn working_memory(steps: &Steps) -> Result<Arena> {
    let mut blocks = vec![Block { bytes: 0, live: 0..=0 }; steps.temporaries.len()];
    for (time, step) in steps.steps.iter().enumerate() {
        for slot in step.buffers() {
            if let &Slot::Temporary(n) = slot {
                let start = if blocks[n].bytes == 0 { time } else { *blocks[n].live.start() };
                blocks[n] = Block { bytes: steps.temporaries[n], live: start..=time };
            }
        }
    }
    let arena = memory::place(&blocks);
    memory::check(&blocks, &arena).map(|()| arena)
}
