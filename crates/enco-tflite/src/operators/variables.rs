//! Variables, which are state that all subgraphs reach by name.

use std::collections::HashMap;

use coco_ir::{InstrKind, ObjectId};
use nncc_core::{DType, Shape, Tensor, TensorType};

use super::control::{call, callee};
use crate::error::{Result, ensure};
use crate::node::Node;
use crate::schema::{CallOnceOptionsRef, VarHandleOptionsRef};
use crate::subgraph::Binding;
use crate::{Error, tensor};

/// The variables of a model, by number.
#[derive(Default)]
pub(crate) struct Variables {
    /// The number of each container and name.
    numbers: HashMap<[String; 2], usize>,
    names: Vec<String>,
    /// Made on first use, when the type is known.
    states: HashMap<usize, ObjectId>,
    first_values: HashMap<usize, Tensor>,
    /// Whether assignments set first values, and not the state in a run.
    initialising: bool,
    /// For each subgraph that is called once, the state that says it has been, unless it set first values.
    called: HashMap<i32, Option<ObjectId>>,
}

pub(super) fn variable_handle(node: &Node) -> Result<()> {
    let options: VarHandleOptionsRef = node.options()?;
    let key = [node.file().text(options.container()?)?, node.file().text(options.name()?)?];
    let Variables { numbers, names, .. } = &mut *node.subgraph.importer.variables.borrow_mut();
    let number = *numbers.entry(key.clone()).or_insert_with(|| {
        names.push(key.concat());
        names.len() - 1
    });
    node.subgraph.bind(node.output_index(0)?, Binding::Variable(number))
}

pub(super) fn read_variable(node: &Node) -> Result<()> {
    node.give(0, node.snapshot(state(node, node.output_index(0)?, None)?)?)
}

pub(super) fn assign_variable(node: &Node) -> Result<()> {
    let (number, value) = (number(node)?, node.input(1)?);
    if let (variables @ Variables { initialising: true, .. }, Some(first)) =
        (&mut *node.subgraph.importer.variables.borrow_mut(), node.value(value))
    {
        variables.first_values.insert(number, first);
        return Ok(());
    }
    let state = state(node, node.input_index(1)?, node.shape(value))?;
    if let Some((held, given)) = node.shape(state).zip(node.shape(value)) {
        ensure!(held == given, "a variable cannot change its shape from {held} to {given}");
    }
    node.assign(state, value)
}

/// A subgraph that only assigns constants, before any variable is used, leaves no instructions.
pub(super) fn call_once(node: &Node) -> Result<()> {
    let (index, importer) = (node.options::<CallOnceOptionsRef>()?.subgraph()?, node.subgraph.importer);
    let is_plain =
        |&operator| matches!(importer.operators.of(operator), Ok(("VAR_HANDLE" | "ASSIGN_VARIABLE", _)));
    let is_first = node.subgraph.depth == 0 && importer.variables.borrow().states.is_empty();
    let known = importer.variables.borrow().called.get(&index).copied();
    let done = match known {
        Some(Some(done)) => done,
        Some(None) => return Ok(()),
        None if is_first && callee(node, index)?.operators.iter().all(is_plain) => {
            importer.variables.borrow_mut().initialising = true;
            call(node, index, &[])?;
            let variables = &mut *importer.variables.borrow_mut();
            variables.initialising = false;
            variables.called.insert(index, None);
            return Ok(());
        }
        None => node.builder().state("", TensorType::new(DType::Bool, Shape::default()), None)?,
    };
    importer.variables.borrow_mut().called.insert(index, Some(done));
    let then = node.region(|| Ok(Vec::new()))?;
    let otherwise = node.region(|| {
        call(node, index, &[])?;
        node.assign(done, node.boolean(true)?).map(|()| Vec::new())
    })?;
    node.control(InstrKind::If { then, otherwise }, &[node.snapshot(done)?], 0).map(drop)
}

fn number(node: &Node) -> Result<usize> {
    match node.subgraph.binding(node.input_index(0)?)? {
        Binding::Variable(number) => Ok(number),
        Binding::Object(_) => Err(Error::invalid("input 0 is not the handle of a variable")),
    }
}

/// The state of the node's variable. Without a first value it takes the type of the tensor `like`.
fn state(node: &Node, like: i32, shape: Option<Shape>) -> Result<ObjectId> {
    let (number, variables) = (number(node)?, &mut *node.subgraph.importer.variables.borrow_mut());
    if let Some(&state) = variables.states.get(&number) {
        return Ok(state);
    }
    let first = variables.first_values.remove(&number);
    let ty = match &first {
        Some(value) => value.ty().clone(),
        None => node
            .subgraph
            .element(like)?
            .shaped(shape.map_or_else(|| node.subgraph.parse(like, tensor::shape), Ok)?),
    };
    let state = node.builder().state(&variables.names[number], ty, first)?;
    variables.states.insert(number, state);
    Ok(state)
}
