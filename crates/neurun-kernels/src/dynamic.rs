//! Quantisation over the range that the values turn out to have.

use crate::isa::vectorised_kernel;
use crate::kernel::share;
use crate::operands::operands;
use crate::quantize::round_away;
use crate::simd::{Floats, Simd};
use crate::{Args, ByteOutput, Clause};

/// How a range becomes a scale and a zero point.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub enum Calibration {
    /// ONNX's rule, to `u8`.
    Unsigned,
    /// LiteRT's rule with a zero point of 0, to `i8`.
    Symmetric,
    /// LiteRT's rule with any zero point, to `i8`.
    Asymmetric,
}

operands! {
    /// There is an `f32` scale and a one-byte zero point for each row.
    DynamicQuantizeOperands { x => y, scales, zero_points }
}

/// Quantises each row over its own range.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct DynamicQuantize {
    pub rows: usize,
    pub len: usize,
    pub tasks: usize,
    pub calibration: Calibration,
}

vectorised_kernel!(unsafe DynamicQuantize(DynamicQuantizeOperands) {
    fn contract(&self) -> DynamicQuantizeOperands<Clause, Clause> {
        let Self { rows, len, .. } = *self;
        DynamicQuantizeOperands {
            x: Clause::floats(rows * len),
            y: Clause::bytes(rows * len),
            scales: Clause::floats(rows),
            zero_points: Clause::bytes(rows),
        }
    }
});

impl DynamicQuantize {
    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<DynamicQuantizeOperands>, task: usize) {
        let Self {
            rows,
            len,
            calibration,
            ..
        } = *self;
        for row in share(rows, 1, self.tasks, task) {
            // SAFETY: each row lies in the buffers.
            unsafe {
                let x = args.x.start::<f32>().add(row * len);
                let y = args.y.start::<u8>().add(row * len);
                let mut least = [s.float(0.0); 2];
                let mut most = [s.float(0.0); 2];
                s.for_vectors(
                    len,
                    #[inline(always)]
                    |at, count| {
                        let value = s.load(x.add(at), count);
                        least = [least[1], least[0].at_most(value)];
                        most = [most[1], most[0].at_least(value)];
                    },
                );
                let least = s.first_lane(s.fold(
                    least[0].at_most(least[1]),
                    #[inline(always)]
                    |a, b| a.at_most(b),
                ));
                let most = s.first_lane(s.fold(
                    most[0].at_least(most[1]),
                    #[inline(always)]
                    |a, b| a.at_least(b),
                ));
                let (scale, zero_point) = calibration.of(least, most);
                *args.scales.start::<f32>().add(row) = scale;
                *args.zero_points.start::<u8>().add(row) = zero_point as u8;
                if calibration == Calibration::Unsigned {
                    let output = ByteOutput {
                        zero_point,
                        min: 0,
                        max: 255,
                    };
                    output.write(
                        s,
                        y,
                        len,
                        #[inline(always)]
                        |at, count| (s.load(x.add(at), count) / s.float(scale)).round(),
                    );
                    continue;
                }
                let symmetric = calibration == Calibration::Symmetric && least != most;
                let inverse = s.float(if symmetric {
                    127.0 / most.max(-least)
                } else {
                    1.0 / scale
                });
                let output = ByteOutput {
                    zero_point: 0,
                    min: if symmetric { -127 } else { -128 },
                    max: 127,
                };
                output.write(
                    s,
                    y,
                    len,
                    #[inline(always)]
                    |at, count| {
                        round_away(
                            s,
                            s.load(x.add(at), count) * inverse + s.float(zero_point as f32),
                        )
                    },
                );
            }
        }
    }
}

impl Calibration {
    /// The scale and zero point for a range that includes zero.
    fn of(self, least: f32, most: f32) -> (f32, i32) {
        match self {
            _ if least == most => (1.0, 0),
            Self::Unsigned => {
                let scale = (most - least) / 255.0;
                (scale, libm::rintf((-least / scale).min(255.0)) as i32)
            }
            Self::Symmetric => (most.max(-least) / 127.0, 0),
            Self::Asymmetric => {
                let scale = (f64::from(most) - f64::from(least)) / 255.0;
                let below = -f64::from(least) / scale;
                let above = f64::from(most) / scale;
                // From whichever end has the smaller rounding error.
                let zero_point = if 128.0 + below < 127.0 + above {
                    below - 128.0
                } else {
                    127.0 - above
                };
                (
                    scale as f32,
                    (libm::round(zero_point) as i32).clamp(-128, 127),
                )
            }
        }
    }
}
