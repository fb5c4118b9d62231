//! Operators that the application has defined.

use nncc_compose::{Result, unsupported};
use nncc_core::op::{Attribute, Attributes, Definition};
use nncc_core::{ElementType, Op};

use crate::attribute::FromAttribute;
use crate::expr::Expr;
use crate::node::Node;
use crate::proto;

pub(super) fn find(definitions: &[Definition], node: &proto::Node) -> Option<Definition> {
    definitions
        .iter()
        .find(|definition| definition.name == super::name(node))
        .copied()
}

pub(super) fn defined<'a>(node: &Node<'a>) -> Result<Vec<Expr<'a>>> {
    let definition =
        find(node.scope.importer.definitions, node.proto).expect("its definition led here");
    let inputs = node
        .proto
        .inputs
        .iter()
        .rposition(|name| !name.is_empty())
        .map_or(0, |last| last + 1);
    let inputs = (0..inputs)
        .map(|n| node.input(n))
        .collect::<Result<Vec<_>>>()?;
    let attributes = attributes(node)?;
    let dtypes = inputs.iter().map(|x| x.dtype()).collect::<Vec<_>>();
    let elements: Vec<_> = (definition.types)(&attributes, &dtypes)
        .into_iter()
        .map(ElementType::from)
        .collect();
    node.composer
        .try_apply(Op::Custom(definition.with(attributes)), &inputs, &elements)
}

fn attributes(node: &Node<'_>) -> Result<Attributes> {
    let entries = node.attributes().map(|(name, given)| {
        node.composer.spend(
            name.len()
                + size_of_val(&given.ints[..])
                + size_of_val(&given.floats[..])
                + given.string.len(),
        )?;
        let value = match given.kind {
            f32::KIND => Attribute::Floats(vec![given.float]),
            i64::KIND => Attribute::Integers(vec![given.int]),
            <&str>::KIND => String::from_utf8(given.string.clone()).map_or_else(
                |error| Attribute::Bytes(error.into_bytes()),
                Attribute::Text,
            ),
            <&[f32]>::KIND => Attribute::Floats(given.floats.clone()),
            <&[i64]>::KIND => Attribute::Integers(given.ints.clone()),
            _ => unsupported!(
                "attributes of a custom operator that are no numbers or text, as {name:?},"
            ),
        };
        Ok((name.to_owned(), value))
    });
    entries.collect()
}
