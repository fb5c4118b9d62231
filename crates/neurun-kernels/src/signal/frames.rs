//! Frames of samples: shaping them for a transform, and joining them again.

use crate::operands::operands;
use crate::{Clause, Fault, Isa, Number, Plain, Scalar, Slices, TableOperands};

/// Multiplies each int16 row by the table, shifts right and saturates.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct Taper {
    pub rows: usize,
    pub len: usize,
    pub shift: u32,
}

impl Plain for Taper {
    type Operands = TableOperands;

    fn contract(&self) -> TableOperands<Clause, Clause> {
        let samples = Clause::of(Number::I16, self.rows * self.len);
        TableOperands {
            x: samples,
            table: Clause::of(Number::I16, self.len),
            y: samples,
        }
    }

    fn compute(&self, _: Isa, operands: Slices<'_, Self>) -> Result<(), Fault> {
        let weights = operands.table.elements::<i16>();
        let rows = operands.x.elements::<i16>().chunks_exact(self.len);
        for (x, y) in rows.zip(operands.y.elements::<i16>().chunks_exact_mut(self.len)) {
            for ((&x, &weight), y) in x.iter().zip(weights).zip(y) {
                let product = (i32::from(x) * i32::from(weight)) >> self.shift;
                *y = product.clamp(i16::MIN.into(), i16::MAX.into()) as i16;
            }
        }
        Ok(())
    }
}

operands! {
    /// `bits` is one `i32`.
    AutoScaleOperands { x => y, bits }
}

/// Shifts int16 samples left, as far as their peak allows.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct AutoScale {
    pub len: usize,
}

impl Plain for AutoScale {
    type Operands = AutoScaleOperands;

    fn contract(&self) -> AutoScaleOperands<Clause, Clause> {
        let samples = Clause::of(Number::I16, self.len);
        AutoScaleOperands {
            x: samples,
            y: samples,
            bits: Clause::ints(1),
        }
    }

    fn compute(&self, _: Isa, operands: Slices<'_, Self>) -> Result<(), Fault> {
        let x = operands.x.elements::<i16>();
        // The peak has 16 bits too. So -32768 wraps, and hides the samples before it.
        let mut peak = 0;
        for &x in x {
            if x > peak {
                peak = x;
            } else if -i32::from(x) > i32::from(peak) {
                peak = x.wrapping_neg();
            }
        }
        let bits = if peak > 0 {
            peak.leading_zeros() - 1
        } else {
            0
        };
        for (x, y) in x.iter().zip(operands.y.elements::<i16>()) {
            *y = x << bits;
        }
        operands.bits.elements::<i32>()[0] = bits as i32;
        Ok(())
    }
}

operands! {
    /// Each row has a tail as long as a frame, with the sums that later frames still add to.
    OverlapAddOperands { x, tail => y, new_tail }
}

/// Adds up frames of which each starts `step` after the one before. int16 sums saturate.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct OverlapAdd {
    pub rows: usize,
    pub frames: usize,
    pub size: usize,
    pub step: usize,
    pub is_float: bool,
}

impl Plain for OverlapAdd {
    type Operands = OverlapAddOperands;

    fn contract(&self) -> OverlapAddOperands<Clause, Clause> {
        let number = if self.is_float {
            Number::F32
        } else {
            Number::I16
        };
        let rows = |len: usize| Clause::of(number, self.rows * len);
        OverlapAddOperands {
            x: rows(self.frames * self.size),
            tail: rows(self.size),
            y: rows(self.frames * self.step),
            new_tail: rows(self.size),
        }
    }

    fn compute(&self, _: Isa, operands: Slices<'_, Self>) -> Result<(), Fault> {
        if self.is_float {
            self.add(operands, |a: f32, b| a + b);
        } else {
            self.add(operands, i16::saturating_add);
        }
        Ok(())
    }
}

impl OverlapAdd {
    fn add<T: Scalar + Default>(&self, operands: Slices<'_, Self>, sum: impl Fn(T, T) -> T) {
        let tails = operands.new_tail.elements::<T>();
        tails.copy_from_slice(operands.tail.elements());
        let frames = operands.x.elements::<T>().chunks_exact(self.size);
        let outputs = operands.y.elements::<T>().chunks_exact_mut(self.step);
        for (n, (frame, y)) in frames.zip(outputs).enumerate() {
            let tail = &mut tails[n / self.frames * self.size..][..self.size];
            for at in 0..self.size {
                let total = sum(core::mem::take(&mut tail[at]), frame[at]);
                match at.checked_sub(self.step) {
                    Some(later) => tail[later] = total,
                    None => y[at] = total,
                }
            }
        }
    }
}
