//! What happens to the accumulators of a convolution or a matrix product, after the bias.

use neurun_core::EpilogueOp;
use neurun_kernels::{FloatEpilogue, Functions};
use nncc_core::op::{BinaryKind, Clamp, PadMode, Rounding, Unary};
use nncc_core::{DType, Op, TensorType};

use super::blocking::CACHED_BYTES;
use crate::select::{FormulaBuilder, HostTensor, Result, Selector, Term, has_formulas, unary};

/// An addend in it may have fewer channels than the result, and counts as zero in the rest.
pub(crate) type Epilogue = neurun_core::Epilogue<HostTensor>;

/// An epilogue, sorted into what the kernels have a place for. They do these things in this order.
#[derive(Clone, Copy)]
pub(crate) struct FusedEpilogue<'a> {
    /// Turns integer accumulators into floats. It has one element, or one for each channel.
    pub(super) factor: Option<&'a HostTensor>,
    /// Goes with the factor, and has an element for each channel.
    pub(super) shifts: Option<&'a HostTensor>,
    pub(super) addend: Option<&'a HostTensor>,
    /// After a factor there is no place for it, so it is among the rest.
    pub(super) clamp: Clamp,
    /// The operations that are left. Kernels take them if they are [`functions`](Self::functions).
    pub(super) rest: &'a [EpilogueOp<HostTensor>],
    /// Multiplies the result of a float matrix product that has no addend.
    pub(super) gate: Option<&'a HostTensor>,
    /// Whether the result is quantised in the end. There is then a factor and no addend.
    pub(super) quantizes: bool,
}

impl<'a> FusedEpilogue<'a> {
    /// For a result with this many channels.
    pub(crate) fn of(epilogue: &'a Epilogue, channels: usize) -> Self {
        let mut rest = epilogue.ops();
        let quantizes = matches!(rest, [.., EpilogueOp::Quantize]);
        rest = &rest[..rest.len() - usize::from(quantizes)];
        let mut factor = None;
        let mut shifts = None;
        if let [EpilogueOp::Cast, scaling @ ..] = rest
            && let Some(operand) = operand_of(scaling.first(), BinaryKind::Mul)
        {
            factor = Some(operand);
            shifts = operand_of(scaling.get(1), BinaryKind::Add)
                .filter(|shifts| shifts.count() == channels);
            rest = &scaling[1 + usize::from(shifts.is_some())..];
        }
        let addend = operand_of(rest.first(), BinaryKind::Add);
        rest = &rest[usize::from(addend.is_some())..];
        let mut clamp = Clamp::NONE;
        if let (None, [EpilogueOp::Unary(Unary::Clamp(first)), later @ ..]) = (factor, rest) {
            clamp = *first;
            rest = later;
        }
        let gate = operand_of(rest.last(), BinaryKind::Mul)
            .filter(|_| factor.is_none() && addend.is_none());
        rest = &rest[..rest.len() - usize::from(gate.is_some())];
        Self {
            factor,
            shifts,
            addend,
            clamp,
            rest,
            gate,
            quantizes,
        }
    }

    /// The rest, if it is a few functions of one float.
    pub(crate) fn functions(&self) -> Result<Functions> {
        let mut functions = Functions::default();
        for (n, op) in self.rest.iter().enumerate() {
            match (functions.0.get_mut(n), op) {
                (Some(slot), &EpilogueOp::Unary(op)) if op != Unary::Not => {
                    *slot = unary::function(op)
                }
                _ => decline!("its epilogue does not fit a kernel"),
            }
        }
        Ok(functions)
    }

    pub(super) fn for_floats(&self, y: &HostTensor) -> Result<FloatEpilogue> {
        Ok(FloatEpilogue {
            addend_channels: self
                .addend
                .or(self.gate)
                .map_or(0, |addend| addend.pixels_and_channels()[1]),
            is_gated: self.gate.is_some(),
            min: self.clamp.min,
            max: self.clamp.max,
            functions: self.functions()?,
            is_far: y.ty.bytes() > CACHED_BYTES,
        })
    }
}

/// The other operand, if it is a function of this kind.
fn operand_of(op: Option<&EpilogueOp<HostTensor>>, wanted: BinaryKind) -> Option<&HostTensor> {
    match op? {
        EpilogueOp::Binary { kind, operand, .. } if *kind == wanted => Some(operand),
        _ => None,
    }
}

/// The type that comes before these operations, if `y` comes after.
pub(super) fn accumulators(ops: &[EpilogueOp<HostTensor>], y: &HostTensor) -> TensorType {
    match ops.first() {
        Some(EpilogueOp::Cast) => TensorType::new(DType::I32, y.shape().clone()),
        _ => y.ty.clone(),
    }
}

impl Selector<'_> {
    /// Lets `write` compute the accumulators, and does the operations afterwards: as one formula,
    /// or else each in a step of its own.
    pub(super) fn with_epilogue(
        &mut self,
        ops: &[EpilogueOp<HostTensor>],
        y: &HostTensor,
        write: impl FnOnce(&mut Self, &HostTensor) -> Result,
    ) -> Result {
        let mut value = if ops.is_empty() {
            y.clone()
        } else {
            self.temporary(accumulators(ops, y))
        };
        write(self, &value)?;
        for (n, op) in ops.iter().enumerate() {
            if let Some(formula) = self.formula_of(&ops[n..], &value, y) {
                return self.formula(&formula, y);
            }
            let next = if n + 1 == ops.len() {
                y.clone()
            } else if matches!(ops.last(), Some(EpilogueOp::Quantize)) {
                self.temporary(TensorType::new(DType::F32, y.shape().clone()))
            } else {
                self.temporary(y.ty.clone())
            };
            match op {
                EpilogueOp::Cast => self.cast(&value, &next)?,
                EpilogueOp::Quantize => self.requantize(Rounding::HalfEven, &value, &next)?,
                &EpilogueOp::Unary(function) => self.unary(function, &value, &next)?,
                &EpilogueOp::Binary {
                    kind,
                    ref operand,
                    is_reversed,
                } => {
                    let operand = if kind == BinaryKind::Add {
                        self.with_all_channels(operand, y)?
                    } else {
                        operand.clone()
                    };
                    let (a, b) = if is_reversed {
                        (&operand, &value)
                    } else {
                        (&value, &operand)
                    };
                    self.binary(kind.into(), a, b, &next)?;
                }
            }
            value = next;
        }
        Ok(())
    }

    /// Several operations from floats to floats as one formula, if they fit one.
    fn formula_of(
        &self,
        ops: &[EpilogueOp<HostTensor>],
        x: &HostTensor,
        y: &HostTensor,
    ) -> Option<FormulaBuilder> {
        (ops.len() > 1 && x.ty == y.ty && has_formulas(self.target(), self.is_frugal()))
            .then_some(())?;
        let mut builder = FormulaBuilder::default();
        let mut value = Term::Given(x.clone());
        for op in ops {
            value = match op {
                &EpilogueOp::Unary(function) => {
                    builder.apply(&Op::Unary(function), &[value], &y.ty)?
                }
                EpilogueOp::Binary {
                    kind,
                    operand,
                    is_reversed: false,
                } if operand.pixels_and_channels()[1] == y.pixels_and_channels()[1] => builder
                    .apply(
                        &Op::Binary((*kind).into()),
                        &[value, Term::Given(operand.clone())],
                        &y.ty,
                    )?,
                _ => return None,
            };
        }
        builder.can_end_in(&value).then_some(builder)
    }

    /// An addend with zeros for the channels of `y` that it lacks.
    fn with_all_channels(&mut self, addend: &HostTensor, y: &HostTensor) -> Result<HostTensor> {
        let missing = y.pixels_and_channels()[1] - addend.pixels_and_channels()[1];
        if missing == 0 {
            return Ok(addend.clone());
        }
        let mut amounts = vec![0; 2 * addend.shape().rank() - 1];
        amounts.push(missing as i64);
        self.apply(
            &Op::Pad(PadMode::Constant),
            &[addend.clone(), HostTensor::table(&amounts)?],
            y.dtype(),
        )
    }
}
