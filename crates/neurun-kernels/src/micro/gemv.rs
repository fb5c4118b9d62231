//! Fully connected layers. With one row there is nothing to gain by staging it, so there is no
//! scratch.

use core::mem::MaybeUninit;

use super::loops::{Loops, Row};
use super::{Activation, MicroLayout, MicroOperands, MicroRequantize, correct};
use crate::{Args, Clause, CpuKernel, Fault, Target};

/// The product of each row with `i8` filters, which are packed by its [`layout`](Self::layout).
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct MicroGemv {
    pub target: Target,
    pub rows: usize,
    /// The length of a row of `x`, which is at least one [`step`](Activation::step).
    pub depth: usize,
    pub filters: usize,
    pub input: Activation,
    /// Whether the filters have zero points.
    pub is_asymmetric: bool,
    pub requantizer: MicroRequantize,
}

// SAFETY: the contract gives the sizes that the parameters imply, and the loops stay within those.
unsafe impl CpuKernel for MicroGemv {
    type Operands = MicroOperands;

    fn contract(&self) -> MicroOperands<Clause, Clause> {
        let Self {
            rows,
            depth,
            filters,
            ..
        } = *self;
        MicroOperands {
            x: self.input.clause(rows * depth),
            filters: Clause::ints(self.layout().words()),
            zero_points: Clause::ints(if self.is_asymmetric { filters } else { 0 }),
            carried: self.requantizer.carried(rows * filters),
            scales: self.requantizer.scales(filters),
            y: self.requantizer.result(rows * filters),
        }
    }

    unsafe fn run(&self, args: &Args<MicroOperands>, _: usize) -> Result<(), Fault> {
        for row in 0..self.rows {
            // SAFETY: the caller's promise is passed on.
            with_loops!(args.isa, |L| unsafe { self.compute::<L>(args, row) });
        }
        Ok(())
    }
}

impl MicroGemv {
    /// That of its filters.
    pub fn layout(&self) -> MicroLayout {
        MicroLayout {
            tile: Row::FILTERS,
            step: self.input.step(self.target),
            starts_short: true,
            filters: self.filters,
            depth: self.depth,
            has_ones: self.is_asymmetric,
        }
    }

    #[inline(always)]
    unsafe fn compute<L: Loops>(&self, args: &Args<MicroOperands>, n: usize) {
        let Self {
            depth,
            filters,
            input,
            ..
        } = *self;
        let mut sums = MaybeUninit::<L::Sums>::uninit();
        let sums = sums.as_mut_ptr().cast::<i32>();
        let mut packed = args.filters.start::<i32>();
        // SAFETY: the buffers have the sizes that the fields imply, and only sums that were written
        // are read.
        unsafe {
            let row = Row::new(
                L::TARGET,
                input,
                args.x.start::<u8>().add(n * depth * input.size()),
                depth,
            );
            let mut total = 0;
            if self.is_asymmetric {
                packed = L::multiply_row(&row, packed, sums, 1);
                total = *sums;
            }
            let mut first = 0;
            while first < filters {
                let len = (filters - first).min(L::SUMS);
                packed = L::multiply_row(&row, packed, sums, len);
                if self.is_asymmetric {
                    correct(sums, len, args.zero_points.start::<i32>().add(first), total);
                }
                if let Some(carried) = args.carried.optional::<i32>() {
                    correct(sums, len, carried.add(n * filters + first), -1);
                }
                let block = self.requantizer.block(
                    sums,
                    len,
                    args.scales,
                    first,
                    args.y,
                    n * filters + first,
                );
                self.requantizer.write::<L>(&block);
                first += len;
            }
        }
    }
}
