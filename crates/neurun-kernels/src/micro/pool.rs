//! Pools and means of bytes.

use core::mem::MaybeUninit;

use super::loops::Loops;
use super::{Activation, MicroRequantize};
use crate::operands::operands;
use crate::{Args, Clause, CpuKernel, Fault, Window};

operands! {
    /// `carried` may have an `i32` for each result, which then starts from that.
    MicroPoolOperands { x, scales, carried => y }
}

/// What [`MicroPool`] makes of the stored values inside a window, before it requantises.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub enum MicroPooling {
    Max,
    /// Rounded half away from zero. What is carried is the sum of `earlier` more values.
    Average {
        earlier: usize,
    },
    /// It starts from the offset, unless something is carried.
    Sum {
        offset: i32,
    },
}

/// Pools `i8` or `u8`.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct MicroPool {
    pub window: Window,
    pub input: Activation,
    pub pooling: MicroPooling,
    /// It has one entry for all channels, if any.
    pub requantizer: MicroRequantize,
}

// SAFETY: the contract gives the sizes that the parameters imply, and the loops stay within those.
unsafe impl CpuKernel for MicroPool {
    type Operands = MicroPoolOperands;

    fn contract(&self) -> MicroPoolOperands<Clause, Clause> {
        let results = self.window.output_pixels() * self.window.channels;
        MicroPoolOperands {
            x: Clause::bytes(self.window.input_count()),
            carried: self.requantizer.carried(results),
            scales: self.requantizer.scales(self.window.channels),
            y: self.requantizer.result(results),
        }
    }

    unsafe fn run(&self, args: &Args<MicroPoolOperands>, _: usize) -> Result<(), Fault> {
        for pixel in 0..self.window.output_pixels() {
            // SAFETY: the caller's promise is passed on.
            with_loops!(args.isa, |L| unsafe { self.compute::<L>(args, pixel) });
        }
        Ok(())
    }
}

impl MicroPool {
    #[inline(always)]
    unsafe fn compute<L: Loops>(&self, args: &Args<MicroPoolOperands>, pixel: usize) {
        let Window {
            rows,
            columns,
            channels,
            ..
        } = self.window;
        let line = pixel / columns.output;
        let column = pixel % columns.output;
        let image = line / rows.output;
        let row = line % rows.output;
        let down = super::taps(&rows, row);
        let across = super::taps(&columns, column);
        let is_max = self.pooling == MicroPooling::Max;
        let start = match self.pooling {
            MicroPooling::Max => i8::MIN.into(),
            MicroPooling::Average { .. } => 0,
            MicroPooling::Sum { offset } => offset,
        };
        let carried = args.carried.optional::<i32>();
        let mut sums = MaybeUninit::<L::Sums>::uninit();
        let sums = sums.as_mut_ptr().cast::<i32>();
        let mut first = 0;
        while first < channels {
            let len = (channels - first).min(L::SUMS);
            let at = pixel * channels + first;
            // SAFETY: only taps inside the input are read, and only sums that were written.
            unsafe {
                match carried {
                    Some(carried) => {
                        L::copy(carried.add(at).cast(), sums.cast(), len * size_of::<i32>())
                    }
                    None => (0..len).for_each(|n| *sums.add(n) = start),
                }
                for r in down.clone() {
                    let line = (image * rows.input + rows.source(row, r)) * columns.input;
                    for tap in across.clone() {
                        let x = args
                            .x
                            .start::<u8>()
                            .add((line + columns.source(column, tap)) * channels + first);
                        L::accumulate(self.input, is_max, x, sums, len);
                    }
                }
                if let MicroPooling::Average { earlier } = self.pooling {
                    let count = (earlier + down.len() * across.len()).max(1) as u32;
                    for sum in core::slice::from_raw_parts_mut(sums, len) {
                        let magnitude = (sum.unsigned_abs().wrapping_add(count / 2) / count) as i32;
                        *sum = if *sum < 0 {
                            magnitude.wrapping_neg()
                        } else {
                            magnitude
                        };
                    }
                }
                self.requantizer.write::<L>(&self.requantizer.block(
                    sums,
                    len,
                    args.scales,
                    first,
                    args.y,
                    at,
                ));
            }
            first += len;
        }
    }
}
