//! What a conversion sees of its operator, and the ways in which it appends instructions.

use coco_ir::{Builder, ObjectId};
use nncc_core::op::Unary;
use nncc_core::{ElementType, Op, Tensor};
use planus::Vector;

use crate::Error;
use crate::error::{Result, ensure, unsupported};
use crate::options::{self, Options};
use crate::schema::OperatorRef;
use crate::subgraph::Tensors;

/// One operator while it is converted.
pub(crate) struct Node<'a, 'f, 'n> {
    pub(crate) builder: &'n mut Builder,
    pub(crate) tensors: &'n mut Tensors<'a, 'f>,
    pub(crate) table: OperatorRef<'a>,
    pub(crate) inputs: Vec<i32>,
    pub(crate) outputs: Vec<i32>,
}

impl<'a> Node<'a, '_, '_> {
    /// The name of its first output, since operators have none of their own.
    pub(crate) fn name(&self) -> Result<String> {
        self.tensors.name(self.output_index(0)?)
    }

    pub(crate) fn options<T: Options<'a>>(&self) -> Result<T> {
        T::of(self.table)
    }

    /// The elements of a vector in its options.
    pub(crate) fn list(&self, vector: Option<Vector<'a, i32>>) -> Result<Vec<i32>> {
        self.tensors.file.list(vector)
    }

    pub(crate) fn input(&mut self, n: usize) -> Result<ObjectId> {
        self.optional_input(n)?.ok_or_else(|| Error::invalid(format!("input {n} is missing")))
    }

    pub(crate) fn optional_input(&mut self, n: usize) -> Result<Option<ObjectId>> {
        let index = self.inputs.get(n).copied().filter(|&index| index != -1);
        index.map(|index| self.tensors.read(index, self.builder)).transpose()
    }

    /// Input `n` of an operator that computes on real values, and keeps the kind of element.
    pub(crate) fn input_like_output(&mut self, n: usize) -> Result<ObjectId> {
        let input = self.input(n)?;
        let (given, output) = (self.element(input), self.output_element()?);
        let (given, output) = (describe(&given), describe(&output));
        ensure!(given == output, "input {n} is {given}, but the output is {output}");
        self.refuse_per_channel(input).map(|()| input)
    }

    /// Input `n` of an operator that works on stored values, labelled with the output's quantisation. LiteRT
    /// does not rescale in those, even where a converter has written different parameters on the two sides.
    pub(crate) fn input_as_output(&mut self, n: usize) -> Result<ObjectId> {
        let (input, output) = (self.input(n)?, self.output_element()?);
        self.refuse_per_channel(input)?;
        if self.element(input) == output {
            return Ok(input);
        }
        Ok(self.builder.relabel(input, &self.part_name(&format!("input_{n}"))?, output)?)
    }

    /// The value of input `n`, which must be one constant integer.
    pub(crate) fn constant_integer(&mut self, n: usize, role: &str) -> Result<i64> {
        let input = self.input(n)?;
        let Some(value) = self.builder.value(input) else {
            unsupported!("operators whose {role} is computed")
        };
        ensure!(value.shape().count() == 1, "expected one {role}, found {}", value.ty());
        Ok(value.integers()?[0])
    }

    pub(crate) fn element(&self, object: ObjectId) -> ElementType {
        self.builder.object(object).element()
    }

    /// The element type of the first output.
    pub(crate) fn output_element(&self) -> Result<ElementType> {
        let element = self.tensors.element(self.output_index(0)?)?;
        if element.quant.as_ref().is_some_and(|quant| quant.axis().is_some()) {
            unsupported!("computed tensors with a scale per channel");
        }
        Ok(element)
    }

    /// A constant vector for a parameter that the file holds as an option.
    pub(crate) fn integers(&mut self, role: &str, values: &[i32]) -> Result<ObjectId> {
        Ok(self.builder.constant(&self.part_name(role)?, Tensor::vector(values)?))
    }

    /// Appends an instruction whose result the file has no tensor for.
    pub(crate) fn step(
        &mut self,
        role: &str,
        op: Op,
        inputs: &[ObjectId],
        element: ElementType,
    ) -> Result<ObjectId> {
        self.eval(&self.name()?, op, inputs, &self.part_name(role)?, element)
    }

    /// Appends the instruction that gives the only output.
    pub(crate) fn finish(&mut self, op: Op, inputs: &[ObjectId]) -> Result<()> {
        ensure!(self.outputs.len() == 1, "expected 1 output, found {}", self.outputs.len());
        self.finish_output(0, op, inputs)
    }

    /// As [`finish`](Self::finish), with the fused activation of this code.
    pub(crate) fn finish_fused(&mut self, mut op: Op, inputs: &[ObjectId], activation: i8) -> Result<()> {
        match (options::activation(activation)?, op.clamp_mut()) {
            (None, _) => {}
            (Some(Unary::Clamp(clamp)), Some(place)) => *place = clamp,
            (Some(function), _) => {
                let element = self.output_element()?;
                // The file has no scale for the value in between, and only a clamp can share the output's.
                if !element.dtype.is_float() && !matches!(function, Unary::Clamp(_)) {
                    unsupported!("fused {function:?} activations on integers");
                }
                let linear = self.step("linear", op, inputs, element)?;
                return self.finish(Op::Unary(function), &[linear]);
            }
        }
        self.finish(op, inputs)
    }

    /// Appends the instruction that gives output `n`.
    pub(crate) fn finish_output(&mut self, n: usize, op: Op, inputs: &[ObjectId]) -> Result<()> {
        let index = self.output_index(n)?;
        let name = self.tensors.name(index)?;
        let object = self.eval(&name, op, inputs, &name, self.tensors.element(index)?)?;
        self.tensors.write(index, object)
    }

    fn eval(
        &mut self,
        node: &str,
        op: Op,
        inputs: &[ObjectId],
        name: &str,
        element: ElementType,
    ) -> Result<ObjectId> {
        // Shape rules and the verifier go through parameters and scales anew for each instruction that has them.
        for (n, &input) in inputs.iter().enumerate() {
            let input = self.builder.object(input);
            let parameter = input.ty().filter(|_| op.is_parameter(n)).map_or(0, |ty| ty.shape.count());
            self.tensors.file.spend(parameter + input.quant().map_or(0, |quant| quant.scales().len()))?;
        }
        Ok(self.builder.eval_one(node, op, inputs, name, element)?)
    }

    fn refuse_per_channel(&self, input: ObjectId) -> Result<()> {
        if self.builder.object(input).quant().is_some_and(|quant| quant.axis().is_some()) {
            unsupported!("scales per channel on anything but weights");
        }
        Ok(())
    }

    fn part_name(&self, role: &str) -> Result<String> {
        Ok(format!("{}/{role}", self.name()?))
    }

    fn output_index(&self, n: usize) -> Result<i32> {
        self.outputs.get(n).copied().ok_or_else(|| Error::invalid(format!("output {n} is missing")))
    }
}

/// An element type in words, without its parameters.
pub(crate) fn describe(element: &ElementType) -> String {
    format!("{}{}", if element.quant.is_some() { "quantised " } else { "" }, element.dtype)
}
