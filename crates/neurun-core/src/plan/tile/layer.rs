//! A group that works row by row, and its steps for a band.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use super::rows::{Reach, Rowwise};
use crate::memory::{self, Arena, Block};
use crate::plan::schedule::{Aliases, Buffer, CompiledGroup, compile_group};
use crate::steps::{Extent, GroupSteps, Label};
use crate::{
    Backend, Cause, Error, Graph, GraphBuilder, OperandId, Operation, OperationId, Result, Slot,
    Step, Steps,
};

pub(super) struct Layer<'a> {
    backend: &'a dyn Backend,
    label: Label,
    kind: Kind<'a>,
    pub(super) reads: Vec<Read>,
    pub(super) output: OperandId,
    pub(super) rows: usize,
    output_bytes: usize,
    /// Most bands are alike, and share their kernels.
    compiled: RefCell<HashMap<Form, Rc<Band>>>,
}

enum Kind<'a> {
    /// Each band gives rows of the output.
    Rowwise(Vec<(&'a Operation, Rowwise<'a>)>),
    /// The rows are the input's. Each band adds some to its sums, and the last gives the output.
    Accumulating {
        graph: &'a Graph,
        operations: &'a [OperationId],
    },
}

/// The temporaries of an accumulating band that stand for its sums, before and after.
const CARRIED: usize = 2;

/// A band's height, and the padding and length of each of its reads. For an accumulating one it is
/// its rows.
type Form = (usize, Vec<[usize; 3]>);

/// An input from outside the group, unless it is all of a constant.
pub(super) struct Read {
    pub(super) tensor: OperandId,
    reach: Option<Reach>,
    bytes: usize,
}

impl Read {
    pub(super) fn bytes(&self, rows: &Range<usize>) -> Range<usize> {
        let Some(reach) = self.reach else {
            return 0..self.bytes;
        };
        let units = reach.units(rows);
        let size = self.bytes / reach.len;
        units.start * size..units.end * size
    }
}

/// The steps for some rows.
pub(super) struct Band {
    pub(super) steps: GroupSteps,
    /// What the steps call each read, and then the output.
    operands: Vec<OperandId>,
    /// The constants of the band's own graph.
    constants: HashMap<OperandId, Slot>,
    /// Where their temporaries lie in one block.
    pub(super) working: Arena,
    /// The size of the sums that it hands on to the next band, in its second temporary.
    pub(super) carried_bytes: Option<usize>,
}

impl Band {
    /// Its steps, on these buffers for the reads and then the output, and for its temporaries.
    pub(super) fn steps_on(
        &self,
        operands: &[Buffer],
        temporaries: &[Buffer],
    ) -> Vec<Step<Buffer>> {
        let place = |Extent { slot, bytes }: &Extent| match slot {
            Slot::Operand(x) => match self.operands.iter().position(|own| own == x) {
                Some(position) => operands[position].part(bytes),
                None => Buffer::new(self.constants[x].clone(), bytes.clone()),
            },
            Slot::Temporary(n) => temporaries[*n].part(bytes),
            Slot::Constant(_) => Buffer::new(slot.clone(), bytes.clone()),
        };
        self.steps
            .steps
            .iter()
            .map(|step| step.map(place))
            .collect()
    }
}

impl<'a> Layer<'a> {
    pub(super) fn new(
        graph: &'a Graph,
        aliases: &Aliases,
        group: &CompiledGroup<'a>,
    ) -> Option<Self> {
        Self::rowwise(graph, aliases, group).or_else(|| Self::accumulating(graph, aliases, group))
    }

    pub(super) fn accumulates(&self) -> bool {
        matches!(self.kind, Kind::Accumulating { .. })
    }

    fn accumulating(
        graph: &'a Graph,
        aliases: &Aliases,
        group: &CompiledGroup<'a>,
    ) -> Option<Self> {
        let operations = group.operations;
        let x = aliases[*graph[operations[0]].inputs.first()?];
        let &[output] = &graph[*operations.last()?].outputs[..] else {
            return None;
        };
        let ty = &graph[x].ty;
        let rows = ty.shape.iter().copied().find(|&len| len > 1)?;
        (group.backend.is_frugal() && graph.definition(x).is_some() && ty.bytes() > 0)
            .then_some(())?;
        let layer = Self {
            backend: group.backend,
            label: group.steps.label.clone(),
            kind: Kind::Accumulating { graph, operations },
            reads: vec![Read {
                tensor: x,
                reach: Some(Reach::pointwise(rows)),
                bytes: ty.bytes(),
            }],
            output,
            rows,
            output_bytes: graph[output].ty.bytes(),
            compiled: RefCell::default(),
        };
        layer.band(&(0..rows.div_ceil(2))).is_ok().then_some(layer)
    }

    fn rowwise(graph: &'a Graph, aliases: &Aliases, group: &CompiledGroup<'a>) -> Option<Self> {
        let member = |&id| {
            let operation: &Operation = &graph[id];
            let &[y] = &operation.outputs[..] else {
                return None;
            };
            Some((
                operation,
                Rowwise::new(
                    &operation.op,
                    graph.describe(&operation.inputs),
                    &graph[y].ty,
                )?,
            ))
        };
        let members: Vec<_> = group.operations.iter().map(member).collect::<Option<_>>()?;
        let is_member = |id: Option<_>| id.is_some_and(|id| group.operations.contains(&id));
        let leaving: Vec<_> = members
            .iter()
            .map(|(x, _)| x.outputs[0])
            .filter(|&y| !graph.stays_among(y, |id| group.operations.contains(&id)))
            .collect();
        let &[output] = &leaving[..] else { return None };
        let rows = members[0].1.rows();
        let mut reads = Vec::new();
        for (operation, rowwise) in &members {
            (rowwise.rows() == rows).then_some(())?;
            for (position, (&x, &reach)) in
                operation.inputs.iter().zip(&rowwise.reaches).enumerate()
            {
                if is_member(graph.definition(x)) {
                    rowwise.reads_in_step(position).then_some(())?;
                } else if reach.is_some() || graph[x].value.is_none() {
                    reads.push(Read {
                        tensor: aliases[x],
                        reach,
                        bytes: graph[x].ty.bytes(),
                    });
                }
            }
        }
        let compiled = RefCell::default();
        Some(Self {
            backend: group.backend,
            label: group.steps.label.clone(),
            kind: Kind::Rowwise(members),
            reads,
            output,
            rows,
            output_bytes: graph[output].ty.bytes(),
            compiled,
        })
    }

    /// The bytes of the output that are these rows.
    pub(super) fn bytes(&self, rows: &Range<usize>) -> Range<usize> {
        let edge = |row: usize| match self.kind {
            Kind::Rowwise(_) => row * (self.output_bytes / self.rows),
            Kind::Accumulating { .. } => row / self.rows * self.output_bytes,
        };
        edge(rows.start)..edge(rows.end)
    }

    pub(super) fn band(&self, rows: &Range<usize>) -> Result<Rc<Band>> {
        let edges = self
            .reads
            .iter()
            .filter_map(|read| read.reach)
            .map(|reach| {
                let [before, after] = reach.padding(rows);
                [before, after, reach.units(rows).len()]
            });
        let key = match self.kind {
            Kind::Rowwise(_) => (rows.len(), edges.collect()),
            Kind::Accumulating { .. } => (rows.len(), vec![[rows.start; 3]]),
        };
        if let Some(band) = self.compiled.borrow().get(&key) {
            return Ok(band.clone());
        }
        let band = Rc::new(match &self.kind {
            Kind::Rowwise(members) => self.compile(members, rows)?,
            Kind::Accumulating { graph, operations } => {
                self.compile_part(graph, operations, rows)?
            }
        });
        self.compiled.borrow_mut().insert(key, band.clone());
        Ok(band)
    }

    fn compile_part(
        &self,
        graph: &Graph,
        operations: &[OperationId],
        rows: &Range<usize>,
    ) -> Result<Band> {
        let refuse = |cause: Cause| Error::at(&self.label.name, cause);
        let part = self.reads[0].bytes(rows);
        let mut steps = Steps::new(self.label.clone(), graph, operations);
        self.backend
            .compile_part(graph, operations, part.clone(), &mut steps)
            .map_err(refuse)?;
        let mut steps = steps.finish();
        let x = graph[operations[0]].inputs[0];
        let is_last = rows.end == self.rows;
        for step in &mut steps.steps {
            for Extent { slot, bytes } in step.inputs.iter_mut().chain(&mut step.outputs) {
                match *slot {
                    Slot::Operand(id)
                        if id == x && part.start <= bytes.start && bytes.end <= part.end =>
                    {
                        *bytes = bytes.start - part.start..bytes.end - part.start;
                    }
                    Slot::Operand(id) if !(id == self.output && is_last) => {
                        return Err(refuse("a part reaches past its own bytes".into()));
                    }
                    _ => {}
                }
            }
        }
        let carried_bytes = match steps
            .temporaries
            .first_chunk_mut::<CARRIED>()
            .map(std::mem::take)
        {
            Some([before, after]) if before == after => Some(after),
            _ => return Err(refuse("a part lacks the temporaries for its sums".into())),
        };
        Ok(Band {
            working: working_memory(&steps),
            steps,
            operands: vec![x, self.output],
            constants: HashMap::new(),
            carried_bytes,
        })
    }

    /// Hands the backend a graph of its own for the band, so that it needs to know nothing of
    /// bands.
    fn compile(&self, members: &[(&Operation, Rowwise<'_>)], rows: &Range<usize>) -> Result<Band> {
        let mut builder = GraphBuilder::new();
        let mut inner = HashMap::new();
        let mut operands = Vec::new();
        for (operation, rowwise) in members {
            inner.insert(
                operation.outputs[0],
                builder.operand(&operation.name, rowwise.output(rows)?),
            );
        }
        let mut operations = Vec::new();
        for (operation, rowwise) in members {
            let mut inputs = Vec::new();
            for (position, x) in operation
                .inputs
                .iter()
                .enumerate()
                .take(rowwise.reaches.len())
            {
                inputs.push(match (inner.get(x), rowwise.input(position, rows)?) {
                    (Some(&x), _) => x,
                    (None, (_, Some(value))) => builder.constant("", value.clone()),
                    (None, (ty, None)) => *operands.push_mut(builder.input("", ty)),
                });
            }
            let name = operation.name.clone();
            let outputs = vec![inner[&operation.outputs[0]]];
            operations.push(builder.operation(Operation {
                name,
                op: rowwise.op(rows),
                inputs,
                outputs,
            }));
        }
        builder.output(*operands.push_mut(inner[&self.output]));
        let graph = builder.finish()?;
        let steps = compile_group(self.backend, &graph, &operations, self.label.clone())?;
        let constants: HashMap<_, _> = (graph.operands().iter_enumerated())
            .filter_map(|(id, info)| {
                Some((id, Slot::Constant(info.value.as_ref()?.bytes().clone())))
            })
            .collect();
        let has_no_home = |Extent { slot, .. }: &Extent| matches!(slot, Slot::Operand(x) if !operands.contains(x) && !constants.contains_key(x));
        if steps
            .steps
            .iter()
            .any(|step| step.buffers().any(has_no_home))
        {
            return Err(Error::at(
                &steps.label.name,
                "a band has no memory for the tensors inside its group",
            ));
        }
        Ok(Band {
            working: working_memory(&steps),
            steps,
            operands,
            constants,
            carried_bytes: None,
        })
    }
}

/// Places the temporaries of one group.
pub(super) fn working_memory(steps: &GroupSteps) -> Arena {
    let mut blocks = vec![
        Block {
            bytes: 0,
            live: 0..=0
        };
        steps.temporaries.len()
    ];
    for (time, step) in steps.steps.iter().enumerate() {
        for buffer in step.buffers() {
            if let Slot::Temporary(n) = buffer.slot {
                let start = if blocks[n].bytes == 0 {
                    time
                } else {
                    *blocks[n].live.start()
                };
                blocks[n] = Block {
                    bytes: steps.temporaries[n],
                    live: start..=time,
                };
            }
        }
    }
    memory::place(&blocks)
}
