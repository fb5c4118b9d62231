//! Elementwise operations of which only the last result is needed elsewhere.

use neurun_core::{Cause, Graph, OperandId, OperationId};
use nncc_core::Op;

use super::Free;
use crate::select::{FormulaBuilder, HostTensor, Selector, Term};

/// More operations than a formula has room for, and more readers than one of its results can have.
const REACH: usize = 24;

/// Grows from `first` through its readers, and keeps as much as leaves one result.
///
/// An operation joins only when all else that it reads is settled. So none is taken from a product
/// or another pattern that is yet to be offered.
pub(super) fn claim(graph: &Graph, first: OperationId, free: Free<'_>) -> Option<Vec<OperationId>> {
    let mut group = Group::new(graph);
    group.join(first)?;
    let shape = &graph[graph[first].outputs[0]].ty.shape;
    let is_open = |id: OperationId| {
        free(id)
            && !is_product(graph, id)
            && may_be_elementwise(&graph[id].op)
            && graph[graph[id].outputs[0]].ty.shape == *shape
    };
    let mut len = 0;
    'growth: while group.members.len() < REACH {
        let readers = group
            .members
            .iter()
            .flat_map(|&id| graph.uses(graph[id].outputs[0]).iter().take(REACH));
        let mut needed = readers
            .filter(|id| !group.members.contains(id))
            .filter_map(|&id| {
                let mut needed = Vec::new();
                group
                    .gather(id, free, &is_open, &mut needed, 0)
                    .map(|()| needed)
            });
        let Some(needed) = needed.next() else { break };
        for id in needed {
            if group.join(id).is_none() {
                break 'growth;
            }
        }
        if group.is_closed() {
            len = group.members.len();
        }
    }
    group.members.truncate(len);
    (len > 1).then_some(group.members)
}

pub(super) fn select(
    selector: &mut Selector<'_>,
    graph: &Graph,
    members: &[OperationId],
) -> Option<Result<(), Cause>> {
    let mut group = Group::new(graph);
    members.iter().try_for_each(|&id| group.join(id))?;
    let y = graph[*members.last()?].outputs[0];
    group
        .is_closed()
        .then(|| selector.formula(&group.builder, &HostTensor::of(graph, y)))
}

/// Whether it is a convolution with more than one weight for each channel.
fn is_product(graph: &Graph, id: OperationId) -> bool {
    matches!(graph[id].op, Op::Conv(_)) && {
        let filters = &graph[graph[id].inputs[1]].ty.shape;
        filters.count() > filters[0]
    }
}

/// Whether it is for some operands, at least.
fn may_be_elementwise(op: &Op) -> bool {
    matches!(
        op,
        Op::Unary(_) | Op::Binary(_) | Op::Select | Op::Cast | Op::Requantize(_) | Op::Conv(_)
    )
}

struct Group<'a> {
    graph: &'a Graph,
    builder: FormulaBuilder,
    /// Each comes after those that it reads.
    members: Vec<OperationId>,
    results: Vec<Term>,
}

impl<'a> Group<'a> {
    fn new(graph: &'a Graph) -> Self {
        Self {
            graph,
            builder: FormulaBuilder::default(),
            members: Vec::new(),
            results: Vec::new(),
        }
    }

    fn join(&mut self, id: OperationId) -> Option<()> {
        let graph = self.graph;
        may_be_elementwise(&graph[id].op).then_some(())?;
        let term = |&x: &OperandId| match self
            .members
            .iter()
            .position(|&id| graph[id].outputs[0] == x)
        {
            Some(n) => self.results[n].clone(),
            None => Term::Given(HostTensor::of(graph, x)),
        };
        let inputs: Vec<_> = graph[id].inputs.iter().map(term).collect();
        let result = self
            .builder
            .apply(&graph[id].op, &inputs, &graph[graph[id].outputs[0]].ty)?;
        self.members.push(id);
        self.results.push(result);
        Some(())
    }

    /// Lists `id` after whatever it reads that is neither settled nor a member, if all of those can
    /// join.
    fn gather(
        &self,
        id: OperationId,
        free: Free<'_>,
        is_open: Free<'_>,
        needed: &mut Vec<OperationId>,
        depth: usize,
    ) -> Option<()> {
        (is_open(id) && depth + needed.len() < REACH).then_some(())?;
        for &x in &self.graph[id].inputs {
            if let Some(source) = self.graph.definition(x)
                && free(source)
                && !self.members.contains(&source)
                && !needed.contains(&source)
            {
                self.gather(source, free, is_open, needed, depth + 1)?;
            }
        }
        needed.push(id);
        Some(())
    }

    /// Whether the last result is the only one that leaves, and the kernel can write it.
    fn is_closed(&self) -> bool {
        let inner = &self.members[..self.members.len() - 1];
        inner.iter().all(|&id| {
            self.graph
                .stays_among(self.graph[id].outputs[0], |id| self.members.contains(&id))
        }) && self
            .results
            .last()
            .is_some_and(|last| self.builder.can_end_in(last))
    }
}
