//! Attention for one query at a time, with vectors along the width of a head.

use super::{AttentionOperands, AttentionShape, Head, LEAST_PEAK};
use crate::isa::vectorised_kernel;
use crate::kernel::share;
use crate::simd::{Floats, Simd};
use crate::{Args, Clause, math};

/// The keys, or values, that share each pass over the width.
const TOGETHER: usize = 4;

/// Attention for single tokens. The bias ends in `[queries, keys]`.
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
        self.shape.k.rows.next_multiple_of(TOGETHER) * size_of::<f32>()
    }
});

impl TokenAttention {
    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<AttentionOperands>, task: usize) {
        let AttentionShape {
            batch,
            q,
            y,
            bias: [.., bias_rows],
            ..
        } = self.shape;
        let scores = args.scratch::<f32>();
        for unit in share(batch * q.heads * q.rows, 1, self.tasks, task) {
            let head = self.shape.head(args, unit / q.rows);
            let query = unit % q.rows;
            // SAFETY: the operands have the sizes that the shape implies, and the scratch holds a
            // score for each key.
            unsafe {
                self.score(s, head, head.q.add(query * q.pitch()), scores);
                let bias = head
                    .bias
                    .map(|bias| bias.add(query % bias_rows * self.shape.k.rows));
                let total = self.weigh(s, scores, bias);
                self.mix(s, head, scores, total, head.y.add(query * y.pitch()));
            }
        }
    }

    /// Writes the product of the query with each key.
    #[inline(always)]
    unsafe fn score<S: Simd>(&self, s: S, head: Head, query: *const f32, scores: *mut f32) {
        let k = self.shape.k;
        for first in (0..k.rows).step_by(TOGETHER) {
            let mut sums = [s.float(0.0); TOGETHER];
            // SAFETY: spare rows repeat the last key, and the scratch has room for their scores.
            unsafe {
                s.for_vectors(
                    k.width,
                    #[inline(always)]
                    |at, count| {
                        let query = s.load(query.add(at), count);
                        unrolled!(n in 0..TOGETHER, {
                            let key = head.k.add((first + n).min(k.rows - 1) * k.pitch());
                            sums[n] = s.load(key.add(at), count).mul_add(query, sums[n]);
                        });
                    },
                );
                unrolled!(n in 0..TOGETHER, {
                    *scores.add(first + n) = s.sum_lanes(sums[n]);
                });
            }
        }
    }

    /// Turns products into weights that are not yet divided by their total, and returns that.
    #[inline(always)]
    unsafe fn weigh<S: Simd>(&self, s: S, scores: *mut f32, bias: Option<*const f32>) -> f32 {
        let keys = self.shape.k.rows;
        let mut peaks = s.float(LEAST_PEAK);
        let mut totals = s.float(0.0);
        // SAFETY: there is a score and a bias for each key.
        unsafe {
            s.for_vectors(
                keys,
                #[inline(always)]
                |at, count| {
                    let mut score = s.load(scores.add(at), count) * s.float(self.shape.scale);
                    if let Some(bias) = bias {
                        score = score + s.load(bias.add(at), count);
                    }
                    s.store(scores.add(at), score, count);
                    peaks = peaks.at_least(s.first_lanes(score, count, peaks));
                },
            );
            let peak = s.fold(
                peaks,
                #[inline(always)]
                |a, b| a.at_least(b),
            );
            s.for_vectors(
                keys,
                #[inline(always)]
                |at, count| {
                    let lead = s.first_lanes(
                        s.load(scores.add(at), count) - peak,
                        count,
                        s.float(f32::NEG_INFINITY),
                    );
                    let weights = math::exp_of_negative(s, lead);
                    s.store(scores.add(at), weights, count);
                    totals = totals + weights;
                },
            );
        }
        s.sum_lanes(totals)
    }

    /// Writes the weighted mean of the values.
    #[inline(always)]
    unsafe fn mix<S: Simd>(&self, s: S, head: Head, weights: *const f32, total: f32, y: *mut f32) {
        let v = self.shape.v;
        let is_void = self.shape.is_void(total);
        for start in (0..v.width).step_by(TOGETHER * S::LANES) {
            let width = (v.width - start).min(TOGETHER * S::LANES);
            let lanes = |n: usize| (width - n * S::LANES).min(S::LANES);
            let mut sums = [s.float(0.0); TOGETHER];
            // SAFETY: only the lanes inside a row are touched.
            unsafe {
                for key in 0..v.rows {
                    let weight = s.float(*weights.add(key));
                    let value = head.v.add(key * v.pitch() + start);
                    unrolled!(n in 0..TOGETHER, {
                        if n * S::LANES < width {
                            sums[n] = s.load(value.add(n * S::LANES), lanes(n)).mul_add(weight, sums[n]);
                        }
                    });
                }
                unrolled!(n in 0..TOGETHER, {
                    if n * S::LANES < width {
                        let mean = if is_void { s.float(0.0) } else { sums[n] / s.float(total) };
                        s.store(y.add(start + n * S::LANES), mean, lanes(n));
                    }
                });
            }
        }
    }
}
