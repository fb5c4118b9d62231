//! Host stages, which need no backend.

use std::ops::ControlFlow;

use neurun_core::{Error, Program, ProgramBuilder, Workspace};
use nncc_core::{DType, Shape, Tensor, TensorType};

fn ty(dtype: DType, dims: &[usize]) -> TensorType {
    TensorType::new(dtype, Shape::new(dims).unwrap())
}

/// Returns its state, and replaces that with the input if the flag is set.
fn latch() -> Program {
    let mut b = ProgramBuilder::new();
    let byte = ty(DType::U8, &[]);
    let flag = b.input(ty(DType::Bool, &[]));
    let x = b.input(byte.clone());
    let state = b.state(Tensor::scalar(7u8).unwrap());
    let old = b.variable(byte.clone());
    b.copy(state, old).unwrap();
    b.branch(flag, |b, set| if set { b.copy(x, state) } else { Ok(()) })
        .unwrap();
    b.finish(vec![(old, byte)]).unwrap()
}

#[test]
fn state_lasts_until_reset() {
    let program = latch();
    let mut workspace = Workspace::new(&program).unwrap();
    let run = |workspace: &mut Workspace, flag: u8, x: u8| {
        let mut y = [0];
        program
            .run(workspace, [&[flag][..], &[x][..]], [&mut y[..]])
            .unwrap();
        y[0]
    };
    assert_eq!(
        [(1, 1), (0, 2), (1, 3), (0, 4)].map(|(flag, x)| run(&mut workspace, flag, x)),
        [7, 1, 1, 3]
    );
    workspace.reset();
    assert_eq!(run(&mut workspace, 0, 0), 7);
}

#[test]
fn wrong_buffers_are_refused() {
    let program = latch();
    let error = program
        .run(
            &mut Workspace::default(),
            [&[0][..], &[0, 0][..]],
            [&mut [0][..]],
        )
        .unwrap_err();
    assert_eq!(
        error.to_string(),
        "input 1 must be 1 aligned bytes, for uint8[]"
    );
}

#[test]
fn a_value_from_before_a_loop_survives_every_round() {
    let mut b = ProgramBuilder::new();
    let byte = ty(DType::U8, &[]);
    let row = ty(DType::U8, &[3]);
    let x = b.input(byte.clone());
    let other = b.constant(&Tensor::scalar(0u8).unwrap());
    let limit = b.constant(&Tensor::scalar(3i64).unwrap());
    let always = b.constant(
        &Tensor::scalar(1u8)
            .unwrap()
            .with_type(ty(DType::Bool, &[]))
            .unwrap(),
    );
    let kept = b.variable(byte.clone());
    let rows = b.variable(row.clone());
    b.copy(x, kept).unwrap();
    b.repeat(limit, always, |b, counter| {
        b.stack(counter, kept, rows)?;
        let later = b.variable(byte.clone());
        b.copy(other, later)
    })
    .unwrap();
    let program = b.finish(vec![(rows, row)]).unwrap();
    let mut y = [0; 3];
    program
        .run(&mut Workspace::default(), [&[9][..]], [&mut y[..]])
        .unwrap();
    assert_eq!(y, [9; 3]);

    let stop = &mut |step: Option<&_>| {
        if step.is_none() {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    };
    assert_eq!(
        program.run_watched(&mut Workspace::default(), [&[9][..]], [&mut y[..]], stop),
        Err(Error::Interrupted)
    );
}
