//! What nodes depend on, and an order that respects it.

use std::collections::{HashMap, HashSet};

use nncc_compose::{Result, invalid};

use crate::proto;

/// The nodes in the file's order, but for those that have to come before one of their readers.
pub(crate) fn sorted(nodes: &[proto::Node]) -> Result<Vec<&proto::Node>> {
    #[derive(Clone, Copy)]
    enum Visit {
        Pending,
        Open,
        Done,
    }
    let outputs = nodes
        .iter()
        .enumerate()
        .flat_map(|(n, node)| node.outputs.iter().map(move |y| (&y[..], n)));
    let producers: HashMap<_, _> = outputs.collect();
    let mut visits = vec![Visit::Pending; nodes.len()];
    let mut order = Vec::with_capacity(nodes.len());
    // Each entry is a node, and whether what it reads has been visited.
    let mut stack: Vec<_> = (0..nodes.len()).rev().map(|n| (n, false)).collect();
    while let Some((n, ready)) = stack.pop() {
        match visits[n] {
            Visit::Pending => {
                visits[n] = Visit::Open;
                stack.push((n, true));
                stack.extend(
                    reads(&nodes[n]).filter_map(|name| Some((*producers.get(name)?, false))),
                );
            }
            Visit::Open if ready => {
                visits[n] = Visit::Done;
                order.push(&nodes[n]);
            }
            Visit::Open => {
                return Err(invalid!("it depends on itself").in_named("node", label(&nodes[n])));
            }
            Visit::Done => {}
        }
    }
    Ok(order)
}

/// What messages call a node: its name, or else that of an output.
pub(crate) fn label(node: &proto::Node) -> &[u8] {
    [&node.name]
        .into_iter()
        .chain(&node.outputs)
        .find(|name| !name.is_empty())
        .unwrap_or(&node.name)
}

pub(crate) fn subgraphs(node: &proto::Node) -> impl Iterator<Item = &proto::Graph> {
    node.attributes
        .iter()
        .filter_map(|attribute| attribute.graph.as_deref())
}

/// The names that a node reads, as inputs or from inside its subgraphs.
fn reads(node: &proto::Node) -> impl Iterator<Item = &[u8]> {
    let inputs = node.inputs.iter().map(Vec::as_slice);
    inputs
        .chain(subgraphs(node).flat_map(captures))
        .filter(|name| !name.is_empty())
}

/// The names that a subgraph takes from around it. The parser bounds the depth of the recursion.
pub(crate) fn captures(graph: &proto::Graph) -> Vec<&[u8]> {
    let constants = graph
        .initializers
        .iter()
        .chain(graph.sparse_initializers.iter().map(|x| &x.values));
    let given = graph
        .inputs
        .iter()
        .map(|port| &port.name)
        .chain(constants.map(|tensor| &tensor.name));
    let computed = graph.nodes.iter().flat_map(|node| &node.outputs);
    let mut known: HashSet<_> = given.chain(computed).map(Vec::as_slice).collect();
    let read = graph
        .nodes
        .iter()
        .flat_map(reads)
        .chain(graph.outputs.iter().map(|port| &port.name[..]));
    read.filter(|name| known.insert(name)).collect()
}
