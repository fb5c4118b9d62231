//! Keeps `os.fork` from copying a lock that another thread holds, which the child would wait on for
//! ever.
//!
//! A fork waits until every thread has left the driver or stands between two steps, where it holds
//! none. The gate is two counters, since a lock of its own would have the same fault.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::Duration;

use pyo3::prelude::*;

const POLL_PERIOD: Duration = Duration::from_micros(200);

static INSIDE: AtomicUsize = AtomicUsize::new(0);
static FORKING: AtomicUsize = AtomicUsize::new(0);

/// A thread that may hold the driver's locks. It must not wait for the GIL.
pub(crate) struct Inside(());

impl Inside {
    /// A thread counts itself in before it looks for a fork, and a fork does the reverse, so one
    /// sees the other.
    pub(crate) fn enter() -> Self {
        INSIDE.fetch_add(1, SeqCst);
        while is_forking() {
            INSIDE.fetch_sub(1, SeqCst);
            wait_for_zero(&FORKING);
            INSIDE.fetch_add(1, SeqCst);
        }
        Self(())
    }
}

impl Drop for Inside {
    fn drop(&mut self) {
        INSIDE.fetch_sub(1, SeqCst);
    }
}

pub(crate) fn is_forking() -> bool {
    FORKING.load(SeqCst) > 0
}

fn wait_for_zero(count: &AtomicUsize) {
    while count.load(SeqCst) > 0 {
        thread::sleep(POLL_PERIOD);
    }
}

#[pyfunction]
pub(crate) fn before_fork(py: Python<'_>) {
    FORKING.fetch_add(1, SeqCst);
    py.detach(|| wait_for_zero(&INSIDE));
}

#[pyfunction]
pub(crate) fn after_fork_in_parent() {
    // A fork that began before the module was imported has not been counted.
    let _ = FORKING.try_update(SeqCst, SeqCst, |count| count.checked_sub(1));
}

#[pyfunction]
pub(crate) fn after_fork_in_child() {
    INSIDE.store(0, SeqCst);
    FORKING.store(0, SeqCst);
}
