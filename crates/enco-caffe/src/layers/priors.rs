//! SSD's default boxes. They follow from shapes alone, so they fold into a constant once those are known.

use nncc_core::op::{BinaryKind, Clamp, Unary};
use nncc_core::{Op, Tensor};

use crate::error::{Result, ensure};
use crate::node::{Blob, Node};
use crate::text::Message;

/// The most sizes, and the most aspect ratios, that a layer may list.
const MAX_LISTED: usize = 64;

/// `[1, 2, 4 * boxes]`: the corners of each cell's boxes as fractions of the image, and their variances.
pub(super) fn boxes(node: &Node<'_>) -> Result<Vec<Blob>> {
    let ([map, image], options) = (node.take()?, node.options);
    ensure!(map.rank == 4 && image.rank == 4, "expected a feature map and an image, both of rank 4");
    let offset = node.scalar(options.or("offset", 0.5f32)?)?;
    let side = |axis: usize, suffix: &str, mask: [f32; 4]| -> Result<[Blob; 2]> {
        let given = |stem: &str, both: &str| options.or(&format!("{stem}_{suffix}"), options.or(both, 0f32)?);
        let cells = node.lengths(map, axis..axis + 1)?;
        let pixels = match given("img", "img_size")? {
            0.0 => node.float(node.lengths(image, axis..axis + 1)?)?,
            pixels => node.scalar(pixels)?,
        };
        let step = match given("step", "step")? {
            0.0 => node.binary(BinaryKind::Div, pixels, node.float(cells)?)?,
            step => node.scalar(step)?,
        };
        let centres = node.binary(
            BinaryKind::Mul,
            node.binary(BinaryKind::Add, node.float(node.count_to(cells)?)?, offset)?,
            step,
        )?;
        let mask = node.constant(Tensor::vector(&mask)?);
        Ok([
            node.binary(BinaryKind::Mul, node.extended(centres, 6 - axis)?, mask)?,
            node.binary(BinaryKind::Mul, pixels, mask)?,
        ])
    };
    let ([rows, height], [columns, width]) =
        (side(2, "h", [0.0, 1.0, 0.0, 1.0])?, side(3, "w", [1.0, 0.0, 1.0, 0.0])?);
    let reaches = reaches(options)?;
    let reaches = node.constant(Tensor::from_slice([reaches.len(), 4], reaches.as_flattened())?);
    let corners = node.binary(BinaryKind::Add, node.binary(BinaryKind::Add, rows, columns)?, reaches)?;
    let mut corners = node.binary(BinaryKind::Div, corners, node.binary(BinaryKind::Add, height, width)?)?;
    if options.or("clip", false)? {
        corners = node.unary(Unary::Clamp(Clamp { min: 0.0, max: 1.0 }), corners)?;
    }
    let mut variances = options.all::<f32>("variance")?;
    ensure!([0, 1, 4].contains(&variances.len()), "expected 1 or 4 variances, found {}", variances.len());
    variances.resize(variances.len().max(1), 0.1);
    let variances = node.ranked(
        Op::Broadcast,
        &[node.constant(Tensor::vector(&variances)?), node.lengths(corners, 0..4)?],
        4,
    )?;
    Ok(vec![node.reshape(node.eval(Op::Concat(0), &[corners, variances])?, &[1, 2, -1])?])
}

/// The corners of each of a cell's boxes, in pixels from its centre.
fn reaches(options: &Message) -> Result<Vec<[f32; 4]>> {
    let [least, greatest, listed] =
        ["min_size", "max_size", "aspect_ratio"].map(|name| options.all::<f32>(name));
    let (least, greatest, listed, flip) = (least?, greatest?, listed?, options.or("flip", true)?);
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
        if ratios.iter().all(|known: &f32| (ratio - known).abs() >= 1e-6) {
            ratios.extend([ratio].into_iter().chain(flip.then(|| ratio.recip())));
        }
    }
    let mut sizes = Vec::new();
    for (n, &size) in least.iter().enumerate() {
        sizes.push([size; 2]);
        sizes.extend(greatest.get(n).map(|greatest| [(size * greatest).sqrt(); 2]));
        sizes.extend(ratios[1..].iter().map(|ratio| [size * ratio.sqrt(), size / ratio.sqrt()]));
    }
    Ok(sizes
        .into_iter()
        .map(|[width, height]| [-width, -height, width, height].map(|length| length / 2.0))
        .collect())
}
