//! Finding the conversion of each operator. [`table`] lists them; the other modules hold them by
//! family.

mod activation;
mod attention;
mod bits;
mod blocked;
mod blockwise;
mod constant;
mod control;
mod conv;
mod custom;
mod einsum;
mod elementwise;
mod fused;
mod ggml;
mod grouped;
mod heads;
mod index;
mod integer;
mod linear;
mod loss;
mod ml;
mod movement;
mod normalize;
mod pool;
mod qlinear;
mod quantize;
mod random;
mod recurrent;
mod reduce;
mod resize;
mod sample;
mod search;
mod sequence;
mod signal;
mod table;
mod transformer;
mod window;

pub(crate) use self::blocked::BlockedMatrix;
pub(crate) use self::grouped::{Places, PlacesKey};
use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::LazyLock;

use nncc_compose::{Result, unsupported};
use nncc_core::op::Definition;

pub(crate) use self::sequence::Sequence;
use crate::expr::Expr;
use crate::node::Node;
use crate::proto;
use crate::scope::Item;

/// These meant something else before, even without attributes. The old forms of other operators have
/// attributes or inputs that nothing reads, and are refused for those.
const CHANGED_IN_OPSET_7: [&str; 3] = ["BatchNormalization", "Dropout", "PRelu"];

/// Gives what a node computes.
#[derive(Clone, Copy)]
pub(crate) enum Conversion {
    /// One tensor.
    One(for<'a> fn(&Node<'a>) -> Result<Expr<'a>>),
    /// Tensors, of which the last may be left out if the node does not want them.
    Many(for<'a> fn(&Node<'a>) -> Result<Vec<Expr<'a>>>),
    /// One result that need not be a tensor.
    Any(fn(&Node<'_>) -> Result<Item>),
    /// Several of those.
    Items(fn(&Node<'_>) -> Result<Vec<Item>>),
}

/// The operators that can be imported, in alphabetical order. The name of one that is not standard
/// starts with its domain, and those come last.
pub fn operators() -> Vec<&'static str> {
    table::OPERATORS.iter().map(|&(name, _)| name).collect()
}

pub(crate) fn is_standard(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
}

/// The node's operator as the table spells it.
pub(crate) fn name(node: &proto::Node) -> Cow<'_, str> {
    if is_standard(&node.domain) {
        Cow::Borrowed(&node.operator)
    } else {
        Cow::Owned(format!("{}.{}", node.domain, node.operator))
    }
}

pub(crate) fn find(node: &proto::Node, definitions: &[Definition]) -> Option<Conversion> {
    static BY_NAME: LazyLock<HashMap<&str, Conversion>> =
        LazyLock::new(|| table::OPERATORS.iter().copied().collect());
    let defined = || custom::find(definitions, node).map(|_| Conversion::Many(custom::defined));
    BY_NAME.get(&*name(node)).copied().or_else(defined)
}

pub(crate) fn convert(node: &Node<'_>) -> Result<Vec<Item>> {
    if node.opset() < 7 && CHANGED_IN_OPSET_7.contains(&&*name(node.proto)) {
        unsupported!("such nodes before opset 7");
    }
    let conversion = find(node.proto, node.scope.importer.definitions);
    let results = match conversion.expect("operators without a conversion were refused") {
        Conversion::One(convert) => vec![convert(node)?.into()],
        Conversion::Many(convert) => convert(node)?.into_iter().map(Item::from).collect(),
        Conversion::Any(convert) => vec![convert(node)?],
        Conversion::Items(convert) => convert(node)?,
    };
    node.check_all_read()?;
    Ok(results)
}
