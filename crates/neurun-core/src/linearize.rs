//! Groups operations as their backends claim them, and picks an order that keeps peak memory low.

use std::fmt;

use nncc_core::Op;
use typed_index_collections::TiVec;

use crate::graph::index;
use crate::steps::Label;
use crate::{BackendId, Error, Graph, Lowered, OperandId, OperationId, Result};

/// A lowered graph, and the order in which it runs. Operations that no output needs are left out.
#[derive(Clone)]
pub struct Linearized {
    pub(crate) lowered: Lowered,
    pub(crate) groups: Vec<Group>,
}

/// Operations that one backend compiles together, or an alias.
#[derive(Clone)]
pub(crate) struct Group {
    pub(crate) label: Label,
    pub(crate) backend: Option<BackendId>,
    pub(crate) operations: Vec<OperationId>,
}

index!(
    /// A group of one linearized graph.
    pub(crate) GroupId,
    "group "
);

impl Linearized {
    /// Tries the model's own order and a depth-first one, and keeps that with the lower peak.
    pub fn new(lowered: Lowered) -> Result<Self> {
        let (groups, owners) = claim(&lowered)?;
        let flow = Flow::new(lowered.graph(), &groups, &owners);
        let orders = [
            flow.depth_first(|_| 0)?,
            flow.hungriest_first()?,
            flow.as_written()?,
        ];
        let best = orders
            .into_iter()
            .rev()
            .min_by_key(|order| flow.peak(order))
            .unwrap_or_default();
        let groups = best.into_iter().map(|id| groups[id].clone()).collect();
        Ok(Self { lowered, groups })
    }

    /// The graph that is ordered.
    pub fn lowered(&self) -> &Lowered {
        &self.lowered
    }

    /// The operations, by group, in the order in which they run.
    pub fn order(&self) -> impl Iterator<Item = &[OperationId]> {
        self.groups.iter().map(|group| &group.operations[..])
    }
}

type Owners = TiVec<OperationId, Option<GroupId>>;

fn claim(lowered: &Lowered) -> Result<(TiVec<GroupId, Group>, Owners)> {
    let graph = lowered.graph();
    let mut owners: Owners = vec![None; graph.operations().len()].into();
    let mut groups = TiVec::new();
    for &first in graph.order() {
        if owners[first].is_some() {
            continue;
        }
        let backend = lowered.runner(first);
        let group = groups.next_key();
        owners[first] = Some(group);
        let free = |id: OperationId| {
            owners.get(id) == Some(&None) && [backend, None].contains(&lowered.runner(id))
        };
        let claimed = lowered.claim(first, &free);
        if !claimed.iter().all(|&id| free(id)) {
            return Err(Error::at(
                &graph[first].name,
                "its backend claimed an operation that is not free",
            ));
        }
        claimed.iter().for_each(|&id| owners[id] = Some(group));
        let operations: Vec<_> = [first].into_iter().chain(claimed).collect();
        let is_remote = backend.is_some_and(|backend| lowered.backend(backend).is_remote());
        groups.push(Group {
            label: label(graph, &operations, is_remote),
            backend,
            operations,
        });
    }
    Ok((groups, owners))
}

fn label(graph: &Graph, operations: &[OperationId], is_remote: bool) -> Label {
    let names: Vec<_> = operations.iter().map(|&id| &*graph[id].name).collect();
    let name = match names[..] {
        // A run may be a whole model.
        [first, .., last] if is_remote => format!("{first} to {last}"),
        _ => names.join(" + "),
    };
    let rank = |op: &&Op| match op {
        Op::Conv(_)
        | Op::ConvTranspose(_)
        | Op::MatMul(_)
        | Op::BlockwiseMatMul(_)
        | Op::Attention(_) => 0,
        Op::View(_)
        | Op::Reshape(_)
        | Op::Transpose
        | Op::Slice
        | Op::Part { .. }
        | Op::Broadcast => 2,
        _ => 1,
    };
    let chief = operations.iter().map(|&id| &graph[id].op).min_by_key(rank);
    Label {
        name: name.into(),
        operator: chief.map(Op::name).unwrap_or_default().into(),
    }
}

/// Which groups feed which, and with how many bytes.
struct Flow {
    /// For each group, the other groups whose results it reads.
    sources: TiVec<GroupId, Vec<GroupId>>,
    /// The size of the results that leave each group.
    bytes: TiVec<GroupId, usize>,
    /// The last operation of each group: it can run no earlier in the model's order.
    positions: TiVec<GroupId, OperationId>,
    roots: Vec<GroupId>,
}

impl Flow {
    fn new(graph: &Graph, groups: &TiVec<GroupId, Group>, owners: &Owners) -> Self {
        let owner = |x: OperandId| graph.definition(x).and_then(|id| owners[id]);
        let mut flow = Self {
            sources: TiVec::new(),
            bytes: TiVec::new(),
            positions: groups
                .iter()
                .filter_map(|group| group.operations.iter().copied().max())
                .collect(),
            roots: graph.outputs().iter().filter_map(|&y| owner(y)).collect(),
        };
        for (id, group) in groups.iter_enumerated() {
            let operations = group.operations.iter().map(|&operation| &graph[operation]);
            let inputs = operations.clone().flat_map(|operation| &operation.inputs);
            flow.sources.push(
                inputs
                    .filter_map(|&x| owner(x))
                    .filter(|&source| source != id)
                    .collect(),
            );
            let leaves = |&&y: &&OperandId| !graph.stays_among(y, |user| owners[user] == Some(id));
            let results = operations
                .flat_map(|operation| &operation.outputs)
                .filter(leaves);
            flow.bytes.push(results.map(|&y| graph[y].ty.bytes()).sum());
        }
        flow
    }

    /// The model's order, which its author may have chosen with care.
    fn as_written(&self) -> Result<Vec<GroupId>> {
        let mut needed = self.depth_first(|_| 0)?;
        needed.sort_by_key(|&id| self.positions[id]);
        self.visit(needed, |_| 0)
    }

    /// Runs first the source that needs most memory beyond its result, which is the best order for
    /// a tree.
    fn hungriest_first(&self) -> Result<Vec<GroupId>> {
        let mut needs: TiVec<GroupId, usize> = vec![0; self.bytes.len()].into();
        for id in self.depth_first(|_| 0)? {
            let own = self.bytes[id]
                + self.sources[id]
                    .iter()
                    .map(|&source| self.bytes[source])
                    .sum::<usize>();
            needs[id] = self.sources[id]
                .iter()
                .map(|&source| needs[source])
                .fold(own, usize::max);
        }
        self.depth_first(|id| needs[id] - self.bytes[id])
    }

    fn depth_first(&self, priority: impl Fn(GroupId) -> usize) -> Result<Vec<GroupId>> {
        self.visit(self.roots.clone(), priority)
    }

    /// Each of `roots` in turn, after whatever it still needs.
    fn visit(
        &self,
        roots: Vec<GroupId>,
        priority: impl Fn(GroupId) -> usize,
    ) -> Result<Vec<GroupId>> {
        #[derive(Clone, Copy)]
        enum Mark {
            New,
            Open,
            Done,
        }
        let mut marks: TiVec<GroupId, Mark> = vec![Mark::New; self.bytes.len()].into();
        let mut stack: Vec<_> = roots.into_iter().rev().map(|id| (id, false)).collect();
        let mut order = Vec::new();
        while let Some((id, sources_done)) = stack.pop() {
            match marks[id] {
                Mark::Open if sources_done => {
                    marks[id] = Mark::Done;
                    order.push(id);
                }
                Mark::Open => {
                    return Err(Error::Malformed(
                        "a path leaves a backend's group and comes back".into(),
                    ));
                }
                Mark::Done => {}
                Mark::New => {
                    marks[id] = Mark::Open;
                    stack.push((id, true));
                    let start = stack.len();
                    stack.extend(self.sources[id].iter().rev().map(|&source| (source, false)));
                    stack[start..].sort_by_key(|&(source, _)| priority(source));
                }
            }
        }
        Ok(order)
    }

    fn peak(&self, order: &[GroupId]) -> usize {
        let mut readers: TiVec<GroupId, usize> = vec![0; self.bytes.len()].into();
        order
            .iter()
            .flat_map(|&id| &self.sources[id])
            .chain(&self.roots)
            .for_each(|&source| readers[source] += 1);
        let mut live = 0;
        let mut peak = 0;
        for &id in order {
            live += self.bytes[id];
            peak = peak.max(live);
            for &source in &self.sources[id] {
                readers[source] -= 1;
                live -= if readers[source] == 0 {
                    self.bytes[source]
                } else {
                    0
                };
            }
        }
        peak
    }
}

impl fmt::Display for Linearized {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.lowered.graph().write_interface(f)?;
        for (n, operations) in self.order().enumerate() {
            for &id in operations {
                write!(f, "{n}: ")?;
                self.lowered
                    .graph()
                    .write_operation(f, id, &self.lowered.title(id))?;
                writeln!(f)?;
            }
        }
        Ok(())
    }
}
