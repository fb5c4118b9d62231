//! The inside of a step that runs on a device, for dumps and profiles.

use std::fmt;
use std::time::Duration;

use crate::{Cause, Work};

/// One run of a [remote](crate::Backend::is_remote) backend.
pub trait Offload {
    /// What it does, in order.
    fn parts(&self) -> &[Part];

    /// The device memory that it needs beside its weights.
    fn arena_bytes(&self) -> usize;

    /// Runs once on zeros, and gives each [`PartKind::Kernel`]'s time by the device's own clock, if
    /// that has one.
    fn time_kernels(&self) -> Result<Option<Vec<Duration>>, Cause>;
}

/// A transfer, or a kernel on the device.
#[derive(Clone, Debug)]
pub struct Part {
    /// The name, in the model, of the tensor that travels or of the operations that run.
    pub name: String,
    /// What it does.
    pub kind: PartKind,
    /// The size of what travels, or of all that the kernel reads and writes.
    pub bytes: usize,
    /// See [`Kernel::work`](crate::Kernel::work).
    pub work: Option<Work>,
}

/// What a [`Part`] does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PartKind {
    /// Copies a tensor to the device.
    Upload,
    /// Runs the kernel of this name.
    Kernel(&'static str),
    /// Copies a tensor to the host.
    Download,
}

impl PartKind {
    /// A short name for dumps and profiles.
    pub fn name(self) -> &'static str {
        match self {
            Self::Upload => "upload",
            Self::Kernel(name) => name,
            Self::Download => "download",
        }
    }
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            PartKind::Kernel(kernel) => write!(f, "{kernel}  {:?}", self.name),
            transfer => write!(
                f,
                "{} {} bytes  {:?}",
                transfer.name(),
                self.bytes,
                self.name
            ),
        }
    }
}
