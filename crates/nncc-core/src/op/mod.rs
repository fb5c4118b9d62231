//! The operators, and the rule by which each finds its output shapes.
//!
//! - Optional inputs come last, so they are left out by giving fewer.
//! - A parameter that a model may compute, such as a reshape's target, is an input: an integer tensor of any
//!   width. Its value must be known before the shape is, or inference answers [`crate::Error::NeedsValue`].
//! - Axes may count from the end, so that an importer need not know a rank.
//! - The types and quantisation of outputs are declared by whoever builds the graph, not inferred.

mod custom;
mod elementwise;
mod linear;
mod movement;
mod operand;
mod reduce;
mod resize;
mod text;
mod window;

pub use custom::{Attribute, Custom};
pub use elementwise::{Binary, BinaryKind, Clamp, Rounding, Unary};
pub use linear::{Conv, MatMul};
pub use movement::{PadMode, Reshape};
pub use operand::Operand;
pub use reduce::{Reduce, ReduceKind, Softmax};
pub use resize::{Coordinates, Interpolation, Resize};
use serde::{Deserialize, Serialize};
pub use window::{FeatureLayout, Padding, Pool, PoolKind, Window, WindowAxis};

use self::operand::Operands;
use crate::{Result, Shape, View};

/// What an instruction or operation computes. It prints and parses as [RON](https://docs.rs/ron).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub enum Op {
    /// `(x, filter, [bias])`
    Conv(Conv),
    /// `(a, b, [bias])`
    MatMul(MatMul),
    /// `(x)`
    Pool(Pool),
    /// `(x, sizes)`
    Resize(Resize),
    /// `(x)`
    Unary(Unary),
    /// `(a, b)`, broadcast against each other.
    Binary(Binary),
    /// `(x)`: the stored values as the output's element type, whatever their quantisation.
    Cast,
    /// `(x)`: the same real numbers in the output's quantisation. Either side may be float.
    Requantize(Rounding),
    /// `(x, [axes])`: without `axes`, over all of them.
    Reduce(Reduce),
    /// `(x)`
    Softmax(Softmax),
    /// `(parts...)`, joined along this axis.
    Concat(i64),
    /// `(x, amounts, [value])`: `amounts` holds a pair, before and after, for each axis; a negative amount
    /// crops. The value is a real zero unless given.
    Pad(PadMode),
    /// `(x, ...)`: the same elements under another shape.
    Reshape(Reshape),
    /// `(x, [order])`: output axis `n` is input axis `order[n]`. Without `order` the axes are reversed.
    Transpose,
    /// `(x, starts, ends, [steps], [axes])`, with Python's rules for negative and overshooting bounds.
    /// Without `axes` it applies to the first ones.
    Slice,
    /// `(x, [sizes])`: part `index` of `count` along `axis`. Without `sizes` all but the last are equal.
    #[allow(missing_docs)]
    Part { axis: i64, index: usize, count: usize },
    /// `(x)`: the elements that the view picks from the flattened input.
    View(View),
    /// `(x)`: the length of each axis.
    Shape,
    /// Opaque to passes; it runs on whichever backend claims it.
    Custom(Custom),
}

impl Op {
    /// Checks the inputs' count and shapes, and gives the shape of each output.
    pub fn infer(&self, inputs: &[Operand<'_>]) -> Result<Vec<Shape>> {
        let inputs = Operands::counted(inputs, self.arity())?;
        let shape = match self {
            Self::Conv(conv) => conv.infer(inputs)?,
            Self::MatMul(matmul) => matmul.infer(inputs)?,
            Self::Pool(pool) => pool.infer(inputs.shape(0))?,
            Self::Resize(resize) => resize.infer(inputs)?,
            Self::Unary(_) | Self::Cast | Self::Requantize(_) => inputs.shape(0).clone(),
            Self::Binary(_) => inputs.shape(0).broadcast(inputs.shape(1))?,
            Self::Reduce(reduce) => reduce.infer(inputs)?,
            Self::Softmax(softmax) => inputs.shape(0).axis(softmax.axis).map(|_| inputs.shape(0).clone())?,
            Self::Concat(axis) => movement::concat(inputs, *axis)?,
            Self::Pad(mode) => mode.infer(inputs)?,
            Self::Reshape(reshape) => reshape.infer(inputs)?,
            Self::Transpose | Self::Slice | Self::Part { .. } | Self::View(_) => {
                Shape::new(self.view(&inputs)?.expect("these operators are views").dims)?
            }
            Self::Shape => Shape::new([inputs.shape(0).rank()])?,
            Self::Custom(custom) => return custom.infer(),
        };
        Ok(vec![shape])
    }

    /// For an operator that only picks elements of its first input: which ones, in the output's order.
    pub fn view(&self, inputs: &[Operand<'_>]) -> Result<Option<View>> {
        let inputs = Operands::counted(inputs, self.arity())?;
        Ok(Some(match self {
            Self::Reshape(reshape) => View::dense(&reshape.infer(inputs)?),
            Self::Transpose => movement::transpose(inputs)?,
            Self::Slice => movement::slice(inputs)?,
            Self::Part { axis, index, count } => movement::part(inputs, *axis, *index, *count)?,
            Self::View(view) => view.check(inputs.shape(0).count()).map(|()| view.clone())?,
            _ => return Ok(None),
        }))
    }

    /// Whether input `n` is a parameter: one whose value, and not only its shape, planning must know.
    pub fn is_parameter(&self, n: usize) -> bool {
        match self {
            Self::Pad(_) => n == 1,
            Self::Resize(_) | Self::Reduce(_) | Self::Reshape(_) => n > 0,
            Self::Transpose | Self::Slice | Self::Part { .. } => n > 0,
            _ => false,
        }
    }

    /// The clamp that the operator applies to its result, if it has a place for one.
    pub fn clamp_mut(&mut self) -> Option<&mut Clamp> {
        match self {
            Self::Conv(Conv { clamp, .. })
            | Self::MatMul(MatMul { clamp, .. })
            | Self::Pool(Pool { clamp, .. })
            | Self::Binary(Binary { clamp, .. }) => Some(clamp),
            _ => None,
        }
    }

    /// The least and the most inputs.
    fn arity(&self) -> (usize, usize) {
        match self {
            Self::Pool(_) | Self::Unary(_) | Self::Cast | Self::Requantize(_) => (1, 1),
            Self::Softmax(_) | Self::View(_) | Self::Shape => (1, 1),
            Self::Reduce(_) | Self::Transpose | Self::Part { .. } => (1, 2),
            Self::Binary(_) | Self::Resize(_) => (2, 2),
            Self::Conv(_) | Self::MatMul(_) | Self::Pad(_) => (2, 3),
            Self::Slice => (3, 5),
            Self::Reshape(reshape) => reshape.arity(),
            Self::Concat(_) => (1, usize::MAX),
            Self::Custom(_) => (0, usize::MAX),
        }
    }
}

/// Lets the text form leave out a field that has its default value.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
