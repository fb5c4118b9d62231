//! Writes elementwise operators as the instructions of one kernel.

use neurun_kernels::{
    Argument, ByteInput, ByteOutput, Formula, FormulaOperands, Instruction, LIST_CAPACITY, List,
    Source, Target,
};
use nncc_core::op::{Binary, BinaryKind, Clamp, Conv, FeatureLayout, Rounding, Unary, WindowAxis};
use nncc_core::{DType, Op, Tensor, TensorType, View};

use super::binary::{arithmetic, half_power, outcomes};
use super::nest::nest;
use super::unary::function;
use super::{HostTensor, Result, Selector, convert};

/// The elements of a block, where no source's period asks for another number. Several such blocks
/// fit the nearest cache.
const BLOCK: usize = 1024;

const MAX_BLOCK: usize = 3 * BLOCK / 2;

/// An operand of a formula's operator.
#[derive(Clone)]
pub(crate) enum Term {
    Given(HostTensor),
    Computed(Argument, TensorType),
}

impl Term {
    fn ty(&self) -> &TensorType {
        match self {
            Self::Given(x) => &x.ty,
            Self::Computed(_, ty) => ty,
        }
    }
}

/// A [`Formula`] in the making. After a method has failed it is of no more use.
#[derive(Default)]
pub(crate) struct FormulaBuilder {
    /// Each with whether it is dequantised as it is read.
    sources: Vec<(HostTensor, bool)>,
    instructions: Vec<Instruction>,
}

impl FormulaBuilder {
    /// Appends an operator with an output of this type, if the kernel has it and has room.
    pub(crate) fn apply(&mut self, op: &Op, inputs: &[Term], output: &TensorType) -> Option<Term> {
        use DType::{Bool, F16, F32, I8, I32, U8};
        let from = inputs.get(usize::from(*op == Op::Select))?.ty().dtype;
        let result = match (op, inputs, from, output.dtype) {
            (&Op::Unary(Unary::Not), [x], Bool, Bool) => {
                let x = self.argument(x)?;
                self.binary(BinaryKind::Sub.into(), Argument::Constant(1.0), x)?
            }
            (&Op::Unary(unary), [x], F32, F32) => {
                let x = self.argument(x)?;
                self.push(Instruction::Unary {
                    function: function(unary)?,
                    x,
                })?
            }
            (&Op::Binary(binary), [a, b], F32 | Bool, F32 | Bool) if b.ty().dtype == from => {
                self.function_of_two(binary, a, b, output.dtype)?
            }
            (&Op::Binary(Binary { kind, .. }), [a, b], I32, Bool)
                if matches!(kind, BinaryKind::Equal | BinaryKind::NotEqual)
                    && a.ty().element() == I32.into()
                    && b.ty().quant.is_none() =>
            {
                let a = self.argument(a)?;
                let b = self.argument(b)?;
                self.push(Instruction::Match {
                    a,
                    b,
                    same: kind == BinaryKind::Equal,
                })?
            }
            (Op::Select, [condition, a, b], F32, F32)
                if (condition.ty().dtype, b.ty().dtype) == (Bool, F32) =>
            {
                let condition = self.argument(condition)?;
                let a = self.argument(a)?;
                let b = self.argument(b)?;
                self.push(Instruction::Select { condition, a, b })?
            }
            (Op::Conv(conv), [x, Term::Given(filters), bias @ ..], F32, F32)
                if scales_channels(conv, x.ty(), filters) =>
            {
                let scale = Term::Given(filters.reshaped([filters.count()]).ok()?);
                let bias = bias.first().filter(|bias| bias.ty().shape.count() > 0);
                bias.is_none_or(|bias| bias.ty().shape.rank() == 1)
                    .then_some(())?;
                self.scale_and_shift(x, &scale, bias, conv.clamp)?
            }
            (Op::Cast, [x], Bool | I8 | U8 | F16, F32) => self.argument(x)?,
            (Op::Cast, [x], F32, F16) => {
                let x = self.argument(x)?;
                self.push(Instruction::RoundToHalf { x })?
            }
            (Op::Cast, [x], F32, Bool) => {
                let x = self.argument(x)?;
                self.binary(BinaryKind::NotEqual.into(), x, Argument::Constant(0.0))?
            }
            (Op::Requantize(_), [x], I8 | U8, F32) => self.dequantize(x)?,
            (&Op::Requantize(rounding), [x], F32, I8 | U8) => self.quantize(rounding, x, output)?,
            _ => return None,
        };
        Some(Term::Computed(result, output.clone()))
    }

    /// Whether the kernel can write this as its output.
    pub(crate) fn can_end_in(&self, term: &Term) -> bool {
        let last = self.instructions.len().checked_sub(1);
        matches!(term, Term::Computed(Argument::Result(n), ty) if Some(usize::from(*n)) == last && ty.dtype != DType::F16)
    }

    /// `clamp(x * scale + shift)`, in f32.
    pub(super) fn scale_and_shift(
        &mut self,
        x: &Term,
        scale: &Term,
        shift: Option<&Term>,
        clamp: Clamp,
    ) -> Option<Argument> {
        let x = self.argument(x)?;
        let scale = self.argument(scale)?;
        let Some(shift) = shift else {
            return self.binary(
                Binary {
                    kind: BinaryKind::Mul,
                    clamp,
                },
                x,
                scale,
            );
        };
        let shift = self.argument(shift)?;
        let scaled = self.binary(BinaryKind::Mul.into(), x, scale)?;
        self.binary(
            Binary {
                kind: BinaryKind::Add,
                clamp,
            },
            scaled,
            shift,
        )
    }

    fn function_of_two(
        &mut self,
        binary: Binary,
        a: &Term,
        b: &Term,
        output: DType,
    ) -> Option<Argument> {
        let is_logical = a.ty().dtype == DType::Bool;
        let kind = match binary.kind {
            BinaryKind::And if is_logical => BinaryKind::Min,
            BinaryKind::Or if is_logical => BinaryKind::Max,
            BinaryKind::Xor if is_logical => BinaryKind::NotEqual,
            _ if is_logical => return None,
            kind => kind,
        };
        ((is_logical || kind.is_comparison()) == (output == DType::Bool)).then_some(())?;
        if let (Term::Given(exponent), Clamp::NONE) = (b, binary.clamp)
            && let Some(function) = half_power(kind, exponent)
        {
            let x = self.argument(a)?;
            return self.push(Instruction::Unary { function, x });
        }
        let a = self.argument(a)?;
        let b = self.argument(b)?;
        self.binary(Binary { kind, ..binary }, a, b)
    }

    fn binary(
        &mut self,
        Binary { kind, clamp }: Binary,
        a: Argument,
        b: Argument,
    ) -> Option<Argument> {
        if kind.is_comparison() {
            let [less, equal, otherwise] = outcomes(kind);
            return self.push(Instruction::Compare {
                a,
                b,
                less,
                equal,
                otherwise,
            });
        }
        let arithmetic = arithmetic(kind, DType::F32)
            .ok()
            .filter(|&found| Instruction::has(found))?;
        self.push(Instruction::Binary {
            arithmetic,
            a,
            b,
            min: clamp.min,
            max: clamp.max,
        })
    }

    fn dequantize(&mut self, x: &Term) -> Option<Argument> {
        if let Term::Given(bytes) = x
            && bytes.quant().is_ok()
        {
            return self.source(bytes, true);
        }
        let [scale, zero_point] = self.parameters(x.ty())?;
        let x = self.argument(x)?;
        self.push(Instruction::Dequantize {
            x,
            scale,
            zero_point,
        })
    }

    fn quantize(&mut self, rounding: Rounding, x: &Term, output: &TensorType) -> Option<Argument> {
        let [scale, zero_point] = self.parameters(output)?;
        let range = output.dtype.quantised_range()?;
        let x = self.argument(x)?;
        self.push(Instruction::Quantize {
            x,
            scale,
            zero_point,
            ties_to_even: rounding == Rounding::HalfEven,
            min: *range.start() as f32,
            max: *range.end() as f32,
        })
    }

    /// The scales and the zero points of a quantised type.
    fn parameters(&mut self, ty: &TensorType) -> Option<[Argument; 2]> {
        let quant = ty.quant.as_ref()?;
        if let Some((scale, zero_point)) = quant.uniform() {
            return Some([scale, zero_point as f32].map(Argument::Constant));
        }
        let [scales, zero_points] = convert::parameters(quant, &ty.shape).ok()?;
        let scales = self.source(&scales, false)?;
        Some(match quant.zero_point_range() {
            [least, most] if least == most => [scales, Argument::Constant(least as f32)],
            _ => [scales, self.source(&zero_points, false)?],
        })
    }

    fn argument(&mut self, term: &Term) -> Option<Argument> {
        let x = match term {
            Term::Computed(argument, _) => return Some(*argument),
            Term::Given(x) => x,
        };
        match x
            .constant
            .as_ref()
            .filter(|_| x.count() == 1)
            .map(Tensor::values)
        {
            Some(Ok(&[number])) => Some(Argument::Constant(number)),
            _ => self.source(x, false),
        }
    }

    fn source(&mut self, x: &HostTensor, is_dequantized: bool) -> Option<Argument> {
        matches!(x.dtype().size(), 1 | 4).then_some(())?;
        let is_same = |(known, was_dequantized): &(HostTensor, bool)| {
            x.operand().is_some()
                && known.operand() == x.operand()
                && known.ty == x.ty
                && *was_dequantized == is_dequantized
        };
        let number = self.sources.iter().position(is_same).unwrap_or_else(|| {
            self.sources.push((x.clone(), is_dequantized));
            self.sources.len() - 1
        });
        (number < Formula::MAX_SOURCES).then_some(Argument::Source(number as u8))
    }

    fn push(&mut self, instruction: Instruction) -> Option<Argument> {
        let number = self.instructions.len();
        self.instructions.push(instruction);
        (number < LIST_CAPACITY).then_some(Argument::Result(number as u8))
    }
}

/// Whether a float convolution only multiplies each channel by a weight of its own. That is how
/// converters write a batch normalisation that they cannot fold.
fn scales_channels(conv: &Conv, x: &TensorType, filters: &HostTensor) -> bool {
    let is_pointwise =
        |axis: &WindowAxis| (axis.kernel, axis.stride, axis.before, axis.after) == (1, 1, 0, 0);
    (x.dtype, filters.dtype(), conv.layout) == (DType::F32, DType::F32, FeatureLayout::ChannelsLast)
        && x.shape.last() == Some(&filters.count())
        && filters.shape()[0] == filters.count()
        && conv
            .axes(&x.shape, filters.shape())
            .is_ok_and(|axes| axes.iter().all(is_pointwise))
}

/// Whether formulas are worth their code and their scratch.
pub(crate) fn has_formulas(target: Target, is_frugal: bool) -> bool {
    !is_frugal && !target.is_microcontroller()
}

impl Selector<'_> {
    /// Computes one operator as a formula, if it can be one.
    pub(super) fn as_formula(
        &mut self,
        op: &Op,
        inputs: &[&HostTensor],
        y: &HostTensor,
    ) -> Result<bool> {
        if !has_formulas(self.target(), self.is_frugal()) {
            return Ok(false);
        }
        let inputs: Vec<_> = inputs.iter().map(|&x| Term::Given(x.clone())).collect();
        let mut builder = FormulaBuilder::default();
        match builder.apply(op, &inputs, &y.ty) {
            Some(result) if builder.can_end_in(&result) => self.formula(&builder, y).map(|()| true),
            _ => Ok(false),
        }
    }

    /// Writes the result of the last instruction to `y`.
    pub(crate) fn formula(&mut self, builder: &FormulaBuilder, y: &HostTensor) -> Result {
        if y.is_empty() {
            return Ok(());
        }
        let mut sources = [None; Formula::MAX_SOURCES];
        for (slot, (x, is_dequantized)) in sources.iter_mut().zip(&builder.sources) {
            *slot = Some(source(x, *is_dequantized, y)?);
        }
        let periods = sources.iter().flatten().filter_map(period);
        let block = block_len(periods, self.target().lanes()).min(y.count());
        for source in sources.iter_mut().flatten() {
            source.repeats = period(source).is_some_and(|period| block.is_multiple_of(period));
        }
        let bytes = match y.dtype() {
            DType::F32 => None,
            DType::I8 => Some([-128, 127]),
            _ => Some([0, 255]),
        };
        let [pixels, channels] = y.pixels_and_channels();
        let cycles = 3 * builder.instructions.len() + builder.sources.len();
        let kernel = Formula {
            pixels,
            channels,
            block,
            tasks: self.vector_tasks(y.count(), cycles),
            sources,
            instructions: List::of(&builder.instructions),
            bytes: bytes.map(|[min, max]| ByteOutput {
                zero_point: 0,
                min,
                max,
            }),
        };
        let [a, b, c, d, e, f] =
            std::array::from_fn(|n| HostTensor::optional(builder.sources.get(n).map(|(x, _)| x)));
        self.push(
            kernel,
            FormulaOperands {
                a,
                b,
                c,
                d,
                e,
                f,
                y,
            },
        )
        .map(drop)
    }
}

fn source(x: &HostTensor, is_dequantized: bool, y: &HostTensor) -> Result<Source> {
    let strides = View::broadcast(x.shape(), y.shape())?.strides;
    let (scale, zero_point) = if is_dequantized { x.quant()? } else { (1.0, 0) };
    let signed = x.dtype() == DType::I8;
    Ok(Source {
        nest: nest(y.shape(), &strides, &strides),
        repeats: false,
        bytes: (x.dtype().size() == 1).then_some(ByteInput { signed, zero_point }),
        scale,
    })
}

/// After how many elements of the output a source repeats, if it does.
fn period(source: &Source) -> Option<usize> {
    let (outer, inner) = source.nest.split_first()?;
    (outer.a == 0).then(|| inner.iter().map(|level| level.len).product())
}

/// About [`BLOCK`], and a multiple of as many of the periods as can be, and of the lanes.
fn block_len(periods: impl Iterator<Item = usize>, lanes: usize) -> usize {
    let unit = periods.chain([lanes]).fold(1, |unit: usize, period| {
        let common = num_integer::lcm(unit, period.min(MAX_BLOCK + 1));
        if common <= MAX_BLOCK { common } else { unit }
    });
    (BLOCK / unit).max(1) * unit
}
