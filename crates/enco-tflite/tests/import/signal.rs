//! The signal operators that are composed of others, and the forms that are refused.

use crate::flatbuffer::Field;
use crate::model::*;
use crate::values::flexbuffer;

const BOOL: i64 = 6;
const UINT32: i64 = 15;
const CAST: Builtin = Builtin(53, 0);

type Options<'a> = &'a [(&'a str, f32)];

/// One operator on the float input, cast to `dtype`.
fn model(
    name: &str,
    dtype: i64,
    shape: &[i32],
    outputs: &[i64],
    options: Options<'_>,
) -> (Model, Vec<i32>) {
    let mut model = Model::default();
    let input = model.input(FLOAT32, shape);
    let x = model.tensor(dtype);
    model.operator(CAST, &[input], &[x], vec![]);
    let outputs: Vec<_> = outputs.iter().map(|&dtype| model.tensor(dtype)).collect();
    model.operator(Builtin(32, 0), &[x], &outputs, vec![]);
    model.codes[1].push((1, Field::bytes(name)));
    model.operators[1].push((5, Field::bytes(flexbuffer(options))));
    (model, outputs)
}

/// The outputs of a session that gets each of these inputs in turn, as one line for each run.
fn stream((model, outputs): (Model, Vec<i32>), dims: &[usize], inputs: &[&[f32]]) -> Vec<String> {
    let model = enco::Model::from_bytes(&model.write(&outputs), &enco::Options::default()).unwrap();
    let mut session = model.session();
    let mut lines = Vec::new();
    for x in inputs {
        let outputs = session.run(&[enco::Input::new(dims, x)]).unwrap();
        let numbers = outputs
            .iter()
            .flat_map(|y| y.to_tensor().unwrap().numbers());
        lines.push(numbers.map(|x| x.to_string()).collect::<Vec<_>>().join(" "));
    }
    lines
}

#[test]
fn a_delay_starts_with_zeros_in_each_row() {
    let delay = model(
        "SignalDelay",
        INT16,
        &[2, 2],
        &[INT16],
        &[("delay_length", 3.0)],
    );
    let runs = stream(
        delay,
        &[2, 2],
        &[&[1.0, 2.0, -1.0, -2.0], &[3.0, 4.0, -3.0, -4.0], &[0.0; 4]],
    );
    assert_eq!(runs, ["0 0 0 0", "0 1 0 -1", "2 3 -2 -3"]);
}

#[test]
fn a_framer_starts_with_zeros_or_waits() {
    let frames = |prefill| {
        let options = [
            ("frame_size", 3.0),
            ("frame_step", 2.0),
            ("prefill", prefill),
        ];
        let framer = model("SignalFramer", INT16, &[4], &[INT16, BOOL], &options);
        stream(
            framer,
            &[4],
            &[&[1.0, 2.0, 3.0, 4.0], &[5.0, 6.0, 7.0, 8.0]],
        )
    };
    assert_eq!(frames(1.0), ["0 1 2 2 3 4 1", "4 5 6 6 7 8 1"]);
    assert_eq!(frames(0.0), ["0 0 1 1 2 3 0", "3 4 5 5 6 7 1"]);
}

#[test]
fn a_stacker_repeats_the_first_frame_and_moves_by_its_step() {
    let options = [
        ("num_channels", 1.0),
        ("stacker_left_context", 1.0),
        ("stacker_right_context", 1.0),
        ("stacker_step", 2.0),
    ];
    let stacker = model("SignalStacker", INT16, &[1], &[INT16, BOOL], &options);
    let runs = stream(
        stacker,
        &[1],
        &[&[1.0], &[2.0], &[3.0], &[4.0], &[5.0], &[6.0]],
    );
    assert_eq!(
        runs,
        [
            "1 1 1 0", "1 1 2 1", "1 2 3 0", "2 3 4 1", "3 4 5 0", "4 5 6 1"
        ]
    );
}

#[test]
fn sums_of_frames_carry_over() {
    let sum = model(
        "SignalOverlapAdd",
        INT16,
        &[1, 3],
        &[INT16],
        &[("frame_step", 1.0)],
    );
    let runs = stream(
        sum,
        &[1, 3],
        &[&[1.0, 2.0, 3.0], &[10.0, 20.0, 30.0], &[0.0; 3]],
    );
    assert_eq!(runs, ["1", "12", "23"]);
}

#[test]
fn the_noise_carries_over() {
    let options = [
        ("alternate_one_minus_smoothing", 3.0),
        ("alternate_smoothing", 1.0),
        ("clamping", 0.0),
        ("min_signal_remaining", 0.0),
        ("num_channels", 2.0),
        ("one_minus_smoothing", 2.0),
        ("smoothing", 2.0),
        ("smoothing_bits", 0.0),
        ("spectral_subtraction_bits", 2.0),
    ];
    let name = "SignalFilterBankSpectralSubtraction";
    let runs = stream(
        model(name, UINT32, &[2], &[UINT32; 2], &options),
        &[2],
        &[&[16.0; 2][..]; 2],
    );
    assert_eq!(runs, ["8 12 8 4", "4 9 12 7"]);
}

#[test]
fn float_transforms_undo_each_other() {
    let transform = |name, x: &[f32]| {
        let (model, y) = model(
            name,
            FLOAT32,
            &[x.len() as i32],
            &[FLOAT32],
            &[("fft_length", 4.0)],
        );
        model.runs(&y, x, 1)
    };
    assert_eq!(
        transform("SignalRfft", &[1.0, 2.0, 4.0]),
        "[6] 7 0 -3 -2 3 0"
    );
    assert_eq!(
        transform("SignalIrfft", &[7.0, 0.0, -3.0, -2.0, 3.0, 0.0]),
        "[4] 1 2 4 0"
    );
}

#[test]
fn forms_that_are_refused() {
    let framer = [("frame_size", 4.0), ("frame_step", 0.0), ("prefill", 0.0)];
    let log = [("input_correction_bits", 32.0), ("output_scale", 1.0)];
    let energy = [("end_index", 4.0), ("start_index", 0.0)];
    let cases: [(_, _, Options<'_>, _); 10] = [
        (
            "SignalRfft",
            INT16,
            &[("fft_length", 12.0)],
            "must be a power of two",
        ),
        (
            "SignalRfft",
            INT16,
            &[("fft_length", 4.0)],
            "6 samples exceed the length",
        ),
        (
            "SignalRfft",
            INT32,
            &[("fft_length", 8.0)],
            "no kernel for int32",
        ),
        (
            "SignalIrfft",
            FLOAT32,
            &[("fft_length", 1e9)],
            "an even length of at most",
        ),
        ("SignalRfft", INT16, &[], "the option fft_length is missing"),
        (
            "SignalDelay",
            INT16,
            &[("delay_length", -1.0)],
            "is out of range",
        ),
        (
            "SignalDelay",
            INT32,
            &[("delay_length", 1.0)],
            "expected int16 on both sides",
        ),
        ("SignalFramer", INT16, &framer, "at a step of 0"),
        (
            "SignalFilterBankLog",
            UINT32,
            &log,
            "cannot shift 32 bits by 32",
        ),
        ("SignalEnergy", INT16, &energy, "do not make the bins 0..4"),
    ];
    for (name, dtype, options, cause) in cases {
        let (model, y) = model(name, dtype, &[6], &[dtype], options);
        let outcome = enco::Model::from_bytes(&model.write(&y), &enco::Options::default())
            .and_then(|model| {
                model
                    .session()
                    .run(&[enco::Input::new(&[6], &[0f32; 6])])
                    .map(drop)
            });
        let refusal = outcome.unwrap_err().to_string();
        assert!(refusal.contains(cause), "{refusal}");
    }
}
