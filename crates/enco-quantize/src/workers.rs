//! The threads, and the caller who watches them.

use std::fmt;
use std::ops::ControlFlow;

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::{Error, Result};

/// What a quantiser is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// It follows one sample through the model.
    Reading,
    /// It measures the float model's tensors.
    Measuring,
    /// It finds how much each matters.
    Weighing,
    /// It finds their ranges.
    Ranging,
    /// It rounds the weights, layer by layer.
    Rounding,
    /// It tries the result on the samples that it held back.
    Checking,
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Reading => "reading the model",
            Self::Measuring => "measuring its tensors",
            Self::Weighing => "weighing them",
            Self::Ranging => "finding their ranges",
            Self::Rounding => "rounding the weights",
            Self::Checking => "checking the result",
        })
    }
}

/// How far a quantiser is. With a greatest error, it goes through the last three stages several
/// times.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// What it is doing.
    pub stage: Stage,
    /// The share of that which is done.
    pub done: f64,
}

pub(crate) struct Workers<'a> {
    pool: ThreadPool,
    observer: &'a mut dyn FnMut(Progress) -> ControlFlow<()>,
}

impl<'a> Workers<'a> {
    pub(crate) fn new(
        threads: usize,
        observer: &'a mut dyn FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Self> {
        let pool = ThreadPoolBuilder::new().num_threads(threads).build();
        let pool = pool
            .map_err(|cause| Error::Argument(format!("cannot start {threads} threads: {cause}")))?;
        Ok(Self { pool, observer })
    }

    /// Runs `work`, whose parallel parts share the threads.
    pub(crate) fn run<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        self.pool.install(work)
    }

    pub(crate) fn report(&mut self, stage: Stage, done: usize, total: usize) -> Result<()> {
        let done = done as f64 / total as f64;
        match (self.observer)(Progress { stage, done }) {
            ControlFlow::Continue(()) => Ok(()),
            ControlFlow::Break(()) => Err(enco::Error::Stopped.into()),
        }
    }
}
