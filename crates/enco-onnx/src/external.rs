//! Tensors that lie in files beside the model.

use std::collections::HashMap;
use std::error::Error as StdError;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Component, Path, PathBuf};

use nncc_compose::{Result, invalid};
use nncc_core::{Blob, Buffer};

use crate::proto;

/// How many times over a file may be read, by tensors that overlap without being the same.
const READS_PER_BYTE: u64 = 4;

/// The folder that external data must lie in, and what has been read from it.
pub(crate) struct External {
    folder: Option<PathBuf>,
    parts: HashMap<(PathBuf, u64, usize), Blob>,
    spent: HashMap<PathBuf, u64>,
}

impl External {
    pub(crate) fn new(folder: Option<&Path>) -> Self {
        // The parent of a bare file name is the empty path, which cannot be resolved.
        let folder = folder.map(|folder| Path::new(".").join(folder));
        Self {
            folder,
            parts: HashMap::new(),
            spent: HashMap::new(),
        }
    }

    /// The bytes of `tensor`, whose type says that there are `length` of them.
    pub(crate) fn read(&mut self, tensor: &proto::Tensor, length: usize) -> Result<Blob> {
        let field = |key: &str| {
            let entry = tensor
                .external_data
                .iter()
                .find(|entry| entry.key == key.as_bytes());
            entry.map(|entry| String::from_utf8_lossy(&entry.value).into_owned())
        };
        let number = |key: &str| {
            let parse = |text: String| {
                text.parse::<u64>()
                    .map_err(|_| format!("the {key} {text:?} is no number"))
            };
            field(key).map(parse).transpose()
        };
        let location = field("location").unwrap_or_default();
        let mut read = || match number("length")? {
            Some(stated) if stated != 0 && stated != length as u64 => {
                Err(format!("the tensor takes {length} bytes, but {stated} are given").into())
            }
            _ => self.part(
                self.resolve(&location)?,
                number("offset")?.unwrap_or(0),
                length,
            ),
        };
        read().map_err(|cause| invalid!("cannot read the external data {location:?}: {cause}"))
    }

    fn resolve(&self, location: &str) -> Result<PathBuf, Box<dyn StdError>> {
        const OUTSIDE: &str =
            "it must be a file inside the model's folder, and no link to one outside";
        let folder = self
            .folder
            .as_ref()
            .ok_or("the model must be loaded from its path")?
            .canonicalize()?;
        // Exporters on Windows write its separator.
        let relative = PathBuf::from(location.replace('\\', "/"));
        if !relative
            .components()
            .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
        {
            return Err(OUTSIDE.into());
        }
        let path = folder.join(relative).canonicalize()?;
        if path.starts_with(&folder) && path.is_file() {
            Ok(path)
        } else {
            Err(OUTSIDE.into())
        }
    }

    fn part(
        &mut self,
        path: PathBuf,
        offset: u64,
        length: usize,
    ) -> Result<Blob, Box<dyn StdError>> {
        let key = (path, offset, length);
        if let Some(part) = self.parts.get(&key) {
            return Ok(part.clone());
        }
        let mut file = File::open(&key.0)?;
        let size = file.metadata()?.len();
        if offset.saturating_add(length as u64) > size {
            return Err(
                format!("it has {size} bytes, too few for {length} at byte {offset}").into(),
            );
        }
        let spent = self.spent.entry(key.0.clone()).or_default();
        *spent += length as u64;
        if *spent / READS_PER_BYTE > size {
            return Err(
                format!("its tensors overlap, to over {READS_PER_BYTE} times its size").into(),
            );
        }
        let mut bytes = Buffer::apart(length)?;
        file.seek(SeekFrom::Start(offset))?;
        file.read_exact(&mut bytes)?;
        Ok(self.parts.entry(key).or_insert(bytes.into()).clone())
    }
}
