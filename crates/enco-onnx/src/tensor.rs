//! Element types, declared shapes and stored tensors.

use std::borrow::Cow;

use nncc_compose::{Result, ensure, invalid, unsupported};
use nncc_core::{Blob, Buffer, DType, Dim, Encoded, Shape, Tensor, TensorType};

use crate::external::External;
use crate::proto;

const BFLOAT16: i32 = 16;
pub(crate) const UINT4: i32 = 21;
pub(crate) const INT4: i32 = 22;

/// Raw tensors up to this size are copied, so that they do not keep the file in memory after its
/// weights have been converted.
const SMALL_BYTES: usize = 256;

/// The type that ONNX has this number for.
pub(crate) fn dtype(code: i64) -> Result<DType> {
    Ok(match code {
        1 => DType::F32,
        2 => DType::U8,
        3 => DType::I8,
        4 => DType::U16,
        5 => DType::I16,
        6 => DType::I32,
        7 => DType::I64,
        9 => DType::Bool,
        10 => DType::F16,
        11 => DType::F64,
        12 => DType::U32,
        13 => DType::U64,
        8 => unsupported!("strings"),
        14 | 15 => unsupported!("complex numbers"),
        16 => unsupported!("bfloat16 tensors other than weights"),
        17..=20 | 23 | 24 | 27 | 28 => unsupported!("floats of 8 bits or fewer"),
        21 | 22 => unsupported!("4-bit integers other than weights"),
        25 | 26 => unsupported!("2-bit integers"),
        _ => return Err(invalid!("there is no element type {code}")),
    })
}

/// The inverse of [`dtype`].
pub(crate) fn code(wanted: DType) -> i32 {
    let mut codes = 1..BFLOAT16;
    let code = codes.find(|&code| dtype(code.into()) == Ok(wanted));
    code.expect("ONNX has every type")
}

/// The type of a tensor's bytes as the file holds them.
pub(crate) fn stored_type(tensor: &proto::Tensor) -> Result<TensorType> {
    let shape = Shape::from_signed(&tensor.dims)?;
    Ok(match tensor.data_type {
        BFLOAT16 => TensorType::new(DType::U16, shape),
        UINT4 | INT4 => TensorType::new(DType::U8, Shape::new([shape.count().div_ceil(2)])?),
        code => TensorType::new(dtype(code.into())?, shape),
    })
}

/// The tensor type of an input or output. An optional tensor counts as one that is always there.
pub(crate) fn declared(port: &proto::Port) -> Option<&proto::TensorType> {
    port.ty
        .optional
        .as_ref()
        .map_or(&port.ty, |optional| &optional.element)
        .tensor
        .as_ref()
}

/// The axes of an input or output, if it has a rank. Some exporters write -1 for an open one.
pub(crate) fn dims(port: &proto::Port) -> Option<Vec<Dim>> {
    let dim = |dim: &proto::Dimension| match dim.length.and_then(|length| length.try_into().ok()) {
        Some(length) => Dim::Fixed(length),
        None => Dim::Open {
            name: String::from_utf8_lossy(&dim.name).into_owned(),
            default: None,
        },
    };
    Some(
        declared(port)?
            .shape
            .as_ref()?
            .dims
            .iter()
            .map(dim)
            .collect(),
    )
}

/// Where the bytes of tensors lie.
pub(crate) struct Store {
    pub(crate) file: Blob,
    pub(crate) external: External,
}

impl Store {
    /// The value of `tensor`, and whether it was widened: 16-bit floats to float32, or 4-bit
    /// integers to bytes.
    pub(crate) fn read(&mut self, tensor: &proto::Tensor) -> Result<(Tensor, bool)> {
        let shape = Shape::from_signed(&tensor.dims)?;
        let stored = self.stored(tensor, stored_type(tensor)?)?;
        let dtype = stored.dtype();
        // A copy does not keep the file in memory.
        let own = || Blob::copy_of(stored.bytes());
        let nibbles = |dtype: DType| {
            let ty = TensorType::new(dtype, shape.clone());
            Tensor::new(ty.clone(), Blob::encoded(Nibbles { ty, packed: own()? }))
        };
        let bits =
            |n: usize| u16::from_ne_bytes([stored.bytes()[2 * n], stored.bytes()[2 * n + 1]]);
        Ok(match (tensor.data_type, dtype) {
            (BFLOAT16, _) => (
                tabulate(DType::F32, shape, |n| u32::from(bits(n)) << 16)?,
                true,
            ),
            (UINT4, _) => (nibbles(DType::U8)?, true),
            (INT4, _) => (nibbles(DType::I8)?, true),
            (_, DType::F16) => (Tensor::new(stored.ty().clone(), own()?)?.widened()?, true),
            (_, DType::Bool) => (
                tabulate(dtype, shape, |n| u8::from(stored.bytes()[n] != 0))?,
                false,
            ),
            _ => (stored, false),
        })
    }

    /// As [`read`](Self::read), with zeros in the places that the tensor leaves out. `reserve` is
    /// told the size.
    pub(crate) fn read_sparse(
        &mut self,
        tensor: &proto::SparseTensor,
        reserve: impl FnOnce(usize) -> Result<()>,
    ) -> Result<(Tensor, bool)> {
        let (values, narrow) = self.read(&tensor.values)?;
        let (indices, _) = self.read(&tensor.indices)?;
        let ty = TensorType::new(values.dtype(), Shape::from_signed(&tensor.dims)?);
        let lengths = if indices.shape().rank() == 2 {
            ty.shape.to_vec()
        } else {
            vec![ty.shape.count()]
        };
        ensure!(
            !lengths.is_empty()
                && indices.shape().count() == values.shape().count() * lengths.len(),
            "the indices {} do not suit the values {}",
            indices.ty(),
            values.ty()
        );
        reserve(ty.bytes())?;
        let mut dense = Buffer::zeroed(ty.bytes())?;
        let size = ty.dtype.size();
        for (index, value) in indices
            .integers()?
            .chunks(lengths.len())
            .zip(values.bytes().chunks(size))
        {
            let place = index
                .iter()
                .zip(&lengths)
                .try_fold(0, |place, (&index, &length)| {
                    (0..length as i64)
                        .contains(&index)
                        .then(|| place * length + index as usize)
                });
            let place = place.ok_or_else(|| invalid!("the index {index:?} lies outside {ty}"))?;
            dense[place * size..][..size].copy_from_slice(value);
        }
        Ok((Tensor::new(ty, dense.into())?, narrow))
    }

    fn stored(&mut self, tensor: &proto::Tensor, ty: TensorType) -> Result<Tensor> {
        let bytes = match tensor.raw.len() {
            _ if tensor.is_external => self.external.read(tensor, ty.bytes())?,
            0 => Blob::copy_of(&listed(tensor, ty.dtype))?,
            1..=SMALL_BYTES => Blob::copy_of(&tensor.raw)?,
            _ => self.file.share(&tensor.raw)?,
        };
        Ok(Tensor::new(ty, bytes)?)
    }
}

/// The bytes of a tensor that is written as a list of numbers.
fn listed(tensor: &proto::Tensor, dtype: DType) -> Cow<'_, [u8]> {
    match dtype {
        DType::F32 => bytemuck::cast_slice(&tensor.floats).into(),
        DType::F64 => bytemuck::cast_slice(&tensor.doubles).into(),
        DType::I64 => bytemuck::cast_slice(&tensor.int64s).into(),
        DType::U32 | DType::U64 => tensor
            .uint64s
            .iter()
            .flat_map(|x| x.to_le_bytes().into_iter().take(dtype.size()))
            .collect(),
        _ => tensor
            .int32s
            .iter()
            .flat_map(|x| x.to_le_bytes().into_iter().take(dtype.size()))
            .collect(),
    }
}

/// Integers of 4 bits, which stand for a byte each.
struct Nibbles {
    ty: TensorType,
    packed: Blob,
}

impl Encoded for Nibbles {
    fn size(&self) -> usize {
        self.ty.bytes()
    }

    fn decode(&self, bytes: &mut [u8]) -> nncc_core::Result<()> {
        let is_signed = self.ty.dtype == DType::I8;
        for (pair, &packed) in bytes.chunks_mut(2).zip(self.packed.iter()) {
            for (byte, top) in pair.iter_mut().zip([packed << 4, packed]) {
                *byte = if is_signed {
                    (top as i8 >> 4) as u8
                } else {
                    top >> 4
                };
            }
        }
        Ok(())
    }
}

/// A tensor whose element `n` has the bits of `element(n)`.
fn tabulate<T: bytemuck::Pod>(
    dtype: DType,
    shape: Shape,
    element: impl Fn(usize) -> T,
) -> Result<Tensor> {
    let ty = TensorType::new(dtype, shape);
    let mut bytes = Buffer::zeroed(ty.bytes())?;
    bytemuck::cast_slice_mut(&mut bytes)
        .iter_mut()
        .enumerate()
        .for_each(|(n, place)| *place = element(n));
    Ok(Tensor::new(ty, bytes.into())?)
}
