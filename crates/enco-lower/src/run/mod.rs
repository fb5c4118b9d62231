//! Runs a function segment by segment, and binds each to the lengths that it meets.

mod collect;
mod frame;
mod repeat;
mod stack;

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use neurun_core::{Program, Step, Workspace};
use nncc_core::{Buffer, Shape, TensorType};

use self::frame::Frame;
use self::stack::{Given, Stack, Values};
use crate::key::Key;
use crate::segmented::Callee;
use crate::{Compiler, Function, Result, Routine};

/// Is shown each step before it runs, or `None` before each round of a loop, and may stop the run.
pub type Watch<'a> = dyn FnMut(Option<&Step>) -> ControlFlow<()> + 'a;

/// A tensor that a run has made.
pub struct Owned {
    /// Its type.
    pub ty: TensorType,
    /// Its elements.
    pub buffer: Buffer,
}

/// What one line of runs keeps of a function: each segment's program for the lengths that it last
/// met. While those stay the same, a run allocates nothing.
#[derive(Default)]
pub struct Runner {
    /// The function that the frame is for.
    function: Option<u64>,
    frame: Frame,
    stack: Stack,
}

impl Runner {
    /// Runs `function` on inputs of these shapes, and gives its outputs. `bytes` has the elements of
    /// the input at each position, aligned for their type.
    pub fn run<'a>(
        &mut self,
        compiler: &Compiler,
        function: &Function,
        workspace: &mut Workspace,
        (shapes, bytes): (&[Shape], &'a dyn Fn(usize) -> &'a [u8]),
        watch: &mut Watch<'_>,
    ) -> Result<impl Iterator<Item = Owned> + use<'_>> {
        if self.function.replace(function.id) != Some(function.id) {
            self.frame = Frame::default();
        }
        let module = &function.code().module;
        let ports = module.inputs();
        if ports.len() != shapes.len() {
            let expected = ports.len();
            return Err(enco_passes::Error::InputCount {
                expected,
                given: shapes.len(),
            }
            .into());
        }
        self.stack.clear();
        for (position, (port, shape)) in ports.iter().zip(shapes).enumerate() {
            enco_passes::admit(port, shape)?;
            let ty = module[port.object].element().shaped(shape.clone());
            self.stack.push_given(Given { position, ty });
        }
        let values = Values {
            stack: &mut self.stack,
            given: bytes,
        };
        Run {
            compiler,
            workspace,
            values,
            watch,
        }
        .function(function, &mut self.frame, 0..ports.len())?;
        Ok(self.stack.results.drain(..))
    }
}

/// A run in progress. Whatever it calls takes a range of the stack's arguments, and leaves its
/// outputs as the stack's results.
struct Run<'a, 'b, 'w> {
    compiler: &'a Compiler,
    workspace: &'a mut Workspace,
    values: Values<'a, 'b>,
    watch: &'a mut Watch<'w>,
}

impl Run<'_, '_, '_> {
    fn function(
        &mut self,
        function: &Function,
        frame: &mut Frame,
        arguments: Range<usize>,
    ) -> Result<()> {
        let segmented = self.compiler.segmented(function)?;
        let scope = self.values.stack.enter(arguments);
        for (n, call) in segmented.calls.iter().enumerate() {
            let arguments = self.values.stack.pass(&scope, &call.arguments);
            let own = if let Callee::Twin(first) = call.callee {
                first
            } else {
                n
            };
            self.segment(
                &segmented.calls[own].callee,
                frame.inner(own),
                arguments.clone(),
            )?;
            self.values.stack.recall(arguments);
            self.values.stack.receive();
            call.spent
                .iter()
                .for_each(|&value| drop(self.values.stack.take(&scope, value)));
        }
        for &(value, is_last) in &segmented.outputs {
            let moved = is_last
                .then(|| self.values.stack.take(&scope, value))
                .flatten();
            let output = match moved {
                Some(output) => output,
                None => self.values.copy(
                    self.values.stack.place(&scope, value),
                    self.workspace.recycler(),
                )?,
            };
            self.values.stack.results.push(output);
        }
        self.values.stack.leave(&scope);
        Ok(())
    }

    fn segment(
        &mut self,
        callee: &Callee,
        frame: &mut Frame,
        arguments: Range<usize>,
    ) -> Result<()> {
        let compiler = self.compiler;
        match callee {
            Callee::Straight(straight) => {
                let plan = |key| compiler.bound(straight, key);
                let is_cheap = compiler.backends().take_templates();
                let routine =
                    self.planned(frame, &arguments, straight.awaited(), is_cheap, plan)?;
                let Routine::Static(program) = routine else {
                    unreachable!("binding gives a program")
                };
                self.program(program, arguments, &[])
            }
            Callee::Branches(branches) => {
                let (ty, bytes) = self.values.argument(arguments.start);
                let &[holds] = bytes else {
                    let cause = format!("a condition must be one boolean, not {ty}");
                    return Err(nncc_core::Error::Invalid(cause).into());
                };
                let taken = usize::from(holds == 0);
                self.function(
                    &branches[taken],
                    frame.inner(taken),
                    arguments.start + 1..arguments.end,
                )
            }
            Callee::Loop(repeat) => {
                let plan = |key| compiler.specialized(&repeat.whole, key);
                match self.planned(frame, &arguments, &repeat.counts, false, plan)? {
                    Routine::Static(program) => self.program(program, arguments, &repeat.counts),
                    Routine::Staged(_) => self.repeat(repeat, frame.inner(0), arguments),
                }
            }
            Callee::Twin(_) => unreachable!("a twin is of straight code"),
        }
    }

    /// The frame's routine, which `plan` makes anew if the arguments' shapes have changed, or the
    /// elements of the `awaited` ones. If that `is_cheap`, it may be asked for lengths to come too.
    fn planned<'f>(
        &self,
        frame: &'f mut Frame,
        arguments: &Range<usize>,
        awaited: &[usize],
        is_cheap: bool,
        plan: impl Fn(Key) -> Result<Arc<Routine>>,
    ) -> Result<&'f Routine> {
        let shapes = || arguments.clone().map(|n| &self.values.argument(n).0.shape);
        let is_same = |(position, value): &(usize, nncc_core::Tensor)| {
            **value.bytes() == *self.values.argument(arguments.start + position).1
        };
        if !frame.seek(|key| shapes().eq(&key.shapes) && key.values.iter().all(is_same)) {
            let value =
                |&position: &usize| Ok((position, self.values.tensor(arguments.start + position)?));
            let key = Key {
                shapes: shapes().cloned().collect(),
                values: awaited.iter().map(value).collect::<Result<_>>()?,
            };
            frame.plan(key, is_cheap, plan)?;
        }
        Ok(frame.routine())
    }

    /// Runs a program on the arguments, but for those at the `frozen` positions.
    fn program(
        &mut self,
        program: &Program,
        arguments: Range<usize>,
        frozen: &[usize],
    ) -> Result<()> {
        let mut results = std::mem::take(&mut self.values.stack.results);
        for ty in program.outputs() {
            let buffer = self.workspace.recycler().buffer(ty.bytes())?;
            results.push(Owned {
                ty: ty.clone(),
                buffer,
            });
        }
        let passed = arguments
            .clone()
            .filter(|n| !frozen.contains(&(n - arguments.start)));
        let inputs = passed.map(|n| self.values.argument(n).1);
        let outputs = results.iter_mut().map(|y| &mut *y.buffer);
        program.run_watched(self.workspace, inputs, outputs, self.watch)?;
        self.values.stack.results = results;
        Ok(())
    }
}
