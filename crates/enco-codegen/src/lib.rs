//! Prints a [`Program`](neurun_core::Program) as Rust, and builds that into a C library. [`nnapi`]
//! prints C++.
//!
//! Each step becomes a constant and a direct call. Nothing here knows a kernel by name: parameters
//! are printed through serde, and the kernels' sources are copied whole.
//!
//! ```
//! use enco_codegen::{Library, rust};
//! use neurun_core::ProgramBuilder;
//! use nncc_core::{DType, Shape, TensorType};
//!
//! let ty = TensorType::new(DType::F32, Shape::new([4])?);
//! let mut builder = ProgramBuilder::new();
//! let x = builder.input(ty.clone());
//! let library = Library {
//!     name: "identity".parse()?,
//!     program: builder.finish(vec![(x, ty)])?,
//!     kernels: neurun_cpu::Target::Portable,
//!     inputs: vec!["x".into()],
//!     outputs: vec!["y".into()],
//!     self_test: None,
//!     board: Default::default(),
//! };
//! let generated = rust::package(&library)?;
//! let source = std::str::from_utf8(generated.files.get("src/lib.rs").unwrap())?;
//! assert!(source.contains("y: &mut [f32; 4]"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![deny(unsafe_code)]

/// Appends a formatted line to a `String`.
macro_rules! put {
    ($text:expr, $($line:tt)+) => {{
        $text.push_str(&format!($($line)+));
        $text.push('\n');
    }};
}

pub mod c;
mod error;
mod files;
mod footprint;
mod library;
mod name;
pub mod nnapi;
mod peak;
mod platform;
pub mod rust;
mod tool;

pub use error::{Error, Result};
pub use files::Files;
pub use footprint::{Flash, Ram};
pub use library::{Board, Generated, Library, SelfTest, Weights};
pub use name::Name;
pub use platform::{Optimize, Platform};
pub use rust::layers::LayerDigests;
