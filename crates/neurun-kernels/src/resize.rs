//! Interpolation. Where each output lies is worked out when the model is planned, and comes as tables.

use crate::isa::vectorised_kernel;
use crate::kernel::share;
use crate::simd::{Floats, Simd};
use crate::{Args, Fault, Io, Plain};

/// `(x, sources, weights) -> y`, along the middle axis of `[outer, input, inner]`.
///
/// Each output is a weighted sum of `taps` inputs. `sources` lists them as `u32`, each below `input`.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct Interpolate {
    pub outer: usize,
    pub input: usize,
    pub output: usize,
    pub inner: usize,
    pub taps: usize,
    pub tasks: usize,
}

vectorised_kernel!(Interpolate);

impl Interpolate {
    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<'_>, task: usize) {
        let Self { outer, input, output, inner, taps, .. } = *self;
        let lines = share(outer * output, 1, self.tasks, task);
        let (mut block, mut position) = (lines.start / output, lines.start % output);
        for line in lines {
            // SAFETY: the buffers have the stated shape, and the tables `taps` entries for each output.
            unsafe {
                let (x, y) = (
                    args.input::<f32>(0).add(block * input * inner),
                    args.output::<f32>(0).add(line * inner),
                );
                let (sources, weights) =
                    (args.input::<u32>(1).add(position * taps), args.input::<f32>(2).add(position * taps));
                s.for_vectors(
                    inner,
                    #[inline(always)]
                    |at, count| {
                        let mut sum = s.float(0.0);
                        for tap in 0..taps {
                            let value = s.load(x.add(*sources.add(tap) as usize * inner + at), count);
                            sum = value.mul_add(s.float(*weights.add(tap)), sum);
                        }
                        s.store(y.add(at), sum, count);
                    },
                );
            }
            (block, position) = if position + 1 == output { (block + 1, 0) } else { (block, position + 1) };
        }
    }
}

/// `(x, row table, column table) -> y`: bilinear interpolation of 8-bit images, stored channels last.
///
/// A table has three `i32` for each output: its two sources, and the second one's weight. LiteRT weighs signed
/// images in fixed point, in 1024ths, and unsigned ones by an `f32`, whose bits the table then holds.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct IntegerBilinear {
    /// Of the input.
    pub rows: usize,
    pub columns: usize,
    pub channels: usize,
    pub signed: bool,
}

impl Plain for IntegerBilinear {
    fn compute(&self, io: &mut Io<'_>) -> Result<(), Fault> {
        let (rows, columns) = (io.input::<i32>(1).as_chunks().0, io.input::<i32>(2).as_chunks().0);
        let mut pixels = io.output::<u8>(0).chunks_exact_mut(self.channels);
        for image in io.input::<u8>(0).chunks_exact(self.rows * self.columns * self.channels) {
            let pixel = |row: i32, column: i32| {
                &image[(row as usize * self.columns + column as usize) * self.channels..][..self.channels]
            };
            for &[top, bottom, down] in rows {
                for (&[left, right, across], y) in columns.iter().zip(&mut pixels) {
                    let corners =
                        [pixel(top, left), pixel(bottom, left), pixel(top, right), pixel(bottom, right)];
                    if self.signed {
                        blend_signed(corners, down, across, y);
                    } else {
                        blend_unsigned(
                            corners,
                            f32::from_bits(down as u32),
                            f32::from_bits(across as u32),
                            y,
                        );
                    }
                }
            }
        }
        Ok(())
    }
}

fn blend_signed([a, b, c, d]: [&[u8]; 4], down: i32, across: i32, y: &mut [u8]) {
    let (up, back) = (1024 - down, 1024 - across);
    for (n, y) in y.iter_mut().enumerate() {
        let term = |corner: &[u8], weight: i32| i32::from(corner[n] as i8).wrapping_mul(weight);
        let terms = [term(a, up * back), term(b, down * back), term(c, up * across), term(d, down * across)];
        let sum = terms.into_iter().fold(0, i32::wrapping_add);
        *y = ((sum + if sum > 0 { 1 << 19 } else { -(1 << 19) }) / (1 << 20)) as u8;
    }
}

fn blend_unsigned([a, b, c, d]: [&[u8]; 4], down: f32, across: f32, y: &mut [u8]) {
    let (up, back) = (1.0 - down, 1.0 - across);
    for (n, y) in y.iter_mut().enumerate() {
        let term =
            |corner: &[u8], vertical: f32, horizontal: f32| f32::from(corner[n]) * vertical * horizontal;
        *y = (term(a, up, back) + term(b, down, back) + term(c, up, across) + term(d, down, across) + 0.5)
            as u8;
    }
}
