//! What a conversion sees of its operator, and the ways in which it gives its outputs.

use nncc_compose::{ensure, invalid, unsupported};
use nncc_core::op::Unary;
use nncc_core::{Dim, ElementType, MAX_RANK, Op};
use planus::Vector;

use crate::error::Result;
use crate::file::File;
use crate::importer::{Composer, Expr};
use crate::options::{self, Options};
use crate::schema::OperatorRef;
use crate::subgraph::{Binding, Subgraph};
use crate::{Engine, tensor};

/// The index that stands for an optional input which is left out.
pub(crate) const OMITTED: i32 = -1;

/// One operator while it is converted.
pub(crate) struct Operator<'a> {
    pub(crate) subgraph: &'a Subgraph<'a>,
    pub(crate) composer: &'a Composer,
    pub(crate) table: OperatorRef<'a>,
    pub(crate) inputs: Vec<i32>,
    pub(crate) outputs: Vec<i32>,
}

/// Options and inputs.
impl<'a> Operator<'a> {
    /// The name of its first output if it has one, since operators have none of their own.
    pub(crate) fn name(&self) -> Result<String> {
        self.outputs
            .first()
            .map_or(Ok(String::new()), |&index| self.subgraph.name(index))
    }

    pub(crate) fn file(&self) -> &'a File<'a> {
        &self.subgraph.importer.file
    }

    pub(crate) fn follows_micro(&self) -> bool {
        self.subgraph.importer.engine == Engine::Micro
    }

    pub(crate) fn options<T: Options<'a>>(&self) -> Result<T> {
        T::of(self.table)
    }

    pub(crate) fn custom_options(&self) -> Result<&'a [u8]> {
        self.file().inline_or_appended(
            self.table.custom_options()?,
            [
                self.table.appended_options_offset()?,
                self.table.appended_options_size()?,
            ],
            "options",
        )
    }

    /// The elements of a vector in its options.
    pub(crate) fn list(&self, vector: Option<Vector<'a, i32>>) -> Result<Vec<i32>> {
        self.file().list(vector)
    }

    /// A constant vector for a parameter that the file holds as an option.
    pub(crate) fn parameter(&self, role: &str, values: &[i32]) -> Result<Expr<'a>> {
        self.named_part(role, self.composer.vector(values))
    }

    pub(crate) fn input_index(&self, n: usize) -> Result<i32> {
        let index = self
            .inputs
            .get(n)
            .copied()
            .filter(|&index| index != OMITTED);
        Ok(index.ok_or_else(|| invalid!("input {n} is missing"))?)
    }

    pub(crate) fn input(&self, n: usize) -> Result<Expr<'a>> {
        self.subgraph.value(self.input_index(n)?)
    }

    pub(crate) fn optional_input(&self, n: usize) -> Result<Option<Expr<'a>>> {
        self.input_index(n)
            .ok()
            .map(|index| self.subgraph.value(index))
            .transpose()
    }

    /// Input `n` of an operator that computes on real values, and keeps the kind of element.
    pub(crate) fn input_like_output(&self, n: usize) -> Result<Expr<'a>> {
        let input = self.input(n)?;
        let given = describe(&input.element());
        let output = describe(&self.output_element()?);
        ensure!(
            given == output,
            "input {n} is {given}, but the output is {output}"
        );
        refuse_per_channel(input).map(|()| input)
    }

    /// Input `n` of an operator that works on stored values, labelled with the output's
    /// quantisation. LiteRT does not rescale in those, even where a converter has written different
    /// parameters on the two sides.
    pub(crate) fn input_as_output(&self, n: usize) -> Result<Expr<'a>> {
        let input = self.input(n)?;
        let output = self.output_element()?;
        refuse_per_channel(input)?;
        if input.element() == output {
            return Ok(input);
        }
        Ok(input.alias(&format!("{}/input_{n}", self.name()?), output))
    }

    /// The axes of input `n`: as inferred, or else as declared. The latter may choose between ways
    /// to convert only if the wrong one fails once the shape is known.
    pub(crate) fn dims(&self, n: usize) -> Result<Vec<Dim>> {
        match self.input(n)?.fixed_shape() {
            Some(shape) => Ok(shape.iter().copied().map(Dim::Fixed).collect()),
            None => self.subgraph.parse(self.input_index(n)?, tensor::dims),
        }
    }

    /// The rank of input `n`, likewise.
    pub(crate) fn rank(&self, n: usize) -> Result<usize> {
        self.input(n)?
            .rank()
            .map_or_else(|| Ok(self.dims(n)?.len()), Ok)
    }

    /// The elements of input `n`, a parameter with at most two for each axis of a tensor.
    pub(crate) fn integers(&self, n: usize) -> Result<Vec<Expr<'a>>> {
        let mut count = 1usize;
        for dim in self.dims(n)? {
            let Dim::Fixed(length) = dim else {
                unsupported!("parameters of an open length")
            };
            count = count.saturating_mul(length);
        }
        ensure!(
            count <= 2 * MAX_RANK,
            "input {n} has {count} elements, too many for a parameter"
        );
        Ok(self.input(n)?.integers(count))
    }

    /// The only element of input `n`.
    pub(crate) fn integer(&self, n: usize) -> Result<Expr<'a>> {
        let values = self.integers(n)?;
        ensure!(
            values.len() == 1,
            "expected one integer as input {n}, found {}",
            values.len()
        );
        Ok(values[0])
    }

    /// The value of input `n`, which must be one constant integer.
    pub(crate) fn constant_integer(&self, n: usize, role: &str) -> Result<i64> {
        let Some(value) = self.input(n)?.literal() else {
            unsupported!("operators whose {role} is computed")
        };
        ensure!(
            value.shape().count() == 1,
            "expected one {role}, found {}",
            value.ty()
        );
        Ok(value.integers()?[0])
    }
}

/// Outputs and state.
impl<'a> Operator<'a> {
    pub(crate) fn output_index(&self, n: usize) -> Result<i32> {
        Ok(*self
            .outputs
            .get(n)
            .ok_or_else(|| invalid!("output {n} is missing"))?)
    }

    /// The element type of the first output.
    pub(crate) fn output_element(&self) -> Result<ElementType> {
        let element = self.subgraph.element(self.output_index(0)?)?;
        if element
            .quant
            .as_ref()
            .is_some_and(|quant| quant.axis().is_some())
        {
            unsupported!("computed tensors with a scale per channel");
        }
        Ok(element)
    }

    /// Lets output `n` be the stored values of `value`.
    pub(crate) fn give(&self, n: usize, value: Expr<'_>) -> Result<()> {
        self.subgraph
            .adopt(self.output_index(n)?, Binding::Tensor(value.handle()))
    }

    /// Applies the operation that gives the only output, in the type that the file declares.
    pub(crate) fn finish(&self, op: Op, inputs: &[Expr<'_>]) -> Result<()> {
        ensure!(
            self.outputs.len() <= 1,
            "expected 1 output, found {}",
            self.outputs.len()
        );
        let [y] = self
            .composer
            .apply(op, inputs, [self.subgraph.element(self.output_index(0)?)?]);
        self.give(0, y)
    }

    /// As [`finish`](Self::finish), with the fused activation of this code.
    pub(crate) fn finish_fused(
        &self,
        mut op: Op,
        inputs: &[Expr<'_>],
        activation: i8,
    ) -> Result<()> {
        match (options::activation(activation)?, op.clamp_mut()) {
            (None, _) => {}
            (Some(Unary::Clamp(clamp)), Some(place)) => *place = clamp,
            (Some(function), _) => {
                let element = self.output_element()?;
                // The file has no scale for the value in between, and only a clamp can share the
                // output's.
                if !element.dtype.is_float() && !matches!(function, Unary::Clamp(_)) {
                    unsupported!("fused {function:?} activations on integers");
                }
                let [linear] = self.composer.apply(op, inputs, [element]);
                return self.finish(Op::Unary(function), &[self.named_part("linear", linear)?]);
            }
        }
        self.finish(op, inputs)
    }

    pub(crate) fn assign(&self, state: Expr<'_>, value: Expr<'_>) -> Result<()> {
        let [state, value] = [state.id()?, value.id()?];
        Ok(self
            .composer
            .builder()
            .assign(&self.name()?, state, value)?)
    }

    /// The value that `state` has at this point.
    pub(crate) fn snapshot(&self, state: Expr<'_>) -> Result<Expr<'a>> {
        let source = state.id()?;
        let copy = self.composer.builder().copy(&self.name()?, source, "")?;
        Ok(self.composer.local(copy, state.rank()))
    }

    fn named_part(&self, role: &str, part: Expr<'a>) -> Result<Expr<'a>> {
        part.offer_name(&format!("{}/{role}", self.name()?));
        Ok(part)
    }
}

pub(crate) fn refuse_per_channel(input: Expr<'_>) -> Result<()> {
    if input
        .element()
        .quant
        .is_some_and(|quant| quant.axis().is_some())
    {
        unsupported!("scales per channel on anything but weights");
    }
    Ok(())
}

/// An element type in words, without its parameters.
pub(crate) fn describe(element: &ElementType) -> String {
    format!(
        "{}{}",
        if element.quant.is_some() {
            "quantised "
        } else {
            ""
        },
        element.dtype
    )
}
