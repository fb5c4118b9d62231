//! Turns an operation into calls of kernels. Each module here has the rules for one family of
//! operators.
//!
//! A rule may be written in terms of other operators, through [`Selector::apply`]. Whatever it does
//! to weights goes inside [`Selector::ahead`], which does the work once if they are constant.

mod attention;
mod binary;
mod convert;
mod fixed_point;
mod formula;
mod fourier;
mod fused_sum;
mod index;
mod linear;
mod lookup;
mod micro;
mod movement;
mod nest;
mod normalize;
mod operands;
mod pool;
mod quant;
mod rank;
mod reduce;
mod resize;
mod selector;
mod signal;
mod softmax;
mod sum;
mod tensor;
mod unary;
mod viewed;

use neurun_core::Cause;
use neurun_kernels::{Random, UnaryOperands};
use nncc_core::{DType, Op};

pub(crate) use self::attention::{SplicedCache, splice_shape};
pub(crate) use self::formula::{FormulaBuilder, Term, has_formulas};
pub(crate) use self::linear::{CACHED_BYTES, Epilogue, FusedEpilogue, panel_vectors};
pub(crate) use self::micro::Total;
pub(crate) use self::selector::Selector;
pub(crate) use self::tensor::HostTensor;
pub(crate) use self::viewed::Viewed;

type Result<T = (), E = Cause> = std::result::Result<T, E>;

impl Selector<'_> {
    /// Appends the calls that compute `outputs`. The shapes have been checked.
    pub(crate) fn select(
        &mut self,
        op: &Op,
        inputs: &[HostTensor],
        outputs: &[HostTensor],
    ) -> Result {
        if let Op::Custom(_) = op {
            decline!("the CPU has no kernel for a custom operator");
        }
        let quantised = inputs
            .iter()
            .chain(outputs)
            .any(|value| value.ty.quant.is_some());
        if outputs.iter().all(HostTensor::is_empty)
            || quantised && self.fixed_point(op, inputs, outputs)?
        {
            return Ok(());
        }
        let x = &inputs[0];
        let y = &outputs[0];
        match op {
            Op::Conv(conv) => self.linear(op, inputs, y, Epilogue::clamp(conv.clamp)),
            Op::ConvTranspose(transpose) => self.conv_transpose(transpose, inputs, y),
            Op::MatMul(product) => self.linear(op, inputs, y, Epilogue::clamp(product.clamp)),
            Op::BlockwiseMatMul(_) => self.linear(op, inputs, y, Epilogue::default()),
            Op::Attention(attention) => self.attention(*attention, inputs, y),
            Op::Splice(axis) => self.splice(*axis, inputs, y),
            Op::Random { .. } if (x.dtype(), y.dtype()) != (DType::I64, DType::F32) => {
                tensor::no_kernel(&[x, y])
            }
            &Op::Random { seed } => self.push(Random { seed }, UnaryOperands { x, y }).map(drop),
            Op::Pool(pool) => self.pool(pool, x, y),
            Op::Resize(resize) => self.resize(resize, inputs, y),
            Op::Unary(function) => self.unary(*function, x, y),
            Op::Binary(binary) => self.binary(*binary, x, &inputs[1], y),
            Op::Affine(axis) => self.affine(*axis, inputs, y),
            Op::Select => self.choose(inputs, y),
            Op::Bitcast => self.bitcast(x, y),
            Op::Cast => self.cast(x, y),
            Op::DynamicQuantize(rule) => self.dynamic_quantize(*rule, x, outputs),
            Op::Requantize(rounding) => self.requantize(*rounding, x, y),
            Op::Reduce(_)
                if self.target().is_microcontroller()
                    && let Some(total) = Total::of(op, inputs, y) =>
            {
                self.total(&total, y)
            }
            Op::Reduce(reduce) => self.reduce(reduce, inputs, y),
            Op::Softmax(softmax) => self.softmax(softmax, x, y),
            Op::Cumulate(cumulate) => self.cumulate(*cumulate, inputs, y),
            Op::Normalize(normalize) => self.normalize(normalize, inputs, y),
            Op::TopK(top) => self.top(*top, x, y, &outputs[1]),
            Op::Suppress(suppress) => self.suppress(*suppress, inputs, y),
            Op::NonZero => self.non_zero(x, y, &outputs[1]),
            &Op::Fourier { inverse } => self.fourier(inverse, x, y),
            &Op::Signal(stage) => self.signal(stage, inputs, outputs),
            Op::Gather(indexing) => self.gather(*indexing, x, &inputs[1], y),
            Op::Scatter(scatter) => self.scatter(*scatter, inputs, y),
            Op::Range => self.range(inputs, y),
            Op::Tile => self.repeat(x, y),
            Op::Concat(axis) => self.concat(*axis, inputs, y),
            Op::Pad(mode) => self.pad(*mode, inputs, y),
            Op::Reshape(_)
            | Op::Transpose
            | Op::Slice
            | Op::Part { .. }
            | Op::Broadcast
            | Op::View(_) => {
                let view = op
                    .view(&HostTensor::operands(inputs))?
                    .expect("these operators are views");
                self.copy_view(x, &view, y)
            }
            Op::Shape => self.shape(x, y),
            Op::LstmCell(_) => decline!("its cell and output must be quantised"),
            Op::Custom(_) => unreachable!("declined above"),
        }
    }
}
