//! Where the outputs of a resize lie among its inputs, so that kernels only follow tables.
//!
//! The order of each f32 operation is the format's own: rounding decides which element is nearest.

use super::{Coordinates, Interpolation, Operand, Resize, ResizeAxis, Sizing};
use crate::Result;

/// ONNX Runtime takes a position this near to the middle of two elements for a tie.
const TIE: f32 = 1e-6;

/// One axis of a resize. Neither of its lengths is zero.
#[allow(missing_docs)]
pub struct ResizeLine<'a> {
    pub resize: &'a Resize,
    pub axis: ResizeAxis,
}

impl Resize {
    /// The axes that change, in the cheapest order to resize them one by one. No input may be
    /// empty.
    pub fn lines(&self, inputs: &[Operand<'_>]) -> Result<Vec<ResizeLine<'_>>> {
        let mut axes = self.resolve(inputs)?;
        // ONNX Runtime and PyTorch copy when no length changes, even if a scale is not quite 1.
        let same = axes.iter().all(|axis| axis.input == axis.output);
        axes.retain(|axis| axis.region != [0.0, 1.0] || !(same || axis.scale == 1.0));
        // Inner axes grow while the tensor is still small, and outer ones shrink first.
        axes.sort_by_key(|axis| {
            if axis.output > axis.input {
                usize::MAX - axis.axis
            } else {
                axis.axis
            }
        });
        Ok(axes
            .into_iter()
            .map(|axis| ResizeLine { resize: self, axis })
            .collect())
    }
}

impl ResizeLine<'_> {
    /// The lengths whose ratio LiteRT takes for the distance between outputs.
    fn lengths(&self) -> (usize, usize) {
        let ResizeAxis { input, output, .. } = self.axis;
        match self.resize.coordinates {
            Coordinates::AlignCorners if output > 1 => (input - 1, output - 1),
            _ => (input, output),
        }
    }

    /// A distance among the outputs, as one among the inputs.
    fn unscaled(&self, distance: f32) -> f32 {
        let (input, output) = self.lengths();
        match (self.resize.sizing, self.resize.coordinates) {
            (Sizing::Lengths, _) => distance * (input as f32 / output as f32),
            (_, Coordinates::AlignCorners) => distance * input as f32 / output as f32,
            _ => distance / self.axis.scale,
        }
    }

    fn position(&self, n: usize) -> f32 {
        let ResizeAxis {
            scale,
            region: [start, end],
            ..
        } = self.axis;
        let n = n as f32;
        let input = self.axis.input as f32;
        let output = self.axis.output as f32;
        match self.resize.coordinates {
            Coordinates::Asymmetric | Coordinates::AlignCorners => self.unscaled(n),
            Coordinates::HalfPixelOrFirst if output == 1.0 => 0.0,
            Coordinates::HalfPixel | Coordinates::HalfPixelOrFirst => self.unscaled(n + 0.5) - 0.5,
            Coordinates::HalfPixelUnshifted => self.unscaled(n + 0.5),
            Coordinates::HalfPixelSymmetric => {
                let offset = input / 2.0 * (1.0 - output / (scale * input));
                (f64::from(offset) + f64::from(n + 0.5) / f64::from(scale) - 0.5) as f32
            }
            Coordinates::Crop { .. } if output == 1.0 => 0.5 * (start + end) * (input - 1.0),
            Coordinates::Crop { .. } => {
                start * (input - 1.0) + n * (end - start) * (input - 1.0) / (output - 1.0)
            }
        }
    }

    /// Whether output `n` lies past an end of the input.
    pub fn is_outside(&self, n: usize) -> bool {
        !(0.0..=(self.axis.input - 1) as f32).contains(&self.position(n))
    }

    fn inside(&self, position: f32) -> usize {
        (position as usize).min(self.axis.input - 1)
    }

    /// The input that output `n` copies.
    pub fn nearest(&self, n: usize) -> usize {
        let position = self.position(n);
        let lite = self.resize.sizing == Sizing::Lengths;
        let tie = (position - position.floor() - 0.5).abs() <= if lite { 0.0 } else { TIE };
        self.inside(match self.resize.interpolation {
            // Taking a half off and adding it again would round twice.
            Interpolation::NearestUp
                if lite && self.resize.coordinates == Coordinates::HalfPixel =>
            {
                self.unscaled(n as f32 + 0.5)
            }
            Interpolation::Ceil => position.ceil(),
            Interpolation::FloorOrCeil if self.axis.scale < 1.0 => position.ceil(),
            Interpolation::NearestUp if tie => position.ceil(),
            Interpolation::NearestUp | Interpolation::NearestDown if !tie => position.round(),
            _ => position,
        })
    }

    /// What the filter multiplies distances by.
    fn narrowing(&self) -> f32 {
        if self.resize.antialias {
            self.axis.scale.min(1.0)
        } else {
            1.0
        }
    }

    /// How many inputs make an output.
    pub fn taps(&self) -> usize {
        let reach = match self.resize.interpolation {
            Interpolation::Linear => 1.0,
            Interpolation::Cubic(_) => 2.0,
            _ => return 1,
        };
        ((reach / self.narrowing()).ceil() as usize).saturating_mul(2)
    }

    /// The [`taps`](Self::taps) inputs of output `n`, each with its weight.
    pub fn weights(&self, n: usize) -> Vec<(u32, f32)> {
        let taps = self.taps();
        let position = self.position(n);
        if taps == 2 {
            let (low, high, weight) = self.neighbours(n);
            return vec![(low as u32, 1.0 - weight), (high as u32, weight)];
        }
        let tap = |tap: usize| {
            let source = position.floor() + 1.0 + tap as f32 - (taps / 2) as f32;
            let excluded = self.resize.exclude_outside && self.inside(source) as f32 != source;
            let weight = if excluded {
                0.0
            } else {
                self.filter((source - position).abs() * self.narrowing())
            };
            (self.inside(source) as u32, weight)
        };
        let weights: Vec<_> = (0..taps).map(tap).collect();
        let sum: f32 = weights.iter().map(|(_, weight)| weight).sum();
        weights
            .into_iter()
            .map(|(source, weight)| (source, weight / sum))
            .collect()
    }

    fn filter(&self, x: f32) -> f32 {
        match self.resize.interpolation {
            Interpolation::Cubic(a) if x <= 1.0 => ((a + 2.0) * x - (a + 3.0)) * x * x + 1.0,
            Interpolation::Cubic(a) if x < 2.0 => a * (((x - 5.0) * x + 8.0) * x - 4.0),
            _ => (1.0 - x).max(0.0),
        }
    }

    /// The inputs on either side, and the weight of the second.
    fn neighbours(&self, n: usize) -> (usize, usize, f32) {
        let position = self.position(n);
        let low = self.inside(position);
        (low, self.inside(position.ceil()), position - low as f32)
    }

    /// LiteRT's rule for 8-bit images: for each output its two inputs and the weight of the second,
    /// which is in steps of 1/1024 if they are `signed` and else the bits of a float.
    pub fn byte_table(&self, signed: bool) -> Vec<i32> {
        let (input, output) = self.lengths();
        let step = ((1024 * input + output / 2) / output) as i64;
        let first = if self.resize.coordinates == Coordinates::HalfPixel {
            step / 2 - 512
        } else {
            0
        };
        let entry = |n: usize| {
            if !signed {
                let (low, high, weight) = self.neighbours(n);
                return [low as i32, high as i32, weight.to_bits() as i32];
            }
            let position = first + n as i64 * step;
            let [low, high] = [position, position + 1023]
                .map(|at| (at / 1024).clamp(0, self.axis.input as i64 - 1));
            [
                low as i32,
                high as i32,
                (position - 1024 * low).clamp(-1024, 1024) as i32,
            ]
        };
        (0..self.axis.output).flat_map(entry).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(resize: &Resize, input: usize, output: usize) -> ResizeLine<'_> {
        ResizeLine {
            resize,
            axis: ResizeAxis {
                axis: 0,
                input,
                output,
                scale: output as f32 / input as f32,
                region: [0.0, 1.0],
            },
        }
    }

    #[test]
    fn each_nearest_rule_breaks_ties_its_own_way() {
        let picks = |interpolation, coordinates, input, output| {
            let resize = Resize {
                interpolation,
                coordinates,
                sizing: Sizing::Stretch,
                ..Resize::default()
            };
            (0..output)
                .map(|n| line(&resize, input, output).nearest(n))
                .collect::<Vec<_>>()
        };
        assert_eq!(
            picks(Interpolation::NearestDown, Coordinates::HalfPixel, 4, 2),
            [0, 2]
        );
        assert_eq!(
            picks(Interpolation::NearestUp, Coordinates::HalfPixel, 4, 2),
            [1, 3]
        );
        assert_eq!(
            picks(
                Interpolation::NearestUp,
                Coordinates::HalfPixelOrFirst,
                4,
                1
            ),
            [0]
        );
        assert_eq!(
            picks(Interpolation::FloorOrCeil, Coordinates::Asymmetric, 5, 2),
            [0, 3]
        );
        assert_eq!(
            picks(Interpolation::FloorOrCeil, Coordinates::Asymmetric, 2, 5),
            [0, 0, 0, 1, 1]
        );
    }

    #[test]
    fn filters_widen_and_leave_out_what_is_outside() {
        let half = Resize {
            coordinates: Coordinates::HalfPixel,
            sizing: Sizing::Stretch,
            ..Resize::default()
        };
        let linear = Resize {
            interpolation: Interpolation::Linear,
            antialias: true,
            ..half.clone()
        };
        assert_eq!(
            line(&linear, 4, 2).weights(0),
            [(0, 0.125), (0, 0.375), (1, 0.375), (2, 0.125)]
        );
        let cubic = Resize {
            interpolation: Interpolation::Cubic(-0.5),
            exclude_outside: true,
            ..half
        };
        assert_eq!(
            line(&cubic, 4, 2).weights(0),
            [(0, 0.0), (0, 9.0 / 17.0), (1, 9.0 / 17.0), (2, -1.0 / 17.0)]
        );
    }
}
