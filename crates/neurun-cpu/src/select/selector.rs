//! Collects the calls that rules choose, and hands them to a plan or runs them on the spot.

use std::ops::Range;
use std::ptr;
use std::sync::Arc;

use neurun_core::{Clause, Kernel, Slot, Steps, Work};
use neurun_kernels::{Isa, Operands, OperandsOf, Target};
use nncc_core::{Blob, Buffer, DType, ElementType, Op, Operand, Shape, Tensor, TensorType};
use smallvec::SmallVec;

use super::operands::{self, Strides};
use super::{HostTensor, Result};
use crate::cache::{Key, Recipe};
use crate::call::{Parameters, name_of};
use crate::held::HeldMatrix;
use crate::{Call, Cpu};

/// What each thread adds to a step. So `n` threads take `cycles / n + n * THREAD_CYCLES`, which is
/// least where `n` is the root of their ratio.
const THREAD_CYCLES: usize = 1_200;

/// A shorter task than this is not worth the cache lines that move when another thread takes it.
const TASK_CYCLES: usize = 100_000;

/// More tasks than threads, so that a thread which is held up can be relieved.
const TASKS_PER_THREAD: usize = 4;

/// The most bytes that a kernel may take beside its operands.
const MAX_WORKING_BYTES: usize = 1 << 33;

/// Smaller constants may be made anew for each input shape, and so must be freed one by one.
const LASTING_BYTES: usize = 16 << 10;

/// The largest tensor of an operation that is computed without a plan.
const SMALL_BYTES: usize = LASTING_BYTES - 1;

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

/// A call that is not yet a step.
pub(super) struct Draft {
    call: Call,
    /// In the order of its contract.
    operands: Vec<(&'static str, Slot, Option<Range<usize>>)>,
}

impl Draft {
    /// Keeps the output apart from the inputs, although the kernel could work in place.
    pub(super) fn out_of_place(&mut self) {
        let inputs = &mut self.call.contract.inputs;
        *inputs = inputs
            .drain(..)
            .map(|clause| clause.overwritable(false))
            .collect();
    }

    /// Records its arithmetic, for profiles.
    pub(super) fn does(&mut self, work: Work) {
        self.call.work = Some(work);
    }
}

impl<'a> Selector<'a> {
    pub(crate) fn new(cpu: &'a Cpu) -> Self {
        Self {
            cpu,
            mode: Mode::Plan,
            drafts: Vec::new(),
            temporaries: Vec::new(),
        }
    }

    /// Selects for an operation only to see whether that succeeds.
    pub(crate) fn try_out(
        cpu: &'a Cpu,
        op: &Op,
        inputs: &[Operand<'_>],
        outputs: &[&TensorType],
    ) -> Result {
        let mut trial = Self {
            mode: Mode::Trial,
            ..Self::new(cpu)
        };
        let mut input = |x: &Operand<'_>| {
            x.value
                .map_or_else(|| trial.temporary(x.ty.clone()), |x| x.clone().into())
        };
        let inputs: Vec<_> = inputs.iter().map(&mut input).collect();
        let outputs: Vec<_> = outputs
            .iter()
            .map(|&ty| trial.temporary(ty.clone()))
            .collect();
        trial.select(op, &inputs, &outputs)
    }

    /// Computes a small operation on constants on the spot.
    pub(crate) fn evaluate(
        cpu: &'a Cpu,
        op: &Op,
        inputs: &[Tensor],
        output: &TensorType,
    ) -> Option<Tensor> {
        let types = inputs.iter().map(Tensor::ty).chain([output]);
        if types.map(TensorType::bytes).max()? > SMALL_BYTES {
            return None;
        }
        let mut selector = Self {
            mode: Mode::Ahead,
            ..Self::new(cpu)
        };
        let inputs: Vec<_> = inputs.iter().cloned().map(HostTensor::from).collect();
        let y = selector.temporary(output.clone());
        selector.select(op, &inputs, &[y]).ok()?;
        if selector
            .temporaries
            .iter()
            .any(|&bytes| bytes > SMALL_BYTES)
        {
            return None;
        }
        Tensor::new(output.clone(), selector.run(0).ok()?).ok()
    }

    /// Appends the calls to a plan.
    pub(crate) fn write(self, steps: &mut Steps<'_>) -> Result {
        let temporaries: Vec<_> = self
            .temporaries
            .iter()
            .map(|&bytes| steps.temporary(bytes))
            .collect();
        let place = |(name, slot, bytes): (&'static str, Slot, Option<Range<usize>>)| {
            let slot = if let Slot::Temporary(n) = slot {
                temporaries[n].clone()
            } else {
                slot
            };
            (
                name,
                if let Some(bytes) = bytes {
                    slot.part(bytes)
                } else {
                    slot.into()
                },
            )
        };
        self.drafts.into_iter().try_for_each(|draft| {
            steps.push(Arc::new(draft.call), draft.operands.into_iter().map(place))
        })
    }

    pub(crate) fn target(&self) -> Target {
        self.cpu.target
    }

    /// The held form of a constant, if its steps may use that.
    pub(super) fn held<'t>(&self, x: &'t HostTensor) -> Option<&'t HeldMatrix> {
        let value = x.constant.as_ref().filter(|_| self.cpu.holds_weights())?;
        value.bytes().encoding()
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
        if threads == 1 {
            1
        } else {
            threads * (cycles / threads / TASK_CYCLES).clamp(1, TASKS_PER_THREAD)
        }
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

    pub(super) fn temporary(&mut self, ty: TensorType) -> HostTensor {
        self.temporaries.push(ty.bytes());
        HostTensor {
            slot: Slot::Temporary(self.temporaries.len() - 1),
            ty,
            constant: None,
            part: None,
            is_rectified: false,
        }
    }

    /// A temporary that only kernels make sense of.
    pub(super) fn opaque(&mut self, bytes: usize) -> Result<HostTensor> {
        Ok(self.temporary(TensorType::new(
            DType::U32,
            Shape::new([bytes.div_ceil(4)])?,
        )))
    }

    /// Appends a call, and gives it scratch if it wants any. It fails unless the operands suit the
    /// kernel's contract.
    pub(super) fn push<'v, K: Parameters>(
        &mut self,
        kernel: K,
        given: OperandsOf<K, &'v HostTensor, &'v HostTensor>,
    ) -> Result<&mut Draft> {
        let mut inputs = Vec::new();
        let mut outputs = Vec::new();
        let mut operands = Vec::new();
        // A trial has left some tables empty, and its calls are dropped.
        if self.mode != Mode::Trial {
            let strides = if kernel.is_copy() {
                Strides::Always
            } else {
                Strides::OfLongPixels
            };
            let wanted = listed::<K, _>(kernel.contract());
            let given = listed::<K, _>(given);
            // The scratch may come on top.
            operands.reserve_exact(given[0].len() + given[1].len() + 1);
            for ((wanted, given), side) in
                wanted.iter().zip(&given).zip([&mut inputs, &mut outputs])
            {
                side.reserve_exact(given.len() + 1);
                for (&(name, wanted), &(_, given)) in wanted.iter().zip(given) {
                    let clause = operands::clause(name, wanted, given, strides);
                    side.push(clause.map_err(|cause| {
                        format!("operand {name:?} of {}: {cause}", name_of::<K>())
                    })?);
                    operands.push((name, given.slot.clone(), given.part.clone()));
                }
            }
        }
        let isa = self
            .cpu
            .isa
            .or((self.mode == Mode::Ahead).then_some(Isa::PORTABLE));
        let mut call = Call::new(kernel, isa, self.cpu.threads);
        call.contract.outputs = outputs;
        call.contract.inputs = inputs;
        match call.scratch_bytes() {
            0 => {}
            bytes @ ..=MAX_WORKING_BYTES => {
                call.contract.outputs.push(Clause::scratch(bytes));
                operands.push(("scratch", self.opaque(bytes)?.slot, None));
            }
            _ => decline!("it needs over the limit of {MAX_WORKING_BYTES} bytes of working memory"),
        }
        Ok(self.drafts.push_mut(Draft { call, operands }))
    }

    /// Computes another operator into a temporary.
    pub(super) fn apply(
        &mut self,
        op: &Op,
        inputs: &[HostTensor],
        element: impl Into<ElementType>,
    ) -> Result<HostTensor> {
        let shape = op.infer(&HostTensor::operands(inputs))?.swap_remove(0);
        let result = self.temporary(element.into().shaped(shape));
        self.select(op, inputs, std::slice::from_ref(&result))?;
        Ok(result)
    }

    /// The temporary that `build` computes from `sources`. If those are constant it is computed
    /// now, once for all plans that have the same `recipe`, which with the sources' types must
    /// determine the result.
    pub(super) fn ahead(
        &mut self,
        recipe: Recipe,
        sources: &[&HostTensor],
        build: impl FnOnce(&mut Selector<'_>) -> Result<HostTensor>,
    ) -> Result<HostTensor> {
        let constants: Option<Vec<_>> = sources
            .iter()
            .map(|source| source.constant.as_ref())
            .collect();
        let (Some(constants), Mode::Plan) = (constants, self.mode) else {
            return build(self);
        };
        let sources = constants
            .iter()
            .map(|source| (source.bytes().key(), source.ty().clone()))
            .collect();
        let key = Key { recipe, sources };
        if let Some(made) = self.cpu.cache.find(&key) {
            return Ok(made.into());
        }
        let mut nested = Selector {
            mode: Mode::Ahead,
            ..Selector::new(self.cpu)
        };
        let result = build(&mut nested)?;
        let Slot::Temporary(index) = result.slot else {
            return Ok(result);
        };
        let make = || Ok(Tensor::new(result.ty, nested.run(index)?)?);
        Ok(self.cpu.cache.get(key, make)?.into())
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
        let places: Vec<*mut [u8]> = buffers
            .iter_mut()
            .map(|buffer| ptr::from_mut(&mut **buffer))
            .collect();
        for Draft { call, operands } in &self.drafts {
            let resolve = |(_, slot, part): &(_, Slot, Option<Range<usize>>)| {
                let whole = match slot {
                    Slot::Temporary(n) => places[*n],
                    Slot::Constant(bytes) => ptr::from_ref(&**bytes).cast_mut(),
                    Slot::Operand(_) => {
                        unreachable!("work that is done ahead reads only its sources")
                    }
                };
                let bytes = part.clone().unwrap_or(0..whole.len());
                assert!(bytes.end <= whole.len());
                ptr::slice_from_raw_parts_mut(
                    whole.cast::<u8>().wrapping_add(bytes.start),
                    bytes.len(),
                )
            };
            let (inputs, outputs) = operands.split_at(call.contract.inputs.len());
            let inputs: Vec<_> = inputs
                .iter()
                .map(|operand| resolve(operand).cast_const())
                .collect();
            let outputs: Vec<_> = outputs.iter().map(resolve).collect();
            // SAFETY: `push` has held the operands to the contract, each slot has a buffer of its
            // own, and rules write only to temporaries.
            unsafe { call.run(&inputs, &outputs) }?;
        }
        Ok(buffers.swap_remove(result).into())
    }
}

/// The inputs and the outputs, each with its name.
fn listed<K: Parameters, T>(
    operands: OperandsOf<K, T, T>,
) -> [SmallVec<[(&'static str, T); 8]>; 2] {
    let mut inputs = SmallVec::new();
    let mut outputs = SmallVec::new();
    K::Operands::map(
        operands,
        |name, x| inputs.push((name, x)),
        |name, y| outputs.push((name, y)),
    );
    [inputs, outputs]
}
