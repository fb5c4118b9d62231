//! The text form. [`Code`] prints with `Display` and parses with `FromStr`, weights included and
//! bit for bit.
//!
//! ```
//! let code: coco_ir::Code = r#"
//!     module example
//!     metadata labels = "cat, dog"
//!     input %image: int8(0.5, -3) dims [batch=1, 8, 8, 1]   // scale and zero point; no shape yet
//!     input %x: float32[2, 3]
//!     const %w: int8(axis 0, [0.5, 0.25], [0, 0])[2, 1, 1, 1] layout nchw = [7, -7]
//!     const %yes: bool[] = 1                                 // one value fills the tensor
//!     state %total: float32[3, 2]
//!
//!     %features: int8(1.0, 0) = Conv() %image, %w @"first layer"
//!     view %turned: float32[3, 2] = %x offset 0 strides [1, 3]
//!     %t = copy %turned                                      // a type that is left out is inferred
//!     %y = if %yes, %t {
//!       input %a: float32[3, 2]
//!       %sum = Binary(kind: Add) %a, %total
//!       %total = copy %sum                                   // updates the state
//!       output %sum
//!     } else {
//!       input %b: float32[3, 2]
//!       output %b
//!     }
//!     output %features
//!     output %y as result
//! "#
//! .parse()?;
//! assert_eq!(code.to_string().parse::<coco_ir::Code>()?.to_string(), code.to_string());
//! # Ok::<(), coco_ir::text::ParseError>(())
//! ```
//!
//! - One statement stands on a line. Operators are written as [`Op`](nncc_core::Op) displays them.
//! - A name is a word, or any text in quotes with Rust's escapes. Objects of one name are told
//!   apart as `%x` and `%x#1`, and those without a name are numbered: `%0`. `@` gives the name of
//!   one of the model's nodes.
//! - A loop is `loop CARRIED %limit, %condition, ... { ... }`.
//! - Blocks are `subnet { ... }`, `host { ... }` and `block { ... }`. A lone `block` needs no
//!   braces.
//! - A port has its object's name unless it says `as`. An input declares its shape unless it says
//!   `dims`, where `?` is an open axis without a name, and `dims any` leaves the rank open.
//! - A NaN is written as its bits, such as `0x7fc00000`.

mod cursor;
mod parse;
mod print;
mod types;
mod values;

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use nncc_core::Blob;

use crate::{Code, KernelLayout, VerifyError};

/// Parses and verifies `text`. `layouts` is asked about each kernel layout that is not built in.
pub fn parse_with(text: &str, layouts: &Layouts<'_>) -> Result<Code, ParseError> {
    let code = parse::parse(text, layouts, &[])?;
    code.verify()?;
    Ok(code)
}

/// Finds the kernel layout that displays as the given text.
pub type Layouts<'a> = dyn Fn(&str) -> Option<Arc<dyn KernelLayout>> + 'a;

/// Why some text is not valid code.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ParseError {
    /// A statement cannot be read.
    #[error("line {line}: {cause}")]
    Syntax {
        /// Counted from 1.
        line: usize,
        /// What is wrong there.
        cause: String,
    },
    /// The statements break a rule of the IR.
    #[error(transparent)]
    Verify(#[from] VerifyError),
}

impl Code {
    /// The text form for people to read: it counts long lists of weights and scales instead of
    /// showing them, and then does not parse.
    pub fn brief(&self) -> impl fmt::Display + '_ {
        fmt::from_fn(|f| print::print(self, f, 16, false))
    }

    /// The text form without its values, and their bytes in order: quick to write, send and read
    /// back.
    pub fn detach(&self) -> (String, Vec<Blob>) {
        let text = fmt::from_fn(|f| print::print(self, f, usize::MAX, true)).to_string();
        let values = self.module.bags().filter_map(|bag| self.data.get(bag));
        (text, values.map(|value| value.bytes().clone()).collect())
    }

    /// The inverse of [`detach`](Self::detach).
    pub fn attach(text: &str, values: &[Blob]) -> Result<Self, ParseError> {
        let code = parse::parse(text, &|_| None, values)?;
        code.verify()?;
        Ok(code)
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        print::print(self, f, usize::MAX, false)
    }
}

impl FromStr for Code {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        parse_with(text, &|_| None)
    }
}
