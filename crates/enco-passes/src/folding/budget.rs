//! What all folding of one model may take together. Each result may be modest, and a small file
//! still ask for thousands, or for each to be larger than the last. What is over the budget is left
//! to the run time.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::rc::Rc;

use coco_ir::Code;
use nncc_core::op::Signal;
use nncc_core::{BlobKey, Op, Tensor, TensorType};

use super::{ConstantFolding, Evaluator};
use crate::{EarlyFolding, Pass, Result};

/// The bytes of results that any model may hold.
const BASE_BYTES: usize = 128 << 20;
const BYTES_PER_WEIGHT_BYTE: usize = 16;
/// The elements and products that may go into computing them.
const BASE_WORK: u64 = 1 << 30;
const WORK_PER_WEIGHT_BYTE: u64 = 256;
/// Less work than this is always done, since shapes depend on it.
const SLIGHT: u64 = 256;

/// An evaluator that declines what it cannot afford.
pub(crate) struct Budget<'a> {
    evaluator: &'a dyn Evaluator,
    bytes: Cell<usize>,
    work: Cell<u64>,
    /// Results and their sizes, which are paid back once they are gone.
    held: RefCell<Vec<(BlobKey, usize)>>,
}

impl<'a> Budget<'a> {
    /// The budget of a model without weights.
    pub(crate) fn new(evaluator: &'a dyn Evaluator) -> Self {
        Self {
            evaluator,
            bytes: BASE_BYTES.into(),
            work: BASE_WORK.into(),
            held: RefCell::default(),
        }
    }

    fn refill(&self, code: &Code) {
        let mut seen = HashSet::new();
        let blobs = code
            .data
            .iter()
            .map(|(_, value)| value.bytes())
            .filter(|bytes| seen.insert(bytes.key()));
        let weights = blobs
            .map(|bytes| bytes.len())
            .fold(0, usize::saturating_add);
        self.bytes.set(
            weights
                .saturating_mul(BYTES_PER_WEIGHT_BYTE)
                .saturating_add(BASE_BYTES),
        );
        self.work
            .set(weights as u64 * WORK_PER_WEIGHT_BYTE + BASE_WORK);
        self.held.take();
    }

    fn spend(&self, bytes: usize, work: u64) -> Option<()> {
        if bytes > self.bytes.get() && work <= self.work.get() {
            let mut held = self.held.borrow_mut();
            // Looking is work too, so that it cannot go on for ever.
            self.work
                .update(|left| left.saturating_sub(held.len() as u64));
            let freed: usize = held
                .extract_if(.., |(key, _)| !key.is_alive())
                .map(|(_, bytes)| bytes)
                .sum();
            self.bytes.update(|left| left + freed);
        }
        let bytes = self.bytes.get().checked_sub(bytes)?;
        let work = self.work.get().checked_sub(work)?;
        self.bytes.set(bytes);
        self.work.set(work);
        Some(())
    }
}

impl Evaluator for Budget<'_> {
    fn evaluate(
        &self,
        op: &Op,
        inputs: &[Tensor],
        outputs: &[TensorType],
    ) -> Result<Option<Vec<Tensor>>, String> {
        let work = work(op, inputs, outputs);
        if work <= SLIGHT {
            return self.evaluator.evaluate(op, inputs, outputs);
        }
        let bytes = outputs
            .iter()
            .map(TensorType::bytes)
            .fold(0, usize::saturating_add);
        let Some(()) = self.spend(bytes, work) else {
            return Ok(None);
        };
        let values = self.evaluator.evaluate(op, inputs, outputs)?;
        match &values {
            Some(values) => self
                .held
                .borrow_mut()
                .extend(values.iter().map(|y| (y.bytes().key(), y.bytes().len()))),
            None => self.bytes.update(|left| left + bytes),
        }
        Ok(values)
    }
}

/// The elements that are read and written, and the products or comparisons between them.
fn work(op: &Op, inputs: &[Tensor], outputs: &[TensorType]) -> u64 {
    let count = |ty: &TensorType| ty.shape.count() as u64;
    let read: u64 = inputs.iter().map(|x| count(x.ty())).sum();
    let written: u64 = outputs.iter().map(count).sum();
    let terms = match (op, inputs) {
        (Op::Conv(_) | Op::ConvTranspose(_), [_, filter, ..]) => {
            filter.shape()[1..].iter().product()
        }
        (Op::MatMul(product), [a, ..]) => a.shape()[a
            .shape()
            .rank()
            .saturating_sub(1 + usize::from(product.transpose_a))],
        (Op::Pool(pool), [x]) => pool
            .axes(x.shape())
            .into_iter()
            .flatten()
            .map(|axis| axis.kernel.min(axis.input))
            .product(),
        (Op::BlockwiseMatMul(product), _) => product.depth,
        (Op::Attention(_), [_, keys, ..]) => keys.shape().count(),
        (Op::Fourier { .. }, [x]) => x.shape()[x.shape().rank() - 2],
        (Op::Signal(Signal::FilterBank { .. }), [x, ..]) => x.shape().count(),
        (Op::Suppress(_), [_, scores, ..]) => scores.shape()[2],
        _ => 0,
    };
    // A gather reads no more than it writes, however large its table.
    let picks = matches!(
        op,
        Op::Gather(_) | Op::Slice | Op::Part { .. } | Op::View(_)
    );
    let read = if picks { written } else { read };
    read + written * (1 + terms as u64)
}

/// A folding that prepares a model. Two share a budget, or else the second would take the results
/// of the first for weights.
pub(crate) struct Budgeted<'a> {
    budget: Rc<Budget<'a>>,
    is_first: bool,
    is_early: bool,
}

impl<'a> Budgeted<'a> {
    /// [`ConstantFolding`] by itself.
    pub(crate) fn alone(evaluator: &'a dyn Evaluator) -> Self {
        Self {
            budget: Budget::new(evaluator).into(),
            is_first: true,
            is_early: false,
        }
    }

    /// [`EarlyFolding`], and [`ConstantFolding`] after it.
    pub(crate) fn pair(evaluator: &'a dyn Evaluator) -> [Self; 2] {
        let budget = Rc::new(Budget::new(evaluator));
        [true, false].map(|is_first| Self {
            budget: budget.clone(),
            is_first,
            is_early: is_first,
        })
    }
}

impl Pass for Budgeted<'_> {
    fn name(&self) -> &str {
        if self.is_early {
            "early folding"
        } else {
            "constant folding"
        }
    }

    fn run(&self, code: &mut Code) -> Result<()> {
        let budget = &*self.budget;
        if self.is_first {
            budget.refill(code);
        }
        if self.is_early {
            EarlyFolding(budget).run(code)
        } else {
            ConstantFolding(budget).run(code)
        }
    }
}
