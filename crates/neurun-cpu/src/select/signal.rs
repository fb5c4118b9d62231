//! The stages of an audio front end, and their tables.

use std::f64::consts::{PI, TAU};

use neurun_kernels::{
    AutoScale, AutoScaleOperands, BinEnergy, BinaryOperands, FilterBank, FilterBankOperands,
    GainControl, GainControlOperands, IntegerLog, IntegerRoot, InverseRealFft, OverlapAdd,
    OverlapAddOperands, RealFft, RealFftOperands, SubtractNoise, SubtractNoiseOperands,
    TableOperands, Taper, UnaryOperands,
};
use nncc_core::DType;
use nncc_core::op::Signal;

use super::tensor::no_kernel;
use super::{HostTensor, Result, Selector};

impl Selector<'_> {
    /// These work on stored values, whatever their quantisation.
    pub(super) fn signal(
        &mut self,
        stage: Signal,
        inputs: &[HostTensor],
        outputs: &[HostTensor],
    ) -> Result {
        let x = &inputs[0];
        let y = &outputs[0];
        let operands: Vec<_> = inputs.iter().chain(outputs).collect();
        let found = operands.iter().map(|operand| operand.dtype());
        if !found.eq(types(stage, x.dtype()).iter().copied()) {
            return no_kernel(&operands);
        }
        let [rows, len] = x.pixels_and_channels();
        let count = x.count();
        match stage {
            Signal::Window { shift } => {
                let table = &inputs[1];
                self.push(Taper { rows, len, shift }, TableOperands { x, table, y })
            }
            Signal::AutoScale => {
                let bits = &outputs[1];
                self.push(AutoScale { len: count }, AutoScaleOperands { x, y, bits })
            }
            Signal::Rfft { length } => {
                let kernel = RealFft {
                    rows,
                    samples: len,
                    length,
                };
                let [roots, twists] = &turns(length, -1.0)?;
                self.push(
                    kernel,
                    RealFftOperands {
                        x,
                        roots,
                        twists,
                        y,
                    },
                )
            }
            Signal::Irfft { length } => {
                let kernel = InverseRealFft { rows, length };
                let [roots, twists] = &turns(length, 1.0)?;
                self.push(
                    kernel,
                    RealFftOperands {
                        x,
                        roots,
                        twists,
                        y,
                    },
                )
            }
            Signal::Energy { start, end } => {
                let bins = y.count();
                self.push(BinEnergy { bins, start, end }, UnaryOperands { x, y })
            }
            Signal::FilterBank { channels } => {
                let operands = FilterBankOperands {
                    x,
                    falling: &inputs[1],
                    rising: &inputs[2],
                    first_bins: &inputs[3],
                    first_weights: &inputs[4],
                    widths: &inputs[5],
                    y,
                };
                self.push(FilterBank { channels }, operands)
            }
            Signal::SquareRoot => {
                let b = &inputs[1];
                self.push(IntegerRoot { len: count }, BinaryOperands { a: x, b, y })
            }
            Signal::SpectralSubtraction(rule) => {
                let kernel = SubtractNoise {
                    channels: count,
                    attack: rule.attack,
                    decay: rule.decay,
                    floor: rule.floor,
                    weight_bits: rule.weight_bits,
                    noise_bits: rule.noise_bits,
                    clamps: rule.clamps,
                };
                let operands = SubtractNoiseOperands {
                    x,
                    noise: &inputs[1],
                    y,
                    new_noise: &outputs[1],
                };
                self.push(kernel, operands)
            }
            Signal::Pcan { shift } => {
                let channels = count;
                let operands = GainControlOperands {
                    x,
                    noise: &inputs[1],
                    gains: &inputs[2],
                    y,
                };
                self.push(GainControl { channels, shift }, operands)
            }
            Signal::Log { shift, scale } => {
                let kernel = IntegerLog {
                    len: count,
                    shift,
                    scale,
                };
                let table = &log_corrections()?;
                self.push(kernel, TableOperands { x, table, y })
            }
            Signal::OverlapAdd { step } => {
                let kernel = OverlapAdd {
                    rows: x.shape()[0],
                    frames: x.shape()[1],
                    size: len,
                    step,
                    is_float: x.dtype() == DType::F32,
                };
                let operands = OverlapAddOperands {
                    x,
                    tail: &inputs[1],
                    y,
                    new_tail: &outputs[1],
                };
                self.push(kernel, operands)
            }
        }
        .map(drop)
    }
}

/// The types of the inputs and then the outputs.
fn types(stage: Signal, first: DType) -> &'static [DType] {
    use DType::{F32, I16, I32, U32, U64};
    match stage {
        Signal::Window { .. } => &[I16; 3],
        Signal::AutoScale => &[I16, I16, I32],
        Signal::Rfft { .. } | Signal::Irfft { .. } => &[I16; 2],
        Signal::Energy { .. } => &[I16, U32],
        Signal::FilterBank { .. } => &[U32, I16, I16, I16, I16, I16, U64],
        Signal::SquareRoot => &[U64, I32, U32],
        Signal::SpectralSubtraction(_) => &[U32; 4],
        Signal::Pcan { .. } => &[U32, U32, I16, U32],
        Signal::Log { .. } => &[U32, I16],
        Signal::OverlapAdd { .. } if first == F32 => &[F32; 4],
        Signal::OverlapAdd { .. } => &[I16; 4],
    }
}

/// The roots and the twists of [`RealFftOperands`]. `direction` is the sign of their angles.
fn turns(length: usize, direction: f64) -> Result<[HostTensor; 2]> {
    let half = (length / 2) as f64;
    let table = |count: usize, angle: &dyn Fn(f64) -> f64| {
        HostTensor::tabulate(2 * count, |n| {
            let (sin, cos) = libm::sincos(direction * angle((n / 2) as f64));
            (0.5 + 32767.0 * [cos, sin][n % 2]).floor() as i16
        })
    };
    Ok([
        table(3 * length / 8, &|k| TAU * k / half)?,
        table(length / 4, &|k| PI * ((k + 1.0) / half + 0.5))?,
    ])
}

/// The table of [`IntegerLog`].
fn log_corrections() -> Result<HostTensor> {
    HostTensor::tabulate(129, |n| {
        let within = n as f64 / 128.0;
        (65536.0 * (libm::log2(1.0 + within) - within)).round() as u16
    })
}
