//! Padding between elements, and reducing over windows along any axes.

use nncc_compose::{END, ensure, unsupported};
use nncc_core::op::{BinaryKind, PadMode, ReduceKind};
use nncc_core::{DType, Op};
use planus::Vector;

use super::{amounts, combiner, stored};
use crate::error::Result;
use crate::importer::Expr;
use crate::operator::Operator;
use crate::schema::{InterleavingPadOptionsRef, ReduceWindowOptionsRef};

/// Up to this many taps are each a strided slice. More are gathered and reduced.
const MAX_SLICED_TAPS: i64 = 8;

pub(in crate::operators) fn interleaving_pad(operator: &Operator<'_>) -> Result<()> {
    let options: InterleavingPadOptionsRef = operator.options()?;
    let before = amounts(operator, options.before()?)?;
    let after = amounts(operator, options.after()?)?;
    let between = amounts(operator, options.between()?)?;
    let rank = operator.rank(0)?;
    ensure!(
        [&before, &after, &between].map(Vec::len) == [rank; 3] && between.iter().all(|&n| n >= 0),
        "the amounts {before:?}, {after:?} and {between:?} do not suit {rank} axes"
    );
    let pairs: Vec<_> = before
        .into_iter()
        .zip(after)
        .flat_map(<[_; 2]>::from)
        .collect();
    let fill = stored(operator, 1)?.scalar();
    let spread = interleaved(stored(operator, 0)?, &between, fill);
    operator.give(0, padded(spread, &pairs, fill))
}

/// The first value of each reduction also fills the padding and the gaps of a dilated input.
pub(in crate::operators) fn reduce_window(operator: &Operator<'_>) -> Result<()> {
    let options: ReduceWindowOptionsRef = operator.options()?;
    if operator.inputs.len() != 2 {
        unsupported!("windows over several tensors");
    }
    let Some(kind) = combiner(operator, options.body()?)? else {
        unsupported!("windows that combine nothing")
    };
    let rank = operator.rank(0)?;
    let sizes = per_axis(operator, options.sizes()?, rank)?;
    let strides = per_axis(operator, options.strides()?, rank)?;
    let dilations = per_axis(operator, options.dilations()?, rank)?;
    let spacings = per_axis(operator, options.input_dilations()?, rank)?;
    let pairs = amounts(operator, options.padding()?)?;
    ensure!(
        [0, 2 * rank].contains(&pairs.len()),
        "the padding {pairs:?} does not suit {rank} axes"
    );

    let first = stored(operator, 1)?.scalar();
    let between: Vec<_> = spacings.iter().map(|spacing| spacing - 1).collect();
    let spread = interleaved(stored(operator, 0)?, &between, first);
    let mut y = padded(spread, &pairs, first);
    // Every function here is associative, so the axes can take turns.
    for axis in 0..rank {
        let line = Line {
            axis: axis as i64,
            size: sizes[axis],
            stride: strides[axis],
            dilation: dilations[axis],
        };
        y = line.reduce(y, kind)?;
    }
    operator.give(0, y.binary(kind, first))
}

/// A positive number for each axis, which is 1 if the list is empty.
fn per_axis<'a>(
    operator: &Operator<'a>,
    list: Option<Vector<'a, i64>>,
    rank: usize,
) -> Result<Vec<i64>> {
    let list = amounts(operator, list)?;
    if list.is_empty() {
        return Ok(vec![1; rank]);
    }
    ensure!(
        list.len() == rank && list.iter().all(|&n| n > 0),
        "expected {rank} positive numbers, found {list:?}"
    );
    Ok(list)
}

/// A window along one axis.
struct Line {
    axis: i64,
    size: i64,
    stride: i64,
    dilation: i64,
}

impl Line {
    fn reduce<'a>(&self, x: Expr<'a>, kind: BinaryKind) -> Result<Expr<'a>> {
        let composer = x.composer;
        let reach = (self.size - 1) * self.dilation;
        if self.size == 1 && self.stride == 1 {
            return Ok(x);
        }
        if self.size <= MAX_SLICED_TAPS {
            let tap = |n: i64| {
                let start = n * self.dilation;
                let end = if start == reach { END } else { start - reach };
                let parameters = [start, end, self.stride, self.axis];
                x.apply(Op::Slice, &parameters.map(|number| composer.list(number)))
            };
            return Ok((1..self.size).fold(tap(0), |y, n| y.binary(kind, tap(n))));
        }
        let reduction = match (kind, x.dtype()) {
            (BinaryKind::Add, _) => ReduceKind::Sum,
            (BinaryKind::Mul, _) => ReduceKind::Product,
            (BinaryKind::Max, _) | (BinaryKind::Or, DType::Bool) => ReduceKind::Max,
            (BinaryKind::Min, _) | (BinaryKind::And, DType::Bool) => ReduceKind::Min,
            _ => unsupported!("bitwise windows of over {MAX_SLICED_TAPS} taps"),
        };
        let count = (x.dim(self.axis) + (self.stride - 1 - reach)) / self.stride;
        let starts = composer.range(count.max(0)) * self.stride;
        let taps = composer.range(self.size) * self.dilation;
        let windows = x.gather(self.axis, taps.unsqueeze(1) + starts);
        Ok(windows.reduce(reduction, self.axis, false))
    }
}

/// `x` with this many of `fill` between the neighbours along each axis.
fn interleaved<'a>(mut x: Expr<'a>, between: &[i64], fill: Expr<'a>) -> Expr<'a> {
    for (axis, &gap) in (0..).zip(between).filter(|&(_, &gap)| gap > 0) {
        // Each element gets a row of its own, which is filled up.
        let mut pairs = vec![0; 2 * (between.len() + 1)];
        pairs[2 * (axis as usize + 1) + 1] = gap;
        let rows = padded(x.unsqueeze(axis + 1), &pairs, fill);
        let length = x.dim(axis) * (gap + 1);
        let joined = rows.reshape((x.dims(0, axis), length, x.dims(axis + 1, END)));
        x = joined.slice(axis, 0, -gap);
    }
    x
}

/// `pairs` has the amounts before and after each axis. A negative one crops, even into the padding
/// of the other end.
fn padded<'a>(mut x: Expr<'a>, pairs: &[i64], fill: Expr<'a>) -> Expr<'a> {
    for part in [i64::max, i64::min] {
        let amounts: Vec<_> = pairs.iter().map(|&amount| part(amount, 0)).collect();
        if amounts.iter().any(|&amount| amount != 0) {
            x = x.apply(
                Op::Pad(PadMode::Constant),
                &[x.composer.list(amounts), fill],
            );
        }
    }
    x
}
