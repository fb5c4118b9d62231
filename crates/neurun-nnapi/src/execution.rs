//! One run of a compilation on the client's buffers.

use std::ops::ControlFlow;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use nncc_core::{Buffer, TensorType};

use crate::compilation::{Compilation, Compiled};
use crate::error::{Error, Result, Status, contain, ensure, in_state, refuse};
use crate::memory::Region;
use crate::operand::Declared;
use crate::translate::Feed;

/// `ANeuralNetworksExecution`
pub struct Execution {
    compiled: Arc<Compiled>,
    inputs: Vec<Option<Argument>>,
    outputs: Vec<Option<Argument>>,
    for_device: bool,
    pub(crate) timeout: Option<Duration>,
    pub(crate) is_timed: bool,
    /// Present once it has started.
    event: Option<Event>,
}

#[derive(Clone)]
struct Argument {
    ty: Declared,
    /// Absent if the operand is omitted.
    region: Option<Region>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Side {
    Input,
    Output,
}

/// `ANeuralNetworksEvent`: the end of an execution.
#[derive(Clone, Default)]
pub struct Event(Arc<OnceLock<Result<Report>>>);

/// What a run leaves to be asked for, even if an output's buffer was too small.
pub(crate) struct Report {
    /// Each output's type, and whether its buffer could hold it.
    pub(crate) outputs: Vec<(TensorType, bool)>,
    pub(crate) duration: Duration,
}

impl Event {
    pub(crate) fn wait(&self) -> Result {
        let report = self.0.wait().as_ref().map_err(Error::clone)?;
        (0..report.outputs.len()).try_for_each(|n| report.check(n))
    }
}

impl Report {
    pub(crate) fn check(&self, n: usize) -> Result {
        match &self.outputs[n] {
            (_, true) => Ok(()),
            (ty, false) => {
                Err(Status::OutputInsufficientSize.because(format!("output {n} is {ty}")))
            }
        }
    }
}

impl Execution {
    pub(crate) fn new(compilation: &Compilation) -> Result<Self> {
        let compiled = compilation.compiled()?.clone();
        Ok(Self {
            inputs: vec![None; compiled.model.inputs.len()],
            outputs: vec![None; compiled.model.outputs.len()],
            compiled,
            for_device: compilation.for_device,
            timeout: None,
            is_timed: false,
            event: None,
        })
    }

    pub(crate) fn check_open(&self) -> Result {
        in_state(self.event.is_none(), "the execution has started")
    }

    pub(crate) fn check_timing(&self) -> Result {
        ensure!(
            self.for_device,
            "timing needs a compilation that was created for one device"
        );
        self.check_open()
    }

    pub(crate) fn is_of(&self, compiled: &Arc<Compiled>) -> bool {
        Arc::ptr_eq(&self.compiled, compiled)
    }

    pub(crate) fn bind(
        &mut self,
        side: Side,
        index: i32,
        ty: Option<Declared>,
        region: Option<Region>,
    ) -> Result {
        self.check_open()?;
        let (operands, arguments) = match side {
            Side::Input => (&self.compiled.model.inputs, &mut self.inputs),
            Side::Output => (&self.compiled.model.outputs, &mut self.outputs),
        };
        let Some(argument) = arguments.get_mut(index as usize) else {
            refuse!("there is no argument {index}")
        };
        in_state(argument.is_none(), "the argument is already set")?;
        let ty = self.compiled.model.operands[operands[index as usize]]
            .ty
            .refined(ty)?;
        match (ty.known(), region.as_ref().map(|region| region.bytes.len())) {
            (Some(ty), Some(length)) => {
                ensure!(
                    length == ty.bytes(),
                    "{ty} takes {} bytes, but {length} are given",
                    ty.bytes()
                );
            }
            (None, Some(_)) if side == Side::Input => {
                refuse!("input {index} has unknown dimensions")
            }
            _ => {}
        }
        *argument = Some(Argument { ty, region });
        Ok(())
    }

    /// Returns the work, to be called on any thread, and the event that it ends with.
    pub(crate) fn start(&mut self) -> Result<(impl FnOnce() + Send + use<>, Event)> {
        self.check_open()?;
        let all =
            |arguments: &[Option<Argument>]| arguments.iter().cloned().collect::<Option<Vec<_>>>();
        let (Some(inputs), Some(outputs)) = (all(&self.inputs), all(&self.outputs)) else {
            refuse!("not every input and output is set")
        };
        let deadline = self
            .timeout
            .and_then(|timeout| Instant::now().checked_add(timeout));
        let compiled = self.compiled.clone();
        let event = self.event.insert(Event::default()).clone();
        let outcome = event.0.clone();
        let work = move || {
            outcome.get_or_init(|| contain(|| run(&compiled, &inputs, &outputs, deadline)));
        };
        Ok((work, event))
    }

    pub(crate) fn report(&self) -> Result<&Report> {
        let report = self
            .event
            .as_ref()
            .and_then(|event| event.0.get()?.as_ref().ok());
        report.ok_or_else(|| Status::BadState.because("the execution has not completed"))
    }
}

fn run(
    compiled: &Compiled,
    inputs: &[Argument],
    outputs: &[Argument],
    deadline: Option<Instant>,
) -> Result<Report> {
    let start = Instant::now();
    let feeds: Vec<_> = inputs
        .iter()
        .map(|x| {
            Some(Feed {
                ty: x.ty.known()?,
                bytes: Some(x.region.as_ref()?.read()),
            })
        })
        .collect();
    let variant = compiled.variant(&feeds)?;
    let program = &variant.program;
    let mut types = Vec::new();
    for (y, ty) in outputs.iter().zip(program.outputs()) {
        ensure!(
            y.ty.admits(&ty.shape),
            "an output is {ty}, but is given as {:?}",
            y.ty.dims
        );
        types.push((
            ty.clone(),
            y.region
                .as_ref()
                .is_none_or(|region| region.bytes.len() >= ty.bytes()),
        ));
    }
    if types.iter().any(|(_, fits)| !fits) {
        return Ok(Report {
            outputs: types,
            duration: start.elapsed(),
        });
    }

    // Kernels need buffers that are aligned and apart, which the API does not ask of a client.
    let is_aligned =
        |region: &Region, ty: &TensorType| region.bytes.addr().is_multiple_of(ty.dtype.size());
    let regions = || {
        inputs
            .iter()
            .chain(outputs)
            .filter_map(|argument| argument.region.as_ref())
    };
    let mut copies = Vec::new();
    for (region, ty) in regions().zip(program.inputs()) {
        copies.push(
            (!is_aligned(region, ty))
                .then(|| Buffer::copy_of(region.read()))
                .transpose()?,
        );
    }
    let mut stand_ins = Vec::new();
    for (y, ty) in outputs.iter().zip(program.outputs()) {
        let is_alone =
            |region: &Region| regions().filter(|other| other.overlaps(region)).count() == 1;
        let is_direct = y
            .region
            .as_ref()
            .is_some_and(|region| is_aligned(region, ty) && is_alone(region));
        stand_ins.push(
            (!is_direct)
                .then(|| Buffer::zeroed(ty.bytes()))
                .transpose()?,
        );
    }

    let reads = regions()
        .zip(&copies)
        .map(|(region, copy)| copy.as_deref().unwrap_or(region.read()));
    let writes = outputs
        .iter()
        .zip(&mut stand_ins)
        .zip(program.outputs())
        .filter_map(|((y, stand_in), ty)| {
            // SAFETY: the region is lent for writing, and without a stand-in it overlaps no other.
            stand_in
                .as_deref_mut()
                .or_else(|| unsafe { &mut *y.region.as_ref()?.bytes }.get_mut(..ty.bytes()))
        });
    let result = compiled.with_workspace(|workspace| {
        program.run_watched(workspace, reads, writes, &mut |_| match deadline {
            Some(deadline) if Instant::now() > deadline => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        })
    });
    result.map_err(|error| match error {
        neurun_core::Error::Operation { .. } => Status::OpFailed.because(error),
        _ => error.into(),
    })?;
    for (y, stand_in) in outputs.iter().zip(&stand_ins) {
        if let (Some(region), Some(bytes)) = (&y.region, stand_in) {
            // SAFETY: the region is lent for writing and is long enough, and no input is read any
            // more.
            unsafe {
                region
                    .bytes
                    .cast::<u8>()
                    .copy_from_nonoverlapping(bytes.as_ptr(), bytes.len())
            };
        }
    }
    Ok(Report {
        outputs: types,
        duration: start.elapsed(),
    })
}
