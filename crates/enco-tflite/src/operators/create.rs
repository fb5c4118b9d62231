//! Operators that describe a tensor, or make one from a few numbers.

use nncc_compose::{ensure, invalid};
use nncc_core::{DType, Op};

use crate::error::Result;
use crate::importer::Expr;
use crate::operator::Operator;
use crate::schema::OneHotOptionsRef;

/// The int64 numbers below `count`, followed by `trailing` axes of length 1.
pub(super) fn positions(count: Expr<'_>, trailing: usize) -> Expr<'_> {
    count
        .composer
        .range(count)
        .reshape((count, vec![1; trailing]))
}

pub(super) fn shape(operator: &Operator<'_>) -> Result<()> {
    finish_shape(operator, operator.input(0)?)
}

pub(super) fn rank(operator: &Operator<'_>) -> Result<()> {
    operator.finish(Op::Cast, &[operator.input(0)?.shape().dim(0).scalar()])
}

/// The shape that two shapes broadcast to. The tensors that have them are never made.
pub(super) fn broadcast_args(operator: &Operator<'_>) -> Result<()> {
    finish_shape(
        operator,
        operator
            .composer
            .boolean(false)
            .broadcast(operator.input(0)?)
            .broadcast(operator.input(1)?),
    )
}

fn finish_shape(operator: &Operator<'_>, x: Expr<'_>) -> Result<()> {
    let dtype = operator.output_element()?.dtype;
    ensure!(
        matches!(dtype, DType::I32 | DType::I64),
        "expected an int32 or int64 output, found {dtype}"
    );
    operator.finish(Op::Shape, &[x])
}

pub(super) fn fill(operator: &Operator<'_>) -> Result<()> {
    operator.finish(
        Op::Broadcast,
        &[operator.input_as_output(1)?.scalar(), operator.input(0)?],
    )
}

pub(super) fn zeros_like(operator: &Operator<'_>) -> Result<()> {
    let element = operator.output_element()?;
    let zero_point = element.quant.as_ref().map_or(0, |quant| quant.channel(0).1);
    let zero = operator
        .composer
        .number(element.dtype, zero_point.into())
        .relabel(element);
    operator.finish(Op::Broadcast, &[zero, operator.input(0)?.shape()])
}

pub(super) fn range(operator: &Operator<'_>) -> Result<()> {
    operator.finish(
        Op::Range,
        &[
            operator.input_like_output(0)?,
            operator.input_like_output(1)?,
            operator.input_like_output(2)?,
        ],
    )
}

pub(super) fn one_hot(operator: &Operator<'_>) -> Result<()> {
    let axis = operator.options::<OneHotOptionsRef>()?.axis()?;
    // How many axes of the indices follow the new one.
    let trailing = match usize::try_from(axis) {
        Ok(axis) => operator.rank(0)?.checked_sub(axis),
        Err(_) => (axis == -1).then_some(0),
    };
    let trailing = trailing.ok_or_else(|| invalid!("the axis {axis} is out of range"))?;
    let indices = operator
        .input(0)?
        .cast(DType::I64)
        .unsqueeze([-1 - trailing as i64]);
    let is_hot = indices.equals(positions(operator.integer(1)?, trailing));
    operator.finish(
        Op::Select,
        &[
            is_hot,
            operator.input_as_output(2)?,
            operator.input_as_output(3)?,
        ],
    )
}

pub(super) fn diagonal(operator: &Operator<'_>) -> Result<()> {
    let x = operator.input_as_output(0)?;
    let is_diagonal = positions(x.dim(-1), 1).equals(positions(x.dim(-1), 0));
    // LiteRT fills the rest with stored zeros, whatever they mean.
    let zero = x.same_type(0).relabel(x.element());
    operator.finish(Op::Select, &[is_diagonal, x.unsqueeze([-1]), zero])
}

pub(super) fn set_diagonal(operator: &Operator<'_>) -> Result<()> {
    let x = operator.input_as_output(0)?;
    let rows = positions(x.dim(-2), 1);
    let columns = positions(x.dim(-1), 0);
    let spread = operator.input_as_output(1)?.gather(-1, rows.min(columns));
    operator.finish(Op::Select, &[rows.equals(columns), spread, x])
}
