//! Attention.

use neurun_core::Work;
use neurun_kernels::{AttentionOperands, AttentionShape, Heads, PromptAttention, TokenAttention};
use nncc_core::op::Attention;
use nncc_core::{DType, Shape, View};

use super::tensor::no_kernel;
use super::{HostTensor, Result, Selector};

impl Selector<'_> {
    pub(super) fn attention(
        &mut self,
        attention: &Attention,
        inputs: &[HostTensor],
        y: &HostTensor,
    ) -> Result {
        let operands: Vec<_> = inputs.iter().chain([y]).collect();
        if operands.iter().any(|x| x.dtype() != DType::F32) {
            return no_kernel(&operands);
        }
        if inputs.iter().any(HostTensor::is_empty) {
            decline!("an input is empty, but its output is not");
        }
        let [q, k, v] = [0, 1, 2].map(|n| &inputs[n]);
        let heads = |n: usize, x: &HostTensor| {
            let [_, heads, rows, width] =
                attention.reordered(n, x.shape()).expect("it has four axes");
            Heads {
                heads,
                rows,
                width,
                are_inner: attention.inner_heads[n],
            }
        };
        let mut shape = AttentionShape {
            batch: q.shape()[0],
            q: heads(0, q),
            k: heads(1, k),
            v: heads(2, v),
            y: heads(3, y),
            bias: [1; 3],
            scale: attention.scale,
            nan_as_zero: attention.nan_as_zero,
        };
        // A vector of queries costs about as much as half as many single ones.
        let saves_memory = self.is_frugal() || self.target().is_microcontroller();
        let is_prompt = shape.q.rows > self.target().lanes() / 2 && !saves_memory;
        let mut bias = HostTensor::absent().clone();
        if let Some(given) = inputs.get(3) {
            let mut dims = [vec![1; 4 - given.shape().rank()], given.shape().to_vec()].concat();
            dims[3] = shape.k.rows;
            shape.bias = [dims[0], dims[1], dims[2]];
            let view = View::broadcast(given.shape(), &Shape::new(dims)?)?;
            bias = self.viewed(
                given,
                if is_prompt {
                    view.permuted(&[0, 1, 3, 2])
                } else {
                    view
                },
            )?;
        }

        let macs = (q.count() + y.count()).saturating_mul(shape.k.rows);
        let all_heads = shape.batch * shape.q.heads;
        let operands = AttentionOperands {
            q,
            k,
            v,
            bias: &bias,
            y,
        };
        let call = if is_prompt {
            let blocks = shape
                .q
                .rows
                .div_ceil(self.target().tile_vectors() * self.target().lanes());
            let tasks = self.vector_tasks(macs, 1).min(all_heads * blocks);
            self.push(PromptAttention { shape, tasks }, operands)?
        } else {
            let tasks = self.vector_tasks(macs, 2).min(all_heads * shape.q.rows);
            self.push(TokenAttention { shape, tasks }, operands)?
        };
        call.does(Work {
            macs: macs as u64,
            integer: false,
        });
        Ok(())
    }
}
