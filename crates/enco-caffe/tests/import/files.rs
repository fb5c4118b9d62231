//! The forms that the two files come in, and their faults.

use insta::assert_snapshot;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::{field, floats, run, weights};

const CLEAN: &str = r#"name: "net"
input: "x"
input_shape { dim: 1 dim: 2 dim: 1 dim: 1 }
layer {
  name: "it"  # a comment
  type: "InnerProduct"
  bottom: "x"
  top: "y"
  inner_product_param { num_output: 1 bias_term: false }
}
layer { name: "relu" type: "ReLU" bottom: "y" top: "y" relu_param { negative_slope: 0.5 } }
"#;

fn caffemodel() -> Vec<u8> {
    weights(&[(&[1, 2], &[1.0, -4.0])])
}

fn result(prototxt: impl AsRef<[u8]>, caffemodel: &[u8]) -> String {
    run(prototxt.as_ref(), caffemodel, &[&[2.0, 3.0]])
}

#[test]
fn every_spelling_of_the_prototxt_gives_the_same() {
    let old = CLEAN
        .replace("layer", "layers")
        .replace("\"InnerProduct\"", "INNER_PRODUCT blobs_lr: 1")
        .replace(
            "input_shape { dim: 1 dim: 2 dim: 1 dim: 1 }",
            "input_dim: [1, 2, 1, 1]",
        );
    let texts = [
        CLEAN.to_owned(),
        old,
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        CLEAN.replace('\n', "\r"),
        CLEAN
            .replace(" {", ": <")
            .replace('}', ">;")
            .replace('"', "'"),
        CLEAN
            .replace("\"it\"", r#""\151" '\x74'"#)
            .replace("0.5", "5e-1f")
            .replace("false", "False"),
        CLEAN.replace(
            "top: \"y\"\n",
            "top: \"y\" engine: \"MKLDNN\" quantization_param { scale_in: 3 }",
        ),
        CLEAN.to_owned() + "layer { type: 'SoftmaxWithLoss' bottom: 'y' include { phase: TRAIN } }",
    ];
    let wide: Vec<_> = format!("\u{feff}{CLEAN}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    for text in texts.map(String::into_bytes).into_iter().chain([wide]) {
        assert_eq!(
            result(&text, &caffemodel()),
            "y [1, 1] -5",
            "{}",
            text.escape_ascii()
        );
    }
}

#[test]
fn older_and_smaller_weights_give_the_same() {
    let four_axes = [&[8, 1, 16, 1, 24, 1, 32, 2][..], &floats(&[1.0, -4.0])].concat();
    let halves = [
        field(7, &field(1, &[1, 2])),
        vec![80, 2],
        field(12, &[0x00, 0x3c, 0x00, 0xc4]),
    ]
    .concat();
    for file in [
        field(2, &[field(4, b"it"), field(6, &four_axes)].concat()),
        field(
            2,
            &field(1, &[field(1, b"it"), field(50, &four_axes)].concat()),
        ),
        field(100, &[field(1, b"it"), field(7, &halves)].concat()),
    ] {
        assert_eq!(result(CLEAN, &file), "y [1, 1] -5");
    }
}

#[test]
fn faults_are_named() {
    let changes = [
        ("negative_slope", "negativ_slope"),
        ("relu_param", "relu_parm"),
        ("0.5", "0,5"),
        ("0.5", "half"),
        ("num_output: 1", "num_output: 3"),
        ("num_output: 1", "num_output: 1 num_output: 1"),
        ("bias_term: false", ""),
        ("bottom: \"y\"", "bottom: \"z\""),
        ("\"ReLU\"", "\"SoftmaxWithLoss\""),
        ("\"relu\"", "“relu”"),
        ("\"relu\"", "\"relu"),
        ("0.5 } }", "0.5 }"),
        ("name: \"net\"", &"a {".repeat(100_000)),
    ];
    let mut faults = changes
        .map(|(from, to)| result(CLEAN.replace(from, to), &caffemodel()))
        .to_vec();
    faults.extend(
        [&caffemodel()[..9], &weights(&[(&[1 << 30], &[1.0])])].map(|file| result(CLEAN, file)),
    );
    assert_snapshot!(faults.join("\n"), @r#"
    layer "relu": line 11 of the prototxt: the field negativ_slope is not supported here
    layer "relu": line 11 of the prototxt: the field relu_parm is not supported here
    line 11 of the prototxt: expected ":" after "5", found '}'
    layer "relu": line 11 of the prototxt: expected a number for negative_slope, found "half"
    layer "it": its blob 0 has the shape [1, 2], which does not suit its options
    layer "it": line 9 of the prototxt: num_output is given twice
    layer "it": the caffemodel has 1 blobs for it, which is too few
    layer "relu": line 11 of the prototxt: no earlier layer writes "z"
    this prototxt is for training, so use the one for deployment: unsupported operators: SoftmaxWithLoss (1)
    line 11 of the prototxt: expected a value, found '“'
    line 11 of the prototxt: expected ":" after "ReLU", found '"'
    line 11 of the prototxt: the bracket that opens here is never closed
    line 1 of the prototxt: brackets are nested over the limit of 32 levels
    the caffemodel: the file is truncated or damaged: failed to decode Protobuf message: Caffemodel.layers: buffer underflow
    layer "it": a blob of the shape [1073741824] has 1 values
    "#);
}

#[test]
fn a_name_or_its_weights_cannot_be_copied_without_bound() {
    let long = CLEAN.replace("\"relu\"", &format!("'{}'", "x".repeat(2000)));
    assert_eq!(
        result(long, &caffemodel()),
        "line 11 of the prototxt: a name is over the limit of 1024 bytes"
    );
    let text = "input: 'x' ".to_owned()
        + &"layer { name: 'it' type: 'Scale' bottom: 'x' top: 'x' }".repeat(1000);
    let refusal = result(text, &weights(&[(&[100_000], &[1.0; 100_000])]));
    assert_eq!(
        refusal,
        r#"layer "it": the model expands to over the limit of 141498288 bytes"#
    );
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 2000, ..Config::default() })]

    #[test]
    fn any_layer_on_any_rank_is_refused_or_valid(
        kind in prop::sample::select(enco_caffe::operators()),
        rank in 0..6usize,
        bottoms in 0..4usize,
        options in prop::collection::vec(
            (prop::sample::select(&["axis", "num_axes", "num_output", "kernel_size", "group", "end_axis", "order"][..]), -3..4),
            0..3,
        ),
    ) {
        let options: String = options.iter().map(|(name, value)| format!("{name}: {value} ")).collect();
        let dims = "dim: 2 ".repeat(rank);
        let bottoms = "bottom: 'x' ".repeat(bottoms);
        let field = kind.to_lowercase();
        let text = format!(
            "input: 'x' input_shape {{ {dims} }} layer {{ name: 'it' type: '{kind}' {bottoms} top: 'y' {field}_param {{ {options} }} }}"
        );
        let outcome = enco_caffe::import(text.as_bytes(), &weights(&[(&[2][..], &[1.0, 2.0][..]); 3]));
        prop_assert!(!matches!(outcome, Err(enco_caffe::Error::Unverified(_))));
    }
}

#[test]
fn learned_blobs_that_a_layer_would_not_use_are_refused() {
    // In NVIDIA's fork, a filler makes the layer learn a scale and a bias too.
    let prototxt = br#"input: "x" input_shape { dim: [1, 1] }
        layer { name: "it" type: "BatchNorm" bottom: "x" top: "y" batch_norm_param { scale_filler {} } }"#;
    let blob: crate::Blob<'_> = (&[1], &[1.0]);
    assert_eq!(
        crate::run(prototxt, &crate::weights(&[blob; 5]), &[&[0.0]]),
        r#"layer "it": the caffemodel has 5 blobs for it, but its options call for 3"#
    );
}
