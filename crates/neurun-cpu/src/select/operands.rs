//! Holds the tensors that a rule gives a kernel to the kernel's contract, and restates that for the
//! planner.

use neurun_core::{Clause, Slot};
use neurun_kernels::{Count, Element};

use super::convert::number;
use super::{HostTensor, Result};

/// Shorter pixels get no gaps between them, except in a copy. Going from one to the next would cost
/// more than copying.
const MIN_STRIDED_BYTES: usize = 32;

/// What the planner is to know of one operand.
pub(super) fn clause(
    name: &'static str,
    wanted: neurun_kernels::Clause,
    given: &HostTensor,
    strides: Strides,
) -> Result<Clause> {
    let dtype = given.dtype();
    let (is_of_type, count) = match wanted.element {
        Element::Number(wanted) => (number(dtype) == wanted, given.count()),
        Element::Sized(bytes) => (dtype.size() == bytes, given.count()),
        Element::Any => (true, given.ty.bytes()),
    };
    let is_enough = match wanted.count {
        Count::Exactly(wanted) => count == wanted,
        Count::AtLeast(wanted) => count >= wanted,
    };
    let suits = if given.is_empty() {
        is_enough || wanted.is_optional
    } else {
        is_enough && is_of_type
    };
    if !suits {
        decline!(
            "it takes {:?} of {:?}, but is given {}",
            wanted.count,
            wanted.element,
            given.ty
        );
    }

    let mut clause = Clause::tensor(name, &given.ty)
        .overwritable(wanted.is_overwritable)
        .updated(wanted.is_updated);
    let is_worthwhile = |pixel: &usize| match strides {
        Strides::Always => true,
        Strides::OfLongPixels => pixel * dtype.size() >= MIN_STRIDED_BYTES,
    };
    if let Some(pixel) = wanted.pixel.filter(is_worthwhile) {
        clause = clause.strided(pixel);
    }
    if wanted.is_trusted {
        let Slot::Constant(table) = &given.slot else {
            decline!("it must be a constant")
        };
        clause = clause.only(table.clone());
    }
    Ok(clause)
}

/// Which of the strides that a kernel allows the planner may use.
#[derive(Clone, Copy)]
pub(super) enum Strides {
    Always,
    OfLongPixels,
}
