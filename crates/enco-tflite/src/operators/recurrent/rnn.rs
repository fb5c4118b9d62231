//! The plain recurrent layer: `state = activation(weights * x + bias + recurrent * state)`.

use super::sequence::Steps;
use crate::error::Result;
use crate::operator::Operator;
use crate::operators::hybrid::Weights;
use crate::options;
use crate::schema::{RnnOptionsRef, SequenceRnnOptionsRef};

pub(crate) fn rnn(operator: &Operator<'_>) -> Result<()> {
    let options: RnnOptionsRef = operator.options()?;
    layer(
        operator,
        Steps::Single,
        options.activation()?,
        options.asymmetric_inputs()?,
    )
}

pub(crate) fn sequence_rnn(operator: &Operator<'_>) -> Result<()> {
    let options: SequenceRnnOptionsRef = operator.options()?;
    let steps = Steps::Along {
        time_major: options.time_major()?,
        backwards: false,
    };
    layer(
        operator,
        steps,
        options.activation()?,
        options.asymmetric_inputs()?,
    )
}

fn layer(operator: &Operator<'_>, steps: Steps, activation: i8, asymmetric: bool) -> Result<()> {
    let weights = Weights::of(operator.input(1)?)?;
    let recurrent = Weights::of(operator.input(2)?)?;
    let activation = options::activation(activation)?;
    let sums = weights.multiply(
        operator.input_like_output(0)?,
        Some(operator.input(3)?),
        asymmetric,
    );
    let y = steps.run(operator, sums, [operator.input(4)?], |sums, [state]| {
        Ok([(recurrent.multiply(state, None, asymmetric) + sums).activated(activation)])
    })?;
    operator.give(0, y)
}
