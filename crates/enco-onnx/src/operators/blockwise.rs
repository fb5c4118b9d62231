//! ONNX Runtime's operators on weights of a few bits, in blocks that each have a scale and a zero
//! point.

use nncc_compose::operators::{BlockwiseWeights, unpack_codes};
use nncc_compose::{Result, ensure, unsupported};
use nncc_core::DType;
use nncc_core::op::BlockwiseMatMul;

use crate::expr::Expr;
use crate::node::Node;

/// The least that the operators allow.
const LEAST_BLOCK: i64 = 16;

/// The `accuracy_level` that allows 8 bits for the input. With any other it keeps those of f32.
const INT8_ACCURACY: i64 = 4;

fn bits(node: &Node<'_>) -> Result<i64> {
    let bits = node.get_or::<i64>("bits", 4)?;
    ensure!([2, 4, 8].contains(&bits), "weights cannot have {bits} bits");
    Ok(bits)
}

pub(super) fn matmul_n_bits<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    node.refuse_flags(&["weight_prepacked"])?;
    let [zero_points, block_indices, bias] = node.optionals(3);
    if block_indices.is_some() {
        unsupported!("weights whose blocks are given by indices");
    }
    let [x, packed, scales] = node.first()?;
    let bits = bits(node)?;
    let depth = node.count("K", None)?;
    let filters = node.count("N", None)?;
    let block = node.count("block_size", None)?;
    let scales = scales.reshape([filters, -1, 1]);
    let zero_points = zero_points.map(|zeros| match zeros.dtype().is_float() {
        true => zeros.reshape(scales.shape()),
        false => unpack_codes(zeros.reshape([filters, -1]), bits)
            .slice(1, 0, scales.dim(1))
            .unsqueeze(2),
    });

    let has_kernel = bits >= 4
        && block >= LEAST_BLOCK
        && block.count_ones() == 1
        && x.dtype() == DType::F32
        && zero_points.is_none_or(|zeros| zeros.dtype() == DType::U8);
    if has_kernel {
        let weights = BlockwiseWeights {
            codes: packed.reshape([filters, -1, block / 8 * bits]),
            scales,
            zero_points,
            product: BlockwiseMatMul {
                bits: bits as usize,
                depth: depth as usize,
                may_round: node.get_or("accuracy_level", 0)? == INT8_ACCURACY,
            },
        };
        return Ok(weights.project(x, bias));
    }
    let codes = unpack_codes(packed.reshape([filters, -1]), bits).regroup([0, -1, block]);
    let zero_points = zero_points.map_or(scales.same_type(1i64 << (bits - 1)), |zeros| {
        zeros.like(scales)
    });
    let weights = (codes.like(scales) - zero_points) * scales;
    Ok(x.project(weights.regroup([0, -1]).slice(1, 0, depth), bias))
}

/// Only the rows that are picked become floats, so the table can serve a product too.
pub(super) fn gather_block_quantized<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let [table, indices, scales] = node.first()?;
    let rank = table.known_rank()?;
    let axis = table.known_axis(node.get_or("gather_axis", 0)?)?;
    let block_axis = table.known_axis(node.get_or("quantize_axis", 1)?)?;
    let block = node.count("block_size", Some(128))?;
    let bits = bits(node)?;
    // Tensors of a 4-bit type have a byte for each code already.
    let is_packed = !table.is_narrow();
    if is_packed {
        ensure!(
            table.dtype() == DType::U8,
            "a table of {} has no codes",
            table.dtype()
        );
        let is_by_rows = axis == 0 && block_axis == rank - 1 && rank > 1;
        ensure!(
            is_by_rows,
            "packed codes must be picked on their first axis, and have blocks along their last"
        );
    }
    let codes_of = |x: Expr<'a>| if is_packed { unpack_codes(x, bits) } else { x }.like(scales);
    let codes = codes_of(table.gather(axis, indices));

    // The parameters of each code, from those of each block.
    let indices = indices.cast(DType::I64);
    let picks = match axis == block_axis {
        true => indices.only_if(indices.at_least(0), indices + table.dim(axis).scalar()) / block,
        false => indices,
    };
    let spread = |blocks: Expr<'a>| {
        let axis = match block_axis.cmp(&axis) {
            std::cmp::Ordering::Equal => return blocks,
            std::cmp::Ordering::Less => block_axis,
            std::cmp::Ordering::Greater => block_axis - rank,
        };
        blocks.gather(axis, node.composer.range(codes.dim(axis)) / block)
    };
    let centred = match node.optional(3) {
        Some(zero_points) => codes - spread(codes_of(zero_points.gather(axis, picks))),
        None if is_packed => codes - (1i64 << (bits - 1)),
        None => codes,
    };
    Ok(centred * spread(scales.gather(axis, picks)))
}
