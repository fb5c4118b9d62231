//! Turns an operation into calls of kernels. Each module here has the rules for one family of operators.
//!
//! A rule may be written in terms of other operators, through [`Selector::apply`]. Whatever it does to weights
//! goes inside [`Selector::ahead`], which does the work once if they are constant.

mod conv;
mod convert;
mod elementwise;
mod lookup;
mod matmul;
mod movement;
mod nest;
mod pool;
mod positions;
mod quant;
mod reduce;
mod resize;
mod selector;
mod softmax;
mod tiling;
mod value;

use neurun_core::Cause;
use nncc_core::Op;

pub(crate) use self::conv::Epilogue;
pub(crate) use self::selector::Selector;
pub(crate) use self::value::Value;

type Result<T = (), E = Cause> = std::result::Result<T, E>;

impl Selector<'_> {
    /// Appends the calls that compute `outputs`. The shapes have been checked.
    pub(crate) fn select(&mut self, op: &Op, inputs: &[Value], outputs: &[Value]) -> Result {
        if let Op::Custom(_) = op {
            decline!("the CPU has no kernel for a custom operator");
        }
        if outputs.iter().all(Value::is_empty) {
            return Ok(());
        }
        let (x, y) = (&inputs[0], &outputs[0]);
        match op {
            Op::Conv(conv) => self.linear(op, inputs, y, Epilogue::clamp(conv.clamp)),
            Op::MatMul(product) => self.linear(op, inputs, y, Epilogue::clamp(product.clamp)),
            Op::Pool(pool) => self.pool(pool, x, y),
            Op::Resize(resize) => self.resize(resize, inputs, y),
            Op::Unary(function) => self.unary(*function, x, y),
            Op::Binary(binary) => self.binary(*binary, x, &inputs[1], y),
            Op::Cast => self.cast(x, y),
            Op::Requantize(rounding) => self.requantize(*rounding, x, y),
            Op::Reduce(reduce)
                if matches!(
                    reduce.kind,
                    nncc_core::op::ReduceKind::Sum | nncc_core::op::ReduceKind::Mean
                ) =>
            {
                self.reduce(reduce, inputs, y)
            }
            Op::Softmax(softmax) => self.softmax(softmax, x, y),
            Op::Concat(axis) => self.concat(*axis, inputs, y),
            Op::Pad(nncc_core::op::PadMode::Constant) => self.pad(inputs, y),
            Op::Reshape(_) | Op::Transpose | Op::Slice | Op::Part { .. } | Op::View(_) => {
                let view = op.view(&Value::operands(inputs))?.expect("these operators are views");
                self.copy_view(x, &view, y)
            }
            Op::Shape => self.shape(x, y),
            _ => decline!("there is no kernel for it"),
        }
    }
}
