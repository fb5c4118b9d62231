//! Collects the calls that rules choose, and hands them to a plan or runs them on the spot.

use std::fmt::Debug;
use std::ptr;
use std::sync::Arc;

use neurun_core::{Kernel, Slot, Steps, Work};
use neurun_kernels::{Isa, Target};
use nncc_core::{Blob, Buffer, DType, ElementType, Op, Operand, Shape, Tensor, TensorType};

use super::{Result, Value};
use crate::cache::Key;
use crate::call::Parameters;
use crate::{Call, Cpu};

/// What each thread adds to a step. So `n` threads take `cycles / n + n * THREAD_CYCLES`, which is least where `n` is
/// the root of their ratio.
const THREAD_CYCLES: usize = 1_200;

/// A shorter task than this is not worth the cache lines that move when another thread takes it.
const TASK_CYCLES: usize = 100_000;

/// More tasks than threads, so that a thread which is held up can be relieved.
const TASKS_PER_THREAD: usize = 4;

/// The most bytes that a kernel may take beside its operands.
const MAX_WORKING_BYTES: usize = 1 << 33;

/// Smaller constants may be made anew for each input shape, and so must be freed one by one.
const LASTING_BYTES: usize = 16 << 10;

pub(crate) struct Selector<'a> {
    cpu: &'a Cpu,
    mode: Mode,
    drafts: Vec<Draft>,
    /// The size of each [`Slot::Temporary`].
    temporaries: Vec<usize>,
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    /// The calls go into a plan.
    Plan,
    /// The calls are dropped, so no weights are packed.
    Trial,
    /// The calls run now.
    Ahead,
}

pub(super) struct Draft {
    call: Call,
    inputs: Vec<Slot>,
    outputs: Vec<Slot>,
    reusable: Vec<usize>,
}

impl Draft {
    /// Says that the kernel may write its first output over these inputs.
    pub(super) fn in_place(&mut self, inputs: impl IntoIterator<Item = usize>) {
        self.reusable.extend(inputs);
    }

    /// Records its arithmetic, for profiles.
    pub(super) fn does(&mut self, work: Work) -> &mut Self {
        self.call.work = Some(work);
        self
    }
}

impl<'a> Selector<'a> {
    pub(crate) fn new(cpu: &'a Cpu) -> Self {
        Self { cpu, mode: Mode::Plan, drafts: Vec::new(), temporaries: Vec::new() }
    }

    /// Selects for an operation only to see whether that succeeds.
    pub(crate) fn try_out(cpu: &'a Cpu, op: &Op, inputs: &[Operand<'_>], outputs: &[&TensorType]) -> Result {
        let mut trial = Self { mode: Mode::Trial, ..Self::new(cpu) };
        let mut input =
            |x: &Operand<'_>| x.value.map_or_else(|| trial.temporary(x.ty.clone()), |x| x.clone().into());
        let inputs: Vec<_> = inputs.iter().map(&mut input).collect();
        let outputs: Vec<_> = outputs.iter().map(|&ty| trial.temporary(ty.clone())).collect();
        trial.select(op, &inputs, &outputs)
    }

    /// Appends the calls to a plan.
    pub(crate) fn write(self, steps: &mut Steps) {
        let temporaries: Vec<_> = self.temporaries.iter().map(|&bytes| steps.temporary(bytes)).collect();
        let place = |slots: Vec<Slot>| {
            let place = |slot| if let Slot::Temporary(n) = slot { temporaries[n].clone() } else { slot };
            slots.into_iter().map(place).collect()
        };
        for Draft { call, inputs, outputs, reusable } in self.drafts {
            steps.push(Arc::new(call), place(inputs), place(outputs)).reusable = reusable;
        }
    }

    pub(super) fn target(&self) -> Target {
        self.cpu.target
    }

    /// Whether to save memory rather than time.
    pub(super) fn is_frugal(&self) -> bool {
        self.cpu.frugal
    }

    /// Whether each operator must be computed as it is defined.
    pub(super) fn is_plain(&self) -> bool {
        self.cpu.plain
    }

    /// How many tasks to cut work of about this many cycles into.
    pub(super) fn tasks(&self, cycles: usize) -> usize {
        let threads = (cycles / THREAD_CYCLES).isqrt().clamp(1, self.cpu.threads);
        if threads == 1 { 1 } else { threads * (cycles / threads / TASK_CYCLES).clamp(1, TASKS_PER_THREAD) }
    }

    /// How many threads work of about this many cycles keeps busy.
    pub(super) fn threads_for(&self, cycles: usize) -> usize {
        self.tasks(cycles).min(self.cpu.threads)
    }

    /// Whether the calls will be dropped, so that it is not worth searching for better ones.
    pub(super) fn is_trial(&self) -> bool {
        self.mode == Mode::Trial
    }

    /// As [`tasks`](Self::tasks), for work that takes `cycles` for each vector of `count` elements.
    pub(super) fn vector_tasks(&self, count: usize, cycles: usize) -> usize {
        self.tasks((count / self.target().lanes()).saturating_mul(cycles))
    }

    pub(super) fn temporary(&mut self, ty: TensorType) -> Value {
        self.temporaries.push(ty.bytes());
        Value { slot: Slot::Temporary(self.temporaries.len() - 1), ty, constant: None }
    }

    /// A temporary that only kernels make sense of.
    pub(super) fn opaque(&mut self, bytes: usize) -> Result<Value> {
        Ok(self.temporary(TensorType::new(DType::U32, Shape::new([bytes.div_ceil(4)])?)))
    }

    /// Appends a call, and gives it scratch if it wants any.
    pub(super) fn push(
        &mut self,
        kernel: impl Parameters,
        inputs: &[&Value],
        outputs: &[&Value],
    ) -> Result<&mut Draft> {
        let isa = self.cpu.isa.or((self.mode == Mode::Ahead).then_some(Isa::PORTABLE));
        let call = Call::new(kernel, isa, self.cpu.threads);
        let [inputs, mut outputs] =
            [inputs, outputs].map(|values| values.iter().map(|value| value.slot.clone()).collect::<Vec<_>>());
        match call.scratch_bytes() {
            0 => {}
            bytes @ ..=MAX_WORKING_BYTES => outputs.push(self.opaque(bytes)?.slot),
            _ => decline!("it needs over the limit of {MAX_WORKING_BYTES} bytes of working memory"),
        }
        Ok(self.drafts.push_mut(Draft { call, inputs, outputs, reusable: Vec::new() }))
    }

    /// Computes another operator into a temporary.
    pub(super) fn apply(
        &mut self,
        op: &Op,
        inputs: &[Value],
        element: impl Into<ElementType>,
    ) -> Result<Value> {
        let shape = op.infer(&Value::operands(inputs))?.swap_remove(0);
        let result = self.temporary(element.into().shaped(shape));
        self.select(op, inputs, std::slice::from_ref(&result))?;
        Ok(result)
    }

    /// The temporary that `build` computes from `sources`. If those are constant it is computed now, once for all
    /// plans that have the same `recipe`, which with the sources' types must determine the result.
    pub(super) fn ahead(
        &mut self,
        recipe: impl Debug,
        sources: &[&Value],
        build: impl FnOnce(&mut Selector<'_>) -> Result<Value>,
    ) -> Result<Value> {
        let constants: Option<Vec<_>> = sources.iter().map(|source| source.constant.as_ref()).collect();
        let (Some(constants), Mode::Plan) = (constants, self.mode) else { return build(self) };
        let mut nested = Selector { mode: Mode::Ahead, ..Selector::new(self.cpu) };
        let result = build(&mut nested)?;
        let Slot::Temporary(index) = result.slot else { return Ok(result) };
        // Every plan spells the key out, and most layers have hundreds of equal zero points.
        let runs =
            |points: &[i32]| points.chunk_by(i32::eq).map(|run| (run[0], run.len())).collect::<Vec<_>>();
        let types = constants
            .iter()
            .map(|x| (x.dtype(), x.shape(), x.ty().quant.as_ref().map(|q| runs(q.zero_points()))));
        let recipe = format!("{recipe:?} of {:?}", types.collect::<Vec<_>>());
        let key = Key { recipe, sources: constants.iter().map(|source| source.bytes().key()).collect() };
        let bytes = self.cpu.cache.get(key, || nested.run(index))?;
        Ok(Tensor::new(result.ty, bytes)?.into())
    }

    /// Runs the calls, whose inputs are constants and temporaries, and returns one temporary.
    fn run(self, result: usize) -> Result<Blob> {
        let buffers = self.temporaries.iter().enumerate().map(|(n, &bytes)| {
            if n == result && bytes >= LASTING_BYTES {
                self.cpu.cache.room(bytes)
            } else {
                Buffer::zeroed(bytes)
            }
        });
        let mut buffers = buffers.collect::<Result<Vec<_>, _>>()?;
        let places: Vec<*mut [u8]> = buffers.iter_mut().map(|buffer| ptr::from_mut(&mut **buffer)).collect();
        for Draft { call, inputs, outputs, .. } in &self.drafts {
            let resolve = |slot: &Slot| match slot {
                Slot::Temporary(n) => places[*n],
                Slot::Constant(bytes) => ptr::from_ref(&**bytes).cast_mut(),
                Slot::Operand(_) => unreachable!("work that is done ahead reads only its sources"),
            };
            let inputs: Vec<_> = inputs.iter().map(|slot| resolve(slot).cast_const()).collect();
            // SAFETY: each slot has a buffer of its own, and rules write only to temporaries.
            unsafe { call.run(&inputs, &outputs.iter().map(resolve).collect::<Vec<_>>()) }?;
        }
        Ok(buffers.swap_remove(result).into())
    }
}
