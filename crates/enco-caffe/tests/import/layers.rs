//! What each layer computes. The expected values follow from Caffe's definitions.

use crate::{Blob, run, weights};

/// Checks a layer on the input `[1, 2, 2, 2]` with the values -1, 2, 3, 4 and 5, 6, 7, 8.
#[track_caller]
fn check(kind: &str, options: &str, blobs: &[Blob<'_>], expected: &str) {
    let text = format!(
        "input: 'x' input_shape {{ dim: [1, 2, 2, 2] }} layer {{ name: 'it' type: '{kind}' bottom: 'x' top: 'y' {options} }}"
    );
    let found = run(
        text.as_bytes(),
        &weights(blobs),
        &[&[-1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0]],
    );
    assert_eq!(found.strip_prefix("y ").unwrap_or(&found), expected);
}

#[test]
fn windows() {
    let row = "convolution_param { num_output: 1 kernel_h: 1 kernel_w: 2 }";
    check(
        "Convolution",
        row,
        &[(&[1, 2, 1, 2], &[1.0, 10.0, 100.0, 1000.0]), (&[1], &[0.5])],
        "[1, 1, 2, 1] 6519.5 8743.5",
    );
    let wide = "convolution_param { num_output: 2 group: 2 kernel_size: [1, 2] stride: [1, 2] bias_term: false }";
    let doubled = "[1, 2, 2, 4] -1 -2 2 4 3 6 4 8 0 -5 0 -6 0 -7 0 -8";
    check(
        "Deconvolution",
        wide,
        &[(&[2, 1, 1, 2], &[1.0, 2.0, 0.0, -1.0])],
        doubled,
    );
    let columns = "inner_product_param { num_output: 2 axis: 3 transpose: true bias_term: false }";
    check(
        "InnerProduct",
        columns,
        &[(&[2, 2], &[1.0, 1.0, 0.0, 1.0])],
        "[1, 2, 2, 2] -1 1 3 7 5 11 7 15",
    );
    check(
        "Pooling",
        "pooling_param { global_pooling: true }",
        &[],
        "[1, 2, 1, 1] 4 8",
    );
    // The last window overhangs the padding, and only the part that is inside that counts.
    let overhanging = "pooling_param { pool: AVE kernel_h: 2 kernel_w: 3 stride: 2 pad_w: 1 }";
    check(
        "Pooling",
        overhanging,
        &[],
        "[1, 2, 1, 2] 1.3333 1.5 4.3333 3.5",
    );
}

#[test]
fn elements() {
    let plain = |kind, options, blobs, values| {
        check(kind, options, blobs, &format!("[1, 2, 2, 2] {values}"))
    };
    plain(
        "ReLU",
        "relu_param { negative_slope: .5 }",
        &[],
        "-0.5 2 3 4 5 6 7 8",
    );
    plain("PReLU", "", &[(&[2], &[3.0, 9.0])], "-3 2 3 4 5 6 7 8");
    plain(
        "Power",
        "power_param { power: 2 scale: -1 shift: 1 }",
        &[],
        "4 1 4 9 16 25 36 49",
    );
    plain(
        "Exp",
        "exp_param { base: 2 shift: -4 }",
        &[],
        "0.0313 0.25 0.5 1 2 4 8 16",
    );
    plain(
        "Threshold",
        "threshold_param { threshold: 4 }",
        &[],
        "0 0 0 0 1 1 1 1",
    );
    plain(
        "Scale",
        "scale_param { bias_term: true }",
        &[(&[2], &[2.0, 0.0]), (&[2], &[1.0, 3.0])],
        "-1 5 7 9 3 3 3 3",
    );
    plain(
        "Bias",
        "bias_param { axis: 2 }",
        &[(&[2], &[10.0, 20.0])],
        "9 12 23 24 15 16 27 28",
    );
    plain(
        "Eltwise",
        "bottom: 'x' eltwise_param { coeff: [3, -1] }",
        &[],
        "-2 4 6 8 10 12 14 16",
    );
    let sums: &[Blob<'_>] = &[(&[2], &[2.0, 10.0]), (&[2], &[8.0, 2.0]), (&[1], &[2.0])];
    plain(
        "BatchNorm",
        "batch_norm_param { eps: 0 }",
        sums,
        "-1 0.5 1 1.5 0 1 2 3",
    );
    plain(
        "MVN",
        "mvn_param { normalize_variance: false }",
        &[],
        "-3 0 1 2 -1.5 -0.5 0.5 1.5",
    );
    let across = "lrn_param { local_size: 3 alpha: 3 beta: 0.5 k: 0 }";
    let lengths = "-0.1961 0.3162 0.3939 0.4472 0.9806 0.9487 0.9191 0.8944";
    plain("LRN", across, &[], lengths);
    plain(
        "Normalize",
        "norm_param { across_spatial: false }",
        &[(&[], &[1.0])],
        lengths,
    );
}

#[test]
fn movement_and_reductions() {
    check(
        "Permute",
        "permute_param { order: [0, 3] }",
        &[],
        "[1, 2, 2, 2] -1 3 5 7 2 4 6 8",
    );
    check(
        "Flatten",
        "flatten_param { end_axis: -2 }",
        &[],
        "[1, 4, 2] -1 2 3 4 5 6 7 8",
    );
    check(
        "Reshape",
        "reshape_param { shape { dim: [0, 1] } axis: 1 num_axes: 1 }",
        &[],
        "[1, 2, 1, 2, 2] -1 2 3 4 5 6 7 8",
    );
    check(
        "Slice",
        "top: 'z' slice_param { axis: -1 slice_point: 1 }",
        &[],
        "[1, 2, 2, 1] -1 3 5 7; z [1, 2, 2, 1] 2 4 6 8",
    );
    check(
        "Reduction",
        "reduction_param { operation: ASUM axis: 2 coeff: 2 }",
        &[],
        "[1, 2] 20 52",
    );
    check(
        "ArgMax",
        "argmax_param { top_k: 2 out_max_val: true }",
        &[],
        "[1, 2, 2, 1] 7 6 8 7",
    );
    check(
        "Crop",
        "bottom: 'x' crop_param { offset: 1 }",
        &[],
        "Reshape \"it\": cannot reshape [1, 2, 1, 1] to [0, 0, 2, 2]",
    );
}

#[test]
fn detections_are_suppressed_sorted_and_padded() {
    let text = "
        layer { type: 'Input' top: ['map', 'loc', 'conf']
                input_param { shape { dim: [1, 1, 1, 3] } shape { dim: [2, 12] } shape { dim: [2, 9] } } }
        layer { type: 'PriorBox' bottom: ['map', 'map'] top: 'priors' prior_box_param { min_size: 1 variance: 1 } }
        layer { type: 'DetectionOutput' bottom: ['loc', 'conf', 'priors'] top: 'found'
                detection_output_param { num_classes: 3 code_type: CENTER_SIZE keep_top_k: 2 confidence_threshold: 0.25 } }
    ";
    // In the first image the second box is moved onto the first, which beats it in class 2.
    let mut offsets = [0.0; 24];
    offsets[4] = -1.0;
    let scores = [
        [1.0, 0.0, 0.9, 1.0, 0.0, 0.8, 1.0, 0.5, 0.3],
        [1.0, 0.0, 0.0, 1.0, 0.7, 0.25, 1.0, 0.0, 0.0],
    ];
    assert_eq!(
        run(
            text.as_bytes(),
            &[],
            &[&[0.0; 3], &offsets, scores.as_flattened()]
        ),
        "found [1, 1, 4, 7] 0 2 0.9 0 0 0.3333 1 0 1 0.5 0.6667 0 1 1 1 1 0.7 0.3333 0 0.6667 1 0 0 0 0 0 0 0"
    );
}

#[test]
fn the_table_is_sorted() {
    assert!(enco_caffe::operators().is_sorted());
}
