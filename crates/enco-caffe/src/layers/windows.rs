//! Convolutions, pools and inner products.

use nncc_core::Op;
use nncc_core::op::{Conv, ConvTranspose, FeatureLayout, MatMul, Padding, Pool, PoolKind, Window};

use crate::error::{Result, ensure};
use crate::node::{Blob, Node};

pub(super) fn convolution(node: &Node<'_>) -> Result<Vec<Blob>> {
    let Filtering { conv, kernel, outputs, .. } = Filtering::of(node)?;
    let filter = node.shaped_weight(0, &[&[Some(outputs), None], &kernel[..]].concat())?;
    let filter = match filter.rank {
        4 => node.filter(filter),
        rank => node.transpose(filter, [0].into_iter().chain(2..rank).chain([1]))?,
    };
    each_bottom(node, &Op::Conv(conv), filter, outputs)
}

pub(super) fn deconvolution(node: &Node<'_>) -> Result<Vec<Blob>> {
    let Filtering { conv, kernel, outputs, groups } = Filtering::of(node)?;
    let stored =
        node.shaped_weight(0, &[&[Some(groups), None, Some(outputs / groups)], &kernel[..]].concat())?;
    let turned = node.transpose(stored, [0].into_iter().chain(2..stored.rank).chain([1]))?;
    let lengths = [outputs].into_iter().chain(kernel.into_iter().flatten()).map(|length| length as i64);
    let filter = node.reshape(turned, &lengths.chain([-1]).collect::<Vec<_>>())?;
    each_bottom(node, &Op::ConvTranspose(ConvTranspose { conv, extra: Vec::new() }), filter, outputs)
}

/// The options that both kinds of convolution have.
struct Filtering {
    conv: Conv,
    kernel: Vec<Option<usize>>,
    outputs: usize,
    groups: usize,
}

impl Filtering {
    fn of(node: &Node<'_>) -> Result<Self> {
        let Some(&x) = node.bottoms.first() else { return Err(node.options.error("expected a bottom")) };
        ensure!(x.axis(node.options.or("axis", 1)?)? == 1, "the channels must be axis 1");
        let (outputs, groups): (usize, usize) =
            (node.options.required("num_output")?, node.options.or("group", 1)?);
        ensure!(
            groups > 0 && outputs.is_multiple_of(groups),
            "{outputs} outputs do not make {groups} groups"
        );
        let window =
            Window { dilations: per_axis(node, x, "dilation", "dilation", Some(1))?, ..window(node, x)? };
        let kernel = per_axis(node, x, "kernel_size", "kernel", None)?.into_iter().map(Some).collect();
        Ok(Self {
            conv: Conv { window, layout: FeatureLayout::ChannelsFirst, ..Conv::default() },
            kernel,
            outputs,
            groups,
        })
    }
}

/// A convolution applies its one filter to each of its bottoms.
fn each_bottom(node: &Node<'_>, op: &Op, filter: Blob, outputs: usize) -> Result<Vec<Blob>> {
    let weights: Vec<_> = [filter].into_iter().chain(bias(node, outputs)?).collect();
    let apply = |(n, &x): (usize, &Blob)| {
        node.top.set(n);
        node.eval(op.clone(), &[&[x], &weights[..]].concat())
    };
    node.bottoms.iter().enumerate().map(apply).collect()
}

/// The second learned blob, unless the layer has no bias.
pub(super) fn bias(node: &Node<'_>, outputs: usize) -> Result<Option<Blob>> {
    node.options.or("bias_term", true)?.then(|| node.shaped_weight(1, &[Some(outputs)])).transpose()
}

pub(super) fn inner_product(node: &Node<'_>) -> Result<Vec<Blob>> {
    let ([x], outputs) = (node.take()?, node.options.required("num_output")?);
    let (axis, by_columns) = (x.axis(node.options.or("axis", 1)?)?, node.options.or("transpose", false)?);
    let weights =
        node.shaped_weight(0, &if by_columns { [None, Some(outputs)] } else { [Some(outputs), None] })?;
    let rows = node.reshape(x, &[vec![0; axis], vec![-1]].concat())?;
    let inputs: Vec<_> = [rows, weights].into_iter().chain(bias(node, outputs)?).collect();
    Ok(vec![node.eval(Op::MatMul(MatMul { transpose_b: !by_columns, ..MatMul::default() }), &inputs)?])
}

pub(super) fn pooling(node: &Node<'_>) -> Result<Vec<Blob>> {
    let ([x], options) = (node.take()?, node.options);
    let kind = match options.choice("pool", 0, &["MAX", "AVE"])? {
        Some("AVE") => PoolKind::PaddedAverage,
        _ => PoolKind::Max,
    };
    let floor = options.choice("round_mode", 0, &["CEIL", "FLOOR"])? == Some("FLOOR");
    let ceil = options.or("ceil_mode", true)? && !floor;
    let size = if options.or("global_pooling", false)? {
        Vec::new()
    } else {
        per_axis(node, x, "kernel_size", "kernel", None)?
    };
    let pool = Pool {
        kind,
        size,
        window: window(node, x)?,
        ceil,
        layout: FeatureLayout::ChannelsFirst,
        ..Pool::default()
    };
    Ok(vec![node.eval(Op::Pool(pool), &[x])?])
}

fn window(node: &Node<'_>, x: Blob) -> Result<Window> {
    let amounts = per_axis(node, x, "pad", "pad", Some(0))?;
    let padding = match amounts.iter().all(|&amount| amount == 0) {
        true => Padding::Valid,
        false => Padding::Explicit(amounts.into_iter().map(|amount| [amount; 2]).collect()),
    };
    Ok(Window { strides: per_axis(node, x, "stride", "stride", Some(1))?, padding, ..Window::default() })
}

/// An option that is given once, once for each spatial axis, or by height and width.
fn per_axis(node: &Node<'_>, x: Blob, name: &str, stem: &str, default: Option<usize>) -> Result<Vec<usize>> {
    ensure!(x.rank > 2, "expected a bottom with spatial axes, found one of rank {}", x.rank);
    let (options, axes) = (node.options, x.rank - 2);
    let sides = [options.get(&format!("{stem}_h"))?, options.get(&format!("{stem}_w"))?];
    let values = match (&options.all(name)?[..], sides) {
        ([], [None, None]) => default.map(|value| vec![value; axes]),
        (&[value], [None, None]) => Some(vec![value; axes]),
        (values, [None, None]) => Some(values.to_vec()),
        ([], sides) => sides.into_iter().map(|side| side.or(default)).collect(),
        _ => None,
    };
    let wrong = || {
        options
            .error(format!("expected {name} once or for each of {axes} axes, or else {stem}_h and {stem}_w"))
    };
    values.filter(|values| values.len() == axes).ok_or_else(wrong)
}
