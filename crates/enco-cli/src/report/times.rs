//! The time of each layer, which is a row of steps that have one name.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::time::Duration;

use enco::Node;

use super::text::{Text, percent, time};
use crate::profile::Profile;

/// How many kernels the table lists.
const LISTED: usize = 8;

pub(super) struct Layers<'a> {
    /// In the order in which they ran.
    layers: Vec<Layer<'a>>,
    /// The time and the number of steps of each kernel, the slowest first.
    kernels: Vec<(&'a str, (Duration, usize))>,
    pub(super) total: Duration,
}

#[derive(Clone, Default)]
pub(super) struct Layer<'a> {
    name: &'a str,
    pub(super) kernels: BTreeSet<&'a str>,
    pub(super) time: Duration,
}

impl<'a> Layers<'a> {
    pub(super) fn of(profile: &'a Profile) -> Self {
        let steps: Vec<_> = profile.steps().collect();
        let layer = |steps: &[(&'a str, &'a str, Duration)]| Layer {
            name: steps[0].0,
            kernels: steps.iter().map(|step| step.1).collect(),
            time: steps.iter().map(|step| step.2).sum(),
        };
        let mut kernels = HashMap::<_, (Duration, usize)>::new();
        for &(_, kernel, time) in &steps {
            let (total, count) = kernels.entry(kernel).or_default();
            (*total, *count) = (*total + time, *count + 1);
        }
        let mut kernels = Vec::from_iter(kernels);
        kernels.sort_by_key(|&(kernel, cost)| (Reverse(cost), kernel));
        Self {
            layers: steps.chunk_by(|a, b| a.0 == b.0).map(layer).collect(),
            kernels,
            total: profile.total(),
        }
    }

    /// The layer that each node begins, if that has run. Layers of one name take turns, so that the rounds of a
    /// loop add up.
    pub(super) fn of_nodes(&self, nodes: &[Node]) -> Vec<Option<Layer<'a>>> {
        let mut places = HashMap::<&str, (Vec<usize>, usize)>::new();
        for (n, node) in
            nodes.iter().enumerate().filter(|&(n, node)| n == 0 || nodes[n - 1].step != node.step)
        {
            node.step.iter().for_each(|step| places.entry(step).or_default().0.push(n));
        }
        let mut found = vec![None::<Layer<'_>>; nodes.len()];
        for layer in &self.layers {
            let Some((places, turn)) = places.get_mut(layer.name) else { continue };
            let sum = found[places[*turn % places.len()]].get_or_insert_default();
            sum.kernels.extend(&layer.kernels);
            (sum.time, *turn) = (sum.time + layer.time, *turn + 1);
        }
        found
    }

    pub(super) fn write(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let share = |part: Duration, whole: Duration| percent(part.as_secs_f64(), whole.as_secs_f64());
        let slowest = self.layers.iter().map(|layer| layer.time).max().unwrap_or_default();
        writeln!(
            f,
            "<section id=time><h2>Time per layer</h2><p>The median of each, in the order in which they ran.</p>"
        )?;
        writeln!(f, "<figure><span>{}</span><span>0</span><svg class=times>", time(slowest))?;
        let width = percent(1.0, self.layers.len() as f64);
        for (n, layer) in self.layers.iter().enumerate() {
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
