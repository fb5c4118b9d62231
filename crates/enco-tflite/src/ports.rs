//! The model's inputs and outputs.

use nncc_compose::ensure;
use nncc_core::Dim;

use crate::error::Result;
use crate::importer::Importer;
use crate::signature::{EntryPoint, Signature};
use crate::subgraph::{Binding, Subgraph};
use crate::tensor;

/// Converts the subgraph of the entry point. Its ports keep their order, and take the names that its
/// signature gives them.
pub(crate) fn convert_main(importer: &Importer<'_>, entry_point: &EntryPoint) -> Result<()> {
    let Importer { file, composer, .. } = importer;
    let signatures = Signature::all(file)?;
    if signatures.len() > 1 {
        let keys = Signature::keys(&signatures).join(", ");
        composer.builder().metadata("signatures", &keys);
    }
    let signature = Signature::choose(signatures, entry_point.signature.as_deref())?;
    let main = Subgraph::new(importer, signature.subgraph as i32, 0)?;
    ensure!(!main.outputs.is_empty(), "the model has no outputs");
    if let Some((&position, _)) = entry_point.shapes.last_key_value() {
        ensure!(
            position < main.inputs.len(),
            "there is no input {position} to resize"
        );
    }
    let input_names = signature.input_names(file, &main.inputs)?;
    for (position, (&index, alias)) in main.inputs.iter().zip(input_names).enumerate() {
        let name = alias.map_or_else(|| main.name(index), Ok)?;
        let element = main.element(index)?;
        let dims = match entry_point.shapes.get(&position) {
            Some(shape) => shape.iter().copied().map(Dim::Fixed).collect(),
            None => main.parse(index, tensor::dims)?,
        };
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
        .zip(signature.output_names(file, &main.outputs)?)
    {
        let value = main.value(index)?;
        let name = alias.map_or_else(|| main.name(index), Ok)?;
        let dims = match value.fixed_shape() {
            Some(shape) => Some(shape.iter().copied().map(Dim::Fixed).collect()),
            // The declaration is for other inputs.
            None if !entry_point.shapes.is_empty() => None,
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
