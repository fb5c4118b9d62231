//! A small client. Every buffer that it lends outlives the execution that borrows it.

use std::ptr;

use bytemuck::{Pod, cast_slice, pod_collect_to_vec};
use neuralnetworks::*;

/// The value of `ANEURALNETWORKS_<name>`.
pub(crate) fn code(name: &str) -> i32 {
    let header = include_str!("../../include/NeuralNetworks.h");
    let (_, rest) = header
        .split_once(&format!("ANEURALNETWORKS_{name} = "))
        .expect(name);
    rest.split_once(',').unwrap().0.parse().unwrap()
}

/// Takes the object that a `create` function makes, or its result code.
pub(crate) fn created<T>(create: impl FnOnce(Option<&mut *mut T>) -> i32) -> Result<Box<T>, i32> {
    let mut object = ptr::null_mut();
    match create(Some(&mut object)) {
        // SAFETY: the library has just boxed it.
        0 => Ok(unsafe { Box::from_raw(object) }),
        status => Err(status),
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Value {
    pub(crate) code: i32,
    pub(crate) dims: Vec<u32>,
    pub(crate) bytes: Vec<u8>,
    pub(crate) quant: (f32, i32),
    /// The axis and its scales.
    pub(crate) channels: Option<(u32, Vec<f32>)>,
}

impl Value {
    pub(crate) fn new<T: Pod>(kind: &str, dims: &[u32], values: &[T]) -> Self {
        Self {
            code: code(kind),
            dims: dims.to_vec(),
            bytes: cast_slice(values).to_vec(),
            ..Self::default()
        }
    }

    pub(crate) fn scaled(self, scale: f32, zero_point: i32) -> Self {
        Self {
            quant: (scale, zero_point),
            ..self
        }
    }

    pub(crate) fn ty(&self) -> OperandType {
        let dimension_count = self.dims.len() as u32;
        let dimensions = self.dims.as_ptr();
        OperandType {
            code: self.code,
            dimension_count,
            dimensions,
            scale: self.quant.0,
            zero_point: self.quant.1,
        }
    }
}

/// Floats, written as any numbers.
pub(crate) fn floats<T: Copy + Into<f64>>(dims: &[u32], values: &[T]) -> Value {
    Value::new(
        "TENSOR_FLOAT32",
        dims,
        &values
            .iter()
            .map(|&value| value.into() as f32)
            .collect::<Vec<_>>(),
    )
}

/// Floats that count from 1.
pub(crate) fn ramp(dims: &[u32]) -> Value {
    floats(
        dims,
        &(1..=dims.iter().product::<u32>()).collect::<Vec<_>>(),
    )
}

pub(crate) fn list(values: &[i32]) -> Value {
    Value::new("TENSOR_INT32", &[values.len() as u32], values)
}

/// The amounts before and after each axis.
pub(crate) fn paddings(amounts: &[[i32; 2]]) -> Value {
    Value::new("TENSOR_INT32", &[amounts.len() as u32, 2], amounts)
}

pub(crate) fn truths(values: &[u8]) -> Value {
    Value::new("TENSOR_BOOL8", &[values.len() as u32], values)
}

pub(crate) fn int(value: i32) -> Value {
    Value::new("INT32", &[], &[value])
}

pub(crate) fn float(value: f32) -> Value {
    Value::new("FLOAT32", &[], &[value])
}

pub(crate) fn flag(value: bool) -> Value {
    Value::new("BOOL", &[], &[u8::from(value)])
}

pub(crate) fn omitted() -> Value {
    floats::<f32>(&[0], &[])
}

/// `first`, then an integer scalar for each of `scalars`, then `last`.
pub(crate) fn with(first: &[Value], scalars: &[i32], last: &[Value]) -> Vec<Value> {
    first
        .iter()
        .cloned()
        .chain(scalars.iter().map(|&value| int(value)))
        .chain(last.iter().cloned())
        .collect()
}

pub(crate) struct Draft {
    pub(crate) model: Box<Model>,
    operands: u32,
}

impl Draft {
    pub(crate) fn new() -> Self {
        Self {
            model: created(|out| ANeuralNetworksModel_create(out)).unwrap(),
            operands: 0,
        }
    }

    /// One operation, whose first `fed` inputs are the model's and whose outputs have no stated
    /// shape.
    pub(crate) fn of(name: &str, inputs: &[Value], fed: usize, outputs: &[Value]) -> Self {
        Self::try_of(name, inputs, fed, outputs).expect(name)
    }

    /// The same, or the result code with which the operation is refused.
    pub(crate) fn try_of(
        name: &str,
        inputs: &[Value],
        fed: usize,
        outputs: &[Value],
    ) -> Result<Self, i32> {
        let mut draft = Self::new();
        let reads: Vec<_> = inputs.iter().map(|x| draft.operand(x).unwrap()).collect();
        for (&index, x) in reads.iter().zip(inputs).skip(fed) {
            assert_eq!(draft.set(index, &x.bytes), 0, "{name}");
        }
        let writes: Vec<_> = outputs
            .iter()
            .map(|y| {
                draft
                    .operand(&Value {
                        dims: Vec::new(),
                        ..y.clone()
                    })
                    .unwrap()
            })
            .collect();
        assert_eq!(draft.identify(&reads[..fed], &writes), 0, "{name}");
        match draft.add(name, &reads, &writes) {
            0 => Ok(draft),
            status => Err(status),
        }
    }

    pub(crate) fn operand(&mut self, value: &Value) -> Result<u32, i32> {
        // SAFETY: the type's dimensions are the value's.
        match unsafe { ANeuralNetworksModel_addOperand(Some(&mut self.model), Some(&value.ty())) } {
            0 => self.operands += 1,
            status => return Err(status),
        }
        if let Some((axis, scales)) = &value.channels {
            let scales = ChannelScales {
                axis: *axis,
                count: scales.len() as u32,
                scales: scales.as_ptr(),
            };
            let model = Some(&mut *self.model);
            let index = self.operands as i32 - 1;
            // SAFETY: the count is that of the scales.
            let status = unsafe {
                ANeuralNetworksModel_setOperandSymmPerChannelQuantParams(
                    model,
                    index,
                    Some(&scales),
                )
            };
            assert_eq!(status, 0);
        }
        Ok(self.operands - 1)
    }

    pub(crate) fn set(&mut self, index: u32, bytes: &[u8]) -> i32 {
        let start = if bytes.is_empty() {
            ptr::null()
        } else {
            bytes.as_ptr()
        };
        // SAFETY: the length is the slice's.
        unsafe {
            ANeuralNetworksModel_setOperandValue(
                Some(&mut self.model),
                index as i32,
                start.cast(),
                bytes.len(),
            )
        }
    }

    pub(crate) fn add(&mut self, name: &str, x: &[u32], y: &[u32]) -> i32 {
        let model = Some(&mut *self.model);
        // SAFETY: the counts are the slices'.
        unsafe {
            ANeuralNetworksModel_addOperation(
                model,
                code(name),
                x.len() as u32,
                x.as_ptr(),
                y.len() as u32,
                y.as_ptr(),
            )
        }
    }

    pub(crate) fn identify(&mut self, x: &[u32], y: &[u32]) -> i32 {
        let model = Some(&mut *self.model);
        // SAFETY: the counts are the slices'.
        unsafe {
            ANeuralNetworksModel_identifyInputsAndOutputs(
                model,
                x.len() as u32,
                x.as_ptr(),
                y.len() as u32,
                y.as_ptr(),
            )
        }
    }

    pub(crate) fn finish(&mut self) -> i32 {
        ANeuralNetworksModel_finish(Some(&mut self.model))
    }

    pub(crate) fn compile(mut self) -> Result<Box<Compilation>, i32> {
        assert_eq!(self.finish(), 0);
        let mut compilation =
            created(|out| ANeuralNetworksCompilation_create(Some(&self.model), out))?;
        ANeuralNetworksModel_free(Some(self.model));
        match ANeuralNetworksCompilation_finish(Some(&mut compilation)) {
            0 => Ok(compilation),
            status => Err(status),
        }
    }
}

/// An execution with its buffers.
pub(crate) struct Run {
    pub(crate) execution: Box<Execution>,
    pub(crate) buffers: Vec<Vec<u8>>,
    /// How far into its allocation each buffer starts.
    pub(crate) skew: usize,
}

impl Run {
    pub(crate) fn new(compilation: &Compilation) -> Self {
        let execution =
            created(|out| ANeuralNetworksExecution_create(Some(compilation), out)).unwrap();
        Self {
            execution,
            buffers: Vec::new(),
            skew: 0,
        }
    }

    pub(crate) fn input(&mut self, index: i32, x: &Value) -> i32 {
        self.buffers
            .push([vec![0; self.skew], x.bytes.clone()].concat());
        let start = self.buffers.last().unwrap()[self.skew..].as_ptr().cast();
        // SAFETY: the buffer stays in `buffers`.
        unsafe {
            ANeuralNetworksExecution_setInput(
                Some(&mut self.execution),
                index,
                Some(&x.ty()),
                start,
                x.bytes.len(),
            )
        }
    }

    pub(crate) fn output(&mut self, index: i32, length: usize) -> i32 {
        self.buffers.push(vec![0xAA; self.skew + length]);
        let start = self.buffers.last_mut().unwrap()[self.skew..]
            .as_mut_ptr()
            .cast();
        // SAFETY: the buffer stays in `buffers`.
        unsafe {
            ANeuralNetworksExecution_setOutput(
                Some(&mut self.execution),
                index,
                None,
                start,
                length,
            )
        }
    }

    pub(crate) fn compute(&mut self) -> i32 {
        ANeuralNetworksExecution_compute(Some(&mut self.execution))
    }

    pub(crate) fn dims(&self, index: i32) -> Vec<u32> {
        let mut rank = 0;
        ANeuralNetworksExecution_getOutputOperandRank(
            Some(&self.execution),
            index,
            Some(&mut rank),
        );
        let mut dims = vec![0; rank as usize];
        // SAFETY: there is room for the rank.
        unsafe {
            ANeuralNetworksExecution_getOutputOperandDimensions(
                Some(&self.execution),
                index,
                dims.as_mut_ptr(),
            )
        };
        dims
    }
}

/// Runs once and compares the outputs.
#[track_caller]
pub(crate) fn expect(name: &str, mut run: Run, inputs: &[Value], outputs: &[Value]) {
    (0..)
        .zip(inputs)
        .for_each(|(n, x)| assert_eq!(run.input(n, x), 0, "{name}"));
    (0..)
        .zip(outputs)
        .for_each(|(n, y)| assert_eq!(run.output(n, y.bytes.len()), 0, "{name}"));
    assert_eq!(run.compute(), 0, "{name}");
    for ((n, y), buffer) in (0..).zip(outputs).zip(&run.buffers[inputs.len()..]) {
        assert_eq!(run.dims(n), y.dims, "{name}");
        if y.code == code("TENSOR_FLOAT32") {
            let [found, wanted] =
                [&buffer[run.skew..], &y.bytes[..]].map(pod_collect_to_vec::<u8, f32>);
            let agree = found
                .iter()
                .zip(&wanted)
                .all(|(a, b)| (a - b).abs() <= 1e-5 * b.abs().max(1.0));
            assert!(agree, "{name}: output {n} is {found:?}, not {wanted:?}");
        } else {
            assert_eq!(buffer[run.skew..], y.bytes[..], "{name}");
        }
    }
}

/// Checks an operation with all inputs but the first as constants, and then with all as the model's
/// inputs.
#[track_caller]
pub(crate) fn check_all(name: &str, inputs: &[Value], outputs: &[Value]) {
    for fed in [1, inputs.iter().take_while(|x| !x.bytes.is_empty()).count()] {
        let compilation = Draft::of(name, inputs, fed, outputs).compile().expect(name);
        expect(name, Run::new(&compilation), &inputs[..fed], outputs);
    }
}

#[track_caller]
pub(crate) fn check(name: &str, inputs: &[Value], output: Value) {
    check_all(name, inputs, &[output]);
}
