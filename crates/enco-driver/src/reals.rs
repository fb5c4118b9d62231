//! Between stored elements and the real numbers that they stand for.

use nncc_core::f16;

use crate::{DType, Element, Error, Quant, Result, Tensor, TensorType};

pub(crate) fn decode(tensor: &Tensor) -> Vec<f64> {
    let real = |(stored, (scale, zero)): (f64, (f64, f64))| scale * (stored - zero);
    tensor
        .numbers()
        .into_iter()
        .zip(parameters(tensor.ty()))
        .map(real)
        .collect()
}

/// Integers are rounded to the nearest, and saturate.
pub(crate) fn encode(ty: TensorType, reals: &[f64]) -> Result<Tensor> {
    fn store<T: Element>(
        numbers: impl Iterator<Item = f64>,
        cast: fn(f64) -> T,
    ) -> nncc_core::Result<Tensor> {
        Tensor::vector(&numbers.map(cast).collect::<Vec<_>>())
    }
    ty.check()?;
    if reals.len() != ty.shape.count() {
        return Err(Error::Argument(format!(
            "{} numbers do not fill the shape {}",
            reals.len(),
            ty.shape
        )));
    }
    let numbers = reals
        .iter()
        .zip(parameters(&ty))
        .map(|(&real, (scale, zero))| {
            if ty.dtype.is_integer() {
                (real / scale).round_ties_even() + zero
            } else {
                real
            }
        });
    let stored = match ty.dtype {
        DType::Bool => store(numbers, |x| u8::from(x != 0.0)),
        DType::I8 => store(numbers, |x| x as i8),
        DType::U8 => store(numbers, |x| x as u8),
        DType::I16 => store(numbers, |x| x as i16),
        DType::U16 => store(numbers, |x| x as u16),
        DType::I32 => store(numbers, |x| x as i32),
        DType::U32 => store(numbers, |x| x as u32),
        DType::I64 => store(numbers, |x| x as i64),
        DType::U64 => store(numbers, |x| x as u64),
        DType::F16 => store(numbers, f16::from_f64),
        DType::F32 => store(numbers, |x| x as f32),
        DType::F64 => store(numbers, |x| x),
    };
    Ok(stored?.with_type(ty)?)
}

pub(crate) fn range(dtype: DType, quant: Option<&Quant>) -> Option<[f64; 2]> {
    let (scale, zero) = quant?.uniform()?;
    let stored = dtype.quantised_range()?;
    Some(
        [*stored.start(), *stored.end()]
            .map(|end| f64::from(scale) * (f64::from(end) - f64::from(zero))),
    )
}

/// The scale and zero point of each element, in order.
fn parameters(ty: &TensorType) -> impl Iterator<Item = (f64, f64)> {
    let axis = ty.quant.as_ref().and_then(Quant::axis);
    let [_, channels, run] = axis.map_or([1; 3], |axis| ty.shape.around(axis));
    (0..ty.shape.count()).map(move |n| {
        let channel = if axis.is_some() {
            n / run % channels
        } else {
            0
        };
        let (scale, zero) = ty
            .quant
            .as_ref()
            .map_or((1.0, 0), |quant| quant.channel(channel));
        (scale.into(), zero.into())
    })
}
