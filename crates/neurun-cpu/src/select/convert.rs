//! Changes of element type and of quantisation.

use neurun_kernels::{
    Calibration, Cast, Dequantize, DynamicQuantize, DynamicQuantizeOperands, Int32Cast, Number,
    Quantize, UnaryOperands,
};
use nncc_core::op::{self, BinaryKind, Clamp, Rounding, Unary};
use nncc_core::{DType, Op, Quant, Shape, TensorType, View};

use super::tensor::no_kernel;
use super::{HostTensor, Result, Selector, lookup};
use crate::cache::Recipe;

pub(super) fn number(dtype: DType) -> Number {
    match dtype {
        DType::Bool => Number::Bool,
        DType::I8 => Number::I8,
        DType::U8 => Number::U8,
        DType::I16 => Number::I16,
        DType::U16 => Number::U16,
        DType::I32 => Number::I32,
        DType::U32 => Number::U32,
        DType::I64 => Number::I64,
        DType::U64 => Number::U64,
        DType::F16 => Number::F16,
        DType::F32 => Number::F32,
        DType::F64 => Number::F64,
    }
}

/// The type in which scalar kernels work on `dtype`.
pub(super) fn widened(dtype: DType) -> DType {
    match dtype {
        DType::I8 | DType::I16 | DType::U16 => DType::I32,
        DType::U32 => DType::I64,
        DType::F16 => DType::F32,
        wide => wide,
    }
}

impl Selector<'_> {
    /// Computes `op` on the stored values of `inputs` as `dtype`, and converts the result.
    pub(super) fn through(
        &mut self,
        dtype: DType,
        op: &Op,
        inputs: &[HostTensor],
        y: &HostTensor,
    ) -> Result {
        let convert = |(n, x): (usize, &HostTensor)| {
            if op.is_parameter(n) {
                Ok(x.clone())
            } else {
                self.converted(x, dtype)
            }
        };
        let inputs = inputs
            .iter()
            .enumerate()
            .map(convert)
            .collect::<Result<Vec<_>>>()?;
        self.written_as(dtype, y, |selector, y| {
            selector.select(op, &inputs, std::slice::from_ref(y))
        })
    }

    /// Lets `write` compute the stored values of `y` as `dtype`.
    pub(super) fn written_as(
        &mut self,
        dtype: DType,
        y: &HostTensor,
        write: impl FnOnce(&mut Self, &HostTensor) -> Result,
    ) -> Result {
        if y.dtype() == dtype {
            return write(self, &y.stored()?);
        }
        let wide = self.temporary(TensorType::new(dtype, y.shape().clone()));
        write(self, &wide)?;
        self.cast(&wide, y)
    }

    pub(super) fn bitcast(&mut self, x: &HostTensor, y: &HostTensor) -> Result {
        if x.dtype().size() != y.dtype().size() {
            return no_kernel(&[x, y]);
        }
        // A boolean must be 0 or 1.
        let all = View::dense(y.shape());
        if y.dtype() == DType::Bool {
            self.cast(x, y)
        } else {
            self.copy_bits((x, &all), (y, &all))
        }
    }

    pub(super) fn dynamic_quantize(
        &mut self,
        rule: op::DynamicQuantize,
        x: &HostTensor,
        outputs: &[HostTensor],
    ) -> Result {
        let (calibration, bytes) = match rule {
            op::DynamicQuantize::Whole => (Calibration::Unsigned, DType::U8),
            op::DynamicQuantize::SymmetricRows => (Calibration::Symmetric, DType::I8),
            op::DynamicQuantize::AsymmetricRows => (Calibration::Asymmetric, DType::I8),
        };
        let all = [x, &outputs[0], &outputs[1], &outputs[2]];
        if all.map(HostTensor::dtype) != [DType::F32, bytes, DType::F32, bytes] {
            return no_kernel(&all);
        }
        let rows = outputs[1].count();
        let kernel = DynamicQuantize {
            rows,
            len: x.count() / rows,
            tasks: self.vector_tasks(x.count(), 6).min(rows),
            calibration,
        };
        let [x, y, scales, zero_points] = all;
        self.push(
            kernel,
            DynamicQuantizeOperands {
                x,
                y,
                scales,
                zero_points,
            },
        )?;
        Ok(())
    }

    pub(super) fn cast(&mut self, x: &HostTensor, y: &HostTensor) -> Result {
        let from = number(x.dtype());
        let into = number(y.dtype());
        let is_short = |dtype: DType| dtype.is_integer() && dtype.size() <= 4;
        if self.target().is_microcontroller() && is_short(x.dtype()) && is_short(y.dtype()) {
            self.push(Int32Cast { from, into }, UnaryOperands { x, y })?;
        } else {
            self.push(Cast { from, into }, UnaryOperands { x, y })?;
        }
        Ok(())
    }

    /// The stored values of `x` as `dtype`.
    pub(super) fn converted(&mut self, x: &HostTensor, dtype: DType) -> Result<HostTensor> {
        if x.dtype() == dtype {
            return x.stored();
        }
        self.ahead(Recipe::Cast(dtype), &[x], |selector| {
            selector.apply(&Op::Cast, std::slice::from_ref(x), dtype)
        })
    }

    pub(super) fn requantize(
        &mut self,
        rounding: Rounding,
        x: &HostTensor,
        y: &HostTensor,
    ) -> Result {
        let count = x.count();
        let tasks = self.vector_tasks(x.count(), 3);
        let uniform = |x: &HostTensor| x.is_bytes() && x.quant().is_ok();
        match (&x.ty.quant, &y.ty.quant) {
            _ if uniform(x) && uniform(y) => {
                self.look_up(&lookup::requantize(rounding, x, y)?, x, y)?
            }
            (None, _) if x.dtype() == DType::F32 && uniform(y) => {
                let scale = y.quant()?.0;
                let output = y.byte_output(Clamp::NONE)?;
                let ties_to_even = rounding == Rounding::HalfEven;
                self.push(
                    Quantize {
                        count,
                        tasks,
                        scale,
                        ties_to_even,
                        output,
                    },
                    UnaryOperands { x, y },
                )?;
            }
            (_, None) if uniform(x) && y.dtype() == DType::F32 => {
                self.push(
                    Dequantize {
                        count,
                        tasks,
                        input: x.byte_input()?,
                        scale: x.quant()?.0,
                    },
                    UnaryOperands { x, y },
                )?;
            }
            _ if self.as_formula(&Op::Requantize(rounding), &[x], y)? => {}
            (Some(quant), None) if y.dtype() == DType::F32 => {
                let [scales, zero_points] = parameters(quant, x.shape())?;
                let stored = self.converted(x, DType::F32)?;
                let centred = self.combined(BinaryKind::Sub, &stored, &zero_points)?;
                self.binary(BinaryKind::Mul.into(), &centred, &scales, y)?;
            }
            (None, Some(quant))
                if x.dtype() == DType::F32
                    && rounding == Rounding::HalfEven
                    && y.dtype().size() <= 2 =>
            {
                let [scales, zero_points] = parameters(quant, y.shape())?;
                let range = y.dtype().quantised_range().ok_or("expected integers")?;
                let steps = self.combined(BinaryKind::Div, x, &scales)?;
                let whole = self.apply(&Op::Unary(Unary::Round), &[steps], DType::F32)?;
                let clamp = Clamp {
                    min: *range.start() as f32,
                    max: *range.end() as f32,
                };
                let stored = self.apply(
                    &Op::Binary(op::Binary {
                        kind: BinaryKind::Add,
                        clamp,
                    }),
                    &[whole, zero_points],
                    DType::F32,
                )?;
                self.cast(&stored, y)?;
            }
            (Some(_), Some(_)) if rounding == Rounding::HalfEven => {
                let real = self.apply(
                    &Op::Requantize(rounding),
                    std::slice::from_ref(x),
                    DType::F32,
                )?;
                self.requantize(rounding, &real, y)?;
            }
            _ => return no_kernel(&[x, y]),
        }
        Ok(())
    }
}

/// The scales and the zero points of a tensor of this shape, as floats that broadcast against it.
pub(super) fn parameters(quant: &Quant, shape: &Shape) -> Result<[HostTensor; 2]> {
    let dims = quant.axis().map_or(Vec::new(), |axis| {
        [vec![shape[axis]], vec![1; shape.rank() - axis - 1]].concat()
    });
    let zero_points: Vec<_> = quant
        .zero_points()
        .iter()
        .map(|&zero| zero as f32)
        .collect();
    Ok([
        HostTensor::table(quant.scales())?.reshaped(dims.clone())?,
        HostTensor::table(&zero_points)?.reshaped(dims)?,
    ])
}
