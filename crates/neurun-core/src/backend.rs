//! What a backend implements.

use std::any::Any;
use std::ops::Range;

use nncc_core::{Op, Operand, Tensor, TensorType};

use crate::graph::index;
use crate::{Contract, Graph, Offload, OperationId, Steps};

/// Why a backend declined or failed. Whoever called it adds the name of the operation.
pub type Cause = Box<dyn std::error::Error + Send + Sync>;

index!(
    /// A position in the list of backends that a plan was given.
    pub BackendId,
    "backend "
);

/// Something that can run operations.
///
/// A backend never reasons about layouts. Lowering offers it each operation as written and, where
/// that is possible, rewritten for channels-last storage; it accepts the forms that it has kernels
/// for.
pub trait Backend: Send + Sync {
    /// A short name for dumps and profiles.
    fn name(&self) -> &str;

    /// Whether it computes in memory of its own, as a GPU does.
    ///
    /// Such a backend claims nothing. It compiles a whole run of operations as one group, with the
    /// aliases and the permutations at its borders: what the group reads from outside it uploads,
    /// and what is read outside it downloads.
    fn is_remote(&self) -> bool {
        false
    }

    /// Accepts an operation, or says what is lacking. The shapes have already been checked.
    fn supports(
        &self,
        op: &Op,
        inputs: &[Operand<'_>],
        outputs: &[&TensorType],
    ) -> Result<(), Cause>;

    /// The result of an operation on constants, if it has a quicker way to that than a plan. Shape
    /// arithmetic is thousands of these. The shapes have already been checked.
    fn evaluate(&self, op: &Op, inputs: &[Tensor], output: &TensorType) -> Option<Tensor> {
        let _ = (op, inputs, output);
        None
    }

    /// The further operations that it would run together with `first`, in order.
    ///
    /// Operations are offered in the graph's order. `free` tells which are still unclaimed, and are
    /// this backend's or aliases. No path may leave the group and come back.
    fn claim(
        &self,
        graph: &Graph,
        first: OperationId,
        free: &dyn Fn(OperationId) -> bool,
    ) -> Vec<OperationId> {
        let _ = (graph, first, free);
        Vec::new()
    }

    /// Whether [`compile`](Self::compile) declines whatever [`supports`](Self::supports) or
    /// [`claim`](Self::claim) would have. A [`Template`](crate::Template) then hands it the same
    /// groups in other shapes, without asking those two again.
    fn checks_groups(&self) -> bool {
        false
    }

    /// Whether memory matters more than time. A plan may then have it compile a group for a few
    /// rows at a time, in graphs of their own, and runs those steps on parts of the operands.
    fn is_frugal(&self) -> bool {
        false
    }

    /// The size up to which a tensor stays in its cache from one step to the next. If it gives one,
    /// a plan may have it compile a group for a few items of a batch at a time, in the same way.
    fn cache_bytes(&self) -> Option<usize> {
        None
    }

    /// Writes the steps for one operation and those claimed with it. An operand that no step
    /// mentions, as one between fused operations, gets no memory.
    fn compile(
        &self,
        graph: &Graph,
        group: &[OperationId],
        steps: &mut Steps<'_>,
    ) -> Result<(), Cause>;

    /// Writes the steps for only these bytes of the first input, for a group that adds all of that
    /// up, as a global pool does. A [frugal](Self::is_frugal) backend is asked for consecutive parts.
    ///
    /// Its first two temporaries have one size, and stand for the sums before and after the part.
    /// The last part writes the output instead.
    fn compile_part(
        &self,
        graph: &Graph,
        group: &[OperationId],
        bytes: Range<usize>,
        steps: &mut Steps<'_>,
    ) -> Result<(), Cause> {
        let _ = (graph, group, bytes, steps);
        Err("it takes nothing in parts".into())
    }
}

/// The executable part of a step. A generator downcasts it to its backend's own type.
///
/// # Safety
///
/// [`contract`](Self::contract) always gives the same. Given buffers that suit it, whatever bytes
/// they hold, [`run`](Self::run) touches no other memory of its caller's and writes no input. This
/// is the one promise that a backend makes: the planner checks all else.
#[allow(unsafe_code)]
pub unsafe trait Kernel: Any + Send + Sync {
    /// What it asks of its buffers.
    fn contract(&self) -> &Contract;

    /// A short name for dumps and profiles.
    fn name(&self) -> String;

    /// The arithmetic that the operation asks for, where that and not its memory is what takes the
    /// time.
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
    /// There is a buffer for each clause of the contract, in order: valid, initialised, and of the
    /// size and the alignment that the clause asks for. An output overlaps no other buffer, except
    /// that the first may be the very same as an [overwritable](crate::Clause::overwritable) input.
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
