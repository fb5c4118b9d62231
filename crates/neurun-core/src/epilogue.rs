//! The elementwise work that a kernel does on its results before it stores them.

use nncc_core::Op;
use nncc_core::op::{BinaryKind, Clamp, Unary};

/// Operations that apply in order. `T` is how a backend names a further operand, which broadcasts
/// against the result.
#[derive(Clone, Debug)]
pub struct Epilogue<T>(Vec<EpilogueOp<T>>);

/// One operation on the result so far.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub enum EpilogueOp<T> {
    Unary(Unary),
    /// `kind(result, operand)`, or `kind(operand, result)` if it `is_reversed`.
    Binary {
        kind: BinaryKind,
        operand: T,
        is_reversed: bool,
    },
    /// From integer accumulators to f32.
    Cast,
    /// From f32 to the output's bytes, by ONNX's rule.
    Quantize,
}

impl<T> Epilogue<T> {
    /// A clamp and nothing else.
    pub fn clamp(clamp: Clamp) -> Self {
        Self::default().then(EpilogueOp::Unary(Unary::Clamp(clamp)))
    }

    /// The operations, in order. No clamp is idle or follows another.
    pub fn ops(&self) -> &[EpilogueOp<T>] {
        &self.0
    }

    /// The same with `op` at the end.
    #[must_use]
    pub fn then(mut self, op: EpilogueOp<T>) -> Self {
        self.extend([op]);
        self
    }

    /// The same with `kind(result, operand)` at the end.
    #[must_use]
    pub fn then_with(self, kind: BinaryKind, operand: T) -> Self {
        self.then(EpilogueOp::Binary {
            kind,
            operand,
            is_reversed: false,
        })
    }

    /// The work of an operator that reads the result as its input number `flowing`, if it can be an
    /// epilogue. `operand` gives the other input of a function of two.
    pub fn of(op: &Op, flowing: usize, operand: impl FnOnce() -> T) -> Option<Self> {
        let ops = match *op {
            Op::Unary(function) => vec![EpilogueOp::Unary(function)],
            Op::Binary(binary) => vec![
                EpilogueOp::Binary {
                    kind: binary.kind,
                    operand: operand(),
                    is_reversed: flowing == 1,
                },
                EpilogueOp::Unary(Unary::Clamp(binary.clamp)),
            ],
            _ => return None,
        };
        Some(ops.into_iter().collect())
    }
}

impl<T> Default for Epilogue<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Extend<EpilogueOp<T>> for Epilogue<T> {
    fn extend<I: IntoIterator<Item = EpilogueOp<T>>>(&mut self, ops: I) {
        for op in ops {
            match (self.0.last_mut(), op) {
                (_, EpilogueOp::Unary(Unary::Clamp(Clamp::NONE))) => {}
                (
                    Some(EpilogueOp::Unary(Unary::Clamp(last))),
                    EpilogueOp::Unary(Unary::Clamp(next)),
                ) => *last = last.then(next),
                (_, op) => self.0.push(op),
            }
        }
    }
}

impl<T> FromIterator<EpilogueOp<T>> for Epilogue<T> {
    fn from_iter<I: IntoIterator<Item = EpilogueOp<T>>>(ops: I) -> Self {
        let mut epilogue = Self::default();
        epilogue.extend(ops);
        epilogue
    }
}

impl<T> IntoIterator for Epilogue<T> {
    type Item = EpilogueOp<T>;
    type IntoIter = std::vec::IntoIter<EpilogueOp<T>>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}
