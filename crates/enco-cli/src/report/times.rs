//! The time of each layer: of a node, with those that are fused into it or have its name.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt;
use std::time::Duration;

use enco::Node;

use super::text::{Text, percent, time};

/// How many kernels the table lists.
const LISTED: usize = 8;

pub(super) struct Layers<'a> {
    /// For each node of the graph.
    pub(super) times: Vec<Time<'a>>,
    /// The time and the number of steps of each kernel, the slowest first.
    kernels: Vec<(&'a str, (Duration, usize))>,
    pub(super) total: Duration,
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
    /// Each step has a name, a kernel and a time. It goes to the node that its name begins with. Where several
    /// have that name they take turns, so that the rounds of a loop add up.
    pub(super) fn new(steps: &[(&'a str, &'a str, Duration)], nodes: &[Node]) -> Self {
        let first = |name| str::split(name, " + ").next().unwrap_or_default();
        let ran: HashSet<_> = steps.iter().flat_map(|step| step.0.split(" + ")).collect();
        let (mut times, mut places) = (Vec::new(), HashMap::<&str, (Vec<usize>, usize)>::new());
        for (n, node) in nodes.iter().enumerate() {
            let (name, is_kernel) =
                (first(&node.name), node.backend.as_ref().is_some_and(|backend| backend != "host"));
            let follows = n > 0 && times[n - 1] != Time::Unknown && first(&nodes[n - 1].name) == name;
            places.entry(name).or_default().0.extend((is_kernel && !follows).then_some(n));
            times.push(if is_kernel && ran.contains(name) { Time::Shared } else { Time::Unknown });
        }
        for steps in steps.chunk_by(|a, b| first(a.0) == first(b.0)) {
            let Some((places, turn)) =
                places.get_mut(first(steps[0].0)).filter(|(places, _)| !places.is_empty())
            else {
                continue;
            };
            let (kernels, time) = (steps.iter().map(|step| step.1), steps.iter().map(|step| step.2).sum());
            match &mut times[places[*turn % places.len()]] {
                Time::Own(layer) => {
                    layer.kernels.extend(kernels);
                    layer.time += time;
                }
                other => *other = Time::Own(Layer { name: steps[0].0, kernels: kernels.collect(), time }),
            }
            *turn += 1;
        }

        let mut kernels = HashMap::<_, (Duration, usize)>::new();
        for &(_, kernel, time) in steps {
            let (total, count) = kernels.entry(kernel).or_default();
            (*total, *count) = (*total + time, *count + 1);
        }
        let mut kernels = Vec::from_iter(kernels);
        kernels.sort_by_key(|&(kernel, cost)| (Reverse(cost), kernel));
        Self { times, kernels, total: steps.iter().map(|step| step.2).sum() }
    }

    fn layers(&self) -> impl Iterator<Item = &Layer<'a>> {
        self.times.iter().filter_map(|time| if let Time::Own(layer) = time { Some(layer) } else { None })
    }

    pub(super) fn slowest(&self) -> Duration {
        self.layers().map(|layer| layer.time).max().unwrap_or_default()
    }

    pub(super) fn write(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let share = |part: Duration, whole: Duration| percent(part.as_secs_f64(), whole.as_secs_f64());
        let slowest = self.slowest();
        writeln!(
            f,
            "<section id=time><h2>Time per layer</h2><p>The median of each, in the order of the graph.</p>"
        )?;
        writeln!(f, "<figure><span>{}</span><span>0</span><svg class=times>", time(slowest))?;
        let width = percent(1.0, self.layers().count() as f64);
        for (n, layer) in self.layers().enumerate() {
            let (x, height) = ((n as f64 + 0.1) * width, share(layer.time, slowest));
            let (y, width, name, time) = (100.0 - height, 0.8 * width, Text(layer.name), time(layer.time));
            writeln!(
                f,
                r#"<rect x="{x:.3}%" y="{y:.3}%" width="{width:.3}%" height="{height:.3}%"><title>{time}: {name}</title></rect>"#
            )?;
        }
        writeln!(f, "</svg></figure>\n<table><tr><th>Kernel<th>Steps<th>Time<th>Share<th>")?;
        for &(kernel, (spent, steps)) in self.kernels.iter().take(LISTED) {
            let (kernel, share, spent) = (Text(kernel), share(spent, self.total), time(spent));
            writeln!(
                f,
                r#"<tr><td>{kernel}<td>{steps}<td>{spent}<td>{share:.1}%<td><i class=bar style="width:{share:.1}%"></i>"#
            )?;
        }
        writeln!(f, "</table></section>")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_find_their_nodes_through_fusion_loops_and_repeated_names() {
        let nodes = ["pad + conv", "add", "split", "split", "skipped", "body", "split"].map(|name| {
            let mut node = Node::default();
            (node.name, node.backend) = (name.into(), Some("cpu".into()));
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
        let layers = Layers::new(&steps.map(|(name, nanos)| (name, "", Duration::from_nanos(nanos))), &nodes);
        let times = layers.times.iter().map(|time| match time {
            Time::Own(layer) => layer.time.as_nanos().to_string(),
            other => format!("{other:?}"),
        });
        assert_eq!(times.collect::<Vec<_>>(), ["1", "Shared", "6", "Shared", "Unknown", "40", "64"]);
        assert_eq!(layers.total.as_nanos(), 127);
    }
}
