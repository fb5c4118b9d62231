//! The parameters of quantised arithmetic. The precision of each step here is part of a format's
//! results.

use neurun_kernels::{Multiplier, Requantize, Rescale};
use nncc_core::op::{Clamp, Rounding};

use super::{HostTensor, Result};

pub(super) fn multiplier(real: f64) -> Result<Multiplier> {
    Multiplier::new(real)
        .ok_or_else(|| format!("the ratio of scales, {real}, is out of range").into())
}

/// The stored values of `y` between which a clamp keeps it.
pub(super) fn bounds(y: &HostTensor, clamp: Clamp) -> Result<[i32; 2]> {
    let (scale, zero_point) = if y.ty.quant.is_some() {
        y.quant()?
    } else {
        (1.0, 0)
    };
    let Some(range) = y.dtype().quantised_range() else {
        decline!("{} cannot be quantised", y.dtype())
    };
    let stored = |real: f32| {
        ((real / scale).round() as i32)
            .saturating_add(zero_point)
            .clamp(*range.start(), *range.end())
    };
    Ok([stored(clamp.min).min(stored(clamp.max)), stored(clamp.max)])
}

/// The scales of a convolution or a matrix product.
pub(super) struct Scales {
    pub(super) input: f32,
    /// One for each output channel.
    pub(super) weights: Vec<f32>,
    pub(super) rounding: Rounding,
}

impl Scales {
    /// How many entries a channel has in all tables on the way to the kernel's.
    pub(super) const ENTRIES: usize = 4;

    /// The factor from each channel's sum to the output.
    pub(super) fn factors(&self, output: f32) -> impl Iterator<Item = f64> {
        self.weights.iter().map(move |&weight| match self.rounding {
            Rounding::HalfEven => f64::from(self.input * weight / output),
            _ => f64::from(self.input) * f64::from(weight) / f64::from(output),
        })
    }

    /// The last stage of a kernel that writes `y`, and the table that it reads.
    pub(super) fn requantize(
        &self,
        y: &HostTensor,
        clamp: Clamp,
    ) -> Result<(Requantize, HostTensor)> {
        let output = y.byte_output(clamp)?;
        let factors: Vec<f64> = self.factors(y.quant()?.0).collect();
        let multipliers = factors
            .iter()
            .map(|&factor| multiplier(factor))
            .collect::<Result<Vec<_>>>()?;
        let (rescale, table) = match self.rounding {
            Rounding::FixedPoint => {
                let table = multipliers
                    .iter()
                    .map(|m| m.mantissa)
                    .chain(multipliers.iter().map(|m| m.exponent));
                (
                    Rescale::FixedPoint,
                    HostTensor::table(&table.collect::<Vec<_>>())?,
                )
            }
            Rounding::HalfAway => (Rescale::HalfAway, HostTensor::table(&factors)?),
            Rounding::HalfEven => (
                Rescale::HalfEven,
                HostTensor::table(
                    &factors
                        .iter()
                        .map(|&factor| factor as f32)
                        .collect::<Vec<_>>(),
                )?,
            ),
        };
        Ok((Requantize { rescale, output }, table))
    }
}
