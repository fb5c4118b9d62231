//! Strided copies: every transposition, slice, broadcast, concatenation and padding.

use crate::elementwise::Rows;
use crate::isa::vectorised_kernel;
use crate::kernel::share;
use crate::nest::{extent, for_runs};
use crate::simd::Simd;
use crate::simd::square::copy_transposed;
use crate::{Args, Clause, List, Loop, UnaryOperands};

/// The elements of a row that are copied from each of several rows before the next, so that the
/// cache lines of a transposition are used up while they are near.
const STRIPE: usize = 64;

/// A copy of whole pixels, of which either side may have gaps. Slices and the parts of a
/// concatenation are such.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct CopyPixels {
    pub pixels: usize,
    pub channels: usize,
    /// 1, 2, 4 or 8.
    pub element_bytes: usize,
    pub tasks: usize,
}

vectorised_kernel!(unsafe CopyPixels(UnaryOperands) {
    fn contract(&self) -> UnaryOperands<Clause, Clause> {
        let elements = Clause::sized(self.element_bytes, self.pixels * self.channels).strided(self.channels);
        UnaryOperands { x: elements.overwritable(), y: elements }
    }

    fn is_copy(&self) -> bool {
        true
    }
});

impl CopyPixels {
    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<UnaryOperands>, task: usize) {
        let shape = [self.pixels, self.channels * self.element_bytes];
        let rows = Rows::<u8>::of(args.x, args.y, shape, self.tasks, task);
        let Rows {
            from: (from, from_pitch),
            into: (into, into_pitch),
            count,
            len,
        } = rows;
        // SAFETY: the rows lie in both buffers.
        unsafe {
            // A row of a constant size is one move, which is quicker than a part of a vector.
            match len {
                1 => copy_rows::<1>(&rows),
                2 => copy_rows::<2>(&rows),
                4 => copy_rows::<4>(&rows),
                8 => copy_rows::<8>(&rows),
                12 => copy_rows::<12>(&rows),
                16 => copy_rows::<16>(&rows),
                _ => (0..count).for_each(
                    #[inline(always)]
                    |row| {
                        copy_run(
                            s,
                            from.add(row * from_pitch),
                            into.add(row * into_pitch),
                            len,
                        )
                    },
                ),
            }
        }
    }
}

#[inline(never)]
unsafe fn copy_rows<const LEN: usize>(rows: &Rows<u8>) {
    let Rows {
        from: (from, from_pitch),
        into: (into, into_pitch),
        count,
        ..
    } = *rows;
    for row in 0..count {
        // SAFETY: the caller vouches for the rows.
        unsafe {
            *into.add(row * into_pitch).cast::<[u8; LEN]>() = *from.add(row * from_pitch).cast()
        };
    }
}

#[inline(always)]
unsafe fn copy_run<S: Simd>(s: S, from: *const u8, into: *mut u8, len: usize) {
    s.for_packed(
        len,
        #[inline(always)]
        // SAFETY: the caller vouches for the bytes.
        |at, count| unsafe {
            s.store_packed::<1>(into.add(at), s.load_packed(from.add(at), count), 0, count)
        },
    );
}

/// Nearest-neighbour resizing by whole factors, which repeats each pixel. Either side may have
/// gaps.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct Upsample {
    /// Of the input, in all images.
    pub rows: usize,
    /// Of the input.
    pub columns: usize,
    pub channels: usize,
    pub element_bytes: usize,
    pub row_factor: usize,
    pub column_factor: usize,
    pub tasks: usize,
}

vectorised_kernel!(unsafe Upsample(UnaryOperands) {
    fn contract(&self) -> UnaryOperands<Clause, Clause> {
        let clause = |pixels: usize| {
            Clause::sized(self.element_bytes, pixels * self.channels).strided(self.channels)
        };
        UnaryOperands { x: clause(self.rows * self.columns), y: clause(self.output_pixels()) }
    }
});

impl Upsample {
    #[inline(always)]
    fn output_pixels(&self) -> usize {
        self.rows * self.row_factor * self.columns * self.column_factor
    }

    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<UnaryOperands>, task: usize) {
        let pixel_bytes = self.channels * self.element_bytes;
        let x_stride = args.x.stride::<u8>(self.rows * self.columns, pixel_bytes);
        let y_stride = args.y.stride::<u8>(self.output_pixels(), pixel_bytes);
        let is_dense = [x_stride, y_stride] == [pixel_bytes; 2];
        for row in share(self.rows * self.row_factor, 1, self.tasks, task) {
            let from = args
                .x
                .start::<u8>()
                .wrapping_add(row / self.row_factor * self.columns * x_stride);
            let into = args
                .y
                .start::<u8>()
                .wrapping_add(row * self.columns * self.column_factor * y_stride);
            if is_dense && pixel_bytes == size_of::<u32>() && matches!(self.column_factor, 2 | 4) {
                // SAFETY: both rows lie in their buffers.
                unsafe {
                    match self.column_factor {
                        2 => repeat_words(from, into, self.columns, 2),
                        _ => repeat_words(from, into, self.columns, 4),
                    }
                }
                continue;
            }
            for column in 0..self.columns {
                for pixel in column * self.column_factor..(column + 1) * self.column_factor {
                    // SAFETY: both pixels lie in their buffers.
                    unsafe {
                        copy_run(
                            s,
                            from.add(column * x_stride),
                            into.add(pixel * y_stride),
                            pixel_bytes,
                        )
                    };
                }
            }
        }
    }
}

/// Writes each of `len` words `factor` times. With a constant factor the compiler finds the shuffles.
#[inline(always)]
unsafe fn repeat_words(from: *const u8, into: *mut u8, len: usize, factor: usize) {
    const TOGETHER: usize = 8;
    let from = from.cast::<u32>();
    let into = into.cast::<u32>();
    let mut at = 0;
    // SAFETY: the caller vouches for both rows.
    unsafe {
        while len >= TOGETHER && at < len {
            // The last round overlaps the one before it.
            at = at.min(len - TOGETHER);
            let words = from.add(at).cast::<[u32; TOGETHER]>().read_unaligned();
            for n in 0..TOGETHER * factor {
                into.add(at * factor + n).write_unaligned(words[n / factor]);
            }
            at += TOGETHER;
        }
        for n in at * factor..len * factor {
            into.add(n)
                .write_unaligned(from.add(n / factor).read_unaligned());
        }
    }
}

/// Any copy. Strides `a` are in `x` and strides `b` in `y`, of which no element is written twice.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct StridedCopy {
    /// Runs over the rows.
    pub nest: List<Loop>,
    pub row: Loop,
    pub tasks: usize,
    /// 1, 2, 4 or 8.
    pub element_bytes: usize,
    /// The first element's positions.
    pub from: usize,
    pub into: usize,
    /// Whether it leaves some of `y` as it is.
    pub is_partial: bool,
}

vectorised_kernel!(unsafe StridedCopy(UnaryOperands) {
    fn contract(&self) -> UnaryOperands<Clause, Clause> {
        let loops = || self.nest.iter().chain([&self.row]);
        let x = Clause::sized(self.element_bytes, extent(self.from, loops().map(|level| (level.len, level.a))));
        let y = Clause::sized(self.element_bytes, extent(self.into, loops().map(|level| (level.len, level.b))));
        UnaryOperands { x: x.or_more(), y: if self.is_partial { y.or_more().updated() } else { y } }
    }
});

impl StridedCopy {
    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<UnaryOperands>, task: usize) {
        let size = self.element_bytes as isize;
        let step = self.nest.innermost();
        let bytes = self.row.len * self.element_bytes;
        let x = args
            .x
            .start::<u8>()
            .wrapping_add(self.from * self.element_bytes);
        let y = args
            .y
            .start::<u8>()
            .wrapping_add(self.into * self.element_bytes);
        // SAFETY: the nest stays inside the buffers.
        for_runs(
            &self.nest,
            share(self.nest.count(), 1, self.tasks, task),
            #[inline(always)]
            |run| unsafe {
                let x = x.offset(run.a * size);
                let y = y.offset(run.b * size);
                match (self.row.a, self.row.b, size) {
                    (1, 1, _) => {
                        for n in 0..run.len as isize {
                            copy_run(
                                s,
                                x.offset(n * step.a * size),
                                y.offset(n * step.b * size),
                                bytes,
                            );
                        }
                    }
                    (1, 2, 4) if step.b == 1 && run.len == 2 => {
                        interleave::<u32, 2>(x, y, step.a, self.row.len)
                    }
                    (1, 3, 4) if step.b == 1 && run.len == 3 => {
                        interleave::<u32, 3>(x, y, step.a, self.row.len)
                    }
                    (1, 3, 1) if step.b == 1 && run.len == 3 => {
                        interleave::<u8, 3>(x, y, step.a, self.row.len)
                    }
                    (pitch @ 0.., 1, 4)
                        if step.a == 1
                            && step.b >= 0
                            && fills_squares::<S>(self.row.len, run.len) =>
                    {
                        let into = (y.cast(), step.b as usize);
                        copy_transposed::<S, false>(
                            s,
                            (x.cast(), pitch as usize),
                            into,
                            [self.row.len, run.len],
                        )
                    }
                    (.., 1) => elements(
                        x,
                        y,
                        Loop {
                            len: run.len,
                            ..step
                        },
                        self.row,
                    ),
                    (.., 2) => elements(
                        x.cast::<u16>(),
                        y.cast(),
                        Loop {
                            len: run.len,
                            ..step
                        },
                        self.row,
                    ),
                    (.., 4) => elements(
                        x.cast::<u32>(),
                        y.cast(),
                        Loop {
                            len: run.len,
                            ..step
                        },
                        self.row,
                    ),
                    _ => elements(
                        x.cast::<u64>(),
                        y.cast(),
                        Loop {
                            len: run.len,
                            ..step
                        },
                        self.row,
                    ),
                }
            },
        );
    }
}

/// Whether a matrix is large enough to be transposed in vectors.
#[inline(always)]
fn fills_squares<S: Simd>(rows: usize, columns: usize) -> bool {
    S::LANES > 1 && 2 * rows.min(columns) >= S::LANES
}

/// Turns `N` planes, `pitch` elements apart, into pixels. With a constant count the compiler finds
/// the shuffles.
#[inline(always)]
unsafe fn interleave<T: Copy, const N: usize>(x: *const u8, y: *mut u8, pitch: isize, len: usize) {
    // SAFETY: the caller vouches for the planes and the pixels.
    unsafe {
        for (at, pixel) in core::slice::from_raw_parts_mut(y.cast::<[T; N]>(), len)
            .iter_mut()
            .enumerate()
        {
            for n in 0..N {
                pixel[n] = *x.cast::<T>().offset(n as isize * pitch).add(at);
            }
        }
    }
}

#[inline(never)]
unsafe fn elements<T: Copy>(x: *const T, y: *mut T, rows: Loop, row: Loop) {
    let stripe = if row.a == 0 { row.len } else { STRIPE };
    for start in (0..row.len).step_by(stripe) {
        let len = (row.len - start).min(stripe);
        for n in 0..rows.len as isize {
            // SAFETY: the caller vouches for every element.
            unsafe {
                let x = x.offset(n * rows.a + start as isize * row.a);
                let y = y.offset(n * rows.b + start as isize * row.b);
                match (row.a, row.b) {
                    (0, 1) => core::slice::from_raw_parts_mut(y, len).fill(*x),
                    (a, b) => {
                        (0..len as isize).for_each(|at| *y.offset(at * b) = *x.offset(at * a))
                    }
                }
            }
        }
    }
}
