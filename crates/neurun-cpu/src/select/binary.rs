//! Functions of two or three elements, with broadcasting.

use neurun_kernels::{
    Arithmetic, BinaryOperands, Compare, CopyWhere, FloatBinary, Function, GenericBinary,
    Int32Binary, IntegerArithmetic, IntegerBinary, List, Loop,
};
use nncc_core::op::{Binary, BinaryKind, Clamp, Unary};
use nncc_core::{DType, Op, Shape, View};

use super::convert::{number, widened};
use super::nest::nest;
use super::quant::multiplier;
use super::tensor::no_kernel;
use super::{FormulaBuilder, HostTensor, Result, Selector, Term, has_formulas, sum};
use crate::call::Parameters;

/// In a run of this many vectors, a stall at its end no longer shows.
const SHORT_RUN_VECTORS: usize = 8;

/// The kernels' name for a function whose result has its operands' type, if it is defined for that.
pub(super) fn arithmetic(kind: BinaryKind, dtype: DType) -> Result<Arithmetic> {
    macro_rules! alike {
        ($($($name:ident)*: $defined:expr;)*) => {
            match kind {
                $($(BinaryKind::$name if $defined => Arithmetic::$name,)*)*
                _ => decline!("{kind:?} is not defined for {dtype}"),
            }
        };
    }
    Ok(alike! {
        Mul Min Max: true;
        Add Sub Div FloorDiv Rem FloorMod Pow SquaredDifference Prelu: dtype != DType::Bool;
        Atan2 LogAddExp: dtype.is_float();
        And Or Xor: !dtype.is_float();
        ShiftLeft ShiftRight: dtype.is_integer();
    })
}

impl Selector<'_> {
    pub(super) fn binary(
        &mut self,
        binary: Binary,
        a: &HostTensor,
        b: &HostTensor,
        y: &HostTensor,
    ) -> Result {
        let Binary { kind, clamp } = binary;
        let nest = broadcast(a, b, y)?;
        let dtype = a.dtype();
        let wide = widened(a.dtype());
        let alike = a.ty.element() == b.ty.element();
        if kind == BinaryKind::FusedAdd {
            self.fused_sum(clamp, a, b, y)?;
        } else if self.prefers_formula(kind, &nest, a)
            && self.as_formula(&Op::Binary(binary), &[a, b], y)?
        {
        } else if kind.is_comparison() && alike && y.dtype() == DType::Bool {
            let [less, equal, otherwise] = outcomes(kind);
            let kernel = Compare {
                nest,
                number: number(wide),
                less,
                equal,
                otherwise,
            };
            let a = self.converted(a, wide)?;
            let b = self.converted(b, wide)?;
            self.push(kernel, BinaryOperands { a: &a, b: &b, y })?;
        } else if self.has_byte_binary(kind, [a, b, y]) {
            self.byte_binary(binary, a, b, y)?;
        } else if !alike || a.ty.element() != y.ty.element() {
            return no_kernel(&[a, b, y]);
        } else if a.ty.quant.is_some() {
            if !matches!(kind, BinaryKind::Min | BinaryKind::Max) || clamp != Clamp::NONE {
                return no_kernel(&[a, b, y]);
            }
            self.binary(binary, &a.stored()?, &b.stored()?, &y.stored()?)?;
        } else if dtype == DType::F32 && FloatBinary::has(arithmetic(kind, dtype)?) {
            let tasks = self.vector_tasks(y.count(), 3);
            let arithmetic = arithmetic(kind, dtype)?;
            let channels = if nest.len() == 1 {
                y.pixels_and_channels()[1]
            } else {
                0
            };
            let kernel = FloatBinary {
                nest,
                channels,
                tasks,
                arithmetic,
                min: clamp.min,
                max: clamp.max,
            };
            self.push_binary(kernel, &kernel.nest, BinaryOperands { a, b, y })?;
        } else if clamp != Clamp::NONE {
            let unclamped = self.combined(kind, a, b)?;
            self.unary(Unary::Clamp(clamp), &unclamped, y)?;
        } else if let Some(function) = half_power(kind, b) {
            self.float_function(function, a, y)?;
        } else if wide != dtype {
            self.through(wide, &Op::Binary(binary), &[a.clone(), b.clone()], y)?;
        } else if self.target().is_microcontroller()
            && dtype == DType::I32
            && let arithmetic = arithmetic(kind, dtype)?
            && Int32Binary::has(arithmetic)
        {
            self.push(Int32Binary { nest, arithmetic }, BinaryOperands { a, b, y })?;
        } else {
            self.push(
                GenericBinary {
                    nest,
                    number: number(dtype),
                    arithmetic: arithmetic(kind, dtype)?,
                },
                BinaryOperands { a, b, y },
            )?;
        }
        Ok(())
    }

    /// Whether [`FloatBinary`] lacks the function, or would spend its time between short runs.
    fn prefers_formula(&self, kind: BinaryKind, nest: &[Loop], a: &HostTensor) -> bool {
        let has_short_runs = matches!(nest, [outer, inner]
            if outer.a.min(outer.b) == 0 && inner.len < 2 * self.target().lanes() && outer.len > 64);
        a.dtype() == DType::F32
            && (has_short_runs || !arithmetic(kind, DType::F32).is_ok_and(FloatBinary::has))
    }

    /// A function of two values, as a temporary of their type.
    pub(super) fn combined(
        &mut self,
        kind: BinaryKind,
        a: &HostTensor,
        b: &HostTensor,
    ) -> Result<HostTensor> {
        self.apply(
            &Op::Binary(kind.into()),
            &[a.clone(), b.clone()],
            a.ty.element(),
        )
    }

    /// Whether [`IntegerBinary`] has the function for these two inputs and this output.
    pub(super) fn has_byte_binary(&self, kind: BinaryKind, operands: [&HostTensor; 3]) -> bool {
        let has_vectors = self.target().has_vectors();
        let element = operands[0].ty.element();
        let has_function = match kind {
            BinaryKind::Add | BinaryKind::Sub | BinaryKind::Mul => true,
            BinaryKind::Prelu => has_vectors,
            BinaryKind::Min | BinaryKind::Max => {
                has_vectors && operands.iter().all(|x| x.ty.element() == element)
            }
            _ => false,
        };
        has_function && operands.iter().all(|x| x.is_bytes())
    }

    fn byte_binary(
        &mut self,
        Binary { kind, clamp }: Binary,
        a: &HostTensor,
        b: &HostTensor,
        y: &HostTensor,
    ) -> Result {
        let [a, b, y] = &self.with_long_runs(a, b, y)?;
        let left = a.quant()?.0;
        let right = b.quant()?.0;
        let result = y.quant()?.0;
        let (arithmetic, factor) = if kind == BinaryKind::Mul {
            // Any larger factor would saturate too, or overflow. Models have such scales on tensors
            // that died in training.
            (
                IntegerArithmetic::Product,
                (f64::from(left) * f64::from(right) / f64::from(result)).min(16384.0),
            )
        } else if kind == BinaryKind::Prelu {
            let positive = f64::from(left) / f64::from(result);
            (
                IntegerArithmetic::Prelu(multiplier(positive)?),
                f64::from(left) * f64::from(right) / f64::from(result),
            )
        } else if matches!(kind, BinaryKind::Min | BinaryKind::Max) {
            let greatest = kind == BinaryKind::Max;
            (IntegerArithmetic::Extreme { greatest }, 1.0)
        } else {
            let common = 2.0 * f64::from(left.max(right));
            let a = multiplier(f64::from(left) / common)?;
            let b = multiplier(f64::from(right) / common)?;
            let factor = common / (f64::from(1 << IntegerBinary::SUM_SHIFT) * f64::from(result));
            (
                IntegerArithmetic::Sum {
                    a,
                    b,
                    subtract: kind == BinaryKind::Sub,
                },
                factor,
            )
        };
        let mut kernel = IntegerBinary {
            nest: broadcast(a, b, y)?,
            tasks: self.vector_tasks(y.count(), 4),
            a: a.byte_input()?,
            b: b.byte_input()?,
            arithmetic,
            multiplier: multiplier(factor)?,
            output: y.byte_output(clamp)?,
        };
        if self.micro_sum(&kernel, [a, b, y])? {
            return Ok(());
        }
        // The search takes as long as adding a few million pairs.
        if y.count() >= 1024 && !self.is_trial() {
            kernel.arithmetic = sum::linear(&kernel).unwrap_or(arithmetic);
        }
        self.push_binary(kernel, &kernel.nest, BinaryOperands { a, b, y })?;
        Ok(())
    }

    /// The operands of a function of bytes. If one is a short row that repeats, they are restated
    /// with several such rows as one.
    pub(super) fn with_long_runs(
        &mut self,
        a: &HostTensor,
        b: &HostTensor,
        y: &HostTensor,
    ) -> Result<[HostTensor; 3]> {
        const LONG_RUN: usize = 1024;
        let mut operands = [a, b, y].map(HostTensor::clone);
        let [rows, row @ Loop { a: 1, b: 1, .. }] = broadcast(a, b, y)?[..] else {
            return Ok(operands);
        };
        let whole = 4 * self.target().lanes();
        let folds = (2..=(LONG_RUN / row.len).min(rows.len / 8))
            .filter(|&fold| rows.len.is_multiple_of(fold));
        let fold = folds.max_by_key(|fold| (fold * row.len).is_multiple_of(whole));
        let Some(fold) = fold
            .filter(|_| rows.a.min(rows.b) == 0 && has_formulas(self.target(), self.is_frugal()))
        else {
            return Ok(operands);
        };
        for x in &mut operands {
            if x.count() == row.len {
                *x = self
                    .repeated(x, fold)?
                    .retyped(x.ty.element().shaped(Shape::new([fold * row.len])?))?;
            } else {
                *x = x.reshaped([rows.len / fold, fold * row.len])?;
            }
        }
        Ok(operands)
    }

    /// Short runs are not computed in place: after a store of part of a vector, a load of the next
    /// run from the same place would have to wait.
    fn push_binary<'v, K>(
        &mut self,
        kernel: K,
        nest: &List<Loop>,
        operands: BinaryOperands<&'v HostTensor, &'v HostTensor>,
    ) -> Result
    where
        K: Parameters<Operands = BinaryOperands>,
    {
        let vector = size_of::<f32>() * self.target().lanes();
        let run = nest
            .last()
            .map_or(0, |inner| inner.len * operands.y.dtype().size());
        let stalls =
            nest.len() > 1 && run < SHORT_RUN_VECTORS * vector && !run.is_multiple_of(vector);
        let is_frugal = self.is_frugal();
        let call = self.push(kernel, operands)?;
        if stalls && !is_frugal {
            call.out_of_place();
        }
        Ok(())
    }

    pub(super) fn affine(&mut self, axis: i64, inputs: &[HostTensor], y: &HostTensor) -> Result {
        let x = &inputs[0];
        let axis = y.shape().axis(axis)?;
        let along = [vec![x.shape()[axis]], vec![1; x.shape().rank() - axis - 1]].concat();
        self.scale_and_shift(
            x,
            &inputs[1].reshaped(&along)?,
            &inputs[2].reshaped(&along)?,
            y,
        )
    }

    /// `x * scale + shift`
    pub(super) fn scale_and_shift(
        &mut self,
        x: &HostTensor,
        scale: &HostTensor,
        shift: &HostTensor,
        y: &HostTensor,
    ) -> Result {
        if y.dtype() == DType::F32
            && has_formulas(self.target(), self.is_frugal())
            && [x, scale, shift].iter().all(|x| x.dtype() == DType::F32)
        {
            let [x, scale, shift] = [x, scale, shift].map(|x| Term::Given(x.clone()));
            let mut builder = FormulaBuilder::default();
            builder
                .scale_and_shift(&x, &scale, Some(&shift), Clamp::NONE)
                .expect("an empty formula has room");
            return self.formula(&builder, y);
        }
        let scaled = self.combined(BinaryKind::Mul, x, scale)?;
        self.binary(BinaryKind::Add.into(), &scaled, shift, y)
    }

    pub(super) fn choose(&mut self, inputs: &[HostTensor], y: &HostTensor) -> Result {
        let condition = &inputs[0];
        let a = &inputs[1];
        let b = &inputs[2];
        if condition.dtype() != DType::Bool
            || [a, b].iter().any(|x| x.ty.element() != y.ty.element())
        {
            return no_kernel(&[condition, a, b, y]);
        }
        if self.as_formula(&Op::Select, &[condition, a, b], y)? {
            return Ok(());
        }
        // One of the kernel's inputs has to move along the innermost axis.
        let mut a = a.clone();
        if broadcast(condition, &a, y)?
            .last()
            .is_some_and(|inner| (inner.a, inner.b) == (0, 0))
        {
            a = self.viewed(&a, View::broadcast(a.shape(), y.shape())?)?;
        }
        self.fill(b, y)?;
        self.push(
            CopyWhere {
                nest: broadcast(condition, &a, y)?,
                element_bytes: y.dtype().size(),
            },
            BinaryOperands {
                a: condition,
                b: &a,
                y,
            },
        )?;
        Ok(())
    }
}

/// What a comparison gives where the first is less, where the two are equal, and otherwise.
pub(super) fn outcomes(kind: BinaryKind) -> [bool; 3] {
    [
        kind != BinaryKind::Equal,
        matches!(kind, BinaryKind::Equal | BinaryKind::LessEqual),
        kind == BinaryKind::NotEqual,
    ]
}

/// The function that a power of this exponent is, if that is a constant half or minus a half.
pub(super) fn half_power(kind: BinaryKind, exponent: &HostTensor) -> Option<Function> {
    match (kind, exponent.constant.as_ref()?.values::<f32>().ok()?) {
        (BinaryKind::Pow, [0.5]) => Some(Function::PowHalf),
        (BinaryKind::Pow, [-0.5]) => Some(Function::PowMinusHalf),
        _ => None,
    }
}

/// The nest that runs over `y` and both its inputs.
pub(super) fn broadcast(a: &HostTensor, b: &HostTensor, y: &HostTensor) -> Result<List<Loop>> {
    let a = View::broadcast(a.shape(), y.shape())?;
    let b = View::broadcast(b.shape(), y.shape())?;
    Ok(nest(y.shape(), &a.strides, &b.strides))
}
