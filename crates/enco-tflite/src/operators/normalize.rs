//! Normalisations.

use nncc_compose::operators::{self, LocalResponse};
use nncc_compose::{ensure, unsupported};
use nncc_core::op::{FeatureLayout, Normalize};
use nncc_core::{Dim, Op};

use crate::error::Result;
use crate::importer::Expr;
use crate::operator::Operator;
use crate::options::{self, NO_ACTIVATION};
use crate::schema::{
    ActivationOptionsRef, InstanceNormOptionsRef, LocalResponseOptionsRef, RmsNormOptionsRef,
};

pub(super) fn l2_normalize(operator: &Operator<'_>) -> Result<()> {
    let mut x = operator.input_like_output(0)?;
    let output = operator.output_element()?;
    let activation = operator.options::<ActivationOptionsRef>()?.activation()?;
    let mut depth = None;
    if output.quant.is_some() {
        let (Some(Dim::Fixed(declared)), NO_ACTIVATION) = (operator.dims(0)?.pop(), activation)
        else {
            unsupported!("quantised rows of an open length, or with an activation,")
        };
        // The one part is all of `x`, and exists only if the declared depth is right.
        x = x.apply(
            Op::Part {
                axis: -1,
                index: 0,
                count: 1,
            },
            &[operator.composer.list([declared as i64])],
        );
        depth = Some(declared);
    }
    operator.give(
        0,
        operators::l2_normalize(x, depth, output).activated(options::activation(activation)?),
    )
}

pub(super) fn local_response(operator: &Operator<'_>) -> Result<()> {
    let options: LocalResponseOptionsRef = operator.options()?;
    let radius = options.radius()?;
    ensure!(radius >= 0, "the radius {radius} is negative");
    let response = LocalResponse::within_radius(
        radius as usize,
        options.alpha()?,
        options.beta()?,
        options.bias()?,
    );
    operator.give(
        0,
        response.across_channels(
            operator.input_like_output(0)?.real(),
            FeatureLayout::ChannelsLast,
        ),
    )
}

/// Circle's, on `[images, height, width, channels]` or on `[images, channels, length]`.
pub(super) fn instance_norm(operator: &Operator<'_>) -> Result<()> {
    let options: InstanceNormOptionsRef = operator.options()?;
    let (axes, by_channel): (_, &[i64]) = match operator.rank(0)? {
        3 => ([2, -1], &[-1, 1]),
        4 => ([1, 2], &[-1]),
        rank => unsupported!("instance norms of rank {rank}"),
    };
    let factors =
        [operator.input(1)?, operator.input(2)?].map(|factor| factor.real().reshape(by_channel));
    let op = Op::Normalize(Normalize {
        axes,
        epsilon: options.epsilon()?,
        rms: false,
    });
    let y = operator.input(0)?.real().apply(op, &factors);
    finish_real(
        operator,
        y.activated(options::activation(options.activation()?)?),
    )
}

/// Circle's, over the last axis.
pub(super) fn rms_norm(operator: &Operator<'_>) -> Result<()> {
    let epsilon = operator.options::<RmsNormOptionsRef>()?.epsilon()?;
    finish_real(
        operator,
        operator
            .input(0)?
            .real()
            .normalize(-1, epsilon, true, &[operator.input(1)?.real()]),
    )
}

fn finish_real(operator: &Operator<'_>, y: Expr<'_>) -> Result<()> {
    let output = operator.output_element()?;
    operator.give(
        0,
        if output.quant.is_some() {
            y.requantized(output)
        } else {
            y
        },
    )
}
