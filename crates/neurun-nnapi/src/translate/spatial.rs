//! Pooling and resizing.

use nncc_core::op::{Coordinates, Interpolation, Pool, PoolKind, Resize, Unary};
use nncc_core::{DType, Op};

use super::Node;
use super::node::check_padding;
use crate::error::{Result, refuse};

pub(super) fn pool(node: &Node, kind: PoolKind) -> Result {
    node.finish_moved(Op::Pool(pooling(node, kind)?), &[node.input(0)?])
}

/// The root of the mean square.
pub(super) fn l2_pool(node: &Node) -> Result {
    let mut pool = pooling(node, PoolKind::Average)?;
    let clamp = std::mem::take(&mut pool.clamp);
    let mean = node.apply(Op::Pool(pool), &[node.unary(Unary::Square, node.input(0)?)?])?;
    node.finish(Op::Unary(Unary::Clamp(clamp)), &[node.unary(Unary::Sqrt, mean)?])
}

fn pooling(node: &Node, kind: PoolKind) -> Result<Pool> {
    let (window, n) = node.window(1)?;
    let size = node.extent(n)?;
    check_padding(&window, &size)?;
    Ok(Pool { kind, window, size, clamp: node.clamp(n + 2)?, layout: node.layout(n + 3)?, ceil: false })
}

/// The second form gives scales in place of lengths.
pub(super) fn resize(node: &Node, bilinear: bool) -> Result {
    let ((x, dims), axes) = (node.ranked::<4>(0)?, node.layout(3)?.spatial_axes(4));
    let lengths = match node.operation.form {
        0 => [node.at_least(2, 1)? as i64, node.at_least(1, 1)? as i64],
        _ => [
            (dims[axes.start] as f32 * node.float(2)?) as i64,
            (dims[axes.start + 1] as f32 * node.float(1)?) as i64,
        ],
    };
    let (coordinates, nearest) = match (node.flag(4)?, node.flag(5)?) {
        (false, false) => (Coordinates::Asymmetric, Interpolation::Floor),
        (true, false) => (Coordinates::AlignCorners, Interpolation::NearestUp),
        (false, true) => (Coordinates::HalfPixel, Interpolation::NearestUp),
        (true, true) => refuse!("corners cannot be aligned together with half-pixel centres"),
    };
    let interpolation = if bilinear { Interpolation::Linear } else { nearest };
    let resize = Resize {
        axes: axes.map(|axis| axis as i64).collect(),
        interpolation,
        coordinates,
        ..Resize::default()
    };
    let lengths = node.vector(&lengths)?;
    if bilinear && node.output().dtype == DType::F16 {
        let y = node.apply(Op::Resize(resize), &[node.cast(x, DType::F32)?, lengths])?;
        return node.give(0, node.cast(y, DType::F16)?);
    }
    node.finish_moved(Op::Resize(resize), &[x, lengths])
}
