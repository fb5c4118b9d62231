//! Operators that are composed of several, or whose meaning depends on the opset.

use nncc_core::f16;

use crate::net::*;

#[test]
fn softmax_joins_the_later_axes_before_opset_13() {
    let net = |opset| {
        Net::new(opset)
            .input("x", floats(&[1, 2, 2], &[0.0; 4]))
            .node("y = Softmax x", [int("axis", 1)])
    };
    net(12).check(&[floats(&[1, 2, 2], &[0.25; 4])]);
    net(13).check(&[floats(&[1, 2, 2], &[0.5; 4])]);
}

#[test]
fn a_parameter_may_be_an_attribute_a_constant_or_an_input() {
    let x = counting(&[2, 3]);
    let expected = [floats(&[2, 1], &[3.0, 12.0])];
    Net::new(11)
        .input("x", x.clone())
        .node("y = ReduceSum x", [ints("axes", &[1])])
        .check(&expected);
    let net = Net::new(13).input("x", x).node("y = ReduceSum x axes", []);
    net.clone().constant("axes", list(&[-1])).check(&expected);
    net.clone().input("axes", list(&[1])).check(&expected);
    net.input("axes", list(&[]))
        .check(&[floats(&[1, 1], &[15.0])]);
}

#[test]
fn an_explicit_cast_to_half_rounds() {
    let net = Net::new(19)
        .input("x", scalar(2049f32))
        .constant("like", scalar(f16::ZERO));
    net.node("half = CastLike x like", [])
        .node("y = Cast half", [int("to", 1)])
        .check(&[scalar(2048f32)]);
}

#[test]
fn padding_applies_to_the_listed_axes_and_crops_first() {
    let net = Net::new(19)
        .input("x", counting(&[1, 4]))
        .constant("pads", list(&[-1, 2]))
        .constant("axes", list(&[-1]));
    net.node("y = Pad x pads _ axes", [text("mode", "wrap")])
        .check(&[floats(&[1, 5], &[1.0, 2.0, 3.0, 1.0, 2.0])]);
}

#[test]
fn batch_normalisation_scales_each_channel() {
    let constants = [
        ("scale", [2.0, 3.0]),
        ("bias", [1.0, 0.0]),
        ("mean", [1.0, 2.0]),
        ("variance", [3.0, 8.0]),
    ];
    let net = Net::new(15).input("x", counting(&[1, 2, 2]));
    let net = constants.iter().fold(net, |net, (name, values)| {
        net.constant(name, floats(&[2], values))
    });
    let net = net.node(
        "y = BatchNormalization x scale bias mean variance",
        [float("epsilon", 1.0)],
    );
    net.check(&[floats(&[1, 2, 2], &[0.0, 1.0, 0.0, 1.0])]);
}

#[test]
fn a_transposed_convolution_keeps_its_groups_apart() {
    let net = Net::new(11)
        .input("x", floats(&[1, 2, 1], &[1.0, 10.0]))
        .constant("w", counting(&[2, 2, 2]));
    let expected = floats(&[1, 4, 2], &[0.0, 1.0, 2.0, 3.0, 40.0, 50.0, 60.0, 70.0]);
    net.node("y = ConvTranspose x w", [int("group", 2)])
        .check(&[expected]);
}

#[test]
fn same_padding_never_lengthens_a_transposed_convolution() {
    let net = Net::new(11)
        .input("x", floats(&[1, 1, 2], &[1.0, 2.0]))
        .constant("w", floats(&[1, 1, 1], &[3.0]));
    let net = net.node(
        "y = ConvTranspose x w",
        [ints("strides", &[2]), text("auto_pad", "SAME_UPPER")],
    );
    net.check(&[floats(&[1, 1, 3], &[3.0, 0.0, 6.0])]);
}

#[test]
fn a_pool_says_where_its_maxima_lie() {
    let window = || {
        [
            ints("kernel_shape", &[2]),
            ints("strides", &[2]),
            ints("pads", &[1, 0]),
        ]
    };
    let net = Net::new(12).input("x", floats(&[1, 2, 3], &[-5.0, 1.0, 4.0, 0.0, 7.0, 7.0]));
    let net = net.node("y at = MaxPool x", window());
    net.check(&[
        floats(&[1, 2, 2], &[-5.0, 4.0, 0.0, 7.0]),
        tensor(&[1, 2, 2], &[0i64, 2, 3, 4]),
    ]);
    net.node("z = MaxUnpool y at", window())
        .check(&[floats(&[1, 2, 3], &[-5.0, 0.0, 4.0, 0.0, 7.0, 0.0])]);
}

#[test]
fn depth_and_space_trade_places_in_either_order() {
    for (mode, first) in [("DCR", [0.0, 2.0, 4.0, 6.0]), ("CRD", [0.0, 1.0, 2.0, 3.0])] {
        let x = counting(&[1, 8, 1, 1]);
        let blocks = || [int("blocksize", 2), text("mode", mode)];
        let net = Net::new(28)
            .input("x", x.clone())
            .node("y = DepthToSpace x", blocks());
        assert_eq!(net.run()[0].numbers()[..4], first);
        net.node("z = SpaceToDepth y", blocks()).check(&[x]);
    }
}

#[test]
fn einstein_sums() {
    let sum = |equation, inputs: &str| {
        let net = Net::new(12)
            .input("a", counting(&[2, 2]))
            .input("b", floats(&[2], &[1.0, 10.0]));
        net.node(
            &format!("y = Einsum {inputs}"),
            [text("equation", equation)],
        )
    };
    sum("ii", "a").check(&[scalar(3f32)]);
    sum("ji", "a").check(&[floats(&[2, 2], &[0.0, 2.0, 1.0, 3.0])]);
    sum("...j, j -> ...", "a b").check(&[floats(&[2], &[10.0, 32.0])]);
    sum("i,ij,j->j", "b a b").check(&[floats(&[2], &[20.0, 310.0])]);
}

#[test]
fn searches_give_as_many_elements_as_they_find() {
    let net = Net::new(13).input("x", floats(&[2, 3], &[5.0, 0.0, 2.0, 0.0, 5.0, 5.0]));
    net.clone()
        .node("y = NonZero x", [])
        .check(&[tensor(&[2, 4], &[0i64, 0, 1, 1, 0, 2, 1, 2])]);
    let expected = [
        floats(&[3], &[5.0, 0.0, 2.0]),
        list(&[0, 1, 2]),
        list(&[0, 1, 2, 1, 0, 0]),
        list(&[3, 2, 1]),
    ];
    net.node("y first inverse counts = Unique x", [int("sorted", 0)])
        .check(&expected);
}

#[test]
fn suppression_lists_the_boxes_that_it_keeps() {
    let net = Net::new(11)
        .input(
            "boxes",
            floats(
                &[1, 3, 4],
                &[0.0, 0.0, 2.0, 2.0, 0.0, 0.0, 2.0, 3.0, 5.0, 5.0, 6.0, 6.0],
            ),
        )
        .input(
            "scores",
            floats(&[1, 2, 3], &[0.5, 0.9, 0.3, 0.8, 0.1, 0.0]),
        )
        .constant("limit", list(&[3]))
        .constant("overlap", scalar(0.5f32))
        .constant("least", scalar(0.2f32))
        .node("y = NonMaxSuppression boxes scores limit overlap least", []);
    net.check(&[tensor(&[3, 3], &[0i64, 0, 1, 0, 0, 2, 0, 1, 0])]);
}

#[test]
fn a_grid_samples_between_elements_and_beyond_edges() {
    for (padding, outside) in [("zeros", 0.0), ("border", 3.0), ("reflection", 2.0)] {
        let net = Net::new(20)
            .input("x", counting(&[1, 1, 2, 2]))
            .input("grid", floats(&[1, 1, 2, 2], &[0.0, 0.0, 3.0, 1.0]));
        let net = net.node(
            "y = GridSample x grid",
            [int("align_corners", 1), text("padding_mode", padding)],
        );
        net.check(&[floats(&[1, 1, 1, 2], &[1.5, outside])]);
    }
}

#[test]
fn a_region_of_a_ramp_averages_to_its_centre() {
    let net = Net::new(16)
        .input("x", counting(&[2, 1, 6, 6]))
        .input("boxes", floats(&[1, 4], &[1.0, 2.0, 5.0, 5.0]));
    let net = net
        .input("images", list(&[1]))
        .node("y = RoiAlign x boxes images", [int("output_width", 2)]);
    net.check(&[floats(&[1, 1, 1, 2], &[55.5, 57.5])]);
}

#[test]
fn a_determinant_survives_a_zero_pivot() {
    let x = floats(&[2, 2, 2], &[0.0, 2.0, 3.0, 1.0, 1.0, 2.0, 2.0, 4.0]);
    Net::new(11)
        .input("x", x)
        .node("y = Det x", [])
        .check(&[floats(&[2], &[-6.0, 0.0])]);
}

#[test]
fn a_split_sequence_may_end_in_a_shorter_part() {
    let net = Net::new(13)
        .input("x", counting(&[5]))
        .constant("two", scalar(2i64))
        .constant("last", scalar(-1i64));
    let net = net
        .node("parts = SplitToSequence x two", [])
        .node("y = SequenceAt parts last", []);
    net.node("n = SequenceLength parts", [])
        .outputs("y n")
        .check(&[floats(&[1], &[4.0]), scalar(3i64)]);
}
