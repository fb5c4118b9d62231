//! Variables, which are state that all subgraphs reach by name.

use std::collections::HashMap;

use nncc_compose::{ensure, invalid};
use nncc_core::{DType, Shape, Tensor, TensorType};

use super::control::{call, callee};
use crate::error::Result;
use crate::importer::{Expr, Handle};
use crate::operator::Operator;
use crate::schema::{CallOnceOptionsRef, VarHandleOptionsRef};
use crate::subgraph::Binding;
use crate::tensor;

/// The variables of a model, by number.
#[derive(Default)]
pub(crate) struct Variables {
    /// The number of each container and name.
    numbers: HashMap<[String; 2], usize>,
    names: Vec<String>,
    /// Made on first use, when the type is known.
    states: HashMap<usize, Handle>,
    first_values: HashMap<usize, Tensor>,
    /// Whether assignments set first values, and not the state in a run.
    initialising: bool,
    /// For each subgraph that is called once, the state that says it has been, unless it set first
    /// values.
    called: HashMap<i32, Option<Handle>>,
}

pub(super) fn variable_handle(operator: &Operator<'_>) -> Result<()> {
    let options: VarHandleOptionsRef = operator.options()?;
    let key = [
        operator.file().text(options.container()?)?,
        operator.file().text(options.name()?)?,
    ];
    let Variables { numbers, names, .. } = &mut *operator.subgraph.importer.variables.borrow_mut();
    let number = *numbers.entry(key.clone()).or_insert_with(|| {
        names.push(key.concat());
        names.len() - 1
    });
    operator
        .subgraph
        .bind(operator.output_index(0)?, Binding::Variable(number))
}

pub(super) fn read_variable(operator: &Operator<'_>) -> Result<()> {
    operator.give(
        0,
        operator.snapshot(state(operator, operator.output_index(0)?, None)?)?,
    )
}

pub(super) fn assign_variable(operator: &Operator<'_>) -> Result<()> {
    let number = number(operator)?;
    let value = operator.input(1)?;
    if let Some(first) = value.literal()
        && let variables @ Variables {
            initialising: true, ..
        } = &mut *operator.subgraph.importer.variables.borrow_mut()
    {
        variables.first_values.insert(number, first);
        return Ok(());
    }
    let state = state(operator, operator.input_index(1)?, value.fixed_shape())?;
    if let Some((held, given)) = state.fixed_shape().zip(value.fixed_shape()) {
        ensure!(
            held == given,
            "a variable cannot change its shape from {held} to {given}"
        );
    }
    operator.assign(state, value)
}

/// A subgraph that only assigns constants, before any variable is used, leaves no instructions.
pub(super) fn call_once(operator: &Operator<'_>) -> Result<()> {
    let index = operator.options::<CallOnceOptionsRef>()?.subgraph()?;
    let importer = operator.subgraph.importer;
    let is_plain = |&table| {
        matches!(
            importer.conversions.of(table),
            Ok(("VAR_HANDLE" | "ASSIGN_VARIABLE", _))
        )
    };
    let is_first = operator.subgraph.depth == 0 && importer.variables.borrow().states.is_empty();
    let known = importer.variables.borrow().called.get(&index).copied();
    let done = match known {
        Some(Some(done)) => operator.composer.expr(done),
        Some(None) => return Ok(()),
        None if is_first && callee(operator, index)?.operators.iter().all(is_plain) => {
            importer.variables.borrow_mut().initialising = true;
            call(operator, index, &[])?;
            let variables = &mut *importer.variables.borrow_mut();
            variables.initialising = false;
            variables.called.insert(index, None);
            return Ok(());
        }
        None => {
            let flag = operator.composer.builder().state(
                "",
                TensorType::new(DType::Bool, Shape::default()),
                None,
            )?;
            operator.composer.global(flag)
        }
    };
    importer
        .variables
        .borrow_mut()
        .called
        .insert(index, Some(done.handle()));
    operator
        .composer
        .branch(operator.snapshot(done)?, &[], |is_done| {
            if !is_done {
                call(operator, index, &[])?;
                operator.assign(done, operator.composer.boolean(true))?;
            }
            Ok(Vec::new())
        })?;
    Ok(())
}

fn number(operator: &Operator<'_>) -> Result<usize> {
    match operator.subgraph.binding(operator.input_index(0)?)? {
        Binding::Variable(number) => Ok(number),
        Binding::Tensor(_) => Err(invalid!("input 0 is not the handle of a variable").into()),
    }
}

/// The state of the node's variable. Without a first value it takes the type of the tensor `like`.
fn state<'a>(operator: &Operator<'a>, like: i32, shape: Option<Shape>) -> Result<Expr<'a>> {
    let number = number(operator)?;
    let variables = &mut *operator.subgraph.importer.variables.borrow_mut();
    if let Some(&state) = variables.states.get(&number) {
        return Ok(operator.composer.expr(state));
    }
    let first = variables.first_values.remove(&number);
    let ty = match &first {
        Some(value) => value.ty().clone(),
        None => {
            let shape = shape.map_or_else(|| operator.subgraph.parse(like, tensor::shape), Ok)?;
            operator.subgraph.element(like)?.shaped(shape)
        }
    };
    let state = operator
        .composer
        .builder()
        .state(&variables.names[number], ty, first)?;
    let state = operator.composer.global(state);
    variables.states.insert(number, state.handle());
    Ok(state)
}
