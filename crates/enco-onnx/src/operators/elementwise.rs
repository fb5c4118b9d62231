//! Arithmetic, logic and casts.

use nncc_compose::{Result, invalid, unsupported};
use nncc_core::DType;
use nncc_core::op::{BinaryKind, Clamp, Unary};

use crate::expr::{Expr, declared_as, declared_type, widened};
use crate::node::Node;

pub(super) fn unary<'a>(node: &Node<'a>, function: Unary) -> Result<Expr<'a>> {
    Ok(node.input(0)?.unary(function))
}

pub(super) fn binary<'a>(node: &Node<'a>, kind: BinaryKind) -> Result<Expr<'a>> {
    Ok(node.input(0)?.binary(kind, node.input(1)?))
}

pub(super) fn variadic<'a>(node: &Node<'a>, kind: BinaryKind) -> Result<Expr<'a>> {
    Ok(node
        .rest(1)?
        .into_iter()
        .fold(node.input(0)?, |total, x| total.binary(kind, x)))
}

pub(super) fn modulo<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    binary(
        node,
        if node.get_or("fmod", false)? {
            BinaryKind::Rem
        } else {
            BinaryKind::FloorMod
        },
    )
}

pub(super) fn bit_shift<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let kinds = [
        ("LEFT", BinaryKind::ShiftLeft),
        ("RIGHT", BinaryKind::ShiftRight),
    ];
    binary(node, node.choice("direction", &kinds)?)
}

/// The exponent may have any type.
pub(super) fn pow<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let [base, exponent] = node.first()?;
    let wide = if exponent.dtype().is_float() {
        as_float(base)
    } else {
        base
    };
    Ok(wide.pow(exponent.like(wide)).like(base))
}

/// For a formula that passes through fractions, even on integers.
pub(super) fn as_float(x: Expr<'_>) -> Expr<'_> {
    if x.dtype().is_float() {
        x
    } else {
        x.cast(DType::F64)
    }
}

pub(super) fn clip<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let x = node.input(0)?;
    // While the bounds were attributes, they had defaults that an infinity exceeds.
    let has_defaults = node.opset() < 11 && x.dtype() == DType::F32;
    let bound = |n, name, default: f32| -> Result<_> {
        let attribute = node.get::<f32>(name)?.map(|at| x.same_type(at));
        Ok(attribute
            .or_else(|| node.optional(n))
            .or_else(|| has_defaults.then(|| x.same_type(default))))
    };
    let least = bound(1, "min", f32::MIN)?;
    let greatest = bound(2, "max", f32::MAX)?;
    let number = |bound: Option<Expr<'_>>, default| {
        bound.map_or(Some(default), |bound| {
            bound
                .literal_number()
                .map(|at| at as f32)
                .filter(|at| !at.is_nan())
        })
    };
    if let (DType::F32, Some(min), Some(max)) = (
        x.dtype(),
        number(least, Clamp::NONE.min),
        number(greatest, Clamp::NONE.max),
    ) {
        return Ok(x.unary(Unary::Clamp(Clamp { min, max })));
    }
    let raised = least.map_or(x, |least| x.max(least.scalar()));
    Ok(greatest.map_or(raised, |greatest| raised.min(greatest.scalar())))
}

pub(super) fn is_inf<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let x = node.input(0)?;
    Ok(
        match (
            node.get_or("detect_negative", true)?,
            node.get_or("detect_positive", true)?,
        ) {
            (true, true) => x.abs().equals(f64::INFINITY),
            (true, false) => x.equals(f64::NEG_INFINITY),
            (false, true) => x.equals(f64::INFINITY),
            (false, false) => x.less(f64::NEG_INFINITY),
        },
    )
}

fn target(node: &Node<'_>) -> Result<DType> {
    node.dtype("to")?
        .ok_or_else(|| invalid!("the attribute to is missing"))
}

pub(super) fn cast<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let dtype = target(node)?;
    Ok(declared_as(node.input(0)?, dtype).narrow(dtype == DType::F16))
}

pub(super) fn cast_like<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let [x, example] = node.first()?;
    if example.is_narrow() && example.dtype().is_integer() {
        unsupported!("casts to 4-bit integers");
    }
    Ok(declared_as(x, declared_type(example)))
}

pub(super) fn bit_cast<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let x = node.input(0)?;
    let dtype = target(node)?;
    if declared_type(x).size() != dtype.size() {
        return Err(invalid!("{} and {dtype} differ in size", declared_type(x)));
    }
    Ok(widened(x.cast(declared_type(x)).bits_as(dtype)))
}

/// In inference it changes nothing.
pub(super) fn dropout<'a>(node: &Node<'a>) -> Result<Vec<Expr<'a>>> {
    if node
        .optional(2)
        .is_some_and(|training| training.literal_number() != Some(0.0))
    {
        unsupported!("nodes in training mode");
    }
    let _ratio = node.optional(1);
    let x = node.input(0)?;
    let dtype = if node.opset() < 10 {
        declared_type(x)
    } else {
        DType::Bool
    };
    let mask = node
        .wants(1)
        .then(|| widened(node.composer.number(dtype, 1.0)).broadcast(x.shape()));
    Ok([x].into_iter().chain(mask).collect())
}
