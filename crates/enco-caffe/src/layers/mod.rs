//! The conversion of each type of layer.

mod detection;
mod elementwise;
mod movement;
mod normalize;
mod priors;
mod reduce;
mod windows;

use nncc_compose::{Result, ensure};
use nncc_core::op::{Clamp, Unary};

use crate::layer::{self, Expr, Layer};
use crate::text::Message;

/// The field that holds a layer's options, and what gives its tops.
pub(crate) type Conversion = (
    &'static str,
    for<'a> fn(&Layer<'a>) -> Result<Vec<Expr<'a>>>,
);

#[rustfmt::skip]
pub(crate) const TABLE: &[(&str, Conversion)] = &[
    ("AbsVal", ("", |layer| elementwise::unary(layer, Unary::Abs))),
    ("ArgMax", ("argmax_param", reduce::arg_max)),
    ("BNLL", ("", |layer| elementwise::unary(layer, Unary::Softplus))),
    ("BatchNorm", ("batch_norm_param", normalize::batch)),
    ("BatchReindex", ("", movement::reindex)),
    ("Bias", ("bias_param", elementwise::bias)),
    ("Clip", ("clip_param", elementwise::clip)),
    ("Concat", ("concat_param", movement::concat)),
    ("Convolution", ("convolution_param", windows::convolution)),
    ("ConvolutionDepthwise", ("convolution_param", windows::convolution)),
    ("Crop", ("crop_param", movement::crop)),
    ("Deconvolution", ("convolution_param", windows::deconvolution)),
    ("DepthwiseConvolution", ("convolution_param", windows::convolution)),
    ("DetectionOutput", ("detection_output_param", detection::output)),
    ("Dropout", ("dropout_param", elementwise::dropout)),
    ("ELU", ("elu_param", |layer| elementwise::unary(layer, Unary::Elu { alpha: layer.options.or("alpha", 1.0)? }))),
    ("Eltwise", ("eltwise_param", elementwise::combine)),
    ("Embed", ("embed_param", movement::embed)),
    ("Exp", ("exp_param", elementwise::exp)),
    ("Flatten", ("flatten_param", movement::flatten)),
    ("InnerProduct", ("inner_product_param", windows::inner_product)),
    ("Input", ("input_param", input)),
    ("LRN", ("lrn_param", normalize::local_response)),
    ("Log", ("log_param", elementwise::log)),
    ("MVN", ("mvn_param", normalize::mean_variance)),
    ("Normalize", ("norm_param", normalize::length)),
    ("PReLU", ("prelu_param", elementwise::prelu)),
    ("Parameter", ("parameter_param", parameter)),
    ("Permute", ("permute_param", movement::permute)),
    ("Pooling", ("pooling_param", windows::pooling)),
    ("Power", ("power_param", elementwise::power)),
    ("PriorBox", ("prior_box_param", priors::boxes)),
    ("ReLU", ("relu_param", elementwise::relu)),
    ("ReLU6", ("relu6_param", |layer| elementwise::unary(layer, Unary::Clamp(Clamp::RELU6)))),
    ("Reduction", ("reduction_param", reduce::reduction)),
    ("Reshape", ("reshape_param", movement::reshape)),
    ("Scale", ("scale_param", elementwise::scale)),
    ("ShuffleChannel", ("shuffle_channel_param", movement::shuffle)),
    ("Sigmoid", ("sigmoid_param", |layer| elementwise::unary(layer, Unary::Sigmoid))),
    ("Silence", ("", |_| Ok(Vec::new()))),
    ("Slice", ("slice_param", movement::slice)),
    ("Softmax", ("softmax_param", reduce::softmax)),
    ("Split", ("", |layer| Ok(vec![layer.bottom()?; layer.tops.len()]))),
    ("Swish", ("swish_param", elementwise::swish)),
    ("TanH", ("tanh_param", |layer| elementwise::unary(layer, Unary::Tanh))),
    ("Threshold", ("threshold_param", elementwise::threshold)),
    ("Tile", ("tile_param", movement::tile)),
];

/// Takes the older layout's spelling too, as in `INNER_PRODUCT`.
pub(crate) fn find(kind: &str) -> Option<Conversion> {
    let kind = kind.replace('_', "");
    TABLE
        .iter()
        .find(|(name, _)| name.eq_ignore_ascii_case(&kind))
        .map(|&(_, conversion)| conversion)
}

/// The values of a repeated field of shapes.
pub(crate) fn shapes(message: &Message, name: &str) -> Result<Vec<Vec<usize>>> {
    let lengths = |shape: &Message| {
        shape
            .all("dim")
            .and_then(|dims| shape.check_all_read(|_| false).map(|()| dims))
    };
    message.all(name)?.into_iter().map(lengths).collect()
}

fn input<'a>(layer: &Layer<'a>) -> Result<Vec<Expr<'a>>> {
    let [] = layer.take()?;
    let shapes = shapes(layer.options, "shape")?;
    let count = layer.tops.len();
    ensure!(
        [0, 1, count].contains(&shapes.len()),
        "{} shapes do not suit {count} tops",
        shapes.len()
    );
    let declare = |(n, name): (usize, &&str)| {
        layer::input(layer.composer, name, shapes.get(n).or(shapes.first()))
    };
    layer.tops.iter().enumerate().map(declare).collect()
}

fn parameter<'a>(layer: &Layer<'a>) -> Result<Vec<Expr<'a>>> {
    let dims: Vec<_> = shapes(layer.options, "shape")?
        .concat()
        .into_iter()
        .map(Some)
        .collect();
    Ok(vec![layer.shaped_weight(0, &dims)?])
}
