//! State, branches and loops in the runtime, planned ahead or in stages.

use std::time::Instant;

use enco::{Error, Routine};

use crate::cases::{Case, FAILS_AFTER_AN_UPDATE, STAGED, STATIC};
use crate::{model, run, tensors};

fn check(Case { name, text, runs }: &Case, is_static: bool) {
    let model = model(text);
    let shapes: Vec<_> = tensors(runs[0].0)
        .iter()
        .map(|x| x.shape().clone())
        .collect();
    assert_eq!(
        matches!(*model.plan(&shapes).unwrap(), Routine::Static(_)),
        is_static,
        "{name}"
    );
    let mut session = model.session();
    for _ in 0..2 {
        for (inputs, outputs) in *runs {
            let show = |values: &[enco::Tensor]| -> Vec<_> {
                values
                    .iter()
                    .map(|value| (value.ty().to_string(), value.numbers()))
                    .collect()
            };
            let found = run(&mut session, &tensors(inputs))
                .unwrap_or_else(|error| panic!("{name}: {error}"));
            assert_eq!(show(&found), show(&tensors(outputs)), "{name} on {inputs}");
        }
        session.reset();
    }
}

#[test]
fn known_shapes_make_one_program() {
    STATIC.iter().for_each(|case| check(case, true));
}

#[test]
fn shapes_that_depend_on_values_are_planned_in_stages() {
    STAGED.iter().for_each(|case| check(case, false));
}

#[test]
fn a_value_that_makes_no_shape_names_its_node_and_spoils_nothing() {
    let case = &STAGED[0];
    let mut session = model(STAGED[0].text).session();
    let error = run(&mut session, &tensors("float32[4] = 1; int64[2] = [3, 3]")).unwrap_err();
    assert_eq!(
        error.to_string(),
        r#"Reshape "fold": cannot reshape [4] to [3, 3]"#
    );
    assert_eq!(
        run(&mut session, &tensors(case.runs[0].0)).unwrap(),
        tensors(case.runs[0].1)
    );
}

/// A loop whose body has no step, and which may have a scan output.
fn idle(scan: bool) -> String {
    let (rows, row) = if scan {
        (", %rows", "output %v")
    } else {
        ("", "")
    };
    format!(
        "input %n: int64[]
         const %yes: bool[] = 1
         const %x: float32[1] = 0
         %y{rows} = loop 1 %n, %yes, %x {{
           input %i: int64
           input %go: bool
           input %v: float32
           output %go
           output %v
           {row}
         }}
         output {}",
        if scan { "%rows" } else { "%y" }
    )
}

#[test]
fn an_endless_loop_stops_at_the_deadline() {
    for scan in [false, true] {
        let mut session = model(&idle(scan)).session();
        session.set_deadline(Some(Instant::now() + std::time::Duration::from_millis(20)));
        let outcome = run(&mut session, &tensors(&format!("int64[] = {}", i64::MAX)));
        assert!(matches!(outcome, Err(Error::Stopped)), "{outcome:?}");
    }
}

#[test]
fn rows_of_different_shapes_are_refused() {
    let text = "
        input %x: float32[1]
        const %n: int64[] = 2
        const %yes: bool[] = 1
        %last, %rows = loop 1 %n, %yes, %x @grow {
          input %i: int64
          input %go: bool
          input %v: float32
          %next = Concat(0) %v, %v
          output %go
          output %next
          output %next
        }
        output %rows";
    let error = run(&mut model(text).session(), &tensors("float32[1] = 0")).unwrap_err();
    assert_eq!(
        error.to_string(),
        r#"Loop "grow": it stacks rows of the shapes [2] and [4]"#
    );
}

#[test]
fn half_updated_state_is_refused_until_it_is_reset() {
    let mut session = model(FAILS_AFTER_AN_UPDATE).session();
    let [inside, outside] = ["int64[1] = 0", "int64[1] = 5"].map(tensors);
    assert_eq!(run(&mut session, &inside).unwrap(), tensors("int32[1] = 1"));

    // Stopped before its first step, a run changes nothing.
    session.canceller().cancel();
    assert!(matches!(run(&mut session, &inside), Err(Error::Stopped)));
    assert_eq!(run(&mut session, &inside).unwrap(), tensors("int32[1] = 2"));

    assert!(matches!(run(&mut session, &outside), Err(Error::Node(_))));
    assert!(matches!(run(&mut session, &inside), Err(Error::TornState)));
    session.reset();
    assert_eq!(run(&mut session, &inside).unwrap(), tensors("int32[1] = 1"));
}
