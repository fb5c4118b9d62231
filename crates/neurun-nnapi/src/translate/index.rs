//! Operations that read by index or by key.

use nncc_core::op::Custom;
use nncc_core::{DType, Op};

use super::call::shape_of;
use super::{Call, Expr};
use crate::error::{Result, ensure, refuse};
use crate::hashing;

// The kinds of projection. A sparse one joins each hash's bits, and the later kind keeps the
// hashes' ranges apart.
const OLD_SPARSE: i64 = 1;
const DENSE: i64 = 2;
const SPARSE: i64 = 3;

pub(super) fn gather(call: &Call, x: usize, axis: i64, indices: usize) -> Result {
    // `Gather` would count a negative index from the end. As an unsigned one it fails the run, as
    // it must.
    call.give(
        0,
        call.input(x)?
            .gather(axis, call.input(indices)?.bits_as(DType::U32)),
    )
}

/// A key that is missing picks an added row of zeros.
pub(super) fn hashtable_lookup(call: &Call) -> Result {
    let (lookups, dims) = call.ranked::<1>(0)?;
    let (keys, [count]) = call.ranked(1)?;
    let values = call.input(2)?;
    let shape = shape_of(values);
    ensure!(
        shape.first() == Some(&count),
        "the values {shape} do not suit {count} keys"
    );
    let rows = custom(hashing::FIND, &[lookups, keys], &dims);
    let one_more_row: Vec<_> = (0..2 * shape.rank()).map(|n| i64::from(n == 1)).collect();
    call.give(0, values.zero_padded(one_more_row).gather(0, rows))?;
    let element = call.translation.model.operands[call.operation.outputs[1]]
        .ty
        .element
        .clone();
    call.give(1, rows.less(count as i64).apply_as(Op::Cast, &[], element))
}

pub(super) fn lsh_projection(call: &Call) -> Result {
    let (seeds, [hashes, bits]) = call.ranked(0)?;
    let items = call.input(1)?;
    let shape = shape_of(items);
    ensure!(
        (1..=32).contains(&bits) && shape.count() > 0,
        "expected some items, and at most 32 bits for a hash"
    );
    let weights = match call.optional(2)? {
        Some(weights) => weights.cast(DType::F32).reshape(items.dim(0)),
        None => call
            .composer
            .number(DType::F32, 1.0)
            .broadcast(items.dim(0)),
    };
    let signs = custom(
        hashing::SIGNS,
        &[seeds.cast(DType::F32), items, weights],
        &[hashes, bits],
    );
    let offset = match call.integer(3)? {
        OLD_SPARSE => 0,
        DENSE => return call.give(0, signs.flat()),
        SPARSE => 1i64 << bits,
        kind => refuse!("{kind} is not a kind of projection"),
    };
    let powers: Vec<_> = (0..bits).rev().map(|bit| 1i32 << bit).collect();
    let offsets: Vec<_> = (0..hashes as i64)
        .map(|hash| (hash * offset) as i32)
        .collect();
    call.give(
        0,
        (signs * call.composer.vector(&powers)).sum([1]) + call.composer.vector(&offsets),
    )
}

fn custom<'a>(name: &str, inputs: &[Expr<'a>], dims: &[usize]) -> Expr<'a> {
    let custom = Custom {
        name: name.into(),
        attributes: Default::default(),
        outputs: vec![(DType::I32, dims.to_vec())],
        definition: None,
    };
    inputs[0].apply_as(Op::Custom(custom), &inputs[1..], DType::I32)
}
