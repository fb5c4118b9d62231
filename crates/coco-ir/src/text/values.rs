//! The elements of tensors as text.

use std::fmt;
use std::str::FromStr;

use nncc_core::{Buffer, DType, Element, Result, Tensor, TensorType, f16};

use super::cursor::{Cursor, commas};

/// Calls `$function` with the Rust type that stores `$dtype`.
macro_rules! for_dtype {
    ($dtype:expr, $function:ident $arguments:tt) => {
        match $dtype {
            DType::Bool | DType::U8 => $function::<u8> $arguments,
            DType::I8 => $function::<i8> $arguments,
            DType::I16 => $function::<i16> $arguments,
            DType::U16 => $function::<u16> $arguments,
            DType::I32 => $function::<i32> $arguments,
            DType::U32 => $function::<u32> $arguments,
            DType::I64 => $function::<i64> $arguments,
            DType::U64 => $function::<u64> $arguments,
            DType::F16 => $function::<f16> $arguments,
            DType::F32 => $function::<f32> $arguments,
            DType::F64 => $function::<f64> $arguments,
        }
    };
}

/// One value if it fills the tensor, or else the list of all, or their count if that is over
/// `longest`.
pub(super) fn show(tensor: &Tensor, longest: usize) -> impl fmt::Display + '_ {
    fmt::from_fn(move |f| {
        let elements = tensor.bytes().chunks_exact(tensor.dtype().size());
        let element =
            |bytes| fmt::from_fn(move |f| for_dtype!(tensor.dtype(), write_element(bytes, f)));
        match elements.clone().next() {
            Some(first) if elements.clone().all(|other| other == first) => {
                write!(f, "{}", element(first))
            }
            _ if elements.len() > longest => write!(f, "<{} values>", elements.len()),
            _ => write!(f, "[{}]", commas(elements.map(element))),
        }
    })
}

fn write_element<T: Element + fmt::Debug + PartialOrd>(
    bytes: &[u8],
    f: &mut fmt::Formatter<'_>,
) -> fmt::Result {
    let value: T = bytemuck::pod_read_unaligned(bytes);
    if value.partial_cmp(&value).is_some() {
        return write!(f, "{value:?}");
    }
    let mut digits = bytes.to_vec();
    swap_with_big_endian(&mut digits);
    f.write_str("0x")?;
    digits.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
}

/// What [`show`] writes.
pub(super) fn parse(cursor: &mut Cursor<'_>, ty: TensorType) -> Result<Tensor> {
    let buffer = for_dtype!(ty.dtype, parse_elements(cursor, &ty))?;
    ensure!(
        ty.dtype != DType::Bool || buffer.iter().all(|&byte| byte <= 1),
        "a boolean is neither 0 nor 1"
    );
    Tensor::new(ty, buffer.into())
}

fn parse_elements<T: Element + FromStr>(
    cursor: &mut Cursor<'_>,
    ty: &TensorType,
) -> Result<Buffer> {
    let element = |cursor: &mut Cursor<'_>| {
        cursor
            .attempt(from_bits::<T>)
            .map_or_else(|| cursor.number(), Ok)
    };
    if cursor.peek() == Some('[') {
        let values = cursor.list(element)?;
        ensure!(
            values.len() == ty.shape.count(),
            "{ty} takes {} values, found {}",
            ty.shape.count(),
            values.len()
        );
        return Buffer::copy_of(bytemuck::cast_slice(&values));
    }
    let value = element(cursor)?;
    let mut buffer = Buffer::zeroed(ty.bytes())?;
    bytemuck::cast_slice_mut(&mut buffer).fill(value);
    Ok(buffer)
}

fn from_bits<T: Element>(word: &str) -> Option<T> {
    let digits = word
        .strip_prefix("0x")
        .filter(|digits| digits.len() == 2 * size_of::<T>())?;
    let mut bytes = u64::from_str_radix(digits, 16).ok()?.to_be_bytes();
    let bytes = &mut bytes[8 - size_of::<T>()..];
    swap_with_big_endian(bytes);
    Some(bytemuck::pod_read_unaligned(bytes))
}

fn swap_with_big_endian(bytes: &mut [u8]) {
    if cfg!(target_endian = "little") {
        bytes.reverse();
    }
}
