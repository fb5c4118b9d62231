//! Types, layouts and declared axes as text.

use std::fmt;
use std::sync::Arc;

use nncc_core::{DType, Dim, ElementType, Error, Quant, Result, Shape};

use super::Layouts;
use super::cursor::{Cursor, commas, name};
use crate::{Generic, KernelIndex, KernelLayout, Nchw, Nhwc, Object};

/// The element type, quantisation, shape and layout of `object`. More than `longest` scales are
/// only counted.
pub(super) fn show_type(object: &Object, longest: usize) -> impl fmt::Display + '_ {
    fmt::from_fn(move |f| {
        write!(f, "{}", object.dtype())?;
        if let Some(quant) = object.quant() {
            let scales = quant.scales();
            let zero_points = quant.zero_points();
            match quant.axis() {
                None => write!(f, "({:?}, {})", scales[0], zero_points[0])?,
                Some(axis) if scales.len() > longest => {
                    write!(f, "(axis {axis}, <{} scales>)", scales.len())?
                }
                Some(axis) => write!(f, "(axis {axis}, {scales:?}, {zero_points:?})")?,
            }
        }
        object
            .shape()
            .map_or(Ok(()), |shape| write!(f, "{shape}"))?;
        object
            .layout()
            .map_or(Ok(()), |layout| write!(f, " layout {layout}"))
    })
}

/// An object called `name`, of the type that [`show_type`] writes.
pub(super) fn parse_type(
    cursor: &mut Cursor<'_>,
    name: &str,
    layouts: &Layouts<'_>,
) -> Result<Object> {
    let dtype = cursor
        .attempt(DType::from_name)
        .ok_or_else(|| cursor.expected("an element type"))?;
    let quant = cursor.eat('(').then(|| parse_quant(cursor)).transpose()?;
    let shape = (cursor.peek() == Some('['))
        .then(|| Shape::new(cursor.list(Cursor::number)?))
        .transpose()?;
    let object = Object::new(name, ElementType { dtype, quant }, shape);
    if !cursor.keyword("layout") {
        return Ok(object);
    }
    let text = cursor.term()?;
    let layout = built_in_layout(text).or_else(|| layouts(text));
    Ok(object.with_layout(
        layout.ok_or_else(|| Error::Invalid(format!("the layout {text:?} is unknown")))?,
    ))
}

fn parse_quant(cursor: &mut Cursor<'_>) -> Result<Quant> {
    let quant = if cursor.keyword("axis") {
        let axis = cursor.number()?;
        let scales = cursor
            .expect(',')
            .and_then(|()| cursor.list(Cursor::number))?;
        Quant::per_axis(
            axis,
            &scales,
            &cursor
                .expect(',')
                .and_then(|()| cursor.list(Cursor::number))?,
        )
    } else {
        Quant::per_tensor(
            cursor.number()?,
            cursor.expect(',').and_then(|()| cursor.number())?,
        )
    };
    cursor.expect(')').and(quant)
}

fn built_in_layout(text: &str) -> Option<Arc<dyn KernelLayout>> {
    Some(match text {
        "nhwc" => Arc::new(Nhwc),
        "nchw" => Arc::new(Nchw),
        _ => {
            let axes = text.strip_prefix("generic(")?.strip_suffix(')')?.split(',');
            let axes: Vec<usize> = axes
                .map(|axis| axis.trim().parse().ok())
                .collect::<Option<_>>()?;
            let [n, channel, row, column] = axes.try_into().ok()?;
            Arc::new(Generic(KernelIndex {
                n,
                channel,
                row,
                column,
            }))
        }
    })
}

/// The axes that an input has when it does not say `dims`.
pub(super) fn implied_dims(object: &Object) -> Option<Vec<Dim>> {
    object
        .shape()
        .map(|shape| shape.iter().copied().map(Dim::Fixed).collect())
}

pub(super) fn show_dims(dims: Option<&[Dim]>) -> impl fmt::Display + '_ {
    fmt::from_fn(move |f| match dims {
        None => f.write_str("any"),
        Some(dims) => write!(f, "[{}]", commas(dims.iter().map(show_dim))),
    })
}

fn show_dim(dim: &Dim) -> impl fmt::Display + '_ {
    fmt::from_fn(move |f| match dim {
        Dim::Fixed(length) => write!(f, "{length}"),
        Dim::Open {
            name: text,
            default,
        } => {
            if text.is_empty() {
                f.write_str("?")
            } else {
                write!(f, "{}", name(text))
            }?;
            default.map_or(Ok(()), |default| write!(f, "={default}"))
        }
    })
}

/// What [`show_dims`] writes.
pub(super) fn parse_dims(cursor: &mut Cursor<'_>) -> Result<Option<Vec<Dim>>> {
    let dim = |cursor: &mut Cursor<'_>| {
        if let Some(length) = cursor.attempt(|word| word.parse().ok()) {
            return Ok(Dim::Fixed(length));
        }
        let name = if cursor.eat('?') {
            String::new()
        } else {
            cursor.name()?
        };
        Ok(Dim::Open {
            name,
            default: cursor.eat('=').then(|| cursor.number()).transpose()?,
        })
    };
    (!cursor.keyword("any"))
        .then(|| cursor.list(dim))
        .transpose()
}
