//! The files that tensors come from. Each kind is known by its contents.

pub(crate) mod npy;
mod npz;
mod picture;
mod sound;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use enco::{Dim, Model, Port, Shape, Tensor};
use image::{DynamicImage, ImageFormat};

use self::picture::PictureFlags;
use self::sound::{Sound, SoundFlags};

const HEADING: &str = "Pictures and sounds";

/// Those of the files that [`read`] takes.
pub(crate) const EXTENSIONS: &[&str] = &[
    "npy", "npz", "jpg", "jpeg", "png", "bmp", "webp", "tif", "tiff", "wav", "flac",
];

/// What a file holds, or one array of an archive.
pub(crate) enum Contents {
    Array(Tensor),
    Picture(DynamicImage),
    Sound(Sound),
}

/// The arguments that say how pictures and sounds become tensors.
#[derive(clap::Args)]
pub(crate) struct Conversion {
    #[command(flatten)]
    picture: PictureFlags,
    #[command(flatten)]
    sound: SoundFlags,
}

/// What is in a file. The arrays of an archive come with their names, if they were saved under any.
pub(crate) fn read(path: &Path) -> Result<Vec<(Option<String>, Contents)>> {
    let bytes = fs::read(path)?;
    let picture = |format: ImageFormat, name: &str| {
        let picture =
            picture::decode(&bytes, format).with_context(|| format!("cannot decode the {name}"))?;
        anyhow::Ok(Contents::Picture(picture))
    };
    let contents = match &bytes[..] {
        [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => Contents::Array(npy::parse(&bytes)?),
        [b'P', b'K', 3, 4, ..] => {
            let arrays = npz::parse(&bytes)?.into_iter();
            return Ok(arrays
                .map(|(name, array)| (name, Contents::Array(array)))
                .collect());
        }
        [0xff, 0xd8, 0xff, ..] => picture(ImageFormat::Jpeg, "JPEG")?,
        [0x89, b'P', b'N', b'G', ..] => picture(ImageFormat::Png, "PNG")?,
        [b'B', b'M', ..] => picture(ImageFormat::Bmp, "BMP")?,
        [b'I', b'I', b'*' | b'+', 0, ..] | [b'M', b'M', 0, b'*' | b'+', ..] => {
            picture(ImageFormat::Tiff, "TIFF")?
        }
        [
            b'R',
            b'I',
            b'F',
            b'F',
            _,
            _,
            _,
            _,
            b'W',
            b'E',
            b'B',
            b'P',
            ..,
        ] => picture(ImageFormat::WebP, "WebP")?,
        [
            b'R',
            b'I',
            b'F',
            b'F',
            _,
            _,
            _,
            _,
            b'W',
            b'A',
            b'V',
            b'E',
            ..,
        ] => Contents::Sound(sound::wav::decode(&bytes).context("cannot decode the WAV")?),
        [b'f', b'L', b'a', b'C', ..] => {
            Contents::Sound(sound::flac::decode(bytes).context("cannot decode the FLAC")?)
        }
        _ => bail!(
            "expected a .npy file, a .npz file, a picture (JPEG, PNG, BMP, WebP, TIFF) or a sound (WAV, FLAC)"
        ),
    };
    Ok(vec![(None, contents)])
}

/// The files in and below `folder` that have one of these extensions and are not hidden, in order.
pub(crate) fn find(folder: &Path, extensions: &[&str]) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).with_context(|| folder.display().to_string())? {
        let entry = entry?;
        if entry.file_name().as_encoded_bytes().starts_with(b".") {
            continue;
        }
        let path = entry.path();
        let extension = path.extension().unwrap_or_default();
        if entry.file_type()?.is_dir() {
            found.extend(find(&path, extensions)?);
        } else if extensions
            .iter()
            .any(|wanted| extension.eq_ignore_ascii_case(wanted))
        {
            found.push(path);
        }
    }
    found.sort();
    Ok(found)
}

impl Conversion {
    /// Refuses flags that would do nothing to these inputs, since whoever gave them counts on them.
    pub(crate) fn check<'a>(
        &self,
        mut inputs: impl Iterator<Item = &'a Contents> + Clone,
    ) -> Result<()> {
        let has_picture = inputs
            .clone()
            .any(|contents| matches!(contents, Contents::Picture(_)));
        let has_sound = inputs.any(|contents| matches!(contents, Contents::Sound(_)));
        ensure!(
            has_picture || !self.picture.are_given(),
            "--normalize, --bgr and --crop are for pictures only"
        );
        ensure!(
            has_sound || !self.sound.are_given(),
            "--sample-rate and --full-scale are for sounds only"
        );
        Ok(())
    }

    /// A tensor for this `port` of the model, in `shape` if the user has given one. Arrays stay as
    /// they are.
    pub(crate) fn tensor(
        &self,
        contents: Contents,
        model: &Model,
        port: &Port,
        shape: Option<&Shape>,
    ) -> Result<Tensor> {
        let dims = || {
            let given = shape.map(|shape| shape.iter().copied().map(Dim::Fixed).collect());
            given
                .or_else(|| port.dims.clone())
                .with_context(|| format!("input {port} needs a --shape"))
        };
        match contents {
            Contents::Array(tensor) => Ok(tensor),
            Contents::Picture(picture) => self.picture.tensor(&picture, port, &dims()?),
            Contents::Sound(sound) => self.sound.tensor(sound, model, port, &dims()?),
        }
    }
}

/// The length of an axis, unless the model leaves it open.
fn fixed(dim: &Dim) -> Option<usize> {
    if let Dim::Fixed(length) = dim {
        Some(*length)
    } else {
        None
    }
}
