//! Every test of a decision tree as one kind of comparison: `column <= threshold`.
//!
//! A missing value is a NaN, which fails that. Where it has to go with the low values, the column
//! is the feature's negative, and the sides change places.

use nncc_compose::{Result, ensure};

/// Where a tree starts or goes on.
#[derive(Clone, Copy)]
pub(super) enum Child {
    /// The branch with this index, which is also that of its first split.
    Split(usize),
    Leaf(usize),
}

/// What a model asks of a feature.
pub(super) enum Test {
    AtMost(f64),
    Below(f64),
    AtLeast(f64),
    Above(f64),
    Among(Vec<f64>),
    Differs(f64),
}

/// An inner node as the model has it.
pub(super) struct Branch {
    pub(super) feature: usize,
    pub(super) test: Test,
    pub(super) holds_if_missing: bool,
    pub(super) if_true: Child,
    pub(super) if_false: Child,
}

/// One comparison.
pub(super) struct Split {
    pub(super) feature: usize,
    pub(super) is_negated: bool,
    /// NaN if nothing passes.
    pub(super) threshold: f64,
    /// For a column that fails the comparison, and for one that passes.
    pub(super) children: [Child; 2],
}

/// One split for each branch, and after those the further ones that sets need.
pub(super) fn splits(branches: &[Branch]) -> Vec<Split> {
    let mut further = Further {
        start: branches.len(),
        splits: Vec::new(),
    };
    let mut splits: Vec<_> = branches.iter().map(|x| further.first_split(x)).collect();
    splits.append(&mut further.splits);
    splits
}

/// The indices of all splits, each after its children.
pub(super) fn bottom_up(splits: &[Split]) -> Result<Vec<usize>> {
    let inner_children = |n: usize| {
        splits[n].children.into_iter().filter_map(|x| match x {
            Child::Split(index) => Some(index),
            Child::Leaf(_) => None,
        })
    };
    let mut parents = vec![0; splits.len()];
    for child in (0..splits.len()).flat_map(inner_children) {
        parents[child] += 1;
    }
    let mut ready: Vec<_> = (0..splits.len()).filter(|&n| parents[n] == 0).collect();
    let mut order = Vec::new();
    while let Some(n) = ready.pop() {
        order.push(n);
        for child in inner_children(n) {
            parents[child] -= 1;
            if parents[child] == 0 {
                ready.push(child);
            }
        }
    }
    ensure!(order.len() == splits.len(), "a tree has a cycle");
    order.reverse();
    Ok(order)
}

/// Splits that are no branch's first. Their indices count from `start`.
struct Further {
    start: usize,
    splits: Vec<Split>,
}

impl Further {
    fn first_split(&mut self, branch: &Branch) -> Split {
        let &Branch {
            feature,
            holds_if_missing,
            if_true,
            if_false,
            ..
        } = branch;
        let low_holds = |bound| Split::at(feature, bound, [if_true, if_false], holds_if_missing);
        let high_holds = |bound| Split::at(feature, bound, [if_false, if_true], !holds_if_missing);
        match branch.test {
            Test::AtLeast(value) | Test::Above(value) if value.is_nan() => low_holds(None),
            Test::AtMost(value) => low_holds(Some(value).filter(|value| !value.is_nan())),
            Test::Below(value) => low_holds(below(value)),
            Test::AtLeast(value) => high_holds(below(value)),
            Test::Above(value) => high_holds(Some(value)),
            Test::Among(ref members) => {
                let members = sorted(members);
                self.search(feature, &members, [if_true, if_false], holds_if_missing)
            }
            // A NaN differs from everything.
            Test::Differs(value) => {
                self.search(feature, &sorted(&[value]), [if_false, if_true], false)
            }
        }
    }

    /// A binary search among sorted `members`, which ends in one of two children.
    fn search(
        &mut self,
        feature: usize,
        members: &[f64],
        [inside, outside]: [Child; 2],
        missing_is_inside: bool,
    ) -> Split {
        let (lesser, rest) = members.split_at(members.len() / 2);
        let Some((&middle, greater)) = rest.split_first() else {
            return Split::at(feature, None, [inside, outside], missing_is_inside);
        };
        let [lesser, greater] = [lesser, greater].map(|members| {
            if members.is_empty() {
                return outside;
            }
            let split = self.search(feature, members, [inside, outside], false);
            self.add(split)
        });
        let not_less = Split::at(feature, Some(middle), [inside, greater], missing_is_inside);
        Split::at(feature, below(middle), [lesser, self.add(not_less)], false)
    }

    fn add(&mut self, split: Split) -> Child {
        self.splits.push(split);
        Child::Split(self.start + self.splits.len() - 1)
    }
}

impl Split {
    /// Sends values up to `bound` to the low side. Without a bound, no number goes there.
    fn at(
        feature: usize,
        bound: Option<f64>,
        [low, high]: [Child; 2],
        missing_is_low: bool,
    ) -> Self {
        let (threshold, children) = if missing_is_low {
            let negated = bound.map_or(Some(f64::INFINITY), |bound| below(-bound));
            (negated, [low, high])
        } else {
            (bound, [high, low])
        };
        Self {
            feature,
            is_negated: missing_is_low,
            threshold: threshold.unwrap_or(f64::NAN),
            children,
        }
    }
}

/// The greatest number that is less than `value`.
fn below(value: f64) -> Option<f64> {
    (value > f64::NEG_INFINITY).then(|| value.next_down())
}

/// Without NaN, which nothing equals.
fn sorted(values: &[f64]) -> Vec<f64> {
    let mut values: Vec<_> = values.iter().copied().filter(|x| !x.is_nan()).collect();
    values.sort_by(f64::total_cmp);
    values
}
