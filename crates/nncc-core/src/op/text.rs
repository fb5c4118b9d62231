//! Operators as text. It is derived, so a new operator needs no printer or parser.

use std::fmt;
use std::str::FromStr;

use ron::extensions::Extensions;
use ron::ser::PrettyConfig;

use super::Op;
use crate::{Error, Result};

fn syntax() -> ron::Options {
    ron::Options::default()
        .with_default_extension(Extensions::UNWRAP_VARIANT_NEWTYPES | Extensions::IMPLICIT_SOME)
}

impl Op {
    /// A short name for messages and profiles, such as `Conv` or `Add`.
    pub fn name(&self) -> String {
        let text = match self {
            Self::Custom(custom) => return custom.name.escape_debug().to_string(),
            Self::Unary(kind) => format!("{kind:?}"),
            Self::Binary(binary) => format!("{:?}", binary.kind),
            Self::Reduce(reduce) => format!("Reduce{:?}", reduce.kind),
            Self::Pool(pool) => format!("{:?}Pool", pool.kind),
            other => format!("{other:?}"),
        };
        text.chars()
            .take_while(char::is_ascii_alphanumeric)
            .collect()
    }
}

/// One line, which [`FromStr`] reads back.
impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let one_line = PrettyConfig::new().depth_limit(0);
        syntax()
            .to_writer_pretty(f, self, one_line)
            .map_err(|_| fmt::Error)
    }
}

impl FromStr for Op {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        syntax()
            .from_str(text)
            .map_err(|error| Error::Invalid(error.code.to_string()))
    }
}
