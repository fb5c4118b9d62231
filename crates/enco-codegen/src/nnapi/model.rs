//! One subnet in NNAPI's terms, ready to be printed.

use nncc_core::{Blob, TensorType, f16};

/// Tensors are known by their positions.
#[derive(Default)]
pub(super) struct Model {
    pub(super) tensors: Vec<Tensor>,
    /// Each after those that it depends on.
    pub(super) operations: Vec<Operation>,
    /// Each with its position among the subnet's inputs.
    pub(super) inputs: Vec<(usize, usize)>,
    pub(super) outputs: Vec<usize>,
}

/// It has one to four axes, and is not empty.
pub(super) struct Tensor {
    /// The operand code, without `ANEURALNETWORKS_TENSOR_`.
    pub(super) code: &'static str,
    pub(super) ty: TensorType,
    pub(super) value: Option<Blob>,
}

pub(super) struct Operation {
    /// The model's node that it is, or is a part of.
    pub(super) node: String,
    /// The operation code, without `ANEURALNETWORKS_`.
    pub(super) code: &'static str,
    pub(super) arguments: Vec<Argument>,
    pub(super) output: usize,
}

#[derive(Clone)]
pub(super) enum Argument {
    Tensor(usize),
    /// A constant that is short enough for NNAPI to copy.
    Integers(Vec<i64>, Vec<usize>),
    Integer(i64),
    Float(f32),
    Half(f16),
    Flag(bool),
    /// A fuse code, without `ANEURALNETWORKS_FUSED_`.
    Activation(&'static str),
}

impl Argument {
    pub(super) fn size(size: usize) -> Self {
        Self::Integer(size as i64)
    }

    pub(super) fn sizes(sizes: &[usize]) -> Self {
        Self::list(sizes.iter().map(|&size| size as i64).collect())
    }

    pub(super) fn list(values: Vec<i64>) -> Self {
        let length = values.len();
        Self::Integers(values, vec![length])
    }
}
