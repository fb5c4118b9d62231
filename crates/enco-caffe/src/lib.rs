//! Imports Caffe models as [`coco_ir::Code`]: BVLC's layers for inference, and those of SSD.
//!
//! ```
//! let prototxt = r#"
//!     input: "data" input_shape { dim: [1, 3, 8, 8] }
//!     layer { name: "relu" type: "ReLU" bottom: "data" top: "positive" }
//! "#;
//! let code = enco_caffe::import(prototxt.as_bytes(), &[])?;
//! assert_eq!(code.module.outputs()[0].name, "positive");
//! # Ok::<(), enco_caffe::Error>(())
//! ```

#![forbid(unsafe_code)]

mod layer;
mod layers;
mod network;
mod text;
mod weights;

use coco_ir::Code;
pub use nncc_compose::Error;
use nncc_compose::{Budget, Result};

/// What even the smallest model may expand to, in bytes.
const BASE_BUDGET: usize = 128 << 20;

/// Translates the contents of a `.prototxt` and its `.caffemodel` into verified code.
///
/// Caffe reshapes a network for each input, so the lengths of inputs are open, with the file's as
/// defaults. Only the channels of an image are fixed. The outputs are the blobs that no layer
/// consumes, in the file's order.
pub fn import(prototxt: &[u8], caffemodel: &[u8]) -> Result<Code> {
    let network = text::parse(&encoding_rs::UTF_8.decode(prototxt).0)?;
    let weights = weights::Weights::read(caffemodel)?;
    network::convert(
        &network,
        &weights,
        Budget::new(prototxt.len() + caffemodel.len(), BASE_BUDGET),
    )
}

/// The types of layer that [`import`] takes, sorted.
pub fn operators() -> Vec<&'static str> {
    layers::TABLE.iter().map(|&(name, _)| name).collect()
}
