//! The inner loops, which are all that a core has of its own. Every length that they take is at
//! least 1.

#[cfg(all(target_arch = "arm", feature = "dsp"))]
mod dsp;
#[cfg(all(target_arch = "arm", feature = "helium"))]
mod helium;
mod portable;

#[cfg(all(target_arch = "arm", feature = "dsp"))]
pub(super) use dsp::Dsp;
#[cfg(all(target_arch = "arm", feature = "helium"))]
pub(super) use helium::Helium;

use super::requantize::Block;
use super::{Activation, CHUNK, MicroAddition, MicroRequantize};
use crate::Target;

/// Plain Rust.
pub(super) struct Portable;

impl Loops for Portable {
    const TARGET: Target = Target::Scalar;
    type Sums = [[i32; CHUNK]; Staged::pixels(Self::TARGET)];
}

/// The products take packed filters and return the next ones. They write whole tiles of sums.
pub(super) trait Loops {
    /// Whose layouts they read.
    const TARGET: Target;

    /// Room for a chunk of sums for each pixel of a tile, and how many that is.
    type Sums;
    const SUMS: usize = size_of::<Self::Sums>() / size_of::<i32>();

    /// Stages runs of activations as the taps from `at` on of one pixel.
    #[inline(never)]
    unsafe fn stage(staged: &Staged, pixel: usize, at: usize, from: *const u8, runs: &Runs) {
        // SAFETY: here and below, the caller's promise is passed on.
        unsafe { portable::stage::<Portable>(staged, pixel, at, from, runs) }
    }

    /// Gives all taps of one pixel this value.
    #[inline(always)]
    unsafe fn fill(staged: &Staged, pixel: usize, value: i16) {
        // SAFETY: as above.
        unsafe { portable::fill(staged, pixel, value) }
    }

    /// Sums `len` filters for each staged pixel. Each pixel's sums are a chunk after the last's.
    #[inline(never)]
    unsafe fn multiply(
        staged: &Staged,
        packed: *const i32,
        sums: *mut i32,
        len: usize,
    ) -> *const i32 {
        // SAFETY: as above.
        unsafe { portable::multiply(staged, packed, sums, len) }
    }

    /// Sums `len` filters for one row.
    #[inline(never)]
    unsafe fn multiply_row(
        row: &Row,
        packed: *const i32,
        sums: *mut i32,
        len: usize,
    ) -> *const i32 {
        // SAFETY: as above.
        unsafe { portable::multiply_row(row, packed, sums, len) }
    }

    /// Sums `len` channels of a depthwise convolution, which start `offset` bytes into each tap.
    #[inline(never)]
    unsafe fn multiply_taps(
        taps: &Taps,
        offset: usize,
        packed: *const i32,
        sums: *mut i32,
        len: usize,
    ) -> *const i32 {
        // SAFETY: as above.
        unsafe { portable::multiply_taps(taps, offset, packed, sums, len) }
    }

    /// Adds a byte to each sum, or keeps the greater of the two.
    #[inline(never)]
    unsafe fn accumulate(
        input: Activation,
        is_max: bool,
        x: *const u8,
        sums: *mut i32,
        len: usize,
    ) {
        // SAFETY: as above.
        unsafe { portable::accumulate(input, is_max, x, sums, len) }
    }

    /// Sets each sum from two bytes.
    #[inline(never)]
    unsafe fn add(
        input: Activation,
        addition: &MicroAddition,
        terms: [*const u8; 2],
        sums: *mut i32,
        len: usize,
    ) {
        // SAFETY: as above.
        unsafe { portable::add(input, addition, terms, sums, len) }
    }

    /// Copies bytes to a place that may overlap theirs. There may be none.
    #[inline(always)]
    unsafe fn copy(from: *const u8, into: *mut u8, len: usize) {
        // SAFETY: as above.
        unsafe { portable::copy(from, into, len) }
    }

    /// Writes sums by any rule but the slow ones and [`Sums`](super::MicroRule::Sums).
    #[inline(never)]
    unsafe fn requantize(how: &MicroRequantize, block: &Block) {
        // SAFETY: as above.
        unsafe { portable::requantize(how, block) }
    }
}

/// The taps of a tile's pixels, in the scratch, as signed numbers.
///
/// For Helium each pixel is a row, as narrow as the input. Otherwise the two pixels take turns with
/// four `i16`: the first and third tap, and then the second and fourth, as `sxtb16` widens bytes.
pub(super) struct Staged {
    input: Activation,
    start: *mut u8,
    steps: usize,
}

impl Staged {
    #[inline(always)]
    pub(super) fn new(target: Target, input: Activation, depth: usize, start: *mut u8) -> Self {
        Self {
            input,
            start,
            steps: depth.div_ceil(input.step(target)),
        }
    }

    pub(super) const fn pixels(target: Target) -> usize {
        if matches!(target, Target::Helium) {
            3
        } else {
            2
        }
    }

    pub(super) fn bytes(target: Target, input: Activation, depth: usize) -> usize {
        let size = if target == Target::Helium {
            input.size()
        } else {
            size_of::<i16>()
        };
        Self::pixels(target) * depth.next_multiple_of(input.step(target)) * size
    }
}

/// Equally long runs of activations, at equal steps.
#[derive(Clone, Copy)]
pub(super) struct Runs {
    pub(super) count: usize,
    pub(super) len: usize,
    /// In bytes.
    pub(super) source_step: usize,
    pub(super) tap_step: usize,
}

/// A row of activations where it lies.
pub(super) struct Row {
    input: Activation,
    start: *const u8,
    /// Where the second step reads, which is less than a step on if the first is not full.
    second: *const u8,
    end: *const u8,
}

impl Row {
    /// Those of a tile.
    pub(super) const FILTERS: usize = 4;

    #[inline(always)]
    pub(super) fn new(target: Target, input: Activation, start: *const u8, depth: usize) -> Self {
        let first_step = (depth - 1) % input.step(target) + 1;
        Self {
            input,
            start,
            second: start.wrapping_add(first_step * input.size()),
            end: start.wrapping_add(depth * input.size()),
        }
    }
}

/// A list of the pixels that a depthwise filter covers.
pub(super) struct Taps {
    pub(super) input: Activation,
    pub(super) start: *const *const u8,
    pub(super) count: usize,
}
