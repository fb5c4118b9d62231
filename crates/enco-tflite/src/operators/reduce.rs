//! Operators that work along whole axes.

use nncc_core::op::{BinaryKind, Cumulate, Reduce, ReduceKind, Softmax, TopK};
use nncc_core::{DType, Op};

use crate::error::{Result, ensure};
use crate::node::Node;
use crate::schema::{CumsumOptionsRef, ReducerOptionsRef, SoftmaxOptionsRef};

pub(super) fn reduce(node: &Node, kind: ReduceKind) -> Result<()> {
    let keep_dims = node.options::<ReducerOptionsRef>()?.keep_dims()?;
    let x = match kind {
        ReduceKind::Max | ReduceKind::Min => node.input_as_output(0)?,
        _ => node.input_like_output(0)?,
    };
    node.finish(Op::Reduce(Reduce { kind, keep_dims }), &[x, node.input(1)?])
}

/// ARG_MAX and ARG_MIN.
pub(super) fn position(node: &Node, kind: ReduceKind) -> Result<()> {
    node.finish(Op::Reduce(Reduce { kind, keep_dims: false }), &[node.input(0)?, node.input(1)?])
}

pub(super) fn top_k(node: &Node) -> Result<()> {
    let elements = [node.output_element()?, node.subgraph.element(node.output_index(1)?)?];
    let inputs = [node.input_as_output(0)?, node.input(1)?];
    let [values, indices] = node.apply_all(Op::TopK(TopK { axis: -1, greatest: true }), &inputs, elements)?;
    node.give(0, values)?;
    node.give(1, indices)
}

pub(super) fn cumulative_sum(node: &Node) -> Result<()> {
    let options: CumsumOptionsRef = node.options()?;
    let sum =
        Cumulate { kind: BinaryKind::Add, exclusive: options.exclusive()?, reverse: options.reverse()? };
    node.finish(Op::Cumulate(sum), &[node.input_like_output(0)?, node.input(1)?])
}

pub(super) fn softmax(node: &Node) -> Result<()> {
    let beta = node.options::<SoftmaxOptionsRef>()?.beta()?;
    ensure!(beta.is_finite(), "expected a finite beta, found {beta}");
    // 8-bit logits may give 16-bit probabilities.
    let x =
        if node.output_element()?.dtype == DType::I16 { node.input(0)? } else { node.input_like_output(0)? };
    node.finish(Op::Softmax(Softmax { beta, ..Softmax::default() }), &[x])
}

pub(super) fn log_softmax(node: &Node) -> Result<()> {
    let x = node.input_like_output(0)?;
    node.finish(Op::Softmax(Softmax { log: true, ..Softmax::default() }), &[x])
}
