//! How an operation is restated for channels-last storage.

use nncc_core::op::{Conv, ConvTranspose, FeatureLayout, Pool, ReduceKind, Resize, Softmax};
use nncc_core::{Op, Operand, Result, Shape, Tensor, View};

use super::{Layout, Site};
use crate::OperationId;

/// Where an operation runs, and in what form.
pub(super) struct Choice {
    pub(super) id: OperationId,
    /// Of its outputs.
    pub(super) site: Site,
    pub(super) form: Form,
}

/// An operation in terms of stored tensors.
pub(super) struct Form {
    pub(super) kind: FormKind,
    pub(super) op: Op,
    pub(super) inputs: Vec<Input>,
    pub(super) output: Layout,
}

/// Which rule has made a form.
#[derive(Clone, Copy)]
pub(super) enum FormKind {
    Plain,
    ChannelsLast,
    Relabelled,
    /// [`carrying_layout`](super::views::carrying_layout)
    Carrying,
}

pub(super) enum Input {
    /// The original input, in this layout.
    Stored(Layout),
    /// A new value for a parameter that names axes.
    Replaced(Tensor),
}

impl Form {
    pub(super) fn plain(op: &Op, inputs: usize) -> Self {
        let inputs = (0..inputs).map(|_| Input::Stored(Layout::Plain)).collect();
        Self {
            kind: FormKind::Plain,
            op: op.clone(),
            inputs,
            output: Layout::Plain,
        }
    }

    /// A transposition to or from the order of channels last, as the same bytes in another layout.
    /// The input's layout is `lying`.
    pub(super) fn relabelled(
        op: &Op,
        inputs: &[Operand<'_>],
        output: &Shape,
        lying: Layout,
    ) -> Result<Option<Self>> {
        let Some(view) = op.view(inputs)?.filter(|_| output.rank() > 2) else {
            return Ok(None);
        };
        let x = &inputs[0].ty.shape;
        let (into, idle) = match lying {
            Layout::Plain => {
                let last = Layout::ChannelsLast(output.rank());
                (last, last.view(output, Layout::Plain)?)
            }
            last => (Layout::Plain, Layout::Plain.view(x, last)?),
        };
        if x.count() != output.count() || view.simplified() != idle.simplified() {
            return Ok(None);
        }
        let stored = Shape::new(Layout::Plain.view(output, into)?.dims)?;
        Ok(Some(Self {
            kind: FormKind::Relabelled,
            op: Op::View(View::dense(&stored)),
            inputs: vec![Input::Stored(lying)],
            output: into,
        }))
    }

    /// The operation with its feature maps stored channels last, if it can be stated so.
    pub(super) fn channels_last(
        op: &Op,
        inputs: &[Operand<'_>],
        output: &Shape,
    ) -> Result<Option<Self>> {
        let rank = inputs
            .first()
            .map_or(0, |x| x.ty.shape.rank())
            .max(output.rank());
        if rank < 3 || inputs.is_empty() {
            return Ok(None);
        }
        let x = &inputs[0].ty.shape;
        let last = Layout::ChannelsLast(rank);
        let moved = |axis: i64| x.axis(axis).map(|axis| last.position(axis) as i64);
        let mut form = Self {
            kind: FormKind::ChannelsLast,
            output: last,
            ..Self::plain(op, inputs.len())
        };
        let mut features = 1;
        match &mut form.op {
            Op::Conv(Conv { layout, .. })
            | Op::ConvTranspose(ConvTranspose {
                conv: Conv { layout, .. },
                ..
            })
            | Op::Pool(Pool { layout, .. }) => match layout {
                FeatureLayout::ChannelsFirst => *layout = FeatureLayout::ChannelsLast,
                FeatureLayout::ChannelsLast => return Ok(None),
            },
            Op::Unary(_) | Op::Binary(_) | Op::Select | Op::Cast | Op::Requantize(_) => {
                features = inputs.len()
            }
            Op::Concat(axis) => (*axis, features) = (moved(*axis)?, inputs.len()),
            Op::Softmax(Softmax { axis, .. }) | Op::Affine(axis) => *axis = moved(*axis)?,
            Op::Normalize(normalize) if inputs.len() == 1 && x.axis(normalize.axes[0])? >= 2 => {
                normalize.axes = [moved(normalize.axes[0])?, moved(normalize.axes[1])?];
            }
            Op::Resize(Resize { axes, .. }) => {
                if axes.is_empty() {
                    axes.extend(0..rank as i64);
                }
                *axes = axes
                    .iter()
                    .map(|&axis| moved(axis))
                    .collect::<Result<_>>()?
            }
            Op::Pad(_) => {
                let Some(amounts) = inputs[1].value.map(Tensor::integers).transpose()? else {
                    return Ok(None);
                };
                let pairs = last
                    .order(rank)
                    .into_iter()
                    .flat_map(|axis| [amounts[2 * axis], amounts[2 * axis + 1]]);
                form.inputs[1] = Input::Replaced(Tensor::vector(&pairs.collect::<Vec<_>>())?);
            }
            Op::Reduce(reduce) if inputs.len() == 2 => {
                let mask = reduce.mask(inputs)?;
                // A position among several axes depends on their order.
                if matches!(reduce.kind, ReduceKind::ArgMax | ReduceKind::ArgMin)
                    && mask[1]
                    && mask[2..].contains(&true)
                {
                    return Ok(None);
                }
                if !reduce.keep_dims {
                    // The axes that stay are in their plain order only if the channel has nothing
                    // to pass.
                    if !mask[1] && mask[2..].contains(&false) {
                        return Ok(None);
                    }
                    form.output = Layout::Plain;
                }
                let axes = (0..rank)
                    .filter(|&axis| mask[axis])
                    .map(|axis| last.position(axis) as i64);
                form.inputs[1] = Input::Replaced(Tensor::vector(&axes.collect::<Vec<_>>())?);
            }
            _ => return Ok(None),
        }
        form.inputs[..features].fill_with(|| Input::Stored(last));
        Ok(Some(form))
    }
}
