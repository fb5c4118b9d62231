//! Normalisations.

use nncc_core::op::{BinaryKind, FeatureLayout, Padding, Pool, PoolKind, ReduceKind, Unary, Window};
use nncc_core::{Op, Tensor};

use crate::error::{Result, ensure};
use crate::node::{Blob, Node};

pub(super) fn batch(node: &Node<'_>) -> Result<Vec<Blob>> {
    let ([x], epsilon) = (node.take()?, node.options.or("eps", 1e-5)?);
    if !node.options.or("use_global_stats", true)? {
        let (centred, variance) = moments(node, x, (0..x.rank).filter(|&axis| axis != 1))?;
        let deviation = node.unary(Unary::Sqrt, node.linear(variance, 1.0, epsilon)?)?;
        return Ok(vec![node.binary(BinaryKind::Div, centred, deviation)?]);
    }
    // The blobs are running sums, and the third is the weight of all that went into them.
    let [means, variances, weight] =
        [0, 1, 2].map(|n| Ok::<_, crate::Error>(node.weight(n)?.values::<f32>()?));
    let (means, variances, weight) = (means?, variances?, weight?);
    ensure!(
        means.len() == variances.len() && weight.len() == 1,
        "expected means, as many variances and one weight"
    );
    let share = if weight[0] == 0.0 { 0.0 } else { weight[0].recip() };
    let scales: Vec<_> =
        variances.iter().map(|variance| (variance * share + epsilon).sqrt().recip()).collect();
    let shifts: Vec<_> = means.iter().zip(&scales).map(|(mean, scale)| -mean * share * scale).collect();
    let [scales, shifts] =
        [Tensor::vector(&scales)?, Tensor::vector(&shifts)?].map(|factors| node.constant(factors));
    Ok(vec![node.eval(Op::Affine(1), &[x, scales, shifts])?])
}

pub(super) fn mean_variance(node: &Node<'_>) -> Result<Vec<Blob>> {
    let ([x], epsilon) = (node.take()?, node.options.or("eps", 1e-9)?);
    let first = if node.options.or("across_channels", false)? { 1 } else { 2 };
    let (centred, variance) = moments(node, x, first..x.rank)?;
    let deviation = node.linear(node.unary(Unary::Sqrt, variance)?, 1.0, epsilon)?;
    Ok(vec![if node.options.or("normalize_variance", true)? {
        node.binary(BinaryKind::Div, centred, deviation)?
    } else {
        centred
    }])
}

/// `x` less its mean, and its variance.
fn moments(node: &Node<'_>, x: Blob, axes: impl Iterator<Item = usize> + Clone) -> Result<(Blob, Blob)> {
    let centred = node.binary(BinaryKind::Sub, x, node.reduce(ReduceKind::Mean, x, axes.clone())?)?;
    Ok((centred, node.reduce(ReduceKind::Mean, node.unary(Unary::Square, centred)?, axes)?))
}

/// SSD's layer, which divides by the Euclidean length and then scales.
pub(super) fn length(node: &Node<'_>) -> Result<Vec<Blob>> {
    let ([x], options) = (node.take()?, node.options);
    let axes = x.axis(1)?..if options.or("across_spatial", true)? { x.rank } else { 2 };
    let sum = node.reduce(ReduceKind::Sum, node.unary(Unary::Square, x)?, axes)?;
    let inverse = node.unary(Unary::Rsqrt, node.linear(sum, 1.0, options.or("eps", 1e-10)?)?)?;
    let scale = node.shaped_weight(0, &[options.or("channel_shared", true)?.then_some(1)])?;
    Ok(vec![node.binary(
        BinaryKind::Mul,
        node.binary(BinaryKind::Mul, x, inverse)?,
        node.extended(scale, x.rank - 1)?,
    )?])
}

pub(super) fn local_response(node: &Node<'_>) -> Result<Vec<Blob>> {
    let ([x], options) = (node.take()?, node.options);
    let (size, offset): (usize, f32) = (options.or("local_size", 5)?, options.or("k", 1.0)?);
    ensure!(size % 2 == 1, "the local_size {size} is not odd");
    let mean = |x: Blob, axes: usize, layout| {
        let window = Window { padding: Padding::Explicit(vec![[size / 2; 2]; axes]), ..Window::default() };
        let pool =
            Pool { kind: PoolKind::PaddedAverage, size: vec![size; axes], window, layout, ..Pool::default() };
        node.eval(Op::Pool(pool), &[node.unary(Unary::Square, x)?])
    };
    let (energy, offset) = match options.choice("norm_region", 0, &["ACROSS_CHANNELS", "WITHIN_CHANNEL"])? {
        // Caffe has no use for `k` here.
        Some("WITHIN_CHANNEL") => (mean(x, 2, FeatureLayout::ChannelsFirst)?, 1.0),
        _ => {
            let means = mean(node.reshape(x, &[0, 0, -1])?, 1, FeatureLayout::ChannelsLast)?;
            (node.reshape_to(means, &[node.lengths(x, 0..x.rank)?], x.rank)?, offset)
        }
    };
    let base = node.linear(energy, options.or("alpha", 1.0)?, offset)?;
    let gain = node.binary(BinaryKind::Pow, base, node.scalar(-options.or("beta", 0.75f32)?)?)?;
    Ok(vec![node.binary(BinaryKind::Mul, x, gain)?])
}
