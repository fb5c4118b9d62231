//! SSD's detections, in an output whose shape does not depend on how many there are.

use nncc_core::op::BinaryKind::{Add, Equal, Less, Mul, Sub};
use nncc_core::op::{Clamp, Indexing, PadMode, Suppress, TopK, Unary};
use nncc_core::{DType, Op};

use crate::error::{Result, ensure};
use crate::node::{Blob, Node};
use crate::text::Message;

/// `[1, 1, images * keep_top_k, 7]`. Each row has the image, the class, the score and the box. They are sorted by
/// image and then by score, as in OpenCV, and rows of zeros follow.
pub(super) fn output(node: &Node<'_>) -> Result<Vec<Blob>> {
    let ([offsets, scores, priors], options) = (node.take()?, node.options);
    let classes = options.required::<usize>("num_classes")? as i64;
    let sets = if options.or("share_location", true)? { 1 } else { classes };
    ensure!(classes > 0, "num_classes is 0");
    ensure!(options.or("normalized_bbox", true)?, "boxes in pixels are not supported");
    let kept = Some(options.or("keep_top_k", -1i64)?).filter(|&kept| kept >= 0);

    let labels = node.reshape(node.count_to(node.scalar(classes)?)?, &[-1, 1])?;
    let is_background = node.binary(Equal, labels, node.scalar(options.or("background_label_id", 0i64)?)?)?;
    let scores = node.transpose(node.reshape(scores, &[0, -1, classes])?, [0, 2, 1])?;
    let scores = select(node, is_background, node.scalar(f32::NEG_INFINITY)?, scores)?;

    // With a box for each class, each class is an image of its own.
    let count = node.lengths(scores, 2..3)?;
    let boxes =
        node.transpose(decode(node, node.reshape(offsets, &[0, -1, sets, 4])?, priors)?, [0, 2, 1, 3])?;
    let boxes = node.reshape_to(boxes, &[node.list(&[-1])?, count, node.list(&[4])?], 3)?;
    let grouped = node.reshape_to(scores, &[node.list(&[-1, classes / sets])?, count], 3)?;
    let survivors = suppress(node, boxes, grouped, kept)?;
    let boxes = node.ranked(Op::Gather(Indexing::Slices { axis: 1, batch: 1 }), &[boxes, survivors], 4)?;
    let found = node.binary(Less, node.scalar(-1i64)?, survivors)?;
    let best = select(
        node,
        found,
        node.eval(Op::Gather(Indexing::Elements(2)), &[grouped, survivors])?,
        node.scalar(f32::NEG_INFINITY)?,
    )?;

    let lengths = [node.lengths(scores, 0..2)?, node.list(&[-1])?];
    let column = |x: Blob, width: i64| node.reshape_to(x, &[lengths[0], lengths[1], node.list(&[width])?], 4);
    let best = column(best, 1)?;
    let spread = |x: Blob, rank: usize| {
        node.ranked(Op::Broadcast, &[node.extended(node.float(x)?, rank)?, node.lengths(best, 0..4)?], 4)
    };
    let images = spread(node.count_to(node.lengths(scores, 0..1)?)?, 4)?;
    let rows = node.eval(Op::Concat(3), &[images, spread(labels, 3)?, best, column(boxes, 4)?])?;
    Ok(vec![keep_best(node, node.reshape(rows, &[0, -1, 7])?, node.reshape(best, &[0, -1])?, kept)?])
}

/// The corners of the boxes, from `[images, priors, sets, 4]` offsets.
fn decode(node: &Node<'_>, mut offsets: Blob, priors: Blob) -> Result<Blob> {
    let priors = node.reshape(node.slice(priors, 0, 0..1)?, &[2, -1, 1, 4])?;
    if !node.options.or("variance_encoded_in_target", false)? {
        offsets = node.binary(Mul, offsets, node.slice(priors, 0, 1..2)?)?;
    }
    let (priors, half) = (node.slice(priors, 0, 0..1)?, node.scalar(0.5f32)?);
    let halves = |x: Blob| Ok::<_, crate::Error>((node.slice(x, 3, 0..2)?, node.slice(x, 3, 2..4)?));
    let ((low, high), (first, second)) = (halves(priors)?, halves(offsets)?);
    let size = node.binary(Sub, high, low)?;
    let moved = |point: Blob, by: Blob| node.binary(Add, point, node.binary(Mul, by, size)?);
    let corners = match node.options.choice("code_type", 1, &["CORNER", "CENTER_SIZE", "CORNER_SIZE"])? {
        Some("CENTER_SIZE") => {
            let centre = moved(node.binary(Mul, node.binary(Add, low, high)?, half)?, first)?;
            let reach = node.binary(Mul, node.unary(Unary::Exp, second)?, node.binary(Mul, size, half)?)?;
            node.eval(Op::Concat(3), &[node.binary(Sub, centre, reach)?, node.binary(Add, centre, reach)?])?
        }
        Some("CORNER_SIZE") => node.eval(Op::Concat(3), &[moved(low, first)?, moved(high, second)?])?,
        _ => node.binary(Add, priors, offsets)?,
    };
    if node.options.or("clip", false)? {
        node.unary(Unary::Clamp(Clamp { min: 0.0, max: 1.0 }), corners)
    } else {
        Ok(corners)
    }
}

fn suppress(node: &Node<'_>, boxes: Blob, scores: Blob, kept: Option<i64>) -> Result<Blob> {
    let absent = Message::empty(node.options.line());
    let options = node.options.or("nms_param", &absent)?;
    let (overlap, most): (f32, i64) = (options.or("nms_threshold", 0.3)?, options.or("top_k", -1)?);
    ensure!(options.or("eta", 1f32)? == 1.0, "an eta other than 1 is not supported");
    options.check_all_read(|_| false)?;
    let limit = kept.into_iter().chain((most >= 0).then_some(most)).min().unwrap_or(i64::MAX);
    let threshold = node.options.or("confidence_threshold", f32::MIN)?;
    let inputs = [boxes, scores, node.scalar(limit)?, node.scalar(overlap)?, node.scalar(threshold)?];
    let op = Op::Suppress(Suppress { inclusive: false, candidates: most.try_into().ok() });
    Ok(node.apply(op, &inputs, 3, [DType::I64])?[0])
}

/// The best of each image's rows. A row that stands for nothing has a score of minus infinity.
fn keep_best(node: &Node<'_>, rows: Blob, scores: Blob, kept: Option<i64>) -> Result<Blob> {
    // The padding makes sure that there are enough to choose from, and that the last row is one of zeros.
    let (spare, nothing) = (kept.unwrap_or(0).max(1), node.scalar(f32::NEG_INFINITY)?);
    let kept = kept.map_or_else(|| node.lengths(scores, 1..2), |kept| node.scalar(kept))?;
    let rows = node.reshape(
        node.eval(Op::Pad(PadMode::Constant), &[rows, node.list(&[0, 0, 0, spare, 0, 0])?])?,
        &[-1, 7],
    )?;
    let scores = node.eval(Op::Pad(PadMode::Constant), &[scores, node.list(&[0, 0, 0, spare])?, nothing])?;
    let [best, places] =
        node.apply(Op::TopK(TopK { axis: 1, greatest: true }), &[scores, kept], 2, [DType::F32, DType::I64])?;

    let images = node.extended(node.count_to(node.lengths(scores, 0..1)?)?, 2)?;
    let places = node.binary(Add, places, node.binary(Mul, images, node.lengths(scores, 1..2)?)?)?;
    let last = node.binary(Sub, node.lengths(rows, 0..1)?, node.scalar(1i64)?)?;
    let found = node.binary(Less, nothing, best)?;
    let places = node.reshape(select(node, found, places, last)?, &[-1])?;
    // Ties keep their order, so this only moves the rows of zeros to the end.
    let flags = [node.reshape(node.float(found)?, &[-1])?, node.lengths(places, 0..1)?];
    let [_, order] =
        node.apply(Op::TopK(TopK { axis: 0, greatest: true }), &flags, 1, [DType::F32, DType::I64])?;
    let pick =
        |x: Blob, indices: Blob| node.eval(Op::Gather(Indexing::Slices { axis: 0, batch: 0 }), &[x, indices]);
    node.reshape(pick(rows, pick(places, order)?)?, &[1, 1, -1, 7])
}

fn select(node: &Node<'_>, condition: Blob, a: Blob, b: Blob) -> Result<Blob> {
    let dtype = node.builder.borrow().object(a.id).dtype();
    Ok(node.apply(Op::Select, &[condition, a, b], condition.rank.max(a.rank).max(b.rank), [dtype])?[0])
}
