//! Building code as an importer does.

use coco_ir::{
    Builder, Code, Generic, InstrKind, KernelIndex, KernelLayout, LayoutId, MAX_NESTING, Nchw, Nhwc,
};
use nncc_core::op::{Conv, Reshape};
use nncc_core::{DType, Dim, Op, Result, Shape, Tensor, TensorType};

fn fixed(lengths: &[usize]) -> Option<Vec<Dim>> {
    Some(lengths.iter().copied().map(Dim::Fixed).collect())
}

#[test]
fn shapes_are_inferred_only_from_what_is_certain() -> Result<()> {
    let mut builder = Builder::new("");
    let open = builder.input(
        "open",
        DType::F32.into(),
        Some(vec![Dim::Open {
            name: "n".into(),
            default: Some(6),
        }]),
    )?;
    let x = builder.input("x", DType::F32.into(), fixed(&[6]))?;
    let late = builder.input("late", DType::I32.into(), fixed(&[2]))?;
    let early = builder.constant("early", Tensor::vector(&[2, -1])?);
    let mut reshape = |inputs: [_; 2]| {
        let y = builder.eval_one(
            "",
            Op::Reshape(Reshape::To),
            &inputs,
            "y",
            DType::F32.into(),
        )?;
        Ok(builder.shape(y).map(|shape| shape.to_vec()))
    };
    assert_eq!(reshape([x, early]), Ok(Some(vec![2, 3])));
    assert_eq!(reshape([open, early]), Ok(None));
    assert_eq!(reshape([x, late]), Ok(None));
    assert_eq!(
        reshape([late, early]),
        Ok::<_, nncc_core::Error>(Some(vec![2, 1]))
    );
    let error = builder
        .eval_one("", Op::Conv(Conv::default()), &[x], "y", DType::F32.into())
        .unwrap_err();
    assert_eq!(error.to_string(), "expected at least 2 inputs, found 1");
    assert_eq!(builder.finish().unwrap().module.all_instrs().len(), 4);
    Ok(())
}

#[test]
fn state_and_loops() -> Result<()> {
    let mut builder = Builder::new("counter");
    let state = builder.state("state", TensorType::new(DType::F32, Shape::new([2])?), None)?;
    let limit = builder.constant("limit", Tensor::scalar(3i64)?);
    let go = builder.input("go", DType::Bool.into(), fixed(&[]))?;
    builder.begin_region()?;
    builder.input("i", DType::I64.into(), fixed(&[]))?;
    let again = builder.input("again", DType::Bool.into(), fixed(&[]))?;
    let value = builder.input("value", DType::F32.into(), fixed(&[2]))?;
    builder.assign("store", state, value)?;
    builder.output("again", again, None);
    builder.output("value", value, None);
    let body = builder.end_region();
    let start = builder.copy("load", state, "start")?;
    let last = builder.control(
        "repeat",
        InstrKind::Loop { body, carried: 1 },
        &[limit, go, start],
        &["last"],
    )?;
    builder.output("last", last[0], None);
    assert_eq!(
        builder.assign("", state, go).unwrap_err().to_string(),
        "cannot copy bool to float32"
    );
    assert!(builder.value(state).is_none());
    insta::assert_snapshot!(builder.finish().unwrap(), @r"
    module counter
    input %go: bool[]
    state %state: float32[2]
    const %limit: int64[] = 3
    %start: float32[2] = copy %state @load
    %last: float32[2] = loop 1 %limit, %go, %start @repeat {
      input %i: int64[]
      input %again: bool[]
      input %value: float32[2]
      %state = copy %value @store
      output %again
      output %value
    }
    output %last
    ");
    Ok(())
}

#[test]
fn nesting_is_limited() {
    let mut builder = Builder::new("");
    assert_eq!(
        (0..100)
            .take_while(|_| builder.begin_region().is_ok())
            .count(),
        MAX_NESTING
    );
}

#[test]
fn layouts_have_one_id_per_type_and_map_elements() {
    let layouts: [&dyn KernelLayout; 4] =
        [&Nhwc, &Nchw, &Generic::DEPTHWISE, &Generic(Nchw.axes())];
    let generic = LayoutId::of::<Generic>();
    assert_eq!(
        layouts.map(|layout| layout.id()),
        [
            LayoutId::of::<Nhwc>(),
            LayoutId::of::<Nchw>(),
            generic,
            generic
        ]
    );
    assert_ne!(layouts[0].id(), layouts[1].id());
    let lengths = KernelIndex {
        n: 10,
        channel: 10,
        row: 10,
        column: 10,
    };
    let index = KernelIndex {
        n: 1,
        channel: 2,
        row: 3,
        column: 4,
    };
    assert_eq!(
        layouts.map(|layout| layout.position(lengths, index)),
        [1342, 1234, 2341, 1234]
    );
}

#[test]
fn ids_hold_in_a_clone_on_another_thread() {
    let code: Code = "input %x: float32[2]".parse().unwrap();
    let x = code.module.inputs()[0].object;
    let name = std::thread::scope(|scope| {
        scope
            .spawn(|| code.clone().module[x].name().to_owned())
            .join()
    });
    assert_eq!(name.unwrap(), "x");
}
