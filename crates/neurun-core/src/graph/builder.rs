//! The building phase, and the checks that end it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use nncc_core::{Build, ElementType, Op, Shape, Tensor, TensorType, View};
use typed_index_collections::TiVec;

use super::{Graph, Links, OperandId, OperandInfo, Operation, OperationId};
use crate::{Error, Result};

/// A graph under construction. Operations may be added in any order.
#[derive(Clone, Debug, Default)]
pub struct GraphBuilder {
    operands: TiVec<OperandId, OperandInfo>,
    operations: TiVec<OperationId, Operation>,
    inputs: Vec<OperandId>,
    outputs: Vec<OperandId>,
}

impl GraphBuilder {
    /// An empty graph.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an operand for an operation to define.
    pub fn operand(&mut self, name: impl Into<String>, ty: TensorType) -> OperandId {
        self.operands.push_and_get_key(OperandInfo {
            name: name.into(),
            ty,
            value: None,
        })
    }

    /// Adds the next input.
    pub fn input(&mut self, name: impl Into<String>, ty: TensorType) -> OperandId {
        let id = self.operand(name, ty);
        self.inputs.push(id);
        id
    }

    /// Adds a constant.
    pub fn constant(&mut self, name: impl Into<String>, value: Tensor) -> OperandId {
        self.operands.push_and_get_key(OperandInfo {
            name: name.into(),
            ty: value.ty().clone(),
            value: Some(value),
        })
    }

    /// Adds an operation on existing operands.
    pub fn operation(&mut self, operation: Operation) -> OperationId {
        self.operations.push_and_get_key(operation)
    }

    /// Adds an operation and its one output, whose shape is inferred.
    pub fn apply(
        &mut self,
        name: &str,
        op: Op,
        inputs: &[OperandId],
        element: ElementType,
    ) -> Result<OperandId> {
        let shape = self.infer(name, &op, inputs)?.pop().unwrap_or_default();
        let output = self.operand(name, element.shaped(shape));
        self.operation(Operation {
            name: name.to_owned(),
            op,
            inputs: inputs.to_vec(),
            outputs: vec![output],
        });
        Ok(output)
    }

    /// Makes `operand` the next output.
    pub fn output(&mut self, operand: OperandId) {
        self.outputs.push(operand);
    }

    /// What is known of an operand.
    pub fn info(&self, id: OperandId) -> Result<&OperandInfo> {
        self.operands
            .get(id)
            .ok_or_else(|| Error::Malformed(format!("there is no operand {id}")))
    }

    /// Checks the graph and builds its links.
    pub fn finish(self) -> Result<Graph> {
        for operand in &self.operands {
            operand
                .ty
                .check()
                .map_err(|cause| Error::at(&operand.name, cause))?;
        }
        for operation in &self.operations {
            self.check(operation)?;
        }
        let links = self.link()?;
        let order = self.sort(&links)?;
        let Self {
            operands,
            operations,
            inputs,
            outputs,
        } = self;
        Ok(Graph {
            is_changed: vec![false; operands.len()].into(),
            operands,
            operations,
            inputs,
            outputs,
            links,
            order,
        })
    }

    fn infer(&self, name: &str, op: &Op, inputs: &[OperandId]) -> Result<Vec<Shape>> {
        let inputs = inputs
            .iter()
            .map(|&id| Ok(self.info(id)?.operand()))
            .collect::<Result<Vec<_>>>()?;
        op.infer(&inputs).map_err(|cause| Error::at(name, cause))
    }

    fn check(
        &self,
        Operation {
            name,
            op,
            inputs,
            outputs,
        }: &Operation,
    ) -> Result<()> {
        let inferred = self.infer(name, op, inputs)?;
        let declared = outputs
            .iter()
            .map(|&id| Ok(&self.info(id)?.ty.shape))
            .collect::<Result<Vec<_>>>()?;
        if !inferred.iter().eq(declared.iter().copied()) {
            return Err(Error::at(
                name,
                format!("its outputs are {inferred:?}, but are declared as {declared:?}"),
            ));
        }
        let described: Vec<_> = inputs
            .iter()
            .map(|&id| self.operands[id].operand())
            .collect();
        if op.view(&described)?.is_some()
            && described[0].ty.dtype != self.operands[outputs[0]].ty.dtype
        {
            return Err(Error::at(
                name,
                "it only moves elements, so it cannot change their type",
            ));
        }
        Ok(())
    }

    fn link(&self) -> Result<TiVec<OperandId, Links>> {
        let mut links: TiVec<OperandId, Links> = vec![Links::default(); self.operands.len()].into();
        let mut defined: TiVec<OperandId, bool> =
            self.operands.iter().map(|x| x.value.is_some()).collect();
        let malformed = |id: OperandId, fault| {
            Error::Malformed(format!("operand {id} {:?} {fault}", self.operands[id].name))
        };
        self.inputs.iter().for_each(|&x| defined[x] = true);
        for (id, operation) in self.operations.iter_enumerated() {
            operation
                .inputs
                .iter()
                .for_each(|&x| links[x].uses.push(id));
            for &y in &operation.outputs {
                if std::mem::replace(&mut defined[y], true) {
                    return Err(malformed(y, "is defined twice"));
                }
                links[y].definition = Some(id);
            }
        }
        for &y in &self.outputs {
            self.info(y)?;
            links[y].is_output = true;
        }
        match links
            .iter_enumerated()
            .find(|(id, x)| !defined[*id] && (x.is_output || !x.uses.is_empty()))
        {
            Some((id, _)) => Err(malformed(id, "is used but never defined")),
            None => Ok(links),
        }
    }

    fn sort(&self, links: &TiVec<OperandId, Links>) -> Result<Vec<OperationId>> {
        let computed = |operation: &Operation| {
            operation
                .inputs
                .iter()
                .filter(|&&x| links[x].definition.is_some())
                .count()
        };
        let mut waiting: TiVec<OperationId, usize> = self.operations.iter().map(computed).collect();
        let mut ready: BinaryHeap<_> = waiting
            .keys()
            .filter(|&id| waiting[id] == 0)
            .map(Reverse)
            .collect();
        let mut order = Vec::with_capacity(waiting.len());
        while let Some(Reverse(id)) = ready.pop() {
            order.push(id);
            for &user in self.operations[id]
                .outputs
                .iter()
                .flat_map(|&y| &links[y].uses)
            {
                waiting[user] -= 1;
                if waiting[user] == 0 {
                    ready.push(Reverse(user));
                }
            }
        }
        match waiting.position(|&count| count > 0) {
            Some(id) => Err(Error::at(
                &self.operations[id].name,
                "it depends on a cycle",
            )),
            None => Ok(order),
        }
    }
}

/// Every shape in a graph is known.
impl Build for GraphBuilder {
    type Id = OperandId;

    fn element(&self, id: OperandId) -> ElementType {
        self.operands[id].ty.element()
    }

    fn known_shape(&self, id: OperandId) -> Option<Shape> {
        Some(self.operands[id].ty.shape.clone())
    }

    fn known_value(&self, id: OperandId) -> Option<Tensor> {
        self.operands[id].value.clone()
    }

    fn name(&self, id: OperandId) -> &str {
        &self.operands[id].name
    }

    fn set_name(&mut self, id: OperandId, name: &str) {
        name.clone_into(&mut self.operands[id].name);
    }

    fn add_input(
        &mut self,
        name: &str,
        element: ElementType,
        shape: Option<Shape>,
    ) -> nncc_core::Result<OperandId> {
        let shape = shape
            .ok_or_else(|| nncc_core::Error::Invalid(format!("the input {name:?} has no shape")))?;
        Ok(self.input(name, element.shaped(shape)))
    }

    fn add_constant(&mut self, value: Tensor) -> OperandId {
        self.constant("", value)
    }

    fn add_alias(
        &mut self,
        id: OperandId,
        name: &str,
        element: ElementType,
    ) -> nncc_core::Result<OperandId> {
        let OperandInfo { ty, value, .. } = self.operands[id].clone();
        match value {
            Some(value) => Ok(self.constant(name, value.with_type(element.shaped(ty.shape))?)),
            None => {
                Ok(
                    self.add_operation(name, Op::View(View::dense(&ty.shape)), &[id], &[element])?
                        [0],
                )
            }
        }
    }

    fn add_operation(
        &mut self,
        node: &str,
        op: Op,
        inputs: &[OperandId],
        outputs: &[ElementType],
    ) -> nncc_core::Result<Vec<OperandId>> {
        op.check_counts(inputs.len(), outputs.len())?;
        let operands: Vec<_> = inputs
            .iter()
            .map(|&id| self.operands[id].operand())
            .collect();
        let shapes = op.infer(&operands)?;
        // Whatever only picks elements becomes a view, which is the form that backends fuse.
        let (op, inputs) = op
            .view(&operands)?
            .map_or((op, inputs), |view| (Op::View(view), &inputs[..1]));
        let types = outputs
            .iter()
            .zip(shapes)
            .map(|(element, shape)| element.shaped(shape));
        let outputs: Vec<_> = types.map(|ty| self.operand(node, ty)).collect();
        self.operation(Operation {
            name: node.to_owned(),
            op,
            inputs: inputs.to_vec(),
            outputs: outputs.clone(),
        });
        Ok(outputs)
    }
}
