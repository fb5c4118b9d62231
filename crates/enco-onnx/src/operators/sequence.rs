//! Sequences and optionals. They exist only while importing, so they cannot enter or leave a graph.

use std::rc::Rc;

use nncc_core::DType;

use crate::error::{Result, invalid, unsupported};
use crate::expr::{Graph, Slot, Value};
use crate::node::Node;
use crate::scope::Item;

/// A list of tensors.
pub(crate) enum Sequence {
    Listed(Vec<Slot>),
    /// The slices of a tensor between `starts` and `ends` along an axis, however many there turn out to be.
    Split {
        whole: Slot,
        starts: Slot,
        ends: Slot,
        axis: i64,
        keep_dims: bool,
    },
}

impl Sequence {
    /// All tensors that it refers to.
    pub(super) fn slots(&self, graph: &Graph) -> Result<Vec<Slot>> {
        match *self {
            Self::Listed(ref slots) => graph.spend(size_of_val(&slots[..])).map(|()| slots.clone()),
            Self::Split { whole, starts, ends, .. } => Ok(vec![whole, starts, ends]),
        }
    }
}

impl From<Vec<Slot>> for Item {
    fn from(slots: Vec<Slot>) -> Self {
        Self::Sequence(Rc::new(Sequence::Listed(slots)))
    }
}

fn sequence<'n>(node: &'n Node<'_>) -> Result<&'n Sequence> {
    let Item::Sequence(sequence) = node.item(0) else {
        return Err(invalid!("expected a sequence"));
    };
    Ok(sequence)
}

fn listed(node: &Node<'_>) -> Result<Vec<Slot>> {
    match sequence(node)? {
        Sequence::Split { .. } => unsupported!("such nodes on a split tensor"),
        listed => listed.slots(node.graph),
    }
}

/// The place that input `n` names among `count` elements, or else `default`. It must be below `limit`.
fn place(node: &Node<'_>, n: usize, count: usize, default: i64, limit: usize) -> Result<usize> {
    let Some(given) = node.optional(n).map_or(Some(default as f64), Value::number) else {
        unsupported!("computed positions in a sequence")
    };
    let place = if given < 0.0 { given + count as f64 } else { given };
    let is_inside = (0.0..limit as f64).contains(&place);
    is_inside.then_some(place as usize).ok_or_else(|| invalid!("a sequence of {count} has no place {given}"))
}

pub(super) fn sequence_empty(node: &Node<'_>) -> Result<Item> {
    node.ignore(&["dtype"]);
    Ok(Vec::new().into())
}

pub(super) fn split_to_sequence(node: &Node<'_>) -> Result<Item> {
    let (graph, x, axis, split) = (node.graph, node.input(0)?, node.axis(0)?, node.optional(1));
    let sizes = split.map_or(graph.list(1), |sizes| sizes.cast(DType::I64));
    let starts = match sizes.known_rank()? {
        0 => graph.range((x.dim(axis) + sizes - 1) / sizes) * sizes,
        _ => sizes.cumulate(0, true),
    };
    let keep_dims = node.get_or("keepdims", true)? || split.is_some();
    let [whole, starts, ends] = [x, starts, starts + sizes].map(Value::slot);
    Ok(Item::Sequence(Rc::new(Sequence::Split { whole, starts, ends, axis, keep_dims })))
}

pub(super) fn sequence_at<'a>(node: &Node<'a>) -> Result<Value<'a>> {
    let position = node.input(1)?;
    Ok(match *sequence(node)? {
        Sequence::Listed(ref slots) => node.graph.value(slots[place(node, 1, slots.len(), 0, slots.len())?]),
        Sequence::Split { whole, axis, keep_dims: false, .. } => {
            node.graph.value(whole).gather(axis, position.scalar())
        }
        Sequence::Split { whole, starts, ends, axis, .. } => {
            let [start, end] = [starts, ends].map(|bounds| node.graph.value(bounds).gather(0, position));
            node.graph.value(whole).slice(axis, start, end)
        }
    })
}

pub(super) fn sequence_length<'a>(node: &Node<'a>) -> Result<Value<'a>> {
    Ok(match *sequence(node)? {
        Sequence::Listed(ref slots) => node.graph.list(slots.len() as i64),
        Sequence::Split { starts, .. } => node.graph.value(starts).count(),
    })
}

pub(super) fn sequence_insert(node: &Node<'_>) -> Result<Item> {
    let mut slots = listed(node)?;
    slots.insert(place(node, 2, slots.len(), slots.len() as i64, slots.len() + 1)?, node.input(1)?.slot());
    Ok(slots.into())
}

pub(super) fn sequence_erase(node: &Node<'_>) -> Result<Item> {
    let mut slots = listed(node)?;
    slots.remove(place(node, 1, slots.len(), -1, slots.len())?);
    Ok(slots.into())
}

pub(super) fn concat_from_sequence<'a>(node: &Node<'a>) -> Result<Value<'a>> {
    let parts: Vec<_> = listed(node)?.into_iter().map(|slot| node.graph.value(slot)).collect();
    let (first, others) = parts.split_first().ok_or_else(|| invalid!("the sequence is empty"))?;
    let join = if node.get_or("new_axis", false)? { Value::stack } else { Value::concat };
    Ok(join(*first, node.need("axis")?, others))
}

/// An optional is its element, so the operators that wrap and unwrap one change nothing.
pub(super) fn identity(node: &Node<'_>) -> Result<Item> {
    Ok(node.item(0).clone())
}

pub(super) fn optional(node: &Node<'_>) -> Result<Item> {
    node.ignore(&["type"]);
    identity(node)
}

pub(super) fn has_element<'a>(node: &Node<'a>) -> Result<Value<'a>> {
    Ok(node.graph.number(DType::Bool, if matches!(identity(node)?, Item::Absent) { 0.0 } else { 1.0 }))
}
