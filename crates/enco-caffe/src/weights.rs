//! The caffemodel, of which only the layers' names and blobs matter.

use std::collections::HashMap;

use nncc_compose::{Error, Result, ensure};
use nncc_core::{Shape, Tensor, f16};
use prost::Message;

// The types of a blob's raw bytes.
const RAW_F64: i32 = 0;
const RAW_F32: i32 = 1;
const RAW_F16: i32 = 2;

/// The blobs of each layer.
pub(crate) struct Weights {
    layers: HashMap<String, Vec<Tensor>>,
}

impl Weights {
    pub(crate) fn read(file: &[u8]) -> Result<Self> {
        let network = Caffemodel::decode(file)
            .map_err(|error| Error::Damaged(error.to_string()).at("the caffemodel"))?;
        let old = network
            .old_layers
            .into_iter()
            .map(|layer| match layer.oldest {
                Some(oldest) => (oldest.name, oldest.blobs),
                None => (layer.name, layer.blobs),
            });
        let layers = network
            .layers
            .into_iter()
            .map(|layer| (layer.name, layer.blobs))
            .chain(old);
        let convert = |(name, blobs): (Vec<u8>, Vec<StoredBlob>)| {
            let name = String::from_utf8_lossy(&name).into_owned();
            match blobs
                .into_iter()
                .map(StoredBlob::into_tensor)
                .collect::<Result<_>>()
            {
                Ok(tensors) => Ok((name, tensors)),
                Err(cause) => Err(cause.in_named("layer", name)),
            }
        };
        let layers = layers
            .filter(|(_, blobs)| !blobs.is_empty())
            .map(convert)
            .collect::<Result<_>>()?;
        Ok(Self { layers })
    }

    pub(crate) fn of(&self, layer: &str) -> &[Tensor] {
        self.layers.get(layer).map_or(&[], Vec::as_slice)
    }
}

#[derive(Message)]
struct Caffemodel {
    #[prost(message, repeated, tag = "2")]
    old_layers: Vec<OldLayer>,
    #[prost(message, repeated, tag = "100")]
    layers: Vec<StoredLayer>,
}

#[derive(Message)]
struct StoredLayer {
    #[prost(bytes = "vec", tag = "1")]
    name: Vec<u8>,
    #[prost(message, repeated, tag = "7")]
    blobs: Vec<StoredBlob>,
}

/// Caffe's V1.
#[derive(Message)]
struct OldLayer {
    #[prost(message, optional, tag = "1")]
    oldest: Option<OldestLayer>,
    #[prost(bytes = "vec", tag = "4")]
    name: Vec<u8>,
    #[prost(message, repeated, tag = "6")]
    blobs: Vec<StoredBlob>,
}

/// Caffe's V0.
#[derive(Message)]
struct OldestLayer {
    #[prost(bytes = "vec", tag = "1")]
    name: Vec<u8>,
    #[prost(message, repeated, tag = "50")]
    blobs: Vec<StoredBlob>,
}

#[derive(Message)]
struct StoredBlob {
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
    /// NVIDIA's fork and OpenCV keep the values as bytes instead.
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

impl StoredBlob {
    fn into_tensor(self) -> Result<Tensor> {
        let shape = match self.num {
            Some(num) => Shape::from_signed(&[num, self.channels, self.height, self.width])?,
            None => Shape::from_signed(&self.shape.unwrap_or_default().dims)?,
        };
        let values: Vec<f32> = match self.raw_type {
            _ if !self.doubles.is_empty() => {
                self.doubles.into_iter().map(|value| value as f32).collect()
            }
            RAW_F64 if !self.raw.is_empty() => self
                .raw
                .as_chunks()
                .0
                .iter()
                .map(|&raw| f64::from_le_bytes(raw) as f32)
                .collect(),
            RAW_F32 if !self.raw.is_empty() => self
                .raw
                .as_chunks()
                .0
                .iter()
                .map(|&raw| f32::from_le_bytes(raw))
                .collect(),
            RAW_F16 if !self.raw.is_empty() => self
                .raw
                .as_chunks()
                .0
                .iter()
                .map(|&raw| f16::from_le_bytes(raw).into())
                .collect(),
            _ => self.floats,
        };
        ensure!(
            values.len() == shape.count(),
            "a blob of the shape {shape} has {} values",
            values.len()
        );
        Ok(Tensor::from_slice(shape.dims(), &values)?)
    }
}
