//! Runs code in segments, each with the plan for the shapes that it meets.

use enco_passes::{Argument, Body, Segments};
use neurun_core::Workspace;
use nncc_core::{Blob, Tensor, TensorType};

use crate::staged::run;
use crate::{Compiler, Function, Result, Routine, Watch};

/// [`Segments`] as functions.
pub(crate) struct Segmented {
    calls: Vec<Call>,
    outputs: Vec<usize>,
}

struct Call {
    callee: Callee,
    arguments: Vec<Argument>,
    /// The values that nothing needs after it.
    spent: Vec<usize>,
}

enum Callee {
    Function(Box<Function>),
    Branches(Box<[Function; 2]>),
}

/// A tensor that a function is given.
#[derive(Clone, Debug)]
pub enum Given<'a> {
    /// The caller's bytes, which are aligned for the type.
    Borrowed(TensorType, &'a [u8]),
    /// A result, or a constant.
    Owned(Tensor),
}

impl Given<'_> {
    fn ty(&self) -> &TensorType {
        match self {
            Self::Borrowed(ty, _) => ty,
            Self::Owned(tensor) => tensor.ty(),
        }
    }

    fn bytes(&self) -> &[u8] {
        match self {
            Self::Borrowed(_, bytes) => bytes,
            Self::Owned(tensor) => tensor.bytes(),
        }
    }

    fn to_tensor(&self) -> Result<Tensor> {
        Ok(match self {
            Self::Borrowed(ty, bytes) => Tensor::new(ty.clone(), Blob::copy_of(bytes)?)?,
            Self::Owned(tensor) => tensor.clone(),
        })
    }
}

impl Segmented {
    pub(crate) fn new(Segments { segments, outputs }: Segments) -> Self {
        let mut calls: Vec<Call> = Vec::new();
        for segment in segments {
            let callee = match segment.body {
                Body::Code(code) => Callee::Function(Box::new(Function::new(code))),
                Body::Twin(code, first) => {
                    let Callee::Function(first) = &calls[first].callee else {
                        unreachable!("a twin is of code")
                    };
                    Callee::Function(Box::new(first.twin(code)))
                }
                Body::Branches(branches) => Callee::Branches(Box::new(branches.map(Function::new))),
            };
            calls.push(Call {
                callee,
                arguments: segment.arguments,
                spent: Vec::new(),
            });
        }
        let mut needed: std::collections::HashSet<_> = outputs.iter().copied().collect();
        for call in calls.iter_mut().rev() {
            let values = call.arguments.iter().map(|argument| argument.value);
            call.spent = values.filter(|&value| needed.insert(value)).collect();
        }
        Self { calls, outputs }
    }
}

impl Compiler {
    /// Runs a function into new tensors, and plans what it has not met in these shapes.
    pub fn call(
        &self,
        function: &Function,
        workspace: &mut Workspace,
        inputs: &[&Given<'_>],
        watch: &mut Watch<'_>,
    ) -> Result<Vec<Tensor>> {
        let Some(segmented) = self.segmented(function) else {
            return self.call_whole(function, workspace, inputs, Vec::new(), watch);
        };
        for (port, input) in function.code().module.inputs().iter().zip(inputs) {
            enco_passes::admit(port, &input.ty().shape)?;
        }
        let mut values: Vec<_> = inputs.iter().map(|&input| Some(input.clone())).collect();
        for Call {
            callee,
            arguments,
            spent,
        } in &segmented.calls
        {
            let mut inputs = Vec::with_capacity(arguments.len());
            let mut frozen = Vec::new();
            for (position, argument) in arguments.iter().enumerate() {
                let value = values[argument.value]
                    .as_ref()
                    .expect("it is kept while it is needed");
                if argument.is_frozen {
                    frozen.push((position, value.to_tensor()?));
                } else {
                    inputs.push(value);
                }
            }
            let results = match callee {
                Callee::Function(function) => {
                    self.call_whole(function, workspace, &inputs, frozen, watch)?
                }
                Callee::Branches(branches) => {
                    let &[holds] = inputs[0].bytes() else {
                        let cause =
                            format!("a condition must be one boolean, not {}", inputs[0].ty());
                        return Err(nncc_core::Error::Invalid(cause).into());
                    };
                    self.call(
                        &branches[usize::from(holds == 0)],
                        workspace,
                        &inputs[1..],
                        watch,
                    )?
                }
            };
            values.extend(results.into_iter().map(|result| Some(Given::Owned(result))));
            spent.iter().for_each(|&value| values[value] = None);
        }
        let output = |&value: &usize| {
            values[value]
                .as_ref()
                .expect("outputs are kept")
                .to_tensor()
        };
        segmented.outputs.iter().map(output).collect()
    }

    fn call_whole(
        &self,
        function: &Function,
        workspace: &mut Workspace,
        inputs: &[&Given<'_>],
        frozen: Vec<(usize, Tensor)>,
        watch: &mut Watch<'_>,
    ) -> Result<Vec<Tensor>> {
        let shapes = inputs
            .iter()
            .map(|input| input.ty().shape.clone())
            .collect();
        let routine = self.frozen_routine(function, shapes, frozen)?;
        if let Routine::Static(program) = &*routine {
            return Ok(run(
                program,
                workspace,
                inputs.iter().map(|input| input.bytes()),
                watch,
            )?);
        }
        let inputs = inputs
            .iter()
            .map(|input| input.to_tensor())
            .collect::<Result<_>>()?;
        self.run(routine, workspace, inputs, watch)
    }
}
