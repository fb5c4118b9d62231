//! A model's inputs, from files or made up.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use enco::{DType, Input, Model, Port, Shape, Tensor, TensorType};
use nncc_core::{Buffer, f16};

use crate::load::Load;
use crate::npy;

#[derive(clap::Args)]
pub(crate) struct InputFiles {
    /// A .npy file for each input: in the model's order, or as NAME=FILE
    #[arg(short, long = "input", value_name = "FILE")]
    inputs: Vec<OsString>,
}

/// Tensors, each with the name of its input if it was given one.
pub(crate) struct Inputs(Vec<(Option<String>, Tensor)>);

impl InputFiles {
    pub(crate) fn is_empty(&self) -> bool {
        self.inputs.is_empty()
    }

    pub(crate) fn read(&self, load: &Load, model: &Model) -> Result<Inputs> {
        let inputs = self.inputs.iter().map(|argument| {
            let (name, path) = split(argument, model);
            Ok((name.map(str::to_owned), npy::read(path).with_context(|| path.display().to_string())?))
        });
        let inputs = Inputs(inputs.collect::<Result<_>>()?);
        let mut unnamed = inputs.0.iter().filter(|(name, _)| name.is_none());
        for (port, shape) in model.inputs().iter().zip(load.given_shapes(model)?) {
            let named = inputs.0.iter().find(|(name, _)| name.as_ref() == Some(&port.name));
            if let Some(((_, tensor), shape)) = named.or_else(|| unnamed.next()).zip(shape) {
                let found = tensor.shape();
                ensure!(
                    *found == shape,
                    "--shape says {shape} for input {:?}, but its file has {found}",
                    port.name
                );
            }
        }
        Ok(inputs)
    }
}

/// Tells `NAME=FILE` from a path. Both a name and a path may have `=` in them.
fn split<'a>(argument: &'a OsString, model: &Model) -> (Option<&'a str>, &'a Path) {
    let named = argument.to_str().and_then(|text| {
        let cuts = || text.match_indices('=').map(|(at, _)| (&text[..at], Path::new(&text[at + 1..])));
        let known = cuts().find(|(name, _)| model.inputs().iter().any(|port| port.name == *name));
        known.or_else(|| cuts().find(|(_, path)| path.exists() && !Path::new(text).exists()))
    });
    named.map_or((None, Path::new(argument)), |(name, path)| (Some(name), path))
}

impl Inputs {
    /// Repeatable noise for real numbers, and zeros for plain integers, which may be indices.
    pub(crate) fn made_up(model: &Model, shapes: Vec<Shape>) -> Result<Self> {
        let inputs = model.inputs().iter().zip(shapes).map(|(port, shape)| Ok((None, noise(port, shape)?)));
        Ok(Self(inputs.collect::<Result<_>>()?))
    }

    pub(crate) fn borrow<'a>(&'a self) -> Vec<Input<'a>> {
        let borrow = |(name, tensor): &'a (Option<String>, Tensor)| {
            name.as_ref().map_or(tensor.into(), |name| Input::from(tensor).named(name))
        };
        self.0.iter().map(borrow).collect()
    }
}

fn noise(port: &Port, shape: Shape) -> Result<Tensor> {
    let ty = TensorType::new(port.dtype, shape);
    let mut bytes = Buffer::zeroed(ty.bytes())?;
    for (n, element) in bytes.chunks_exact_mut(port.dtype.size()).enumerate() {
        let byte = (n as u32).wrapping_mul(0x9e37_79b9).to_be_bytes()[0];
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
