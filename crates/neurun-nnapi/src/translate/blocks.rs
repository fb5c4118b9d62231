//! Moves between space, depth and batch. Each is a transposition between two reshapes.

use neurun_core::OperandId;
use nncc_core::Op;
use nncc_core::op::PadMode;

use super::Node;
use crate::error::{Result, refuse};

pub(super) fn space_to_depth(node: &Node) -> Result {
    let block = node.at_least(1, 1)?;
    channels_last(node, 2, |x, [images, height, width, depth]| {
        let (height, width) = (height / block, width / block);
        let x = shuffle(node, x, &[images, height, block, width, block, depth], &[0, 1, 3, 2, 4, 5])?;
        node.reshape(x, &[images, height, width, block * block * depth])
    })
}

pub(super) fn depth_to_space(node: &Node) -> Result {
    let block = node.at_least(1, 1)?;
    channels_last(node, 2, |x, [images, height, width, depth]| {
        let depth = depth / block / block;
        let x = shuffle(node, x, &[images, height, width, block, block, depth], &[0, 1, 3, 2, 4, 5])?;
        node.reshape(x, &[images, height * block, width * block, depth])
    })
}

pub(super) fn space_to_batch(node: &Node) -> Result {
    let [down, across] = block(node)?;
    let margins = node.paddings(2, 2)?;
    channels_last(node, 3, |x, [images, _, _, depth]| {
        let amounts = node.vector(&[&[0, 0][..], &margins[..], &[0, 0][..]].concat())?;
        let x = node.apply(Op::Pad(PadMode::Constant), &[x, amounts])?;
        let (height, width) = (node.shape(x)?[1] / down, node.shape(x)?[2] / across);
        let x = shuffle(node, x, &[images, height, down, width, across, depth], &[2, 4, 0, 1, 3, 5])?;
        node.reshape(x, &[down * across * images, height, width, depth])
    })
}

pub(super) fn batch_to_space(node: &Node) -> Result {
    let [down, across] = block(node)?;
    channels_last(node, 2, |x, [images, height, width, depth]| {
        let images = images / down / across;
        let x = shuffle(node, x, &[down, across, images, height, width, depth], &[2, 3, 0, 4, 1, 5])?;
        node.reshape(x, &[images, height * down, width * across, depth])
    })
}

pub(super) fn channel_shuffle(node: &Node) -> Result {
    let (shape, groups) = (node.shape(node.input(0)?)?, node.at_least(1, 1)?);
    let [outer, channels, inner] = shape.around(shape.axis(node.integer(2)?)?);
    let x = shuffle(node, node.input(0)?, &[outer, groups, channels / groups, inner], &[0, 2, 1, 3])?;
    node.give(0, node.reshape(x, &shape)?)
}

fn block(node: &Node) -> Result<[usize; 2]> {
    let [down @ (1..), across @ (1..)] = node.integers(1)?[..] else {
        refuse!("expected two positive block lengths")
    };
    Ok([down as usize, across as usize])
}

/// A block that does not divide its axis leaves `dims` short of elements, and is refused here.
fn shuffle(node: &Node, x: OperandId, dims: &[usize], order: &[usize]) -> Result<OperandId> {
    node.transpose(node.reshape(x, dims)?, order)
}

/// Maps the input as NHWC, whichever layout input `n` names.
fn channels_last(
    node: &Node,
    n: usize,
    map: impl FnOnce(OperandId, [usize; 4]) -> Result<OperandId>,
) -> Result {
    let (x, dims) = node.ranked::<4>(0)?;
    if !node.flag(n)? {
        return node.give(0, map(x, dims)?);
    }
    let order = [0, 2, 3, 1];
    node.give(
        0,
        node.transpose(map(node.transpose(x, &order)?, order.map(|axis| dims[axis]))?, &[0, 3, 1, 2])?,
    )
}
