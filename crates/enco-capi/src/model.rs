//! `enco_model`

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr;

use crate::pointer::{c_string, items, reference, store, text};
use crate::port::Ports;
use crate::status::{Failure, Result, guarded};
use crate::{Options, Port, Status};

pub struct Model {
    pub(crate) model: enco::Model,
    inputs: Ports,
    outputs: Ports,
    metadata: BTreeMap<CString, CString>,
}

impl Model {
    fn into_handle(model: enco::Model) -> *mut Self {
        let metadata = model.metadata().iter();
        let metadata = metadata.map(|(key, value)| (c_string(key), c_string(value)));
        Box::into_raw(Box::new(Self {
            inputs: Ports::of(model.inputs()),
            outputs: Ports::of(model.outputs()),
            metadata: metadata.collect(),
            model,
        }))
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn enco_model_load(
    path: *const c_char,
    options: *const Options,
    model: *mut *mut Model,
) -> Status {
    // SAFETY: the header asks for pointers that are null or valid.
    guarded(|| unsafe {
        store(model, ptr::null_mut(), "model")?;
        let path = text(path, "path")?.ok_or_else(|| Failure::argument("path is null"))?;
        let loaded = enco::Model::load_with(path, &Options::read(options)?)?;
        store(model, Model::into_handle(loaded), "model")
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn enco_model_from_bytes(
    bytes: *const c_void,
    size: usize,
    options: *const Options,
    model: *mut *mut Model,
) -> Status {
    // SAFETY: the header asks for pointers that are null or valid.
    guarded(|| unsafe {
        store(model, ptr::null_mut(), "model")?;
        let bytes = items(bytes.cast(), size, "bytes")?;
        let loaded = enco::Model::from_bytes(bytes, &Options::read(options)?)?;
        store(model, Model::into_handle(loaded), "model")
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn enco_model_free(model: *mut Model) {
    if !model.is_null() {
        guarded(|| {
            // SAFETY: a handle is a box, which the caller gives up.
            drop(unsafe { Box::from_raw(model) });
            Ok(())
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn enco_model_inputs(
    model: *const Model,
    ports: *mut *const Port,
    count: *mut usize,
) -> Status {
    // SAFETY: the header asks for pointers that are null or valid.
    guarded(|| unsafe { lend(&reference(model, "model")?.inputs, ports, count) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn enco_model_outputs(
    model: *const Model,
    ports: *mut *const Port,
    count: *mut usize,
) -> Status {
    // SAFETY: the header asks for pointers that are null or valid.
    guarded(|| unsafe { lend(&reference(model, "model")?.outputs, ports, count) })
}

/// # Safety
///
/// Both pointers are null or valid for a write.
unsafe fn lend(all: &Ports, ports: *mut *const Port, count: *mut usize) -> Result<()> {
    // SAFETY: the caller has promised it.
    unsafe {
        store(ports, all.ports.as_ptr(), "ports")?;
        store(count, all.ports.len(), "count")
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn enco_model_metadata(
    model: *const Model,
    key: *const c_char,
) -> *const c_char {
    if model.is_null() || key.is_null() {
        return ptr::null();
    }
    // SAFETY: the header asks for pointers that are null or valid.
    let value = unsafe { (*model).metadata.get(CStr::from_ptr(key)) };
    value.map_or(ptr::null(), |value| value.as_ptr())
}
