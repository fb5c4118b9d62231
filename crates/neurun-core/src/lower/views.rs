//! Slices, shuffles and reshapes that leave the channels last.
//!
//! A view is stated over a tensor's plain order. If the tensor lies with its channels last, and
//! what follows wants them so too, the view is restated over that order. That saves a permutation
//! on each side, and turns a slice of the channels into pixels with gaps between them, which need
//! not be copied at all.

use nncc_core::op::{Conv, ConvTranspose, FeatureLayout, Pool};
use nncc_core::{Op, Result, Shape, View};
use typed_index_collections::TiVec;

use super::Layout;
use super::form::{Form, FormKind, Input};
use crate::{Graph, OperandId, Operation};

/// For each operand, whether it reaches a convolution or a pool that will have its channels moved
/// last, by way of operations that work in either layout.
pub(super) fn wanting_channels_last(graph: &Graph) -> TiVec<OperandId, bool> {
    let mut wants: TiVec<OperandId, bool> = vec![false; graph.operands().len()].into();
    for &id in graph.order().iter().rev() {
        let operation = &graph[id];
        let is_wanted = operation.outputs.iter().any(|&y| wants[y]);
        let features = match &operation.op {
            Op::Conv(Conv { layout, .. })
            | Op::ConvTranspose(ConvTranspose {
                conv: Conv { layout, .. },
                ..
            })
            | Op::Pool(Pool { layout, .. }) => usize::from(*layout == FeatureLayout::ChannelsFirst),
            _ if !is_wanted => 0,
            Op::Unary(_)
            | Op::Binary(_)
            | Op::Select
            | Op::Cast
            | Op::Requantize(_)
            | Op::Concat(_) => operation.inputs.len(),
            Op::Affine(_) | Op::Resize(_) | Op::Pad(_) => 1,
            _ => usize::from(graph.is_alias(id) || could_carry_layout(graph, operation)),
        };
        operation.inputs[..features]
            .iter()
            .for_each(|&x| wants[x] = true);
    }
    wants
}

/// How the input will lie is not known yet. After a shuffle, its channels are spread over several
/// axes.
fn could_carry_layout(graph: &Graph, operation: &Operation) -> bool {
    let rank = operation
        .inputs
        .first()
        .map_or(0, |&x| graph[x].ty.shape.rank());
    let mut layouts = (2..rank).map(|end| Layout::SplitChannelsLast {
        first: 1,
        end,
        rank,
    });
    layouts.any(|layout| matches!(carrying_layout(graph, operation, layout), Ok(Some(_))))
}

/// The operation over an input that lies in this layout, if it is a view that can leave the
/// channels last.
pub(super) fn carrying_layout(
    graph: &Graph,
    operation: &Operation,
    lying: Layout,
) -> Result<Option<Form>> {
    if lying == Layout::Plain {
        return Ok(None);
    }
    let Some(view) = operation.op.view(&graph.describe(&operation.inputs))? else {
        return Ok(None);
    };
    let x = &graph[operation.inputs[0]].ty.shape;
    if view.count() == 0 || view.count() > x.count() {
        return Ok(None);
    }
    let counts = lying.counts(x);
    let restated = if view.is_whole(x.count()) {
        reshape(&view.dims, counts)?
    } else {
        restate(&view, counts)
    };
    Ok(restated.map(|(view, output)| Form {
        kind: FormKind::Carrying,
        op: Op::View(view),
        inputs: vec![Input::Stored(lying)],
        output,
    }))
}

/// A reshape moves nothing if it keeps the items and the channels.
fn reshape(dims: &[usize], [items, channels, _]: [usize; 3]) -> Result<Option<(View, Layout)>> {
    if dims.len() < 3 || dims[..2] != [items, channels] {
        return Ok(None);
    }
    let stored = Shape::new([&dims[..1], &dims[2..], &dims[1..2]].concat())?;
    Ok(Some((
        View::dense(&stored),
        Layout::ChannelsLast(dims.len()),
    )))
}

/// What an axis of a view steps through, in their plain order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Coordinate {
    Item,
    Channel,
    Pixel,
}

/// The same elements from `[items, pixels, channels]`, in the order of the layout that comes with
/// them. Each axis must step through one coordinate without carrying into another, and the
/// coordinates must stay in their order.
fn restate(view: &View, [_, channels, pixels]: [usize; 3]) -> Option<(View, Layout)> {
    let channels = channels as isize;
    let pixels = pixels as isize;
    let item_size = channels * pixels;
    let offset = view.offset as isize;
    let first_channel = offset % item_size / pixels;
    let first_pixel = offset % pixels;

    // The least and the greatest that each coordinate becomes.
    let mut channel_range = [first_channel; 2];
    let mut pixel_range = [first_pixel; 2];
    let widen = |range: &mut [isize; 2], reach: isize| range[usize::from(reach > 0)] += reach;
    let mut strides = vec![0; view.dims.len()];
    let mut coordinates = Vec::new();
    for (axis, (&len, &stride)) in view
        .dims
        .iter()
        .zip(&view.strides)
        .enumerate()
        .filter(|(_, (len, _))| **len > 1)
    {
        let steps = len as isize - 1;
        let coordinate = if stride % item_size == 0 {
            strides[axis] = stride;
            Coordinate::Item
        } else if stride % pixels == 0 {
            strides[axis] = stride / pixels;
            widen(&mut channel_range, steps * (stride / pixels));
            Coordinate::Channel
        } else {
            strides[axis] = stride * channels;
            widen(&mut pixel_range, steps * stride);
            Coordinate::Pixel
        };
        coordinates.push((coordinate, axis));
    }
    let stays_below = |[least, greatest]: [isize; 2], end: isize| least >= 0 && greatest < end;
    (stays_below(channel_range, channels)
        && stays_below(pixel_range, pixels)
        && coordinates.is_sorted())
    .then_some(())?;

    let rank = view.dims.len();
    let is_usual = |&(coordinate, axis): &(Coordinate, usize)| coordinate as usize == axis.min(2);
    let mut channel_axes = coordinates
        .iter()
        .filter(|found| found.0 == Coordinate::Channel)
        .map(|found| found.1);
    let layout = if rank > 2 && coordinates.iter().all(is_usual) {
        Layout::ChannelsLast(rank)
    } else {
        let first = channel_axes.next()?;
        Layout::SplitChannelsLast {
            first,
            end: channel_axes.next_back().unwrap_or(first) + 1,
            rank,
        }
    };
    let offset = (offset - offset % item_size + first_pixel * channels + first_channel) as usize;
    Some((
        View {
            offset,
            dims: view.dims.clone(),
            strides,
        }
        .permuted(&layout.order(rank)),
        layout,
    ))
}
