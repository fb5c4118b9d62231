//! Resampling. Positions are worked out here, so that kernels only follow tables.

use neurun_kernels::{Gather, IntegerBilinear, Interpolate};
use nncc_core::op::{Coordinates, Interpolation, Resize};
use nncc_core::{DType, Shape};

use super::value::no_kernel;
use super::{Result, Selector, Value};

/// One axis that changes its length.
#[derive(Clone, Copy)]
struct Line {
    coordinates: Coordinates,
    input: usize,
    output: usize,
}

impl Selector<'_> {
    pub(super) fn resize(&mut self, resize: &Resize, x: &Value, y: &Value) -> Result {
        let linear = resize.interpolation == Interpolation::Linear;
        let line = |axis: usize| Line {
            coordinates: resize.coordinates,
            input: x.shape()[axis],
            output: y.shape()[axis],
        };
        if x.ty.element() != y.ty.element() || (linear && !x.is_bytes() && x.dtype() != DType::F32) {
            return no_kernel(&[x, y]);
        }
        if linear && x.is_bytes() {
            let (&[images, rows, columns, channels], &[same_images, .., same_channels]) =
                (x.shape().dims(), y.shape().dims())
            else {
                decline!("expected images with two spatial axes");
            };
            if (images, channels) != (same_images, same_channels) {
                decline!("only the rows and columns of quantised images can be interpolated");
            }
            let signed = x.dtype() == DType::I8;
            let tables = [line(1).byte_table(signed)?, line(2).byte_table(signed)?];
            self.push(
                IntegerBilinear { rows, columns, channels, signed },
                &[x, &tables[0], &tables[1]],
                &[y],
            )?;
            return Ok(());
        }
        // Inner axes grow while the tensor is still small, and outer ones shrink first.
        let mut axes: Vec<_> =
            (0..x.shape().rank()).filter(|&axis| x.shape()[axis] != y.shape()[axis]).collect();
        axes.sort_by_key(|&axis| if y.shape()[axis] > x.shape()[axis] { usize::MAX - axis } else { axis });
        let mut from = x.clone();
        for (n, &axis) in axes.iter().enumerate() {
            let (line, mut dims) = (line(axis), from.shape().to_vec());
            let [outer, input, inner] = from.shape().around(axis);
            dims[axis] = line.output;
            let into = if n + 1 == axes.len() {
                y.clone()
            } else {
                self.temporary(y.ty.element().shaped(Shape::new(dims)?))
            };
            if linear {
                let taps: Vec<_> = (0..line.output).map(|n| line.neighbours(n)).collect();
                let sources: Vec<_> =
                    taps.iter().flat_map(|&(low, high, _)| [low as u32, high as u32]).collect();
                let weights: Vec<_> =
                    taps.iter().flat_map(|&(_, _, weight)| [1.0 - weight, weight]).collect();
                let tasks = self.vector_tasks(into.count(), 4);
                let kernel = Interpolate { outer, input, output: line.output, inner, taps: 2, tasks };
                self.push(kernel, &[&from, &Value::table(&sources)?, &Value::table(&weights)?], &[&into])?;
            } else {
                let sources: Vec<_> =
                    (0..line.output).map(|n| line.nearest(n, resize.interpolation)).collect();
                let kernel = Gather { len: input, inner_bytes: inner * x.dtype().size() };
                self.push(kernel, &[&from, &Value::table(&sources)?], &[&into])?;
            }
            from = into;
        }
        if axes.is_empty() { self.fill(x, y) } else { Ok(()) }
    }
}

impl Line {
    /// The lengths whose ratio is the distance between outputs.
    fn lengths(self) -> (usize, usize) {
        match self.coordinates {
            Coordinates::AlignCorners if self.output > 1 => (self.input - 1, self.output - 1),
            _ => (self.input, self.output),
        }
    }

    fn ratio(self) -> f32 {
        self.lengths().0 as f32 / self.lengths().1 as f32
    }

    fn position(self, n: usize) -> f32 {
        match self.coordinates {
            Coordinates::HalfPixel => (n as f32 + 0.5) * self.ratio() - 0.5,
            Coordinates::Asymmetric | Coordinates::AlignCorners => n as f32 * self.ratio(),
        }
    }

    fn inside(self, position: f32) -> usize {
        (position as usize).min(self.input - 1)
    }

    fn nearest(self, n: usize, interpolation: Interpolation) -> i64 {
        self.inside(match (interpolation, self.coordinates) {
            (Interpolation::Floor, _) => self.position(n),
            // Taking a half off and adding it again would round twice.
            (_, Coordinates::HalfPixel) => (n as f32 + 0.5) * self.ratio(),
            _ => self.position(n).round(),
        }) as i64
    }

    /// The inputs on either side, and the weight of the second.
    fn neighbours(self, n: usize) -> (usize, usize, f32) {
        let position = self.position(n);
        let low = self.inside(position);
        (low, self.inside(position.ceil()), position - low as f32)
    }

    /// See [`IntegerBilinear`].
    fn byte_table(self, signed: bool) -> Result<Value> {
        let (input, output) = self.lengths();
        let step = ((1024 * input + output / 2) / output) as i64;
        let entry = |n: usize| {
            if !signed {
                let (low, high, weight) = self.neighbours(n);
                return [low as i32, high as i32, weight.to_bits() as i32];
            }
            let position =
                n as i64 * step + if self.coordinates == Coordinates::HalfPixel { step / 2 - 512 } else { 0 };
            let [low, high] =
                [position, position + 1023].map(|at| (at / 1024).clamp(0, self.input as i64 - 1));
            [low as i32, high as i32, (position - 1024 * low).clamp(-1024, 1024) as i32]
        };
        Value::table(&(0..self.output).flat_map(entry).collect::<Vec<_>>())
    }
}
