//! Layers that move elements without computing.

use std::ops::Range;

use nncc_compose::operators::channel_shuffle;
use nncc_compose::{END, Result, ensure, invalid};
use nncc_core::{DType, Op};

use crate::layer::{Expr, Layer};
use crate::text::Message;

/// The option `axis`, which older files call by another name.
fn axis(layer: &Layer<'_>, x: Expr<'_>, old_name: &str) -> Result<i64> {
    x.known_axis(layer.options.or(old_name, layer.options.or("axis", 1)?)?)
}

pub(super) fn concat<'a>(layer: &Layer<'a>) -> Result<Vec<Expr<'a>>> {
    let (&first, others) = layer
        .bottoms
        .split_first()
        .ok_or_else(|| invalid!("expected a bottom"))?;
    Ok(vec![first.apply(
        Op::Concat(axis(layer, first, "concat_dim")?),
        others,
    )])
}

pub(super) fn slice<'a>(layer: &Layer<'a>) -> Result<Vec<Expr<'a>>> {
    let x = layer.bottom()?;
    let axis = axis(layer, x, "slice_dim")?;
    let points = layer.options.all::<usize>("slice_point")?;
    let count = layer.tops.len();
    if points.is_empty() {
        return Ok((0..count)
            .map(|index| x.apply(Op::Part { axis, index, count }, &[]))
            .collect());
    }
    let fits = points.len() + 1 == count && points.is_sorted_by(|a, b| a < b);
    ensure!(
        fits,
        "expected a rising slice_point between each two of the {count} tops"
    );
    let bounds: Vec<_> = [0]
        .into_iter()
        .chain(points.iter().map(|&point| point as i64))
        .chain([END])
        .collect();
    Ok(bounds
        .windows(2)
        .map(|pair| x.slice(axis, pair[0], pair[1]))
        .collect())
}

pub(super) fn flatten<'a>(layer: &Layer<'a>) -> Result<Vec<Expr<'a>>> {
    let x = layer.bottom()?;
    let last = x.known_axis(layer.options.or("end_axis", -1)?)?;
    Ok(vec![with_lengths(x, layer.axis(x, 1)?..last + 1, &[-1])?])
}

pub(super) fn reshape<'a>(layer: &Layer<'a>) -> Result<Vec<Expr<'a>>> {
    let x = layer.bottom()?;
    let shape: &Message = layer.options.required("shape")?;
    let lengths = shape.all("dim")?;
    shape.check_all_read(|_| false)?;
    let rank = x.known_rank()?;
    let start = match layer.options.or("axis", 0i64)? {
        axis @ ..0 => rank + axis + 1,
        axis => axis,
    };
    let end = match layer.options.or("num_axes", -1i64)? {
        -1 => rank,
        count => start + count,
    };
    Ok(vec![with_lengths(x, start..end, &lengths)?])
}

/// Puts other axes in the place of some. A length of 0 keeps the input's, and one of -1 takes what
/// is left.
pub(super) fn with_lengths<'a>(x: Expr<'a>, old: Range<i64>, new: &[i64]) -> Result<Expr<'a>> {
    let rank = x.known_rank()?;
    ensure!(
        [0, old.start, old.end, rank].is_sorted(),
        "its axes do not suit a blob of rank {rank}"
    );
    let head = [&vec![0; old.start as usize], new].concat();
    Ok(if old.end == rank {
        x.regroup(head)
    } else {
        x.regroup((head, x.dims(old.end, END)))
    })
}

pub(super) fn permute<'a>(layer: &Layer<'a>) -> Result<Vec<Expr<'a>>> {
    let x = layer.bottom()?;
    let listed = layer.options.all::<usize>("order")?;
    let rest = (0..x.known_rank()? as usize).filter(|axis| !listed.contains(axis));
    let order: Vec<_> = listed.iter().copied().chain(rest).collect();
    Ok(vec![x.transpose(&order[..])])
}

pub(super) fn shuffle<'a>(layer: &Layer<'a>) -> Result<Vec<Expr<'a>>> {
    let x = layer.bottom()?;
    let groups = layer.options.or("group", 1i64)?;
    ensure!(groups > 0, "there cannot be {groups} groups");
    Ok(vec![channel_shuffle(x, x.known_axis(1)?, groups)])
}

pub(super) fn crop<'a>(layer: &Layer<'a>) -> Result<Vec<Expr<'a>>> {
    let [x, model] = layer.take()?;
    let offsets = layer.options.all::<usize>("offset")?;
    let axes = layer.axis(x, 2)?..x.known_rank()?;
    let count = axes.clone().count();
    ensure!(
        [0, 1, count].contains(&offsets.len()),
        "{} offsets do not suit {count} axes",
        offsets.len()
    );
    let starts: Vec<_> = (0..count)
        .map(|n| offsets.get(n).or(offsets.first()).map_or(0, |&at| at))
        .collect();
    let starts = layer.composer.list(&starts[..]);
    let lengths = model.dims(axes.start, axes.end);
    let steps = layer.composer.list(vec![1; count]);
    let part = x.apply(
        Op::Slice,
        &[
            starts,
            starts + lengths,
            steps,
            layer.composer.list(axes.clone()),
        ],
    );
    // A slice stops at the edge. This refuses one that had to.
    Ok(vec![part.regroup((vec![0; axes.start as usize], lengths))])
}

pub(super) fn tile<'a>(layer: &Layer<'a>) -> Result<Vec<Expr<'a>>> {
    let x = layer.bottom()?;
    let mut repeats = vec![1i64; x.known_rank()? as usize];
    repeats[layer.axis(x, 1)? as usize] = layer.options.required("tiles")?;
    Ok(vec![x.apply(Op::Tile, &[layer.composer.list(repeats)])])
}

/// Every blob holds floats, even one of indices.
pub(super) fn reindex<'a>(layer: &Layer<'a>) -> Result<Vec<Expr<'a>>> {
    let [x, indices] = layer.take()?;
    Ok(vec![x.gather(x.known_axis(0)?, indices.cast(DType::I64))])
}

pub(super) fn embed<'a>(layer: &Layer<'a>) -> Result<Vec<Expr<'a>>> {
    let outputs = layer.options.required("num_output")?;
    let table = layer.shaped_weight(
        0,
        &[Some(layer.options.required("input_dim")?), Some(outputs)],
    )?;
    Ok(vec![
        table
            .gather(0, layer.bottom()?.cast(DType::I64))
            .plus(layer.bias(outputs)?),
    ])
}
