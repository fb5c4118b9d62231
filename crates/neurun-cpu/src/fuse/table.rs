//! Elementwise operations from one tensor of bytes to another, which a table of 256 entries does at
//! once. A quantised swish is such, and so is any function between a dequantisation and a
//! quantisation.

use std::collections::HashMap;

use neurun_core::{Cause, Graph, OperandId, OperationId};
use neurun_kernels::Target;
use nncc_core::op::BinaryKind;
use nncc_core::{DType, Op, Shape, Tensor};

use super::Free;
use crate::Cpu;
use crate::select::{HostTensor, Selector};

/// More operations than any activation is spelled out in.
const REACH: usize = 24;

/// With fewer elements, one operation takes less time than making its table.
const LEAST_ALONE: usize = 4096;

pub(super) fn claim(graph: &Graph, first: OperationId, free: Free<'_>) -> Option<Vec<OperationId>> {
    let x = source(graph, first)?;
    let mut members = vec![first];
    let mut len = 0;
    while members.len() < REACH {
        let results = members.iter().map(|&id| graph[id].outputs[0]);
        let mut readers = results
            .chain([x])
            .flat_map(|y| graph.uses(y).iter().take(REACH));
        let is_ready = |&&id: &&OperationId| {
            free(id) && !members.contains(&id) && can_join(graph, id, x, &members)
        };
        let Some(&next) = readers.find(is_ready) else {
            break;
        };
        members.push(next);
        if is_closed(graph, &members) {
            len = members.len();
        }
    }
    members.truncate(len);
    (len > 1).then_some(members)
}

/// Whether a sum or a product that is alone is still quicker as a table, if it can be one. Only
/// AVX-512 looks up whole vectors.
pub(super) fn is_quicker(graph: &Graph, id: OperationId, target: Target) -> bool {
    let is_long = |y: &OperandId| graph[*y].ty.shape.count() >= LEAST_ALONE;
    matches!(graph[id].op, Op::Binary(_))
        && graph[id].outputs.iter().all(is_long)
        && target == Target::Avx512
}

pub(super) fn select(
    selector: &mut Selector<'_>,
    graph: &Graph,
    members: &[OperationId],
) -> Option<Result<(), Cause>> {
    let x = source(graph, members[0])?;
    let all_join = (0..members.len()).all(|n| can_join(graph, members[n], x, &members[..n]));
    (all_join && is_closed(graph, members)).then_some(())?;
    let y = HostTensor::of(graph, graph[*members.last()?].outputs[0]);
    let table = tabulate(graph, members, x)?;
    Some(selector.look_up(&table, &HostTensor::of(graph, x), &y))
}

/// The bytes that `first` is a function of.
fn source(graph: &Graph, first: OperationId) -> Option<OperandId> {
    let x = *graph[first]
        .inputs
        .iter()
        .find(|&&x| graph[x].value.is_none())?;
    (is_bytes(graph, x) && can_join(graph, first, x, &[])).then_some(x)
}

fn is_bytes(graph: &Graph, x: OperandId) -> bool {
    graph[x].ty.quant.is_some() && matches!(graph[x].ty.dtype, DType::I8 | DType::U8)
}

/// Whether an operation is a function of `x`, of members' results and of single constants, which
/// cannot fail.
fn can_join(graph: &Graph, id: OperationId, x: OperandId, members: &[OperationId]) -> bool {
    let operation = &graph[id];
    let is_total = match operation.op {
        Op::Unary(_) | Op::Requantize(_) => true,
        Op::Binary(binary) => {
            use BinaryKind::*;
            matches!(binary.kind, Add | FusedAdd | Sub | Mul | Min | Max)
                || graph[operation.inputs[0]].ty.dtype == DType::F32
        }
        _ => false,
    };
    let is_known = |&input: &OperandId| match &graph[input].value {
        Some(value) => value.shape().count() == 1,
        None => {
            input == x
                || graph
                    .definition(input)
                    .is_some_and(|id| members.contains(&id))
        }
    };
    is_total && operation.inputs.iter().all(is_known) && {
        let ty = &graph[operation.outputs[0]].ty;
        ty.shape == graph[x].ty.shape
            && ty.shape.count() > 1
            && [ty, &graph[x].ty]
                .iter()
                .all(|ty| ty.quant.as_ref().is_none_or(|quant| quant.axis().is_none()))
    }
}

/// Whether only the last result leaves, and that has bytes.
fn is_closed(graph: &Graph, members: &[OperationId]) -> bool {
    let Some((&last, inner)) = members.split_last() else {
        return false;
    };
    is_bytes(graph, graph[last].outputs[0])
        && inner
            .iter()
            .all(|&id| graph.stays_among(graph[id].outputs[0], |id| members.contains(&id)))
}

/// Runs the members on every byte. The portable kernels give the same on every machine.
fn tabulate(graph: &Graph, members: &[OperationId], x: OperandId) -> Option<[u8; 256]> {
    let cpu = Cpu::for_target(Target::Portable);
    let shape = Shape::new([256]).ok()?;
    let all = |y: OperandId| graph[y].ty.element().shaped(shape.clone());
    let bytes: Vec<u8> = (0..=u8::MAX).collect();
    let mut values = HashMap::from([(x, Tensor::vector(&bytes).ok()?.with_type(all(x)).ok()?)]);
    for operation in members.iter().map(|&id| &graph[id]) {
        let value = |&input: &OperandId| match &graph[input].value {
            Some(number) => number
                .with_type(number.ty().element().shaped(Shape::default()))
                .ok(),
            None => values.get(&input).cloned(),
        };
        let inputs: Vec<_> = operation.inputs.iter().map(value).collect::<Option<_>>()?;
        let y = operation.outputs[0];
        values.insert(
            y,
            Selector::evaluate(&cpu, &operation.op, &inputs, &all(y))?,
        );
    }
    values[&graph[*members.last()?].outputs[0]].bytes()[..]
        .try_into()
        .ok()
}
