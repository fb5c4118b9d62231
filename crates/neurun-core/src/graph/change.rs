//! Other shapes for a graph that has been built.

use nncc_core::{Op, Shape, Tensor, View};
use smallvec::SmallVec;

use super::{Graph, OperandId, OperationId};
use crate::{Error, Result};

/// Something about a graph that differs from one set of lengths to the next.
#[derive(Clone, Debug)]
pub enum Change {
    /// The shape of the input at this position.
    Input(usize, Shape),
    /// The value of a constant, which keeps its element type.
    Constant(OperandId, Tensor),
    /// The view of an [`Op::View`].
    View(OperationId, View),
}

impl Graph {
    /// Makes a change, after which [`infer`](Self::infer) must follow.
    pub(crate) fn change(&mut self, change: Change) -> Result<()> {
        let misfit = || Error::Malformed("a change does not fit its graph".into());
        match change {
            Change::Input(position, shape) => {
                let &x = self.inputs.get(position).ok_or_else(misfit)?;
                self.reshape(x, shape)
            }
            Change::Constant(x, value) => {
                let old = self.operands.get(x).and_then(|info| info.value.as_ref());
                old.filter(|old| old.ty().element() == value.ty().element())
                    .ok_or_else(misfit)?;
                self.reshape(x, value.shape().clone())?;
                let old = self.operands[x].value.replace(value);
                self.is_changed[x] |= old != self.operands[x].value;
                Ok(())
            }
            Change::View(id, view) => match self.operations.get_mut(id).map(|x| &mut x.op) {
                Some(Op::View(old)) => {
                    let is_changed = *old != view;
                    *old = view;
                    self.is_changed[self.operations[id].outputs[0]] |= is_changed;
                    Ok(())
                }
                _ => Err(misfit()),
            },
        }
    }

    /// Works out the shape of every result again.
    pub(crate) fn infer(&mut self) -> Result<()> {
        for n in 0..self.order.len() {
            let id = self.order[n];
            if !self.is_changed(id) {
                continue;
            }
            let operation = &self.operations[id];
            let inputs = operation.inputs.iter().map(|&x| self.operands[x].operand());
            let shapes = operation.op.infer(&inputs.collect::<SmallVec<[_; 6]>>());
            let shapes = shapes.map_err(|cause| Error::at(&operation.name, cause))?;
            for (position, shape) in shapes.into_iter().enumerate() {
                self.reshape(self.operations[id].outputs[position], shape)?;
            }
        }
        self.settle();
        Ok(())
    }

    /// For lowering, which keeps the graph valid by itself. The operand keeps its rank.
    pub(crate) fn reshape(&mut self, x: OperandId, shape: Shape) -> Result<()> {
        let info = &mut self.operands[x];
        if shape == info.ty.shape {
            return Ok(());
        }
        self.is_changed[x] = true;
        if shape.rank() != info.ty.shape.rank() {
            return Err(Error::at(&info.name, "its number of axes has changed"));
        }
        let ty = info.ty.element().shaped(shape);
        ty.check().map_err(|cause| Error::at(&info.name, cause))?;
        info.ty = ty;
        Ok(())
    }

    /// Whether anything about an operation differs from when the graph last [settled](Self::settle).
    pub(crate) fn is_changed(&self, id: OperationId) -> bool {
        let operation = &self.operations[id];
        operation
            .inputs
            .iter()
            .chain(&operation.outputs)
            .any(|&x| self.is_changed[x])
    }

    pub(crate) fn settle(&mut self) {
        self.is_changed.raw.fill(false);
    }
}
