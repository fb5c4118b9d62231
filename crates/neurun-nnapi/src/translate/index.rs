//! Operations that read by index or by key.

use neurun_core::OperandId;
use nncc_core::op::{BinaryKind, Custom, Indexing, PadMode, Reduce, ReduceKind};
use nncc_core::{DType, Op};

use super::Node;
use crate::error::{Result, ensure, refuse};
use crate::hashing;

pub(super) fn gather(node: &Node, x: usize, axis: i64, indices: usize) -> Result {
    // `Gather` would count a negative index from the end. As an unsigned one it fails the run, as it must.
    let indices = node.apply_as(Op::Bitcast, &[node.input(indices)?], DType::U32)?;
    node.finish_moved(Op::Gather(Indexing::Slices { axis, batch: 0 }), &[node.input(x)?, indices])
}

/// A key that is missing picks an added row of zeros.
pub(super) fn hashtable_lookup(node: &Node) -> Result {
    let ((lookups, dims), (keys, [count]), values) = (node.ranked::<1>(0)?, node.ranked(1)?, node.input(2)?);
    let shape = node.shape(values)?;
    ensure!(shape.first() == Some(&count), "the values {shape} do not suit {count} keys");
    let rows = custom(node, hashing::FIND, &[lookups, keys], &dims)?;
    let amounts: Vec<_> = (0..2 * shape.rank()).map(|n| i64::from(n == 1)).collect();
    let values = node.apply(Op::Pad(PadMode::Constant), &[values, node.vector(&amounts)?])?;
    node.finish_moved(Op::Gather(Indexing::Slices { axis: 0, batch: 0 }), &[values, rows])?;
    let hits = node.apply_as(
        Op::Binary(BinaryKind::Less.into()),
        &[rows, node.vector(&[count as i32])?],
        DType::Bool,
    )?;
    let element = node.translation.model.operands[node.operation.outputs[1]].ty.element.clone();
    node.give(1, node.apply_as(Op::Cast, &[hits], element)?)
}

pub(super) fn lsh_projection(node: &Node) -> Result {
    let ((seeds, [hashes, bits]), items) = (node.ranked(0)?, node.input(1)?);
    let shape = node.shape(items)?;
    ensure!(
        (1..=32).contains(&bits) && shape.count() > 0,
        "expected some items, and at most 32 bits for a hash"
    );
    let weights = match node.optional(2)? {
        Some(weights) => node.reshape(node.cast(weights, DType::F32)?, &shape[..1])?,
        None => node.apply(Op::Broadcast, &[node.vector(&[1f32])?, node.vector(&[shape[0] as i64])?])?,
    };
    let signs =
        custom(node, hashing::SIGNS, &[node.cast(seeds, DType::F32)?, items, weights], &[hashes, bits])?;
    // A sparse projection joins each hash's bits. The later of its two kinds keeps the hashes' ranges apart.
    let offset = match node.integer(3)? {
        1 => 0,
        2 => return node.give(0, node.reshape(signs, &[hashes * bits])?),
        3 => 1i64 << bits,
        kind => refuse!("{kind} is not a kind of projection"),
    };
    let powers: Vec<_> = (0..bits).rev().map(|bit| 1i32 << bit).collect();
    let offsets: Vec<_> = (0..hashes as i64).map(|hash| (hash * offset) as i32).collect();
    let terms = node.binary(signs, BinaryKind::Mul, node.vector(&powers)?)?;
    let sum = Op::Reduce(Reduce { kind: ReduceKind::Sum, keep_dims: false });
    node.give(
        0,
        node.binary(
            node.apply(sum, &[terms, node.vector(&[1i64])?])?,
            BinaryKind::Add,
            node.vector(&offsets)?,
        )?,
    )
}

fn custom(node: &Node, name: &str, inputs: &[OperandId], dims: &[usize]) -> Result<OperandId> {
    let custom = Custom {
        name: name.into(),
        attributes: Default::default(),
        outputs: vec![(DType::I32, dims.to_vec())],
        definition: None,
    };
    node.apply_as(Op::Custom(custom), inputs, DType::I32)
}
