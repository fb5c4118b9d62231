//! The files that tensors come from. Each kind is known by its contents.

mod normalize;
pub(crate) mod npy;
mod npz;
mod picture;
mod pixels;
mod resample;
mod sound;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use enco::{Dim, Port, Shape, Tensor};

use self::picture::Picture;
use self::sound::Sound;

const HEADING: &str = "Pictures and sounds";

/// What a file holds, or one array of an archive.
pub(crate) enum Contents {
    Array(Tensor),
    Picture(Picture),
    Sound(Sound),
}

/// The arguments that say how pictures and sounds become tensors.
#[derive(clap::Args)]
pub(crate) struct Conversion {
    #[command(flatten)]
    pixels: pixels::Pixels,
    /// The rate that the model was trained on, to which sounds are brought [default: the file's]
    #[arg(long, value_name = "HZ", help_heading = HEADING, value_parser = clap::value_parser!(u32).range(sound::RATES))]
    sample_rate: Option<u32>,
}

/// What is in a file. The arrays of an archive come with their names, if they were saved under any.
pub(crate) fn read(path: &Path) -> Result<Vec<(Option<String>, Contents)>> {
    let bytes = fs::read(path)?;
    let contents = match &bytes[..] {
        [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => Contents::Array(npy::parse(&bytes)?),
        [b'P', b'K', 3, 4, ..] => {
            return Ok(npz::parse(&bytes)?.into_iter().map(|(name, x)| (name, Contents::Array(x))).collect());
        }
        [0xff, 0xd8, 0xff, ..] => {
            Contents::Picture(Picture::from_jpeg(&bytes).context("cannot decode the JPEG")?)
        }
        [0x89, b'P', b'N', b'G', ..] => {
            Contents::Picture(Picture::from_png(&bytes).context("cannot decode the PNG")?)
        }
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'A', b'V', b'E', ..] => {
            Contents::Sound(Sound::from_wav(&bytes).context("cannot decode the WAV")?)
        }
        _ => bail!("expected a .npy file, a .npz file, a JPEG, a PNG or a WAV"),
    };
    Ok(vec![(None, contents)])
}

/// The files in and below `folder` that have one of these extensions and are not hidden, in order.
pub(crate) fn find(folder: &Path, extensions: &[&str]) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).with_context(|| folder.display().to_string())? {
        let (entry, path) = entry.map(|entry| (entry.file_type(), entry.path()))?;
        if path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".")) {
            continue;
        }
        if entry?.is_dir() {
            found.extend(find(&path, extensions)?);
        } else if path
            .extension()
            .is_some_and(|found| extensions.iter().any(|x| found.eq_ignore_ascii_case(x)))
        {
            found.push(path);
        }
    }
    found.sort();
    Ok(found)
}

impl Conversion {
    /// Refuses flags that would do nothing to these inputs, since whoever gave them counts on them.
    pub(crate) fn check<'a>(&self, mut inputs: impl Iterator<Item = &'a Contents> + Clone) -> Result<()> {
        let has_picture = inputs.clone().any(|contents| matches!(contents, Contents::Picture(_)));
        let has_sound = inputs.any(|contents| matches!(contents, Contents::Sound(_)));
        ensure!(
            has_picture || !self.pixels.is_given(),
            "--normalize, --bgr and --crop are for JPEG and PNG files only"
        );
        ensure!(has_sound || self.sample_rate.is_none(), "--sample-rate is for WAV files only");
        Ok(())
    }
}

impl Contents {
    /// A tensor for `port`, in `shape` if the user has given one. Arrays stay as they are.
    pub(crate) fn into_tensor(self, port: &Port, shape: Option<&Shape>, how: &Conversion) -> Result<Tensor> {
        let dims = || {
            let given = shape.map(|shape| shape.iter().copied().map(Dim::Fixed).collect());
            given.or_else(|| port.dims.clone()).with_context(|| format!("input {port} needs a --shape"))
        };
        match self {
            Self::Array(tensor) => Ok(tensor),
            Self::Picture(picture) => how.pixels.tensor(picture, port, &dims()?),
            Self::Sound(sound) => sound.tensor(port, &dims()?, how.sample_rate),
        }
    }
}

/// The length of an axis, unless the model leaves it open.
fn fixed(dim: &Dim) -> Option<usize> {
    if let Dim::Fixed(length) = dim { Some(*length) } else { None }
}
