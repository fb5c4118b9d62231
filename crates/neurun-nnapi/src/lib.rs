//! `libneuralnetworks.so`: the Android Neural Networks API, computed by neurun.
//!
//! C programs include `include/NeuralNetworks.h`. The same functions can be called from Rust:
//!
//! ```
//! let mut devices = 0;
//! assert_eq!(neuralnetworks::ANeuralNetworks_getDeviceCount(Some(&mut devices)), 0);
//! assert_eq!(devices, 1);
//! ```

#![cfg(unix)]

mod api;
mod compilation;
mod error;
mod execution;
mod hashing;
mod memory;
mod model;
mod operand;
mod translate;

pub use api::*;
pub use compilation::Compilation;
pub use execution::{Event, Execution};
pub use memory::Memory;
