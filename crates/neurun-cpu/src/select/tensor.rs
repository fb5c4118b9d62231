//! A tensor as selection sees it.

use std::ops::Range;
use std::sync::LazyLock;

use neurun_core::{Graph, OperandId, Slot};
use neurun_kernels::{ByteInput, ByteOutput};
use nncc_core::op::{Binary, Clamp, Conv, MatMul, Pool, PoolKind, Unary};
use nncc_core::{Buffer, DType, Element, Op, Operand, Shape, Tensor, TensorType, f16};

use super::{Result, quant};

/// The most entries in a table whose length follows from shapes, and not from the size of a
/// constant.
const MAX_TABLE: usize = 1 << 26;

/// A buffer and its type.
#[derive(Clone)]
pub(crate) struct HostTensor {
    pub(super) slot: Slot,
    pub(super) ty: TensorType,
    pub(super) constant: Option<Tensor>,
    /// The bytes of the slot, if it is only [some pixels](Self::pixels) of that.
    pub(super) part: Option<Range<usize>>,
    /// Whether a ReLU has made it, so that many elements are likely to be zero.
    pub(super) is_rectified: bool,
}

impl HostTensor {
    pub(crate) fn of(graph: &Graph, id: OperandId) -> Self {
        match &graph[id].value {
            Some(value) => value.clone().into(),
            None => Self {
                slot: Slot::Operand(id),
                ty: graph[id].ty.clone(),
                constant: None,
                part: None,
                is_rectified: is_rectified(graph, id),
            },
        }
    }

    /// A constant vector.
    pub(super) fn table<T: Element>(values: &[T]) -> Result<Self> {
        Ok(Tensor::vector(values)?.into())
    }

    /// A constant vector whose length comes from a model, and so may be more than there is memory
    /// for.
    pub(super) fn tabulate<T: Element>(len: usize, entry: impl Fn(usize) -> T) -> Result<Self> {
        let ty = TensorType::new(T::DTYPE, Shape::new([table_len(len)?])?);
        let mut bytes = Buffer::zeroed(ty.bytes())?;
        bytemuck::cast_slice_mut(&mut bytes)
            .iter_mut()
            .enumerate()
            .for_each(|(n, slot)| *slot = entry(n));
        Ok(Tensor::new(ty, bytes.into())?.into())
    }

    /// Stands for an optional input that is left out.
    pub(super) fn absent() -> &'static Self {
        static EMPTY: LazyLock<HostTensor> =
            LazyLock::new(|| HostTensor::table::<u8>(&[]).expect("nothing takes no memory"));
        &EMPTY
    }

    pub(super) fn optional(value: Option<&Self>) -> &Self {
        value.unwrap_or(Self::absent())
    }

    /// The scalar of this type that is nearest to `value`.
    pub(super) fn number(dtype: DType, value: f64) -> Result<Self> {
        let scalar = match dtype {
            DType::Bool => Tensor::scalar(u8::from(value > 0.0))?
                .with_type(TensorType::new(dtype, Shape::default())),
            DType::I8 => Tensor::scalar(value as i8),
            DType::U8 => Tensor::scalar(value as u8),
            DType::I16 => Tensor::scalar(value as i16),
            DType::U16 => Tensor::scalar(value as u16),
            DType::I32 => Tensor::scalar(value as i32),
            DType::U32 => Tensor::scalar(value as u32),
            DType::I64 => Tensor::scalar(value as i64),
            DType::U64 => Tensor::scalar(value as u64),
            DType::F16 => Tensor::scalar(f16::from_f64(value)),
            DType::F32 => Tensor::scalar(value as f32),
            DType::F64 => Tensor::scalar(value),
        };
        Ok(scalar?.into())
    }

    /// The stored value that means zero.
    pub(super) fn zero_point(&self) -> Result<i32> {
        Ok(if self.ty.quant.is_some() {
            self.quant()?.1
        } else {
            0
        })
    }

    /// The stored values of a constant.
    pub(super) fn integers(&self) -> Result<Vec<i64>> {
        Ok(self
            .constant
            .as_ref()
            .ok_or("expected a constant")?
            .integers()?)
    }

    pub(super) fn operands(values: &[Self]) -> Vec<Operand<'_>> {
        values
            .iter()
            .map(|value| Operand {
                ty: &value.ty,
                value: value.constant.as_ref(),
            })
            .collect()
    }

    /// The same bytes under another type.
    pub(super) fn retyped(&self, ty: TensorType) -> Result<Self> {
        let constant = self
            .constant
            .as_ref()
            .map(|value| value.with_type(ty.clone()))
            .transpose()?;
        Ok(Self {
            slot: self.slot.clone(),
            ty,
            constant,
            part: self.part.clone(),
            is_rectified: self.is_rectified,
        })
    }

    /// The same elements under another shape. Scales along an axis are dropped.
    pub(super) fn reshaped(&self, dims: impl AsRef<[usize]>) -> Result<Self> {
        let quant = self.ty.quant.clone().filter(|quant| quant.axis().is_none());
        self.retyped(TensorType {
            dtype: self.dtype(),
            quant,
            shape: Shape::new(dims)?,
        })
    }

    /// `pixels` runs of `channels` elements, which start `stride` apart from `offset` on.
    pub(super) fn pixels(
        &self,
        offset: usize,
        [pixels, channels]: [usize; 2],
        stride: usize,
    ) -> Result<Self> {
        let size = self.dtype().size();
        let end = offset + (pixels - 1) * stride + channels;
        let ty = TensorType::new(self.dtype(), Shape::new([pixels, channels])?);
        Ok(Self {
            slot: self.slot.clone(),
            ty,
            constant: None,
            part: Some(offset * size..end * size),
            is_rectified: self.is_rectified,
        })
    }

    /// The number of pixels, and of elements in each: the last axis.
    pub(super) fn pixels_and_channels(&self) -> [usize; 2] {
        let channels = self.shape().last().copied().unwrap_or(1);
        [self.count() / channels.max(1), channels]
    }

    /// The stored values, without their quantisation.
    pub(super) fn stored(&self) -> Result<Self> {
        self.retyped(TensorType::new(self.dtype(), self.shape().clone()))
    }

    /// The operand of the graph that it lies in.
    pub(crate) fn operand(&self) -> Option<OperandId> {
        if let Slot::Operand(id) = self.slot {
            Some(id)
        } else {
            None
        }
    }

    pub(super) fn dtype(&self) -> DType {
        self.ty.dtype
    }

    pub(super) fn shape(&self) -> &Shape {
        &self.ty.shape
    }

    pub(super) fn count(&self) -> usize {
        self.ty.shape.count()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.count() == 0
    }

    /// Whether it is quantised and has 8 bits.
    pub(super) fn is_bytes(&self) -> bool {
        self.ty.quant.is_some() && matches!(self.dtype(), DType::I8 | DType::U8)
    }

    /// The one scale and zero point.
    pub(super) fn quant(&self) -> Result<(f32, i32)> {
        match self.ty.quant.as_ref().and_then(|quant| quant.uniform()) {
            Some(parameters) => Ok(parameters),
            None => decline!("expected one scale for the whole of {}", self.ty),
        }
    }

    pub(super) fn byte_input(&self) -> Result<ByteInput> {
        Ok(ByteInput {
            signed: self.dtype() == DType::I8,
            zero_point: self.zero_point()?,
        })
    }

    pub(super) fn byte_output(&self, clamp: Clamp) -> Result<ByteOutput> {
        let [min, max] = quant::bounds(self, clamp)?;
        Ok(ByteOutput {
            zero_point: self.quant()?.1,
            min,
            max,
        })
    }
}

impl From<Tensor> for HostTensor {
    fn from(tensor: Tensor) -> Self {
        Self {
            slot: Slot::Constant(tensor.bytes().clone()),
            ty: tensor.ty().clone(),
            constant: Some(tensor),
            part: None,
            is_rectified: false,
        }
    }
}

/// Looks back through views, max pools and the first parts of concatenations.
fn is_rectified(graph: &Graph, mut x: OperandId) -> bool {
    const REACH: usize = 3;
    for _ in 0..REACH {
        let Some(operation) = graph.definition(x).map(|id| &graph[id]) else {
            break;
        };
        match &operation.op {
            Op::Conv(Conv { clamp, .. })
            | Op::MatMul(MatMul { clamp, .. })
            | Op::Binary(Binary { clamp, .. })
            | Op::Unary(Unary::Clamp(clamp)) => return clamp.min == 0.0,
            Op::View(_)
            | Op::Reshape(_)
            | Op::Concat(_)
            | Op::Pool(Pool {
                kind: PoolKind::Max,
                ..
            }) => x = operation.inputs[0],
            _ => break,
        }
    }
    false
}

/// Declines unless a table of `len` entries may be made while planning.
pub(super) fn table_len(len: usize) -> Result<usize> {
    if len > MAX_TABLE {
        decline!("it needs a table of {len} entries, over the limit of {MAX_TABLE}");
    }
    Ok(len)
}

/// Declines for want of a kernel on these element types.
pub(super) fn no_kernel<T>(values: &[&HostTensor]) -> Result<T> {
    let describe = |value: &&HostTensor| {
        format!(
            "{}{}",
            if value.ty.quant.is_some() {
                "quantised "
            } else {
                ""
            },
            value.dtype()
        )
    };
    decline!(
        "there is no kernel for {}",
        values.iter().map(describe).collect::<Vec<_>>().join(", ")
    )
}
