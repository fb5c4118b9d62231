//! The labels of classifiers. There are no tensors of strings or maps, so an output that the file
//! declares as one gives numbers, and the model's metadata says which class each stands for.

use std::rc::Rc;

use nncc_compose::{Result, ensure};
use nncc_core::DType;
use nncc_core::op::ReduceKind;

use crate::expr::Expr;
use crate::node::Node;
use crate::scope::Item;

pub(super) enum Classes<'a> {
    Numbered(&'a [i64]),
    Named(Vec<&'a str>),
}

impl<'a> Classes<'a> {
    /// Operators differ in the name of the attribute that has `numbers`.
    pub(super) fn of(node: &Node<'a>, numbers: &str) -> Result<Self> {
        let numbers = node.get_or::<&[i64]>(numbers, &[])?;
        let names = node.get_or("classlabels_strings", Vec::new())?;
        ensure!(
            numbers.is_empty() != names.is_empty(),
            "expected labels that are either integers or strings"
        );
        Ok(if names.is_empty() {
            Self::Numbered(numbers)
        } else {
            Self::Named(names)
        })
    }

    pub(super) fn count(&self) -> usize {
        match self {
            Self::Numbered(numbers) => numbers.len(),
            Self::Named(names) => names.len(),
        }
    }

    /// For each row of `scores`, the label of its first greatest column.
    pub(super) fn best(&self, scores: Expr<'a>) -> Item {
        self.labels(scores.reduce(ReduceKind::ArgMax, 1, false))
    }

    /// For each element of a column of truth values, the second label if it holds, else the first.
    pub(super) fn second_if(&self, holds: Expr<'a>) -> Item {
        self.labels(holds.squeeze(1).cast(DType::I64))
    }

    fn labels(&self, positions: Expr<'a>) -> Item {
        match self {
            Self::Numbered(numbers) => {
                let numbers = positions.composer.vector(numbers);
                numbers.gather(0, positions).into()
            }
            Self::Named(_) => Item::ByClass(positions.handle(), self.lines()),
        }
    }

    fn lines(&self) -> Rc<str> {
        let lines: Vec<_> = match self {
            Self::Numbered(numbers) => numbers.iter().map(i64::to_string).collect(),
            Self::Named(names) => names.iter().map(|name| name.replace('\n', " ")).collect(),
        };
        lines.join("\n").into()
    }
}

/// The maps from labels to scores stay the rows of a matrix.
pub(in crate::operators) fn zip_map(node: &Node<'_>) -> Result<Item> {
    let classes = Classes::of(node, "classlabels_int64s")?;
    let scores = super::samples(node)?;
    let scores = scores.reshape((scores.dim(0), classes.count() as i64));
    Ok(Item::ByClass(scores.handle(), classes.lines()))
}
