//! `ANeuralNetworksCompilation_*`. Hints are checked, and then have no effect.

use std::ffi::c_char;

use super::device::check_devices;
use super::{Device, Model, create, required, status};
use crate::Compilation;
use crate::error::ensure;

/// Starts to compile a finished model.
#[unsafe(no_mangle)]
pub extern "C" fn ANeuralNetworksCompilation_create(
    model: Option<&Model>,
    compilation: Option<&mut *mut Compilation>,
) -> i32 {
    create(compilation, || {
        Ok(Compilation::new(
            required(model)?.finished()?.clone(),
            false,
        ))
    })
}

/// The same for named devices.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ANeuralNetworksCompilation_createForDevices(
    model: Option<&Model>,
    devices: *const *const Device,
    count: u32,
    compilation: Option<&mut *mut Compilation>,
) -> i32 {
    create(compilation, || {
        let model = required(model)?;
        // SAFETY: the client's contract.
        unsafe { check_devices(devices, count) }?;
        Ok(Compilation::new(model.finished()?.clone(), true))
    })
}

/// Frees a compilation. Its executions stay usable.
#[unsafe(no_mangle)]
pub extern "C" fn ANeuralNetworksCompilation_free(_compilation: Option<Box<Compilation>>) {}

/// Plans the model and packs its weights, unless that needs an execution's inputs.
#[unsafe(no_mangle)]
pub extern "C" fn ANeuralNetworksCompilation_finish(compilation: Option<&mut Compilation>) -> i32 {
    status(|| required(compilation)?.finish())
}

fn hint(compilation: Option<&Compilation>, value: i32, allowed: [i32; 3]) -> i32 {
    status(|| {
        required(compilation)?.check_open()?;
        ensure!(
            allowed.contains(&value),
            "expected one of {allowed:?}, found {value}"
        );
        Ok(())
    })
}

/// Weighs power against speed.
#[unsafe(no_mangle)]
pub extern "C" fn ANeuralNetworksCompilation_setPreference(
    compilation: Option<&Compilation>,
    preference: i32,
) -> i32 {
    hint(compilation, preference, [0, 1, 2])
}

/// Ranks the compilation among the client's others.
#[unsafe(no_mangle)]
pub extern "C" fn ANeuralNetworksCompilation_setPriority(
    compilation: Option<&Compilation>,
    priority: i32,
) -> i32 {
    hint(compilation, priority, [90, 100, 110])
}

/// Offers a folder for a cache.
#[unsafe(no_mangle)]
pub extern "C" fn ANeuralNetworksCompilation_setCaching(
    compilation: Option<&Compilation>,
    folder: Option<&c_char>,
    token: Option<&u8>,
) -> i32 {
    status(|| required(folder.and(token).and(compilation))?.check_open())
}

/// Permits giving up after some time.
#[unsafe(no_mangle)]
pub extern "C" fn ANeuralNetworksCompilation_setTimeout(
    compilation: Option<&Compilation>,
    _nanoseconds: u64,
) -> i32 {
    status(|| {
        let compilation = required(compilation)?;
        ensure!(
            compilation.for_device,
            "a timeout needs a compilation that was created for one device"
        );
        compilation.check_open()
    })
}
