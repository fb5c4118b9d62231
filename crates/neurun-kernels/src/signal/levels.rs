//! The levels of channels: taking away their noise, and compressing their range.

use crate::operands::operands;
use crate::{Clause, Fault, Isa, Number, Plain, Slices, TableOperands};

operands! {
    /// All are `u32`.
    SubtractNoiseOperands { x, noise => y, new_noise }
}

/// Follows each channel's noise with a low-pass filter, and subtracts it.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct SubtractNoise {
    pub channels: usize,
    /// The weight of the input in the new noise, for even and for odd channels.
    pub attack: [u32; 2],
    /// The weight of the old noise, likewise.
    pub decay: [u32; 2],
    /// The share of the input that always remains.
    pub floor: u32,
    /// The fractional bits of those three.
    pub weight_bits: u32,
    /// The fractional bits of the noise.
    pub noise_bits: u32,
    /// Whether the noise drops at once to an input that is below it.
    pub clamps: bool,
}

impl Plain for SubtractNoise {
    type Operands = SubtractNoiseOperands;

    fn contract(&self) -> SubtractNoiseOperands<Clause, Clause> {
        let levels = Clause::of(Number::U32, self.channels);
        SubtractNoiseOperands {
            x: levels,
            noise: levels,
            y: levels,
            new_noise: levels,
        }
    }

    fn compute(&self, _: Isa, operands: Slices<'_, Self>) -> Result<(), Fault> {
        let x = operands.x.elements::<u32>();
        let old_noise = operands.noise.elements::<u32>();
        let y = operands.y.elements::<u32>();
        let new_noise = operands.new_noise.elements::<u32>();
        let times = |level: u32, weight: u32| u64::from(level) * u64::from(weight);
        for n in 0..self.channels {
            let level = x[n] << self.noise_bits;
            let kept = times(old_noise[n], self.decay[n % 2]);
            let mixed = kept.wrapping_add(times(level, self.attack[n % 2]));
            let noise = (mixed >> self.weight_bits) as u32;
            let removed = noise.min(level);
            new_noise[n] = if self.clamps { removed } else { noise };
            let floor = (times(x[n], self.floor) >> self.weight_bits) as u32;
            y[n] = floor.max((level - removed) >> self.noise_bits);
        }
        Ok(())
    }
}

operands! {
    /// `gains` has the int16 gain at a noise of 0 and 1. Then each octave has four entries: the
    /// three coefficients of a parabola, and one that is not used.
    GainControlOperands { x, noise, gains => y }
}

/// Per-channel automatic gain control (PCAN), on `u32` levels.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct GainControl {
    pub channels: usize,
    /// Brings a level times its gain to 12 fractional bits.
    pub shift: u32,
}

impl Plain for GainControl {
    type Operands = GainControlOperands;

    fn contract(&self) -> GainControlOperands<Clause, Clause> {
        let levels = Clause::of(Number::U32, self.channels);
        GainControlOperands {
            x: levels,
            noise: levels,
            gains: Clause::of(Number::I16, 125),
            y: levels,
        }
    }

    fn compute(&self, _: Isa, operands: Slices<'_, Self>) -> Result<(), Fault> {
        let x = operands.x.elements::<u32>();
        let noise = operands.noise.elements::<u32>();
        let gains = operands.gains.elements();
        for ((&x, &noise), y) in x.iter().zip(noise).zip(operands.y.elements::<u32>()) {
            let gain = gain(gains, noise) as u32;
            let ratio = ((u64::from(x) * u64::from(gain)) >> self.shift) as u32;
            // A quarter of the square below 2, and one less from there on, with 6 fractional bits.
            *y = if ratio < 2 << 12 {
                (ratio * ratio) >> (2 + 2 * 12 - 6)
            } else {
                (ratio - (1 << 12)) >> (12 - 6)
            };
        }
        Ok(())
    }
}

#[inline(always)]
fn gain(table: &[i16], noise: u32) -> i16 {
    if noise <= 2 {
        return table[noise as usize];
    }
    let (octave, within) = octave::<10>(noise);
    let coefficient = |power: usize| i32::from(table[4 * octave as usize - 2 + power]);
    let slope = (coefficient(1) << 5) + ((coefficient(2) * within) >> 5);
    let rise = slope.wrapping_mul(within).wrapping_add(1 << 14) >> 15;
    (coefficient(0) + rise) as i16
}

/// `scale * ln(x << shift)` of each `u32`, as int16. The table has `log2(1 + t) - t` in 65536ths,
/// as 129 `u16` for `t` from 0 to 1.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct IntegerLog {
    pub len: usize,
    pub shift: u32,
    pub scale: u32,
}

impl Plain for IntegerLog {
    type Operands = TableOperands;

    fn contract(&self) -> TableOperands<Clause, Clause> {
        TableOperands {
            x: Clause::of(Number::U32, self.len),
            table: Clause::of(Number::U16, 129),
            y: Clause::of(Number::I16, self.len),
        }
    }

    fn compute(&self, _: Isa, operands: Slices<'_, Self>) -> Result<(), Fault> {
        const LN_2: u64 = (core::f64::consts::LN_2 * 65536.0) as u64;
        const HALF: u32 = 1 << 15;
        let table = operands.table.elements::<u16>();
        let x = operands.x.elements::<u32>();
        for (&x, y) in x.iter().zip(operands.y.elements::<i16>()) {
            let (octave, within) = octave::<16>((x << self.shift).max(1));
            let segment = (within >> 9) as usize;
            let low = i32::from(table[segment]);
            let high = i32::from(table[segment + 1]);
            // A true interpolation would shift by 9. Models were trained on this one.
            let correction = low + (((high - low) * (within & 511)) >> 16);
            let log2 = (octave << 16) + (within + correction) as u32;
            let ln = ((u64::from(log2) * LN_2 + u64::from(HALF)) >> 16) as u32;
            let scaled = ln.wrapping_mul(self.scale).wrapping_add(HALF) >> 16;
            *y = scaled.min(i16::MAX as u32) as i16;
        }
        Ok(())
    }
}

/// The position of a positive number's leading one, and the `BITS` bits that follow it.
#[inline(always)]
fn octave<const BITS: u32>(x: u32) -> (u32, i32) {
    let zeros = x.leading_zeros();
    (31 - zeros, (x << zeros << 1 >> (32 - BITS)) as i32)
}
