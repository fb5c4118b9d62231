//! Greedy non-maximum suppression.

use crate::generic::sort_best;
use crate::operands::operands;
use crate::{Clause, Fault, Isa, Number, Plain, Slices};

operands! {
    /// `work` has a `u32` for each box of an image.
    SuppressOperands { boxes, scores, overlap, threshold => y, work }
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
            work: Clause::of(Number::U32, self.boxes),
        }
    }

    fn compute(&self, _: Isa, operands: Slices<'_, Self>) -> Result<(), Fault> {
        let overlap = operands.overlap.elements::<f32>()[0];
        let threshold = operands.threshold.elements::<f32>()[0];
        let work = operands.work.elements::<u32>();
        let rows = operands
            .y
            .elements::<i64>()
            .chunks_exact_mut(self.limit)
            .zip(operands.scores.elements::<f32>().chunks_exact(self.boxes));
        for (n, (y, scores)) in rows.enumerate() {
            let boxes =
                &operands.boxes.elements::<f32>().as_chunks().0[n / self.classes * self.boxes..];
            let mut passed = 0;
            for (&score, index) in scores.iter().zip(0..) {
                if score > threshold || self.inclusive && score == threshold {
                    work[passed] = index;
                    passed += 1;
                }
            }
            // Adding zero makes the two zeros equal.
            let score = |index: u32| scores[index as usize] + 0.0;
            sort_best(&mut work[..passed], self.candidates, &|a, b| {
                score(b).total_cmp(&score(a))
            });
            let mut taken = 0;
            for &index in &work[..passed.min(self.candidates)] {
                if taken == self.limit {
                    break;
                }
                if !y[..taken]
                    .iter()
                    .any(|&other| shared(boxes[index as usize], boxes[other as usize]) > overlap)
                {
                    y[taken] = index.into();
                    taken += 1;
                }
            }
            y[taken..].fill(-1);
        }
        Ok(())
    }
}

/// The intersection over the union.
fn shared(a: [f32; 4], b: [f32; 4]) -> f32 {
    let [a, b] = [a, b].map(|[y0, x0, y1, x1]| [y0.min(y1), x0.min(x1), y0.max(y1), x0.max(x1)]);
    let [height, width] = [0, 1].map(|n| a[n + 2].min(b[n + 2]) - a[n].max(b[n]));
    if height <= 0.0 || width <= 0.0 {
        return 0.0;
    }
    let area = |[y0, x0, y1, x1]: [f32; 4]| (y1 - y0) * (x1 - x0);
    height * width / (area(a) + area(b) - height * width)
}
