//! The vocabulary that every layer of enco shares: element types, shapes, quantisation, tensors and
//! the one [`Op`] enum with its shape rules.
//!
//! ```
//! use nncc_core::{DType, Op, Operand, Shape, TensorType};
//!
//! let op: Op = "Conv(window: (strides: [2, 2], padding: SameUpper))".parse()?;
//! let image = TensorType::new(DType::F32, Shape::new([1, 224, 224, 3])?);
//! let filter = TensorType::new(DType::F32, Shape::new([32, 3, 3, 3])?);
//! let shapes = op.infer(&[Operand::from(&image), Operand::from(&filter)])?;
//! assert_eq!(shapes[0].dims(), [1, 112, 112, 32]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![deny(unsafe_code)]

mod blob;
mod buffer;
mod build;
mod dtype;
mod encodings;
mod error;
pub mod exact;
pub mod op;
mod pages;
mod quant;
mod recycler;
mod shape;
mod tensor;
mod view;

pub use blob::{Blob, BlobKey, Encoded};
pub use buffer::{ALIGN, Buffer, Slab};
pub use build::{Build, BuildRegions};
pub use dtype::{DType, Element};
pub use encodings::Transposed;
pub use error::{Error, Result};
pub use half::f16;
pub use op::{Op, Operand};
pub use quant::Quant;
pub use recycler::Recycler;
pub use shape::{Dim, MAX_ELEMENTS, MAX_RANK, Shape};
pub use tensor::{ElementType, Tensor, TensorType};
pub use view::View;
