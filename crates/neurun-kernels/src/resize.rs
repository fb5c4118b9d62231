//! Interpolation. Where each output lies is worked out when the model is planned, and comes as
//! tables.

use crate::isa::vectorised_kernel;
use crate::kernel::share;
use crate::operands::operands;
use crate::simd::square::copy_transposed;
use crate::simd::{Floats, Ints, Simd};
use crate::{Args, ByteInput, Clause, Number};

operands! {
    /// The tables have `taps` entries for each output.
    InterpolateOperands { x, sources, weights => y }
}

/// Interpolates along the middle axis of `[outer, input, inner]`.
///
/// Each output is a weighted sum of `taps` inputs. `sources` lists them as `u32`, each below
/// `input`.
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
    /// 1, or if `inner` is 1 the lanes: that many rows are then transposed to fill the vectors.
    pub transposed_rows: usize,
}

vectorised_kernel!(unsafe Interpolate(InterpolateOperands) {
    fn contract(&self) -> InterpolateOperands<Clause, Clause> {
        let Self { outer, input, output, inner, taps, .. } = *self;
        InterpolateOperands {
            x: Clause::floats(outer * input * inner),
            sources: Clause::of(Number::U32, output * taps).trusted(),
            weights: Clause::floats(output * taps),
            y: Clause::floats(outer * output * inner),
        }
    }

    fn scratch_bytes(&self) -> usize {
        if self.transposed_rows == 1 { 0 } else { (self.input + self.output) * self.transposed_rows * size_of::<f32>() }
    }
});

impl Interpolate {
    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<InterpolateOperands>, task: usize) {
        let Self {
            outer,
            input,
            output,
            inner,
            ..
        } = *self;
        let x = args.x.start::<f32>();
        let y = args.y.start::<f32>();
        // SAFETY: the buffers have the stated shape, and the scratch a vector for each input and output.
        unsafe {
            if S::LANES > 1 && self.transposed_rows > 1 {
                let inputs = args.scratch::<f32>();
                let outputs = inputs.add(input * S::LANES);
                for row in share(outer, S::LANES, self.tasks, task).step_by(S::LANES) {
                    let height = (outer - row).min(S::LANES);
                    copy_transposed::<S, true>(
                        s,
                        (x.add(row * input), input),
                        (inputs, S::LANES),
                        [height, input],
                    );
                    for position in 0..output {
                        self.line(
                            s,
                            args,
                            position,
                            inputs,
                            outputs.add(position * S::LANES),
                            S::LANES,
                        );
                    }
                    copy_transposed::<S, false>(
                        s,
                        (outputs, S::LANES),
                        (y.add(row * output), output),
                        [output, height],
                    );
                }
                return;
            }
            let lines = share(outer * output, 1, self.tasks, task);
            let mut block = lines.start / output;
            let mut position = lines.start % output;
            for line in lines {
                self.line(
                    s,
                    args,
                    position,
                    x.add(block * input * inner),
                    y.add(line * inner),
                    inner,
                );
                position += 1;
                if position == output {
                    block += 1;
                    position = 0;
                }
            }
        }
    }

    /// Writes the `len` floats of one output, from inputs that are as long.
    #[inline(always)]
    unsafe fn line<S: Simd>(
        &self,
        s: S,
        args: &Args<InterpolateOperands>,
        position: usize,
        x: *const f32,
        y: *mut f32,
        len: usize,
    ) {
        // SAFETY: the tables have `taps` entries for each output, and the caller vouches for the rest.
        unsafe {
            let sources = args.sources.start::<u32>().add(position * self.taps);
            let weights = args.weights.start::<f32>().add(position * self.taps);
            macro_rules! weigh {
                ($taps:expr, |$tap:ident| $weight:expr, $row:expr) => {
                    s.for_vectors(
                        len,
                        #[inline(always)]
                        |at, count| {
                            let mut sum = s.float(0.0);
                            for $tap in 0..$taps {
                                // A tap of no weight only fills the table out, and must not bring in a NaN.
                                if $weight != 0.0 {
                                    sum = s.load(x.add($row as usize * len + at), count).mul_add(s.float($weight), sum);
                                }
                            }
                            s.store(y.add(at), sum, count);
                        },
                    )
                };
            }
            macro_rules! in_registers {
                ($taps:literal) => {{
                    let weights = *weights.cast::<[f32; $taps]>();
                    let sources = *sources.cast::<[u32; $taps]>();
                    weigh!($taps, |tap| weights[tap], sources[tap])
                }};
            }
            match self.taps {
                2 if S::LANES > 1 => in_registers!(2),
                4 if S::LANES > 1 => in_registers!(4),
                taps => weigh!(taps, |tap| *weights.add(tap), *sources.add(tap)),
            }
        }
    }
}

operands! {
    /// The images, and a table for each axis.
    BilinearOperands { x, rows, columns => y }
}

/// Bilinear interpolation of 8-bit images, stored channels last.
///
/// A table has three `i32` for each output: its two sources, and the second one's weight. LiteRT
/// weighs signed images in fixed point, in 1024ths, and unsigned ones by an `f32`, whose bits the
/// table then holds.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct IntegerBilinear {
    pub images: usize,
    /// The lengths of the input and of the output.
    pub rows: [usize; 2],
    pub columns: [usize; 2],
    pub channels: usize,
    pub signed: bool,
    pub tasks: usize,
}

vectorised_kernel!(unsafe IntegerBilinear(BilinearOperands) {
    fn contract(&self) -> BilinearOperands<Clause, Clause> {
        let Self { images, rows, columns, channels, .. } = *self;
        BilinearOperands {
            x: Clause::bytes(images * rows[0] * columns[0] * channels),
            rows: Clause::ints(3 * rows[1]).trusted(),
            columns: Clause::ints(3 * columns[1]).trusted(),
            y: Clause::bytes(images * rows[1] * columns[1] * channels),
        }
    }
});

impl IntegerBilinear {
    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<BilinearOperands>, task: usize) {
        let Self {
            images,
            rows,
            columns,
            channels,
            signed,
            ..
        } = *self;
        let input = ByteInput {
            signed,
            zero_point: 0,
        };
        for line in share(images * rows[1], 1, self.tasks, task) {
            // SAFETY: the tables have an entry for each output, whose sources lie in the input.
            unsafe {
                let [top, bottom, down] = *args.rows.start::<[i32; 3]>().add(line % rows[1]);
                let image = args
                    .x
                    .start::<u8>()
                    .add(line / rows[1] * rows[0] * columns[0] * channels);
                for column in 0..columns[1] {
                    let [left, right, across] = *args.columns.start::<[i32; 3]>().add(column);
                    let corners = [(top, left), (bottom, left), (top, right), (bottom, right)];
                    let y = args
                        .y
                        .start::<u8>()
                        .add((line * columns[1] + column) * channels);
                    for at in (0..channels).step_by(S::LANES) {
                        let mut values = [s.int(0); 4];
                        for n in 0..4 {
                            let pixel = corners[n].0 as usize * columns[0] + corners[n].1 as usize;
                            values[n] =
                                input.load(s, image.add(pixel * channels + at), channels - at);
                        }
                        let blend = if signed {
                            blend_signed(s, values, down, across)
                        } else {
                            blend_unsigned(s, values, down, across)
                        };
                        s.store_bytes(y.add(at), blend, channels - at);
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn blend_signed<S: Simd>(s: S, [a, b, c, d]: [S::I; 4], down: i32, across: i32) -> S::I {
    let up = 1024 - down;
    let back = 1024 - across;
    let sum = a * s.int(up * back)
        + b * s.int(down * back)
        + c * s.int(up * across)
        + d * s.int(down * across);
    // Half away from zero.
    (sum + s.int(1 << 19) + (sum >> s.int(31))) >> s.int(20)
}

#[inline(always)]
fn blend_unsigned<S: Simd>(s: S, [a, b, c, d]: [S::I; 4], down: i32, across: i32) -> S::I {
    let down = s.int(down).as_floats();
    let across = s.int(across).as_floats();
    let up = s.float(1.0) - down;
    let back = s.float(1.0) - across;
    let sum = a.to_floats() * up * back
        + b.to_floats() * down * back
        + c.to_floats() * up * across
        + d.to_floats() * down * across;
    (sum + s.float(0.5))
        .truncate()
        .max(s.int(0))
        .min(s.int(255))
}
