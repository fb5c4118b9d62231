//! Normalisations.

use nncc_compose::operators::LocalResponse;
use nncc_compose::{END, Result, ensure, unsupported};
use nncc_core::Op;
use nncc_core::op::{FeatureLayout, ReduceKind};

use crate::expr::{Expr, declared_as};
use crate::node::Node;

fn epsilon(node: &Node<'_>) -> Result<f32> {
    node.get_or("epsilon", 1e-5)
}

/// `x * scale + shift`, for each channel.
fn affine<'a>(x: Expr<'a>, scale: Expr<'a>, shift: Expr<'a>) -> Expr<'a> {
    x.apply(Op::Affine(1), &[scale.like(x), shift.like(x)])
}

pub(super) fn batch_norm<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    if node.get_or("training_mode", false)? {
        unsupported!("nodes in training mode");
    }
    let x = node.input(0)?;
    let [_, scale, bias, mean, variance] = node.first()?.map(|input| input.like(x));
    let scale = scale / (variance + epsilon(node)?).sqrt();
    let shift = bias - mean * scale;
    let by_channel = node.get_or("spatial", true)? && x.rank() != Some(1)
        || scale.rank() == Some(1) && x.rank() > Some(1);
    Ok(if by_channel {
        affine(x, scale, shift)
    } else {
        x * scale + shift
    })
}

pub(super) fn instance_norm<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let [x, scale, bias] = node.first()?;
    Ok(affine(
        x.normalize(2, epsilon(node)?, false, &[]),
        scale,
        bias,
    ))
}

pub(super) fn group_norm<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let [x, scale, bias] = node.first()?;
    let groups = node.count("num_groups", None)?;
    let y = x
        .regroup([0, groups, -1])
        .normalize(2, epsilon(node)?, false, &[]);
    // The factors were for each group at first.
    Ok(match node.opset() {
        ..21 => affine(y, scale, bias).reshape(x.shape()),
        _ => affine(y.reshape(x.shape()), scale, bias),
    })
}

/// Layer normalisation and its form without a mean, each with the statistics that it has.
pub(super) fn layer_norm<'a>(node: &Node<'a>, rms: bool) -> Result<Vec<Expr<'a>>> {
    let [x, scale] = node.first()?;
    let axis = node.axis(-1)?;
    let epsilon = epsilon(node)?;
    let factors: Vec<_> = [scale].into_iter().chain(node.optional(2)).collect();
    let mut outputs = vec![x.normalize(axis, epsilon, rms, &factors)];
    if node.wants(1) || node.wants(2) {
        let mean_of =
            |of: Expr<'a>| of.reduce(ReduceKind::Mean, x.axes().slice(0, axis, END), true);
        let mean = (!rms).then(|| mean_of(x));
        let deviation = (mean_of(mean.map_or(x, |mean| x - mean).square()) + epsilon).sqrt();
        let statistics = mean.into_iter().chain([x.same_type(1) / deviation]);
        let dtype = node.dtype("stash_type")?.unwrap_or(nncc_core::DType::F32);
        outputs.extend(statistics.map(|statistic| declared_as(statistic, dtype)));
    }
    Ok(outputs)
}

pub(super) fn mean_variance_norm<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let x = node.input(0)?;
    let epsilon = node.get_or("epsilon", 1e-9f32)?;
    let axes = match node.get_or::<&[i64]>("axes", &[0, 2, 3])? {
        axes if node.get_or("across_channels", false)? || axes.is_empty() => x.axes(),
        axes => node.composer.list(axes),
    };
    let centred = x - x.reduce(ReduceKind::Mean, axes, true);
    if !node.get_or("normalize_variance", true)? {
        return Ok(centred);
    }
    Ok(centred / (centred.square().reduce(ReduceKind::Mean, axes, true).sqrt() + epsilon))
}

pub(super) fn lp_norm<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let x = node.input(0)?;
    let axis = node.axis(-1)?;
    let p = node.get_or("p", 2)?;
    ensure!(p == 1 || p == 2, "p is {p}, rather than 1 or 2");
    let sum = |x: Expr<'a>| x.reduce(ReduceKind::Sum, axis, true);
    let norm = if p == 1 {
        sum(x.abs())
    } else {
        sum(x.square()).sqrt()
    };
    Ok(x / norm.only_if(norm.differs(0), 1))
}

pub(super) fn lrn<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let response = LocalResponse {
        size: node.count("size", None)? as usize,
        alpha: node.get_or("alpha", 1e-4)?,
        beta: node.get_or("beta", 0.75)?,
        bias: node.get_or("bias", 1.0)?,
    };
    Ok(response.across_channels(node.input(0)?, FeatureLayout::ChannelsFirst))
}

/// An operator of the first opsets.
pub(super) fn image_scaler<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let x = node.input(0)?;
    let scale = node.get_or("scale", 1f32)?;
    let bias = node.get_or::<&[f32]>("bias", &[])?;
    if bias.is_empty() {
        return Ok(x.scaled(scale));
    }
    Ok(affine(
        x,
        node.composer.vector(&vec![scale; bias.len()]),
        node.composer.vector(bias),
    ))
}
