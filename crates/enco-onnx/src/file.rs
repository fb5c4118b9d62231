//! Parsing a file so that its weights stay where they are.
//!
//! A protocol buffer aligns nothing. Once it is parsed its headers are spare, so each tensor moves
//! down over its own by the few bytes that align it, and the file is never held twice.

use std::mem::take;
use std::ops::Range;
use std::sync::Arc;

use nncc_compose::{Error, Result};
use nncc_core::{Blob, Buffer};
use prost::Message;
use prost::bytes::Bytes;

use crate::{proto, tensor};

/// Lends the file to the parser, which takes only what it can own.
struct Loan(Arc<Buffer>);

impl AsRef<[u8]> for Loan {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// The model, and the bytes that its raw tensors are slices of.
pub(crate) fn parse(file: Buffer) -> Result<(proto::Model, Blob)> {
    let file = Arc::new(file);
    let model = proto::Model::decode(Bytes::from_owner(Loan(file.clone())));
    let mut model = model.map_err(|error| Error::Damaged(error.to_string()))?;

    let mut tensors = raw_tensors(&mut model);
    tensors.sort_by_key(|tensor| tensor.raw.as_ptr());
    let locate = |raw: Bytes| {
        let start = raw.as_ptr().addr() - file.as_ptr().addr();
        start..start + raw.len()
    };
    let mut ranges: Vec<Range<usize>> = tensors
        .iter_mut()
        .map(|tensor| locate(take(&mut tensor.raw)))
        .collect();

    let mut file = Arc::into_inner(file).expect("only raw tensors borrow from the file");
    let mut spare = 0;
    for (tensor, range) in tensors.iter().zip(&mut ranges) {
        let excess =
            range.start % tensor::dtype(tensor.data_type.into()).map_or(1, |dtype| dtype.size());
        if excess > 0 && range.start - excess >= spare {
            file.copy_within(range.clone(), range.start - excess);
            *range = range.start - excess..range.end - excess;
        }
        spare = range.end;
    }

    let file = Blob::from(file);
    let bytes = Bytes::from_owner(file.clone());
    tensors
        .into_iter()
        .zip(ranges)
        .for_each(|(tensor, range)| tensor.raw = bytes.slice(range));
    Ok((model, file))
}

/// Every tensor that has raw bytes. The others let go of the file.
fn raw_tensors(model: &mut proto::Model) -> Vec<&mut proto::Tensor> {
    let mut tensors = Vec::new();
    let mut sparse = Vec::new();
    let mut attributes = Vec::new();
    let mut graphs: Vec<_> = model.graph.iter_mut().collect();
    for function in &mut model.functions {
        attributes.extend(
            function
                .nodes
                .iter_mut()
                .flat_map(|node| &mut node.attributes),
        );
        attributes.extend(&mut function.defaults);
    }
    loop {
        for attribute in attributes.drain(..) {
            tensors.extend(attribute.tensor.as_deref_mut());
            sparse.extend(attribute.sparse_tensor.as_deref_mut());
            graphs.extend(attribute.graph.as_deref_mut());
        }
        let Some(graph) = graphs.pop() else { break };
        tensors.extend(&mut graph.initializers);
        sparse.extend(&mut graph.sparse_initializers);
        attributes.extend(graph.nodes.iter_mut().flat_map(|node| &mut node.attributes));
    }
    tensors.extend(
        sparse
            .into_iter()
            .flat_map(|tensor| [&mut tensor.values, &mut tensor.indices]),
    );
    tensors.retain_mut(|tensor| {
        if tensor.raw.is_empty() {
            tensor.raw = Bytes::new();
        }
        !tensor.raw.is_empty()
    });
    tensors
}
