//! Chooses each operation's backend and layout.

use std::collections::HashSet;
use std::sync::Arc;

use nncc_core::{Operand, TensorType};
use typed_index_collections::{TiSlice, TiVec};

use super::form::{Choice, Form, Input};
use super::{Layout, Site, isolated, views};
use crate::{
    Backend, BackendId, Cause, Error, Graph, OperandId, Operation, OperationId, Result, Unsupported,
};

/// Taking isolated operations off a device renumbers its runs, which can cut off others. Real
/// graphs settle at once.
const MAX_ROUNDS: usize = 8;

/// The caller's choice of a backend for some operations. It holds wherever that backend supports
/// them.
#[derive(Clone)]
pub struct Pins(Arc<Rule>);

type Rule = dyn Fn(&Operation) -> Option<BackendId> + Send + Sync;

impl Pins {
    /// Pins each operation for which `rule` names a backend.
    pub fn new(rule: impl Fn(&Operation) -> Option<BackendId> + Send + Sync + 'static) -> Self {
        Self(Arc::new(rule))
    }
}

impl Default for Pins {
    fn default() -> Self {
        Self::new(|_| None)
    }
}

/// The choices, in the graph's order.
pub(super) fn choose(
    graph: &Graph,
    backends: &TiSlice<BackendId, Arc<dyn Backend>>,
    pins: &Pins,
) -> Result<Vec<Choice>> {
    let pins: TiVec<OperationId, _> = graph.operations().iter().map(&*pins.0).collect();
    let mut kept_home = HashSet::new();
    let mut round = 0;
    loop {
        let rank = |id: OperationId, backend: BackendId| {
            (
                pins[id] != Some(backend),
                kept_home.contains(&id) && backends[backend].is_remote(),
            )
        };
        let choices = choose_by_rank(graph, backends, rank)?;
        let known = kept_home.len();
        kept_home.extend(isolated::find(graph, &choices, &pins));
        round += 1;
        if kept_home.len() == known || round == MAX_ROUNDS {
            return Ok(choices);
        }
    }
}

/// Offers each operation to the backends of the lowest rank first.
fn choose_by_rank<R: Ord>(
    graph: &Graph,
    backends: &TiSlice<BackendId, Arc<dyn Backend>>,
    rank: impl Fn(OperationId, BackendId) -> R,
) -> Result<Vec<Choice>> {
    let mut sites: TiVec<OperandId, Site> = vec![Site::CALLER; graph.operands().len()].into();
    // The most times that a path to each operand has left a device.
    let mut exits: TiVec<OperandId, usize> = vec![0; sites.len()].into();
    let wants_channels_last = views::wanting_channels_last(graph);
    let mut choices = Vec::new();
    let mut unsupported = Vec::new();
    for &id in graph.order() {
        let operation = &graph[id];
        let only_retypes = |x: OperandId, y: OperandId| {
            graph[x].ty.shape == graph[y].ty.shape && graph.is_alias(id)
        };
        let carried = match (operation.inputs.first(), &operation.outputs[..]) {
            (Some(&x), &[y]) if wants_channels_last[y] || only_retypes(x, y) => {
                views::carrying_layout(graph, operation, sites[x].layout)?
            }
            _ => None,
        };
        let chosen = if graph.is_alias(id) {
            let form =
                carried.unwrap_or_else(|| Form::plain(&operation.op, operation.inputs.len()));
            Ok((sites[operation.inputs[0]].backend, form))
        } else {
            let mut candidates: Vec<_> = backends.iter_enumerated().collect();
            candidates.sort_by_key(|&(backend, _)| rank(id, backend));
            let forms = carried
                .into_iter()
                .chain(forms(graph, operation, &sites)?)
                .collect();
            first_supported(graph, operation, forms, &candidates)
        };
        match chosen {
            Ok((backend, form)) => {
                let leaves = |x: OperandId| sites[x].run.is_some() && sites[x].backend != backend;
                let run = operation
                    .inputs
                    .iter()
                    .map(|&x| exits[x] + usize::from(leaves(x)))
                    .max()
                    .unwrap_or(0);
                let remote = backend.is_some_and(|backend| backends[backend].is_remote());
                let site = Site {
                    backend,
                    run: remote.then_some(run),
                    layout: form.output,
                };
                operation
                    .outputs
                    .iter()
                    .for_each(|&y| (sites[y], exits[y]) = (site, run));
                choices.push(Choice { id, site, form });
            }
            Err(reason) => unsupported.push(Unsupported {
                name: operation.name.clone(),
                op: operation.op.name(),
                reason: reason.to_string(),
            }),
        }
    }
    if unsupported.is_empty() {
        Ok(choices)
    } else {
        Err(Error::Unsupported(unsupported))
    }
}

/// The ways to state an operation, first the one in which most of its input already lies.
fn forms(
    graph: &Graph,
    operation: &Operation,
    sites: &TiSlice<OperandId, Site>,
) -> Result<Vec<Form>> {
    let mut forms = vec![Form::plain(&operation.op, operation.inputs.len())];
    if let [output] = operation.outputs[..] {
        forms.extend(Form::channels_last(
            &operation.op,
            &graph.describe(&operation.inputs),
            &graph[output].ty.shape,
        )?);
    }
    let computed = operation
        .inputs
        .iter()
        .filter(|&&x| graph[x].value.is_none());
    let (plain, last): (Vec<OperandId>, Vec<OperandId>) =
        computed.partition(|&&x| sites[x].layout == Layout::Plain);
    let bytes =
        |operands: &[OperandId]| operands.iter().map(|&x| graph[x].ty.bytes()).sum::<usize>();
    if !last.is_empty() && bytes(&last) >= bytes(&plain) {
        forms.reverse();
    }
    if let (Some(&x), &[y]) = (operation.inputs.first(), &operation.outputs[..]) {
        let inputs = graph.describe(&operation.inputs);
        forms.splice(
            ..0,
            Form::relabelled(&operation.op, &inputs, &graph[y].ty.shape, sites[x].layout)?,
        );
    }
    Ok(forms)
}

fn first_supported(
    graph: &Graph,
    operation: &Operation,
    mut forms: Vec<Form>,
    candidates: &[(BackendId, &Arc<dyn Backend>)],
) -> Result<(Option<BackendId>, Form), Cause> {
    let mut reason = "no backend was given".into();
    for &(id, backend) in candidates {
        for n in 0..forms.len() {
            match offer(graph, operation, &forms[n], &**backend) {
                Ok(()) => return Ok((Some(id), forms.swap_remove(n))),
                // "Not in this layout" says less than the complaint about the restated form.
                Err(cause) if n == 0 || forms[n].output != Layout::Plain => reason = cause,
                Err(_) => {}
            }
        }
    }
    Err(reason)
}

fn offer(
    graph: &Graph,
    operation: &Operation,
    form: &Form,
    backend: &dyn Backend,
) -> Result<(), Cause> {
    let stored = |(&x, input): (&OperandId, &Input)| match input {
        Input::Stored(layout) => {
            let ty = layout.stored(&graph[x].ty)?;
            // Reordering a constant can wait for the choice: its bytes have no bearing on support.
            let value = graph[x]
                .value
                .as_ref()
                .map(|value| value.with_type(ty.clone()))
                .transpose()?;
            Ok((ty, value))
        }
        Input::Replaced(value) => Ok((value.ty().clone(), Some(value.clone()))),
    };
    let inputs = operation
        .inputs
        .iter()
        .zip(&form.inputs)
        .map(stored)
        .collect::<nncc_core::Result<Vec<_>>>()?;
    let outputs = operation
        .outputs
        .iter()
        .map(|&y| form.output.stored(&graph[y].ty));
    let outputs = outputs.collect::<nncc_core::Result<Vec<TensorType>>>()?;
    let inputs: Vec<_> = inputs
        .iter()
        .map(|(ty, value)| Operand {
            ty,
            value: value.as_ref(),
        })
        .collect();
    backend.supports(&form.op, &inputs, &outputs.iter().collect::<Vec<_>>())
}
