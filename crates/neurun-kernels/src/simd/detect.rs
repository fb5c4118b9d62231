//! Asks the processor or the system which instructions there are. It depends on no crate, since a
//! library must build without a registry.

use core::sync::atomic::{AtomicU8, Ordering};

/// Whether anything can be found out here. An AArch64 processor tells only its kernel.
#[cfg(target_arch = "aarch64")]
pub(crate) const IS_POSSIBLE: bool = cfg!(any(
    target_os = "linux",
    target_os = "android",
    target_vendor = "apple"
));

/// The instructions of one set of kernels, beyond the architecture's baseline.
#[derive(Clone, Copy)]
pub(crate) enum Extension {
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    AvxVnni,
    #[cfg(target_arch = "x86_64")]
    Avx512,
    #[cfg(target_arch = "aarch64")]
    Dot,
    #[cfg(target_arch = "aarch64")]
    I8mm,
}

impl Extension {
    /// The answer is kept, since asking takes microseconds in a virtual machine.
    #[inline]
    pub(crate) fn is_present(self) -> bool {
        const ASKED: u8 = 0x80;
        static FOUND: AtomicU8 = AtomicU8::new(0);
        let mut found = FOUND.load(Ordering::Relaxed);
        if found == 0 {
            found = ask()
                .into_iter()
                .rfold(0, |bits, has| bits << 1 | u8::from(has))
                | ASKED;
            FOUND.store(found, Ordering::Relaxed);
        }
        found & 1 << self as u8 != 0
    }
}

/// For each [`Extension`] in order.
#[cfg(target_arch = "x86_64")]
#[cold]
fn ask() -> [bool; 3] {
    use core::arch::x86_64::{__cpuid_count as cpuid, _xgetbv};
    let has = |register: u32, bits: &[u32]| bits.iter().all(|bit| register & 1 << bit != 0);
    // FMA, POPCNT, the system's use of XSAVE, AVX and F16C.
    if cpuid(0, 0).eax < 7 || !has(cpuid(1, 0).ecx, &[12, 23, 27, 28, 29]) {
        return [false; 3];
    }
    // SAFETY: the system has turned XSAVE on.
    let saved = unsafe { _xgetbv(0) } as u32;
    let extended = cpuid(7, 0);
    let avx2 = has(saved, &[1, 2]) && has(extended.ebx, &[5]);
    let vnni = extended.eax > 0 && has(cpuid(7, 1).eax, &[4]);
    // BMI2 with the parts F, DQ, BW and VL, and then VNNI.
    let avx512 = has(saved, &[5, 6, 7])
        && has(extended.ebx, &[8, 16, 17, 30, 31])
        && has(extended.ecx, &[11]);
    [avx2, avx2 && vnni, avx2 && avx512]
}

#[cfg(target_arch = "aarch64")]
#[cold]
fn ask() -> [bool; 2] {
    let [dot, i8mm] = cfg_select! {
        any(target_os = "linux", target_os = "android") => {{
            unsafe extern "C" {
                safe fn getauxval(key: core::ffi::c_ulong) -> core::ffi::c_ulong;
            }
            const HWCAP: core::ffi::c_ulong = 16;
            const HWCAP2: core::ffi::c_ulong = 26;
            [getauxval(HWCAP) & 1 << 20 != 0, getauxval(HWCAP2) & 1 << 13 != 0]
        }}
        target_vendor = "apple" => {
            [c"hw.optional.arm.FEAT_DotProd", c"hw.optional.arm.FEAT_I8MM"].map(|name| {
                unsafe extern "C" {
                    fn sysctlbyname(name: *const core::ffi::c_char, old: *mut u32, size: *mut usize, new: *mut u8, len: usize) -> i32;
                }
                let mut value = 0;
                // SAFETY: the name ends with a zero, and the value has the stated size.
                unsafe { sysctlbyname(name.as_ptr(), &mut value, &mut size_of::<u32>(), core::ptr::null_mut(), 0) };
                value != 0
            })
        }
        _ => [false; 2],
    };
    let dot = dot || cfg!(target_feature = "dotprod");
    [dot, dot && (i8mm || cfg!(target_feature = "i8mm"))]
}
