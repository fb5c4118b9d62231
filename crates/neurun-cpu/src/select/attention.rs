//! Attention, with the rotary embedding and the update of a cache that go before it.

use neurun_core::Work;
use neurun_kernels::{
    AttentionOperands, AttentionShape, Matrices, PromptAttention, Rotary, RotaryOperands, Splice,
    SpliceOperands, SpliceShape, TokenAttention, TokenOperands,
};
use nncc_core::op::{Attention, BinaryKind, MatMul, Softmax};
use nncc_core::{DType, Op, Shape};

use super::movement::COPY_BYTES_PER_CYCLE;
use super::tensor::no_kernel;
use super::{HostTensor, Result, Selector, Viewed};

/// With more queries, making the splices of a cache costs little beside the attention.
const MAX_SPLICED_QUERIES: usize = 16;

/// Two splices that are not yet made, of keys and of values.
pub(crate) struct SplicedCache {
    pub(crate) shape: SpliceShape,
    pub(crate) old: [HostTensor; 2],
    pub(crate) new: [HostTensor; 2],
    pub(crate) starts: HostTensor,
}

impl SplicedCache {
    /// Whether each head reads the same whole matrix of both results.
    pub(crate) fn is_read_whole(&self, matrices: [Matrices; 2], widths: [usize; 2]) -> bool {
        let rows = self.shape.rows;
        let numbering = |n: usize| {
            let Matrices {
                len,
                offset,
                axes,
                pitch,
            } = matrices[n];
            let size = rows * widths[n];
            let is_whole = (pitch == widths[n] || rows == 1)
                && len == self.shape.items * self.shape.matrices * size
                && offset == 0
                && axes.iter().all(|[_, stride]| stride.is_multiple_of(size));
            is_whole.then(|| axes.map(|[len, stride]| [len, stride / size]))
        };
        numbering(0).is_some() && numbering(0) == numbering(1)
    }
}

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
        self.viewed_attention(attention, &inputs, None, &y.clone().into())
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
    /// have [matrices](Viewed::matrices). With a `cache`, the keys and values are only views of it.
    pub(crate) fn viewed_attention(
        &mut self,
        attention: Attention,
        inputs: &[Viewed],
        cache: Option<&SplicedCache>,
        y: &Viewed,
    ) -> Result {
        let (heads, &[queries, value_width]) =
            y.shape.split_last_chunk().ok_or("expected matrices")?;
        if let Some(cache) = cache.filter(|_| queries > MAX_SPLICED_QUERIES) {
            let mut inputs = inputs.to_vec();
            for (n, x) in inputs[1..3].iter_mut().enumerate() {
                x.tensor = self.temporary(x.tensor.ty.clone());
                self.push_splice(
                    cache.shape,
                    [&cache.old[n], &cache.new[n], &cache.starts],
                    &x.tensor,
                )?;
            }
            return self.viewed_attention(attention, &inputs, None, y);
        }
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
        let [q, k, v, bias, y] = [&q, &k, &v, &bias, &y.tensor];

        let macs = (shape.heads * queries)
            .saturating_mul(keys)
            .saturating_mul(width + value_width);
        // A vector of queries costs about as much as half as many single ones.
        let saves_memory = self.is_frugal() || self.target().is_microcontroller();
        let call = if queries > self.target().lanes() / 2 && !saves_memory && cache.is_none() {
            let blocks = queries.div_ceil(self.target().tile_vectors() * self.target().lanes());
            let tasks = self.vector_tasks(macs, 1).min(shape.heads * blocks);
            self.push(
                PromptAttention { shape, tasks },
                AttentionOperands { q, k, v, bias, y },
            )?
        } else {
            let tasks = self.vector_tasks(macs, 2).min(shape.heads * queries);
            let none = HostTensor::absent();
            let mut operands = TokenOperands {
                q,
                k,
                v,
                bias,
                new_k: none,
                new_v: none,
                starts: none,
                y,
            };
            if let Some(cache) = cache {
                if keys != cache.shape.rows
                    || !cache.is_read_whole([shape.k, shape.v], [width, value_width])
                {
                    decline!("its heads are not those of its cache");
                }
                [operands.k, operands.v] = cache.old.each_ref();
                [operands.new_k, operands.new_v] = cache.new.each_ref();
                operands.starts = &cache.starts;
            }
            let splice = cache.map(|cache| cache.shape);
            self.push(
                TokenAttention {
                    shape,
                    splice,
                    tasks,
                },
                operands,
            )?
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
        let shape = splice_shape(inputs, y.shape(), y.shape().axis(axis)?);
        self.push_splice(shape, [old, new, starts], y)
    }

    fn push_splice(
        &mut self,
        shape: SpliceShape,
        [old, new, starts]: [&HostTensor; 3],
        y: &HostTensor,
    ) -> Result {
        let matrices = shape.items * shape.matrices;
        let kernel = Splice {
            shape,
            width: y.count() / (matrices * shape.rows).max(1),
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

/// For the inputs and the result of an [`Op::Splice`].
pub(crate) fn splice_shape(inputs: &[HostTensor], y: &Shape, axis: usize) -> SpliceShape {
    let [matrices, rows, _] = y.around(axis);
    let items = inputs[2].count();
    SpliceShape {
        items,
        matrices: matrices / items.max(1),
        old_rows: inputs[0].shape()[axis],
        new_rows: inputs[1].shape()[axis],
        rows,
        zeros_first: inputs.len() < 4,
    }
}
