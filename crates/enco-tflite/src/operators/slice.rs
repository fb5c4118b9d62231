//! Slices. Where only the start is computed they are gathers, so that their shapes stay known.

use nncc_core::op::BinaryKind::{Add, FloorMod, Less, Max, Min, Mul, Sub};
use nncc_core::op::{Indexing, Reshape, Scatter};
use nncc_core::{DType, Op};

use crate::error::{Result, ensure};
use crate::integer::{FAR, Int};
use crate::node::Node;
use crate::options::ReverseSequenceOptions;
use crate::schema::StridedSliceOptionsRef;

pub(super) fn slice(node: &Node) -> Result<()> {
    let (mut x, mut starts, sizes) = (node.input_as_output(0)?, node.integers(1)?, node.integers(2)?);
    ensure!(starts.len() == sizes.len(), "{} starts come with {} sizes", starts.len(), sizes.len());
    let mut ends = Vec::new();
    for (axis, (start, size)) in (0..).zip(starts.iter_mut().zip(sizes)) {
        if let (Int::Computed(offset), Int::Known(0..)) = (*start, size) {
            if size != node.length(x, axis)? {
                x = node.gather(x, axis, node.binary(node.positions(size, 0)?, Add, offset)?)?;
            }
            *start = Int::Known(0);
        }
        // A size of -1 takes all the rest.
        ends.push(node.calculate(*start, Add, node.calculate(size, FloorMod, FAR)?)?);
    }
    node.finish(Op::Slice, &[x, node.vector(&starts)?, node.vector(&ends)?])
}

/// NumPy's indexing, with a bit in each mask for each item of the key.
pub(super) fn strided_slice(node: &Node) -> Result<()> {
    let options: StridedSliceOptionsRef = node.options()?;
    let (begins, ends, strides) = (node.integers(1)?, node.integers(2)?, node.integers(3)?);
    let count = begins.len();
    ensure!([ends.len(), strides.len()] == [count; 2], "the slice's lists differ in length");
    let (all, has) = ((1 << count) - 1, |mask: i32, n: usize| mask >> n & 1 != 0);
    let ellipsis = options.ellipsis_mask()? & all;
    ensure!(ellipsis.count_ones() <= 1, "a slice cannot have several ellipses");
    let added = options.new_axis_mask()? & !ellipsis;
    let dropped = options.shrink_axis_mask()? & !ellipsis & !added;
    // The axis of item `n` where the items in `absent` have none. After an ellipsis it counts from the end.
    let axis = |n: usize, absent: i32| match (!absent & all, (1 << n) - 1) {
        (present, before) if ellipsis & before != 0 => -i64::from((present & !before).count_ones()),
        (present, before) => i64::from((present & before).count_ones()),
    };

    let (mut x, mut lists) = (node.input_as_output(0)?, [const { Vec::new() }; 4]);
    for n in (0..count).filter(|&n| !has(ellipsis | added, n)) {
        let start =
            if has(options.begin_mask()?, n) { node.calculate(strides[n], Mul, -FAR)? } else { begins[n] };
        let (end, step) = match start {
            Int::Computed(index) if has(dropped, n) && start == begins[n] => {
                x = node.gather(x, axis(n, added), index)?;
                continue;
            }
            _ if has(dropped, n) => (Int::Known(FAR), Int::Known(FAR)),
            _ if has(options.end_mask()?, n) => (node.calculate(strides[n], Mul, FAR)?, strides[n]),
            _ if options.offset()? => (node.calculate(begins[n], Add, ends[n])?, strides[n]),
            _ => (ends[n], strides[n]),
        };
        lists
            .iter_mut()
            .zip([start, end, step, axis(n, added).into()])
            .for_each(|(list, item)| list.push(item));
    }
    if !lists[0].is_empty() {
        let lists = lists.iter().map(|list| node.vector(list)).collect::<Result<Vec<_>>>()?;
        x = node.apply(Op::Slice, &[&[x], &lists[..]].concat())?;
    }
    for (reshape, mask, absent) in [(Reshape::Squeeze, dropped, added), (Reshape::Unsqueeze, added, dropped)]
    {
        let axes: Vec<_> = (0..count).filter(|&n| has(mask, n)).map(|n| axis(n, absent)).collect();
        if !axes.is_empty() {
            x = node.apply(Op::Reshape(reshape), &[x, node.constants(&axes)?])?;
        }
    }
    node.give(0, x)
}

pub(super) fn reverse(node: &Node) -> Result<()> {
    node.give(0, node.reverse(node.input_as_output(0)?, &node.integers(1)?)?)
}

/// Reverses the start of each sequence, as far as its own length.
pub(super) fn reverse_sequence(node: &Node) -> Result<()> {
    let options: ReverseSequenceOptions = node.options()?;
    let (x, rank) = (node.input_as_output(0)?, node.rank(0)? as i64);
    let (batch, time) = (i64::from(options.batch_axis()?), i64::from(options.sequence_axis()?));
    let order: Vec<_> =
        [batch, time].into_iter().chain((0..rank).filter(|n| ![batch, time].contains(n))).collect();
    let (x, steps) = (node.transpose(x, &order)?, node.positions(node.length(x, time)?, 0)?);
    let lengths = node.unsqueeze(node.cast(node.input(1)?, DType::I64)?, &[1])?;
    let mirrored = node.binary(node.binary(lengths, Sub, node.constant(1i64)?)?, Sub, steps)?;
    let indices = node.select(node.binary(steps, Less, lengths)?, mirrored, steps)?;
    let x = node.apply(Op::Gather(Indexing::Slices { axis: 1, batch: 1 }), &[x, indices])?;
    let mut inverse: Vec<_> = (0..order.len() as i64).collect();
    inverse.sort_by_key(|&n| order[n as usize]);
    node.give(0, node.transpose(x, &inverse)?)
}

/// Overwrites a block, whose start is moved as far as it takes to fit.
pub(super) fn update_slice(node: &Node) -> Result<()> {
    let (x, update, starts) = (node.input_as_output(0)?, node.input_as_output(1)?, node.integers(2)?);
    let (lengths, sizes) = (node.lengths(x, starts.len())?, node.lengths(update, starts.len())?);
    // The last axes that the block spans in full are moved as whole rows.
    let partial = (0..starts.len()).rfind(|&axis| lengths[axis] != sizes[axis]).map_or(0, |axis| axis + 1);
    let mut rows = node.constant(0i64)?;
    for axis in 0..partial {
        let room = node.calculate(lengths[axis], Sub, sizes[axis])?;
        ensure!(!matches!(room, Int::Known(..0)), "the update is longer than the tensor along axis {axis}");
        let start = node.calculate(node.calculate(starts[axis], Min, room)?, Max, 0)?;
        let positions =
            node.binary(node.positions(sizes[axis], partial - 1 - axis)?, Add, node.vector(&[start])?)?;
        rows = node.binary(node.binary(rows, Mul, node.vector(&[lengths[axis]])?)?, Add, positions)?;
    }
    let flat = node.reshape(x, &[&[node.product(&lengths[..partial])?], &lengths[partial..]].concat())?;
    let (scatter, rows) = (
        Scatter { indexing: Indexing::Coordinates { batch: 0 }, combine: None },
        node.unsqueeze(rows, &[-1])?,
    );
    node.give(0, node.reshape(node.apply(Op::Scatter(scatter), &[flat, rows, update])?, &lengths)?)
}
