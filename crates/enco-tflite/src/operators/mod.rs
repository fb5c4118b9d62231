//! Finding the conversion of each operator. [`table`] lists them; the other modules hold them by
//! family.

mod blocks;
mod control;
mod create;
mod custom;
mod detection;
mod elementwise;
mod hybrid;
mod index;
mod linear;
mod movement;
mod normalize;
mod recurrent;
mod reduce;
mod signal;
mod slice;
mod spatial;
mod stablehlo;
mod table;
mod variables;

use std::collections::BTreeMap;

use nncc_compose::Error;
use nncc_core::op::Definition;

pub(crate) use self::variables::Variables;
use crate::error::Result;
use crate::file::{File, pick};
use crate::operator::Operator;
use crate::schema::{OperatorCodeRef, OperatorRef, SubgraphRef};

/// Appends the instructions that do what an operator does.
type Conversion = fn(&Operator<'_>) -> Result<()>;

/// The builtin code of every custom operator.
const CUSTOM: i32 = 32;

/// The names of all operators that can be imported, in alphabetical order.
pub fn operators() -> Vec<&'static str> {
    let builtins = table::BUILTINS
        .iter()
        .chain(table::CIRCLE)
        .filter(|builtin| builtin.2.is_some());
    let mut names: Vec<_> = builtins
        .map(|builtin| builtin.1)
        .chain(table::CUSTOM.iter().map(|custom| custom.0))
        .collect();
    names.sort_unstable();
    names
}

/// The name and conversion of each operator code that a file lists.
pub(crate) struct Conversions(Vec<(String, Option<Conversion>)>);

impl Conversions {
    /// Looks up the file's codes, and refuses at once all those in use that have no conversion.
    pub(crate) fn resolve<'a>(
        file: &File<'a>,
        subgraphs: &[SubgraphRef<'a>],
        definitions: &[Definition],
    ) -> Result<Self> {
        let codes = file.tables(file.model.operator_codes()?)?;
        let known = codes
            .into_iter()
            .map(|code| look_up(file, code, definitions))
            .collect::<Result<Vec<_>>>()?;
        let mut uses = vec![0; known.len()];
        for subgraph in subgraphs {
            for operator in file.tables(subgraph.operators()?)? {
                let index = operator.code_index()?;
                pick(&known, index.into(), "operator code")?;
                uses[index as usize] += 1;
            }
        }
        // A file may list one operator several times, once for each version.
        let mut missing = BTreeMap::new();
        for ((name, conversion), count) in known.iter().zip(uses) {
            if conversion.is_none() && count > 0 {
                *missing.entry(name.clone()).or_default() += count;
            }
        }
        if missing.is_empty() {
            Ok(Self(known))
        } else {
            Err(Error::UnsupportedOperators(missing).into())
        }
    }

    pub(crate) fn names(&self) -> Vec<String> {
        self.0.iter().map(|(name, _)| name.clone()).collect()
    }

    /// The name and conversion of an operator in one of the subgraphs that were resolved.
    pub(crate) fn of(&self, operator: OperatorRef<'_>) -> Result<(&str, Conversion)> {
        let (name, conversion) = &self.0[operator.code_index()? as usize];
        Ok((
            name,
            conversion.expect("operators without a conversion were refused"),
        ))
    }
}

fn look_up(
    file: &File<'_>,
    entry: OperatorCodeRef<'_>,
    definitions: &[Definition],
) -> Result<(String, Option<Conversion>)> {
    // Old files have only the short code, and new ones cap it at 127. Circle's own codes are
    // negative.
    let codes = [entry.code()?, entry.short_code()?.into()];
    let code = codes
        .into_iter()
        .find(|&code| code < 0)
        .unwrap_or(codes[0].max(codes[1]));
    if code == CUSTOM {
        let name = file.text(entry.custom_name()?)?;
        let conversion = table::CUSTOM
            .iter()
            .find(|custom| custom.0 == name)
            .map(|custom| custom.1);
        let conversion =
            conversion.or(custom::find(definitions, &name).map(|_| custom::defined as _));
        return Ok((
            if conversion.is_some() {
                name
            } else {
                format!("custom {name:?}")
            },
            conversion,
        ));
    }
    let builtins = if code < 0 && file.is_circle {
        table::CIRCLE
    } else {
        table::BUILTINS
    };
    Ok(match builtins.iter().find(|builtin| builtin.0 == code) {
        Some(&(_, name, conversion)) => (name.to_owned(), conversion),
        None => (format!("builtin code {code}"), None),
    })
}
