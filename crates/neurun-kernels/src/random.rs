//! Random numbers that depend only on a seed, a count of draws and their position.

use crate::{Clause, Fault, Isa, Number, Plain, Slices, UnaryOperands};

/// Floats from 0 to below 1, in steps of 2^-24. The input is the number of the draw.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct Random {
    pub seed: u64,
}

impl Plain for Random {
    type Operands = UnaryOperands;

    fn contract(&self) -> UnaryOperands<Clause, Clause> {
        UnaryOperands {
            x: Clause::of(Number::I64, 1),
            y: Clause::any(Number::F32),
        }
    }

    fn compute(&self, _: Isa, operands: Slices<'_, Self>) -> Result<(), Fault> {
        const BITS: u32 = f32::MANTISSA_DIGITS;
        let draw = operands.x.elements::<u64>()[0];
        let start = split_mix(split_mix(self.seed, 0), draw);
        for (position, y) in (0..).zip(operands.y.elements::<f32>()) {
            *y = (split_mix(start, position) >> (u64::BITS - BITS)) as i32 as f32
                / (1 << BITS) as f32;
        }
        Ok(())
    }
}

/// Number `n` of Steele, Lea and Flood's SplitMix64.
fn split_mix(seed: u64, n: u64) -> u64 {
    let z = seed.wrapping_add(n.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ (z >> 31)
}
