//! Asks the backends for their steps, and gives every buffer a location.

use std::fmt;

use nncc_core::TensorType;
use typed_index_collections::TiVec;

use crate::memory::{self, Block};
use crate::{Error, Graph, Linearized, Location, OperandId, Result, Slot, Step, Steps};

/// A list of steps over one arena. No step writes an input or a constant.
#[derive(Clone)]
pub struct Compiled {
    pub(crate) steps: Vec<Step>,
    pub(crate) inputs: Vec<TensorType>,
    pub(crate) outputs: Vec<TensorType>,
    pub(crate) arena_bytes: usize,
    lower_bound: usize,
}

/// A buffer whose offset may be still to find.
#[derive(Clone)]
enum Storage {
    Fixed(Location),
    /// An index into the sizes: operands first, then temporaries.
    Arena(usize),
}

impl Compiled {
    /// Compiles each group and places what the steps mention.
    pub fn new(linearized: &Linearized) -> Result<Self> {
        let graph = linearized.lowered.graph();
        let (written, roots) = write_steps(linearized)?;
        let (storage, copies) = bind_operands(graph, &roots);
        let mut steps: Vec<Step<Storage>> = Vec::new();
        for step in &written.steps {
            steps.push(step.map(|slot| match slot {
                Slot::Operand(x) => storage[roots[*x]].clone(),
                Slot::Constant(bytes) => Storage::Fixed(Location::Constant(bytes.clone())),
                Slot::Temporary(n) => Storage::Arena(storage.len() + n),
            }));
        }
        steps.extend(copies);
        let read_only =
            |buffer: &Storage| matches!(buffer, Storage::Fixed(Location::Input(_) | Location::Constant(_)));
        if let Some(step) = steps.iter().find(|step| step.outputs.iter().any(read_only)) {
            return Err(Error::at(&step.name, "its backend writes to an input or a constant"));
        }

        let sizes: Vec<_> =
            graph.operands().iter().map(|x| x.ty.bytes()).chain(written.temporaries).collect();
        let (blocks, block_of) = share_blocks(&steps, &sizes);
        let arena = memory::place(&blocks);
        memory::check(&blocks, &arena)?;
        let locate = |buffer: &Storage| match *buffer {
            Storage::Fixed(ref location) => location.clone(),
            Storage::Arena(n) => {
                let offset = arena.offsets[block_of[n].expect("a step mentions it")];
                Location::Arena(offset..offset + sizes[n])
            }
        };
        let types = |operands: &[OperandId]| operands.iter().map(|&x| graph[x].ty.clone()).collect();
        Ok(Self {
            steps: steps.iter().map(|step| step.map(locate)).collect(),
            inputs: types(graph.inputs()),
            outputs: types(graph.outputs()),
            arena_bytes: arena.bytes,
            lower_bound: memory::lower_bound(&blocks),
        })
    }

    /// The steps, in order.
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// The memory that the steps need beside inputs, outputs and constants.
    pub fn arena_bytes(&self) -> usize {
        self.arena_bytes
    }
}

/// The steps, and for each operand the one whose bytes it shares.
fn write_steps(linearized: &Linearized) -> Result<(Steps, TiVec<OperandId, OperandId>)> {
    let graph = linearized.lowered.graph();
    let mut roots: TiVec<OperandId, OperandId> = graph.operands().keys().collect();
    let mut steps = Steps::default();
    for group in &linearized.groups {
        let Some(backend) = group.backend else {
            let alias = &graph[group.operations[0]];
            roots[alias.outputs[0]] = roots[alias.inputs[0]];
            continue;
        };
        steps.name = group.operations.iter().map(|&id| &*graph[id].name).collect::<Vec<_>>().join(" + ");
        let compiled = linearized.lowered.backend(backend).compile(graph, &group.operations, &mut steps);
        compiled.map_err(|cause| Error::at(&steps.name, cause))?;
    }
    Ok((steps, roots))
}

/// Outputs are computed straight into the caller's buffers. One whose bytes already have a place is copied.
fn bind_operands(
    graph: &Graph,
    roots: &TiVec<OperandId, OperandId>,
) -> (TiVec<OperandId, Storage>, Vec<Step<Storage>>) {
    let mut storage: TiVec<OperandId, Storage> = (graph.operands().iter().enumerate())
        .map(|(n, x)| {
            x.value
                .as_ref()
                .map_or(Storage::Arena(n), |x| Storage::Fixed(Location::Constant(x.bytes().clone())))
        })
        .collect();
    for (n, &x) in graph.inputs().iter().enumerate() {
        storage[x] = Storage::Fixed(Location::Input(n));
    }
    let mut copies = Vec::new();
    for (n, &y) in graph.outputs().iter().enumerate() {
        let output = Storage::Fixed(Location::Output(n));
        match &mut storage[roots[y]] {
            free @ Storage::Arena(_) => *free = output,
            taken => copies.push(Step::copy(&graph[y].name, taken.clone(), output)),
        }
    }
    (storage, copies)
}

/// The blocks to place, and each buffer's block. An output takes over the block of an input that dies with it.
fn share_blocks(steps: &[Step<Storage>], sizes: &[usize]) -> (Vec<Block>, Vec<Option<usize>>) {
    let in_arena = |buffer: &Storage| if let Storage::Arena(n) = buffer { Some(*n) } else { None };
    let mut last = vec![0; sizes.len()];
    for (time, step) in steps.iter().enumerate() {
        step.buffers().filter_map(in_arena).for_each(|n| last[n] = time);
    }
    let (mut blocks, mut block_of) = (Vec::<Block>::new(), vec![None::<usize>; sizes.len()]);
    for (time, step) in steps.iter().enumerate() {
        if let Some(output) = step.outputs.first().and_then(in_arena).filter(|&n| block_of[n].is_none()) {
            // The same buffer may also come as an input that the kernel does not let be overwritten.
            let only_reusable = |n| {
                let mut inputs = step.inputs.iter().enumerate();
                inputs
                    .all(|(position, input)| in_arena(input) != Some(n) || step.reusable.contains(&position))
            };
            let mut inputs =
                step.reusable.iter().filter_map(|&position| in_arena(step.inputs.get(position)?));
            let dying = inputs.find(|&n| last[n] == time && sizes[n] == sizes[output] && only_reusable(n));
            if let Some(block) = dying.and_then(|n| block_of[n]) {
                block_of[output] = Some(block);
                blocks[block].live = *blocks[block].live.start()..=last[output];
            }
        }
        for n in step.buffers().filter_map(in_arena) {
            block_of[n].get_or_insert_with(|| {
                blocks.push(Block { bytes: sizes[n], live: time..=last[n] });
                blocks.len() - 1
            });
        }
    }
    (blocks, block_of)
}

impl fmt::Display for Compiled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "arena {} bytes, lower bound {}", self.arena_bytes, self.lower_bound)?;
        self.steps.iter().try_for_each(|step| writeln!(f, "{step}"))
    }
}
