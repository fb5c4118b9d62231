//! Pooling and resizing.

use nncc_compose::unsupported;
use nncc_core::op::{Coordinates, Interpolation, Pool, PoolKind, Resize, Unary};
use nncc_core::{DType, Op};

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
    if options.align_corners()? && options.half_pixel_centers()? {
        return resize_by_corners_and_centres(operator);
    }
    match coordinates(options.align_corners()?, options.half_pixel_centers()?)? {
        Coordinates::Asymmetric => resize(operator, Interpolation::Floor, Coordinates::Asymmetric),
        coordinates => resize(operator, Interpolation::NearestUp, coordinates),
    }
}

/// With both options LiteRT takes the step of aligned corners, and starts half a step in.
fn resize_by_corners_and_centres(operator: &Operator<'_>) -> Result<()> {
    let mut y = operator.input_as_output(0)?;
    for (axis, output) in (1..).zip(operator.input(1)?.integers(2)) {
        let input = y.dim(axis);
        let corner = (output - 1).min(1);
        let [inputs, outputs] = [input, output].map(|length| (length - corner).cast(DType::F32));
        let centres = operator.composer.range(output).cast(DType::F32) + 0.5;
        // Doubling is exact, so this rounds halves up and nothing below them.
        let halves = (centres * (inputs / outputs * 2)).cast(DType::I64);
        y = y.gather(axis, ((halves + 1) / 2).min(input - 1));
    }
    operator.give(0, y)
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
