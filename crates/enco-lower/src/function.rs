//! Code for any input shapes, and what it is planned as.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use coco_ir::Code;
use neurun_core::Program;

use crate::Result;
use crate::segmented::Segmented;

/// Prepared code, which can be planned for any shapes that its inputs allow.
pub struct Function {
    pub(crate) id: u64,
    code: Code,
    pub(crate) segmented: OnceLock<Result<Segmented>>,
}

impl Function {
    /// Wraps code that has been through [`enco_passes::prepare`].
    pub fn new(code: Code) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self {
            id: NEXT.fetch_add(1, Ordering::Relaxed),
            code,
            segmented: OnceLock::new(),
        }
    }

    /// The code.
    pub fn code(&self) -> &Code {
        &self.code
    }
}

/// A function for one set of input shapes.
pub enum Routine {
    /// All its shapes are known.
    Static(Program),
    /// Some of its shapes depend on values.
    Staged(Box<Staged>),
}

/// Specialised code that a [`Runner`](crate::Runner) takes in segments.
pub struct Staged {
    pub(crate) head: Program,
    pub(crate) function: Function,
}

impl Staged {
    /// The first segment, if it can be planned before any value is known.
    pub fn head(&self) -> &Program {
        &self.head
    }

    /// What to run.
    pub fn function(&self) -> &Function {
        &self.function
    }
}
