//! SSD's default boxes. They follow from shapes alone, so they fold into a constant once those are
//! known.

use nncc_compose::{Result, ensure};
use nncc_core::op::{Clamp, Unary};
use nncc_core::{DType, Tensor};

use crate::layer::{Expr, Layer, extended};
use crate::text::Message;

/// The most sizes, and the most aspect ratios, that a layer may list.
const MAX_LISTED: usize = 64;
/// Aspect ratios that are closer count as one.
const RATIO_TOLERANCE: f32 = 1e-6;
const DEFAULT_VARIANCE: f32 = 0.1;

/// `[1, 2, 4 * boxes]`: the corners of each cell's boxes as fractions of the image, and their
/// variances.
pub(super) fn boxes<'a>(layer: &Layer<'a>) -> Result<Vec<Expr<'a>>> {
    let [map, image] = layer.take()?;
    let Layer {
        composer, options, ..
    } = *layer;
    ensure!(
        [map.rank(), image.rank()] == [Some(4); 2],
        "expected a feature map and an image, both of rank 4"
    );
    let offset = options.or("offset", 0.5f32)?;
    // The cells' centres and the image's length along one axis, at those of a box's four
    // coordinates that `mask` has.
    let side = |axis: i64, suffix: &str, mask: [f32; 4]| -> Result<_> {
        let given = |stem: &str, both: &str| {
            options.or(&format!("{stem}_{suffix}"), options.or(both, 0f32)?)
        };
        let cells = map.dim(axis);
        let pixels = match given("img", "img_size")? {
            0.0 => image.dim(axis).cast(DType::F32),
            pixels => image.same_type(pixels),
        };
        let step = match given("step", "step")? {
            0.0 => pixels / cells.cast(DType::F32),
            step => image.same_type(step),
        };
        let centres = (composer.range(cells).cast(DType::F32) + offset) * step;
        let mask = composer.vector(&mask);
        // The boxes are `[rows, columns, boxes, 4]`, so the map's spatial axes come two places
        // earlier there.
        Ok([extended(centres, 4 - (axis - 2)) * mask, pixels * mask])
    };
    let [rows, height] = side(2, "h", [0.0, 1.0, 0.0, 1.0])?;
    let [columns, width] = side(3, "w", [1.0, 0.0, 1.0, 0.0])?;
    let reaches = reaches(options)?;
    let reaches = composer.constant(Tensor::from_slice(
        [reaches.len(), 4],
        reaches.as_flattened(),
    ));
    let mut corners = (rows + columns + reaches) / (height + width);
    if options.or("clip", false)? {
        corners = corners.unary(Unary::Clamp(Clamp { min: 0.0, max: 1.0 }));
    }
    let mut variances = options.all::<f32>("variance")?;
    ensure!(
        [0, 1, 4].contains(&variances.len()),
        "expected 1 or 4 variances, found {}",
        variances.len()
    );
    variances.resize(variances.len().max(1), DEFAULT_VARIANCE);
    let variances = composer.vector(&variances).broadcast(corners.shape());
    Ok(vec![corners.concat(0, &[variances]).reshape([1, 2, -1])])
}

/// The corners of each of a cell's boxes, in pixels from its centre.
fn reaches(options: &Message) -> Result<Vec<[f32; 4]>> {
    let least = options.all::<f32>("min_size")?;
    let greatest = options.all::<f32>("max_size")?;
    let listed = options.all::<f32>("aspect_ratio")?;
    let flip = options.or("flip", true)?;
    ensure!(
        !least.is_empty() && [0, least.len()].contains(&greatest.len()),
        "expected min_size, and max_size for each or for none"
    );
    ensure!(
        least.len().max(listed.len()) <= MAX_LISTED,
        "it lists over the limit of {MAX_LISTED} sizes or ratios"
    );
    let mut ratios = vec![1.0];
    for ratio in listed {
        if ratios
            .iter()
            .all(|known: &f32| (ratio - known).abs() >= RATIO_TOLERANCE)
        {
            ratios.extend([ratio].into_iter().chain(flip.then(|| ratio.recip())));
        }
    }
    let mut sizes = Vec::new();
    for (n, &size) in least.iter().enumerate() {
        sizes.push([size; 2]);
        sizes.extend(
            greatest
                .get(n)
                .map(|greatest| [(size * greatest).sqrt(); 2]),
        );
        sizes.extend(
            ratios[1..]
                .iter()
                .map(|ratio| [size * ratio.sqrt(), size / ratio.sqrt()]),
        );
    }
    Ok(sizes
        .into_iter()
        .map(|[width, height]| [-width, -height, width, height].map(|length| length / 2.0))
        .collect())
}
