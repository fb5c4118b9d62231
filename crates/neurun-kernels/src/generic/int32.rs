//! The commonest work on plain integers, for microcontrollers. The general kernels choose among all
//! types as they run, so two uses of one link in all of them, and software f64 too.

use super::elementwise::zip;
use super::{Arithmetic, Arithmetical};
use crate::{BinaryOperands, Clause, Fault, Isa, List, Loop, Number, Plain, Slices, UnaryOperands};

/// As [`GenericBinary`](crate::GenericBinary) on `i32`, for the functions that it [has](Self::has).
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct Int32Binary {
    pub nest: List<Loop>,
    pub arithmetic: Arithmetic,
}

impl Int32Binary {
    /// Whether it computes this function.
    pub fn has(arithmetic: Arithmetic) -> bool {
        use Arithmetic::*;
        matches!(arithmetic, Add | Sub | Mul | Div | Min | Max)
    }
}

impl Plain for Int32Binary {
    type Operands = BinaryOperands;

    fn contract(&self) -> BinaryOperands<Clause, Clause> {
        self.nest.contract(Clause::ints)
    }

    fn can_fail(&self) -> bool {
        self.arithmetic == Arithmetic::Div
    }

    fn compute(&self, _: Isa, operands: Slices<'_, Self>) -> Result<(), Fault> {
        assert!(Self::has(self.arithmetic));
        let mut outcome = Ok(());
        zip(&self.nest, operands, |y: &mut i32, a: i32, b: i32| {
            *y = match self.arithmetic {
                Arithmetic::Add => a.wrapping_add(b),
                Arithmetic::Sub => a.wrapping_sub(b),
                Arithmetic::Mul => a.wrapping_mul(b),
                Arithmetic::Min => a.min(b),
                Arithmetic::Max => a.max(b),
                _ => a.apply(Arithmetic::Div, b).unwrap_or_else(|fault| {
                    outcome = Err(fault);
                    0
                }),
            };
        });
        outcome
    }
}

/// As [`Cast`](crate::Cast), between integers of up to 32 bits.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct Int32Cast {
    pub from: Number,
    pub into: Number,
}

impl Plain for Int32Cast {
    type Operands = UnaryOperands;

    fn contract(&self) -> UnaryOperands<Clause, Clause> {
        UnaryOperands {
            x: Clause::any(self.from),
            y: Clause::any(self.into),
        }
    }

    fn compute(&self, _: Isa, operands: Slices<'_, Self>) -> Result<(), Fault> {
        let UnaryOperands { x, y } = operands;
        let read = |n: usize| match self.from {
            Number::I8 => x.elements::<i8>()[n].into(),
            Number::U8 => x.elements::<u8>()[n].into(),
            Number::I16 => x.elements::<i16>()[n].into(),
            Number::U16 => x.elements::<u16>()[n].into(),
            _ => x.elements::<i32>()[n],
        };
        match self.into {
            Number::I8 | Number::U8 => fill(y.elements(), |n| read(n) as i8),
            Number::I16 | Number::U16 => fill(y.elements(), |n| read(n) as i16),
            _ => fill(y.elements(), read),
        }
        Ok(())
    }
}

fn fill<T>(y: &mut [T], element: impl Fn(usize) -> T) {
    for (n, y) in y.iter_mut().enumerate() {
        *y = element(n);
    }
}
