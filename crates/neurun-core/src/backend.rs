//! What a backend implements.

use std::any::Any;
use std::sync::Arc;

use nncc_core::{Blob, Op, Operand, TensorType};

use crate::graph::index;
use crate::{Action, Graph, Offload, OperandId, OperationId, Step};

/// Why a backend declined or failed. Whoever called it adds the name of the operation.
pub type Cause = Box<dyn std::error::Error + Send + Sync>;

index!(
    /// A position in the list of backends that a plan was given.
    pub BackendId,
    "backend "
);

/// Something that can run operations.
///
/// A backend never reasons about layouts. Lowering offers it each operation as written and, where that is
/// possible, rewritten for channels-last storage; it accepts the forms that it has kernels for.
pub trait Backend: Send + Sync {
    /// A short name for dumps and profiles.
    fn name(&self) -> &str;

    /// Whether it computes in memory of its own, as a GPU does.
    ///
    /// Such a backend claims nothing. It compiles a whole run of operations as one group, with the aliases and
    /// the permutations at its borders: what the group reads from outside it uploads, and what is read outside
    /// it downloads.
    fn is_remote(&self) -> bool {
        false
    }

    /// Accepts an operation, or says what is lacking. The shapes have already been checked.
    fn supports(&self, op: &Op, inputs: &[Operand<'_>], outputs: &[&TensorType]) -> Result<(), Cause>;

    /// The further operations that it would run together with `first`, in order.
    ///
    /// Operations are offered in the graph's order. `free` tells which are this backend's and still unclaimed.
    /// No path may leave the group and come back.
    fn claim(
        &self,
        graph: &Graph,
        first: OperationId,
        free: &dyn Fn(OperationId) -> bool,
    ) -> Vec<OperationId> {
        let _ = (graph, first, free);
        Vec::new()
    }

    /// Whether memory matters more than time. A plan may then have it compile a group for a few rows at a time,
    /// in graphs of their own, and runs those steps on parts of the operands.
    fn is_frugal(&self) -> bool {
        false
    }

    /// The size up to which a tensor stays in its cache from one step to the next. If it gives one, a plan may have
    /// it compile a group for a few items of a batch at a time, in the same way.
    fn cache_bytes(&self) -> Option<usize> {
        None
    }

    /// Writes the steps for one operation and those claimed with it. An operand that no step mentions, as one
    /// between fused operations, gets no memory.
    fn compile(&self, graph: &Graph, group: &[OperationId], steps: &mut Steps) -> Result<(), Cause>;
}

/// The executable part of a step. A generator downcasts it to its backend's own type.
pub trait Kernel: Any + Send + Sync {
    /// A short name for dumps and profiles.
    fn name(&self) -> String;

    /// The arithmetic that the operation asks for, where that and not its memory is what takes the time.
    fn work(&self) -> Option<Work> {
        None
    }

    /// Whether some values make it fail.
    fn can_fail(&self) -> bool {
        true
    }

    /// What it does on a device, if it is a [remote](Backend::is_remote) backend's.
    fn offload(&self) -> Option<&dyn Offload> {
        None
    }

    /// Computes the outputs. On the host's processor that allocates nothing.
    ///
    /// # Safety
    ///
    /// The buffers are those of the slots that the kernel was pushed with, in order: valid, of the slots'
    /// sizes, and aligned for their elements (temporaries to [`nncc_core::ALIGN`]). An output overlaps no other
    /// buffer, except that the first may be the very same as an input named in [`Step::reusable`].
    #[allow(unsafe_code)]
    unsafe fn run(&self, inputs: &[*const [u8]], outputs: &[*mut [u8]]) -> Result<(), Cause>;
}

/// An amount of arithmetic, for profiles.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Work {
    /// The multiply-accumulates of the plain algorithm.
    pub macs: u64,
    /// Whether they are on 8-bit numbers.
    pub integer: bool,
}

/// A buffer as a backend names it, before it has a place.
#[derive(Clone, Debug)]
pub enum Slot {
    /// An operand of the graph.
    Operand(OperandId),
    /// Bytes of the backend's making, such as packed weights.
    Constant(Blob),
    /// The result of [`Steps::temporary`].
    Temporary(usize),
}

/// Collects what a backend compiles. Several steps may each write a part of one slot.
#[derive(Default)]
pub struct Steps {
    pub(crate) name: String,
    pub(crate) steps: Vec<Step<Slot>>,
    pub(crate) temporaries: Vec<usize>,
}

impl Steps {
    /// Memory that lives from the first step that mentions it to the last. It starts with arbitrary bytes.
    pub fn temporary(&mut self, bytes: usize) -> Slot {
        self.temporaries.push(bytes);
        Slot::Temporary(self.temporaries.len() - 1)
    }

    /// Appends a step, named after the operations being compiled.
    pub fn push(
        &mut self,
        kernel: Arc<dyn Kernel>,
        inputs: Vec<Slot>,
        outputs: Vec<Slot>,
    ) -> &mut Step<Slot> {
        let action = Action::Kernel(kernel);
        self.steps.push_mut(Step { name: self.name.clone(), action, inputs, outputs, reusable: Vec::new() })
    }
}
