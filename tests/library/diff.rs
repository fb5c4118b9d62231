//! `Comparison`, on faults that are planted.

use coco_ir::Code;
use enco::{Comparison, Diff, Input, Model, Options, Top1};
use enco_passes::Pass;
use nncc_core::Op;
use nncc_core::op::BinaryKind;

use crate::cases::{STAGED, STATIC};
use crate::{image, model, sample, tensors};

const CHAIN: &str = "
    input %x: float32[2]
    %square = Binary(kind: Mul) %x, %x
    %sum = Binary(kind: Add) %square, %x
    %root = Unary(Sqrt) %sum
    %y = Unary(Neg) %root
    output %y";

/// Turns additions into subtractions. If `is_shy`, it acts as a fusion does: only where nobody sees
/// the result.
struct Faulty {
    is_shy: bool,
}

impl Pass for Faulty {
    fn name(&self) -> &str {
        "faulty"
    }

    fn run(&self, code: &mut Code) -> enco_passes::Result<()> {
        for instr in code.module.all_instrs() {
            let is_seen = code
                .module
                .bag_of(code.module[instr].outputs()[0])
                .is_output();
            if let Some(Op::Binary(binary)) = code.module.op_mut(instr)
                && binary.kind == BinaryKind::Add
                && !(self.is_shy && is_seen)
            {
                binary.kind = BinaryKind::Sub;
            }
        }
        Ok(())
    }
}

fn finish(mut comparison: Comparison, samples: &[&str]) -> Diff {
    for sample in samples {
        comparison
            .add(&tensors(sample).iter().map(Input::from).collect::<Vec<_>>())
            .unwrap();
    }
    comparison.diff()
}

fn departure(diff: &Diff) -> Option<String> {
    diff.first_departure.as_ref().map(ToString::to_string)
}

fn saved(model: &Model, named: &[(&str, &str)]) -> enco::Result<Comparison> {
    let named: Vec<_> = named
        .iter()
        .map(|(name, text)| (name.to_string(), tensors(text).remove(0)))
        .collect();
    Comparison::with_saved(&named, model)
}

#[test]
fn without_optimisation_a_model_takes_more_steps_to_the_same_results() {
    let plain = Options::default().unoptimized(true);
    let sample = sample();
    let reference = sample.with_options(&plain).unwrap();
    let steps = |model: &Model| model.summary(None).unwrap().plan.unwrap().steps;
    assert!(steps(&reference) > steps(&sample));
    let mut comparison = Comparison::new(&reference, &sample).unwrap();
    comparison.add(&[(&image()).into()]).unwrap();
    let diff = comparison.diff();
    assert_eq!(
        (diff.tensors.len(), diff.first_departure, diff.greatest_loss),
        (9, None, None)
    );

    for case in STATIC.iter().chain(STAGED) {
        let model = model(case.text);
        let comparison = Comparison::new(&model.with_options(&plain).unwrap(), &model).unwrap();
        assert_eq!(
            departure(&finish(comparison, &[case.runs[0].0])),
            None,
            "{}",
            case.name
        );
    }
}

#[test]
fn the_first_tensor_that_departs_is_named() {
    let reference = model(CHAIN);
    let diff = |is_shy| {
        let faulty = reference
            .with_options(&Options::default().pass(Faulty { is_shy }))
            .unwrap();
        finish(
            Comparison::new(&reference, &faulty).unwrap(),
            &["float32[2] = [0, 3]"],
        )
    };
    let expected = r#""sum": 1 of 2 elements differ, by up to 6.00e0 where the largest is 1.20e1"#;
    assert_eq!(departure(&diff(false)).unwrap(), expected);
    // Nobody can see the sum go wrong, so the first is the tensor that comes out of the fusion.
    assert_eq!(diff(true).first_departure.unwrap().name, "root");
}

#[test]
fn saved_tensors_go_by_name_or_by_the_position_of_an_output() {
    let model = model(CHAIN);
    let check = |named: &[(&str, &str)]| {
        departure(&finish(
            saved(&model, named).unwrap(),
            &["float32[2] = [0, 1]"],
        ))
    };
    assert_eq!(
        check(&[
            ("output_0", "float64[2] = [0, -1.41421]"),
            ("sum", "float32[2] = [0, 2]")
        ]),
        None
    );
    let first = check(&[
        ("y", "float32[2] = 7"),
        ("root", "float32[2] = 7"),
        ("sum", "float32[2] = [0, 2.001]"),
    ]);
    assert!(first.unwrap().starts_with(r#""sum": 1 of 2"#));
    assert!(
        check(&[("sum", "float32[2] = [0x7fc00000, 2]")])
            .unwrap()
            .contains("by up to inf")
    );
    assert!(
        check(&[("sum", "float32[1, 2] = [0, 2]")])
            .unwrap()
            .ends_with("the reference has the shape [1, 2]")
    );
    let error = saved(&model, &[("sun", "float32[2] = 0")])
        .err()
        .unwrap()
        .to_string();
    assert!(error.starts_with(r#"the model computes no tensor "sun""#));
}

#[test]
fn integers_must_be_identical_unless_there_is_a_tolerance() {
    let model = model("input %x: int64[1]\n%y = Binary(kind: Add) %x, %x\noutput %y");
    let off_by_one = || saved(&model, &[("y", "int64[1] = 1152921504606846977")]).unwrap();
    let half = ["int64[1] = 576460752303423488"];
    assert!(finish(off_by_one(), &half).outputs[0].departs);
    assert!(!finish(off_by_one().tolerance(1e-9), &half).outputs[0].departs);
}

#[test]
fn quantisation_is_measured_in_real_numbers_layer_by_layer() {
    let float = model(
        "input %x: float32[1, 2]
         %twice = Binary(kind: Add) %x, %x
         %y = Binary(kind: Add) %twice, %twice
         output %y",
    );
    // Its second tensor ends at 31.75.
    let quantised = model(
        "input %x_int8: int8(1.0, 0)[1, 2]
         %twice_quantized: int8(0.25, 0) = Binary(kind: Add) %x_int8, %x_int8
         %y: int8(0.5, 0) = Binary(kind: Add) %twice_quantized, %twice_quantized
         output %y",
    );
    let samples = ["float32[1, 2] = [1, 2]", "float32[1, 2] = [20, 30]"];
    let diff = finish(Comparison::new(&float, &quantised).unwrap(), &samples);
    let rows: Vec<_> = diff
        .tensors
        .iter()
        .map(|row| (&*row.name, row.worst, row.saturated))
        .collect();
    assert_eq!(
        rows,
        [
            ("x_int8", 0.0, 0.0),
            ("twice", 28.25, 0.5),
            ("y", 56.5, 0.5)
        ]
    );
    let error = (8.25f64.hypot(28.25)) / (4.0 + 16.0 + 1600.0 + 3600f64).sqrt();
    assert!((diff.tensors[1].error - error).abs() < 1e-12 && diff.tensors[2].added.abs() < 1e-12);
    assert_eq!(diff.greatest_loss.unwrap().name, "twice");
    assert_eq!(diff.outputs[0].top1, Some(Top1 { agreed: 1, rows: 2 }));
}
