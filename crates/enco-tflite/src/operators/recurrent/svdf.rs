//! SVDF: each filter turns an input into one number and remembers the last few. Each unit weighs those of its
//! filters by age.
//!
//! The file orders the history by unit, filter and age. Here it is by age, filter and unit, so that ageing is one
//! move and weighing is a depthwise convolution.

use nncc_core::op::{BinaryKind, Conv};
use nncc_core::{DType, Op};

use super::activate;
use crate::error::{Result, ensure};
use crate::integer::{FAR, Int};
use crate::node::Node;
use crate::operators::hybrid::Weights;
use crate::schema::SvdfOptionsRef;
use crate::subgraph::Binding;

const REST: Int = Int::Known(-1);

/// As in LiteRT, the integer form leaves its activation to the output's range.
pub(crate) fn svdf(node: &Node) -> Result<()> {
    let options: SvdfOptionsRef = node.options()?;
    let (x, weights, by_age) = (node.input_like_output(0)?, node.input(1)?, node.input(2)?);
    ensure!(options.rank()? > 0, "expected a positive rank, found {}", options.rank()?);
    let (rows, rank, memory) =
        (node.length(x, 0)?, Int::Known(options.rank()?.into()), node.length(by_age, 1)?);
    let (units, conv) =
        (node.calculate(node.length(by_age, 0)?, BinaryKind::Div, rank)?, Op::Conv(Conv::default()));
    let (state, is_float) =
        (node.subgraph.private_state(node.input_index(4)?)?, node.element(x).dtype == DType::F32);

    let newest = if is_float {
        Weights::of(node, weights)?.multiply(node, x, None, options.asymmetric_inputs()?)?
    } else {
        node.apply_as(
            conv.clone(),
            &[node.unsqueeze(x, &[1])?, node.unsqueeze(weights, &[1])?],
            node.element(state),
        )?
    };
    let newest = node.transpose(node.reshape(newest, &[rows, units, rank])?, &[0, 2, 1])?;
    let older = node.slice(node.reshape(node.snapshot(state)?, &[rows, REST, units])?, 1, rank, FAR)?;
    let history = node.apply(Op::Concat(1), &[older, newest])?;
    node.assign(state, history)?;
    // Whatever reads the file's tensor later gets the file's order.
    let as_filed = node.transpose(node.reshape(history, &[rows, memory, rank, units])?, &[0, 3, 2, 1])?;
    node.subgraph.adopt(node.input_index(4)?, Binding::Object(node.reshape_like(as_filed, state)?))?;

    node.refuse_per_channel(by_age)?;
    let by_age = node.reshape(if is_float { node.real(by_age)? } else { by_age }, &[units, rank, memory])?;
    let filter = node.reshape(node.transpose(by_age, &[0, 2, 1])?, &[units, REST, 1.into()])?;
    let bias = match node.optional_input(3)? {
        Some(bias) => bias,
        None => node.apply(
            Op::Broadcast,
            &[node.zero(if is_float { DType::F32 } else { DType::I32 }.into())?, node.vector(&[units])?],
        )?,
    };
    let y = node.squeeze(node.apply_as(conv, &[history, filter, bias], node.output_element()?)?, &[1])?;
    node.give(0, if is_float { activate(node, options.activation()?, y)? } else { y })
}
