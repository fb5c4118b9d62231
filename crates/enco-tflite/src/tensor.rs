//! A tensor's table: its type, its declared axes and its value.

use nncc_compose::{ensure, invalid, unsupported};
use nncc_core::{
    Blob, Buffer, DType, Dim, ElementType, MAX_RANK, Quant, Shape, Tensor, TensorType,
};

use crate::error::Result;
use crate::file::File;
use crate::schema::TensorRef;
use crate::{fields, sparse};

pub(crate) const INT8: i8 = 9;

// The codes of the types that have several elements in a byte.
pub(crate) const INT4: i8 = 17;
const INT2: i8 = 19;
const UINT4: i8 = 20;

/// What the tensor's elements mean.
pub(crate) fn element<'a>(file: &File<'a>, tensor: TensorRef<'a>) -> Result<ElementType> {
    element_as(file, tensor, dtype(tensor.element_type()?)?)
}

fn element_as<'a>(file: &File<'a>, tensor: TensorRef<'a>, dtype: DType) -> Result<ElementType> {
    fields::refuse_unknown(tensor.0, fields::TENSOR, "tensors")?;
    // Training with fake quantisation leaves parameters on float tensors, where they mean nothing.
    let quant = if dtype.is_integer() {
        quant(file, tensor)?
    } else {
        None
    };
    Ok(ElementType { dtype, quant })
}

pub(crate) fn dtype(code: i8) -> Result<DType> {
    let name = match code {
        0 => "float32",
        1 => "float16",
        2 => "int32",
        3 => "uint8",
        4 => "int64",
        5 => "string",
        6 => "bool",
        7 => "int16",
        8 => "complex64",
        INT8 => "int8",
        10 => "float64",
        11 => "complex128",
        12 => "uint64",
        13 => "resource",
        14 => "variant",
        15 => "uint32",
        16 => "uint16",
        INT4 => "int4",
        18 => "bfloat16",
        INT2 => "int2",
        UINT4 => "uint4",
        21 | 22 => "float8",
        _ => unsupported!("tensors of type code {code}"),
    };
    let Some(dtype) = DType::from_name(name) else {
        unsupported!("{name} tensors")
    };
    Ok(dtype)
}

fn quant<'a>(file: &File<'a>, tensor: TensorRef<'a>) -> Result<Option<Quant>> {
    let Some(table) = tensor.quantization()? else {
        return Ok(None);
    };
    fields::refuse_unknown(table.0, fields::QUANTIZATION, "quantisations")?;
    if table.details_tag()? != 0 {
        unsupported!(
            "tensors with multi-axis or custom quantisation, or in blocks for other than fully connected layers and embeddings,"
        );
    }
    let scales = file.list(table.scales()?)?;
    // Converters write a table with no scale, or a scale of zero, for plain integers.
    if matches!(scales[..], [] | [0.0]) {
        return Ok(None);
    }
    let narrow = |point| {
        i32::try_from(point).map_err(|_| invalid!("the zero point {point} is out of range"))
    };
    let mut zero_points = file
        .list(table.zero_points()?)?
        .into_iter()
        .map(narrow)
        .collect::<Result<Vec<_>, _>>()?;
    if zero_points.len() <= 1 {
        zero_points = vec![zero_points.first().copied().unwrap_or(0); scales.len()];
    }
    // Old converters give a depthwise convolution's bias the axis of its filter.
    let has_choice = scales.len() > 1 && tensor.shape()?.is_some_and(|shape| shape.len() > 1);
    let axis = if has_choice { table.axis()? } else { 0 };
    ensure!(axis >= 0, "the quantised axis {axis} is negative");
    Ok(Some(Quant::per_axis(axis as usize, &scales, &zero_points)?))
}

/// The axes as the file declares them. The stored length of an open one is its default.
pub(crate) fn dims<'a>(file: &File<'a>, tensor: TensorRef<'a>) -> Result<Vec<Dim>> {
    let shape = file.list(tensor.shape()?)?;
    let signature = file.list(tensor.shape_signature()?)?;
    if shape.len() > MAX_RANK {
        return Err(nncc_core::Error::Rank(shape.len()).into());
    }
    let dims = shape
        .iter()
        .enumerate()
        .map(|(axis, &length)| match usize::try_from(length) {
            Ok(length) if signature.get(axis) != Some(&-1) => Dim::Fixed(length),
            default => Dim::Open {
                name: String::new(),
                default: default.ok(),
            },
        });
    Ok(dims.collect())
}

/// The lengths that the file stores.
pub(crate) fn shape<'a>(file: &File<'a>, tensor: TensorRef<'a>) -> Result<Shape> {
    Ok(Shape::from_signed(
        &file
            .list(tensor.shape()?)?
            .into_iter()
            .map(i64::from)
            .collect::<Vec<_>>(),
    )?)
}

/// The value of a constant: a slice of the file, unless it is sparse or has several elements in a
/// byte.
pub(crate) fn constant<'a>(file: &File<'a>, tensor: TensorRef<'a>) -> Result<Tensor> {
    if tensor.external_buffer()? != 0 {
        unsupported!("weights in a separate file");
    }
    let (dtype, bits) = match tensor.element_type()? {
        INT4 => (DType::I8, 4),
        INT2 => (DType::I8, 2),
        UINT4 => (DType::U8, 4),
        code => (dtype(code)?, 8),
    };
    let ty = element_as(file, tensor, dtype)?.shaped(shape(file, tensor)?);
    let sparsity = tensor.sparsity()?;
    let mut bytes = file.bytes.share(file.buffer(tensor.buffer()?)?)?;
    let is_given = !bytes.is_empty() || ty.bytes() == 0 || sparsity.is_some();
    ensure!(
        is_given,
        "it has no data, and no earlier operator writes it"
    );
    ensure!(
        ty.dtype != DType::Bool || bytes.iter().all(|&byte| byte <= 1),
        "a boolean is neither 0 nor 1"
    );
    if bits < 8 {
        bytes = unpack(&bytes, bits, &ty)?;
    }
    if let Some(sparsity) = sparsity {
        bytes = sparse::expand(file, sparsity, &ty, &bytes)?;
    }
    Ok(Tensor::new(ty, bytes)?)
}

/// A byte for each element of `bits`. The lowest bits come first.
fn unpack(packed: &[u8], bits: usize, ty: &TensorType) -> Result<Blob> {
    let per_byte = 8 / bits;
    let spare = 8 - bits;
    let mut bytes = Buffer::zeroed(ty.bytes().min(packed.len().saturating_mul(per_byte)))?;
    for (n, byte) in bytes.iter_mut().enumerate() {
        let top = packed[n / per_byte] << (spare - n % per_byte * bits);
        *byte = if ty.dtype == DType::I8 {
            (top as i8 >> spare) as u8
        } else {
            top >> spare
        };
    }
    Ok(bytes.into())
}
