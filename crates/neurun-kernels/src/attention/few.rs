//! Attention for single queries, with vectors along the width of a head.
//!
//! Its time goes to reading the keys and the values. So queries that share those go through them
//! together, a few rows at a time.

use super::{AttentionOperands, AttentionShape, Head, LEAST_PEAK, LINE};
use crate::isa::vectorised_kernel;
use crate::kernel::share;
use crate::simd::{Floats, MAX_LANES, Simd, square};
use crate::{Args, Clause, math};

/// The most queries that go together.
const MAX_GROUP: usize = 8;

/// The vectors of a value that are summed in one pass.
const VALUE_VECTORS: usize = 4;

/// The values that each query of a group takes in turn.
const ROUND_VALUES: usize = 32;

/// How many rows ahead of its use a key is fetched.
const LOOKAHEAD: usize = 32;

/// Attention for single tokens.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct TokenAttention {
    pub shape: AttentionShape,
    pub tasks: usize,
}

vectorised_kernel!(unsafe TokenAttention(AttentionOperands) {
    fn contract(&self) -> AttentionOperands<Clause, Clause> {
        self.shape.contract()
    }

    fn scratch_bytes(&self) -> usize {
        (self.group() * size_of::<f32>()).saturating_mul(self.score_pitch())
    }
});

/// One query.
#[derive(Clone, Copy)]
struct Query {
    /// With the query's own rows of `q`, the bias and `y`.
    head: Head,
    scores: *mut f32,
}

impl TokenAttention {
    /// The most queries that share their keys and values, and go together.
    #[inline(always)]
    fn group(&self) -> usize {
        let heads = match self.shape.k.axes[0] {
            [repeats, 0] => repeats.max(1),
            _ => 1,
        };
        (heads * self.shape.queries).min(MAX_GROUP)
    }

    #[inline(always)]
    fn score_pitch(&self) -> usize {
        self.shape.keys.next_multiple_of(MAX_LANES)
    }

    /// Query `number`, counted through all heads, as the one at `place` in its group.
    #[inline(always)]
    fn query(&self, args: &Args<AttentionOperands>, number: usize, place: usize) -> Query {
        let shape = &self.shape;
        let row = number % shape.queries;
        let mut head = shape.head(args, number / shape.queries);
        head.q = head.q.wrapping_add(row * shape.q.pitch);
        head.bias = head
            .bias
            .map(|bias| bias.wrapping_add(row * shape.bias.pitch));
        head.y = head.y.wrapping_add(row * shape.y.pitch);
        let scores = args
            .scratch::<f32>()
            .wrapping_add(place * self.score_pitch());
        Query { head, scores }
    }

    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<AttentionOperands>, task: usize) {
        let mut numbers = share(self.shape.heads * self.shape.queries, 1, self.tasks, task);
        while !numbers.is_empty() {
            let first = self.query(args, numbers.start, 0);
            let mut group = [first; MAX_GROUP];
            let mut count = 1;
            while count < self.group().min(numbers.len()) {
                group[count] = self.query(args, numbers.start + count, count);
                if (group[count].head.k, group[count].head.v) != (first.head.k, first.head.v) {
                    break;
                }
                count += 1;
            }
            numbers.start += count;
            // SAFETY: the operands have the sizes that the shape implies, and the scratch holds a
            // score for each key and each query of a group.
            unsafe {
                self.score(s, &group[..count]);
                let mut totals = [0.0; MAX_GROUP];
                for n in 0..count {
                    totals[n] = self.weigh(s, group[n]);
                }
                self.mix(s, &group[..count], &totals);
            }
        }
    }

    /// Writes the product of each query with each key. Meanwhile it fetches the values, since
    /// memory serves two streams faster than one.
    #[inline(always)]
    unsafe fn score<S: Simd>(&self, s: S, group: &[Query]) {
        let AttentionShape {
            keys,
            width,
            value_width,
            k,
            v,
            ..
        } = self.shape;
        let head = group[0].head;
        for first in (0..keys).step_by(S::LANES) {
            let last = (keys - first).min(S::LANES) - 1;
            for key in first..=first + last {
                for at in (0..width).step_by(LINE) {
                    s.prefetch(head.k.wrapping_add((key + LOOKAHEAD) * k.pitch + at).cast());
                }
                for at in (0..value_width).step_by(LINE) {
                    s.prefetch(head.v.wrapping_add(key * v.pitch + at).cast());
                }
            }
            for query in group {
                let mut sums = [s.float(0.0); MAX_LANES];
                // SAFETY: spare rows repeat the last key, and the scratch has room for their scores.
                unsafe {
                    s.for_vectors(
                        width,
                        #[inline(always)]
                        |at, count| {
                            let q = s.load(query.head.q.add(at), count);
                            for n in 0..S::LANES {
                                let key = head.k.add((first + n.min(last)) * k.pitch);
                                sums[n] = s.load(key.add(at), count).mul_add(q, sums[n]);
                            }
                        },
                    );
                    s.store(query.scores.add(first), square::sum_rows(s, sums), S::LANES);
                }
            }
        }
    }

    /// Turns products into weights that are not yet divided by their total, and returns that.
    #[inline(always)]
    unsafe fn weigh<S: Simd>(&self, s: S, Query { head, scores }: Query) -> f32 {
        let keys = self.shape.keys;
        let mut peaks = s.float(LEAST_PEAK);
        let mut totals = s.float(0.0);
        // SAFETY: there is a score and a bias for each key.
        unsafe {
            s.for_vectors(
                keys,
                #[inline(always)]
                |at, count| {
                    let mut score = s.load(scores.add(at), count) * s.float(self.shape.scale);
                    if let Some(bias) = head.bias {
                        score = score + s.load(bias.add(at), count);
                    }
                    score = s.first_lanes(score, count, s.float(f32::NEG_INFINITY));
                    s.store(scores.add(at), score, S::LANES);
                    peaks = peaks.at_least(score);
                },
            );
            let peak = s.fold(
                peaks,
                #[inline(always)]
                |a, b| a.at_least(b),
            );
            for at in (0..keys).step_by(S::LANES) {
                let weights = math::exp_as_weight(s, s.load(scores.add(at), S::LANES) - peak);
                s.store(scores.add(at), weights, S::LANES);
                totals = totals + weights;
            }
        }
        s.sum_lanes(totals)
    }

    /// Writes the weighted means of the values. Between rounds the sums wait in the result.
    #[inline(always)]
    unsafe fn mix<S: Simd>(&self, s: S, group: &[Query], totals: &[f32]) {
        let AttentionShape {
            keys, value_width, ..
        } = self.shape;
        // SAFETY: only the lanes inside a row are touched.
        unsafe {
            for first in (0..keys).step_by(ROUND_VALUES) {
                let round = [first, (first + ROUND_VALUES).min(keys)];
                for &query in group {
                    let mut start = 0;
                    while start + VALUE_VECTORS * S::LANES <= value_width {
                        self.add::<S, VALUE_VECTORS>(s, query, round, [start, S::LANES]);
                        start += VALUE_VECTORS * S::LANES;
                    }
                    while start < value_width {
                        let count = (value_width - start).min(S::LANES);
                        self.add::<S, 1>(s, query, round, [start, count]);
                        start += S::LANES;
                    }
                }
            }
            for (query, &total) in group.iter().zip(totals) {
                let is_void = self.shape.nan_as_zero && (total == 0.0 || total.is_nan());
                s.for_vectors(
                    value_width,
                    #[inline(always)]
                    |at, count| {
                        let y = query.head.y.add(at);
                        let mean = s.load(y, count) / s.float(total);
                        s.store(y, if is_void { s.float(0.0) } else { mean }, count);
                    },
                );
            }
        }
    }

    /// Adds the weighted values of one round to `NV` vectors of `count` sums, from `start` on.
    #[inline(always)]
    unsafe fn add<S: Simd, const NV: usize>(
        &self,
        s: S,
        Query { head, scores }: Query,
        [first, end]: [usize; 2],
        [start, count]: [usize; 2],
    ) {
        let mut sums = [s.float(0.0); NV];
        // SAFETY: the caller vouches for the keys and the columns.
        unsafe {
            for key in first..end {
                let weight = s.float(*scores.add(key));
                let value = head.v.add(key * self.shape.v.pitch + start);
                for n in 0..NV {
                    sums[n] = s
                        .load(value.add(n * S::LANES), count)
                        .mul_add(weight, sums[n]);
                }
            }
            for n in 0..NV {
                let y = head.y.add(start + n * S::LANES);
                if first > 0 {
                    sums[n] = sums[n] + s.load(y, count);
                }
                s.store(y, sums[n], count);
            }
        }
    }
}
