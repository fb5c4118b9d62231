//! The operators from a spectrum's energies to features.

use nncc_compose::ensure;
use nncc_core::op::{Signal, SpectralSubtraction};
use nncc_core::{DType, Op};

use super::{Samples, option, stage, state};
use crate::error::Result;
use crate::operator::Operator;

pub(crate) fn filter_bank(operator: &Operator<'_>) -> Result<()> {
    let channels = option(operator, "num_channels")? as usize;
    stage(operator, Signal::FilterBank { channels })
}

pub(crate) fn filter_bank_root(operator: &Operator<'_>) -> Result<()> {
    stage(operator, Signal::SquareRoot)
}

pub(crate) fn spectral_subtraction(operator: &Operator<'_>) -> Result<()> {
    let option = |key| option(operator, key);
    let rule = SpectralSubtraction {
        attack: [option("smoothing")?, option("alternate_smoothing")?],
        decay: [
            option("one_minus_smoothing")?,
            option("alternate_one_minus_smoothing")?,
        ],
        floor: option("min_signal_remaining")?,
        weight_bits: option("spectral_subtraction_bits")?,
        noise_bits: option("smoothing_bits")?,
        clamps: option("clamping")? != 0,
    };
    let channels = option("num_channels")? as usize;
    let x = Samples::of(operator, &[DType::U32])?;
    ensure!(
        x.shape.dims() == [channels],
        "expected {channels} channels, found the shape {}",
        x.shape
    );
    let noise = state(operator, DType::U32, &[channels])?;
    let [y, new_noise] = operator.composer.apply(
        Op::Signal(Signal::SpectralSubtraction(rule)),
        &[x.matrix.flat(), operator.snapshot(noise)?],
        [DType::U32.into(), DType::U32.into()],
    );
    operator.assign(noise, new_noise)?;
    operator.give(0, y)?;
    operator.give(1, new_noise)
}

pub(crate) fn pcan(operator: &Operator<'_>) -> Result<()> {
    let shift = option(operator, "snr_shift")?;
    stage(operator, Signal::Pcan { shift })
}

pub(crate) fn filter_bank_log(operator: &Operator<'_>) -> Result<()> {
    let shift = option(operator, "input_correction_bits")?;
    let scale = option(operator, "output_scale")?;
    stage(operator, Signal::Log { shift, scale })
}
