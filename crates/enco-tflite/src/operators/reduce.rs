//! Operators that work along whole axes.

use nncc_compose::ensure;
use nncc_core::op::{BinaryKind, Cumulate, Reduce, ReduceKind, Softmax, TopK};
use nncc_core::{DType, Op};

use crate::error::Result;
use crate::operator::Operator;
use crate::schema::{CumsumOptionsRef, ReducerOptionsRef, SoftmaxOptionsRef};

pub(super) fn reduce(operator: &Operator<'_>, kind: ReduceKind) -> Result<()> {
    let keep_dims = operator.options::<ReducerOptionsRef>()?.keep_dims()?;
    let x = match kind {
        ReduceKind::Max | ReduceKind::Min => operator.input_as_output(0)?,
        _ => operator.input_like_output(0)?,
    };
    operator.finish(
        Op::Reduce(Reduce { kind, keep_dims }),
        &[x, operator.input(1)?],
    )
}

/// ARG_MAX and ARG_MIN.
pub(super) fn position(operator: &Operator<'_>, kind: ReduceKind) -> Result<()> {
    operator.finish(
        Op::Reduce(Reduce {
            kind,
            keep_dims: false,
        }),
        &[operator.input(0)?, operator.input(1)?],
    )
}

pub(super) fn top_k(operator: &Operator<'_>) -> Result<()> {
    let elements = [
        operator.output_element()?,
        operator.subgraph.element(operator.output_index(1)?)?,
    ];
    let inputs = [operator.input_as_output(0)?, operator.input(1)?];
    let [values, indices] = operator.composer.apply(
        Op::TopK(TopK {
            axis: -1,
            greatest: true,
        }),
        &inputs,
        elements,
    );
    operator.give(0, values)?;
    operator.give(1, indices)
}

pub(super) fn cumulative_sum(operator: &Operator<'_>) -> Result<()> {
    let options: CumsumOptionsRef = operator.options()?;
    let sum = Cumulate {
        kind: BinaryKind::Add,
        exclusive: options.exclusive()?,
        reverse: options.reverse()?,
    };
    operator.finish(
        Op::Cumulate(sum),
        &[operator.input_like_output(0)?, operator.input(1)?],
    )
}

pub(super) fn softmax(operator: &Operator<'_>) -> Result<()> {
    let beta = operator.options::<SoftmaxOptionsRef>()?.beta()?;
    ensure!(beta.is_finite(), "expected a finite beta, found {beta}");
    // 8-bit logits may give 16-bit probabilities.
    let x = if operator.output_element()?.dtype == DType::I16 {
        operator.input(0)?
    } else {
        operator.input_like_output(0)?
    };
    operator.finish(
        Op::Softmax(Softmax {
            beta,
            ..Softmax::default()
        }),
        &[x],
    )
}

pub(super) fn log_softmax(operator: &Operator<'_>) -> Result<()> {
    let x = operator.input_like_output(0)?;
    operator.finish(
        Op::Softmax(Softmax {
            log: true,
            ..Softmax::default()
        }),
        &[x],
    )
}
