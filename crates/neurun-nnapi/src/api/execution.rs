//! `ANeuralNetworksExecution_*`, with events and bursts.

use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use super::memory::optional_buffer;
use super::{OperandType, create, required, status};
use crate::compilation::Compiled;
use crate::error::{Result, Status, ensure, refuse};
use crate::execution::Side;
use crate::memory::Region;
use crate::{Compilation, Event, Execution, Memory};

/// `ANeuralNetworksBurst`. Every execution reuses its compilation's memory, so a burst adds nothing
/// to that.
pub struct Burst(Arc<Compiled>);

/// Creates an execution, which runs once.
#[unsafe(no_mangle)]
pub extern "C" fn ANeuralNetworksExecution_create(
    compilation: Option<&Compilation>,
    execution: Option<&mut *mut Execution>,
) -> i32 {
    create(execution, || Execution::new(required(compilation)?))
}

/// Frees an execution. One that is running goes on to its end.
#[unsafe(no_mangle)]
pub extern "C" fn ANeuralNetworksExecution_free(_execution: Option<Box<Execution>>) {}

/// # Safety
///
/// As for [`OperandType::declared`].
unsafe fn bind(
    execution: Option<&mut Execution>,
    side: Side,
    index: i32,
    ty: Option<&OperandType>,
    region: Result<Option<Region>>,
) -> i32 {
    status(|| {
        let execution = required(execution)?;
        let region = region?;
        // SAFETY: the caller's contract.
        let ty = ty.map(|ty| unsafe { ty.declared() }).transpose()?;
        execution.bind(side, index, ty, region)
    })
}

fn part(
    memory: Option<&Memory>,
    offset: usize,
    length: usize,
    side: Side,
) -> Result<Option<Region>> {
    required(memory)?
        .region(offset, length, side == Side::Output)
        .map(Some)
}

/// Lends the buffer of an input, or omits the input.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ANeuralNetworksExecution_setInput(
    execution: Option<&mut Execution>,
    index: i32,
    ty: Option<&OperandType>,
    buffer: *const c_void,
    length: usize,
) -> i32 {
    // SAFETY: the client's contract.
    unsafe {
        bind(
            execution,
            Side::Input,
            index,
            ty,
            optional_buffer(buffer, length),
        )
    }
}

/// Lends the buffer of an output, or omits the output.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ANeuralNetworksExecution_setOutput(
    execution: Option<&mut Execution>,
    index: i32,
    ty: Option<&OperandType>,
    buffer: *mut c_void,
    length: usize,
) -> i32 {
    // SAFETY: the client's contract.
    unsafe {
        bind(
            execution,
            Side::Output,
            index,
            ty,
            optional_buffer(buffer, length),
        )
    }
}

/// Takes an input from a memory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ANeuralNetworksExecution_setInputFromMemory(
    execution: Option<&mut Execution>,
    index: i32,
    ty: Option<&OperandType>,
    memory: Option<&Memory>,
    offset: usize,
    length: usize,
) -> i32 {
    // SAFETY: the client's contract.
    unsafe {
        bind(
            execution,
            Side::Input,
            index,
            ty,
            part(memory, offset, length, Side::Input),
        )
    }
}

/// Puts an output in a memory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ANeuralNetworksExecution_setOutputFromMemory(
    execution: Option<&mut Execution>,
    index: i32,
    ty: Option<&OperandType>,
    memory: Option<&Memory>,
    offset: usize,
    length: usize,
) -> i32 {
    // SAFETY: the client's contract.
    unsafe {
        bind(
            execution,
            Side::Output,
            index,
            ty,
            part(memory, offset, length, Side::Output),
        )
    }
}

fn compute(execution: &mut Execution) -> Result {
    let (work, event) = execution.start()?;
    work();
    event.wait()
}

/// Runs on the caller's thread.
#[unsafe(no_mangle)]
pub extern "C" fn ANeuralNetworksExecution_compute(execution: Option<&mut Execution>) -> i32 {
    status(|| compute(required(execution)?))
}

/// Runs on a new thread.
#[unsafe(no_mangle)]
pub extern "C" fn ANeuralNetworksExecution_startCompute(
    execution: Option<&mut Execution>,
    event: Option<&mut *mut Event>,
) -> i32 {
    create(event, || {
        let (work, event) = required(execution)?.start()?;
        thread::Builder::new()
            .spawn(work)
            .map_err(|error| Status::OutOfMemory.because(error))?;
        Ok(event)
    })
}

/// Waits for an execution, and gives its result. Several threads may wait at once.
#[unsafe(no_mangle)]
pub extern "C" fn ANeuralNetworksEvent_wait(event: Option<&Event>) -> i32 {
    status(|| required(event)?.wait())
}

/// Frees an event once its execution has ended.
#[unsafe(no_mangle)]
pub extern "C" fn ANeuralNetworksEvent_free(event: Option<Box<Event>>) {
    let _ = event.map(|event| event.wait());
}

/// Creates a burst.
#[unsafe(no_mangle)]
pub extern "C" fn ANeuralNetworksBurst_create(
    compilation: Option<&Compilation>,
    burst: Option<&mut *mut Burst>,
) -> i32 {
    create(burst, || {
        Ok(Burst(required(compilation)?.compiled()?.clone()))
    })
}

/// Frees a burst.
#[unsafe(no_mangle)]
pub extern "C" fn ANeuralNetworksBurst_free(_burst: Option<Box<Burst>>) {}

/// Runs on the caller's thread, as part of a burst.
#[unsafe(no_mangle)]
pub extern "C" fn ANeuralNetworksExecution_burstCompute(
    execution: Option<&mut Execution>,
    burst: Option<&Burst>,
) -> i32 {
    status(|| {
        let execution = required(execution)?;
        let burst = required(burst)?;
        ensure!(
            execution.is_of(&burst.0),
            "the burst belongs to another compilation"
        );
        compute(execution)
    })
}

/// Shows an output's dimensions to `answer`, even if its buffer was too small.
fn dimensions(
    execution: Option<&Execution>,
    index: i32,
    answer: impl FnOnce(&[usize]) -> Result,
) -> Result {
    let report = required(execution)?.report()?;
    let Some((ty, _)) = report.outputs.get(index as usize) else {
        refuse!("there is no output {index}")
    };
    answer(ty.shape.dims())?;
    report.check(index as usize)
}

/// Gives the rank that an output turned out to have.
#[unsafe(no_mangle)]
pub extern "C" fn ANeuralNetworksExecution_getOutputOperandRank(
    execution: Option<&Execution>,
    index: i32,
    rank: Option<&mut u32>,
) -> i32 {
    status(|| {
        let rank = required(rank)?;
        dimensions(execution, index, |dims| {
            *rank = dims.len() as u32;
            Ok(())
        })
    })
}

/// Gives the dimensions that an output turned out to have.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ANeuralNetworksExecution_getOutputOperandDimensions(
    execution: Option<&Execution>,
    index: i32,
    lengths: *mut u32,
) -> i32 {
    status(|| {
        let lengths = required(NonNull::new(lengths))?;
        dimensions(execution, index, |dims| {
            ensure!(!dims.is_empty(), "output {index} is a scalar");
            for (axis, &dim) in dims.iter().enumerate() {
                // SAFETY: the client provides room for the output's rank.
                unsafe { lengths.add(axis).write(dim as u32) };
            }
            Ok(())
        })
    })
}

/// Stops the execution between two steps once this long has passed. 0 means never.
#[unsafe(no_mangle)]
pub extern "C" fn ANeuralNetworksExecution_setTimeout(
    execution: Option<&mut Execution>,
    nanoseconds: u64,
) -> i32 {
    status(|| {
        let execution = required(execution)?;
        execution.check_timing().map(|()| {
            execution.timeout = (nanoseconds > 0).then(|| Duration::from_nanos(nanoseconds))
        })
    })
}

/// Limits each loop, of which a model here has none. Clients set it whatever their model is.
#[unsafe(no_mangle)]
pub extern "C" fn ANeuralNetworksExecution_setLoopTimeout(
    execution: Option<&Execution>,
    _nanoseconds: u64,
) -> i32 {
    status(|| required(execution)?.check_open())
}

/// The nanoseconds that Android gives a loop unless it is told otherwise.
#[unsafe(no_mangle)]
pub extern "C" fn ANeuralNetworks_getDefaultLoopTimeout() -> u64 {
    2_000_000_000
}

/// The most that it can be told.
#[unsafe(no_mangle)]
pub extern "C" fn ANeuralNetworks_getMaximumLoopTimeout() -> u64 {
    15_000_000_000
}

/// Says whether the execution is to be timed.
#[unsafe(no_mangle)]
pub extern "C" fn ANeuralNetworksExecution_setMeasureTiming(
    execution: Option<&mut Execution>,
    measure: bool,
) -> i32 {
    status(|| {
        let execution = required(execution)?;
        execution
            .check_timing()
            .map(|()| execution.is_timed = measure)
    })
}

/// Gives the nanoseconds that an execution took, or the greatest number if it was not timed.
#[unsafe(no_mangle)]
pub extern "C" fn ANeuralNetworksExecution_getDuration(
    execution: Option<&Execution>,
    code: i32,
    nanoseconds: Option<&mut u64>,
) -> i32 {
    status(|| {
        let execution = required(execution)?;
        let nanoseconds = required(nanoseconds)?;
        ensure!((0..4).contains(&code), "{code} is not a duration code");
        let duration = execution.report()?.duration;
        *nanoseconds = if execution.is_timed {
            duration.as_nanos() as u64
        } else {
            u64::MAX
        };
        Ok(())
    })
}
