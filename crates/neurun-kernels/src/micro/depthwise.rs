//! Depthwise convolution, four channels at a time, through a list of where a pixel's taps are.

use core::mem::MaybeUninit;
use core::slice;

use super::pair::{Halves, Pair};
use super::{CHUNK, MicroRequantize};
use crate::{Args, Clause, CpuKernel, Fault, MicroOperands, Window};

/// A depthwise convolution of `i8`, for at least four channels.
///
/// The filter is packed by fours of channels: their `i32` biases, and then their weights for each
/// tap. If channels are left over, the last four come once more.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct MicroDepthwise {
    pub window: Window,
    /// Of the input.
    pub zero_point: i8,
    pub requantizer: MicroRequantize,
}

// SAFETY: the contract gives the sizes that the parameters imply, and the loops stay within those.
unsafe impl CpuKernel for MicroDepthwise {
    type Operands = MicroOperands;

    fn contract(&self) -> MicroOperands<Clause, Clause> {
        let window @ Window { channels, .. } = self.window;
        MicroOperands {
            x: Clause::bytes(window.input_count()),
            filters: Clause::ints(channels.div_ceil(4) * (4 + window.taps())),
            scales: self.requantizer.scales(channels),
            y: Clause::bytes(window.output_pixels() * channels),
        }
    }

    /// The list, whose pointers may be wider on the device than where this is asked, and a pixel of
    /// padding.
    fn scratch_bytes(&self) -> usize {
        self.window.rows.kernel * self.window.columns.kernel * size_of::<u64>()
            + self.window.channels
    }

    unsafe fn run(&self, args: &Args<MicroOperands>, _: usize) -> Result<(), Fault> {
        let Window {
            images,
            rows,
            columns,
            channels,
        } = self.window;
        let list = args.scratch::<*const i8>();
        let taps = rows.kernel * columns.kernel;
        let mut x = args.x.start::<i8>();
        let mut y = args.y.start::<u8>();
        // SAFETY: the buffers have the sizes that the window implies, and the list points at whole
        // pixels.
        unsafe {
            let padding = list.add(taps).cast::<i8>();
            padding.write_bytes(self.zero_point as u8, channels);
            for _ in 0..images {
                for row in 0..rows.output {
                    for column in 0..columns.output {
                        self.find_taps(x, padding, [row, column], list);
                        self.pixel(args, slice::from_raw_parts(list, taps), y);
                        y = y.add(channels);
                    }
                }
                x = x.add(rows.input * columns.input * channels);
            }
        }
        Ok(())
    }
}

impl MicroDepthwise {
    #[inline(never)]
    unsafe fn find_taps(
        &self,
        x: *const i8,
        padding: *const i8,
        [row, column]: [usize; 2],
        mut list: *mut *const i8,
    ) {
        let Window {
            rows,
            columns,
            channels,
            ..
        } = self.window;
        for r in 0..rows.kernel {
            let row = rows.source(row, r);
            let mut column = columns.source(column, 0);
            let line = x.wrapping_add(row.wrapping_mul(columns.input * channels));
            let width = if row < rows.input { columns.input } else { 0 };
            for _ in 0..columns.kernel {
                // SAFETY: the list has room for every tap, and one inside the input is in its line.
                unsafe {
                    *list = if column < width {
                        line.add(column * channels)
                    } else {
                        padding
                    };
                    list = list.add(1);
                    column = column.wrapping_add(columns.dilation);
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn pixel(&self, args: &Args<MicroOperands>, taps: &[*const i8], y: *mut u8) {
        let channels = self.window.channels;
        let mut sums = MaybeUninit::<[i32; CHUNK]>::uninit();
        let sums = sums.as_mut_ptr().cast::<i32>();
        let mut packed = args.filters.start::<i8>();
        let mut done = 0;
        while done < channels {
            let first = done.min(channels - 4);
            let len = (channels - first).min(CHUNK) & !3;
            // SAFETY: the channels exist, and only sums that were written are read.
            unsafe {
                packed = multiply(taps, first, packed, sums, len);
                self.requantizer.write(
                    slice::from_raw_parts(sums, len),
                    args.scales.start(),
                    first,
                    y,
                );
            }
            done = first + len;
        }
    }
}

/// Sums `len` channels from `channel` on, and returns the filter of the next.
#[inline(never)]
unsafe fn multiply(
    taps: &[*const i8],
    mut channel: usize,
    mut packed: *const i8,
    mut sums: *mut i32,
    len: usize,
) -> *const i8 {
    // SAFETY: the caller vouches for the channels. There is at least one tap.
    unsafe {
        let end = sums.add(len);
        let taps = taps.as_ptr_range();
        while sums < end {
            let mut tile = *packed.cast::<[i32; 4]>();
            let mut tap = taps.start;
            packed = packed.add(16);
            loop {
                let x = Pair::split((*tap).add(channel));
                let weights = Pair::split(packed);
                unrolled!(n in 0..4, {
                    tile[n] = tile[n].wrapping_add(x[n % 2].halves()[n / 2] * weights[n % 2].halves()[n / 2]);
                });
                packed = packed.add(4);
                tap = tap.add(1);
                if tap == taps.end {
                    break;
                }
            }
            *sums.cast() = tile;
            sums = sums.add(4);
            channel += 4;
        }
    }
    packed
}
