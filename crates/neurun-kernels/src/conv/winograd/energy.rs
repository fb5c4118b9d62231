//! Measures a patch, to tell whether its transform is accurate for every output.

use crate::math;
use crate::simd::{Floats, Simd};

/// Sums of squares over a patch.
///
/// Inside its rim a patch falls into squares of two by two pixels. The windows of the four outputs
/// above such a square all cover it, so the least of them bounds every window from below.
pub(super) struct Energy<F> {
    squares: [[F; 2]; 2],
    /// In two parts, so that neither chain of additions is long.
    rim: [F; 2],
}

impl<F: Floats> Energy<F> {
    #[inline(always)]
    pub(super) fn new<S: Simd<F = F>>(s: S) -> Self {
        let zeros = [s.float(0.0); 2];
        Self {
            squares: [zeros; 2],
            rim: zeros,
        }
    }

    #[inline(always)]
    pub(super) fn add_row<const N: usize>(&mut self, r: usize, pixels: &[F; N]) {
        for c in 0..N {
            let is_rim = r == 0 || r == N - 1 || c == 0 || c == N - 1;
            let sum = if is_rim {
                &mut self.rim[c % 2]
            } else {
                &mut self.squares[(r - 1) / 2][(c - 1) / 2]
            };
            *sum = pixels[c].mul_add(pixels[c], *sum);
        }
    }

    /// That of the whole patch, and of the least square that has outputs in a tile of this size.
    #[inline(always)]
    pub(super) fn total_and_least<S: Simd<F = F>>(
        &self,
        s: S,
        height: usize,
        width: usize,
    ) -> [f32; 2] {
        let mut total = s.sum_lanes(self.rim[0] + self.rim[1]);
        let mut least = f32::INFINITY;
        for r in 0..2 {
            for c in 0..2 {
                let square = s.sum_lanes(self.squares[r][c]);
                total += square;
                if 2 * r < height && 2 * c < width && square < least {
                    least = square;
                }
            }
        }
        [total, least]
    }
}

/// Whether `rows` runs of `len` floats, which start `pitch` apart, are all zero.
#[inline(always)]
pub(super) unsafe fn is_zero<S: Simd>(
    s: S,
    start: *const f32,
    [rows, len, pitch]: [usize; 3],
) -> bool {
    let mut magnitudes = s.float(0.0);
    for row in 0..rows {
        s.for_vectors(
            len,
            #[inline(always)]
            |at, count| {
                // SAFETY: the caller vouches for the runs.
                let values = unsafe { s.load(start.add(row * pitch + at), count) };
                magnitudes = magnitudes + math::abs(s, values);
            },
        );
    }
    s.sum_lanes(magnitudes) == 0.0
}
