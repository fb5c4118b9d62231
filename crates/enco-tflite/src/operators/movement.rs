//! Operators that move elements without computing.

use coco_ir::ObjectId;
use nncc_core::op::{PadMode, Reshape};
use nncc_core::{DType, Op};

use crate::error::{Result, ensure, unsupported};
use crate::node::Node;
use crate::schema::{
    ConcatenationOptionsRef, MirrorPadOptionsRef, PackOptionsRef, ReshapeOptionsRef, SqueezeOptionsRef,
};

/// PAD and PADV2, which differ only in the optional value.
pub(super) fn pad(node: &Node) -> Result<()> {
    let mut inputs = vec![node.input_as_output(0)?, node.input(1)?];
    if node.optional_input(2)?.is_some() {
        inputs.push(node.input_as_output(2)?);
    }
    node.finish(Op::Pad(PadMode::Constant), &inputs)
}

pub(super) fn mirror_pad(node: &Node) -> Result<()> {
    match node.options::<MirrorPadOptionsRef>()?.mode()? {
        0 => rearrange(node, Op::Pad(PadMode::Reflect)),
        1 => rearrange(node, Op::Pad(PadMode::Symmetric)),
        mode => unsupported!("mirror paddings of mode {mode}"),
    }
}

pub(super) fn pack(node: &Node) -> Result<()> {
    let axis = node.options::<PackOptionsRef>()?.axis()?.into();
    let parts = (0..node.inputs.len().max(1)).map(|n| node.unsqueeze(node.input_as_output(n)?, &[axis]));
    match parts.collect::<Result<Vec<_>>>()?[..] {
        [only] => node.give(0, only),
        ref parts => node.finish(Op::Concat(axis), parts),
    }
}

pub(super) fn unpack(node: &Node) -> Result<()> {
    let (axis, count) = (node.options::<PackOptionsRef>()?.axis()?.into(), node.outputs.len());
    let x = node.input_as_output(0)?;
    (0..count).try_for_each(|index| {
        node.give(index, node.squeeze(node.apply(Op::Part { axis, index, count }, &[x])?, &[axis])?)
    })
}

/// Sparse constants are expanded when they are read.
pub(super) fn densify(node: &Node) -> Result<()> {
    node.give(0, node.input(0)?)
}

pub(super) fn concatenation(node: &Node) -> Result<()> {
    let options: ConcatenationOptionsRef = node.options()?;
    let output = node.output_element()?;
    let parts = (0..node.inputs.len()).map(|n| {
        // LiteRT rescales uint8 parts here and refuses others, so their stored values cannot just be joined.
        if node.element(node.input(n)?).quant != output.quant {
            match output.dtype {
                DType::U8 => return node.input_like_output(n),
                DType::I8 | DType::I16 => {
                    unsupported!("parts that are quantised differently from the output")
                }
                _ => {}
            }
        }
        node.input_as_output(n)
    });
    let parts = parts.collect::<Result<Vec<_>>>()?;
    node.finish_fused(Op::Concat(options.axis()?.into()), &parts, options.activation()?)
}

/// The new shape is the second input if that is a vector, and otherwise the option.
pub(super) fn reshape(node: &Node) -> Result<()> {
    let (x, given) = (node.input_as_output(0)?, node.optional_input(1)?);
    let option = node.options::<ReshapeOptionsRef>()?.new_shape()?;
    let shape = match given {
        Some(shape) if option.is_none() || node.shape(shape).is_none_or(|dims| dims.rank() == 1) => shape,
        _ => {
            let lengths = node.list(option)?;
            // The first converters could not write an empty list, and gave a scalar's shape as [0].
            node.parameter("shape", if lengths == [0] { &[] } else { &lengths })?
        }
    };
    node.finish(Op::Reshape(Reshape::To), &[x, shape])
}

pub(super) fn squeeze(node: &Node) -> Result<()> {
    let axes = node.list(node.options::<SqueezeOptionsRef>()?.axes()?)?;
    let mut inputs = vec![node.input_as_output(0)?];
    if !axes.is_empty() {
        inputs.push(node.parameter("axes", &axes)?);
    }
    node.finish(Op::Reshape(Reshape::Squeeze), &inputs)
}

/// An operator whose second input says how the first is rearranged.
pub(super) fn rearrange(node: &Node, op: Op) -> Result<()> {
    let inputs = [node.input_as_output(0)?, node.input(1)?];
    node.finish(op, &inputs)
}

pub(super) fn split(node: &Node) -> Result<()> {
    let (axis, x, count) = (node.constant_integer(0, "axis")?, node.input_as_output(1)?, node.outputs.len());
    if let Some(shape) = node.shape(x) {
        let length = shape[shape.axis(axis)?];
        ensure!(length.is_multiple_of(count), "cannot cut a length of {length} into {count} equal parts");
    }
    parts(node, axis, &[x])
}

pub(super) fn split_by_sizes(node: &Node) -> Result<()> {
    let (inputs, axis) = ([node.input_as_output(0)?, node.input(1)?], node.constant_integer(2, "axis")?);
    parts(node, axis, &inputs)
}

fn parts(node: &Node, axis: i64, inputs: &[ObjectId]) -> Result<()> {
    let (count, element) = (node.outputs.len(), node.output_element()?);
    for index in 0..count {
        if node.subgraph.element(node.outputs[index])? != element {
            unsupported!("parts that differ in type or quantisation");
        }
        node.finish_output(index, Op::Part { axis, index, count }, inputs)?;
    }
    Ok(())
}
