//! A kernel with its parameters, as a step of a plan.

use std::any::type_name;
use std::sync::OnceLock;

use neurun_core::{Cause, Contract, Kernel, Work};
use neurun_kernels::{CpuKernel, Fault, Isa};
use nncc_core::ALIGN;

use crate::pool;

/// Any kernel of `neurun-kernels`.
pub(crate) trait Parameters: CpuKernel + erased_serde::Serialize + Send + 'static {}

impl<K: CpuKernel + erased_serde::Serialize + Send + 'static> Parameters for K {}

/// The same without its type.
trait AnyKernel: erased_serde::Serialize + Send + Sync {
    fn name(&self) -> &'static str;

    fn can_fail(&self) -> bool;

    /// As [`CpuKernel::run_all`].
    unsafe fn run_all(&self, isa: Isa, buffers: Buffers<'_>) -> Result<(), Fault>;

    /// As [`CpuKernel::run`], with this scratch.
    unsafe fn run(
        &self,
        isa: Isa,
        buffers: Buffers<'_>,
        scratch: *mut u8,
        task: usize,
    ) -> Result<(), Fault>;
}

impl<K: Parameters> AnyKernel for K {
    fn name(&self) -> &'static str {
        name_of::<K>()
    }

    fn can_fail(&self) -> bool {
        CpuKernel::can_fail(self)
    }

    unsafe fn run_all(&self, isa: Isa, buffers: Buffers<'_>) -> Result<(), Fault> {
        // SAFETY: the caller's promise is passed on.
        unsafe { CpuKernel::run_all(self, isa, buffers.inputs, buffers.outputs) }
    }

    unsafe fn run(
        &self,
        isa: Isa,
        buffers: Buffers<'_>,
        scratch: *mut u8,
        task: usize,
    ) -> Result<(), Fault> {
        let args = K::args(isa, buffers.inputs, buffers.outputs).with_scratch(scratch);
        // SAFETY: the caller's promise is passed on.
        unsafe { CpuKernel::run(self, &args, task) }
    }
}

pub(crate) fn name_of<K>() -> &'static str {
    type_name::<K>().rsplit("::").next().unwrap_or_default()
}

/// What the CPU backend puts in a [`Step`](neurun_core::Step).
pub struct Call {
    kernel: Box<dyn AnyKernel>,
    isa: Option<Isa>,
    tasks: usize,
    threads: usize,
    /// From one thread's scratch to the next.
    scratch_stride: usize,
    pub(crate) contract: Contract,
    pub(crate) work: Option<Work>,
}

impl Call {
    /// Its contract is still to be filled in.
    pub(crate) fn new(kernel: impl Parameters, isa: Option<Isa>, threads: usize) -> Self {
        let tasks = kernel.tasks();
        let scratch_stride = kernel
            .scratch_bytes()
            .checked_next_multiple_of(ALIGN)
            .unwrap_or(usize::MAX);
        let contract = Contract {
            is_copy: kernel.is_copy(),
            ..Contract::default()
        };
        Self {
            kernel: Box::new(kernel),
            isa,
            tasks,
            threads: threads.min(tasks),
            scratch_stride,
            contract,
            work: None,
        }
    }

    /// The kernel as a value of one of the public types of `neurun-kernels`, for a generator to
    /// print.
    pub fn parameters(&self) -> &dyn erased_serde::Serialize {
        &*self.kernel
    }

    /// The scratch that it needs in the arena: for one thread, or for all if the pool's is too
    /// small.
    pub(crate) fn scratch_bytes(&self) -> usize {
        if self.scratch_stride <= pool::SCRATCH_BYTES {
            self.scratch_stride
        } else {
            self.scratch_stride.saturating_mul(self.threads)
        }
    }
}

// SAFETY: only the selector makes calls. It holds each operand to the kernel's own contract, states
// in this one just what it found there, and adds the scratch.
unsafe impl Kernel for Call {
    fn contract(&self) -> &Contract {
        &self.contract
    }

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
        let isa = self.isa.ok_or("the step was planned for another machine")?;
        let buffers = Buffers { inputs, outputs };
        if self.threads <= 1 {
            // SAFETY: the buffers suit the contract.
            return Ok(unsafe { self.kernel.run_all(isa, buffers) }?);
        }
        let fault = OnceLock::new();
        pool::run(self.threads, self.tasks, &|worker, task| {
            let scratch = match worker {
                Some(worker) if self.scratch_stride <= pool::SCRATCH_BYTES => worker.scratch,
                Some(worker) => buffers
                    .scratch()
                    .wrapping_add(worker.number * self.scratch_stride),
                None => buffers.scratch(),
            };
            // SAFETY: as above, and each thread has scratch of its own.
            if let Err(found) = unsafe { self.kernel.run(isa, buffers, scratch, task) } {
                fault.get_or_init(|| found);
            }
        });
        fault.into_inner().map_or(Ok(()), |fault| Err(fault.into()))
    }
}

#[derive(Clone, Copy)]
struct Buffers<'a> {
    inputs: &'a [*const [u8]],
    outputs: &'a [*mut [u8]],
}

// SAFETY: a kernel's tasks write different bytes, so they may follow the same pointers at the same
// time.
unsafe impl Sync for Buffers<'_> {}

impl Buffers<'_> {
    /// The last output, which is the scratch if the kernel has any.
    fn scratch(&self) -> *mut u8 {
        self.outputs
            .last()
            .map_or(std::ptr::null_mut(), |last| last.cast())
    }
}
