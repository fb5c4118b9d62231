//! Permutation elimination.
//!
//! Within one memory, a permutation that keeps the order of the elements moves nothing. If it keeps
//! the shape too it is removed; otherwise it stays as an alias, which costs no step.

use typed_index_collections::{TiSlice, TiVec};

use super::Assignment;
use crate::{Graph, GraphBuilder, OperandId, Operation, OperationId, Result};

pub(super) fn idle_permutations(
    graph: &Graph,
    assignments: &TiSlice<OperationId, Assignment>,
) -> Result<(Graph, TiVec<OperationId, Assignment>)> {
    let mut builder = GraphBuilder::new();
    let mut kept = TiVec::new();
    let mut renamed: TiVec<OperandId, Option<OperandId>> =
        vec![None; graph.operands().len()].into();
    for &x in graph.inputs() {
        renamed[x] = Some(builder.input(&graph[x].name, graph[x].ty.clone()));
    }
    let rename =
        |renamed: &mut TiVec<OperandId, Option<_>>, builder: &mut GraphBuilder, x: OperandId| {
            *renamed[x].get_or_insert_with(|| match &graph[x].value {
                Some(value) => builder.constant(&graph[x].name, value.clone()),
                None => builder.operand(&graph[x].name, graph[x].ty.clone()),
            })
        };
    for &id in graph.order() {
        let Operation {
            name,
            op,
            inputs,
            outputs,
        } = &graph[id];
        let idle = matches!(assignments[id], Assignment::Permute { by: None, .. });
        if idle && graph[inputs[0]].ty == graph[outputs[0]].ty {
            renamed[outputs[0]] = renamed[inputs[0]];
            continue;
        }
        let [inputs, outputs] = [inputs, outputs].map(|list| {
            list.iter()
                .map(|&x| rename(&mut renamed, &mut builder, x))
                .collect()
        });
        builder.operation(Operation {
            name: name.clone(),
            op: op.clone(),
            inputs,
            outputs,
        });
        kept.push(assignments[id]);
    }
    for &y in graph.outputs() {
        let output = rename(&mut renamed, &mut builder, y);
        builder.output(output);
    }
    Ok((builder.finish()?, kept))
}
