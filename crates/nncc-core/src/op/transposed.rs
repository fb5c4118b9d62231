//! Transposed convolution.

use serde::{Deserialize, Serialize};

use super::{Conv, Operands, Padding, WindowAxis};
use crate::error::ensure;
use crate::{MAX_ELEMENTS, Result, Shape};

/// Each input adds its products with the filter to a window of the output. Padding crops the
/// output.
///
/// The filter is as for [`Conv`]: `[output channels, spatial..., input channels of a group]`.
/// `sizes`, if given, has the output's spatial lengths; "same" padding then crops evenly to those.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ConvTranspose {
    /// The window over the output, and all else that a convolution has.
    pub conv: Conv,
    /// Further positions at the end of each spatial axis of the output. An empty list means none.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub extra: Vec<usize>,
}

impl ConvTranspose {
    /// Each spatial axis, given the output's lengths if they are stated. `before` is what is
    /// cropped.
    pub fn axes(
        &self,
        x: &Shape,
        filter: &Shape,
        sizes: Option<&[usize]>,
    ) -> Result<Vec<WindowAxis>> {
        let spatial = self.conv.layout.spatial(x)?;
        let window = &self.conv.window;
        let fits = |len: usize| len == 0 || len == spatial.len();
        let pairs = if let Padding::Explicit(pairs) = &window.padding {
            pairs.len()
        } else {
            spatial.len()
        };
        ensure!(
            filter.rank() == x.rank()
                && [
                    window.strides.len(),
                    window.dilations.len(),
                    self.extra.len()
                ]
                .into_iter()
                .all(fits)
                && [pairs, sizes.map_or(pairs, <[usize]>::len)] == [spatial.len(); 2],
            "the filter {filter} or its window does not have the spatial axes of {x}"
        );
        let axis = |n: usize| {
            let [stride, dilation] =
                [&window.strides, &window.dilations].map(|list| list.get(n).copied().unwrap_or(1));
            let input = spatial[n];
            let kernel = filter[n + 1];
            let extra = self.extra.get(n).copied().unwrap_or(0);
            let span = kernel
                .saturating_sub(1)
                .saturating_mul(dilation)
                .saturating_add(1);
            let sane = [input, kernel, stride, dilation, span]
                .iter()
                .all(|value| (1..=MAX_ELEMENTS).contains(value));
            ensure!(
                sane && extra <= MAX_ELEMENTS,
                "a kernel of {kernel} with stride {stride} and dilation {dilation} is out of range"
            );
            let full = (input - 1)
                .saturating_mul(stride)
                .saturating_add(span + extra);
            let stated = sizes.map(|sizes| sizes[n]);
            let same = stated.unwrap_or(input.saturating_mul(stride));
            let (before, output) = match &window.padding {
                Padding::Valid => (0, stated.unwrap_or(full)),
                Padding::SameUpper => (full.saturating_sub(same) / 2, same),
                Padding::SameLower => (full.saturating_sub(same).div_ceil(2), same),
                Padding::Explicit(pairs) => {
                    let [before, after] = pairs[n];
                    (
                        before,
                        stated.unwrap_or(full.saturating_sub(before).saturating_sub(after)),
                    )
                }
            };
            ensure!(
                before < full.min(MAX_ELEMENTS),
                "a padding of {before} leaves nothing of {full} positions"
            );
            Ok(WindowAxis {
                input,
                output,
                kernel,
                stride,
                dilation,
                before,
                after: (full - before).saturating_sub(output),
            })
        };
        (0..spatial.len()).map(axis).collect()
    }

    pub(super) fn infer(&self, inputs: Operands<'_>) -> Result<Shape> {
        let sizes = inputs
            .optional_integers(3)?
            .map(|sizes| Shape::from_signed(&sizes))
            .transpose()?;
        self.conv.output(
            inputs,
            &self.axes(inputs.shape(0), inputs.shape(1), sizes.as_deref())?,
        )
    }
}
