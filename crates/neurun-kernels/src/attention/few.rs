//! Attention for single queries, with vectors along the width of a head.
//!
//! Its time goes to reading the keys and the values. So queries that share those go through them
//! together, a few rows at a time. If they are a splice, its old and new rows are read where they
//! lie, and its zeros not at all. A query's result does not depend on which rows are the new ones.

use core::ops::Range;

use super::{AttentionOperands, AttentionShape, Head, LEAST_PEAK, LINE};
use crate::isa::vectorised_kernel;
use crate::kernel::share;
use crate::operands::operands;
use crate::simd::{Floats, MAX_LANES, Simd, square};
use crate::{Args, Clause, Fault, SpliceShape, math};

/// The most queries that go together.
const MAX_GROUP: usize = 24;

/// The vectors of a value that are summed in one pass.
const VALUE_VECTORS: usize = 4;

/// The values that the queries of a group take in turn.
const ROUND_VALUES: usize = 64;

/// How many rows ahead of its use a key or a value is fetched.
const LOOKAHEAD: usize = 48;

operands! {
    /// Those of [`AttentionOperands`]. In a splice, `k` and `v` are the old rows. Otherwise the last
    /// three inputs are empty.
    TokenOperands { q, k, v, bias, new_k, new_v, starts => y }
}

/// Attention for single tokens.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct TokenAttention {
    pub shape: AttentionShape,
    /// What the keys and the values are both the result of. The shape then finds whole matrices in
    /// those results.
    pub splice: Option<SpliceShape>,
    pub tasks: usize,
}

vectorised_kernel!(unsafe TokenAttention(TokenOperands) after check_starts {
    fn contract(&self) -> TokenOperands<Clause, Clause> {
        let AttentionOperands { q, k, v, bias, y } = self.shape.contract();
        let Some(splice) = self.splice else {
            let none = Clause::floats(0);
            return TokenOperands { q, k, v, bias, new_k: none, new_v: none, starts: none, y };
        };
        let [[k, v], [new_k, new_v]] = [splice.old_rows, splice.new_rows].map(|rows| {
            [self.shape.width, self.shape.value_width].map(|width| Clause::floats(splice.items * splice.matrices * rows * width))
        });
        TokenOperands { q, k, v, bias, new_k, new_v, starts: splice.starts(), y }
    }

    fn can_fail(&self) -> bool {
        self.splice.is_some()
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
    /// One for each key of the runs.
    scores: *mut f32,
}

/// Keys and values that lie one after the other.
struct Run {
    k: *const f32,
    v: *const f32,
    /// Their numbers among all keys, which are their columns of the bias.
    keys: Range<usize>,
    /// The keys that the next group starts with.
    next_k: *const f32,
    /// The position of the first one's score.
    first_score: usize,
}

impl TokenAttention {
    unsafe fn check_starts(&self, args: &Args<TokenOperands>) -> Result<(), Fault> {
        let Some(splice) = &self.splice else {
            return Ok(());
        };
        (0..splice.items).try_for_each(|item| {
            // SAFETY: there is a start for each item.
            let start = unsafe { *args.starts.start::<i64>().add(item) };
            splice.places(start).map(drop)
        })
    }

    /// The most queries that share their keys and values, and go together.
    #[inline(always)]
    fn group(&self) -> usize {
        let heads = match self.shape.k.axes[0] {
            [repeats, 0] => repeats.max(1),
            _ => 1,
        };
        (heads * self.shape.queries).min(MAX_GROUP)
    }

    /// A run may end in the middle of a vector, which is stored whole.
    #[inline(always)]
    fn score_pitch(&self) -> usize {
        self.shape.keys.next_multiple_of(MAX_LANES) + MAX_LANES
    }

    /// Query `number`, counted through all heads, as the one at `place` in its group.
    #[inline(always)]
    fn query(&self, args: &Args<TokenOperands>, number: usize, place: usize) -> Query {
        let shape = &self.shape;
        let row = number % shape.queries;
        let TokenOperands {
            q, k, v, bias, y, ..
        } = **args;
        let mut head = shape.head(
            &AttentionOperands { q, k, v, bias, y },
            number / shape.queries,
        );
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

    /// The keys and values of head `number`.
    #[inline(always)]
    unsafe fn runs(&self, args: &Args<TokenOperands>, number: usize) -> [Run; 2] {
        let AttentionShape {
            keys,
            width,
            value_width,
            ..
        } = self.shape;
        let [k, v, new_k, new_v] =
            [args.k, args.v, args.new_k, args.new_v].map(|x| x.start::<f32>());
        let [k_start, v_start] = [self.shape.k.start(number), self.shape.v.start(number)];
        let Some(splice) = &self.splice else {
            let run = |keys: Range<usize>| Run {
                k: k.wrapping_add(k_start),
                v: v.wrapping_add(v_start),
                next_k: k,
                first_score: keys.start,
                keys,
            };
            return [run(0..keys), run(keys..keys)];
        };
        let matrix = k_start / (keys * width);
        // SAFETY: there is a start for each item.
        let start = unsafe { *args.starts.start::<i64>().add(matrix / splice.matrices) };
        let [old, new] = splice.places(start).unwrap_or_default();
        let run = |k: *const f32, v: *const f32, rows: usize, keys, first_score| Run {
            k: k.wrapping_add(matrix * rows * width),
            v: v.wrapping_add(matrix * rows * value_width),
            keys,
            next_k: k,
            first_score,
        };
        let kept = old.len();
        [
            run(k, v, splice.old_rows, old, 0),
            run(new_k, new_v, splice.new_rows, new, kept),
        ]
    }

    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<TokenOperands>, task: usize) {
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
            // SAFETY: the operands have the sizes that the shape implies, and the scratch holds a
            // score for each key and each query of a group.
            unsafe {
                let mut runs = self.runs(args, numbers.start / self.shape.queries);
                let next = (numbers.start + count).min(numbers.end - 1);
                runs[0].next_k = self.runs(args, next / self.shape.queries)[0].k;
                for run in &runs {
                    self.score(s, &group[..count], run);
                }
                let mut totals = [0.0; MAX_GROUP];
                for n in 0..count {
                    totals[n] = self.weigh(s, group[n], &runs);
                }
                self.mix(s, &group[..count], &runs, &totals);
            }
            numbers.start += count;
        }
    }

    /// Writes the product of each query with each key of a run. Memory serves two streams faster
    /// than one, so meanwhile it fetches the first half of the values. The fetches are spread out,
    /// since a burst of them stalls the arithmetic.
    #[inline(always)]
    unsafe fn score<S: Simd>(&self, s: S, group: &[Query], run: &Run) {
        let AttentionShape {
            width,
            value_width,
            k,
            v,
            ..
        } = self.shape;
        let keys = run.keys.len();
        let own_rows = S::LANES.div_ceil(group.len());
        for first in (0..keys).step_by(S::LANES) {
            let last = (keys - first).min(S::LANES) - 1;
            let rows = run.k.wrapping_add(first * k.pitch);
            for (place, query) in group.iter().enumerate() {
                for row in place * own_rows..((place + 1) * own_rows).min(S::LANES) {
                    fetch(s, rows.wrapping_add((row + LOOKAHEAD) * k.pitch), width);
                    if row % 2 == 0 {
                        fetch_early(
                            s,
                            run.v.wrapping_add((first + row) / 2 * v.pitch),
                            value_width,
                        );
                    }
                }
                // SAFETY: spare rows repeat the last key, and the scratch has room for their scores.
                unsafe {
                    let sums = match last + 1 == S::LANES {
                        true => self.products(s, query, |n| rows.add(n * k.pitch)),
                        false => self.products(s, query, |n| rows.add(n.min(last) * k.pitch)),
                    };
                    s.store(query.scores.add(run.first_score + first), sums, S::LANES);
                }
            }
        }
    }

    /// Those of a query with a key for each lane.
    #[inline(always)]
    unsafe fn products<S: Simd>(
        &self,
        s: S,
        query: &Query,
        key: impl Fn(usize) -> *const f32,
    ) -> S::F {
        let mut sums = [s.float(0.0); MAX_LANES];
        s.for_vectors(
            self.shape.width,
            #[inline(always)]
            // SAFETY: the caller vouches for the keys.
            |at, count| unsafe {
                let q = s.load(query.head.q.add(at), count);
                for n in 0..S::LANES {
                    sums[n] = s.load(key(n).add(at), count).mul_add(q, sums[n]);
                }
            },
        );
        square::sum_rows(s, sums)
    }

    /// Turns products into weights that are not yet divided by their total, and returns that.
    #[inline(always)]
    unsafe fn weigh<S: Simd>(
        &self,
        s: S,
        Query { head, scores }: Query,
        [old, new]: &[Run; 2],
    ) -> f32 {
        let none = s.float(f32::NEG_INFINITY);
        let zeros = [
            0..old.keys.start,
            old.keys.end..new.keys.start,
            new.keys.end..self.shape.keys,
        ];
        let count = new.first_score + new.keys.len();
        let mut peaks = s.float(LEAST_PEAK);
        let mut totals = s.float(0.0);
        // SAFETY: there is a bias for each key, and room for a vector after the last score.
        unsafe {
            for run in [old, new] {
                s.for_vectors(
                    run.keys.len(),
                    #[inline(always)]
                    |at, count| {
                        let place = scores.add(run.first_score + at);
                        let score = s.load(place, count) * s.float(self.shape.scale)
                            + bias(s, &head, run.keys.start + at, count);
                        s.store(place, score, count);
                        peaks = peaks.at_least(score);
                    },
                );
            }
            s.store(scores.add(count), none, S::LANES);
            for keys in &zeros {
                s.for_vectors(
                    keys.len(),
                    #[inline(always)]
                    |at, count| peaks = peaks.at_least(bias(s, &head, keys.start + at, count)),
                );
            }
            let peak = s.fold(
                peaks,
                #[inline(always)]
                |a, b| a.at_least(b),
            );
            for at in (0..count).step_by(S::LANES) {
                let weights = math::exp_as_weight(s, s.load(scores.add(at), S::LANES) - peak);
                s.store(scores.add(at), weights, S::LANES);
                totals = totals + weights;
            }
            for keys in &zeros {
                s.for_vectors(
                    keys.len(),
                    #[inline(always)]
                    |at, count| {
                        totals = totals
                            + math::exp_as_weight(s, bias(s, &head, keys.start + at, count) - peak)
                    },
                );
            }
        }
        s.sum_lanes(totals)
    }

    /// Writes the weighted means of the values. Between rounds the sums wait in the result.
    #[inline(always)]
    unsafe fn mix<S: Simd>(&self, s: S, group: &[Query], runs: &[Run; 2], totals: &[f32]) {
        let count = runs[1].first_score + runs[1].keys.len();
        // SAFETY: only the lanes inside a row are touched.
        unsafe {
            for first in (0..count.max(1)).step_by(ROUND_VALUES) {
                let round = first..(first + ROUND_VALUES).min(count);
                let mut rest = group;
                while const { S::TARGET.tile_vectors() > 2 }
                    && let Some((three, later)) = rest.split_first_chunk::<3>()
                {
                    self.add_rows(s, three, runs, &round);
                    rest = later;
                }
                for &query in rest {
                    self.add_rows(s, &[query], runs, &round);
                }
            }
            for (query, &total) in group.iter().zip(totals) {
                let is_void = self.shape.nan_as_zero && (total == 0.0 || total.is_nan());
                s.for_vectors(
                    self.shape.value_width,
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

    /// Adds the weighted values of one round to the sums of `MR` queries.
    #[inline(always)]
    unsafe fn add_rows<S: Simd, const MR: usize>(
        &self,
        s: S,
        queries: &[Query; MR],
        runs: &[Run; 2],
        round: &Range<usize>,
    ) {
        let width = self.shape.value_width;
        let mut start = 0;
        // SAFETY: the caller vouches for the round, and the columns lie in a row.
        unsafe {
            while start + VALUE_VECTORS * S::LANES <= width {
                self.add::<S, MR, VALUE_VECTORS>(s, queries, runs, round, [start, S::LANES]);
                start += VALUE_VECTORS * S::LANES;
            }
            while start < width {
                self.add::<S, MR, 1>(
                    s,
                    queries,
                    runs,
                    round,
                    [start, (width - start).min(S::LANES)],
                );
                start += S::LANES;
            }
        }
    }

    /// The same for `NV` vectors of `count` sums, from `start` on.
    #[inline(always)]
    unsafe fn add<S: Simd, const MR: usize, const NV: usize>(
        &self,
        s: S,
        queries: &[Query; MR],
        runs: &[Run; 2],
        round: &Range<usize>,
        [start, count]: [usize; 2],
    ) {
        let mut sums = [[s.float(0.0); NV]; MR];
        // SAFETY: the caller vouches for the keys and the columns.
        unsafe {
            for run in runs {
                for key in round.start.max(run.first_score)
                    ..round.end.min(run.first_score + run.keys.len())
                {
                    let value = run
                        .v
                        .add((key - run.first_score) * self.shape.v.pitch + start);
                    fetch(
                        s,
                        value.wrapping_add(LOOKAHEAD * self.shape.v.pitch),
                        NV * S::LANES,
                    );
                    // Likewise the first half of the next keys.
                    if key % 2 == 0 {
                        fetch_early(
                            s,
                            run.next_k
                                .wrapping_add(key / 2 * self.shape.k.pitch + start),
                            NV * S::LANES,
                        );
                    }
                    for r in 0..MR {
                        let weight = s.float(*queries[r].scores.add(key));
                        for n in 0..NV {
                            sums[r][n] = s
                                .load(value.add(n * S::LANES), count)
                                .mul_add(weight, sums[r][n]);
                        }
                    }
                }
            }
            for r in 0..MR {
                for n in 0..NV {
                    let y = queries[r].head.y.add(start + n * S::LANES);
                    if round.start > 0 {
                        sums[r][n] = sums[r][n] + s.load(y, count);
                    }
                    s.store(y, sums[r][n], count);
                }
            }
        }
    }
}

/// That of `count` keys. The other lanes are minus infinity.
#[inline(always)]
unsafe fn bias<S: Simd>(s: S, head: &Head, key: usize, count: usize) -> S::F {
    let bias = match head.bias {
        // SAFETY: the caller vouches for the keys.
        Some(bias) => unsafe { s.load(bias.add(key), count) },
        None => s.float(0.0),
    };
    s.first_lanes(bias, count, s.float(f32::NEG_INFINITY))
}

#[inline(always)]
fn fetch<S: Simd>(s: S, row: *const f32, len: usize) {
    for at in (0..len).step_by(LINE) {
        s.prefetch_near(row.wrapping_add(at).cast());
    }
}

/// The same for a row that is needed much later.
#[inline(always)]
fn fetch_early<S: Simd>(s: S, row: *const f32, len: usize) {
    for at in (0..len).step_by(LINE) {
        s.prefetch(row.wrapping_add(at).cast());
    }
}
