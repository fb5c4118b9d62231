//! The one device, and what it can run.

use std::ffi::{CStr, c_char};
use std::ptr;

use super::{Model, array, required, status};
use crate::compilation::backends;
use crate::error::{Result, ensure};
use crate::translate;

/// `ANeuralNetworksDevice`
pub struct Device {
    name: &'static CStr,
}

static CPU: Device = Device {
    name: c"neurun-cpu",
};

const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), "\0");
const TYPE_CPU: i32 = 2;
/// NNAPI 1.3, which came with Android's API level 30.
const FEATURE_LEVEL: i64 = 30;

fn answer<T>(
    device: Option<&Device>,
    out: Option<&mut T>,
    value: impl FnOnce(&Device) -> T,
) -> i32 {
    status(|| {
        *required(out)? = value(required(device)?);
        Ok(())
    })
}

/// # Safety
///
/// `devices` is null or points to `count` pointers.
pub(super) unsafe fn check_devices(devices: *const *const Device, count: u32) -> Result {
    required((!devices.is_null()).then_some(()))?;
    // SAFETY: the caller's contract.
    let devices = unsafe { array(devices, count) }?;
    required(devices.iter().all(|device| !device.is_null()).then_some(()))?;
    ensure!(
        devices == [ptr::from_ref(&CPU)],
        "the list must hold the one device, once"
    );
    Ok(())
}

/// Counts the devices.
#[unsafe(no_mangle)]
pub extern "C" fn ANeuralNetworks_getDeviceCount(count: Option<&mut u32>) -> i32 {
    answer(Some(&CPU), count, |_| 1)
}

/// Gives a device, which is never freed.
#[unsafe(no_mangle)]
pub extern "C" fn ANeuralNetworks_getDevice(index: u32, device: Option<&mut *const Device>) -> i32 {
    status(|| {
        let device = required(device)?;
        ensure!(index == 0, "there is no device {index}");
        *device = &CPU;
        Ok(())
    })
}

/// Gives a device's name.
#[unsafe(no_mangle)]
pub extern "C" fn ANeuralNetworksDevice_getName(
    device: Option<&Device>,
    name: Option<&mut *const c_char>,
) -> i32 {
    answer(device, name, |device| device.name.as_ptr())
}

/// Gives the library's version.
#[unsafe(no_mangle)]
pub extern "C" fn ANeuralNetworksDevice_getVersion(
    device: Option<&Device>,
    version: Option<&mut *const c_char>,
) -> i32 {
    answer(device, version, |_| VERSION.as_ptr().cast())
}

/// Gives a device's kind.
#[unsafe(no_mangle)]
pub extern "C" fn ANeuralNetworksDevice_getType(
    device: Option<&Device>,
    kind: Option<&mut i32>,
) -> i32 {
    answer(device, kind, |_| TYPE_CPU)
}

/// Gives a device's feature level.
#[unsafe(no_mangle)]
pub extern "C" fn ANeuralNetworksDevice_getFeatureLevel(
    device: Option<&Device>,
    level: Option<&mut i64>,
) -> i32 {
    answer(device, level, |_| FEATURE_LEVEL)
}

/// Waits until a device is ready, which the CPU always is.
#[unsafe(no_mangle)]
pub extern "C" fn ANeuralNetworksDevice_wait(device: Option<&Device>) -> i32 {
    status(|| required(device).map(drop))
}

/// Tells for each operation, in the order of adding, whether it can run.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ANeuralNetworksModel_getSupportedOperationsForDevices(
    model: Option<&Model>,
    devices: *const *const Device,
    count: u32,
    supported: *mut bool,
) -> i32 {
    status(|| {
        let model = required(model)?;
        let supported = required(ptr::NonNull::new(supported))?;
        // SAFETY: the client's contract.
        unsafe { check_devices(devices, count) }?;
        let answers = translate::supported(model.finished()?, &backends());
        // SAFETY: the client provides a flag for each operation.
        unsafe {
            supported
                .as_ptr()
                .copy_from_nonoverlapping(answers.as_ptr(), answers.len())
        };
        Ok(())
    })
}
