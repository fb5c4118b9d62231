//! Permutation insertion: one for each operand and each other site at which it is needed.

use std::collections::HashMap;
use std::sync::Arc;

use nncc_core::{Op, Operand};
use typed_index_collections::{TiSlice, TiVec};

use super::follow::{Origin, Origins};
use super::form::{Choice, Input};
use super::{Assignment, Lowered, Site};
use crate::{
    Backend, BackendId, Error, Graph, GraphBuilder, OperandId, Operation, OperationId, Result,
};

pub(super) fn with_permutations(
    graph: &Graph,
    choices: Vec<Choice>,
    backends: &TiSlice<BackendId, Arc<dyn Backend>>,
) -> Result<(Lowered, Origins)> {
    let mut rewriter = Rewriter {
        graph,
        backends,
        builder: GraphBuilder::new(),
        assignments: TiVec::new(),
        origins: Origins::default(),
        homes: vec![Site::CALLER; graph.operands().len()].into(),
        copies: HashMap::new(),
    };
    for &x in graph.inputs() {
        let copy = rewriter.builder.input(&graph[x].name, graph[x].ty.clone());
        rewriter.copies.insert((x, Site::CALLER), copy);
    }
    for choice in choices {
        rewriter.add(choice)?;
    }
    for &y in graph.outputs() {
        let copy = rewriter.at(y, Site::CALLER)?;
        rewriter.builder.output(copy);
    }
    let Rewriter {
        builder,
        assignments,
        mut origins,
        copies,
        ..
    } = rewriter;
    let graph = builder.finish()?;
    origins.operands.resize(graph.operands().len(), None);
    for ((x, site), copy) in copies {
        origins.operands[copy] = Some((x, site.layout));
    }
    let backends = backends.to_vec();
    Ok((
        Lowered {
            graph,
            assignments,
            backends,
        },
        origins,
    ))
}

struct Rewriter<'a> {
    graph: &'a Graph,
    backends: &'a TiSlice<BackendId, Arc<dyn Backend>>,
    builder: GraphBuilder,
    assignments: TiVec<OperationId, Assignment>,
    origins: Origins,
    /// Where each of the old graph's operands is defined.
    homes: TiVec<OperandId, Site>,
    /// The new graph's operand for an old one at a site.
    copies: HashMap<(OperandId, Site), OperandId>,
}

impl Rewriter<'_> {
    fn add(&mut self, Choice { id, site, form }: Choice) -> Result<()> {
        let operation = &self.graph[id];
        let mut inputs = Vec::new();
        for (&x, input) in operation.inputs.iter().zip(form.inputs) {
            inputs.push(match input {
                Input::Stored(layout) => self.at(x, Site { layout, ..site })?,
                Input::Replaced(value) => self.builder.constant(&self.graph[x].name, value),
            });
        }
        let mut outputs = Vec::new();
        for &y in &operation.outputs {
            let copy = self
                .builder
                .operand(&self.graph[y].name, site.layout.stored(&self.graph[y].ty)?);
            self.homes[y] = site;
            self.copies.insert((y, site), copy);
            outputs.push(copy);
        }
        self.builder.operation(Operation {
            name: operation.name.clone(),
            op: form.op,
            inputs,
            outputs,
        });
        self.assignments.push(Assignment::Compute(site));
        self.origins
            .operations
            .push(Origin::Operation(id, form.kind));
        Ok(())
    }

    /// The operand `x` at the site `to`.
    fn at(&mut self, x: OperandId, to: Site) -> Result<OperandId> {
        if let Some(&copy) = self.copies.get(&(x, to)) {
            return Ok(copy);
        }
        let info = &self.graph[x];
        let from = self.homes[x];
        let copy = match &info.value {
            Some(value) => self
                .builder
                .constant(&info.name, to.layout.stored_value(value)?),
            None => self.permute(x, from, to)?,
        };
        self.copies.insert((x, to), copy);
        Ok(copy)
    }

    fn permute(&mut self, x: OperandId, from: Site, to: Site) -> Result<OperandId> {
        let info = &self.graph[x];
        let source = from.layout.stored(&info.ty)?;
        let target = to.layout.stored(&info.ty)?;
        let view = from.layout.view(&info.ty.shape, to.layout)?;
        let moves = !view.is_whole(source.shape.count());
        let op = Op::View(view);
        let backends = self.backends;
        let able = |&id: &BackendId| {
            backends[id]
                .supports(&op, &[Operand::from(&source)], &[&target])
                .is_ok()
        };
        let mut hosts = backends.keys().filter(|&id| !backends[id].is_remote());
        let refusal = || Error::at(&info.name, "no backend can change its layout");
        let by = match (from.memory(), to.memory()) {
            (here, there) if here == there && !moves => None,
            (None, None) => Some(
                to.backend
                    .into_iter()
                    .chain(from.backend)
                    .chain(hosts)
                    .find(able)
                    .ok_or_else(refusal)?,
            ),
            (here, there) if here == there => Some(to.backend.filter(able).ok_or_else(refusal)?),
            (Some((device, _)), None) | (None, Some((device, _))) if !moves || able(&device) => {
                Some(device)
            }
            // It goes by way of the host: to another run, or for a change of layout that the device
            // cannot make.
            (here, _) => {
                let layout = if here.is_some() {
                    from.layout
                } else {
                    to.layout
                };
                let stop = Site {
                    backend: hosts.next_back(),
                    run: None,
                    layout,
                };
                self.at(x, stop)?;
                return self.permute(x, stop, to);
            }
        };
        let copy = self.builder.operand(&info.name, target);
        let inputs = vec![self.copies[&(x, from)]];
        self.builder.operation(Operation {
            name: info.name.clone(),
            op,
            inputs,
            outputs: vec![copy],
        });
        self.assignments.push(Assignment::Permute { from, to, by });
        self.origins.operations.push(Origin::Operand(x));
        Ok(copy)
    }
}
