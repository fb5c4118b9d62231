//! Normalisations that are not one operation.

use nncc_core::op::{FeatureLayout, Normalize, Padding, Pool, PoolKind, ReduceKind, Window};
use nncc_core::{Build, ElementType, Op, Quant};

use crate::{Expr, unsupported};

/// Rows that are shorter than this are divided by it instead.
const LEAST_NORM: f32 = 1e-6;

/// Local response normalisation: `x * (bias + alpha * mean) ^ -beta`, where the mean is of the
/// squares in a window.
#[derive(Clone, Copy, Debug)]
pub struct LocalResponse {
    /// The length of the window, which is at least 1. What lies outside the tensor counts as zeros.
    pub size: usize,
    /// The factor on the mean.
    pub alpha: f32,
    /// The exponent.
    pub beta: f32,
    /// The term that is added to the mean.
    pub bias: f32,
}

impl LocalResponse {
    /// From the form of TFLite and NNAPI, whose `alpha` is a factor on the sum within a radius.
    pub fn within_radius(radius: usize, alpha: f32, beta: f32, bias: f32) -> Self {
        let size = 2 * radius + 1;
        Self {
            size,
            alpha: alpha * size as f32,
            beta,
            bias,
        }
    }

    /// With a window over the channels.
    pub fn across_channels<B: Build>(self, x: Expr<'_, B>, layout: FeatureLayout) -> Expr<'_, B> {
        // The pool takes the channels for its one spatial axis, and the pixels for the channels
        // that fill its vectors.
        let pool = self.pool(1, FeatureLayout::ChannelsLast);
        let mean = match layout {
            FeatureLayout::ChannelsFirst => x.square().regroup([0, 0, -1]).apply(pool, &[]),
            FeatureLayout::ChannelsLast => {
                let squares = x.reshape((1, -1, x.dim(-1))).transpose([0, 2, 1]).square();
                squares.apply(pool, &[]).transpose([0, 2, 1])
            }
        };
        self.divide(x, mean.reshape(x.shape()))
    }

    /// With a square window in each channel of `[images, channels, rows, columns]`.
    pub fn within_channels<B: Build>(self, x: Expr<'_, B>) -> Expr<'_, B> {
        self.divide(
            x,
            x.square()
                .apply(self.pool(2, FeatureLayout::ChannelsFirst), &[]),
        )
    }

    fn pool(self, axes: usize, layout: FeatureLayout) -> Op {
        let padding = Padding::Explicit(vec![[(self.size - 1) / 2, self.size / 2]; axes]);
        let window = Window {
            padding,
            ..Window::default()
        };
        Op::Pool(Pool {
            kind: PoolKind::PaddedAverage,
            size: vec![self.size; axes],
            window,
            layout,
            ..Pool::default()
        })
    }

    fn divide<'c, B: Build>(self, x: Expr<'c, B>, mean: Expr<'c, B>) -> Expr<'c, B> {
        let base = mean * self.alpha + self.bias;
        // Nearly every model has this exponent, for which two roots are quicker than a power.
        if self.beta == 0.75 {
            let root = base.sqrt();
            return x / (root * root.sqrt());
        }
        x * base.pow(-self.beta)
    }
}

/// Divides each row by its Euclidean length, as TFLite and NNAPI do. Quantised rows need their
/// `depth`.
pub fn l2_normalize<B: Build>(
    x: Expr<'_, B>,
    depth: Option<usize>,
    output: ElementType,
) -> Expr<'_, B> {
    let Some((scale, zero_point)) = output.quant.as_ref().and_then(Quant::uniform) else {
        return x / x
            .square()
            .reduce(ReduceKind::Sum, [-1], true)
            .sqrt()
            .max(LEAST_NORM);
    };
    x.composer.attempt(|| {
        let Some(depth) = depth else {
            unsupported!("quantised rows of an open length")
        };
        // A row's length is its root mean square times the root of its depth, which goes into the
        // scale.
        let quant = Some(Quant::per_tensor(
            scale * (depth as f32).sqrt(),
            zero_point,
        )?);
        let by_root_mean_square = Op::Normalize(Normalize {
            axes: [-1, -1],
            epsilon: 0.0,
            rms: true,
        });
        Ok(x.apply_as(
            by_root_mean_square,
            &[],
            ElementType {
                dtype: output.dtype,
                quant,
            },
        )
        .relabel(output))
    })
}
