//! The rotary embedding: `x * cosines + concat(-second, first) * sines`.

use neurun_core::{Cause, Graph, OperandId, OperationId};
use nncc_core::op::{BinaryKind, Unary};
use nncc_core::{DType, Op};

use super::{Free, views};
use crate::select::{HostTensor, Selector, Viewed};

/// The operations from the negation to the sum.
const DEPTH: usize = 4;

pub(super) fn claim(graph: &Graph, first: OperationId, free: Free<'_>) -> Option<Vec<OperationId>> {
    let is_sum = |op: &Op| *op == Op::Binary(BinaryKind::Add.into());
    let sum = views::leading_to(graph, first, views::REACH + DEPTH, is_sum)?;
    let members = Group::ending_in(graph, sum, free)?.members;
    members.contains(&first).then_some(members)
}

pub(super) fn select(
    selector: &mut Selector<'_>,
    graph: &Graph,
    group: &[OperationId],
) -> Option<Result<(), Cause>> {
    let free = &|id| group.contains(&id);
    let found = group
        .iter()
        .find_map(|&id| Group::ending_in(graph, id, free))?;
    (found.members.len() == group.len()).then_some(())?;
    Some(selector.rotary(&found.inputs, &HostTensor::of(graph, found.y)))
}

struct Group {
    members: Vec<OperationId>,
    inputs: [Viewed; 5],
    y: OperandId,
}

impl Group {
    fn ending_in(graph: &Graph, sum: OperationId, free: Free<'_>) -> Option<Self> {
        (graph[sum].op == Op::Binary(BinaryKind::Add.into()) && free(sum)).then_some(())?;
        let y = graph[sum].outputs[0];
        let ty = &graph[y].ty;
        (ty.dtype == DType::F32 && ty.shape.rank() >= 2 && ty.shape.count() > 0).then_some(())?;

        let mut members = vec![sum];
        let mut inputs_of = |x: OperandId, is_wanted: &dyn Fn(&Op) -> bool| {
            let id = graph
                .definition(x)
                .filter(|&id| free(id) && is_wanted(&graph[id].op))?;
            graph.sole_use(x)?;
            members.push(id);
            let inputs = &graph[id].inputs;
            inputs
                .iter()
                .all(|&x| graph[x].ty.dtype == DType::F32)
                .then_some(&inputs[..])
        };
        let is_product = |op: &Op| *op == Op::Binary(BinaryKind::Mul.into());
        let is_concat = |op: &Op| matches!(*op, Op::Concat(axis) if ty.shape.axis(axis) == Ok(ty.shape.rank() - 1));
        let [x, cosines] = inputs_of(graph[sum].inputs[0], &is_product)?
            .try_into()
            .ok()?;
        let [turned, sines] = inputs_of(graph[sum].inputs[1], &is_product)?
            .try_into()
            .ok()?;
        let [negated, first] = inputs_of(turned, &is_concat)?.try_into().ok()?;
        let second = inputs_of(negated, &|op| *op == Op::Unary(Unary::Neg))?[0];
        (graph[turned].ty == *ty && graph[first].ty == graph[second].ty).then_some(())?;

        let inputs = [x, first, second, cosines, sines];
        let inputs = inputs.map(|x| views::source(graph, x, false, free, &mut members));
        Some(Self { members, inputs, y })
    }
}
