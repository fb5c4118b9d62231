//! Moves between space, depth and batch.

use nncc_compose::operators::{self, Blocks};
use nncc_core::op::FeatureLayout;

use super::{Call, Expr};
use crate::error::{Result, refuse};

pub(super) fn space_to_depth(call: &Call) -> Result {
    call.give(0, squares(call)?.space_to_depth(call.input(0)?))
}

pub(super) fn depth_to_space(call: &Call) -> Result {
    call.give(0, squares(call)?.depth_to_space(call.input(0)?))
}

fn squares(call: &Call) -> Result<Blocks> {
    Ok(Blocks {
        side: call.at_least(1, 1)? as i64,
        layout: call.layout(2)?,
        channel_major: false,
    })
}

pub(super) fn space_to_batch(call: &Call) -> Result {
    let block = block(call)?;
    let margins = call.paddings(2, 2)?;
    channels_last(call, 3, |x| {
        operators::space_to_batch(x.zero_padded(([0, 0], margins, [0, 0])), &block)
    })
}

pub(super) fn batch_to_space(call: &Call) -> Result {
    let block = block(call)?;
    channels_last(call, 2, |x| operators::batch_to_space(x, &block))
}

pub(super) fn channel_shuffle(call: &Call) -> Result {
    let x = call.input(0)?;
    let groups = call.at_least(1, 1)? as i64;
    call.give(
        0,
        operators::channel_shuffle(x, x.known_axis(call.integer(2)?)?, groups),
    )
}

fn block<'a>(call: &Call<'a>) -> Result<[Expr<'a>; 2]> {
    let [down @ (1..), across @ (1..)] = call.integers(1)?[..] else {
        refuse!("expected two positive block lengths")
    };
    Ok([down, across].map(|length| call.composer.list([length])))
}

/// Maps the input as NHWC, whichever layout input `n` names.
fn channels_last<'a>(call: &Call<'a>, n: usize, map: impl FnOnce(Expr<'a>) -> Expr<'a>) -> Result {
    let (x, _) = call.ranked::<4>(0)?;
    let y = match call.layout(n)? {
        FeatureLayout::ChannelsLast => map(x),
        FeatureLayout::ChannelsFirst => map(x.move_axis(1, -1)).move_axis(-1, 1),
    };
    call.give(0, y)
}
