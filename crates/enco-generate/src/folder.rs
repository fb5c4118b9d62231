//! The files of an exported model.

use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::de::DeserializeOwned;

use crate::{Error, Result};

/// Some exports keep their networks in this folder, and all else above it.
pub(crate) const NETWORKS: &str = "onnx";

pub(crate) struct Folder(pub(crate) PathBuf);

impl Folder {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let metadata = fs::metadata(path).map_err(|cause| Error::Io {
            path: path.to_owned(),
            cause,
        })?;
        if !metadata.is_dir() {
            return Err(Error::folder(
                path,
                "expected the folder that holds the model, its tokenizer.json and its configuration",
            ));
        }
        Ok(Self(path.to_owned()))
    }

    /// The first of these networks that it has, as ONNX or else in the IR's text form.
    pub(crate) fn network(&self, names: &[&str]) -> Option<PathBuf> {
        let places = |name| [self.0.join(name), self.0.join(NETWORKS).join(name)];
        names
            .iter()
            .flat_map(places)
            .flat_map(|path| [path.clone(), path.with_extension("coco")])
            .find(|path| path.is_file())
    }

    /// The text of a file, if it is there.
    pub(crate) fn text(&self, name: &str) -> Result<Option<String>> {
        let path = self.0.join(name);
        match fs::read(&path) {
            Ok(bytes) => Ok(Some(encoding_rs::UTF_8.decode(&bytes).0.into_owned())),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(cause) => Err(Error::Io { path, cause }),
        }
    }

    /// The contents of a JSON file, if it is there.
    pub(crate) fn json<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let parse =
            |text: String| serde_json::from_str(&text).map_err(|cause| self.blame(name, cause));
        self.text(name)?.map(parse).transpose()
    }

    pub(crate) fn blame(&self, name: &str, cause: impl std::fmt::Display) -> Error {
        Error::folder(&self.0.join(name), cause)
    }

    pub(crate) fn lacks(&self, what: &str) -> Error {
        Error::folder(&self.0, format!("it has no {what}"))
    }
}
