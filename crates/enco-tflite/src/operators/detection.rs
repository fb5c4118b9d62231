//! Picking boxes. The outputs have fixed sizes, with zeros after the last box.

use nncc_compose::{END, ensure, invalid, unsupported};
use nncc_core::op::{ReduceKind, Suppress};
use nncc_core::{DType, Op};

use crate::error::Result;
use crate::flexbuffer;
use crate::importer::Expr;
use crate::operator::Operator;

/// What the regular form keeps of each class, unless it is told.
const DETECTIONS_PER_CLASS: i64 = 100;

/// NON_MAX_SUPPRESSION_V4, and V5, which gives the scores too.
pub(super) fn suppress(operator: &Operator<'_>, with_scores: bool) -> Result<()> {
    if with_scores && operator.input(5)?.literal_number() != Some(0.0) {
        unsupported!("soft suppressions");
    }
    let boxes = operator.input(0)?.unsqueeze([0]);
    let scores = operator.input(1)?;
    let limit = operator.integer(2)?;
    let operands = [
        scores.unsqueeze([0, 1]),
        limit,
        operator.input(3)?,
        operator.input(4)?,
    ];
    let picked = boxes
        .apply_as(Op::Suppress(Suppress::default()), &operands, DType::I32)
        .flat();
    let is_box = picked.at_least(0);
    operator.give(0, padded(picked.max(0), &[limit]))?;
    if with_scores {
        operator.give(
            1,
            padded(scores.gather(0, picked).only_if(is_box, 0), &[limit]),
        )?;
    }
    operator.give(
        1 + usize::from(with_scores),
        is_box.cast(DType::I32).total(ReduceKind::Sum),
    )
}

/// The boxes that are reported, with a row for each.
struct Detections<'a> {
    /// The index of each among all boxes, or -1 for none.
    picked: Expr<'a>,
    /// The scores of the classes that are reported for each.
    scores: Expr<'a>,
    /// Those classes.
    labels: Expr<'a>,
}

/// The last stage of an SSD: `(offsets, scores, anchors) -> (boxes, classes, scores, count)`.
pub(super) fn post_process<'a>(operator: &Operator<'a>) -> Result<()> {
    let options = operator.custom_options()?;
    let optional = |key: &str| flexbuffer::number(options, key);
    let option = |key: &str| optional(key).ok_or_else(|| invalid!("the option {key} is missing"));
    let positive = |key: &str| -> Result<i64> {
        let value = option(key)?;
        ensure!(
            (1.0..=i32::MAX.into()).contains(&value),
            "the option {key}, {value}, is out of range"
        );
        Ok(value as i64)
    };
    let limit = positive("max_detections")?;
    let classes = positive("num_classes")?;
    let per_box = positive("max_classes_per_detection")?;
    let divisors = [
        option("y_scale")?,
        option("x_scale")?,
        option("h_scale")?,
        option("w_scale")?,
    ];
    let boxes = decode(
        operator.input(0)?,
        operator.input(2)?,
        divisors.map(|divisor| divisor as f32),
    );
    // A column before those of the classes is the background's.
    let scores = operator
        .input(1)?
        .squeeze([0])
        .slice(1, -classes, END)
        .transpose([1, 0]);
    let scores = scores.reshape((classes, boxes.dim(0))).real();

    let thresholds = [option("nms_iou_threshold")?, option("nms_score_threshold")?];
    let [overlap, threshold] = thresholds.map(|value| scores.same_type(value));
    let pick = |scores: Expr<'a>, limit: i64| {
        let operands = [
            scores.unsqueeze([0]),
            operator.composer.list(limit),
            overlap,
            threshold,
        ];
        let op = Op::Suppress(Suppress {
            inclusive: true,
            candidates: None,
        });
        boxes
            .unsqueeze([0])
            .apply_as(op, &operands, DType::I64)
            .squeeze([0])
    };
    // The regular form has one class for each box, and fills only the first `limit` places.
    let (
        Detections {
            picked,
            scores,
            labels,
        },
        room,
    ) = if optional("use_regular_nms").is_some_and(|flag| flag != 0.0) {
        let per_class = match optional("detections_per_class") {
            Some(_) => positive("detections_per_class")?,
            None => DETECTIONS_PER_CLASS,
        };
        (
            best_of_all_classes(scores, pick(scores, per_class), limit),
            [limit * per_box, 1],
        )
    } else {
        let picked = pick(scores.reduce(ReduceKind::Max, [0], true), limit);
        (
            best_classes(scores, picked.flat(), per_box.min(classes)),
            [limit, per_box],
        )
    };

    let [rows, columns] = room.map(|length| operator.composer.list([length]));
    let picked = picked.unsqueeze([1]);
    let is_box = picked.at_least(0);
    let corners = boxes.gather(0, picked).only_if(is_box.unsqueeze([2]), 0);
    let corners = corners.apply(Op::Tile, &[operator.composer.list((1, scores.dim(1), 1))]);
    operator.give(
        0,
        padded(corners, &[rows, columns, operator.composer.list([4])]).reshape([1, -1, 4]),
    )?;
    for (n, values) in [(1, labels.real()), (2, scores)] {
        operator.give(
            n,
            padded(values.only_if(is_box, 0), &[rows, columns]).reshape([1, -1]),
        )?;
    }
    operator.give(
        3,
        is_box.cast(DType::F32).total(ReduceKind::Sum).reshape([1]),
    )
}

/// The regular form: the best of the boxes that are `picked` within each class.
fn best_of_all_classes<'a>(scores: Expr<'a>, picked: Expr<'a>, limit: i64) -> Detections<'a> {
    let scores = scores
        .gather_elements(1, picked)
        .only_if(picked.at_least(0), f32::NEG_INFINITY)
        .flat();
    let [scores, places] = scores.top(scores.dim(0).min(limit), -1, true);
    let labels = places / picked.dim(1);
    Detections {
        picked: picked.flat().gather(0, places),
        scores: scores.unsqueeze([1]),
        labels: labels.unsqueeze([1]),
    }
}

/// The fast form: the best classes of the boxes that are `picked` by their best scores.
fn best_classes<'a>(scores: Expr<'a>, picked: Expr<'a>, per_box: i64) -> Detections<'a> {
    let [scores, labels] = scores
        .gather(1, picked)
        .transpose([1, 0])
        .top([per_box], -1, true);
    Detections {
        picked,
        scores,
        labels,
    }
}

/// The corners of each box, from its anchor's centre and size and its offsets from those.
fn decode<'a>(offsets: Expr<'a>, anchors: Expr<'a>, divisors: [f32; 4]) -> Expr<'a> {
    // With a row for each coordinate, the arithmetic runs over long vectors.
    let rows = |x: Expr<'a>| x.slice(1, 0, 4).transpose([1, 0]).real();
    let halves = |x: Expr<'a>| [x.slice(0, 0, 2), x.slice(0, 2, 4)];
    let divisors = offsets.composer.vector(&divisors).unsqueeze([1]);
    let [shift, growth] = halves(rows(offsets.squeeze([0])) / divisors);
    let [centre, size] = halves(rows(anchors));
    let centre = shift * size + centre;
    let reach = growth.exp() * (size * 0.5);
    (centre - reach)
        .concat(0, &[centre + reach])
        .transpose([1, 0])
}

/// `x` followed by zeros, up to these lengths.
fn padded<'a>(x: Expr<'a>, lengths: &[Expr<'a>]) -> Expr<'a> {
    let none = x.composer.list(0);
    let pairs = lengths
        .iter()
        .zip(x.lengths(lengths.len()))
        .flat_map(|(&wanted, own)| [none, wanted - own]);
    x.zero_padded(&pairs.collect::<Vec<_>>()[..])
}
