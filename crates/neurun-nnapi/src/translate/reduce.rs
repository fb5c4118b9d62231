//! Reductions and normalisations.

use neurun_core::{OperandId, Operation};
use nncc_core::op::BinaryKind::{Add, Div, Max, Mul, Pow};
use nncc_core::op::{Normalize, Padding, Pool, PoolKind, Reduce, ReduceKind, Softmax, TopK, Unary, Window};
use nncc_core::{DType, ElementType, Op, Quant, Shape, TensorType};

use super::Node;
use crate::error::{Result, ensure};

pub(super) fn reduce(node: &Node, kind: ReduceKind) -> Result {
    let op = Op::Reduce(Reduce { kind, keep_dims: node.integer_or(2, 0)? > 0 });
    let inputs = [node.input(0)?, node.parameter(1)?];
    match kind {
        ReduceKind::Max | ReduceKind::Min => node.finish_moved(op, &inputs),
        _ => node.finish(op, &inputs),
    }
}

pub(super) fn softmax(node: &Node, log: bool) -> Result {
    let beta = node.float(1)?;
    ensure!(beta.is_finite() && beta > 0.0, "beta must be positive, but is {beta}");
    node.finish(Op::Softmax(Softmax { axis: node.integer_or(2, -1)?, beta, log }), &[node.input(0)?])
}

pub(super) fn top_k(node: &Node) -> Result {
    let (x, k) = (node.ty(node.input(0)?)?, node.at_least(1, 1)?);
    let shape = Shape::new([&x.shape[..x.shape.axis(-1)?], &[k][..]].concat())?;
    let inputs = vec![node.input(0)?, node.parameter(1)?];
    let mut builder = node.translation.builder.borrow_mut();
    let types = [x.element().shaped(shape.clone()), TensorType::new(DType::I32, shape)];
    let outputs = types.map(|ty| builder.operand(node.name.clone(), ty));
    let op = Op::TopK(TopK { axis: -1, greatest: true });
    builder.operation(Operation { name: node.name.clone(), op, inputs, outputs: outputs.to_vec() });
    drop(builder);
    (0..2).try_for_each(|n| node.give(n, outputs[n]))
}

/// Divides each row by its length, or by 1e-6 if that is more.
pub(super) fn l2_normalize(node: &Node) -> Result {
    along(node, 1, |rows, depth| {
        let output = node.output();
        let Some((scale, zero_point)) = output.quant.as_ref().and_then(Quant::uniform) else {
            let sum = Op::Reduce(Reduce { kind: ReduceKind::Sum, keep_dims: true });
            let energy = node.apply(sum, &[node.unary(Unary::Square, rows)?, node.vector(&[-1i64])?])?;
            return node.binary(
                rows,
                Div,
                node.binary(node.unary(Unary::Sqrt, energy)?, Max, node.number(1e-6, rows)?)?,
            );
        };
        // A row's length is its root mean square times the root of its depth, which goes into the scale.
        let quant = Some(Quant::per_tensor(scale * (depth as f32).sqrt(), zero_point)?);
        let op = Op::Normalize(Normalize { axes: [-1, -1], epsilon: 0.0, rms: true });
        let y = node.apply_as(op, &[rows], ElementType { dtype: output.dtype, quant })?;
        node.relabel(y, output)
    })
}

/// `x * (bias + alpha * energy) ^ -beta`, where the energy is summed within a radius.
pub(super) fn local_response(node: &Node) -> Result {
    along(node, 5, |rows, depth| {
        let size = 2 * node.at_least(1, 0)?.min(depth) + 1;
        let window = Window { padding: Padding::SameUpper, ..Window::default() };
        let pool =
            Op::Pool(Pool { kind: PoolKind::PaddedAverage, size: vec![size], window, ..Pool::default() });
        // With the rows as channels, the pool works on whole vectors.
        let squares = node.transpose(node.unary(Unary::Square, rows)?, &[0, 2, 1])?;
        let mean = node.transpose(node.apply(pool, &[squares])?, &[0, 2, 1])?;
        let energy = node.binary(mean, Mul, node.number(node.float(3)? * size as f32, rows)?)?;
        let base = node.binary(energy, Add, node.number(node.float(2)?, rows)?)?;
        node.binary(rows, Mul, node.binary(base, Pow, node.number(-node.float(4)?, rows)?)?)
    })
}

pub(super) fn instance_norm(node: &Node) -> Result {
    let (x, first) = (node.input(0)?, node.layout(4)?.spatial_axes(4).start as i64);
    let op = Op::Normalize(Normalize { axes: [first, first + 1], epsilon: node.float(3)?, rms: false });
    let scaled = node.binary(node.apply(op, &[x])?, Mul, node.input(1)?)?;
    node.give(0, node.binary(scaled, Add, node.input(2)?)?)
}

/// Maps the input as `[1, rows, depth]`, whose rows run along the axis that input `n` names, or else the last.
fn along(node: &Node, n: usize, map: impl FnOnce(OperandId, usize) -> Result<OperandId>) -> Result {
    let shape = node.shape(node.input(0)?)?;
    let [outer, depth, inner] = shape.around(shape.axis(node.integer_or(n, -1)?)?);
    let x = node.transpose(node.reshape(node.input(0)?, &[outer, depth, inner])?, &[0, 2, 1])?;
    let y = map(node.reshape(x, &[1, outer * inner, depth])?, depth)?;
    let y = node.transpose(node.reshape(y, &[outer, inner, depth])?, &[0, 2, 1])?;
    node.give(0, node.reshape(y, &shape)?)
}
