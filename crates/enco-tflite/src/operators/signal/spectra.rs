//! The operators between frames and their spectra.

use nncc_compose::ensure;
use nncc_core::op::Signal;
use nncc_core::{DType, Op};

use super::{Samples, option, stage};
use crate::error::Result;
use crate::operator::Operator;

pub(crate) fn taper(operator: &Operator<'_>) -> Result<()> {
    let shift = option(operator, "shift")?;
    stage(operator, Signal::Window { shift })
}

pub(crate) fn auto_scale(operator: &Operator<'_>) -> Result<()> {
    stage(operator, Signal::AutoScale)
}

pub(crate) fn rfft(operator: &Operator<'_>) -> Result<()> {
    let length = transform_length(operator)?;
    if operator.input(0)?.dtype() != DType::F32 {
        return stage(operator, Signal::Rfft { length });
    }
    let x = Samples::of(operator, &[DType::F32])?;
    ensure!(
        x.len <= length,
        "{} samples exceed the length, {length}",
        x.len
    );
    let padded = x.matrix.zero_padded(&[0, 0, 0, length - x.len][..]);
    let spectrum = padded
        .unsqueeze([2])
        .apply(Op::Fourier { inverse: false }, &[]);
    let bins = spectrum.slice(1, 0, length as i64 / 2 + 1);
    operator.give(0, x.unflattened(bins, &[length + 2]))
}

pub(crate) fn irfft(operator: &Operator<'_>) -> Result<()> {
    let length = transform_length(operator)?;
    if operator.input(0)?.dtype() != DType::F32 {
        return stage(operator, Signal::Irfft { length });
    }
    let x = Samples::of(operator, &[DType::F32])?;
    ensure!(
        x.len == length + 2,
        "{} parts of bins do not suit the length {length}",
        x.len
    );
    // Only the real part is kept, to which a bin's mirror image would add as much as the bin.
    let bins = length / 2 + 1;
    let mut weights = vec![2.0 / length as f32; bins];
    weights[0] /= 2.0;
    weights[bins - 1] /= 2.0;
    let weights = operator.composer.vector(&weights).unsqueeze([1]);
    let half = x.matrix.reshape(&[x.rows, bins, 2][..]) * weights;
    let spectrum = half.zero_padded(&[0, 0, 0, length - bins, 0, 0][..]);
    let samples = spectrum.apply(Op::Fourier { inverse: true }, &[]);
    operator.give(0, x.unflattened(samples.slice(2, 0, 1), &[length]))
}

pub(crate) fn energy(operator: &Operator<'_>) -> Result<()> {
    let start = option(operator, "start_index")? as usize;
    let end = option(operator, "end_index")? as usize;
    stage(operator, Signal::Energy { start, end })
}

fn transform_length(operator: &Operator<'_>) -> Result<usize> {
    let length = option(operator, "fft_length")? as usize;
    ensure!(
        length.is_multiple_of(2) && (2..=Signal::MAX_LENGTH).contains(&length),
        "expected an even length of at most {}, found {length}",
        Signal::MAX_LENGTH
    );
    Ok(length)
}
