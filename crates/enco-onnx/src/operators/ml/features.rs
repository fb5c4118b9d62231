//! Operators that prepare features.

use nncc_compose::{Result, ensure, invalid, unsupported};
use nncc_core::DType;
use nncc_core::op::ReduceKind;

use super::{as_floats, floats};
use crate::expr::Expr;
use crate::node::Node;
use crate::proto;

pub(in crate::operators) fn scaler<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let x = as_floats(node.input(0)?);
    let list = |name, default: &'a [f32]| {
        let values = node.get_or(name, default)?;
        Ok::<_, crate::Error>(node.composer.vector(values).like(x))
    };
    let centred = x - list("offset", &[0.0])?;
    Ok((centred * list("scale", &[1.0])?).cast(DType::F32))
}

type Norm = fn(Expr<'_>) -> Expr<'_>;

/// A row whose norm is zero stays as it is.
pub(in crate::operators) fn normalizer<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let x = node.input(0)?.cast(DType::F32);
    let norms: [(_, Norm); 3] = [
        ("MAX", |x| x.reduce(ReduceKind::Max, -1, true)),
        ("L1", |x| x.abs().reduce(ReduceKind::Sum, -1, true)),
        ("L2", |x| {
            x.square().reduce(ReduceKind::Sum, -1, true).sqrt()
        }),
    ];
    let norm = node.choice("norm", &norms)?(x);
    Ok(x / norm.only_if(norm.differs(0), 1))
}

pub(in crate::operators) fn binarizer<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let x = node.input(0)?;
    let threshold = node.get_or("threshold", 0f32)?;
    Ok(as_floats(x).greater(threshold).like(x))
}

pub(in crate::operators) fn imputer<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let x = node.input(0)?;
    let composer = node.composer;
    let float = node.get_or("replaced_value_float", 0f32)?;
    let integer = node.get_or("replaced_value_int64", 0i64)?;
    let (is_missing, values) = if x.dtype().is_float() {
        let is_missing = if float.is_nan() {
            x.differs(x)
        } else {
            x.equals(float)
        };
        let values = composer.vector(floats(node, "imputed_value_floats")?);
        (is_missing, values)
    } else {
        let values = composer.vector::<i64>(node.need("imputed_value_int64s")?);
        (x.cast(DType::I64).equals(integer), values)
    };
    ensure!(
        values.fixed_count() != Some(0),
        "there is nothing to impute"
    );
    Ok(values.like(x).only_if(is_missing, x))
}

/// What is picked from a vector makes one row.
pub(in crate::operators) fn array_feature_extractor<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let [x, indices] = node.first()?;
    let picked = x.gather(-1, indices.flat());
    Ok(match x.known_rank()? {
        1 => picked.unsqueeze(0),
        _ => picked,
    })
}

/// Each input is cut or filled up to its stated number of features.
pub(in crate::operators) fn feature_vectorizer<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let widths = node.need::<&[i64]>("inputdimensions")?;
    let inputs = node.rest(0)?;
    ensure!(
        !inputs.is_empty() && inputs.len() == widths.len(),
        "{} inputs do not suit {} widths",
        inputs.len(),
        widths.len()
    );
    let mut parts = Vec::new();
    for (x, &width) in inputs.into_iter().zip(widths) {
        let rows = x.matrix(i64::from(x.known_rank()? > 1)).cast(DType::F32);
        parts.push(rows.fitted(1, node.composer.list([width]), 0.0));
    }
    Ok(parts[0].concat(1, &parts[1..]))
}

pub(in crate::operators) fn one_hot_encoder<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let x = node.input(0)?.cast(DType::I64);
    refuse_strings(node, "cats_strings")?;
    let categories = node.composer.vector::<i64>(node.need("cats_int64s")?);
    let hits = x.unsqueeze(-1).equals(categories).cast(DType::F32);
    if node.get_or("zeros", true)? {
        return Ok(hits);
    }
    // An unknown category must fail the run, as an index out of range does.
    let is_unknown = hits.reduce(ReduceKind::Max, -1, true).equals(0);
    let one = node.composer.vector(&[1f32]);
    Ok(hits * one.gather(0, is_unknown.cast(DType::I64)))
}

pub(in crate::operators) fn label_encoder<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let composer = node.composer;
    let x = node.input(0)?.unsqueeze(-1);
    let keys = mapping_side(node, "keys")?;
    let values = mapping_side(node, "values")?;
    ensure!(
        keys.fixed_count() == values.fixed_count(),
        "the keys and the values differ in number"
    );
    // Exporters write the defaults of other types than the values' too.
    node.ignore(&["default_string"]);
    let float = node.get_or("default_float", -0f32)?;
    let integer = node.get_or("default_int64", -1i64)?;
    let default = match node.get::<&proto::Tensor>("default_tensor")? {
        Some(tensor) => node.scope.importer.constant(tensor)?,
        None if values.dtype().is_float() => values.same_type(float),
        None => values.same_type(integer),
    };
    let mut hits = x.equals(keys);
    if x.dtype().is_float() {
        hits = hits | (x.differs(x) & keys.differs(keys));
    }
    // Keys count from 1, which leaves 0 for the default. Of equal keys the last one wins.
    let numbers = (composer.range(keys.dim(0)) + 1).only_if(hits, 0);
    let chosen = numbers.reduce(ReduceKind::Max, -1, false);
    Ok(default.reshape([1]).concat(0, &[values]).gather(0, chosen))
}

/// The keys or the values of a label encoder, from whichever attribute has them.
fn mapping_side<'a>(node: &Node<'a>, side: &str) -> Result<Expr<'a>> {
    refuse_strings(node, &format!("{side}_strings"))?;
    if let Some(tensor) = node.get::<&proto::Tensor>(&format!("{side}_tensor"))? {
        return Ok(node.scope.importer.constant(tensor)?.flat());
    }
    if let Some(floats) = node.get::<&[f32]>(&format!("{side}_floats"))? {
        return Ok(node.composer.vector(floats));
    }
    let integers = node.get::<&[i64]>(&format!("{side}_int64s"))?;
    let integers = integers.ok_or_else(|| invalid!("the {side} are missing"))?;
    Ok(node.composer.vector(integers))
}

fn refuse_strings(node: &Node<'_>, attribute: &str) -> Result<()> {
    if !node.get_or::<Vec<&str>>(attribute, Vec::new())?.is_empty() {
        unsupported!("strings");
    }
    Ok(())
}
