//! Float inputs with 8-bit weights. LiteRT quantises each image or row over its own range, and sums integers.

use coco_ir::ObjectId;
use nncc_core::op::{BinaryKind, DynamicQuantize, MatMul};
use nncc_core::{DType, Op, Quant};

use crate::error::{Result, ensure, unsupported};
use crate::integer::Int;
use crate::node::{Node, describe};

/// Whether an input and its weights are of this kind.
pub(super) fn applies(node: &Node, inputs: &[ObjectId]) -> bool {
    node.element(inputs[0]).dtype == DType::F32 && node.element(inputs[1]).quant.is_some()
}

/// The weights of a float input.
#[derive(Clone, Copy)]
pub(super) struct Weights {
    /// Floats, or plain int8.
    pub(super) stored: ObjectId,
    /// For int8: one scale, or one for each output channel.
    scales: Option<ObjectId>,
}

impl Weights {
    pub(super) fn of(node: &Node, weights: ObjectId) -> Result<Self> {
        let element = node.element(weights);
        if let Some(quant) = &element.quant {
            let is_matrix = node.shape(weights).is_some_and(|shape| shape.rank() == 2);
            if quant.zero_points().iter().any(|&zero| zero != 0) || is_matrix && quant.axis() == Some(1) {
                unsupported!("float32 inputs with weights that have zero points, or a scale for each input,");
            }
        }
        let (stored, scales) = match (element.dtype, element.quant.as_ref().map(Quant::scales)) {
            (DType::F32, _) => return Ok(Self { stored: weights, scales: None }),
            (DType::I8, Some(scales)) => (node.relabel(weights, DType::I8)?, scales),
            // The first converters had no type for int8, and wrote its bits as uint8.
            (DType::U8, Some(scales)) => (node.apply_as(Op::Bitcast, &[weights], DType::I8)?, scales),
            _ => unsupported!("float32 inputs with {} weights", describe(&element)),
        };
        Ok(Self { stored, scales: Some(node.constants(scales)?) })
    }

    /// The rows of several matrices, as one.
    pub(super) fn stacked(node: &Node, matrices: &[ObjectId]) -> Result<Self> {
        let (mut stored, mut scales) = (Vec::new(), Vec::new());
        for &matrix in matrices {
            let (part, rows) = (Self::of(node, matrix)?, node.vector(&[node.length(matrix, 0)?])?);
            stored.push(part.stored);
            scales.extend(part.scales.map(|scale| node.apply(Op::Broadcast, &[scale, rows])).transpose()?);
        }
        ensure!([0, stored.len()].contains(&scales.len()), "only some of the weights are quantised");
        let scales = (!scales.is_empty()).then(|| node.apply(Op::Concat(0), &scales)).transpose()?;
        Ok(Self { stored: node.apply(Op::Concat(0), &stored)?, scales })
    }

    /// The same weights through other objects.
    pub(super) fn map(self, function: impl Fn(ObjectId) -> Result<ObjectId>) -> Result<Self> {
        Ok(Self { stored: function(self.stored)?, scales: self.scales.map(function).transpose()? })
    }

    /// The products of each row of `x` with each row of the weights, plus a bias.
    pub(super) fn multiply(
        self,
        node: &Node,
        x: ObjectId,
        bias: Option<ObjectId>,
        asymmetric: bool,
    ) -> Result<ObjectId> {
        let op = Op::MatMul(MatMul { transpose_b: true, ..MatMul::default() });
        match (self.scales, bias) {
            (None, Some(bias)) => node.apply(op, &[x, self.stored, bias]),
            _ => node.plus(self.apply(node, op, x, asymmetric)?, bias),
        }
    }

    /// A convolution or a matrix product, without a bias.
    pub(super) fn apply(self, node: &Node, op: Op, x: ObjectId, asymmetric: bool) -> Result<ObjectId> {
        let Some(scales) = self.scales else { return node.apply(op, &[x, self.stored]) };
        let is_rows = matches!(op, Op::Conv(_)) || node.shape(x).is_some_and(|shape| shape.rank() == 2);
        let rows = if is_rows { x } else { node.reshape(x, &[Int::Known(-1), node.length(x, -1)?])? };
        let [mut integers, mut scale, zero_points] = quantize(node, rows, asymmetric)?;
        if !is_rows {
            integers = node.reshape_like(integers, x)?;
            scale = node.reshape_like(scale, node.slice(x, -1, 0, 1)?)?;
        }
        let mut inputs = vec![integers, self.stored];
        if asymmetric {
            inputs.extend([node.constants::<i32>(&[])?, zero_points]);
        }
        let sums = node.cast(node.apply_as(op, &inputs, DType::I32)?, DType::F32)?;
        node.binary(sums, BinaryKind::Mul, node.binary(scale, BinaryKind::Mul, scales)?)
    }
}

/// `x` with the error of an asymmetric quantisation, for operators that have no integer form with one.
pub(super) fn rounded(node: &Node, x: ObjectId) -> Result<ObjectId> {
    let [integers, scale, zero_points] = quantize(node, x, true)?;
    let centred = node.binary(node.real(integers)?, BinaryKind::Sub, node.real(zero_points)?)?;
    node.binary(centred, BinaryKind::Mul, scale)
}

fn quantize(node: &Node, x: ObjectId, asymmetric: bool) -> Result<[ObjectId; 3]> {
    let rule = if asymmetric { DynamicQuantize::AsymmetricRows } else { DynamicQuantize::SymmetricRows };
    node.apply_all(Op::DynamicQuantize(rule), &[x], [DType::I8, DType::F32, DType::I8].map(Into::into))
}
