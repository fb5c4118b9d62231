//! The operators, and the rule by which each finds its output shapes.
//!
//! - Optional inputs come last, so they are left out by giving fewer.
//! - A parameter that a model may compute, such as a reshape's target, is an input: an integer
//!   tensor of any width. Its value must be known before the shape is, or inference answers
//!   [`crate::Error::NeedsValue`].
//! - Axes may count from the end, so that an importer need not know a rank.
//! - The types and quantisation of outputs are declared by whoever builds the graph, not inferred.

mod attention;
mod blockwise;
mod custom;
mod elementwise;
mod index;
mod linear;
mod lstm;
mod movement;
mod operand;
mod partial;
mod positions;
mod quantize;
mod rank;
mod reduce;
mod resize;
mod signal;
mod text;
mod transposed;
mod window;

pub use attention::Attention;
pub use blockwise::BlockwiseMatMul;
pub use custom::{Attribute, Attributes, Custom, Definition};
pub use elementwise::{Binary, BinaryKind, Clamp, Rounding, Unary};
pub use index::{Indexing, Scatter};
pub use linear::{Conv, MatMul};
pub use lstm::{LstmCell, LstmGate};
pub use movement::{PadMode, Reshape};
pub use operand::Operand;
pub use partial::PartialOperand;
pub use positions::ResizeLine;
pub use quantize::DynamicQuantize;
pub use rank::{Suppress, TopK};
pub use reduce::{Cumulate, Normalize, Reduce, ReduceKind, Softmax};
pub use resize::{Coordinates, Interpolation, Resize, ResizeAxis, Sizing};
use serde::{Deserialize, Serialize};
pub use signal::{Signal, SpectralSubtraction};
pub use transposed::ConvTranspose;
pub use window::{FeatureLayout, Padding, Pool, PoolKind, Window, WindowAxis};

use self::operand::Operands;
use crate::error::ensure;
use crate::{Result, Shape, View};

/// What an instruction or operation computes. It prints and parses as [RON](https://docs.rs/ron).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub enum Op {
    /// `(x, filter, [bias], [zero point])`
    Conv(Conv),
    /// `(x, filter, [bias], [sizes])`
    ConvTranspose(ConvTranspose),
    /// `(a, b, [bias], [zero point])`
    MatMul(MatMul),
    /// `(x, codes, scales, [zero points], [bias])`
    BlockwiseMatMul(BlockwiseMatMul),
    /// `(q, k, v, factor, [bias])`
    Attention(Attention),
    /// `(x)`
    Pool(Pool),
    /// `(x, sizes, [region])`
    Resize(Resize),
    /// `(x)`
    Unary(Unary),
    /// `(a, b)`, broadcast against each other.
    Binary(Binary),
    /// `(x, scale, shift)`: `x * scale + shift`, where both have one element per index of this
    /// axis.
    Affine(i64),
    /// `(condition, a, b)`, broadcast against each other: `a` where the condition holds, else `b`.
    Select,
    /// `(x)`: the same bits as another element type of the same size.
    Bitcast,
    /// `(x) -> (integers, scale, zero point)`
    DynamicQuantize(DynamicQuantize),
    /// `(x)`: the stored values as the output's element type, whatever their quantisation.
    Cast,
    /// `(x)`: the same real numbers in the output's quantisation. Either side may be float.
    Requantize(Rounding),
    /// `(x, [axes])`: without `axes`, over all of them.
    Reduce(Reduce),
    /// `(x)`
    Softmax(Softmax),
    /// `(x, axis)`
    Cumulate(Cumulate),
    /// `(x, [scale], [bias])`
    Normalize(Normalize),
    /// `(input sums, recurrent sums, cell, [peepholes], [norm weights], [norm biases]) -> (hidden,
    /// cell)`
    LstmCell(LstmCell),
    /// `(x, k) -> (values, indices)`
    TopK(TopK),
    /// `(boxes, scores, limit, overlap, threshold)`
    Suppress(Suppress),
    /// `(x) -> (coordinates, count)`: where the booleans `x` hold. The coordinates are int64
    /// `[axes, elements]`, of which the first `count` columns are those places in order, and the
    /// rest zeros.
    NonZero,
    /// `(x)`: the discrete Fourier transform of each `[length, 1 or 2]`, as `[length, 2]`. The last
    /// axis has the real and the imaginary part. Neither direction is scaled.
    #[allow(missing_docs)]
    Fourier { inverse: bool },
    /// A stage of an audio front end in fixed point, which says what its operands are.
    Signal(Signal),
    /// `(x, indices)`
    Gather(Indexing),
    /// `(x, indices, updates)`
    Scatter(Scatter),
    /// `(start, limit, step)`: the numbers from the start on that are short of the limit.
    Range,
    /// `(draw, lengths)`: f32 from 0 to below 1 in that shape. They look random, and depend only on
    /// the seed, on `draw`, which is one int64, and on their position.
    #[allow(missing_docs)]
    Random { seed: u64 },
    /// `(x, lengths)`: `x` broadcast against a tensor of that shape.
    Broadcast,
    /// `(x, repeats)`: `x` repeated along each axis.
    Tile,
    /// `(parts...)`, joined along this axis. uint8 parts are brought to the output's quantisation.
    Concat(i64),
    /// `(old, new, starts, [length])`: `length` indices along this axis, which is not the first. Each
    /// item of the first axis has those of `old` before its int64 start, and from there on those of
    /// `new`. The rest are zeros. Without a length it is as long as `old` and `new` together, and
    /// the zeros come first.
    Splice(i64),
    /// `(x, amounts, [value])`: `amounts` holds a pair, before and after, for each axis; a negative
    /// amount crops first. The value is a real zero unless given.
    Pad(PadMode),
    /// `(x, ...)`: the same elements under another shape.
    Reshape(Reshape),
    /// `(x, [order])`: output axis `n` is input axis `order[n]`. Without `order` the axes are
    /// reversed.
    Transpose,
    /// `(x, starts, ends, [steps], [axes])`, with Python's rules for negative and overshooting
    /// bounds. Without `axes` it applies to the first ones.
    Slice,
    /// `(x, [sizes])`: part `index` of `count` along `axis`. Without `sizes` all but the last are
    /// equal.
    #[allow(missing_docs)]
    Part {
        axis: i64,
        index: usize,
        count: usize,
    },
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
            Self::ConvTranspose(conv) => conv.infer(inputs)?,
            Self::BlockwiseMatMul(product) => product.infer(inputs)?,
            Self::Attention(attention) => attention.infer(inputs)?,
            Self::Random { .. } => {
                ensure!(
                    inputs.shape(0).count() == 1,
                    "expected one number of a draw"
                );
                Shape::from_signed(&inputs.integers(1)?)?
            }
            Self::Affine(axis) => {
                let x = inputs.shape(0);
                let counts = [1, 2].map(|n| inputs.shape(n).count());
                ensure!(
                    counts == [x[x.axis(*axis)?]; 2],
                    "{counts:?} factors do not suit axis {axis} of {x}"
                );
                x.clone()
            }
            Self::Select => inputs
                .shape(0)
                .broadcast(inputs.shape(1))?
                .broadcast(inputs.shape(2))?,
            Self::DynamicQuantize(rule) => return rule.infer(inputs),
            Self::Cumulate(_) => inputs
                .shape(0)
                .axis(inputs.integer(1)?)
                .map(|_| inputs.shape(0).clone())?,
            Self::Normalize(normalize) => normalize.infer(inputs)?,
            Self::LstmCell(cell) => return cell.infer(inputs),
            Self::TopK(top) => return top.infer(inputs),
            Self::Suppress(suppress) => suppress.infer(inputs)?,
            Self::NonZero => {
                let x = inputs.shape(0);
                return Ok(vec![Shape::new([x.rank(), x.count()])?, Shape::default()]);
            }
            Self::Fourier { .. } => {
                let x = inputs.shape(0);
                ensure!(
                    matches!(x.dims(), [.., _, 1 | 2]),
                    "expected real or complex signals, found {x}"
                );
                Shape::new([&x[..x.rank() - 1], &[2]].concat())?
            }
            Self::Signal(stage) => return stage.infer(inputs),
            Self::Gather(indexing) => indexing.picked(inputs.shape(0), inputs.shape(1))?,
            Self::Scatter(scatter) => scatter.infer(inputs)?,
            Self::Range => movement::range(inputs)?,
            Self::Tile => movement::tile(inputs)?,
            Self::Pool(pool) => pool.infer(inputs.shape(0))?,
            Self::Resize(resize) => resize.infer(inputs)?,
            Self::Unary(_) | Self::Cast | Self::Bitcast | Self::Requantize(_) => {
                inputs.shape(0).clone()
            }
            Self::Binary(_) => inputs.shape(0).broadcast(inputs.shape(1))?,
            Self::Reduce(reduce) => reduce.infer(inputs)?,
            Self::Softmax(softmax) => inputs
                .shape(0)
                .axis(softmax.axis)
                .map(|_| inputs.shape(0).clone())?,
            Self::Concat(axis) => movement::concat(inputs, *axis)?,
            Self::Splice(axis) => attention::splice(inputs, *axis)?,
            Self::Pad(mode) => mode.infer(inputs)?,
            Self::Reshape(reshape) => reshape.infer(inputs)?,
            Self::View(view) => {
                view.check(inputs.shape(0).count())?;
                Shape::new(&view.dims)?
            }
            Self::Transpose | Self::Slice | Self::Part { .. } | Self::Broadcast => {
                Shape::new(self.view(&inputs)?.expect("these operators are views").dims)?
            }
            Self::Shape => Shape::new([inputs.shape(0).rank()])?,
            Self::Custom(custom) => return custom.infer(&inputs),
        };
        Ok(vec![shape])
    }

    /// For an operator that only picks elements of its first input: which ones, in the output's
    /// order.
    pub fn view(&self, inputs: &[Operand<'_>]) -> Result<Option<View>> {
        let inputs = Operands::counted(inputs, self.arity())?;
        Ok(Some(match self {
            Self::Reshape(reshape) => View::dense(&reshape.infer(inputs)?),
            Self::Transpose => movement::transpose(inputs)?,
            Self::Broadcast => movement::broadcast(inputs)?,
            Self::Slice => movement::slice(inputs)?,
            Self::Part { axis, index, count } => movement::part(inputs, *axis, *index, *count)?,
            Self::View(view) => view.check(inputs.shape(0).count()).map(|()| view.clone())?,
            _ => return Ok(None),
        }))
    }

    /// Whether input `n` is a parameter: one whose value, and not only its shape, planning must
    /// know.
    pub fn is_parameter(&self, n: usize) -> bool {
        match self {
            Self::Pad(_) | Self::Cumulate(_) | Self::TopK(_) | Self::Broadcast | Self::Tile => {
                n == 1
            }
            Self::Random { .. } => n == 1,
            Self::Suppress(_) => n == 2,
            Self::ConvTranspose(_) | Self::Attention(_) | Self::Splice(_) => n == 3,
            Self::Range => true,
            Self::Resize(_) | Self::Reduce(_) | Self::Reshape(_) => n > 0,
            Self::Transpose | Self::Slice | Self::Part { .. } => n > 0,
            _ => false,
        }
    }

    /// The clamp that the operator applies to its result, if it has a place for one.
    pub fn clamp_mut(&mut self) -> Option<&mut Clamp> {
        match self {
            Self::Conv(Conv { clamp, .. })
            | Self::ConvTranspose(ConvTranspose {
                conv: Conv { clamp, .. },
                ..
            })
            | Self::MatMul(MatMul { clamp, .. })
            | Self::Pool(Pool { clamp, .. })
            | Self::Binary(Binary { clamp, .. }) => Some(clamp),
            _ => None,
        }
    }

    /// Checks the numbers of inputs and outputs, which needs no shapes.
    pub fn check_counts(&self, inputs: usize, outputs: usize) -> Result<()> {
        let expected = match self {
            Self::Custom(_) => outputs,
            Self::DynamicQuantize(_) => 3,
            Self::Signal(stage) => stage.outputs(),
            Self::LstmCell(_) | Self::TopK(_) | Self::NonZero => 2,
            _ => 1,
        };
        operand::check_count(inputs, self.arity())?;
        ensure!(
            outputs == expected,
            "expected {expected} outputs, found {outputs}"
        );
        Ok(())
    }

    /// The least and the most inputs.
    fn arity(&self) -> (usize, usize) {
        match self {
            Self::Pool(_) | Self::Unary(_) | Self::Cast | Self::Requantize(_) => (1, 1),
            Self::Softmax(_)
            | Self::View(_)
            | Self::Shape
            | Self::Bitcast
            | Self::DynamicQuantize(_) => (1, 1),
            Self::NonZero | Self::Fourier { .. } => (1, 1),
            Self::Normalize(_) => (1, 3),
            Self::Reduce(_) | Self::Transpose | Self::Part { .. } => (1, 2),
            Self::Binary(_) | Self::Random { .. } => (2, 2),
            Self::BlockwiseMatMul(_) => (3, 5),
            Self::Attention(_) => (4, 5),
            Self::Splice(_) => (3, 4),
            Self::Cumulate(_) | Self::TopK(_) | Self::Gather(_) | Self::Broadcast | Self::Tile => {
                (2, 2)
            }
            Self::Pad(_) | Self::Resize(_) => (2, 3),
            Self::Conv(_) | Self::ConvTranspose(_) | Self::MatMul(_) => (2, 4),
            Self::Affine(_) | Self::Select | Self::Scatter(_) | Self::Range => (3, 3),
            Self::LstmCell(_) => (3, 6),
            Self::Suppress(_) => (5, 5),
            Self::Slice => (3, 5),
            Self::Reshape(reshape) => reshape.arity(),
            Self::Signal(stage) => (stage.inputs(), stage.inputs()),
            Self::Concat(_) => (1, usize::MAX),
            Self::Custom(_) => (0, usize::MAX),
        }
    }
}

/// Lets the text form leave out a field that has its default value.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
