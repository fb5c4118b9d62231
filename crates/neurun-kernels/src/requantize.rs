//! The way from 32-bit sums to a convolution's output.

use core::mem::MaybeUninit;

use crate::quantize::whole_steps;
use crate::simd::{self, Floats, Ints, Simd};
use crate::{ByteOutput, Clause, Function, Functions, Input, Multiplier, Number, Output};

/// How each channel's sum is brought to the output's scale, and what the table of scales then
/// holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub enum Rescale {
    /// By a [`Multiplier`]. The table holds all mantissas, then all exponents.
    FixedPoint,
    /// By an `f64`, rounding half away from zero.
    HalfAway,
    /// By an `f32`, rounding half to even.
    HalfEven,
    /// The same for an output that is quantised by channel. The table has all factors, then the
    /// least steps, then the greatest, and then the zero points as `f32`.
    HalfEvenByChannel,
    /// Not at all: the output is the `i32` sums, and the table is empty.
    Sums,
    /// The output is `f32`: the sum times the table's one factor or its channel's, plus that
    /// channel's shift, plus an addend of the output's shape. It may be written over the addend.
    #[allow(missing_docs)]
    Real { per_channel: bool },
    /// To f32 as for `Real`, through the kernel's functions, and then to bytes by ONNX's rule. The
    /// table has every channel's factor, then their shifts, then their output scales, and then their
    /// zero points.
    ThroughReal,
}

/// The last stage of a convolution of 8-bit values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct Requantize {
    pub rescale: Rescale,
    pub output: ByteOutput,
}

impl Requantize {
    /// The clause for the table of scales.
    pub(crate) fn scales(self, channels: usize) -> Clause {
        match self.rescale {
            Rescale::FixedPoint => Clause::ints(2 * channels),
            Rescale::HalfAway => Clause::of(Number::F64, channels),
            Rescale::HalfEven | Rescale::Real { per_channel: true } => Clause::floats(channels),
            Rescale::Real { per_channel: false } => Clause::floats(1),
            Rescale::HalfEvenByChannel | Rescale::ThroughReal => Clause::floats(4 * channels),
            Rescale::Sums => Clause::bytes(0),
        }
    }

    /// The clause for an output of `count` elements.
    pub(crate) fn result(self, count: usize) -> Clause {
        match self.rescale {
            Rescale::Sums => Clause::ints(count),
            Rescale::Real { .. } => Clause::floats(count),
            _ => Clause::bytes(count),
        }
    }
}

/// That stage with its buffers.
#[derive(Clone, Copy)]
pub(crate) struct Requantizer {
    pub(crate) requantize: Requantize,
    scales: *const i32,
    shifts: Option<*const f32>,
    addend: Option<*const f32>,
    /// For [`Rescale::ThroughReal`].
    functions: *const Functions,
    y: *mut u8,
    pub(crate) channels: usize,
    /// The elements from one pixel of the output to the next.
    pub(crate) stride: usize,
}

/// The multipliers of one vector of channels.
#[derive(Clone, Copy)]
pub(crate) struct Scale<S: Simd> {
    /// Whether they are floats, or fixed-point factors below a quarter, as nearly all are.
    is_usual: bool,
    /// Whether they also suit [`Simd::rescale`]. Those of a channel that training has switched off
    /// may not.
    is_quick: bool,
    prepared: [S::I; 4],
}

impl Requantizer {
    #[inline(always)]
    pub(crate) fn new(
        requantize: Requantize,
        scales: Input,
        y: Output,
        [pixels, channels]: [usize; 2],
    ) -> Self {
        let stride = match requantize.rescale {
            Rescale::Sums | Rescale::Real { .. } => y.stride::<i32>(pixels, channels),
            _ => y.stride::<u8>(pixels, channels),
        };
        Self {
            requantize,
            scales: scales.start(),
            shifts: None,
            addend: None,
            functions: const { &Functions([None; Functions::CAPACITY]) },
            y: y.start(),
            channels,
            stride,
        }
    }

    /// With what [`Rescale::Real`] adds.
    #[inline(always)]
    pub(crate) fn with_real_terms(self, shifts: Input, addend: Input) -> Self {
        Self {
            shifts: shifts.optional(),
            addend: addend.optional(),
            ..self
        }
    }

    /// With what [`Rescale::ThroughReal`] applies, which must outlive it.
    #[inline(always)]
    pub(crate) fn with_functions(self, functions: &Functions) -> Self {
        Self { functions, ..self }
    }

    #[inline(always)]
    pub(crate) unsafe fn scale<S: Simd>(&self, s: S, channel: usize, count: usize) -> Scale<S> {
        if self.requantize.rescale == Rescale::HalfEven {
            // SAFETY: the table has an entry for each of the `count` channels from `channel` on.
            let factor = unsafe { s.load_ints(self.scales.add(channel), count) };
            return Scale {
                is_usual: true,
                is_quick: true,
                prepared: [factor; 4],
            };
        } else if let Rescale::HalfEvenByChannel | Rescale::ThroughReal = self.requantize.rescale {
            return Scale {
                is_usual: !S::TARGET.is_microcontroller(),
                is_quick: true,
                // SAFETY: likewise.
                prepared: unsafe { self.by_channel(s, channel, count) },
            };
        } else if self.requantize.rescale != Rescale::FixedPoint {
            return Scale {
                is_usual: false,
                is_quick: false,
                prepared: [s.int(0); 4],
            };
        }
        // SAFETY: the table has an entry for each of the `count` channels from `channel` on.
        let (mantissa, exponent) = unsafe {
            (
                s.load_ints(self.scales.add(channel), count),
                s.load_ints(self.scales.add(self.channels + channel), count),
            )
        };
        // A mantissa of zero, as in a lane past the last channel, may have any shift.
        let shift = (((mantissa - s.int(1)) >> s.int(31)) & s.int(2)) - exponent;
        let is_quick =
            S::MAX_QUICK_SHIFT == 31 || !(s.int(S::MAX_QUICK_SHIFT) - shift).any_negative();
        let prepared = if is_quick {
            s.prepare_rescale(mantissa, shift)
        } else {
            simd::prepare_rescale(s, mantissa, shift)
        };
        Scale {
            is_usual: !(shift - s.int(2)).any_negative(),
            is_quick,
            prepared,
        }
    }

    /// The four rows of a table that ends with zero points.
    #[inline(always)]
    unsafe fn by_channel<S: Simd>(&self, s: S, channel: usize, count: usize) -> [S::I; 4] {
        let mut rows = [s.int(0); 4];
        for n in 0..4 {
            // SAFETY: the caller vouches for the channels.
            rows[n] = unsafe { s.load_ints(self.scales.add(n * self.channels + channel), count) };
        }
        rows[3] = rows[3].as_floats().round();
        rows
    }

    /// Writes a tile of sums of [`Rescale::Real`].
    #[inline(always)]
    pub(crate) unsafe fn finish_real<S: Simd, const MR: usize, const NV: usize>(
        &self,
        s: S,
        sums: [[S::I; NV]; MR],
        per_channel: bool,
        [pixel, pixels]: [usize; 2],
        [first, filters]: [usize; 2],
    ) {
        unrolled!(v in 0..NV, {
            let channel = first + v * S::LANES;
            let count = if v + 1 < NV { S::LANES } else { filters - v * S::LANES };
            // SAFETY: the tables have an entry for each channel, and the tile lies in the output.
            unsafe {
                let terms = self.real_terms(s, per_channel, channel, count);
                for r in 0..MR {
                    if r < pixels {
                        self.store_real(s, sums[r][v], terms, pixel + r, channel, count);
                    }
                }
            }
        });
    }

    /// The factors and the shifts of [`Rescale::Real`].
    #[inline(always)]
    unsafe fn real_terms<S: Simd>(
        &self,
        s: S,
        per_channel: bool,
        channel: usize,
        count: usize,
    ) -> [S::F; 2] {
        // SAFETY: the caller vouches for the channels.
        unsafe {
            let factor = if per_channel {
                s.load_ints(self.scales.add(channel), count)
            } else {
                s.int(*self.scales)
            };
            let shift = match self.shifts {
                Some(shifts) => s.load(shifts.add(channel), count),
                None => s.float(-0.0),
            };
            [factor.as_floats(), shift]
        }
    }

    #[inline(always)]
    unsafe fn store_real<S: Simd>(
        &self,
        s: S,
        sums: S::I,
        [factor, shift]: [S::F; 2],
        pixel: usize,
        channel: usize,
        count: usize,
    ) {
        let mut real = sums.to_floats() * factor + shift;
        // SAFETY: the caller vouches for the pixel and the channels.
        unsafe {
            if let Some(addend) = self.addend {
                real = real + s.load(addend.add(pixel * self.channels + channel), count);
            }
            s.store(
                self.y.cast::<f32>().add(pixel * self.stride + channel),
                real,
                count,
            );
        }
    }

    /// Writes a tile of sums. Each range is its first pixel or channel in the whole output, and a
    /// count.
    #[inline(always)]
    pub(crate) unsafe fn finish<S: Simd, const MR: usize, const NV: usize>(
        &self,
        s: S,
        mut sums: [[S::I; NV]; MR],
        scales: &[Scale<S>; NV],
        pixels: [usize; 2],
        channels: [usize; 2],
    ) {
        let output = self.requantize.output;
        let mut usual = true;
        for v in 0..NV {
            usual &= scales[v].is_usual;
        }
        if !usual {
            // Copies are passed, or the originals would have to live in memory throughout.
            let requantizer = *self;
            let mut copy = MaybeUninit::<[[S::I; NV]; MR]>::uninit();
            let copy = copy.as_mut_ptr().cast::<S::I>();
            // SAFETY: the copy is written before it is read, and the caller's promise is passed on.
            unsafe {
                for r in 0..MR {
                    for v in 0..NV {
                        copy.add(r * NV + v).write(sums[r][v]);
                    }
                }
                return requantizer.finish_any(s, copy, NV, pixels, channels);
            }
        }
        macro_rules! rescale {
            ($v:ident, |$x:ident| $y:expr) => {
                for r in 0..MR {
                    let $x = sums[r][$v];
                    sums[r][$v] = $y;
                }
            };
        }
        let is_through_real =
            !S::TARGET.is_microcontroller() && self.requantize.rescale == Rescale::ThroughReal;
        if is_through_real {
            unrolled!(v in 0..NV, { rescale!(v, |x| to_real::<S>(x, &scales[v].prepared).as_ints()); });
            // SAFETY: they outlive it.
            match unsafe { &*self.functions } {
                Functions([None, ..]) => {}
                &Functions([Some(Function::Clamp { min, max }), None, ..]) => {
                    unrolled!(v in 0..NV, { rescale!(v, |x| x.as_floats().clamp(s.float(min), s.float(max)).as_ints()); });
                }
                functions => {
                    let mut copy = MaybeUninit::<[[S::I; NV]; MR]>::uninit();
                    let copy = copy.as_mut_ptr().cast::<S::I>();
                    // SAFETY: the copy is written before it is read.
                    unsafe {
                        for n in 0..MR * NV {
                            copy.add(n).write(sums[n / NV][n % NV]);
                        }
                        functions.apply(s, copy.cast(), [1, MR * NV * S::LANES, 0]);
                        for n in 0..MR * NV {
                            sums[n / NV][n % NV] = copy.add(n).read();
                        }
                    }
                }
            }
        }
        unrolled!(v in 0..NV, {
            let Scale { is_quick, prepared, .. } = &scales[v];
            if is_through_real {
                rescale!(v, |x| from_real(s, x.as_floats(), prepared));
            } else if self.requantize.rescale == Rescale::HalfEven {
                rescale!(v, |x| half_even(s, x, prepared[0].as_floats()));
            } else if !S::TARGET.is_microcontroller() && self.requantize.rescale == Rescale::HalfEvenByChannel {
                rescale!(v, |x| half_even_by_channel::<S>(x, prepared));
            } else if S::MAX_QUICK_SHIFT < 31 && !is_quick {
                rescale!(v, |x| simd::rescale::<S, true>(s, x, prepared));
            } else if output.min < output.zero_point {
                rescale!(v, |x| s.rescale::<true>(x, prepared));
            } else {
                rescale!(v, |x| s.rescale::<false>(x, prepared));
            }
        });

        // Four vectors make one of bytes, so a narrow tile has several pixels in it.
        let each = if NV == 3 { 4 } else { NV };
        let y = self.y.wrapping_add(pixels[0] * self.stride + channels[0]);
        for group in 0..MR.div_ceil(4 / each) {
            let first = group * (4 / each);
            let mut values = [sums[0][0]; 4];
            for n in 0..4 {
                values[n] = sums[(first + n / each).min(MR - 1)][(n % each).min(NV - 1)];
            }
            let bytes = s.narrow(values, output);
            for part in 0..4 / each {
                if first + part < pixels[1].min(MR) {
                    let into = y.wrapping_add((first + part) * self.stride);
                    // SAFETY: the tile lies in the output.
                    unsafe {
                        match each {
                            1 => s.store_packed::<4>(into, bytes, part, channels[1]),
                            2 => s.store_packed::<2>(into, bytes, part, channels[1]),
                            _ => s.store_packed::<1>(into, bytes, part, channels[1]),
                        }
                    }
                }
            }
        }
    }

    /// The same for every rescaling, from sums in memory that have `vectors` for each pixel.
    #[inline(always)]
    pub(crate) unsafe fn finish_any<S: Simd>(
        &self,
        s: S,
        sums: *const S::I,
        vectors: usize,
        [pixel, pixels]: [usize; 2],
        [first, filters]: [usize; 2],
    ) {
        // SAFETY: the tables have an entry for each channel, and the tile lies in the output.
        s.enable(
            #[inline(always)]
            move || unsafe {
                let Self {
                    requantize: Requantize { rescale, output },
                    scales,
                    y,
                    channels,
                    stride,
                    ..
                } = *self;
                for v in 0..vectors {
                    let channel = first + v * S::LANES;
                    let count = (filters - v * S::LANES).min(S::LANES);
                    macro_rules! each {
                        (|$at:ident, $sums:ident| $write:expr) => {
                            for r in 0..pixels {
                                let $at = (pixel + r) * stride + channel;
                                let $sums = *sums.add(r * vectors + v);
                                $write;
                            }
                        };
                    }
                    match rescale {
                        Rescale::ThroughReal if S::TARGET.is_microcontroller() => {
                            unreachable!("microcontrollers lack it")
                        }
                        Rescale::ThroughReal => {
                            let prepared = self.by_channel(s, channel, count);
                            each!(|at, sums| {
                                let mut real = to_real::<S>(sums, &prepared);
                                (*self.functions).apply(
                                    s,
                                    (&raw mut real).cast(),
                                    [1, S::LANES, 0],
                                );
                                output.store(s, y.add(at), from_real(s, real, &prepared), count)
                            });
                        }
                        Rescale::Sums => {
                            each!(|at, sums| s.store_ints(y.cast::<i32>().add(at), sums, count))
                        }
                        Rescale::FixedPoint => {
                            let mantissa = s.load_ints(scales.add(channel), count);
                            let exponent = s.load_ints(scales.add(channels + channel), count);
                            let scale = VectorMultiplier::new(s, mantissa, exponent);
                            each!(|at, sums| output.store(s, y.add(at), scale.apply(sums), count));
                        }
                        Rescale::HalfAway => {
                            let factors = scales.cast::<f64>().add(channel);
                            each!(|at, sums| output.store(
                                s,
                                y.add(at),
                                s.scale_half_away(sums, factors, count),
                                count
                            ));
                        }
                        Rescale::HalfEven => {
                            let factor = s.load(scales.add(channel).cast(), count);
                            each!(|at, sums| output.store(
                                s,
                                y.add(at),
                                half_even(s, sums, factor),
                                count
                            ));
                        }
                        Rescale::HalfEvenByChannel => {
                            let prepared = self.by_channel(s, channel, count);
                            each!(|at, sums| output.store(
                                s,
                                y.add(at),
                                half_even_by_channel::<S>(sums, &prepared),
                                count
                            ));
                        }
                        Rescale::Real { per_channel } => {
                            let terms = self.real_terms(s, per_channel, channel, count);
                            for r in 0..pixels {
                                self.store_real(
                                    s,
                                    *sums.add(r * vectors + v),
                                    terms,
                                    pixel + r,
                                    channel,
                                    count,
                                );
                            }
                        }
                    }
                }
            },
        );
    }
}

/// The first half of [`Rescale::ThroughReal`].
#[inline(always)]
fn to_real<S: Simd>(sums: S::I, &[factor, shift, ..]: &[S::I; 4]) -> S::F {
    sums.to_floats() * factor.as_floats() + shift.as_floats()
}

/// Its second half, which gives stored values.
#[inline(always)]
fn from_real<S: Simd>(s: S, real: S::F, &[.., step, zero_point]: &[S::I; 4]) -> S::I {
    whole_steps(s, real / step.as_floats(), true) + zero_point
}

/// Exact wherever the result is within reach of a byte.
#[inline(always)]
fn half_even<S: Simd>(s: S, sums: S::I, factor: S::F) -> S::I {
    (sums.to_floats() * factor)
        .clamp(s.float(-1024.0), s.float(1024.0))
        .round()
}

/// The stored values, from the factors, the bounds on the steps and the zero points.
#[inline(always)]
fn half_even_by_channel<S: Simd>(
    sums: S::I,
    &[factor, least, most, zero_point]: &[S::I; 4],
) -> S::I {
    (sums.to_floats() * factor.as_floats())
        .clamp(least.as_floats(), most.as_floats())
        .round()
        + zero_point
}

/// A [`Multiplier`] in each lane.
#[derive(Clone, Copy)]
pub(crate) struct VectorMultiplier<S: Simd> {
    s: S,
    mantissa: S::I,
    left: S::I,
    right: S::I,
    mask: S::I,
}

impl<S: Simd> VectorMultiplier<S> {
    #[inline(always)]
    fn new(s: S, mantissa: S::I, exponent: S::I) -> Self {
        let left = exponent.max(s.int(0));
        let right = left - exponent;
        Self {
            s,
            mantissa,
            left,
            right,
            mask: (s.int(1) << right) - s.int(1),
        }
    }

    #[inline(always)]
    pub(crate) fn splat(s: S, multiplier: Multiplier) -> Self {
        Self::new(s, s.int(multiplier.mantissa), s.int(multiplier.exponent))
    }

    /// As [`Multiplier::apply`].
    #[inline(always)]
    pub(crate) fn apply(self, x: S::I) -> S::I {
        let high = (x << self.left).mul_q31(self.mantissa);
        let sign = self.s.int(31);
        // The remainder is compared rather than a half added, which could overflow.
        let threshold = (self.mask >> self.s.int(1)) - (high >> sign);
        (high >> self.right) - ((threshold - (high & self.mask)) >> sign)
    }
}
