//! Operators that move elements without computing.

use nncc_compose::operators::Blocks;
use nncc_compose::{END, Result, ensure, invalid};
use nncc_core::Op;
use nncc_core::op::{FeatureLayout, PadMode, Reshape};

use crate::expr::Expr;
use crate::node::Node;

fn required<'a>(node: &Node<'a>, n: usize, name: &str) -> Result<Expr<'a>> {
    node.parameter(n, name)?
        .ok_or_else(|| invalid!("the {name} are missing"))
}

/// An empty list means the same as none.
fn listed<'a>(node: &Node<'a>, n: usize, name: &str) -> Result<Option<Expr<'a>>> {
    Ok(node
        .parameter(n, name)?
        .filter(|list| list.fixed_count() != Some(0)))
}

pub(super) fn reshape<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let [x, lengths] = node.first()?;
    let rule = if node.get_or("allowzero", false)? {
        Reshape::To
    } else {
        Reshape::ToOrCopy
    };
    Ok(x.apply(Op::Reshape(rule), &[lengths]))
}

pub(super) fn squeeze<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    Ok(node.input(0)?.apply(
        Op::Reshape(Reshape::Squeeze),
        listed(node, 1, "axes")?.as_slice(),
    ))
}

pub(super) fn unsqueeze<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    Ok(node.input(0)?.unsqueeze(required(node, 1, "axes")?))
}

pub(super) fn transpose<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    Ok(node
        .input(0)?
        .apply(Op::Transpose, listed(node, 1, "perm")?.as_slice()))
}

pub(super) fn split<'a>(node: &Node<'a>) -> Result<Vec<Expr<'a>>> {
    let x = node.input(0)?;
    let sizes = listed(node, 1, "split")?;
    let axis = node.axis(0)?;
    let count = node.proto.outputs.len();
    let stated = node.get_or("num_outputs", count as i64)?;
    ensure!(
        stated == count as i64,
        "expected {stated} outputs, found {count}"
    );
    Ok((0..count)
        .map(|index| x.apply(Op::Part { axis, index, count }, sizes.as_slice()))
        .collect())
}

pub(super) fn slice<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let x = node.input(0)?;
    let mut starts = required(node, 1, "starts")?;
    let ends = required(node, 2, "ends")?;
    let axes = node.parameter(3, "axes")?;
    let steps = node.optional(4);
    // Going backwards from before the axis, Python picks nothing, but ONNX starts at the first
    // element.
    if steps.is_some_and(|steps| may_be_below(steps, 0)) && may_be_below(starts, -1) {
        let lengths = x.shape().gather(
            0,
            axes.unwrap_or_else(|| node.composer.range(starts.dim(0))),
        );
        starts = starts.like(lengths).max(-lengths);
    }
    let steps = steps.or_else(|| axes.map(|_| node.composer.list(1).broadcast(starts.shape())));
    let inputs: Vec<_> = [starts, ends]
        .into_iter()
        .chain(steps)
        .chain(axes)
        .collect();
    Ok(x.apply(Op::Slice, &inputs))
}

/// Whether a list with an integer for each of some axes is not known to stay at `bound` or above.
fn may_be_below(list: Expr<'_>, bound: i64) -> bool {
    list.literal_list()
        .is_none_or(|list| list.iter().any(|&n| n < bound))
}

pub(super) fn pad<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    use PadMode::{Constant, Edge, Reflect, Wrap};
    let mode = node.choice(
        "mode",
        &[
            ("constant", Constant),
            ("reflect", Reflect),
            ("edge", Edge),
            ("wrap", Wrap),
        ],
    )?;
    let x = node.input(0)?;
    let fill = node
        .get::<f32>("value")?
        .map(|value| x.same_type(value))
        .or(node.optional(2));
    let fill = fill.filter(|fill| {
        mode == Constant && fill.literal_number() != Some(0.0) && fill.fixed_count() != Some(0)
    });
    Ok(x.pad(
        mode,
        node.optional(3),
        required(node, 1, "pads")?,
        fill.map(|fill| fill.like(x)),
    ))
}

pub(super) fn center_crop_pad<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let [x, lengths] = node.first()?;
    let axes = node.parameter(2, "axes")?.unwrap_or_else(|| x.axes());
    let growth = lengths.like(axes) - x.shape().gather(0, axes);
    Ok(x.pad(
        PadMode::Constant,
        Some(axes),
        (growth / 2, growth - growth / 2),
        None,
    ))
}

/// An operator of the first opsets: `border` is left, top, right and bottom, and `scale` the size
/// to keep.
pub(super) fn crop<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let &[left, top, right, bottom] = node.need::<&[i64]>("border")? else {
        return Err(invalid!("expected a border of 4 numbers"));
    };
    let x = node.input(0)?;
    let starts = node.composer.list([top, left]);
    let ends = node
        .parameter(1, "scale")?
        .map_or_else(|| x.dims(2, END) - [bottom, right], |size| starts + size);
    Ok(x.apply(
        Op::Slice,
        &[
            starts,
            ends,
            node.composer.list([1, 1]),
            node.composer.list([2, 3]),
        ],
    ))
}

fn blocks(node: &Node<'_>) -> Result<Blocks> {
    let side = node.count("blocksize", None)?;
    let channel_major = node.choice("mode", &[("DCR", false), ("CRD", true)])?;
    Ok(Blocks {
        side,
        layout: FeatureLayout::ChannelsFirst,
        channel_major,
    })
}

pub(super) fn depth_to_space<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    Ok(blocks(node)?.depth_to_space(node.input(0)?))
}

pub(super) fn space_to_depth<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    Ok(blocks(node)?.space_to_depth(node.input(0)?))
}

pub(super) fn trilu<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let x = node.input(0)?;
    let k = node.optional(1).map_or(node.composer.list(0), Expr::scalar);
    // No axis is that long, so the sum cannot wrap.
    let diagonal = x.positions(-2) + k.clamp(i64::from(i32::MIN), i64::from(i32::MAX));
    let columns = x.positions(-1);
    Ok(x.only_if(
        if node.get_or("upper", true)? {
            columns.at_least(diagonal)
        } else {
            columns.at_most(diagonal)
        },
        0,
    ))
}
