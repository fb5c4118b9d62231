//! Finding the conversion of each operator. [`table`] lists them; the other modules hold them by family.

mod elementwise;
mod linear;
mod movement;
mod reduce;
mod spatial;
mod table;

use std::collections::BTreeMap;

use crate::Error;
use crate::error::Result;
use crate::file::{File, pick};
use crate::node::Node;
use crate::schema::{OperatorCodeRef, OperatorRef, SubgraphRef};

/// Appends the instructions that do what an operator does.
type Conversion = fn(&mut Node<'_, '_, '_>) -> Result<()>;

/// The builtin code of every custom operator.
const CUSTOM: i32 = 32;

/// The name and conversion of each operator code that a file lists.
pub(crate) struct Operators(Vec<(String, Option<Conversion>)>);

impl Operators {
    /// Looks up the file's codes, and refuses at once all those in use that have no conversion.
    pub(crate) fn resolve<'a>(file: &File<'a>, subgraphs: &[SubgraphRef<'a>]) -> Result<Self> {
        let codes = file.tables(file.model.operator_codes()?)?;
        let known = codes.into_iter().map(|code| look_up(file, code)).collect::<Result<Vec<_>>>()?;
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
        if missing.is_empty() { Ok(Self(known)) } else { Err(Error::UnsupportedOperators(missing)) }
    }

    /// The name and conversion of an operator in one of the subgraphs that were resolved.
    pub(crate) fn of(&self, operator: OperatorRef<'_>) -> Result<(&str, Conversion)> {
        let (name, conversion) = &self.0[operator.code_index()? as usize];
        Ok((name, conversion.expect("operators without a conversion were refused")))
    }
}

fn look_up(file: &File<'_>, entry: OperatorCodeRef<'_>) -> Result<(String, Option<Conversion>)> {
    // Old files have only the short code, and new ones cap it at 127.
    let code = entry.code()?.max(entry.short_code()?.into());
    Ok(match table::BUILTINS.iter().find(|builtin| builtin.0 == code) {
        _ if code == CUSTOM => (format!("custom {:?}", file.text(entry.custom_name()?)?), None),
        Some(&(_, name, conversion)) => (name.to_owned(), conversion),
        None => (format!("builtin code {code}"), None),
    })
}
