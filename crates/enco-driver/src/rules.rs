//! The caller's choice of a backend for some operations.

use std::sync::Arc;

use neurun_core::{Backend, Operation, Pins};
use nncc_core::Op;

use crate::{Error, Result};

/// By the time that a graph is planned, all of these have become views.
const VIEWS: [&str; 5] = ["Broadcast", "Copy", "Part", "Slice", "Transpose"];

/// See [`Options::backend_for`](crate::Options::backend_for).
#[derive(Clone)]
pub(crate) struct Rule {
    pub(crate) operations: String,
    pub(crate) backend: String,
}

pub(crate) fn pins(rules: &[Rule], backends: &[Arc<dyn Backend>]) -> Result<Pins> {
    let names: Vec<_> = backends.iter().map(|backend| backend.name()).collect();
    let resolve = |Rule {
                       operations,
                       backend,
                   }: &Rule| match names.iter().position(|name| name == backend) {
        Some(position) => Ok((operations.clone(), position.into())),
        None => Err(Error::Argument(format!(
            "there is no backend {backend:?}, only {names:?}"
        ))),
    };
    let rules = rules.iter().map(resolve).collect::<Result<Vec<_>>>()?;
    Ok(Pins::new(move |operation| {
        rules
            .iter()
            .rfind(|rule| covers(&rule.0, operation))
            .map(|rule| rule.1)
    }))
}

fn covers(pattern: &str, Operation { name, op, .. }: &Operation) -> bool {
    pattern == "*"
        || pattern.eq_ignore_ascii_case(&op.name())
        || matches!(op, Op::View(_)) && VIEWS.iter().any(|view| pattern.eq_ignore_ascii_case(view))
        || name.split(" + ").any(|node| node == pattern)
}
