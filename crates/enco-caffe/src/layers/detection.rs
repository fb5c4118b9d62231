//! SSD's detections, in an output whose shape does not depend on how many there are.

use nncc_compose::{Result, ensure};
use nncc_core::op::{Clamp, Indexing, PadMode, Suppress, Unary};
use nncc_core::{DType, Op};

use crate::layer::{Expr, Layer, extended};
use crate::text::Message;

/// The image, the class, the score and the four coordinates of the box.
const ROW: i64 = 7;
/// The score of a row that stands for no box.
const NOTHING: f32 = f32::NEG_INFINITY;

/// `[1, 1, images * keep_top_k, ROW]`. The rows are sorted by image and then by score, as in
/// OpenCV, and rows of zeros follow.
pub(super) fn output<'a>(layer: &Layer<'a>) -> Result<Vec<Expr<'a>>> {
    let [offsets, scores, priors] = layer.take()?;
    let Layer {
        composer, options, ..
    } = *layer;
    let classes = options.required::<usize>("num_classes")? as i64;
    let sets = if options.or("share_location", true)? {
        1
    } else {
        classes
    };
    ensure!(classes > 0, "num_classes is 0");
    ensure!(
        options.or("normalized_bbox", true)?,
        "boxes in pixels are not supported"
    );
    let kept = Some(options.or("keep_top_k", -1i64)?).filter(|&kept| kept >= 0);

    let labels = composer.range(classes).unsqueeze(1);
    let is_foreground = labels.differs(options.or("background_label_id", 0i64)?);
    let scores = scores
        .regroup([0, -1, classes])
        .transpose([0, 2, 1])
        .only_if(is_foreground, NOTHING);

    // With a box for each class, each class is an image of its own.
    let boxes = decode(options, offsets.regroup([0, -1, sets, 4]), priors)?.transpose([0, 2, 1, 3]);
    let boxes = boxes.reshape((-1, scores.dim(2), 4));
    let grouped = scores.reshape((-1, classes / sets, scores.dim(2)));
    let survivors = suppress(options, boxes, grouped, kept)?;
    let boxes = boxes.apply(
        Op::Gather(Indexing::Slices { axis: 1, batch: 1 }),
        &[survivors],
    );
    let best = grouped
        .gather_elements(2, survivors)
        .only_if(survivors.greater(-1), NOTHING);

    // The columns are `[images, classes, survivors, width]`.
    let column = |x: Expr<'a>, width: i64| x.reshape((scores.dims(0, 2), -1, width));
    let best = column(best, 1);
    let spread =
        |indices: Expr<'a>, rank| extended(indices.cast(DType::F32), rank).broadcast(best.shape());
    let images = spread(composer.range(scores.dim(0)), 4);
    let rows = images.concat(3, &[spread(labels, 3), best, column(boxes, 4)]);
    Ok(vec![keep_best(
        rows.regroup([0, -1, ROW]),
        best.regroup([0, -1]),
        kept,
    )])
}

/// The corners of the boxes, from `[images, priors, sets, 4]` offsets.
fn decode<'a>(options: &Message, mut offsets: Expr<'a>, priors: Expr<'a>) -> Result<Expr<'a>> {
    let [priors, variances] = priors.slice(0, 0, 1).reshape([2, -1, 1, 4]).parts(0);
    if !options.or("variance_encoded_in_target", false)? {
        offsets = offsets * variances;
    }
    let [low, high] = priors.parts(3);
    let [first, second] = offsets.parts(3);
    let size = high - low;
    let corners = match options.choice("code_type", 1, &["CORNER", "CENTER_SIZE", "CORNER_SIZE"])? {
        Some("CENTER_SIZE") => {
            let centre = (low + high) * 0.5 + first * size;
            let reach = second.exp() * (size * 0.5);
            (centre - reach).concat(3, &[centre + reach])
        }
        Some("CORNER_SIZE") => (low + first * size).concat(3, &[high + second * size]),
        _ => priors + offsets,
    };
    let clip = Unary::Clamp(Clamp { min: 0.0, max: 1.0 });
    Ok(corners.activated(options.or("clip", false)?.then_some(clip)))
}

fn suppress<'a>(
    options: &Message,
    boxes: Expr<'a>,
    scores: Expr<'a>,
    kept: Option<i64>,
) -> Result<Expr<'a>> {
    let absent = Message::empty(options.line());
    let suppression = options.or("nms_param", &absent)?;
    let overlap = suppression.or("nms_threshold", 0.3f32)?;
    let most = suppression.or("top_k", -1i64)?;
    ensure!(
        suppression.or("eta", 1f32)? == 1.0,
        "an eta other than 1 is not supported"
    );
    suppression.check_all_read(|_| false)?;
    let limit = kept
        .into_iter()
        .chain((most >= 0).then_some(most))
        .min()
        .unwrap_or(i64::MAX);
    let threshold = options.or("confidence_threshold", f32::MIN)?;
    let inputs = [
        scores,
        boxes.composer.list(limit),
        scores.same_type(overlap),
        scores.same_type(threshold),
    ];
    let op = Op::Suppress(Suppress {
        inclusive: false,
        candidates: most.try_into().ok(),
    });
    Ok(boxes.apply_as(op, &inputs, DType::I64))
}

/// The best of each image's rows.
fn keep_best<'a>(rows: Expr<'a>, scores: Expr<'a>, kept: Option<i64>) -> Expr<'a> {
    let composer = rows.composer;
    // The padding makes sure that there are enough to choose from, and that the last row is one of
    // zeros.
    let spare = kept.unwrap_or(0).max(1);
    let kept = kept.map_or_else(|| scores.dim(1), |kept| composer.list(kept));
    let rows = rows.zero_padded([0, 0, 0, spare, 0, 0]).reshape([-1, ROW]);
    let scores = scores.apply(
        Op::Pad(PadMode::Constant),
        &[composer.list([0, 0, 0, spare]), scores.same_type(NOTHING)],
    );
    let [best, places] = scores.top(kept, 1, true);

    let found = best.greater(NOTHING);
    let places = places + composer.range(scores.dim(0)).unsqueeze(1) * scores.dim(1);
    let places = places.only_if(found, rows.dim(0) - 1).flat();
    // Ties keep their order, so this only moves the rows of zeros to the end.
    let [_, order] = found.cast(DType::F32).flat().top(places.dim(0), 0, true);
    rows.gather(0, places.gather(0, order))
        .reshape([1, 1, -1, ROW])
}
