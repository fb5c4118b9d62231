//! Convolution, a few pixels by two filters at a time, which is what a Cortex-M's registers hold.

use core::mem::MaybeUninit;

use super::gather::Gather;
use super::loops::{Loops, Staged};
use super::{Activation, CHUNK, MicroLayout, MicroOperands, MicroRequantize, correct};
use crate::{Args, Clause, CpuKernel, Fault, Target, Window};

/// A convolution with `i8` filters. Each group's are packed by its [`layout`](Self::layout).
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct MicroConv {
    pub target: Target,
    pub window: Window,
    pub groups: usize,
    /// The input channels of one group.
    pub depth: usize,
    /// The filters of one group.
    pub filters: usize,
    pub input: Activation,
    /// Of the input, less its [`offset`](Activation::offset).
    pub zero_point: i16,
    /// Whether the filters have zero points.
    pub is_asymmetric: bool,
    pub requantizer: MicroRequantize,
}

// SAFETY: the contract gives the sizes that the parameters imply, and the loops stay within those.
unsafe impl CpuKernel for MicroConv {
    type Operands = MicroOperands;

    fn contract(&self) -> MicroOperands<Clause, Clause> {
        let channels = self.groups * self.filters;
        MicroOperands {
            x: self.input.clause(self.window.input_count()),
            filters: Clause::ints(self.groups * self.layout().words()),
            zero_points: Clause::ints(if self.is_asymmetric { channels } else { 0 }),
            carried: Clause::ints(0),
            scales: self.requantizer.scales(channels),
            y: self
                .requantizer
                .result(self.window.output_pixels() * channels),
        }
    }

    fn scratch_bytes(&self) -> usize {
        Staged::bytes(self.target, self.input, self.window.taps() * self.depth)
    }

    unsafe fn run(&self, args: &Args<MicroOperands>, _: usize) -> Result<(), Fault> {
        // SAFETY: the caller's promise is passed on.
        with_loops!(args.isa, |L| unsafe { self.compute::<L>(args) });
        Ok(())
    }
}

impl MicroConv {
    /// That of one group's filters.
    pub fn layout(&self) -> MicroLayout {
        MicroLayout {
            tile: 2,
            step: self.input.step(self.target),
            starts_short: false,
            filters: self.filters,
            depth: self.window.taps() * self.depth,
            has_ones: self.is_asymmetric,
        }
    }

    #[inline(always)]
    unsafe fn compute<L: Loops>(&self, args: &Args<MicroOperands>) {
        let depth = self.window.taps() * self.depth;
        let staged = Staged::new(L::TARGET, self.input, depth, args.scratch());
        let mut gather = Gather::new(self, &staged);
        let pixels = self.window.output_pixels();
        let mut pixel = 0;
        // SAFETY: the buffers have the sizes that the window implies.
        unsafe {
            while pixel < pixels {
                // The last pixels are multiplied beside whatever the scratch holds.
                let count = (pixels - pixel).min(Staged::pixels(L::TARGET));
                let mut packed = args.filters.start::<i32>();
                for group in 0..self.groups {
                    let x = args
                        .x
                        .start::<u8>()
                        .add(group * self.depth * self.input.size());
                    gather.stage::<L>(x, pixel, count);
                    packed = self.multiply::<L>(args, &staged, packed, group, [pixel, count]);
                }
                pixel += count;
            }
        }
    }

    /// Writes a group's channels of `count` staged pixels, and returns the next group's filters.
    #[inline(always)]
    unsafe fn multiply<L: Loops>(
        &self,
        args: &Args<MicroOperands>,
        staged: &Staged,
        mut packed: *const i32,
        group: usize,
        [pixel, count]: [usize; 2],
    ) -> *const i32 {
        let mut sums = MaybeUninit::<L::Sums>::uninit();
        let sums = sums.as_mut_ptr().cast::<i32>();
        let mut totals = [0; 3];
        let channels = self.groups * self.filters;
        let mut first = group * self.filters;
        let end = first + self.filters;
        // SAFETY: the caller vouches for the pixels, and only sums that were written are read.
        unsafe {
            if self.is_asymmetric {
                packed = L::multiply(staged, packed, sums, 1);
                unrolled!(n in 0..count, { *totals.as_mut_ptr().add(n) = *sums.add(n * CHUNK) });
            }
            while first < end {
                let len = (end - first).min(CHUNK);
                packed = L::multiply(staged, packed, sums, len);
                if self.is_asymmetric {
                    let zero_points = args.zero_points.start::<i32>().add(first);
                    for (n, &total) in totals.iter().enumerate().take(count) {
                        correct(sums.add(n * CHUNK), len, zero_points, total);
                    }
                }
                let block = self.requantizer.block(
                    sums,
                    len,
                    args.scales,
                    first,
                    args.y,
                    pixel * channels + first,
                );
                self.requantizer
                    .write::<L>(&block.of_pixels(count, [CHUNK, channels]));
                first += len;
            }
        }
        packed
    }
}
