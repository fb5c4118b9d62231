//! What the rules for microcontrollers' integer kernels share, and the rule for sums. Products are
//! with [the other linear rules](super::linear).

mod pool;
mod scales;

use std::ops::Range;

use neurun_kernels::{
    Activation, ByteOutput, FusedSum, IntegerArithmetic, IntegerBinary, Loop, MicroAdd,
    MicroAddOperands, MicroAddition, Target,
};
use nncc_core::{DType, Shape, TensorType};

pub(crate) use self::pool::Total;
pub(super) use self::scales::MicroScales;
use super::{HostTensor, Result, Selector};

/// Some of the input of an operation that adds it all up, as
/// [`compile_part`](neurun_core::Backend::compile_part) asks for.
pub(super) struct Part {
    pub(super) elements: Range<usize>,
    pub(super) x: HostTensor,
    /// The sums of the earlier parts, which the first lacks.
    pub(super) carried: HostTensor,
    /// Where the sums go, unless it is the last.
    pub(super) sums: Option<HostTensor>,
}

impl Part {
    pub(super) fn whole(x: &HostTensor) -> Self {
        Self {
            elements: 0..x.count(),
            x: x.clone(),
            carried: HostTensor::absent().clone(),
            sums: None,
        }
    }
}

impl HostTensor {
    pub(super) fn activation(&self) -> Option<Activation> {
        match self.dtype() {
            DType::I8 => Some(Activation::I8),
            DType::U8 => Some(Activation::U8),
            DType::I16 => Some(Activation::I16),
            _ => None,
        }
    }
}

impl Selector<'_> {
    /// Whose inner loops these kernels run on. Other targets use them only for parts.
    pub(super) fn micro_target(&self) -> Target {
        Some(self.target())
            .filter(|target| target.is_microcontroller())
            .unwrap_or(Target::Scalar)
    }

    /// These bytes of `x`. It must come before any other temporary is made.
    pub(super) fn part(
        &mut self,
        x: &HostTensor,
        bytes: &Range<usize>,
        y: &HostTensor,
    ) -> Result<Part> {
        let ty = TensorType::new(DType::I32, Shape::new([y.count()])?);
        let [carried, sums] = [(); 2].map(|()| self.temporary(ty.clone()));
        let size = x.dtype().size();
        let elements = bytes.start / size..bytes.end / size;
        Ok(Part {
            x: x.pixels(elements.start, [1, elements.len()], elements.len())?,
            carried: if elements.start > 0 {
                carried
            } else {
                HostTensor::absent().clone()
            },
            sums: (elements.end < x.count()).then_some(sums),
            elements,
        })
    }

    /// Appends a call in the place of `kernel` and returns true, if there is one.
    pub(super) fn micro_sum(
        &mut self,
        kernel: &IntegerBinary,
        operands: [&HostTensor; 3],
    ) -> Result<bool> {
        let IntegerArithmetic::Sum {
            a,
            b,
            subtract: false,
        } = kernel.arithmetic
        else {
            return Ok(false);
        };
        let [Some(a), Some(b)] = [a, b].map(|scale| MicroAddition::entry(self.target(), scale))
        else {
            return Ok(false);
        };
        let addition = MicroAddition::FixedPoint {
            zero_points: [kernel.a.zero_point, kernel.b.zero_point],
            entries: [a, b],
        };
        let scales = MicroScales::FixedPoint(vec![kernel.multiplier]);
        self.micro_add(&kernel.nest, addition, scales, kernel.output, operands)
    }

    /// Likewise.
    pub(super) fn micro_fused_sum(
        &mut self,
        kernel: &FusedSum,
        operands: [&HostTensor; 3],
    ) -> Result<bool> {
        let addition = MicroAddition::Fused {
            ratios: kernel.ratios,
            offset: kernel.offset,
        };
        self.micro_add(
            &kernel.nest,
            addition,
            MicroScales::Unscaled,
            kernel.output,
            operands,
        )
    }

    fn micro_add(
        &mut self,
        nest: &[Loop],
        addition: MicroAddition,
        scales: MicroScales,
        output: ByteOutput,
        [a, b, y]: [&HostTensor; 3],
    ) -> Result<bool> {
        let is_flat = matches!(nest, [Loop { a: 1, b: 1, .. }]);
        let suits = self.target().is_microcontroller() && is_flat && a.dtype() == b.dtype();
        let Some(input) = a.activation().filter(|_| suits) else {
            return Ok(false);
        };
        let (requantizer, scales) = scales.requantizer(self.target(), y, output)?;
        let kernel = MicroAdd {
            count: y.count(),
            input,
            addition,
            requantizer,
        };
        self.push(
            kernel,
            MicroAddOperands {
                a,
                b,
                scales: &scales,
                y,
            },
        )?;
        Ok(true)
    }
}
