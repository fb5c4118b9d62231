//! Convolutions and matrix products of 8-bit integers.

use nncc_compose::{Result, ensure};
use nncc_core::op::{Conv, MatMul, Rounding};
use nncc_core::{DType, ElementType, Op, Quant};

use super::conv::{convolution, filter};
use super::linear::{is_bias, transposed};
use super::quantize::{Scaling, dynamic};
use crate::expr::Expr;
use crate::node::Node;

/// A convolution or a matrix product, as far as they are alike.
pub(super) struct IntegerProduct<'n, 'a> {
    node: &'n Node<'a>,
    op: Op,
    x: Expr<'a>,
    w: Expr<'a>,
}

impl<'n, 'a> IntegerProduct<'n, 'a> {
    fn conv(node: &'n Node<'a>, x: Expr<'a>, w: Expr<'a>) -> Result<Self> {
        let op = Op::Conv(Conv {
            rounding: Rounding::HalfEven,
            ..convolution(node, x, w)?
        });
        Ok(Self { node, op, x, w })
    }

    pub(super) fn matmul(node: &'n Node<'a>, x: Expr<'a>, w: Expr<'a>, product: MatMul) -> Self {
        Self {
            node,
            op: Op::MatMul(MatMul {
                rounding: Rounding::HalfEven,
                ..product
            }),
            x,
            w,
        }
    }

    /// The exact sums of products, in `int32`.
    pub(super) fn sums(
        &self,
        x_zero: Option<Expr<'a>>,
        w_zero: Option<Expr<'a>>,
    ) -> Result<Expr<'a>> {
        let composer = self.node.composer;
        let x = self.x;
        ensure!(
            [x, self.w]
                .iter()
                .all(|x| x.dtype().is_integer() && x.dtype().size() == 1),
            "expected 8-bit integers"
        );
        let sums = |w: Expr<'a>, quant: Quant| {
            let mut inputs = vec![self.weights(w, quant)?];
            inputs.extend(
                x_zero
                    .into_iter()
                    .flat_map(|zero| [composer.vector::<i32>(&[]), zero]),
            );
            Ok::<_, crate::Error>(x.apply_as(self.op.clone(), &inputs, DType::I32))
        };
        let ones = vec![
            1f32;
            w_zero
                .and_then(Expr::literal)
                .map_or(1, |zero| zero.shape().count())
        ];
        let unscaled = Scaling {
            scale: composer.vector(&ones),
            zero: w_zero,
        };
        match (unscaled.quant(self.weight_axis()), w_zero) {
            (Some(quant), _) => sums(self.w, quant),
            // What the zero point takes from a sum is itself times the sum of the inputs.
            (None, zero) => {
                let plain = |w| sums(w, Quant::per_tensor(1.0, 0)?);
                let whole = plain(self.w)?;
                let inputs = plain(self.w.filled(1.0, self.w.shape()))?;
                Ok(zero.map_or(whole, |zero| {
                    whole - inputs * self.by_channel(whole, zero.cast(DType::I32))
                }))
            }
        }
    }

    /// `(sums + bias) * (x.scale * w.scale)`, and what else is to multiply that.
    pub(super) fn real(
        &self,
        x: Scaling<'a>,
        w: Scaling<'a>,
        bias: Option<Expr<'a>>,
    ) -> Result<[Expr<'a>; 2]> {
        let sums = self.sums(x.zero, w.zero)?;
        let biased = sums.plus(bias.map(|bias| self.by_channel(sums, bias)));
        Ok([
            biased.cast(DType::F32),
            by_row(x.scale) * self.by_channel(sums, w.scale),
        ])
    }

    /// The result, quantised by the last of the `scalings`.
    pub(super) fn requantized(
        &self,
        scalings: [Scaling<'a>; 3],
        bias: Option<Expr<'a>>,
    ) -> Result<Expr<'a>> {
        let [x, w, y] = scalings;
        let dtype = y.zero.map_or(self.x.dtype(), Expr::dtype);
        if let (Some(x), Some(w), Some(y)) =
            (x.quant(None), w.quant(self.weight_axis()), y.quant(None))
        {
            let inputs: Vec<_> = [self.weights(self.w, w)?].into_iter().chain(bias).collect();
            return Ok(self.x.quantised(x).apply_as(
                self.op.clone(),
                &inputs,
                ElementType {
                    dtype,
                    quant: Some(y),
                },
            ));
        }
        let [sums, scale] = self.real(x, w, bias)?;
        let y = y.map(by_row);
        Ok(y.saturate(sums * (scale / y.scale), dtype))
    }

    fn weights(&self, w: Expr<'a>, quant: Quant) -> Result<Expr<'a>> {
        match self.op {
            Op::Conv(_) => filter(self.node, w, |w| w.quantised(quant)),
            _ => Ok(w.quantised(quant)),
        }
    }

    /// The axis of the weights that runs over output channels.
    fn weight_axis(&self) -> Option<usize> {
        match &self.op {
            Op::MatMul(product) => self
                .w
                .rank()?
                .checked_sub(1 + usize::from(product.transpose_b)),
            _ => Some(0),
        }
    }

    /// A parameter for each output channel, in a shape that broadcasts to `y`.
    fn by_channel(&self, y: Expr<'a>, parameter: Expr<'a>) -> Expr<'a> {
        match self.op {
            _ if parameter.fixed_count() == Some(1) => parameter.scalar(),
            Op::Conv(_) => y.along(1, parameter),
            _ => parameter,
        }
    }
}

/// A parameter for the whole input or each of its rows, in a shape that broadcasts to the product.
fn by_row(parameter: Expr<'_>) -> Expr<'_> {
    match (parameter.fixed_count(), parameter.rank()) {
        (Some(1), _) => parameter.scalar(),
        (_, Some(1)) => parameter.unsqueeze(1),
        _ => parameter,
    }
}

/// Those of the input, the weights and the output of a QLinear operator.
fn scalings<'a>(node: &Node<'a>) -> Result<[Scaling<'a>; 3]> {
    Ok([
        Scaling::at(node, 1)?,
        Scaling::at(node, 4)?,
        Scaling::at(node, 6)?,
    ])
}

pub(super) fn conv_integer<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let [x, w] = node.first()?;
    let [x_zero, w_zero] = node.optionals(2);
    IntegerProduct::conv(node, x, w)?.sums(x_zero, w_zero)
}

pub(super) fn matmul_integer<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let [x, w] = node.first()?;
    let [x_zero, w_zero] = node.optionals(2);
    IntegerProduct::matmul(node, x, w, MatMul::default()).sums(x_zero, w_zero)
}

pub(super) fn qlinear_conv<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    IntegerProduct::conv(node, node.input(0)?, node.input(3)?)?
        .requantized(scalings(node)?, node.optional(8))
}

pub(super) fn qlinear_matmul<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    IntegerProduct::matmul(node, node.input(0)?, node.input(3)?, MatMul::default())
        .requantized(scalings(node)?, None)
}

pub(super) fn qgemm<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let mut a = node.input(0)?;
    let b = node.input(3)?;
    let mut product = transposed(node)?;
    if std::mem::take(&mut product.transpose_a) {
        a = a.transpose([1, 0]);
    }
    let mut a_scaling = Scaling::at(node, 1)?;
    let b_scaling = Scaling::at(node, 4)?;
    let c = node.optional(6);
    a_scaling.scale = a_scaling.scale.scaled(node.get_or("alpha", 1.0)?);
    let is_plain = c.is_none_or(|c| is_bias(c, b, &product));
    let product = IntegerProduct::matmul(node, a, b, product);
    let y = Scaling::at(node, 7).ok();
    if let Some(y) = y.filter(|_| is_plain) {
        return product.requantized([a_scaling, b_scaling, y], c.map(Expr::flat));
    }
    let [sums, scale] = product.real(a_scaling, b_scaling, c)?;
    Ok(y.map_or(sums * scale, |y| {
        y.saturate(sums * (scale / y.scale), y.dtype())
    }))
}

pub(super) fn matmul_integer_to_float<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let [a, b, a_scale, b_scale] = node.first()?;
    let [a_zero, b_zero, bias] = node.optionals(4);
    let a_scaling = Scaling {
        scale: a_scale,
        zero: a_zero,
    };
    let b_scaling = Scaling {
        scale: b_scale,
        zero: b_zero,
    };
    let [sums, scale] =
        IntegerProduct::matmul(node, a, b, MatMul::default()).real(a_scaling, b_scaling, None)?;
    Ok((sums * scale).plus(bias))
}

pub(super) fn dynamic_quantize_matmul<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    Ok(
        dynamic_product(node, node.input(0)?, node.input(1)?, Scaling::at(node, 2)?)?
            .plus(node.optional(4)),
    )
}

/// The product of floats, which are quantised over their own range, and quantised weights.
pub(super) fn dynamic_product<'a>(
    node: &Node<'a>,
    x: Expr<'a>,
    w: Expr<'a>,
    scaling: Scaling<'a>,
) -> Result<Expr<'a>> {
    let [x, scale, zero] = dynamic(x);
    let product = IntegerProduct::matmul(node, x, w, MatMul::default());
    let [sums, scale] = product.real(
        Scaling {
            scale,
            zero: Some(zero),
        },
        scaling,
        None,
    )?;
    Ok(sums * scale)
}
