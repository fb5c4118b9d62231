//! A plain convolution.

use bytemuck::{cast_slice, cast_slice_mut};
use neurun_core::{Cause, Clause, Contract, Kernel};
use nncc_core::op::{self, Clamp, FeatureLayout, WindowAxis};
use nncc_core::{DType, Operand};

pub struct Conv {
    contract: Contract,
    rows: WindowAxis,
    columns: WindowAxis,
    depth: usize,
    channels: usize,
    /// The passes fuse activations into a convolution, so a backend must apply this or decline.
    clamp: Clamp,
}

impl Conv {
    /// ONNX has its channels first. When that is declined, lowering offers the operation with them
    /// last.
    pub fn new(conv: &op::Conv, inputs: &[Operand<'_>]) -> Result<Self, Cause> {
        let x = &inputs[0].ty.shape;
        let filter = &inputs[1].ty.shape;
        if conv
            .clamp
            .min
            .partial_cmp(&conv.clamp.max)
            .is_none_or(|order| order.is_gt())
        {
            return Err("the bounds of its clamp are out of order".into());
        }
        match (conv.layout, &conv.axes(x, filter)?[..]) {
            (FeatureLayout::ChannelsLast, &[rows, columns]) if x[3] == filter[3] => {
                let reads = ["x", "filter", "bias"]
                    .into_iter()
                    .zip(inputs)
                    .map(|(name, input)| Clause::tensor(name, input.ty));
                let y = Clause::elements(
                    "y",
                    DType::F32,
                    x[0] * rows.output * columns.output * filter[0],
                );
                let contract = Contract::new(reads.collect::<Vec<_>>(), [y]);
                Ok(Self {
                    contract,
                    rows,
                    columns,
                    depth: x[3],
                    channels: filter[0],
                    clamp: conv.clamp,
                })
            }
            _ => Err("it takes two spatial axes and one group, with the channels last".into()),
        }
    }

    fn sum(&self, x: &[f32], filter: &[f32], pixel: usize, channel: usize) -> f32 {
        let Self {
            rows,
            columns,
            depth,
            ..
        } = *self;
        let line = pixel / columns.output;
        let column = pixel % columns.output;
        let image = line / rows.output;
        let row = line % rows.output;
        let mut sum = 0.0;
        for (i, row) in taps(rows, row) {
            for (j, column) in taps(columns, column) {
                let x =
                    &x[((image * rows.input + row) * columns.input + column) * depth..][..depth];
                let weights = &filter[((channel * rows.kernel + i) * columns.kernel + j) * depth..];
                sum += x
                    .iter()
                    .zip(weights)
                    .map(|(x, weight)| x * weight)
                    .sum::<f32>();
            }
        }
        sum
    }
}

/// The taps that lie inside the input for this output, each with its position there.
fn taps(axis: WindowAxis, output: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..axis.kernel).filter_map(move |tap| {
        let position = (output * axis.stride + tap * axis.dilation).checked_sub(axis.before)?;
        (position < axis.input).then_some((tap, position))
    })
}

// SAFETY: it sees its buffers only as slices, and overwrites no input.
unsafe impl Kernel for Conv {
    fn contract(&self) -> &Contract {
        &self.contract
    }

    fn name(&self) -> String {
        "accelerator conv".into()
    }

    unsafe fn run(&self, inputs: &[*const [u8]], outputs: &[*mut [u8]]) -> Result<(), Cause> {
        // SAFETY: the buffers are valid, and the output overlaps no input.
        let (x, filter, bias, y) = unsafe {
            (
                &*inputs[0],
                &*inputs[1],
                inputs.get(2).map(|&bias| &*bias),
                &mut *outputs[0],
            )
        };
        let bias: &[f32] = bias.map_or(&[], cast_slice);
        for (n, y) in cast_slice_mut::<u8, f32>(y).iter_mut().enumerate() {
            let pixel = n / self.channels;
            let channel = n % self.channels;
            let sum = self.sum(cast_slice(x), cast_slice(filter), pixel, channel);
            *y = (sum + bias.get(channel).unwrap_or(&0.0)).clamp(self.clamp.min, self.clamp.max);
        }
        Ok(())
    }
}
