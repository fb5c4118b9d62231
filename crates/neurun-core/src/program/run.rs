//! Executes a program. This is the one place where locations become pointers.

#![allow(unsafe_code)]

use std::ops::{ControlFlow, Range};
use std::ptr;

use nncc_core::{ALIGN, Buffer, MAX_ELEMENTS, Recycler, TensorType};

use super::{MAX_TRIPS, Program, Stage};
use crate::{Action, Error, Location, Result, Step};

/// All that a run changes: the arena and the state. One workspace serves one run at a time.
#[derive(Default)]
pub struct Workspace {
    arena: Buffer,
    state: Buffer,
    state_writes: u64,
    tables: Tables,
    recycler: Recycler,
}

/// Room for the caller's buffers and one step's, kept so that a run allocates nothing.
#[derive(Default)]
struct Tables {
    inputs: Vec<*const [u8]>,
    outputs: Vec<*mut [u8]>,
    reads: Vec<*const [u8]>,
    writes: Vec<*mut [u8]>,
}

// SAFETY: the pointers are set at the start of a run and followed only during it, under
// `&mut Workspace`.
unsafe impl Send for Tables {}
// SAFETY: nothing follows them through a shared reference.
unsafe impl Sync for Tables {}

impl Workspace {
    /// Memory for `program`, with the state at its first values.
    pub fn new(program: &Program) -> Result<Self> {
        let mut workspace = Self::default();
        workspace.fit(program)?;
        Ok(workspace)
    }

    /// Grows to serve `program` too. State that is already of its size is kept.
    pub fn fit(&mut self, program: &Program) -> Result<()> {
        if self.arena.len() < program.arena_bytes {
            // The old one goes first, so that the two are never held together.
            self.arena = Buffer::default();
            self.arena = Buffer::roomy(program.arena_bytes)?;
        }
        if self.state.len() != program.state_bytes() {
            self.state = Buffer::zeroed(program.state_bytes())?;
            for (range, initial) in &program.state {
                self.state[range.clone()].copy_from_slice(initial.bytes());
            }
        }
        let Tables {
            inputs,
            outputs,
            reads,
            writes,
        } = &mut self.tables;
        empty_with_room(inputs, program.inputs.len());
        empty_with_room(outputs, program.outputs.len());
        empty_with_room(reads, program.widest_step);
        empty_with_room(writes, program.widest_step);
        Ok(())
    }

    /// How many steps have started to write the state. If a run fails and this has not moved, the
    /// state is as it was.
    pub fn state_writes(&self) -> u64 {
        self.state_writes
    }

    /// Memory for outputs that are handed on.
    pub fn recycler(&mut self) -> &mut Recycler {
        &mut self.recycler
    }

    /// Forgets the state, so that the next run starts from its first values.
    pub fn reset(&mut self) {
        self.state = Buffer::default();
    }
}

fn empty_with_room<T>(table: &mut Vec<T>, room: usize) {
    table.clear();
    table.reserve(room);
}

impl Program {
    /// Runs once. Each buffer must have its tensor's size, and its element's alignment.
    pub fn run<'a>(
        &self,
        workspace: &mut Workspace,
        inputs: impl IntoIterator<Item = &'a [u8]>,
        outputs: impl IntoIterator<Item = &'a mut [u8]>,
    ) -> Result<()> {
        self.run_watched(workspace, inputs, outputs, &mut |_| {
            ControlFlow::Continue(())
        })
    }

    /// As [`run`](Self::run), calling `watch` before each step and, with `None`, before each round
    /// of a loop.
    pub fn run_watched<'a, 'b>(
        &self,
        workspace: &mut Workspace,
        inputs: impl IntoIterator<Item = &'a [u8]>,
        outputs: impl IntoIterator<Item = &'b mut [u8]>,
        watch: &mut dyn FnMut(Option<&Step>) -> ControlFlow<()>,
    ) -> Result<()> {
        self.execute(workspace, inputs, outputs, watch, None)
    }

    /// As [`run`](Self::run), showing `observer` each kernel's step after it, with its first output.
    pub fn run_observed<'a, 'b>(
        &self,
        workspace: &mut Workspace,
        inputs: impl IntoIterator<Item = &'a [u8]>,
        outputs: impl IntoIterator<Item = &'b mut [u8]>,
        observer: &mut dyn FnMut(&Step, &[u8]),
    ) -> Result<()> {
        self.execute(
            workspace,
            inputs,
            outputs,
            &mut |_| ControlFlow::Continue(()),
            Some(observer),
        )
    }

    fn execute<'a, 'b>(
        &self,
        workspace: &mut Workspace,
        inputs: impl IntoIterator<Item = &'a [u8]>,
        outputs: impl IntoIterator<Item = &'b mut [u8]>,
        watch: &mut dyn FnMut(Option<&Step>) -> ControlFlow<()>,
        observer: Option<Observer<'_>>,
    ) -> Result<()> {
        workspace.fit(self)?;
        let Workspace {
            arena,
            state,
            state_writes,
            tables,
            ..
        } = workspace;
        tables.inputs.extend(inputs.into_iter().map(ptr::from_ref));
        tables
            .outputs
            .extend(outputs.into_iter().map(ptr::from_mut));
        check_buffers("input", tables.inputs.iter().copied(), &self.inputs)?;
        check_buffers(
            "output",
            tables.outputs.iter().map(|buffer| buffer.cast_const()),
            &self.outputs,
        )?;
        Machine {
            arena: arena.as_mut_ptr(),
            state: state.as_mut_ptr(),
            state_writes,
            tables,
            watch,
            observer: observer.map(|observer| observer as Observer<'_>),
        }
        .run(&self.stages)
    }
}

fn check_buffers(
    kind: &str,
    buffers: impl ExactSizeIterator<Item = *const [u8]>,
    types: &[TensorType],
) -> Result<()> {
    if buffers.len() != types.len() {
        return Err(Error::Malformed(format!(
            "expected {} {kind}s, found {}",
            types.len(),
            buffers.len()
        )));
    }
    for (n, (buffer, ty)) in buffers.zip(types).enumerate() {
        if buffer.len() != ty.bytes()
            || !(buffer.is_empty() || buffer.addr().is_multiple_of(ty.dtype.size()))
        {
            return Err(Error::Malformed(format!(
                "{kind} {n} must be {} aligned bytes, for {ty}",
                ty.bytes()
            )));
        }
    }
    Ok(())
}

/// A loop has no name by now, but its steps do.
#[cold]
fn endless(body: &[Stage]) -> Error {
    let mut steps = body.iter().flat_map(|stage| {
        if let Stage::Steps(steps) = stage {
            &steps[..]
        } else {
            &[]
        }
    });
    let named = steps.find(|step| matches!(step.action, Action::Kernel(_)));
    Error::Endless(named.map_or("a loop".into(), |step| {
        format!("the loop around node {:?}", step.name)
    }))
}

/// A run in progress. Every location of the program resolves to valid memory: the workspace fits
/// it, and the caller's buffers have been checked. The checker has proved that none that is
/// read-only is written.
struct Machine<'a> {
    arena: *mut u8,
    state: *mut u8,
    state_writes: &'a mut u64,
    tables: &'a mut Tables,
    watch: &'a mut dyn FnMut(Option<&Step>) -> ControlFlow<()>,
    observer: Option<Observer<'a>>,
}

type Observer<'a> = &'a mut dyn FnMut(&Step, &[u8]);

impl Machine<'_> {
    fn run(&mut self, stages: &[Stage]) -> Result<()> {
        stages.iter().try_for_each(|stage| match stage {
            Stage::Steps(steps) => steps.iter().try_for_each(|step| self.step(step)),
            Stage::If {
                condition,
                then,
                otherwise,
            } => self.run(if self.holds(condition) {
                then
            } else {
                otherwise
            }),
            Stage::Loop {
                counter,
                limit,
                condition,
                body,
            } => {
                let limit = self.integer(limit);
                for round in 0..limit {
                    if !self.holds(condition) {
                        break;
                    } else if round == MAX_TRIPS && limit > MAX_ELEMENTS as i64 {
                        return Err(endless(body));
                    }
                    (self.watch)(None)
                        .continue_value()
                        .ok_or(Error::Interrupted)?;
                    // SAFETY: the builder made the counter one int64 of the arena.
                    unsafe { self.resolve(counter).cast::<i64>().write(round) };
                    self.run(body)?;
                }
                Ok(())
            }
            Stage::Stack { counter, row, rows } => {
                // SAFETY: they are two values that are alive together, so they are apart.
                let (row, rows) = unsafe { (&*self.resolve(row), &mut *self.resolve(rows)) };
                let start = usize::try_from(self.integer(counter))
                    .ok()
                    .and_then(|n| n.checked_mul(row.len()));
                let place = start.and_then(|start| rows.get_mut(start..)?.get_mut(..row.len()));
                place
                    .ok_or_else(|| Error::Malformed("a loop outran its stack".into()))?
                    .copy_from_slice(row);
                Ok(())
            }
        })
    }

    fn step(&mut self, step: &Step) -> Result<()> {
        if (self.watch)(Some(step)).is_break() {
            return Err(Error::Interrupted);
        }
        *self.state_writes +=
            u64::from(step.outputs.iter().any(|y| matches!(y, Location::State(_))));
        let Tables {
            inputs,
            outputs,
            reads,
            writes,
        } = &mut *self.tables;
        let memories = Memories {
            arena: self.arena,
            state: self.state,
            inputs,
            outputs,
        };
        reads.clear();
        for location in &step.inputs {
            reads.push(memories.resolve(location).cast_const());
        }
        writes.clear();
        for location in &step.outputs {
            writes.push(memories.resolve(location));
        }
        match &step.action {
            Action::Kernel(kernel) => {
                // SAFETY: the checker has proved that these buffers suit the kernel's contract.
                unsafe { kernel.run(reads, writes) }
                    .map_err(|cause| Error::at(&step.name, cause))?;
                if let (Some(observer), Some(&output)) = (&mut self.observer, writes.first()) {
                    // SAFETY: the kernel is done with it.
                    observer(step, unsafe { &*output });
                }
                Ok(())
            }
            Action::Copy => {
                // SAFETY: the checker has proved that both sides have one size.
                unsafe { ptr::copy(reads[0].cast::<u8>(), writes[0].cast(), writes[0].len()) };
                Ok(())
            }
        }
    }

    fn holds(&self, condition: &Location) -> bool {
        // SAFETY: the builder has checked that it is one boolean.
        unsafe { self.resolve(condition).cast::<u8>().read() != 0 }
    }

    fn integer(&self, location: &Location) -> i64 {
        // SAFETY: the builder has checked that it is one int64.
        unsafe { self.resolve(location).cast::<i64>().read() }
    }

    #[inline(always)]
    fn resolve(&self, location: &Location) -> *mut [u8] {
        let Tables {
            inputs, outputs, ..
        } = &*self.tables;
        Memories {
            arena: self.arena,
            state: self.state,
            inputs,
            outputs,
        }
        .resolve(location)
    }
}

/// What the locations of a run lie in.
struct Memories<'a> {
    arena: *mut u8,
    state: *mut u8,
    inputs: &'a [*const [u8]],
    outputs: &'a [*mut [u8]],
}

impl Memories<'_> {
    #[inline(always)]
    fn resolve(&self, location: &Location) -> *mut [u8] {
        let part = |start: *mut u8, range: &Range<usize>| {
            ptr::slice_from_raw_parts_mut(start.wrapping_add(range.start), range.end - range.start)
        };
        match location {
            Location::Arena(range) => part(self.arena, range),
            Location::State(range) => part(self.state, range),
            Location::Input(n, range) => part(self.inputs[*n].cast_mut().cast(), range),
            Location::Output(n, range) => part(self.outputs[*n].cast(), range),
            // Most steps leave some operands out, and this spares those a look at their buffer.
            Location::Constant(bytes) if bytes.is_empty() => {
                part(ptr::without_provenance_mut(ALIGN), &(0..0))
            }
            Location::Constant(bytes) => ptr::from_ref::<[u8]>(bytes).cast_mut(),
        }
    }
}
