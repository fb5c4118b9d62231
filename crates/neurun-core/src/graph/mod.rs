//! The graph in its two phases: a [`GraphBuilder`] that may be edited, and a [`Graph`] that has
//! been checked.
//!
//! In a `Graph` every operand is an input, a constant or the output of one operation; every shape
//! is the one that its operator infers; and there is no cycle.

mod builder;
mod change;
mod dot;

use std::fmt;

pub use builder::GraphBuilder;
pub use change::Change;
use nncc_core::{Op, Operand, Tensor, TensorType};
use smallvec::SmallVec;
use typed_index_collections::{TiSlice, TiVec};

/// Declares an index into one table.
macro_rules! index {
    ($(#[$doc:meta])* $visibility:vis $name:ident, $prefix:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        $visibility struct $name(usize);

        impl From<usize> for $name {
            fn from(index: usize) -> Self {
                Self(index)
            }
        }

        impl From<$name> for usize {
            fn from(id: $name) -> Self {
                id.0
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                write!(f, concat!($prefix, "{}"), self.0)
            }
        }
    };
}
pub(crate) use index;

index!(
    /// An operand of one graph.
    pub OperandId,
    "%"
);
index!(
    /// An operation of one graph.
    pub OperationId,
    "#"
);

/// A finished graph, with use and definition links.
#[derive(Clone, Debug)]
pub struct Graph {
    operands: TiVec<OperandId, OperandInfo>,
    operations: TiVec<OperationId, Operation>,
    inputs: Vec<OperandId>,
    outputs: Vec<OperandId>,
    links: TiVec<OperandId, Links>,
    order: Vec<OperationId>,
    /// Whether a [`Change`] has touched the operand, or the view that gives it.
    is_changed: TiVec<OperandId, bool>,
}

/// A tensor in a graph.
#[derive(Clone, Debug)]
pub struct OperandInfo {
    /// Its name in the model.
    pub name: String,
    /// Its type and shape.
    pub ty: TensorType,
    /// The value of a constant.
    pub value: Option<Tensor>,
}

impl OperandInfo {
    /// As shape rules and backends see it.
    pub fn operand(&self) -> Operand<'_> {
        Operand {
            ty: &self.ty,
            value: self.value.as_ref(),
        }
    }
}

/// An operator applied to operands.
#[derive(Clone, Debug)]
pub struct Operation {
    /// Its name in the model.
    pub name: String,
    /// What it computes.
    pub op: Op,
    /// What it reads.
    pub inputs: Vec<OperandId>,
    /// What it defines.
    pub outputs: Vec<OperandId>,
}

#[derive(Clone, Debug, Default)]
struct Links {
    definition: Option<OperationId>,
    uses: SmallVec<[OperationId; 2]>,
    is_output: bool,
}

impl Graph {
    /// All operands.
    pub fn operands(&self) -> &TiSlice<OperandId, OperandInfo> {
        &self.operands
    }

    /// All operations.
    pub fn operations(&self) -> &TiSlice<OperationId, Operation> {
        &self.operations
    }

    /// The operands that the caller provides.
    pub fn inputs(&self) -> &[OperandId] {
        &self.inputs
    }

    /// The operands that the caller receives.
    pub fn outputs(&self) -> &[OperandId] {
        &self.outputs
    }

    /// The operations, each after all that it depends on and otherwise as they were added.
    pub fn order(&self) -> &[OperationId] {
        &self.order
    }

    /// The operation that computes `operand`, unless it is an input or a constant.
    pub fn definition(&self, operand: OperandId) -> Option<OperationId> {
        self.links[operand].definition
    }

    /// The operations that read `operand`, once for each time that they do.
    pub fn uses(&self, operand: OperandId) -> &[OperationId] {
        &self.links[operand].uses
    }

    /// The one reader of `operand`, if nothing else needs its value: what fusion asks.
    pub fn sole_use(&self, operand: OperandId) -> Option<OperationId> {
        match &self.links[operand] {
            Links {
                uses,
                is_output: false,
                ..
            } if uses.len() == 1 => Some(uses[0]),
            _ => None,
        }
    }

    /// Whether `operand` is read, and only by operations that are `among` some.
    pub fn stays_among(&self, operand: OperandId, among: impl Fn(OperationId) -> bool) -> bool {
        let Links {
            uses, is_output, ..
        } = &self.links[operand];
        !is_output && !uses.is_empty() && uses.iter().all(|&id| among(id))
    }

    /// The types and constant values of `operands`.
    pub fn describe(&self, operands: &[OperandId]) -> Vec<Operand<'_>> {
        operands
            .iter()
            .map(|&id| self.operands[id].operand())
            .collect()
    }

    /// Whether the operation's output is its input's bytes under another shape.
    pub fn is_alias(&self, id: OperationId) -> bool {
        let operation = &self.operations[id];
        if let Op::View(view) = &operation.op {
            return view.is_whole(self[operation.inputs[0]].ty.shape.count());
        }
        let inputs = self.describe(&operation.inputs);
        matches!(operation.op.view(&inputs), Ok(Some(view)) if view.is_whole(inputs[0].ty.shape.count()))
    }

    /// Writes `%2: float32[4] = Add %0, %1`, with `op` standing for the operator.
    pub(crate) fn write_operation(
        &self,
        f: &mut fmt::Formatter<'_>,
        id: OperationId,
        op: &str,
    ) -> fmt::Result {
        let operation = &self.operations[id];
        let outputs: Vec<_> = operation
            .outputs
            .iter()
            .map(|&y| format!("{y}: {}", self[y].ty))
            .collect();
        write!(
            f,
            "{} = {op} {}  {:?}",
            outputs.join(", "),
            list(&operation.inputs),
            operation.name
        )
    }

    pub(crate) fn write_interface(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for &x in &self.inputs {
            writeln!(f, "input {x}: {}  {:?}", self[x].ty, self[x].name)?;
        }
        writeln!(f, "outputs {}", list(&self.outputs))
    }
}

pub(crate) fn list(items: &[impl ToString]) -> String {
    items
        .iter()
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(", ")
}

impl std::ops::Index<OperandId> for Graph {
    type Output = OperandInfo;

    fn index(&self, id: OperandId) -> &OperandInfo {
        &self.operands[id]
    }
}

impl std::ops::Index<OperationId> for Graph {
    type Output = Operation;

    fn index(&self, id: OperationId) -> &Operation {
        &self.operations[id]
    }
}

impl fmt::Display for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_interface(f)?;
        for &id in &self.order {
            self.write_operation(f, id, &self[id].op.name())?;
            writeln!(f)?;
        }
        Ok(())
    }
}
