//! Remembering small results. Each layer of a model works out the same few lengths, for every new
//! input shape.

use std::cell::RefCell;
use std::collections::HashMap;

use nncc_core::{Op, Tensor, TensorType};

use super::Evaluator;

/// The most bytes that the inputs and outputs of a remembered call have together.
const SMALL: usize = 256;

/// The operator as text, since its floats have no hash, with its inputs and the types of its
/// outputs.
type Call = (String, Vec<Tensor>, Vec<TensorType>);
type Outcome = Result<Option<Vec<Tensor>>, String>;

pub(super) struct Memo<'a> {
    evaluator: &'a dyn Evaluator,
    results: RefCell<HashMap<Call, Outcome>>,
}

impl<'a> Memo<'a> {
    pub(super) fn new(evaluator: &'a dyn Evaluator) -> Self {
        Self {
            evaluator,
            results: RefCell::default(),
        }
    }
}

impl Evaluator for Memo<'_> {
    fn evaluate(&self, op: &Op, inputs: &[Tensor], outputs: &[TensorType]) -> Outcome {
        let evaluate = || self.evaluator.evaluate(op, inputs, outputs);
        let sizes = inputs
            .iter()
            .map(Tensor::ty)
            .chain(outputs)
            .map(TensorType::bytes);
        if sizes.fold(0, usize::saturating_add) > SMALL {
            return evaluate();
        }
        let call = (format!("{op:?}"), inputs.to_vec(), outputs.to_vec());
        self.results
            .borrow_mut()
            .entry(call)
            .or_insert_with(evaluate)
            .clone()
    }
}
