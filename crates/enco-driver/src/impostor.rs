//! Files that are taken for models by mistake, and what to do about each.

use crate::{Error, Result};

const PAGE: &str = "an HTML page; download the raw file rather than the page that shows it";
const CONVERT: &str = "convert the model to TFLite or ONNX";
const ORT: &str =
    "a file in ONNX Runtime's own format; use the .onnx file that it was converted from";
const GGUF: &str = "a GGUF file, which has weights without a graph; download the model's ONNX \
    version, or export the original with `optimum-cli export onnx`";
const SAFETENSORS: &str = "a safetensors file, which has weights without a graph; export the \
    model with `optimum-cli export onnx` or `torch.onnx.export`";
const PYTORCH: &str = "a PyTorch file; load it in PyTorch, and export the model with \
    `torch.onnx.export` or `litert_torch.convert`";
const PICKLE: &str = "a Python pickle; load it in Python, and export the model to ONNX, as \
    skl2onnx and onnxmltools do";

/// How the pickle starts that PyTorch wrote before it used zip archives.
const PYTORCH_PICKLE: &[u8] = b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46";

/// The ends of names that only PyTorch gives to the members of an archive.
const PYTORCH_MEMBERS: [&[u8]; 2] = [b"/data.pkl", b"/archive_format"];

/// How many bytes at either end of an archive are searched for them. The list of members is last.
const SEARCHED_BYTES: usize = 1 << 20;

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
        [_, _, 0, 0, b'O', b'R', b'T', b'M', ..] => ORT.into(),
        [b'G', b'G', b'U', b'F', ..] => GGUF.into(),
        // The length of a header in JSON, and its start.
        [_, _, _, _, 0, 0, 0, 0, b'{', b'"', ..] => SAFETENSORS.into(),
        _ if is_pytorch(bytes) => PYTORCH.into(),
        [0x80, 2..=5, ..] => PICKLE.into(),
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
            format!("a zip archive; unpack it, or if Keras saved it, {CONVERT}")
        }
        [0x1f, 0x8b, 8, ..] => "a gzip archive; unpack it".into(),
        [0x89, b'H', b'D', b'F', ..] => format!("an HDF5 file; {CONVERT}"),
        _ => return Ok(()),
    };
    Err(Error::Import(format!("this is no model but {what}").into()))
}

fn is_pytorch(bytes: &[u8]) -> bool {
    let length = bytes.len().min(SEARCHED_BYTES);
    let ends = [&bytes[..length], &bytes[bytes.len() - length..]];
    let is_named = |name: &[u8]| {
        let mut windows = ends.iter().flat_map(|end| end.windows(name.len()));
        windows.any(|window| window == name)
    };
    bytes.starts_with(PYTORCH_PICKLE)
        || bytes.starts_with(b"PK\x03\x04") && PYTORCH_MEMBERS.into_iter().any(is_named)
}
