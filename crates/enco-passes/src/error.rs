//! Why a pass gives up.

use std::fmt::Display;

use coco_ir::{InstrId, Module, VerifyError};

/// The result of a pass.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A refusal. The code that a failed pass leaves behind is fit only to be dropped.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// There is not one shape for each of the model's inputs.
    #[error("the model takes {expected} inputs, but {given} are given")]
    InputCount {
        /// How many the model has.
        expected: usize,
        /// How many the caller has.
        given: usize,
    },
    /// What the caller gave does not suit an input.
    #[error("input {name:?}: {cause}")]
    Input {
        /// The input's name.
        name: String,
        /// What was expected, and what was given.
        cause: String,
    },
    /// An instruction cannot work on its operands.
    #[error("{place}: {cause}")]
    Instr {
        /// The instruction, by the model's names.
        place: String,
        /// What is wrong there.
        cause: String,
    },
    /// A pass has a bug. A [`Pipeline`](crate::Pipeline) looks for this in debug builds only.
    #[error("the pass {pass:?} left invalid code:\n{faults}")]
    Broken {
        /// The pass's name.
        pass: String,
        /// What the verifier found.
        faults: VerifyError,
    },
}

impl Error {
    /// Blames `instr` for `cause`.
    pub fn at(module: &Module, instr: InstrId, cause: impl Display) -> Self {
        Self::Instr {
            place: module.describe(instr),
            cause: cause.to_string(),
        }
    }
}
