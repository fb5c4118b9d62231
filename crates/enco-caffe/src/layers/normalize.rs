//! Normalisations.

use nncc_compose::operators::LocalResponse;
use nncc_compose::{Result, ensure};
use nncc_core::Op;
use nncc_core::op::{FeatureLayout, ReduceKind, Unary};

use crate::layer::{Expr, Layer, extended};

pub(super) fn batch<'a>(layer: &Layer<'a>) -> Result<Vec<Expr<'a>>> {
    let x = layer.bottom()?;
    let epsilon = layer.options.or("eps", 1e-5)?;
    if !layer.options.or("use_global_stats", true)? {
        let [centred, variance] =
            moments(x, (0..x.known_rank()?).filter(|&axis| axis != 1).collect());
        return Ok(vec![centred / variance.shifted(epsilon).sqrt()]);
    }
    // The blobs are running sums, and the third is the weight of all that went into them.
    let means = layer.weight(0)?.values::<f32>()?;
    let variances = layer.weight(1)?.values::<f32>()?;
    let weight = layer.weight(2)?.values::<f32>()?;
    ensure!(
        means.len() == variances.len() && weight.len() == 1,
        "expected means, as many variances and one weight"
    );
    let share = if weight[0] == 0.0 {
        0.0
    } else {
        weight[0].recip()
    };
    let scales: Vec<_> = variances
        .iter()
        .map(|variance| (variance * share + epsilon).sqrt().recip())
        .collect();
    let shifts: Vec<_> = means
        .iter()
        .zip(&scales)
        .map(|(mean, scale)| -mean * share * scale)
        .collect();
    Ok(vec![x.apply(
        Op::Affine(1),
        &[
            layer.composer.vector(&scales),
            layer.composer.vector(&shifts),
        ],
    )])
}

pub(super) fn mean_variance<'a>(layer: &Layer<'a>) -> Result<Vec<Expr<'a>>> {
    let x = layer.bottom()?;
    let first = if layer.options.or("across_channels", false)? {
        1
    } else {
        2
    };
    let [centred, variance] = moments(x, (first..x.known_rank()?).collect());
    let deviation = variance.sqrt().shifted(layer.options.or("eps", 1e-9)?);
    Ok(vec![if layer.options.or("normalize_variance", true)? {
        centred / deviation
    } else {
        centred
    }])
}

/// `x` less its mean, and its variance.
fn moments(x: Expr<'_>, axes: Vec<i64>) -> [Expr<'_>; 2] {
    let centred = x - x.reduce(ReduceKind::Mean, &axes[..], true);
    [
        centred,
        centred.square().reduce(ReduceKind::Mean, axes, true),
    ]
}

/// SSD's layer, which divides by the Euclidean length and then scales.
pub(super) fn length<'a>(layer: &Layer<'a>) -> Result<Vec<Expr<'a>>> {
    let x = layer.bottom()?;
    let rank = x.known_rank()?;
    let axes = x.known_axis(1)?..if layer.options.or("across_spatial", true)? {
        rank
    } else {
        2
    };
    let energy = x
        .square()
        .reduce(ReduceKind::Sum, axes, true)
        .shifted(layer.options.or("eps", 1e-10)?);
    let scale =
        layer.shaped_weight(0, &[layer.options.or("channel_shared", true)?.then_some(1)])?;
    Ok(vec![
        x * energy.unary(Unary::Rsqrt) * extended(scale, rank - 1),
    ])
}

pub(super) fn local_response<'a>(layer: &Layer<'a>) -> Result<Vec<Expr<'a>>> {
    let x = layer.bottom()?;
    let options = layer.options;
    let response = LocalResponse {
        size: options.or("local_size", 5)?,
        alpha: options.or("alpha", 1.0)?,
        beta: options.or("beta", 0.75)?,
        bias: options.or("k", 1.0)?,
    };
    ensure!(
        response.size % 2 == 1,
        "the local_size {} is not odd",
        response.size
    );
    Ok(vec![
        match options.choice("norm_region", 0, &["ACROSS_CHANNELS", "WITHIN_CHANNEL"])? {
            // Caffe has no use for `k` here.
            Some("WITHIN_CHANNEL") => LocalResponse {
                bias: 1.0,
                ..response
            }
            .within_channels(x),
            _ => response.across_channels(x, FeatureLayout::ChannelsFirst),
        },
    ])
}
