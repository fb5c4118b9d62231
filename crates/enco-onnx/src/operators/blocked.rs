//! Products with what a `DequantizeLinear` in blocks gives. They take its integers instead, which
//! stay in their few bits.

use std::rc::Rc;

use nncc_compose::operators::BlockwiseWeights;
use nncc_core::op::BlockwiseMatMul;
use nncc_core::{Buffer, DType, Result, Shape, Tensor, TensorType};

use super::quantize::Scaling;
use crate::expr::{Expr, Handle};
use crate::node::Node;

/// A constant matrix in blocks along one axis, so with a filter for each index of the other.
pub(crate) struct BlockedMatrix {
    /// Its dequantised form.
    real: Handle,
    axis: usize,
    product: BlockwiseMatMul,
    codes: Handle,
    scales: Handle,
    zero_points: Option<Handle>,
}

/// Notes that `real` is `x` dequantised in blocks, if a kernel can multiply by that.
pub(super) fn note<'a>(
    node: &Node<'a>,
    real: Expr<'a>,
    x: Expr<'a>,
    scaling: Scaling<'a>,
    [axis, block]: [usize; 2],
) -> Option<()> {
    let integers = x
        .literal()
        .filter(|integers| integers.dtype().size() == 1)?;
    let &[_, _] = integers.shape().dims() else {
        return None;
    };
    let bits = if x.is_narrow() { 4 } else { 8 };
    let depth = integers.shape()[axis];
    let filters = integers.shape()[1 - axis];
    let mut blocks = [filters; 2];
    blocks[axis] = depth.div_ceil(block);
    let has_blocks = |parameter: Expr<'_>| {
        parameter
            .literal()
            .is_some_and(|value| value.shape().dims() == blocks)
    };
    let suits = real.dtype() == DType::F32
        && (1..=depth).contains(&block)
        && filters > 0
        && (block * bits).is_multiple_of(32)
        && has_blocks(scaling.scale)
        && scaling.zero.is_none_or(|zero| {
            has_blocks(zero) && zero.dtype() == x.dtype() && zero.is_narrow() == x.is_narrow()
        });
    suits.then_some(())?;

    // Codes are unsigned.
    let offset: u8 = if x.dtype() == DType::I8 {
        1 << (bits - 1)
    } else {
        0
    };
    let by_filters = |blocks: Expr<'a>| blocks.transpose([1 - axis as i64, axis as i64]);
    let zero_points = match scaling.zero {
        Some(zero) => Some(by_filters(
            (zero.cast(DType::I32) + i64::from(offset)).cast(DType::U8),
        )),
        None if offset == 0 => Some(by_filters(
            scaling
                .scale
                .filled(0.0, scaling.scale.shape())
                .cast(DType::U8),
        )),
        None => None,
    };
    let matrix = BlockedMatrix {
        real: real.handle(),
        axis,
        product: BlockwiseMatMul {
            bits,
            depth,
            may_round: false,
        },
        codes: node
            .composer
            .constant(codes(&integers, [axis, block, bits], offset))
            .handle(),
        scales: by_filters(scaling.scale).handle(),
        zero_points: zero_points.map(Expr::handle),
    };
    let name = node.proto.outputs.first()?;
    node.scope
        .importer
        .blocked
        .borrow_mut()
        .insert(name.to_vec(), Rc::new(matrix));
    Some(())
}

/// `[filters, blocks, bytes of a block]` from a matrix that has a byte for each integer.
fn codes(integers: &Tensor, [axis, block, bits]: [usize; 3], offset: u8) -> Result<Tensor> {
    let shape = integers.shape();
    let by_filters = TensorType::new(integers.dtype(), shape.permuted([1 - axis, axis])?);
    let bytes = integers
        .transposed(&[1 - axis, axis], by_filters)?
        .bytes()
        .detached()?;
    let blocks = shape[axis].div_ceil(block);
    let ty = TensorType::new(
        DType::U8,
        Shape::new([shape[1 - axis], blocks, block * bits / 8])?,
    );
    let mut codes = Buffer::zeroed(ty.bytes())?;
    for (codes, filter) in codes
        .chunks_exact_mut(blocks * block * bits / 8)
        .zip(bytes.chunks_exact(shape[axis]))
    {
        for (byte, integers) in codes.iter_mut().zip(filter.chunks(8 / bits)) {
            *byte = integers.iter().rfold(0, |later, integer| {
                later << 4 | integer.wrapping_add(offset)
            });
        }
    }
    Tensor::new(ty, codes.into())
}

/// The product of `a` with the node's input 1, if that is such a matrix and has its blocks along
/// the `summed` axis.
pub(super) fn product<'a>(
    node: &Node<'a>,
    [a, b]: [Expr<'a>; 2],
    summed: usize,
) -> Option<Expr<'a>> {
    let matrix = node
        .scope
        .importer
        .blocked
        .borrow()
        .get(&node.proto.inputs.get(1)?[..])?
        .clone();
    (matrix.real == b.handle() && matrix.axis == summed && a.dtype() == DType::F32).then_some(())?;
    let weights = BlockwiseWeights {
        codes: node.composer.expr(matrix.codes),
        scales: node.composer.expr(matrix.scales),
        zero_points: matrix.zero_points.map(|handle| node.composer.expr(handle)),
        product: matrix.product,
    };
    Some(weights.project(a, None))
}
