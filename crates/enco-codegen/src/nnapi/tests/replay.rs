//! Runs a model on `neurun-nnapi`, by the calls that the printed C++ makes.

#![allow(unsafe_code)]

use std::ptr;

use neuralnetworks::*;
use nncc_core::{Buffer, Quant, Tensor};

use crate::nnapi::model::{self, Argument};

/// The value of `ANEURALNETWORKS_<name>`.
fn code(name: &str) -> i32 {
    let header = include_str!("../../../templates/nnapi/NeuralNetworks.h");
    let value = header
        .split(&format!(" ANEURALNETWORKS_{name} = "))
        .nth(1)
        .expect(name);
    value[..value.find(',').unwrap()].parse().unwrap()
}

fn boxed<T>(create: impl FnOnce(Option<&mut *mut T>) -> i32) -> Box<T> {
    let mut object = ptr::null_mut();
    assert_eq!(create(Some(&mut object)), 0);
    // SAFETY: the library boxes what it creates.
    unsafe { Box::from_raw(object) }
}

struct Client {
    model: Box<Model>,
    operands: u32,
}

impl Client {
    fn operand(
        &mut self,
        name: &str,
        dims: &[usize],
        quant: Option<&Quant>,
        value: Option<&[u8]>,
    ) -> u32 {
        let dims: Vec<_> = dims.iter().map(|&dim| dim as u32).collect();
        let index = self.operands as i32;
        let (scale, zero_point) = quant.and_then(Quant::uniform).unwrap_or_default();
        let code = code(name);
        let dimension_count = dims.len() as u32;
        let dimensions = dims.as_ptr();
        let ty = OperandType {
            code,
            dimension_count,
            dimensions,
            scale,
            zero_point,
        };
        // SAFETY: each pointer comes with the length of its slice.
        unsafe {
            assert_eq!(
                ANeuralNetworksModel_addOperand(Some(&mut self.model), Some(&ty)),
                0
            );
            if let Some((scales, Some(axis))) = quant.map(|quant| (quant.scales(), quant.axis())) {
                let each = ChannelScales {
                    axis: axis as u32,
                    count: scales.len() as u32,
                    scales: scales.as_ptr(),
                };
                let model = Some(&mut *self.model);
                assert_eq!(
                    ANeuralNetworksModel_setOperandSymmPerChannelQuantParams(
                        model,
                        index,
                        Some(&each)
                    ),
                    0
                );
            }
            if let Some(bytes) = value {
                let model = Some(&mut *self.model);
                assert_eq!(
                    ANeuralNetworksModel_setOperandValue(
                        model,
                        index,
                        bytes.as_ptr().cast(),
                        bytes.len()
                    ),
                    0
                );
            }
        }
        self.operands += 1;
        self.operands - 1
    }

    fn argument(&mut self, argument: &Argument) -> u32 {
        let word = |value: &i64| (*value as i32).to_ne_bytes();
        let (name, dims, bytes) = match argument {
            Argument::Tensor(tensor) => return *tensor as u32,
            Argument::Integers(values, dims) => (
                "TENSOR_INT32",
                &dims[..],
                values.iter().flat_map(word).collect(),
            ),
            Argument::Integer(value) => ("INT32", &[][..], word(value).to_vec()),
            Argument::Activation(name) => (
                "INT32",
                &[][..],
                code(&format!("FUSED_{name}")).to_ne_bytes().into(),
            ),
            Argument::Float(value) => ("FLOAT32", &[][..], value.to_ne_bytes().into()),
            Argument::Half(value) => ("FLOAT16", &[][..], value.to_ne_bytes().into()),
            Argument::Flag(value) => ("BOOL", &[][..], vec![u8::from(*value)]),
        };
        self.operand(name, dims, None, Some(&bytes))
    }
}

/// The bytes of each output.
pub(super) fn replay(model: &model::Model, inputs: &[Tensor]) -> Vec<Buffer> {
    let mut client = Client {
        model: boxed(|out| ANeuralNetworksModel_create(out)),
        operands: 0,
    };
    for model::Tensor { code, ty, value } in &model.tensors {
        client.operand(
            &format!("TENSOR_{code}"),
            &ty.shape,
            ty.quant.as_ref(),
            value.as_deref(),
        );
    }
    let indices = |tensors: &[usize]| {
        tensors
            .iter()
            .map(|&tensor| tensor as u32)
            .collect::<Vec<_>>()
    };
    for operation in &model.operations {
        let x: Vec<_> = operation
            .arguments
            .iter()
            .map(|argument| client.argument(argument))
            .collect();
        let y = indices(&[operation.output]);
        let handle = Some(&mut *client.model);
        let code = code(operation.code);
        // SAFETY: the counts are those of the lists.
        let status = unsafe {
            ANeuralNetworksModel_addOperation(
                handle,
                code,
                x.len() as u32,
                x.as_ptr(),
                y.len() as u32,
                y.as_ptr(),
            )
        };
        assert_eq!(status, 0);
    }
    let x: Vec<_> = model.inputs.iter().map(|&(x, _)| x as u32).collect();
    let y = indices(&model.outputs);
    let handle = Some(&mut *client.model);
    // SAFETY: likewise.
    let status = unsafe {
        ANeuralNetworksModel_identifyInputsAndOutputs(
            handle,
            x.len() as u32,
            x.as_ptr(),
            y.len() as u32,
            y.as_ptr(),
        )
    };
    assert_eq!(
        [status, ANeuralNetworksModel_finish(Some(&mut client.model))],
        [0; 2]
    );
    let mut compilation = boxed(|out| ANeuralNetworksCompilation_create(Some(&client.model), out));
    assert_eq!(ANeuralNetworksCompilation_finish(Some(&mut compilation)), 0);

    let mut run = boxed(|out| ANeuralNetworksExecution_create(Some(&compilation), out));
    let sizes = model.outputs.iter().map(|&y| model.tensors[y].ty.bytes());
    let mut outputs: Vec<_> = sizes.map(|bytes| Buffer::zeroed(bytes).unwrap()).collect();
    // SAFETY: the buffers outlive the execution, which ends with `compute`.
    unsafe {
        for (n, x) in (0..).zip(
            model
                .inputs
                .iter()
                .map(|&(_, position)| inputs[position].bytes()),
        ) {
            assert_eq!(
                ANeuralNetworksExecution_setInput(
                    Some(&mut run),
                    n,
                    None,
                    x.as_ptr().cast(),
                    x.len()
                ),
                0
            );
        }
        for (n, y) in (0..).zip(&mut outputs) {
            assert_eq!(
                ANeuralNetworksExecution_setOutput(
                    Some(&mut run),
                    n,
                    None,
                    y.as_mut_ptr().cast(),
                    y.len()
                ),
                0
            );
        }
    }
    assert_eq!(ANeuralNetworksExecution_compute(Some(&mut run)), 0);
    outputs
}
