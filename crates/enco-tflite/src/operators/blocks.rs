//! Moves between space and depth or batch.

use nncc_compose::ensure;
use nncc_compose::operators::{self, Blocks};
use nncc_core::op::{FeatureLayout, PadMode};
use nncc_core::{DType, Op};

use crate::error::Result;
use crate::importer::Expr;
use crate::operator::Operator;
use crate::schema::BlockOptionsRef;

pub(super) fn space_to_depth(operator: &Operator<'_>) -> Result<()> {
    operator.give(
        0,
        squares(operator)?.space_to_depth(operator.input_as_output(0)?),
    )
}

pub(super) fn depth_to_space(operator: &Operator<'_>) -> Result<()> {
    operator.give(
        0,
        squares(operator)?.depth_to_space(operator.input_as_output(0)?),
    )
}

fn squares(operator: &Operator<'_>) -> Result<Blocks> {
    let side = operator.options::<BlockOptionsRef>()?.block_size()?.into();
    ensure!(side > 0, "expected a positive block size, found {side}");
    Ok(Blocks {
        side,
        layout: FeatureLayout::ChannelsLast,
        channel_major: false,
    })
}

pub(super) fn space_to_batch(operator: &Operator<'_>) -> Result<()> {
    let x = operator.input_as_output(0)?;
    let [blocks, margins] = blocks_and_margins(operator)?;
    let mut operands = vec![operator.composer.list(([0, 0], &margins[..], [0, 0]))];
    // TensorFlow Lite Micro pads with a stored zero, whatever that means.
    if x.dtype() == DType::I8 && operator.follows_micro() {
        operands.push(x.same_type(0).relabel(x.element()));
    }
    operator.give(
        0,
        operators::space_to_batch(x.apply(Op::Pad(PadMode::Constant), &operands), &blocks),
    )
}

pub(super) fn batch_to_space(operator: &Operator<'_>) -> Result<()> {
    let [blocks, margins] = blocks_and_margins(operator)?;
    let whole = operators::batch_to_space(operator.input_as_output(0)?, &blocks);
    let [before, after] = [0, 1].map(|side| {
        let amounts: Vec<_> = margins.iter().copied().skip(side).step_by(2).collect();
        operator.composer.list((0, &amounts[..], 0))
    });
    operator.finish(Op::Slice, &[whole, before, whole.shape() - after])
}

/// A block length for each spatial axis, and what is padded or cropped before and after each.
fn blocks_and_margins<'a>(operator: &Operator<'a>) -> Result<[Vec<Expr<'a>>; 2]> {
    let blocks = operator.integers(1)?;
    let margins = operator.integers(2)?;
    let any_below = |list: &[Expr<'_>], least| {
        list.iter()
            .filter_map(|x| x.literal_integer())
            .any(|x| x < least)
    };
    let is_sane =
        !any_below(&blocks, 1) && !any_below(&margins, 0) && margins.len() == 2 * blocks.len();
    ensure!(
        is_sane,
        "expected a positive block and two margins for each axis"
    );
    Ok([blocks, margins])
}
