//! Convolution, a few pixels by two filters at a time, which is what a Cortex-M's registers hold.

use super::loops::{Loops, Staged};
use super::{Activation, CHUNK, MicroLayout, MicroOperands, MicroRequantize, Sums, correct};
use crate::{Args, Axis, Clause, CpuKernel, Fault, Target, Window};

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
        let Window { rows, columns, .. } = self.window;
        let staged = Staged::new(
            L::TARGET,
            self.input,
            self.window.taps() * self.depth,
            args.scratch(),
        );
        let is_pointwise = [rows, columns]
            .iter()
            .all(|axis| *axis == Axis::pointwise(axis.input));
        let size = self.input.size();
        let pixels = self.window.output_pixels();
        let tile = Staged::pixels(L::TARGET);
        let mut pixel = 0;
        // SAFETY: the buffers have the sizes that the window implies.
        unsafe {
            while pixel < pixels {
                // The last pixels are multiplied beside whatever the scratch holds.
                let count = (pixels - pixel).min(tile);
                let mut packed = args.filters.start::<i32>();
                for group in 0..self.groups {
                    let x = args.x.start::<u8>().add(group * self.depth * size);
                    for n in 0..count {
                        if is_pointwise {
                            let from = x.add((pixel + n) * self.window.channels * size);
                            L::stage(&staged, n, 0, from, self.depth);
                        } else {
                            self.gather::<L>(x, pixel + n, &staged, n);
                        }
                    }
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
        let mut sums = Sums::uninit();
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
                for n in 0..count {
                    let sums = sums.add(n * CHUNK);
                    if self.is_asymmetric {
                        correct(
                            sums,
                            len,
                            args.zero_points.start::<i32>().add(first),
                            *totals.as_ptr().add(n),
                        );
                    }
                    let entries = self.requantizer.entries(args.scales, first);
                    let y = self
                        .requantizer
                        .place(args.y, (pixel + n) * channels + first);
                    self.requantizer.write::<L>(sums, len, entries, y);
                }
                first += len;
            }
        }
        packed
    }

    /// Stages the taps of an output pixel as row `n` of the tile.
    #[inline(never)]
    unsafe fn gather<L: Loops>(&self, x: *const u8, pixel: usize, staged: &Staged, n: usize) {
        let Window {
            rows,
            columns,
            channels,
            ..
        } = &self.window;
        let depth = self.depth;
        let pixel_bytes = channels * self.input.size();
        let line = pixel / columns.output;
        let column = pixel % columns.output;
        let image = line / rows.output;
        let row = line % rows.output;
        let down = rows.taps(row);
        let across = columns.taps(column);
        // SAFETY: only taps inside the input are read, and the scratch has room for all.
        unsafe {
            if down.len() < rows.kernel || across.len() < columns.kernel {
                L::fill(staged, n, self.zero_point);
            }
            let run = if depth == *channels && columns.dilation == 1 {
                across.len()
            } else {
                1
            };
            for r in down {
                let line = (image * rows.input + rows.source(row, r)) * columns.input;
                let mut tap = across.start;
                while tap < across.end {
                    let from = x.add((line + columns.source(column, tap)) * pixel_bytes);
                    L::stage(
                        staged,
                        n,
                        (r * columns.kernel + tap) * depth,
                        from,
                        run * depth,
                    );
                    tap += run;
                }
            }
        }
    }
}
