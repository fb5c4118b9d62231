//! Resampling on a regular grid.

use nncc_compose::{Result, invalid};
use nncc_core::Op;
use nncc_core::op::{Coordinates, Interpolation, Resize, Sizing};

use crate::expr::Expr;
use crate::node::Node;

/// `Upsample`, and `Resize` before opset 11.
pub(super) fn upsample<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    use Interpolation::{FloorOrCeil, Linear};
    let interpolation = node.choice(
        "mode",
        &[
            ("nearest", FloorOrCeil),
            ("linear", Linear),
            ("bilinear", Linear),
        ],
    )?;
    let listed = node
        .get::<&[f32]>("scales")?
        .map(|scales| node.composer.vector(scales));
    let scales = listed.map_or_else(|| node.input(1), Ok)?;
    let resize = Resize {
        interpolation,
        sizing: Sizing::Scales,
        ..Resize::default()
    };
    Ok(node.input(0)?.apply(Op::Resize(resize), &[scales]))
}

pub(super) fn resize<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    if node.opset() < 11 {
        return upsample(node);
    }
    // In opset 11 an input that is not used is there, and empty.
    let given = |n: usize| {
        node.optional(n)
            .filter(|input| input.fixed_count() != Some(0))
    };
    let policies = [
        ("stretch", Sizing::Stretch),
        ("not_larger", Sizing::NotLarger),
        ("not_smaller", Sizing::NotSmaller),
    ];
    let policy = node.choice("keep_aspect_ratio_policy", &policies)?;
    let (sizes, sizing) = match (given(2), given(3)) {
        (_, Some(sizes)) => (sizes, policy),
        (Some(scales), None) => (scales, Sizing::Scales),
        (None, None) => return Err(invalid!("it has neither scales nor sizes")),
    };
    let resize = Resize {
        axes: node.get_or::<&[i64]>("axes", &[])?.to_vec(),
        interpolation: interpolation(node)?,
        coordinates: coordinates(node)?,
        sizing,
        exclude_outside: node.get_or("exclude_outside", false)?,
        antialias: node.get_or("antialias", false)?,
    };
    let region = given(1).filter(|_| matches!(resize.coordinates, Coordinates::Crop { .. }));
    Ok(node.input(0)?.apply(
        Op::Resize(resize),
        &[sizes].into_iter().chain(region).collect::<Vec<_>>(),
    ))
}

fn interpolation(node: &Node<'_>) -> Result<Interpolation> {
    use Interpolation::{Ceil, Cubic, Floor, Linear, NearestDown, NearestUp};
    let roundings = [
        ("round_prefer_floor", NearestDown),
        ("round_prefer_ceil", NearestUp),
        ("floor", Floor),
        ("ceil", Ceil),
    ];
    let nearest = node.choice("nearest_mode", &roundings)?;
    let cubic = Cubic(node.get_or("cubic_coeff_a", -0.75)?);
    node.choice(
        "mode",
        &[("nearest", nearest), ("linear", Linear), ("cubic", cubic)],
    )
}

fn coordinates(node: &Node<'_>) -> Result<Coordinates> {
    let rules = [
        ("half_pixel", Coordinates::HalfPixel),
        ("half_pixel_symmetric", Coordinates::HalfPixelSymmetric),
        ("pytorch_half_pixel", Coordinates::HalfPixelOrFirst),
        ("align_corners", Coordinates::AlignCorners),
        ("asymmetric", Coordinates::Asymmetric),
        ("tf_half_pixel_for_nn", Coordinates::HalfPixelUnshifted),
        (
            "tf_crop_and_resize",
            Coordinates::Crop {
                outside: node.get_or("extrapolation_value", 0.0)?,
            },
        ),
    ];
    node.choice("coordinate_transformation_mode", &rules)
}
