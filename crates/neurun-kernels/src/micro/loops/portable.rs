//! The inner loops in plain Rust. Tiles are written out, since a build for size unrolls nothing.

use super::{Portable, Row, Runs, Staged, Taps};
use crate::micro::requantize::Block;
use crate::micro::{Activation, CHUNK, MicroAddition, MicroRequantize, MicroRule};
use crate::simd::ROUNDER;
use crate::{ByteOutput, IntegerBinary, math};

/// Evaluates an expression in which `$type` is the type of an activation, if it is of those listed.
macro_rules! with_type {
    ($input:expr, |$type:ident: $($variant:ident $ty:ty),+| $work:expr) => {
        match $input {
            $(Activation::$variant => {
                type $type = $ty;
                $work
            })+
            #[allow(unreachable_patterns)]
            _ => {}
        }
    };
}

pub(super) trait Stored: Copy + Into<i32> {
    const TYPE: Activation;

    /// As a dense product sees it.
    #[inline(always)]
    fn signed(self) -> i32 {
        self.into() - Self::TYPE.offset()
    }
}

impl Stored for i8 {
    const TYPE: Activation = Activation::I8;
}

impl Stored for u8 {
    const TYPE: Activation = Activation::U8;
}

impl Stored for i16 {
    const TYPE: Activation = Activation::I16;
}

/// Four taps of one pixel, as they are staged.
#[derive(Clone, Copy)]
#[repr(C, align(4))]
pub(super) struct Quad(pub(super) [i16; 4]);

/// Where each of four taps is in a [`Quad`].
const PLACES: [usize; 4] = [0, 2, 1, 3];

/// A way to stage four taps at once.
pub(super) trait Widen {
    unsafe fn widen<X: Stored>(from: *const X, into: *mut Quad);
}

impl Widen for Portable {
    #[inline(always)]
    unsafe fn widen<X: Stored>(from: *const X, into: *mut Quad) {
        // SAFETY: the caller vouches for both.
        unrolled!(n in 0..4, { unsafe { (*into).0[PLACES[n]] = (*from.add(n)).signed() as i16 } });
    }
}

#[inline(always)]
pub(super) unsafe fn stage<W: Widen>(
    staged: &Staged,
    pixel: usize,
    at: usize,
    from: *const u8,
    runs: &Runs,
) {
    for n in 0..runs.count {
        // SAFETY: the caller's promise is passed on.
        unsafe {
            stage_run::<W>(
                staged,
                pixel,
                at + n * runs.tap_step,
                from.add(n * runs.source_step),
                runs.len,
            )
        }
    }
}

#[inline(always)]
unsafe fn stage_run<W: Widen>(
    staged: &Staged,
    pixel: usize,
    mut at: usize,
    from: *const u8,
    len: usize,
) {
    let end = at + len;
    // SAFETY: the caller vouches for the activations and the taps.
    with_type!(staged.input, |X: I8 i8, U8 u8, I16 i16| unsafe {
        let mut from = from.cast::<X>();
        while at < end {
            let mut quad = staged.start.cast::<Quad>().add(at / 4 * 2 + pixel);
            if at.is_multiple_of(4) && end - at >= 4 {
                let last = from.add((end - at) & !3);
                loop {
                    W::widen(from, quad);
                    quad = quad.wrapping_add(2);
                    from = from.add(4);
                    if from == last {
                        break;
                    }
                }
                at = end & !3;
            } else {
                *quad.cast::<i16>().add(at % 2 * 2 + at / 2 % 2) = (*from).signed() as i16;
                at += 1;
                from = from.add(1);
            }
        }
    });
}

#[inline(always)]
pub(super) unsafe fn fill(staged: &Staged, pixel: usize, value: i16) {
    let pair = u32::from(value as u16) * 0x1_0001;
    for step in 0..staged.steps {
        // SAFETY: the scratch has these steps.
        unsafe { *staged.start.cast::<[u32; 2]>().add(2 * step + pixel) = [pair; 2] }
    }
}

#[inline(always)]
pub(super) unsafe fn multiply(
    staged: &Staged,
    mut packed: *const i32,
    mut sums: *mut i32,
    len: usize,
) -> *const i32 {
    // SAFETY: the caller vouches for the filters, and a chunk is even.
    unsafe {
        let end = sums.add(len);
        let start = staged.start.cast::<[Quad; 2]>();
        let last = start.add(staged.steps);
        while sums < end {
            let mut tile = [*packed, *packed.add(1), *packed, *packed.add(1)];
            let mut quads = start;
            packed = packed.add(2);
            loop {
                let weights = packed.cast::<i8>();
                unrolled!(tap in 0..4, {
                    unrolled!(n in 0..4, {
                        let x = i32::from((*quads)[n / 2].0[PLACES[tap]]);
                        tile[n] = tile[n].wrapping_add(x * i32::from(*weights.add(n % 2 * 4 + tap)));
                    });
                });
                packed = packed.add(2);
                quads = quads.add(1);
                if quads == last {
                    break;
                }
            }
            unrolled!(n in 0..4, { *sums.add(n / 2 * CHUNK + n % 2) = tile[n] });
            sums = sums.add(2);
        }
    }
    packed
}

#[inline(always)]
pub(super) unsafe fn multiply_row(
    row: &Row,
    mut packed: *const i32,
    mut sums: *mut i32,
    len: usize,
) -> *const i32 {
    let end = sums.wrapping_add(len);
    // SAFETY: the caller vouches for the row and the filters.
    with_type!(row.input, |X: I8 i8, U8 u8, I16 i16| unsafe {
        while sums < end {
            let mut tile = *packed.cast::<[i32; Row::FILTERS]>();
            let mut x = row.start.cast::<X>();
            let mut next = row.second.cast::<X>();
            packed = packed.add(Row::FILTERS);
            loop {
                let weights = packed.cast::<i8>();
                unrolled!(tap in 0..4, {
                    let x = (*x.add(tap)).signed();
                    unrolled!(n in 0..4, { tile[n] = tile[n].wrapping_add(x * i32::from(*weights.add(4 * n + tap))) });
                });
                packed = packed.add(Row::FILTERS);
                if next == row.end.cast() {
                    break;
                }
                x = next;
                next = next.add(4);
            }
            *sums.cast() = tile;
            sums = sums.add(Row::FILTERS);
        }
    });
    packed
}

#[inline(always)]
pub(super) unsafe fn multiply_taps(
    taps: &Taps,
    mut offset: usize,
    mut packed: *const i32,
    mut sums: *mut i32,
    len: usize,
) -> *const i32 {
    let end = sums.wrapping_add(len);
    let last = taps.start.wrapping_add(taps.count);
    // SAFETY: the caller vouches for the channels.
    with_type!(taps.input, |X: I8 i8, U8 u8, I16 i16| unsafe {
        while sums < end {
            let mut tile = *packed.cast::<[i32; 4]>();
            let mut tap = taps.start;
            packed = packed.add(4);
            loop {
                let x = (*tap).add(offset).cast::<X>();
                let weights = packed.cast::<i16>();
                unrolled!(n in 0..4, { tile[n] = tile[n].wrapping_add(i32::from(*x.add(n)) * i32::from(*weights.add(n))) });
                packed = packed.add(2);
                tap = tap.add(1);
                if tap == last {
                    break;
                }
            }
            *sums.cast() = tile;
            sums = sums.add(4);
            offset += 4 * size_of::<X>();
        }
    });
    packed
}

/// Runs `visit` with each `n` below `len`, and tests only at the end of a round.
#[inline(always)]
fn repeat(len: usize, mut visit: impl FnMut(usize)) {
    let mut n = 0;
    loop {
        visit(n);
        n += 1;
        if n == len {
            break;
        }
    }
}

#[inline(always)]
pub(super) unsafe fn accumulate(
    input: Activation,
    is_max: bool,
    x: *const u8,
    sums: *mut i32,
    len: usize,
) {
    // SAFETY: the caller vouches for `len` of each.
    with_type!(input, |X: I8 i8, U8 u8| unsafe {
        let x = |n: usize| i32::from(*x.cast::<X>().add(n));
        if is_max {
            repeat(len, |n| *sums.add(n) = (*sums.add(n)).max(x(n)));
        } else {
            repeat(len, |n| *sums.add(n) = (*sums.add(n)).wrapping_add(x(n)));
        }
    });
}

#[inline(always)]
pub(super) unsafe fn add(
    input: Activation,
    addition: &MicroAddition,
    terms: [*const u8; 2],
    sums: *mut i32,
    len: usize,
) {
    // SAFETY: the caller vouches for `len` of each.
    with_type!(input, |X: I8 i8, U8 u8| unsafe {
        let term = |side: usize, n: usize| i32::from(*terms[side].cast::<X>().add(n));
        match *addition {
            MicroAddition::FixedPoint { zero_points, entries } => repeat(len, |n| {
                let scaled = |side: usize| {
                    let steps = (term(side, n) - zero_points[side]) << IntegerBinary::SUM_SHIFT;
                    (halves::<true>(steps, entries[side]) + 1) >> 1
                };
                *sums.add(n) = scaled(0) + scaled(1);
            }),
            MicroAddition::Fused { ratios, offset } => repeat(len, |n| {
                let half = math::fused(term(1, n) as f32, ratios[1], offset);
                *sums.add(n) = nearest(math::fused(term(0, n) as f32, ratios[0], half));
            }),
        }
    });
}

/// The standard library's would add two kilobytes of code.
#[inline(never)]
pub(super) unsafe fn copy(from: *const u8, into: *mut u8, len: usize) {
    /// Volatile, or the compiler would call that after all.
    #[inline(always)]
    unsafe fn elements<T>(mut from: *const T, mut into: *mut T, count: usize, step: isize) {
        for _ in 0..count {
            // SAFETY: the caller vouches for the elements.
            unsafe { into.write_volatile(from.read()) };
            from = from.wrapping_offset(step);
            into = into.wrapping_offset(step);
        }
    }
    // SAFETY: the caller vouches for both, and nothing is overwritten before it has been read.
    unsafe {
        let is_backwards = into.addr().wrapping_sub(from.addr()) < len;
        let step = if is_backwards { -1 } else { 1 };
        if (from.addr() | into.addr() | len).is_multiple_of(4) {
            let start = if is_backwards { len - 4 } else { 0 };
            elements::<u32>(
                from.add(start).cast(),
                into.add(start).cast(),
                len / 4,
                step,
            );
        } else {
            let start = if is_backwards { len - 1 } else { 0 };
            elements(from.add(start), into.add(start), len, step);
        }
    }
}

/// A rescaled sum in half steps, rounded down, so that adding one and halving rounds it.
#[inline(always)]
fn halves<const ROUNDS_TWICE: bool>(sum: i32, [factor, shift]: [i32; 2]) -> i32 {
    let start = (i64::from(sum) << 32) + if ROUNDS_TWICE { 1 << 31 } else { 0 };
    let high = (start.wrapping_add(i64::from(sum) * i64::from(factor)) >> 32) as i32;
    let away = if ROUNDS_TWICE { high >> 31 } else { 0 };
    // SAFETY: the entries are trusted.
    unsafe { high.wrapping_add(away).unchecked_shr(shift as u32) }
}

/// Far from zero this is no longer the nearest integer, but it stays as far.
#[inline(always)]
fn nearest(real: f32) -> i32 {
    ((real + ROUNDER).to_bits() as i32).max(0) - ROUNDER.to_bits() as i32
}

#[inline(always)]
pub(super) unsafe fn requantize(how: &MicroRequantize, block: &Block) {
    let ByteOutput {
        zero_point,
        min,
        max,
    } = how.output;
    let step = how.step();
    // SAFETY: the caller vouches for the sums, their entries and their places.
    unsafe {
        macro_rules! store {
            ($ty:ty, $sum:ident, $entry:ident, $stored:expr) => {
                block.for_pixels(|mut sums, mut y: *mut $ty| {
                    let end = sums.add(block.len);
                    let mut entry = block.entries;
                    loop {
                        let $sum = *sums;
                        let $entry = entry;
                        *y = $stored as $ty;
                        entry = entry.wrapping_add(step);
                        sums = sums.add(1);
                        y = y.add(1);
                        if sums == end {
                            break;
                        }
                    }
                })
            };
        }
        // The bounds that are listed take one instruction, and a loop of their own.
        macro_rules! each {
            (|$sum:ident, $entry:ident| $stored:expr $(, $min:literal..=$max:literal)*) => {
                match (how.element_bytes, min, max) {
                    $((1, $min, $max) => store!(u8, $sum, $entry, $stored.clamp($min, $max)),)*
                    (1, ..) => store!(u8, $sum, $entry, $stored.max(min).min(max)),
                    _ => store!(i16, $sum, $entry, $stored.max(min).min(max)),
                }
            };
        }
        let nudge = 2 * zero_point + 1;
        match how.rule {
            MicroRule::RoundTwice => {
                each!(
                    |sum, entry| ((halves::<true>(sum, *entry) + nudge) >> 1),
                    -128..=127
                )
            }
            MicroRule::RoundOnce => {
                each!(|sum, entry| ((halves::<false>(sum, *entry) + nudge) >> 1))
            }
            MicroRule::HalfEven => each!(
                |sum, entry| (nearest(sum as f32 * f32::from_bits((*entry)[0] as u32))
                    + zero_point),
                -128..=127,
                0..=255
            ),
            _ => each!(|sum, _entry| sum.wrapping_add(zero_point)),
        }
    }
}
