//! Operators that make tensors from attributes and shapes.

use nncc_compose::{END, Result, ensure, unsupported};
use nncc_core::{DType, Op, Tensor};

use crate::expr::{Expr, declared_as, declared_type};
use crate::node::Node;

pub(super) fn constant<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let composer = node.composer;
    let importer = node.scope.importer;
    if let Some(tensor) = node.get("value")? {
        importer.constant(tensor)
    } else if let Some(tensor) = node.get("sparse_value")? {
        importer.sparse_constant(tensor)
    } else if let Some(number) = node.get::<f32>("value_float")? {
        Ok(composer.constant(Tensor::scalar(number)))
    } else if let Some(numbers) = node.get::<&[f32]>("value_floats")? {
        Ok(composer.constant(Tensor::vector(numbers)))
    } else if let Some(number) = node.get::<i64>("value_int")? {
        Ok(composer.list(number))
    } else if let Some(numbers) = node.get::<&[i64]>("value_ints")? {
        Ok(composer.list(numbers))
    } else {
        unsupported!("constants that are not numbers")
    }
}

pub(super) fn constant_of_shape<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let value = match node.get("value")? {
        Some(tensor) => node.scope.importer.constant(tensor)?.scalar(),
        None => node.composer.number(DType::F32, 0.0),
    };
    Ok(value.broadcast(node.input(0)?))
}

pub(super) fn shape<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let x = node.input(0)?;
    let start = node.get_or("start", 0)?;
    let end = node.get_or("end", END)?;
    Ok(if start == 0 && end == END {
        x.shape()
    } else {
        x.dims(start, end)
    })
}

/// The length of a range of floats is worked out in f64.
pub(super) fn range<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let bounds: [Expr<'a>; 3] = node.first()?;
    let [start, limit, step] = bounds.map(|x| {
        if x.dtype().is_float() {
            x.cast(DType::F64)
        } else {
            x
        }
    });
    Ok(start
        .combine(Op::Range, &[limit, step], start.dtype())
        .like(bounds[0]))
}

pub(super) fn eye_like<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let x = node.input(0)?;
    ensure!(x.rank().is_none_or(|rank| rank == 2), "expected a matrix");
    let eye = (x.positions(-1) - x.positions(-2)).equals(node.get_or::<i64>("k", 0)?);
    Ok(declared_as(
        eye,
        node.dtype("dtype")?.unwrap_or(declared_type(x)),
    ))
}

pub(super) fn one_hot<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let [indices, depth, values] = node.first()?;
    let axis = node.axis(-1)?;
    let indices = indices.cast(DType::I64).unsqueeze(axis);
    let depth = depth.cast(DType::I64).scalar();
    let indices = (indices + depth).only_if(indices.less(0), indices);
    let classes = indices.along(axis, node.composer.range(depth));
    let hot = indices
        .clamp(-1, depth)
        .cast(DType::I32)
        .equals(classes.cast(DType::I32));
    Ok(values.gather(0, 1).only_if(hot, values.gather(0, 0)))
}
