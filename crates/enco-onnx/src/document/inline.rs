//! Moves external data into the tensors that refer to it.

use nncc_compose::Result;
use prost::Message;
use prost::bytes::Bytes;

use super::wire::{self, damaged};
use crate::external::External;
use crate::{proto, tensor};

/// The messages that can have a tensor somewhere inside.
#[derive(Clone, Copy)]
pub(super) enum Kind {
    Model,
    Function,
    Graph,
    Node,
    Attribute,
    SparseTensor,
    Tensor,
}

impl Kind {
    fn of_field(self, tag: usize) -> Option<Self> {
        Some(match (self, tag) {
            (Self::Model, 7) | (Self::Attribute, 6) => Self::Graph,
            (Self::Model, 25) => Self::Function,
            (Self::Graph, 1) | (Self::Function, 7) => Self::Node,
            (Self::Node, 5) | (Self::Function, 11) => Self::Attribute,
            (Self::Graph, 15) | (Self::Attribute, 22) => Self::SparseTensor,
            (Self::Graph | Self::Attribute, 5) | (Self::SparseTensor, 1 | 2) => Self::Tensor,
            _ => return None,
        })
    }
}

/// The parser has bounded the depth of the recursion.
pub(super) fn inline(message: &Bytes, kind: Kind, external: &mut External) -> Result<Bytes> {
    const RAW: usize = 9;
    const LOCATION: [usize; 2] = [13, 14];
    if let Kind::Tensor = kind {
        let stored = proto::Tensor::decode(message.clone()).map_err(damaged)?;
        if !stored.is_external {
            return Ok(message.clone());
        }
        let data = external.read(&stored, tensor::stored_type(&stored)?.bytes())?;
        let mut inlined = wire::without(message, &LOCATION)?;
        wire::append(&mut inlined, RAW, &data);
        return Ok(inlined.into());
    }
    let mut inlined = Vec::new();
    for field in wire::fields(message)? {
        match kind.of_field(field.tag) {
            Some(inner) => wire::append(
                &mut inlined,
                field.tag,
                &inline(&field.value, inner, external)?,
            ),
            None => inlined.extend(field.whole),
        }
    }
    Ok(inlined.into())
}
