//! If, Loop and Scan.

use std::cell::RefCell;

use nncc_compose::{END, Result, ensure, unsupported};

use super::sequence::Forms;
use crate::expr::Expr;
use crate::node::Node;
use crate::scope::Item;
use crate::{order, proto, tensor};

pub(super) fn branch(node: &Node<'_>) -> Result<Vec<Item>> {
    let composer = node.composer;
    let mut used = Vec::new();
    for name in order::subgraphs(node.proto).flat_map(order::captures) {
        match node.scope.item(name)? {
            Item::Tensor(handle) | Item::ByClass(handle, _) => used.push(handle),
            Item::Sequence(sequence) => used.extend(sequence.handles(composer)?),
            Item::Absent => {}
        }
    }
    let either = RefCell::new(None::<Forms>);
    let results = composer.branch(node.input(0)?, &used, |holds| {
        let graph = node.need(if holds { "then_branch" } else { "else_branch" })?;
        let (mut forms, tensors) = Forms::of(composer, &node.scope.nest(graph, Vec::new())?)?;
        if let Some(other) = either.take() {
            forms = other.join(&forms)?;
        }
        either.replace(Some(forms));
        Ok(tensors)
    })?;
    let forms = either.take().expect("both branches were built");
    Ok(forms.items(&results))
}

pub(super) fn repeat(node: &Node<'_>) -> Result<Vec<Item>> {
    let composer = node.composer;
    let body = node.need::<&proto::Graph>("body")?;
    let limit = node.optional(0).unwrap_or(composer.list(END));
    let condition = node
        .optional(1)
        .map_or(composer.boolean(true), Expr::scalar);
    let carried: Vec<_> = (2..node.input_count())
        .map(|n| node.item(n).clone())
        .collect();
    let (mut forms, first) = Forms::of(composer, &carried)?;
    let results = composer.repeat_while([limit, condition], &first, false, |inputs| {
        let (controls, current) = inputs.split_at(2);
        let mut arguments = Vec::new();
        for (n, &control) in controls.iter().enumerate() {
            // Some bodies take the iteration and the condition as vectors.
            let dims = body.inputs.get(n).and_then(tensor::dims);
            let is_vector = dims.is_some_and(|dims| dims.len() == 1);
            arguments.push(if is_vector { control.flat() } else { control }.into());
        }
        arguments.extend(forms.items(current));
        let outputs = node.scope.nest(body, arguments)?;
        ensure!(
            outputs.len() > carried.len(),
            "the body does not carry {} values",
            carried.len()
        );
        let again = outputs[0].tensor(composer)?.scalar();
        let (next, rows) = outputs[1..].split_at(carried.len());
        let (next_forms, next) = Forms::of(composer, next)?;
        forms = forms.join(&next_forms)?;
        Ok([vec![again], next, tensors(node, rows)?].concat())
    })?;
    Ok(forms.items(&results))
}

fn tensors<'a>(node: &Node<'a>, items: &[Item]) -> Result<Vec<Expr<'a>>> {
    items.iter().map(|x| x.tensor(node.composer)).collect()
}

pub(super) fn scan<'a>(node: &Node<'a>) -> Result<Vec<Expr<'a>>> {
    if node.opset() >= 9 {
        return scan_once(node, &node.rest(0)?, "scan_input_directions");
    }
    if node.optional(0).is_some() {
        unsupported!("scans with sequence lengths");
    }
    // At first everything had a batch axis.
    let inputs = node.rest(1)?;
    node.composer
        .repeat(node.input(1)?.dim(0), &[], |member, _| {
            scan_once(
                node,
                &inputs
                    .iter()
                    .map(|x| x.gather(0, member))
                    .collect::<Vec<_>>(),
                "directions",
            )
        })
}

fn scan_once<'a>(node: &Node<'a>, inputs: &[Expr<'a>], directions: &str) -> Result<Vec<Expr<'a>>> {
    let count = node.count("num_scan_inputs", None)? as usize;
    ensure!(
        count <= inputs.len(),
        "expected at least {count} inputs, found {}",
        inputs.len()
    );
    let (states, sequences) = inputs.split_at(inputs.len() - count);
    let list = |name| {
        node.get_or::<&[i64]>(name, &[])
            .map(|list| list.iter().copied().chain(std::iter::repeat(0)))
    };
    let turn = |x: Expr<'a>, axis, direction| if direction == 0 { x } else { x.flip(axis) };
    let sequences = sequences
        .iter()
        .zip(list("scan_input_axes")?.zip(list(directions)?));
    let sequences: Vec<_> = sequences
        .map(|(&x, (axis, direction))| (turn(x, axis, direction), axis))
        .collect();
    let mut outputs = node.composer.repeat(
        sequences[0].0.dim(sequences[0].1),
        states,
        |step, states| {
            let rows = sequences.iter().map(|&(x, axis)| x.gather(axis, step));
            let arguments = states.iter().copied().chain(rows).map(Item::from);
            tensors(
                node,
                &node.scope.nest(node.need("body")?, arguments.collect())?,
            )
        },
    )?;
    let places = list("scan_output_axes")?.zip(list("scan_output_directions")?);
    for (y, (axis, direction)) in outputs[states.len()..].iter_mut().zip(places) {
        *y = turn(*y, 0, direction).move_axis(0, axis);
    }
    Ok(outputs)
}
