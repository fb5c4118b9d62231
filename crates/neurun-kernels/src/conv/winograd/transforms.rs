//! The three transforms along one axis. They evaluate polynomials at 0, at infinity and at pairs of
//! opposite points: 1 and -1 for `N = 4`, and `NEAR` and `FAR` for `N = 6`, which lose less
//! precision than the usual 1 and 2.

use crate::simd::{Floats, Simd};

const NEAR: f32 = 0.75;
const FAR: f32 = 1.5;
const SQUARES: [f32; 2] = [NEAR * NEAR, FAR * FAR];

/// Of a filter's first three taps. Nothing is fused, so that every instruction set gives the same
/// bits.
#[inline(always)]
pub(super) fn evaluate<S: Simd, const N: usize>(s: S, mut g: [S::F; N]) -> [S::F; N] {
    let first = g[0];
    let middle = g[1];
    let last = g[2];
    g[N - 1] = last;
    if N == 4 {
        g[1] = (first + last + middle) * s.float(0.5);
        g[2] = (first + last - middle) * s.float(0.5);
        return g;
    }
    g[0] = first / s.float(SQUARES[0] * SQUARES[1]);
    for pair in 0..2 {
        let even = first + last * s.float(SQUARES[pair]);
        let odd = middle * s.float([NEAR, FAR][pair]);
        let weight = s.float(2.0 * SQUARES[pair] * (SQUARES[pair] - SQUARES[1 - pair]));
        g[1 + 2 * pair] = (even + odd) / weight;
        g[2 + 2 * pair] = (even - odd) / weight;
    }
    g
}

/// Of a patch.
#[inline(always)]
pub(super) fn spread<S: Simd, const N: usize>(s: S, d: [S::F; N]) -> [S::F; N] {
    let mut t = d;
    if N == 4 {
        t[0] = d[0] - d[2];
        t[1] = d[1] + d[2];
        t[2] = d[2] - d[1];
        t[3] = d[3] - d[1];
        return t;
    }
    let product = s.float(SQUARES[0] * SQUARES[1]);
    let sum = s.float(-SQUARES[0] - SQUARES[1]);
    t[0] = d[0].mul_add(product, d[2].mul_add(sum, d[N - 2]));
    t[N - 1] = d[1].mul_add(product, d[3].mul_add(sum, d[N - 1]));
    for pair in 0..2 {
        let point = [NEAR, FAR][pair];
        let other = s.float(-SQUARES[1 - pair]);
        let even = d[2].mul_add(other, d[N - 2]);
        let odd = d[1].mul_add(other, d[3]);
        t[1 + 2 * pair] = odd.mul_add(s.float(point), even);
        t[2 + 2 * pair] = odd.mul_add(s.float(-point), even);
    }
    t
}

/// Of the products, back to the first `N - 2` outputs.
#[inline(always)]
pub(super) fn collect<S: Simd, const N: usize>(s: S, m: [S::F; N]) -> [S::F; N] {
    let mut y = m;
    let sum = m[1] + m[2];
    let difference = m[1] - m[2];
    if N == 4 {
        y[0] = m[0] + sum;
        y[1] = difference + m[3];
        return y;
    }
    let far_sum = m[3] + m[N - 2];
    let far_difference = m[3] - m[N - 2];
    y[0] = m[0] + sum + far_sum;
    y[1] = far_difference.mul_add(s.float(FAR), difference * s.float(NEAR));
    y[2] = far_sum.mul_add(s.float(SQUARES[1]), sum * s.float(SQUARES[0]));
    y[3] = far_difference.mul_add(
        s.float(SQUARES[1] * FAR),
        difference.mul_add(s.float(SQUARES[0] * NEAR), m[N - 1]),
    );
    y
}

#[inline(always)]
pub(super) fn column_of<T: Copy, const N: usize>(square: &[[T; N]; N], c: usize) -> [T; N] {
    let mut column = square[0];
    for r in 0..N {
        column[r] = square[r][c];
    }
    column
}
