//! Convolutions.

use coco_ir::Nchw;
use nncc_compose::{END, Result, ensure, invalid};
use nncc_core::Op;
use nncc_core::op::{BinaryKind, Conv, ConvTranspose, FeatureLayout, Padding, Unary, Window};

use super::window::{Taps, lengths, per_axis, positions, window};
use crate::expr::Expr;
use crate::node::Node;

fn channels_first(window: Window) -> Conv {
    Conv {
        window,
        layout: FeatureLayout::ChannelsFirst,
        ..Conv::default()
    }
}

/// The rank of the filter `w`, which is also that of the input.
pub(super) fn filter_rank(node: &Node<'_>, w: Expr<'_>) -> Result<i64> {
    let kernel = lengths(node, "kernel_shape")?;
    let rank = if w.rank().is_none() && !kernel.is_empty() {
        kernel.len() as i64 + 2
    } else {
        w.known_rank()?
    };
    ensure!(rank > 2, "a filter cannot have rank {rank}");
    if let Some(shape) = w.fixed_shape() {
        ensure!(
            kernel.is_empty() || kernel == shape[2..],
            "the kernel_shape {kernel:?} does not suit the filter {shape}"
        );
    }
    Ok(rank)
}

/// The convolution of `x` by `w`. Its number of groups follows from their shapes, which must agree
/// with the node.
pub(super) fn convolution(node: &Node<'_>, x: Expr<'_>, w: Expr<'_>) -> Result<Conv> {
    let groups = node.count("group", Some(1))? as usize;
    let channels = |tensor: Expr<'_>| tensor.fixed_shape()?.get(1).copied();
    if let (Some(all), Some(each)) = (channels(x), channels(w)) {
        ensure!(
            all == groups.saturating_mul(each),
            "{all} channels are not {groups} groups of {each}"
        );
    }
    Ok(channels_first(window(node)?))
}

/// `w` as [`Op::Conv`] reads it. `label` may give it a quantisation along its first axis.
pub(super) fn filter<'a>(
    node: &Node<'a>,
    w: Expr<'a>,
    label: impl FnOnce(Expr<'a>) -> Expr<'a>,
) -> Result<Expr<'a>> {
    Ok(match filter_rank(node, w)? {
        4 => label(w).viewed(|builder, filter| Ok(builder.filter(filter, Nchw))),
        rank => label(w.transpose((0, 2..rank, 1))),
    })
}

pub(super) fn conv<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let [x, w] = node.first()?;
    let inputs: Vec<_> = [filter(node, w, |w| w)?]
        .into_iter()
        .chain(node.optional(2))
        .collect();
    Ok(x.combine(Op::Conv(convolution(node, x, w)?), &inputs, x.dtype()))
}

pub(super) fn conv_transpose<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let [x, w] = node.first()?;
    let groups = node.count("group", Some(1))?;
    let rank = filter_rank(node, w)?;
    let mut window = window(node)?;
    let grouped = w
        .reshape((groups, -1, w.dims(1, END)))
        .transpose((0, 2..rank + 1, 1));
    let mut inputs = vec![grouped.reshape((-1, grouped.dims(2, END)))];
    inputs.extend(node.optional(2));
    let extra = lengths(node, "output_padding")?;
    let sizes = match node.get_or::<&[i64]>("output_shape", &[])? {
        [] if matches!(window.padding, Padding::SameUpper | Padding::SameLower) => {
            // Padding only crops, so a kernel that is shorter than its stride gives less than the
            // same length.
            let map = x.dims(2, END);
            let strides = per_axis(x, &window.strides, 1);
            let reach = (w.dims(2, END) - 1) * per_axis(x, &window.dilations, 1)
                + 1
                + per_axis(x, &extra, 0);
            Some((map - 1) * strides + reach.min(strides))
        }
        [] => None,
        sizes => {
            // The sizes overrule any padding. Some exporters put the batch and the channels before
            // them.
            if window.padding != Padding::SameUpper {
                window.padding = Padding::SameLower;
            }
            Some(
                node.composer
                    .list(&sizes[sizes.len().saturating_sub(rank as usize - 2)..]),
            )
        }
    };
    if let Some(sizes) = sizes {
        inputs.resize(2, x.filled(0.0, [0]));
        inputs.push(sizes);
    }
    Ok(x.apply(
        Op::ConvTranspose(ConvTranspose {
            conv: channels_first(window),
            extra,
        }),
        &inputs,
    ))
}

pub(super) fn causal_conv<'a>(node: &Node<'a>) -> Result<Vec<Expr<'a>>> {
    let [x, w] = node.first()?;
    let dilation = node.count("dilation", Some(1))?;
    let past = node
        .optional(3)
        .unwrap_or_else(|| x.filled(0.0, (x.dims(0, 2), (w.dim(2) - 1) * dilation)));
    let samples = past.concat(2, &[x]);
    let conv = channels_first(Window {
        dilations: vec![dilation as usize],
        ..Window::default()
    });
    let inputs: Vec<_> = [w.transpose([0, 2, 1])]
        .into_iter()
        .chain(node.optional(2))
        .collect();
    // One sample more lets the window fit even if the input is empty.
    let y = samples
        .fitted(2, samples.dim(2) + 1, 0.0)
        .combine(Op::Conv(conv), &inputs, x.dtype())
        .slice(2, 0, -1);
    let swish = node.choice(
        "activation",
        &[("none", false), ("silu", true), ("swish", true)],
    )?;
    Ok(vec![
        if swish { y.unary(Unary::Swish) } else { y },
        samples.slice(2, x.dim(2), END),
    ])
}

pub(super) fn col2im<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let [columns, image, block] = node.first()?;
    let window = window(node)?;
    let rank = image
        .fixed_count()
        .ok_or_else(|| invalid!("the rank of the image is not known"))?;
    let taps = Taps::new(
        &window,
        rank,
        [block, image, positions(&window, block, image)],
    )?;
    let parts = columns
        .regroup((0, -1, taps.places.shape()))
        .only_if(taps.inside, 0);
    let blank = columns.filled(0.0, (image.product(), parts.dims(0, 2)));
    let sums = blank.scatter(
        taps.places,
        parts.transpose([2, 3, 0, 1]),
        Some(BinaryKind::Add),
    );
    Ok(sums.transpose([1, 2, 0]).regroup((0, 0, image)))
}
