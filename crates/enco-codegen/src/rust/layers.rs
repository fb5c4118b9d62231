//! A layer is all steps that have one name. This is what hooks and self-tests know of them.

use std::collections::HashMap;

use neurun_core::{Program, Step, Workspace};
use neurun_kernels::Digest;
use nncc_core::{Blob, Buffer, DType};

/// The layers of a program, in the order in which they start.
pub(crate) struct Layers<'a> {
    pub(crate) names: Vec<&'a str>,
    numbers: HashMap<&'a str, usize>,
}

impl<'a> Layers<'a> {
    pub(crate) fn of(program: &'a Program) -> Self {
        let mut names = Vec::new();
        let mut numbers = HashMap::new();
        for step in program
            .steps()
            .filter(|step| step.action.contract().is_some())
        {
            numbers.entry(&*step.name).or_insert_with(|| {
                names.push(&*step.name);
                names.len() - 1
            });
        }
        Self { names, numbers }
    }

    pub(super) fn number(&self, step: &Step) -> usize {
        self.numbers[&*step.name]
    }
}

/// What the layers of a program gave in one run. A device's plan may cut them into other bands,
/// which changes no digest.
#[derive(Clone, Debug, Default)]
pub struct LayerDigests(HashMap<String, (usize, Digest)>);

impl LayerDigests {
    /// Runs a program that was planned for this machine.
    pub fn record(program: &Program, inputs: &[Blob]) -> neurun_core::Result<Self> {
        let sizes = digested_bytes(program).into_iter();
        let mut layers: HashMap<_, _> = sizes
            .map(|(name, bytes)| (name.to_owned(), (bytes, Digest::ZERO)))
            .collect();
        let outputs = program
            .outputs()
            .iter()
            .map(|ty| Buffer::zeroed(ty.bytes()));
        let mut outputs = outputs.collect::<Result<Vec<_>, _>>()?;
        let mut observe = |step: &Step, output: &[u8]| {
            if let (Some(dtype), Some((_, digest))) = (digested(step), layers.get_mut(&*step.name))
            {
                *digest = digest.with(output, dtype == DType::F32);
            }
        };
        let inputs = inputs.iter().map(|x| &**x);
        program.run_observed(
            &mut Workspace::default(),
            inputs,
            outputs.iter_mut().map(|y| &mut **y),
            &mut observe,
        )?;
        Ok(Self(layers))
    }

    /// For each layer of the device's program, its digest, unless the host has done it otherwise.
    pub(super) fn for_device(&self, program: &Program) -> Vec<Option<Digest>> {
        let sizes = digested_bytes(program);
        let digest = |name: &str| {
            let (bytes, digest) = self.0.get(name)?;
            (sizes.get(name) == Some(bytes)).then_some(*digest)
        };
        Layers::of(program).names.into_iter().map(digest).collect()
    }
}

/// The type of a step's first output, if that is activations with no gaps.
pub(super) fn digested(step: &Step) -> Option<DType> {
    let contract = step
        .action
        .contract()
        .filter(|contract| !contract.is_copy)?;
    let clause = contract.outputs.first()?;
    let dtype = clause.dtype();
    let is_activation = matches!(dtype, DType::I8 | DType::U8 | DType::I16 | DType::F32);
    (is_activation && !clause.is_updated() && clause.bytes() == step.outputs[0].range().len())
        .then_some(dtype)
}

fn digested_bytes(program: &Program) -> HashMap<&str, usize> {
    let mut sizes = HashMap::new();
    for step in program.steps().filter(|step| digested(step).is_some()) {
        *sizes.entry(&*step.name).or_default() += step.outputs[0].range().len();
    }
    sizes
}
