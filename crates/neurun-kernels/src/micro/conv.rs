//! Two pixels by two filters at a time, which is what a Cortex-M's registers hold.

use core::mem::MaybeUninit;
use core::slice;

use super::pair::{Halves, Pair};
use super::{CHUNK, MicroRequantize};
use crate::operands::operands;
use crate::{Args, Clause, CpuKernel, Fault, Window};

operands! {
    /// Those of the 8-bit kernels for microcontrollers. The filters are packed, with their biases.
    MicroOperands { x, filters, scales => y }
}

/// A convolution of `i8`.
///
/// Each group's filters are packed in twos, and their weights in fours, with zeros to make up
/// either. Two filters `a` and `b` are their `i32` biases, and then `a0 b0 a2 b2 a1 b1 a3 b3` for
/// every four weights.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct MicroConv {
    pub window: Window,
    pub groups: usize,
    /// The input channels of one group.
    pub depth: usize,
    /// The filters of one group.
    pub filters: usize,
    /// Of the input.
    pub zero_point: i8,
    pub requantizer: MicroRequantize,
}

/// Four taps of two pixels, widened: the even taps of each pixel, and then the odd ones.
type Quad = [[Pair; 2]; 2];

// SAFETY: the contract gives the sizes that the parameters imply, and the loops stay within those.
unsafe impl CpuKernel for MicroConv {
    type Operands = MicroOperands;

    fn contract(&self) -> MicroOperands<Clause, Clause> {
        let channels = self.groups * self.filters;
        MicroOperands {
            x: Clause::bytes(self.window.input_count()),
            filters: Clause::ints(
                self.groups * packed_words(self.filters, self.window.taps() * self.depth),
            ),
            scales: self.requantizer.scales(channels),
            y: Clause::bytes(self.window.output_pixels() * channels),
        }
    }

    fn scratch_bytes(&self) -> usize {
        self.quads() * size_of::<Quad>()
    }

    unsafe fn run(&self, args: &Args<MicroOperands>, _: usize) -> Result<(), Fault> {
        let Window {
            images,
            rows,
            columns,
            ..
        } = self.window;
        let channels = self.groups * self.filters;
        let x = args.x.start::<i8>();
        let scales = args.scales.start();
        let y = args.y.start::<u8>();
        let pixels = images * rows.output * columns.output;
        let staged = args.scratch::<Quad>();
        let mut sums = MaybeUninit::<[[i32; CHUNK]; 2]>::uninit();
        let sums = sums.as_mut_ptr().cast::<i32>();
        // SAFETY: the buffers have the sizes that the window implies, and only sums that were
        // written are read.
        unsafe {
            let mut pixel = 0;
            while pixel < pixels {
                // A last pixel is multiplied beside whatever the scratch holds.
                let count = (pixels - pixel).min(2);
                let mut packed = args.filters.start::<i8>();
                for group in 0..self.groups {
                    for n in 0..count {
                        self.stage(
                            x.add(group * self.depth),
                            pixel + n,
                            staged.cast::<Pair>().add(n),
                        );
                    }
                    let mut first = group * self.filters;
                    let end = (group + 1) * self.filters;
                    while first < end {
                        let len = (end - first).min(CHUNK);
                        packed = multiply(
                            slice::from_raw_parts(staged, self.quads()),
                            packed,
                            sums,
                            len,
                        );
                        for n in 0..count {
                            let sums = slice::from_raw_parts(sums.add(n * CHUNK), len);
                            self.requantizer.write(
                                sums,
                                scales,
                                first,
                                y.add((pixel + n) * channels),
                            );
                        }
                        first += len;
                    }
                }
                pixel += count;
            }
        }
        Ok(())
    }
}

impl MicroConv {
    #[inline(always)]
    fn quads(&self) -> usize {
        (self.window.rows.kernel * self.window.columns.kernel * self.depth).div_ceil(4)
    }

    /// Widens the taps of an output pixel into every other pair from `into` on.
    #[inline(never)]
    unsafe fn stage(&self, x: *const i8, pixel: usize, into: *mut Pair) {
        let Window {
            rows,
            columns,
            channels,
            ..
        } = &self.window;
        let depth = self.depth;
        let line = pixel / columns.output;
        let column = pixel % columns.output;
        let image = line / rows.output;
        let row = line % rows.output;
        let down = rows.taps(row);
        let across = columns.taps(column);
        // SAFETY: only taps inside the input are read, and the scratch has room for all.
        unsafe {
            if down.len() < rows.kernel || across.len() < columns.kernel {
                let [padding, _] = Pair::split([self.zero_point; 4].as_ptr());
                (0..2 * self.quads()).for_each(|n| *into.add(2 * n) = padding);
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
                    let from = x.add((line + columns.source(column, tap)) * channels);
                    widen(from, run * depth, into, (r * columns.kernel + tap) * depth);
                    tap += run;
                }
            }
        }
    }
}

/// The packed size of this many filters, each of `depth` weights.
pub(super) fn packed_words(filters: usize, depth: usize) -> usize {
    filters.next_multiple_of(2) * (1 + depth.div_ceil(4))
}

/// Stages `len` bytes as the taps from `at` on.
#[inline(never)]
unsafe fn widen(mut from: *const i8, len: usize, into: *mut Pair, mut at: usize) {
    // SAFETY: the caller vouches for the bytes and the taps.
    unsafe {
        let end = at + len;
        while at < end {
            if at.is_multiple_of(4) && end - at >= 4 {
                let mut pairs = into.add(at);
                let last = from.add((end - at) & !3);
                while from != last {
                    [*pairs, *pairs.add(2)] = Pair::split(from);
                    pairs = pairs.add(4);
                    from = from.add(4);
                }
                at = end & !3;
            } else {
                *into
                    .add((at & !3) + 2 * (at & 1))
                    .cast::<i16>()
                    .add(at / 2 % 2) = (*from).into();
                at += 1;
                from = from.add(1);
            }
        }
    }
}

/// Sums `len` filters for both pixels, and returns the next filters. The second pixel's sums are a
/// chunk further on.
#[inline(never)]
unsafe fn multiply(
    staged: &[Quad],
    mut packed: *const i8,
    mut sums: *mut i32,
    len: usize,
) -> *const i8 {
    // SAFETY: the caller vouches for the filters, and a chunk is even. There is at least one quad.
    unsafe {
        let end = sums.add(len);
        let staged = staged.as_ptr_range();
        while sums < end {
            let a = *packed.cast::<i32>();
            let b = *packed.cast::<i32>().add(1);
            let mut quad = staged.start;
            let mut tile = [a, b, a, b];
            packed = packed.add(8);
            loop {
                unrolled!(half in 0..2, {
                    let [a, b] = Pair::split(packed.add(4 * half));
                    unrolled!(n in 0..2, {
                        let taps = (*quad)[half][n];
                        tile[2 * n] = taps.dot(a, tile[2 * n]);
                        tile[2 * n + 1] = taps.dot(b, tile[2 * n + 1]);
                    });
                });
                packed = packed.add(8);
                quad = quad.add(1);
                if quad == staged.end {
                    break;
                }
            }
            unrolled!(n in 0..4, { *sums.add(n / 2 * CHUNK + n % 2) = tile[n] });
            sums = sums.add(2);
        }
    }
    packed
}
