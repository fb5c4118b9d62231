//! A backend without `unsafe` cannot make a run go out of bounds, whatever it does with the CPU's
//! kernels.

use std::num::NonZeroUsize;
use std::sync::Arc;

use neurun_core::{
    Action, Backend, Cause, Graph, Kernel, Location, OperandId, OperationId, Plan, Program, Slot,
    SlotView, Steps,
};
use neurun_cpu::{Cpu, Isa};
use nncc_core::op::{Interpolation, Resize, Unary};
use nncc_core::{Blob, DType, Op, Operand, Tensor, TensorType};

use crate::harness::*;

type Compile = dyn Fn(&mut Steps<'_>, OperandId, OperandId) -> Result<(), Cause> + Send + Sync;

/// Takes any operation, and compiles it as it is told to.
struct Careless(Box<Compile>);

impl Backend for Careless {
    fn name(&self) -> &str {
        "careless"
    }

    fn supports(&self, _: &Op, _: &[Operand<'_>], _: &[&TensorType]) -> Result<(), Cause> {
        Ok(())
    }

    fn compile(
        &self,
        graph: &Graph,
        group: &[OperationId],
        steps: &mut Steps<'_>,
    ) -> Result<(), Cause> {
        self.0(steps, graph[group[0]].inputs[0], graph[group[0]].outputs[0])
    }
}

fn negation(dtype: DType, len: usize) -> Graph {
    graph(
        Op::Unary(Unary::Neg),
        &[Noise(1).tensor(dtype, &[len], 0.0, 9.0)],
        1,
        [dtype.into()],
    )
}

/// The first kernel of a plan on the CPU, and the constants that it reads.
fn kernel_of(graph: &Graph) -> (Arc<dyn Kernel>, Vec<Blob>) {
    let program = program(graph, Cpu::new(Isa::PORTABLE, NonZeroUsize::MIN));
    let step = program.steps().next().unwrap();
    let Action::Kernel(kernel) = &step.action else {
        panic!("{step}")
    };
    let constants = step.inputs.iter().filter_map(|x| {
        if let Location::Constant(bytes) = x {
            Some(bytes.clone())
        } else {
            None
        }
    });
    (kernel.clone(), constants.collect())
}

fn plan(
    graph: &Graph,
    compile: impl Fn(&mut Steps<'_>, OperandId, OperandId) -> Result<(), Cause> + Send + Sync + 'static,
) -> Result<(), String> {
    let plan = Plan::new(graph.clone(), vec![Arc::new(Careless(Box::new(compile)))]).compile();
    plan.and_then(Program::from_plan)
        .map(drop)
        .map_err(|error| error.to_string())
}

type Operands = Vec<(&'static str, SlotView)>;

/// Pushes the kernel that negates 64 floats.
fn push(
    graph: &Graph,
    operands: fn(&mut Steps<'_>, OperandId, OperandId) -> Operands,
) -> Result<(), String> {
    let (kernel, _) = kernel_of(&negation(DType::F32, 64));
    plan(graph, move |steps, x, y| {
        let operands = operands(steps, x, y);
        steps.push(kernel.clone(), operands)
    })
}

#[track_caller]
fn assert_refused(outcome: Result<(), String>, cause: &str) {
    let error = outcome.unwrap_err();
    assert!(error.contains(cause), "{error}");
}

#[test]
fn a_kernel_of_another_plan_takes_only_operands_like_its_own() {
    let plainly =
        |_: &mut Steps<'_>, x: OperandId, y: OperandId| vec![("y", y.into()), ("x", x.into())];
    assert_eq!(push(&negation(DType::F32, 64), plainly), Ok(()));
    assert_refused(
        push(&negation(DType::F32, 8), plainly),
        "it takes 256 aligned bytes, but is given 0..32",
    );
    assert_refused(
        push(&negation(DType::F32, 65), plainly),
        "it takes 256 aligned bytes, but is given 0..260",
    );
    assert_refused(
        push(&negation(DType::I32, 64), plainly),
        "it takes float32, but is given int32[64]",
    );
}

#[test]
fn every_operand_is_named_once_and_exists() {
    let graph = negation(DType::F32, 64);
    assert_refused(
        push(&graph, |_, x, _| vec![("x", x.into())]),
        "operand \"y\" of FloatUnary is missing",
    );
    assert_refused(
        push(&graph, |_, x, _| vec![("x", x.into()), ("x", x.into())]),
        "given twice",
    );
    assert_refused(
        push(&graph, |_, x, _| vec![("z", x.into())]),
        "there is none",
    );
    assert_refused(
        push(&graph, |_, _, _| vec![("x", OperandId::from(99).into())]),
        "no such operand",
    );
    assert_refused(
        push(&graph, |_, _, _| vec![("x", Slot::Temporary(0).into())]),
        "no such temporary",
    );
}

#[test]
fn a_part_lies_inside_its_slot_and_is_aligned() {
    let graph = negation(DType::F32, 64);
    assert_refused(
        push(&graph, |_, x, _| vec![("x", Slot::Operand(x).part(4..260))]),
        "outside a slot of 256",
    );
    assert_refused(
        push(&graph, |steps, _, _| {
            vec![("x", steps.temporary(999).part(1..257))]
        }),
        "aligned bytes",
    );
    assert_refused(
        push(&graph, |steps, _, _| {
            vec![("x", steps.temporary(999).part(0..300))]
        }),
        "aligned bytes",
    );
    let unaligned = |_: &mut Steps<'_>, _, _| {
        vec![(
            "x",
            Slot::Constant(Blob::copy_of(&[0; 257]).unwrap().slice(1..257).unwrap()).into(),
        )]
    };
    assert_refused(push(&graph, unaligned), "must be aligned to 4 bytes");
}

#[test]
fn only_a_groups_own_results_are_written_and_all_of_them_are() {
    let graph = negation(DType::F32, 64);
    assert_refused(
        push(&graph, |_, x, _| vec![("y", x.into())]),
        "not this group's to write",
    );
    let constant = |_: &mut Steps<'_>, _, _| {
        vec![(
            "y",
            Slot::Constant(Blob::copy_of(&[0; 256]).unwrap()).into(),
        )]
    };
    assert_refused(push(&graph, constant), "a constant cannot be written");
    assert_refused(
        push(&graph, |steps, _, y| {
            vec![("x", steps.temporary(256).into()), ("y", y.into())]
        }),
        "have not been written",
    );
    assert_refused(plan(&graph, |_, _, _| Ok(())), "have not been written");
}

#[test]
fn an_output_may_be_its_input_but_not_overlap_it() {
    let (kernel, _) = kernel_of(&negation(DType::F32, 64));
    let shifted_by = |shift: usize| {
        let kernel = kernel.clone();
        plan(&negation(DType::F32, 64), move |steps, x, y| {
            let both = steps.temporary(512);
            let [first, second] = [0, shift].map(|start| both.clone().part(start..start + 256));
            steps.push(kernel.clone(), [("x", x.into()), ("y", first.clone())])?;
            steps.push(kernel.clone(), [("x", first), ("y", second.clone())])?;
            steps.push(kernel.clone(), [("x", second), ("y", y.into())])
        })
    };
    assert_eq!([shifted_by(0), shifted_by(256)], [Ok(()), Ok(())]);
    assert_refused(shifted_by(4), "it writes arena[4..260] over arena[0..256]");
}

#[test]
fn a_table_of_offsets_cannot_be_swapped() {
    let resize = Op::Resize(Resize {
        axes: vec![0],
        interpolation: Interpolation::Linear,
        ..Resize::default()
    });
    let graph = graph(
        resize,
        &[Noise(1).floats(&[4]), Tensor::vector(&[8i64]).unwrap()],
        1,
        [DType::F32.into()],
    );
    let (kernel, tables) = kernel_of(&graph);
    let with_sources = |sources: Blob| {
        let kernel = kernel.clone();
        let weights = tables[1].clone();
        plan(&graph, move |steps, x, y| {
            let [sources, weights] =
                [&sources, &weights].map(|table| Slot::Constant(table.clone()));
            steps.push(
                kernel.clone(),
                [
                    ("x", Slot::Operand(x)),
                    ("sources", sources),
                    ("weights", weights),
                    ("y", Slot::Operand(y)),
                ],
            )
        })
    };
    assert_eq!(with_sources(tables[0].clone()), Ok(()));
    assert_refused(
        with_sources(Blob::copy_of(&vec![0xff; tables[0].len()]).unwrap()),
        "the constant that the kernel was made for",
    );
}
