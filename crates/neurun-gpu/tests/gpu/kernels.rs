//! Each shader, on shapes that do and do not fill vectors and tiles.

use nncc_core::Tensor;
use proptest::prelude::*;
use proptest::sample::select;

use crate::harness::{Net, for_all, parts};

fn channels() -> impl Strategy<Value = usize> {
    select(vec![1, 3, 4, 8, 18, 20])
}

/// A window over one to three axes as text, with the map's lengths and the kernel's.
fn window() -> impl Strategy<Value = (String, Vec<usize>, Vec<usize>)> {
    let axis = (
        5..9usize,
        1..4usize,
        1..3usize,
        1..3usize,
        0..2usize,
        0..2usize,
    );
    prop::collection::vec(axis, 1..4).prop_map(|axes| {
        let (strides, dilations): (Vec<_>, Vec<_>) = axes.iter().map(|axis| (axis.2, axis.3)).unzip();
        let pads: Vec<_> = axes.iter().map(|axis| (axis.4.min(axis.1 - 1), axis.5.min(axis.1 - 1))).collect();
        let (map, kernel) = axes.iter().map(|axis| (axis.0, axis.1)).unzip();
        (
            format!("window: (strides: {strides:?}, dilations: {dilations:?}, padding: Explicit({pads:?}))"),
            map,
            kernel,
        )
    })
}

fn around(first: usize, middle: &[usize], last: usize) -> Vec<usize> {
    [&[first], middle, &[last]].concat()
}

#[test]
fn convolutions() {
    let gpu = gpu!();
    for_all(
        10,
        (window(), channels(), channels(), 1..4usize, any::<bool>()),
        |(window, depth, width, groups, up)| {
            let (window, map, kernel) = window;
            let mut net = Net::default();
            let x = net.input(&around(2, &map, groups * depth));
            let filter = net.weights(&around(groups * width, &kernel, depth));
            let bias = net.weights(&[groups * width]);
            let conv = format!("({window}, clamp: (min: -1.5))");
            net.result(
                &if up {
                    format!("ConvTranspose(conv: {conv})")
                } else {
                    format!("Conv{conv}")
                },
                &[x, filter, bias],
            );
            net.check_on(&gpu);
        },
    );
}

#[test]
fn depthwise_convolutions_and_pools() {
    let gpu = gpu!();
    let kind = select(vec!["Max", "Average", "PaddedAverage"]);
    for_all(
        6,
        (window(), channels(), 1..3usize, kind, any::<bool>()),
        |(window, channels, times, kind, ceil)| {
            let (window, map, kernel) = window;
            let mut net = Net::default();
            let x = net.input(&around(2, &map, channels));
            let filter = net.weights(&around(channels * times, &kernel, 1));
            net.result(&format!("Conv({window})"), &[x, filter]);
            net.result(
                &format!("Pool(kind: {kind}, size: {kernel:?}, {window}, ceil: {ceil})"),
                &[x],
            );
            net.result(&format!("Pool(kind: {kind})"), &[x]);
            net.check_on(&gpu);
        },
    );
}

#[test]
fn matrix_products() {
    let gpu = gpu!();
    let length = || select(vec![1, 4, 7, 36, 70]);
    let batches = select(vec![
        (vec![], vec![]),
        (vec![3], vec![]),
        (vec![], vec![2]),
        (vec![2, 1], vec![3]),
    ]);
    for_all(
        10,
        ([length(), length(), length()], batches, any::<[bool; 2]>()),
        |([m, k, n], batches, [ta, tb])| {
            let mut net = Net::default();
            let a = net.input(&[batches.0, if ta { vec![k, m] } else { vec![m, k] }].concat());
            let b = net.input(&[batches.1, if tb { vec![n, k] } else { vec![k, n] }].concat());
            net.result(
                &format!("MatMul(transpose_a: {ta}, transpose_b: {tb})"),
                &[a, b],
            );
            net.check_on(&gpu);
        },
    );
}

#[test]
fn products_with_wide_tiles_and_with_vectors() {
    let gpu = gpu!();
    let mut net = Net::default();
    // The tiles of these are 64 and 32 wide.
    for [batches, rows, depth, columns] in [[64, 126, 20, 60], [64, 62, 40, 31]] {
        let a = net.input(&[batches, rows, depth]);
        let b = net.input(&[batches, depth, columns]);
        let transposed = net.weights(&[columns, depth]);
        net.result("MatMul()", &[a, b]);
        net.result("MatMul(transpose_b: true)", &[a, transposed]);
    }
    let vector = net.input(&[6]);
    let square = net.input(&[2, 6, 6]);
    [[vector, square], [square, vector], [vector, vector]]
        .iter()
        .for_each(|pair| net.result("MatMul()", pair));
    net.check_on(&gpu);
}

#[test]
fn work_along_axes() {
    let gpu = gpu!();
    let dims = [
        select(vec![1, 3, 70]),
        select(vec![1, 5, 8, 600]),
        select(vec![1, 1, 3, 8]),
    ];
    let kind = select(vec!["Sum", "Mean", "Max", "Min", "Product"]);
    for_all(
        6,
        (dims, kind, 0..8i64, any::<bool>()),
        |(dims, kind, mask, variant)| {
            let mut net = Net::default();
            let axes: Vec<_> = (0..3).filter(|axis| mask >> axis & 1 == 1).collect();
            let x = net.input(&dims);
            let axes = net.integers(&axes);
            let scale = net.weights(&dims[1..]);
            let bias = net.weights(&dims[2..]);
            net.result(&format!("Reduce(kind: {kind})"), &[x, axes]);
            net.result(&format!("Softmax(axis: 1, beta: 3, log: {variant})"), &[x]);
            net.result(
                &format!(
                    "Normalize(axes: (1, {}), epsilon: 0.01, rms: {variant})",
                    1 + mask % 2
                ),
                &[x, scale, bias],
            );
            net.check_on(&gpu);
        },
    );
}

#[test]
fn movement() {
    let gpu = gpu!();
    let modes = (
        select(vec!["Constant", "Edge", "Reflect", "Symmetric", "Wrap"]),
        select(vec!["Floor", "Linear", "Cubic(-0.75)"]),
    );
    for_all(
        4,
        (channels(), 0..3usize, modes, [-1..3i64, -1..3]),
        |(channels, axis, (mode, rule), [before, after])| {
            let mut net = Net::default();
            let mut dims = [4, 5, channels + 4];
            let x = net.input(&dims);
            dims[axis] = 4;
            let other = net.weights(&dims);
            net.result(&format!("Concat({axis})"), &[x, other, x]);
            let amounts = net.integers(&[0, 0, before, after, after, before]);
            net.result(&format!("Pad({mode})"), &[x, amounts]);
            let sizes = net.integers(&[7, 3]);
            net.result(
                &format!(
                    "Resize(axes: [{axis}, {}], interpolation: {rule}, coordinates: HalfPixel)",
                    (axis + 1) % 3
                ),
                &[x, sizes],
            );
            let slice = [[-1], [0], [-2], [axis as i64]].map(|list| net.integers(&list));
            net.result("Slice", &[&[x], &slice[..]].concat());
            let repeats = net.integers(&[2, 1, 3]);
            let indices = net.given(Tensor::vector(&[3, -4, 0, -1, 1]).unwrap());
            net.result("Tile", &[x, repeats]);
            net.result(
                &format!("Gather(Slices(axis: {axis}, batch: 0))"),
                &[x, indices],
            );
            let picks =
                net.given(Tensor::from_slice([4, 2], &[0i64, 4, -1, 2, 3, 3, 1, -5]).unwrap());
            net.result("Gather(Slices(axis: 1, batch: 1))", &[x, picks]);
            net.check_on(&gpu);
        },
    );
}

/// Numbers of many sizes, of both signs, and those that are no numbers.
fn awkward() -> Vec<f32> {
    let sizes = [
        0.0, 1e-12, 1e-4, 0.1, 0.24, 0.26, 0.49, 0.5, 0.999, 1.0, 1.001, 1.5, 2.5, 3.7, 9.0, 30.0,
        200.0, 1e12,
    ];
    sizes
        .into_iter()
        .chain([f32::INFINITY, f32::NAN])
        .flat_map(|x| [x, -x])
        .collect()
}

#[test]
fn functions_keep_their_precision_and_what_is_not_a_number() {
    let gpu = gpu!();
    let mut net = Net::default();
    let x = net.given(Tensor::vector(&awkward()).unwrap());
    let column = net.given(Tensor::from_slice([awkward().len(), 1], &awkward()).unwrap());
    let functions = "Clamp(min:0,max:6) HardSwish HardSigmoid(slope:0.2,offset:0.5) LeakyRelu(slope:0.1) Elu(alpha:2) \
        Sigmoid Swish Softplus Round Floor Ceil Abs Neg Sign Square Sqrt Rsqrt Reciprocal Exp Expm1 Log Log1p Erf Tanh";
    functions
        .split(' ')
        .for_each(|function| net.result(&format!("Unary({function})"), &[x]));
    for kind in [
        "Add",
        "Sub",
        "Mul",
        "Div",
        "Min",
        "Max",
        "SquaredDifference",
        "Prelu",
    ] {
        net.result(&format!("Binary(kind: {kind})"), &[x, column]);
    }
    let wide = net.given(
        Tensor::vector(&[0, -1, 7, 1 << 31, -(1 << 31), 5 << 40, i64::MIN, i64::MAX]).unwrap(),
    );
    net.result("Cast", &[wide]);
    net.compare(&net.on(&gpu).unwrap(), |size, _| 1e-5 * size + 1e-30);

    // The tails of these are good only against the size of the input.
    let mut net = Net::default();
    let x = net.given(Tensor::vector(&awkward()).unwrap());
    ["Unary(Gelu)", "Unary(GeluTanh)"]
        .into_iter()
        .for_each(|op| net.result(op, &[x]));
    net.compare(&net.on(&gpu).unwrap(), |size, _| 1e-5 * size + 5e-7);
}

#[test]
fn nan_and_infinity_spread_as_on_the_cpu() {
    let gpu = gpu!();
    let mut net = Net::default();
    let mut values = net.noise(&[6 * 6 * 4]).values::<f32>().unwrap().to_vec();
    values[5] = f32::NAN;
    values[70] = f32::INFINITY;
    values[139] = f32::NEG_INFINITY;
    values[96..100].fill(f32::NEG_INFINITY);
    let x = net.given(Tensor::from_slice([1, 6, 6, 4], &values).unwrap());
    let [dense, depthwise, matrix] =
        [&[3, 2, 2, 4][..], &[4, 2, 2, 1], &[4, 5]].map(|dims| net.weights(dims));
    let last = net.integers(&[3]);
    net.result(
        "Conv(window: (padding: SameUpper), clamp: (min: 0))",
        &[x, dense],
    );
    net.result("Conv(window: (padding: SameUpper))", &[x, depthwise]);
    net.result(
        "ConvTranspose(conv: (window: (strides: [2, 2])))",
        &[x, dense],
    );
    net.result("MatMul()", &[x, matrix]);
    ["Max", "Min", "Sum"]
        .into_iter()
        .for_each(|kind| net.result(&format!("Reduce(kind: {kind})"), &[x, last]));
    for op in [
        "Pool(size: [2, 2])",
        "Softmax()",
        "Softmax(log: true)",
        "Normalize(axes: (3, 3), epsilon: 0.01)",
    ] {
        net.result(op, &[x]);
    }
    net.check_on(&gpu);
}

#[test]
fn attention_takes_three_dispatches() {
    let gpu = gpu!();
    let mut net = Net::default();
    let [query, key, value] = [[0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]].map(|order| {
        let x = net.input(&[2, 10, 3, 8]);
        let order = net.integers(&order);
        net.apply("Transpose", &[x, order])
    });
    let scale = net.weights(&[]);
    let mask = net.input(&[2, 1, 1, 10]);
    let order = net.integers(&[0, 2, 1, 3]);
    let mut y = net.apply("MatMul()", &[query, key]);
    y = net.apply("Binary(kind: Div)", &[y, scale]);
    y = net.apply("Binary(kind: Sub)", &[mask, y]);
    y = net.apply("Softmax()", &[y]);
    y = net.apply("MatMul()", &[y, value]);
    net.result("Transpose", &[y, order]);
    let program = net.on(&gpu).unwrap();
    net.check(&program);
    assert_eq!(
        parts(&program)[4..],
        ["MatMul", "Softmax", "MatMul", "download"]
    );
}
