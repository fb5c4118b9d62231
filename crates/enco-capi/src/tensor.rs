//! `enco_tensor`

use std::ffi::{CStr, c_char, c_void};

use enco::{DType, Input, Output};

use crate::pointer::{items, text};
use crate::status::{Failure, Result};

#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Tensor {
    pub name: *const c_char,
    pub dtype: i32,
    pub rank: usize,
    pub dims: *const usize,
    pub data: *const c_void,
    pub bytes: usize,
}

/// Its `enco_type`. None is 0, so that a field which was left out is noticed.
pub const fn type_code(dtype: DType) -> i32 {
    match dtype {
        DType::Bool => 1,
        DType::I8 => 2,
        DType::U8 => 3,
        DType::I16 => 4,
        DType::U16 => 5,
        DType::I32 => 6,
        DType::U32 => 7,
        DType::I64 => 8,
        DType::U64 => 9,
        DType::F16 => 10,
        DType::F32 => 11,
        DType::F64 => 12,
    }
}

impl Tensor {
    /// A view of `output`, which is good for as long as that and the name are.
    pub(crate) fn of(output: &Output, name: &CStr) -> Self {
        let dims = output.shape().dims();
        Self {
            name: name.as_ptr(),
            dtype: type_code(output.ty().dtype),
            rank: dims.len(),
            dims: dims.as_ptr(),
            data: output.bytes().as_ptr().cast(),
            bytes: output.bytes().len(),
        }
    }

    /// Whether the two share their lengths, or a byte of their elements.
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        let end = |tensor: &Self| tensor.data.addr().saturating_add(tensor.bytes);
        self.dims == other.dims
            || self.data.addr().max(other.data.addr()) < end(self).min(end(other))
    }

    /// The driver checks that it suits the model, and that the elements fill the shape.
    ///
    /// # Safety
    ///
    /// Its pointers are null, or lead to what its counts say for as long as it is borrowed.
    pub(crate) unsafe fn input(&self) -> Result<Input<'_>> {
        let dtype = DType::ALL
            .into_iter()
            .find(|&dtype| type_code(dtype) == self.dtype);
        let dtype =
            dtype.ok_or_else(|| Failure::argument(format!("{} is no enco_type", self.dtype)))?;
        if !self.data.addr().is_multiple_of(dtype.size()) {
            return Err(Failure::argument(format!(
                "an input's data is not aligned for {dtype}"
            )));
        }
        // SAFETY: the caller has promised it.
        let dims = unsafe { items(self.dims, self.rank, "an input's dims") }?;
        // SAFETY: as above.
        let bytes = unsafe { items(self.data.cast(), self.bytes, "an input's data") }?;
        // SAFETY: as above.
        let name = unsafe { text(self.name, "an input's name") }?;
        let input = Input::from_bytes(dtype, dims, bytes);
        Ok(name.map_or(input, |name| input.named(name)))
    }
}
