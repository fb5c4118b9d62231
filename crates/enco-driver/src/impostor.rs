//! Files that are taken for models by mistake, and what to do about each.

use crate::{Error, Result};

const PAGE: &str = "an HTML page; download the raw file rather than the page that shows it";
const CONVERT: &str = "convert the model to TFLite or ONNX";

/// Refuses a file that is known to be something else.
pub(crate) fn refuse(bytes: &[u8]) -> Result<()> {
    let text = bytes
        .strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(bytes)
        .trim_ascii_start();
    let opens = |mark: &str| {
        text.get(..mark.len())
            .is_some_and(|x| x.eq_ignore_ascii_case(mark.as_bytes()))
    };
    let what = match bytes {
        // A flatbuffer may start with any four bytes.
        [_, _, _, _, b'T', b'F', b'L', b'3', ..] | [_, _, _, _, b'C', b'I', b'R', b'0', ..] => {
            return Ok(());
        }
        _ if opens("version https://git-lfs") => {
            "a Git LFS pointer; fetch the file with `git lfs pull`".into()
        }
        _ if ["<!doctype html", "<html", "<head", "<!--"]
            .into_iter()
            .any(opens) =>
        {
            PAGE.into()
        }
        _ if opens("<?xml") => {
            "an XML document, as servers send in place of a file that they refuse".into()
        }
        [b'P', b'K', 3, 4, ..] => {
            format!("a zip archive; unpack it, or if PyTorch or Keras saved it, {CONVERT}")
        }
        [0x1f, 0x8b, 8, ..] => "a gzip archive; unpack it".into(),
        [0x89, b'H', b'D', b'F', ..] => format!("an HDF5 file; {CONVERT}"),
        _ => return Ok(()),
    };
    Err(Error::Import(format!("this is no model but {what}").into()))
}
