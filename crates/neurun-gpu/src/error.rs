//! What can go wrong with a device.

/// A GPU is missing or has failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// There is nothing to open.
    #[error(
        "no GPU adapter was found; install a driver for Vulkan, Metal or Direct3D 12, or use the CPU"
    )]
    NoAdapter,
    /// The device is gone, with all that was on it. A new [`Gpu`](crate::Gpu) may work.
    #[error("the GPU was lost; load the model again")]
    Lost,
    /// An allocation failed.
    #[error("the GPU is out of memory")]
    OutOfMemory,
    /// The tensors that are alive together do not fit one buffer.
    #[error(
        "the GPU needs {needed} bytes in one buffer, and allows {limit}; use smaller inputs, or the CPU"
    )]
    #[allow(missing_docs)]
    TooLarge { needed: u64, limit: u64 },
    /// The driver refused something else.
    #[error("the GPU failed: {0}")]
    Driver(String),
}

impl From<wgpu::Error> for Error {
    fn from(error: wgpu::Error) -> Self {
        match error {
            wgpu::Error::OutOfMemory { .. } => Self::OutOfMemory,
            other => Self::Driver(other.to_string()),
        }
    }
}
