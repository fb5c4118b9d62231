//! A graph that is being written anew.

use std::collections::HashSet;

use enco::Tensor;
use enco_onnx::document::{Document, Node};

pub(super) struct Graph {
    pub(super) document: Document,
    taken: HashSet<String>,
}

impl Graph {
    /// The document without its nodes.
    pub(super) fn new(document: &Document) -> Self {
        let mut document = document.clone();
        let taken = document.names();
        document.nodes.clear();
        Self { document, taken }
    }

    /// `wanted`, or something like it that nothing has yet.
    pub(super) fn fresh(&mut self, wanted: &str) -> String {
        let numbered = (1..).map(|n| format!("{wanted}_{n}"));
        let mut names = [wanted.to_owned()].into_iter().chain(numbered);
        names
            .find(|name| self.taken.insert(name.clone()))
            .expect("the numbers do not end")
    }

    pub(super) fn constant(&mut self, wanted: &str, value: &Tensor) -> String {
        let name = self.fresh(wanted);
        self.document.add_constant(&name, value);
        name
    }

    /// Appends a node with one output, which gets a name like `wanted`.
    pub(super) fn apply(&mut self, operator: &str, inputs: &[&str], wanted: &str) -> &mut Node {
        let output = self.fresh(wanted);
        self.document
            .nodes
            .push_mut(Node::new(operator, inputs, &output))
    }

    pub(super) fn push(&mut self, node: Node) {
        self.document.nodes.push(node);
    }
}
