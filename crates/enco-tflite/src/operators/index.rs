//! Operators that read or write by index.

use nncc_compose::operators;
use nncc_compose::{END, ensure, unsupported};
use nncc_core::op::{BinaryKind, Indexing, ReduceKind, Scatter};
use nncc_core::{DType, Op};

use crate::blockwise;
use crate::error::Result;
use crate::importer::Expr;
use crate::operator::Operator;
use crate::schema::GatherOptionsRef;

const COORDINATES: Indexing = Indexing::Coordinates { batch: 0 };

pub(super) fn gather(operator: &Operator<'_>) -> Result<()> {
    let options: GatherOptionsRef = operator.options()?;
    let batch = match options.batch_dims()? {
        batch @ 0.. => batch as usize,
        // A count that is too negative comes out too large.
        batch => operator.rank(1)?.wrapping_add_signed(batch as isize),
    };
    let indexing = Indexing::Slices {
        axis: options.axis()?.into(),
        batch,
    };
    operator.finish(
        Op::Gather(indexing),
        &[operator.input_as_output(0)?, operator.input(1)?],
    )
}

/// A quantised table may be read as floats, and only the rows that are picked are converted.
pub(super) fn embedding_lookup(operator: &Operator<'_>) -> Result<()> {
    let rows = operator.input(0)?;
    if let Some(table) = blockwise::weights(operator, 1)? {
        return operator.give(0, table.rows(rows));
    }
    let table = operator.input(1)?;
    let (Some(quant), DType::F32) = (table.element().quant, operator.output_element()?.dtype)
    else {
        return operator.give(0, operator.input_as_output(1)?.gather(0, rows));
    };
    if quant.axis().is_some_and(|axis| axis != 0)
        || quant.zero_points().iter().any(|&zero| zero != 0)
    {
        unsupported!("tables with zero points, or with scales for other than rows,");
    }
    let mut picked = table.plain().gather(0, rows);
    if picked.dtype() == DType::U8 {
        picked = picked.bits_as(DType::I8);
    }
    let mut scales = operator.composer.vector(quant.scales());
    if quant.axis().is_some() {
        let trailing: Vec<_> = (1..operator.rank(1)? as i64).map(|n| -n).collect();
        scales = scales.gather(0, rows).unsqueeze(trailing);
    }
    operator.give(0, picked.real() * scales)
}

/// Sums updates into zeros.
pub(super) fn scatter(operator: &Operator<'_>) -> Result<()> {
    let dtype = operator.output_element()?.dtype;
    let combine = Some(if dtype == DType::Bool {
        BinaryKind::Or
    } else {
        BinaryKind::Add
    });
    let zeros = operator
        .composer
        .number(dtype, 0.0)
        .broadcast(operator.input(2)?);
    let operands = [operator.input(0)?, operator.input(1)?.relabel(dtype)];
    operator.give(
        0,
        zeros.apply(
            Op::Scatter(Scatter {
                indexing: COORDINATES,
                combine,
            }),
            &operands,
        ),
    )
}

pub(super) fn sparse_to_dense(operator: &Operator<'_>) -> Result<()> {
    let lengths = operator.input(1)?;
    let indices = operator.input(0)?.reshape((-1, lengths.dim(0)));
    let values = operator.input_as_output(2)?.broadcast(indices.dim(0));
    let background = operator.input_as_output(3)?.broadcast(lengths);
    operator.finish(
        Op::Scatter(Scatter {
            indexing: COORDINATES,
            combine: None,
        }),
        &[background, indices, values],
    )
}

/// The segments' numbers are sorted, and the last tells how many there are.
pub(super) fn segment_sum(operator: &Operator<'_>) -> Result<()> {
    let numbers = operator.input(1)?;
    let last = numbers.cast(DType::I64).reduce(ReduceKind::Max, [0], true);
    operator.give(0, segments(operator, BinaryKind::Add, last + 1, numbers)?)
}

/// Rows with a negative number go to one more segment, which is dropped.
pub(super) fn unsorted_segments(operator: &Operator<'_>, kind: BinaryKind) -> Result<()> {
    let numbers = operator.input(1)?.cast(DType::I64).max(-1);
    let count = operator.integer(2)?;
    operator.give(
        0,
        segments(operator, kind, count + 1, numbers)?.slice(0, 0, count),
    )
}

fn segments<'a>(
    operator: &Operator<'a>,
    kind: BinaryKind,
    count: Expr<'a>,
    numbers: Expr<'a>,
) -> Result<Expr<'a>> {
    let x = operator.input_like_output(0)?;
    let dtype = x.dtype();
    ensure!(
        matches!(dtype, DType::F32 | DType::I32),
        "expected float32 or int32, found {dtype}"
    );
    // As an int32, the largest float saturates.
    let identity = match kind {
        BinaryKind::Mul => 1.0,
        BinaryKind::Max => f32::MIN,
        BinaryKind::Min => f32::MAX,
        _ => 0.0,
    };
    let start = x.filled(
        identity.into(),
        (count, x.dims(operator.rank(1)? as i64, END)),
    );
    Ok(start.scatter(numbers, x, Some(kind)))
}

/// Where the elements that are not zero lie.
pub(super) fn coordinates(operator: &Operator<'_>) -> Result<()> {
    let x = operator.input(0)?;
    operator.give(0, operators::non_zero(x).transpose([1, 0]))
}
