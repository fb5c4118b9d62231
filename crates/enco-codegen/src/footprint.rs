//! The memory that a library takes on its device.

use std::fmt;

use neurun_core::Program;
use nncc_core::{ALIGN, TensorType};

use crate::{Error, Result, peak};

/// The bytes that the caller provides. Only the stack comes on top.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ram {
    /// Working memory, which is free between runs.
    pub scratch: usize,
    /// What is kept from run to run.
    pub state: usize,
    /// All input buffers.
    pub inputs: usize,
    /// All output buffers.
    pub outputs: usize,
}

/// The byte after the state that is set during a run, if a run could fail and leave the state half
/// updated.
pub(crate) fn torn_flag(program: &Program) -> Option<usize> {
    (program.state_bytes() > 0 && program.can_fail()).then(|| program.state_bytes())
}

/// Where the state has the address of an image of the weights, after that byte.
pub(crate) fn image_slot(program: &Program) -> usize {
    (program.state_bytes() + 1).next_multiple_of(size_of::<u64>())
}

impl Ram {
    /// What `program` needs.
    pub fn of(program: &Program) -> Self {
        let total = |types: &[TensorType]| types.iter().map(TensorType::bytes).sum();
        Self {
            // C has no empty arrays, and `aligned_alloc` wants a multiple of the alignment.
            scratch: program.arena_bytes().max(1).next_multiple_of(ALIGN),
            state: torn_flag(program)
                .map_or(program.state_bytes(), |flag| flag + 1)
                .next_multiple_of(ALIGN),
            inputs: total(program.inputs()),
            outputs: total(program.outputs()),
        }
    }

    /// Refuses a program that needs more than `limit`, and lists what is alive when it needs most.
    pub fn limit(program: &Program, limit: usize) -> Result<()> {
        Self::of(program).within(program, limit)
    }

    /// The same for this much memory, which `program` takes most of.
    pub fn within(self, program: &Program, limit: usize) -> Result<()> {
        if self.total() <= limit {
            return Ok(());
        }
        let detail = format!("\n  {}{}", self.parts(), peak::describe(program));
        Err(Error::Ram {
            needed: self.total(),
            limit,
            detail,
        })
    }

    /// The sum.
    pub fn total(&self) -> usize {
        self.scratch + self.state + self.inputs + self.outputs
    }

    fn parts(&self) -> String {
        let Self {
            scratch,
            state,
            inputs,
            outputs,
        } = self;
        format!("{scratch} of scratch, {state} of state, {inputs} of inputs, {outputs} of outputs")
    }
}

impl fmt::Display for Ram {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes: {}", self.total(), self.parts())
    }
}

/// The read-only bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Flash {
    /// Packed weights and tables.
    pub weights: usize,
    /// The self-test's inputs and answers, and once it is linked its code. A linker drops them if nothing calls it.
    pub self_test: usize,
    /// All else, which is known once it is linked: machine code and the steps' parameters.
    pub code: Option<usize>,
}
