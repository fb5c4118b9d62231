//! How a program is shared between the host and a device.

use std::collections::BTreeMap;
use std::fmt;

use neurun_core::{PartKind, Program};
use serde::Serialize;

/// What runs where, and what travels. A loop's body counts once, and both sides of a branch count.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Placement {
    /// The submissions to the device.
    pub runs: usize,
    /// How often each kernel occurs in them.
    pub device_kernels: BTreeMap<String, usize>,
    /// How often each occurs outside them.
    pub host_kernels: BTreeMap<String, usize>,
    /// What goes to the device, other than weights.
    pub uploads: Transfers,
    /// What comes back.
    pub downloads: Transfers,
    /// The device memory that a session needs beside the weights.
    pub device_arena_bytes: usize,
}

/// Copies between the host and a device.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Transfers {
    /// How many there are.
    pub tensors: usize,
    /// Their size together.
    pub bytes: usize,
}

impl Placement {
    /// That of `program`.
    pub fn of(program: &Program) -> Self {
        let mut all = Self::default();
        for action in program.steps().map(|step| &step.action) {
            let Some(run) = action.offload() else {
                *all.host_kernels.entry(action.name()).or_default() += 1;
                continue;
            };
            all.runs += 1;
            all.device_arena_bytes = all.device_arena_bytes.max(run.arena_bytes());
            for part in run.parts() {
                let add = |Transfers { tensors, bytes }| Transfers {
                    tensors: tensors + 1,
                    bytes: bytes + part.bytes,
                };
                match part.kind {
                    PartKind::Upload => all.uploads = add(all.uploads),
                    PartKind::Download => all.downloads = add(all.downloads),
                    PartKind::Kernel(name) => {
                        *all.device_kernels.entry(name.to_owned()).or_default() += 1
                    }
                }
            }
        }
        all
    }
}

impl fmt::Display for Placement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |kernels: &BTreeMap<String, usize>| {
            let counts: Vec<_> = kernels
                .iter()
                .map(|(name, count)| format!("{count} {name}"))
                .collect();
            if counts.is_empty() {
                "nothing".to_owned()
            } else {
                counts.join(", ")
            }
        };
        let Self {
            runs,
            uploads,
            downloads,
            device_arena_bytes,
            ..
        } = self;
        writeln!(
            f,
            "on device  {}; {runs} submission(s), arena {device_arena_bytes} bytes",
            list(&self.device_kernels)
        )?;
        writeln!(f, "on host    {}", list(&self.host_kernels))?;
        writeln!(
            f,
            "transfers  {} up, {} bytes; {} down, {} bytes",
            uploads.tensors, uploads.bytes, downloads.tensors, downloads.bytes
        )
    }
}
