//! Operators that call other subgraphs.
//!
//! Constants and the handles of variables are bound directly, so only computed values cross a
//! region's edge.

use nncc_compose::{END, ensure, unsupported};

use crate::error::{Refusal, Result};
use crate::importer::Expr;
use crate::operator::Operator;
use crate::schema::{CompositeOptionsRef, IfOptionsRef, WhileOptionsRef};
use crate::subgraph::{Binding, Subgraph};

/// A named group of operators, which comes with a subgraph that does the same.
pub(super) fn composite(operator: &Operator<'_>) -> Result<()> {
    let decomposition = operator.options::<CompositeOptionsRef>()?.decomposition()?;
    finish(
        operator,
        call(operator, decomposition, &arguments(operator, 0)?)?,
    )
}

pub(super) fn branch(operator: &Operator<'_>) -> Result<()> {
    let options: IfOptionsRef = operator.options()?;
    let [then, otherwise] = [options.then_subgraph()?, options.else_subgraph()?];
    let arguments = arguments(operator, 1)?;
    let used: Vec<_> = arguments
        .iter()
        .filter_map(|&x| tensor(operator, x).ok())
        .map(Expr::handle)
        .collect();
    let results = operator
        .composer
        .branch(operator.input(0)?, &used, |holds| {
            let results = call(operator, if holds { then } else { otherwise }, &arguments)?;
            ensure!(
                results.len() == operator.outputs.len(),
                "a branch gives {} results",
                results.len()
            );
            let as_output = |(result, &index)| {
                Ok(tensor(operator, result)?.relabel(operator.subgraph.element(index)?))
            };
            results
                .into_iter()
                .zip(&operator.outputs)
                .map(as_output)
                .collect()
        })?;
    finish(
        operator,
        results
            .into_iter()
            .map(|result| Binding::Tensor(result.handle()))
            .collect(),
    )
}

/// The condition is converted twice: before the loop, and at the end of its body.
pub(super) fn repeat(operator: &Operator<'_>) -> Result<()> {
    let options: WhileOptionsRef = operator.options()?;
    let condition = |values: &[Binding]| -> Result<_> {
        let [holds] = call(operator, options.condition_subgraph()?, values)?[..] else {
            unsupported!("conditions with other than one result")
        };
        Ok(tensor(operator, holds)?.scalar())
    };
    let body_index = options.body_subgraph()?;
    let body = callee(operator, body_index)?;
    let values = arguments(operator, 0)?;
    let counts = [body.inputs.len(), body.outputs.len()];
    ensure!(
        counts == [values.len(); 2],
        "the body takes and gives {counts:?} values, not {}",
        values.len()
    );

    // Converters hand weights and other invariants from round to round.
    let changes =
        |&n: &usize| body.inputs[n] != body.outputs[n] && matches!(values[n], Binding::Tensor(_));
    let carried: Vec<_> = (0..values.len()).filter(changes).collect();
    let with_carried = |current: &[Expr<'_>]| {
        let mut all = values.clone();
        carried
            .iter()
            .zip(current)
            .for_each(|(&n, value)| all[n] = Binding::Tensor(value.handle()));
        all
    };
    let first = carried
        .iter()
        .map(|&n| tensor(operator, values[n]))
        .collect::<Result<Vec<_>>>()?;
    let bounds = [operator.composer.list(END), condition(&values)?];
    let last = operator
        .composer
        .repeat_while(bounds, &first, false, |inputs| {
            let [_trip, _running, current @ ..] = inputs else {
                unreachable!("a body has both")
            };
            let next = call(operator, body_index, &with_carried(current))?;
            if values
                .iter()
                .zip(&next)
                .any(|(value, next)| matches!(value, Binding::Variable(_)) && next != value)
            {
                unsupported!("loops that exchange variables");
            }
            let mut results = vec![condition(&next)?];
            for (&n, first) in carried.iter().zip(&first) {
                results.push(tensor(operator, next[n])?.relabel(first.element()));
            }
            Ok(results)
        })?;
    finish(operator, with_carried(&last))
}

pub(super) fn callee<'a>(operator: &Operator<'a>, index: i32) -> Result<Subgraph<'a>> {
    Subgraph::new(
        operator.subgraph.importer,
        index,
        operator.subgraph.depth + 1,
    )
}

/// Appends the operators of a subgraph here, and returns its results.
pub(super) fn call(
    operator: &Operator<'_>,
    index: i32,
    arguments: &[Binding],
) -> Result<Vec<Binding>> {
    operator.composer.check()?;
    let subgraph = callee(operator, index)?;
    let convert = || {
        let taken = subgraph.inputs.len();
        ensure!(
            taken == arguments.len(),
            "it takes {taken} values, but {} are given",
            arguments.len()
        );
        for (&input, &argument) in subgraph.inputs.iter().zip(arguments) {
            subgraph.adopt(input, argument)?;
        }
        operator.composer.check()?;
        subgraph.convert()?;
        subgraph
            .outputs
            .iter()
            .map(|&output| subgraph.binding(output))
            .collect()
    };
    let results = operator
        .composer
        .end_node(convert())
        .map_err(|error: Refusal| error.at(format!("subgraph {index}")))?;
    operator.composer.begin_node(&operator.name()?);
    Ok(results)
}

fn arguments(operator: &Operator<'_>, first: usize) -> Result<Vec<Binding>> {
    operator
        .inputs
        .iter()
        .skip(first)
        .map(|&index| operator.subgraph.binding(index))
        .collect()
}

fn finish(operator: &Operator<'_>, results: Vec<Binding>) -> Result<()> {
    let expected = results.len();
    ensure!(
        operator.outputs.len() == expected,
        "expected {expected} outputs, found {}",
        operator.outputs.len()
    );
    operator
        .outputs
        .iter()
        .zip(results)
        .try_for_each(|(&index, result)| operator.subgraph.adopt(index, result))
}

fn tensor<'a>(operator: &Operator<'a>, value: Binding) -> Result<Expr<'a>> {
    let Binding::Tensor(handle) = value else {
        unsupported!("variables that are chosen at run time")
    };
    Ok(operator.composer.expr(handle))
}
