//! The memory of one operand while a kernel runs: a pointer for tuned kernels, and a slice for
//! [`Plain`](crate::Plain) ones.

use core::marker::PhantomData;
use core::slice;

/// A buffer that is read.
#[derive(Clone, Copy)]
pub struct Input(pub(crate) *const [u8]);

/// A buffer that is written.
#[derive(Clone, Copy)]
pub struct Output(pub(crate) *mut [u8]);

impl Input {
    #[inline(always)]
    pub(crate) fn start<T>(self) -> *const T {
        self.0.cast()
    }

    /// `None` if it is empty.
    #[inline(always)]
    pub(crate) fn optional<T>(self) -> Option<*const T> {
        (!self.0.is_empty()).then_some(self.0.cast())
    }

    #[inline(always)]
    pub(crate) unsafe fn bytes<'a>(self) -> &'a [u8] {
        if self.0.is_empty() {
            return &[];
        }
        // SAFETY: the caller vouches that nothing writes them.
        unsafe { &*self.0 }
    }

    /// The elements from one pixel to the next, which follows from the length of a
    /// [strided](crate::Clause::pixel) buffer.
    #[inline(always)]
    pub(crate) fn stride<T>(self, pixels: usize, channels: usize) -> usize {
        let len = self.0.len() / size_of::<T>();
        if len <= pixels * channels {
            channels
        } else {
            (len - channels) / (pixels - 1).max(1)
        }
    }
}

impl Output {
    #[inline(always)]
    pub(crate) fn start<T>(self) -> *mut T {
        self.0.cast()
    }

    /// As [`Input::stride`].
    #[inline(always)]
    pub(crate) fn stride<T>(self, pixels: usize, channels: usize) -> usize {
        Input(self.0).stride::<T>(pixels, channels)
    }
}

/// An input of a [`Plain`](crate::Plain) kernel: valid memory that nothing writes.
#[derive(Clone, Copy)]
pub struct Reader<'a>(pub(crate) Input, pub(crate) PhantomData<&'a [u8]>);

/// An output of a [`Plain`](crate::Plain) kernel: valid memory that overlaps no other.
pub struct Writer<'a>(pub(crate) Output, pub(crate) PhantomData<&'a mut [u8]>);

impl<'a> Reader<'a> {
    /// The buffer as elements of one type.
    #[inline(always)]
    pub fn elements<T: Scalar>(self) -> &'a [T] {
        let Some(start) = self.0.optional::<T>() else {
            return &[];
        };
        assert!(start.is_aligned());
        // SAFETY: this type stands for valid memory that nothing writes, and any bytes are a `T`.
        unsafe { slice::from_raw_parts(start, self.0.0.len() / size_of::<T>()) }
    }
}

impl<'a> Writer<'a> {
    /// The buffer as elements of one type.
    #[inline(always)]
    pub fn elements<T: Scalar>(self) -> &'a mut [T] {
        let Output(buffer) = self.0;
        if buffer.is_empty() {
            return &mut [];
        }
        assert!(buffer.cast::<T>().is_aligned());
        // SAFETY: this value is the one way to valid memory, and any bytes are a `T`.
        unsafe { slice::from_raw_parts_mut(buffer.cast(), buffer.len() / size_of::<T>()) }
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
