//! Writes small TFLite models.

use nncc_core::Dim;

use crate::flatbuffer::{self, Field, Table, numbers};

pub(crate) const FLOAT32: i64 = 0;
pub(crate) const FLOAT16: i64 = 1;
pub(crate) const INT32: i64 = 2;
pub(crate) const UINT8: i64 = 3;
pub(crate) const INT16: i64 = 7;
pub(crate) const INT8: i64 = 9;

/// A builtin operator's code, and the tag of its options.
#[derive(Clone, Copy)]
pub(crate) struct Builtin(pub(crate) i64, pub(crate) i64);

pub(crate) const ADD: Builtin = Builtin(0, 11);
pub(crate) const AVERAGE_POOL_2D: Builtin = Builtin(1, 5);
pub(crate) const CONCATENATION: Builtin = Builtin(2, 10);
pub(crate) const CONV_2D: Builtin = Builtin(3, 1);
pub(crate) const DEPTHWISE_CONV_2D: Builtin = Builtin(4, 2);
pub(crate) const DEQUANTIZE: Builtin = Builtin(6, 38);
pub(crate) const FULLY_CONNECTED: Builtin = Builtin(9, 8);
pub(crate) const RELU: Builtin = Builtin(19, 0);
pub(crate) const RESHAPE: Builtin = Builtin(22, 17);
pub(crate) const SPLIT: Builtin = Builtin(49, 35);

/// A model, and the subgraph that is being written. Tensors are named by their indices, and only
/// inputs and constants have a shape.
#[derive(Default)]
pub(crate) struct Model {
    pub(crate) codes: Vec<Table>,
    pub(crate) tensors: Vec<Table>,
    pub(crate) buffers: Vec<Table>,
    pub(crate) operators: Vec<Table>,
    pub(crate) signatures: Vec<Table>,
    inputs: Vec<i32>,
    called: Vec<Table>,
}

impl Model {
    pub(crate) fn tensor(&mut self, dtype: i64) -> i32 {
        let index = self.tensors.len();
        self.tensors.push(vec![
            (1, Field::Number(dtype)),
            (3, Field::bytes(format!("t{index}"))),
        ]);
        index as i32
    }

    pub(crate) fn input(&mut self, dtype: i64, shape: &[i32]) -> i32 {
        let tensor = self.tensor(dtype);
        self.inputs.push(tensor);
        self.set(tensor, 0, Field::vector(shape))
    }

    pub(crate) fn constant<T: bytemuck::Pod>(
        &mut self,
        dtype: i64,
        shape: &[i32],
        values: &[T],
    ) -> i32 {
        let tensor = self.tensor(dtype);
        self.buffers.push(vec![(
            0,
            Field::bytes(bytemuck::cast_slice::<_, u8>(values)),
        )]);
        self.set(tensor, 2, Field::Number(self.buffers.len() as i64));
        self.set(tensor, 0, Field::vector(shape))
    }

    pub(crate) fn integers(&mut self, values: &[i32]) -> i32 {
        self.constant(INT32, &[values.len() as i32], values)
    }

    /// Sets a field of the tensor's table, and returns the tensor.
    pub(crate) fn set(&mut self, tensor: i32, position: usize, field: Field) -> i32 {
        let table = &mut self.tensors[tensor as usize];
        table.retain(|(other, _)| *other != position);
        table.push((position, field));
        tensor
    }

    pub(crate) fn quantise(
        &mut self,
        tensor: i32,
        scales: &[f32],
        zero_points: &[i64],
        axis: i64,
    ) -> i32 {
        let table = vec![
            (2, Field::vector(scales)),
            (3, Field::vector(zero_points)),
            (6, Field::Number(axis)),
        ];
        self.set(tensor, 4, Field::Table(table))
    }

    /// Adds an operator with one float output, and returns that. `options` are the table's first
    /// scalars.
    pub(crate) fn apply(&mut self, builtin: Builtin, inputs: &[i32], options: &[i64]) -> i32 {
        let output = self.tensor(FLOAT32);
        self.operator(builtin, inputs, &[output], numbers(options));
        output
    }

    /// Adds an operator, with no table of options if they are empty.
    pub(crate) fn operator(
        &mut self,
        Builtin(code, tag): Builtin,
        inputs: &[i32],
        outputs: &[i32],
        options: Table,
    ) {
        let mut table = numbers(&[self.codes.len() as i64]);
        table.extend([(1, Field::vector(inputs)), (2, Field::vector(outputs))]);
        if !options.is_empty() {
            table.extend([(3, Field::Number(tag)), (4, Field::Table(options))]);
        }
        self.operators.push(table);
        self.codes.push(vec![
            (0, Field::Number(code.min(127))),
            (3, Field::Number(code)),
        ]);
    }

    /// Changes the tensor's type and gives it one scale and zero point.
    pub(crate) fn retype(&mut self, tensor: i32, dtype: i64, scale: f32, zero_point: i64) -> i32 {
        self.set(tensor, 1, Field::Number(dtype));
        self.quantise(tensor, &[scale], &[zero_point], 0)
    }

    /// Sets the subgraph aside, to follow the main one, and starts another.
    pub(crate) fn end_subgraph(&mut self, outputs: &[i32]) {
        self.called.push(self.subgraph(outputs));
        (self.tensors, self.operators, self.inputs) = Default::default();
    }

    fn subgraph(&self, outputs: &[i32]) -> Table {
        vec![
            (0, Field::Tables(self.tensors.clone())),
            (1, Field::vector(&self.inputs)),
            (2, Field::vector(outputs)),
            (3, Field::Tables(self.operators.clone())),
        ]
    }

    pub(crate) fn write(&self, outputs: &[i32]) -> Vec<u8> {
        flatbuffer::write(&vec![
            (0, Field::Number(3)),
            (1, Field::Tables(self.codes.clone())),
            (
                2,
                Field::Tables([&[self.subgraph(outputs)], &self.called[..]].concat()),
            ),
            (
                4,
                Field::Tables([&[Table::new()], &self.buffers[..]].concat()),
            ),
            (7, Field::Tables(self.signatures.clone())),
        ])
    }

    /// The shape and values of each output, for each of several runs in one session. There is one
    /// float input.
    pub(crate) fn runs(&self, outputs: &[i32], x: &[f32], runs: usize) -> String {
        run(&self.write(outputs), x, runs)
    }

    pub(crate) fn floats(&mut self, shape: &[i32], values: &[f32]) -> i32 {
        self.constant(FLOAT32, shape, values)
    }

    /// The imported model in the IR's text form.
    pub(crate) fn text(&self, outputs: &[i32]) -> String {
        crate::import(&self.write(outputs))
            .unwrap_or_else(|error| panic!("{error}"))
            .to_string()
    }

    /// Why the model is refused.
    pub(crate) fn refusal(&self, outputs: &[i32]) -> String {
        crate::import(&self.write(outputs))
            .expect_err("the model is refused")
            .to_string()
    }
}

/// See [`Model::runs`].
pub(crate) fn run(file: &[u8], x: &[f32], runs: usize) -> String {
    let model = enco::Model::from_bytes(file, &enco::Options::default())
        .unwrap_or_else(|error| panic!("{error}"));
    let stored = |dim: &Dim| {
        if let Dim::Fixed(length)
        | Dim::Open {
            default: Some(length),
            ..
        } = dim
        {
            *length
        } else {
            1
        }
    };
    let dims: Vec<_> = crate::import(file).unwrap().module.inputs()[0]
        .dims
        .iter()
        .flatten()
        .map(stored)
        .collect();
    let mut session = model.session();
    let mut lines = Vec::new();
    for _ in 0..runs {
        for output in session
            .run(&[enco::Input::new(&dims, x)])
            .unwrap_or_else(|error| panic!("{error}"))
        {
            let values = output
                .to_tensor()
                .unwrap()
                .numbers()
                .into_iter()
                .map(|x| (x * 1e3).round() / 1e3 + 0.0);
            lines.push(format!(
                "{} {}",
                output.shape(),
                values.map(|x| x.to_string()).collect::<Vec<_>>().join(" ")
            ));
        }
    }
    lines.join("; ")
}
