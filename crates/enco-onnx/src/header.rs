//! What a file says about itself. Texts are bytes, since not all exporters write UTF-8.

use nncc_compose::Error;
use prost::Message;

use crate::proto::Entry;

/// The descriptive fields of a model, each apart, where the imported code merges or drops them.
#[derive(Clone, PartialEq, Message)]
pub struct Header {
    /// The program that wrote it.
    #[prost(bytes = "vec", tag = "2")]
    pub producer: Vec<u8>,
    /// Its namespace.
    #[prost(bytes = "vec", tag = "4")]
    pub domain: Vec<u8>,
    /// The version of the model, not of the format.
    #[prost(int64, optional, tag = "5")]
    pub version: Option<i64>,
    /// Free text.
    #[prost(bytes = "vec", tag = "6")]
    pub description: Vec<u8>,
    /// Those of the main graph.
    #[prost(message, optional, tag = "7")]
    pub graph: Option<GraphHeader>,
    #[prost(message, repeated, tag = "14")]
    entries: Vec<Entry>,
}

/// The descriptive fields of a graph.
#[derive(Clone, PartialEq, Message)]
pub struct GraphHeader {
    /// Its name.
    #[prost(bytes = "vec", tag = "2")]
    pub name: Vec<u8>,
    /// Free text.
    #[prost(bytes = "vec", tag = "10")]
    pub description: Vec<u8>,
}

impl Header {
    /// Skips over the nodes and the weights, without looking at their bytes.
    pub fn read(file: &[u8]) -> Result<Self, Error> {
        Self::decode(file).map_err(|error| Error::Damaged(error.to_string()))
    }

    /// The keys and values that its author has added.
    pub fn entries(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.entries
            .iter()
            .map(|entry| (&entry.key[..], &entry.value[..]))
    }
}
