//! Gives every buffer of a plan's steps a location.

use std::fmt;
use std::ops::Range;

use nncc_core::TensorType;
use typed_index_collections::TiVec;

use super::write::{self, Part, Roots, Script};
use super::{batch, roll};
use crate::memory::{self, Block};
use crate::{Action, Error, Graph, Linearized, Location, OperandId, Result, Slot, Step};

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
    /// An index into the sizes, which has operands and then temporaries, and the bytes that are meant.
    Arena(usize, Range<usize>),
}

impl Storage {
    fn part(&self, bytes: &Range<usize>) -> Self {
        match self {
            Self::Fixed(location) => Self::Fixed(location.part(bytes)),
            Self::Arena(n, _) => Self::Arena(*n, bytes.clone()),
        }
    }
}

impl Compiled {
    /// Compiles each group and places what the steps mention.
    pub fn new(linearized: &Linearized) -> Result<Self> {
        let graph = linearized.lowered.graph();
        let (groups, roots) = write::groups(linearized)?;
        let whole = Self::place(graph, &batch::write(graph, &groups, &roots), &roots)?;
        if !groups.iter().any(|group| group.backend.is_frugal()) {
            return Ok(whole);
        }
        // The search for cascades does not foresee the gaps that placement leaves.
        let rolled = Self::place(graph, &roll::write(graph, &groups, &roots)?, &roots)?;
        Ok(if rolled.arena_bytes < whole.arena_bytes { rolled } else { whole })
    }

    fn place(graph: &Graph, script: &Script, roots: &Roots) -> Result<Self> {
        let (storage, copies) = bind_operands(graph, roots);
        let store = |Part { slot, bytes }: &Part| {
            let whole = match *slot {
                Slot::Operand(x) => storage[roots[x]].clone(),
                Slot::Constant(ref bytes) => Storage::Fixed(Location::Constant(bytes.clone())),
                Slot::Temporary(n) => Storage::Arena(storage.len() + n, 0..script.temporaries[n].1),
            };
            bytes.as_ref().map(|bytes| whole.part(bytes)).unwrap_or(whole)
        };
        let mut steps: Vec<_> = script.steps.iter().map(|step| step.map(store)).collect();
        steps.extend(copies);
        let read_only =
            |buffer: &Storage| matches!(buffer, Storage::Fixed(Location::Input(..) | Location::Constant(_)));
        if let Some(step) = steps.iter().find(|step| step.outputs.iter().any(read_only)) {
            return Err(Error::at(&step.name, "its backend writes to an input or a constant"));
        }

        let temporaries = script.temporaries.iter().map(|&(_, bytes)| bytes);
        let sizes: Vec<_> = graph.operands().iter().map(|x| x.ty.bytes()).chain(temporaries).collect();
        let (blocks, block_of) = share_blocks(&steps, &sizes);
        let arena = memory::place(&blocks);
        memory::check(&blocks, &arena)?;
        let locate = |buffer: &Storage| match *buffer {
            Storage::Fixed(ref location) => location.clone(),
            Storage::Arena(n, ref bytes) => {
                let offset = arena.offsets[block_of[n].expect("a step mentions it")];
                Location::Arena(offset + bytes.start..offset + bytes.end)
            }
        };
        let types = |operands: &[OperandId]| operands.iter().map(|&x| graph[x].ty.clone()).collect();
        Ok(Self {
            steps: steps.iter().map(|step| step.map(locate)).filter(|step| !is_idle(step)).collect(),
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

/// Whether it copies bytes to where they are.
fn is_idle(step: &Step) -> bool {
    let sides = (&step.action, &step.inputs[..], &step.outputs[..]);
    matches!(sides, (Action::Copy, [Location::Arena(from)], [Location::Arena(into)]) if from == into)
}

/// Outputs are computed straight into the caller's buffers. One whose bytes already have a place is copied.
fn bind_operands(graph: &Graph, roots: &Roots) -> (TiVec<OperandId, Storage>, Vec<Step<Storage>>) {
    let mut storage: TiVec<OperandId, Storage> = (graph.operands().iter().enumerate())
        .map(|(n, x)| {
            x.value.as_ref().map_or(Storage::Arena(n, 0..x.ty.bytes()), |x| {
                Storage::Fixed(Location::Constant(x.bytes().clone()))
            })
        })
        .collect();
    for (n, &x) in graph.inputs().iter().enumerate() {
        storage[x] = Storage::Fixed(Location::Input(n, 0..graph[x].ty.bytes()));
    }
    let mut copies = Vec::new();
    for (n, &y) in graph.outputs().iter().enumerate() {
        let output = Storage::Fixed(Location::Output(n, 0..graph[y].ty.bytes()));
        match &mut storage[roots[y]] {
            free @ Storage::Arena(..) => *free = output,
            taken => copies.push(Step::copy(&graph[y].name, taken.clone(), output)),
        }
    }
    (storage, copies)
}

/// The blocks to place, and each buffer's block. An output takes over the block of an input that dies with it.
///
/// Blocks count half steps, in the first of which a copy only reads, so that it may land on its own source.
fn share_blocks(steps: &[Step<Storage>], sizes: &[usize]) -> (Vec<Block>, Vec<Option<usize>>) {
    let in_arena = |buffer: &Storage| if let Storage::Arena(n, _) = buffer { Some(*n) } else { None };
    let is_copy = |step: &Step<Storage>| usize::from(matches!(step.action, Action::Copy));
    let mut last = vec![0; sizes.len()];
    for (time, step) in steps.iter().enumerate() {
        step.inputs.iter().filter_map(in_arena).for_each(|n| last[n] = 2 * time + 1 - is_copy(step));
        step.outputs.iter().filter_map(in_arena).for_each(|n| last[n] = 2 * time + 1);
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
            let dying =
                inputs.find(|&n| last[n] / 2 == time && sizes[n] == sizes[output] && only_reusable(n));
            if let Some(block) = dying.and_then(|n| block_of[n]) {
                block_of[output] = Some(block);
                blocks[block].live = *blocks[block].live.start()..=last[output];
            }
        }
        for n in step.buffers().filter_map(in_arena) {
            block_of[n].get_or_insert_with(|| {
                blocks
                    .push(Block { bytes: sizes[n], live: (2 * time + is_copy(step)).min(last[n])..=last[n] });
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
