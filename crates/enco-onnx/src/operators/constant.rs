//! Operators that make tensors from attributes and shapes.

use nncc_core::{DType, Op, Tensor};

use crate::error::{Result, ensure, unsupported};
use crate::expr::{END, Value};
use crate::node::Node;

pub(super) fn constant<'a>(node: &Node<'a>) -> Result<Value<'a>> {
    let (graph, model) = (node.graph, node.scope.model);
    if let Some(tensor) = node.get("value")? {
        model.constant(tensor)
    } else if let Some(tensor) = node.get("sparse_value")? {
        model.sparse_constant(tensor)
    } else if let Some(number) = node.get::<f32>("value_float")? {
        Ok(graph.constant(Tensor::scalar(number)))
    } else if let Some(numbers) = node.get::<&[f32]>("value_floats")? {
        Ok(graph.constant(Tensor::vector(numbers)))
    } else if let Some(number) = node.get::<i64>("value_int")? {
        Ok(graph.list(number))
    } else if let Some(numbers) = node.get::<&[i64]>("value_ints")? {
        Ok(graph.list(numbers))
    } else {
        unsupported!("constants that are not numbers")
    }
}

pub(super) fn constant_of_shape<'a>(node: &Node<'a>) -> Result<Value<'a>> {
    let value = match node.get("value")? {
        Some(tensor) => node.scope.model.constant(tensor)?.scalar(),
        None => node.graph.number(DType::F32, 0.0),
    };
    Ok(value.broadcast(node.input(0)?))
}

pub(super) fn shape<'a>(node: &Node<'a>) -> Result<Value<'a>> {
    let (x, bounds) = (node.input(0)?, (node.get_or("start", 0)?, node.get_or("end", END)?));
    Ok(if bounds == (0, END) { x.shape() } else { x.dims(bounds.0, bounds.1) })
}

/// The length of a range of floats is worked out in f64.
pub(super) fn range<'a>(node: &Node<'a>) -> Result<Value<'a>> {
    let bounds: [Value<'a>; 3] = node.first()?;
    let [start, limit, step] = bounds.map(|x| if x.dtype().is_float() { x.stored_as(DType::F64) } else { x });
    Ok(start.combine(Op::Range, &[limit, step], start.dtype()).like(bounds[0]))
}

pub(super) fn eye_like<'a>(node: &Node<'a>) -> Result<Value<'a>> {
    let x = node.input(0)?;
    ensure!(x.rank().is_none_or(|rank| rank == 2), "expected a matrix");
    let eye = (x.positions(-1) - x.positions(-2)).equals(node.get_or::<i64>("k", 0)?);
    Ok(eye.cast(node.dtype("dtype")?.unwrap_or(x.declared())))
}

pub(super) fn one_hot<'a>(node: &Node<'a>) -> Result<Value<'a>> {
    let ([indices, depth, values], axis) = (node.first()?, node.axis(-1)?);
    let (indices, depth) = (indices.cast(DType::I64).unsqueeze(axis), depth.cast(DType::I64).scalar());
    let indices = (indices + depth).only_if(indices.less(0), indices);
    let hot = indices.equals(indices.along(axis, node.graph.range(depth)));
    Ok(values.gather(0, 1).only_if(hot, values.gather(0, 0)))
}
