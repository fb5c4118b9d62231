//! Fourier transforms and their windows. A complex number is a last axis of length 2.

use std::f64::consts::TAU;

use nncc_compose::{END, Result, ensure};
use nncc_core::op::ReduceKind;
use nncc_core::{DType, Op};

use crate::expr::{Expr, declared_as};
use crate::node::Node;

/// Where the mel scale turns from linear to logarithmic.
const MEL_BREAK_HERTZ: f64 = 700.0;

fn transform(x: Expr<'_>, inverse: bool) -> Expr<'_> {
    x.apply(Op::Fourier { inverse }, &[])
}

fn first_half(spectrum: Expr<'_>) -> Expr<'_> {
    spectrum.slice(-2, 0, spectrum.dim(-2) / 2 + 1)
}

pub(super) fn dft<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let inverse = node.get_or("inverse", false)?;
    let onesided = node.get_or("onesided", false)?;
    let x = node.input(0)?;
    let default = node.axis(if node.opset() < 20 { 1 } else { -2 })?;
    // Swapping the axis with the last but one is its own inverse.
    let axes = x.axes();
    let axis = node.optional(2).unwrap_or(node.composer.list(default));
    let places = node.composer.list((axis, -2));
    let order = axes.scatter(places, axes.gather(0, places.flip(0)), None);
    let x = x.transpose(order);

    let given = node
        .optional(1)
        .map(|length| length.cast(DType::I64).flat());
    let y = if inverse && onesided {
        let length = given.unwrap_or_else(|| (x.dim(-2) - 1) * 2);
        let half = x.fitted(-2, length / 2 + 1, 0.0);
        let bins = node.composer.range(length / 2 + 1);
        // Each bin stands for its mirror image too, unless it is its own.
        let weights = x
            .same_type(1)
            .only_if(((bins * 2) % length).equals(0), 2)
            .unsqueeze(1);
        transform((half * weights).fitted(-2, length, 0.0), true).slice(-1, 0, 1)
    } else {
        let y = transform(given.map_or(x, |length| x.fitted(-2, length, 0.0)), inverse);
        if onesided { first_half(y) } else { y }
    };
    Ok(if inverse { y / y.dim(-2).like(y) } else { y }.transpose(order))
}

pub(super) fn stft<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let [signal, step] = node.first()?;
    let window = node.optional(2);
    let composer = node.composer;
    // Some exporters leave out the last axis of a real signal.
    let signal = signal.regroup([0, 0, -1]);
    let length = node
        .optional(3)
        .or(window.map(|window| window.dim(0)))
        .unwrap_or_else(|| signal.dim(1));
    let [step, length, samples] =
        [step, length, signal.dim(1)].map(|number| number.cast(DType::I64).scalar());
    // Frames are gathered in the longest pieces that divide both them and their distance.
    let candidates = composer.range(length) + 1;
    let divides = (length % candidates).equals(0) & (step % candidates).equals(0);
    let piece = candidates.only_if(divides, 1).total(ReduceKind::Max);
    let [items, parts] = [signal.dim(0), signal.dim(2)];
    let pieces = signal.slice(1, 0, samples / piece * piece).reshape((
        items,
        samples / piece,
        piece * parts,
    ));
    let starts = composer.range((samples - length + step) / step) * (step / piece);
    let frames = pieces
        .gather(1, starts.unsqueeze(1) + composer.range(length / piece))
        .reshape((items, starts.dim(0), length, parts));
    let spectra = transform(
        window.map_or(frames, |window| frames * window.unsqueeze(1)),
        false,
    );
    Ok(if node.get_or("onesided", true)? {
        first_half(spectra)
    } else {
        spectra
    })
}

/// The sum of `coefficients[k] * cos(k * angle)`, where the angle goes once round over the window.
pub(super) fn cosine_window<'a>(node: &Node<'a>, coefficients: &[f64]) -> Result<Expr<'a>> {
    let size = node.input(0)?;
    let period =
        size.cast(DType::F64).scalar() - if node.get_or("periodic", true)? { 0 } else { 1 };
    let angles = node.composer.range(size).cast(DType::F64) * TAU / period;
    let terms = (0..)
        .zip(coefficients)
        .map(|(k, &coefficient)| (angles * (k as i64)).cos() * coefficient);
    in_output_type(
        node,
        terms.fold(angles.same_type(0), |sum, term| sum + term),
    )
}

pub(super) fn hamming_window<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let [alpha, beta] = match node.opset() {
        ..29 => [25.0 / 46.0, 21.0 / 46.0],
        _ => [node.get_or("alpha", 0.54f32)?, node.get_or("beta", 0.46)?].map(f64::from),
    };
    cosine_window(node, &[alpha, -beta])
}

/// Triangles over the bins of a spectrum, whose corners are evenly spaced in mels.
pub(super) fn mel_weight_matrix<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let [bands, length, rate, low, high] =
        node.first()?.map(|input| input.scalar().cast(DType::F64));
    ensure!(
        node.input(0)?.dtype().is_integer(),
        "expected a whole number of bands"
    );
    // Any multiple of the mel scale spaces the corners alike.
    let [low, high] = [low, high].map(|hertz| (hertz / MEL_BREAK_HERTZ + 1).log());
    let mels = node.composer.range(bands + 2).like(low) * ((high - low) / (bands + 2)) + low;
    let corners = ((length + 1) * ((mels.exp() - 1) * MEL_BREAK_HERTZ) / rate).floor();
    let left = corners.slice(0, 0, -2);
    let centre = corners.slice(0, 1, -1);
    let right = corners.slice(0, 2, END);
    let bins = node
        .composer
        .range((length / 2).floor() + 1)
        .like(low)
        .unsqueeze(1);
    let slopes = ((bins - left) / (centre - left).max(1))
        .only_if(bins.less(centre), (right - bins) / (right - centre).max(1));
    let weights = slopes.max(0).only_if(bins.differs(centre), 1);
    in_output_type(node, weights)
}

fn in_output_type<'a>(node: &Node<'a>, x: Expr<'a>) -> Result<Expr<'a>> {
    Ok(declared_as(
        x,
        node.dtype("output_datatype")?.unwrap_or(DType::F32),
    ))
}
