//! A model's inputs, from files or made up.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use enco::{DType, Input, Model, Port, Shape, Tensor, TensorType};
use nncc_core::{Buffer, f16};

use crate::files::{self, Contents, Conversion};
use crate::load::{self, Load, Shapes};

#[derive(clap::Args)]
pub(crate) struct InputFiles {
    /// A .npy file, a picture or a sound for each input, in the model's order or as NAME=FILE; or a
    /// .npz for several
    #[arg(short, long = "input", value_name = "FILE")]
    inputs: Vec<OsString>,
    #[command(flatten)]
    conversion: Conversion,
}

/// Tensors, each with the name of its input if it was given one.
pub(crate) struct Inputs(Vec<(Option<String>, Tensor)>);

impl InputFiles {
    pub(crate) fn is_empty(&self) -> bool {
        self.inputs.is_empty()
    }

    pub(crate) fn read(&self, load: &Load, model: &Model) -> Result<Inputs> {
        self.reader(load, model)
            .read(self.inputs.iter().map(|argument| split(argument, model)))
    }

    pub(crate) fn reader<'a>(&'a self, load: &'a Load, model: &'a Model) -> Reader<'a> {
        Reader {
            conversion: &self.conversion,
            shapes: &load.given,
            model,
        }
    }

    /// The files of `-i`, and those that the model is loaded from.
    pub(crate) fn sources(&self, load: &Load, model: &Model) -> Vec<PathBuf> {
        let inputs = self
            .inputs
            .iter()
            .map(|argument| split(argument, model).1.to_owned());
        inputs.chain(load.sources()).collect()
    }

    pub(crate) fn read_or_make_up(&self, load: &Load, model: &Model) -> Result<Inputs> {
        if self.is_empty() {
            Inputs::made_up(model, load.shapes(model)?)
        } else {
            self.read(load, model)
        }
    }
}

/// Turns files into the inputs of a model.
pub(crate) struct Reader<'a> {
    pub(crate) conversion: &'a Conversion,
    pub(crate) shapes: &'a Shapes,
    pub(crate) model: &'a Model,
}

impl Reader<'_> {
    /// For a file that has all the inputs.
    pub(crate) fn read_one(&self, path: &Path) -> Result<Inputs> {
        self.read([(None, path)].into_iter())
    }

    fn read<'a>(&self, files: impl Iterator<Item = (Option<&'a str>, &'a Path)>) -> Result<Inputs> {
        let mut found = Vec::new();
        for (name, path) in files {
            let entries = entries(name, path).with_context(|| path.display().to_string())?;
            found.extend(
                entries
                    .into_iter()
                    .map(|(name, contents)| (name, path, contents)),
            );
        }
        self.conversion
            .check(found.iter().map(|(.., contents)| contents))?;

        let ports = self.model.inputs();
        let shapes = self.shapes.of(self.model)?;
        // What has no name goes, in order, to the inputs that nothing names.
        let is_named = |port: &Port| {
            found
                .iter()
                .any(|(name, ..)| name.as_ref() == Some(&port.name))
        };
        let free: Vec<_> = (0..ports.len()).filter(|&n| !is_named(&ports[n])).collect();
        let mut free = free.into_iter();
        let mut inputs = Vec::new();
        for (name, path, contents) in found {
            let position = match &name {
                Some(name) => ports.iter().position(|port| port.name == *name),
                None => free.next(),
            };
            let tensor = match (position, contents) {
                (Some(n), contents) => self.fit(contents, &ports[n], shapes[n].as_ref()),
                // The session says what is wrong.
                (None, Contents::Array(tensor)) => Ok(tensor),
                (None, _) => {
                    let names: Vec<_> = ports.iter().map(|port| &port.name).collect();
                    Err(anyhow!(
                        "there is no input for it; the model takes {names:?}"
                    ))
                }
            };
            inputs.push((name, tensor.with_context(|| path.display().to_string())?));
        }
        Ok(Inputs(inputs))
    }

    fn fit(&self, contents: Contents, port: &Port, shape: Option<&Shape>) -> Result<Tensor> {
        let tensor = self.conversion.tensor(contents, self.model, port, shape)?;
        if let Some(shape) = shape {
            let found = tensor.shape();
            ensure!(
                found == shape,
                "--shape says {shape} for input {:?}, but the file has {found}",
                port.name
            );
        }
        Ok(tensor)
    }
}

/// The files in a folder that can be inputs, of which there is at least one.
pub(crate) fn samples(folder: &Path) -> Result<Vec<PathBuf>> {
    let paths = files::find(folder, files::EXTENSIONS)?;
    ensure!(
        !paths.is_empty(),
        "{}: it has no picture, sound, .npy or .npz file",
        folder.display()
    );
    Ok(paths)
}

/// What is in a file. A `name` picks that array of an archive, or its only one.
fn entries(name: Option<&str>, path: &Path) -> Result<Vec<(Option<String>, Contents)>> {
    let mut entries = files::read(path)?;
    let Some(name) = name else { return Ok(entries) };
    let picked = entries
        .iter()
        .position(|(key, _)| entries.len() == 1 || key.as_deref() == Some(name));
    let (_, contents) =
        entries.swap_remove(picked.with_context(|| format!("it has no array {name:?}"))?);
    Ok(vec![(Some(name.to_owned()), contents)])
}

/// Tells `NAME=FILE` from a path: by the name of an input, or else by which of the two is a file.
fn split<'a>(argument: &'a OsString, model: &Model) -> (Option<&'a str>, &'a Path) {
    let named = argument.to_str().and_then(|text| {
        let cuts = || load::cuts(text).map(|(name, path)| (name, Path::new(path)));
        let known = cuts().find(|(name, _)| model.inputs().iter().any(|port| port.name == *name));
        known.or_else(|| cuts().find(|(_, path)| path.exists() && !Path::new(text).exists()))
    });
    named.map_or((None, Path::new(argument)), |(name, path)| {
        (Some(name), path)
    })
}

impl Inputs {
    /// Repeatable noise for real numbers, and zeros for plain integers, which may be indices.
    fn made_up(model: &Model, shapes: Vec<Shape>) -> Result<Self> {
        let inputs = model
            .inputs()
            .iter()
            .zip(shapes)
            .map(|(port, shape)| Ok((None, noise(port, shape)?)));
        Ok(Self(inputs.collect::<Result<_>>()?))
    }

    pub(crate) fn borrow<'a>(&'a self) -> Vec<Input<'a>> {
        let borrow = |(name, tensor): &'a (Option<String>, Tensor)| {
            name.as_ref()
                .map_or(tensor.into(), |name| Input::from(tensor).named(name))
        };
        self.0.iter().map(borrow).collect()
    }
}

fn noise(port: &Port, shape: Shape) -> Result<Tensor> {
    // 2^32 over the golden ratio, whose multiples spread evenly over the range.
    const GOLDEN_RATIO: u32 = 0x9e37_79b9;
    let ty = TensorType::new(port.dtype, shape);
    let mut bytes = Buffer::zeroed(ty.bytes())?;
    for (n, element) in bytes.chunks_exact_mut(port.dtype.size()).enumerate() {
        let [byte, ..] = (n as u32).wrapping_mul(GOLDEN_RATIO).to_be_bytes();
        let real = f32::from(byte) / 256.0;
        match port.dtype {
            DType::F16 => element.copy_from_slice(&f16::from_f32(real).to_ne_bytes()),
            DType::F32 => element.copy_from_slice(&real.to_ne_bytes()),
            DType::F64 => element.copy_from_slice(&f64::from(real).to_ne_bytes()),
            _ if port.quant.is_some() => element.fill(byte),
            _ => {}
        }
    }
    Ok(Tensor::new(ty, bytes.into())?)
}
