//! Numbers and lists where an expression is expected.

use nncc_core::{Build, DType, Op, Tensor, TensorType, f16};

use crate::{Composer, Expr};

/// An expression, a number, or a list of integers. A tuple is the list of all the elements of its
/// parts.
pub trait Term<'c, B: Build> {
    /// A number becomes a scalar of `dtype`. Everything else has its own type.
    fn into_expr(self, composer: &'c Composer<B>, dtype: DType) -> Expr<'c, B>;
}

impl<B: Build> Composer<B> {
    /// A term whose numbers are int64.
    pub fn list<'c>(&'c self, integers: impl Term<'c, B>) -> Expr<'c, B> {
        integers.into_expr(self, DType::I64)
    }

    /// A scalar. One of an integer type is rounded toward zero.
    pub fn number(&self, dtype: DType, number: f64) -> Expr<'_, B> {
        let retyped = |bits: Tensor| bits.with_type(TensorType::new(dtype, bits.shape().clone()));
        self.counted(match dtype {
            DType::Bool => Tensor::scalar(u8::from(number != 0.0)).and_then(retyped),
            DType::I8 => Tensor::scalar(number as i8),
            DType::U8 => Tensor::scalar(number as u8),
            DType::I16 => Tensor::scalar(number as i16),
            DType::U16 => Tensor::scalar(number as u16),
            DType::I32 => Tensor::scalar(number as i32),
            DType::U32 => Tensor::scalar(number as u32),
            DType::I64 => Tensor::scalar(number as i64),
            DType::U64 => Tensor::scalar(number as u64),
            DType::F16 => Tensor::scalar(f16::from_f32(number as f32)),
            DType::F32 => Tensor::scalar(number as f32),
            DType::F64 => Tensor::scalar(number),
        })
    }

    /// A scalar truth value.
    pub fn boolean(&self, holds: bool) -> Expr<'_, B> {
        self.number(DType::Bool, f64::from(u8::from(holds)))
    }

    /// A vector of numbers in their own type.
    pub fn vector<T: nncc_core::Element>(&self, numbers: &[T]) -> Expr<'_, B> {
        self.counted(Tensor::vector(numbers))
    }

    /// The elements of all `parts` as one int64 vector, which is a literal if they are.
    pub fn joined<'c>(&'c self, parts: &[Expr<'c, B>]) -> Expr<'c, B> {
        if let Some(lists) = parts
            .iter()
            .map(|part| part.literal_list())
            .collect::<Option<Vec<_>>>()
        {
            return self.list(lists.concat());
        }
        let parts: Vec<_> = parts
            .iter()
            .map(|part| part.cast(DType::I64).flat())
            .collect();
        if let [only] = parts[..] {
            only
        } else {
            parts[0].apply(Op::Concat(0), &parts[1..])
        }
    }

    /// A constant whose bytes are not the file's, and so count against the budget.
    pub(crate) fn counted(&self, value: nncc_core::Result<Tensor>) -> Expr<'_, B> {
        self.attempt(|| {
            let value = value?;
            self.spend(value.bytes().len())?;
            Ok(self.constant(Ok(value)))
        })
    }
}

impl<'c, B: Build> Term<'c, B> for Expr<'c, B> {
    fn into_expr(self, _: &'c Composer<B>, _: DType) -> Self {
        self
    }
}

impl<'c, B: Build> Term<'c, B> for f64 {
    fn into_expr(self, composer: &'c Composer<B>, dtype: DType) -> Expr<'c, B> {
        composer.number(dtype, self)
    }
}

impl<'c, B: Build> Term<'c, B> for f32 {
    fn into_expr(self, composer: &'c Composer<B>, dtype: DType) -> Expr<'c, B> {
        composer.number(dtype, self.into())
    }
}

impl<'c, B: Build> Term<'c, B> for i64 {
    fn into_expr(self, composer: &'c Composer<B>, dtype: DType) -> Expr<'c, B> {
        // Not every int64 is an f64.
        if dtype == DType::I64 {
            composer.counted(Tensor::scalar(self))
        } else {
            composer.number(dtype, self as f64)
        }
    }
}

impl<'c, B: Build> Term<'c, B> for &[i64] {
    fn into_expr(self, composer: &'c Composer<B>, _: DType) -> Expr<'c, B> {
        composer.vector(self)
    }
}

impl<'c, B: Build, const N: usize> Term<'c, B> for [i64; N] {
    fn into_expr(self, composer: &'c Composer<B>, _: DType) -> Expr<'c, B> {
        composer.vector(&self)
    }
}

impl<'c, B: Build> Term<'c, B> for Vec<i64> {
    fn into_expr(self, composer: &'c Composer<B>, _: DType) -> Expr<'c, B> {
        composer.vector(&self)
    }
}

impl<'c, B: Build> Term<'c, B> for std::ops::Range<i64> {
    fn into_expr(self, composer: &'c Composer<B>, _: DType) -> Expr<'c, B> {
        composer.vector(&self.collect::<Vec<_>>())
    }
}

impl<'c, B: Build> Term<'c, B> for &[usize] {
    fn into_expr(self, composer: &'c Composer<B>, _: DType) -> Expr<'c, B> {
        composer.vector(&self.iter().map(|&length| length as i64).collect::<Vec<_>>())
    }
}

impl<'c, B: Build> Term<'c, B> for &[Expr<'c, B>] {
    fn into_expr(self, composer: &'c Composer<B>, _: DType) -> Expr<'c, B> {
        composer.joined(self)
    }
}

macro_rules! tuples {
    ($(($($part:ident $n:tt),+))*) => {
        $(impl<'c, B: Build, $($part: Term<'c, B>),+> Term<'c, B> for ($($part,)+) {
            fn into_expr(self, composer: &'c Composer<B>, _: DType) -> Expr<'c, B> {
                composer.joined(&[$(composer.list(self.$n)),+])
            }
        })*
    };
}

tuples! {
    (T0 0, T1 1)
    (T0 0, T1 1, T2 2)
    (T0 0, T1 1, T2 2, T3 3)
    (T0 0, T1 1, T2 2, T3 3, T4 4)
}
