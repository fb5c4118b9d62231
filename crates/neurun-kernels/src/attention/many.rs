//! Attention for a block of queries at a time, with one query in each lane.
//!
//! Everything is computed transposed. So keys and values are the operands that are broadcast, which
//! need no packing, and the softmax never works across lanes. It is an online softmax: keys come a
//! few at a time, and what has been summed so far shrinks whenever a greater score turns up.

use super::{AttentionOperands, AttentionShape, Head, LEAST_PEAK};
use crate::copy::copy_apart;
use crate::isa::vectorised_kernel;
use crate::kernel::share;
use crate::simd::{Floats, MAX_LANES, Simd};
use crate::{Args, Clause, math};

/// The most queries in a block.
const MAX_QUERIES: usize = 4 * MAX_LANES;
/// The keys of one round. Their scores stay in the nearest cache, beside the queries and the sums.
const ROUND_KEYS: usize = 48;
/// The keys in a tile of scores, which divides the above.
const TILE_KEYS: usize = 6;
/// The columns of the values in a tile of sums. Heads are most often a multiple of it wide.
const TILE_COLUMNS: usize = 4;

/// Attention for prompts. The bias ends in `[keys, queries]`.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct PromptAttention {
    pub shape: AttentionShape,
    pub tasks: usize,
}

vectorised_kernel!(unsafe PromptAttention(AttentionOperands) {
    fn contract(&self) -> AttentionOperands<Clause, Clause> {
        self.shape.contract()
    }

    fn scratch_bytes(&self) -> usize {
        let rows = self.shape.q.width + ROUND_KEYS + self.shape.v.width.next_multiple_of(TILE_COLUMNS);
        rows.saturating_mul(MAX_QUERIES * size_of::<f32>())
    }
});

impl PromptAttention {
    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<AttentionOperands>, task: usize) {
        let q = self.shape.q;
        let blocks = q.rows.div_ceil(S::TARGET.tile_vectors() * S::LANES);
        for unit in share(self.shape.batch * q.heads * blocks, 1, self.tasks, task) {
            let queries = share(q.rows, S::LANES, blocks, unit % blocks);
            let block = QueryBlock {
                shape: &self.shape,
                head: self.shape.head(args, unit / blocks),
                first: queries.start,
                count: queries.len(),
                scratch: args.scratch(),
            };
            // SAFETY: the block's queries exist, and fill that many vectors.
            unsafe {
                match queries.len().div_ceil(S::LANES) {
                    1 => block.attend::<S, 1>(s),
                    3 if const { S::TARGET.tile_vectors() > 2 } => block.attend::<S, 3>(s),
                    4 if const { S::TARGET.tile_vectors() > 2 } => block.attend::<S, 4>(s),
                    _ => block.attend::<S, 2>(s),
                }
            }
        }
    }
}

/// Some queries of one head. Each matrix in the scratch has `NV` vectors in a row.
#[derive(Clone, Copy)]
struct QueryBlock<'a> {
    shape: &'a AttentionShape,
    head: Head,
    first: usize,
    count: usize,
    scratch: *mut f32,
}

impl QueryBlock<'_> {
    #[inline(always)]
    unsafe fn attend<S: Simd, const NV: usize>(self, s: S) {
        let AttentionShape { q, k, v, y, .. } = *self.shape;
        let pitch = NV * S::LANES;
        s.enable(
            #[inline(always)]
            // SAFETY: the operands have the sizes that the shape implies, and the scratch holds the
            // three matrices.
            move || unsafe {
                let queries = self.scratch;
                let scores = queries.add(q.width * pitch);
                let sums = scores.add(ROUND_KEYS * pitch);
                for lane in 0..pitch {
                    let row = self
                        .head
                        .q
                        .add((self.first + lane.min(self.count - 1)) * q.pitch());
                    copy_apart((row, 1), (queries.add(lane), pitch), q.width);
                }
                sums.write_bytes(0, v.width.next_multiple_of(TILE_COLUMNS) * pitch);

                let mut peaks = [s.float(LEAST_PEAK); NV];
                let mut totals = [s.float(0.0); NV];
                for first in (0..k.rows).step_by(ROUND_KEYS) {
                    let keys = (k.rows - first).min(ROUND_KEYS);
                    let mut factors = peaks;
                    self.score(s, queries, [first, keys], scores, &mut peaks);
                    for n in 0..NV {
                        factors[n] = math::exp_of_negative(s, factors[n] - peaks[n]);
                        let mut total = s.float(0.0);
                        for key in 0..keys {
                            let place = scores.add(key * pitch + n * S::LANES);
                            let weights =
                                math::exp_of_negative(s, s.load(place, S::LANES) - peaks[n]);
                            s.store(place, weights, S::LANES);
                            total = total + weights;
                        }
                        totals[n] = totals[n].mul_add(factors[n], total);
                    }
                    self.mix(s, scores, [first, keys], &factors, sums);
                }

                for n in 0..NV {
                    s.store(scores.add(n * S::LANES), totals[n], S::LANES);
                    for column in 0..v.width {
                        let place = sums.add(column * pitch + n * S::LANES);
                        s.store(place, s.load(place, S::LANES) / totals[n], S::LANES);
                    }
                }
                for lane in 0..self.count {
                    let row = self.head.y.add((self.first + lane) * y.pitch());
                    if self.shape.is_void(*scores.add(lane)) {
                        row.write_bytes(0, v.width);
                    } else {
                        copy_apart((sums.add(lane), pitch), (row, 1), v.width);
                    }
                }
            },
        );
    }

    /// Writes the scores of some keys, and raises `peaks` to them.
    #[inline(always)]
    unsafe fn score<S: Simd, const NV: usize>(
        self,
        s: S,
        queries: *const f32,
        [first, keys]: [usize; 2],
        scores: *mut f32,
        peaks: &mut [S::F; NV],
    ) {
        let AttentionShape {
            k,
            scale,
            bias: [.., bias_pitch],
            ..
        } = *self.shape;
        for tile in (0..keys).step_by(TILE_KEYS) {
            // Spare rows repeat the last key.
            let key = |r: usize| first + (tile + r).min(keys - 1);
            let mut rows = [self.head.k; TILE_KEYS];
            let mut products = [[s.float(0.0); NV]; TILE_KEYS];
            // SAFETY: the keys exist, the bias has a row for each, and a round is whole tiles.
            unsafe {
                for r in 0..TILE_KEYS {
                    rows[r] = rows[r].add(key(r) * k.pitch());
                }
                multiply(s, &mut products, (rows, 1), queries, k.width);
                for r in 0..TILE_KEYS {
                    for n in 0..NV {
                        s.store(
                            scores.add(((tile + r) * NV + n) * S::LANES),
                            products[r][n] * s.float(scale),
                            S::LANES,
                        );
                    }
                }
            }
        }
        for key in 0..keys {
            for n in 0..NV {
                // SAFETY: the bias has a row for each key, of one element or of one for each query.
                unsafe {
                    let place = scores.add((key * NV + n) * S::LANES);
                    let mut score = s.load(place, S::LANES);
                    if let Some(bias) = self.head.bias {
                        let row = bias.add((first + key) * bias_pitch);
                        let lanes = if n + 1 < NV {
                            S::LANES
                        } else {
                            self.count - n * S::LANES
                        };
                        score = score
                            + if bias_pitch == 1 {
                                s.float(*row)
                            } else {
                                s.load(row.add(self.first + n * S::LANES), lanes)
                            };
                        s.store(place, score, S::LANES);
                    }
                    peaks[n] = peaks[n].at_least(score);
                }
            }
        }
    }

    /// Multiplies the sums by `factors`, and adds the values of some keys times their weights.
    #[inline(always)]
    unsafe fn mix<S: Simd, const NV: usize>(
        self,
        s: S,
        weights: *const f32,
        [first, keys]: [usize; 2],
        factors: &[S::F; NV],
        sums: *mut f32,
    ) {
        let v = self.shape.v;
        for tile in (0..v.width).step_by(TILE_COLUMNS) {
            let mut columns = [self.head.v; TILE_COLUMNS];
            let mut products = [[s.float(0.0); NV]; TILE_COLUMNS];
            // SAFETY: spare columns repeat the last, and the scratch has room for their sums.
            unsafe {
                for c in 0..TILE_COLUMNS {
                    columns[c] = columns[c].add(first * v.pitch() + (tile + c).min(v.width - 1));
                }
                multiply(s, &mut products, (columns, v.pitch()), weights, keys);
                for c in 0..TILE_COLUMNS {
                    for n in 0..NV {
                        let place = sums.add(((tile + c) * NV + n) * S::LANES);
                        s.store(
                            place,
                            s.load(place, S::LANES).mul_add(factors[n], products[c][n]),
                            S::LANES,
                        );
                    }
                }
            }
        }
    }
}

/// Adds the products of `MR` lines, whose elements are `step` apart, with the columns of a matrix.
#[inline(always)]
unsafe fn multiply<S: Simd, const MR: usize, const NV: usize>(
    s: S,
    accumulators: &mut [[S::F; NV]; MR],
    (lines, step): ([*const f32; MR], usize),
    matrix: *const f32,
    len: usize,
) {
    for at in 0..len {
        let mut row = [s.float(0.0); NV];
        // SAFETY: the caller vouches for `len` elements of each line, and as many rows.
        unsafe {
            for n in 0..NV {
                row[n] = s.load(matrix.add((at * NV + n) * S::LANES), S::LANES);
            }
            for r in 0..MR {
                let element = s.float(*lines[r].add(at * step));
                for n in 0..NV {
                    accumulators[r][n] = element.mul_add(row[n], accumulators[r][n]);
                }
            }
        }
    }
}
