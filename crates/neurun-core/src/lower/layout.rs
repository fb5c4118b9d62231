//! Layouts, and how an operation is restated for channels-last storage.

use nncc_core::op::{Conv, ConvTranspose, FeatureLayout, Pool, ReduceKind, Resize, Softmax};
use nncc_core::{Op, Operand, Result, Shape, Tensor, TensorType, View};

/// The order in which a tensor's axes lie in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Layout {
    /// As its shape lists them.
    Plain,
    /// With axis 1 moved to the end, after the shape has been extended with leading ones to this rank.
    ChannelsLast(usize),
}

impl Layout {
    /// For each stored axis, the axis of the extended shape.
    fn order(self, rank: usize) -> Vec<usize> {
        match self {
            Self::Plain => (0..rank).collect(),
            Self::ChannelsLast(rank) => [0].into_iter().chain(2..rank).chain([1]).collect(),
        }
    }

    /// Where `axis` of the extended shape is stored.
    fn position(self, axis: usize) -> usize {
        match (self, axis) {
            (Self::Plain, _) | (_, 0) => axis,
            (Self::ChannelsLast(rank), 1) => rank - 1,
            (Self::ChannelsLast(_), _) => axis - 1,
        }
    }

    fn extension(self, rank: usize) -> usize {
        match self {
            Self::Plain => 0,
            Self::ChannelsLast(extended) => extended - rank,
        }
    }

    /// The type of a tensor as it lies in this layout.
    pub(super) fn stored(self, ty: &TensorType) -> Result<TensorType> {
        if self == Self::Plain {
            return Ok(ty.clone());
        }
        let shape = Shape::new(Self::Plain.view(&ty.shape, self)?.dims)?;
        let moved = |axis: usize| self.position(axis + self.extension(ty.shape.rank()));
        let quant = ty.quant.as_ref().map(|quant| quant.along(quant.axis().map_or(0, moved)));
        Ok(TensorType { dtype: ty.dtype, quant, shape })
    }

    /// The view that reads a tensor of `shape`, stored in this layout, in the order of layout `to`.
    pub(super) fn view(self, shape: &Shape, to: Self) -> Result<View> {
        let rank = shape.rank();
        let extended = |layout: Self| [vec![1; layout.extension(rank)], shape.to_vec()].concat();
        let source = extended(self);
        let strides =
            Shape::new(self.order(rank).iter().map(|&axis| source[axis]).collect::<Vec<_>>())?.strides();
        let own = (0..rank).map(|axis| strides[self.position(axis + self.extension(rank))]);
        let strides = std::iter::repeat_n(0, to.extension(rank)).chain(own).collect();
        Ok(View { offset: 0, dims: extended(to), strides }.permuted(&to.order(rank)))
    }
}

/// An operation in terms of stored tensors.
pub(super) struct Form {
    pub(super) op: Op,
    pub(super) inputs: Vec<Input>,
    pub(super) output: Layout,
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
        Self { op: op.clone(), inputs, output: Layout::Plain }
    }

    /// A transposition to or from the order of channels last, as the same bytes in another layout. The input's
    /// layout is `lying`.
    pub(super) fn relabelled(
        op: &Op,
        inputs: &[Operand<'_>],
        output: &Shape,
        lying: Layout,
    ) -> Result<Option<Self>> {
        let Some(view) = op.view(inputs)?.filter(|_| output.rank() > 2) else { return Ok(None) };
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
            op: Op::View(View::dense(&stored)),
            inputs: vec![Input::Stored(lying)],
            output: into,
        }))
    }

    /// The operation with its feature maps stored channels last, if it can be stated so.
    pub(super) fn channels_last(op: &Op, inputs: &[Operand<'_>], output: &Shape) -> Result<Option<Self>> {
        let rank = inputs.first().map_or(0, |x| x.ty.shape.rank()).max(output.rank());
        if rank < 3 || inputs.is_empty() {
            return Ok(None);
        }
        let (x, last) = (&inputs[0].ty.shape, Layout::ChannelsLast(rank));
        let moved = |axis: i64| x.axis(axis).map(|axis| last.position(axis) as i64);
        let mut form = Self { output: last, ..Self::plain(op, inputs.len()) };
        let mut features = 1;
        match &mut form.op {
            Op::Conv(Conv { layout, .. })
            | Op::ConvTranspose(ConvTranspose { conv: Conv { layout, .. }, .. })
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
                *axes = axes.iter().map(|&axis| moved(axis)).collect::<Result<_>>()?
            }
            Op::Pad(_) => {
                let Some(amounts) = inputs[1].value.map(Tensor::integers).transpose()? else {
                    return Ok(None);
                };
                let pairs =
                    last.order(rank).into_iter().flat_map(|axis| [amounts[2 * axis], amounts[2 * axis + 1]]);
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
                    // The axes that stay are in their plain order only if the channel has nothing to pass.
                    if !mask[1] && mask[2..].contains(&false) {
                        return Ok(None);
                    }
                    form.output = Layout::Plain;
                }
                let axes = (0..rank).filter(|&axis| mask[axis]).map(|axis| last.position(axis) as i64);
                form.inputs[1] = Input::Replaced(Tensor::vector(&axes.collect::<Vec<_>>())?);
            }
            _ => return Ok(None),
        }
        form.inputs[..features].fill_with(|| Input::Stored(last));
        Ok(Some(form))
    }
}
