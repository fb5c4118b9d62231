//! Builds a graph by hand and runs it, with no compiler and no file format.

use std::sync::Arc;

use bytemuck::{cast_slice, cast_slice_mut};
use neurun_core::{GraphBuilder, Plan, Program, Result, Workspace};
use neurun_cpu::Cpu;
use nncc_core::op::{Clamp, MatMul, Unary};
use nncc_core::{DType, Op, Shape, Tensor, TensorType};

/// Two layers that give the exclusive or of each of four pairs: `relu(a + b) - 2 relu(a + b - 1)`.
fn exclusive_or() -> Result<Program> {
    let mut graph = GraphBuilder::new();
    let pairs = graph.input("pairs", TensorType::new(DType::F32, Shape::new([4, 2])?));
    let first = graph.constant("first", Tensor::from_slice([2, 2], &[1f32; 4])?);
    let bias = graph.constant("bias", Tensor::vector(&[0f32, -1.0])?);
    let second = graph.constant("second", Tensor::from_slice([2, 1], &[1f32, -2.0])?);

    let product = Op::MatMul(MatMul::default());
    let relu = Op::Unary(Unary::Clamp(Clamp {
        min: 0.0,
        max: f32::INFINITY,
    }));
    let sums = graph.apply(
        "sums",
        product.clone(),
        &[pairs, first, bias],
        DType::F32.into(),
    )?;
    let hidden = graph.apply("hidden", relu, &[sums], DType::F32.into())?;
    let answers = graph.apply("answers", product, &[hidden, second], DType::F32.into())?;
    graph.output(answers);

    Program::from_plan(Plan::new(graph.finish()?, vec![Arc::new(Cpu::default())]).compile()?)
}

fn truth_table(program: &Program) -> Result<[f32; 4]> {
    let pairs = [[0f32, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]];
    let mut answers = [0f32; 4];
    program.run(
        &mut Workspace::new(program)?,
        [cast_slice(&pairs)],
        [cast_slice_mut(&mut answers)],
    )?;
    Ok(answers)
}

fn main() -> Result<()> {
    let program = exclusive_or()?;
    println!("{program}\n{:?}", truth_table(&program)?);
    Ok(())
}

#[test]
fn it_computes_the_exclusive_or() {
    assert_eq!(
        truth_table(&exclusive_or().unwrap()),
        Ok([0.0, 1.0, 1.0, 0.0])
    );
}
