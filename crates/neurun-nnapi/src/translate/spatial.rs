//! Pooling and resizing.

use nncc_core::op::{Coordinates, Interpolation, Pool, PoolKind, Resize, Unary};
use nncc_core::{DType, Op};

use super::Call;
use super::call::check_padding;
use crate::error::{Result, refuse};

pub(super) fn pool(call: &Call, kind: PoolKind) -> Result {
    call.finish_moved(Op::Pool(pooling(call, kind)?), &[call.input(0)?])
}

/// The root of the mean square.
pub(super) fn l2_pool(call: &Call) -> Result {
    let mut pool = pooling(call, PoolKind::Average)?;
    let clamp = std::mem::take(&mut pool.clamp);
    let mean = call.input(0)?.square().apply(Op::Pool(pool), &[]);
    call.finish(Op::Unary(Unary::Clamp(clamp)), &[mean.sqrt()])
}

fn pooling(call: &Call, kind: PoolKind) -> Result<Pool> {
    let (window, n) = call.window(1)?;
    let size = call.extent(n)?;
    check_padding(&window, &size)?;
    Ok(Pool {
        kind,
        window,
        size,
        clamp: call.clamp(n + 2)?,
        layout: call.layout(n + 3)?,
        ceil: false,
    })
}

/// The second form gives scales in place of lengths.
pub(super) fn resize(call: &Call, bilinear: bool) -> Result {
    let (x, dims) = call.ranked::<4>(0)?;
    let axes = call.layout(3)?.spatial_axes(4);
    let lengths = match call.operation.form {
        0 => [call.at_least(2, 1)? as i64, call.at_least(1, 1)? as i64],
        _ => [
            (dims[axes.start] as f32 * call.float(2)?) as i64,
            (dims[axes.start + 1] as f32 * call.float(1)?) as i64,
        ],
    };
    let (coordinates, nearest) = match (call.flag(4)?, call.flag(5)?) {
        (false, false) => (Coordinates::Asymmetric, Interpolation::Floor),
        (true, false) => (Coordinates::AlignCorners, Interpolation::NearestUp),
        (false, true) => (Coordinates::HalfPixel, Interpolation::NearestUp),
        (true, true) => refuse!("corners cannot be aligned together with half-pixel centres"),
    };
    let interpolation = if bilinear {
        Interpolation::Linear
    } else {
        nearest
    };
    let resize = Resize {
        axes: axes.map(|axis| axis as i64).collect(),
        interpolation,
        coordinates,
        ..Resize::default()
    };
    let lengths = call.composer.vector(&lengths);
    if bilinear && call.output().dtype == DType::F16 {
        return call.give(
            0,
            x.cast(DType::F32)
                .apply(Op::Resize(resize), &[lengths])
                .cast(DType::F16),
        );
    }
    call.finish_moved(Op::Resize(resize), &[x, lengths])
}
