//! Random operands, and the naive requantisation that every test ends with.

use alloc::vec;
use alloc::vec::Vec;
use core::fmt::Debug;
use core::ops::Range;
use core::ptr;

use neurun_kernels::{
    Activation, Axis, ByteOutput, CpuKernel, Isa, MicroRequantize, MicroRule, Multiplier, Target,
    Window,
};
use proptest::prelude::*;

const GUARD: u8 = 0xa5;
const GUARD_BYTES: usize = 64;

pub(crate) struct Case {
    pub(crate) isa: Isa,
    state: u64,
}

/// Elements at an address that is aligned for them, and often for no more.
pub(crate) struct Operand {
    words: Vec<u64>,
    bytes: Range<usize>,
}

/// A last stage, its table, and what those stand for.
pub(crate) struct Ending {
    pub(crate) requantizer: MicroRequantize,
    pub(crate) table: Operand,
    factors: Vec<f64>,
}

impl Operand {
    fn new(values: &[i32], size: usize, start: usize) -> Self {
        let bytes = start..start + size * values.len();
        let mut all = vec![GUARD; (bytes.end + GUARD_BYTES).next_multiple_of(8)];
        for (place, value) in all[bytes.clone()].chunks_mut(size).zip(values) {
            place.copy_from_slice(&value.to_le_bytes()[..size]);
        }
        let words = all
            .as_chunks()
            .0
            .iter()
            .map(|&word| u64::from_le_bytes(word))
            .collect();
        Self { words, bytes }
    }

    pub(crate) fn ints(values: &[i32]) -> Self {
        Self::new(values, 4, 0)
    }

    fn pointer(&mut self) -> *mut [u8] {
        ptr::slice_from_raw_parts_mut(
            self.words
                .as_mut_ptr()
                .cast::<u8>()
                .wrapping_add(self.bytes.start),
            self.bytes.len(),
        )
    }
}

impl Case {
    pub(crate) fn new(isa: Isa, seed: u64) -> Self {
        Self {
            isa,
            state: seed | 1,
        }
    }

    pub(crate) fn target(&self) -> Target {
        self.isa.target()
    }

    pub(crate) fn int(&mut self, range: Range<i32>) -> i32 {
        self.state = self
            .state
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1);
        range
            .start
            .wrapping_add(((self.state >> 32) as u32 % range.end.abs_diff(range.start)) as i32)
    }

    pub(crate) fn len(&mut self, range: Range<usize>) -> usize {
        self.int(range.start as i32..range.end as i32) as usize
    }

    pub(crate) fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.len(0..choices.len())]
    }

    pub(crate) fn ints(&mut self, count: usize, range: Range<i32>) -> Vec<i32> {
        (0..count).map(|_| self.int(range.clone())).collect()
    }

    pub(crate) fn activations(&mut self, input: Activation, count: usize) -> (Vec<i32>, Operand) {
        let values = self.ints(count, range_of(input));
        let operand = Operand::new(&values, input.size(), self.len(0..4) * input.size());
        (values, operand)
    }

    pub(crate) fn window(&mut self, channels: usize) -> Window {
        let is_pointwise = self.len(0..4) == 0;
        let [rows, columns] = [4, 8].map(|most| {
            if is_pointwise {
                return Axis::pointwise(self.len(1..most));
            }
            let kernel = self.len(1..4);
            let dilation = self.pick(&[1, 1, 2]);
            let span = (kernel - 1) * dilation + 1;
            let input = span + self.len(0..most);
            let stride = self.len(1..3);
            let [before, after] = [(); 2].map(|()| self.len(0..kernel));
            let output = (before + input + after - span) / stride + 1;
            Axis {
                input,
                output,
                kernel,
                stride,
                dilation,
                before,
            }
        });
        Window {
            images: self.pick(&[1, 1, 2]),
            rows,
            columns,
            channels,
        }
    }

    /// For sums of about this magnitude, by one of the rules.
    pub(crate) fn ending(
        &mut self,
        rules: &[MicroRule],
        channels: usize,
        magnitude: f64,
    ) -> Ending {
        let rule = self.pick(rules);
        let result = self.pick(&[Activation::I8, Activation::U8, Activation::I16]);
        let range = range_of(result);
        let [min, max] = match self.len(0..2) {
            0 => [range.start, range.end - 1],
            _ => [range.start + self.int(0..100), range.end - self.int(1..100)],
        };
        let between = self.int(min..max);
        let output = ByteOutput {
            zero_point: self.pick(&[min, between, between]),
            min,
            max,
        };
        let per_channel = channels > 1 && self.len(0..3) > 0;
        let mut factors = Vec::new();
        let mut entries = Vec::new();
        for _ in 0..if per_channel { channels } else { 1 } {
            let wanted = (f64::from(max - min) / magnitude).min(0.1)
                * f64::from(self.int(100..2000))
                / 1000.0;
            // Powers of two make ties.
            let factor = if self.len(0..4) == 0 {
                libm::exp2(libm::floor(libm::log2(wanted)))
            } else {
                wanted
            };
            let multiplier = Multiplier::new(factor).unwrap();
            entries.push(match rule {
                MicroRule::RoundTwice | MicroRule::RoundOnce => {
                    MicroRequantize::quick(self.target(), multiplier).unwrap()
                }
                MicroRule::FixedPoint => [multiplier.mantissa, multiplier.exponent],
                MicroRule::HalfAway => [0, 32].map(|shift| (factor.to_bits() >> shift) as i32),
                _ => [(factor as f32).to_bits() as i32, 0],
            });
            factors.push(factor);
        }
        entries.extend([entries[entries.len() - 1]; MicroRequantize::SPARE_ENTRIES]);
        let requantizer = match rule {
            MicroRule::Sums => MicroRequantize::SUMS,
            _ => MicroRequantize {
                rule,
                per_channel,
                element_bytes: result.size() as u8,
                output,
            },
        };
        Ending {
            requantizer,
            table: Operand::ints(entries.as_flattened()),
            factors,
        }
    }

    /// Runs the kernel, with the table between the two lists of inputs, and compares all that it could have written
    /// with the requantised `sums`.
    pub(crate) fn check<const N: usize, const M: usize>(
        &mut self,
        kernel: impl CpuKernel + Debug,
        (mut before, mut after): ([Operand; N], [Operand; M]),
        mut ending: Ending,
        sums: &[i32],
    ) -> Result<(), TestCaseError> {
        let size = usize::from(ending.requantizer.element_bytes);
        let start = GUARD_BYTES + self.len(0..4) * size;
        let stored: Vec<_> = sums
            .iter()
            .enumerate()
            .map(|(n, &sum)| ending.stored(n, sum))
            .collect();
        let expected = Operand::new(&stored, size, start);
        let mut y = Operand::new(&vec![0; sums.len()], size, start);
        let noise = self.ints(kernel.scratch_bytes(), 0..256);
        let mut scratch = Operand::new(&noise, 1, 0);
        let inputs = before
            .iter_mut()
            .chain([&mut ending.table])
            .chain(&mut after);
        let inputs: Vec<_> = inputs.map(|x| x.pointer().cast_const()).collect();
        // SAFETY: each test makes its operands as the contract says.
        unsafe { kernel.run_all(self.isa, &inputs, &[y.pointer(), scratch.pointer()]) }.unwrap();
        prop_assert!(y.words == expected.words, "{kernel:?}");
        let after_scratch = &scratch.words[noise.len().div_ceil(8)..];
        prop_assert!(
            after_scratch
                .iter()
                .all(|word| word.to_le_bytes() == [GUARD; 8]),
            "{kernel:?}"
        );
        Ok(())
    }
}

impl Ending {
    fn stored(&self, element: usize, sum: i32) -> i32 {
        let factor = self.factors[element % self.factors.len()];
        let multiplier = Multiplier::new(factor).unwrap();
        let steps = match self.requantizer.rule {
            MicroRule::Sums => return sum,
            MicroRule::Unscaled => sum,
            MicroRule::RoundTwice | MicroRule::FixedPoint => multiplier.apply(sum),
            MicroRule::RoundOnce => {
                let halves =
                    (i64::from(sum) * i64::from(multiplier.mantissa)) >> (30 - multiplier.exponent);
                ((halves + 1) >> 1) as i32
            }
            MicroRule::HalfEven => libm::rintf(sum as f32 * factor as f32) as i32,
            MicroRule::HalfAway => libm::round(f64::from(sum) * factor) as i32,
        };
        let ByteOutput {
            zero_point,
            min,
            max,
        } = self.requantizer.output;
        steps.saturating_add(zero_point).clamp(min, max)
    }
}

pub(crate) fn range_of(activation: Activation) -> Range<i32> {
    match activation {
        Activation::I8 => -128..128,
        Activation::U8 => 0..256,
        Activation::I16 => -32768..32768,
    }
}
