//! Operators that the application has defined.

use nncc_core::op::{Attribute, Attributes, Definition};
use nncc_core::{ElementType, Op};

use crate::error::{Result, unsupported};
use crate::expr::Value;
use crate::node::Node;
use crate::proto;

pub(super) fn find(definitions: &[Definition], node: &proto::Node) -> Option<Definition> {
    definitions.iter().find(|definition| definition.name == super::name(node)).copied()
}

pub(super) fn defined<'a>(node: &Node<'a>) -> Result<Vec<Value<'a>>> {
    let definition = find(node.scope.model.definitions, node.proto).expect("its definition led here");
    let inputs = node.proto.inputs.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
    let inputs = (0..inputs).map(|n| node.input(n)).collect::<Result<Vec<_>>>()?;
    let (attributes, dtypes) = (attributes(node)?, inputs.iter().map(|x| x.dtype()).collect::<Vec<_>>());
    let elements: Vec<_> =
        (definition.types)(&attributes, &dtypes).into_iter().map(ElementType::from).collect();
    node.graph.eval_all(Op::Custom(definition.with(attributes)), &inputs, &elements)
}

fn attributes(node: &Node<'_>) -> Result<Attributes> {
    let entries = node.attributes().map(|(name, given)| {
        node.graph.spend(name.len() + 8 * given.ints.len() + 4 * given.floats.len() + given.string.len())?;
        let value = match given.kind {
            1 => Attribute::Floats(vec![given.float]),
            2 => Attribute::Integers(vec![given.int]),
            3 => String::from_utf8(given.string.clone())
                .map_or_else(|error| Attribute::Bytes(error.into_bytes()), Attribute::Text),
            6 => Attribute::Floats(given.floats.clone()),
            7 => Attribute::Integers(given.ints.clone()),
            _ => unsupported!("attributes of a custom operator that are no numbers or text, as {name:?},"),
        };
        Ok((name.to_owned(), value))
    });
    entries.collect()
}
