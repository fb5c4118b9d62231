//! Runs code whose shapes depend on values, planning each stage when its values are there.

use std::ops::ControlFlow;
use std::sync::Arc;

use enco_passes::{Cut, HostLoop};
use neurun_core::{MAX_TRIPS, Program, Step, Workspace};
use nncc_core::{Blob, DType, ElementType, MAX_ELEMENTS, Shape, Tensor, TensorType};

use crate::{Backends, Compiler, Function, Result, Routine, lower};

/// Is shown each step before it runs, or `None` before each round of a loop, and may stop the run.
pub type Watch<'a> = dyn FnMut(Option<&Step>) -> ControlFlow<()> + 'a;

/// A [`Cut`] whose head is planned.
pub struct Staged {
    pub(crate) head: Program,
    repeat: Option<Repeat>,
    tail: Function,
    arguments: Vec<(usize, bool)>,
}

struct Repeat {
    name: String,
    body: Function,
    carried: usize,
    arguments: Vec<usize>,
    scans: Vec<(ElementType, Vec<usize>)>,
}

impl Staged {
    pub(crate) fn new(
        Cut {
            head,
            repeat,
            tail,
            arguments,
        }: Cut,
        backends: &Backends,
    ) -> Result<Self> {
        let repeat = repeat.map(
            |HostLoop {
                 name,
                 body,
                 carried,
                 arguments,
                 scans,
             }| Repeat {
                name,
                body: Function::new(body),
                carried,
                arguments,
                scans,
            },
        );
        Ok(Self {
            head: lower(&head, backends)?,
            repeat,
            tail: Function::new(tail),
            arguments,
        })
    }

    /// The part that can be planned before any value is known.
    pub fn head(&self) -> &Program {
        &self.head
    }
}

impl Compiler {
    /// Runs a routine of either kind into new tensors.
    pub fn run(
        &self,
        mut routine: Arc<Routine>,
        workspace: &mut Workspace,
        mut values: Vec<Tensor>,
        watch: &mut Watch<'_>,
    ) -> Result<Vec<Tensor>> {
        loop {
            let staged = match &*routine {
                Routine::Static(program) => {
                    return Ok(run(program, workspace, bytes(&values), watch)?);
                }
                Routine::Staged(staged) => staged,
            };
            values.extend(run(&staged.head, workspace, bytes(&values), watch)?);
            if let Some(repeat) = &staged.repeat {
                let arguments = repeat
                    .arguments
                    .iter()
                    .map(|&n| values[n].clone())
                    .collect();
                values.extend(self.repeat(repeat, workspace, arguments, watch)?);
            }
            let mut frozen = Vec::new();
            let mut inputs = Vec::new();
            for (position, &(n, freeze)) in staged.arguments.iter().enumerate() {
                if freeze {
                    frozen.push((position, values[n].clone()))
                } else {
                    inputs.push(values[n].clone())
                }
            }
            routine = self.frozen_routine(&staged.tail, shapes(&inputs), frozen)?;
            values = inputs;
        }
    }

    fn repeat(
        &self,
        repeat: &Repeat,
        workspace: &mut Workspace,
        mut values: Vec<Tensor>,
        watch: &mut Watch<'_>,
    ) -> Result<Vec<Tensor>> {
        // The body's first two inputs are scalars, unless it has been given other shapes of one
        // element.
        let module = &repeat.body.code().module;
        let single = |n: usize, dtype: DType, bytes: &[u8]| {
            let shape = module[module.inputs()[n].object]
                .shape()
                .cloned()
                .unwrap_or_default();
            Tensor::new(TensorType::new(dtype, shape), Blob::copy_of(bytes)?)
        };
        let first = |value: &Tensor| {
            value
                .integers()
                .map(|values| values.first().copied().unwrap_or(0))
        };
        let mut stacks: Vec<(Option<Shape>, Vec<u8>)> =
            vec![Default::default(); repeat.scans.len()];
        let limit = first(&values[0])?;
        let mut trips = 0;
        while trips < limit && first(&values[1])? != 0 {
            if trips == MAX_TRIPS && limit > MAX_ELEMENTS as i64 {
                return Err(neurun_core::Error::Endless(repeat.name.clone()).into());
            }
            watch(None)
                .continue_value()
                .ok_or(neurun_core::Error::Interrupted)?;
            values[0] = single(0, DType::I64, &trips.to_ne_bytes())?;
            values[1] = single(1, DType::Bool, &[1])?;
            let routine = self.routine(&repeat.body, shapes(&values))?;
            let mut results = self.run(routine, workspace, values.clone(), watch)?;
            for ((shape, bytes), row) in
                stacks.iter_mut().zip(results.split_off(1 + repeat.carried))
            {
                let shape = shape.get_or_insert_with(|| row.shape().clone());
                let found = row.shape();
                if shape != found {
                    let cause = format!(
                        "{}: it stacks rows of the shapes {shape} and {found}",
                        repeat.name
                    );
                    return Err(nncc_core::Error::Invalid(cause).into());
                }
                Shape::new([trips as usize + 1, row.shape().count()])?;
                bytes
                    .try_reserve(row.bytes().len())
                    .map_err(|_| nncc_core::Error::OutOfMemory(bytes.len()))?;
                bytes.extend_from_slice(row.bytes());
            }
            values.splice(1..2 + repeat.carried, results);
            trips += 1;
        }
        let scans =
            stacks
                .into_iter()
                .zip(&repeat.scans)
                .map(|((row, bytes), (element, empty))| {
                    let dims = row.map_or_else(
                        || empty.clone(),
                        |row| [&[trips as usize], row.dims()].concat(),
                    );
                    Tensor::new(element.shaped(Shape::new(dims)?), Blob::copy_of(&bytes)?)
                });
        Ok(values
            .drain(2..2 + repeat.carried)
            .map(Ok)
            .chain(scans)
            .collect::<Result<_, _>>()?)
    }
}

fn shapes(values: &[Tensor]) -> Vec<Shape> {
    values.iter().map(|value| value.shape().clone()).collect()
}

fn bytes(values: &[Tensor]) -> impl Iterator<Item = &[u8]> {
    values.iter().map(|value| &**value.bytes())
}

/// Runs `program` into new tensors.
pub(crate) fn run<'a>(
    program: &Program,
    workspace: &mut Workspace,
    inputs: impl Iterator<Item = &'a [u8]>,
    watch: &mut Watch<'_>,
) -> neurun_core::Result<Vec<Tensor>> {
    let buffers = program
        .outputs()
        .iter()
        .map(|ty| workspace.recycler().buffer(ty.bytes()));
    let mut buffers = buffers.collect::<Result<Vec<_>, _>>()?;
    program.run_watched(
        workspace,
        inputs,
        buffers.iter_mut().map(|y| &mut **y),
        watch,
    )?;
    let tensors = program
        .outputs()
        .iter()
        .zip(buffers)
        .map(|(ty, bytes)| Tensor::new(ty.clone(), bytes.into()));
    Ok(tensors.collect::<Result<_, _>>()?)
}
