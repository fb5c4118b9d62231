//! Imports ONNX models as [`coco_ir::Code`].
//!
//! ```
//! // A model of opset 13 that applies `Relu` to the floats `x`.
//! let file = b"\x08\x07\x3a\x1e\x0a\x0c\x0a\x01x\x12\x01y\x22\x04Relu\
//!     \x5a\x09\x0a\x01x\x12\x04\x0a\x02\x08\x01\x62\x03\x0a\x01y\x42\x02\x10\x0d";
//! assert!(enco_onnx::recognises(file));
//! let code = enco_onnx::import(nncc_core::Buffer::copy_of(file)?, None)?;
//! assert!(code.to_string().contains("%y: float32 = Unary(Clamp(min: 0.0, max: inf)) %x"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Models in float16 compute in float32, and round only at their outputs and where they cast to
//! float16.

#![forbid(unsafe_code)]

mod attribute;
pub mod document;
mod expr;
mod external;
mod file;
mod header;
mod importer;
mod node;
mod operators;
mod order;
mod proto;
mod scope;
mod tensor;

use std::path::Path;

use coco_ir::Code;
pub use nncc_compose::Error;
use nncc_core::Buffer;
use nncc_core::op::Definition;

pub use crate::header::{GraphHeader, Header};
pub use crate::operators::operators;

/// Translates an `.onnx` file into verified code, whose weights share the file's bytes.
///
/// External data is read from `folder`, which it cannot leave. The shapes of computed tensors are
/// inferred, never read. Time and memory are linear in the size of the files, whatever they hold.
pub fn import(file: Buffer, folder: Option<&Path>) -> Result<Code, Error> {
    import_with(file, folder, &[])
}

/// As [`import`], with custom operators of the caller's.
pub fn import_with(
    file: Buffer,
    folder: Option<&Path>,
    definitions: &[Definition],
) -> Result<Code, Error> {
    let (proto, bytes) = file::parse(file)?;
    importer::convert(&proto, bytes, folder, definitions)
}

/// Whether a file that starts with these bytes looks like an ONNX model. The format has no
/// identifier, but writers put the number of its version first.
pub fn recognises(file: &[u8]) -> bool {
    matches!(file, [0x08, 1..=0x7f, ..])
}
