//! Turns a model into a graph. `table` lists the operators, and each other module converts one family.

mod blocks;
mod compose;
mod domain;
mod elementwise;
mod index;
mod integer_lstm;
mod linear;
mod movement;
mod node;
mod recurrent;
mod reduce;
mod sequence;
mod signature;
mod spatial;
mod table;

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use neurun_core::{Backend, Graph, GraphBuilder, OperandId, Plan, PlanState};
use nncc_core::{DType, Op, TensorType};

use self::node::Node;
pub(crate) use self::signature::Operator;
use crate::error::{Error, Result, Status};
use crate::model::{Model, Source};

/// An input of the model. Its bytes are there only during an execution.
pub(crate) struct Feed<'a> {
    pub(crate) ty: TensorType,
    pub(crate) bytes: Option<&'a [u8]>,
}

/// The inputs whose values a graph has built in, by position.
type Pinned = Vec<(usize, Vec<u8>)>;

struct Translation<'a> {
    model: &'a Model,
    /// Those of the model's inputs, or nothing for one that is omitted.
    feeds: &'a [Option<Feed<'a>>],
    builder: RefCell<GraphBuilder>,
    /// Where the model's operands are in the graph.
    ids: RefCell<HashMap<usize, OperandId>>,
    pinned: RefCell<BTreeMap<usize, Vec<u8>>>,
}

/// The graph of a finished model. Its inputs are the model's, without those that are omitted.
pub(crate) fn model(model: &Model, feeds: &[Option<Feed<'_>>]) -> Result<(Graph, Pinned)> {
    let translation = Translation::new(model, feeds);
    for (&x, feed) in model.inputs.iter().zip(feeds) {
        if let Some(feed) = feed {
            translation.input(x, feed.ty.clone())?;
        }
    }
    model.order.iter().try_for_each(|&n| translation.operation(n))?;
    Ok((translation.graph(&model.outputs)?, translation.pinned.take().into_iter().collect()))
}

/// Whether each operation lowers by itself. One that waits for an execution's shapes or values counts as able to.
pub(crate) fn supported(model: &Model, backends: &[Arc<dyn Backend>]) -> Vec<bool> {
    let mut types: Vec<_> = model.operands.iter().map(|x| x.ty.known()).collect();
    let mut answers = vec![false; model.operations.len()];
    for &n in &model.order {
        let mut lower = || -> Result<bool> {
            let (translation, operation) = (Translation::new(model, &[]), &model.operations[n]);
            for &x in
                operation.inputs.iter().filter(|&&x| matches!(model.operands[x].source, Source::Computed))
            {
                translation.input(
                    x,
                    types[x].clone().ok_or_else(|| Status::Incomplete.because("a shape is open"))?,
                )?;
            }
            translation.operation(n)?;
            let graph = translation.graph(&operation.outputs)?;
            for (&y, &id) in operation.outputs.iter().zip(graph.outputs()) {
                types[y] = Some(graph[id].ty.clone());
            }
            let mut plan = Plan::new(graph, backends.to_vec());
            plan.advance();
            Ok(matches!(plan.state(), PlanState::Lowered(_)))
        };
        answers[n] = lower().unwrap_or_else(|error| error.status == Status::Incomplete);
    }
    answers
}

impl<'a> Translation<'a> {
    fn new(model: &'a Model, feeds: &'a [Option<Feed<'a>>]) -> Self {
        Self {
            model,
            feeds,
            builder: RefCell::default(),
            ids: RefCell::default(),
            pinned: RefCell::default(),
        }
    }

    fn input(&self, x: usize, ty: TensorType) -> Result {
        let (mut builder, name) = (self.builder.borrow_mut(), format!("operand {x}"));
        let id = if ty.dtype == DType::Bool {
            // A client may write any byte but 0 for true, and kernels expect 1.
            let bytes = builder.input(name.clone(), TensorType::new(DType::U8, ty.shape));
            builder.apply(&name, Op::Cast, &[bytes], DType::Bool.into())?
        } else {
            builder.input(name, ty)
        };
        self.ids.borrow_mut().insert(x, id);
        Ok(())
    }

    fn operation(&self, n: usize) -> Result {
        let operation = &self.model.operations[n];
        let node = Node { translation: self, operation, name: format!("{} {n}", operation.operator.name) };
        let outcome = node.check_ranks().and_then(|()| (operation.operator.convert)(&node));
        outcome.map_err(|Error { status, reason }| {
            status.because(if reason.contains(&node.name) {
                reason
            } else {
                format!("node {:?}: {reason}", node.name)
            })
        })
    }

    fn graph(&self, outputs: &[usize]) -> Result<Graph> {
        let mut builder = self.builder.take();
        outputs.iter().for_each(|y| builder.output(self.ids.borrow()[y]));
        Ok(builder.finish()?)
    }
}
