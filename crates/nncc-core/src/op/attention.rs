//! Attention.

use serde::{Deserialize, Serialize};

use super::{Operands, is_default};
use crate::error::ensure;
use crate::{Result, Shape};

/// `softmax(scale * q * transposed(k) + bias) * v` for each head, on f32.
///
/// The operands and the result are `[batch, heads, rows, width]`. The keys and values may have
/// fewer heads, each of which serves neighbouring heads of the queries. The bias broadcasts to
/// `[batch, heads, queries, keys]`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Attention {
    /// The factor on the products.
    pub scale: f32,
    /// Whether a query whose weights are NaN gets zeros, as one does that may see no key.
    #[serde(default, skip_serializing_if = "is_default")]
    pub nan_as_zero: bool,
    /// For `q`, `k`, `v` and the result, whether it is `[batch, rows, heads, width]` instead.
    #[serde(default, skip_serializing_if = "is_default")]
    pub inner_heads: [bool; 4],
}

impl Attention {
    /// `[batch, heads, rows, width]` from the shape of operand `n`, where the result is number 3,
    /// or the other way round.
    pub fn reordered(&self, n: usize, dims: &[usize]) -> Option<[usize; 4]> {
        let mut dims: [usize; 4] = dims.try_into().ok()?;
        if self.inner_heads[n] {
            dims.swap(1, 2);
        }
        Some(dims)
    }

    pub(super) fn infer(&self, inputs: Operands<'_>) -> Result<Shape> {
        let [q, k, v] = [0, 1, 2].map(|n| inputs.shape(n));
        let result = self.result([q, k, v]);
        let Some((scores, y)) = result else {
            return Err(crate::Error::Invalid(format!(
                "the queries {q}, keys {k} and values {v} do not suit each other"
            )));
        };
        if let Some(bias) = inputs.get(3) {
            let scores = Shape::new(scores)?;
            let bias = &bias.ty.shape;
            ensure!(
                bias.broadcast(&scores)? == scores,
                "the bias {bias} does not suit the scores {scores}"
            );
        }
        Shape::new(y)
    }

    /// The shapes of the scores and of the result.
    fn result(&self, [q, k, v]: [&Shape; 3]) -> Option<([usize; 4], [usize; 4])> {
        let [batch, heads, queries, width] = self.reordered(0, q)?;
        let k @ [_, shared, keys, _] = self.reordered(1, k)?;
        let v @ [.., value_width] = self.reordered(2, v)?;
        let fits = k == [batch, shared, keys, width]
            && v[..3] == k[..3]
            && shared > 0
            && heads.is_multiple_of(shared);
        let y = self.reordered(3, &[batch, heads, queries, value_width])?;
        fits.then_some(([batch, heads, queries, keys], y))
    }
}
