//! Imports ONNX models as [`coco_ir::Code`].
//!
//! ```no_run
//! use std::path::Path;
//!
//! let file = nncc_core::Buffer::copy_of(&std::fs::read("models/resnet.onnx")?)?;
//! let code = enco_onnx::import(file, Some(Path::new("models")))?;
//! println!("{code}");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Models in float16 compute in float32, and round only at their outputs and where they cast to float16.

#![forbid(unsafe_code)]

mod attribute;
mod error;
mod expr;
mod external;
mod file;
mod model;
mod node;
mod operators;
mod order;
mod proto;
mod scope;
mod tensor;

use std::path::Path;

use coco_ir::Code;
use nncc_core::Buffer;

pub use crate::error::Error;
pub use crate::operators::operators;

/// Translates an `.onnx` file into verified code, whose weights share the file's bytes.
///
/// External data is read from `folder`, which it cannot leave. The shapes of computed tensors are inferred,
/// never read. Time and memory are linear in the size of the files, whatever they hold.
pub fn import(file: Buffer, folder: Option<&Path>) -> Result<Code, Error> {
    let (proto, bytes) = file::parse(file)?;
    model::convert(&proto, bytes, folder)
}

/// Whether a file that starts with these bytes looks like an ONNX model. The format has no identifier, but
/// writers put the number of its version first.
pub fn recognises(file: &[u8]) -> bool {
    matches!(file, [0x08, 1..=0x7f, ..])
}
