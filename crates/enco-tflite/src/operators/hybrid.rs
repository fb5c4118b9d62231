//! Float inputs with 8-bit weights. LiteRT quantises each image or row over its own range, and sums
//! integers.

use nncc_compose::{ensure, unsupported};
use nncc_core::op::{DynamicQuantize, MatMul};
use nncc_core::{DType, Op, Quant};

use crate::error::Result;
use crate::importer::Expr;
use crate::operator::describe;

/// Whether an input and its weights are of this kind.
pub(super) fn applies(inputs: &[Expr<'_>]) -> bool {
    inputs[0].dtype() == DType::F32 && inputs[1].element().quant.is_some()
}

/// The weights of a float input.
#[derive(Clone, Copy)]
pub(super) struct Weights<'a> {
    /// Floats, or plain int8.
    pub(super) stored: Expr<'a>,
    /// For int8: one scale, or one for each output channel.
    scales: Option<Expr<'a>>,
}

impl<'a> Weights<'a> {
    pub(super) fn of(weights: Expr<'a>) -> Result<Self> {
        Self::with_outputs_along(weights, 0)
    }

    /// A matrix may have a scale for each index of `axis`.
    pub(super) fn with_outputs_along(weights: Expr<'a>, axis: usize) -> Result<Self> {
        let element = weights.element();
        if let Some(quant) = &element.quant {
            let is_matrix = weights.rank() == Some(2);
            if quant.zero_points().iter().any(|&zero| zero != 0)
                || is_matrix && quant.axis().is_some_and(|scaled| scaled != axis)
            {
                unsupported!(
                    "float32 inputs with weights that have zero points, or a scale for each input,"
                );
            }
        }
        let (stored, scales) = match (element.dtype, element.quant.as_ref().map(Quant::scales)) {
            (DType::F32, _) => {
                return Ok(Self {
                    stored: weights,
                    scales: None,
                });
            }
            (DType::I8, Some(scales)) => (weights.plain(), scales),
            // The first converters had no type for int8, and wrote its bits as uint8.
            (DType::U8, Some(scales)) => (weights.bits_as(DType::I8), scales),
            _ => unsupported!("float32 inputs with {} weights", describe(&element)),
        };
        Ok(Self {
            stored,
            scales: Some(weights.composer.vector(scales)),
        })
    }

    /// The rows of several matrices, as one.
    pub(super) fn stacked(matrices: impl Iterator<Item = Expr<'a>>) -> Result<Self> {
        let mut stored = Vec::new();
        let mut scales = Vec::new();
        for matrix in matrices {
            let part = Self::of(matrix)?;
            stored.push(part.stored);
            scales.extend(part.scales.map(|scale| scale.broadcast(matrix.dim(0))));
        }
        ensure!(
            [0, stored.len()].contains(&scales.len()),
            "only some of the weights are quantised"
        );
        let scales = scales
            .split_first()
            .map(|(first, others)| first.concat(0, others));
        Ok(Self {
            stored: stored[0].concat(0, &stored[1..]),
            scales,
        })
    }

    /// The products of each row of `x` with each row of the weights, plus a bias.
    pub(super) fn multiply(
        self,
        x: Expr<'a>,
        bias: Option<Expr<'a>>,
        asymmetric: bool,
    ) -> Expr<'a> {
        if self.scales.is_none() {
            return x.project(self.stored, bias);
        }
        self.apply(
            Op::MatMul(MatMul {
                transpose_b: true,
                ..MatMul::default()
            }),
            x,
            asymmetric,
        )
        .plus(bias)
    }

    /// A convolution or a matrix product, without a bias.
    pub(super) fn apply(self, op: Op, x: Expr<'a>, asymmetric: bool) -> Expr<'a> {
        let Some(scales) = self.scales else {
            return x.apply(op, &[self.stored]);
        };
        let is_rows = matches!(op, Op::Conv(_)) || x.rank() == Some(2);
        let rows = if is_rows {
            x
        } else {
            x.reshape((-1, x.dim(-1)))
        };
        let [mut integers, mut scale, zero_points] = quantize(rows, asymmetric);
        if !is_rows {
            integers = integers.reshape(x.shape());
            scale = scale.reshape((x.dims(0, -1), 1));
        }
        let mut operands = vec![self.stored];
        if asymmetric {
            let no_bias = x.composer.vector::<i32>(&[]);
            operands.extend([no_bias, zero_points]);
        }
        integers
            .apply_as(op, &operands, DType::I32)
            .cast(DType::F32)
            * (scale * scales)
    }
}

/// `x` with the error of an asymmetric quantisation, for operators that have no integer form with
/// one.
pub(super) fn rounded(x: Expr<'_>) -> Expr<'_> {
    let [integers, scale, zero_points] = quantize(x, true);
    (integers.real() - zero_points.real()) * scale
}

fn quantize(x: Expr<'_>, asymmetric: bool) -> [Expr<'_>; 3] {
    let rule = if asymmetric {
        DynamicQuantize::AsymmetricRows
    } else {
        DynamicQuantize::SymmetricRows
    };
    x.composer.apply(
        Op::DynamicQuantize(rule),
        &[x],
        [DType::I8, DType::F32, DType::I8].map(Into::into),
    )
}
