//! Functions of single elements. Nests are as for [`FloatBinary`](crate::FloatBinary).

use super::{Arithmetic, Operand, for_number};
use crate::nest::for_runs;
use crate::{Fault, Function, Io, List, Loop, Number, Plain, Scalar};

/// `(x) -> y` in f64.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct DoubleUnary {
    pub function: Function,
}

impl Plain for DoubleUnary {
    fn compute(&self, io: &mut Io<'_>) -> Result<(), Fault> {
        io.output(0).iter_mut().zip(io.input(0)).for_each(|(y, &x)| *y = self.function.of(x));
        Ok(())
    }
}

/// `(a, b) -> y`
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct ScalarBinary {
    pub nest: List<Loop>,
    pub number: Number,
    pub arithmetic: Arithmetic,
}

impl Plain for ScalarBinary {
    fn can_fail(&self) -> bool {
        true
    }

    fn compute(&self, io: &mut Io<'_>) -> Result<(), Fault> {
        for_number!(self.number, self.typed(io))
    }
}

impl ScalarBinary {
    fn typed<T: Operand>(&self, io: &mut Io<'_>) -> Result<(), Fault> {
        let mut outcome = Ok(());
        zip(&self.nest, io, |y: &mut T, a: T, b: T| match a.apply(self.arithmetic, b) {
            Ok(result) => *y = result,
            Err(fault) => outcome = Err(fault),
        });
        outcome
    }
}

/// `(a, b) -> y`: a boolean for each pair, which is given here for each way in which the two may stand.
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
    fn compute(&self, io: &mut Io<'_>) -> Result<(), Fault> {
        for_number!(self.number, self.typed(io));
        Ok(())
    }
}

impl Compare {
    fn typed<T: Operand>(&self, io: &mut Io<'_>) {
        let Self { less, equal, otherwise, .. } = *self;
        zip(&self.nest, io, |y: &mut u8, a: T, b: T| {
            *y = u8::from(if a < b {
                less
            } else if a == b {
                equal
            } else {
                otherwise
            })
        });
    }
}

/// `(condition, x) -> y`: writes `x` where the condition holds, and leaves the rest of `y` as it is.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct CopyWhere {
    pub nest: List<Loop>,
    /// 1, 2, 4 or 8.
    pub element_bytes: usize,
}

impl Plain for CopyWhere {
    fn compute(&self, io: &mut Io<'_>) -> Result<(), Fault> {
        fn choose<T: Copy>(y: &mut T, condition: u8, x: T) {
            *y = core::hint::select_unpredictable(condition != 0, x, *y);
        }
        match self.element_bytes {
            1 => zip(&self.nest, io, choose::<u8>),
            2 => zip(&self.nest, io, choose::<u16>),
            4 => zip(&self.nest, io, choose::<u32>),
            _ => zip(&self.nest, io, choose::<u64>),
        }
        Ok(())
    }
}

#[inline(always)]
fn zip<Y: Scalar, A: Scalar, B: Scalar>(
    nest: &List<Loop>,
    io: &mut Io<'_>,
    mut visit: impl FnMut(&mut Y, A, B),
) {
    let (a, b, y, inner) = (io.input::<A>(0), io.input::<B>(1), io.output::<Y>(0), nest.innermost());
    for_runs(nest, 0..y.len(), |run| {
        let (a, b, y) = (&a[run.a as usize..], &b[run.b as usize..], y[run.index..][..run.len].iter_mut());
        match (inner.a, inner.b) {
            (0, _) => y.zip(b).for_each(|(y, &b)| visit(y, a[0], b)),
            (_, 0) => y.zip(a).for_each(|(y, &a)| visit(y, a, b[0])),
            _ => y.zip(a).zip(b).for_each(|((y, &a), &b)| visit(y, a, b)),
        }
    });
}

/// `() -> y`: each int64 element's own position.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Positions {}

impl Plain for Positions {
    fn compute(&self, io: &mut Io<'_>) -> Result<(), Fault> {
        io.output(0).iter_mut().zip(0i64..).for_each(|(y, position)| *y = position);
        Ok(())
    }
}
