//! Functions of single elements. Nests are as for [`FloatBinary`](crate::FloatBinary).

use super::{Arithmetic, Arithmetical, for_number, with_known};
use crate::nest::for_runs;
use crate::{
    BinaryOperands, Clause, Fault, Function, Isa, List, Loop, NullaryOperands, Number, Plain,
    Reader, Scalar, Slices, UnaryOperands, Writer,
};

/// A function of each element, in f64.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct DoubleUnary {
    pub function: Function,
}

impl Plain for DoubleUnary {
    type Operands = UnaryOperands;

    fn contract(&self) -> UnaryOperands<Clause, Clause> {
        UnaryOperands {
            x: Clause::any(Number::F64),
            y: Clause::any(Number::F64),
        }
    }

    fn compute(&self, _: Isa, operands: Slices<'_, Self>) -> Result<(), Fault> {
        operands
            .y
            .elements()
            .iter_mut()
            .zip(operands.x.elements())
            .for_each(|(y, &x)| *y = self.function.of(x));
        Ok(())
    }
}

/// A function of two elements.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct GenericBinary {
    pub nest: List<Loop>,
    pub number: Number,
    pub arithmetic: Arithmetic,
}

impl Plain for GenericBinary {
    type Operands = BinaryOperands;

    fn contract(&self) -> BinaryOperands<Clause, Clause> {
        self.nest.contract(|count| Clause::of(self.number, count))
    }

    fn can_fail(&self) -> bool {
        true
    }

    fn compute(&self, isa: Isa, operands: Slices<'_, Self>) -> Result<(), Fault> {
        for_number!(self.number, self.typed(isa, operands))
    }
}

impl GenericBinary {
    fn typed<T: Arithmetical>(&self, isa: Isa, operands: Slices<'_, Self>) -> Result<(), Fault> {
        with_known!(isa, self.arithmetic, [Add Sub Mul Min Max], |arithmetic| {
            let mut outcome = Ok(());
            zip(&self.nest, operands, |y: &mut T, a: T, b: T| match a.apply(arithmetic, b) {
                Ok(result) => *y = result,
                Err(fault) => outcome = Err(fault),
            });
            outcome
        })
    }
}

/// A boolean for each pair, which is given here for each way in which the two may stand.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct Compare {
    pub nest: List<Loop>,
    pub number: Number,
    pub less: bool,
    pub equal: bool,
    /// Greater, or either is NaN.
    pub otherwise: bool,
}

impl Plain for Compare {
    type Operands = BinaryOperands;

    fn contract(&self) -> BinaryOperands<Clause, Clause> {
        let y = Clause::of(Number::Bool, self.nest.count());
        BinaryOperands {
            y,
            ..self.nest.contract(|count| Clause::of(self.number, count))
        }
    }

    fn compute(&self, isa: Isa, operands: Slices<'_, Self>) -> Result<(), Fault> {
        for_number!(self.number, self.typed(isa, operands));
        Ok(())
    }
}

impl Compare {
    fn typed<T: Arithmetical>(&self, isa: Isa, operands: Slices<'_, Self>) {
        let Self {
            less,
            equal,
            otherwise,
            ..
        } = *self;
        isa.vectorised(
            #[inline(always)]
            || {
                zip(
                    &self.nest,
                    operands,
                    #[inline(always)]
                    |y: &mut u8, a: T, b: T| {
                        *y = u8::from(
                            otherwise
                                ^ ((a < b) & (less != otherwise))
                                ^ ((a == b) & (equal != otherwise)),
                        )
                    },
                )
            },
        );
    }
}

/// Writes `b` where the boolean `a` holds, and leaves the rest of `y` as it is.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct CopyWhere {
    pub nest: List<Loop>,
    /// 1, 2, 4 or 8.
    pub element_bytes: usize,
}

impl Plain for CopyWhere {
    type Operands = BinaryOperands;

    fn contract(&self) -> BinaryOperands<Clause, Clause> {
        let [a, b] = self.nest.extents();
        BinaryOperands {
            a: Clause::of(Number::Bool, a),
            b: Clause::sized(self.element_bytes, b),
            y: Clause::sized(self.element_bytes, self.nest.count()).updated(),
        }
    }

    fn compute(&self, _: Isa, operands: Slices<'_, Self>) -> Result<(), Fault> {
        fn choose<T: Copy>(y: &mut T, condition: u8, x: T) {
            *y = core::hint::select_unpredictable(condition != 0, x, *y);
        }
        match self.element_bytes {
            1 => zip(&self.nest, operands, choose::<u8>),
            2 => zip(&self.nest, operands, choose::<u16>),
            4 => zip(&self.nest, operands, choose::<u32>),
            _ => zip(&self.nest, operands, choose::<u64>),
        }
        Ok(())
    }
}

/// Each int64 element's own position.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Positions {}

impl Plain for Positions {
    type Operands = NullaryOperands;

    fn contract(&self) -> NullaryOperands<Clause> {
        NullaryOperands {
            y: Clause::any(Number::I64),
        }
    }

    fn compute(&self, _: Isa, operands: Slices<'_, Self>) -> Result<(), Fault> {
        operands
            .y
            .elements()
            .iter_mut()
            .zip(0i64..)
            .for_each(|(y, position)| *y = position);
        Ok(())
    }
}

#[inline(always)]
pub(super) fn zip<Y: Scalar, A: Scalar, B: Scalar>(
    nest: &List<Loop>,
    operands: BinaryOperands<Reader<'_>, Writer<'_>>,
    mut visit: impl FnMut(&mut Y, A, B),
) {
    let a = operands.a.elements::<A>();
    let b = operands.b.elements::<B>();
    let y = operands.y.elements::<Y>();
    let inner = nest.innermost();
    for_runs(
        nest,
        0..y.len(),
        #[inline(always)]
        |run| {
            let a = &a[run.a as usize..];
            let b = &b[run.b as usize..];
            let y = &mut y[run.index..][..run.len];
            match (inner.a, inner.b) {
                (0, _) => {
                    let a = a[0];
                    for (y, &b) in y.iter_mut().zip(b) {
                        visit(y, a, b);
                    }
                }
                (_, 0) => {
                    let b = b[0];
                    for (y, &a) in y.iter_mut().zip(a) {
                        visit(y, a, b);
                    }
                }
                _ => {
                    for ((y, &a), &b) in y.iter_mut().zip(a).zip(b) {
                        visit(y, a, b);
                    }
                }
            }
        },
    );
}
