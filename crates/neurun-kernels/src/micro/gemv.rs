//! Fully connected layers. With one row there is nothing to gain by staging it, so there is no
//! scratch.

use core::mem::MaybeUninit;
use core::slice;

use super::conv::packed_words;
use super::pair::{Halves, Pair};
use super::{CHUNK, MicroRequantize};
use crate::{Args, Clause, CpuKernel, Fault, MicroOperands};

/// The product of each row with a matrix, with filters as for [`MicroConv`](crate::MicroConv).
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct MicroGemv {
    pub rows: usize,
    /// The length of a row of `x`, which is at least 4.
    pub depth: usize,
    pub filters: usize,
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
            x: Clause::bytes(rows * depth),
            filters: Clause::ints(packed_words(filters, depth)),
            scales: self.requantizer.scales(filters),
            y: Clause::bytes(rows * filters),
        }
    }

    unsafe fn run(&self, args: &Args<MicroOperands>, _: usize) -> Result<(), Fault> {
        let Self {
            rows,
            depth,
            filters,
            ..
        } = *self;
        let mut sums = MaybeUninit::<[i32; CHUNK]>::uninit();
        let sums = sums.as_mut_ptr().cast::<i32>();
        for row in 0..rows {
            // SAFETY: the buffers have the sizes that the fields imply, and only sums that were
            // written are read.
            unsafe {
                let x = args.x.start::<i8>().add(row * depth);
                let y = args.y.start::<u8>().add(row * filters);
                let mut packed = args.filters.start::<i8>();
                let mut first = 0;
                while first < filters {
                    let len = (filters - first).min(CHUNK);
                    packed = multiply(slice::from_raw_parts(x, depth), packed, sums, len);
                    self.requantizer.write(
                        slice::from_raw_parts(sums, len),
                        args.scales.start(),
                        first,
                        y,
                    );
                    first += len;
                }
            }
        }
        Ok(())
    }
}

/// Sums `len` filters, and returns the next.
#[inline(never)]
unsafe fn multiply(x: &[i8], mut packed: *const i8, mut sums: *mut i32, len: usize) -> *const i8 {
    let (quads, rest) = x.as_chunks::<4>();
    let last: [i8; 4] = core::array::from_fn(|n| rest.get(n).copied().unwrap_or(0));
    // SAFETY: the caller vouches for the filters, and a chunk is even. There is at least one quad.
    unsafe {
        let end = sums.add(len);
        while sums < end {
            let mut tile = *packed.cast::<[i32; 2]>();
            let mut taps = quads.as_ptr_range();
            packed = packed.add(8);
            loop {
                tile = step(taps.start.cast(), packed, tile);
                packed = packed.add(8);
                taps.start = taps.start.add(1);
                if taps.start == taps.end {
                    break;
                }
            }
            if !rest.is_empty() {
                tile = step(last.as_ptr(), packed, tile);
                packed = packed.add(8);
            }
            *sums.cast() = tile;
            sums = sums.add(2);
        }
    }
    packed
}

/// Adds four taps to the sums of two filters.
#[inline(always)]
unsafe fn step(taps: *const i8, packed: *const i8, mut tile: [i32; 2]) -> [i32; 2] {
    // SAFETY: the caller vouches for the taps and their weights.
    unsafe {
        let taps = Pair::split(taps);
        unrolled!(half in 0..2, {
            let [a, b] = Pair::split(packed.add(4 * half));
            tile = [taps[half].dot(a, tile[0]), taps[half].dot(b, tile[1])];
        });
    }
    tile
}
