//! Functions of one element.

use neurun_kernels::{
    DoubleUnary, FloatLstm, FloatLstmOperands, FloatUnary, Function, Lookup, TableOperands,
    UnaryOperands,
};
use nncc_core::op::{BinaryKind, Clamp, Unary};
use nncc_core::{DType, Op};

use super::tensor::no_kernel;
use super::{HostTensor, Result, Selector};

/// The kernels' name for a function of real numbers.
pub(crate) fn function(unary: Unary) -> Option<Function> {
    macro_rules! alike {
        ($($name:ident)*) => {
            match unary {
                Unary::Not => return None,
                Unary::Clamp(Clamp { min, max }) => Function::Clamp { min, max },
                Unary::HardSigmoid { slope, offset } => Function::HardSigmoid { slope, offset },
                Unary::LeakyRelu { slope } => Function::LeakyRelu { slope },
                Unary::Elu { alpha } => Function::Elu { alpha },
                $(Unary::$name => Function::$name,)*
            }
        };
    }
    Some(alike!(
        HardSwish Sigmoid Swish Mish Softplus Gelu GeluTanh Round Floor Ceil Abs Neg Sign Square Sqrt Rsqrt Reciprocal
        Exp Expm1 Log Log1p Erf Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh Acosh Atanh
    ))
}

impl Selector<'_> {
    pub(super) fn unary(&mut self, unary: Unary, x: &HostTensor, y: &HostTensor) -> Result {
        if x.ty != y.ty || x.ty.quant.is_some() {
            return no_kernel(&[x, y]);
        }
        match (function(unary), x.dtype()) {
            (Some(function), DType::F32)
                if function.needs_doubles() && self.target().is_microcontroller() =>
            {
                self.through(DType::F64, &Op::Unary(unary), std::slice::from_ref(x), y)?
            }
            (Some(function), DType::F32) => self.float_function(function, x, y)?,
            (Some(function), DType::F64) => {
                _ = self.push(DoubleUnary { function }, UnaryOperands { x, y })?
            }
            (Some(_), DType::F16) => {
                self.through(DType::F32, &Op::Unary(unary), std::slice::from_ref(x), y)?
            }
            (None, DType::F16 | DType::F32 | DType::F64) => return no_kernel(&[x]),
            _ => self.whole_unary(unary, x, y)?,
        }
        Ok(())
    }

    pub(super) fn float_function(
        &mut self,
        function: Function,
        x: &HostTensor,
        y: &HostTensor,
    ) -> Result {
        let [pixels, channels] = x.pixels_and_channels();
        let kernel = FloatUnary {
            pixels,
            channels,
            tasks: self.vector_tasks(x.count(), 6),
            function,
        };
        self.push(kernel, UnaryOperands { x, y }).map(drop)
    }

    fn whole_unary(&mut self, unary: Unary, x: &HostTensor, y: &HostTensor) -> Result {
        let number = |value: f64| HostTensor::number(x.dtype(), value);
        let unsigned = matches!(
            x.dtype(),
            DType::Bool | DType::U8 | DType::U16 | DType::U32 | DType::U64
        );
        let (kind, a, b) = match unary {
            Unary::Round | Unary::Floor | Unary::Ceil => return self.fill(x, y),
            Unary::Abs if unsigned => return self.fill(x, y),
            Unary::Abs => (
                BinaryKind::Max,
                x.clone(),
                self.apply(&Op::Unary(Unary::Neg), std::slice::from_ref(x), x.dtype())?,
            ),
            Unary::Neg => (BinaryKind::Sub, number(0.0)?, x.clone()),
            Unary::Not => (
                BinaryKind::Xor,
                x.clone(),
                number(if unsigned { f64::INFINITY } else { -1.0 })?,
            ),
            Unary::Square => (BinaryKind::Mul, x.clone(), x.clone()),
            Unary::Sign => {
                return self.whole_unary(
                    Unary::Clamp(Clamp {
                        min: -1.0,
                        max: 1.0,
                    }),
                    x,
                    y,
                );
            }
            Unary::Clamp(Clamp { min, max }) => (
                BinaryKind::Min,
                self.combined(BinaryKind::Max, x, &number(min.into())?)?,
                number(max.into())?,
            ),
            _ => return self.through(DType::F64, &Op::Unary(unary), std::slice::from_ref(x), y),
        };
        self.binary(kind.into(), &a, &b, y)
    }

    /// The functions of all gates of an LSTM, and what joins them.
    pub(crate) fn float_lstm(
        &mut self,
        kernel: FloatLstm,
        inputs: &[HostTensor],
        outputs: &[HostTensor],
    ) -> Result {
        let tasks = self.vector_tasks(inputs[0].count(), 10).min(kernel.rows);
        self.push(
            FloatLstm { tasks, ..kernel },
            FloatLstmOperands {
                gates: &inputs[0],
                cell: &inputs[1],
                hidden: &outputs[0],
                next_cell: &outputs[1],
            },
        )
        .map(drop)
    }

    /// Maps each byte of `x` through a table.
    pub(crate) fn look_up(&mut self, table: &[u8; 256], x: &HostTensor, y: &HostTensor) -> Result {
        let [pixels, channels] = x.pixels_and_channels();
        let kernel = Lookup {
            pixels,
            channels,
            tasks: self.vector_tasks(x.count(), 4),
        };
        self.push(
            kernel,
            TableOperands {
                x,
                table: &HostTensor::table(table)?,
                y,
            },
        )?;
        Ok(())
    }
}
