//! The caffemodel, of which only the layers' names and blobs matter.

use std::cell::Cell;
use std::collections::HashMap;

use half::f16;
use nncc_core::{Shape, Tensor};
use prost::Message;

use crate::error::{Error, Result, ensure};

/// Layers of one name all get its blobs, and each makes its own copy: this many times the file's size.
const USES_PER_BYTE: usize = 16;
/// What even the smallest file may hand out.
const BASE_ALLOWANCE: usize = 128 << 20;

/// The blobs of each layer.
pub(crate) struct Weights {
    layers: HashMap<String, Vec<Tensor>>,
    /// How many more bytes may be handed out.
    allowance: Cell<usize>,
}

impl Weights {
    pub(crate) fn read(file: &[u8]) -> Result<Self> {
        let network = Network::decode(file).map_err(|error| Error::Damaged(error.to_string()))?;
        let old = network.old_layers.into_iter().map(|layer| match layer.oldest {
            Some(oldest) => (oldest.name, oldest.blobs),
            None => (layer.name, layer.blobs),
        });
        let layers = network.layers.into_iter().map(|layer| (layer.name, layer.blobs)).chain(old);
        let convert = |(name, blobs): (Vec<u8>, Vec<Blob>)| {
            let name = String::from_utf8_lossy(&name).into_owned();
            match blobs.into_iter().map(Blob::into_tensor).collect() {
                Ok(tensors) => Ok((name, tensors)),
                Err(cause) => Err(Error::At { name, cause: Box::new(cause) }),
            }
        };
        let layers = layers.filter(|(_, blobs)| !blobs.is_empty()).map(convert).collect::<Result<_>>()?;
        let allowance = file.len().saturating_mul(USES_PER_BYTE).saturating_add(BASE_ALLOWANCE);
        Ok(Self { layers, allowance: allowance.into() })
    }

    pub(crate) fn of(&self, layer: &str) -> Result<&[Tensor]> {
        let blobs = self.layers.get(layer).map_or(&[][..], Vec::as_slice);
        let bytes: usize = blobs.iter().map(|blob| blob.bytes().len() + size_of::<Tensor>()).sum();
        ensure!(bytes <= self.allowance.get(), "so many layers of this name are over the limit on weights");
        self.allowance.update(|left| left - bytes);
        Ok(blobs)
    }
}

#[derive(Message)]
struct Network {
    #[prost(message, repeated, tag = "2")]
    old_layers: Vec<OldLayer>,
    #[prost(message, repeated, tag = "100")]
    layers: Vec<Layer>,
}

#[derive(Message)]
struct Layer {
    #[prost(bytes = "vec", tag = "1")]
    name: Vec<u8>,
    #[prost(message, repeated, tag = "7")]
    blobs: Vec<Blob>,
}

/// Caffe's V1.
#[derive(Message)]
struct OldLayer {
    #[prost(message, optional, tag = "1")]
    oldest: Option<OldestLayer>,
    #[prost(bytes = "vec", tag = "4")]
    name: Vec<u8>,
    #[prost(message, repeated, tag = "6")]
    blobs: Vec<Blob>,
}

/// Caffe's V0.
#[derive(Message)]
struct OldestLayer {
    #[prost(bytes = "vec", tag = "1")]
    name: Vec<u8>,
    #[prost(message, repeated, tag = "50")]
    blobs: Vec<Blob>,
}

#[derive(Message)]
struct Blob {
    #[prost(int64, optional, tag = "1")]
    num: Option<i64>,
    #[prost(int64, tag = "2")]
    channels: i64,
    #[prost(int64, tag = "3")]
    height: i64,
    #[prost(int64, tag = "4")]
    width: i64,
    #[prost(float, repeated, tag = "5")]
    floats: Vec<f32>,
    #[prost(message, optional, tag = "7")]
    shape: Option<Lengths>,
    #[prost(double, repeated, tag = "8")]
    doubles: Vec<f64>,
    /// NVIDIA's fork and OpenCV keep the values as bytes instead: 0 stands for f64, 1 for f32 and 2 for f16.
    #[prost(int32, tag = "10")]
    raw_type: i32,
    #[prost(bytes = "vec", tag = "12")]
    raw: Vec<u8>,
}

#[derive(Message)]
struct Lengths {
    #[prost(int64, repeated, tag = "1")]
    dims: Vec<i64>,
}

impl Blob {
    fn into_tensor(self) -> Result<Tensor> {
        let shape = match self.num {
            Some(num) => Shape::from_signed(&[num, self.channels, self.height, self.width])?,
            None => Shape::from_signed(&self.shape.unwrap_or_default().dims)?,
        };
        let values: Vec<f32> = match self.raw_type {
            _ if !self.doubles.is_empty() => self.doubles.into_iter().map(|value| value as f32).collect(),
            0 if !self.raw.is_empty() => {
                self.raw.as_chunks().0.iter().map(|&raw| f64::from_le_bytes(raw) as f32).collect()
            }
            1 if !self.raw.is_empty() => {
                self.raw.as_chunks().0.iter().map(|&raw| f32::from_le_bytes(raw)).collect()
            }
            2 if !self.raw.is_empty() => {
                self.raw.as_chunks().0.iter().map(|&raw| f16::from_le_bytes(raw).into()).collect()
            }
            _ => self.floats,
        };
        ensure!(values.len() == shape.count(), "a blob of the shape {shape} has {} values", values.len());
        Ok(Tensor::from_slice(shape.dims(), &values)?)
    }
}
