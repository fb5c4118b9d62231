//! Lets a lowered graph follow its source into other shapes, by the decisions that were made.

use std::collections::HashSet;

use nncc_core::Op;
use typed_index_collections::TiVec;

use super::form::{Form, FormKind, Input};
use super::{Assignment, Layout, Lowered, views};
use crate::{Change, Error, Graph, OperandId, OperationId, Result};

/// What each part of a lowered graph stands for in its source.
#[derive(Default)]
pub(crate) struct Origins {
    /// A source's operand in a layout, unless it is a parameter that a form has replaced.
    pub(super) operands: TiVec<OperandId, Option<(OperandId, Layout)>>,
    pub(super) operations: TiVec<OperationId, Origin>,
    /// The source's constants that have ever changed.
    varying: HashSet<OperandId, foldhash::fast::RandomState>,
}

#[derive(Clone, Copy)]
pub(super) enum Origin {
    Operation(OperationId, FormKind),
    /// A permutation of this operand.
    Operand(OperandId),
}

impl Origins {
    pub(crate) fn vary(&mut self, constant: OperandId) {
        self.varying.insert(constant);
    }

    fn layout(&self, x: OperandId) -> Option<Layout> {
        self.operands[x].map(|(_, layout)| layout)
    }
}

impl Lowered {
    /// Takes over the shapes, the varying constants and the views of `source`.
    pub(crate) fn follow(&mut self, source: &Graph, origins: &Origins) -> Result<()> {
        for (id, &origin) in origins.operands.iter_enumerated() {
            let Some((x, layout)) = origin else { continue };
            match &source[x].value {
                None => self
                    .graph
                    .reshape(id, layout.stored_shape(&source[x].ty.shape)?)?,
                Some(value) if origins.varying.contains(&x) => self
                    .graph
                    .change(Change::Constant(id, layout.stored_value(value)?))?,
                Some(_) => {}
            }
        }
        for (id, &origin) in origins.operations.iter_enumerated() {
            match (origin, self.assignments[id]) {
                (Origin::Operation(original, FormKind::Plain), _) => {
                    if let Op::View(view) = &source[original].op {
                        self.graph.change(Change::View(id, view.clone()))?;
                    }
                }
                (Origin::Operation(original, kind), _) => {
                    let form = form(
                        source,
                        original,
                        kind,
                        origins.layout(self.graph[id].inputs[0]),
                    )?;
                    let form = form.filter(|form| self.has_layouts(id, form, origins));
                    let stale = || {
                        Error::at(
                            &source[original].name,
                            "its layout does not suit these shapes",
                        )
                    };
                    self.restate(id, form.ok_or_else(stale)?)?;
                }
                (Origin::Operand(x), Assignment::Permute { from, to, .. }) => {
                    let view = from.layout.view(&source[x].ty.shape, to.layout)?;
                    self.graph.change(Change::View(id, view))?;
                }
                (Origin::Operand(_), Assignment::Compute(_)) => unreachable!("it is a permutation"),
            }
        }
        Ok(())
    }

    pub(crate) fn settle(&mut self) {
        self.graph.settle();
    }

    /// Whether the operation's operands lie as `form` wants them.
    fn has_layouts(&self, id: OperationId, form: &Form, origins: &Origins) -> bool {
        let operation = &self.graph[id];
        let wanted = form.inputs.iter().map(|input| match input {
            Input::Stored(layout) => Some(*layout),
            Input::Replaced(_) => None,
        });
        wanted.eq(operation.inputs.iter().map(|&x| origins.layout(x)))
            && origins.layout(operation.outputs[0]) == Some(form.output)
    }

    /// Only a form's view and its new parameters can differ between shapes of the same ranks.
    fn restate(&mut self, id: OperationId, form: Form) -> Result<()> {
        for (position, input) in form.inputs.into_iter().enumerate() {
            if let Input::Replaced(value) = input {
                self.graph
                    .change(Change::Constant(self.graph[id].inputs[position], value))?;
            }
        }
        match form.op {
            Op::View(view) => self.graph.change(Change::View(id, view)),
            _ => Ok(()),
        }
    }
}

/// The form of this kind for an operation whose first input is `lying` so.
fn form(
    source: &Graph,
    id: OperationId,
    kind: FormKind,
    lying: Option<Layout>,
) -> Result<Option<Form>> {
    let operation = &source[id];
    let inputs = source.describe(&operation.inputs);
    let output = &source[operation.outputs[0]].ty.shape;
    let lying = lying.unwrap_or(Layout::Plain);
    Ok(match kind {
        FormKind::Plain => Some(Form::plain(&operation.op, inputs.len())),
        FormKind::ChannelsLast => Form::channels_last(&operation.op, &inputs, output)?,
        FormKind::Relabelled => Form::relabelled(&operation.op, &inputs, output, lying)?,
        FormKind::Carrying => views::carrying_layout(source, operation, lying)?,
    })
}
