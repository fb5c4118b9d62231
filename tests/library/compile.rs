//! What `Model::compile` accepts, short of building it.

use enco::{Compile, Emit, Error, Shape};

use crate::cases::STAGED;
use crate::{model, sample};

#[test]
fn a_shape_that_depends_on_a_value_is_refused_with_its_node() {
    let refusals = STAGED.iter().map(|case| {
        match model(case.text).compile(&Compile::new(Emit::Rust, "net")) {
            Err(Error::Dynamic(error)) => error.to_string(),
            other => panic!("{}: {other:?}", case.name),
        }
    });
    insta::assert_snapshot!(refusals.collect::<Vec<_>>().join("\n"), @r#"
    Reshape "fold": its shapes depend on values that are known only at run time
    If "choose": its shapes depend on values that are known only at run time
    Loop "grow": its shapes depend on values that are known only at run time
    Loop "double": its shapes depend on values that are known only at run time
    Loop "count": its shapes depend on values that are known only at run time
    Loop "outer": its shapes depend on values that are known only at run time
    the Reshape that writes "y": its shapes depend on values that are known only at run time
    "#);
}

#[test]
fn an_open_shape_must_be_given() {
    let model = model("input %x: float32 dims [n]\n%y = Unary(Tanh) %x\noutput %y");
    let mut request = Compile::new(Emit::Rust, "net");
    let shapes = [Shape::new([5]).unwrap()];
    assert!(
        model
            .compile(&request)
            .unwrap_err()
            .to_string()
            .contains("leaves the length of axis 0")
    );
    request.shapes = Some(&shapes);
    assert_eq!(model.compile(&request).unwrap().ram.outputs, 20);
}

#[test]
fn the_ram_that_is_reported_is_the_least_limit_that_passes() {
    let model = sample();
    let mut request = Compile::new(Emit::Module, "net");
    let total = model.compile(&request).unwrap().ram.total();
    for (limit, passes) in [(total, true), (total - 1, false)] {
        request.max_ram = Some(limit);
        assert_eq!(model.compile(&request).is_ok(), passes);
    }
}
