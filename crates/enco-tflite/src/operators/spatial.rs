//! Pooling and resizing.

use nncc_compose::unsupported;
use nncc_core::Op;
use nncc_core::op::{Coordinates, Interpolation, Pool, PoolKind, Resize, Unary};

use crate::error::Result;
use crate::operator::Operator;
use crate::options::{positive, window};
use crate::schema::{PoolOptionsRef, ResizeBilinearOptionsRef, ResizeNearestOptionsRef};

pub(super) fn pool(operator: &Operator<'_>, kind: PoolKind) -> Result<()> {
    let (pool, activation) = pooling(operator, kind)?;
    operator.finish_fused(pool, &[operator.input_as_output(0)?], activation)
}

/// The root of the mean square.
pub(super) fn l2_pool(operator: &Operator<'_>) -> Result<()> {
    let (pool, activation) = pooling(operator, PoolKind::Average)?;
    let mean = operator
        .input_like_output(0)?
        .real()
        .square()
        .apply(pool, &[]);
    operator.finish_fused(Op::Unary(Unary::Sqrt), &[mean], activation)
}

fn pooling(operator: &Operator<'_>, kind: PoolKind) -> Result<(Op, i8)> {
    let options: PoolOptionsRef = operator.options()?;
    let window = window(
        options.padding()?,
        [options.stride_height()?, options.stride_width()?],
        [1, 1],
    )?;
    let size = positive("window lengths", [options.height()?, options.width()?])?;
    Ok((
        Op::Pool(Pool {
            kind,
            size,
            window,
            ..Pool::default()
        }),
        options.activation()?,
    ))
}

pub(super) fn resize_bilinear(operator: &Operator<'_>) -> Result<()> {
    let options: ResizeBilinearOptionsRef = operator.options()?;
    resize(
        operator,
        Interpolation::Linear,
        coordinates(options.align_corners()?, options.half_pixel_centers()?)?,
    )
}

pub(super) fn resize_nearest(operator: &Operator<'_>) -> Result<()> {
    let options: ResizeNearestOptionsRef = operator.options()?;
    match coordinates(options.align_corners()?, options.half_pixel_centers()?)? {
        Coordinates::Asymmetric => resize(operator, Interpolation::Floor, Coordinates::Asymmetric),
        coordinates => resize(operator, Interpolation::NearestUp, coordinates),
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

fn resize(
    operator: &Operator<'_>,
    interpolation: Interpolation,
    coordinates: Coordinates,
) -> Result<()> {
    let inputs = [operator.input_as_output(0)?, operator.input(1)?];
    operator.finish(
        Op::Resize(Resize {
            axes: vec![1, 2],
            interpolation,
            coordinates,
            ..Resize::default()
        }),
        &inputs,
    )
}
