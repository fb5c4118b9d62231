//! Operators that read a feature map between its elements, at places that are computed.

use nncc_compose::{END, Result, ensure, invalid};
use nncc_core::DType;
use nncc_core::op::ReduceKind;

use super::conv::filter_rank;
use super::window::{Taps, window};
use crate::expr::Expr;
use crate::node::Node;

/// An index along one axis, still as a float, and the weight of the element there.
type Tap<'a> = [Expr<'a>; 2];

/// The work grows exponentially with them.
const MAX_SPATIAL_AXES: i64 = 3;

fn linear(at: Expr<'_>) -> Vec<Tap<'_>> {
    let low = at.floor();
    let fraction = at - at.floor();
    vec![[low, at.same_type(1) - fraction], [low + 1, fraction]]
}

fn cubic(at: Expr<'_>) -> Vec<Tap<'_>> {
    const A: f64 = -0.75;
    let tap = |offset: i64| {
        let index = at.floor() + offset;
        let d = (at - index).abs();
        match offset {
            0 | 1 => [index, (d * (A + 2.0) - (A + 3.0)) * d * d + 1],
            _ => [index, (((d - 5) * d + 8) * d - 4) * A],
        }
    };
    (-1..3).map(tap).collect()
}

/// Takes the weight from a tap that lies outside.
fn zero_padded<'a>([index, weight]: Tap<'a>, length: Expr<'a>) -> Tap<'a> {
    [
        index,
        weight.only_if(index.at_least(0) & index.less(length), 0),
    ]
}

/// For each way to choose a tap along every spatial axis, the weighted channels there, along a new
/// last axis. `images` has the index in the batch. Taps outside read the edge.
fn corners<'a>(
    x: Expr<'a>,
    images: Expr<'a>,
    taps: &[Vec<Tap<'a>>],
) -> impl Iterator<Item = Expr<'a>> + use<'a> {
    let pixels = x.regroup([0, 0, -1]).transpose([0, 2, 1]).matrix(2);
    let mut corners = vec![[images, x.same_type(1)]];
    for (axis, taps) in (2..).zip(taps) {
        let length = x.dim(axis).scalar();
        let taps: Vec<_> = taps
            .iter()
            .map(|&[at, weight]| [at.cast(DType::I64).clamp(0, length - 1), weight])
            .collect();
        let extend = |&[place, weight]: &Tap<'a>| {
            taps.iter()
                .map(move |tap| [place * length + tap[0], weight * tap[1]])
        };
        corners = corners.iter().flat_map(extend).collect();
    }
    corners
        .into_iter()
        .map(move |[place, weight]| pixels.gather(0, place) * weight.unsqueeze(-1))
}

fn total<'a>(x: Expr<'a>, terms: impl Iterator<Item = Expr<'a>>) -> Expr<'a> {
    terms.reduce(|sum, term| sum + term).unwrap_or(x)
}

fn spatial_axes(rank: i64) -> Result<i64> {
    ensure!(
        (1..=MAX_SPATIAL_AXES).contains(&(rank - 2)),
        "expected 1 to {MAX_SPATIAL_AXES} spatial axes"
    );
    Ok(rank - 2)
}

pub(super) fn grid_sample<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    type Filter = fn(Expr<'_>) -> Vec<Tap<'_>>;
    let nearest: Filter = |at| vec![[at.round(), at.same_type(1)]];
    let filters: [(_, Filter); 5] = [
        ("linear", linear),
        ("bilinear", linear),
        ("cubic", cubic),
        ("bicubic", cubic),
        ("nearest", nearest),
    ];
    let [x, grid] = node.first()?;
    let filter = node.choice("mode", &filters)?;
    let aligned = node.get_or("align_corners", false)?;
    let padding = node.choice(
        "padding_mode",
        &[
            ("zeros", None),
            ("border", Some(false)),
            ("reflection", Some(true)),
        ],
    )?;
    let axes = spatial_axes(grid.known_rank().or(x.known_rank())?)?;
    let taps = (0..axes).map(|axis| {
        let unit = grid.like(x).gather(-1, axes - 1 - axis) + 1;
        let length = x.dim(axis + 2).like(x);
        let pad = |[index, weight]: Tap<'a>| match padding {
            None => zero_padded([index, weight], length),
            Some(false) => [index, weight],
            Some(true) => {
                // Without aligned corners the mirror lies half an element beyond the edge.
                let period = if aligned {
                    (length * 2 - 2).max(1)
                } else {
                    length * 2
                };
                [
                    (index % period).min(period - i64::from(!aligned) - index % period),
                    weight,
                ]
            }
        };
        filter(if aligned {
            unit / 2 * (length - 1)
        } else {
            (unit * length - 1) / 2
        })
        .into_iter()
        .map(pad)
        .collect()
    });
    let images = grid.positions(0).squeeze(-1);
    Ok(total(x, corners(x, images, &taps.collect::<Vec<_>>())).move_axis(-1, 1))
}

pub(super) fn affine_grid<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let [theta, size] = node.first()?;
    let aligned = node.get_or("align_corners", false)?;
    let rank = size
        .fixed_count()
        .ok_or_else(|| invalid!("the rank of the grid is not known"))?;
    let ones = theta.filled(1.0, size.slice(0, 2, END));
    let coordinate = |axis: i64| {
        let steps = ones.positions(axis).like(theta) * 2;
        let length = ones.dim(axis).like(theta);
        (if aligned {
            steps / (length - 1).max(1)
        } else {
            (steps + 1) / length
        } - 1)
            * ones
    };
    let coordinates: Vec<_> = (0..spatial_axes(rank as i64)?)
        .rev()
        .map(coordinate)
        .chain([ones])
        .collect();
    let points = coordinates[0].stack(-1, &coordinates[1..]).matrix(-1);
    Ok(points
        .project(theta, None)
        .reshape((theta.dim(0), ones.shape(), theta.dim(1))))
}

pub(super) fn deform_conv<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let [x, w, offsets] = node.first()?;
    let axes = spatial_axes(filter_rank(node, w)?)?;
    let output = offsets.dims(2, END);
    let regular = Taps::new(
        &window(node)?,
        axes as usize,
        [w.dims(2, END), x.dims(2, END), output],
    )?;
    // Each group of channels that shares its offsets counts as an image.
    let images = x.reshape((
        x.dim(0) * node.count("offset_group", Some(1))?,
        -1,
        x.dims(2, END),
    ));
    let offsets = offsets.reshape((images.dim(0), regular.places.dim(0), axes, -1));
    let taps = (0..)
        .zip(&regular.coordinates)
        .map(|(axis, coordinate): (i64, _)| {
            let taps = linear(offsets.gather(2, axis) + coordinate.like(x));
            taps.into_iter()
                .map(|tap| zero_padded(tap, x.dim(axis + 2).like(x)))
                .collect()
        });
    let samples = total(
        x,
        corners(
            images,
            offsets.positions(0).squeeze(-1),
            &taps.collect::<Vec<_>>(),
        ),
    );
    let samples = node.optional(4).map_or(samples, |mask| {
        samples * mask.reshape((samples.dims(0, 3), 1))
    });
    let groups = node.count("group", Some(1))?;
    let columns = samples
        .transpose([0, 3, 1, 2])
        .reshape((x.dim(0), groups, -1, samples.dim(2)));
    let y = w
        .reshape((groups, -1, columns.dim(2)))
        .matmul(columns)
        .regroup((0, -1, output));
    Ok(y.plus(node.optional(3).map(|bias| y.along(1, bias))))
}

/// Tensors here are `[region, bin row, bin column, sample row, sample column]`.
pub(super) fn roi_align<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let [x, regions, images] = node.first()?;
    let composer = node.composer;
    let shifts = [("half_pixel", true), ("output_half_pixel", false)];
    let shifted = node.opset() >= 16 && node.choice("coordinate_transformation_mode", &shifts)?;
    let edges = regions * node.get_or("spatial_scale", 1f32)? - if shifted { 0.5 } else { 0.0 };
    let ratio = node.get_or::<i64>("sampling_ratio", 0)?;
    let mut taps = Vec::new();
    let mut sampled = composer.boolean(true);
    for (axis, name) in [(0, "output_height"), (1, "output_width")] {
        let bins = node.count(name, Some(1))?;
        let length = x.dim(2 + axis).like(x);
        let [start, end] = [1, 3].map(|n| edges.gather(1, n - axis).unsqueeze([1, 2, 3, 4]));
        let step = if shifted {
            end - start
        } else {
            (end - start).max(1)
        } / bins;
        let samples = if ratio > 0 {
            x.same_type(ratio)
        } else {
            step.ceil()
        };
        let spread = |count: Expr<'a>, axis| start.along(axis, composer.range(count).like(x));
        let bin = spread(composer.list(bins), 1 + axis);
        let sample = spread(samples.total(ReduceKind::Max).max(1), 3 + axis);
        let at = start + bin * step + (sample + 0.5) * step / samples.max(1);
        let inside = at.at_least(-1) & at.at_most(length);
        taps.push(
            linear(at.clamp(0, length - 1))
                .into_iter()
                .map(|[at, weight]| [at, weight.only_if(inside, 0)])
                .collect(),
        );
        sampled = sampled & sample.less(samples);
    }
    let terms = corners(x, images.cast(DType::I64).unsqueeze([1, 2, 3, 4]), &taps);
    let sampled = sampled.unsqueeze(-1);
    let counts = sampled.like(x).sum([-3, -2]);
    let y = if node.choice("mode", &[("avg", false), ("max", true)])? {
        let peaks = terms
            .reduce(Expr::max)
            .unwrap_or(x)
            .only_if(sampled, f64::NEG_INFINITY);
        peaks
            .reduce(ReduceKind::Max, [3, 4], false)
            .only_if(counts.greater(0), 0)
    } else {
        total(x, terms).only_if(sampled, 0).sum([3, 4]) / counts.max(1)
    };
    Ok(y.transpose([0, 3, 1, 2]))
}
