//! Layers that move elements without computing.

use std::ops::Range;

use nncc_core::op::{BinaryKind, Indexing};
use nncc_core::{DType, Op};

use crate::error::{Result, ensure, invalid};
use crate::node::{Blob, Node};
use crate::text::Message;

/// The option `axis`, which older files call by another name.
fn axis(node: &Node<'_>, x: Blob, old_name: &str) -> Result<usize> {
    x.axis(node.options.or(old_name, node.options.or("axis", 1)?)?)
}

pub(super) fn concat(node: &Node<'_>) -> Result<Vec<Blob>> {
    let &first = node.bottoms.first().ok_or_else(|| invalid!("expected a bottom"))?;
    Ok(vec![node.eval(Op::Concat(axis(node, first, "concat_dim")? as i64), node.bottoms)?])
}

pub(super) fn slice(node: &Node<'_>) -> Result<Vec<Blob>> {
    let ([x], points, count) = (node.take()?, node.options.all::<usize>("slice_point")?, node.tops.len());
    let axis = axis(node, x, "slice_dim")? as i64;
    let fits = points.is_empty() || (points.len() + 1 == count && points.is_sorted_by(|a, b| a < b));
    ensure!(fits, "expected a rising slice_point between each two of the {count} tops");
    let bound = |n: usize| points.get(n).map_or(i64::MAX, |&point| point as i64);
    let part = |index: usize| {
        node.top.set(index);
        match points.is_empty() {
            true => node.eval(Op::Part { axis, index, count }, &[x]),
            false => node.slice(x, axis as usize, index.checked_sub(1).map_or(0, bound)..bound(index)),
        }
    };
    (0..count).map(part).collect()
}

pub(super) fn flatten(node: &Node<'_>) -> Result<Vec<Blob>> {
    let [x] = node.take()?;
    let (first, last) = (x.axis(node.options.or("axis", 1)?)?, x.axis(node.options.or("end_axis", -1)?)?);
    with_lengths(node, x, first..last + 1, &[-1])
}

pub(super) fn reshape(node: &Node<'_>) -> Result<Vec<Blob>> {
    let [x] = node.take()?;
    let shape: &Message = node.options.required("shape")?;
    let lengths = shape.all("dim")?;
    shape.check_all_read(|_| false)?;
    let (axis, count): (i64, i64) = (node.options.or("axis", 0)?, node.options.or("num_axes", -1)?);
    let start = if axis < 0 { x.rank as i64 + axis + 1 } else { axis };
    let end = if count == -1 { x.rank as i64 } else { start + count };
    with_lengths(node, x, start as usize..end as usize, &lengths)
}

/// Puts other axes in the place of some.
fn with_lengths(node: &Node<'_>, x: Blob, old: Range<usize>, new: &[i64]) -> Result<Vec<Blob>> {
    ensure!(old.start <= old.end && old.end <= x.rank, "its axes do not suit a blob of rank {}", x.rank);
    let (head, tail) = ([&vec![0; old.start], new].concat(), old.end..x.rank);
    if tail.is_empty() {
        return Ok(vec![node.reshape(x, &head)?]);
    }
    let rank = head.len() + tail.len();
    Ok(vec![node.reshape_to(x, &[node.list(&head)?, node.lengths(x, tail)?], rank)?])
}

pub(super) fn permute(node: &Node<'_>) -> Result<Vec<Blob>> {
    let ([x], order) = (node.take()?, node.options.all::<usize>("order")?);
    let rest = (0..x.rank).filter(|axis| !order.contains(axis));
    Ok(vec![node.transpose(x, order.iter().copied().chain(rest))?])
}

pub(super) fn shuffle(node: &Node<'_>) -> Result<Vec<Blob>> {
    let ([x], groups) = (node.take()?, node.options.or("group", 1usize)? as i64);
    let tail = node.lengths(x, x.axis(1)? + 1..x.rank)?;
    let grouped = node.reshape_to(x, &[node.list(&[0, groups, -1])?, tail], x.rank + 1)?;
    let mixed = node.transpose(grouped, [0, 2, 1].into_iter().chain(3..=x.rank))?;
    Ok(vec![node.reshape_to(mixed, &[node.list(&[0, -1])?, tail], x.rank)?])
}

pub(super) fn crop(node: &Node<'_>) -> Result<Vec<Blob>> {
    let ([x, model], offsets) = (node.take()?, node.options.all::<usize>("offset")?);
    let axes = x.axis(node.options.or("axis", 2)?)?..x.rank;
    ensure!(
        [0, 1, axes.len()].contains(&offsets.len()),
        "{} offsets do not suit {} axes",
        offsets.len(),
        axes.len()
    );
    let start = |n: usize| offsets.get(n).or(offsets.first()).map_or(0, |&offset| offset as i64);
    let (starts, lengths) =
        (node.list(&(0..axes.len()).map(start).collect::<Vec<_>>())?, node.lengths(model, axes.clone())?);
    let (ends, steps) = (node.binary(BinaryKind::Add, starts, lengths)?, node.list(&vec![1; axes.len()])?);
    let listed = node.list(&axes.clone().map(|axis| axis as i64).collect::<Vec<_>>())?;
    let part = node.eval(Op::Slice, &[x, starts, ends, steps, listed])?;
    // A slice stops at the edge. This refuses one that had to.
    Ok(vec![node.reshape_to(part, &[node.list(&vec![0; axes.start])?, lengths], x.rank)?])
}

pub(super) fn tile(node: &Node<'_>) -> Result<Vec<Blob>> {
    let [x] = node.take()?;
    let mut repeats = vec![1; x.rank];
    repeats[x.axis(node.options.or("axis", 1)?)?] = node.options.required("tiles")?;
    Ok(vec![node.eval(Op::Tile, &[x, node.list(&repeats)?])?])
}

pub(super) fn reindex(node: &Node<'_>) -> Result<Vec<Blob>> {
    let [x, indices] = node.take()?;
    Ok(vec![rows(node, x, indices)?])
}

pub(super) fn embed(node: &Node<'_>) -> Result<Vec<Blob>> {
    let (inputs, outputs) = (node.options.required("input_dim")?, node.options.required("num_output")?);
    let vectors = rows(node, node.shaped_weight(0, &[Some(inputs), Some(outputs)])?, node.take::<1>()?[0])?;
    Ok(vec![
        super::windows::bias(node, outputs)?
            .map_or(Ok(vectors), |bias| node.binary(BinaryKind::Add, vectors, bias))?,
    ])
}

/// Every blob holds floats, even one of indices.
fn rows(node: &Node<'_>, x: Blob, indices: Blob) -> Result<Blob> {
    let [integers] = node.apply(Op::Cast, &[indices], indices.rank, [DType::I64])?;
    let rank = indices.rank + x.axis(-1)?;
    node.ranked(Op::Gather(Indexing::Slices { axis: 0, batch: 0 }), &[x, integers], rank)
}
