//! Running a cell over the steps of a sequence.

use std::cell::RefCell;

use coco_ir::{InstrKind, ObjectId};
use nncc_core::DType;

use crate::error::Result;
use crate::integer::Int;
use crate::node::Node;

/// Makes a tensor from outside a cell usable in it.
pub(super) type Capture<'c> = &'c dyn Fn(ObjectId) -> Result<ObjectId>;

/// How the steps lie in a layer's input and output.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Steps {
    /// There is one, and no axis for it.
    Single,
    /// Along the first axis if `time_major`, and else along the second.
    Along { time_major: bool, backwards: bool },
}

impl Steps {
    /// Runs `cell` on each step of `x`, which has been through all that does not depend on the state.
    ///
    /// `cell` takes a step and the values of the `states`, and gives their next values. The first is the output.
    pub(super) fn run<const N: usize>(
        self,
        node: &Node,
        x: ObjectId,
        states: [ObjectId; N],
        cell: impl Fn(ObjectId, [ObjectId; N], Capture) -> Result<[ObjectId; N]>,
    ) -> Result<ObjectId> {
        let mut values = states;
        for value in &mut values {
            // Some converters store the state flat.
            *value = node.reshape(node.snapshot(*value)?, &[self.batch(node, x)?, Int::Known(-1)])?;
        }
        let (last, y) = match self {
            Self::Single => cell(x, values, &Ok).map(|last| (last.to_vec(), last[0]))?,
            Self::Along { time_major, backwards } => {
                let axis = i64::from(!time_major);
                if node.length(x, axis)? == Int::Known(1) {
                    let last = cell(node.squeeze(x, &[axis])?, values, &Ok)?;
                    (last.to_vec(), node.unsqueeze(last[0], &[axis])?)
                } else {
                    let swap = |x| if time_major { Ok(x) } else { node.transpose(x, &[1, 0, 2]) };
                    let turn = |x| if backwards { node.reverse(x, &[Int::Known(0)]) } else { Ok(x) };
                    let results = scan(node, turn(swap(x)?)?, values, cell)?;
                    (results[..N].to_vec(), swap(turn(results[N])?)?)
                }
            }
        };
        states.into_iter().zip(last).try_for_each(|(state, value)| node.assign(state, value))?;
        Ok(y)
    }

    fn batch(self, node: &Node, x: ObjectId) -> Result<Int> {
        node.length(x, i64::from(matches!(self, Self::Along { time_major: true, .. })))
    }
}

/// A loop over the first axis. It gives the last values, and then all outputs.
fn scan<const N: usize>(
    node: &Node,
    x: ObjectId,
    first: [ObjectId; N],
    cell: impl Fn(ObjectId, [ObjectId; N], Capture) -> Result<[ObjectId; N]>,
) -> Result<Vec<ObjectId>> {
    let captured = RefCell::new(Vec::new());
    let capture = |object| {
        if node.value(object).is_some() {
            return Ok(object);
        }
        captured.borrow_mut().push(object);
        node.region_input(object, true)
    };
    let body = node.region(|| {
        let step = node.builder().input("", DType::I64.into(), Some(Vec::new()))?;
        let running = node.builder().input("", DType::Bool.into(), Some(Vec::new()))?;
        let mut values = first;
        for value in &mut values {
            *value = node.region_input(*value, true)?;
        }
        let next = cell(node.gather(capture(x)?, 0, step)?, values, &capture)?;
        Ok([&[running], &next[..], &next[..1]].concat())
    })?;
    let inputs =
        [&[node.vector(&[node.length(x, 0)?])?, node.boolean(true)?], &first[..], &captured.take()].concat();
    node.control(InstrKind::Loop { body, carried: N }, &inputs, N + 1)
}
