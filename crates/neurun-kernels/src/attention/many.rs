//! Attention for a block of queries at a time, with one query in each lane.
//!
//! Everything is computed transposed. So keys and values are the operands that are broadcast, which
//! need no packing, and the softmax never works across lanes. It is an online softmax: keys come a
//! few at a time, and what has been summed so far shrinks whenever a greater score turns up.

use super::{AttentionOperands, AttentionShape, Head, LEAST_PEAK, LINE};
use crate::isa::vectorised_kernel;
use crate::kernel::share;
use crate::simd::square::copy_transposed;
use crate::simd::{Floats, Ints, MAX_LANES, Simd};
use crate::{Args, Clause, math};

/// The most queries in a block.
const MAX_QUERIES: usize = 4 * MAX_LANES;
/// The keys of one round. Their scores stay in the nearest cache, beside the queries and the sums.
const ROUND_KEYS: usize = 48;
/// The keys in a tile of scores, which divides the above.
const TILE_KEYS: usize = 6;
/// The most columns of the values in a tile of sums. Heads are most often a multiple of it wide.
const MAX_TILE_COLUMNS: usize = 8;
/// A score that is this far below the peak has a weight of exactly zero.
const NEGLIGIBLE: f32 = 110.0;

/// Attention for prompts.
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
        let rows = self.shape.width + ROUND_KEYS + self.shape.value_width.next_multiple_of(MAX_TILE_COLUMNS);
        rows.saturating_mul(MAX_QUERIES * size_of::<f32>())
    }
});

impl PromptAttention {
    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<AttentionOperands>, task: usize) {
        let shape = &self.shape;
        let blocks = shape.queries.div_ceil(S::TARGET.tile_vectors() * S::LANES);
        for unit in share(shape.heads * blocks, 1, self.tasks, task) {
            let queries = share(shape.queries, S::LANES, blocks, unit % blocks);
            let block = QueryBlock {
                shape,
                head: shape.head(args, unit / blocks),
                first: queries.start,
                count: queries.len(),
                scratch: args.scratch(),
            };
            // SAFETY: the block's queries exist, and fill that many vectors.
            unsafe {
                match queries.len().div_ceil(S::LANES) {
                    1 => block.attend::<S, 1, 8>(s),
                    _ if const { S::TARGET.tile_vectors() <= 2 } => block.attend::<S, 2, 4>(s),
                    2 => block.attend::<S, 2, 8>(s),
                    3 => block.attend::<S, 3, 4>(s),
                    _ => block.attend::<S, 4, 4>(s),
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

/// The first key of a round, and the number of its keys.
type Round = [usize; 2];

impl QueryBlock<'_> {
    /// `MC` is the number of columns in a tile of sums.
    #[inline(always)]
    unsafe fn attend<S: Simd, const NV: usize, const MC: usize>(self, s: S) {
        let AttentionShape {
            keys,
            width,
            value_width,
            q,
            y,
            ..
        } = *self.shape;
        let pitch = NV * S::LANES;
        s.enable(
            #[inline(always)]
            // SAFETY: the operands have the sizes that the shape implies, and the scratch holds the
            // three matrices.
            move || unsafe {
                let queries = self.scratch;
                let scores = queries.add(width * pitch);
                let sums = scores.add(ROUND_KEYS * pitch);
                let rows = (self.head.q.add(self.first * q.pitch), q.pitch);
                copy_transposed::<S, true>(s, rows, (queries, pitch), [self.count, width]);
                let norms = self.scale::<S, NV>(s, queries);
                sums.write_bytes(0, value_width.next_multiple_of(MC) * pitch);

                let mut peaks = [s.float(LEAST_PEAK); NV];
                let mut totals = [s.float(0.0); NV];
                // Rounds can be seen to be masked only beside some peak, so padding comes last.
                let rounds = keys.div_ceil(ROUND_KEYS);
                let mut padding = 0;
                while padding + 1 < rounds
                    && self.looks_masked(s, [padding * ROUND_KEYS, ROUND_KEYS])
                {
                    padding += 1;
                }
                for number in padding..padding + rounds {
                    let first = number % rounds * ROUND_KEYS;
                    let round = [first, (keys - first).min(ROUND_KEYS)];
                    let greatest_bias = self.greatest_bias(s, round);
                    if let Some(bias) = greatest_bias {
                        if self.is_masked(s, round, bias, &norms, &peaks) {
                            continue;
                        }
                        self.transpose_bias::<S, NV>(s, round, scores);
                    }
                    let mut factors = peaks;
                    self.score(
                        s,
                        queries,
                        round,
                        greatest_bias.is_some(),
                        scores,
                        &mut peaks,
                    );
                    for n in 0..NV {
                        factors[n] = math::exp_as_weight(s, factors[n] - peaks[n]);
                        totals[n] = totals[n] * factors[n];
                    }
                    for key in 0..round[1] {
                        for n in 0..NV {
                            let place = scores.add(key * pitch + n * S::LANES);
                            let weights =
                                math::exp_as_weight(s, s.load(place, S::LANES) - peaks[n]);
                            s.store(place, weights, S::LANES);
                            totals[n] = totals[n] + weights;
                        }
                    }
                    self.mix::<S, NV, MC>(s, scores, round, &factors, sums);
                }

                let zero = s.float(0.0);
                for column in 0..value_width {
                    for n in 0..NV {
                        let place = sums.add(column * pitch + n * S::LANES);
                        let mut means = s.load(place, S::LANES) / totals[n];
                        if self.shape.nan_as_zero {
                            means = zero.if_less(totals[n], means, zero);
                        }
                        s.store(place, means, S::LANES);
                    }
                }
                let rows = (self.head.y.add(self.first * y.pitch), y.pitch);
                copy_transposed::<S, false>(s, (sums, pitch), rows, [value_width, self.count]);
            },
        );
    }

    /// Multiplies the queries by the scale, and returns the sum of the magnitudes in each.
    #[inline(always)]
    unsafe fn scale<S: Simd, const NV: usize>(self, s: S, queries: *mut f32) -> [S::F; NV] {
        let mut norms = [s.float(0.0); NV];
        for at in 0..self.shape.width {
            for n in 0..NV {
                // SAFETY: there is a row for each element of a query.
                unsafe {
                    let place = queries.add((at * NV + n) * S::LANES);
                    let scaled = s.load(place, S::LANES) * s.float(self.shape.scale);
                    s.store(place, scaled, S::LANES);
                    norms[n] = norms[n] + math::abs(s, scaled);
                }
            }
        }
        norms
    }

    /// The greatest bias of a round, which is NaN if any is, or `None` if they are all zero.
    #[inline(always)]
    unsafe fn greatest_bias<S: Simd>(self, s: S, [first, keys]: Round) -> Option<S::F> {
        let pitch = self.shape.bias.pitch;
        let rows = if pitch == 0 { 1 } else { self.count };
        let mut greatest = s.float(f32::NEG_INFINITY);
        let mut magnitudes = s.int(0);
        // SAFETY: the bias has a row for each query, and a column for each key.
        unsafe {
            let bias = self.head.bias?.add(self.first * pitch + first);
            for row in 0..rows {
                s.for_vectors(
                    keys,
                    #[inline(always)]
                    |at, count| {
                        let values = s.load(bias.add(row * pitch + at), count);
                        greatest = greatest.at_least(s.first_lanes(values, count, greatest));
                        magnitudes = magnitudes.max(math::abs(s, values).as_ints());
                    },
                );
            }
        }
        let magnitude = greatest_magnitude(s, magnitudes);
        let greatest = s.fold(
            greatest,
            #[inline(always)]
            |a, b| a.at_least(b),
        );
        (magnitude != 0.0).then_some(if magnitude.is_nan() {
            s.float(magnitude)
        } else {
            greatest
        })
    }

    #[inline(always)]
    unsafe fn looks_masked<S: Simd>(self, s: S, round: Round) -> bool {
        // SAFETY: the caller vouches for the round.
        match unsafe { self.greatest_bias(s, round) } {
            Some(bias) => s.first_lane(bias) < -NEGLIGIBLE,
            None => false,
        }
    }

    /// Whether a round would change nothing, because no product can make up for its bias and all
    /// its values are finite. So a causal mask halves the work.
    #[inline(always)]
    unsafe fn is_masked<S: Simd, const NV: usize>(
        self,
        s: S,
        [first, keys]: Round,
        bias: S::F,
        norms: &[S::F; NV],
        peaks: &[S::F; NV],
    ) -> bool {
        let AttentionShape {
            width,
            value_width,
            k,
            v,
            ..
        } = *self.shape;
        if !self.stays_below(s, bias, norms, 0.0, peaks) {
            return false;
        }
        // SAFETY: the round's keys and values exist.
        let (key, value) = unsafe {
            (
                matrix_magnitude(s, self.head.k.add(first * k.pitch), k.pitch, [keys, width]),
                matrix_magnitude(
                    s,
                    self.head.v.add(first * v.pitch),
                    v.pitch,
                    [keys, value_width],
                ),
            )
        };
        value.is_finite() && self.stays_below(s, bias, norms, key, peaks)
    }

    /// Whether every score is negligible, where no element of a key has a greater magnitude than
    /// `key`.
    #[inline(always)]
    fn stays_below<S: Simd, const NV: usize>(
        self,
        s: S,
        bias: S::F,
        norms: &[S::F; NV],
        key: f32,
        peaks: &[S::F; NV],
    ) -> bool {
        let zero = s.float(0.0);
        let mut doubts = s.int(0);
        for n in 0..NV {
            // Twice the bound leaves room for the rounding of any sum.
            let lead = norms[n].mul_add(s.float(2.0 * key), bias) - peaks[n];
            let doubt = lead.if_less(s.float(-NEGLIGIBLE), zero, s.float(-1.0));
            let lanes = (self.count - n * S::LANES).min(S::LANES);
            doubts = doubts | s.first_lanes(doubt, lanes, zero).as_ints();
        }
        !doubts.any_negative()
    }

    /// Writes the bias of a round where its scores will be.
    #[inline(always)]
    unsafe fn transpose_bias<S: Simd, const NV: usize>(
        self,
        s: S,
        [first, keys]: Round,
        scores: *mut f32,
    ) {
        let Some(bias) = self.head.bias else { return };
        let pitch = self.shape.bias.pitch;
        // SAFETY: the bias has a row for each query, and a column for each key.
        unsafe {
            let bias = bias.add(self.first * pitch + first);
            if pitch > 0 {
                return copy_transposed::<S, true>(
                    s,
                    (bias, pitch),
                    (scores, NV * S::LANES),
                    [self.count, keys],
                );
            }
            for key in 0..keys {
                for n in 0..NV {
                    s.store(
                        scores.add((key * NV + n) * S::LANES),
                        s.float(*bias.add(key)),
                        S::LANES,
                    );
                }
            }
        }
    }

    /// Writes the scores of a round, and raises `peaks` to them. If it `has_bias`, that is in their
    /// place. Meanwhile it fetches the round's values and the next round's keys.
    #[inline(always)]
    unsafe fn score<S: Simd, const NV: usize>(
        self,
        s: S,
        queries: *const f32,
        [first, keys]: Round,
        has_bias: bool,
        scores: *mut f32,
        peaks: &mut [S::F; NV],
    ) {
        let AttentionShape {
            width,
            value_width,
            k,
            v,
            ..
        } = *self.shape;
        for tile in (0..keys).step_by(TILE_KEYS) {
            let mut rows = [self.head.k; TILE_KEYS];
            let mut products = [[s.float(0.0); NV]; TILE_KEYS];
            // SAFETY: spare rows repeat the last key, and are not stored.
            unsafe {
                for r in 0..TILE_KEYS {
                    rows[r] = rows[r].add((first + (tile + r).min(keys - 1)) * k.pitch);
                }
                for key in first + tile..first + tile + TILE_KEYS {
                    for at in (0..width).step_by(LINE) {
                        s.prefetch(
                            self.head
                                .k
                                .wrapping_add((key + ROUND_KEYS) * k.pitch + at)
                                .cast(),
                        );
                    }
                    for at in (0..value_width).step_by(LINE) {
                        s.prefetch(self.head.v.wrapping_add(key * v.pitch + at).cast());
                    }
                }
                multiply(s, &mut products, (rows, 1), queries, width);
                for r in 0..TILE_KEYS {
                    if tile + r < keys {
                        for n in 0..NV {
                            let place = scores.add(((tile + r) * NV + n) * S::LANES);
                            let mut score = products[r][n];
                            if has_bias {
                                score = score + s.load(place, S::LANES);
                            }
                            s.store(place, score, S::LANES);
                            peaks[n] = peaks[n].at_least(score);
                        }
                    }
                }
            }
        }
    }

    /// Multiplies the sums by `factors`, and adds the values of a round times their weights.
    #[inline(always)]
    unsafe fn mix<S: Simd, const NV: usize, const MC: usize>(
        self,
        s: S,
        weights: *const f32,
        [first, keys]: Round,
        factors: &[S::F; NV],
        sums: *mut f32,
    ) {
        let AttentionShape { value_width, v, .. } = *self.shape;
        for tile in (0..value_width).step_by(MC) {
            let mut columns = [self.head.v; MC];
            let mut products = [[s.float(0.0); NV]; MC];
            // SAFETY: spare columns repeat the last, and the scratch has room for their sums.
            unsafe {
                for c in 0..MC {
                    columns[c] = columns[c].add(first * v.pitch + (tile + c).min(value_width - 1));
                }
                multiply(s, &mut products, (columns, v.pitch), weights, keys);
                for c in 0..MC {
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

/// The greatest of some magnitudes. They compare as their bits do, and those of NaN are greatest.
#[inline(always)]
fn greatest_magnitude<S: Simd>(s: S, magnitudes: S::I) -> f32 {
    s.first_lane(s.fold(
        magnitudes.as_floats(),
        #[inline(always)]
        |a, b| a.as_ints().max(b.as_ints()).as_floats(),
    ))
}

/// The greatest magnitude in a matrix, which is NaN if an element is.
#[inline(always)]
unsafe fn matrix_magnitude<S: Simd>(
    s: S,
    start: *const f32,
    pitch: usize,
    [rows, width]: [usize; 2],
) -> f32 {
    let mut magnitudes = s.int(0);
    for row in 0..rows {
        s.for_vectors(
            width,
            #[inline(always)]
            |at, count| {
                // SAFETY: the caller vouches for the matrix.
                let values = unsafe { s.load(start.add(row * pitch + at), count) };
                magnitudes = magnitudes.max(math::abs(s, values).as_ints());
            },
        );
    }
    greatest_magnitude(s, magnitudes)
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
