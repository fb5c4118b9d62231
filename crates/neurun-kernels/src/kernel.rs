//! How a kernel is called.

use core::fmt;
use core::ops::Range;
use core::slice;

use crate::Isa;
use crate::isa::Vectorised;
use crate::simd::Simd;

/// A computation whose parameters are all known. Each implementation lists its buffers as `(inputs) -> outputs`.
pub trait Kernel: Sync {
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

    /// Computes one part.
    ///
    /// # Safety
    ///
    /// - The parameters agree with each other, and `task` is below [`tasks`](Self::tasks).
    /// - The buffers are valid, initialised, aligned for their elements and of the sizes that the parameters
    ///   imply. If the kernel needs scratch, that is the last output, aligned to 64 bytes and this thread's alone.
    /// - No output overlaps another buffer, unless the kernel says that it may.
    unsafe fn run(&self, args: &Args<'_>, task: usize) -> Result<(), Fault>;

    /// Computes all parts on this thread.
    ///
    /// # Safety
    ///
    /// As for [`run`](Self::run).
    #[inline]
    unsafe fn run_all(&self, args: &Args<'_>) -> Result<(), Fault> {
        // SAFETY: the caller's promise holds for every task.
        (0..self.tasks()).try_for_each(|task| unsafe { self.run(args, task) })
    }
}

/// A kernel that works on slices, in one part, and so needs no `unsafe`.
pub trait Plain: Sync {
    /// See [`Kernel::can_fail`].
    fn can_fail(&self) -> bool {
        false
    }

    /// Computes the outputs.
    fn compute(&self, io: &mut Io<'_>) -> Result<(), Fault>;
}

impl<K: Plain> Kernel for K {
    fn can_fail(&self) -> bool {
        Plain::can_fail(self)
    }

    unsafe fn run(&self, args: &Args<'_>, _: usize) -> Result<(), Fault> {
        self.compute(&mut Io { args, taken: 0 })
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
pub struct Args<'a> {
    pub(crate) isa: Isa,
    inputs: &'a [*const [u8]],
    outputs: &'a [*mut [u8]],
    scratch: *mut u8,
}

impl<'a> Args<'a> {
    /// The arguments of a call.
    #[inline]
    pub fn new(isa: Isa, inputs: &'a [*const [u8]], outputs: &'a [*mut [u8]]) -> Self {
        Self {
            isa,
            inputs,
            outputs,
            scratch: outputs.last().map_or(core::ptr::null_mut(), |last| last.cast()),
        }
    }

    /// The same with the scratch somewhere else than in the last output.
    pub fn with_scratch(self, scratch: *mut u8) -> Self {
        Self { scratch, ..self }
    }

    #[inline(always)]
    pub(crate) fn input<T>(&self, n: usize) -> *const T {
        self.inputs[n].cast()
    }

    /// An input that is left out, or given as an empty buffer, is `None`.
    #[inline(always)]
    pub(crate) fn optional<T>(&self, n: usize) -> Option<*const T> {
        self.inputs.get(n).filter(|buffer| !buffer.is_empty()).map(|buffer| buffer.cast())
    }

    /// The bytes of an input, or none if it is left out.
    #[inline(always)]
    pub(crate) unsafe fn bytes(&self, n: usize) -> &'a [u8] {
        // SAFETY: the caller vouches that nothing writes them.
        self.inputs.get(n).map_or(&[], |&buffer| unsafe { &*buffer })
    }

    #[inline(always)]
    pub(crate) fn output<T>(&self, n: usize) -> *mut T {
        self.outputs[n].cast()
    }

    /// The start of the scratch.
    #[inline(always)]
    pub fn scratch<T>(&self) -> *mut T {
        self.scratch.cast()
    }
}

/// The buffers of a [`Plain`] kernel, as slices.
pub struct Io<'a> {
    args: &'a Args<'a>,
    /// A bit for each output that has been handed out.
    taken: u32,
}

impl<'a> Io<'a> {
    /// Input `n`, or nothing if it is left out.
    pub fn input<T: Scalar>(&self, n: usize) -> &'a [T] {
        let Some(start) = self.args.optional::<T>(n) else { return &[] };
        assert!(start.is_aligned());
        // SAFETY: `Kernel::run` was promised valid memory that nothing writes, and any bytes are a `T`.
        unsafe { slice::from_raw_parts(start, self.args.inputs[n].len() / size_of::<T>()) }
    }

    /// Runs `work` with the instruction set's vectors at the compiler's disposal. That covers only what is inlined
    /// into it, so the closure should be `#[inline(always)]`.
    #[inline(always)]
    pub(crate) fn vectorised<R>(&mut self, work: impl FnOnce(&mut Self) -> R) -> R {
        struct Work<'i, I, W>(&'i mut I, W);
        impl<I, R, W: FnOnce(&mut I) -> R> Vectorised for Work<'_, I, W> {
            type Output = R;

            #[inline(always)]
            unsafe fn run<S: Simd>(self, _: S) -> R {
                self.1(self.0)
            }
        }
        // SAFETY: `Work` asks nothing of its caller.
        unsafe { self.args.isa.dispatch(Work(self, work)) }
    }

    /// Output `n`, which can be had once.
    pub fn output<T: Scalar>(&mut self, n: usize) -> &'a mut [T] {
        let (start, bytes) = (self.args.output::<T>(n), self.args.outputs[n].len());
        if bytes == 0 {
            return &mut [];
        }
        assert!(start.is_aligned() && self.taken & (1 << n) == 0);
        self.taken |= 1 << n;
        // SAFETY: `Kernel::run` was promised valid memory that overlaps no other, and this is its one borrow.
        unsafe { slice::from_raw_parts_mut(start, bytes / size_of::<T>()) }
    }
}

/// A type that buffers hold.
///
/// # Safety
///
/// It has no padding, and every pattern of its bytes is a value.
pub unsafe trait Scalar: Copy + 'static {}

macro_rules! scalars {
    ($($ty:ty),*) => {
        // SAFETY: these are primitive numbers.
        $(unsafe impl Scalar for $ty {})*
    };
}
scalars!(i8, u8, i16, u16, i32, u32, i64, u64, f32, f64);

/// Part `task` of `0..count`, cut into `tasks` at multiples of `grain`.
#[inline(always)]
pub(crate) fn share(count: usize, grain: usize, tasks: usize, task: usize) -> Range<usize> {
    if tasks == 1 {
        return 0..count;
    }
    let grains = count.div_ceil(grain);
    let edge = |task: usize| ((grains / tasks * task + task.min(grains % tasks)) * grain).min(count);
    edge(task)..edge(task + 1)
}
