//! The domain `ai.onnx.ml`.

use insta::assert_snapshot;
use nncc_core::Tensor;
use proptest::prelude::*;

use crate::net::*;
use crate::proto::Attribute;

/// `outputs = Operator` on the input `x`.
fn apply(x: Tensor, node: &str, attributes: impl IntoIterator<Item = Attribute>) -> Net {
    let node = format!("{} x", node.replace("= ", "= ai.onnx.ml."));
    Net::new(17).input("x", x).node(&node, attributes)
}

fn column(values: &[f32]) -> Tensor {
    floats(&[values.len(), 1], values)
}

fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + (-x).exp())
}

#[test]
fn features_are_prepared() {
    let check = |operator: &str, attributes: &[Attribute], expected: [f32; 4]| {
        let x = floats(&[2, 2], &[3.0, -4.0, 0.0, 0.0]);
        apply(x, &format!("y = {operator}"), attributes.to_vec())
            .check(&[floats(&[2, 2], &expected)]);
    };
    let scaling = [reals("offset", &[1.0, 2.0]), reals("scale", &[0.5])];
    check("Scaler", &scaling, [1.0, -3.0, -0.5, -1.0]);
    for (norm, size) in [("MAX", 3.0), ("L1", 7.0), ("L2", 5.0)] {
        check(
            "Normalizer",
            &[text("norm", norm)],
            [3.0 / size, -4.0 / size, 0.0, 0.0],
        );
    }
    check(
        "Binarizer",
        &[float("threshold", -4.0)],
        [1.0, 0.0, 1.0, 1.0],
    );
    check(
        "Imputer",
        &[reals("imputed_value_floats", &[7.0, 8.0])],
        [3.0, -4.0, 7.0, 8.0],
    );
    let missing = [
        float("replaced_value_float", f32::NAN),
        reals("imputed_value_floats", &[7.0]),
    ];
    apply(column(&[f32::NAN, 0.0]), "y = Imputer", missing).check(&[column(&[7.0, 0.0])]);

    Net::new(17)
        .input("x", counting(&[1, 3]))
        .input("picks", list(&[2, 1]))
        .node("a = ai.onnx.ml.ArrayFeatureExtractor x picks", [])
        .node(
            "y = ai.onnx.ml.FeatureVectorizer a x",
            [ints("inputdimensions", &[3, 2])],
        )
        .check(&[floats(&[1, 5], &[2.0, 1.0, 0.0, 0.0, 1.0])]);
}

#[test]
fn categories_are_encoded() {
    let one_hot = |zeros| {
        let attributes = [ints("cats_int64s", &[5, 2]), int("zeros", zeros)];
        apply(list(&[2, 3]), "y = OneHotEncoder", attributes)
    };
    one_hot(1).check(&[floats(&[2, 2], &[0.0, 1.0, 0.0, 0.0])]);
    assert!(one_hot(0).try_run().is_err());
    let mapping = [
        reals("keys_floats", &[0.5, f32::NAN]),
        ints("values_int64s", &[10, 20]),
        int("default_int64", 7),
    ];
    apply(
        floats(&[3], &[f32::NAN, 1.0, 0.5]),
        "y = LabelEncoder",
        mapping,
    )
    .check(&[list(&[20, 7, 10])]);
}

#[test]
fn linear_models() {
    let regress = |transform, expected: [f32; 3]| {
        let attributes = [
            int("targets", 3),
            reals("coefficients", &[1.0, 0.5, 0.0]),
            reals("intercepts", &[-1.5, -1.0, 0.5]),
            text("post_transform", transform),
        ];
        apply(column(&[2.0]), "y = LinearRegressor", attributes)
            .check(&[floats(&[1, 3], &expected)]);
    };
    regress("NONE", [0.5, 0.0, 0.5]);
    regress("LOGISTIC", [0.5, 0.0, 0.5].map(sigmoid));
    regress("SOFTMAX", [0.383652, 0.232697, 0.383652]);
    regress("SOFTMAX_ZERO", [0.5, 0.0, 0.5]);
    let probit = [
        reals("coefficients", &[1.0]),
        text("post_transform", "PROBIT"),
    ];
    let quantiles = apply(column(&[0.1, 0.7]), "y = LinearRegressor", probit).run()[0].numbers();
    assert!((quantiles[0] + 1.2816).abs() < 1e-3 && (quantiles[1] - 0.5244).abs() < 1e-3);

    let binary = [
        ints("classlabels_ints", &[4, 9]),
        reals("coefficients", &[2.0]),
        reals("intercepts", &[-1.0]),
        text("post_transform", "LOGISTIC"),
    ];
    let scores = floats(&[2, 2], &[1.0, -1.0, -3.0, 3.0].map(sigmoid));
    apply(column(&[0.0, 2.0]), "label y = LinearClassifier", binary)
        .check(&[list(&[4, 9]), scores]);
}

#[test]
fn strings_and_maps_leave_as_tensors_whose_classes_the_metadata_names() {
    let labels = || texts("classlabels_strings", "low high");
    let model = [labels(), reals("coefficients", &[-1.0, 1.0])];
    let net = apply(
        column(&[3.0, -2.0]),
        "label scores = LinearClassifier",
        model,
    )
    .node("map = ai.onnx.ml.ZipMap scores", [labels()])
    .outputs("label map");
    net.check(&[list(&[1, 0]), floats(&[2, 2], &[-3.0, 3.0, 2.0, -2.0])]);
    let metadata = net.import().unwrap().module.metadata;
    assert_eq!(metadata["label.classes"], "low\nhigh");
    assert_eq!(metadata["map.classes"], "low\nhigh");
    let as_number = net.node("y = Cast label", [int("to", 1)]);
    assert_snapshot!(as_number.import().unwrap_err(), @r#"Cast node "y": expected a tensor as input 0"#);
}

#[test]
fn support_vectors_meet_each_kernel() {
    let check = |kernel, gamma, function: fn(f32, f32) -> f32| {
        let attributes = [
            int("n_supports", 2),
            reals("support_vectors", &[1000.0, 1001.0]),
            reals("coefficients", &[2.0, -1.0]),
            reals("rho", &[0.25]),
            text("kernel_type", kernel),
            reals("kernel_params", &[gamma, -1.5, 3.0]),
        ];
        let x = 1000.125;
        let expected = 2.0 * function(x, 1000.0) - function(x, 1001.0) + 0.25;
        apply(column(&[x]), "y = SVMRegressor", attributes).check(&[column(&[expected])]);
    };
    check("LINEAR", 0.0, |x, v| x * v);
    check("POLY", 1e-6, |x, v| (1e-6 * x * v - 1.5).powi(3));
    check("SIGMOID", 1e-6, |x, v| (1e-6 * x * v - 1.5).tanh());
    check("RBF", 0.5, |x, v| (-0.5 * (x - v).powi(2)).exp());
    check("RBF", 100.0, |x, v| (-100.0 * (x - v).powi(2)).exp());
}

#[test]
fn classes_compete_in_pairs() {
    let contest = |more: &[Attribute]| {
        let attributes = [
            ints("classlabels_ints", &[7, 8, 9]),
            ints("vectors_per_class", &[1, 2, 1]),
            reals("support_vectors", &[1.0, 2.0, 3.0, 4.0]),
            reals("coefficients", &[1.0, -1.0, 0.5, -0.5, 3.0, 1.0, 1.0, -1.0]),
            reals("rho", &[-1.0, 0.0, 0.5]),
        ];
        apply(
            column(&[1.0, -2.0]),
            "label y = SVMClassifier",
            [&attributes, more].concat(),
        )
    };
    let margins = floats(&[2, 3], &[-0.5, 1.0, 1.5, -2.0, -2.0, -1.5]);
    contest(&[]).check(&[list(&[8, 9]), margins]);

    // In the first row the odds of the pairs are those of 1 : e^0.5 : e^-1.
    let outputs = contest(&[reals("prob_a", &[-1.0; 3]), reals("prob_b", &[0.0; 3])]).run();
    let shares = [1.0, 0.5f64.exp(), (-1f64).exp()];
    for (found, share) in outputs[1].numbers().into_iter().zip(shares) {
        assert!((found - share / shares.iter().sum::<f64>()).abs() < 5e-3);
    }
}

/// Trees of one test on the first feature each. `weights` are those of the true and the false leaf
/// in turn.
fn stumps(prefix: &str, thresholds: &[f32], targets: &[i64], weights: &[f32]) -> Vec<Attribute> {
    let count = thresholds.len();
    let trees = |times| {
        (0..count as i64)
            .flat_map(move |n| vec![n; times])
            .collect::<Vec<_>>()
    };
    let values: Vec<_> = thresholds.iter().flat_map(|&x| [x; 3]).collect();
    vec![
        ints("nodes_treeids", &trees(3)),
        ints("nodes_nodeids", &[5, 1, 9].repeat(count)),
        texts("nodes_modes", &"BRANCH_LEQ LEAF LEAF ".repeat(count)),
        ints("nodes_featureids", &[0; 3].repeat(count)),
        reals("nodes_values", &values),
        ints("nodes_truenodeids", &[1, 0, 0].repeat(count)),
        ints("nodes_falsenodeids", &[9, 0, 0].repeat(count)),
        ints(&format!("{prefix}_treeids"), &trees(2)),
        ints(&format!("{prefix}_nodeids"), &[1, 9].repeat(count)),
        ints(&format!("{prefix}_ids"), targets),
        reals(&format!("{prefix}_weights"), weights),
    ]
}

#[test]
fn trees_are_combined() {
    let check = |aggregate, targets: &[i64], expected: [f32; 4]| {
        let mut attributes = stumps("target", &[0.0, 2.0], targets, &[1.0, 2.0, 4.0, 8.0]);
        attributes.extend([
            int("n_targets", 2),
            text("aggregate_function", aggregate),
            reals("base_values", &[10.0, 20.0]),
        ]);
        apply(column(&[0.0, 3.0]), "y = TreeEnsembleRegressor", attributes)
            .check(&[floats(&[2, 2], &expected)]);
    };
    check("SUM", &[0, 1, 0, 1], [15.0, 20.0, 10.0, 30.0]);
    check("SUM", &[1, 1, 0, 0], [14.0, 21.0, 18.0, 22.0]);
    check("AVERAGE", &[1, 1, 0, 0], [12.0, 20.5, 14.0, 21.0]);
    check("MIN", &[0, 1, 0, 1], [11.0, 20.0, 10.0, 22.0]);
    check("MAX", &[0, 1, 0, 1], [14.0, 20.0, 10.0, 28.0]);
}

#[test]
fn trees_choose_a_class() {
    let classify = |labels: &[i64], classes: &[i64], weights: &[f32], transform| {
        let mut attributes = stumps("class", &[0.0], classes, weights);
        attributes.extend([
            ints("classlabels_int64s", labels),
            text("post_transform", transform),
        ]);
        apply(
            column(&[0.0, 1.0]),
            "label y = TreeEnsembleClassifier",
            attributes,
        )
    };
    let votes = floats(&[2, 2], &[0.7, 0.3, 0.2, 0.8]);
    classify(&[4, 6], &[0, 0], &[0.3, 0.8], "NONE").check(&[list(&[4, 6]), votes]);
    let margins = floats(&[2, 2], &[-0.3, 0.3, 0.8, -0.8].map(sigmoid));
    classify(&[4, 6], &[0, 0], &[0.3, -0.8], "LOGISTIC").check(&[list(&[6, 4]), margins]);
    let scores = floats(&[2, 3], &[0.0, 0.0, 0.3, 0.0, 0.8, 0.0]);
    classify(&[4, 6, 8], &[2, 1], &[0.3, 0.8], "NONE").check(&[list(&[8, 6]), scores]);
}

#[test]
fn trees_that_make_no_sense_are_refused() {
    let refusal = |changed: Attribute| {
        let mut attributes = stumps("target", &[0.0], &[0, 0], &[1.0, 2.0]);
        attributes.retain(|attribute| attribute.name != changed.name);
        attributes.push(changed);
        let net = apply(column(&[0.0]), "y = TreeEnsembleRegressor", attributes);
        let message = net.import().unwrap_err().to_string();
        message.split_once(": ").unwrap().1.to_owned()
    };
    assert_snapshot!(refusal(ints("nodes_truenodeids", &[5, 0, 0])), @"a tree has a cycle");
    assert_snapshot!(refusal(ints("nodes_truenodeids", &[2, 0, 0])), @"tree 0 has no node 2");
    assert_snapshot!(refusal(ints("nodes_featureids", &[0])), @"expected 3 nodes_featureids, found 1");
    assert_snapshot!(refusal(ints("target_ids", &[0, 1])), @"there is no target 1");
    assert_snapshot!(refusal(text("post_transform", "LOGISTIC")), @"Logistic transforms of a single score, on which engines disagree, are not supported");
}

/// Where comparisons are most easily wrong.
const EDGES: [f32; 9] = [
    f32::NEG_INFINITY,
    -1.0,
    -0.0,
    0.0,
    1e-45,
    1.0,
    f32::MAX,
    f32::INFINITY,
    f32::NAN,
];

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    /// The tree is a chain, which ends at the first test that holds and gives its position.
    #[test]
    fn every_test_sends_every_value_its_own_way(
        tests in prop::collection::vec((0u8..7, prop::sample::select(&EDGES[..]), any::<bool>()), 1..4),
        set in prop::sample::subsequence(&EDGES[..8], 0..6),
    ) {
        let count = tests.len();
        let end = |x: f32| {
            let holds = |&(mode, value, holds_if_missing): &(u8, f32, bool)| {
                let outcomes = [x <= value, x < value, x >= value, x > value, x == value, x != value, set.contains(&x)];
                outcomes[usize::from(mode)] || x.is_nan() && holds_if_missing
            };
            tests.iter().position(holds).unwrap_or(count) as f32
        };
        let modes: Vec<_> = tests.iter().map(|test| test.0).collect();
        let values: Vec<_> = tests.iter().map(|test| test.1).collect();
        let sides: Vec<_> = tests.iter().map(|test| i64::from(test.2)).collect();
        let sets = [&set[..], &[f32::NAN]].concat().repeat(count);
        let positions: Vec<_> = (0..=count as i64).collect();
        let is_last: Vec<_> = (1..=count).map(|n| i64::from(n == count)).collect();
        let attributes = [
            ints("tree_roots", &[0]),
            table("nodes_modes", tensor(&[count], &modes)),
            table("nodes_splits", floats(&[count], &values)),
            table("membership_values", floats(&[sets.len()], &sets)),
            ints("nodes_missing_value_tracks_true", &sides),
            ints("nodes_featureids", &vec![1; count]),
            ints("nodes_truenodeids", &positions[..count]),
            ints("nodes_trueleafs", &vec![1; count]),
            ints("nodes_falsenodeids", &positions[1..]),
            ints("nodes_falseleafs", &is_last),
            ints("leaf_targetids", &vec![0; count + 1]),
            table("leaf_weights", counting(&[count + 1])),
        ];
        let x = floats(&[EDGES.len(), 2], EDGES.map(|x| [0.5, x]).as_flattened());
        apply(x, "y = TreeEnsemble", attributes).check(&[column(&EDGES.map(end))]);
    }
}
