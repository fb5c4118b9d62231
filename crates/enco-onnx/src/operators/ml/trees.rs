//! Reading ensembles of decision trees from their attributes.

use std::collections::{HashMap, HashSet};

use nncc_compose::{Result, ensure, invalid, unsupported};
use nncc_core::DType;

use super::classes::Classes;
use super::forest::{Aggregate, Forest, constant_like};
use super::splits::{Branch, Child, Test};
use super::transform::{Score, Transform};
use super::{as_floats, floats, samples};
use crate::expr::Expr;
use crate::node::Node;
use crate::proto;
use crate::scope::Item;

/// Makes a test from its threshold.
type Comparison = fn(f64) -> Test;

/// In the order of their numbers.
const COMPARISONS: [(&str, Comparison); 6] = [
    ("BRANCH_LEQ", Test::AtMost),
    ("BRANCH_LT", Test::Below),
    ("BRANCH_GTE", Test::AtLeast),
    ("BRANCH_GT", Test::Above),
    ("BRANCH_EQ", |value| Test::Among(vec![value])),
    ("BRANCH_NEQ", Test::Differs),
];

/// The number of the test for membership in a set.
const MEMBER: f64 = 6.0;

pub(in crate::operators) fn tree_regressor<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let targets = node.count("n_targets", Some(1))? as usize;
    let aggregates = [
        ("SUM", Aggregate::Sum),
        ("AVERAGE", Aggregate::Average),
        ("MIN", Aggregate::Min),
        ("MAX", Aggregate::Max),
    ];
    let aggregate = node.choice("aggregate_function", &aggregates)?;
    let forest = forest_by_ids(node, "target", targets)?;
    let scores = based_scores(node, &forest, aggregate)?;
    Ok(Transform::of(node)?
        .apply(scores, targets)?
        .cast(DType::F32))
}

pub(in crate::operators) fn tree_classifier(node: &Node<'_>) -> Result<Vec<Item>> {
    let classes = Classes::of(node, "classlabels_int64s")?;
    let transform = Transform::of(node)?;
    let mut forest = forest_by_ids(node, "class", classes.count())?;
    let weights = || forest.leaves.iter().flatten();
    let has_one_score = classes.count() == 2 && weights().all(|&(class, _)| class == 0);
    if !has_one_score {
        let scores = based_scores(node, &forest, Aggregate::Sum)?;
        let transformed = transform.apply(scores, classes.count())?.cast(DType::F32);
        return Ok(vec![classes.best(scores), transformed.into()]);
    }
    // With two classes, exporters file the score of the second under the first. Only the weights'
    // signs tell a forest's shares of the votes from the margins of boosted trees.
    let (meaning, middle) = if weights().all(|&(_, weight)| weight >= 0.0) {
        (Score::Probability, 0.5)
    } else {
        (Score::Margin, 0.0)
    };
    if numbers(node, "base_values")?.len() == 2 {
        unsupported!("two base values for a single score, on which engines disagree,");
    }
    forest.targets = 1;
    let second = based_scores(node, &forest, Aggregate::Sum)?;
    let both = transform.both_classes(second, meaning)?.cast(DType::F32);
    Ok(vec![classes.second_if(second.greater(middle)), both.into()])
}

/// The operator that replaces the other two. It lists branches and leaves apart, by position.
pub(in crate::operators) fn tree_ensemble<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    node.ignore(&["nodes_hitrates"]);
    let targets = node.count("n_targets", Some(1))? as usize;
    let weights = tensor_numbers(node, "leaf_weights")?;
    let mut leaves = Vec::new();
    let owners = column(node, "leaf_targetids", weights.len())?;
    for (&target, weight) in owners.iter().zip(weights) {
        leaves.push(vec![(index(target, targets, "target")?, weight)]);
    }

    let modes = tensor_numbers(node, "nodes_modes")?;
    let count = modes.len();
    let children = |side: &str| -> Result<Vec<_>> {
        let ids = column(node, &format!("nodes_{side}nodeids"), count)?;
        let are_leaves = column(node, &format!("nodes_{side}leafs"), count)?;
        let child = |(&id, &is_leaf)| match is_leaf {
            0 => index(id, count, "node").map(Child::Split),
            _ => index(id, leaves.len(), "leaf").map(Child::Leaf),
        };
        ids.iter().zip(are_leaves).map(child).collect()
    };
    let if_true = children("true")?;
    let if_false = children("false")?;
    let tests = Tests::of(node, tensor_numbers(node, "nodes_splits")?, count)?;
    let members = tensor_numbers(node, "membership_values")?;
    let mut sets = members.split(|member| member.is_nan());
    let mut branches = Vec::new();
    for (n, mode) in modes.into_iter().enumerate() {
        let test = if mode == MEMBER {
            let set = sets.next().ok_or_else(|| invalid!("node {n} has no set"))?;
            Test::Among(set.to_vec())
        } else {
            let (_, comparison) = COMPARISONS[index(mode as i64, COMPARISONS.len(), "mode")?];
            comparison(tests.thresholds[n])
        };
        branches.push(tests.branch(n, test, [if_true[n], if_false[n]])?);
    }
    let roots = node.need::<&[i64]>("tree_roots")?.iter();
    let roots = roots.map(|&root| index(root, count, "node").map(Child::Split));
    let forest = Forest {
        roots: roots.collect::<Result<_>>()?,
        branches,
        leaves,
        targets,
    };

    use Aggregate::{Average, Max, Min, Sum};
    let aggregate = numbered(node, "aggregate_function", 1, &[Average, Sum, Min, Max])?;
    let (_, transform) = numbered(node, "post_transform", 0, &Transform::ALL)?;
    let scores = forest.evaluate(as_floats(samples(node)?), aggregate)?;
    transform.apply(scores, targets)
}

fn based_scores<'a>(node: &Node<'a>, forest: &Forest, aggregate: Aggregate) -> Result<Expr<'a>> {
    let scores = forest.evaluate(as_floats(samples(node)?), aggregate)?;
    let base = numbers(node, "base_values")?;
    if base.is_empty() {
        return Ok(scores);
    }
    ensure!(
        base.len() == forest.targets,
        "expected {} base values, found {}",
        forest.targets,
        base.len()
    );
    Ok(scores + constant_like(scores, &base, |value| value as f32))
}

/// Trees whose nodes go by ids. The attributes of their weights start with `prefix`.
fn forest_by_ids(node: &Node<'_>, prefix: &str, targets: usize) -> Result<Forest> {
    node.ignore(&["nodes_hitrates", "nodes_hitrates_as_tensor"]);
    let modes = node.need::<Vec<&str>>("nodes_modes")?;
    let count = modes.len();
    let trees = column(node, "nodes_treeids", count)?;
    let ids = column(node, "nodes_nodeids", count)?;

    let mut by_id = HashMap::new();
    let mut started = HashSet::new();
    let mut roots = Vec::new();
    let mut leaves = Vec::new();
    for (n, &mode) in modes.iter().enumerate() {
        let child = if mode == "LEAF" {
            leaves.push(Vec::new());
            Child::Leaf(leaves.len() - 1)
        } else {
            Child::Split(n - leaves.len())
        };
        let is_new = by_id.insert((trees[n], ids[n]), child).is_none();
        ensure!(is_new, "tree {} has two nodes {}", trees[n], ids[n]);
        if started.insert(trees[n]) {
            roots.push(child);
        }
    }
    let find = |tree: i64, id: i64| {
        let found = by_id.get(&(tree, id)).copied();
        found.ok_or_else(|| invalid!("tree {tree} has no node {id}"))
    };

    let tests = Tests::of(node, numbers(node, "nodes_values")?, count)?;
    let if_true = column(node, "nodes_truenodeids", count)?;
    let if_false = column(node, "nodes_falsenodeids", count)?;
    let mut branches = Vec::new();
    for (n, &mode) in modes.iter().enumerate().filter(|(_, x)| **x != "LEAF") {
        let Some((_, comparison)) = COMPARISONS.iter().find(|(name, _)| *name == mode) else {
            unsupported!("tree nodes of the mode {mode:?}")
        };
        let children = [find(trees[n], if_true[n])?, find(trees[n], if_false[n])?];
        branches.push(tests.branch(n, comparison(tests.thresholds[n]), children)?);
    }

    let weights = numbers(node, &format!("{prefix}_weights"))?;
    let of_weights = |name| column(node, &format!("{prefix}_{name}"), weights.len());
    let places = of_weights("treeids")?.iter().zip(of_weights("nodeids")?);
    for ((&tree, &id), (&target, &weight)) in places.zip(of_weights("ids")?.iter().zip(&weights)) {
        // No sample ends at an inner node, though some exporters give those weights too.
        if let Child::Leaf(leaf) = find(tree, id)? {
            leaves[leaf].push((index(target, targets, prefix)?, weight));
        }
    }
    Ok(Forest {
        roots,
        branches,
        leaves,
        targets,
    })
}

/// What all three operators list for each node.
struct Tests<'a> {
    features: &'a [i64],
    thresholds: Vec<f64>,
    /// Empty if no test does.
    hold_if_missing: &'a [i64],
}

impl<'a> Tests<'a> {
    fn of(node: &Node<'a>, thresholds: Vec<f64>, count: usize) -> Result<Self> {
        let hold_if_missing = node.get_or::<&[i64]>("nodes_missing_value_tracks_true", &[])?;
        ensure!(
            thresholds.len() == count && [0, count].contains(&hold_if_missing.len()),
            "expected thresholds and sides of missing values for {count} nodes"
        );
        Ok(Self {
            features: column(node, "nodes_featureids", count)?,
            thresholds,
            hold_if_missing,
        })
    }

    fn branch(&self, n: usize, test: Test, [if_true, if_false]: [Child; 2]) -> Result<Branch> {
        Ok(Branch {
            feature: index(self.features[n], usize::MAX, "feature")?,
            test,
            holds_if_missing: self.hold_if_missing.get(n).is_some_and(|&x| x != 0),
            if_true,
            if_false,
        })
    }
}

/// A list of exactly `count` integers.
fn column<'a>(node: &Node<'a>, name: &str, count: usize) -> Result<&'a [i64]> {
    let list = node.get_or::<&[i64]>(name, &[])?;
    ensure!(
        list.len() == count,
        "expected {count} {name}, found {}",
        list.len()
    );
    Ok(list)
}

/// A list of floats, or the tensor that replaces it in models of float64.
fn numbers(node: &Node<'_>, name: &str) -> Result<Vec<f64>> {
    match floats(node, name)? {
        [] => tensor_numbers(node, &format!("{name}_as_tensor")),
        list => Ok(list.iter().copied().map(f64::from).collect()),
    }
}

/// The elements of a tensor, or none if the attribute is absent.
fn tensor_numbers(node: &Node<'_>, name: &str) -> Result<Vec<f64>> {
    let Some(tensor) = node.get::<&proto::Tensor>(name)? else {
        return Ok(Vec::new());
    };
    let value = node.scope.importer.constant(tensor)?.literal();
    let numbers = value.map(|value| value.numbers()).unwrap_or_default();
    node.composer.spend(numbers.len())?;
    Ok(numbers)
}

/// The meaning of the number that an attribute holds.
fn numbered<T: Copy>(node: &Node<'_>, name: &str, default: i64, meanings: &[T]) -> Result<T> {
    Ok(meanings[index(node.get_or(name, default)?, meanings.len(), name)?])
}

fn index(number: i64, count: usize, noun: &str) -> Result<usize> {
    let index = usize::try_from(number).ok().filter(|&index| index < count);
    index.ok_or_else(|| invalid!("there is no {noun} {number}"))
}
