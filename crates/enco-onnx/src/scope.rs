//! Walking a graph or a function, and keeping track of what each of its names stands for.

use std::collections::HashMap;
use std::rc::Rc;

use prost::Message;

use crate::error::{Result, ensure, invalid, unsupported};
use crate::expr::{Slot, Value};
use crate::model::{self, Model};
use crate::node::Node;
use crate::operators::{self, Sequence};
use crate::{order, proto};

/// How deep functions may call each other.
const MAX_CALL_DEPTH: usize = 64;
/// What an inlined node counts as, in bytes, besides its own.
const INLINED_NODE_BYTES: usize = 512;

/// What a name stands for.
#[derive(Clone)]
pub(crate) enum Item {
    Tensor(Slot),
    Sequence(Rc<Sequence>),
    /// An optional input that is left out, or an optional without an element.
    Absent,
}

impl From<Value<'_>> for Item {
    fn from(value: Value<'_>) -> Self {
        Self::Tensor(value.slot())
    }
}

/// Initializers are read when they are used, so that one of a type that we lack does no harm otherwise.
enum Binding<'a> {
    Item(Item),
    Initializer(&'a proto::Tensor),
    Sparse(&'a proto::SparseTensor),
}

/// The names of one graph or function.
pub(crate) struct Scope<'a> {
    pub(crate) model: &'a Model<'a>,
    pub(crate) opset: i64,
    /// The graph around a subgraph. A function sees nothing of its caller.
    outer: Option<&'a Scope<'a>>,
    names: HashMap<&'a [u8], Binding<'a>>,
    /// Those of the call that a function is inlined for.
    attributes: Rc<HashMap<&'a str, &'a proto::Attribute>>,
    calls: usize,
}

impl<'a> Scope<'a> {
    pub(crate) fn new(model: &'a Model<'a>, opset: i64) -> Self {
        Self { model, opset, outer: None, names: HashMap::new(), attributes: Rc::default(), calls: 0 }
    }

    /// Defines the initializers of `graph`, and returns those inputs that are none.
    pub(crate) fn define_initializers(&mut self, graph: &'a proto::Graph) -> Vec<&'a proto::Port> {
        self.names.extend(graph.initializers.iter().map(|x| (&x.name[..], Binding::Initializer(x))));
        self.names.extend(graph.sparse_initializers.iter().map(|x| (&x.values.name[..], Binding::Sparse(x))));
        graph.inputs.iter().filter(|port| !self.names.contains_key(&port.name[..])).collect()
    }

    pub(crate) fn define(&mut self, name: &'a [u8], item: Item) -> Result<()> {
        let is_new = name.is_empty() || self.names.insert(name, Binding::Item(item)).is_none();
        ensure!(is_new, "{:?} is defined twice", String::from_utf8_lossy(name));
        Ok(())
    }

    pub(crate) fn item(&self, name: &[u8]) -> Result<Item> {
        match (self.names.get(name), self.outer) {
            (Some(Binding::Item(item)), _) => Ok(item.clone()),
            (Some(Binding::Initializer(tensor)), _) => self.model.constant(tensor).map(Item::from),
            (Some(Binding::Sparse(tensor)), _) => self.model.sparse_constant(tensor).map(Item::from),
            _ if name.is_empty() => Ok(Item::Absent),
            (None, Some(outer)) => outer.item(name),
            (None, None) => Err(invalid!("nothing defines {:?}", String::from_utf8_lossy(name))),
        }
    }

    pub(crate) fn tensor(&self, name: &[u8]) -> Result<Value<'a>> {
        match self.item(name)? {
            Item::Tensor(slot) => Ok(self.model.graph.value(slot)),
            _ => unsupported!("sequences and empty optionals as the results of a graph"),
        }
    }

    /// `attribute` itself, or the one of the enclosing call that it refers to.
    pub(crate) fn resolve(&self, attribute: &'a proto::Attribute) -> Option<&'a proto::Attribute> {
        if attribute.reference.is_empty() {
            return Some(attribute);
        }
        self.attributes.get(&*attribute.reference).copied()
    }

    /// Appends the instructions of `nodes`, and defines their outputs.
    pub(crate) fn convert(&mut self, nodes: &'a [proto::Node]) -> Result<()> {
        for node in order::sorted(nodes)? {
            self.convert_node(node).map_err(|error| {
                error.at(&format!("{} node", operators::name(node).escape_debug()), order::label(node))
            })?;
        }
        Ok(())
    }

    /// Appends a subgraph to the current region, and returns its outputs.
    pub(crate) fn nest(&'a self, graph: &'a proto::Graph, arguments: &[Value<'a>]) -> Result<Vec<Value<'a>>> {
        let (attributes, outer) = (self.attributes.clone(), Some(self));
        let mut inner = Scope { outer, attributes, calls: self.calls, ..Scope::new(self.model, self.opset) };
        let ports = inner.define_initializers(graph);
        let (expected, found) = (arguments.len(), ports.len());
        ensure!(expected == found, "expected a subgraph with {expected} inputs, found {found}");
        ports.iter().zip(arguments).try_for_each(|(port, &value)| inner.define(&port.name, value.into()))?;
        inner.convert(&graph.nodes)?;
        graph.outputs.iter().map(|port| inner.tensor(&port.name)).collect()
    }

    fn convert_node(&mut self, node: &'a proto::Node) -> Result<()> {
        let graph = self.model.graph;
        graph.begin_node(&String::from_utf8_lossy(order::label(node)));
        let inputs = node.inputs.iter().map(|name| self.item(name)).collect::<Result<Vec<_>>>()?;
        let results = match self.model.function(node) {
            Some(function) => self.call(function, node, inputs),
            None => operators::convert(&Node::new(self, node, inputs)),
        };
        // A failed expression comes first, since any other error may only follow from it.
        let mut results = graph.check().and(results)?.into_iter();
        for (n, name) in node.outputs.iter().enumerate() {
            match results.next() {
                _ if name.is_empty() => {}
                Some(Item::Tensor(slot)) => {
                    graph.value(slot).name(&String::from_utf8_lossy(name));
                    self.define(name, graph.value(slot).plain().into())?;
                }
                Some(item) => self.define(name, item)?,
                None => unsupported!("such nodes with an output {n}"),
            }
        }
        Ok(())
    }

    fn call(
        &self,
        function: &'a proto::Function,
        node: &'a proto::Node,
        inputs: Vec<Item>,
    ) -> Result<Vec<Item>> {
        ensure!(
            self.calls < MAX_CALL_DEPTH,
            "functions are nested over the limit of {MAX_CALL_DEPTH} levels"
        );
        if order::subgraphs(node).next().is_some() {
            unsupported!("functions that take a graph");
        }
        self.model.graph.spend(function.encoded_len() + INLINED_NODE_BYTES * (1 + count(&function.nodes)))?;
        let given = node.attributes.iter().filter_map(|given| Some((&*given.name, self.resolve(given)?)));
        let attributes = function.defaults.iter().map(|default| (&*default.name, default)).chain(given);
        let opset = model::opset(&function.opsets)?.unwrap_or(self.opset);
        let (attributes, calls) = (Rc::new(attributes.collect()), self.calls + 1);
        let mut inner = Scope { attributes, calls, ..Scope::new(self.model, opset) };
        let most = function.inputs.len();
        ensure!(inputs.len() <= most, "expected at most {most} inputs, found {}", inputs.len());
        let mut inputs = inputs.into_iter();
        for name in &function.inputs {
            inner.define(name, inputs.next().unwrap_or(Item::Absent))?;
        }
        inner.convert(&function.nodes)?;
        function.outputs.iter().map(|name| inner.item(name)).collect()
    }
}

/// How many nodes there are, with those in subgraphs.
fn count(nodes: &[proto::Node]) -> usize {
    nodes.len() + nodes.iter().flat_map(order::subgraphs).map(|graph| count(&graph.nodes)).sum::<usize>()
}
