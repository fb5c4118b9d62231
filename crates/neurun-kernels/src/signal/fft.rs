//! The Fourier transform of real int16 signals, with the roundings of KISS FFT in fixed point.
//!
//! `2 * n` real samples are transformed as `n` complex ones, and bins that mirror each other are
//! then untangled. Each stage divides by its radix first, so that sums stay in range. All of it
//! happens in the output.

use crate::operands::operands;
use crate::{Clause, Fault, Isa, Number, Plain, Slices};

/// The real and the imaginary part.
type Complex = [i16; 2];

operands! {
    /// With `n = length / 2`, `roots[k]` turns by `k / n` of a circle for `k < 3 * n / 4`, and
    /// `twists[k]` by `(k + 1) / length + 1 / 4` for `k < n / 2`. Both turn in the transform's
    /// direction, and 32767 stands for 1.
    RealFftOperands { x, roots, twists => y }
}

/// From rows of samples to rows of `length / 2 + 1` bins.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct RealFft {
    pub rows: usize,
    /// In each row of the input. Zeros follow them.
    pub samples: usize,
    /// A power of two, from 4 up.
    pub length: usize,
}

impl Plain for RealFft {
    type Operands = RealFftOperands;

    fn contract(&self) -> RealFftOperands<Clause, Clause> {
        let bins = self.rows * (self.length + 2);
        contract(self.length, self.rows * self.samples, bins)
    }

    fn compute(&self, _: Isa, operands: Slices<'_, Self>) -> Result<(), Fault> {
        let n = self.length / 2;
        let (roots, _) = operands.roots.elements().as_chunks();
        let (twists, _) = operands.twists.elements().as_chunks();
        let (y, _) = operands.y.elements().as_chunks_mut();
        let rows = operands.x.elements::<i16>().chunks_exact(self.samples);
        for (x, y) in rows.zip(y.chunks_exact_mut(n + 1)) {
            let sample = |at: usize| x.get(at).copied().unwrap_or(0);
            for k in 0..n {
                y[place(k, n)] = [sample(2 * k), sample(2 * k + 1)];
            }
            transform(&mut y[..n], roots, false);

            let [re, im] = divided(y[0], 2);
            y[0] = [re.wrapping_add(im), 0];
            y[n] = [re.wrapping_sub(im), 0];
            for (k, &twist) in (1..).zip(twists) {
                let [even, odd] = mirrored(y[k], y[n - k], twist).map(|z| z.map(i32::from));
                let half = |sum: i32| (sum >> 1) as i16;
                y[k] = [half(even[0] + odd[0]), half(even[1] + odd[1])];
                y[n - k] = [half(even[0] - odd[0]), half(odd[1] - even[1])];
            }
        }
        Ok(())
    }
}

/// From rows of `length / 2 + 1` bins to rows of `length` samples.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct InverseRealFft {
    pub rows: usize,
    /// A power of two, from 4 up.
    pub length: usize,
}

impl Plain for InverseRealFft {
    type Operands = RealFftOperands;

    fn contract(&self) -> RealFftOperands<Clause, Clause> {
        let bins = self.rows * (self.length + 2);
        contract(self.length, bins, self.rows * self.length)
    }

    fn compute(&self, _: Isa, operands: Slices<'_, Self>) -> Result<(), Fault> {
        let n = self.length / 2;
        let (roots, _) = operands.roots.elements().as_chunks();
        let (twists, _) = operands.twists.elements().as_chunks();
        let (x, _) = operands.x.elements::<i16>().as_chunks();
        let (y, _) = operands.y.elements().as_chunks_mut();
        for (x, y) in x.chunks_exact(n + 1).zip(y.chunks_exact_mut(n)) {
            let [first, _] = x[0];
            let [last, _] = x[n];
            y[0] = divided([first.wrapping_add(last), first.wrapping_sub(last)], 2);
            for (k, &twist) in (1..).zip(twists) {
                let [even, odd] = mirrored(x[k], x[n - k], twist);
                let [sum, difference] = butterfly(even, odd);
                y[place(k, n)] = sum;
                y[place(n - k, n)] = conjugate(difference);
            }
            transform(y, roots, true);
        }
        Ok(())
    }
}

fn contract(length: usize, inputs: usize, outputs: usize) -> RealFftOperands<Clause, Clause> {
    let parts = |count| Clause::of(Number::I16, count);
    RealFftOperands {
        x: parts(inputs),
        roots: parts(2 * (3 * length / 8)),
        twists: parts(length / 2),
        y: parts(outputs),
    }
}

/// Where [`transform`] wants input `k` of `n`: at its digits in base 4, backwards.
#[inline(always)]
fn place(k: usize, n: usize) -> usize {
    const LOW_BITS: u32 = 0x5555_5555;
    let bits = n.trailing_zeros();
    // A leading digit of one bit is doubled, so that it is the first to come out of its pair.
    let lone_bit = if bits % 2 == 1 { k & (n / 2) } else { 0 };
    let reversed = ((k + lone_bit) as u32).reverse_bits();
    let digits = (reversed & LOW_BITS) << 1 | (reversed >> 1) & LOW_BITS;
    (digits >> (32 - bits)) as usize
}

/// Decimation in time: a stage of radix 2 if the length is no power of 4, then those of radix 4.
#[inline(always)]
fn transform(z: &mut [Complex], roots: &[Complex], inverse: bool) {
    let n = z.len();
    let mut done = 1;
    if n.trailing_zeros() % 2 == 1 {
        for pair in z.as_chunks_mut::<2>().0 {
            let [a, b] = pair.map(|z| divided(z, 2));
            *pair = butterfly(a, product(b, roots[0]));
        }
        done = 2;
    }
    while done < n {
        let pitch = n >> (done.trailing_zeros() + 2);
        for k in 0..done {
            let turns = [1, 2, 3].map(|power| roots[power * k * pitch]);
            let mut at = k;
            while at + 3 * done < n {
                let term = |power: usize| divided(z[at + power * done], 4);
                let turned = |power: usize| product(term(power), turns[power - 1]);
                let [even_sum, even] = butterfly(term(0), turned(2));
                let [odd_sum, [re, im]] = butterfly(turned(1), turned(3));
                let quarter_turned = if inverse {
                    [im.wrapping_neg(), re]
                } else {
                    [im, re.wrapping_neg()]
                };
                [z[at], z[at + 2 * done]] = butterfly(even_sum, odd_sum);
                [z[at + done], z[at + 3 * done]] = butterfly(even, quarter_turned);
                at += 4 * done;
            }
        }
        done *= 4;
    }
}

/// What the even and the odd samples add to a bin, from it and its mirror image.
#[inline(always)]
fn mirrored(bin: Complex, image: Complex, twist: Complex) -> [Complex; 2] {
    let [even, odd] = butterfly(divided(bin, 2), divided(conjugate(image), 2));
    [even, product(odd, twist)]
}

/// The sum and the difference.
#[inline(always)]
fn butterfly(a: Complex, b: Complex) -> [Complex; 2] {
    [
        [a[0].wrapping_add(b[0]), a[1].wrapping_add(b[1])],
        [a[0].wrapping_sub(b[0]), a[1].wrapping_sub(b[1])],
    ]
}

#[inline(always)]
fn conjugate([re, im]: Complex) -> Complex {
    [re, im.wrapping_neg()]
}

#[inline(always)]
fn product(z: Complex, root: Complex) -> Complex {
    let times = |a: usize, b: usize| i32::from(z[a]) * i32::from(root[b]);
    [
        rounded(times(0, 0).wrapping_sub(times(1, 1))),
        rounded(times(0, 1).wrapping_add(times(1, 0))),
    ]
}

/// The reciprocal is rounded down, so this is not quite a shift.
#[inline(always)]
fn divided([re, im]: Complex, radix: i32) -> Complex {
    let reciprocal = i32::from(i16::MAX) / radix;
    [
        rounded(i32::from(re) * reciprocal),
        rounded(i32::from(im) * reciprocal),
    ]
}

/// Drops 15 fractional bits.
#[inline(always)]
fn rounded(product: i32) -> i16 {
    (product.wrapping_add(1 << 14) >> 15) as i16
}
