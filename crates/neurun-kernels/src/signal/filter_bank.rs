//! From the bins of a spectrum to the amplitudes of a few channels.

use crate::operands::operands;
use crate::{BinaryOperands, Clause, Fault, Isa, Number, Plain, Slices, UnaryOperands};

/// The `u32` squared magnitudes of complex int16 bins. Those outside `start..end` are zero.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct BinEnergy {
    pub bins: usize,
    pub start: usize,
    pub end: usize,
}

impl Plain for BinEnergy {
    type Operands = UnaryOperands;

    fn contract(&self) -> UnaryOperands<Clause, Clause> {
        UnaryOperands {
            x: Clause::of(Number::I16, 2 * self.bins),
            y: Clause::of(Number::U32, self.bins),
        }
    }

    fn compute(&self, _: Isa, operands: Slices<'_, Self>) -> Result<(), Fault> {
        let (bins, _) = operands.x.elements::<i16>().as_chunks();
        let square = |part: i16| i32::from(part).pow(2) as u32;
        for (n, (&[re, im], y)) in bins.iter().zip(operands.y.elements::<u32>()).enumerate() {
            let is_wanted = (self.start..self.end).contains(&n);
            *y = if is_wanted {
                square(re) + square(im)
            } else {
                0
            };
        }
        Ok(())
    }
}

operands! {
    /// The int16 weights on the two slopes, and for each band its first bin, its first weight and
    /// its width.
    FilterBankOperands { x, falling, rising, first_bins, first_weights, widths => y }
}

/// `u64` sums of `u32` energies under triangular filters. Channel `n` rises over band `n` and
/// falls over the next.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct FilterBank {
    pub channels: usize,
}

impl Plain for FilterBank {
    type Operands = FilterBankOperands;

    fn contract(&self) -> FilterBankOperands<Clause, Clause> {
        let bands = Clause::of(Number::I16, self.channels + 1);
        FilterBankOperands {
            x: Clause::any(Number::U32),
            falling: Clause::any(Number::I16),
            rising: Clause::any(Number::I16),
            first_bins: bands,
            first_weights: bands,
            widths: bands,
            y: Clause::of(Number::U64, self.channels),
        }
    }

    fn can_fail(&self) -> bool {
        true
    }

    fn compute(&self, _: Isa, operands: Slices<'_, Self>) -> Result<(), Fault> {
        let x = operands.x.elements::<u32>();
        let first_bins = operands.first_bins.elements();
        let first_weights = operands.first_weights.elements();
        let widths = operands.widths.elements();
        let slopes = [
            operands.rising.elements::<i16>(),
            operands.falling.elements(),
        ];
        for (channel, y) in operands.y.elements::<u64>().iter_mut().enumerate() {
            *y = 0;
            for (band, slope) in (channel..).zip(slopes) {
                let energies = part(x, first_bins[band], widths[band])?;
                let weights = part(slope, first_weights[band], widths[band])?;
                for (&energy, &weight) in energies.iter().zip(weights) {
                    *y = y.wrapping_add_signed(i64::from(energy) * i64::from(weight));
                }
            }
        }
        Ok(())
    }
}

/// A band that has no width may start anywhere.
#[inline(always)]
fn part<T>(whole: &[T], start: i16, width: i16) -> Result<&[T], Fault> {
    if width <= 0 {
        return Ok(&[]);
    }
    let start = usize::try_from(start).map_err(|_| Fault::Index)?;
    whole.get(start..start + width as usize).ok_or(Fault::Index)
}

/// The nearest `u32` to the root of each `u64` in `a`, shifted right by the one `i32` in `b`.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct IntegerRoot {
    pub len: usize,
}

impl Plain for IntegerRoot {
    type Operands = BinaryOperands;

    fn contract(&self) -> BinaryOperands<Clause, Clause> {
        BinaryOperands {
            a: Clause::of(Number::U64, self.len),
            b: Clause::ints(1),
            y: Clause::of(Number::U32, self.len),
        }
    }

    fn compute(&self, _: Isa, operands: Slices<'_, Self>) -> Result<(), Fault> {
        let bits = operands.b.elements::<i32>()[0] as u32;
        let x = operands.a.elements::<u64>();
        for (&x, y) in x.iter().zip(operands.y.elements::<u32>()) {
            *y = nearest_root(x).unbounded_shr(bits);
        }
        Ok(())
    }
}

/// Finds one bit after another, which needs neither a division nor a table.
#[inline(always)]
fn nearest_root(x: u64) -> u32 {
    let square = |root: u32| u64::from(root) * u64::from(root);
    let mut root = 0;
    let mut bit = 1 << ((x | 1).ilog2() / 2);
    while bit > 0 {
        if square(root | bit) <= x {
            root |= bit;
        }
        bit >>= 1;
    }
    // The root of a number that fits 32 bits is kept within 16.
    let greatest = if x >> 32 == 0 { 0xffff } else { u32::MAX };
    let rounds_up = x - square(root) > u64::from(root) && root < greatest;
    root + u32::from(rounds_up)
}
