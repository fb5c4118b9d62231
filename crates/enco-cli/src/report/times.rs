//! The time of each layer: of a node, with those that are fused into it or have its name.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt;
use std::time::Duration;

use enco::Node;

use super::text::{Text, percent, time};
use crate::profile::StepTime;

/// How many kernels the table lists.
const LISTED: usize = 8;
/// The share of its column that a bar fills.
const BAR_WIDTH: f64 = 0.8;
/// What stands between the names of fused nodes.
const JOINT: &str = " + ";

pub(super) struct Layers<'a> {
    /// For each node of the graph.
    pub(super) times: Vec<Time<'a>>,
    /// The slowest first.
    kernels: Vec<(&'a str, Cost)>,
    pub(super) total: Duration,
}

/// Of all the steps that use one kernel.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Cost {
    time: Duration,
    steps: usize,
}

/// The nodes that share a name, and how often one of them has had its turn.
#[derive(Default)]
struct Namesakes {
    nodes: Vec<usize>,
    turns: usize,
}

#[derive(Debug, PartialEq)]
pub(super) enum Time<'a> {
    Own(Layer<'a>),
    /// It counts towards an earlier node.
    Shared,
    /// It is a port, or control flow, or in a branch that was not taken.
    Unknown,
}

#[derive(Debug, PartialEq)]
pub(super) struct Layer<'a> {
    name: &'a str,
    pub(super) kernels: BTreeSet<&'a str>,
    pub(super) time: Duration,
}

impl<'a> Layers<'a> {
    pub(super) fn new(steps: &[StepTime<'a>], nodes: &[Node]) -> Self {
        let total = steps.iter().map(|step| step.time).sum();
        Self {
            times: node_times(steps, nodes),
            kernels: kernel_costs(steps),
            total,
        }
    }

    fn layers(&self) -> impl Iterator<Item = &Layer<'a>> {
        self.times.iter().filter_map(|time| {
            if let Time::Own(layer) = time {
                Some(layer)
            } else {
                None
            }
        })
    }

    pub(super) fn slowest(&self) -> Duration {
        self.layers()
            .map(|layer| layer.time)
            .max()
            .unwrap_or_default()
    }

    pub(super) fn write(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let share =
            |part: Duration, whole: Duration| percent(part.as_secs_f64(), whole.as_secs_f64());
        let slowest = self.slowest();
        writeln!(
            f,
            "<section id=time><h2>Time per layer</h2><p>The median of each, in the order of the graph.</p>"
        )?;
        writeln!(
            f,
            "<figure><span>{}</span><span>0</span><svg class=times>",
            time(slowest)
        )?;
        let column = percent(1.0, self.layers().count() as f64);
        for (n, layer) in self.layers().enumerate() {
            let x = (n as f64 + (1.0 - BAR_WIDTH) / 2.0) * column;
            let width = BAR_WIDTH * column;
            let height = share(layer.time, slowest);
            let y = 100.0 - height;
            let name = Text(layer.name);
            let time = time(layer.time);
            writeln!(
                f,
                r#"<rect x="{x:.3}%" y="{y:.3}%" width="{width:.3}%" height="{height:.3}%"><title>{time}: {name}</title></rect>"#
            )?;
        }
        writeln!(
            f,
            "</svg></figure>\n<table><tr><th>Kernel<th>Steps<th>Time<th>Share<th>"
        )?;
        for &(kernel, cost) in self.kernels.iter().take(LISTED) {
            let kernel = Text(kernel);
            let steps = cost.steps;
            let spent = time(cost.time);
            let share = share(cost.time, self.total);
            writeln!(
                f,
                r#"<tr><td>{kernel}<td>{steps}<td>{spent}<td>{share:.1}%<td><i class=bar style="width:{share:.1}%"></i>"#
            )?;
        }
        writeln!(f, "</table></section>")
    }
}

/// A step's time goes to the node that its name begins with. Where several have that name they take
/// turns, so that the rounds of a loop add up.
fn node_times<'a>(steps: &[StepTime<'a>], nodes: &[Node]) -> Vec<Time<'a>> {
    let ran: HashSet<_> = steps
        .iter()
        .flat_map(|step| step.name.split(JOINT))
        .collect();
    let mut times = Vec::new();
    let mut namesakes = HashMap::<&str, Namesakes>::new();
    for (n, node) in nodes.iter().enumerate() {
        let name = first_name(&node.name);
        let is_kernel = node
            .backend
            .as_ref()
            .is_some_and(|backend| backend != "host");
        // Neighbours of one name are parts of one layer, whose time goes to the first.
        let follows =
            n > 0 && times[n - 1] != Time::Unknown && first_name(&nodes[n - 1].name) == name;
        if is_kernel && !follows {
            namesakes.entry(name).or_default().nodes.push(n);
        }
        times.push(if is_kernel && ran.contains(name) {
            Time::Shared
        } else {
            Time::Unknown
        });
    }

    for run in steps.chunk_by(|a, b| first_name(a.name) == first_name(b.name)) {
        let name = run[0].name;
        let Some(Namesakes { nodes, turns }) = namesakes.get_mut(first_name(name)) else {
            continue;
        };
        let node = nodes[*turns % nodes.len()];
        *turns += 1;
        let kernels = run.iter().map(|step| step.kernel);
        let time = run.iter().map(|step| step.time).sum();
        match &mut times[node] {
            Time::Own(layer) => {
                layer.kernels.extend(kernels);
                layer.time += time;
            }
            other => {
                *other = Time::Own(Layer {
                    name,
                    kernels: kernels.collect(),
                    time,
                })
            }
        }
    }
    times
}

fn first_name(fused: &str) -> &str {
    fused.split_once(JOINT).map_or(fused, |(first, _)| first)
}

fn kernel_costs<'a>(steps: &[StepTime<'a>]) -> Vec<(&'a str, Cost)> {
    let mut costs = HashMap::<_, Cost>::new();
    for step in steps {
        let cost = costs.entry(step.kernel).or_default();
        cost.time += step.time;
        cost.steps += 1;
    }
    let mut costs = Vec::from_iter(costs);
    costs.sort_by_key(|&(kernel, cost)| (Reverse(cost), kernel));
    costs
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_find_their_nodes_through_fusion_loops_and_repeated_names() {
        let nodes = [
            "pad + conv",
            "add",
            "split",
            "split",
            "skipped",
            "body",
            "split",
        ]
        .map(|name| {
            let mut node = Node::default();
            node.name = name.into();
            node.backend = Some("cpu".into());
            node
        });
        let steps = [
            ("pad + conv + add", 1),
            ("split", 2),
            ("split", 4),
            ("body", 8),
            ("host", 16),
            ("body", 32),
            ("split", 64),
        ];
        let steps = steps.map(|(name, nanos)| StepTime {
            name,
            kernel: "",
            time: Duration::from_nanos(nanos),
        });
        let layers = Layers::new(&steps, &nodes);
        let times = layers.times.iter().map(|time| match time {
            Time::Own(layer) => layer.time.as_nanos().to_string(),
            other => format!("{other:?}"),
        });
        assert_eq!(
            times.collect::<Vec<_>>(),
            ["1", "Shared", "6", "Shared", "Unknown", "40", "64"]
        );
        assert_eq!(layers.total.as_nanos(), 127);
    }
}
