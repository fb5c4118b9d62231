//! Attention with the copies that split, repeat and join its heads, and the splices of its cache.

use neurun_core::{Cause, Graph, OperationId};
use nncc_core::op::Attention;
use nncc_core::{DType, Op};

use super::{Free, views};
use crate::select::{HostTensor, Selector, SplicedCache, Viewed, splice_shape};

pub(super) fn claim(graph: &Graph, first: OperationId, free: Free<'_>) -> Option<Vec<OperationId>> {
    let id = views::leading_to(graph, first, views::REACH + 2, |op| {
        matches!(op, Op::Attention(_))
    })?;
    let members = Group::around(graph, id, free)?.members;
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
        .find_map(|&id| Group::around(graph, id, free))?;
    (found.members.len() == group.len()).then_some(())?;
    Some(selector.viewed_attention(
        found.attention,
        &found.inputs,
        found.cache.as_ref(),
        &found.y,
    ))
}

struct Group {
    members: Vec<OperationId>,
    attention: Attention,
    inputs: Vec<Viewed>,
    cache: Option<SplicedCache>,
    y: Viewed,
}

impl Group {
    fn around(graph: &Graph, id: OperationId, free: Free<'_>) -> Option<Self> {
        let operation = &graph[id];
        let Op::Attention(attention) = operation.op else {
            return None;
        };
        let y = operation.outputs[0];
        let shapes: Vec<_> = operation
            .inputs
            .iter()
            .map(|&x| &graph[x].ty.shape)
            .collect();
        (free(id) && Selector::has_attention_kernel(&shapes, &graph[y].ty.shape, attention))
            .then_some(())?;

        let mut members = vec![id];
        let input = |(position, &x)| match position {
            1 => views::source(graph, x, !attention.transpose_k, free, &mut members),
            3 => HostTensor::of(graph, x).into(),
            _ => views::source(graph, x, false, free, &mut members),
        };
        let inputs: Vec<_> = operation.inputs.iter().enumerate().map(input).collect();
        let y = views::target(graph, y, free, &mut members);
        let cache = cache(graph, attention, &inputs, &y, free, &mut members);
        Some(Self {
            members,
            attention,
            inputs,
            cache,
            y,
        })
    }
}

/// The splices that the keys and the values are, if nothing else reads them and the kernel can do
/// without them. They then join `members`.
fn cache(
    graph: &Graph,
    attention: Attention,
    inputs: &[Viewed],
    y: &Viewed,
    free: Free<'_>,
    members: &mut Vec<OperationId>,
) -> Option<SplicedCache> {
    let [k, v] = [&inputs[1], &inputs[2]];
    let (heads, &[_, value_width]) = y.shape.split_last_chunk()?;
    let has_all_heads = [k, v].iter().all(|x| {
        x.shape
            .split_last_chunk::<2>()
            .is_some_and(|(own, _)| own == heads)
    });
    has_all_heads.then_some(())?;

    let mut passed = Vec::new();
    let mut splice = |x: &Viewed| {
        let mut x = x.tensor.operand()?;
        loop {
            graph.sole_use(x)?;
            let id = graph.definition(x).filter(|&id| free(id))?;
            passed.push(id);
            let operation = &graph[id];
            if let Op::Splice(axis) = operation.op {
                let y = &graph[x].ty;
                let operands: Vec<_> = operation
                    .inputs
                    .iter()
                    .map(|&x| HostTensor::of(graph, x))
                    .collect();
                let dtypes = operation.inputs[..3].iter().map(|&x| graph[x].ty.dtype);
                let has_types = dtypes.eq([DType::F32, DType::F32, DType::I64]);
                let shape = splice_shape(&operands, &y.shape, y.shape.axis(axis).ok()?);
                return has_types.then_some((shape, operation.inputs[2], operands));
            }
            x = graph.is_alias(id).then(|| operation.inputs[0])?;
        }
    };
    let (shape, starts, keys) = splice(k)?;
    let (value_shape, value_starts, values) = splice(v)?;
    let cache = SplicedCache {
        shape,
        old: [&keys, &values].map(|operands| operands[0].clone()),
        new: [&keys, &values].map(|operands| operands[1].clone()),
        starts: keys[2].clone(),
    };
    let matrices = [k.matrices(!attention.transpose_k)?, v.matrices(false)?];
    let suits = (shape, starts) == (value_shape, value_starts)
        && v.shape[v.shape.rank() - 2] == shape.rows
        && cache.is_read_whole(matrices, [*inputs[0].shape.last()?, value_width]);
    suits.then(|| {
        members.extend(passed);
        cache
    })
}
