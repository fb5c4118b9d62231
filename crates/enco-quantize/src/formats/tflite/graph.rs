//! A first subgraph whose operators are being written anew.

use std::collections::HashSet;

use enco::DType;
use enco_tflite::document::{Buffer, Document, Operator, OperatorCode, Quantization, Tensor};

use crate::Result;
use crate::plan::Grid;

/// The codes of element types.
const FLOAT32: i8 = 0;
const INT32: i8 = 2;
pub(super) const INT8: i8 = 9;

/// Those of the operators that are added, all of which take int8 in this version.
pub(super) const ADD: i32 = 0;
pub(super) const DEQUANTIZE: i32 = 6;
pub(super) const MUL: i32 = 18;
pub(super) const QUANTIZE: i32 = 114;
const ADDED_VERSION: i32 = 2;

/// The tags of their options, and the codes of fused activations.
const ADD_OPTIONS: u8 = 11;
const MUL_OPTIONS: u8 = 21;
const NO_ACTIVATION: i8 = 0;
const RELU: i8 = 1;

pub(super) struct Graph {
    pub(super) document: Document,
    pub(super) operators: Vec<Operator>,
}

pub(super) fn per_tensor(grid: Grid) -> Quantization {
    Quantization {
        scales: vec![grid.scale],
        zero_points: vec![grid.zero_point.into()],
        ..Quantization::default()
    }
}

pub(super) fn per_channel(scales: &[f32], axis: i32) -> Quantization {
    Quantization {
        scales: scales.to_vec(),
        zero_points: vec![0; scales.len()],
        axis,
        ..Quantization::default()
    }
}

impl Graph {
    pub(super) fn new(document: &Document) -> Self {
        let mut document = document.clone();
        // Buffer 0 is the empty one.
        if document.model.buffers.is_empty() {
            document.model.buffers.push(Buffer::default());
        }
        Self {
            document,
            operators: Vec::new(),
        }
    }

    pub(super) fn tensor(&mut self, index: i32) -> &mut Tensor {
        &mut self.document.model.subgraphs[0].tensors[index as usize]
    }

    pub(super) fn multiplied(&mut self, x: i32, factors: &[f32], grid: Grid) -> Result<i32> {
        let name = self.name_after(x, "_factors");
        let factors =
            self.rounded_constant(name, &[factors.len()], factors, Grid::of_factors(factors))?;
        Ok(self.apply(MUL, &[x, factors], "_multiplied", Some(grid)))
    }

    /// Adds an operator whose output has the shape of its first input.
    pub(super) fn apply(
        &mut self,
        code: i32,
        inputs: &[i32],
        suffix: &str,
        grid: Option<Grid>,
    ) -> i32 {
        let output = Tensor {
            name: self.name_after(inputs[0], suffix).into(),
            element_type: grid.map_or(FLOAT32, |_| INT8),
            quantization: grid.map(per_tensor),
            buffer: 0,
            ..self.tensor(inputs[0]).clone()
        };
        let output = self.add_tensor(output);
        self.push(code, inputs, output);
        output
    }

    pub(super) fn push(&mut self, code: i32, inputs: &[i32], output: i32) {
        let kind = OperatorCode {
            short_code: code as i8,
            code,
            version: ADDED_VERSION,
            ..OperatorCode::default()
        };
        let operator = Operator {
            code_index: self.code_index(kind),
            inputs: inputs.to_vec(),
            outputs: vec![output],
            ..Operator::default()
        };
        self.operators.push(match code {
            ADD => operator.with_activation(ADD_OPTIONS, RELU),
            MUL => operator.with_activation(MUL_OPTIONS, NO_ACTIVATION),
            _ => operator,
        });
    }

    pub(super) fn code_index(&mut self, code: OperatorCode) -> u32 {
        let codes = &mut self.document.model.operator_codes;
        let index = codes.iter().position(|other| *other == code);
        let index = index.unwrap_or_else(|| {
            codes.push(code);
            codes.len() - 1
        });
        index as u32
    }

    pub(super) fn name_after(&mut self, index: i32, suffix: &str) -> String {
        String::from_utf8_lossy(&self.tensor(index).name).into_owned() + suffix
    }

    pub(super) fn rounded_constant(
        &mut self,
        name: String,
        dims: &[usize],
        values: &[f32],
        grid: Grid,
    ) -> Result<i32> {
        let codes: Vec<_> = values.iter().map(|&x| grid.quantise(x)).collect();
        Ok(self.constant(
            name,
            &enco::Tensor::from_slice(dims, &codes)?,
            per_tensor(grid),
        ))
    }

    pub(super) fn constant(
        &mut self,
        name: String,
        value: &enco::Tensor,
        quantization: Quantization,
    ) -> i32 {
        let buffers = &mut self.document.model.buffers;
        let buffer = buffers.len() as u32;
        buffers.push(Buffer {
            data: value.bytes().clone(),
            ..Buffer::default()
        });
        self.add_tensor(Tensor {
            shape: value.shape().iter().map(|&length| length as i32).collect(),
            element_type: if value.dtype() == DType::I8 {
                INT8
            } else {
                INT32
            },
            buffer,
            name: name.into(),
            quantization: Some(quantization),
            has_rank: true,
            ..Tensor::default()
        })
    }

    fn add_tensor(&mut self, tensor: Tensor) -> i32 {
        let tensors = &mut self.document.model.subgraphs[0].tensors;
        tensors.push(tensor);
        tensors.len() as i32 - 1
    }

    /// Drops those of the operators at these positions whose constants nothing reads any more.
    pub(super) fn finish(mut self, of_constants: &HashSet<usize>) -> Document {
        let main = &mut self.document.model.subgraphs[0];
        let mut needed: HashSet<_> = main.outputs.iter().copied().collect();
        main.operators.clear();
        for (position, operator) in self.operators.into_iter().enumerate().rev() {
            if !of_constants.contains(&position)
                || operator.outputs.iter().any(|y| needed.contains(y))
            {
                needed.extend(&operator.inputs);
                main.operators.push(operator);
            }
        }
        main.operators.reverse();
        self.document.model.prune();
        self.document
    }
}
