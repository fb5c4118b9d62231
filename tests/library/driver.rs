//! `Model` and `Session`.

use std::num::NonZeroUsize;
use std::thread;
use std::time::Instant;

use enco::{Error, Input, Model, Options, Session, Target};
use insta::assert_snapshot;

use crate::{SAMPLE, answer, image, model, run, sample, tensors};

const DIFFERENCE: &str = "
    input %a: float32 dims [n]
    input %b: float32 dims [n]
    %difference = Binary(kind: Sub) %a, %b
    %y = Unary(Clamp(min: 0.0)) %difference
    output %y
";

fn classify(session: &mut Session) -> enco::Result<Vec<i8>> {
    Ok(session.run(&[(&image()).into()])?[0].values()?.to_vec())
}

#[test]
fn the_sample_gives_the_reference_answer_on_every_instruction_set_and_thread_count() {
    for (isa, threads) in Target::ALL.into_iter().flat_map(|isa| [(isa, 1), (isa, 2)]) {
        let options = Options::default()
            .isa(isa)
            .threads(NonZeroUsize::new(threads).unwrap());
        match Model::from_bytes(SAMPLE, &options) {
            Err(Error::Isa(lacking)) => assert_ne!(lacking, Target::Portable),
            model => assert_eq!(
                classify(&mut model.unwrap().session()).unwrap(),
                answer(),
                "{isa}"
            ),
        }
    }
}

#[test]
fn a_model_shows_its_ports() {
    let sample = sample();
    let open = model(DIFFERENCE);
    assert_eq!(
        sample.inputs()[0].to_string(),
        r#""image": int8[1, 32, 32, 3]"#
    );
    assert_eq!(
        sample.outputs()[0].quant.as_ref().unwrap().uniform(),
        Some((1.0 / 256.0, -128))
    );
    assert_eq!(open.inputs()[1].to_string(), r#""b": float32[n]"#);
}

#[test]
fn inputs_go_by_name_or_position_and_may_change_shape() {
    let mut session = model(DIFFERENCE).session();
    let five = Input::new(&[1], &[5f32]);
    let two = Input::new(&[1], &[2f32]);
    for inputs in [
        [five, two],
        [two.named("b"), five],
        [two.named("b"), five.named("a")],
    ] {
        assert_eq!(
            session.run(&inputs).unwrap()[0].values::<f32>().unwrap(),
            [3.0]
        );
    }
    let outputs = run(
        &mut session,
        &tensors("float32[2] = [5, 1]; float32[2] = 2"),
    );
    assert_eq!(outputs.unwrap(), tensors("float32[2] = [3, 0]"));
}

#[test]
fn wrong_inputs_are_refused_with_what_was_expected() {
    let mut session = model(DIFFERENCE).session();
    let x = Input::new(&[1], &[0f32]);
    let wrong: [&[Input]; 6] = [
        &[x],
        &[x.named("c"), x],
        &[x.named("a"), x.named("a")],
        &[x, Input::new(&[1], &[0i32])],
        &[x, Input::new(&[2], &[0f32])],
        &[x, Input::new(&[1, 1], &[0f32])],
    ];
    assert_snapshot!(wrong.map(|inputs| session.run(inputs).unwrap_err().to_string()).join("\n"), @r#"
    expected 2 inputs, found 1; the model takes "a": float32[n], "b": float32[n]
    there is no input "c"; the model takes "a": float32[n], "b": float32[n]
    input "a" is given twice; the model takes "a": float32[n], "b": float32[n]
    input "b": expected float32 elements, found int32
    input "b": 1 elements do not fill the shape [2]
    input "b": expected the shape [n], found [1, 1]
    "#);
}

#[test]
fn any_tensor_can_be_an_output_even_one_that_fusion_would_remove() {
    let model = model(DIFFERENCE);
    let mut session = model.with_outputs(&["y", "difference"]).unwrap().session();
    let outputs = run(&mut session, &tensors("float32[1] = 1; float32[1] = 3")).unwrap();
    assert_eq!(outputs, tensors("float32[1] = 0; float32[1] = -2"));
    assert_eq!(
        model.with_outputs(&["z"]).unwrap_err().to_string(),
        r#"the model computes no tensor "z""#
    );
}

#[test]
fn an_outside_pass_that_breaks_the_code_is_named() {
    struct Careless;

    impl enco_passes::Pass for Careless {
        fn name(&self) -> &str {
            "careless"
        }

        fn run(&self, code: &mut coco_ir::Code) -> enco_passes::Result<()> {
            code.module.remove_instr(code.module.all_instrs()[0]);
            Ok(())
        }
    }

    let error = model(DIFFERENCE)
        .with_options(&Options::default().pass(Careless))
        .unwrap_err();
    assert!(
        error
            .to_string()
            .starts_with(r#"the pass "careless" left invalid code"#),
        "{error}"
    );
}

#[test]
fn a_deadline_stops_runs_until_it_is_lifted() {
    let mut session = sample().session();
    session.set_deadline(Some(Instant::now()));
    assert!(matches!(classify(&mut session), Err(Error::Stopped)));
    session.set_deadline(None);
    assert_eq!(classify(&mut session).unwrap(), answer());
}

#[test]
fn cancelling_stops_one_run_before_its_next_step() {
    let mut session = sample().session();
    let mut steps = 0;
    let canceller = session.canceller();
    let stopped = session.run_observed(&[(&image()).into()], |_| {
        steps += 1;
        canceller.cancel();
    });
    assert!(matches!(stopped, Err(Error::Stopped)));
    assert_eq!(steps, 1);
    assert_eq!(classify(&mut session).unwrap(), answer());
}

#[test]
fn threads_share_a_model_but_not_its_state() {
    let sample = sample();
    let case = &crate::cases::STATIC[0];
    let stateful = model(case.text);
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                let mut classifier = sample.session();
                let mut counter = stateful.session();
                for (inputs, outputs) in case.runs {
                    assert_eq!(classify(&mut classifier).unwrap(), answer());
                    assert_eq!(
                        run(&mut counter, &tensors(inputs)).unwrap(),
                        tensors(outputs)
                    );
                }
            });
        }
    });
}
