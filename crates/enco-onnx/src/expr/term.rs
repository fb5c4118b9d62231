//! Numbers and lists where a value is expected.

use nncc_core::{DType, Op, Tensor, TensorType};

use super::{Graph, Value};

/// A value, a number, or a list of integers. A tuple is the list of all the elements of its parts.
pub(crate) trait Term<'g> {
    /// A number becomes a scalar of `dtype`. Everything else has its own type.
    fn value(self, graph: &'g Graph, dtype: DType) -> Value<'g>;
}

impl Graph {
    pub(crate) fn list<'g>(&'g self, integers: impl Term<'g>) -> Value<'g> {
        integers.value(self, DType::I64)
    }

    /// A scalar. One of an integer type is rounded toward zero.
    pub(crate) fn number(&self, dtype: DType, number: f64) -> Value<'_> {
        self.constant(match dtype {
            DType::Bool => Tensor::scalar(u8::from(number != 0.0))
                .and_then(|byte| byte.with_type(TensorType::new(dtype, byte.shape().clone()))),
            DType::I8 => Tensor::scalar(number as i8),
            DType::U8 => Tensor::scalar(number as u8),
            DType::I16 => Tensor::scalar(number as i16),
            DType::U16 => Tensor::scalar(number as u16),
            DType::I32 => Tensor::scalar(number as i32),
            DType::U32 => Tensor::scalar(number as u32),
            DType::I64 => Tensor::scalar(number as i64),
            DType::U64 => Tensor::scalar(number as u64),
            DType::F16 | DType::F32 => Tensor::scalar(number as f32),
            DType::F64 => Tensor::scalar(number),
        })
        .narrow(dtype == DType::F16)
    }

    /// The elements of all `parts` as one vector, which is a literal if they are.
    pub(crate) fn joined<'g>(&'g self, parts: &[Value<'g>]) -> Value<'g> {
        let small = |part: &Value<'_>| part.literal().filter(|x| x.shape().count() <= nncc_core::MAX_RANK);
        match parts.iter().map(|part| small(part)?.integers().ok()).collect::<Option<Vec<_>>>() {
            Some(lists) => self.list(lists.concat()),
            None => {
                let parts: Vec<_> = parts.iter().map(|part| part.stored_as(DType::I64).flat()).collect();
                parts[0].apply(Op::Concat(0), &parts[1..])
            }
        }
    }
}

impl<'g> Term<'g> for Value<'g> {
    fn value(self, _: &'g Graph, _: DType) -> Self {
        self
    }
}

impl<'g> Term<'g> for f64 {
    fn value(self, graph: &'g Graph, dtype: DType) -> Value<'g> {
        graph.number(dtype, self)
    }
}

impl<'g> Term<'g> for f32 {
    fn value(self, graph: &'g Graph, dtype: DType) -> Value<'g> {
        graph.number(dtype, self.into())
    }
}

impl<'g> Term<'g> for i64 {
    fn value(self, graph: &'g Graph, dtype: DType) -> Value<'g> {
        if dtype == DType::I64 {
            graph.constant(Tensor::scalar(self))
        } else {
            graph.number(dtype, self as f64)
        }
    }
}

impl<'g> Term<'g> for &[i64] {
    fn value(self, graph: &'g Graph, _: DType) -> Value<'g> {
        graph.constant(Tensor::vector(self))
    }
}

impl<'g, const N: usize> Term<'g> for [i64; N] {
    fn value(self, graph: &'g Graph, _: DType) -> Value<'g> {
        graph.list(&self[..])
    }
}

impl<'g> Term<'g> for Vec<i64> {
    fn value(self, graph: &'g Graph, _: DType) -> Value<'g> {
        graph.list(&self[..])
    }
}

macro_rules! tuples {
    ($(($($part:ident $n:tt),+))*) => {
        $(impl<'g, $($part: Term<'g>),+> Term<'g> for ($($part,)+) {
            fn value(self, graph: &'g Graph, _: DType) -> Value<'g> {
                graph.joined(&[$(graph.list(self.$n)),+])
            }
        })*
    };
}

tuples! {
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
}
