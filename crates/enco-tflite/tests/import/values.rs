//! What the operators that are composed of several compute.

use crate::flatbuffer::{Field, numbers};
use crate::model::*;

/// Applies `build` to the numbers from 0 on. The result must not depend on whether their shape is
/// open.
pub(crate) fn on_count(shape: &[i32], build: impl Fn(&mut Model, i32) -> i32) -> String {
    let values: Vec<_> = (0..shape.iter().product()).map(|n: i32| n as f32).collect();
    let [fixed, open] = [false, true].map(|open| {
        let mut model = Model::default();
        let x = model.input(FLOAT32, shape);
        if open {
            model.set(x, 7, Field::vector(&[-1]));
        }
        let y = build(&mut model, x);
        model.runs(&[y], &values, 1)
    });
    assert_eq!(fixed, open);
    fixed
}

/// An operator whose other inputs are constant integers.
fn with_lists(shape: &[i32], builtin: Builtin, lists: &[&[i32]], options: &[i64]) -> String {
    on_count(shape, |model, x| {
        let inputs: Vec<_> = [x]
            .into_iter()
            .chain(lists.iter().map(|list| model.integers(list)))
            .collect();
        model.apply(builtin, &inputs, options)
    })
}

#[test]
fn slices() {
    let strided =
        |lists: &[&[i32]], masks: &[i64]| with_lists(&[2, 3], Builtin(45, 32), lists, masks);
    assert_eq!(
        strided(&[&[-1, 0], &[0, 0], &[1, -2]], &[2, 2, 0, 0, 1]),
        "[2] 5 3"
    );
    assert_eq!(
        strided(&[&[0, 1, 0], &[0, 2, 0], &[1, 1, 1]], &[0, 0, 1, 4, 2]),
        "[2, 1] 1 4"
    );
    assert_eq!(
        strided(&[&[1, 1], &[1, 2], &[1, 1]], &[0, 0, 0, 0, 0, 1]),
        "[1, 2] 4 5"
    );
    assert_eq!(
        with_lists(&[2, 3], Builtin(65, 0), &[&[1, 1], &[1, -1]], &[]),
        "[1, 2] 4 5"
    );
    assert_eq!(
        with_lists(&[2, 3], Builtin(105, 0), &[&[-1]], &[]),
        "[2, 3] 2 1 0 5 4 3"
    );
    assert_eq!(
        with_lists(&[2, 3], Builtin(112, 87), &[&[2, 3]], &[1, 0]),
        "[2, 3] 1 0 2 5 4 3"
    );
    let update = |model: &mut Model, x| {
        let inputs = [
            x,
            model.floats(&[1, 2], &[8.0, 9.0]),
            model.integers(&[5, -1]),
        ];
        model.apply(Builtin(151, 0), &inputs, &[])
    };
    assert_eq!(on_count(&[2, 3], update), "[2, 3] 0 1 2 8 9 5");
}

#[test]
fn blocks() {
    assert_eq!(
        with_lists(&[1, 2, 4, 1], Builtin(26, 19), &[], &[2]),
        "[1, 1, 2, 4] 0 1 4 5 2 3 6 7"
    );
    assert_eq!(
        with_lists(&[1, 1, 2, 4], Builtin(5, 94), &[], &[2]),
        "[1, 2, 4, 1] 0 1 4 5 2 3 6 7"
    );
    assert_eq!(
        with_lists(&[1, 3, 1], Builtin(38, 0), &[&[2], &[0, 1]], &[]),
        "[2, 2, 1] 0 2 1 0"
    );
    assert_eq!(
        with_lists(&[2, 2, 1], Builtin(37, 0), &[&[2], &[1, 0]], &[]),
        "[1, 3, 1] 2 1 3"
    );
}

#[test]
fn segments() {
    assert_eq!(
        with_lists(&[3, 1], Builtin(125, 0), &[&[0, 1, 1]], &[]),
        "[2, 1] 0 3"
    );
    assert_eq!(
        with_lists(&[4], Builtin(155, 0), &[&[0, 1, -1, 1], &[3]], &[]),
        "[3] 0 4 0"
    );
}

/// The input's greatest value is 127, so it is quantised exactly.
#[test]
fn packed_weights_with_a_float_input() {
    let layer = |model: &mut Model, x| {
        let weights = model.constant(
            17,
            &[2, 128],
            &[[0x00u8; 63].as_slice(), &[0xf2], &[0x01], &[0; 62], &[0x70]].concat(),
        );
        model.quantise(weights, &[0.5, 2.0], &[0], 0);
        let bias = model.floats(&[2], &[0.25, 0.0]);
        model.apply(FULLY_CONNECTED, &[x, weights, bias], &[])
    };
    assert_eq!(on_count(&[1, 128], layer), "[1, 2] 62.75 1778");
}

#[test]
fn sparse_blocks() {
    let mut model = Model::default();
    model.input(FLOAT32, &[1]);
    let sparse = model.floats(&[2, 4], &[1.0, 2.0, 3.0, 4.0]);
    let mut with_indices = |indices: [u8; 2]| {
        let bytes = |values: &[u8]| Field::Table(vec![(0, Field::bytes(values))]);
        let mut rows = numbers(&[1, 0, 3]);
        rows.extend([
            (3, bytes(&[0, 1, 2])),
            (4, Field::Number(3)),
            (5, bytes(&indices)),
        ]);
        let levels = Field::Tables(vec![numbers(&[0, 2]), rows, numbers(&[0, 2])]);
        model.set(
            sparse,
            6,
            Field::Table(vec![
                (0, Field::vector(&[0, 1, 2])),
                (1, Field::vector(&[1])),
                (2, levels),
            ]),
        );
        model.write(&[sparse])
    };
    assert_eq!(
        run(&with_indices([1, 0]), &[0.0], 1),
        "[2, 4] 0 0 1 2 3 4 0 0"
    );
    let refusal = crate::import(&with_indices([2, 0])).unwrap_err();
    assert_eq!(
        refusal.to_string(),
        "tensor \"t1\": a sparse index is out of range"
    );
}

#[test]
fn circles_norms() {
    let norm = |builtin, shape: &[i32]| {
        let mut model = Model::default();
        let inputs = [
            model.input(FLOAT32, shape),
            model.floats(&[2], &[1.0, 2.0]),
            model.floats(&[2], &[0.0, 10.0]),
        ];
        let y = model.apply(builtin, &inputs, &[]);
        let mut file = model.write(&[y]);
        file[4..8].copy_from_slice(b"CIR0");
        run(&file, &[1.0, 7.0, 7.0, 1.0], 1)
    };
    assert_eq!(
        norm(Builtin(-2, 254), &[1, 2, 1, 2]),
        "[1, 2, 1, 2] -1 12 1 8"
    );
    assert_eq!(norm(Builtin(-2, 254), &[1, 2, 2]), "[1, 2, 2] -1 1 12 8");
    assert_eq!(norm(Builtin(-6, 250), &[2, 2]), "[2, 2] 0.2 2.8 1.4 0.4");
}

/// A FlexBuffer map of floats, four bytes wide throughout.
pub(crate) fn flexbuffer(entries: &[(&str, f32)]) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut keys = Vec::new();
    for (key, _) in entries {
        keys.push(bytes.len());
        bytes.extend(key.bytes().chain([0]));
    }
    let point = |bytes: &mut Vec<u8>, target: usize| {
        bytes.extend(((bytes.len() - target) as u32).to_le_bytes())
    };
    let list = bytes.len();
    keys.into_iter().for_each(|key| point(&mut bytes, key));
    point(&mut bytes, list);
    bytes.extend([4, entries.len() as u32].map(u32::to_le_bytes).concat());
    let values = bytes.len();
    bytes.extend(
        entries
            .iter()
            .flat_map(|(_, value)| value.to_le_bytes())
            .chain(entries.iter().map(|_| 3 << 2 | 2)),
    );
    point(&mut bytes, values);
    [bytes, vec![9 << 2 | 2, 4]].concat()
}

/// The first two of three boxes overlap, and are best in different classes.
#[test]
fn detections() {
    let model = |options: &[u8]| {
        let mut model = Model::default();
        let offsets = model.floats(&[1, 3, 4], &[0.0; 12]);
        let scores = model.input(FLOAT32, &[1, 3, 3]);
        let anchors = model.floats(
            &[3, 4],
            &[1.0, 1.0, 2.0, 2.0, 1.0, 1.25, 2.0, 2.0, 5.0, 5.0, 2.0, 2.0],
        );
        let outputs = [(); 4].map(|()| model.tensor(FLOAT32));
        model.operator(
            Builtin(32, 0),
            &[offsets, scores, anchors],
            &outputs,
            vec![],
        );
        model.codes[0].push((1, Field::bytes("TFLite_Detection_PostProcess")));
        model.operators[0].push((5, Field::bytes(options)));
        model.write(&outputs)
    };
    let options = |regular| {
        let scales = [
            "y_scale",
            "x_scale",
            "h_scale",
            "w_scale",
            "max_classes_per_detection",
        ]
        .map(|key| (key, 1.0));
        let limits = [
            ("max_detections", 3.0),
            ("num_classes", 2.0),
            ("use_regular_nms", regular),
        ];
        flexbuffer(
            &[
                &scales[..],
                &limits,
                &[("nms_iou_threshold", 0.5), ("nms_score_threshold", 0.25)],
            ]
            .concat(),
        )
    };
    let [fast, regular] = [0.0, 1.0].map(|flag| {
        run(
            &model(&options(flag)),
            &[1.0, 0.9, 0.0, 1.0, 0.3, 0.8, 1.0, 0.0, 0.25],
            1,
        )
    });
    assert_eq!(
        fast,
        "[1, 3, 4] 0 0 2 2 4 4 6 6 0 0 0 0; [1, 3] 0 1 0; [1, 3] 0.9 0.25 0; [1] 2"
    );
    assert_eq!(
        regular,
        "[1, 3, 4] 0 0 2 2 0 0.25 2 2.25 4 4 6 6; [1, 3] 0 1 1; [1, 3] 0.9 0.8 0.25; [1] 3"
    );
    let whole = options(0.0);
    assert!((0..whole.len()).all(|len| crate::import(&model(&whole[..len])).is_err()));
}

#[test]
fn a_signature_names_the_ports_and_keeps_their_order() {
    let mut model = Model::default();
    let x = model.input(FLOAT32, &[1]);
    let outputs = [(); 2].map(|()| model.apply(RELU, &[x], &[]));
    let named =
        |name: &str, tensor: i32| vec![(0, Field::bytes(name)), (1, Field::Number(tensor.into()))];
    let results = Field::Tables(vec![named("b", outputs[1]), named("a", outputs[0])]);
    model
        .signatures
        .push(vec![(0, Field::Tables(vec![named("x", x)])), (1, results)]);
    let module = crate::import(&model.write(&outputs)).unwrap().module;
    assert!(
        module
            .inputs()
            .iter()
            .chain(module.outputs())
            .map(|port| &port.name)
            .eq(["x", "a", "b"])
    );
}

#[test]
fn weights_in_blocks_serve_a_layer_and_a_lookup() {
    const INT4: i64 = 17;
    const EMBEDDING_LOOKUP: Builtin = Builtin(7, 0);
    // Two rows of two blocks: (1, -1) and (2, 0) four times, then (7, -8) and (0, 0).
    let codes = [[0xf1u8; 4], [0x02; 4], [0x87; 4], [0; 4]];
    let table = |model: &mut Model| {
        let scales = model.floats(&[2, 2], &[1.0, 0.5, 2.0, 3.0]);
        let table = model.constant(INT4, &[2, 16], codes.as_flattened());
        let details = numbers(&[scales.into(), -1, 8]);
        model.set(
            table,
            4,
            Field::Table(vec![(4, Field::Number(2)), (5, Field::Table(details))]),
        )
    };
    let layer = on_count(&[1, 16], |model, x| {
        let weights = table(model);
        model.apply(FULLY_CONNECTED, &[x, weights], &[])
    });
    assert_eq!(layer, "[1, 2] 40 -88");
    let lookup = on_count(&[1], |model, x| {
        let inputs = [model.integers(&[1]), table(model)];
        let rows = model.apply(EMBEDDING_LOOKUP, &inputs, &[]);
        model.apply(ADD, &[rows, x], &[])
    });
    assert_eq!(
        lookup,
        "[1, 16] 14 -16 14 -16 14 -16 14 -16 0 0 0 0 0 0 0 0"
    );
}

#[test]
fn nearest_neighbours_with_both_corners_and_centres() {
    let resize = |size: &[i32]| with_lists(&[1, 2, 4, 1], Builtin(97, 74), &[size], &[1, 1]);
    assert_eq!(resize(&[1, 6]), "[1, 1, 6, 1] 4 5 6 6 7 7");
}

#[test]
fn a_batch_product_has_a_scale_for_each_column() {
    for (dtype, transposed) in [(INT16, 0), (INT16, 1), (INT8, 0), (FLOAT32, 0)] {
        let mut model = Model::default();
        let mut x = model.input(FLOAT32, &[1, 2]);
        if dtype != FLOAT32 {
            x = model.apply(Builtin(114, 0), &[x], &[]);
            model.retype(x, dtype, 1.0, 0);
        }
        let weights = model.constant(INT8, &[2, 2], &[1i8, 2, 2, 4]);
        model.quantise(weights, &[1.0, 0.25], &[0, 0], 1 - transposed);
        let mut y = model.apply(Builtin(126, 101), &[x, weights], &[0, transposed]);
        if dtype != FLOAT32 {
            model.retype(y, dtype, 0.5, 0);
            y = model.apply(DEQUANTIZE, &[y], &[]);
        }
        assert_eq!(model.runs(&[y], &[127.0, -61.0], 1), "[1, 2] 5 2.5");
    }
}
