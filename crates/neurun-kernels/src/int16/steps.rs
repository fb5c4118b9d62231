//! Reading and writing steps.

use crate::{Clause, Number};

/// The steps that are worked on at a time.
pub(super) const BLOCK: usize = 16 * LANES;
/// Loops of this fixed length become whole vectors, where the compiler has any.
pub(super) const LANES: usize = if cfg!(any(
    target_arch = "arm",
    target_arch = "riscv32",
    target_arch = "xtensa"
)) {
    1
} else {
    16
};

/// How stored values are read. The type is `I8`, `U8`, `I16` or `I32`, or `F32`, which is rounded
/// half away from zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct StepInput {
    pub number: Number,
    pub zero_point: i32,
}

impl StepInput {
    pub(super) fn clause(self) -> Clause {
        Clause::any(self.number)
    }

    /// Fills `steps` from the elements at `start` and after.
    #[inline(always)]
    pub(super) fn read(self, bytes: &[u8], start: usize, steps: &mut [i32]) {
        macro_rules! widen {
            ($ty:ty, |$x:ident| $whole:expr) => {
                for (step, &element) in steps.iter_mut().zip(&bytes.as_chunks().0[start..]) {
                    let $x = <$ty>::from_ne_bytes(element);
                    *step = i32::wrapping_sub($whole, self.zero_point);
                }
            };
        }
        match self.number {
            Number::I8 => widen!(i8, |x| x.into()),
            Number::U8 => widen!(u8, |x| x.into()),
            Number::I16 => widen!(i16, |x| x.into()),
            Number::F32 => widen!(f32, |x| (x + 0.5f32.next_down().copysign(x)) as i32),
            _ => widen!(i32, |x| x),
        }
    }

    #[inline(always)]
    pub(super) fn get(self, bytes: &[u8], index: usize) -> i32 {
        let mut step = [0];
        self.read(bytes, index, &mut step);
        step[0]
    }
}

/// How stored values are written. The bounds are stored values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct StepOutput {
    /// 1, 2 or 4.
    pub element_bytes: usize,
    pub zero_point: i32,
    pub min: i32,
    pub max: i32,
}

impl StepOutput {
    pub(super) fn clause(self) -> Clause {
        Clause::sized(self.element_bytes, 0).or_more()
    }

    /// The number of elements in a buffer.
    #[inline(always)]
    pub(super) fn count(self, bytes: &[u8]) -> usize {
        bytes.len() / self.element_bytes
    }

    /// Writes `steps` to the elements at `start` and after.
    #[inline(always)]
    pub(super) fn write(self, steps: &[i32], bytes: &mut [u8], start: usize) {
        let [least, most] = [self.min, self.max].map(|bound| bound.saturating_sub(self.zero_point));
        macro_rules! narrow {
            ($ty:ty) => {
                for (element, &step) in bytes.as_chunks_mut().0[start..].iter_mut().zip(steps) {
                    *element = ((step.max(least).min(most) + self.zero_point) as $ty).to_ne_bytes();
                }
            };
        }
        match self.element_bytes {
            1 => narrow!(u8),
            2 => narrow!(i16),
            _ => narrow!(i32),
        }
    }
}

/// Replaces each of the first `len` steps of `a`, and whatever else shares their last vector.
#[inline(always)]
pub(super) fn update(a: &mut [i32], len: usize, function: impl Fn(i32) -> i32) {
    for lanes in &mut a.as_chunks_mut::<LANES>().0[..len.div_ceil(LANES)] {
        for lane in lanes {
            *lane = function(*lane);
        }
    }
}

/// As [`update`], with a second operand.
#[inline(always)]
pub(super) fn combine(a: &mut [i32], b: &[i32], len: usize, function: impl Fn(i32, i32) -> i32) {
    for (a, b) in a.as_chunks_mut::<LANES>().0[..len.div_ceil(LANES)]
        .iter_mut()
        .zip(b.as_chunks::<LANES>().0)
    {
        for n in 0..LANES {
            a[n] = function(a[n], b[n]);
        }
    }
}

/// The nearest value of an `i16`.
#[inline(always)]
pub(super) fn saturate(x: i32) -> i32 {
    x.clamp(i16::MIN.into(), i16::MAX.into())
}
