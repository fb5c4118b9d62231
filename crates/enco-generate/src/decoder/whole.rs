//! The inputs with which a network takes a whole text at once.

use std::path::Path;

use enco::{Dim, Model, Port, Shape, Tensor, TensorType};
use nncc_core::Blob;

use super::numbers::Numbers;
use super::ports::{Names, Past, Role};
use crate::config::Config;
use crate::folder::{Folder, NETWORKS};
use crate::text::Tokenizer;
use crate::{Error, Result};

/// A longer text is cut into pieces of so many tokens.
const PIECE: usize = 256;

/// Turns text into inputs for a language model or a text encoder, as calibrating one needs them.
pub struct TextInputs {
    tokenizer: Tokenizer,
    feeds: Vec<Feed>,
    piece: usize,
    /// Whether the network takes no shorter one.
    is_fixed: bool,
}

enum Feed {
    Numbers(Port, Role),
    EmptyCache(Tensor),
}

impl TextInputs {
    /// For the `model` that was loaded from `path`, in an exported folder.
    pub fn beside(path: impl AsRef<Path>, model: &Model) -> Result<Self> {
        let path = path.as_ref();
        let own = Path::new(".").join(path.parent().unwrap_or(path));
        let above = own.ends_with(NETWORKS).then(|| own.join(".."));
        let folder = Folder::open(&above.unwrap_or(own))?;
        let tokenizer = Tokenizer::load(&folder)?;
        let config = Config::read_if_any(&folder)?.unwrap_or_default();
        let names = Names::of(&config);
        let feed = |port: &Port| match names.role(&port.name) {
            Some(Role::Past) => {
                let past = Past::of(port, &config).map_err(|cause| Error::folder(path, cause))?;
                let ty = TensorType::new(past.dtype, Shape::new(past.dims)?);
                Ok(Feed::EmptyCache(Tensor::new(ty, Blob::default())?))
            }
            Some(
                role @ (Role::Ids
                | Role::Mask
                | Role::Positions
                | Role::CachePositions
                | Role::TokenTypes
                | Role::UsesCache
                | Role::LogitCount),
            ) => Ok(Feed::Numbers(port.clone(), role)),
            _ => Err(Error::folder(
                path,
                format!("no text can feed its input {port}"),
            )),
        };
        let feeds = model.inputs().iter().map(feed).collect::<Result<_>>()?;
        let ids = model
            .inputs()
            .iter()
            .find(|port| names.role(&port.name) == Some(Role::Ids));
        let fixed = ids.and_then(|port| match port.dims.as_ref()?.last()? {
            Dim::Fixed(length) => Some(*length),
            Dim::Open { .. } => None,
        });
        let piece = fixed
            .unwrap_or(config.context.unwrap_or(PIECE).min(PIECE))
            .max(1);
        Ok(Self {
            tokenizer,
            feeds,
            piece,
            is_fixed: fixed.is_some(),
        })
    }

    /// For each piece of the text, a tensor for each input. Line ends of any kind count as `\n`.
    pub fn of(&self, text: &str) -> Result<impl Iterator<Item = Result<Vec<Tensor>>>> {
        let tokens = self
            .tokenizer
            .encode(&text.replace("\r\n", "\n").replace('\r', "\n"), true)?;
        let starts = (0..tokens.len()).step_by(self.piece);
        Ok(starts.filter_map(move |start| {
            let piece = &tokens[start..tokens.len().min(start + self.piece)];
            let suits = !self.is_fixed || piece.len() == self.piece;
            suits.then(|| self.feeds.iter().map(|feed| feed.tensor(piece)).collect())
        }))
    }
}

impl Feed {
    fn tensor(&self, tokens: &[u32]) -> Result<Tensor> {
        let (port, role) = match self {
            Self::EmptyCache(tensor) => return Ok(tensor.clone()),
            Self::Numbers(port, role) => (port, role),
        };
        let mut numbers = Numbers::new(port, role.usual_rank());
        match role {
            Role::Ids => numbers.set(tokens.len(), |n| tokens[n] as usize),
            Role::Mask => numbers.set(tokens.len(), |_| 1),
            Role::Positions | Role::CachePositions => numbers.set(tokens.len(), |n| n),
            Role::UsesCache => numbers.set(1, |_| 0),
            Role::LogitCount => numbers.set(1, |_| tokens.len()),
            _ => numbers.set(tokens.len(), |_| 0),
        }
        Ok(numbers.input().to_tensor()?)
    }
}
