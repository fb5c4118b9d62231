//! What a target's name says of it, so that only building needs rustc.

use std::env::consts::{ARCH, OS};

/// The properties of a Rust target.
#[derive(Clone, Copy, Debug)]
pub(crate) struct System {
    pub(crate) arch: Arch,
    /// Whether it has no operating system, or one for microcontrollers. Its processor is then known
    /// ahead, and its flash and RAM are scarce.
    pub(crate) is_embedded: bool,
    pub(crate) is_elf: bool,
    pub(crate) is_msvc: bool,
    /// For 32-bit Arm: whether floats are passed in the registers of the FPU.
    pub(crate) is_hard_float: bool,
    /// A processor with no more than the target's baseline, where that makes a difference.
    pub(crate) baseline: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Arch {
    X86_64,
    /// With NEON.
    AArch64,
    Arm,
    Wasm32,
    Xtensa,
    Other,
}

impl System {
    pub(super) fn host() -> Self {
        let os = if cfg!(target_vendor = "apple") {
            "apple"
        } else {
            OS
        };
        let env = if cfg!(target_env = "msvc") {
            "msvc"
        } else {
            ""
        };
        let abi = if cfg!(target_abi = "eabihf") {
            "eabihf"
        } else {
            ""
        };
        Self::of(&[ARCH, os, env, abi].join("-"))
    }

    pub(super) fn of(triple: &str) -> Self {
        let parts: Vec<_> = triple.split('-').collect();
        let has = |names: &[&str]| parts.iter().any(|part| names.contains(part));
        let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| triple.starts_with(prefix));
        let arch = match () {
            () if starts(&["x86_64"]) => Arch::X86_64,
            () if has(&["softfloat"]) => Arch::Other,
            () if starts(&["aarch64", "arm64"]) => Arch::AArch64,
            () if starts(&["arm", "thumb"]) => Arch::Arm,
            () if starts(&["wasm32"]) => Arch::Wasm32,
            () if starts(&["xtensa"]) => Arch::Xtensa,
            () => Arch::Other,
        };
        let baseline = match arch {
            Arch::X86_64 if has(&["x86_64h"]) => "haswell",
            Arch::AArch64 if has(&["darwin"]) => "apple-a14",
            Arch::Arm if has(&["thumbv7em"]) => "cortex-m4",
            _ => "",
        };
        Self {
            arch,
            is_embedded: has(&["none", "espidf", "nuttx"]),
            is_elf: !has(&["apple", "windows", "uefi"]) && !starts(&["wasm"]),
            is_msvc: has(&["msvc"]),
            is_hard_float: triple.ends_with("eabihf"),
            baseline,
        }
    }
}
