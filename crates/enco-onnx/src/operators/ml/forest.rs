//! Evaluating decision trees with tables.
//!
//! Every sample has a cursor in every tree, and all cursors go down one level at a time. A cursor
//! is a *slot* of the tables. The two children of a split have neighbouring slots, so a step adds
//! the outcome of a comparison to the first one. A leaf fails every comparison and leads to itself.

use std::collections::HashMap;

use nncc_compose::{Result, ensure};
use nncc_core::op::ReduceKind;
use nncc_core::{DType, MAX_ELEMENTS};

use super::splits::{Branch, Child, Split, bottom_up, splits};
use crate::expr::Expr;

/// The targets that a leaf has a weight for, with those weights.
pub(super) type Leaf = Vec<(usize, f64)>;

/// Trees whose children and targets are all in range.
pub(super) struct Forest {
    pub(super) roots: Vec<Child>,
    pub(super) branches: Vec<Branch>,
    pub(super) leaves: Vec<Leaf>,
    pub(super) targets: usize,
}

/// How the weights that a target gets are combined.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Aggregate {
    Average,
    Sum,
    Min,
    Max,
}

/// What lies below a node.
#[derive(Clone, Copy, Default)]
struct Subtree {
    depth: usize,
    /// The first and the last target that it has a weight for.
    targets: Option<(usize, usize)>,
}

impl Forest {
    /// `[samples, targets]` for the floats `[samples, features]`, in their type.
    pub(super) fn evaluate<'a>(&self, x: Expr<'a>, aggregate: Aggregate) -> Result<Expr<'a>> {
        ensure!(!self.roots.is_empty(), "there are no trees");
        let splits = splits(&self.branches);
        let trees = self.outline(&splits)?;
        let children = splits.iter().flat_map(|split| split.children);
        let slots: Vec<_> = self.roots.iter().copied().chain(children).collect();
        ensure!(slots.len() <= MAX_ELEMENTS, "there are too many nodes");
        let depth = trees.iter().map(|tree| tree.depth).max().unwrap_or(0);
        let cursors = descend(x, &splits, &slots, trees.len(), depth)?;

        let only_target = |tree: &Subtree| match tree.targets {
            Some((first, last)) => (first == last).then_some(first as i64),
            None => Some(0),
        };
        let owners: Option<Vec<_>> = trees.iter().map(only_target).collect();
        let combined = match (aggregate, owners) {
            // Boosting grows a tree for each class, whose leaves need one weight and not a row.
            (Aggregate::Average | Aggregate::Sum, Some(owners)) if self.targets > 1 => {
                let weights = self.weights(x, &slots, cursors, 1, aggregate)?.squeeze(2);
                let targets = x.composer.range(self.targets as i64);
                let owners = x.composer.list(owners).unsqueeze(1).equals(targets);
                weights.transpose([1, 0]).matmul(owners.like(x))
            }
            _ => aggregate.over_trees(self.weights(x, &slots, cursors, self.targets, aggregate)?),
        };
        Ok(match aggregate {
            Aggregate::Average => combined / trees.len() as i64,
            _ => combined,
        })
    }

    /// What lies below each root.
    fn outline(&self, splits: &[Split]) -> Result<Vec<Subtree>> {
        let of_leaf = |leaf: &Leaf| {
            let targets = leaf.iter().map(|&(target, _)| target);
            Subtree {
                depth: 0,
                targets: targets.clone().min().zip(targets.max()),
            }
        };
        let leaves: Vec<_> = self.leaves.iter().map(of_leaf).collect();
        let below = |inner: &[Subtree], child| match child {
            Child::Split(n) => inner[n],
            Child::Leaf(n) => leaves[n],
        };
        let mut inner = vec![Subtree::default(); splits.len()];
        for n in bottom_up(splits)? {
            let [a, b] = splits[n].children.map(|child| below(&inner, child));
            let spans = a.targets.into_iter().chain(b.targets);
            inner[n] = Subtree {
                depth: 1 + a.depth.max(b.depth),
                targets: spans.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))),
            };
        }
        Ok(self.roots.iter().map(|&root| below(&inner, root)).collect())
    }

    /// `[trees, samples, width]`: the weights of the leaves that the cursors are on, in the type of
    /// `x`. With a width of 1, all of a leaf's weights go to that column.
    fn weights<'a>(
        &self,
        x: Expr<'a>,
        slots: &[Child],
        cursors: Expr<'a>,
        width: usize,
        aggregate: Aggregate,
    ) -> Result<Expr<'a>> {
        let composer = x.composer;
        composer.spend(self.leaves.len().saturating_mul(width).saturating_mul(8))?;
        // Most leaves of a random forest are pure, so few rows differ.
        let mut known = HashMap::new();
        let mut table = Vec::new();
        let mut rows = Vec::new();
        for leaf in &self.leaves {
            let mut row = vec![aggregate.neutral(); width];
            for &(target, weight) in leaf {
                let place = &mut row[target % width];
                *place = aggregate.combine(*place, weight);
            }
            let bits: Vec<_> = row.iter().map(|weight| weight.to_bits()).collect();
            let next = known.len() as i32;
            rows.push(*known.entry(bits).or_insert_with(|| {
                table.extend(row);
                next
            }));
        }
        let row = |slot: &Child| match *slot {
            Child::Leaf(n) => rows[n],
            Child::Split(_) => 0,
        };
        let rows = composer.vector(&slots.iter().map(row).collect::<Vec<_>>());
        let table = constant_like(x, &table, |weight| weight as f32);
        let table = table.reshape([-1, width as i64]);
        Ok(table.gather(0, rows.gather(0, cursors)))
    }
}

/// `[trees, samples]`: the slot of the leaf that each sample reaches. The roots' slots come first.
fn descend<'a>(
    x: Expr<'a>,
    splits: &[Split],
    slots: &[Child],
    trees: usize,
    depth: usize,
) -> Result<Expr<'a>> {
    let composer = x.composer;
    let samples = x.dim(0);
    let mut columns = x.transpose([1, 0]);
    let mut columns_per_feature = 1;
    if splits.iter().any(|split| split.is_negated) {
        columns = columns.stack(1, &[-columns]);
        columns = columns.reshape((x.dim(1) * 2, samples));
        columns_per_feature = 2;
    }
    let mut column_of = vec![0; slots.len()];
    let mut threshold_of = vec![f64::NAN; slots.len()];
    let mut next_of: Vec<_> = (0..slots.len() as i32).collect();
    for (slot, &child) in slots.iter().enumerate() {
        let Child::Split(n) = child else { continue };
        let split = &splits[n];
        ensure!(
            split.feature < MAX_ELEMENTS / 2,
            "there is no feature {}",
            split.feature
        );
        column_of[slot] = split.feature as i32 * columns_per_feature + i32::from(split.is_negated);
        threshold_of[slot] = split.threshold;
        next_of[slot] = (trees + 2 * n) as i32;
    }
    let column_of = composer.vector(&column_of);
    let threshold_of = constant_like(x, &threshold_of, rounded_down);
    let next_of = composer.vector(&next_of);

    let roots = composer.vector(&(0..trees as i32).collect::<Vec<_>>());
    let roots = roots.unsqueeze(1).broadcast((trees as i64, samples));
    let last = composer.repeat(composer.list(depth as i64), &[roots], |_, carried| {
        let cursors = carried[0];
        let values = columns.gather_elements(0, column_of.gather(0, cursors));
        let passes = values.at_most(threshold_of.gather(0, cursors));
        Ok(vec![next_of.gather(0, cursors) + passes.cast(DType::I32)])
    })?;
    Ok(last[0])
}

impl Aggregate {
    fn neutral(self) -> f64 {
        match self {
            Self::Average | Self::Sum => 0.0,
            Self::Min => f64::INFINITY,
            Self::Max => f64::NEG_INFINITY,
        }
    }

    fn combine(self, a: f64, b: f64) -> f64 {
        match self {
            Self::Average | Self::Sum => a + b,
            Self::Min => a.min(b),
            Self::Max => a.max(b),
        }
    }

    /// Combines along the first axis. A target without any weight is zero.
    fn over_trees(self, weights: Expr<'_>) -> Expr<'_> {
        let kind = match self {
            // A running sum adds in the trees' order, so equal numbers of votes stay a tie.
            Self::Average | Self::Sum => return weights.cumulate(0, false).gather(0, -1),
            Self::Min => ReduceKind::Min,
            Self::Max => ReduceKind::Max,
        };
        let best = weights.reduce(kind, 0, false);
        best.only_if(best.differs(self.neutral()), 0)
    }
}

/// A vector in the type of the floats `x`.
pub(super) fn constant_like<'a>(x: Expr<'a>, values: &[f64], narrow: fn(f64) -> f32) -> Expr<'a> {
    if x.dtype() == DType::F64 {
        return x.composer.vector(values);
    }
    let values: Vec<_> = values.iter().copied().map(narrow).collect();
    x.composer.vector(&values)
}

/// The threshold that the same f32 values pass.
fn rounded_down(threshold: f64) -> f32 {
    let nearest = threshold as f32;
    if f64::from(nearest) > threshold {
        nearest.next_down()
    } else {
        nearest
    }
}
