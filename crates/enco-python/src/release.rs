//! Calls into the driver without the GIL, and hears Ctrl-C meanwhile.

use std::ops::ControlFlow;
use std::sync::{Mutex, MutexGuard, TryLockError};
use std::time::{Duration, Instant};

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use crate::error::exception;
use crate::fork::{self, Inside};

/// How often Python's signal handlers get their turn. Taking the GIL from a busy thread costs 5 ms.
const PERIOD: Duration = Duration::from_millis(100);
/// While steps are quicker than this, the clock is read after ever more of them, up to
/// [`LONGEST_STRIDE`].
const QUICK: Duration = Duration::from_micros(500);
const STRIDE_GROWTH: u32 = 4;
const LONGEST_STRIDE: u32 = 16;

/// Runs `work` while other Python threads go on. If it is long, it asks the [`Watch`] now and then.
pub(crate) fn released<T: Send>(
    py: Python<'_>,
    work: impl FnOnce(&mut Watch) -> enco::Result<T> + Send,
) -> PyResult<T> {
    let (outcome, raised) = py.detach(|| {
        let mut watch = Watch::start();
        let outcome = work(&mut watch);
        (outcome, watch.raised)
    });
    outcome.map_err(|error| {
        // Ctrl-C at a terminal also ends Cargo, whose failure is then only a consequence.
        raised
            .or_else(|| py.check_signals().err())
            .unwrap_or_else(|| exception(py, error))
    })
}

/// What a call does between two steps.
pub(crate) struct Watch {
    inside: Option<Inside>,
    raised: Option<PyErr>,
    /// When the clock was last read.
    read: Instant,
    /// When handlers are next to run. Only the main thread has them.
    due: Option<Instant>,
    /// How many steps lie between two readings, and how many are left before the next.
    stride: u32,
    left: u32,
}

impl Watch {
    fn start() -> Self {
        let inside = Some(Inside::enter());
        let now = Instant::now();
        Self {
            inside,
            raised: None,
            read: now,
            due: Some(now + PERIOD),
            stride: 1,
            left: 1,
        }
    }

    /// Lets a fork pass, and breaks if a signal handler raises an exception.
    pub(crate) fn pause(&mut self) -> ControlFlow<()> {
        if self.is_due() || fork::is_forking() {
            self.inside = None;
            if self.due.is_some_and(|due| self.read >= due) {
                self.raised = Python::try_attach(|py| self.handle_signals(py).err()).flatten();
            }
            self.inside = Some(Inside::enter());
        }
        if self.raised.is_some() {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    }

    fn is_due(&mut self) -> bool {
        self.left -= 1;
        if self.left > 0 {
            return false;
        }
        let now = Instant::now();
        self.stride = if now - self.read < QUICK {
            LONGEST_STRIDE.min(STRIDE_GROWTH * self.stride)
        } else {
            1
        };
        self.read = now;
        self.left = self.stride;
        self.due.is_some_and(|due| now >= due)
    }

    fn handle_signals(&mut self, py: Python<'_>) -> PyResult<()> {
        py.check_signals()?;
        let threading = py.import("threading")?;
        let main_thread = threading.call_method0("main_thread")?.getattr("ident")?;
        let is_main = threading.call_method0("get_ident")?.eq(main_thread)?;
        self.due = is_main.then(|| Instant::now() + PERIOD);
        Ok(())
    }
}

/// Takes something that serves one thread at a time. It never waits: the holder may need the GIL, or
/// may have been left behind by a fork.
pub(crate) fn sole<'a, T>(mutex: &'a Mutex<T>, what: &str) -> PyResult<MutexGuard<'a, T>> {
    match mutex.try_lock() {
        Ok(guard) => Ok(guard),
        Err(TryLockError::Poisoned(guard)) => Ok(guard.into_inner()),
        Err(TryLockError::WouldBlock) => Err(PyRuntimeError::new_err(format!(
            "this {what} is in the middle of a run; give each thread its own"
        ))),
    }
}
