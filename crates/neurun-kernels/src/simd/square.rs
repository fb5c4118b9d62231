//! Square matrices of a vector for each row.

use super::{Floats, Ints, MAX_LANES, Simd};

/// The rows, of which only the first [`Simd::LANES`] count.
pub(crate) type Square<S> = [<S as Simd>::F; MAX_LANES];

/// The lanes of `a` whose numbers lack this bit, and the others of `b`.
#[inline(always)]
fn blend<S: Simd>(s: S, bit: u32, a: S::I, b: S::I) -> S::I {
    let has_bit = (s.lane_numbers() << s.int(31 - bit as i32)) >> s.int(31);
    a ^ ((a ^ b) & has_bit)
}

/// Swaps the two blocks off the diagonal, in a pair of rows whose numbers differ in this bit.
#[inline(always)]
fn swap_blocks<S: Simd>(s: S, bit: u32, upper: S::F, lower: S::F) -> [S::F; 2] {
    let upper = upper.as_ints();
    let lower = lower.as_ints();
    [
        blend(s, bit, upper, s.exchange(lower, 1 << bit)).as_floats(),
        blend(s, bit, s.exchange(upper, 1 << bit), lower).as_floats(),
    ]
}

/// Makes rows of the columns.
#[inline(always)]
pub(crate) fn transpose<S: Simd>(s: S, rows: &mut Square<S>) {
    unrolled!(bit in 0..S::LANES.ilog2() as usize, {
        for pair in 0..S::LANES / 2 {
            let upper = (pair >> bit << (bit + 1)) + (pair & ((1 << bit) - 1));
            let lower = upper + (1 << bit);
            [rows[upper], rows[lower]] = swap_blocks(s, bit as u32, rows[upper], rows[lower]);
        }
    });
}

/// The sum of each row, in the lane of its number.
#[inline(always)]
pub(crate) fn sum_rows<S: Simd>(s: S, mut rows: Square<S>) -> S::F {
    unrolled!(bit in 0..S::LANES.ilog2() as usize, {
        for pair in 0..S::LANES >> (bit + 1) {
            let [even, odd] = swap_blocks(s, bit as u32, rows[2 * pair], rows[2 * pair + 1]);
            rows[pair] = even + odd;
        }
    });
    rows[0]
}

/// Copies a matrix of this many rows and columns to its transpose. Each place comes with the
/// distance between its rows. The result's rows are filled to whole vectors with zeros if `PADS`.
#[inline(always)]
pub(crate) unsafe fn copy_transposed<S: Simd, const PADS: bool>(
    s: S,
    (from, from_pitch): (*const f32, usize),
    (into, into_pitch): (*mut f32, usize),
    [rows, columns]: [usize; 2],
) {
    s.enable(
        #[inline(always)]
        move || {
            for row in (0..rows).step_by(S::LANES) {
                let height = (rows - row).min(S::LANES);
                for column in (0..columns).step_by(S::LANES) {
                    let width = (columns - column).min(S::LANES);
                    let mut square = [s.float(0.0); MAX_LANES];
                    // SAFETY: the caller vouches for both matrices.
                    unsafe {
                        let from = from.add(row * from_pitch + column);
                        let into = into.add(column * into_pitch + row);
                        for n in 0..S::LANES {
                            if n < height {
                                square[n] = s.load(from.add(n * from_pitch), width);
                            }
                        }
                        transpose(s, &mut square);
                        for n in 0..S::LANES {
                            if n < width {
                                let count = if PADS { S::LANES } else { height };
                                s.store(into.add(n * into_pitch), square[n], count);
                            }
                        }
                    }
                }
            }
        },
    );
}
