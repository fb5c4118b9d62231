//! The CPU backend: it picks kernels for each operation, packs weights and owns the threads.
//!
//! ```
//! use std::sync::Arc;
//!
//! use neurun_core::{GraphBuilder, Plan, Program, Workspace};
//! use neurun_cpu::Cpu;
//! use nncc_core::{DType, Op, Shape, Tensor, TensorType};
//!
//! let mut builder = GraphBuilder::new();
//! let x = builder.input("x", TensorType::new(DType::F32, Shape::new([1, 2])?));
//! let w = builder.constant("w", Tensor::from_slice([2, 1], &[10f32, 100.0])?);
//! let y = builder.apply("y", Op::MatMul(Default::default()), &[x, w], DType::F32.into())?;
//! builder.output(y);
//!
//! let plan = Plan::new(builder.finish()?, vec![Arc::new(Cpu::default())]);
//! let program = Program::from_plan(plan.compile()?)?;
//! let (x, mut y) = ([1f32, 2.0], [0f32]);
//! let (inputs, outputs) = ([bytemuck::cast_slice(&x)], [bytemuck::cast_slice_mut(&mut y)]);
//! program.run(&mut Workspace::new(&program)?, inputs, outputs)?;
//! assert_eq!(y, [210.0]);
//! # Ok::<(), neurun_core::Error>(())
//! ```

/// Declines an operation with a formatted reason.
macro_rules! decline {
    ($($reason:tt)+) => {
        return Err(format!($($reason)+).into())
    };
}

mod cache;
mod call;
mod fuse;
mod held;
mod peak;
mod pool;
mod select;

use std::num::NonZeroUsize;
use std::ops::Range;

pub use call::Call;
pub use held::MatrixUse;
use neurun_core::{Backend, Cause, Graph, OperationId, Steps};
pub use neurun_kernels::{Isa, Target};
use nncc_core::{Op, Operand, Tensor, TensorType};
pub use peak::Peak;

use crate::cache::Cache;
use crate::select::Selector;

/// The backend. Plans that are compiled by one value share their packed weights.
pub struct Cpu {
    target: Target,
    /// Absent if the steps are only to be printed.
    isa: Option<Isa>,
    threads: usize,
    frugal: bool,
    plain: bool,
    cache: Cache,
}

impl Cpu {
    /// A backend that runs on `isa`, and shares each step among at most `threads`.
    pub fn new(isa: Isa, threads: NonZeroUsize) -> Self {
        let threads = threads.min(Self::cores()).get();
        Self {
            target: isa.target(),
            isa: Some(isa),
            threads,
            frugal: false,
            plain: false,
            cache: Cache::default(),
        }
    }

    /// A backend whose steps are for a generator to print. They are the same on every machine.
    pub fn for_target(target: Target) -> Self {
        Self {
            target,
            isa: None,
            threads: 1,
            frugal: false,
            plain: false,
            cache: Cache::default(),
        }
    }

    /// The same, with plans made for the least memory or else for speed.
    #[must_use]
    pub fn frugal(self, frugal: bool) -> Self {
        Self { frugal, ..self }
    }

    /// With `true` it fuses nothing, and computes each operator by its definition and never by
    /// Winograd's method.
    #[must_use]
    pub fn plain(self, plain: bool) -> Self {
        Self { plain, ..self }
    }

    /// The number of cores that this process may use.
    pub fn cores() -> NonZeroUsize {
        pool::cores()
    }

    /// The instruction set that its steps are for.
    pub fn target(&self) -> Target {
        self.target
    }

    /// The most threads that one step uses.
    pub fn threads(&self) -> usize {
        self.threads
    }
}

/// The best instruction set, on all cores.
impl Default for Cpu {
    fn default() -> Self {
        Self::new(Isa::best(), Self::cores())
    }
}

impl Backend for Cpu {
    fn name(&self) -> &str {
        "cpu"
    }

    // Selection is its own test, so the two cannot disagree.
    fn supports(
        &self,
        op: &Op,
        inputs: &[Operand<'_>],
        outputs: &[&TensorType],
    ) -> Result<(), Cause> {
        Selector::try_out(self, op, inputs, outputs)
    }

    fn evaluate(&self, op: &Op, inputs: &[Tensor], output: &TensorType) -> Option<Tensor> {
        Selector::evaluate(self, op, inputs, output)
    }

    fn claim(
        &self,
        graph: &Graph,
        first: OperationId,
        free: &dyn Fn(OperationId) -> bool,
    ) -> Vec<OperationId> {
        if self.plain {
            Vec::new()
        } else {
            fuse::claim(graph, first, free, self.frugal, self.target)
        }
    }

    fn checks_groups(&self) -> bool {
        true
    }

    fn is_frugal(&self) -> bool {
        self.frugal
    }

    fn cache_bytes(&self) -> Option<usize> {
        (!self.frugal).then_some(select::CACHED_BYTES)
    }

    fn compile(
        &self,
        graph: &Graph,
        group: &[OperationId],
        steps: &mut Steps<'_>,
    ) -> Result<(), Cause> {
        let mut selector = Selector::new(self);
        fuse::select(&mut selector, graph, group)?;
        selector.write(steps)
    }

    fn compile_part(
        &self,
        graph: &Graph,
        group: &[OperationId],
        bytes: Range<usize>,
        steps: &mut Steps<'_>,
    ) -> Result<(), Cause> {
        let mut selector = Selector::new(self);
        fuse::select_part(&mut selector, graph, group, &bytes)?;
        selector.write(steps)
    }
}
