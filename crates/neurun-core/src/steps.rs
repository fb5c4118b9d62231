//! The border with backends. A step gets in only through [`Steps::push`], which checks it.

use std::ops::Range;
use std::sync::Arc;

use nncc_core::{ALIGN, Blob};
use smallvec::{SmallVec, smallvec};

use crate::region::Region;
use crate::{Action, Cause, Clause, Graph, Kernel, OperandId, OperationId, Step};

/// A buffer as a backend names it, before it has a place.
#[derive(Clone, Debug)]
pub enum Slot {
    /// An operand of the graph.
    Operand(OperandId),
    /// Bytes of the backend's making, such as packed weights.
    Constant(Blob),
    /// The result of [`Steps::temporary`].
    Temporary(usize),
}

impl Slot {
    /// Only these bytes of it. For a [strided](Clause::strided) operand they include the gaps.
    pub fn part(self, bytes: Range<usize>) -> SlotView {
        SlotView {
            slot: self,
            bytes: Some(bytes),
        }
    }
}

/// All of a slot, or [a part](Slot::part).
#[derive(Clone, Debug)]
pub struct SlotView {
    slot: Slot,
    bytes: Option<Range<usize>>,
}

impl From<Slot> for SlotView {
    fn from(slot: Slot) -> Self {
        Self { slot, bytes: None }
    }
}

impl From<OperandId> for SlotView {
    fn from(operand: OperandId) -> Self {
        Slot::Operand(operand).into()
    }
}

/// Some bytes of a slot, which are known to exist.
#[derive(Clone)]
pub(crate) struct Extent {
    pub(crate) slot: Slot,
    pub(crate) bytes: Range<usize>,
}

/// What the [steps](Step) of one group are called.
#[derive(Clone)]
pub(crate) struct Label {
    pub(crate) name: Arc<str>,
    pub(crate) operator: Arc<str>,
}

/// The checked steps of one group.
#[derive(Clone)]
pub(crate) struct GroupSteps {
    pub(crate) label: Label,
    pub(crate) steps: Vec<Step<Extent>>,
    /// The size of each [`Slot::Temporary`].
    pub(crate) temporaries: Vec<usize>,
}

/// Collects what a backend compiles for one group of operations.
pub struct Steps<'a> {
    graph: &'a Graph,
    group: &'a [OperationId],
    checked: GroupSteps,
}

impl<'a> Steps<'a> {
    pub(crate) fn new(label: Label, graph: &'a Graph, group: &'a [OperationId]) -> Self {
        Self {
            graph,
            group,
            checked: GroupSteps {
                label,
                steps: Vec::new(),
                temporaries: Vec::new(),
            },
        }
    }

    pub(crate) fn finish(self) -> GroupSteps {
        self.checked
    }

    /// Memory that lives from the first step that mentions it to the last. It starts with arbitrary
    /// bytes.
    pub fn temporary(&mut self, bytes: usize) -> Slot {
        self.checked.temporaries.push(bytes);
        Slot::Temporary(self.checked.temporaries.len() - 1)
    }

    /// Appends a step, named after the operations being compiled. Each operand comes with the name
    /// of its clause, in any order. It fails unless they are just what the kernel's
    /// [contract](Kernel::contract) asks for.
    pub fn push(
        &mut self,
        kernel: Arc<dyn Kernel>,
        operands: impl IntoIterator<Item = (impl AsRef<str>, impl Into<SlotView>)>,
    ) -> Result<(), Cause> {
        let contract = kernel.contract();
        let clauses: SmallVec<[_; 12]> = contract.inputs.iter().chain(&contract.outputs).collect();
        let mut extents: SmallVec<[_; 12]> = smallvec![None; clauses.len()];
        for (n, (name, view)) in operands.into_iter().enumerate() {
            let name = name.as_ref();
            let refuse = |fault: &str| format!("operand {name:?} of {}: {fault}", kernel.name());
            // Most come in the contract's order.
            let mut positions = (n..clauses.len()).chain(0..n.min(clauses.len()));
            let position = positions.find(|&at| clauses[at].name == name && extents[at].is_none());
            let position = position.ok_or_else(|| refuse("there is none, or it is given twice"))?;
            let is_output = position >= contract.inputs.len();
            extents[position] = Some(
                self.check(view.into(), clauses[position], is_output)
                    .map_err(|fault| refuse(&fault))?,
            );
        }
        if let Some(missing) = extents.iter().position(Option::is_none) {
            return Err(format!(
                "operand {:?} of {} is missing",
                clauses[missing].name,
                kernel.name()
            )
            .into());
        }
        if contract.is_copy
            && !matches!((&contract.inputs[..], &contract.outputs[..]), ([x], [y]) if is_copied(x, y))
        {
            return Err(format!("{} is no copy, since its operands differ", kernel.name()).into());
        }
        let mut extents = extents
            .into_iter()
            .map(|extent| extent.expect("none is missing"));
        let inputs = extents.by_ref().take(contract.inputs.len()).collect();
        let outputs = extents.collect();
        drop(clauses);
        self.checked.steps.push(Step {
            name: self.checked.label.name.clone(),
            operator: self.checked.label.operator.clone(),
            action: Action::Kernel(kernel),
            inputs,
            outputs,
        });
        Ok(())
    }

    fn check(
        &self,
        SlotView { slot, bytes }: SlotView,
        clause: &Clause,
        is_output: bool,
    ) -> Result<Extent, String> {
        let (size, align) = self.describe(&slot, clause, is_output)?;
        if align < clause.align {
            return Err(format!("it must be aligned to {} bytes", clause.align));
        }
        let is_whole = bytes.is_none();
        let bytes = bytes.unwrap_or(0..size);
        if bytes.start > bytes.end || bytes.end > size {
            return Err(format!("the bytes {bytes:?} are outside a slot of {size}"));
        }
        if (is_whole && size != clause.bytes) || Region::of(&bytes, clause).is_none() {
            return Err(format!(
                "it takes {} aligned bytes, but is given {bytes:?}",
                clause.bytes
            ));
        }
        if let Some(wanted) = &clause.constant {
            let is_wanted = matches!(&slot, Slot::Constant(given) if given.key() == wanted.key());
            if !(is_wanted && is_whole) {
                return Err("it must be the constant that the kernel was made for".into());
            }
        }
        Ok(Extent { slot, bytes })
    }

    /// The size of a slot and the alignment that it is sure to have, if it may stand for this
    /// operand at all.
    fn describe(
        &self,
        slot: &Slot,
        clause: &Clause,
        is_output: bool,
    ) -> Result<(usize, usize), String> {
        let constant = |bytes: &Blob| {
            let is_aligned =
                bytes.is_empty() || bytes.as_ptr().addr().is_multiple_of(clause.dtype.size());
            (
                bytes.len(),
                if is_aligned { clause.dtype.size() } else { 1 },
            )
        };
        match slot {
            Slot::Temporary(n) => Ok((
                *self
                    .checked
                    .temporaries
                    .get(*n)
                    .ok_or("there is no such temporary")?,
                ALIGN,
            )),
            Slot::Constant(_) if is_output => Err("a constant cannot be written".into()),
            Slot::Constant(bytes) => Ok(constant(bytes)),
            &Slot::Operand(id) => {
                let info = self
                    .graph
                    .operands()
                    .get(id)
                    .ok_or("the graph has no such operand")?;
                if info.ty.dtype != clause.dtype {
                    return Err(format!(
                        "it takes {}, but is given {}",
                        clause.dtype, info.ty
                    ));
                }
                if is_output
                    && !self
                        .graph
                        .definition(id)
                        .is_some_and(|writer| self.group.contains(&writer))
                {
                    return Err(format!("{:?} is not this group's to write", info.name));
                }
                Ok(info
                    .value
                    .as_ref()
                    .map_or((info.ty.bytes(), clause.dtype.size()), |value| {
                        constant(value.bytes())
                    }))
            }
        }
    }
}

fn is_copied(from: &Clause, into: &Clause) -> bool {
    from.bytes == into.bytes && from.pixel_bytes == into.pixel_bytes && !into.is_updated
}
