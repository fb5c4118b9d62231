//! Custom operators that the application has defined.

use nncc_core::Op;
use nncc_core::op::{Attribute, Definition};

use crate::error::Result;
use crate::operator::{OMITTED, Operator};

pub(super) fn find(definitions: &[Definition], name: &str) -> Option<Definition> {
    definitions
        .iter()
        .find(|definition| definition.name == name)
        .copied()
}

/// The format leaves the meaning of the options to the operator, so they are handed on as they are.
pub(super) fn defined(operator: &Operator<'_>) -> Result<()> {
    let importer = operator.subgraph.importer;
    let (name, _) = importer.conversions.of(operator.table)?;
    let definition = find(importer.definitions, name).expect("its definition led here");
    let options = Attribute::Bytes(operator.custom_options()?.to_vec());
    let op = Op::Custom(definition.with([("options".to_owned(), options)].into()));

    let inputs = operator
        .inputs
        .iter()
        .rposition(|&index| index != OMITTED)
        .map_or(0, |last| last + 1);
    let inputs = (0..inputs)
        .map(|n| operator.input(n))
        .collect::<Result<Vec<_>>>()?;
    let elements = operator
        .outputs
        .iter()
        .map(|&index| operator.subgraph.element(index))
        .collect::<Result<Vec<_>>>()?;
    let outputs = operator.composer.try_apply(op, &inputs, &elements)?;
    outputs
        .into_iter()
        .enumerate()
        .try_for_each(|(n, y)| operator.give(n, y))
}
