//! The fast Fourier transform of any length, by Stockham's method, which needs no reordering.
//!
//! After the stages for factors whose product is `done`, a buffer is `[done, len / done]`: column
//! `k` has the transform of every `len / done`-th sample from `k` on.

use core::ops::{Add, Mul, Sub};

use crate::isa::vectorised_kernel;
use crate::kernel::share;
use crate::operands::operands;
use crate::simd::Simd;
use crate::simd::square::copy_transposed;
use crate::{Args, Clause, Number};

operands! {
    /// `roots[k]` is the complex number that turns by `k / len` of a circle, in the transform's direction.
    FourierOperands { x, roots => y }
}

/// Transforms each row, in f32 or f64.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct Fourier {
    pub rows: usize,
    pub len: usize,
    /// Of each input: 1 if it is real, and else 2.
    pub parts: usize,
    pub is_double: bool,
    /// The rows that are transformed together: 1, or for f32 one in each lane.
    pub lanes: usize,
    pub tasks: usize,
}

vectorised_kernel!(unsafe Fourier(FourierOperands) {
    fn contract(&self) -> FourierOperands<Clause, Clause> {
        let numbers = |count| Clause::of(if self.is_double { Number::F64 } else { Number::F32 }, count);
        let samples = self.rows * self.len;
        FourierOperands { x: numbers(samples * self.parts), roots: numbers(2 * self.len), y: numbers(2 * samples) }
    }

    fn scratch_bytes(&self) -> usize {
        // Two buffers of complex numbers.
        self.len.saturating_mul(4 * self.lanes * if self.is_double { 8 } else { 4 })
    }
});

impl Fourier {
    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<FourierOperands>, task: usize) {
        let Self { len, parts, .. } = *self;
        let rows = share(self.rows, self.lanes, self.tasks, task);
        // SAFETY: the buffers have the stated shapes, and the scratch two buffers for a batch of rows.
        unsafe {
            if self.is_double {
                return rows.for_each(|row| self.one_row::<f64>(args, row));
            } else if S::LANES == 1 || self.lanes == 1 {
                return rows.for_each(|row| self.one_row::<f32>(args, row));
            }
            let first = args.scratch::<Complex<S::F>>();
            let second = first.add(len);
            for row in rows.clone().step_by(S::LANES) {
                let height = (rows.end - row).min(S::LANES);
                let x = args.x.start::<f32>().add(row * len * parts);
                copy_transposed::<S, true>(
                    s,
                    (x, len * parts),
                    (first.cast(), 2 / parts * S::LANES),
                    [height, len * parts],
                );
                for n in 0..if parts == 1 { len } else { 0 } {
                    (*first.add(n)).im = s.float(0.0);
                }
                let result = transform(
                    [first, second],
                    len,
                    args.roots.start(),
                    #[inline(always)]
                    |number| s.float(number),
                );
                let y = args.y.start::<f32>().add(row * len * 2);
                copy_transposed::<S, false>(
                    s,
                    (result.cast(), S::LANES),
                    (y, 2 * len),
                    [2 * len, height],
                );
            }
        }
    }

    #[inline(never)]
    unsafe fn one_row<T: Real + Default + PartialOrd>(
        &self,
        args: &Args<FourierOperands>,
        row: usize,
    ) {
        let Self { len, parts, .. } = *self;
        // SAFETY: as above.
        unsafe {
            let first = args.scratch::<Complex<T>>();
            let x = args.x.start::<T>().add(row * len * parts);
            for n in 0..len {
                let im = if parts == 2 {
                    *x.add(2 * n + 1)
                } else {
                    T::default()
                };
                *first.add(n) = Complex {
                    re: *x.add(parts * n),
                    im,
                };
            }
            let result = transform(
                [first, first.add(len)],
                len,
                args.roots.start(),
                |number: T| number,
            );
            result.copy_to_nonoverlapping(args.y.start::<Complex<T>>().add(row * len), len);
        }
    }
}

trait Real: Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> {}

impl<T: Copy + Add<Output = T> + Sub<Output = T> + Mul<Output = T>> Real for T {}

#[derive(Clone, Copy)]
#[repr(C)]
struct Complex<T> {
    re: T,
    im: T,
}

impl<T: Real> Complex<T> {
    /// The sum and the difference.
    #[inline(always)]
    fn butterfly(self, other: Self) -> [Self; 2] {
        [
            Self {
                re: self.re + other.re,
                im: self.im + other.im,
            },
            Self {
                re: self.re - other.re,
                im: self.im - other.im,
            },
        ]
    }

    #[inline(always)]
    fn times(self, other: Self) -> Self {
        Self {
            re: self.re * other.re - self.im * other.im,
            im: self.re * other.im + self.im * other.re,
        }
    }
}

/// Transforms the first buffer, and returns the one in which the result lies. `spread` makes a `T`
/// of a root's part.
#[inline(always)]
unsafe fn transform<T: Real, R: Copy + Default + PartialOrd>(
    [mut from, mut into]: [*mut Complex<T>; 2],
    len: usize,
    roots: *const Complex<R>,
    spread: impl Fn(R) -> T,
) -> *const Complex<T> {
    macro_rules! root {
        ($n:expr) => {{
            let Complex { re, im } = *roots.add($n);
            Complex {
                re: spread(re),
                im: spread(im),
            }
        }};
    }
    let mut done = 1;
    // SAFETY: the caller vouches for `len` numbers in each buffer and among the roots.
    unsafe {
        while done < len {
            let rest = len / done;
            let radix = if rest.is_multiple_of(4) {
                4
            } else {
                least_factor(rest)
            };
            let columns = rest / radix;
            let pitch = len / radix;
            for row in 0..done {
                let x = from.add(row * rest);
                let y = into.add(row * columns);
                let turn = row * columns;
                if radix == 4 {
                    let roots_here = [root!(turn), root!(2 * turn), root!(3 * turn)];
                    // A quarter turn the other way swaps the odd outputs.
                    let is_forward = (*roots.add(pitch)).im < R::default();
                    let [lagging, leading] = if is_forward {
                        [pitch, 3 * pitch]
                    } else {
                        [3 * pitch, pitch]
                    };
                    for k in 0..columns {
                        let [even_sum, even] =
                            (*x.add(k)).butterfly((*x.add(k + 2 * columns)).times(roots_here[1]));
                        let [odd_sum, odd] = (*x.add(k + columns))
                            .times(roots_here[0])
                            .butterfly((*x.add(k + 3 * columns)).times(roots_here[2]));
                        [*y.add(k), *y.add(k + 2 * pitch)] = even_sum.butterfly(odd_sum);
                        *y.add(k + lagging) = Complex {
                            re: even.re + odd.im,
                            im: even.im - odd.re,
                        };
                        *y.add(k + leading) = Complex {
                            re: even.re - odd.im,
                            im: even.im + odd.re,
                        };
                    }
                    continue;
                }
                for output in 0..radix {
                    let step = turn + output * pitch;
                    for k in 0..columns {
                        let mut sum = *x.add(k);
                        let mut angle = 0;
                        for term in 1..radix {
                            angle += step;
                            angle -= if angle >= len { len } else { 0 };
                            [sum, _] =
                                sum.butterfly((*x.add(k + term * columns)).times(root!(angle)));
                        }
                        *y.add(k + output * pitch) = sum;
                    }
                }
            }
            done *= radix;
            core::mem::swap(&mut from, &mut into);
        }
    }
    from
}

fn least_factor(number: usize) -> usize {
    (2..=number.isqrt())
        .find(|&factor| number.is_multiple_of(factor))
        .unwrap_or(number)
}
