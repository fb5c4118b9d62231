//! Support vector machines, in LIBSVM's form.

use nncc_compose::{Result, ensure, invalid, unsupported};
use nncc_core::DType;
use nncc_core::op::ReduceKind;

use super::classes::Classes;
use super::coupling::{coupled, pairs, tournament};
use super::transform::{Score, Transform};
use super::{floats, matrix, samples};
use crate::expr::Expr;
use crate::node::Node;
use crate::scope::Item;

/// Up to this `gamma * |vector|²`, distances that come from a matrix product lose less than 1e-5 of
/// a radial kernel's value by cancellation.
const MAX_EXPANDED_EXPONENT: f32 = 16.0;

/// How far LIBSVM keeps the probability of one class against another from 0 and 1.
const LEAST_PROBABILITY: f32 = 1e-7;

#[derive(Clone, Copy)]
enum Kernel {
    Linear,
    Polynomial,
    Radial,
    Sigmoid,
}

pub(in crate::operators) fn svm_regressor<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let transform = Transform::of(node)?;
    if transform != Transform::None {
        return transform.refuse_for_one_score();
    }
    let inputs = match node.get_or("n_supports", 0i64)? {
        0 => plain_features(node)?,
        _ => kernel_values(node, node.count("n_supports", None)? as usize)?,
    };
    let weights = matrix(node, node.need("coefficients")?, 1)?;
    let score = inputs.project(weights, None) + only_offset(node)?;
    if !node.get_or("one_class", false)? {
        return Ok(score);
    }
    Ok(score.same_type(1).only_if(score.greater(0), -1))
}

pub(in crate::operators) fn svm_classifier(node: &Node<'_>) -> Result<Vec<Item>> {
    let classes = Classes::of(node, "classlabels_ints")?;
    let count = classes.count();
    ensure!(count > 1, "expected several classes");
    let transform = Transform::of(node)?;
    let sizes = node.get_or::<&[i64]>("vectors_per_class", &[])?;
    if sizes.iter().all(|&size| size == 0) {
        if count == 2 {
            unsupported!("two classes without support vectors, on which engines disagree,");
        }
        let weights = matrix(node, node.need("coefficients")?, count)?;
        let scores = plain_features(node)?.project(weights, None) + only_offset(node)?;
        let transformed = transform.apply(scores, count)?;
        return Ok(vec![classes.best(scores), transformed.into()]);
    }
    ensure!(
        sizes.len() == count,
        "expected vectors for {count} classes, found {}",
        sizes.len()
    );
    let margins = margins(node, sizes)?;
    let wins = margins.greater(0).cast(DType::F32);
    let votes = tournament(wins, count).sum(2);
    let scores = if !floats(node, "prob_a")?.is_empty() {
        let logits = margins * per_pair(node, "prob_a", count)? + per_pair(node, "prob_b", count)?;
        let chances = (-logits).sigmoid();
        let chances = chances.clamp(LEAST_PROBABILITY, 1.0 - LEAST_PROBABILITY);
        transform.apply(coupled(chances, count)?, count)?
    } else if count == 2 {
        transform.both_classes(margins, Score::Margin)?
    } else {
        transform.apply(margins, count)?
    };
    Ok(vec![classes.best(votes), scores.into()])
}

/// `[samples, pairs of classes]`, positive where the first of a pair wins. Each class has `sizes`
/// vectors, and each vector a coefficient against every other class.
fn margins<'a>(node: &Node<'a>, sizes: &[i64]) -> Result<Expr<'a>> {
    let count = sizes.len();
    let offsets = per_pair(node, "rho", count)?;
    let add = |sum: usize, &size| sum.checked_add(usize::try_from(size).ok()?);
    let vectors = sizes.iter().try_fold(0, add);
    let vectors = vectors.ok_or_else(|| invalid!("the vectors_per_class are out of range"))?;
    let kernels = kernel_values(node, vectors)?;
    let opponents = count - 1;
    let coefficients = matrix(node, node.need("coefficients")?, opponents)?;
    let coefficients = coefficients.reshape([opponents as i64, vectors as i64]);

    let mut start = 0;
    let mut sums = Vec::new();
    for size in sizes {
        let [kernels, coefficients] =
            [kernels, coefficients].map(|x| x.slice(1, start, start + size));
        sums.push(kernels.project(coefficients, None));
        start += size;
    }
    let sums = sums[0].concat(1, &sums[1..]);
    // A class is not among its own opponents.
    let column = |own, other| (own * opponents + other - usize::from(other > own)) as i64;
    let firsts: Vec<_> = pairs(count).map(|(a, b)| column(a, b)).collect();
    let seconds: Vec<_> = pairs(count).map(|(a, b)| column(b, a)).collect();
    Ok(sums.gather(1, firsts) + sums.gather(1, seconds) + offsets)
}

fn per_pair<'a>(node: &Node<'a>, name: &str, classes: usize) -> Result<Expr<'a>> {
    let values = floats(node, name)?;
    ensure!(
        classes.checked_mul(classes - 1) == Some(2 * values.len()),
        "{name} has {} numbers for the pairs of {classes} classes",
        values.len()
    );
    Ok(node.composer.vector(values))
}

fn only_offset(node: &Node<'_>) -> Result<f32> {
    let offset = floats(node, "rho")?.first().copied();
    offset.ok_or_else(|| invalid!("the attribute rho is missing"))
}

/// Without support vectors the coefficients are the weights of a linear model.
fn plain_features<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    node.ignore(&["kernel_type", "kernel_params", "support_vectors"]);
    Ok(samples(node)?.cast(DType::F32))
}

/// The kernel of each sample with each of `count` support vectors.
fn kernel_values<'a>(node: &Node<'a>, count: usize) -> Result<Expr<'a>> {
    let x = samples(node)?.cast(DType::F32);
    let values = node.need("support_vectors")?;
    let vectors = matrix(node, values, count)?;
    let &[gamma, offset, degree] = node.get_or::<&[f32]>("kernel_params", &[0.0; 3])? else {
        return Err(invalid!("expected 3 kernel_params"));
    };
    let kernels = [
        ("LINEAR", Kernel::Linear),
        ("POLY", Kernel::Polynomial),
        ("RBF", Kernel::Radial),
        ("SIGMOID", Kernel::Sigmoid),
    ];
    let products = || x.project(vectors, None);
    Ok(match node.choice("kernel_type", &kernels)? {
        Kernel::Linear => products(),
        Kernel::Polynomial => (products() * gamma + offset).pow(degree),
        Kernel::Sigmoid => (products() * gamma + offset).tanh(),
        Kernel::Radial => {
            let (centre, radius) = enclosing_ball(values, values.len() / count);
            let distances = if gamma.abs() * radius.powi(2) <= MAX_EXPANDED_EXPONENT {
                let centre = node.composer.vector(&centre);
                expanded_distances(x - centre, vectors - centre)
            } else {
                let x = x.reshape((x.dim(0), 1, vectors.dim(1)));
                (x - vectors).square().sum(2)
            };
            (distances * -gamma).exp()
        }
    })
}

/// Squared distances as `|x|² - 2 x·v + |v|²`, which needs no tensor of all differences.
fn expanded_distances<'a>(x: Expr<'a>, vectors: Expr<'a>) -> Expr<'a> {
    let rest = x.project(vectors * -2, Some(vectors.square().sum(1)));
    x.square().reduce(ReduceKind::Sum, 1, true) + rest
}

/// The mean of some vectors, and the greatest distance from it.
fn enclosing_ball(values: &[f32], width: usize) -> (Vec<f32>, f32) {
    let vectors = values.chunks(width);
    let count = vectors.len() as f32;
    let mean = |n| vectors.clone().map(|vector| vector[n]).sum::<f32>() / count;
    let centre: Vec<_> = (0..width).map(mean).collect();
    let distance = |vector: &[f32]| {
        let squares = vector.iter().zip(&centre).map(|(a, b)| (a - b).powi(2));
        squares.sum::<f32>().sqrt()
    };
    let radius = vectors.map(distance).fold(0.0, f32::max);
    (centre, radius)
}
