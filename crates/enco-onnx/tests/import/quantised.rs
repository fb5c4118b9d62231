//! Quantised operators, to the last bit.

use nncc_core::Tensor;

use crate::net::*;
use crate::proto;

/// Checks a node with its parameters as constants and as inputs, which take different ways.
#[track_caller]
fn check_both_ways(net: Net, parameters: &[(&str, Tensor)], expected: &[Tensor]) {
    for add in [Net::constant, Net::input] {
        parameters
            .iter()
            .fold(net.clone(), |net, (name, value)| {
                add(net, name, value.clone())
            })
            .check(expected);
    }
}

#[test]
fn ties_go_to_even_before_the_zero_point_is_added() {
    let net = Net::new(13)
        .input("x", floats(&[4], &[1.0, 3.0, -1.0, 999.0]))
        .node("y = QuantizeLinear x s z", []);
    check_both_ways(
        net,
        &[("s", scalar(2f32)), ("z", scalar(1i8))],
        &[tensor(&[4], &[1i8, 3, 1, 127])],
    );
}

#[test]
fn a_convolution_pads_with_the_zero_point_and_scales_each_channel() {
    let net = Net::new(13).input("x", tensor(&[1, 1, 1, 2], &[12u8, 15]));
    let net = net.node(
        "y = QLinearConv x xs xz w ws wz ys yz b",
        [ints("pads", &[0, 1, 0, 0])],
    );
    let parameters = [
        ("xs", scalar(0.5f32)),
        ("xz", scalar(10u8)),
        ("w", tensor(&[2, 1, 1, 2], &[3i8, 4, 1, -2])),
        ("ws", floats(&[2], &[1.0, 2.0])),
        ("wz", tensor(&[2], &[1i8, -1])),
        ("ys", scalar(2f32)),
        ("yz", scalar(100u8)),
        ("b", tensor(&[2], &[4i32, -3])),
    ];
    check_both_ways(
        net,
        &parameters,
        &[tensor(&[1, 2, 1, 2], &[102u8, 106, 98, 98])],
    );
}

#[test]
fn integer_products_are_exact() {
    let net = Net::new(13)
        .input("a", tensor(&[1, 2], &[255u8, 254]))
        .node("y = MatMulInteger a b az bz", []);
    let parameters = [
        ("b", tensor(&[2, 2], &[127i8, -128, 127, 5])),
        ("az", scalar(1u8)),
        ("bz", tensor(&[2], &[-1i8, 5])),
    ];
    check_both_ways(
        net,
        &parameters,
        &[tensor(&[1, 2], &[507 * 128, 254 * -133])],
    );
}

#[test]
fn a_sum_rounds_as_in_onnx_runtime_whichever_side_repeats() {
    let a_scale = 0.04837363;
    let a_zero = -13;
    let b_scale = 0.08413311;
    let b_zero = -27;
    let scale = 0.08114392;
    let zero = 27;
    let sum = |(x, x_scale, x_zero): (i8, f32, i8), (y, y_scale, y_zero): (i8, f32, i8)| {
        let x_ratio = x_scale / scale;
        let y_ratio = y_scale / scale;
        let offset = f32::from(zero) - x_ratio.mul_add(x_zero.into(), y_ratio * f32::from(y_zero));
        x_ratio
            .mul_add(x.into(), y_ratio.mul_add(y.into(), offset))
            .round_ties_even() as i8
    };
    let bytes: Vec<i8> = (-128..=127).collect();
    let pairs = || {
        bytes.iter().flat_map(|&a| {
            bytes
                .iter()
                .map(move |&b| ((a, a_scale, a_zero), (b, b_scale, b_zero)))
        })
    };
    let (usual, swapped): (Vec<_>, Vec<_>) = pairs().map(|(a, b)| (sum(a, b), sum(b, a))).unzip();
    assert_ne!(usual, swapped);
    let whole = tensor(&[256, 256], &pairs().map(|(a, _)| a.0).collect::<Vec<_>>());
    for (a, expected) in [(whole, usual), (tensor(&[256, 1], &bytes), swapped)] {
        let net = Net::new(13)
            .input("a", a)
            .input("b", tensor(&[256], &bytes));
        let net = [
            ("a", a_scale, a_zero),
            ("b", b_scale, b_zero),
            ("y", scale, zero),
        ]
        .iter()
        .fold(net, |net, &(name, s, z)| {
            net.constant(&format!("{name}s"), scalar(s))
                .constant(&format!("{name}z"), scalar(z))
        });
        net.node("y = com.microsoft.QLinearAdd a as az b bs bz ys yz", [])
            .check(&[tensor(&[256, 256], &expected)]);
    }
}

#[test]
fn four_bit_integers_keep_their_range() {
    let nibbles = |name: &str, dims: &[i64], bytes: &[u8]| proto::Tensor {
        name: name.into(),
        dims: dims.into(),
        data_type: 22,
        raw: bytes.to_vec().into(),
        ..Default::default()
    };
    let net = Net::new(21)
        .stored(nibbles("w", &[1, 3], &[0x8f, 0x07]))
        .constant("blocks", floats(&[1, 2], &[1.0, 10.0]));
    let net = net.node("y = DequantizeLinear w blocks", [int("block_size", 2)]);
    net.check(&[floats(&[1, 3], &[-1.0, -8.0, 70.0])]);
    let net = net
        .stored(nibbles("z", &[], &[1]))
        .constant("s", scalar(1f32))
        .node("q = QuantizeLinear y s z", []);
    net.node("again = DequantizeLinear q s z", [])
        .check(&[floats(&[1, 3], &[-1.0, -8.0, 6.0])]);
}

#[test]
fn packed_weights_are_centred_on_half_their_range() {
    let net = Net::new(21)
        .input("x", floats(&[1, 3], &[1.0, 10.0, 100.0]))
        .constant("w", tensor(&[1, 2, 1], &[0xa9u8, 0x07]));
    let sizes = [int("K", 3), int("N", 1), int("block_size", 2)];
    let net = net
        .constant("s", floats(&[2], &[1.0, 2.0]))
        .node("y = com.microsoft.MatMulNBits x w s", sizes);
    net.check(&[floats(&[1, 1], &[-179.0])]);
}

#[test]
fn one_packed_table_serves_a_gather_and_a_product() {
    let codes = [[0x10u8; 8], [0x32; 8], [0x54; 8], [0xf6; 8]];
    let net = Net::new(21)
        .input("ids", tensor(&[1], &[-1i64]))
        .constant("table", tensor(&[2, 16], codes.as_flattened()))
        .constant("scales", floats(&[2, 2], &[1.0, 2.0, 3.0, 4.0]))
        .constant("zeros", tensor(&[2, 1], &[0x10u8, 0x75]));
    let rows = net.node(
        "x = com.microsoft.GatherBlockQuantized table ids scales zeros",
        [int("block_size", 16)],
    );
    rows.check(&[floats(
        &[1, 32],
        &[[-3.0, 0.0].repeat(8), [-4.0, 32.0].repeat(8)].concat(),
    )]);
    let sizes = [int("K", 32), int("N", 2), int("block_size", 16)];
    let products = rows.node("y = com.microsoft.MatMulNBits x table scales zeros", sizes);
    products.check(&[floats(&[1, 2], &[960.0, 8392.0])]);
    assert!(
        products
            .import()
            .unwrap()
            .to_string()
            .contains("BlockwiseMatMul")
    );
}

#[test]
fn a_product_takes_the_integers_of_a_matrix_that_is_dequantised_in_blocks() {
    const DEPTH: usize = 20;
    const INT4: i32 = 22;
    let integers: Vec<i8> = (0..DEPTH as i8 * 3).map(|n| n % 16 - 8).collect();
    let bytes = raw(&tensor(&[DEPTH, 3], &integers));
    let pairs = integers
        .chunks(2)
        .map(|pair| pair[0] as u8 & 15 | (pair[1] as u8) << 4);
    let nibbles = crate::proto::Tensor {
        data_type: INT4,
        raw: pairs.collect::<Vec<_>>().into(),
        ..bytes.clone()
    };
    let x = noise(&[2, DEPTH], 1);
    let scales = noise(&[3, 3], 2);
    let [row, scale] = [&x, &scales].map(|values| values.numbers());
    let sum = |n: usize| {
        let (item, filter) = (n / 3, n % 3);
        let products = (0..DEPTH).map(|k| {
            row[item * DEPTH + k] * f64::from(integers[k * 3 + filter]) * scale[k / 8 * 3 + filter]
        });
        products.sum::<f64>() as f32
    };
    for weights in [bytes, nibbles] {
        let net = Net::new(21)
            .input("x", x.clone())
            .stored(crate::proto::Tensor {
                name: "w".into(),
                ..weights
            })
            .constant("s", scales.clone())
            .node(
                "real = DequantizeLinear w s",
                [int("axis", 0), int("block_size", 8)],
            )
            .node("y = MatMul x real", []);
        net.check(&[floats(&[2, 3], &(0..6).map(sum).collect::<Vec<_>>())]);
        assert!(
            net.import()
                .unwrap()
                .to_string()
                .contains("BlockwiseMatMul")
        );
    }
}
