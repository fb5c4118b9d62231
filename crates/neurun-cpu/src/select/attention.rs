//! Attention, with the rotary embedding and the update of a cache that go before it.

use neurun_core::Work;
use neurun_kernels::{
    AttentionOperands, AttentionShape, Matrices, PromptAttention, Rotary, RotaryOperands, Splice,
    SpliceOperands, TokenAttention,
};
use nncc_core::op::{Attention, BinaryKind, MatMul, Softmax};
use nncc_core::{DType, Op, Shape};

use super::movement::COPY_BYTES_PER_CYCLE;
use super::tensor::no_kernel;
use super::{HostTensor, Result, Selector, Viewed};

impl Selector<'_> {
    pub(super) fn attention(
        &mut self,
        attention: Attention,
        inputs: &[HostTensor],
        y: &HostTensor,
    ) -> Result {
        let operands: Vec<_> = inputs.iter().chain([y]).collect();
        if operands.iter().any(|x| x.dtype() != DType::F32) {
            return no_kernel(&operands);
        }
        let shapes: Vec<_> = inputs.iter().map(HostTensor::shape).collect();
        if !Self::has_attention_kernel(&shapes, y.shape(), attention) {
            return self.attention_in_parts(attention, inputs, y);
        }
        let inputs: Vec<_> = inputs.iter().cloned().map(Viewed::from).collect();
        self.viewed_attention(attention, &inputs, &y.clone().into())
    }

    /// Whether the operands are matrices, and the bias adds no queries or keys by broadcasting.
    pub(crate) fn has_attention_kernel(inputs: &[&Shape], y: &Shape, attention: Attention) -> bool {
        let [Some(&[queries, _]), Some(k), Some(&[keys, _])] =
            [0, 1, 2].map(|n| inputs[n].last_chunk())
        else {
            return false;
        };
        inputs.iter().all(|x| x.count() > 0)
            && k[usize::from(!attention.transpose_k)] == keys
            && y[y.rank() - 2] == queries
    }

    /// For f32 in shapes that it [has a kernel for](Self::has_attention_kernel). The result must
    /// have [matrices](Viewed::matrices).
    pub(crate) fn viewed_attention(
        &mut self,
        attention: Attention,
        inputs: &[Viewed],
        y: &Viewed,
    ) -> Result {
        let (heads, &[queries, value_width]) =
            y.shape.split_last_chunk().ok_or("expected matrices")?;
        let for_each_head = |matrix: &[usize]| Shape::new([heads, matrix].concat());
        let matrix = |n: usize| &inputs[n].shape[inputs[n].shape.rank() - 2..];
        let width = matrix(0)[1];
        let keys = matrix(2)[0];
        let (q, q_matrices) = self.matrices(&inputs[0], &for_each_head(matrix(0))?, false)?;
        let (k, k_matrices) = self.matrices(
            &inputs[1],
            &for_each_head(matrix(1))?,
            !attention.transpose_k,
        )?;
        let (v, v_matrices) = self.matrices(&inputs[2], &for_each_head(matrix(2))?, false)?;
        let (bias, bias_matrices) = match inputs.get(4) {
            Some(bias) => {
                let rows = bias.shape.last_chunk().map_or(1, |&[rows, _]| rows);
                self.matrices(bias, &for_each_head(&[rows, keys])?, false)?
            }
            None => (HostTensor::absent().clone(), Matrices::default()),
        };
        let factor = inputs[3]
            .tensor
            .constant
            .as_ref()
            .ok_or("the factor must be a constant")?;
        let shape = AttentionShape {
            heads: heads.iter().product(),
            queries,
            keys,
            width,
            value_width,
            q: q_matrices,
            k: k_matrices,
            v: v_matrices,
            bias: bias_matrices,
            y: y.matrices(false).ok_or("the result's rows are not whole")?,
            scale: factor.values::<f32>()?[0],
            nan_as_zero: attention.nan_as_zero,
        };
        let operands = AttentionOperands {
            q: &q,
            k: &k,
            v: &v,
            bias: &bias,
            y: &y.tensor,
        };

        let macs = (shape.heads * queries)
            .saturating_mul(keys)
            .saturating_mul(width + value_width);
        // A vector of queries costs about as much as half as many single ones.
        let saves_memory = self.is_frugal() || self.target().is_microcontroller();
        let call = if queries > self.target().lanes() / 2 && !saves_memory {
            let blocks = queries.div_ceil(self.target().tile_vectors() * self.target().lanes());
            let tasks = self.vector_tasks(macs, 1).min(shape.heads * blocks);
            self.push(PromptAttention { shape, tasks }, operands)?
        } else {
            let tasks = self.vector_tasks(macs, 2).min(shape.heads * queries);
            self.push(TokenAttention { shape, tasks }, operands)?
        };
        call.does(Work {
            macs: macs as u64,
            integer: false,
        });
        Ok(())
    }

    /// By its definition.
    fn attention_in_parts(
        &mut self,
        attention: Attention,
        inputs: &[HostTensor],
        y: &HostTensor,
    ) -> Result {
        let mut scores = self.apply(&Op::MatMul(attention.scoring()), &inputs[..2], DType::F32)?;
        for (term, kind) in inputs[3..].iter().zip([BinaryKind::Mul, BinaryKind::Add]) {
            scores = self.apply(
                &Op::Binary(kind.into()),
                &[scores, term.clone()],
                DType::F32,
            )?;
        }
        let softmax = Op::Softmax(Softmax {
            axis: -1,
            beta: 1.0,
            log: false,
        });
        let mut weights = self.apply(&softmax, &[scores], DType::F32)?;
        if attention.nan_as_zero {
            let twice = [weights.clone(), weights.clone()];
            let is_nan = self.apply(
                &Op::Binary(BinaryKind::NotEqual.into()),
                &twice,
                DType::Bool,
            )?;
            let zero = HostTensor::number(DType::F32, 0.0)?;
            weights = self.apply(&Op::Select, &[is_nan, zero, weights], DType::F32)?;
        }
        let mixing = Op::MatMul(MatMul::default());
        self.select(
            &mixing,
            &[weights, inputs[2].clone()],
            std::slice::from_ref(y),
        )
    }

    /// The operands are those of [`RotaryOperands`], and f32.
    pub(crate) fn rotary(&mut self, inputs: &[Viewed; 5], y: &HostTensor) -> Result {
        let (heads, &[rows, width]) = y.shape().split_last_chunk().ok_or("expected matrices")?;
        let half = Shape::new([heads, &[rows, width / 2]].concat())?;
        let x = self.matrices(&inputs[0], y.shape(), false)?;
        let first = self.matrices(&inputs[1], &half, false)?;
        let second = self.matrices(&inputs[2], &half, false)?;
        let cosines = self.matrices(&inputs[3], y.shape(), false)?;
        let sines = self.matrices(&inputs[4], y.shape(), false)?;
        let heads = heads.iter().product();
        let kernel = Rotary {
            heads,
            rows,
            half: width / 2,
            x: x.1,
            first: first.1,
            second: second.1,
            cosines: cosines.1,
            sines: sines.1,
            tasks: self.vector_tasks(y.count(), 3).min(heads),
        };
        let operands = RotaryOperands {
            x: &x.0,
            first: &first.0,
            second: &second.0,
            cosines: &cosines.0,
            sines: &sines.0,
            y,
        };
        self.push(kernel, operands).map(drop)
    }

    pub(super) fn splice(&mut self, axis: i64, inputs: &[HostTensor], y: &HostTensor) -> Result {
        let [old, new, starts] = [0, 1, 2].map(|n| &inputs[n]);
        let is_plain = |x: &HostTensor| x.ty.element() == y.dtype().into();
        if ![old, new, y].into_iter().all(is_plain) || starts.dtype() != DType::I64 {
            return no_kernel(&[old, new, starts, y]);
        }
        let axis = y.shape().axis(axis)?;
        let [matrices, rows, width] = y.shape().around(axis);
        let kernel = Splice {
            items: starts.count(),
            matrices: matrices / starts.count(),
            old_rows: old.shape()[axis],
            new_rows: new.shape()[axis],
            rows,
            width,
            element_bytes: y.dtype().size(),
            tasks: self
                .tasks(y.ty.bytes() / COPY_BYTES_PER_CYCLE)
                .min(matrices),
        };
        self.push(
            kernel,
            SpliceOperands {
                old,
                new,
                starts,
                y,
            },
        )
        .map(drop)
    }
}
