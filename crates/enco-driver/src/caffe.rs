//! The two files of a Caffe model, which have no mark but their names.

use std::fs;
use std::path::Path;

use coco_ir::Code;

use crate::impostor::refuse;
use crate::{Error, Model, Options, Result};

impl Model {
    /// Loads the contents of a `.prototxt` and of its `.caffemodel`.
    pub fn from_caffe(network: &[u8], weights: &[u8], options: &Options) -> Result<Self> {
        [network, weights].into_iter().try_for_each(refuse)?;
        Self::from_code(
            enco_caffe::import(network, weights).map_err(|error| Error::Import(error.into()))?,
            options,
        )
    }
}

/// Imports `bytes`, which are those of `path`, if that is one of the two. The other has the same
/// stem.
pub(crate) fn import(bytes: &[u8], path: &Path) -> Option<Result<Code>> {
    let extension = path.extension()?.to_str()?;
    let has_weights = extension.eq_ignore_ascii_case("caffemodel");
    (has_weights || extension.eq_ignore_ascii_case("prototxt")).then(|| {
        let other = path.with_extension(if has_weights {
            "prototxt"
        } else {
            "caffemodel"
        });
        let missing = |cause| {
            format!(
                "a Caffe model also needs the file {}: {cause}",
                other.display()
            )
        };
        let read = || {
            fs::read(&other)
                .map_err(Error::from)
                .and_then(|bytes| refuse(&bytes).map(|()| bytes))
        };
        let other = read().map_err(|cause| Error::Import(missing(cause).into()))?;
        let code = if has_weights {
            enco_caffe::import(&other, bytes)
        } else {
            enco_caffe::import(bytes, &other)
        };
        code.map_err(|error| Error::Import(error.into()))
    })
}
