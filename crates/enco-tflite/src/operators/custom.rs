//! Custom operators that the application has defined.

use nncc_core::Op;
use nncc_core::op::{Attribute, Definition};

use crate::error::Result;
use crate::node::Node;
use crate::subgraph::Binding;

pub(super) fn find(definitions: &[Definition], name: &str) -> Option<Definition> {
    definitions.iter().find(|definition| definition.name == name).copied()
}

/// The format leaves the meaning of the options to the operator, so they are handed on as they are.
pub(super) fn defined(node: &Node<'_, '_>) -> Result<()> {
    let importer = node.subgraph.importer;
    let (name, _) = importer.operators.of(node.table)?;
    let definition = find(importer.definitions, name).expect("its definition led here");
    let options = Attribute::Bytes(node.custom_options()?.to_vec());
    let op = Op::Custom(definition.with([("options".to_owned(), options)].into()));

    let inputs = node.inputs.iter().rposition(|&index| index != -1).map_or(0, |last| last + 1);
    let inputs = (0..inputs).map(|n| node.input(n)).collect::<Result<Vec<_>>>()?;
    let names = node.outputs.iter().map(|&index| node.subgraph.name(index)).collect::<Result<Vec<_>>>()?;
    let outputs = node.outputs.iter().zip(&names);
    let outputs = outputs.map(|(&index, name)| Ok((&**name, node.subgraph.element(index)?)));
    let objects = node.eval(&node.name()?, op, &inputs, &outputs.collect::<Result<Vec<_>>>()?)?;
    node.outputs.iter().zip(objects).try_for_each(|(&index, y)| node.subgraph.bind(index, Binding::Object(y)))
}
