//! Turns slots into views of *roots*: the pieces of memory that are placed as wholes.

use std::ops::Range;

use super::schedule::{Aliases, Buffer, Schedule};
use crate::memory::Content;
use crate::{Graph, Location, Slot, Step};

/// A piece of memory of its own.
#[derive(Clone)]
pub(super) struct Root {
    pub(super) bytes: usize,
    /// The alignment that it is sure to have.
    pub(super) align: usize,
    /// Unless it is to be placed in the arena.
    pub(super) fixed: Option<Location>,
}

/// Some bytes of a root.
#[derive(Clone)]
pub(super) struct RootView {
    pub(super) root: usize,
    pub(super) bytes: Range<usize>,
    /// What they stand for, if the root holds different things in turn.
    pub(super) content: Option<Content>,
}

/// A plan's steps, on roots. The roots are the graph's operands, then the temporaries, then the
/// backends' constants.
#[derive(Clone)]
pub(super) struct Storage {
    pub(super) roots: Vec<Root>,
    pub(super) steps: Vec<Step<RootView>>,
}

impl Storage {
    pub(super) fn new(graph: &Graph, schedule: Schedule, aliases: &Aliases) -> Self {
        let (mut roots, output_copies) = operand_roots(graph, aliases);
        let first_temporary = roots.len();
        roots.extend(
            schedule
                .temporaries
                .iter()
                .map(|&bytes| Root::in_arena(bytes)),
        );
        let mut root_of = |slot: Slot| match slot {
            Slot::Operand(x) => aliases[x].into(),
            Slot::Temporary(n) => first_temporary + n,
            Slot::Constant(bytes) => {
                roots.push(Root::at(Location::Constant(bytes), 1));
                roots.len() - 1
            }
        };
        let mut view = |Buffer {
                            slot,
                            bytes,
                            stands_for,
                        }| {
            let content = stands_for.map(|(slot, offset)| Content {
                value: root_of(slot),
                offset,
            });
            RootView {
                root: root_of(slot),
                bytes,
                content,
            }
        };
        let mut steps: Vec<_> = schedule
            .steps
            .into_iter()
            .map(|step| step.into_map(&mut view))
            .collect();
        steps.extend(output_copies);
        Self { roots, steps }
    }

    /// Whether the view is all of its root.
    pub(super) fn is_whole(&self, view: &RootView) -> bool {
        view.bytes == (0..self.roots[view.root].bytes)
    }
}

impl Root {
    fn in_arena(bytes: usize) -> Self {
        Self {
            bytes,
            align: nncc_core::ALIGN,
            fixed: None,
        }
    }

    fn at(location: Location, align: usize) -> Self {
        Self {
            bytes: location.range().len(),
            align,
            fixed: Some(location),
        }
    }
}

/// Outputs are computed straight into the caller's buffers. One whose bytes already have a place
/// gets a root of its own, and a step that copies to it.
fn operand_roots(graph: &Graph, aliases: &Aliases) -> (Vec<Root>, Vec<Step<RootView>>) {
    let mut roots = Vec::new();
    for info in graph.operands() {
        roots.push(match &info.value {
            Some(value) => Root::at(Location::Constant(value.bytes().clone()), 1),
            None => Root::in_arena(info.ty.bytes()),
        });
    }
    for (n, &x) in graph.inputs().iter().enumerate() {
        let ty = &graph[x].ty;
        roots[usize::from(x)] = Root::at(Location::Input(n, 0..ty.bytes()), ty.dtype.size());
    }
    let mut copies = Vec::new();
    for (n, &y) in graph.outputs().iter().enumerate() {
        let ty = &graph[y].ty;
        let output = Root::at(Location::Output(n, 0..ty.bytes()), ty.dtype.size());
        let source = usize::from(aliases[y]);
        if roots[source].fixed.is_none() {
            roots[source] = output;
        } else {
            let whole = |root| RootView {
                root,
                bytes: 0..ty.bytes(),
                content: None,
            };
            copies.push(Step::copy(
                &graph[y].name,
                whole(source),
                whole(roots.len()),
            ));
            roots.push(output);
        }
    }
    (roots, copies)
}
