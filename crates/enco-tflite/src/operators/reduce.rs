//! Operators that work along whole axes.

use nncc_core::Op;
use nncc_core::op::{Reduce, ReduceKind, Softmax};

use crate::error::{Result, ensure};
use crate::node::Node;
use crate::schema::{ReducerOptionsRef, SoftmaxOptionsRef};

pub(super) fn reduce(node: &mut Node, kind: ReduceKind) -> Result<()> {
    let keep_dims = node.options::<ReducerOptionsRef>()?.keep_dims()?;
    let inputs = [node.input_like_output(0)?, node.input(1)?];
    node.finish(Op::Reduce(Reduce { kind, keep_dims }), &inputs)
}

pub(super) fn softmax(node: &mut Node) -> Result<()> {
    let beta = node.options::<SoftmaxOptionsRef>()?.beta()?;
    ensure!(beta.is_finite(), "expected a finite beta, found {beta}");
    let x = node.input_like_output(0)?;
    node.finish(Op::Softmax(Softmax { beta, ..Softmax::default() }), &[x])
}

pub(super) fn log_softmax(node: &mut Node) -> Result<()> {
    let x = node.input_like_output(0)?;
    node.finish(Op::Softmax(Softmax { log: true, ..Softmax::default() }), &[x])
}
