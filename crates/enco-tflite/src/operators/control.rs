//! Operators that call other subgraphs.
//!
//! Constants and the handles of variables are bound directly, so only computed values cross a region's edge.

use coco_ir::{InstrKind, ObjectId};
use nncc_core::DType;

use crate::error::{Result, ensure, unsupported};
use crate::node::Node;
use crate::options::CompositeOptions;
use crate::schema::{IfOptionsRef, WhileOptionsRef};
use crate::subgraph::{Binding, Subgraph};

/// A named group of operators, which comes with a subgraph that does the same.
pub(super) fn composite(node: &Node) -> Result<()> {
    finish(node, call(node, node.options::<CompositeOptions>()?.decomposition()?, &arguments(node, 0)?)?)
}

pub(super) fn branch(node: &Node) -> Result<()> {
    let (options, arguments) = (node.options::<IfOptionsRef>()?, arguments(node, 1)?);
    let region = |subgraph| {
        node.region(|| {
            let inner =
                arguments.iter().map(|&argument| enter(node, argument)).collect::<Result<Vec<_>>>()?;
            let results = call(node, subgraph, &inner)?;
            ensure!(results.len() == node.outputs.len(), "a branch gives {} results", results.len());
            let results = results.into_iter().zip(&node.outputs);
            results
                .map(|(result, &index)| node.relabel(object(result)?, node.subgraph.element(index)?))
                .collect()
        })
    };
    let kind = InstrKind::If {
        then: region(options.then_subgraph()?)?,
        otherwise: region(options.else_subgraph()?)?,
    };
    let inputs: Vec<_> =
        [node.input(0)?].into_iter().chain(arguments.iter().filter_map(|&x| computed(node, x))).collect();
    finish(node, node.control(kind, &inputs, node.outputs.len())?.into_iter().map(Binding::Object).collect())
}

/// The condition is converted twice: before the loop, and at the end of its body.
pub(super) fn repeat(node: &Node) -> Result<()> {
    let (options, mut values) = (node.options::<WhileOptionsRef>()?, arguments(node, 0)?);
    let condition = |values: &[Binding]| match call(node, options.condition_subgraph()?, values)?[..] {
        [holds] => node.reshape(object(holds)?, &[]),
        _ => unsupported!("conditions with other than one result"),
    };
    let body = callee(node, options.body_subgraph()?)?;
    let counts = [body.inputs.len(), body.outputs.len()];
    ensure!(counts == [values.len(); 2], "the body takes and gives {counts:?} values, not {}", values.len());
    // Converters hand weights and other invariants from round to round.
    let changes = |&n: &usize| body.inputs[n] != body.outputs[n] && matches!(values[n], Binding::Object(_));
    let (carried, kept): (Vec<_>, Vec<_>) = (0..values.len()).partition(changes);
    let mut inputs = vec![node.constant(i64::MAX)?, condition(&values)?];
    inputs.extend(carried.iter().map(|&n| object(values[n])).collect::<Result<Vec<_>>>()?);
    inputs.extend(kept.iter().filter_map(|&n| computed(node, values[n])));

    let region = node.region(|| {
        for dtype in [DType::I64, DType::Bool] {
            node.builder().input("", dtype.into(), Some(Vec::new()))?;
        }
        let mut inner = values.clone();
        for &n in &carried {
            inner[n] = Binding::Object(node.region_input(object(values[n])?, false)?);
        }
        for &n in &kept {
            inner[n] = enter(node, values[n])?;
        }
        let next = call(node, options.body_subgraph()?, &inner)?;
        if kept.iter().any(|&n| matches!(values[n], Binding::Variable(_)) && next[n] != values[n]) {
            unsupported!("loops that exchange variables");
        }
        let results =
            carried.iter().map(|&n| node.relabel(object(next[n])?, node.element(object(values[n])?)));
        [condition(&next)].into_iter().chain(results).collect()
    })?;
    let results =
        node.control(InstrKind::Loop { body: region, carried: carried.len() }, &inputs, carried.len())?;
    carried.iter().zip(results).for_each(|(&n, result)| values[n] = Binding::Object(result));
    finish(node, values)
}

pub(super) fn callee<'a, 's>(node: &Node<'a, 's>, index: i32) -> Result<Subgraph<'a, 's>> {
    Subgraph::new(node.subgraph.importer, index, node.subgraph.depth + 1)
}

/// Appends the operators of a subgraph here, and returns its results.
pub(super) fn call(node: &Node, index: i32, arguments: &[Binding]) -> Result<Vec<Binding>> {
    let subgraph = callee(node, index)?;
    let convert = || {
        let (taken, given) = (subgraph.inputs.len(), arguments.len());
        ensure!(taken == given, "it takes {taken} values, but {given} are given");
        subgraph
            .inputs
            .iter()
            .zip(arguments)
            .try_for_each(|(&input, &value)| subgraph.adopt(input, value))?;
        subgraph.convert()?;
        subgraph.outputs.iter().map(|&output| subgraph.binding(output)).collect()
    };
    convert().map_err(|error: crate::Error| error.at(format!("subgraph {index}")))
}

fn arguments(node: &Node, first: usize) -> Result<Vec<Binding>> {
    node.inputs.iter().skip(first).map(|&index| node.subgraph.binding(index)).collect()
}

fn finish(node: &Node, results: Vec<Binding>) -> Result<()> {
    ensure!(
        results.len() == node.outputs.len(),
        "expected {} outputs, found {}",
        results.len(),
        node.outputs.len()
    );
    node.outputs.iter().zip(results).try_for_each(|(&index, result)| node.subgraph.adopt(index, result))
}

/// What stands for `value` inside the region that is being built.
fn enter(node: &Node, value: Binding) -> Result<Binding> {
    computed(node, value).map_or(Ok(value), |object| node.region_input(object, true).map(Binding::Object))
}

fn computed(node: &Node, value: Binding) -> Option<ObjectId> {
    object(value).ok().filter(|&object| node.value(object).is_none())
}

fn object(value: Binding) -> Result<ObjectId> {
    let Binding::Object(object) = value else { unsupported!("variables that are chosen at run time") };
    Ok(object)
}
