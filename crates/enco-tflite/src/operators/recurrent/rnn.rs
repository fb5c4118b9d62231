//! The plain recurrent layer: `state = activation(weights * x + bias + recurrent * state)`.

use nncc_core::op::BinaryKind;

use super::activate;
use super::sequence::Steps;
use crate::error::Result;
use crate::node::Node;
use crate::operators::hybrid::Weights;
use crate::options::{RnnOptions, SequenceRnnOptions};

pub(crate) fn rnn(node: &Node) -> Result<()> {
    let options: RnnOptions = node.options()?;
    layer(node, Steps::Single, options.activation()?, options.asymmetric_inputs()?)
}

pub(crate) fn sequence_rnn(node: &Node) -> Result<()> {
    let options: SequenceRnnOptions = node.options()?;
    let steps = Steps::Along { time_major: options.time_major()?, backwards: false };
    layer(node, steps, options.activation()?, options.asymmetric_inputs()?)
}

fn layer(node: &Node, steps: Steps, activation: i8, asymmetric: bool) -> Result<()> {
    let (weights, recurrent) = (Weights::of(node, node.input(1)?)?, Weights::of(node, node.input(2)?)?);
    let x = weights.multiply(node, node.input_like_output(0)?, Some(node.input(3)?), asymmetric)?;
    let y = steps.run(node, x, [node.input(4)?], |x, [state], capture| {
        let sums = recurrent.map(capture)?.multiply(node, state, None, asymmetric)?;
        Ok([activate(node, activation, node.binary(sums, BinaryKind::Add, x)?)?])
    })?;
    node.give(0, y)
}
