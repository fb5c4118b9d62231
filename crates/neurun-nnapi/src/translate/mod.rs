//! Turns a model into a graph. `table` lists the operators, and each other module converts one
//! family.

mod blocks;
mod call;
mod domain;
mod elementwise;
mod index;
mod integer_lstm;
mod linear;
mod movement;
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
use nncc_compose::{Budget, Handle};
use nncc_core::{DType, TensorType};

use self::call::Call;
pub(crate) use self::signature::Operator;
use crate::error::{Error, Result, Status};
use crate::model::{Model, Source};

type Composer = nncc_compose::Composer<GraphBuilder>;
type Expr<'c> = nncc_compose::Expr<'c, GraphBuilder>;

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
    composer: Composer,
    /// Where the model's operands are in the graph.
    handles: RefCell<HashMap<usize, Handle<OperandId>>>,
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
    model
        .order
        .iter()
        .try_for_each(|&n| translation.operation(n))?;
    let pinned = translation.pinned.take().into_iter().collect();
    Ok((translation.graph(&model.outputs)?, pinned))
}

/// Whether each operation lowers by itself. One that waits for an execution's shapes or values
/// counts as able to.
pub(crate) fn supported(model: &Model, backends: &[Arc<dyn Backend>]) -> Vec<bool> {
    let mut types: Vec<_> = model.operands.iter().map(|x| x.ty.known()).collect();
    let mut answers = vec![false; model.operations.len()];
    for &n in &model.order {
        let mut lower = || -> Result<bool> {
            let translation = Translation::new(model, &[]);
            let operation = &model.operations[n];
            for &x in operation
                .inputs
                .iter()
                .filter(|&&x| matches!(model.operands[x].source, Source::Computed))
            {
                translation.input(
                    x,
                    types[x]
                        .clone()
                        .ok_or_else(|| Status::Incomplete.because("a shape is open"))?,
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
            composer: Composer::new(GraphBuilder::new(), Budget::unlimited()),
            handles: RefCell::default(),
            pinned: RefCell::default(),
        }
    }

    fn input(&self, x: usize, ty: TensorType) -> Result {
        let name = format!("operand {x}");
        self.composer.begin_node(&name);
        let value = if ty.dtype == DType::Bool {
            // A client may write any byte but 0 for true, and kernels expect 1.
            self.composer
                .input(&name, DType::U8.into(), Some(ty.shape))
                .cast(DType::Bool)
        } else {
            self.composer.input(&name, ty.element(), Some(ty.shape))
        };
        self.handles.borrow_mut().insert(x, value.handle());
        Ok(self.composer.check()?)
    }

    fn operation(&self, n: usize) -> Result {
        let operation = &self.model.operations[n];
        let name = format!("{} {n}", operation.operator.name);
        let call = Call {
            translation: self,
            composer: &self.composer,
            operation,
        };
        self.composer.begin_node(&name);
        let outcome = call
            .check_ranks()
            .and_then(|()| (operation.operator.convert)(&call));
        let in_node = |Error { status, reason }| status.because(format!("node {name:?}: {reason}"));
        self.composer.end_node(outcome).map_err(in_node)
    }

    fn graph(self, outputs: &[usize]) -> Result<Graph> {
        for y in outputs {
            let id = self.composer.expr(self.handles.borrow()[y]).id()?;
            self.composer.builder().output(id);
        }
        Ok(self.composer.finish()?.finish()?)
    }
}
