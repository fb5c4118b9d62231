//! Reductions and normalisations.

use nncc_compose::operators::{self, LocalResponse};
use nncc_core::op::{FeatureLayout, Normalize, Reduce, ReduceKind, Softmax, TopK};
use nncc_core::{DType, Op};

use super::call::shape_of;
use super::{Call, Expr};
use crate::error::{Result, ensure};

/// A quantised softmax works in fixed point, with 26 fractional bits.
const LOGIT_UNIT: f64 = 1.0 / (1 << 26) as f64;

pub(super) fn reduce(call: &Call, kind: ReduceKind) -> Result {
    let op = Op::Reduce(Reduce {
        kind,
        keep_dims: call.integer_or(2, 0)? > 0,
    });
    let inputs = [call.input(0)?, call.parameter(1)?];
    match kind {
        ReduceKind::Max | ReduceKind::Min => call.finish_moved(op, &inputs),
        _ => call.finish(op, &inputs),
    }
}

/// Android divides the sum of quantised values as they are stored, and truncates.
pub(super) fn mean(call: &Call) -> Result {
    let x = call.input(0)?;
    let element = x.element();
    if element.quant.is_none() {
        return reduce(call, ReduceKind::Mean);
    }
    let means =
        x.cast(DType::I32)
            .reduce(ReduceKind::Mean, call.parameter(1)?, call.integer(2)? > 0);
    call.give(0, means.apply_as(Op::Cast, &[], element))
}

pub(super) fn softmax(call: &Call, log: bool) -> Result {
    let beta = call.float(1)?;
    ensure!(
        beta.is_finite() && beta > 0.0,
        "beta must be positive, but is {beta}"
    );
    call.check_output_quant(256, 0)?;
    let step = f64::from(beta) * f64::from(call.declared(0).scale);
    ensure!(
        call.output_scale().is_none() || step > LOGIT_UNIT,
        "beta times the input's scale is too small"
    );
    call.finish(
        Op::Softmax(Softmax {
            axis: call.integer_or(2, -1)?,
            beta,
            log,
        }),
        &[call.input(0)?],
    )
}

/// Among equal values Android puts the higher index first, and `TopK` the lower. So the rows are
/// ranked backwards.
pub(super) fn top_k(call: &Call) -> Result {
    let x = call.input(0)?;
    let last = x.dim(-1).literal_integer().unwrap_or_default() - 1;
    let inputs = [x.flip(-1), call.composer.list(call.at_least(1, 1)? as i64)];
    let op = Op::TopK(TopK {
        axis: -1,
        greatest: true,
    });
    let [values, from_end] = call
        .composer
        .apply(op, &inputs, [x.element(), DType::I32.into()]);
    call.give(0, values)?;
    call.give(1, from_end.same_type(last) - from_end)
}

pub(super) fn l2_normalize(call: &Call) -> Result {
    call.check_output_quant(128, 128)?;
    along(call, 1, |rows, depth| {
        operators::l2_normalize(rows, Some(depth), call.output())
    })
}

pub(super) fn local_response(call: &Call) -> Result {
    let radius = call.at_least(1, 0)?;
    let [bias, alpha, beta] = [call.float(2)?, call.float(3)?, call.float(4)?];
    along(call, 5, |rows, depth| {
        let response = LocalResponse::within_radius(radius.min(depth), alpha, beta, bias);
        response.across_channels(rows, FeatureLayout::ChannelsLast)
    })
}

pub(super) fn instance_norm(call: &Call) -> Result {
    let first = call.layout(4)?.spatial_axes(4).start as i64;
    let op = Op::Normalize(Normalize {
        axes: [first, first + 1],
        epsilon: call.float(3)?,
        rms: false,
    });
    call.give(
        0,
        call.input(0)?.apply(op, &[]) * call.input(1)? + call.input(2)?,
    )
}

/// Maps the input as `[1, rows, depth]`, whose rows run along the axis that input `n` names, or
/// else the last.
fn along<'a>(call: &Call<'a>, n: usize, map: impl FnOnce(Expr<'a>, usize) -> Expr<'a>) -> Result {
    let x = call.input(0)?;
    let shape = shape_of(x);
    let [outer, depth, inner] = shape
        .around(shape.axis(call.integer_or(n, -1)?)?)
        .map(|length| length as i64);
    let rows = x
        .reshape([outer, depth, inner])
        .transpose([0, 2, 1])
        .reshape([1, outer * inner, depth]);
    let y = map(rows, depth as usize)
        .reshape([outer, inner, depth])
        .transpose([0, 2, 1]);
    call.give(0, y.reshape(x.shape()))
}
