//! What is written for each operator, and that `neurun-nnapi` computes from it what the CPU does
//! from the original.

mod replay;

use std::sync::Arc;

use coco_ir::Code;
use enco_lower::{Backends, Subnet, settle_layouts};
use neurun_core::{Graph, Program, Workspace};
use neurun_cpu::Cpu;
use nncc_core::{Blob, Buffer, DType, Tensor, TensorType, f16};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::FeatureLevel;
use super::express::{Rules, express};

fn noise(ty: &TensorType, seed: usize) -> Tensor {
    let bytes = (0..ty.shape.count()).flat_map(|n| {
        let byte = (((n + 1000 * seed + 1) as u64)
            .pow(2)
            .wrapping_mul(0x9e37_79b9_7f4a_7c15)
            >> 56) as u8;
        let real = f32::from(byte) / 32.0 - 3.9;
        match ty.dtype {
            DType::F32 => real.to_ne_bytes().to_vec(),
            DType::F16 => f16::from_f32(real).to_ne_bytes().to_vec(),
            DType::Bool => vec![byte & 1],
            dtype => i64::from(byte as i8).to_le_bytes()[..dtype.size()].to_vec(),
        }
    });
    Tensor::new(
        ty.clone(),
        Blob::copy_of(&bytes.collect::<Vec<_>>()).unwrap(),
    )
    .unwrap()
}

/// `;` ends a line. The output is `%y`, and an input whose name starts with `w` becomes a constant
/// of noise.
fn graph(case: &str, cpu: &Backends) -> Graph {
    let mut code: Code = format!("{}\noutput %y", case.replace("; ", "\n"))
        .parse()
        .expect(case);
    let mut shapes = Vec::new();
    for (seed, port) in code.module.inputs().to_vec().into_iter().enumerate() {
        let ty = code.module[port.object].ty().unwrap().clone();
        match port.name.starts_with('w') {
            true => enco_passes::freeze(&mut code, &port.name, &noise(&ty, 7 + seed)).unwrap(),
            false => shapes.push(ty.shape),
        }
    }
    enco_passes::specialize(&mut code, &shapes, cpu).expect(case);
    settle_layouts(&mut code, cpu).expect(case);
    Subnet::new(&code, enco_passes::subnets(&code.module)[0].block)
        .unwrap()
        .graph
}

/// The first level that has `case` and its operations there, or why none has. Checks the results at
/// every level.
fn outcome(case: &str) -> String {
    let cpu = Backends::new(vec![Arc::new(Cpu::default())]);
    let graph = graph(case, &cpu);
    let inputs: Vec<_> = graph
        .inputs()
        .iter()
        .enumerate()
        .map(|(n, &x)| noise(&graph[x].ty, n))
        .collect();
    let program = Program::from_plan(cpu.plan(graph.clone()).compile().unwrap()).unwrap();
    let mut wanted: Vec<_> = program
        .outputs()
        .iter()
        .map(|ty| Buffer::zeroed(ty.bytes()).unwrap())
        .collect();
    let reads = inputs.iter().map(|x| &**x.bytes());
    let writes = wanted.iter_mut().map(|y| &mut **y);
    program
        .run(&mut Workspace::default(), reads, writes)
        .unwrap();

    let mut answer = String::new();
    for level in FeatureLevel::ALL.into_iter().rev() {
        let model = match express(
            &graph,
            Rules {
                level,
                exact_floats: false,
            },
        ) {
            Ok(model) => model,
            Err(reason) if answer.is_empty() => return reason.to_string(),
            Err(_) => break,
        };
        for ((found, wanted), ty) in replay::replay(&model, &inputs)
            .iter()
            .zip(&wanted)
            .zip(program.outputs())
        {
            let numbers = |bytes: &[u8]| {
                Tensor::new(ty.clone(), Blob::copy_of(bytes).unwrap())
                    .unwrap()
                    .numbers()
            };
            let found = numbers(found);
            let wanted = numbers(wanted);
            let slack = if ty.dtype == DType::F32 { 1e-5 } else { 0.0 };
            let near = |(a, b): (&f64, &f64)| {
                a.to_bits() == b.to_bits() || (a - b).abs() <= slack * b.abs().max(1.0)
            };
            assert!(
                found.iter().zip(&wanted).all(near),
                "{case} at {level}: {found:?}, not {wanted:?}"
            );
        }
        let codes: Vec<_> = model
            .operations
            .iter()
            .map(|operation| operation.code)
            .collect();
        answer = format!("{level}: {}", codes.join(" "));
    }
    answer
}

/// Each paragraph of the file is a case, and what comes of it.
#[test]
fn each_operator_is_written_at_its_first_level_or_refused_with_a_reason() {
    let mut faults = Vec::new();
    for paragraph in include_str!("cases.txt")
        .split("\n\n")
        .filter(|text| !text.starts_with('#'))
    {
        let (case, expected) = paragraph.trim().rsplit_once("\n=> ").unwrap();
        let found = outcome(case);
        faults.extend((found != expected).then(|| format!("{case}\n=> {found}\n")));
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

/// A package cannot reach into another, so this crate has a copy.
#[test]
fn the_header_is_that_of_the_library() {
    let copy = include_str!("../../../templates/nnapi/NeuralNetworks.h");
    let original = include_str!("../../../../neurun-nnapi/include/NeuralNetworks.h");
    assert!(
        copy == original,
        "copy neurun-nnapi/include/NeuralNetworks.h to enco-codegen/templates/nnapi"
    );
}

proptest! {
    #![proptest_config(Config { cases: 100, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_slice_of_any_transposition_is_written(
        axes in prop::collection::vec((2..7i64, 0..2i64, prop::sample::select(&[1i64, 1, 2, 3, -1, -2])), 4),
        order in Just(vec![0, 1, 2, 3]).prop_shuffle(),
    ) {
        let each = |part: fn((i64, i64, i64)) -> i64| axes.iter().map(|&axis| part(axis)).collect::<Vec<_>>();
        let starts = each(|(_, skipped, step)| if step > 0 { skipped } else { -1 - skipped });
        let case = format!(
            "input %x: float32{:?}; const %a: int64[4] = {starts:?}; const %b: int64[4] = {:?}
            const %c: int64[4] = {:?}; const %order: int64[4] = {order:?}
            %part = Slice %x, %a, %b, %c; %moved = Transpose %part, %order; %y = Binary(kind: Add) %moved, %moved",
            each(|axis| axis.0),
            each(|axis| 99 * axis.2),
            each(|axis| axis.2),
        );
        let found = outcome(&case);
        prop_assert!(found.starts_with("1."), "{case}: {found}");
    }
}
