//! Codes of a few bits, and GGML's blocks.

use proptest::prelude::*;

use crate::net::*;

/// Writes each group's number bit by bit.
fn packed(codes: &[u8], radix: u64, group: usize) -> Vec<u8> {
    let width = radix.pow(group as u32).next_power_of_two().ilog2();
    let mut bits = Vec::new();
    for digits in codes.chunks(group) {
        let number = digits
            .iter()
            .rfold(0, |high, &x| high * radix + u64::from(x));
        bits.extend((0..width).map(|n| (number >> n) as u8 & 1));
    }
    let byte = |bits: &[u8]| bits.iter().rfold(0, |high, bit| high << 1 | bit);
    bits.chunks(8).map(byte).collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn codes_are_packed_without_gaps_and_come_back(
        radix in 2u64..=256,
        group in 1usize..8,
        bytes in prop::collection::vec(any::<u8>(), 0..40),
    ) {
        let codes: Vec<_> = bytes.iter().map(|&x| (u64::from(x) % radix) as u8).collect();
        let expected = packed(&codes, radix, group);
        let column = |values: &[u8]| tensor(&[values.len(), 1], values);
        let groups = [int("radix", radix as i64), int("group_size", group as i64), int("axis", 0)];
        let wide = groups.iter().cloned().chain([int("output_type", 12)]);
        Net::new(29)
            .input("x", column(&codes))
            .input("n", scalar(codes.len() as i64))
            .node("bytes = Pack x", groups.clone())
            .node("words = Pack x", wide)
            .node("a = Unpack bytes n", groups.clone())
            .node("b = Unpack words n", groups)
            .outputs("bytes a b")
            .check(&[column(&expected), column(&codes), column(&codes)]);
    }
}

#[test]
fn bits_stand_for_a_radix() {
    Net::new(29)
        .input("x", tensor(&[3], &[1u8, 2, 3]))
        .node("y = Pack x", [int("bits", 5)])
        .check(&[tensor(&[2], &[65u8, 12])]);
}

/// The format, the elements and bytes of a block, and what ONNX's reference gives for a block of
/// patterned bytes: its last element, and the mean of all elements times their positions' sines.
#[rustfmt::skip]
const DECODED: &[(&str, usize, usize, [f64; 2])] = &[
    ("iq4_nl", 32, 18, [3.751755e-1, 2.631492e-2]),
    ("iq4_xs", 256, 136, [-2.564056e1, 7.993445e-1]),
    ("mxfp4", 32, 17, [5.000000e-1, 6.026978e-2]),
    ("nvfp4", 64, 36, [-2.578125e-1, 2.101084e0]),
    ("q1_0", 128, 18, [1.071930e-2, 2.626521e-4]),
    ("q2_0", 64, 18, [-0.000000e0, 5.351563e-4]),
    ("q2_k", 256, 84, [-1.909180e1, -4.224001e-1]),
    ("q3_k", 256, 110, [4.245117e0, 7.834321e-1]),
    ("q4_0", 32, 18, [3.215790e-2, 1.743862e-3]),
    ("q4_1", 32, 20, [-8.479929e-2, -4.774986e-4]),
    ("q4_k", 256, 144, [-5.439460e0, 2.711564e-2]),
    ("q5_0", 32, 22, [-1.500702e-1, 1.540225e-3]),
    ("q5_1", 32, 24, [-2.563081e-1, -1.088929e-2]),
    ("q5_k", 256, 176, [-4.603355e0, -1.020332e-1]),
    ("q6_k", 256, 210, [9.063292e-1, 8.568953e-2]),
    ("q8_0", 32, 34, [-1.071930e-2, -5.384078e-2]),
    ("q8_1", 32, 36, [1.393509e-1, -6.942692e-2]),
    ("q8_k", 256, 292, [1.015039e-25, -1.337839e-26]),
    ("tq1_0", 256, 54, [0.000000e0, 5.587415e-1]),
    ("tq2_0", 256, 66, [-7.345000e2, 2.567976e1]),
];

#[test]
fn blocks_are_decoded() {
    for &(format, elements, bytes, expected) in DECODED {
        let block: Vec<_> = (0..bytes)
            .map(|n| (n * n * 7 + n * 29 + 125) as u8)
            .collect();
        let attributes = [
            text("format", &format!("gguf:{format}")),
            ints("shape", &[2, elements as i64]),
        ];
        let x = [vec![0; bytes], block].concat();
        let net = Net::new(29).input("x", tensor(&[2 * bytes], &x));
        let y = net.node("y = DequantizePacked x", attributes).run()[0].numbers();
        let (first, second) = y.split_at(elements);
        assert!(first.iter().all(|&y| y == 0.0), "{format}");
        let weighted = (0..).zip(second).map(|(n, y)| y * f64::from(n + 1).sin());
        let found = [
            second[elements - 1],
            weighted.sum::<f64>() / elements as f64,
        ];
        for (found, expected) in found.into_iter().zip(expected) {
            let error = (found - expected).abs();
            assert!(
                error <= 1e-5 * expected.abs(),
                "{format}: {found}, not {expected}"
            );
        }
    }
}
