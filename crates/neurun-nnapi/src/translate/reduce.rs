//! Reductions and normalisations.

use neurun_core::{OperandId, Operation};
use nncc_core::op::BinaryKind::{Add, Div, Max, Mul, Pow, Sub};
use nncc_core::op::{Normalize, Padding, Pool, PoolKind, Reduce, ReduceKind, Softmax, TopK, Unary, Window};
use nncc_core::{DType, ElementType, Op, Quant, Shape, TensorType};

use super::Node;
use super::movement::reversed;
use crate::error::{Result, ensure};

/// A quantised softmax works in fixed point, with 26 fractional bits.
const LOGIT_UNIT: f64 = 1.0 / (1 << 26) as f64;

pub(super) fn reduce(node: &Node, kind: ReduceKind) -> Result {
    let op = Op::Reduce(Reduce { kind, keep_dims: node.integer_or(2, 0)? > 0 });
    let inputs = [node.input(0)?, node.parameter(1)?];
    match kind {
        ReduceKind::Max | ReduceKind::Min => node.finish_moved(op, &inputs),
        _ => node.finish(op, &inputs),
    }
}

/// Android divides the sum of quantised values as they are stored, and truncates.
pub(super) fn mean(node: &Node) -> Result {
    let x = node.input(0)?;
    let element = node.ty(x)?.element();
    if element.quant.is_none() {
        return reduce(node, ReduceKind::Mean);
    }
    let op = Op::Reduce(Reduce { kind: ReduceKind::Mean, keep_dims: node.integer(2)? > 0 });
    let means = node.apply(op, &[node.cast(x, DType::I32)?, node.parameter(1)?])?;
    node.give(0, node.apply_as(Op::Cast, &[means], element)?)
}

pub(super) fn softmax(node: &Node, log: bool) -> Result {
    let beta = node.float(1)?;
    ensure!(beta.is_finite() && beta > 0.0, "beta must be positive, but is {beta}");
    node.check_output_quant(256, 0)?;
    let step = f64::from(beta) * f64::from(node.declared(0).scale);
    ensure!(node.output_scale().is_none() || step > LOGIT_UNIT, "beta times the input's scale is too small");
    node.finish(Op::Softmax(Softmax { axis: node.integer_or(2, -1)?, beta, log }), &[node.input(0)?])
}

/// Among equal values Android puts the higher index first, and `TopK` the lower. So the rows are ranked backwards.
pub(super) fn top_k(node: &Node) -> Result {
    let x = node.input(0)?;
    let ty = node.ty(x)?;
    let axis = ty.shape.axis(-1)?;
    let shape = Shape::new([&ty.shape[..axis], &[node.at_least(1, 1)?][..]].concat())?;
    let inputs = vec![reversed(node, x, &[-1])?, node.parameter(1)?];
    let mut builder = node.translation.builder.borrow_mut();
    let values = builder.operand(node.name.clone(), ty.element().shaped(shape.clone()));
    let from_end = builder.operand(node.name.clone(), TensorType::new(DType::I32, shape));
    let op = Op::TopK(TopK { axis: -1, greatest: true });
    builder.operation(Operation { name: node.name.clone(), op, inputs, outputs: vec![values, from_end] });
    drop(builder);
    let last = node.vector(&[ty.shape[axis] as i32 - 1])?;
    node.give(0, values)?;
    node.give(1, node.binary(last, Sub, from_end)?)
}

/// Divides each row by its length, or by 1e-6 if that is more.
pub(super) fn l2_normalize(node: &Node) -> Result {
    node.check_output_quant(128, 128)?;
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
