//! Normalisations.

use coco_ir::ObjectId;
use nncc_core::op::BinaryKind::{Add, Div, Max, Mul, Pow};
use nncc_core::op::{Normalize, Padding, Pool, PoolKind, ReduceKind, Rounding, Unary, Window};
use nncc_core::{Dim, ElementType, Op, Quant};

use crate::error::{Result, ensure, unsupported};
use crate::integer::Int;
use crate::node::Node;
use crate::options;
use crate::schema::{
    ActivationOptionsRef, InstanceNormOptionsRef, LocalResponseOptionsRef, RmsNormOptionsRef,
};

/// Divides each row by its length, or by 1e-6 if that is more.
pub(super) fn l2_normalize(node: &Node) -> Result<()> {
    let (x, output) = (node.input_like_output(0)?, node.output_element()?);
    let activation = node.options::<ActivationOptionsRef>()?.activation()?;
    let Some((scale, zero_point)) = output.quant.as_ref().and_then(Quant::uniform) else {
        let energy = node.reduce(ReduceKind::Sum, node.unary(Unary::Square, x)?, -1, true)?;
        let norm = node.binary(node.unary(Unary::Sqrt, energy)?, Max, node.constant(1e-6f32)?)?;
        return node.finish_fused(Op::Binary(Div.into()), &[x, norm], activation);
    };
    let (Some(Dim::Fixed(depth)), 0) = (node.dims(0)?.pop(), activation) else {
        unsupported!("quantised rows of an open length, or with an activation,")
    };
    // The one part is all of `x`, and exists only if the declared depth is right.
    let x = node.apply(Op::Part { axis: -1, index: 0, count: 1 }, &[x, node.constants(&[depth as i64])?])?;
    // A row's length is its root mean square times the root of its depth, which goes into the scale.
    let quant = Some(Quant::per_tensor(scale * (depth as f32).sqrt(), zero_point)?);
    let op = Op::Normalize(Normalize { axes: [-1, -1], epsilon: 0.0, rms: true });
    node.give(0, node.apply_as(op, &[x], ElementType { quant, ..output })?)
}

/// `x * (bias + alpha * energy) ^ -beta`, where the energy is summed over the channels within a radius.
pub(super) fn local_response(node: &Node) -> Result<()> {
    let options: LocalResponseOptionsRef = node.options()?;
    let (x, radius) = (node.real(node.input_like_output(0)?)?, options.radius()?);
    ensure!(radius >= 0, "the radius {radius} is negative");
    let (size, padding) = (2 * radius as usize + 1, Padding::SameUpper);
    let pool = Pool {
        kind: PoolKind::PaddedAverage,
        size: vec![size],
        window: Window { padding, ..Window::default() },
        ..Pool::default()
    };
    // With the pixels as channels, the pool works on whole vectors.
    let rows =
        node.transpose(node.reshape(x, &[Int::Known(1), Int::Known(-1), node.length(x, -1)?])?, &[0, 2, 1])?;
    let mean =
        node.transpose(node.apply(Op::Pool(pool), &[node.unary(Unary::Square, rows)?])?, &[0, 2, 1])?;
    let mean = node.reshape_like(mean, x)?;
    let energy = node.binary(mean, Mul, node.constant(options.alpha()? * size as f32)?)?;
    let base = node.binary(energy, Add, node.constant(options.bias()?)?)?;
    node.finish(Op::Binary(Mul.into()), &[x, node.binary(base, Pow, node.constant(-options.beta()?)?)?])
}

/// Circle's, on `[images, height, width, channels]` or on `[images, channels, length]`.
pub(super) fn instance_norm(node: &Node) -> Result<()> {
    let options: InstanceNormOptionsRef = node.options()?;
    let (axes, lengths): (_, &[_]) = match node.rank(0)? {
        3 => ([2, -1], &[Int::Known(-1), Int::Known(1)]),
        4 => ([1, 2], &[Int::Known(-1)]),
        rank => unsupported!("instance norms of rank {rank}"),
    };
    let factor = |n| node.reshape(node.real(node.input(n)?)?, lengths);
    let op = Op::Normalize(Normalize { axes, epsilon: options.epsilon()?, rms: false });
    let y = node.apply(op, &[node.real(node.input(0)?)?, factor(1)?, factor(2)?])?;
    finish_real(
        node,
        options::activation(options.activation()?)?.map_or(Ok(y), |function| node.unary(function, y))?,
    )
}

/// Circle's, over the last axis.
pub(super) fn rms_norm(node: &Node) -> Result<()> {
    let epsilon = node.options::<RmsNormOptionsRef>()?.epsilon()?;
    let inputs = [node.real(node.input(0)?)?, node.real(node.input(1)?)?];
    finish_real(node, node.apply(Op::Normalize(Normalize { axes: [-1, -1], epsilon, rms: true }), &inputs)?)
}

fn finish_real(node: &Node, y: ObjectId) -> Result<()> {
    match node.output_element()?.quant {
        Some(_) => node.finish(Op::Requantize(Rounding::FixedPoint), &[y]),
        None => node.give(0, y),
    }
}
