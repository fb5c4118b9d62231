//! Depthwise convolution, a few channels at a time, through a list of where a pixel's taps are.

use core::mem::MaybeUninit;
use core::slice;

use super::loops::{Loops, Taps};
use super::{Activation, MicroOperands, MicroRequantize};
use crate::{Args, Clause, CpuKernel, Fault, Target, Window};

/// A depthwise convolution with `i16` weights, for at least one [`block`](Self::block) of channels.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct MicroDepthwise {
    pub target: Target,
    pub window: Window,
    pub input: Activation,
    /// Of the input, as it is stored.
    pub zero_point: i16,
    pub requantizer: MicroRequantize,
}

// SAFETY: the contract gives the sizes that the parameters imply, and the loops stay within those.
unsafe impl CpuKernel for MicroDepthwise {
    type Operands = MicroOperands;

    fn contract(&self) -> MicroOperands<Clause, Clause> {
        let window @ Window { channels, .. } = self.window;
        let packed = channels.next_multiple_of(Self::block(self.target));
        MicroOperands {
            x: self.input.clause(window.input_count()),
            filters: Clause::ints(packed + packed / 2 * window.taps()),
            zero_points: Clause::ints(0),
            carried: Clause::ints(0),
            scales: self.requantizer.scales(channels),
            y: self.requantizer.result(window.output_pixels() * channels),
        }
    }

    /// The list, whose pointers may be wider on the device than where this is asked, and a pixel of
    /// padding.
    fn scratch_bytes(&self) -> usize {
        self.window.taps() * size_of::<u64>() + self.window.channels * self.input.size()
    }

    unsafe fn run(&self, args: &Args<MicroOperands>, _: usize) -> Result<(), Fault> {
        // SAFETY: the caller's promise is passed on.
        with_loops!(args.isa, |L| unsafe { self.compute::<L>(args) });
        Ok(())
    }
}

impl MicroDepthwise {
    /// The channels that the inner loop multiplies together.
    pub const fn block(target: Target) -> usize {
        if matches!(target, Target::Helium) {
            8
        } else {
            4
        }
    }

    /// Hands each word of the packed filter to `push`. `weight` takes a channel and a tap.
    ///
    /// A block is its `i32` biases, and then its weights for each tap. If channels are left over,
    /// the last block overlaps the one before.
    pub fn pack(
        &self,
        bias: impl Fn(usize) -> i32,
        weight: impl Fn(usize, usize) -> i16,
        mut push: impl FnMut(i32),
    ) {
        let block = Self::block(self.target);
        let channels = self.window.channels;
        for start in (0..channels).step_by(block) {
            let first = start.min(channels - block);
            (first..first + block).for_each(|n| push(bias(n)));
            for tap in 0..self.window.taps() {
                for n in (first..first + block).step_by(2) {
                    push(i32::from(weight(n + 1, tap)) << 16 | i32::from(weight(n, tap) as u16));
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn compute<L: Loops>(&self, args: &Args<MicroOperands>) {
        let Window {
            images,
            rows,
            columns,
            channels,
        } = self.window;
        let pixel_bytes = channels * self.input.size();
        let list = args.scratch::<*const u8>();
        let mut x = args.x.start::<u8>();
        let mut sums = MaybeUninit::<L::Sums>::uninit();
        let sums = sums.as_mut_ptr().cast::<i32>();
        // The sums of short pixels wait for each other.
        let is_short = channels <= L::SUMS / 2 && channels.is_multiple_of(Self::block(L::TARGET));
        let end = self.window.output_pixels() * channels;
        let mut written = 0;
        let mut at = 0;
        // SAFETY: the buffers have the sizes that the window implies, and the list points at whole
        // pixels.
        unsafe {
            let padding = list.add(self.window.taps()).cast::<u8>();
            match self.input {
                Activation::I16 => {
                    slice::from_raw_parts_mut(padding.cast(), channels).fill(self.zero_point)
                }
                _ => padding.write_bytes(self.zero_point as u8, channels),
            }
            let taps = Taps {
                input: self.input,
                start: list,
                count: self.window.taps(),
            };
            for _ in 0..images {
                for row in 0..rows.output {
                    // Between pixels that read no padding, the same list serves at an offset.
                    let mut reusable = 0;
                    let mut offset = 0;
                    for column in 0..columns.output {
                        if column < reusable {
                            offset += columns.stride * pixel_bytes;
                        } else {
                            let is_inside = self.find_taps(x, padding, [row, column], list);
                            reusable = if is_inside { columns.unpadded().end } else { 0 };
                            offset = 0;
                        }
                        if is_short {
                            L::multiply_taps(
                                &taps,
                                offset,
                                args.filters.start(),
                                sums.add(at - written),
                                channels,
                            );
                        } else {
                            self.pixel::<L>(args, &taps, offset, sums, at);
                        }
                        at += channels;
                        if is_short && (at == end || at - written + channels > L::SUMS) {
                            let block = self.requantizer.block(
                                sums,
                                channels,
                                args.scales,
                                0,
                                args.y,
                                written,
                            );
                            self.requantizer.write::<L>(
                                &block.of_pixels((at - written) / channels, [channels; 2]),
                            );
                            written = at;
                        }
                    }
                }
                x = x.add(rows.input * columns.input * pixel_bytes);
            }
        }
    }

    /// Returns whether all are inside the input.
    #[inline(never)]
    unsafe fn find_taps(
        &self,
        x: *const u8,
        padding: *const u8,
        [row, column]: [usize; 2],
        mut list: *mut *const u8,
    ) -> bool {
        let Window {
            rows,
            columns,
            channels,
            ..
        } = self.window;
        let pixel_bytes = channels * self.input.size();
        let mut is_inside = true;
        for r in 0..rows.kernel {
            let row = rows.source(row, r);
            let mut column = columns.source(column, 0);
            let line = x.wrapping_add(row.wrapping_mul(columns.input * pixel_bytes));
            let width = if row < rows.input { columns.input } else { 0 };
            for _ in 0..columns.kernel {
                // SAFETY: the list has room for every tap, and one inside the input is in its line.
                unsafe {
                    *list = if column < width {
                        line.add(column * pixel_bytes)
                    } else {
                        is_inside = false;
                        padding
                    };
                    list = list.add(1);
                }
                column = column.wrapping_add(columns.dilation);
            }
        }
        is_inside
    }

    /// Writes the output from element `at` on. The taps are `offset` bytes past the listed ones.
    #[inline(always)]
    unsafe fn pixel<L: Loops>(
        &self,
        args: &Args<MicroOperands>,
        taps: &Taps,
        offset: usize,
        sums: *mut i32,
        at: usize,
    ) {
        let channels = self.window.channels;
        let block = Self::block(L::TARGET);
        let mut packed = args.filters.start::<i32>();
        let mut done = 0;
        while done < channels {
            let first = done.min(channels - block);
            let len = (channels - first).min(L::SUMS) / block * block;
            // SAFETY: the channels exist, and only sums that were written are read.
            unsafe {
                packed =
                    L::multiply_taps(taps, offset + first * self.input.size(), packed, sums, len);
                self.requantizer.write::<L>(&self.requantizer.block(
                    sums,
                    len,
                    args.scales,
                    first,
                    args.y,
                    at + first,
                ));
            }
            done = first + len;
        }
    }
}
