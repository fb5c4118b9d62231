//! Greedy non-maximum suppression.

use crate::operands::operands;
use crate::{Clause, Fault, Isa, Number, Plain, Slices};

operands! {
    /// `work` has a `u64` for each box of an image, and `kept` has [`Suppress::kept_len`] floats.
    SuppressOperands { boxes, scores, overlap, threshold => y, work, kept }
}

/// For each image and class, the int64 indices of up to `limit` boxes, and then -1.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct Suppress {
    pub classes: usize,
    pub boxes: usize,
    pub limit: usize,
    /// How many of the best boxes are considered.
    pub candidates: usize,
    /// Whether a score that equals the threshold passes it.
    pub inclusive: bool,
}

impl Plain for Suppress {
    type Operands = SuppressOperands;

    fn contract(&self) -> SuppressOperands<Clause, Clause> {
        SuppressOperands {
            boxes: Clause::floats(4 * self.boxes).or_more(),
            scores: Clause::floats(self.classes * self.boxes).or_more(),
            overlap: Clause::floats(1).or_more(),
            threshold: Clause::floats(1).or_more(),
            y: Clause::of(Number::I64, self.classes * self.limit).or_more(),
            work: Clause::of(Number::U64, self.boxes),
            kept: Clause::floats(self.kept_len()),
        }
    }

    fn compute(&self, isa: Isa, operands: Slices<'_, Self>) -> Result<(), Fault> {
        let overlap = operands.overlap.elements::<f32>()[0];
        let threshold = operands.threshold.elements::<f32>()[0];
        let work = operands.work.elements::<u64>();
        let kept = operands
            .kept
            .elements::<f32>()
            .as_chunks_mut()
            .0
            .as_chunks_mut()
            .0;
        let rows = operands.y.elements::<i64>().chunks_exact_mut(self.limit);
        for (n, (y, scores)) in rows
            .zip(operands.scores.elements::<f32>().chunks_exact(self.boxes))
            .enumerate()
        {
            let boxes =
                &operands.boxes.elements::<f32>().as_chunks().0[n / self.classes * self.boxes..];
            let mut passed = 0;
            for (&score, index) in scores.iter().zip(0..) {
                work[passed] = u64::from(rank(score)) << 32 | index;
                passed += usize::from(score > threshold || self.inclusive && score == threshold);
            }
            let mut best = &mut work[..passed];
            if self.candidates < passed {
                best = best.select_nth_unstable(self.candidates).0;
            }
            best.sort_unstable();
            let taken = isa.vectorised(
                #[inline(always)]
                || take(best, boxes, overlap, kept, y),
            );
            y[taken..].fill(-1);
        }
        Ok(())
    }
}

impl Suppress {
    /// The floats that the taken boxes need.
    pub fn kept_len(&self) -> usize {
        self.limit.div_ceil(TOGETHER) * size_of::<Group>() / size_of::<f32>()
    }
}

/// The taken boxes that a candidate is held against at once.
const TOGETHER: usize = 16;

/// Each of the four edges of that many boxes.
type Group = [[f32; TOGETHER]; 4];

/// A number that is less for a greater score.
fn rank(score: f32) -> u32 {
    // Adding zero makes the two zeros equal.
    let bits = (score + 0.0).to_bits();
    if score < 0.0 {
        bits
    } else {
        i32::MAX as u32 - bits
    }
}

/// Goes through the candidates, whose low halves are indices, and returns how many it has taken.
#[inline(always)]
fn take(
    candidates: &[u64],
    boxes: &[[f32; 4]],
    overlap: f32,
    kept: &mut [Group],
    y: &mut [i64],
) -> usize {
    let mut taken = 0;
    'candidates: for &candidate in candidates {
        if taken == y.len() {
            break;
        }
        let index = candidate as u32;
        let [y0, x0, y1, x1] = boxes[index as usize];
        let edges = [y0.min(y1), x0.min(x1), y0.max(y1), x0.max(x1)];
        for (number, group) in kept[..taken.div_ceil(TOGETHER)].iter().enumerate() {
            let filled = (taken - number * TOGETHER).min(TOGETHER) as u32;
            // The loop has no branch, so the compiler vectorises it.
            let mut overlapped = 0;
            for n in 0..TOGETHER {
                let other = [group[0][n], group[1][n], group[2][n], group[3][n]];
                overlapped |= u32::from(((n as u32) < filled) & (shared(edges, other) > overlap));
            }
            if overlapped != 0 {
                continue 'candidates;
            }
        }
        for edge in 0..4 {
            kept[taken / TOGETHER][edge][taken % TOGETHER] = edges[edge];
        }
        y[taken] = index.into();
        taken += 1;
    }
    taken
}

/// The intersection over the union.
#[inline(always)]
fn shared(a: [f32; 4], b: [f32; 4]) -> f32 {
    let height = a[2].min(b[2]) - a[0].max(b[0]);
    let width = a[3].min(b[3]) - a[1].max(b[1]);
    let areas = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]);
    let ratio = height * width / (areas - height * width);
    if (height <= 0.0) | (width <= 0.0) {
        0.0
    } else {
        ratio
    }
}
