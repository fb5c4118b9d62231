//! The sum of two tensors of bytes that have one shape.

use core::mem::MaybeUninit;

use super::loops::Loops;
use super::{Activation, MicroRequantize};
use crate::operands::operands;
use crate::{Args, Clause, CpuKernel, Fault, Multiplier, Target};

operands! {
    /// The two terms, and the table of the requantisation.
    MicroAddOperands { a, b, scales => y }
}

/// How [`MicroAdd`] brings its terms together, before it requantises.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub enum MicroAddition {
    /// As [`IntegerArithmetic::Sum`](crate::IntegerArithmetic::Sum). Each term's entry is what
    /// [`MicroAddition::entry`] gives.
    FixedPoint {
        zero_points: [i32; 2],
        entries: [[i32; 2]; 2],
    },
    /// As [`FusedSum`](crate::FusedSum).
    Fused { ratios: [f32; 2], offset: f32 },
}

impl MicroAddition {
    /// For a term's multiplier, which is at most a half.
    pub fn entry(target: Target, multiplier: Multiplier) -> Option<[i32; 2]> {
        // A term has too few bits to tell this from a half, and the loops always shift.
        const NEARLY_HALF: Multiplier = Multiplier {
            mantissa: i32::MAX,
            exponent: -1,
        };
        match (multiplier.mantissa, multiplier.exponent) {
            (0x4000_0000, 0) => Some(MicroRequantize::encode(target, NEARLY_HALF)),
            (0x4000_0000.., ..0) => Some(MicroRequantize::encode(target, multiplier)),
            _ => None,
        }
    }
}

/// Adds `i8` or `u8`.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct MicroAdd {
    pub count: usize,
    pub input: Activation,
    pub addition: MicroAddition,
    /// It gives bytes, and has one entry if any.
    pub requantizer: MicroRequantize,
}

// SAFETY: the contract gives the sizes that the parameters imply, and the loops stay within those.
unsafe impl CpuKernel for MicroAdd {
    type Operands = MicroAddOperands;

    fn contract(&self) -> MicroAddOperands<Clause, Clause> {
        let terms = Clause::bytes(self.count).overwritable();
        MicroAddOperands {
            a: terms,
            b: terms,
            scales: self.requantizer.scales(1),
            y: self.requantizer.result(self.count),
        }
    }

    unsafe fn run(&self, args: &Args<MicroAddOperands>, _: usize) -> Result<(), Fault> {
        // SAFETY: the caller's promise is passed on.
        with_loops!(args.isa, |L| unsafe { self.compute::<L>(args) });
        Ok(())
    }
}

impl MicroAdd {
    #[inline(always)]
    unsafe fn compute<L: Loops>(&self, args: &Args<MicroAddOperands>) {
        let mut sums = MaybeUninit::<L::Sums>::uninit();
        let sums = sums.as_mut_ptr().cast::<i32>();
        let mut at = 0;
        while at < self.count {
            let len = (self.count - at).min(L::SUMS);
            // SAFETY: the buffers have `count` elements, and only sums that were written are read.
            unsafe {
                let terms = [args.a.start::<u8>().add(at), args.b.start::<u8>().add(at)];
                L::add(self.input, &self.addition, terms, sums, len);
                self.requantizer.write::<L>(&self.requantizer.block(
                    sums,
                    len,
                    args.scales,
                    0,
                    args.y,
                    at,
                ));
            }
            at += len;
        }
    }
}
