//! Files with several signatures, and inputs that the caller resizes.

use enco::{Input, Options, Shape};
use nncc_core::Blob;

use crate::flatbuffer::{Field, Table};
use crate::model::*;

fn signature(key: &str, subgraph: i64, output: &str) -> Table {
    let port = |name: &str, tensor| {
        Field::Tables(vec![vec![
            (0, Field::bytes(name)),
            (1, Field::Number(tensor)),
        ]])
    };
    vec![
        (0, port("x", 0)),
        (1, port(output, 1)),
        (2, Field::bytes(key)),
        (4, Field::Number(subgraph)),
    ]
}

/// The first subgraph rectifies, and the second doubles. The last signature leads nowhere.
fn file(signatures: usize) -> Vec<u8> {
    let mut model = Model::default();
    let x = model.input(FLOAT32, &[2]);
    let doubled = model.apply(ADD, &[x, x], &[]);
    model.end_subgraph(&[doubled]);
    let x = model.input(FLOAT32, &[2]);
    let rectified = model.apply(RELU, &[x], &[]);
    model.signatures = vec![
        signature("double", 1, "twice"),
        signature("rectify", 0, "positive"),
        signature("lost", 7, "y"),
    ];
    model.signatures.truncate(signatures);
    model.write(&[rectified])
}

fn run(options: Options, x: &[f32]) -> String {
    let run = || {
        let mut session = enco::Model::from_bytes(&file(3), &options)?.session();
        let output = &session.run(&[Input::new(&[x.len()], x).named("x")])?[0];
        Ok(format!("{} {:?}", output.name(), output.values::<f32>()?))
    };
    run().unwrap_or_else(|error: enco::Error| error.to_string())
}

#[test]
fn any_signature_runs() {
    let with = |key: &str| run(Options::default().signature(key), &[-1.0, 3.0]);
    assert_eq!(with("double"), "twice [-2.0, 6.0]");
    assert_eq!(with("rectify"), "positive [0.0, 3.0]");
    assert_eq!(run(Options::default(), &[-1.0, 3.0]), with("rectify"));
    assert_eq!(with("lost"), "there is no subgraph 7; the file lists 2");
    assert_eq!(
        with("other"),
        r#"there is no signature "other", only ["double", "rectify", "lost"]"#
    );
}

#[test]
fn a_fixed_input_takes_another_shape_only_if_it_is_resized() {
    let resized = |input| Options::default().resize(input, Shape::new([3]).unwrap());
    let x = [1.0, -2.0, 3.0];
    assert!(run(Options::default(), &x).contains("expected the shape [2]"));
    assert_eq!(run(resized(0), &x), "positive [1.0, 0.0, 3.0]");
    assert_eq!(run(resized(1), &x), "there is no input 1 to resize");
}

#[test]
fn the_signatures_are_listed() {
    assert_eq!(
        crate::import(&file(2)).unwrap().module.metadata["signatures"],
        "double, rectify"
    );
    let interfaces =
        |signatures| enco_tflite::interfaces(&Blob::copy_of(&file(signatures)).unwrap());
    let listed = interfaces(2).unwrap();
    let names = listed.iter().map(|interface| {
        (
            interface.signature.as_deref(),
            interface.outputs[0].alias.as_deref(),
        )
    });
    assert!(names.eq([
        (None, None),
        (Some("double"), Some("twice")),
        (Some("rectify"), Some("positive"))
    ]));
    assert!(interfaces(3).is_err());
}
