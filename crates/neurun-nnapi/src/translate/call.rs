//! What a conversion sees of its operation: the operands, by position.

use nncc_core::op::{Clamp, FeatureLayout, Padding, Window};
use nncc_core::{Blob, DType, ElementType, Op, Shape, Tensor};

use super::{Composer, Expr, Translation};
use crate::error::{Result, Status, ensure, refuse};
use crate::model::{Operand, Operation, Source};
use crate::operand::{Code, Declared};

pub(super) const RELU1: Clamp = Clamp {
    min: -1.0,
    max: 1.0,
};

const PADDING_SAME: i64 = 1;
const PADDING_VALID: i64 = 2;

/// What lies between the uint8 and the int8 form of a quantised value.
pub(super) const SIGN_OFFSET: i32 = 128;

/// One operation while it is converted.
pub(super) struct Call<'a> {
    pub(super) translation: &'a Translation<'a>,
    pub(super) composer: &'a Composer,
    pub(super) operation: &'a Operation,
}

impl<'a> Call<'a> {
    /// An input, unless it is omitted or the list ends before it.
    pub(super) fn optional(&self, n: usize) -> Result<Option<Expr<'a>>> {
        let Some(&x) = self.operation.inputs.get(n) else {
            return Ok(None);
        };
        let Operand { ty, source } = &self.translation.model.operands[x];
        let mut handles = self.translation.handles.borrow_mut();
        if let (Source::Constant(bytes), Some(ty)) = (source, ty.known())
            && !handles.contains_key(&x)
        {
            let id = self
                .composer
                .builder()
                .constant(format!("operand {x}"), Tensor::new(ty, bytes.clone())?);
            handles.insert(x, self.composer.global(id).handle());
        }
        Ok(handles.get(&x).map(|&handle| self.composer.expr(handle)))
    }

    pub(super) fn input(&self, n: usize) -> Result<Expr<'a>> {
        let Some(x) = self.optional(n)? else {
            refuse!("input {n} cannot be omitted")
        };
        Ok(x)
    }

    /// An input and its lengths.
    pub(super) fn ranked<const RANK: usize>(&self, n: usize) -> Result<(Expr<'a>, [usize; RANK])> {
        let x = self.input(n)?;
        let shape = shape_of(x);
        let Ok(dims) = <[usize; RANK]>::try_from(shape.dims()) else {
            refuse!("input {n} must have rank {RANK}, but is {shape}")
        };
        Ok((x, dims))
    }

    /// Holds the inputs to the operator's limit.
    pub(super) fn check_ranks(&self) -> Result {
        let most = self.operation.operator.domain.max_rank;
        for (n, x) in self.operation.inputs.iter().enumerate() {
            // Only a constant is not in the graph yet, and its shape is declared.
            let handle = self.translation.handles.borrow().get(x).copied();
            let rank = handle.and_then(|handle| self.composer.expr(handle).rank());
            let rank = rank.unwrap_or(self.declared(n).dims.len());
            ensure!(
                rank <= most,
                "input {n} may have at most {most} axes, but has {rank}"
            );
        }
        Ok(())
    }

    pub(super) fn declared(&self, n: usize) -> &Declared {
        &self.translation.model.operands[self.operation.inputs[n]].ty
    }

    /// The value of a parameter. If it is an input of the model, the graph holds only for this
    /// value.
    fn value(&self, n: usize) -> Result<Tensor> {
        let Translation {
            model,
            feeds,
            pinned,
            ..
        } = self.translation;
        let x = self.input(n)?;
        if let Some(value) = x.literal() {
            return Ok(value);
        }
        let Some(position) = model
            .inputs
            .iter()
            .position(|&x| x == self.operation.inputs[n])
        else {
            refuse!("input {n} must be a constant or an input of the model")
        };
        let Some(bytes) = feeds.get(position).and_then(|feed| feed.as_ref()?.bytes) else {
            return Err(Status::Incomplete.because("a parameter comes with the execution"));
        };
        pinned.borrow_mut().insert(position, bytes.to_vec());
        Ok(Tensor::new(
            x.element().shaped(shape_of(x)),
            Blob::copy_of(bytes)?,
        )?)
    }

    pub(super) fn integers(&self, n: usize) -> Result<Vec<i64>> {
        Ok(self.value(n)?.integers()?)
    }

    /// An integer parameter as a constant of the graph.
    pub(super) fn parameter(&self, n: usize) -> Result<Expr<'a>> {
        Ok(self.composer.list(self.integers(n)?))
    }

    pub(super) fn integer(&self, n: usize) -> Result<i64> {
        Ok(self.integers(n)?[0])
    }

    pub(super) fn integer_or(&self, n: usize, default: i64) -> Result<i64> {
        self.optional(n)?.map_or(Ok(default), |_| self.integer(n))
    }

    pub(super) fn at_least(&self, n: usize, least: i64) -> Result<usize> {
        let value = self.integer(n)?;
        ensure!(
            value >= least,
            "input {n} must be at least {least}, but is {value}"
        );
        Ok(value as usize)
    }

    pub(super) fn float(&self, n: usize) -> Result<f32> {
        Ok(self.value(n)?.numbers()[0] as f32)
    }

    /// False unless it is given.
    pub(super) fn flag(&self, n: usize) -> Result<bool> {
        Ok(self.integer_or(n, 0)? != 0)
    }

    pub(super) fn layout(&self, n: usize) -> Result<FeatureLayout> {
        Ok(if self.flag(n)? {
            FeatureLayout::ChannelsFirst
        } else {
            FeatureLayout::ChannelsLast
        })
    }

    pub(super) fn clamp(&self, n: usize) -> Result<Clamp> {
        Ok(match self.integer(n)? {
            0 => Clamp::NONE,
            1 => Clamp::RELU,
            2 => RELU1,
            3 => Clamp::RELU6,
            code => refuse!("{code} is not a fused activation"),
        })
    }

    /// The height and the width, which NNAPI lists the other way round.
    pub(super) fn extent(&self, n: usize) -> Result<Vec<usize>> {
        Ok(vec![self.at_least(n + 1, 1)?, self.at_least(n, 1)?])
    }

    /// The padding and strides that start at input `n`, and the position after them. Explicit
    /// padding is an operator's first form.
    pub(super) fn window(&self, n: usize) -> Result<(Window, usize)> {
        let pair = |n: usize| -> Result<[usize; 2]> {
            Ok([self.at_least(n, 0)?, self.at_least(n + 1, 0)?])
        };
        let (padding, n) = match (self.operation.form, self.integer(n)?) {
            (0, _) => (Padding::Explicit(vec![pair(n + 2)?, pair(n)?]), n + 4),
            (_, PADDING_SAME) => (Padding::SameUpper, n + 1),
            (_, PADDING_VALID) => (Padding::Valid, n + 1),
            (_, code) => refuse!("{code} is not a padding scheme"),
        };
        Ok((
            Window {
                strides: self.extent(n)?,
                dilations: Vec::new(),
                padding,
            },
            n + 2,
        ))
    }

    /// The amounts before and after each of `axes` axes.
    pub(super) fn paddings(&self, n: usize, axes: usize) -> Result<Vec<i64>> {
        let (_, dims) = self.ranked::<2>(n)?;
        ensure!(
            dims == [axes, 2],
            "the paddings must be {axes} pairs, but are {dims:?}"
        );
        let amounts = self.integers(n)?;
        ensure!(
            amounts.iter().all(|&amount| amount >= 0),
            "padding cannot be negative"
        );
        Ok(amounts)
    }

    /// The declared element type of the first output.
    pub(super) fn output(&self) -> ElementType {
        self.translation.model.operands[self.operation.outputs[0]]
            .ty
            .element
            .clone()
    }

    /// For the operations that fix the quantisation of their output, given here for uint8.
    pub(super) fn check_output_quant(&self, steps: u16, mut zero_point: i32) -> Result {
        let output = self.output();
        if output.dtype == DType::I8 {
            zero_point -= SIGN_OFFSET;
        }
        let wanted = (1.0 / f32::from(steps), zero_point);
        let fits = output
            .quant
            .is_none_or(|quant| quant.uniform() == Some(wanted));
        ensure!(
            fits,
            "the output must have the scale 1/{steps} and the zero point {zero_point}"
        );
        Ok(())
    }

    pub(super) fn output_code(&self) -> Code {
        self.translation.model.operands[self.operation.outputs[0]]
            .ty
            .code
    }

    /// The scale of the first output, if that is quantised.
    pub(super) fn output_scale(&self) -> Option<f32> {
        self.output().quant.map(|quant| quant.scales()[0])
    }

    /// Makes `y` output `n`, if it is what the model declares.
    pub(super) fn give(&self, n: usize, mut y: Expr<'a>) -> Result {
        let operand = self.operation.outputs[n];
        let declared = &self.translation.model.operands[operand].ty;
        // NNAPI has no tensors of rank 0.
        if !declared.code.is_scalar() && y.rank() == Some(0) {
            y = y.reshape([1]);
        }
        let ty = y.element().shaped(shape_of(y));
        ensure!(
            ty.element() == declared.element,
            "output {n} must have the type and quantisation of the input"
        );
        ensure!(
            declared.admits(&ty.shape),
            "output {n} is {ty}, but is declared as {:?}",
            declared.dims
        );
        self.translation
            .handles
            .borrow_mut()
            .insert(operand, y.handle());
        Ok(())
    }

    /// Ends with an operator that computes in the output's declared type.
    pub(super) fn finish(&self, op: Op, inputs: &[Expr<'a>]) -> Result {
        self.give(0, inputs[0].apply_as(op, &inputs[1..], self.output()))
    }

    /// Ends with an operator that keeps the stored values of its first input.
    pub(super) fn finish_moved(&self, op: Op, inputs: &[Expr<'a>]) -> Result {
        self.give(0, inputs[0].apply(op, &inputs[1..]))
    }
}

pub(super) fn shape_of(x: Expr<'_>) -> Shape {
    x.fixed_shape().expect("every shape in a graph is known")
}

/// Refuses padding so wide that a window of `size` could lie wholly in it.
pub(super) fn check_padding(window: &Window, size: &[usize]) -> Result {
    let Padding::Explicit(amounts) = &window.padding else {
        return Ok(());
    };
    for (axis, (&[before, after], &taps)) in amounts.iter().zip(size).enumerate() {
        let dilation = window.dilations.get(axis).copied().unwrap_or(1);
        let span = taps
            .saturating_sub(1)
            .saturating_mul(dilation)
            .saturating_add(1);
        ensure!(
            before.max(after) < span,
            "the padding must be less than the window's length, {span}"
        );
    }
    Ok(())
}
