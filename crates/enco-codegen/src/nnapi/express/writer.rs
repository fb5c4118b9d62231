//! Appends operations to a model, and holds them to its feature level.

use std::collections::HashMap;

use nncc_core::{BlobKey, TensorType};

use super::operators::{Kind, Operator, RESHAPE, code};
use super::tensor::{NnapiTensor, Source, resized};
use super::{Result, Rules};
use crate::nnapi::FeatureLevel;
use crate::nnapi::model::{Argument, Model, Operation, Tensor};

pub(super) struct Writer {
    pub(super) model: Model,
    /// The name of the node that is being written.
    pub(super) node: String,
    rules: Rules,
    /// The type of each of the subnet's inputs, and its tensor once it has been read.
    inputs: Vec<(TensorType, Option<usize>)>,
    constants: HashMap<(BlobKey, TensorType), usize>,
    reshapes: HashMap<(usize, TensorType), usize>,
}

impl Writer {
    pub(super) fn new(rules: Rules, inputs: impl Iterator<Item = TensorType>) -> Self {
        let (model, node, constants, reshapes) = Default::default();
        Self {
            model,
            node,
            rules,
            inputs: inputs.map(|ty| (ty, None)).collect(),
            constants,
            reshapes,
        }
    }

    pub(super) fn has(&self, level: FeatureLevel) -> bool {
        self.rules.level >= level
    }

    pub(super) fn needs(&self, level: FeatureLevel, what: &str) -> Result {
        require!(self.has(level), "{what} needs feature level {level}");
        Ok(())
    }

    /// Asks for leave to compute a function of `x` by other steps than the kernels take.
    pub(super) fn may_restate(&self, x: &NnapiTensor) -> Result {
        require!(
            x.ty.dtype == nncc_core::DType::F32,
            "NNAPI has no such operation on {}",
            x.ty.dtype
        );
        require!(
            !self.rules.exact_floats,
            "NNAPI would round it differently, and the model makes integers from floats"
        );
        Ok(())
    }

    /// Appends an operation that takes tensors and then parameters.
    pub(super) fn apply(
        &mut self,
        operator: Operator,
        tensors: &[&NnapiTensor],
        parameters: &[Argument],
        y: &TensorType,
    ) -> Result<NnapiTensor> {
        self.admit(operator, tensors[0])?;
        let mut arguments = tensors
            .iter()
            .map(|x| self.read(x))
            .collect::<Result<Vec<_>>>()?;
        arguments.extend_from_slice(parameters);
        self.push(operator, arguments, y)
    }

    /// Checks that `operator` takes `x` as its first input.
    pub(super) fn admit(&self, operator: Operator, x: &NnapiTensor) -> Result {
        let what = format!("{} of {}", operator.code, x.ty.dtype);
        let Some(level) = operator.since(x.kind()?) else {
            refuse!("NNAPI has no {what}")
        };
        self.needs(level.max(code(&x.ty)?.1), &what)
    }

    /// Appends an operation that has been admitted.
    pub(super) fn push(
        &mut self,
        operator: Operator,
        arguments: Vec<Argument>,
        y: &TensorType,
    ) -> Result<NnapiTensor> {
        Kind::of(y)?;
        let output = self.declare(y, None)?;
        let node = self.node.clone();
        self.model.operations.push(Operation {
            node,
            code: operator.code,
            arguments,
            output,
        });
        Ok(NnapiTensor {
            ty: y.clone(),
            source: Source::Computed(output),
        })
    }

    /// The tensor that holds `x` under its present shape.
    pub(super) fn read(&mut self, x: &NnapiTensor) -> Result<Argument> {
        let ty = declared(&x.ty)?;
        let tensor = match &x.source {
            Source::Constant(bytes) => match self.constants.get(&(bytes.key(), ty.clone())) {
                Some(&tensor) => tensor,
                None => {
                    let tensor = self.declare(&ty, Some(bytes.clone()))?;
                    *self.constants.entry((bytes.key(), ty)).or_insert(tensor)
                }
            },
            &Source::Input(position) => {
                let tensor = self.input(position, &ty)?;
                self.reshape(tensor, ty)?
            }
            &Source::Computed(tensor) => self.reshape(tensor, ty)?,
        };
        Ok(Argument::Tensor(tensor))
    }

    /// An input takes the shape of its first reader only if a tensor from inside the subnet could
    /// have been given that too. So what can be written alone can be written in any company.
    fn input(&mut self, position: usize, wanted: &TensorType) -> Result<usize> {
        let (ty, tensor) = self.inputs[position].clone();
        if let Some(tensor) = tensor {
            return Ok(tensor);
        }
        let tensor = self.declare(
            if Kind::of(&ty)?.can_reshape() {
                wanted
            } else {
                &ty
            },
            None,
        )?;
        self.inputs[position].1 = Some(tensor);
        self.model.inputs.push((tensor, position));
        Ok(tensor)
    }

    fn reshape(&mut self, tensor: usize, ty: TensorType) -> Result<usize> {
        let x = NnapiTensor {
            ty: self.model.tensors[tensor].ty.clone(),
            source: Source::Computed(tensor),
        };
        if x.ty == ty {
            return Ok(tensor);
        }
        if let Some(&reshaped) = self.reshapes.get(&(tensor, ty.clone())) {
            return Ok(reshaped);
        }
        self.apply(RESHAPE, &[&x], &[Argument::sizes(&ty.shape)], &ty)?;
        Ok(*self
            .reshapes
            .entry((tensor, ty))
            .or_insert(self.model.tensors.len() - 1))
    }

    /// `y` as the graph's tensor of type `ty`. What NNAPI cannot reshape must have that shape
    /// already.
    pub(super) fn result(&self, y: NnapiTensor, ty: &TensorType) -> Result<NnapiTensor> {
        let fits = y.kind()?.can_reshape() || declared(&y.ty)? == declared(ty)?;
        require!(fits, "NNAPI has no RESHAPE of {}", ty.dtype);
        y.reshaped(ty.shape.dims())
    }

    fn declare(&mut self, ty: &TensorType, value: Option<nncc_core::Blob>) -> Result<usize> {
        let declared = declared(ty)?;
        let (code, level) = code(ty)?;
        self.needs(level, &format!("TENSOR_{code}"))?;
        self.model.tensors.push(Tensor {
            code,
            ty: declared,
            value,
        });
        Ok(self.model.tensors.len() - 1)
    }
}

/// `ty` as NNAPI is told of it, which takes no axes for an unknown rank and a length of 0 for an
/// unknown length.
fn declared(ty: &TensorType) -> Result<TensorType> {
    require!(ty.shape.count() > 0, "NNAPI has no empty tensors");
    require!(
        ty.shape.rank() <= 4,
        "NNAPI takes at most 4 axes, and it needs {}",
        ty.shape.rank()
    );
    if ty.shape.is_empty() {
        resized(ty, [1])
    } else {
        Ok(ty.clone())
    }
}
