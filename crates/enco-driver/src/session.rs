//! Running a model.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use enco_lower::{Routine, Runner, Watch};
use neurun_core::{Step, Workspace};

use crate::model::Loaded;
use crate::{Error, Input, Model, Output, Port, Result, Shape};

/// The memory and the state of one line of runs. While the input shapes stay the same, a run
/// allocates nothing, unless a shape that depends on a value changes.
pub struct Session {
    model: Model,
    workspace: Workspace,
    runner: Runner,
    /// [`Workspace::state_writes`] when a run last finished, or the state was reset.
    settled_writes: u64,
    /// The shapes of the last run, and the routine for them if the model is planned as a whole.
    current: Option<(Vec<Shape>, Option<Arc<Routine>>)>,
    /// For each of the model's inputs, its position among the caller's.
    order: Vec<usize>,
    outputs: Vec<Output>,
    deadline: Option<Instant>,
    canceller: Canceller,
}

/// Stops a session's run from another thread.
#[derive(Clone, Debug, Default)]
pub struct Canceller(Arc<AtomicBool>);

impl Canceller {
    /// Makes the run in progress, or else the next one, end with [`Error::Stopped`] before its next
    /// step.
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

impl Session {
    pub(crate) fn new(model: Model) -> Self {
        Self {
            outputs: model
                .outputs()
                .iter()
                .map(|port| Output::absent(&port.name))
                .collect(),
            model,
            workspace: Workspace::default(),
            runner: Runner::default(),
            settled_writes: 0,
            current: None,
            order: Vec::new(),
            deadline: None,
            canceller: Canceller::default(),
        }
    }

    /// The model that it runs.
    pub fn model(&self) -> &Model {
        &self.model
    }

    /// Runs the model once. The inputs may have any shapes that it allows.
    pub fn run(&mut self, inputs: &[Input<'_>]) -> Result<&[Output]> {
        self.run_observed(inputs, |_| ())
    }

    /// As [`run`](Self::run), showing `observer` each step just before it runs.
    pub fn run_observed(
        &mut self,
        inputs: &[Input<'_>],
        mut observer: impl FnMut(&Step),
    ) -> Result<&[Output]> {
        self.run_watched(inputs, |step| {
            step.into_iter().for_each(&mut observer);
            ControlFlow::Continue(())
        })
    }

    /// As [`run`](Self::run), asking `watch` whether to go on: before each step and, with `None`,
    /// before each round of a loop. If it breaks, the run ends with [`Error::Stopped`].
    pub fn run_watched(
        &mut self,
        inputs: &[Input<'_>],
        watch: impl FnMut(Option<&Step>) -> ControlFlow<()>,
    ) -> Result<&[Output]> {
        if self.workspace.state_writes() != self.settled_writes {
            return Err(Error::TornState);
        }
        arrange(&self.model, inputs, &mut self.order)?;
        self.fit(inputs)?;
        self.execute(inputs, watch)?;
        self.workspace.recycler().settle();
        self.settled_writes = self.workspace.state_writes();
        Ok(&self.outputs)
    }

    fn execute(
        &mut self,
        inputs: &[Input<'_>],
        mut watch: impl FnMut(Option<&Step>) -> ControlFlow<()>,
    ) -> Result<()> {
        let Self {
            model,
            workspace,
            runner,
            current,
            order,
            outputs,
            deadline,
            canceller,
            ..
        } = self;
        let (shapes, routine) = current.as_ref().expect("the session has just been fitted");
        let watch: &mut Watch<'_> = &mut |step| {
            let cancelled =
                canceller.0.load(Ordering::Relaxed) && canceller.0.swap(false, Ordering::Relaxed);
            if cancelled || deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return ControlFlow::Break(());
            }
            watch(step)
        };
        let function = match routine.as_deref() {
            Some(Routine::Static(program)) => {
                for (output, ty) in outputs.iter_mut().zip(program.outputs()) {
                    output.make_room(ty, workspace.recycler())?;
                }
                let inputs = order.iter().map(|&n| inputs[n].bytes);
                let outputs = outputs.iter_mut().map(|y| &mut *y.buffer);
                return Ok(program.run_watched(workspace, inputs, outputs, watch)?);
            }
            Some(Routine::Staged(staged)) => staged.function(),
            None => &model.0.function,
        };
        outputs.iter_mut().for_each(Output::clear);
        let bytes = |position: usize| inputs[order[position]].bytes;
        let results = runner.run(
            &model.0.compiler,
            function,
            workspace,
            (shapes, &bytes),
            watch,
        )?;
        for (output, result) in outputs.iter_mut().zip(results) {
            output.hold(result.ty, result.buffer);
        }
        Ok(())
    }

    /// Output `index` of the last run, for the caller to keep. Nothing is copied, so it is the
    /// quick way to feed an output to the next run. Its memory comes back to the session when it is
    /// dropped.
    ///
    /// It is `None` if there is no such output, or if it has been taken.
    pub fn take_output(&mut self, index: usize) -> Option<Output> {
        self.outputs.get_mut(index)?.take()
    }

    /// The shape of each input in the last run, in the model's order.
    pub fn shapes(&self) -> Option<&[Shape]> {
        self.current.as_ref().map(|(shapes, _)| &shapes[..])
    }

    /// Gives the state its first values again.
    pub fn reset(&mut self) {
        self.workspace.reset();
        self.settled_writes = self.workspace.state_writes();
    }

    /// From this time on, runs end with [`Error::Stopped`] before their next step.
    pub fn set_deadline(&mut self, deadline: Option<Instant>) {
        self.deadline = deadline;
    }

    /// A handle for another thread.
    pub fn canceller(&self) -> Canceller {
        self.canceller.clone()
    }

    /// Finds the routine for the inputs' shapes.
    fn fit(&mut self, inputs: &[Input<'_>]) -> Result<()> {
        let dims = || self.order.iter().map(|&n| inputs[n].dims);
        if self
            .current
            .as_ref()
            .is_some_and(|(shapes, _)| dims().eq(shapes.iter().map(Shape::dims)))
        {
            return Ok(());
        }
        let shapes = dims().map(Shape::new).collect::<Result<Vec<_>, _>>();
        let shapes = shapes.map_err(|cause| Error::Argument(cause.to_string()))?;
        let Loaded {
            compiler, function, ..
        } = &*self.model.0;
        let is_whole = compiler.plans_whole(function, &shapes);
        let routine = is_whole.then(|| self.model.plan(&shapes)).transpose()?;
        self.current = Some((shapes, routine));
        Ok(())
    }
}

/// Finds the caller's input for each port, and checks its type and size.
pub(crate) fn arrange(model: &Model, inputs: &[Input<'_>], order: &mut Vec<usize>) -> Result<()> {
    const FREE: usize = usize::MAX;
    let ports = model.inputs();
    let refuse = |fault: String| {
        let ports: Vec<_> = ports.iter().map(Port::to_string).collect();
        Err(Error::Argument(format!(
            "{fault}; the model takes {}",
            if ports.is_empty() {
                "none".into()
            } else {
                ports.join(", ")
            }
        )))
    };
    if inputs.len() != ports.len() {
        return refuse(format!(
            "expected {} inputs, found {}",
            ports.len(),
            inputs.len()
        ));
    }
    order.clear();
    order.resize(ports.len(), FREE);
    for (n, name) in inputs
        .iter()
        .enumerate()
        .filter_map(|(n, input)| Some((n, input.name?)))
    {
        // Callers mostly keep the model's order, which saves the hashing.
        let is_in_order = ports[n].name == name;
        match is_in_order
            .then_some(n)
            .or_else(|| model.0.input_positions.get(name).copied())
        {
            Some(port) if order[port] == FREE => order[port] = n,
            Some(_) => return refuse(format!("input {name:?} is given twice")),
            None => return refuse(format!("there is no input {name:?}")),
        }
    }
    let unnamed = (0..inputs.len()).filter(|&n| inputs[n].name.is_none());
    order
        .iter_mut()
        .filter(|n| **n == FREE)
        .zip(unnamed)
        .for_each(|(free, n)| *free = n);
    for (
        port,
        Input {
            dtype, dims, bytes, ..
        },
    ) in ports.iter().zip(order.iter().map(|&n| inputs[n]))
    {
        let fault = |text: String| Err(Error::Argument(format!("input {:?}: {text}", port.name)));
        if dtype != port.dtype {
            let quant = port
                .quant
                .as_ref()
                .map(|quant| format!(" ({quant})"))
                .unwrap_or_default();
            return fault(format!(
                "expected {} elements{quant}, found {dtype}",
                port.dtype
            ));
        }
        if dims
            .iter()
            .fold(dtype.size(), |size, &dim| size.saturating_mul(dim))
            != bytes.len()
        {
            return fault(format!(
                "{} elements do not fill the shape {dims:?}",
                bytes.len() / dtype.size()
            ));
        }
    }
    Ok(())
}
