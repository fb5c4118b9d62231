//! How a kernel is called.

use core::fmt;
use core::marker::PhantomData;
use core::ops::{Deref, Range};
use core::ptr;

use crate::{Clause, Input, Isa, Operands, Output, Reader, Writer};

/// The operands of the kernel `K`, with an `I` for each input and an `O` for each output.
pub type OperandsOf<K, I, O> = <<K as CpuKernel>::Operands as Operands>::Of<I, O>;

/// The operands of a [`Plain`] kernel while it runs.
pub type Slices<'a, K> = <<K as Plain>::Operands as Operands>::Of<Reader<'a>, Writer<'a>>;

/// A computation whose parameters are all known.
///
/// # Safety
///
/// While its parameters agree with each other, it touches no memory but what its
/// [`contract`](Self::contract) and its [`scratch_bytes`](Self::scratch_bytes) declare, in the ways
/// that they declare. Its tasks write different bytes.
pub unsafe trait CpuKernel: Sync {
    /// The struct that names its operands.
    type Operands: Operands;

    /// What it asks of each operand.
    fn contract(&self) -> OperandsOf<Self, Clause, Clause>;

    /// The number of parts, which may run in any order and at the same time.
    fn tasks(&self) -> usize {
        1
    }

    /// The working memory that one thread needs.
    fn scratch_bytes(&self) -> usize {
        0
    }

    /// Whether some values make it return a [`Fault`].
    fn can_fail(&self) -> bool {
        false
    }

    /// Whether it only copies its one input to its one output, so that it is needless where those
    /// are one buffer.
    fn is_copy(&self) -> bool {
        false
    }

    /// Computes one part.
    ///
    /// # Safety
    ///
    /// - The parameters agree with each other, and `task` is below [`tasks`](Self::tasks).
    /// - The buffers are valid, initialised, aligned for their elements and as the contract asks.
    ///   The scratch is aligned to 64 bytes and this thread's alone.
    /// - No output overlaps another buffer, unless the contract says that it may.
    unsafe fn run(
        &self,
        args: &Args<OperandsOf<Self, Input, Output>>,
        task: usize,
    ) -> Result<(), Fault>;

    /// The arguments for buffers that are in the order of the operands. The scratch, if any, is a
    /// last output.
    #[inline(always)]
    fn args(
        isa: Isa,
        inputs: &[*const [u8]],
        outputs: &[*mut [u8]],
    ) -> Args<OperandsOf<Self, Input, Output>> {
        const MISSING: *mut [u8] = ptr::slice_from_raw_parts_mut(ptr::null_mut(), 0);
        let mut inputs = inputs.iter().copied();
        let mut outputs = outputs.iter().copied();
        let operands = Self::Operands::map(
            Self::Operands::UNIT,
            |_, ()| Input(inputs.next().unwrap_or(MISSING)),
            |_, ()| Output(outputs.next().unwrap_or(MISSING)),
        );
        Args {
            isa,
            operands,
            scratch: outputs.next().unwrap_or(MISSING).cast(),
        }
    }

    /// Computes all parts on this thread.
    ///
    /// # Safety
    ///
    /// As for [`run`](Self::run), with the buffers as for [`args`](Self::args).
    #[inline]
    unsafe fn run_all(
        &self,
        isa: Isa,
        inputs: &[*const [u8]],
        outputs: &[*mut [u8]],
    ) -> Result<(), Fault> {
        let args = Self::args(isa, inputs, outputs);
        // SAFETY: the caller's promise holds for every task.
        (0..self.tasks()).try_for_each(|task| unsafe { self.run(&args, task) })
    }
}

/// A kernel that works on slices, in one part, and so needs no `unsafe`.
pub trait Plain: Sync {
    /// The struct that names its operands, as [`Operands::Of`] with buffers in it.
    type Operands: Operands<Of<Input, Output>: Copy>;

    /// What it asks of each operand. Whatever that says, none is strided or overwritten.
    fn contract(&self) -> <Self::Operands as Operands>::Of<Clause, Clause>;

    /// See [`CpuKernel::can_fail`].
    fn can_fail(&self) -> bool {
        false
    }

    /// Computes the outputs.
    fn compute(&self, isa: Isa, operands: Slices<'_, Self>) -> Result<(), Fault>;
}

// SAFETY: it sees only slices of its buffers, and the contract keeps those apart.
unsafe impl<K: Plain> CpuKernel for K {
    type Operands = K::Operands;

    fn contract(&self) -> OperandsOf<K, Clause, Clause> {
        let apart = |_, clause| Clause {
            is_overwritable: false,
            pixel: None,
            ..clause
        };
        K::Operands::map(Plain::contract(self), apart, apart)
    }

    fn can_fail(&self) -> bool {
        Plain::can_fail(self)
    }

    unsafe fn run(&self, args: &Args<OperandsOf<K, Input, Output>>, _: usize) -> Result<(), Fault> {
        let slices = K::Operands::map(
            args.operands,
            |_, x| Reader(x, PhantomData),
            |_, y| Writer(y, PhantomData),
        );
        self.compute(args.isa, slices)
    }
}

/// A value at run time that the operator is not defined for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// An index lies outside its axis.
    Index,
    /// An integer is divided by zero.
    Division,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Index => "an index is out of range",
            Self::Division => "an integer is divided by zero",
        })
    }
}

impl core::error::Error for Fault {}

/// The buffers of one call, and the instruction set to use.
#[derive(Clone, Copy)]
pub struct Args<O> {
    pub(crate) isa: Isa,
    operands: O,
    scratch: *mut u8,
}

impl<O> Args<O> {
    /// The same with other scratch.
    pub fn with_scratch(self, scratch: *mut u8) -> Self {
        Self { scratch, ..self }
    }

    /// The start of the scratch.
    #[inline(always)]
    pub fn scratch<T>(&self) -> *mut T {
        self.scratch.cast()
    }
}

impl<O> Deref for Args<O> {
    type Target = O;

    #[inline(always)]
    fn deref(&self) -> &O {
        &self.operands
    }
}

/// Part `task` of `0..count`, cut into `tasks` at multiples of `grain`.
#[inline(always)]
pub(crate) fn share(count: usize, grain: usize, tasks: usize, task: usize) -> Range<usize> {
    if tasks == 1 {
        return 0..count;
    }
    let grains = count.div_ceil(grain);
    let edge =
        |task: usize| ((grains / tasks * task + task.min(grains % tasks)) * grain).min(count);
    edge(task)..edge(task + 1)
}
