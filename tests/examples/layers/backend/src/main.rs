//! A backend that claims convolutions and a custom operator, and leaves the rest to the CPU.

mod conv;
mod maxout;

use std::sync::Arc;

use enco::{Input, Model, Options};
use neurun_core::{Backend, Cause, Graph, Kernel, OperationId, Steps};
use nncc_core::{DType, Op, Operand, TensorType};

/// Stands for a device's driver.
struct Accelerator;

/// Both methods ask this, so that they cannot disagree.
fn select(op: &Op, inputs: &[Operand<'_>]) -> Result<Arc<dyn Kernel>, Cause> {
    match op {
        _ if inputs.iter().any(|x| x.ty.dtype != DType::F32) => {
            Err("it takes float32 alone".into())
        }
        Op::Conv(op) => Ok(Arc::new(conv::Conv::new(op, inputs)?)),
        Op::Custom(op) if op.name == maxout::DEFINITION.name => {
            Ok(Arc::new(maxout::Maxout::new(op, inputs)?))
        }
        _ => Err("it has no such kernel".into()),
    }
}

impl Backend for Accelerator {
    fn name(&self) -> &str {
        "accelerator"
    }

    fn supports(
        &self,
        op: &Op,
        inputs: &[Operand<'_>],
        outputs: &[&TensorType],
    ) -> Result<(), Cause> {
        match outputs {
            [y] if y.dtype == DType::F32 => select(op, inputs).map(drop),
            _ => Err("it gives one float32 tensor".into()),
        }
    }

    fn compile(
        &self,
        graph: &Graph,
        group: &[OperationId],
        steps: &mut Steps,
    ) -> Result<(), Cause> {
        let operation = &graph[group[0]];
        let kernel = select(&operation.op, &graph.describe(&operation.inputs))?;
        // Both kernels name their inputs in the operator's order.
        let inputs = ["x", "filter", "bias"]
            .into_iter()
            .zip(operation.inputs.iter().copied());
        steps.push(kernel, inputs.chain([("y", operation.outputs[0])]))
    }
}

/// The scores for a batch of made-up images, and the kernels that computed them.
fn run(batch: usize) -> enco::Result<(Vec<f32>, Vec<String>)> {
    let options = Options::default()
        .operator(maxout::DEFINITION)
        .backend(Accelerator);
    let mut session = Model::from_bytes(include_bytes!("../model.onnx"), &options)?.session();
    let images: Vec<f32> = (0..batch * 3 * 8 * 8)
        .map(|n| (n as f32).sqrt().sin())
        .collect();
    let dims = [batch, 3, 8, 8];
    let mut kernels = Vec::new();
    let outputs = session.run_observed(&[Input::new(&dims, &images)], |step| {
        kernels.push(step.action.name())
    })?;
    Ok((outputs[0].values()?.to_vec(), kernels))
}

fn main() -> enco::Result<()> {
    let (scores, kernels) = run(1)?;
    println!("{}\n{scores:?}", kernels.join("\n"));
    Ok(())
}

#[test]
fn the_two_backends_give_the_reference_answer_for_any_batch() {
    // As write_model.py prints it.
    const REFERENCE: [f32; 6] = [0.382442, 0.215650, 0.401909, 0.398758, 0.276604, 0.324638];
    for batch in [1, 2] {
        let (scores, kernels) = run(batch).unwrap();
        assert_eq!(scores.len(), 3 * batch);
        assert!(
            scores
                .iter()
                .zip(REFERENCE)
                .all(|(a, b)| (a - b).abs() < 1e-5),
            "{scores:?}"
        );
        let (ours, others): (Vec<_>, Vec<_>) = kernels
            .iter()
            .partition(|name| name.starts_with("accelerator"));
        assert_eq!(
            ours,
            ["accelerator conv", "accelerator maxout", "accelerator conv"]
        );
        assert!(
            others.iter().any(|name| name.contains("Softmax")),
            "{others:?}"
        );
    }
}
