//! The quantised operators of ONNX Runtime, with the order of operations that decides their last bit.

use nncc_core::DType;

use super::quantize::Scaling;
use crate::error::Result;
use crate::expr::Value;
use crate::node::Node;

/// The scale and the zero point at inputs `n` and `n + 1`, as float32 scalars.
fn numbers<'a>(node: &Node<'a>, n: usize) -> Result<[Value<'a>; 2]> {
    let scaling = Scaling::at(node, n)?.map(|parameter| parameter.scalar().cast(DType::F32));
    Ok([scaling.scale, scaling.zero.unwrap_or(scaling.scale.peer(0))])
}

/// `a * b + c` with one rounding. Each `a` here has 8 bits, so float64 holds the product.
fn fused<'a>(a: Value<'a>, b: Value<'a>, c: Value<'a>) -> Value<'a> {
    (a.cast(DType::F64) * b.cast(DType::F64) + c.cast(DType::F64)).cast(DType::F32)
}

pub(super) fn qlinear_add<'a>(node: &Node<'a>) -> Result<Value<'a>> {
    let (a, b) = (node.input(0)?, node.input(3)?);
    let ([a_scale, a_zero], [b_scale, b_zero], [scale, zero]) =
        (numbers(node, 1)?, numbers(node, 4)?, numbers(node, 6)?);
    let (a_ratio, b_ratio) = (a_scale / scale, b_scale / scale);
    let offset = zero - fused(a_zero, a_ratio, b_ratio * b_zero);
    Ok(Scaling { scale, zero: None }.saturate(fused(a, a_ratio, fused(b, b_ratio, offset)), a.dtype()))
}
