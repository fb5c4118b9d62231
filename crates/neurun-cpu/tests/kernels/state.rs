//! State that a plan updates in its own memory.

use std::sync::Arc;

use neurun_core::{Action, GraphBuilder, Plan, Program, ProgramBuilder, Workspace};
use neurun_cpu::Cpu;
use nncc_core::op::{BinaryKind, Unary};
use nncc_core::{DType, Op, Tensor};

/// Adds each input to its state, which starts as 10. It returns the state negated: the old one, or
/// else the new one.
fn accumulator(returns_old: bool) -> Program {
    let initial = Tensor::vector(&[10f32; 4]).unwrap();
    let ty = initial.ty().clone();
    let mut graph = GraphBuilder::new();
    let x = graph.input("x", ty.clone());
    let old = graph.input("state", ty.clone());
    let new = graph
        .apply(
            "add",
            Op::Binary(BinaryKind::Add.into()),
            &[old, x],
            DType::F32.into(),
        )
        .unwrap();
    let operands = if returns_old { [old, new] } else { [new, new] };
    let least = graph
        .apply(
            "min",
            Op::Binary(BinaryKind::Min.into()),
            &operands,
            DType::F32.into(),
        )
        .unwrap();
    let y = graph
        .apply("neg", Op::Unary(Unary::Neg), &[least], DType::F32.into())
        .unwrap();
    graph.output(y);
    graph.output(new);
    let plan = Plan::new(graph.finish().unwrap(), vec![Arc::new(Cpu::default())])
        .compile()
        .unwrap();

    let mut builder = ProgramBuilder::new();
    let x = builder.input(ty.clone());
    let state = builder.state(initial);
    let outputs = builder
        .plan_updating(plan, &[x, state], &[(1, state)])
        .unwrap();
    builder.finish(vec![(outputs[0], ty)]).unwrap()
}

fn three_runs(program: &Program) -> [f32; 3] {
    let x = Tensor::vector(&[1f32; 4]).unwrap();
    let mut workspace = Workspace::new(program).unwrap();
    [(); 3].map(|()| {
        let mut y = nncc_core::Buffer::zeroed(16).unwrap();
        program
            .run(&mut workspace, [&**x.bytes()], [&mut y[..]])
            .unwrap();
        f32::from_ne_bytes(y[..4].try_into().unwrap())
    })
}

#[test]
fn state_is_updated_where_it_lies() {
    let program = accumulator(false);
    assert_eq!(three_runs(&program), [-11.0, -12.0, -13.0]);
    assert!(
        !program
            .steps()
            .any(|step| matches!(step.action, Action::Copy)),
        "{program}"
    );
}

#[test]
fn state_that_is_read_after_its_update_is_copied_back() {
    let program = accumulator(true);
    assert_eq!(three_runs(&program), [-10.0, -11.0, -12.0]);
    assert!(
        matches!(program.steps().last().unwrap().action, Action::Copy),
        "{program}"
    );
}
