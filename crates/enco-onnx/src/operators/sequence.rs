//! Sequences and optionals. They exist only while importing, so they cannot enter or leave a graph.

use std::rc::Rc;

use nncc_compose::{Result, invalid, unsupported};
use nncc_core::DType;

use crate::expr::{Composer, Expr, Handle};
use crate::node::Node;
use crate::scope::Item;

/// A list of tensors.
pub(crate) enum Sequence {
    Listed(Vec<Handle>),
    /// The slices of a tensor between `starts` and `ends` along an axis, however many there turn
    /// out to be.
    Split {
        whole: Handle,
        starts: Handle,
        ends: Handle,
        axis: i64,
        keep_dims: bool,
    },
}

impl Sequence {
    /// All tensors that it refers to.
    pub(super) fn handles(&self, composer: &Composer) -> Result<Vec<Handle>> {
        match *self {
            Self::Listed(ref handles) => composer
                .spend(size_of_val(&handles[..]))
                .map(|()| handles.clone()),
            Self::Split {
                whole,
                starts,
                ends,
                ..
            } => Ok(vec![whole, starts, ends]),
        }
    }
}

impl From<Vec<Handle>> for Item {
    fn from(handles: Vec<Handle>) -> Self {
        Self::Sequence(Rc::new(Sequence::Listed(handles)))
    }
}

fn sequence<'n>(node: &'n Node<'_>) -> Result<&'n Sequence> {
    let Item::Sequence(sequence) = node.item(0) else {
        return Err(invalid!("expected a sequence"));
    };
    Ok(sequence)
}

fn listed(node: &Node<'_>) -> Result<Vec<Handle>> {
    match sequence(node)? {
        Sequence::Split { .. } => unsupported!("such nodes on a split tensor"),
        listed => listed.handles(node.composer),
    }
}

/// The place that input `n` names among `count` elements, or else `default`. It must be below
/// `limit`.
fn place(node: &Node<'_>, n: usize, count: usize, default: i64, limit: usize) -> Result<usize> {
    let Some(given) = node
        .optional(n)
        .map_or(Some(default as f64), Expr::literal_number)
    else {
        unsupported!("computed positions in a sequence")
    };
    let place = if given < 0.0 {
        given + count as f64
    } else {
        given
    };
    let is_inside = (0.0..limit as f64).contains(&place);
    is_inside
        .then_some(place as usize)
        .ok_or_else(|| invalid!("a sequence of {count} has no place {given}"))
}

pub(super) fn sequence_empty(node: &Node<'_>) -> Result<Item> {
    node.ignore(&["dtype"]);
    Ok(Vec::new().into())
}

pub(super) fn split_to_sequence(node: &Node<'_>) -> Result<Item> {
    let composer = node.composer;
    let x = node.input(0)?;
    let axis = node.axis(0)?;
    let split = node.optional(1);
    let sizes = split.map_or(composer.list(1), |sizes| sizes.cast(DType::I64));
    let starts = match sizes.known_rank()? {
        0 => composer.range((x.dim(axis) + sizes - 1) / sizes) * sizes,
        _ => sizes.cumulate(0, true),
    };
    let keep_dims = node.get_or("keepdims", true)? || split.is_some();
    let [whole, starts, ends] = [x, starts, starts + sizes].map(Expr::handle);
    Ok(Item::Sequence(Rc::new(Sequence::Split {
        whole,
        starts,
        ends,
        axis,
        keep_dims,
    })))
}

pub(super) fn sequence_at<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let position = node.input(1)?;
    Ok(match *sequence(node)? {
        Sequence::Listed(ref handles) => node
            .composer
            .expr(handles[place(node, 1, handles.len(), 0, handles.len())?]),
        Sequence::Split {
            whole,
            axis,
            keep_dims: false,
            ..
        } => node.composer.expr(whole).gather(axis, position.scalar()),
        Sequence::Split {
            whole,
            starts,
            ends,
            axis,
            ..
        } => {
            let [start, end] =
                [starts, ends].map(|bounds| node.composer.expr(bounds).gather(0, position));
            node.composer.expr(whole).slice(axis, start, end)
        }
    })
}

pub(super) fn sequence_length<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    Ok(match *sequence(node)? {
        Sequence::Listed(ref handles) => node.composer.list(handles.len() as i64),
        Sequence::Split { starts, .. } => node.composer.expr(starts).count(),
    })
}

pub(super) fn sequence_insert(node: &Node<'_>) -> Result<Item> {
    let mut handles = listed(node)?;
    handles.insert(
        place(
            node,
            2,
            handles.len(),
            handles.len() as i64,
            handles.len() + 1,
        )?,
        node.input(1)?.handle(),
    );
    Ok(handles.into())
}

pub(super) fn sequence_erase(node: &Node<'_>) -> Result<Item> {
    let mut handles = listed(node)?;
    handles.remove(place(node, 1, handles.len(), -1, handles.len())?);
    Ok(handles.into())
}

pub(super) fn concat_from_sequence<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let parts: Vec<_> = listed(node)?
        .into_iter()
        .map(|handle| node.composer.expr(handle))
        .collect();
    let (first, others) = parts
        .split_first()
        .ok_or_else(|| invalid!("the sequence is empty"))?;
    let join = if node.get_or("new_axis", false)? {
        Expr::stack
    } else {
        Expr::concat
    };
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

pub(super) fn has_element<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    Ok(node.composer.boolean(!matches!(node.item(0), Item::Absent)))
}
