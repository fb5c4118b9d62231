//! If, Loop and Scan.

use nncc_compose::{END, Result, ensure, unsupported};

use crate::expr::Expr;
use crate::node::Node;
use crate::scope::Item;
use crate::{order, proto, tensor};

pub(super) fn branch<'a>(node: &Node<'a>) -> Result<Vec<Expr<'a>>> {
    let mut used = Vec::new();
    for name in order::subgraphs(node.proto).flat_map(order::captures) {
        match node.scope.item(name)? {
            Item::Tensor(handle) => used.push(handle),
            Item::Sequence(sequence) => used.extend(sequence.handles(node.composer)?),
            Item::Absent => {}
        }
    }
    node.composer.branch(node.input(0)?, &used, |holds| {
        node.scope.nest(
            node.need(if holds { "then_branch" } else { "else_branch" })?,
            &[],
        )
    })
}

pub(super) fn repeat<'a>(node: &Node<'a>) -> Result<Vec<Expr<'a>>> {
    let composer = node.composer;
    let body = node.need::<&proto::Graph>("body")?;
    let limit = node.optional(0).unwrap_or(composer.list(END));
    let condition = node
        .optional(1)
        .map_or(composer.boolean(true), Expr::scalar);
    composer.repeat_while([limit, condition], &node.rest(2)?, false, |inputs| {
        // Some bodies take the iteration and the condition as vectors.
        let is_vector = |n: usize| {
            n < 2
                && body
                    .inputs
                    .get(n)
                    .and_then(tensor::dims)
                    .is_some_and(|d| d.len() == 1)
        };
        let inputs: Vec<_> = inputs
            .iter()
            .enumerate()
            .map(|(n, x)| if is_vector(n) { x.flat() } else { *x })
            .collect();
        let mut outputs = node.scope.nest(body, &inputs)?;
        outputs
            .iter_mut()
            .take(1)
            .for_each(|again| *again = again.scalar());
        Ok(outputs)
    })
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
            node.scope.nest(
                node.need("body")?,
                &states.iter().copied().chain(rows).collect::<Vec<_>>(),
            )
        },
    )?;
    let places = list("scan_output_axes")?.zip(list("scan_output_directions")?);
    for (y, (axis, direction)) in outputs[states.len()..].iter_mut().zip(places) {
        *y = turn(*y, 0, direction).move_axis(0, axis);
    }
    Ok(outputs)
}
