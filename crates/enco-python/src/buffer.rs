//! Arrays through Python's buffer protocol, which every version of NumPy speaks.
//!
//! PyO3's own wrapper refuses arrays of rank 0.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_int};
use std::slice;
use std::sync::atomic::{AtomicPtr, Ordering};

use enco::{DType, Input, Output, TensorType};
use pyo3::buffer::ElementType;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::imports::{self, Imports};

/// A row-major array that is aligned and in this machine's byte order. Its owner cannot free or
/// resize it.
pub(crate) struct Array<'py> {
    view: View<'py>,
    dtype: DType,
}

impl<'py> Array<'py> {
    /// Borrows `object`, if it is such an array.
    pub(crate) fn borrow(object: &Bound<'py, PyAny>) -> Option<Self> {
        let view = View::of(object, ffi::PyBUF_C_CONTIGUOUS | ffi::PyBUF_FORMAT).ok()?;
        // SAFETY: the format was asked for, and lives as long as the view.
        let dtype = dtype(unsafe { CStr::from_ptr(view.0.format.as_ref()?) })?;
        view.0
            .buf
            .addr()
            .is_multiple_of(dtype.size())
            .then_some(Self { view, dtype })
    }

    /// As with any function that takes an array, other threads must not write to it meanwhile.
    pub(crate) fn input(&self) -> Input<'_> {
        let ffi::Py_buffer {
            buf,
            len,
            shape,
            ndim,
            ..
        } = *self.view.0;
        // SAFETY: both live as long as the view, and no length is negative.
        let dims = unsafe { parts(shape.cast(), ndim as usize) };
        // SAFETY: as above.
        let bytes = unsafe { parts(buf.cast(), len as usize) };
        Input::from_bytes(self.dtype, dims, bytes)
    }
}

/// A new NumPy array.
pub(crate) fn array<'py>(
    py: Python<'py>,
    ty: &TensorType,
    bytes: &[u8],
) -> PyResult<Bound<'py, PyAny>> {
    let Imports { empty, dtypes, .. } = imports::get();
    let shape = PyTuple::new(py, ty.shape.dims())?;
    let array = empty.bind(py).call1((shape, &dtypes[ty.dtype as usize]))?;
    let view = View::of(&array, ffi::PyBUF_WRITABLE)?;
    if view.0.len > 0 {
        // SAFETY: nobody else knows the array yet.
        let elements = unsafe { slice::from_raw_parts_mut(view.0.buf.cast(), view.0.len as usize) };
        elements.copy_from_slice(bytes);
    }
    Ok(array)
}

/// A NumPy array in the memory of `output`.
pub(crate) fn handed_over(py: Python<'_>, mut output: Output) -> PyResult<Bound<'_, PyAny>> {
    let Imports {
        ndarray, dtypes, ..
    } = imports::get();
    let shape = PyTuple::new(py, output.shape().dims())?;
    let dtype = &dtypes[output.ty().dtype as usize];
    let len = output.bytes().len();
    let start = AtomicPtr::new(output.bytes_mut().as_mut_ptr());
    ndarray.bind(py).call1((
        shape,
        dtype,
        Memory {
            start,
            len,
            _owner: output,
        },
    ))
}

/// The base of such an array.
#[pyclass(frozen, module = "enco")]
pub(crate) struct Memory {
    /// It is atomic only so that threads may share it.
    start: AtomicPtr<u8>,
    len: usize,
    _owner: Output,
}

#[pymethods]
impl Memory {
    unsafe fn __getbuffer__(
        this: Bound<'_, Self>,
        view: *mut ffi::Py_buffer,
        flags: c_int,
    ) -> PyResult<()> {
        let start = this.get().start.load(Ordering::Relaxed).cast();
        let len = this.get().len as ffi::Py_ssize_t;
        // SAFETY: Python gives a valid view, which keeps this object and so the bytes alive. Rust
        // does not look at them again.
        match unsafe { ffi::PyBuffer_FillInfo(view, this.as_ptr(), start, len, 0, flags) } {
            0 => Ok(()),
            _ => Err(PyErr::fetch(this.py())),
        }
    }
}

/// It is boxed because an exporter may point into it. The token keeps it on a thread that has the
/// GIL.
struct View<'py>(Box<ffi::Py_buffer>, Python<'py>);

impl<'py> View<'py> {
    fn of(object: &Bound<'py, PyAny>, flags: c_int) -> PyResult<Self> {
        let mut raw = Box::new(ffi::Py_buffer::new());
        // SAFETY: both pointers are valid, and this thread has the GIL.
        match unsafe { ffi::PyObject_GetBuffer(object.as_ptr(), &mut *raw, flags) } {
            0 => Ok(Self(raw, object.py())),
            _ => Err(PyErr::fetch(object.py())),
        }
    }
}

impl Drop for View<'_> {
    fn drop(&mut self) {
        // SAFETY: the view is filled, and this thread has the GIL.
        unsafe { ffi::PyBuffer_Release(&mut *self.0) }
    }
}

/// # Safety
///
/// As for [`slice::from_raw_parts`], except that an empty slice may start anywhere.
unsafe fn parts<'a, T>(start: *const T, length: usize) -> &'a [T] {
    if length == 0 {
        return &[];
    }
    // SAFETY: the caller has promised it.
    unsafe { slice::from_raw_parts(start, length) }
}

/// The type that a format string of Python's `struct` module names, if it is in this machine's byte
/// order.
fn dtype(format: &CStr) -> Option<DType> {
    let foreign: &[u8] = if cfg!(target_endian = "little") {
        b">!"
    } else {
        b"<"
    };
    if foreign.contains(format.to_bytes().first()?) {
        return None;
    }
    let (family, size): (&[DType], _) = match ElementType::from_format(format) {
        ElementType::Bool => return Some(DType::Bool),
        ElementType::SignedInteger { bytes } => {
            (&[DType::I8, DType::I16, DType::I32, DType::I64], bytes)
        }
        ElementType::UnsignedInteger { bytes } => {
            (&[DType::U8, DType::U16, DType::U32, DType::U64], bytes)
        }
        ElementType::Float { bytes } => (&[DType::F16, DType::F32, DType::F64], bytes),
        ElementType::Unknown => return None,
    };
    family.iter().copied().find(|dtype| dtype.size() == size)
}
