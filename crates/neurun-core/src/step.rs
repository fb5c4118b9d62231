//! A step is data: what to call, and where its operands are.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use nncc_core::Blob;

use crate::graph::list;
use crate::{Kernel, Offload};

/// One call. The runtime executes these and the generators print them.
#[derive(Clone)]
pub struct Step<B = Location> {
    /// The names, in the model, of the operations that it comes from.
    pub name: String,
    /// What it does.
    pub action: Action,
    /// The buffers that it reads.
    pub inputs: Vec<B>,
    /// The buffers that it writes, scratch included.
    pub outputs: Vec<B>,
    /// Positions in `inputs` that the first output may be written over, if they have its size.
    pub reusable: Vec<usize>,
}

/// What a step does.
#[derive(Clone)]
pub enum Action {
    /// Calls a backend's kernel.
    Kernel(Arc<dyn Kernel>),
    /// Copies its input to its output, which has the same size and may overlap it.
    Copy,
}

impl Action {
    /// A short name for dumps and profiles.
    pub fn name(&self) -> String {
        match self {
            Self::Kernel(kernel) => kernel.name(),
            Self::Copy => "copy".to_owned(),
        }
    }

    /// What it does on a device, if it is a run of a remote backend.
    pub fn offload(&self) -> Option<&dyn Offload> {
        match self {
            Self::Kernel(kernel) => kernel.offload(),
            Self::Copy => None,
        }
    }
}

/// Where a buffer is.
#[derive(Clone, Debug)]
pub enum Location {
    /// These bytes of the arena, whose contents do not outlast a run.
    Arena(Range<usize>),
    /// These bytes of the state, which is kept from run to run.
    State(Range<usize>),
    /// These bytes of the caller's input at this position.
    Input(usize, Range<usize>),
    /// These bytes of the caller's output at this position.
    Output(usize, Range<usize>),
    /// Read-only bytes.
    Constant(Blob),
}

impl Location {
    /// The bytes that it covers, of the arena or of whatever else it is in.
    pub fn range(&self) -> Range<usize> {
        match self {
            Self::Arena(range) | Self::State(range) | Self::Input(_, range) | Self::Output(_, range) => {
                range.clone()
            }
            Self::Constant(bytes) => 0..bytes.len(),
        }
    }

    /// Some of its bytes, counted from its start.
    pub(crate) fn part(&self, bytes: &Range<usize>) -> Self {
        let whole = self.range();
        assert!(bytes.end <= whole.len());
        let range = whole.start + bytes.start..whole.start + bytes.end;
        match self {
            Self::Arena(_) => Self::Arena(range),
            Self::State(_) => Self::State(range),
            Self::Input(n, _) => Self::Input(*n, range),
            Self::Output(n, _) => Self::Output(*n, range),
            Self::Constant(bytes) => Self::Constant(bytes.slice(range).expect("it is inside")),
        }
    }
}

impl<B> Step<B> {
    pub(crate) fn copy(name: &str, from: B, into: B) -> Self {
        Self {
            name: name.to_owned(),
            action: Action::Copy,
            inputs: vec![from],
            outputs: vec![into],
            reusable: vec![],
        }
    }

    /// The inputs, then the outputs.
    pub fn buffers(&self) -> impl Iterator<Item = &B> {
        self.inputs.iter().chain(&self.outputs)
    }

    pub(crate) fn map<C>(&self, mut convert: impl FnMut(&B) -> C) -> Step<C> {
        Step {
            name: self.name.clone(),
            action: self.action.clone(),
            inputs: self.inputs.iter().map(&mut convert).collect(),
            outputs: self.outputs.iter().map(&mut convert).collect(),
            reusable: self.reusable.clone(),
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} = {} {}  {:?}",
            list(&self.outputs),
            self.action.name(),
            list(&self.inputs),
            self.name
        )?;
        let mut parts = self.action.offload().into_iter().flat_map(Offload::parts);
        parts.try_for_each(|part| write!(f, "\n    {part}"))
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Arena(range) => write!(f, "arena[{range:?}]"),
            Self::State(range) => write!(f, "state[{range:?}]"),
            Self::Input(n, Range { start: 0, .. }) => write!(f, "input {n}"),
            Self::Input(n, range) => write!(f, "input {n}[{range:?}]"),
            Self::Output(n, Range { start: 0, .. }) => write!(f, "output {n}"),
            Self::Output(n, range) => write!(f, "output {n}[{range:?}]"),
            Self::Constant(bytes) => write!(f, "const[{}]", bytes.len()),
        }
    }
}
