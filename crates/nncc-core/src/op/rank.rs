//! Operators that rank values and keep the best.

use serde::{Deserialize, Serialize};

use super::Operands;
use crate::error::ensure;
use crate::{Result, Shape};

/// The `k` best stored values along an axis, best first, and their indices. The lower index wins a
/// tie.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TopK {
    /// The axis.
    pub axis: i64,
    /// Whether the best are the greatest, among which NaN comes first.
    pub greatest: bool,
}

impl TopK {
    pub(super) fn infer(self, inputs: Operands<'_>) -> Result<Vec<Shape>> {
        let x = inputs.shape(0);
        let k = inputs.integer(1)?;
        let axis = x.axis(self.axis)?;
        let mut dims = x.to_vec();
        ensure!(
            (0..=x[axis] as i64).contains(&k),
            "cannot take {k} of {} elements",
            x[axis]
        );
        dims[axis] = k as usize;
        Ok(vec![Shape::new(dims)?; 2])
    }
}

/// Greedy non-maximum suppression, for each image and class by itself.
///
/// `boxes` is `[images, boxes, 4]`, each two opposite corners, and `scores` is
/// `[images, classes, boxes]`. Boxes are taken best first, the lower index at a tie, unless their
/// intersection over union with one already taken is above `overlap`. The output is
/// `[images, classes, min(limit, boxes)]`: their indices, and then -1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Suppress {
    /// Whether a score that equals `threshold` passes it.
    pub inclusive: bool,
    /// Considers only this many of the best boxes that pass.
    pub candidates: Option<usize>,
}

impl Suppress {
    pub(super) fn infer(self, inputs: Operands<'_>) -> Result<Shape> {
        let boxes = inputs.shape(0);
        let scores = inputs.shape(1);
        let fits = scores.rank() == 3 && boxes.dims() == [scores[0], scores[2], 4];
        ensure!(fits, "the boxes {boxes} do not suit the scores {scores}");
        ensure!(
            inputs.shape(3).count() == 1 && inputs.shape(4).count() == 1,
            "expected one number for each threshold"
        );
        Shape::new([
            scores[0],
            scores[1],
            inputs.integer(2)?.clamp(0, scores[2] as i64) as usize,
        ])
    }
}
