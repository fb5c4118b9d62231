//! A softmax with the scaling and the mask that attention puts before it.

use neurun_core::{Cause, Graph, OperandId, OperationId};
use nncc_core::op::{Binary, BinaryKind, Clamp, Softmax};
use nncc_core::{DType, Op};

use super::{Free, binary, next};
use crate::select::{HostTensor, Selector};

pub(super) fn claim(graph: &Graph, first: OperationId, free: Free<'_>) -> Option<Vec<OperationId>> {
    Logits::from(graph, first, free).map(|logits| logits.members)
}

pub(super) fn select(
    selector: &mut Selector<'_>,
    graph: &Graph,
    group: &[OperationId],
) -> Option<Result<(), Cause>> {
    let Logits {
        x,
        mask,
        softmax,
        members,
    } = Logits::from(graph, group[0], &|id| group.contains(&id))?;
    (members.len() == group.len()).then_some(())?;
    let mask = mask.map(|mask| HostTensor::of(graph, mask));
    let y = graph[*members.last()?].outputs[0];
    Some(selector.softmax_of_sum(
        &softmax,
        &HostTensor::of(graph, x),
        mask.as_ref(),
        &HostTensor::of(graph, y),
    ))
}

struct Logits {
    members: Vec<OperationId>,
    x: OperandId,
    mask: Option<OperandId>,
    /// With the scaling as its factor.
    softmax: Softmax,
}

impl Logits {
    fn from(graph: &Graph, first: OperationId, free: Free<'_>) -> Option<Self> {
        let operation = &graph[first];
        let Op::Binary(Binary {
            kind,
            clamp: Clamp::NONE,
        }) = operation.op
        else {
            return None;
        };
        let [a, b] = operation.inputs[..].try_into().ok()?;
        let mut end = operation.outputs[0];
        let ty = &graph[end].ty;
        let mut members = vec![first];
        let (x, other) = if graph[a].ty == *ty { (a, b) } else { (b, a) };
        let factor = || {
            graph[other]
                .value
                .as_ref()?
                .values::<f32>()
                .ok()
                .filter(|values| values.len() == 1)
                .map(|values| values[0])
        };
        let (beta, mut mask) = match kind {
            BinaryKind::Add => (1.0, Some(other)),
            BinaryKind::Mul => (factor()?, None),
            BinaryKind::Div if x == a => (
                factor().map(f32::recip).filter(|beta| beta.is_normal())?,
                None,
            ),
            _ => return None,
        };
        if let (None, Some((add, addend, Clamp::NONE))) =
            (mask, binary(graph, end, BinaryKind::Add, free))
        {
            mask = Some(addend);
            end = graph[add].outputs[0];
            members.push(add);
        }
        let last = next(graph, end, free)?;
        let Op::Softmax(
            softmax @ Softmax {
                beta: 1.0, axis, ..
            },
        ) = graph[last].op
        else {
            return None;
        };
        let whole_rows = mask.is_none_or(|mask| graph[mask].ty.shape.last() == ty.shape.last());
        let fits =
            ty.dtype == DType::F32 && graph[x].ty == *ty && graph[graph[last].outputs[0]].ty == *ty;
        members.push(last);
        (fits && whole_rows && ty.shape.axis(axis) == Ok(ty.shape.rank() - 1)).then_some(Self {
            members,
            x,
            mask,
            softmax: Softmax { beta, ..softmax },
        })
    }
}
