//! The signal operators of TensorFlow Lite Micro, which make up its audio front ends.

mod levels;
mod spectra;
mod streams;

use nncc_compose::{ensure, invalid};
use nncc_core::op::Signal;
use nncc_core::{DType, Op, Shape, TensorType};

pub(super) use self::levels::*;
pub(super) use self::spectra::*;
pub(super) use self::streams::*;
use crate::error::Result;
use crate::importer::Expr;
use crate::operator::Operator;
use crate::{flexbuffer, tensor};

/// An option that is a count or a truth value.
fn option(operator: &Operator<'_>, key: &str) -> Result<u32> {
    let value = flexbuffer::number(operator.custom_options()?, key)
        .ok_or_else(|| invalid!("the option {key} is missing"))?;
    ensure!(
        (0.0..=i32::MAX.into()).contains(&value) && value.fract() == 0.0,
        "the option {key}, {value}, is out of range"
    );
    Ok(value as u32)
}

/// Converts an operator that is one stage, with the same inputs and outputs.
fn stage(operator: &Operator<'_>, stage: Signal) -> Result<()> {
    let inputs = (0..operator.inputs.len())
        .map(|n| operator.input(n))
        .collect::<Result<Vec<_>>>()?;
    let elements = operator
        .outputs
        .iter()
        .map(|&index| operator.subgraph.element(index))
        .collect::<Result<Vec<_>>>()?;
    let outputs = operator
        .composer
        .try_apply(Op::Signal(stage), &inputs, &elements)?;
    (0..)
        .zip(outputs)
        .try_for_each(|(n, y)| operator.give(n, y))
}

/// The stored values of an operator's only input.
struct Samples<'a> {
    /// A row for each index of the outer axes.
    matrix: Expr<'a>,
    /// The shape that the file states. State cannot follow another.
    shape: Shape,
    rows: usize,
    len: usize,
}

impl<'a> Samples<'a> {
    /// Checks that the input and the first output have the same one of these types.
    fn of(operator: &Operator<'a>, types: &[DType]) -> Result<Self> {
        let inputs = operator.inputs.len();
        ensure!(inputs == 1, "expected 1 input, found {inputs}");
        let x = operator.input(0)?.plain();
        let input = x.dtype();
        let output = operator.output_element()?.dtype;
        let names: Vec<_> = types.iter().map(|dtype| dtype.name()).collect();
        ensure!(
            types.contains(&input) && output == input,
            "expected {} on both sides, found {input} and {output}",
            names.join(" or ")
        );
        let stated = || {
            operator
                .subgraph
                .parse(operator.input_index(0)?, tensor::shape)
        };
        let shape = x.fixed_shape().map_or_else(stated, Ok)?;
        ensure!(
            shape.rank() > 0 && shape.count() > 0,
            "expected a signal, found the shape {shape}"
        );
        let [rows, len, _] = shape.around(shape.rank() - 1);
        Ok(Self {
            matrix: x.reshape(&[rows, len][..]),
            shape,
            rows,
            len,
        })
    }

    /// `result` with the input's outer axes, and these in place of its last.
    fn unflattened(&self, result: Expr<'a>, inner: &[usize]) -> Expr<'a> {
        let outer = &self.shape[..self.shape.rank() - 1];
        result.reshape(&[outer, inner].concat()[..])
    }
}

/// State that starts as zeros.
fn state<'a>(operator: &Operator<'a>, dtype: DType, dims: &[usize]) -> Result<Expr<'a>> {
    let ty = TensorType::new(dtype, Shape::new(dims)?);
    let state = operator.composer.builder().state("", ty, None)?;
    Ok(operator.composer.global(state))
}
