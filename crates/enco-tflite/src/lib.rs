//! Imports TensorFlow Lite (LiteRT) models as [`coco_ir::Code`].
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

mod error;
mod file;
mod node;
mod operators;
mod options;
// Generated. Planus declares its vector readers `unsafe`, though their bodies are safe code.
#[allow(dead_code, unreachable_pub, unsafe_code, clippy::enum_variant_names)]
mod schema;
mod subgraph;
mod tensor;

use coco_ir::{Builder, Code};
use nncc_core::Blob;

pub use crate::error::Error;
use crate::error::Result;
use crate::file::File;
use crate::operators::Operators;

/// Translates a `.tflite` file into verified code, whose weights share the file's bytes.
///
/// The shapes of computed tensors are inferred, never read. Time and memory are linear in the file's size,
/// whatever it holds.
pub fn import(file: &Blob) -> Result<Code> {
    let file = File::open(file)?;
    let subgraphs = file.tables(file.model.subgraphs()?)?;
    let operators = Operators::resolve(&file, &subgraphs)?;
    let main = *subgraphs.first().ok_or_else(|| Error::invalid("the model has no subgraph"))?;
    let mut builder = Builder::new(&file.text(main.name()?)?);
    for (key, value) in file.metadata()? {
        builder.metadata(&key, &value);
    }
    subgraph::convert(&file, main, &operators, &mut builder)?;
    Ok(builder.finish()?)
}

/// Whether a file that starts with these bytes claims to be a TFLite model.
pub fn recognises(file: &[u8]) -> bool {
    file.get(4..8) == Some(b"TFL3")
}
