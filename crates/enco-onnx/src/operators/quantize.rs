//! Conversions between real numbers and quantised ones.
//!
//! With parameters that the file holds, a tensor is labelled with its [`Quant`], and passes can
//! fuse the conversions into integer operators. Otherwise they are spelt out.

use std::ops::RangeInclusive;

use nncc_compose::{Result, ensure, unsupported};
use nncc_core::op::{DynamicQuantize, Rounding};
use nncc_core::{DType, ElementType, Op, Quant};

use super::blocked;
use crate::expr::{Expr, declared_as, declared_type};
use crate::node::Node;
use crate::tensor::{INT4, UINT4};

const INT4_RANGE: RangeInclusive<i64> = -8..=7;
const UINT4_MAX: i64 = 15;

/// A scale and a zero point, for a whole tensor or along one axis of it.
#[derive(Clone, Copy)]
pub(super) struct Scaling<'a> {
    pub(super) scale: Expr<'a>,
    pub(super) zero: Option<Expr<'a>>,
}

impl<'a> Scaling<'a> {
    /// From inputs `n` and `n + 1`.
    pub(super) fn at(node: &Node<'a>, n: usize) -> Result<Self> {
        Ok(Self {
            scale: node.input(n)?,
            zero: node.optional(n + 1),
        })
    }

    /// If the parameters are literals that a [`Quant`] can hold. Several lie along `axis`.
    pub(super) fn quant(self, axis: Option<usize>) -> Option<Quant> {
        let scales = self
            .scale
            .literal()
            .filter(|scales| scales.shape().rank() <= 1)?;
        let scales = scales.values::<f32>().ok()?;
        self.scale.composer.spend(scales.len()).ok()?;
        let mut zeros = self
            .zero
            .map_or(Some(vec![0]), |zero| zero.literal()?.integers().ok())?;
        if let [zero] = zeros[..] {
            zeros.resize(scales.len(), zero);
        }
        let zeros = zeros
            .into_iter()
            .map(|zero| zero.try_into().ok())
            .collect::<Option<Vec<_>>>()?;
        Quant::per_axis(axis.or((scales.len() == 1).then_some(0))?, scales, &zeros).ok()
    }

    /// The type of what it quantises to, unless the node says otherwise.
    pub(super) fn dtype(self) -> DType {
        self.zero.map_or(DType::U8, Expr::dtype)
    }

    pub(super) fn map(self, function: impl Fn(Expr<'a>) -> Expr<'a>) -> Self {
        Self {
            scale: function(self.scale),
            zero: self.zero.map(function),
        }
    }

    /// For parameters of one element each, or that broadcast to `x`.
    pub(super) fn dequantize(self, x: Expr<'a>) -> Expr<'a> {
        self.dequantize_as(x, self.quant(None))
    }

    /// Likewise.
    pub(super) fn quantize(self, x: Expr<'a>, dtype: DType) -> Expr<'a> {
        self.quantize_as(x, dtype, self.quant(None))
    }

    fn quantize_as(self, x: Expr<'a>, dtype: DType, quant: Option<Quant>) -> Expr<'a> {
        match quant.filter(|_| can_label(x, dtype)) {
            Some(quant) => requantize(
                x,
                ElementType {
                    dtype,
                    quant: Some(quant),
                },
            ),
            None => self.saturate(x.like(self.scale) / self.scale, dtype),
        }
    }

    /// Rounds `steps`, adds the zero point, and limits the sum to the range of `dtype`.
    pub(super) fn saturate(self, steps: Expr<'a>, dtype: DType) -> Expr<'a> {
        let range = dtype.quantised_range().unwrap_or(0..=0);
        let sum = steps.round().plus(self.zero.map(|zero| zero.like(steps)));
        sum.clamp(i64::from(*range.start()), i64::from(*range.end()))
            .cast(dtype)
    }

    fn dequantize_as(self, x: Expr<'a>, quant: Option<Quant>) -> Expr<'a> {
        match quant {
            Some(quant) => {
                requantize(x.quantised(quant), DType::F32.into()).narrow(self.scale.is_narrow())
            }
            None => self.centred(x).like(self.scale) * self.scale,
        }
    }

    fn centred(self, x: Expr<'a>) -> Expr<'a> {
        self.zero
            .map_or(x, |zero| x.cast(DType::I32) - zero.cast(DType::I32))
    }

    /// In a shape that broadcasts to `x`, by the node's axis and block size.
    fn spread(self, node: &Node<'a>, x: Expr<'a>) -> Result<Self> {
        let axis = node.axis(1)?;
        let block = node.get_or::<i64>("block_size", 0)?;
        ensure!(block >= 0, "a block cannot have the size {block}");
        Ok(match self.scale.fixed_count() {
            Some(1) => self.map(Expr::scalar),
            _ if block > 0 => {
                self.map(|blocks| blocks.gather(axis, node.composer.range(x.dim(axis)) / block))
            }
            _ => self.map(|vector| x.along(axis, vector)),
        })
    }
}

/// Whether quantising `x` to `dtype` is one operator.
fn can_label(x: Expr<'_>, dtype: DType) -> bool {
    x.dtype() == DType::F32 && dtype.size() == 1
}

fn requantize(x: Expr<'_>, element: ElementType) -> Expr<'_> {
    x.apply_as(Op::Requantize(Rounding::HalfEven), &[], element)
}

pub(super) fn quantize_linear<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let x = node.input(0)?;
    let scaling = Scaling::at(node, 1)?;
    let (dtype, narrow) = match node.get_or::<i64>("output_dtype", 0)?.try_into() {
        Ok(INT4) => (DType::I8, true),
        Ok(UINT4) => (DType::U8, true),
        _ => (
            node.dtype("output_dtype")?.unwrap_or(scaling.dtype()),
            scaling.zero.is_some_and(Expr::is_narrow),
        ),
    };
    ensure!(
        dtype.is_integer() && dtype.size() <= 2,
        "cannot quantise to {dtype}"
    );
    let precision = node.dtype("precision")?.unwrap_or(DType::F32);
    if ![DType::F32, declared_type(scaling.scale)].contains(&precision) {
        unsupported!("divisions by the scale in {precision}");
    }
    let y = if scaling.quant(None).is_some() {
        node.ignore(&["axis", "block_size"]);
        scaling.quantize(x, dtype)
    } else {
        let is_blocked = node.get_or::<i64>("block_size", 0)? != 0;
        let axis = x.known_axis(node.axis(1)?).ok().map(|axis| axis as usize);
        match scaling
            .quant(axis)
            .filter(|_| !is_blocked && !narrow && can_label(x, dtype))
        {
            Some(quant) => scaling.quantize_as(x, dtype, Some(quant)),
            None => scaling.spread(node, x)?.quantize(x, dtype),
        }
    };
    Ok(match (narrow, dtype) {
        (true, DType::I8) => y
            .plain()
            .clamp(*INT4_RANGE.start(), *INT4_RANGE.end())
            .narrow(true),
        (true, _) => y.plain().min(UINT4_MAX).narrow(true),
        (false, _) => y,
    })
}

pub(super) fn dequantize_linear<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let x = node.input(0)?;
    let scaling = Scaling::at(node, 1)?;
    ensure!(
        x.dtype().quantised_range().is_some(),
        "{} cannot be quantised",
        x.dtype()
    );
    let block = node.get_or::<i64>("block_size", 0)?;
    let axis = x.known_axis(node.axis(1)?).ok().map(|axis| axis as usize);
    let y = match scaling.quant(axis.filter(|_| block == 0)) {
        Some(quant) => scaling.dequantize_as(x, Some(quant)),
        None => scaling.spread(node, x)?.dequantize_as(x, None),
    };
    let y = node
        .dtype("output_dtype")?
        .map_or(y, |dtype| declared_as(y, dtype));
    if let (Some(axis), Ok(block @ 1..)) = (axis, usize::try_from(block)) {
        blocked::note(node, y, x, scaling, [axis, block]);
    }
    Ok(y)
}

/// The integers, the scale and the zero point.
pub(super) fn dynamic(x: Expr<'_>) -> [Expr<'_>; 3] {
    let elements = [DType::U8, DType::F32, DType::U8].map(ElementType::from);
    x.composer
        .apply(Op::DynamicQuantize(DynamicQuantize::Whole), &[x], elements)
}
