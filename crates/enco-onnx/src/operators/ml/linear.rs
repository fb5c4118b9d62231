//! Linear models.

use nncc_compose::{Result, ensure};
use nncc_core::DType;

use super::classes::Classes;
use super::transform::{Score, Transform};
use super::{floats, matrix, samples};
use crate::expr::Expr;
use crate::node::Node;
use crate::scope::Item;

pub(in crate::operators) fn linear_regressor<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let targets = node.count("targets", Some(1))? as usize;
    Transform::of(node)?.apply(scores(node, targets)?, targets)
}

pub(in crate::operators) fn linear_classifier(node: &Node<'_>) -> Result<Vec<Item>> {
    // It says how the model was trained. What follows from that is in the transform.
    node.ignore(&["multi_class"]);
    let classes = Classes::of(node, "classlabels_ints")?;
    ensure!(classes.count() > 1, "expected several classes");
    let transform = Transform::of(node)?;
    if classes.count() == 2 && floats(node, "intercepts")?.len() == 1 {
        let second = scores(node, 1)?;
        let both = transform.both_classes(second, Score::Probability)?;
        return Ok(vec![classes.second_if(second.greater(0)), both.into()]);
    }
    let scores = scores(node, classes.count())?;
    let transformed = transform.apply(scores, classes.count())?;
    Ok(vec![classes.best(scores), transformed.into()])
}

fn scores<'a>(node: &Node<'a>, count: usize) -> Result<Expr<'a>> {
    let weights = matrix(node, node.need("coefficients")?, count)?;
    let intercepts = floats(node, "intercepts")?;
    ensure!(
        [0, count].contains(&intercepts.len()),
        "expected {count} intercepts, found {}",
        intercepts.len()
    );
    let bias = (!intercepts.is_empty()).then(|| node.composer.vector(intercepts));
    Ok(samples(node)?.cast(DType::F32).project(weights, bias))
}
