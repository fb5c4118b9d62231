//! Convolutions, pools and inner products.

use coco_ir::Nchw;
use nncc_compose::{Result, ensure};
use nncc_core::Op;
use nncc_core::op::{Conv, ConvTranspose, FeatureLayout, MatMul, Padding, Pool, PoolKind, Window};

use super::movement::with_lengths;
use crate::layer::{Expr, Layer};

pub(super) fn convolution<'a>(layer: &Layer<'a>) -> Result<Vec<Expr<'a>>> {
    let Filtering {
        conv,
        kernel,
        outputs,
        ..
    } = Filtering::of(layer)?;
    let filter = layer.shaped_weight(0, &[&[Some(outputs), None], &kernel[..]].concat())?;
    let filter = match kernel.len() {
        2 => filter.viewed(|builder, filter| Ok(builder.filter(filter, Nchw))),
        _ => filter.move_axis(1, -1),
    };
    each_bottom(layer, &Op::Conv(conv), filter, outputs)
}

pub(super) fn deconvolution<'a>(layer: &Layer<'a>) -> Result<Vec<Expr<'a>>> {
    let Filtering {
        conv,
        kernel,
        outputs,
        groups,
    } = Filtering::of(layer)?;
    let stored = layer.shaped_weight(
        0,
        &[&[Some(groups), None, Some(outputs / groups)], &kernel[..]].concat(),
    )?;
    let turned = stored.move_axis(1, -1);
    let filter = turned.reshape((outputs as i64, turned.dims(2, -1), -1));
    each_bottom(
        layer,
        &Op::ConvTranspose(ConvTranspose {
            conv,
            extra: Vec::new(),
        }),
        filter,
        outputs,
    )
}

/// The options that both kinds of convolution have.
struct Filtering {
    conv: Conv,
    kernel: Vec<Option<usize>>,
    outputs: usize,
    groups: usize,
}

impl Filtering {
    fn of(layer: &Layer<'_>) -> Result<Self> {
        let Some(&x) = layer.bottoms.first() else {
            return Err(layer.options.error("expected a bottom"));
        };
        ensure!(layer.axis(x, 1)? == 1, "the channels must be axis 1");
        let outputs: usize = layer.options.required("num_output")?;
        let groups: usize = layer.options.or("group", 1)?;
        ensure!(
            groups > 0 && outputs.is_multiple_of(groups),
            "{outputs} outputs do not make {groups} groups"
        );
        let dilations = per_axis(layer, x, "dilation", "dilation", Some(1))?;
        let window = Window {
            dilations,
            ..window(layer, x)?
        };
        let kernel = per_axis(layer, x, "kernel_size", "kernel", None)?
            .into_iter()
            .map(Some)
            .collect();
        let conv = Conv {
            window,
            layout: FeatureLayout::ChannelsFirst,
            ..Conv::default()
        };
        Ok(Self {
            conv,
            kernel,
            outputs,
            groups,
        })
    }
}

/// A convolution applies its one filter to each of its bottoms.
fn each_bottom<'a>(
    layer: &Layer<'a>,
    op: &Op,
    filter: Expr<'a>,
    outputs: usize,
) -> Result<Vec<Expr<'a>>> {
    let weights: Vec<_> = [filter].into_iter().chain(layer.bias(outputs)?).collect();
    Ok(layer
        .bottoms
        .iter()
        .map(|x| x.apply(op.clone(), &weights))
        .collect())
}

pub(super) fn inner_product<'a>(layer: &Layer<'a>) -> Result<Vec<Expr<'a>>> {
    let x = layer.bottom()?;
    let outputs = layer.options.required("num_output")?;
    let rows = with_lengths(x, layer.axis(x, 1)?..x.known_rank()?, &[-1])?;
    let by_columns = layer.options.or("transpose", false)?;
    let weights = layer.shaped_weight(
        0,
        &if by_columns {
            [None, Some(outputs)]
        } else {
            [Some(outputs), None]
        },
    )?;
    let inputs: Vec<_> = [weights].into_iter().chain(layer.bias(outputs)?).collect();
    Ok(vec![rows.apply(
        Op::MatMul(MatMul {
            transpose_b: !by_columns,
            ..MatMul::default()
        }),
        &inputs,
    )])
}

pub(super) fn pooling<'a>(layer: &Layer<'a>) -> Result<Vec<Expr<'a>>> {
    let x = layer.bottom()?;
    let options = layer.options;
    let kind = match options.choice("pool", 0, &["MAX", "AVE"])? {
        Some("AVE") => PoolKind::PaddedAverage,
        _ => PoolKind::Max,
    };
    let floor = options.choice("round_mode", 0, &["CEIL", "FLOOR"])? == Some("FLOOR");
    let ceil = options.or("ceil_mode", true)? && !floor;
    let is_global = options.or("global_pooling", false)?;
    let size = if is_global {
        Vec::new()
    } else {
        per_axis(layer, x, "kernel_size", "kernel", None)?
    };
    let window = window(layer, x)?;
    let pool = Pool {
        kind,
        size,
        window,
        ceil,
        layout: FeatureLayout::ChannelsFirst,
        ..Pool::default()
    };
    Ok(vec![x.apply(Op::Pool(pool), &[])])
}

fn window(layer: &Layer<'_>, x: Expr<'_>) -> Result<Window> {
    let amounts = per_axis(layer, x, "pad", "pad", Some(0))?;
    let padding = match amounts.iter().all(|&amount| amount == 0) {
        true => Padding::Valid,
        false => Padding::Explicit(amounts.into_iter().map(|amount| [amount; 2]).collect()),
    };
    Ok(Window {
        strides: per_axis(layer, x, "stride", "stride", Some(1))?,
        padding,
        ..Window::default()
    })
}

/// An option that is given once, once for each spatial axis, or by height and width.
fn per_axis(
    layer: &Layer<'_>,
    x: Expr<'_>,
    name: &str,
    stem: &str,
    default: Option<usize>,
) -> Result<Vec<usize>> {
    let rank = x.known_rank()? as usize;
    ensure!(
        rank > 2,
        "expected a bottom with spatial axes, found one of rank {rank}"
    );
    let axes = rank - 2;
    let options = layer.options;
    let sides = [
        options.get(&format!("{stem}_h"))?,
        options.get(&format!("{stem}_w"))?,
    ];
    let values = match (&options.all(name)?[..], sides) {
        ([], [None, None]) => default.map(|value| vec![value; axes]),
        (&[value], [None, None]) => Some(vec![value; axes]),
        (values, [None, None]) => Some(values.to_vec()),
        ([], sides) => sides.into_iter().map(|side| side.or(default)).collect(),
        _ => None,
    };
    let wrong = || {
        options.error(format!(
            "expected {name} once or for each of {axes} axes, or else {stem}_h and {stem}_w"
        ))
    };
    values
        .filter(|values| values.len() == axes)
        .ok_or_else(wrong)
}
