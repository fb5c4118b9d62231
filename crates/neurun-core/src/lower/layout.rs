//! The orders in which tensors lie in memory.

use std::ops::Range;

use nncc_core::{Result, Shape, Tensor, TensorType, View};

/// The order in which a tensor's axes lie in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Layout {
    /// As its shape lists them.
    Plain,
    /// With axis 1 moved to the end, after the shape has been extended with leading ones to this
    /// rank.
    ChannelsLast(usize),
    /// The same where a view has split the channels over the axes `first..end`, which all move.
    #[allow(missing_docs)]
    SplitChannelsLast {
        first: usize,
        end: usize,
        rank: usize,
    },
}

impl Layout {
    /// The axes of the extended shape that move to the end.
    fn channel_axes(self) -> Range<usize> {
        match self {
            Self::Plain => 0..0,
            Self::ChannelsLast(_) => 1..2,
            Self::SplitChannelsLast { first, end, .. } => first..end,
        }
    }

    /// The rank of the extended shape, for a tensor of this one.
    fn extended_rank(self, rank: usize) -> usize {
        match self {
            Self::Plain => rank,
            Self::ChannelsLast(rank) | Self::SplitChannelsLast { rank, .. } => rank,
        }
    }

    /// For each stored axis, the axis of the extended shape.
    pub(super) fn order(self, rank: usize) -> Vec<usize> {
        let channels = self.channel_axes();
        (0..channels.start)
            .chain(channels.end..self.extended_rank(rank))
            .chain(channels)
            .collect()
    }

    /// Where `axis` of the extended shape is stored.
    pub(super) fn position(self, axis: usize) -> usize {
        let channels = self.channel_axes();
        if channels.contains(&axis) {
            self.extended_rank(0) - (channels.end - axis)
        } else if axis >= channels.end {
            axis - channels.len()
        } else {
            axis
        }
    }

    fn extension(self, rank: usize) -> usize {
        self.extended_rank(rank) - rank
    }

    /// The numbers of items, of channels and of pixels in a tensor that lies with its channels
    /// last.
    pub(super) fn counts(self, shape: &Shape) -> [usize; 3] {
        let dims = [vec![1; self.extension(shape.rank())], shape.to_vec()].concat();
        let channels = self.channel_axes();
        [
            0..channels.start,
            channels.clone(),
            channels.end..dims.len(),
        ]
        .map(|axes| dims[axes].iter().product())
    }

    /// The shape of a tensor as it lies in this layout.
    pub(super) fn stored_shape(self, shape: &Shape) -> Result<Shape> {
        match (self, self.extension(shape.rank())) {
            (Self::Plain, _) => Ok(shape.clone()),
            (_, 0) => shape.permuted(self.order(shape.rank())),
            _ => Shape::new(Self::Plain.view(shape, self)?.dims),
        }
    }

    /// A constant as it lies in this layout.
    pub(super) fn stored_value(self, value: &Tensor) -> Result<Tensor> {
        if self == Self::Plain {
            return Ok(value.clone());
        }
        let view = Self::Plain.view(value.shape(), self)?;
        let ty = self.stored(value.ty())?;
        if view.is_whole(value.shape().count()) {
            value.with_type(ty)
        } else {
            value.picked(&view, ty)
        }
    }

    /// The type of a tensor as it lies in this layout.
    pub(super) fn stored(self, ty: &TensorType) -> Result<TensorType> {
        if self == Self::Plain {
            return Ok(ty.clone());
        }
        let shape = self.stored_shape(&ty.shape)?;
        let moved = |axis: usize| self.position(axis + self.extension(ty.shape.rank()));
        let quant = ty
            .quant
            .as_ref()
            .map(|quant| quant.along(quant.axis().map_or(0, moved)));
        Ok(TensorType {
            dtype: ty.dtype,
            quant,
            shape,
        })
    }

    /// The view that reads a tensor of `shape`, stored in this layout, in the order of layout `to`.
    pub(super) fn view(self, shape: &Shape, to: Self) -> Result<View> {
        let rank = shape.rank();
        let extended = |layout: Self| [vec![1; layout.extension(rank)], shape.to_vec()].concat();
        let source = extended(self);
        let strides = Shape::new(
            self.order(rank)
                .iter()
                .map(|&axis| source[axis])
                .collect::<Vec<_>>(),
        )?
        .strides();
        let own = (0..rank).map(|axis| strides[self.position(axis + self.extension(rank))]);
        let strides = std::iter::repeat_n(0, to.extension(rank))
            .chain(own)
            .collect();
        Ok(View {
            offset: 0,
            dims: extended(to),
            strides,
        }
        .permuted(&to.order(rank)))
    }
}
