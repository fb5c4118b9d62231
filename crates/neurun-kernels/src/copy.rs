//! Strided copies: every transposition, slice, broadcast, concatenation and padding.

use crate::isa::vectorised_kernel;
use crate::kernel::share;
use crate::nest::for_runs;
use crate::simd::Simd;
use crate::{Args, List, Loop};

/// The elements of a row that are copied from each of several rows before the next, so that the cache lines of a
/// transposition are used up while they are near.
const STRIPE: usize = 64;

/// `(x) -> y`. Strides `a` are in `x` and strides `b` in `y`, of which no element is written twice.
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
}

vectorised_kernel!(StridedCopy);

impl StridedCopy {
    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<'_>, task: usize) {
        let (size, step, bytes) =
            (self.element_bytes as isize, self.nest.innermost(), self.row.len * self.element_bytes);
        let x = args.input::<u8>(0).wrapping_add(self.from * self.element_bytes);
        let y = args.output::<u8>(0).wrapping_add(self.into * self.element_bytes);
        // SAFETY: the nest stays inside the buffers.
        for_runs(
            &self.nest,
            share(self.nest.count(), 1, self.tasks, task),
            #[inline(always)]
            |run| unsafe {
                let (x, y) = (x.offset(run.a * size), y.offset(run.b * size));
                match (self.row.a, self.row.b, size) {
                    (1, 1, _) => {
                        for n in 0..run.len as isize {
                            let (x, y) = (x.offset(n * step.a * size), y.offset(n * step.b * size));
                            s.for_packed(
                                bytes,
                                #[inline(always)]
                                |at, count| {
                                    s.store_packed::<1>(y.add(at), s.load_packed(x.add(at), count), 0, count)
                                },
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
                    (.., 1) => elements(x, y, Loop { len: run.len, ..step }, self.row),
                    (.., 2) => elements(x.cast::<u16>(), y.cast(), Loop { len: run.len, ..step }, self.row),
                    (.., 4) => elements(x.cast::<u32>(), y.cast(), Loop { len: run.len, ..step }, self.row),
                    _ => elements(x.cast::<u64>(), y.cast(), Loop { len: run.len, ..step }, self.row),
                }
            },
        );
    }
}

/// Turns `N` planes, `pitch` elements apart, into pixels. With a constant count the compiler finds the shuffles.
#[inline(always)]
unsafe fn interleave<T: Copy, const N: usize>(x: *const u8, y: *mut u8, pitch: isize, len: usize) {
    // SAFETY: the caller vouches for the planes and the pixels.
    unsafe {
        for (at, pixel) in core::slice::from_raw_parts_mut(y.cast::<[T; N]>(), len).iter_mut().enumerate() {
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
                let (x, y) = (
                    x.offset(n * rows.a + start as isize * row.a),
                    y.offset(n * rows.b + start as isize * row.b),
                );
                match (row.a, row.b) {
                    (0, 1) => core::slice::from_raw_parts_mut(y, len).fill(*x),
                    (a, b) => (0..len as isize).for_each(|at| *y.offset(at * b) = *x.offset(at * a)),
                }
            }
        }
    }
}
