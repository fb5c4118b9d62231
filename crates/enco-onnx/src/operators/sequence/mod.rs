//! Sequences and optionals. The IR has neither, so they cannot be a model's inputs or outputs.
//!
//! A sequence is a list in the importer for as long as its length and all positions are known. From
//! then on it is [packed] into tensors.

mod crossing;
mod packed;

use std::rc::Rc;

use nncc_compose::{Result, invalid};
use nncc_core::DType;

pub(super) use self::crossing::Forms;
use self::packed::{PARTS, Packed, Rank};
use crate::expr::{Composer, Expr, Handle, widened};
use crate::node::Node;
use crate::scope::Item;

/// The most slices of a tensor that each get operations of their own.
const MAX_LISTED_SLICES: usize = 256;

/// A list of tensors.
pub(crate) enum Sequence {
    Listed {
        elements: Vec<Handle>,
        /// Something of the elements' type, which is there even if they are not.
        example: Handle,
    },
    /// The slices of a tensor between `starts` and `ends` along an axis, however many there turn
    /// out to be.
    Split {
        whole: Handle,
        starts: Handle,
        ends: Handle,
        axis: i64,
        keep_dims: bool,
    },
    Packed([Handle; PARTS], Rank),
}

impl Sequence {
    /// All tensors that it refers to.
    pub(super) fn handles(&self, composer: &Composer) -> Result<Vec<Handle>> {
        Ok(match *self {
            Self::Listed { ref elements, .. } => {
                composer.spend(size_of_val(&elements[..]))?;
                elements.clone()
            }
            Self::Split {
                whole,
                starts,
                ends,
                ..
            } => vec![whole, starts, ends],
            Self::Packed(parts, _) => parts.to_vec(),
        })
    }

    /// Something of the elements' type.
    fn example<'a>(&self, composer: &'a Composer) -> Expr<'a> {
        composer.expr(match *self {
            Self::Listed { example, .. } => example,
            Self::Split { whole, .. } => whole,
            Self::Packed([values, ..], _) => values,
        })
    }

    fn length<'a>(&self, composer: &'a Composer) -> Expr<'a> {
        match *self {
            Self::Listed { ref elements, .. } => composer.list(elements.len() as i64),
            Self::Split { starts, .. } => composer.expr(starts).count(),
            Self::Packed(parts, rank) => Packed::from_handles(composer, parts, rank).length(),
        }
    }

    /// Gives the element at a position that is computed.
    fn reader<'a>(&self, composer: &'a Composer) -> Result<Box<dyn Fn(Expr<'a>) -> Expr<'a> + 'a>> {
        let Self::Split {
            whole,
            starts,
            ends,
            axis,
            keep_dims,
        } = *self
        else {
            return Ok(Box::new(self.packed(composer)?.reader()));
        };
        let whole = composer.expr(whole);
        Ok(Box::new(move |position| {
            if !keep_dims {
                return whole.gather(axis, position);
            }
            let [start, end] = [starts, ends].map(|x| composer.expr(x).gather(0, position));
            whole.slice(axis, start, end)
        }))
    }

    /// The elements, if their number is known.
    fn listed<'a>(&self, composer: &'a Composer) -> Result<Option<Vec<Expr<'a>>>> {
        Ok(match *self {
            Self::Listed { .. } => {
                let handles = self.handles(composer)?.into_iter();
                Some(handles.map(|handle| composer.expr(handle)).collect())
            }
            Self::Split { starts, .. } => {
                let read = self.reader(composer)?;
                let count = composer.expr(starts).fixed_count();
                let count = count.filter(|&count| count <= MAX_LISTED_SLICES);
                count.map(|count| (0..count as i64).map(|n| read(composer.list(n))).collect())
            }
            Self::Packed(..) => None,
        })
    }

    fn packed<'a>(&self, composer: &'a Composer) -> Result<Packed<'a>> {
        if let Self::Packed(parts, rank) = *self {
            return Ok(Packed::from_handles(composer, parts, rank));
        }
        let empty = Packed::empty(self.example(composer));
        if let Some(elements) = self.listed(composer)? {
            return Ok(empty.appended(&elements));
        }
        let read = self.reader(composer)?;
        let mut rank = Rank::Unset;
        let parts = grow(self.length(composer), empty.parts(), |position, parts| {
            let longer = Packed::from_parts(parts, Rank::Unset).appended(&[read(position)]);
            rank = longer.rank;
            longer.parts()
        })?;
        Ok(Packed::from_parts(parts, rank))
    }
}

impl From<Packed<'_>> for Item {
    fn from(packed: Packed<'_>) -> Self {
        let parts = packed.parts().map(Expr::handle);
        Self::Sequence(Rc::new(Sequence::Packed(parts, packed.rank)))
    }
}

fn list(elements: &[Expr<'_>], example: Expr<'_>) -> Item {
    Item::Sequence(Rc::new(Sequence::Listed {
        elements: elements.iter().map(|x| x.handle()).collect(),
        example: example.handle(),
    }))
}

/// A loop whose carried values change their shapes.
fn grow<'a, const N: usize>(
    trips: Expr<'a>,
    first: [Expr<'a>; N],
    step: impl FnOnce(Expr<'a>, [Expr<'a>; N]) -> [Expr<'a>; N],
) -> Result<[Expr<'a>; N]> {
    let composer = trips.composer;
    let last = composer.repeat_while([trips, composer.boolean(true)], &first, false, |inputs| {
        let [trip, running, carried @ ..] = inputs else {
            unreachable!("a body has both")
        };
        let next = step(*trip, std::array::from_fn(|n| carried[n]));
        Ok([&[*running], &next[..]].concat())
    })?;
    Ok(std::array::from_fn(|n| last[n]))
}

fn sequence<'n>(node: &'n Node<'_>) -> Result<&'n Sequence> {
    let Item::Sequence(sequence) = node.item(0) else {
        return Err(invalid!("expected a sequence"));
    };
    Ok(sequence)
}

/// The place that a position names among `count` elements. It must be below `limit`.
fn place(position: i64, count: usize, limit: usize) -> Result<usize> {
    let start = if position < 0 { count as i64 } else { 0 };
    let place = usize::try_from(start + position).ok();
    let place = place.filter(|&place| place < limit);
    place.ok_or_else(|| invalid!("a sequence of {count} has no place {position}"))
}

fn computed(position: Expr<'_>) -> Expr<'_> {
    position.cast(DType::I64).scalar()
}

pub(super) fn sequence_empty(node: &Node<'_>) -> Result<Item> {
    let dtype = node.dtype("dtype")?.unwrap_or(DType::F32);
    Ok(list(&[], widened(node.composer.number(dtype, 0.0))))
}

pub(super) fn sequence_construct(node: &Node<'_>) -> Result<Item> {
    Ok(list(&node.rest(0)?, node.input(0)?))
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
    // By the specification a given size keeps the axis. PyTorch unbinds with a size of 1, for which
    // ONNX Runtime drops it.
    let are_single = sizes.rank() == Some(0) && sizes.literal_integer() == Some(1);
    let keep_dims = node.get_or("keepdims", true)? || !are_single;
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
    match (sequence(node)?, position.literal_integer()) {
        (Sequence::Listed { elements, .. }, Some(position)) => {
            let place = place(position, elements.len(), elements.len())?;
            Ok(node.composer.expr(elements[place]))
        }
        (sequence, _) => Ok(sequence.reader(node.composer)?(computed(position))),
    }
}

pub(super) fn sequence_length<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    Ok(sequence(node)?.length(node.composer))
}

pub(super) fn sequence_insert(node: &Node<'_>) -> Result<Item> {
    let sequence = sequence(node)?;
    let x = node.input(1)?;
    let position = node.optional(2);
    if position.is_none_or(|position| position.literal_integer().is_some())
        && let Some(mut elements) = sequence.listed(node.composer)?
    {
        let count = elements.len();
        let position = position.and_then(Expr::literal_integer);
        let place = place(position.unwrap_or(count as i64), count, count + 1)?;
        elements.insert(place, x);
        return Ok(list(&elements, x));
    }
    let packed = sequence.packed(node.composer)?;
    Ok(Item::from(match position {
        Some(position) => packed.inserted(computed(position), x),
        None => packed.appended(&[x]),
    }))
}

pub(super) fn sequence_erase(node: &Node<'_>) -> Result<Item> {
    let composer = node.composer;
    let sequence = sequence(node)?;
    let position = node.optional(1).unwrap_or(composer.list(-1));
    if let Some(position) = position.literal_integer()
        && let Some(mut elements) = sequence.listed(composer)?
    {
        let erased = elements.remove(place(position, elements.len(), elements.len())?);
        return Ok(list(&elements, erased));
    }
    Ok(sequence.packed(composer)?.erased(computed(position)).into())
}

pub(super) fn concat_from_sequence<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let composer = node.composer;
    let sequence = sequence(node)?;
    let axis = node.need("axis")?;
    let is_new_axis = node.get_or("new_axis", false)?;
    let piece = |x: Expr<'a>| if is_new_axis { x.unsqueeze(axis) } else { x };
    if let Some(elements) = sequence.listed(composer)? {
        let pieces: Vec<_> = elements.into_iter().map(piece).collect();
        let (first, others) = pieces
            .split_first()
            .ok_or_else(|| invalid!("the sequence is empty"))?;
        return Ok(first.concat(axis, others));
    }
    let read = sequence.reader(composer)?;
    let first = piece(read(composer.list(0)));
    let [whole] = grow(sequence.length(composer) - 1, [first], |trip, [whole]| {
        [whole.concat(axis, &[piece(read(trip + 1))])]
    })?;
    Ok(whole)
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
