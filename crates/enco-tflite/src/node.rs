//! What a conversion sees of its operator, and the ways in which it gives its outputs.

use std::cell::RefMut;

use coco_ir::{Builder, ObjectId};
use nncc_core::op::Unary;
use nncc_core::{Dim, ElementType, Op, Shape, Tensor};
use planus::Vector;

use crate::error::{Result, ensure, unsupported};
use crate::file::File;
use crate::options::{self, Options};
use crate::schema::OperatorRef;
use crate::subgraph::{Binding, Subgraph};
use crate::{Engine, Error, tensor};

/// What an instruction counts against the file's allowance, since one operator may become many.
const INSTRUCTION_BYTES: usize = 64;

/// One operator while it is converted.
pub(crate) struct Node<'a, 's> {
    pub(crate) subgraph: &'s Subgraph<'a, 's>,
    pub(crate) table: OperatorRef<'a>,
    pub(crate) inputs: Vec<i32>,
    pub(crate) outputs: Vec<i32>,
}

impl<'a> Node<'a, '_> {
    /// The name of its first output if it has one, since operators have none of their own.
    pub(crate) fn name(&self) -> Result<String> {
        self.outputs.first().map_or(Ok(String::new()), |&index| self.subgraph.name(index))
    }

    pub(crate) fn file(&self) -> &File<'a> {
        &self.subgraph.importer.file
    }

    pub(crate) fn follows_micro(&self) -> bool {
        self.subgraph.importer.engine == Engine::Micro
    }

    /// The builder, for one call.
    pub(crate) fn builder(&self) -> RefMut<'_, Builder> {
        self.subgraph.importer.builder.borrow_mut()
    }

    pub(crate) fn options<T: Options<'a>>(&self) -> Result<T> {
        T::of(self.table)
    }

    pub(crate) fn custom_options(&self) -> Result<&'a [u8]> {
        self.file().inline_or_appended(
            self.table.custom_options()?,
            self.table.appended_options()?,
            "options",
        )
    }

    /// The elements of a vector in its options.
    pub(crate) fn list(&self, vector: Option<Vector<'a, i32>>) -> Result<Vec<i32>> {
        self.file().list(vector)
    }

    pub(crate) fn input(&self, n: usize) -> Result<ObjectId> {
        self.subgraph.object(self.input_index(n)?)
    }

    pub(crate) fn optional_input(&self, n: usize) -> Result<Option<ObjectId>> {
        self.input_index(n).ok().map(|index| self.subgraph.object(index)).transpose()
    }

    /// Input `n` of an operator that computes on real values, and keeps the kind of element.
    pub(crate) fn input_like_output(&self, n: usize) -> Result<ObjectId> {
        let input = self.input(n)?;
        let (given, output) = (describe(&self.element(input)), describe(&self.output_element()?));
        ensure!(given == output, "input {n} is {given}, but the output is {output}");
        self.refuse_per_channel(input).map(|()| input)
    }

    /// Input `n` of an operator that works on stored values, labelled with the output's quantisation. LiteRT
    /// does not rescale in those, even where a converter has written different parameters on the two sides.
    pub(crate) fn input_as_output(&self, n: usize) -> Result<ObjectId> {
        let (input, output) = (self.input(n)?, self.output_element()?);
        self.refuse_per_channel(input)?;
        if self.element(input) == output {
            return Ok(input);
        }
        Ok(self.builder().relabel(input, &self.part_name(&format!("input_{n}"))?, output)?)
    }

    /// The axes of input `n`: as inferred, or else as declared. The latter may choose between ways to convert
    /// only if the wrong one fails once the shape is known.
    pub(crate) fn dims(&self, n: usize) -> Result<Vec<Dim>> {
        match self.shape(self.input(n)?) {
            Some(shape) => Ok(shape.iter().copied().map(Dim::Fixed).collect()),
            None => self.subgraph.parse(self.input_index(n)?, tensor::dims),
        }
    }

    /// The length of [`dims`](Self::dims).
    pub(crate) fn rank(&self, n: usize) -> Result<usize> {
        Ok(self.dims(n)?.len())
    }

    /// The value of input `n`, which must be one constant integer.
    pub(crate) fn constant_integer(&self, n: usize, role: &str) -> Result<i64> {
        let Some(value) = self.value(self.input(n)?) else {
            unsupported!("operators whose {role} is computed")
        };
        ensure!(value.shape().count() == 1, "expected one {role}, found {}", value.ty());
        Ok(value.integers()?[0])
    }

    pub(crate) fn element(&self, object: ObjectId) -> ElementType {
        self.builder().object(object).element()
    }

    pub(crate) fn shape(&self, object: ObjectId) -> Option<Shape> {
        self.builder().shape(object).cloned()
    }

    pub(crate) fn value(&self, object: ObjectId) -> Option<Tensor> {
        self.builder().value(object).map(|value| value.into_owned())
    }

    /// The element type of the first output.
    pub(crate) fn output_element(&self) -> Result<ElementType> {
        let element = self.subgraph.element(self.output_index(0)?)?;
        if element.quant.as_ref().is_some_and(|quant| quant.axis().is_some()) {
            unsupported!("computed tensors with a scale per channel");
        }
        Ok(element)
    }

    /// A constant vector for a parameter that the file holds as an option.
    pub(crate) fn parameter(&self, role: &str, values: &[i32]) -> Result<ObjectId> {
        Ok(self.builder().constant(&self.part_name(role)?, Tensor::vector(values)?))
    }

    /// Appends the instruction that gives the only output.
    pub(crate) fn finish(&self, op: Op, inputs: &[ObjectId]) -> Result<()> {
        ensure!(self.outputs.len() <= 1, "expected 1 output, found {}", self.outputs.len());
        self.finish_output(0, op, inputs)
    }

    /// As [`finish`](Self::finish), with the fused activation of this code.
    pub(crate) fn finish_fused(&self, mut op: Op, inputs: &[ObjectId], activation: i8) -> Result<()> {
        match (options::activation(activation)?, op.clamp_mut()) {
            (None, _) => {}
            (Some(Unary::Clamp(clamp)), Some(place)) => *place = clamp,
            (Some(function), _) => {
                let element = self.output_element()?;
                // The file has no scale for the value in between, and only a clamp can share the output's.
                if !element.dtype.is_float() && !matches!(function, Unary::Clamp(_)) {
                    unsupported!("fused {function:?} activations on integers");
                }
                let linear =
                    self.eval(&self.name()?, op, inputs, &[(&self.part_name("linear")?, element)])?;
                return self.finish(Op::Unary(function), &linear);
            }
        }
        self.finish(op, inputs)
    }

    /// Appends the instruction that gives output `n`.
    pub(crate) fn finish_output(&self, n: usize, op: Op, inputs: &[ObjectId]) -> Result<()> {
        let index = self.output_index(n)?;
        let name = self.subgraph.name(index)?;
        let objects = self.eval(&name, op, inputs, &[(&name, self.subgraph.element(index)?)])?;
        self.subgraph.bind(index, Binding::Object(objects[0]))
    }

    /// Lets output `n` be the stored values of `object`.
    pub(crate) fn give(&self, n: usize, object: ObjectId) -> Result<()> {
        self.subgraph.adopt(self.output_index(n)?, Binding::Object(object))
    }

    pub(crate) fn eval(
        &self,
        node: &str,
        op: Op,
        inputs: &[ObjectId],
        outputs: &[(&str, ElementType)],
    ) -> Result<Vec<ObjectId>> {
        let mut builder = self.builder();
        self.file().spend(INSTRUCTION_BYTES)?;
        // Shape rules and the verifier go through parameters and scales anew for each instruction that has them.
        for (n, &input) in inputs.iter().enumerate() {
            let input = builder.object(input);
            let parameter = input.ty().filter(|_| op.is_parameter(n)).map_or(0, |ty| ty.shape.count());
            self.file().spend(parameter + input.quant().map_or(0, |quant| quant.scales().len()))?;
        }
        Ok(builder.eval(node, op, inputs, outputs)?)
    }

    pub(crate) fn refuse_per_channel(&self, input: ObjectId) -> Result<()> {
        if self.element(input).quant.is_some_and(|quant| quant.axis().is_some()) {
            unsupported!("scales per channel on anything but weights");
        }
        Ok(())
    }

    pub(crate) fn input_index(&self, n: usize) -> Result<i32> {
        let index = self.inputs.get(n).copied().filter(|&index| index != -1);
        index.ok_or_else(|| Error::invalid(format!("input {n} is missing")))
    }

    pub(crate) fn output_index(&self, n: usize) -> Result<i32> {
        self.outputs.get(n).copied().ok_or_else(|| Error::invalid(format!("output {n} is missing")))
    }

    fn part_name(&self, role: &str) -> Result<String> {
        Ok(format!("{}/{role}", self.name()?))
    }
}

/// An element type in words, without its parameters.
pub(crate) fn describe(element: &ElementType) -> String {
    format!("{}{}", if element.quant.is_some() { "quantised " } else { "" }, element.dtype)
}
