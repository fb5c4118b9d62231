//! Normalisations.

use nncc_core::op::{Padding, Pool, PoolKind, ReduceKind, Window};
use nncc_core::{Op, Tensor};

use crate::error::{Result, ensure, unsupported};
use crate::expr::{END, Value};
use crate::node::Node;

fn epsilon(node: &Node<'_>) -> Result<f32> {
    node.get_or("epsilon", 1e-5)
}

/// `x * scale + shift`, for each channel.
fn affine<'a>(x: Value<'a>, scale: Value<'a>, shift: Value<'a>) -> Value<'a> {
    x.apply(Op::Affine(1), &[scale.like(x), shift.like(x)])
}

pub(super) fn batch_norm<'a>(node: &Node<'a>) -> Result<Value<'a>> {
    if node.get_or("training_mode", false)? {
        unsupported!("nodes in training mode");
    }
    let x = node.input(0)?;
    let [_, scale, bias, mean, variance] = node.first()?.map(|input| input.like(x));
    let scale = scale / (variance + epsilon(node)?).sqrt();
    let shift = bias - mean * scale;
    let by_channel =
        node.get_or("spatial", true)? && x.rank() != Some(1) || scale.rank() == Some(1) && x.rank() > Some(1);
    Ok(if by_channel { affine(x, scale, shift) } else { x * scale + shift })
}

pub(super) fn instance_norm<'a>(node: &Node<'a>) -> Result<Value<'a>> {
    let [x, scale, bias] = node.first()?;
    Ok(affine(x.normalize(2, epsilon(node)?, false, &[]), scale, bias))
}

pub(super) fn group_norm<'a>(node: &Node<'a>) -> Result<Value<'a>> {
    let ([x, scale, bias], groups) = (node.first()?, node.count("num_groups", None)?);
    let y = x.regroup([0, groups, -1]).normalize(2, epsilon(node)?, false, &[]);
    // The factors were for each group at first.
    Ok(match node.opset() {
        ..21 => affine(y, scale, bias).reshape(x.shape()),
        _ => affine(y.reshape(x.shape()), scale, bias),
    })
}

/// Layer normalisation and its form without a mean, each with the statistics that it has.
pub(super) fn layer_norm<'a>(node: &Node<'a>, rms: bool) -> Result<Vec<Value<'a>>> {
    let ([x, scale], axis, epsilon) = (node.first()?, node.axis(-1)?, epsilon(node)?);
    let factors: Vec<_> = [scale].into_iter().chain(node.optional(2)).collect();
    let mut outputs = vec![x.normalize(axis, epsilon, rms, &factors)];
    if node.wants(1) || node.wants(2) {
        let mean_of = |of: Value<'a>| of.reduce(ReduceKind::Mean, x.axes().slice(0, axis, END), true);
        let mean = (!rms).then(|| mean_of(x));
        let deviation = (mean_of(mean.map_or(x, |mean| x - mean).square()) + epsilon).sqrt();
        let statistics = mean.into_iter().chain([x.peer(1) / deviation]);
        let dtype = node.dtype("stash_type")?.unwrap_or(nncc_core::DType::F32);
        outputs.extend(statistics.map(|statistic| statistic.cast(dtype)));
    }
    Ok(outputs)
}

pub(super) fn mean_variance_norm<'a>(node: &Node<'a>) -> Result<Value<'a>> {
    let x = node.input(0)?;
    let epsilon = node.get_or("epsilon", 1e-9f32)?;
    let axes = match node.get_or::<&[i64]>("axes", &[0, 2, 3])? {
        axes if node.get_or("across_channels", false)? || axes.is_empty() => x.axes(),
        axes => node.graph.list(axes),
    };
    let centred = x - x.reduce(ReduceKind::Mean, axes, true);
    if !node.get_or("normalize_variance", true)? {
        return Ok(centred);
    }
    Ok(centred / (centred.square().reduce(ReduceKind::Mean, axes, true).sqrt() + epsilon))
}

pub(super) fn lp_norm<'a>(node: &Node<'a>) -> Result<Value<'a>> {
    let (x, axis, p) = (node.input(0)?, node.axis(-1)?, node.get_or("p", 2)?);
    ensure!(p == 1 || p == 2, "p is {p}, rather than 1 or 2");
    let sum = |x: Value<'a>| x.reduce(ReduceKind::Sum, axis, true);
    let norm = if p == 1 { sum(x.abs()) } else { sum(x.square()).sqrt() };
    Ok(x / norm.only_if(norm.differs(0), 1))
}

/// The window over the channels is a pool that takes them for its one spatial axis.
pub(super) fn lrn<'a>(node: &Node<'a>) -> Result<Value<'a>> {
    let (x, size) = (node.input(0)?, node.count("size", None)? as usize);
    let window = Window { padding: Padding::Explicit(vec![[(size - 1) / 2, size / 2]]), ..Window::default() };
    let pool = Pool { kind: PoolKind::PaddedAverage, size: vec![size], window, ..Pool::default() };
    let mean = x.square().regroup([0, 0, -1]).apply(Op::Pool(pool), &[]).reshape(x.shape());
    let base = mean * node.get_or("alpha", 1e-4f32)? + node.get_or("bias", 1f32)?;
    Ok(x * base.pow(-node.get_or("beta", 0.75f32)?))
}

/// An operator of the first opsets.
pub(super) fn image_scaler<'a>(node: &Node<'a>) -> Result<Value<'a>> {
    let (x, scale, bias) = (node.input(0)?, node.get_or("scale", 1f32)?, node.get_or::<&[f32]>("bias", &[])?);
    let vector = |numbers: &[f32]| node.graph.constant(Tensor::vector(numbers));
    Ok(if bias.is_empty() {
        x.scaled(scale)
    } else {
        affine(x, vector(&vec![scale; bias.len()]), vector(bias))
    })
}
