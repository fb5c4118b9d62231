//! Builds graphs, and runs them on both backends.

use std::io::Write;
use std::num::NonZeroUsize;
use std::sync::{Arc, OnceLock};

use neurun_core::{Backend, GraphBuilder, OperandId, PartKind, Pins, Plan, Program, Workspace};
use neurun_cpu::{Cpu, Isa};
use neurun_gpu::{Error, Gpu};
use nncc_core::{Buffer, DType, Tensor};
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};

pub(crate) fn gpu() -> Option<Gpu> {
    static GPU: OnceLock<Option<Gpu>> = OnceLock::new();
    let open = || match Gpu::new() {
        Err(Error::NoAdapter) if std::env::var_os("ENCO_REQUIRE_GPU").is_none() => {
            // The test runner would swallow `eprintln!`.
            std::io::stderr()
                .write_all(b"skipped the GPU's tests: there is no adapter\n")
                .unwrap();
            None
        }
        opened => Some(opened.unwrap()),
    };
    GPU.get_or_init(open).clone()
}

/// A seeded property test. Each case compiles shaders, so there are few unless `ENCO_GPU_CASES`
/// multiplies them.
pub(crate) fn for_all<S: Strategy>(cases: u32, strategy: S, test: impl Fn(S::Value)) {
    let config = ProptestConfig {
        cases: cases * std::env::var("ENCO_GPU_CASES").map_or(1, |factor| factor.parse().unwrap()),
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 30,
        ..Default::default()
    };
    let outcome = TestRunner::new(config).run(&strategy, |value| {
        test(value);
        Ok(())
    });
    outcome.unwrap();
}

/// A graph under construction, with its inputs' values.
#[derive(Clone, Default)]
pub(crate) struct Net {
    builder: GraphBuilder,
    pub(crate) inputs: Vec<Tensor>,
    operations: usize,
    draws: u32,
}

impl Net {
    /// Repeatable numbers between -1 and 1.
    pub(crate) fn noise(&mut self, dims: &[usize]) -> Tensor {
        let draw = |_| {
            self.draws = self.draws.wrapping_mul(1664525).wrapping_add(1013904223);
            (self.draws >> 8) as f32 / (1 << 23) as f32 - 1.0
        };
        Tensor::from_slice(
            dims,
            &(0..dims.iter().product::<usize>())
                .map(draw)
                .collect::<Vec<_>>(),
        )
        .unwrap()
    }

    pub(crate) fn given(&mut self, value: Tensor) -> OperandId {
        let x = self
            .builder
            .input(format!("x{}", self.inputs.len()), value.ty().clone());
        self.inputs.push(value);
        x
    }

    pub(crate) fn input(&mut self, dims: &[usize]) -> OperandId {
        let value = self.noise(dims);
        self.given(value)
    }

    pub(crate) fn weights(&mut self, dims: &[usize]) -> OperandId {
        let value = self.noise(dims);
        self.builder.constant("w", value)
    }

    pub(crate) fn integers(&mut self, values: &[i64]) -> OperandId {
        self.builder.constant("n", Tensor::vector(values).unwrap())
    }

    /// Operations are named by their numbers.
    pub(crate) fn apply(&mut self, op: &str, inputs: &[OperandId]) -> OperandId {
        self.operations += 1;
        let name = (self.operations - 1).to_string();
        self.builder
            .apply(&name, op.parse().expect(op), inputs, DType::F32.into())
            .unwrap()
    }

    pub(crate) fn dims(&self, x: OperandId) -> Vec<usize> {
        self.builder.info(x).unwrap().ty.shape.to_vec()
    }

    pub(crate) fn output(&mut self, y: OperandId) {
        self.builder.output(y);
    }

    /// Applies an operator whose result is an output.
    pub(crate) fn result(&mut self, op: &str, inputs: &[OperandId]) {
        let y = self.apply(op, inputs);
        self.output(y);
    }

    pub(crate) fn plan(
        &self,
        backends: Vec<Arc<dyn Backend>>,
        pins: Pins,
    ) -> neurun_core::Result<Program> {
        Program::from_plan(
            Plan::new(self.builder.clone().finish()?, backends)
                .pinned(pins)
                .compile()?,
        )
    }

    /// With nothing to fall back on.
    pub(crate) fn on(&self, gpu: &Gpu) -> neurun_core::Result<Program> {
        self.plan(vec![Arc::new(gpu.clone())], Pins::default())
    }

    pub(crate) fn run(&self, program: &Program) -> neurun_core::Result<Vec<Vec<f32>>> {
        let mut outputs: Vec<_> = program
            .outputs()
            .iter()
            .map(|ty| Buffer::zeroed(ty.bytes()).unwrap())
            .collect();
        let inputs = self.inputs.iter().map(|x| &**x.bytes());
        program.run(
            &mut Workspace::default(),
            inputs,
            outputs.iter_mut().map(|y| &mut **y),
        )?;
        Ok(outputs
            .iter()
            .map(|y| {
                y.as_chunks()
                    .0
                    .iter()
                    .copied()
                    .map(f32::from_ne_bytes)
                    .collect()
            })
            .collect())
    }

    /// Requires the CPU's results, each to within the `slack` for it and for its tensor's largest.
    pub(crate) fn compare(&self, program: &Program, slack: impl Fn(f32, f32) -> f32) {
        let expected = self
            .run(&self.plan(vec![cpu()], Pins::default()).unwrap())
            .unwrap();
        for (output, (found, expected)) in
            self.run(program).unwrap().iter().zip(expected).enumerate()
        {
            let largest = expected
                .iter()
                .filter(|x| x.is_finite())
                .fold(0f32, |most, x| most.max(x.abs()));
            for (n, (&found, wanted)) in found.iter().zip(expected).enumerate() {
                let near =
                    wanted.is_finite() && (found - wanted).abs() <= slack(wanted.abs(), largest);
                let same = near || found == wanted || found.is_nan() && wanted.is_nan();
                assert!(
                    same,
                    "element {n} of output {output} is {found:e}, not {wanted:e}:\n{program}"
                );
            }
        }
    }

    pub(crate) fn check(&self, program: &Program) {
        self.compare(program, |_, largest| 2e-5 * largest.max(1.0));
    }

    pub(crate) fn check_on(&self, gpu: &Gpu) {
        self.check(&self.on(gpu).unwrap());
    }
}

pub(crate) fn cpu() -> Arc<dyn Backend> {
    Arc::new(Cpu::new(Isa::PORTABLE, NonZeroUsize::MIN))
}

/// What the program's runs do on the device.
pub(crate) fn parts(program: &Program) -> Vec<&'static str> {
    let runs = program.steps().filter_map(|step| step.action.offload());
    runs.flat_map(|run| run.parts())
        .map(|part| PartKind::name(part.kind))
        .collect()
}
