//! Operators at the edges of their definitions.

use crate::net::*;

#[test]
fn einsum_broadcasts_a_summed_label_of_length_1() {
    let a = floats(&[1, 2, 1], &[1.0, 2.0]);
    let b = floats(&[1, 1, 2], &[10.0, 30.0]);
    let open = Net::new(21).input("a", a.clone()).input("b", b.clone());
    let fixed = Net::new(21)
        .declared("a", &[1, 2, 1], a.clone())
        .constant("b", b.clone());
    let mixed = Net::new(21).input("a", a).constant("b", b);
    for net in [open, fixed, mixed] {
        let einsum = |equation| {
            net.clone()
                .node("y = Einsum a b", [text("equation", equation)])
        };
        einsum("bij,bij->b").check(&[floats(&[1], &[120.0])]);
        einsum("bij,bkj->ik").check(&[floats(&[2, 1], &[40.0, 80.0])]);
    }
}

#[test]
fn the_length_of_a_range_follows_from_the_stored_floats() {
    let net = Net::new(21)
        .input("start", scalar(0f32))
        .input("limit", scalar(0.3f32));
    let net = net
        .input("step", scalar(0.1f32))
        .node("y = Range start limit step", []);
    net.check(&[floats(&[4], &[0.0, 0.1, 0.2, 0.3])]);
}

#[test]
fn a_backwards_slice_from_before_the_axis_starts_at_its_first_element() {
    for add in [Net::constant, Net::input] {
        let mut net = Net::new(21).input("x", counting(&[2, 4]));
        for (name, value) in [("start", -9), ("end", i64::MIN), ("axis", 1), ("step", -1)] {
            net = add(net, name, list(&[value]));
        }
        net.clone()
            .node("y = Slice x start end axis step", [])
            .check(&[floats(&[2, 1], &[0.0, 4.0])]);
        net.node("y = Slice x start end _ step", [])
            .check(&[counting(&[1, 4])]);
    }
}

#[test]
fn an_old_clip_has_finite_bounds_by_default() {
    let net = Net::new(9).input("x", floats(&[2], &[f32::INFINITY, -1.0]));
    assert_eq!(
        net.node("y = Clip x", [float("min", 0.0)]).run(),
        [floats(&[2], &[f32::MAX, 0.0])]
    );
}

#[test]
fn the_transform_of_no_signals_is_no_spectra() {
    Net::new(21)
        .input("x", counting(&[0, 4, 1]))
        .node("y = DFT x", [])
        .check(&[counting(&[0, 4, 2])]);
}

#[test]
fn a_quantised_average_counts_what_overhangs_its_padding() {
    let net = Net::new(21)
        .input("x", tensor(&[1, 1, 3], &[10u8, 30, 50]))
        .constant("s", scalar(1f32));
    let window = [
        ints("kernel_shape", &[2]),
        ints("strides", &[2]),
        int("ceil_mode", 1),
        int("count_include_pad", 1),
    ];
    let net = net.node("y = com.microsoft.QLinearAveragePool x s _ s", window);
    net.check(&[tensor(&[1, 1, 2], &[20u8, 25])]);
}

#[test]
fn a_quantised_softmax_takes_the_last_axis_in_any_opset() {
    let net = Net::new(21)
        .input("x", tensor(&[1, 2, 2], &[0u8; 4]))
        .constant("s", scalar(1.0 / 256f32));
    let net = net.node(
        "y = com.microsoft.QLinearSoftmax x s _ s",
        [int("opset", 11)],
    );
    net.check(&[tensor(&[1, 2, 2], &[128u8; 4])]);
}

#[test]
fn a_dilated_average_may_round_up_where_that_adds_no_window() {
    let window = [
        ints("kernel_shape", &[2]),
        ints("dilations", &[2]),
        ints("strides", &[2]),
        ints("pads", &[1, 0]),
        int("ceil_mode", 1),
        int("count_include_pad", 1),
    ];
    Net::new(19)
        .declared("x", &[1, 1, 4], counting(&[1, 1, 4]))
        .node("y = AveragePool x", window)
        .check(&[floats(&[1, 1, 2], &[0.5, 2.0])]);
}

#[test]
fn a_deep_convolution_pads_with_a_zero_point_that_is_computed() {
    Net::new(18)
        .input("x", tensor(&[1, 1, 2, 1, 1], &[13u8, 15]))
        .input("zero", scalar(10u8))
        .constant("w", tensor(&[1, 1, 2, 1, 1], &[2u8, 1]))
        .node(
            "y = ConvInteger x w zero",
            [ints("pads", &[1, 0, 0, 1, 0, 0])],
        )
        .check(&[tensor(&[1, 1, 3, 1, 1], &[3i32, 11, 10])]);
}

#[test]
fn a_normalised_sum_gives_its_statistics() {
    let check = |operator: &str, mean: f32, deviation: f32| {
        Net::new(17)
            .input("x", floats(&[1, 2], &[0.5, 3.5]))
            .constant("scale", floats(&[2], &[1.0; 2]))
            .node(
                &format!("_ mean inverse = com.microsoft.{operator} x x scale"),
                [],
            )
            .check(&[mean, 1.0 / deviation].map(|value| floats(&[1, 1], &[value])));
    };
    check("SkipLayerNormalization", 4.0, 3.0);
    check("SkipSimplifiedLayerNormalization", 0.0, 5.0);
}
