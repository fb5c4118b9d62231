//! Convolutions and matrix products.

use neurun_core::GraphBuilder;
use nncc_core::op::{
    Binary, BinaryKind, Clamp, Conv, ConvTranspose, MatMul, Padding, Rounding, Window, WindowAxis,
};
use nncc_core::{DType, ElementType, Op, Quant, Tensor};
use proptest::prelude::*;

use crate::harness::*;

#[derive(Clone, Debug)]
pub(crate) struct Geometry {
    pub(crate) x: Vec<usize>,
    pub(crate) filter: Vec<usize>,
    pub(crate) window: Window,
}

/// Dense, grouped and depthwise convolutions, with lengths on either side of every tile and vector.
fn geometry() -> impl Strategy<Value = Geometry> {
    let axis = (
        1..12usize,
        1..6usize,
        1..4usize,
        1..3usize,
        [0..3usize, 0..3usize],
    );
    let usual = (
        1..20usize,
        prop::sample::select(vec![1, 3, 3, 5, 7]),
        1..3usize,
        0..4usize,
    );
    let axes = prop_oneof![
        1 => prop::collection::vec(axis, 1..=2),
        2 => (usual, 1..20usize).prop_map(|((rows, kernel, stride, pad), columns)| {
            [rows, columns].map(|len| (len, kernel, stride, 1, [pad.min(kernel / 2), kernel / 2])).to_vec()
        }),
    ];
    let channels = prop_oneof![
        3 => (Just(1usize), 1..20usize, 1..80usize),
        1 => (2..4usize, 1..7usize, 1..20usize),
        3 => (2..75usize, Just(1usize), Just(1usize)),
    ];
    (1..3usize, axes, channels).prop_map(|(images, axes, channels)| build(images, &axes, channels))
}

/// Each axis is its length, kernel, stride, dilation and padding. It is lengthened until the kernel
/// fits.
fn build(
    images: usize,
    axes: &[(usize, usize, usize, usize, [usize; 2])],
    (groups, depth, each): (usize, usize, usize),
) -> Geometry {
    let lengths = axes
        .iter()
        .map(|&(len, kernel, _, dilation, [before, after])| {
            len.max(((kernel - 1) * dilation + 1).saturating_sub(before + after))
        });
    Geometry {
        x: [images]
            .into_iter()
            .chain(lengths)
            .chain([groups * depth])
            .collect(),
        filter: [groups * each]
            .into_iter()
            .chain(axes.iter().map(|axis| axis.1))
            .chain([depth])
            .collect(),
        window: Window {
            strides: axes.iter().map(|axis| axis.2).collect(),
            dilations: axes.iter().map(|axis| axis.3).collect(),
            padding: Padding::Explicit(axes.iter().map(|axis| axis.4).collect()),
        },
    }
}

pub(crate) fn square(
    side: usize,
    kernel: usize,
    stride: usize,
    channels: (usize, usize, usize),
) -> Geometry {
    build(
        1,
        &[(side, kernel, stride, 1, [kernel / 2; 2]); 2],
        channels,
    )
}

pub(crate) fn clamps() -> impl Strategy<Value = Clamp> {
    prop::sample::select(vec![
        Clamp::NONE,
        Clamp::RELU,
        Clamp::RELU6,
        Clamp {
            min: -1.0,
            max: 1.0,
        },
    ])
}

/// The real values of a tensor, in units of its scale. `rows` have a zero point each.
fn centred(x: &Tensor) -> Vec<f64> {
    let row = x.shape().count() / x.shape()[0];
    let zero = |n: usize| {
        x.ty()
            .quant
            .as_ref()
            .map_or(0.0, |quant| quant.channel(n / row).1.into())
    };
    x.numbers()
        .iter()
        .enumerate()
        .map(|(n, x)| x - zero(n))
        .collect()
}

/// The sums of a convolution, or of its transpose, in which the window lies over the output.
pub(crate) fn sums(
    x: &Tensor,
    filter: &Tensor,
    bias: &Tensor,
    axes: &[WindowAxis],
    transposed: bool,
) -> Vec<f64> {
    let xs = centred(x);
    let weights = centred(filter);
    let bias = bias.numbers();
    let channels = x.shape()[axes.len() + 1];
    let count = filter.shape()[0];
    let depth = filter.shape()[axes.len() + 1];
    let lengths = |length: fn(&WindowAxis) -> usize| axes.iter().map(length).collect::<Vec<_>>();
    let taps: Vec<_> = indices(&lengths(|axis| axis.kernel)).collect();
    let mut sums = Vec::new();
    for (image, pixel) in (0..x.shape()[0])
        .flat_map(|image| indices(&lengths(|axis| axis.output)).map(move |pixel| (image, pixel)))
    {
        let mut row = bias.clone();
        for (n, tap) in taps.iter().enumerate() {
            let source = (0..axes.len()).try_fold(image, |at, k| {
                let WindowAxis {
                    input,
                    stride,
                    dilation,
                    before,
                    ..
                } = axes[k];
                let from = match transposed {
                    true => {
                        (pixel[k] + before)
                            .checked_sub(tap[k] * dilation)
                            .filter(|at| at % stride == 0)?
                            / stride
                    }
                    false => (pixel[k] * stride + tap[k] * dilation).checked_sub(before)?,
                };
                (from < input).then_some(at * input + from)
            });
            let Some(source) = source else { continue };
            for (filter, sum) in row.iter_mut().enumerate() {
                let from = source * channels + filter / (count * depth / channels) * depth;
                let weights = &weights[(filter * taps.len() + n) * depth..];
                let mut k = 0;
                while k < depth {
                    *sum += xs[from + k] * weights[k];
                    k += 1;
                }
            }
        }
        sums.extend(row);
    }
    sums
}

fn float_conv(geometry: Geometry, clamp: Clamp, variable: usize, seed: u64) {
    let mut noise = Noise(seed);
    let conv = Conv {
        window: geometry.window,
        clamp,
        ..Conv::default()
    };
    let inputs = [
        noise.floats(&geometry.x),
        noise.floats(&geometry.filter),
        noise.floats(&geometry.filter[..1]),
    ];
    let sums = sums(
        &inputs[0],
        &inputs[1],
        &inputs[2],
        &conv.axes(inputs[0].shape(), inputs[1].shape()).unwrap(),
        false,
    );
    check(
        Op::Conv(conv),
        &inputs,
        variable,
        &[nearly(
            1e-4,
            sums.iter()
                .map(|sum| sum.clamp(clamp.min.into(), clamp.max.into())),
        )],
    );
}

/// The operands of a quantised convolution, and an output type that its sums neither swamp nor
/// vanish in.
pub(crate) fn byte_operands(
    noise: &mut Noise,
    x: &[usize],
    filter: &[usize],
    dtype: DType,
) -> ([Tensor; 3], ElementType) {
    let input = noise.byte_type(dtype, 0.05);
    let terms = filter[1..].iter().product::<usize>() as f64;
    let weights = match dtype {
        DType::U8 => noise.byte_type(dtype, 0.01),
        _ => {
            // Training leaves some channels with next to no weights.
            let mut scale = || {
                (0.002 + 0.02 * noise.unit())
                    / if noise.below(24) == 0 {
                        (20.0 * noise.unit()).exp2()
                    } else {
                        1.0
                    }
            };
            let scales: Vec<_> = (0..filter[0]).map(|_| scale() as f32).collect();
            ElementType {
                dtype,
                quant: Some(Quant::per_axis(0, &scales, &vec![0; filter[0]]).unwrap()),
            }
        }
    };
    let spread = [0.03, 0.03, 0.1, 0.0002][noise.below(4)];
    let operands = [
        noise.bytes(input, x),
        noise.bytes(weights, filter),
        noise.tensor(DType::I32, &filter[..1], -3e4, 3e4),
    ];
    (operands, noise.byte_type(dtype, spread * terms.sqrt()))
}

pub(crate) fn requantized(
    sums: &[f64],
    [x, filter, _]: &[Tensor; 3],
    output: ElementType,
    conv: &Conv,
) -> Expected {
    let from = quant(&x.ty().element()).0;
    let into = quant(&output).0;
    let values = sums.iter().enumerate().map(|(n, &sum)| {
        let weight = filter
            .ty()
            .quant
            .as_ref()
            .unwrap()
            .channel(n % filter.shape()[0])
            .0;
        let exact = f64::from(from) * f64::from(weight) / f64::from(into);
        let steps = match conv.rounding {
            Rounding::FixedPoint => fixed_point(sum as i64, exact),
            Rounding::HalfAway => (sum * exact).round() as i64,
            Rounding::HalfEven => (sum as f32 * (from * weight / into)).round_ties_even() as i64,
        };
        stored(steps, &output, conv.clamp)
    });
    exactly(output.clone(), values)
}

fn byte_conv(geometry: Geometry, dtype: DType, clamp: Clamp, rounding: Rounding, seed: u64) {
    let conv = Conv {
        window: geometry.window,
        clamp,
        rounding,
        ..Conv::default()
    };
    let (inputs, output) = byte_operands(&mut Noise(seed), &geometry.x, &geometry.filter, dtype);
    let sums = sums(
        &inputs[0],
        &inputs[1],
        &inputs[2],
        &conv.axes(inputs[0].shape(), inputs[1].shape()).unwrap(),
        false,
    );
    let expected = requantized(&sums, &inputs, output, &conv);
    check(Op::Conv(conv), &inputs, 1, &[expected]);
}

pub(crate) fn byte_types() -> impl Strategy<Value = DType> {
    prop::sample::select(vec![DType::I8, DType::U8])
}

fn roundings() -> impl Strategy<Value = Rounding> {
    prop::sample::select(vec![
        Rounding::FixedPoint,
        Rounding::FixedPoint,
        Rounding::HalfAway,
        Rounding::HalfEven,
    ])
}

properties! { 150;
    #[test]
    fn float_convolutions(geometry in geometry(), clamp in clamps(), variable in 1..=3usize, seed: u64) {
        float_conv(geometry, clamp, variable, seed);
    }

    #[test]
    fn quantised_convolutions(geometry in geometry(), dtype in byte_types(), clamp in clamps(), rounding in roundings(), seed: u64) {
        byte_conv(geometry, dtype, clamp, rounding, seed);
    }

    #[test]
    fn sums_with_a_zero_point_for_each_image(geometry in geometry(), types in [byte_types(), byte_types()], seed: u64) {
        let mut noise = Noise(seed);
        let conv = Conv { window: geometry.window, ..Conv::default() };
        let x = noise.bytes(types[0].into(), &geometry.x);
        let points = noise.bytes(types[0].into(), &geometry.x[..1]);
        let weights = noise.byte_type(types[1], 1.0);
        let filter = noise.bytes(weights, &geometry.filter);
        let bias = noise.tensor(DType::I32, &geometry.filter[..1], -99.0, 99.0);
        let zeros: Vec<_> = points.numbers().iter().map(|&zero| zero as i32).collect();
        let quant = Some(Quant::per_axis(0, &vec![1.0; zeros.len()], &zeros).unwrap());
        let labelled = x.with_type(ElementType { dtype: types[0], quant }.shaped(x.shape().clone())).unwrap();
        let sums = sums(&labelled, &filter, &bias, &conv.axes(x.shape(), filter.shape()).unwrap(), false);
        check(Op::Conv(conv), &[x, filter, bias, points], 1, &[exactly(DType::I32, sums)]);
    }

    #[test]
    fn matrix_products(
        batches in prop::sample::select(vec![[1, 1], [1, 1], [3, 1], [1, 2], [3, 3]]),
        (rows, depth, columns) in (1..30usize, 0..50usize, 1..90usize),
        (transpose_a, transpose_b) in any::<(bool, bool)>(),
        dtype in prop::sample::select(vec![DType::F32, DType::F32, DType::F32, DType::F64, DType::I32]),
        variable in 1..=2usize,
        seed: u64,
    ) {
        let mut noise = Noise(seed);
        let dims = |batch, kept, first| if first { [batch, depth, kept] } else { [batch, kept, depth] };
        let a_dims = dims(batches[0], rows, transpose_a);
        let b_dims = dims(batches[1], columns, !transpose_b);
        let inputs = [&a_dims[..], &b_dims, &[columns]].map(|dims| noise.tensor(dtype, dims, -3.0, 3.0));
        let [a, b, bias] = inputs.each_ref().map(Tensor::numbers);
        let at = |batch: usize, len: usize, kept: usize, k: usize, first| batch * len * depth + if first { k * len + kept } else { kept * depth + k };
        let sums = indices(&[batches[0].max(batches[1]), rows, columns]).map(|y| {
            let term = |k| a[at(y[0] % batches[0], rows, y[1], k, transpose_a)] * b[at(y[0] % batches[1], columns, y[2], k, !transpose_b)];
            (0..depth).map(term).sum::<f64>() + bias[y[2]]
        });
        let expected = Expected { element: dtype.into(), ..nearly(1e-4, sums) };
        check(Op::MatMul(MatMul { transpose_a, transpose_b, ..MatMul::default() }), &inputs, variable, &[expected]);
    }

    #[test]
    fn fully_connected_bytes(rows in 1..15usize, depth in 1..200usize, columns in 1..140usize, dtype in byte_types(), clamp in clamps(), rounding in roundings(), seed: u64) {
        let (inputs, output) = byte_operands(&mut Noise(seed), &[rows, depth], &[columns, depth], dtype);
        let sums = sums(&inputs[0], &inputs[1], &inputs[2], &[], false);
        let expected = requantized(&sums, &inputs, output, &Conv { clamp, rounding, ..Conv::default() });
        check(Op::MatMul(MatMul { transpose_b: true, clamp, rounding, ..MatMul::default() }), &inputs, 1, &[expected]);
    }
}

properties! { 40;
    #[test]
    fn transposed_convolutions(
        axes in prop::collection::vec((3..6usize, 1..5usize, 1..4usize, 1..3usize, [0..2usize, 0..2usize]), 1..=3),
        channels in (1..3usize, 1..5usize, prop_oneof![1..7usize, 16..19usize]),
        extra in 0..2usize,
        quantised: bool,
        seed: u64,
    ) {
        let Geometry { x, filter, window } = build(2, &axes, channels);
        let mut noise = Noise(seed);
        let transpose = ConvTranspose { conv: Conv { window, ..Conv::default() }, extra: vec![extra; axes.len()] };
        let (bytes, output) = byte_operands(&mut noise, &x, &filter, if seed % 2 == 0 { DType::I8 } else { DType::U8 });
        let inputs = if quantised { bytes } else { [noise.floats(&x), noise.floats(&filter), noise.floats(&filter[..1])] };
        let axes = transpose.axes(inputs[0].shape(), inputs[1].shape(), None).unwrap();
        let sums = sums(&inputs[0], &inputs[1], &inputs[2], &axes, true);
        let expected = if quantised { requantized(&sums, &inputs, output, &transpose.conv) } else { nearly(1e-5, sums) };
        check(Op::ConvTranspose(transpose), &inputs, 1, &[expected]);
    }

    #[test]
    fn three_spatial_axes(axes in prop::array::uniform3((1..5usize, 1..4usize, 1..3usize, 1..3usize, [0..2usize, 0..2usize])), channels in (1..3usize, 1..4usize, 1..5usize), seed: u64) {
        float_conv(build(2, &axes, channels), Clamp::RELU, 1, seed);
        byte_conv(build(1, &axes, channels), DType::I8, Clamp::NONE, Rounding::FixedPoint, seed);
    }

    #[test]
    fn a_fused_addition_may_overwrite_its_other_term(geometry in geometry(), clamp in clamps(), seed: u64) {
        let mut noise = Noise(seed);
        let conv = Conv { window: geometry.window, ..Conv::default() };
        let [x, filter, bias] = [noise.floats(&geometry.x), noise.floats(&geometry.filter), noise.floats(&geometry.filter[..1])];
        let sums = sums(&x, &filter, &bias, &conv.axes(x.shape(), filter.shape()).unwrap(), false);
        let mut builder = GraphBuilder::new();
        let inputs = [builder.input("x", x.ty().clone()), builder.constant("w", filter), builder.constant("b", bias)];
        let mut apply = |op, inputs: &[_]| builder.apply("y", op, inputs, DType::F32.into()).unwrap();
        let terms = [apply(Op::Conv(conv.clone()), &inputs), apply(Op::Conv(conv), &inputs)];
        let total = apply(Op::Binary(Binary { kind: BinaryKind::Add, clamp }), &terms);
        let negated = apply(Op::Unary(nncc_core::op::Unary::Neg), &[total]);
        builder.output(negated);
        let expected = nearly(1e-4, sums.iter().map(|sum| -(2.0 * sum).clamp(clamp.min.into(), clamp.max.into())));
        check_graph(&builder.finish().unwrap(), &[x], &[expected]);
    }
}

#[test]
fn layers_that_are_cut_up_for_caches_and_threads() {
    let layers = [
        square(45, 3, 1, (1, 19, 21)),
        square(9, 3, 1, (1, 90, 100)),
        square(70, 3, 2, (1, 3, 32)),
        square(30, 1, 1, (1, 70, 80)),
        square(3, 1, 1, (1, 2100, 130)),
        square(47, 3, 1, (72, 1, 1)),
        square(41, 5, 2, (40, 1, 1)),
        square(24, 9, 1, (1, 5, 3)),
        square(32, 3, 2, (1, 3, 1)),
    ];
    for (geometry, seed) in layers.into_iter().zip(0..) {
        float_conv(geometry.clone(), Clamp::RELU, 1, seed);
        byte_conv(
            geometry,
            [DType::I8, DType::U8][seed as usize % 2],
            Clamp::RELU6,
            Rounding::FixedPoint,
            seed,
        );
    }
}

#[test]
fn the_largest_byte_products_do_not_saturate() {
    let x = tensor(DType::U8, &[1, 64], &[255.0; 64]);
    let weights = tensor(DType::I8, &[64, 1], &[-128.0; 64]);
    check(
        Op::MatMul(MatMul::default()),
        &[x, weights],
        1,
        &[exactly(DType::I32, [-255.0 * 128.0 * 64.0])],
    );
}
