//! A step is data: what to call, and where its operands are.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use nncc_core::Blob;

use crate::graph::list;
use crate::memory::Content;
use crate::region::Region;
use crate::{Clause, Contract, Kernel, Offload};

/// One call. The runtime executes these and the generators print them.
///
/// Plans and programs only lend their steps out and take none in, so changing a copy of one changes
/// nothing.
#[derive(Clone)]
pub struct Step<B = Location> {
    /// The names, in the model, of the operations that it comes from.
    pub name: Arc<str>,
    /// The [name](nncc_core::Op::name) of the chief operator among them.
    pub operator: Arc<str>,
    /// What it does.
    pub action: Action,
    /// The buffers that it reads.
    pub inputs: Vec<B>,
    /// The buffers that it writes, scratch included.
    pub outputs: Vec<B>,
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

    /// What its kernel asks of its buffers.
    pub fn contract(&self) -> Option<&Contract> {
        match self {
            Self::Kernel(kernel) => Some(kernel.contract()),
            Self::Copy => None,
        }
    }

    /// Whether it only copies its input to its output.
    pub(crate) fn is_copy(&self) -> bool {
        self.contract().is_none_or(|contract| contract.is_copy)
    }

    /// What it does on a device, if it is a run of a remote backend.
    pub fn offload(&self) -> Option<&dyn Offload> {
        match self {
            Self::Kernel(kernel) => kernel.offload(),
            Self::Copy => None,
        }
    }
}

/// Where a buffer is. The bytes of a [strided](Clause::strided) one include its gaps.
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
            Self::Arena(range)
            | Self::State(range)
            | Self::Input(_, range)
            | Self::Output(_, range) => range.clone(),
            Self::Constant(bytes) => 0..bytes.len(),
        }
    }

    /// A number for the memory that it is in, unless it is a constant.
    pub(crate) fn memory(&self) -> Option<usize> {
        match self {
            Self::Arena(_) => Some(0),
            Self::State(_) => Some(1),
            Self::Input(n, _) => Some(2 + 2 * n),
            Self::Output(n, _) => Some(3 + 2 * n),
            Self::Constant(_) => None,
        }
    }

    /// Whether both are the same bytes of one memory.
    pub(crate) fn is(&self, other: &Self) -> bool {
        self.memory().is_some() && self.memory() == other.memory() && self.range() == other.range()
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
            Self::Constant(_) if range == whole => self.clone(),
            Self::Constant(bytes) => Self::Constant(bytes.slice(range).expect("it is inside")),
        }
    }
}

/// A location, and what the plan means it to hold. Only the checker reads the second.
#[derive(Clone)]
pub(crate) struct Placed {
    pub(crate) location: Location,
    pub(crate) content: Content,
}

impl<B> Step<B> {
    pub(crate) fn copy(name: &str, from: B, into: B) -> Self {
        Self {
            name: name.into(),
            operator: "Copy".into(),
            action: Action::Copy,
            inputs: vec![from],
            outputs: vec![into],
        }
    }

    /// The inputs, then the outputs.
    pub fn buffers(&self) -> impl Iterator<Item = &B> {
        self.inputs.iter().chain(&self.outputs)
    }

    /// The clause for the buffer at this position of [`buffers`](Self::buffers). A [`Action::Copy`]
    /// has none.
    pub(crate) fn clause(&self, position: usize) -> Option<&Clause> {
        let Contract {
            inputs, outputs, ..
        } = self.action.contract()?;
        inputs
            .get(position)
            .or_else(|| outputs.get(position - inputs.len()))
    }

    /// What the step touches of the buffer at this position, if these bytes suit it.
    pub(crate) fn region(&self, position: usize, bytes: &Range<usize>) -> Option<Region> {
        self.clause(position)
            .map_or(Some(Region::dense(bytes)), |clause| {
                Region::of(bytes, clause)
            })
    }

    /// Whether its first output may be the very same buffer as the input at this position.
    pub(crate) fn may_overwrite(&self, input: usize) -> bool {
        self.clause(input)
            .is_none_or(|clause| clause.is_overwritable)
    }

    pub(crate) fn map<C>(&self, mut convert: impl FnMut(&B) -> C) -> Step<C> {
        let inputs = self.inputs.iter().map(&mut convert).collect();
        let outputs = self.outputs.iter().map(&mut convert).collect();
        Step {
            name: self.name.clone(),
            operator: self.operator.clone(),
            action: self.action.clone(),
            inputs,
            outputs,
        }
    }

    pub(crate) fn into_map<C>(self, mut convert: impl FnMut(B) -> C) -> Step<C> {
        let inputs = self.inputs.into_iter().map(&mut convert).collect();
        let outputs = self.outputs.into_iter().map(&mut convert).collect();
        Step {
            name: self.name,
            operator: self.operator,
            action: self.action,
            inputs,
            outputs,
        }
    }
}

impl Step {
    /// The bytes that it reads and writes, without the gaps in strided buffers.
    pub fn bytes(&self) -> usize {
        let bytes = |(position, location): (usize, &Location)| {
            self.clause(position)
                .map_or(location.range().len(), Clause::bytes)
        };
        self.buffers().enumerate().map(bytes).sum()
    }
}

impl Step<Placed> {
    /// Whether it copies bytes to where they are.
    pub(crate) fn is_idle(&self) -> bool {
        self.action.is_copy() && self.inputs[0].location.is(&self.outputs[0].location)
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // An empty buffer stands for an operand that is left out.
        let show = |(position, location): (usize, &Location)| {
            let region = self
                .region(position, &location.range())
                .filter(|region| region.run > 0)?;
            let gaps = region
                .has_gaps()
                .then(|| format!(" ({} of every {})", region.run, region.stride));
            Some(format!("{location}{}", gaps.unwrap_or_default()))
        };
        let mut buffers = self.buffers().enumerate();
        let inputs: Vec<_> = buffers
            .by_ref()
            .take(self.inputs.len())
            .filter_map(show)
            .collect();
        let outputs: Vec<_> = buffers.filter_map(show).collect();
        write!(
            f,
            "{} = {} {}  {:?}",
            list(&outputs),
            self.action.name(),
            list(&inputs),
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
