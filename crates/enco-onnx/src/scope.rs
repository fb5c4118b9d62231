//! Walking a graph or a function, and keeping track of what each of its names stands for.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use nncc_compose::{Result, ensure, invalid, unsupported};
use prost::Message;

use crate::expr::{Composer, Expr, Handle};
use crate::importer::{self, Importer};
use crate::node::Node;
use crate::operators::{self, Sequence};
use crate::operators::{Places, PlacesKey};
use crate::{order, proto};

/// How deep functions may call each other.
const MAX_CALL_DEPTH: usize = 64;
/// What an inlined node counts as, in bytes, besides its own.
const INLINED_NODE_BYTES: usize = 512;

/// What a name stands for.
#[derive(Clone)]
pub(crate) enum Item {
    Tensor(Handle),
    Sequence(Rc<Sequence>),
    /// What stands for the strings or maps of a classifier: positions among its classes, or a column
    /// for each. The text has a line for each class. Only an output of the model can take it.
    ByClass(Handle, Rc<str>),
    /// An optional input that is left out, or an optional without an element.
    Absent,
}

impl Item {
    /// The tensor that it is, where nothing else can leave a graph.
    pub(crate) fn tensor<'a>(&self, composer: &'a Composer) -> Result<Expr<'a>> {
        match *self {
            Self::Tensor(handle) => Ok(composer.expr(handle)),
            Self::Sequence(_) => unsupported!("sequences as the results of such a graph"),
            Self::ByClass(..) => unsupported!("strings and maps as the results of a subgraph"),
            Self::Absent => unsupported!("empty optionals as the results of a graph"),
        }
    }
}

impl From<Expr<'_>> for Item {
    fn from(value: Expr<'_>) -> Self {
        Self::Tensor(value.handle())
    }
}

/// Initializers are read when they are used, so that one of a type that we lack does no harm
/// otherwise.
enum Binding<'a> {
    Item(Item),
    Initializer(&'a proto::Tensor),
    Sparse(&'a proto::SparseTensor),
}

/// The names of one graph or function.
pub(crate) struct Scope<'a> {
    pub(crate) importer: &'a Importer<'a>,
    pub(crate) opset: i64,
    /// The graph around a subgraph. A function sees nothing of its caller.
    outer: Option<&'a Scope<'a>>,
    names: HashMap<&'a [u8], Binding<'a>>,
    /// Those of the call that a function is inlined for.
    attributes: Rc<HashMap<&'a str, &'a proto::Attribute>>,
    calls: usize,
    pub(crate) places: RefCell<HashMap<PlacesKey, Places>>,
}

impl<'a> Scope<'a> {
    pub(crate) fn new(importer: &'a Importer<'a>, opset: i64) -> Self {
        Self {
            importer,
            opset,
            outer: None,
            names: HashMap::new(),
            attributes: Rc::default(),
            calls: 0,
            places: RefCell::default(),
        }
    }

    /// Defines the initializers of `graph`, and returns those inputs that are none.
    pub(crate) fn define_initializers(&mut self, graph: &'a proto::Graph) -> Vec<&'a proto::Port> {
        self.names.extend(
            graph
                .initializers
                .iter()
                .map(|x| (&x.name[..], Binding::Initializer(x))),
        );
        self.names.extend(
            graph
                .sparse_initializers
                .iter()
                .map(|x| (&x.values.name[..], Binding::Sparse(x))),
        );
        graph
            .inputs
            .iter()
            .filter(|port| !self.names.contains_key(&port.name[..]))
            .collect()
    }

    pub(crate) fn define(&mut self, name: &'a [u8], item: Item) -> Result<()> {
        let is_new = name.is_empty() || self.names.insert(name, Binding::Item(item)).is_none();
        ensure!(
            is_new,
            "{:?} is defined twice",
            String::from_utf8_lossy(name)
        );
        Ok(())
    }

    pub(crate) fn item(&self, name: &[u8]) -> Result<Item> {
        match (self.names.get(name), self.outer) {
            (Some(Binding::Item(item)), _) => Ok(item.clone()),
            (Some(Binding::Initializer(tensor)), _) => {
                self.importer.constant(tensor).map(Item::from)
            }
            (Some(Binding::Sparse(tensor)), _) => {
                self.importer.sparse_constant(tensor).map(Item::from)
            }
            _ if name.is_empty() => Ok(Item::Absent),
            (None, Some(outer)) => outer.item(name),
            (None, None) => Err(invalid!(
                "nothing defines {:?}",
                String::from_utf8_lossy(name)
            )),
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
                error.in_named(
                    &format!("{} node", operators::name(node).escape_debug()),
                    order::label(node),
                )
            })?;
        }
        Ok(())
    }

    /// Appends a subgraph to the current region, and returns its outputs.
    pub(crate) fn nest(
        &'a self,
        graph: &'a proto::Graph,
        arguments: Vec<Item>,
    ) -> Result<Vec<Item>> {
        let attributes = self.attributes.clone();
        let outer = Some(self);
        let mut inner = Scope {
            outer,
            attributes,
            calls: self.calls,
            ..Scope::new(self.importer, self.opset)
        };
        let ports = inner.define_initializers(graph);
        let expected = arguments.len();
        let found = ports.len();
        ensure!(
            expected == found,
            "expected a subgraph with {expected} inputs, found {found}"
        );
        ports
            .iter()
            .zip(arguments)
            .try_for_each(|(port, item)| inner.define(&port.name, item))?;
        inner.convert(&graph.nodes)?;
        graph
            .outputs
            .iter()
            .map(|port| inner.item(&port.name))
            .collect()
    }

    fn convert_node(&mut self, node: &'a proto::Node) -> Result<()> {
        let composer = self.importer.composer;
        composer.begin_node(&String::from_utf8_lossy(order::label(node)));
        let inputs = node
            .inputs
            .iter()
            .map(|name| self.item(name))
            .collect::<Result<Vec<_>>>()?;
        let results = match self.importer.function(node) {
            Some(function) => self.call(function, node, inputs),
            None => operators::convert(&Node::new(self, node, inputs)),
        };
        let mut results = composer.end_node(results)?.into_iter();
        for (n, name) in node.outputs.iter().enumerate() {
            match results.next() {
                _ if name.is_empty() => {}
                Some(Item::Tensor(handle)) => {
                    composer
                        .expr(handle)
                        .offer_name(&String::from_utf8_lossy(name));
                    self.define(name, composer.expr(handle).plain().into())?;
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
        self.importer
            .composer
            .spend(function.encoded_len() + INLINED_NODE_BYTES * (1 + count(&function.nodes)))?;
        let given = node
            .attributes
            .iter()
            .filter_map(|given| Some((&*given.name, self.resolve(given)?)));
        let attributes = function
            .defaults
            .iter()
            .map(|default| (&*default.name, default))
            .chain(given);
        let opset = importer::opset(&function.opsets)?.unwrap_or(self.opset);
        let attributes = Rc::new(attributes.collect());
        let calls = self.calls + 1;
        let mut inner = Scope {
            attributes,
            calls,
            ..Scope::new(self.importer, opset)
        };
        let most = function.inputs.len();
        ensure!(
            inputs.len() <= most,
            "expected at most {most} inputs, found {}",
            inputs.len()
        );
        let mut inputs = inputs.into_iter();
        for name in &function.inputs {
            inner.define(name, inputs.next().unwrap_or(Item::Absent))?;
        }
        inner.convert(&function.nodes)?;
        function
            .outputs
            .iter()
            .map(|name| inner.item(name))
            .collect()
    }
}

/// How many nodes there are, with those in subgraphs.
fn count(nodes: &[proto::Node]) -> usize {
    nodes.len()
        + nodes
            .iter()
            .flat_map(order::subgraphs)
            .map(|graph| count(&graph.nodes))
            .sum::<usize>()
}
