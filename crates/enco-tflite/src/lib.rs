//! Imports TensorFlow Lite (LiteRT) and circle models as [`coco_ir::Code`].
//!
//! ```
//! use nncc_core::Blob;
//!
//! let file = Blob::copy_of(&std::fs::read("../../tests/models/shapes.tflite")?)?;
//! assert!(enco_tflite::recognises(&file));
//! let code = enco_tflite::import(&file)?;
//! let output = &code.module.outputs()[0];
//! assert_eq!(output.name, "probabilities");
//! assert_eq!(code.module[output.object].shape().unwrap().dims(), [1, 4]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![deny(unsafe_code)]

mod blockwise;
pub mod document;
mod error;
mod fields;
mod file;
mod flexbuffer;
mod importer;
mod operator;
mod operators;
mod options;
mod ports;
mod schema;
mod signature;
mod sparse;
mod subgraph;
mod tensor;

use coco_ir::Code;
pub use nncc_compose::Error;
use nncc_core::Blob;
use nncc_core::op::Definition;

use crate::file::File;
use crate::importer::Importer;
pub use crate::operators::operators;
pub use crate::signature::{DeclaredTensor, EntryPoint, Interface, interfaces};

/// Translates a `.tflite` or `.circle` file into verified code, whose weights share the file's
/// bytes.
///
/// The shapes of computed tensors are inferred, never read. Time and memory are linear in the
/// file's size, whatever it holds.
pub fn import(file: &Blob) -> Result<Code, Error> {
    import_with(file, Engine::LiteRt, &[])
}

/// An engine whose integer results can be reproduced bit for bit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Engine {
    /// LiteRT's reference kernels.
    #[default]
    LiteRt,
    /// TensorFlow Lite Micro's reference kernels.
    Micro,
}

/// As [`import`], with the arithmetic of `engine`, and custom operators of the caller's.
pub fn import_with(file: &Blob, engine: Engine, definitions: &[Definition]) -> Result<Code, Error> {
    import_entry_point(file, &EntryPoint::default(), engine, definitions)
}

/// As [`import_with`], for any of the file's signatures.
pub fn import_entry_point(
    file: &Blob,
    entry_point: &EntryPoint,
    engine: Engine,
    definitions: &[Definition],
) -> Result<Code, Error> {
    let importer = Importer::new(File::open(file)?, engine, definitions)?;
    ports::convert_main(&importer, entry_point)?;
    importer
        .composer
        .finish()?
        .finish()
        .map_err(Error::unverified)
}

/// Whether a file that starts with these bytes claims to be a TFLite or circle model.
pub fn recognises(file: &[u8]) -> bool {
    matches!(file.get(4..8), Some(b"TFL3" | b"CIR0"))
}
