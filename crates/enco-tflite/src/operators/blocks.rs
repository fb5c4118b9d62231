//! Moves between space and depth or batch. Each is a transposition between two reshapes.

use coco_ir::ObjectId;
use nncc_core::op::BinaryKind::{Div, Mul, Sub};
use nncc_core::op::PadMode;
use nncc_core::{DType, ElementType, Op};

use crate::error::{Result, ensure};
use crate::integer::Int;
use crate::node::Node;
use crate::schema::BlockOptionsRef;

pub(super) fn space_to_depth(node: &Node) -> Result<()> {
    let (x, [images, height, width, depth], block) = image(node)?;
    let (height, width) = (node.calculate(height, Div, block)?, node.calculate(width, Div, block)?);
    let x =
        node.transpose(node.reshape(x, &[images, height, block, width, block, depth])?, &[0, 1, 3, 2, 4, 5])?;
    node.give(0, node.reshape(x, &[images, height, width, node.product(&[block, block, depth])?])?)
}

pub(super) fn depth_to_space(node: &Node) -> Result<()> {
    let (x, [images, height, width, depth], block) = image(node)?;
    let depth = node.calculate(depth, Div, node.calculate(block, Mul, block)?)?;
    let x =
        node.transpose(node.reshape(x, &[images, height, width, block, block, depth])?, &[0, 1, 3, 2, 4, 5])?;
    let (height, width) = (node.calculate(height, Mul, block)?, node.calculate(width, Mul, block)?);
    node.give(0, node.reshape(x, &[images, height, width, depth])?)
}

fn image(node: &Node) -> Result<(ObjectId, [Int; 4], Int)> {
    let (x, block) = (node.input_as_output(0)?, node.options::<BlockOptionsRef>()?.block_size()?);
    ensure!(block > 0, "expected a positive block size, found {block}");
    let lengths = node.lengths(x, 4)?;
    Ok((x, std::array::from_fn(|axis| lengths[axis]), Int::Known(block.into())))
}

pub(super) fn space_to_batch(node: &Node) -> Result<()> {
    let (blocks, margins) = blocks_and_margins(node)?;
    let mut inputs = vec![node.input_as_output(0)?, node.vector(&margins)?];
    // TensorFlow Lite Micro pads with a stored zero, whatever that means.
    if let element @ ElementType { dtype: DType::I8, .. } = node.element(inputs[0])
        && node.follows_micro()
    {
        inputs.push(node.relabel(node.constant(0i8)?, element)?);
    }
    let x = node.apply(Op::Pad(PadMode::Constant), &inputs)?;
    let (lengths, count) = (node.lengths(x, blocks.len() + 2)?, blocks.len() as i64);
    let (mut split, mut joined) =
        (vec![lengths[0]], vec![node.product(&[&blocks[..], &lengths[..1]].concat())?]);
    for (&length, &block) in lengths[1..].iter().zip(&blocks) {
        let outer = node.calculate(length, Div, block)?;
        split.extend([outer, block]);
        joined.push(outer);
    }
    split.extend(lengths.last());
    joined.extend(lengths.last());
    let order = (1..=count).map(|n| 2 * n).chain([0]).chain((0..=count).map(|n| 2 * n + 1));
    let x = node.transpose(node.reshape(x, &split)?, &order.collect::<Vec<_>>())?;
    node.give(0, node.reshape(x, &joined)?)
}

pub(super) fn batch_to_space(node: &Node) -> Result<()> {
    let (x, (blocks, margins)) = (node.input_as_output(0)?, blocks_and_margins(node)?);
    let (mut lengths, count) = (node.lengths(x, blocks.len() + 2)?, blocks.len() as i64);
    lengths[0] = node.calculate(lengths[0], Div, node.product(&blocks)?)?;
    let order = [count].into_iter().chain((0..count).flat_map(|n| [count + 1 + n, n])).chain([-1]);
    let x =
        node.transpose(node.reshape(x, &[&blocks[..], &lengths].concat())?, &order.collect::<Vec<_>>())?;
    for (length, &block) in lengths[1..].iter_mut().zip(&blocks) {
        *length = node.calculate(*length, Mul, block)?;
    }
    let starts: Vec<_> = margins.iter().copied().step_by(2).collect();
    let ends =
        lengths.iter().zip(margins.chunks(2)).map(|(&length, pair)| node.calculate(length, Sub, pair[1]));
    let ends = node.vector(&ends.collect::<Result<Vec<_>>>()?)?;
    node.finish(Op::Slice, &[node.reshape(x, &lengths)?, node.vector(&starts)?, ends])
}

/// A block length for each spatial axis, and what is padded or cropped at both ends of every axis.
fn blocks_and_margins(node: &Node) -> Result<(Vec<Int>, Vec<Int>)> {
    let (blocks, margins, none) = (node.integers(1)?, node.integers(2)?, [Int::Known(0); 2]);
    let is_sane = !blocks.iter().any(|block| matches!(block, Int::Known(..1)))
        && !margins.iter().any(|margin| matches!(margin, Int::Known(..0)));
    ensure!(
        is_sane && margins.len() == 2 * blocks.len(),
        "expected a positive block and two margins for each axis"
    );
    Ok((blocks, [&none[..], &margins, &none].concat()))
}
