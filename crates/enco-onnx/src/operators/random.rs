//! Random numbers. Each node counts its draws in a piece of state, so every run gets new ones.

use std::f32::consts::TAU;

use nncc_compose::{Result, ensure};
use nncc_core::op::ReduceKind;
use nncc_core::{DType, Op, Shape, TensorType};

use crate::expr::{Expr, declared_as, declared_type};
use crate::node::Node;

/// Floats from 0 to below 1 in this shape.
fn unit<'a>(node: &Node<'a>, shape: Expr<'a>) -> Result<Expr<'a>> {
    let composer = node.composer;
    let ty = TensorType::new(DType::I64, Shape::default());
    let state = composer.builder().state("draws", ty, None)?;
    // Nodes without a seed are told apart by the numbers of their state, which no float's bits are.
    let seed = match node.get::<f32>("seed")? {
        Some(seed) => seed.to_bits().into(),
        None => (state.index() as u64 + 1) << u32::BITS,
    };
    let draws = composer.global(state);
    let numbers = draws.apply_as(Op::Random { seed }, &[shape], DType::F32);
    let next = (draws + 1).id()?;
    composer.builder().assign("", state, next)?;
    Ok(numbers)
}

/// The shape and the type of the result, which for the `Like` operators are those of the input.
fn wanted<'a>(node: &Node<'a>) -> Result<(Expr<'a>, DType)> {
    let (shape, dtype) = match node.optional(0) {
        Some(x) => (x.shape(), declared_type(x)),
        None => (
            node.composer.list(node.need::<&[i64]>("shape")?),
            DType::F32,
        ),
    };
    let dtype = node.dtype("dtype")?.unwrap_or(dtype);
    ensure!(dtype.is_float(), "cannot draw {dtype} numbers");
    Ok((shape, dtype))
}

pub(super) fn random_uniform<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let (shape, dtype) = wanted(node)?;
    let low = node.get_or("low", 0f32)?;
    let high = node.get_or("high", 1f32)?;
    let numbers = unit(node, shape)? * (high - low) + low;
    // Rounding could reach the bound itself.
    let numbers = if low < high {
        numbers.min(high.next_down())
    } else {
        numbers
    };
    Ok(declared_as(numbers, dtype))
}

/// By the transform of Box and Muller.
pub(super) fn random_normal<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let (shape, dtype) = wanted(node)?;
    let pairs = unit(node, node.composer.list((2, shape)))?;
    let radius = ((pairs.same_type(1) - pairs.gather(0, 0)).log() * -2).sqrt();
    let normal = radius * (pairs.gather(0, 1) * TAU).cos();
    let numbers = normal * node.get_or("scale", 1f32)? + node.get_or("mean", 0f32)?;
    Ok(declared_as(numbers, dtype))
}

pub(super) fn bernoulli<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let chances = node.input(0)?;
    let hits = unit(node, chances.shape())?.like(chances).less(chances);
    Ok(declared_as(
        hits,
        node.dtype("dtype")?.unwrap_or(declared_type(chances)),
    ))
}

/// A sample is the number of classes whose running total of probabilities a point has reached.
pub(super) fn multinomial<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let logits = node.input(0)?;
    let dtype = node.dtype("dtype")?.unwrap_or(DType::I32);
    ensure!(
        [DType::I32, DType::I64].contains(&dtype),
        "classes cannot be {dtype}"
    );
    let totals = logits.softmax(1, false).cumulate(1, false).unsqueeze(1);
    let shape = node
        .composer
        .list((logits.dim(0), node.count("sample_size", Some(1))?, 1));
    let points = unit(node, shape)?.like(totals) * totals.gather(2, [-1]);
    Ok(totals
        .slice(2, 0, -1)
        .at_most(points)
        .cast(dtype)
        .reduce(ReduceKind::Sum, 2, false))
}
