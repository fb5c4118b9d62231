//! Picking boxes. The outputs have fixed sizes, with zeros after the last box.

use coco_ir::ObjectId;
use nncc_core::op::BinaryKind::{Add, Div, LessEqual, Max, Min, Mul, Sub};
use nncc_core::op::{Indexing, PadMode, Reduce, ReduceKind, Suppress, TopK, Unary};
use nncc_core::{DType, Op};

use crate::error::{Result, ensure, unsupported};
use crate::integer::{FAR, Int};
use crate::node::Node;
use crate::{Error, flexbuffer};

const ONE: Int = Int::Known(1);
const REST: Int = Int::Known(-1);

/// NON_MAX_SUPPRESSION_V4, and V5, which gives the scores too.
pub(super) fn suppress(node: &Node, with_scores: bool) -> Result<()> {
    if with_scores && node.value(node.input(5)?).is_none_or(|sigma| sigma.numbers() != [0.0]) {
        unsupported!("soft suppressions");
    }
    let (scores, limit) = (node.input(1)?, node.integer(2)?);
    let (boxes, rows) = (node.unsqueeze(node.input(0)?, &[0])?, node.unsqueeze(scores, &[0, 1])?);
    let inputs = [boxes, rows, node.vector(&[limit])?, node.input(3)?, node.input(4)?];
    let picked =
        node.reshape(node.apply_as(Op::Suppress(Suppress::default()), &inputs, DType::I32)?, &[REST])?;
    let is_box = node.binary(node.constant(0i32)?, LessEqual, picked)?;
    node.give(0, padded(node, node.binary(picked, Max, node.constant(0i32)?)?, &[limit])?)?;
    if with_scores {
        let scores = node.select(is_box, node.gather(scores, 0, picked)?, node.constant(0f32)?)?;
        node.give(1, padded(node, scores, &[limit])?)?;
    }
    node.give(1 + usize::from(with_scores), count(node, is_box, DType::I32)?)
}

/// The last stage of an SSD: `(offsets, scores, anchors) -> (boxes, classes, scores, count)`.
///
/// The fast form suppresses by each box's best score, and then reports its best classes. The regular form
/// suppresses within each class, and reports the best of all that remain.
pub(super) fn post_process(node: &Node) -> Result<()> {
    let options = node.custom_options()?;
    let option = |key: &str| {
        flexbuffer::number(options, key).ok_or_else(|| Error::invalid(format!("the option {key} is missing")))
    };
    let positive = |key: &str| {
        let value = option(key)?;
        ensure!((1.0..FAR as f64).contains(&value), "the option {key}, {value}, is out of range");
        Ok(value as i64)
    };
    let (limit, classes, per_box) =
        (positive("max_detections")?, positive("num_classes")?, positive("max_classes_per_detection")?);
    let divisors = [option("y_scale")?, option("x_scale")?, option("h_scale")?, option("w_scale")?];
    let boxes = decode(node, divisors.map(|divisor| divisor as f32))?;
    // A column before those of the classes is the background's.
    let scores =
        node.transpose(node.slice(node.squeeze(node.input(1)?, &[0])?, 1, -classes, FAR)?, &[1, 0])?;
    let scores = node.real(node.reshape(scores, &[classes.into(), node.length(boxes, 0)?])?)?;

    let thresholds = [option("nms_iou_threshold")?, option("nms_score_threshold")?];
    let pick = |scores, limit: i64| {
        let [overlap, threshold] = thresholds.map(|value| node.constant(value as f32));
        let inputs = [
            node.unsqueeze(boxes, &[0])?,
            node.unsqueeze(scores, &[0])?,
            node.constant(limit)?,
            overlap?,
            threshold?,
        ];
        let op = Op::Suppress(Suppress { inclusive: true, candidates: None });
        node.squeeze(node.apply_as(op, &inputs, DType::I64)?, &[0])
    };
    let best = |x, k| {
        let op = Op::TopK(TopK { axis: -1, greatest: true });
        node.apply_all(op, &[x, node.vector(&[k])?], [DType::F32.into(), DType::I64.into()])
    };
    let is_box = |picked| node.binary(node.constant(0i64)?, LessEqual, picked);
    // Each has a row for each box that is reported. The regular form fills only the first `limit` places.
    let (picked, [scores, labels], room) = if option("use_regular_nms").is_ok_and(|flag| flag != 0.0) {
        let per_class =
            if option("detections_per_class").is_ok() { positive("detections_per_class")? } else { 100 };
        let picked = pick(scores, per_class)?;
        let scores = node.apply(Op::Gather(Indexing::Elements(1)), &[scores, picked])?;
        let scores =
            node.reshape(node.select(is_box(picked)?, scores, node.constant(f32::NEG_INFINITY)?)?, &[REST])?;
        let [scores, places] = best(scores, node.calculate(node.length(scores, 0)?, Min, limit)?)?;
        let labels = node.binary(places, Div, node.vector(&[node.length(picked, 1)?])?)?;
        let picked = node.gather(node.reshape(picked, &[REST])?, 0, places)?;
        (picked, [node.unsqueeze(scores, &[1])?, node.unsqueeze(labels, &[1])?], [limit * per_box, 1])
    } else {
        let picked = node.reshape(pick(node.reduce(ReduceKind::Max, scores, 0, true)?, limit)?, &[REST])?;
        let scores = node.transpose(node.gather(scores, 1, picked)?, &[1, 0])?;
        (picked, best(scores, per_box.min(classes).into())?, [limit, per_box])
    };

    let (picked, room) = (node.unsqueeze(picked, &[1])?, room.map(Int::Known));
    let (is_box, zero) = (is_box(picked)?, node.constant(0f32)?);
    let corners = node.select(node.unsqueeze(is_box, &[2])?, node.gather(boxes, 0, picked)?, zero)?;
    let corners = node.apply(Op::Tile, &[corners, node.vector(&[ONE, node.length(scores, 1)?, ONE])?])?;
    let corners = padded(node, corners, &[room[0], room[1], 4.into()])?;
    node.give(0, node.reshape(corners, &[ONE, REST, 4.into()])?)?;
    for (n, values) in [(1, node.real(labels)?), (2, scores)] {
        node.give(n, node.reshape(padded(node, node.select(is_box, values, zero)?, &room)?, &[ONE, REST])?)?;
    }
    node.give(3, node.reshape(count(node, is_box, DType::F32)?, &[ONE])?)
}

/// The corners of each box, from its anchor's centre and size and its offsets from those.
fn decode(node: &Node, divisors: [f32; 4]) -> Result<ObjectId> {
    // With a row for each coordinate, the arithmetic runs over long vectors.
    let rows = |x| node.real(node.transpose(node.slice(x, 1, 0, 4)?, &[1, 0])?);
    let halves = |x| Ok::<_, Error>([node.slice(x, 0, 0, 2)?, node.slice(x, 0, 2, 4)?]);
    let divisors = node.unsqueeze(node.constants(&divisors)?, &[1])?;
    let [shift, growth] = halves(node.binary(rows(node.squeeze(node.input(0)?, &[0])?)?, Div, divisors)?)?;
    let [centre, size] = halves(rows(node.input(2)?)?)?;
    let centre = node.binary(node.binary(shift, Mul, size)?, Add, centre)?;
    let reach =
        node.binary(node.unary(Unary::Exp, growth)?, Mul, node.binary(size, Mul, node.constant(0.5f32)?)?)?;
    let corners = [node.binary(centre, Sub, reach)?, node.binary(centre, Add, reach)?];
    node.transpose(node.apply(Op::Concat(0), &corners)?, &[1, 0])
}

/// `x` followed by zeros, up to these lengths.
fn padded(node: &Node, x: ObjectId, lengths: &[Int]) -> Result<ObjectId> {
    let mut amounts = Vec::new();
    for (&wanted, length) in lengths.iter().zip(node.lengths(x, lengths.len())?) {
        amounts.extend([Int::Known(0), node.calculate(wanted, Sub, length)?]);
    }
    node.apply(Op::Pad(PadMode::Constant), &[x, node.vector(&amounts)?])
}

fn count(node: &Node, flags: ObjectId, dtype: DType) -> Result<ObjectId> {
    node.apply(Op::Reduce(Reduce { kind: ReduceKind::Sum, keep_dims: false }), &[node.cast(flags, dtype)?])
}
