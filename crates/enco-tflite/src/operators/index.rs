//! Operators that read or write by index.

use coco_ir::ObjectId;
use nncc_core::op::{BinaryKind, Indexing, Reduce, ReduceKind, Scatter, TopK};
use nncc_core::{DType, Op};

use crate::error::{Result, ensure, unsupported};
use crate::integer::Int;
use crate::node::Node;
use crate::schema::GatherOptionsRef;

const ROWS: Indexing = Indexing::Slices { axis: 0, batch: 0 };
const COORDINATES: Indexing = Indexing::Coordinates { batch: 0 };

pub(super) fn gather(node: &Node) -> Result<()> {
    let options: GatherOptionsRef = node.options()?;
    let batch = match options.batch_dims()? {
        batch @ 0.. => batch as usize,
        // A count that is too negative comes out too large.
        batch => node.rank(1)?.wrapping_add_signed(batch as isize),
    };
    let indexing = Indexing::Slices { axis: options.axis()?.into(), batch };
    node.finish(Op::Gather(indexing), &[node.input_as_output(0)?, node.input(1)?])
}

/// A quantised table may be read as floats, and only the rows that are picked are converted.
pub(super) fn embedding_lookup(node: &Node) -> Result<()> {
    let (rows, table) = (node.input(0)?, node.input(1)?);
    let element = node.element(table);
    let (Some(quant), DType::F32) = (&element.quant, node.output_element()?.dtype) else {
        return node.finish(Op::Gather(ROWS), &[node.input_as_output(1)?, rows]);
    };
    if quant.axis().is_some_and(|axis| axis != 0) || quant.zero_points().iter().any(|&zero| zero != 0) {
        unsupported!("tables with zero points, or with scales for other than rows,");
    }
    let mut picked = node.gather(node.relabel(table, element.dtype)?, 0, rows)?;
    if element.dtype == DType::U8 {
        picked = node.apply_as(Op::Bitcast, &[picked], DType::I8)?;
    }
    let mut scales = node.constants(quant.scales())?;
    if quant.axis().is_some() {
        let trailing: Vec<_> = (1..node.rank(1)? as i64).map(|n| -n).collect();
        scales = node.unsqueeze(node.gather(scales, 0, rows)?, &trailing)?;
    }
    node.finish(Op::Binary(BinaryKind::Mul.into()), &[node.real(picked)?, scales])
}

/// Sums updates into zeros.
pub(super) fn scatter(node: &Node) -> Result<()> {
    let element = node.output_element()?;
    let combine = Some(if element.dtype == DType::Bool { BinaryKind::Or } else { BinaryKind::Add });
    let zeros = node.apply(Op::Broadcast, &[node.zero(element.dtype.into())?, node.input(2)?])?;
    let inputs = [zeros, node.input(0)?, node.relabel(node.input(1)?, element.dtype)?];
    node.give(0, node.apply(Op::Scatter(Scatter { indexing: COORDINATES, combine }), &inputs)?)
}

pub(super) fn sparse_to_dense(node: &Node) -> Result<()> {
    let indices = node.reshape(node.input(0)?, &[Int::Known(-1), node.length(node.input(1)?, 0)?])?;
    let values =
        node.apply(Op::Broadcast, &[node.input_as_output(2)?, node.vector(&[node.length(indices, 0)?])?])?;
    let background = node.apply(Op::Broadcast, &[node.input_as_output(3)?, node.input(1)?])?;
    node.finish(Op::Scatter(Scatter { indexing: COORDINATES, combine: None }), &[background, indices, values])
}

/// The segments' numbers are sorted, and the last tells how many there are.
pub(super) fn segment_sum(node: &Node) -> Result<()> {
    let last = node.reduce(ReduceKind::Max, node.cast(node.input(1)?, DType::I64)?, 0, true)?;
    node.give(
        0,
        segments(
            node,
            BinaryKind::Add,
            node.calculate(Int::Computed(last), BinaryKind::Add, 1)?,
            node.input(1)?,
        )?,
    )
}

/// Rows with a negative number go to one more segment, which is dropped.
pub(super) fn unsorted_segments(node: &Node, kind: BinaryKind) -> Result<()> {
    let numbers =
        node.binary(node.cast(node.input(1)?, DType::I64)?, BinaryKind::Max, node.constant(-1i64)?)?;
    let count = node.integer(2)?;
    let all = segments(node, kind, node.calculate(count, BinaryKind::Add, 1)?, numbers)?;
    node.give(0, node.slice(all, 0, 0, count)?)
}

fn segments(node: &Node, kind: BinaryKind, count: Int, numbers: ObjectId) -> Result<ObjectId> {
    let (x, dtype) = (node.input_like_output(0)?, node.output_element()?.dtype);
    ensure!(matches!(dtype, DType::F32 | DType::I32), "expected float32 or int32, found {dtype}");
    let (float, integer) = match kind {
        BinaryKind::Mul => (1.0, 1),
        BinaryKind::Max => (f32::MIN, i32::MIN),
        BinaryKind::Min => (f32::MAX, i32::MAX),
        _ => (0.0, 0),
    };
    let start = if dtype == DType::F32 { node.constant(float)? } else { node.constant(integer)? };
    let lengths = node.lengths(x, node.rank(0)?)?;
    let lengths = [&[count], lengths.get(node.rank(1)?..).unwrap_or_default()].concat();
    let start = node.apply(Op::Broadcast, &[start, node.vector(&lengths)?])?;
    node.apply(
        Op::Scatter(Scatter { indexing: COORDINATES, combine: Some(kind) }),
        &[start, node.unsqueeze(numbers, &[-1])?, x],
    )
}

/// Where the elements that are not zero lie. Ranking keeps their order.
pub(super) fn coordinates(node: &Node) -> Result<()> {
    let x = node.input(0)?;
    let lengths = node.lengths(x, node.rank(0)?)?;
    let flags = node.reshape(node.cast(node.cast(x, DType::Bool)?, DType::I32)?, &[Int::Known(-1)])?;
    let count = node.apply(Op::Reduce(Reduce { kind: ReduceKind::Sum, keep_dims: false }), &[flags])?;
    let top = Op::TopK(TopK { axis: 0, greatest: true });
    let [_, positions] = node.apply_all(top, &[flags, count], [DType::I32.into(), DType::I64.into()])?;
    let strides =
        (0..lengths.len()).map(|axis| node.product(&lengths[axis + 1..])).collect::<Result<Vec<_>>>()?;
    let rows = node.binary(node.unsqueeze(positions, &[1])?, BinaryKind::Div, node.vector(&strides)?)?;
    node.give(0, node.binary(rows, BinaryKind::Rem, node.vector(&lengths)?)?)
}
