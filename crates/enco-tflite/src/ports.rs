//! The model's inputs and outputs.

use std::collections::HashMap;

use nncc_compose::ensure;
use nncc_core::Dim;

use crate::error::Result;
use crate::file::File;
use crate::importer::Importer;
use crate::schema::NamedTensorRef;
use crate::subgraph::{Binding, Subgraph};
use crate::tensor;

/// Converts the first subgraph. Its ports keep their order, and take the names that its signature
/// gives them.
pub(crate) fn convert_main(importer: &Importer<'_>) -> Result<()> {
    let Importer { file, composer, .. } = importer;
    let main = Subgraph::new(importer, 0, 0)?;
    ensure!(!main.outputs.is_empty(), "the model has no outputs");
    let signatures = file.tables(file.model.signatures()?)?;
    let (inputs, outputs) = match signatures
        .iter()
        .find(|signature| matches!(signature.subgraph(), Ok(0)))
    {
        Some(signature) => (
            file.tables(signature.inputs()?)?,
            file.tables(signature.outputs()?)?,
        ),
        None => Default::default(),
    };
    for (&index, alias) in main
        .inputs
        .iter()
        .zip(aliases(file, &inputs, &main.inputs)?)
    {
        let name = alias.map_or_else(|| main.name(index), Ok)?;
        let element = main.element(index)?;
        let dims = main.parse(index, tensor::dims)?;
        let rank = dims.len();
        let object = main.parse(index, |_, _| {
            Ok(composer.builder().input(&name, element, Some(dims))?)
        })?;
        main.bind(
            index,
            Binding::Tensor(composer.local(object, Some(rank)).handle()),
        )?;
    }
    main.convert()?;
    for (&index, alias) in main
        .outputs
        .iter()
        .zip(aliases(file, &outputs, &main.outputs)?)
    {
        let value = main.value(index)?;
        let name = alias.map_or_else(|| main.name(index), Ok)?;
        let dims = match value.fixed_shape() {
            Some(shape) => Some(shape.iter().copied().map(Dim::Fixed).collect()),
            // A declaration without an open axis cannot be trusted for a shape that is not known
            // yet.
            None => Some(main.parse(index, tensor::dims)?)
                .filter(|dims| dims.iter().any(|dim| matches!(dim, Dim::Open { .. }))),
        };
        let object = value.id()?;
        composer.builder().output(&name, object, dims);
    }
    Ok(())
}

/// The signature's name for each port. A tensor that is listed twice may have two.
fn aliases<'a>(
    file: &File<'a>,
    named: &[NamedTensorRef<'a>],
    ports: &[i32],
) -> Result<Vec<Option<String>>> {
    let mut names = HashMap::<_, Vec<_>>::new();
    for entry in named.iter().rev() {
        names
            .entry(entry.tensor()? as i32)
            .or_default()
            .push(file.text(entry.name()?)?);
    }
    Ok(ports
        .iter()
        .map(|index| names.get_mut(index)?.pop().filter(|name| !name.is_empty()))
        .collect())
}
