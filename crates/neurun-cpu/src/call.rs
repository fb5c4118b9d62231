//! A kernel with its parameters, as a step of a plan.

use std::any::type_name;
use std::sync::OnceLock;

use neurun_core::{Cause, Work};
use neurun_kernels::{Args, Isa, Kernel};
use nncc_core::ALIGN;

use crate::pool;

/// Any kernel of `neurun-kernels`.
pub(crate) trait Parameters: Kernel + erased_serde::Serialize + Send + 'static {
    fn name(&self) -> &'static str {
        type_name::<Self>().rsplit("::").next().unwrap_or_default()
    }
}

impl<K: Kernel + erased_serde::Serialize + Send + 'static> Parameters for K {}

/// What the CPU backend puts in a [`Step`](neurun_core::Step).
pub struct Call {
    kernel: Box<dyn Parameters>,
    isa: Option<Isa>,
    tasks: usize,
    threads: usize,
    /// From one thread's scratch to the next.
    scratch_stride: usize,
    pub(crate) work: Option<Work>,
}

impl Call {
    pub(crate) fn new(kernel: impl Parameters, isa: Option<Isa>, threads: usize) -> Self {
        let (tasks, scratch) = (kernel.tasks(), kernel.scratch_bytes());
        let scratch_stride = scratch.checked_next_multiple_of(ALIGN).unwrap_or(usize::MAX);
        Self { kernel: Box::new(kernel), isa, tasks, threads: threads.min(tasks), scratch_stride, work: None }
    }

    /// The kernel as a value of one of the public types of `neurun-kernels`, for a generator to print.
    pub fn parameters(&self) -> &dyn erased_serde::Serialize {
        &*self.kernel
    }

    /// The scratch that it needs in the arena: for one thread, or for all if the pool's is too small.
    pub(crate) fn scratch_bytes(&self) -> usize {
        if self.scratch_stride <= pool::SCRATCH_BYTES {
            self.scratch_stride
        } else {
            self.scratch_stride.saturating_mul(self.threads)
        }
    }
}

impl neurun_core::Kernel for Call {
    fn name(&self) -> String {
        self.kernel.name().to_owned()
    }

    fn work(&self) -> Option<Work> {
        self.work
    }

    fn can_fail(&self) -> bool {
        self.kernel.can_fail()
    }

    unsafe fn run(&self, inputs: &[*const [u8]], outputs: &[*mut [u8]]) -> Result<(), Cause> {
        let args = Args::new(self.isa.ok_or("the step was planned for another machine")?, inputs, outputs);
        if self.threads <= 1 {
            // SAFETY: selection made the parameters and the slots to suit each other.
            return Ok(unsafe { self.kernel.run_all(&args) }?);
        }
        let (shared, fault) = (Shared(args), OnceLock::new());
        pool::run(self.threads, self.tasks, &|worker, task| {
            let args = match worker {
                Some(worker) if self.scratch_stride <= pool::SCRATCH_BYTES => {
                    shared.args().with_scratch(worker.scratch)
                }
                Some(worker) => shared.args().with_scratch(
                    shared.args().scratch::<u8>().wrapping_add(worker.number * self.scratch_stride),
                ),
                None => shared.args(),
            };
            // SAFETY: as above, and each thread has scratch of its own.
            if let Err(found) = unsafe { self.kernel.run(&args, task) } {
                fault.get_or_init(|| found);
            }
        });
        fault.into_inner().map_or(Ok(()), |fault| Err(fault.into()))
    }
}

struct Shared<'a>(Args<'a>);

// SAFETY: a kernel's tasks write different bytes, so they may follow the same pointers at the same time.
unsafe impl Sync for Shared<'_> {}

impl<'a> Shared<'a> {
    fn args(&self) -> Args<'a> {
        self.0
    }
}
