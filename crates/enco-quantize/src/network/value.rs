//! What an operand is for one sample.

use std::ops::Range;

use enco::{Input, Output, Tensor};
use nncc_core::op::FeatureLayout;

use crate::Result;

#[derive(Clone)]
pub(crate) enum Value {
    Floats { dims: Vec<usize>, values: Vec<f32> },
    Other(Tensor),
}

impl From<&Tensor> for Value {
    fn from(tensor: &Tensor) -> Self {
        match tensor.values() {
            Ok(values) => Self::Floats {
                dims: tensor.shape().to_vec(),
                values: values.to_vec(),
            },
            Err(_) => Self::Other(tensor.clone()),
        }
    }
}

impl Value {
    pub(crate) fn of(output: &Output) -> Result<Self> {
        Ok(match output.ty().dtype {
            enco::DType::F32 => Self::Floats {
                dims: output.shape().to_vec(),
                values: output.values()?.to_vec(),
            },
            _ => Self::Other(output.to_tensor()?),
        })
    }

    pub(crate) fn input(&self) -> Input<'_> {
        match self {
            Self::Floats { dims, values } => Input::new(dims, values),
            Self::Other(tensor) => tensor.into(),
        }
    }

    pub(crate) fn dims(&self) -> &[usize] {
        match self {
            Self::Floats { dims, .. } => dims,
            Self::Other(tensor) => tensor.shape(),
        }
    }

    pub(crate) fn bytes(&self) -> usize {
        self.input().bytes().len()
    }

    /// None if it has another type.
    pub(crate) fn floats(&self) -> &[f32] {
        match self {
            Self::Floats { values, .. } => values,
            Self::Other(_) => &[],
        }
    }

    /// Shows `visit` each float with its channel.
    #[inline]
    pub(crate) fn for_each(&self, channels: Channels, mut visit: impl FnMut(usize, f32)) {
        let values = self.floats();
        channels.for_runs(self.dims(), values.len(), |run, channel| match channel {
            Some(channel) => values[run].iter().for_each(|&x| visit(channel, x)),
            None => values[run]
                .iter()
                .enumerate()
                .for_each(|(channel, &x)| visit(channel, x)),
        });
    }

    /// A function of each float and of its channel's item in `parameters`.
    #[inline]
    pub(crate) fn map<P: Copy>(
        &self,
        channels: Channels,
        parameters: &[P],
        mut function: impl FnMut(f32, P) -> f32,
    ) -> Self {
        let Self::Floats { dims, values: old } = self else {
            return self.clone();
        };
        let mut values = Vec::with_capacity(old.len());
        channels.for_runs(dims, old.len(), |run, channel| match channel {
            Some(channel) => {
                let parameter = parameters[channel];
                values.extend(old[run].iter().map(|&x| function(x, parameter)));
            }
            None => values.extend(
                old[run]
                    .iter()
                    .zip(parameters)
                    .map(|(&x, &parameter)| function(x, parameter)),
            ),
        });
        Self::Floats {
            dims: dims.clone(),
            values,
        }
    }
}

/// The axis along which a layer tells an operand's elements apart. Where none does, there is one
/// channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Channels {
    pub(crate) count: usize,
    pub(crate) layout: FeatureLayout,
}

impl Default for Channels {
    fn default() -> Self {
        Self {
            count: 1,
            layout: FeatureLayout::ChannelsLast,
        }
    }
}

impl Channels {
    pub(crate) fn of(dims: &[usize], layout: FeatureLayout) -> Self {
        match (dims.len(), layout) {
            (0, _) | (1, FeatureLayout::ChannelsFirst) => Self::default(),
            (rank, _) => Self {
                count: dims[layout.channel_axis(rank)].max(1),
                layout,
            },
        }
    }

    /// Cuts `len` elements into runs that each have one channel, or else all in turn. If this
    /// sample has another number of channels, all elements count as the first's.
    #[inline]
    fn for_runs(
        self,
        dims: &[usize],
        len: usize,
        mut visit: impl FnMut(Range<usize>, Option<usize>),
    ) {
        if self.count == 1 || len == 0 || Self::of(dims, self.layout) != self {
            return visit(0..len, Some(0));
        }
        let plane: usize = dims[self.layout.channel_axis(dims.len()) + 1..]
            .iter()
            .product();
        let run = if plane == 1 { self.count } else { plane };
        for n in 0..len / run {
            visit(
                n * run..(n + 1) * run,
                (plane > 1).then_some(n % self.count),
            );
        }
    }
}
