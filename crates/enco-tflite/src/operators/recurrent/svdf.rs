//! SVDF: each filter turns an input into one number, remembers the last few, and weighs those by age.

use nncc_core::op::{BinaryKind, ReduceKind};
use nncc_core::{DType, Op};

use super::{activate, quant, rescale, sums};
use crate::error::{Result, ensure};
use crate::integer::{FAR, Int};
use crate::node::Node;
use crate::operators::hybrid::Weights;
use crate::schema::SvdfOptionsRef;

/// As in LiteRT, the integer form leaves its activation to the output's range.
pub(crate) fn svdf(node: &Node) -> Result<()> {
    let options: SvdfOptionsRef = node.options()?;
    let (x, weights, by_age, state) =
        (node.input_like_output(0)?, node.input(1)?, node.input(2)?, node.input(4)?);
    let (rank, bias, is_float) =
        (options.rank()?, node.optional_input(3)?, node.element(x).dtype == DType::F32);
    ensure!(rank > 0, "expected a positive rank, found {rank}");
    let scale = |object, dtype| quant(node.element(object), dtype).map(|(scale, _)| scale);

    let newest = if is_float {
        Weights::of(node, weights)?.multiply(node, x, None, options.asymmetric_inputs()?)?
    } else {
        let scales = [scale(x, DType::I8)?, scale(weights, DType::I8)?];
        rescale(node, sums(node, x, weights, None)?, scales, node.element(state))?
    };
    let (rows, &[filters, memory]) = (node.length(x, 0)?, &node.lengths(by_age, 2)?[..]) else {
        unreachable!("it has two axes")
    };
    let older = node.slice(node.reshape(node.snapshot(state)?, &[rows, filters, memory])?, 2, 1, FAR)?;
    let history = node.apply(Op::Concat(2), &[older, node.unsqueeze(newest, &[2])?])?;
    node.assign(state, history)?;

    // The filters of one unit are neighbours, so its terms form one row.
    let widen = |x| if is_float { node.real(x) } else { node.cast(x, DType::I32) };
    let terms = node.binary(widen(history)?, BinaryKind::Mul, widen(by_age)?)?;
    let terms = node
        .reshape(terms, &[rows, Int::Known(-1), node.calculate(memory, BinaryKind::Mul, i64::from(rank))?])?;
    let y = node.plus(node.reduce(ReduceKind::Sum, terms, 2, false)?, bias.map(widen).transpose()?)?;
    if is_float {
        return node.give(0, activate(node, options.activation()?, y)?);
    }
    // The history and its weights have 16 bits, or in TensorFlow Lite Micro's models 8.
    let dtype = node.element(state).dtype;
    node.give(0, rescale(node, y, [scale(state, dtype)?, scale(by_age, dtype)?], node.output_element()?)?)
}
