//! Files that are cut short, corrupted, or made to be expensive.

use enco_tflite::Error;
use insta::assert_snapshot;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::flatbuffer::{self, Field};
use crate::model::*;
use crate::{SAMPLE, import};

#[test]
fn other_files_are_not_taken_for_models() {
    for file in [&b""[..], b"TFL3", b"\x93NUMPY\x01\x00"] {
        assert!(!enco_tflite::recognises(file));
        assert_eq!(
            import(file).unwrap_err().to_string(),
            r#"not a TFLite or circle model: expected the identifier "TFL3" or "CIR0" at byte 4"#
        );
    }
    assert_snapshot!(
        import(&flatbuffer::write(&vec![])).unwrap_err(),
        @"files of schema version 0, rather than 3, are not supported"
    );
}

#[test]
fn a_truncation_is_noticed_unless_it_loses_nothing_that_is_read() {
    let whole = import(SAMPLE).unwrap().to_string();
    for len in 8..SAMPLE.len() {
        match import(&SAMPLE[..len]) {
            Ok(code) => assert_eq!(code.to_string(), whole, "at {len} bytes"),
            Err(error) => assert!(
                error.to_string().contains("truncated"),
                "at {len} bytes: {error}"
            ),
        }
    }
    assert_snapshot!(
        import(&SAMPLE[..12]).unwrap_err(),
        @"the file is truncated or damaged: expected a whole Model table, listed from byte 0"
    );
    assert_snapshot!(
        import(&SAMPLE[..SAMPLE.len() / 2]).unwrap_err(),
        @"the file is truncated or damaged: expected a whole Buffer table, listed from byte 284"
    );
}

#[test]
fn a_corrupted_file_is_refused_in_plain_text_or_gives_valid_code() {
    let config = Config {
        cases: 5000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    let byte = prop_oneof![any::<u8>(), 0..32u8, Just(0x7f), Just(0x80), Just(0xff)];
    let edits = prop::collection::vec((0..SAMPLE.len(), byte), 1..6);
    let outcome = TestRunner::new(config).run(&edits, |edits| {
        let mut file = SAMPLE.to_vec();
        edits.into_iter().for_each(|(at, byte)| file[at] = byte);
        match import(&file) {
            Ok(code) => prop_assert_eq!(code.verify(), Ok(())),
            Err(error) => prop_assert!(!error.to_string().contains(char::is_control), "{error:?}"),
        }
        Ok(())
    });
    outcome.unwrap();
}

fn assert_repetitive(file: &[u8]) {
    assert!(file.len() < 300_000);
    let mut error = import(file).unwrap_err();
    while let Error::At { cause, .. } = error {
        error = *cause;
    }
    assert!(matches!(error, Error::Expansive(_)), "{error}");
}

#[test]
fn shared_tables_cannot_multiply_the_work() {
    let model = |subgraphs| {
        flatbuffer::write(&vec![
            (0, Field::Number(3)),
            (1, Field::Tables(vec![vec![]])),
            (2, subgraphs),
        ])
    };
    let many_operators = vec![(3, Field::Repeated(vec![], 20_000))];
    assert_repetitive(&model(Field::Repeated(many_operators, 20_000)));

    let long_names = Field::Repeated(vec![(3, Field::bytes([b'x'; 100_000]))], 20_000);
    assert_repetitive(&model(Field::Tables(vec![vec![
        (0, long_names),
        (2, Field::vector(&[0])),
    ]])));
}

#[test]
fn a_shared_buffer_cannot_multiply_the_weights() {
    let mut model = Model::default();
    model.integers(&[0; 25_000]);
    model.tensors = vec![model.tensors[0].clone(); 1000];
    assert_repetitive(&model.write(&Vec::from_iter(0..1000)));
}

#[test]
fn a_shared_parameter_cannot_multiply_the_work_of_shape_rules() {
    let mut model = Model::default();
    let x = model.input(FLOAT32, &[1]);
    let axis = model.integers(&[0]);
    let sizes = model.integers(&[0; 20_000]);
    // An open shape spares the test the work that it is about.
    model.set(x, 7, Field::vector(&[-1]));
    let parts: Vec<_> = (0..2000).map(|_| model.tensor(FLOAT32)).collect();
    model.operator(Builtin(102, 79), &[x, sizes, axis], &parts, vec![]);
    assert_repetitive(&model.write(&parts));
}
