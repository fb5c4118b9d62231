//! The operators of StableHLO that converters leave in a model where TFLite has none of its own.
//! They work on stored values.

mod index;
mod window;

use nncc_compose::{ensure, unsupported};
use nncc_core::op::BinaryKind;
use nncc_core::{DType, MAX_ELEMENTS, MAX_RANK};
use planus::Vector;

pub(super) use self::index::{gather_slices, scatter_slices};
pub(super) use self::window::{interleaving_pad, reduce_window};
use super::control::callee;
use crate::error::Result;
use crate::importer::Expr;
use crate::operator::{Operator, refuse_per_channel};
use crate::options::{NO_ACTIVATION, Options};
use crate::schema::ActivationOptionsRef;

pub(super) fn stored_binary(operator: &Operator<'_>, kind: BinaryKind) -> Result<()> {
    let kind = for_output(operator, kind)?;
    operator.give(0, stored(operator, 0)?.binary(kind, stored(operator, 1)?))
}

/// The stored values of input `n`, which mean what those of the output do.
fn stored<'a>(operator: &Operator<'a>, n: usize) -> Result<Expr<'a>> {
    let x = operator.input(n)?;
    refuse_per_channel(x)?;
    let dtype = operator.output_element()?.dtype;
    ensure!(
        x.dtype() == dtype,
        "input {n} is {}, but the output is {dtype}",
        x.dtype()
    );
    Ok(x.plain())
}

/// What `kind` means on the output's type.
fn for_output(operator: &Operator<'_>, kind: BinaryKind) -> Result<BinaryKind> {
    use BinaryKind::{Add, And, Max, Min, Mul, Or};
    let element = operator.output_element()?;
    Ok(match (kind, element.dtype) {
        (Add | Max, DType::Bool) => Or,
        (Mul | Min, DType::Bool) => And,
        (Max | Min, _) => kind,
        _ if element.quant.is_some() => unsupported!("such operators on quantised tensors"),
        _ => kind,
    })
}

/// The function of two elements that a subgraph computes, or none if it just gives the second.
fn combiner(operator: &Operator<'_>, subgraph: i32) -> Result<Option<BinaryKind>> {
    let body = callee(operator, subgraph)?;
    let (&[first, second], &[result]) = (&body.inputs[..], &body.outputs[..]) else {
        unsupported!("bodies that do not make one value of two")
    };
    let only = match body.operators[..] {
        [] if result == second => return Ok(None),
        [only] => only,
        _ => unsupported!("bodies of other than one operator"),
    };
    let file = operator.file();
    let inputs = file.list(only.inputs()?)?;
    let is_plain = (inputs == [first, second] || inputs == [second, first])
        && file.list(only.outputs()?)? == [result]
        && ActivationOptionsRef::of(only)?.activation()? == NO_ACTIVATION;
    crate::fields::refuse_unknown_options(only)?;
    let (name, _) = operator.subgraph.importer.conversions.of(only)?;
    let kind = match name.strip_prefix("STABLEHLO_").unwrap_or(name) {
        _ if !is_plain => unsupported!("bodies that do more than combine their two inputs"),
        "ADD" => BinaryKind::Add,
        "MUL" | "MULTIPLY" => BinaryKind::Mul,
        "MAXIMUM" => BinaryKind::Max,
        "MINIMUM" => BinaryKind::Min,
        "AND" | "LOGICAL_AND" => BinaryKind::And,
        "OR" | "LOGICAL_OR" => BinaryKind::Or,
        _ => unsupported!("bodies that apply {name}"),
    };
    for_output(operator, kind).map(Some)
}

/// A list of lengths, amounts or axes. The product of two of its elements cannot overflow.
fn amounts<'a>(operator: &Operator<'a>, list: Option<Vector<'a, i64>>) -> Result<Vec<i64>> {
    let list = operator.file().list(list)?;
    ensure!(
        list.len() <= 2 * MAX_RANK,
        "an option has {} numbers",
        list.len()
    );
    ensure!(
        list.iter().all(|x| x.unsigned_abs() <= MAX_ELEMENTS as u64),
        "the numbers {list:?} are out of range"
    );
    Ok(list)
}
