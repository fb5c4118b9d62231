//! Pooling and resizing.

use nncc_core::Op;
use nncc_core::op::{Coordinates, Interpolation, Pool, PoolKind, Resize, Unary};

use crate::error::{Result, unsupported};
use crate::node::Node;
use crate::options::{positive, window};
use crate::schema::{PoolOptionsRef, ResizeBilinearOptionsRef, ResizeNearestOptionsRef};

pub(super) fn pool(node: &Node, kind: PoolKind) -> Result<()> {
    let (pool, activation) = pooling(node, kind)?;
    node.finish_fused(pool, &[node.input_as_output(0)?], activation)
}

/// The root of the mean square.
pub(super) fn l2_pool(node: &Node) -> Result<()> {
    let (pool, activation) = pooling(node, PoolKind::Average)?;
    let squares = node.unary(Unary::Square, node.real(node.input_like_output(0)?)?)?;
    node.finish_fused(Op::Unary(Unary::Sqrt), &[node.apply(pool, &[squares])?], activation)
}

fn pooling(node: &Node, kind: PoolKind) -> Result<(Op, i8)> {
    let options: PoolOptionsRef = node.options()?;
    let window = window(options.padding()?, [options.stride_height()?, options.stride_width()?], [1, 1])?;
    let size = positive("window lengths", [options.height()?, options.width()?])?;
    Ok((Op::Pool(Pool { kind, size, window, ..Pool::default() }), options.activation()?))
}

pub(super) fn resize_bilinear(node: &Node) -> Result<()> {
    let options: ResizeBilinearOptionsRef = node.options()?;
    resize(node, Interpolation::Linear, coordinates(options.align_corners()?, options.half_pixel_centers()?)?)
}

pub(super) fn resize_nearest(node: &Node) -> Result<()> {
    let options: ResizeNearestOptionsRef = node.options()?;
    match coordinates(options.align_corners()?, options.half_pixel_centers()?)? {
        Coordinates::Asymmetric => resize(node, Interpolation::Floor, Coordinates::Asymmetric),
        coordinates => resize(node, Interpolation::NearestUp, coordinates),
    }
}

fn coordinates(align_corners: bool, half_pixel_centers: bool) -> Result<Coordinates> {
    Ok(match (align_corners, half_pixel_centers) {
        (false, false) => Coordinates::Asymmetric,
        (true, false) => Coordinates::AlignCorners,
        (false, true) => Coordinates::HalfPixel,
        (true, true) => unsupported!("aligned corners together with half-pixel centres"),
    })
}

fn resize(node: &Node, interpolation: Interpolation, coordinates: Coordinates) -> Result<()> {
    let inputs = [node.input_as_output(0)?, node.input(1)?];
    node.finish(
        Op::Resize(Resize { axes: vec![1, 2], interpolation, coordinates, ..Resize::default() }),
        &inputs,
    )
}
