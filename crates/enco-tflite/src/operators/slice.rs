//! Slices. Where only the start is computed they are gathers, so that their shapes stay known.

use nncc_compose::ensure;
use nncc_compose::operators::reverse_sequences;
use nncc_core::Op;

use super::create::positions;
use crate::error::Result;
use crate::importer::Expr;
use crate::operator::Operator;
use crate::schema::{ReverseSequenceOptionsRef, StridedSliceOptionsRef};

/// Beyond any length, and far from overflowing.
const FAR: i64 = 1 << 31;

pub(super) fn slice(operator: &Operator<'_>) -> Result<()> {
    let mut x = operator.input_as_output(0)?;
    let mut starts = operator.integers(1)?;
    let sizes = operator.integers(2)?;
    ensure!(
        starts.len() == sizes.len(),
        "{} starts come with {} sizes",
        starts.len(),
        sizes.len()
    );
    let mut ends = Vec::new();
    for (axis, (start, size)) in (0..).zip(starts.iter_mut().zip(sizes)) {
        if start.literal().is_none() && matches!(size.literal_integer(), Some(0..)) {
            if !are_known_equal(size, x.dim(axis)) {
                x = x.gather(axis, operator.composer.range(size) + *start);
            }
            *start = operator.composer.list([0]);
        }
        // A size of -1 takes all the rest.
        ends.push(*start + size % FAR);
    }
    operator.finish(
        Op::Slice,
        &[
            x,
            operator.composer.joined(&starts),
            operator.composer.joined(&ends),
        ],
    )
}

/// NumPy's indexing, with a bit in each mask for each item of the key.
pub(super) fn strided_slice(operator: &Operator<'_>) -> Result<()> {
    let options: StridedSliceOptionsRef = operator.options()?;
    let [begins, ends, strides] = [
        operator.integers(1)?,
        operator.integers(2)?,
        operator.integers(3)?,
    ];
    let count = begins.len();
    ensure!(
        [ends.len(), strides.len()] == [count; 2],
        "the slice's lists differ in length"
    );
    let all = (1 << count) - 1;
    let has = |mask: i32, n: usize| mask >> n & 1 != 0;
    let ellipsis = options.ellipsis_mask()? & all;
    ensure!(
        ellipsis.count_ones() <= 1,
        "a slice cannot have several ellipses"
    );
    let added = options.new_axis_mask()? & !ellipsis;
    let dropped = options.shrink_axis_mask()? & !ellipsis & !added;
    // The axis of item `n` where the items in `absent` have none. After an ellipsis it counts from
    // the end.
    let axis = |n: usize, absent: i32| {
        let present = !absent & all;
        let before = (1 << n) - 1;
        if ellipsis & before == 0 {
            i64::from((present & before).count_ones())
        } else {
            -i64::from((present & !before).count_ones())
        }
    };

    let mut x = operator.input_as_output(0)?;
    let far = operator.composer.list([FAR]);
    // The start, end, step and axis of each item that is left to the slice.
    let mut items = Vec::new();
    for n in (0..count).filter(|&n| !has(ellipsis | added, n)) {
        let from_first = has(options.begin_mask()?, n);
        if has(dropped, n) && !from_first && begins[n].literal().is_none() {
            x = x.gather(axis(n, added), begins[n]);
            continue;
        }
        let start = if from_first {
            strides[n] * -FAR
        } else {
            begins[n]
        };
        let [end, step] = if has(dropped, n) {
            [far, far]
        } else if has(options.end_mask()?, n) {
            [strides[n] * FAR, strides[n]]
        } else if options.offset()? {
            [begins[n] + ends[n], strides[n]]
        } else {
            [ends[n], strides[n]]
        };
        items.push([start, end, step, operator.composer.list(axis(n, added))]);
    }
    if !items.is_empty() {
        let column = |n: usize| {
            operator
                .composer
                .joined(&items.iter().map(|item| item[n]).collect::<Vec<_>>())
        };
        x = x.apply(Op::Slice, &[0, 1, 2, 3].map(column));
    }

    let axes = |mask, absent| {
        (0..count)
            .filter(|&n| has(mask, n))
            .map(|n| axis(n, absent))
            .collect::<Vec<_>>()
    };
    if dropped & all != 0 {
        x = x.squeeze(axes(dropped, added));
    }
    if added & all != 0 {
        x = x.unsqueeze(axes(added, dropped));
    }
    operator.give(0, x)
}

pub(super) fn reverse(operator: &Operator<'_>) -> Result<()> {
    let axes = operator.integers(1)?;
    let [last, past_first] =
        [-1, -FAR - 1].map(|bound| operator.composer.list(vec![bound; axes.len()]));
    operator.finish(
        Op::Slice,
        &[
            operator.input_as_output(0)?,
            last,
            past_first,
            last,
            operator.composer.joined(&axes),
        ],
    )
}

/// Reverses the start of each sequence, as far as its own length.
pub(super) fn reverse_sequence(operator: &Operator<'_>) -> Result<()> {
    let options: ReverseSequenceOptionsRef = operator.options()?;
    let time = options.sequence_axis()?.into();
    let batch = options.batch_axis()?.into();
    ensure!(
        time != batch,
        "axis {time} cannot be both the sequence and the batch"
    );
    operator.give(
        0,
        reverse_sequences(
            operator.input_as_output(0)?,
            operator.input(1)?,
            time,
            batch,
        ),
    )
}

/// Overwrites a block, whose start is moved as far as it takes to fit.
pub(super) fn update_slice(operator: &Operator<'_>) -> Result<()> {
    let x = operator.input_as_output(0)?;
    let update = operator.input_as_output(1)?;
    let starts = operator.integers(2)?;
    let lengths = x.lengths(starts.len());
    let sizes = update.lengths(starts.len());
    // The last axes that the block spans in full are moved as whole rows.
    let last_partial =
        (0..starts.len()).rfind(|&axis| !are_known_equal(lengths[axis], sizes[axis]));
    let partial = last_partial.map_or(0, |axis| axis + 1);
    let mut rows = operator.composer.list(0);
    for axis in 0..partial {
        let room = lengths[axis] - sizes[axis];
        let fits = room.literal_integer().is_none_or(|room| room >= 0);
        ensure!(
            fits,
            "the update is longer than the tensor along axis {axis}"
        );
        let start = starts[axis].min(room).max(0);
        rows = rows * lengths[axis] + (positions(sizes[axis], partial - 1 - axis) + start);
    }
    let flat = x.reshape((x.dims(0, partial as i64).product(), &lengths[partial..]));
    operator.give(0, flat.scatter(rows, update, None).reshape(&lengths[..]))
}

fn are_known_equal(a: Expr<'_>, b: Expr<'_>) -> bool {
    a.literal_integer()
        .is_some_and(|a| b.literal_integer() == Some(a))
}
