//! The gates of a float LSTM, which as a dozen steps would spend their time on starting.

use neurun_core::{Cause, Graph, OperandId, OperationId};
use neurun_kernels::FloatLstm;
use nncc_core::op::{BinaryKind, Unary};
use nncc_core::{DType, Op, View};

use super::{Free, values};
use crate::select::Selector;

/// More operations than a cell has.
const REACH: usize = 20;

/// `first` takes a gate's columns from the sums.
pub(super) fn claim(graph: &Graph, first: OperationId, free: Free<'_>) -> Option<Vec<OperationId>> {
    let sums = *graph[first].inputs.first()?;
    (matches!(graph[first].op, Op::View(_)) && graph.uses(sums).len() > 1).then_some(())?;
    let mut after = vec![first];
    for n in 0..REACH {
        let id = *after.get(n)?;
        let cell = Cell::ending_in(graph, id).filter(|cell| cell.members.contains(&first));
        if let Some(Cell { members, .. }) = cell {
            return members.iter().all(|&id| free(id)).then_some(members);
        }
        after.extend(
            graph[id]
                .outputs
                .iter()
                .flat_map(|&y| graph.uses(y))
                .take(REACH),
        );
    }
    None
}

pub(super) fn select(
    selector: &mut Selector<'_>,
    graph: &Graph,
    group: &[OperationId],
) -> Option<Result<(), Cause>> {
    let Cell {
        kernel,
        inputs,
        outputs,
        members,
    } = group.iter().find_map(|&id| Cell::ending_in(graph, id))?;
    (members.len() == group.len()).then_some(())?;
    Some(selector.float_lstm(kernel, &values(graph, &inputs), &values(graph, &outputs)))
}

struct Cell {
    members: Vec<OperationId>,
    kernel: FloatLstm,
    inputs: [OperandId; 2],
    outputs: [OperandId; 2],
}

impl Cell {
    /// `hidden = sigmoid(reveal) * tanh(cell)`, where
    /// `cell = sigmoid(forget) * last + sigmoid(admit) * tanh(candidate)`.
    fn ending_in(graph: &Graph, end: OperationId) -> Option<Self> {
        let hidden = *graph[end].outputs.first()?;
        let (DType::F32, &[rows, units]) = (graph[hidden].ty.dtype, graph[hidden].ty.shape.dims())
        else {
            return None;
        };
        let mut walk = Walk {
            graph,
            rows,
            units,
            sums: None,
            members: Vec::new(),
        };
        let [reveal, squashed] = walk.binary(hidden, BinaryKind::Mul)?;
        let cell = walk.through(squashed, Op::Unary(Unary::Tanh))?[0];
        let [kept, news] = walk.binary(cell, BinaryKind::Add)?;
        let [forget, last] = walk.binary(kept, BinaryKind::Mul)?;
        let [admit, candidate] = walk.binary(news, BinaryKind::Mul)?;
        let [admit, forget, reveal] =
            [admit, forget, reveal].map(|gate| walk.gate(gate, Unary::Sigmoid));
        let candidate = walk.gate(candidate, Unary::Tanh)?;
        let kernel = FloatLstm {
            rows,
            units,
            tasks: 1,
            admit: admit?,
            forget: forget?,
            candidate,
            reveal: reveal?,
        };

        let Walk {
            mut members, sums, ..
        } = walk;
        members.sort_unstable();
        members.dedup();
        let stays_inside =
            |y: OperandId| y != last && graph.stays_among(y, |id| members.contains(&id));
        let is_closed = members
            .iter()
            .map(|&id| graph[id].outputs[0])
            .all(|y| y == hidden || y == cell || stays_inside(y));
        (is_closed && rows * units > 0).then_some(Self {
            members,
            kernel,
            inputs: [sums?, last],
            outputs: [hidden, cell],
        })
    }
}

/// Goes from results back to what they are made of.
struct Walk<'a> {
    graph: &'a Graph,
    rows: usize,
    units: usize,
    sums: Option<OperandId>,
    members: Vec<OperationId>,
}

impl<'a> Walk<'a> {
    /// The inputs of `y`, if this operator gives it.
    fn through(&mut self, y: OperandId, op: Op) -> Option<&'a [OperandId]> {
        let id = self
            .graph
            .definition(y)
            .filter(|&id| self.graph[id].op == op)?;
        self.members.push(id);
        Some(&self.graph[id].inputs)
    }

    fn binary(&mut self, y: OperandId, kind: BinaryKind) -> Option<[OperandId; 2]> {
        let inputs: [OperandId; 2] = self.through(y, Op::Binary(kind.into()))?.try_into().ok()?;
        inputs
            .iter()
            .all(|&x| self.graph[x].ty == self.graph[y].ty)
            .then_some(inputs)
    }

    /// The first column of the sums that `y` is the function of. Columns may be picked before it
    /// and after.
    fn gate(&mut self, y: OperandId, function: Unary) -> Option<usize> {
        let (activated, inner) = self.columns(y).unwrap_or((y, 0));
        let picked = self.through(activated, Op::Unary(function))?[0];
        let (sums, outer) = self.columns(picked)?;
        let is_sums = *self.sums.get_or_insert(sums) == sums
            && self.graph[sums].ty.shape[1] == 4 * self.units;
        is_sums.then_some(outer + inner)
    }

    /// The matrix that `y` is some columns of, and the first of them.
    fn columns(&mut self, y: OperandId) -> Option<(OperandId, usize)> {
        let id = self.graph.definition(y)?;
        let Op::View(view) = &self.graph[id].op else {
            return None;
        };
        let x = *self.graph[id].inputs.first()?;
        let (&[rows, pitch], &[_, width]) =
            (self.graph[x].ty.shape.dims(), self.graph[y].ty.shape.dims())
        else {
            return None;
        };
        let plain = View {
            offset: view.offset,
            dims: vec![self.rows, width],
            strides: vec![pitch as isize, 1],
        };
        (rows == self.rows
            && view.dims == plain.dims
            && view.offset + width <= pitch
            && view.simplified() == plain.simplified())
        .then_some(())?;
        self.members.push(id);
        Some((x, view.offset))
    }
}
