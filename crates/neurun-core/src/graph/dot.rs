//! Graphviz pictures of a graph.

use std::collections::BTreeMap;
use std::fmt::Write;

use super::{Graph, OperationId};

impl Graph {
    /// The graph in the DOT language. Constants are left out.
    pub fn dot(&self) -> String {
        self.labelled_dot(|id| self[id].op.name(), |_| None)
    }

    /// Operations that have the same `cluster` are drawn in a box of that name.
    pub(crate) fn labelled_dot(
        &self,
        title: impl Fn(OperationId) -> String,
        cluster: impl Fn(OperationId) -> Option<String>,
    ) -> String {
        let mut clusters = BTreeMap::<_, Vec<_>>::new();
        let mut lines = vec!["node [shape=box];".to_owned()];
        let source = |x| match self.definition(x) {
            Some(id) => format!("op{}", usize::from(id)),
            None => format!("in{}", usize::from(x)),
        };
        let edge = |x, to: &str| {
            format!(
                "{} -> {to} [label={}];",
                source(x),
                label(&[&self[x].ty.to_string()])
            )
        };
        for &x in &self.inputs {
            lines.push(format!(
                "{} [shape=ellipse, label={}];",
                source(x),
                label(&[&self[x].name])
            ));
        }
        for &id in &self.order {
            let node = format!("op{}", usize::from(id));
            lines.push(format!(
                "{node} [label={}];",
                label(&[&title(id), &self[id].name])
            ));
            lines.extend(
                self[id]
                    .inputs
                    .iter()
                    .filter(|&&x| self[x].value.is_none())
                    .map(|&x| edge(x, &node)),
            );
            if let Some(name) = cluster(id) {
                clusters.entry(name).or_default().push(node);
            }
        }
        for (n, (name, nodes)) in clusters.iter().enumerate() {
            lines.push(format!(
                "subgraph cluster{n} {{ label={}; {}; }}",
                label(&[name]),
                nodes.join("; ")
            ));
        }
        for (n, &y) in self.outputs.iter().enumerate() {
            lines.push(format!(
                "out{n} [shape=ellipse, label={}];",
                label(&[&self[y].name])
            ));
            lines.extend(self[y].value.is_none().then(|| edge(y, &format!("out{n}"))));
        }
        let body = lines.iter().fold(String::new(), |mut body, line| {
            let _ = writeln!(body, "  {line}");
            body
        });
        format!("digraph {{\n{body}}}\n")
    }
}

/// A quoted string in which DOT finds no escape, entity or closing quote of the model's making.
fn label(lines: &[&str]) -> String {
    let escape = |line: &&str| {
        let printable: String = line
            .chars()
            .map(|c| if c.is_control() { '\u{fffd}' } else { c })
            .collect();
        printable
            .replace('\\', "\\\\")
            .replace('"', "\\\"")
            .replace('&', "&amp;")
    };
    format!(
        "\"{}\"",
        lines.iter().map(escape).collect::<Vec<_>>().join("\\n")
    )
}
