//! SVDF: each filter turns an input into one number and remembers the last few. Each unit weighs
//! those of its filters by age.
//!
//! The file orders the history by unit, filter and age. Here it is by age, filter and unit, so that
//! ageing is one move and weighing is a depthwise convolution.

use nncc_compose::{END, ensure};
use nncc_core::op::Conv;
use nncc_core::{DType, Op};

use crate::error::Result;
use crate::operator::{Operator, refuse_per_channel};
use crate::operators::hybrid::Weights;
use crate::options;
use crate::schema::SvdfOptionsRef;
use crate::subgraph::Binding;

/// As in LiteRT, the integer form leaves its activation to the output's range.
pub(crate) fn svdf(operator: &Operator<'_>) -> Result<()> {
    let options: SvdfOptionsRef = operator.options()?;
    let x = operator.input_like_output(0)?;
    let weights = operator.input(1)?;
    let by_age = operator.input(2)?;
    let state_index = operator.input_index(4)?;
    let state = operator.subgraph.private_state(state_index)?;
    // The number of filters for each unit.
    let rank = i64::from(options.rank()?);
    ensure!(rank > 0, "expected a positive rank, found {rank}");
    let rows = x.dim(0);
    let units = by_age.dim(0) / rank;
    let memory = by_age.dim(1);
    let is_float = x.dtype() == DType::F32;
    let conv = Op::Conv(Conv::default());

    let newest = if is_float {
        Weights::of(weights)?.multiply(x, None, options.asymmetric_inputs()?)
    } else {
        x.unsqueeze([1])
            .apply_as(conv.clone(), &[weights.unsqueeze([1])], state.element())
    };
    let newest = newest.reshape((rows, units, rank)).transpose([0, 2, 1]);
    let older = operator
        .snapshot(state)?
        .reshape((rows, -1, units))
        .slice(1, rank, END);
    let history = older.concat(1, &[newest]);
    operator.assign(state, history)?;
    // Whatever reads the file's tensor later gets the file's order.
    let as_filed = history
        .reshape((rows, memory, rank, units))
        .transpose([0, 3, 2, 1])
        .reshape(state.shape());
    operator
        .subgraph
        .adopt(state_index, Binding::Tensor(as_filed.handle()))?;

    refuse_per_channel(by_age)?;
    let by_age = if is_float { by_age.real() } else { by_age };
    let filter = by_age
        .reshape((units, rank, memory))
        .transpose([0, 2, 1])
        .reshape((units, -1, 1));
    let zeros = || {
        operator
            .composer
            .number(if is_float { DType::F32 } else { DType::I32 }, 0.0)
            .broadcast(units)
    };
    let bias = operator.optional_input(3)?.unwrap_or_else(zeros);
    let y = history
        .apply_as(conv, &[filter, bias], operator.output_element()?)
        .squeeze([1]);
    operator.give(
        0,
        if is_float {
            y.activated(options::activation(options.activation()?)?)
        } else {
            y
        },
    )
}
