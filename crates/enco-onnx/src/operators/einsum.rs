//! Einstein summation, as one matrix product for each further operand.

use nncc_compose::{Result, ensure};
use nncc_core::MAX_RANK;

use crate::expr::Expr;
use crate::node::Node;

/// The label of the last axis that an ellipsis stands for. Earlier ones count down, and letters lie
/// above.
const ELLIPSIS: u8 = b'A' - 1;
/// Finding the labels that later operands need takes time quadratic in their number.
const MAX_OPERANDS: usize = 64;

/// A tensor with a label for each axis.
struct Operand<'a> {
    value: Expr<'a>,
    labels: Vec<u8>,
}

pub(super) fn einsum<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let equation = node.need::<&str>("equation")?.replace(' ', "");
    let (left, right) = equation
        .split_once("->")
        .map_or((&*equation, None), |(left, right)| (left, Some(right)));
    let inputs = node.rest(0)?;
    ensure!(
        left.split(',').count() == inputs.len(),
        "{equation:?} does not have {} operands",
        inputs.len()
    );
    ensure!(
        inputs.len() <= MAX_OPERANDS,
        "there are over {MAX_OPERANDS} operands"
    );
    let mut operands = Vec::new();
    for (term, value) in left.split(',').zip(inputs) {
        let open = if term.contains("...") {
            (value.known_rank()? as usize + "...".len()).saturating_sub(term.len())
        } else {
            0
        };
        let labels = labels(term, open)?;
        ensure!(
            value.rank().is_none_or(|rank| rank == labels.len()),
            "{term:?} does not suit its operand"
        );
        operands.push(Operand { value, labels });
    }

    let uses = |label: u8| {
        operands
            .iter()
            .flat_map(|x| &x.labels)
            .filter(|&&used| used == label)
            .count()
    };
    let output = match right {
        Some(term) => labels(
            term,
            (0..=ELLIPSIS).filter(|&label| uses(label) > 0).count(),
        )?,
        None => (0..=b'z')
            .filter(|&label| uses(label) == 1 || label <= ELLIPSIS && uses(label) > 0)
            .collect(),
    };
    ensure!(
        output.iter().all(|&label| uses(label) > 0),
        "the output of {equation:?} has a label of its own"
    );

    let mut total = operands.remove(0);
    while !operands.is_empty() {
        let next = operands.remove(0);
        let needed: Vec<_> = operands
            .iter()
            .flat_map(|x| &x.labels)
            .chain(&output)
            .copied()
            .collect();
        total = total.times(next, &needed);
    }
    Ok(total.keeping(&output).arranged(&output))
}

/// Those of one term, whose ellipsis stands for `open` axes.
fn labels(term: &str, open: usize) -> Result<Vec<u8>> {
    let (before, after, open) = term
        .split_once("...")
        .map_or((term, "", 0), |(before, after)| (before, after, open));
    let is_sane = before.len() + open + after.len() <= MAX_RANK;
    ensure!(
        is_sane
            && [before, after]
                .concat()
                .bytes()
                .all(|c| c.is_ascii_alphabetic()),
        "{term:?} is no term"
    );
    Ok(before
        .bytes()
        .chain((0..open as u8).rev().map(|n| ELLIPSIS - n))
        .chain(after.bytes())
        .collect())
}

impl<'a> Operand<'a> {
    /// Takes the diagonal of axes that share a label, and sums over those whose label is not
    /// `needed`.
    fn keeping(mut self, needed: &[u8]) -> Self {
        for axis in (0..self.labels.len()).rev() {
            let label = self.labels[axis];
            let x = self.value;
            self.value = match self.labels[..axis].iter().position(|&other| other == label) {
                Some(twin) => {
                    x.only_if(x.positions(axis as i64).equals(x.positions(twin as i64)), 0)
                }
                None if needed.contains(&label) => continue,
                None => x,
            }
            .sum(axis as i64);
            self.labels.remove(axis);
        }
        self
    }

    fn axes(&self, labels: &[u8]) -> Vec<i64> {
        let axis = |label| self.labels.iter().position(|own| own == label);
        labels
            .iter()
            .filter_map(axis)
            .map(|axis| axis as i64)
            .collect()
    }

    fn arranged(&self, labels: &[u8]) -> Expr<'a> {
        if self.labels == labels {
            self.value
        } else {
            self.value.transpose(self.axes(labels))
        }
    }

    fn lengths(&self, labels: &[u8]) -> Expr<'a> {
        self.value.shape().gather(0, self.axes(labels))
    }

    fn fixed_lengths(&self, labels: &[u8]) -> Option<Vec<usize>> {
        let shape = self.value.fixed_shape()?;
        self.axes(labels)
            .into_iter()
            .map(|axis| shape.get(axis as usize).copied())
            .collect()
    }

    /// The same, with each of its axes of length 1 among `labels` as long as in `other`.
    fn stretched(&self, labels: &[u8], other: &Self) -> Self {
        // Weights are left alone where they can be, so that they stay constant.
        let may_differ = match (self.fixed_lengths(labels), other.fixed_lengths(labels)) {
            (Some(own), Some(others)) => own != others,
            (Some(own), None) => own.contains(&1),
            (None, _) => !labels.is_empty(),
        };
        let mut value = self.value;
        if may_differ {
            let length = |&label: &u8| {
                if labels.contains(&label) {
                    other.lengths(&[label])
                } else {
                    value.composer.list([1])
                }
            };
            value = value.broadcast(
                value
                    .composer
                    .joined(&self.labels.iter().map(length).collect::<Vec<_>>()),
            );
        }
        Self {
            value,
            labels: self.labels.clone(),
        }
    }

    fn matrices(&self, [batch, rows, columns]: [&[u8]; 3]) -> Expr<'a> {
        let count = |labels| self.lengths(labels).product();
        let lengths = (self.lengths(batch), count(rows), count(columns));
        self.arranged(&[batch, rows, columns].concat())
            .reshape(lengths)
    }

    /// The product, summed over all labels that are not `needed`.
    fn times(self, other: Self, needed: &[u8]) -> Self {
        let a = self.keeping(&[needed, &other.labels].concat());
        let b = other.keeping(&[needed, &a.labels].concat());
        let (both, rows): (Vec<u8>, Vec<u8>) =
            a.labels.iter().partition(|label| b.labels.contains(label));
        let (batch, inner): (Vec<u8>, Vec<u8>) =
            both.iter().partition(|label| needed.contains(label));
        let columns: Vec<u8> = b
            .labels
            .iter()
            .copied()
            .filter(|label| !both.contains(label))
            .collect();
        let left = a.stretched(&inner, &b).matrices([&batch, &rows, &inner]);
        let right = b.stretched(&inner, &a).matrices([&batch, &inner, &columns]);
        let product = left.matmul(right);
        let value = product.reshape((product.dims(0, -2), a.lengths(&rows), b.lengths(&columns)));
        Self {
            value,
            labels: [batch, rows, columns].concat(),
        }
    }
}
