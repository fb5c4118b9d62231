//! Operators that move elements without computing.

use nncc_compose::{ensure, unsupported};
use nncc_core::op::{PadMode, Reshape};
use nncc_core::{DType, Op};

use crate::error::Result;
use crate::importer::Expr;
use crate::operator::Operator;
use crate::schema::{
    ConcatenationOptionsRef, MirrorPadOptionsRef, PackOptionsRef, ReshapeOptionsRef,
    SqueezeOptionsRef,
};

/// PAD and PADV2, which differ only in the optional value.
pub(super) fn pad(operator: &Operator<'_>) -> Result<()> {
    let mut inputs = vec![operator.input_as_output(0)?, operator.input(1)?];
    if operator.optional_input(2)?.is_some() {
        inputs.push(operator.input_as_output(2)?);
    }
    operator.finish(Op::Pad(PadMode::Constant), &inputs)
}

pub(super) fn mirror_pad(operator: &Operator<'_>) -> Result<()> {
    match operator.options::<MirrorPadOptionsRef>()?.mode()? {
        0 => rearrange(operator, Op::Pad(PadMode::Reflect)),
        1 => rearrange(operator, Op::Pad(PadMode::Symmetric)),
        mode => unsupported!("mirror paddings of mode {mode}"),
    }
}

pub(super) fn pack(operator: &Operator<'_>) -> Result<()> {
    let axis = operator.options::<PackOptionsRef>()?.axis()?.into();
    let parts = (0..operator.inputs.len().max(1))
        .map(|n| Ok(operator.input_as_output(n)?.unsqueeze([axis])));
    match parts.collect::<Result<Vec<_>>>()?[..] {
        [only] => operator.give(0, only),
        ref parts => operator.finish(Op::Concat(axis), parts),
    }
}

pub(super) fn unpack(operator: &Operator<'_>) -> Result<()> {
    let axis = operator.options::<PackOptionsRef>()?.axis()?.into();
    let count = operator.outputs.len();
    let x = operator.input_as_output(0)?;
    (0..count).try_for_each(|index| {
        operator.give(
            index,
            x.apply(Op::Part { axis, index, count }, &[])
                .squeeze([axis]),
        )
    })
}

/// Sparse constants are expanded when they are read.
pub(super) fn densify(operator: &Operator<'_>) -> Result<()> {
    operator.give(0, operator.input(0)?)
}

pub(super) fn concatenation(operator: &Operator<'_>) -> Result<()> {
    let options: ConcatenationOptionsRef = operator.options()?;
    let output = operator.output_element()?;
    let parts = (0..operator.inputs.len()).map(|n| {
        // LiteRT rescales uint8 parts here and refuses others, so their stored values cannot just
        // be joined.
        if operator.input(n)?.element().quant != output.quant {
            match output.dtype {
                DType::U8 => return operator.input_like_output(n),
                DType::I8 | DType::I16 => {
                    unsupported!("parts that are quantised differently from the output")
                }
                _ => {}
            }
        }
        operator.input_as_output(n)
    });
    let parts = parts.collect::<Result<Vec<_>>>()?;
    operator.finish_fused(
        Op::Concat(options.axis()?.into()),
        &parts,
        options.activation()?,
    )
}

/// The new shape is the second input if that is a vector, and otherwise the option.
pub(super) fn reshape(operator: &Operator<'_>) -> Result<()> {
    let x = operator.input_as_output(0)?;
    let given = operator.optional_input(1)?;
    let option = operator.options::<ReshapeOptionsRef>()?.new_shape()?;
    let shape = match given {
        Some(shape)
            if option.is_none() || shape.fixed_shape().is_none_or(|dims| dims.rank() == 1) =>
        {
            shape
        }
        _ => {
            let lengths = operator.list(option)?;
            // The first converters could not write an empty list, and gave a scalar's shape as [0].
            operator.parameter("shape", if lengths == [0] { &[] } else { &lengths })?
        }
    };
    operator.finish(Op::Reshape(Reshape::To), &[x, shape])
}

pub(super) fn squeeze(operator: &Operator<'_>) -> Result<()> {
    let axes = operator.list(operator.options::<SqueezeOptionsRef>()?.axes()?)?;
    let mut inputs = vec![operator.input_as_output(0)?];
    if !axes.is_empty() {
        inputs.push(operator.parameter("axes", &axes)?);
    }
    operator.finish(Op::Reshape(Reshape::Squeeze), &inputs)
}

/// An operator whose second input says how the first is rearranged.
pub(super) fn rearrange(operator: &Operator<'_>, op: Op) -> Result<()> {
    let inputs = [operator.input_as_output(0)?, operator.input(1)?];
    operator.finish(op, &inputs)
}

pub(super) fn split(operator: &Operator<'_>) -> Result<()> {
    let axis = operator.constant_integer(0, "axis")?;
    let x = operator.input_as_output(1)?;
    let count = operator.outputs.len();
    if let Some(shape) = x.fixed_shape() {
        let length = shape[shape.axis(axis)?];
        ensure!(
            length.is_multiple_of(count),
            "cannot cut a length of {length} into {count} equal parts"
        );
    }
    parts(operator, axis, x, &[])
}

pub(super) fn split_by_sizes(operator: &Operator<'_>) -> Result<()> {
    parts(
        operator,
        operator.constant_integer(2, "axis")?,
        operator.input_as_output(0)?,
        &[operator.input(1)?],
    )
}

fn parts<'a>(operator: &Operator<'a>, axis: i64, x: Expr<'a>, sizes: &[Expr<'a>]) -> Result<()> {
    let count = operator.outputs.len();
    let element = operator.output_element()?;
    for index in 0..count {
        if operator.subgraph.element(operator.outputs[index])? != element {
            unsupported!("parts that differ in type or quantisation");
        }
        operator.give(index, x.apply(Op::Part { axis, index, count }, sizes))?;
    }
    Ok(())
}
