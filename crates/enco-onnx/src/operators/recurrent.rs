//! RNN, GRU and LSTM, each direction as one loop. The inputs of all steps are projected ahead of
//! it.

use nncc_compose::operators::{FloatLstm, Gate, GateRole, LstmStep, reverse_sequences};
use nncc_compose::{END, Result, ensure};
use nncc_core::DType;
use nncc_core::op::{Clamp, Unary};

use super::activation::Activation;
use super::integer::dynamic_product;
use super::quantize::Scaling;
use crate::expr::Expr;
use crate::node::Node;

// The positions of the inputs after the sequence. Each scale is followed by its zero point.
const WEIGHTS: usize = 1;
const RECURRENT_WEIGHTS: usize = 2;
const BIASES: usize = 3;
const LENGTHS: usize = 4;
const FIRST_HIDDEN: usize = 5;
const FIRST_CELL: usize = 6;
const PEEPHOLES: usize = 7;
const WEIGHTS_SCALE: usize = 8;
const RECURRENT_SCALE: usize = 10;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cell {
    Rnn,
    Gru,
    Lstm,
    /// ONNX Runtime's form with 8-bit weights, which are transposed. It quantises what it
    /// multiplies them by.
    QuantisedLstm,
}

/// One direction of a node.
struct Direction<'n, 'a> {
    node: &'n Node<'a>,
    cell: Cell,
    index: i64,
    activations: &'n [Activation],
    clip: Option<f32>,
}

/// Gives the next states from one step's projected input and the last states.
type Step<'n, 'a> = Box<dyn Fn(Expr<'a>, &[Expr<'a>]) -> Result<Vec<Expr<'a>>> + 'n>;

pub(super) fn recurrent<'a>(node: &Node<'a>, cell: Cell) -> Result<Vec<Expr<'a>>> {
    let directions = [
        ("forward", &[false][..]),
        ("reverse", &[true]),
        ("bidirectional", &[false, true]),
    ];
    let directions = node.choice("direction", &directions)?;
    let batch_first = node.get_or("layout", false)?;
    let time_first = |x: Expr<'a>| {
        if batch_first {
            x.transpose([1, 0, 2])
        } else {
            x
        }
    };
    let x = time_first(node.input(0)?);
    let lengths = node.optional(LENGTHS);
    let activations = activations(node, cell, directions.len())?;
    let clip = node.get("clip")?;

    let mut results = Vec::new();
    for (index, (&reverse, activations)) in (0..).zip(directions.iter().zip(&activations)) {
        let turn = |x: Expr<'a>| match lengths {
            _ if !reverse => x,
            Some(lengths) => reverse_sequences(x, lengths, 0, 1),
            None => x.flip(0),
        };
        let units = node
            .input(RECURRENT_WEIGHTS)?
            .dim(if cell == Cell::QuantisedLstm { 1 } else { 2 });
        let blank = x.filled(0.0, (x.dim(1), units));
        let initial = |n| {
            node.optional(n)
                .map_or(blank, |state| time_first(state).gather(0, index))
        };
        let mut states = vec![initial(FIRST_HIDDEN)];
        if matches!(cell, Cell::Lstm | Cell::QuantisedLstm) {
            states.push(initial(FIRST_CELL));
        }
        let mut outputs = Direction {
            node,
            cell,
            index,
            activations,
            clip,
        }
        .run(turn(x), &states, lengths)?;
        outputs.rotate_right(1);
        outputs[0] = turn(outputs[0]);
        results.push(outputs);
    }
    let output = |n: usize| {
        let others: Vec<_> = results[1..].iter().map(|outputs| outputs[n]).collect();
        match n {
            0 if batch_first => results[0][0].stack(1, &others).transpose([2, 0, 1, 3]),
            0 => results[0][0].stack(1, &others),
            _ => results[0][n].stack(batch_first.into(), &others),
        }
    };
    Ok((0..results[0].len()).map(output).collect())
}

/// Those of each direction. Each takes the next of the listed coefficients, if it has any.
fn activations(node: &Node<'_>, cell: Cell, directions: usize) -> Result<Vec<Vec<Activation>>> {
    let defaults: &[&str] = match cell {
        Cell::Rnn => &["Tanh"],
        Cell::Gru => &["Sigmoid", "Tanh"],
        Cell::Lstm | Cell::QuantisedLstm => &["Sigmoid", "Tanh", "Tanh"],
    };
    let names = node.get_or("activations", defaults.repeat(directions))?;
    let count = defaults.len() * directions;
    ensure!(
        names.len() >= count,
        "expected {count} activations, found {}",
        names.len()
    );
    let list = |name| {
        node.get_or::<&[f32]>(name, &[])
            .map(|list| list.iter().copied())
    };
    let mut coefficients = [list("activation_alpha")?, list("activation_beta")?];
    let mut activation = |name: &&str| Activation::new(name, |n| Ok(coefficients[n].next()));
    names[..count]
        .chunks(defaults.len())
        .map(|names| names.iter().map(&mut activation).collect())
        .collect()
}

impl<'a> Direction<'_, 'a> {
    /// The last states, and then the hidden state of every step.
    fn run(
        &self,
        x: Expr<'a>,
        states: &[Expr<'a>],
        lengths: Option<Expr<'a>>,
    ) -> Result<Vec<Expr<'a>>> {
        let [w, r] = [
            self.node.input(WEIGHTS)?,
            self.node.input(RECURRENT_WEIGHTS)?,
        ]
        .map(|weights| weights.gather(0, self.index));
        let biases = self.own(BIASES).map(|biases| biases.parts::<2>(0));
        let both = biases.map(|[w, r]| w + r);
        let (projected, step) = match self.cell {
            Cell::Rnn => (x.project(w, both), self.rnn(r)),
            Cell::Gru => (
                x.project(w, biases.map(|[w, _]| w)),
                self.gru(r, biases.map(|[_, r]| r))?,
            ),
            Cell::Lstm => (
                x.project(w, both),
                self.lstm(r.dim(1), move |h| Ok(h.project(r, None)))?,
            ),
            Cell::QuantisedLstm => {
                let scaling = |n| {
                    Scaling::at(self.node, n).map(|all| all.map(|each| each.gather(0, self.index)))
                };
                let projected =
                    dynamic_product(self.node, x, w, scaling(WEIGHTS_SCALE)?)?.plus(both);
                let recurrent_scaling = scaling(RECURRENT_SCALE)?;
                let project = move |h| dynamic_product(self.node, h, r, recurrent_scaling);
                (projected, self.lstm(r.dim(0), project)?)
            }
        };
        let lengths = lengths.map(|lengths| lengths.cast(DType::I64).unsqueeze(1));
        // An empty sequence ends in zeros, whatever it starts from.
        let start = |state: &Expr<'a>| {
            lengths.map_or(*state, |lengths| state.only_if(lengths.greater(0), 0))
        };
        self.node.composer.repeat(
            x.dim(0),
            &states.iter().map(start).collect::<Vec<_>>(),
            |t, last| {
                let next = step(projected.gather(0, t), last)?;
                let Some(running) = lengths.map(|lengths| t.less(lengths)) else {
                    return Ok([&next[..], &next[..1]].concat());
                };
                let kept = next
                    .iter()
                    .zip(last)
                    .map(|(next, &last)| next.only_if(running, last));
                Ok(kept.chain([next[0].only_if(running, 0)]).collect())
            },
        )
    }

    /// This direction's part of an optional input.
    fn own(&self, n: usize) -> Option<Expr<'a>> {
        self.node
            .optional(n)
            .map(|input| input.gather(0, self.index))
    }

    fn activate(&self, n: usize, x: Expr<'a>) -> Expr<'a> {
        self.activations[n].apply(
            self.clip
                .map_or(x, |max| x.unary(Unary::Clamp(Clamp { min: -max, max }))),
        )
    }

    fn rnn(&self, r: Expr<'a>) -> Step<'_, 'a> {
        Box::new(move |x, last| Ok(vec![self.activate(0, x + last[0].project(r, None))]))
    }

    /// The rows of the weights are for the update gate, the reset gate and the candidate.
    fn gru(&self, r: Expr<'a>, bias: Option<Expr<'a>>) -> Result<Step<'_, 'a>> {
        let linear_first = self.node.get_or("linear_before_reset", false)?;
        let split = r.dim(1) * 2;
        let halves = move |x: Expr<'a>, axis| [x.slice(axis, 0, split), x.slice(axis, split, END)];
        let weights = halves(r, 0);
        let biases = bias.map(|bias| halves(bias, 0));
        let part =
            move |n: usize, h: Expr<'a>| h.project(weights[n], biases.map(|biases| biases[n]));
        Ok(Box::new(move |x, last| {
            let [x_gates, x_new] = halves(x, 1);
            let h = last[0];
            let projected = linear_first.then(|| halves(h.project(r, bias), 1));
            let [update, reset] = self
                .activate(0, x_gates + projected.map_or_else(|| part(0, h), |h| h[0]))
                .parts(1);
            let new = self.activate(
                1,
                x_new + projected.map_or_else(|| part(1, reset * h), |h| reset * h[1]),
            );
            Ok(vec![new + update * (h - new)])
        }))
    }

    /// The rows of the weights are for the input, output and forget gates, and the candidate.
    fn lstm<'s>(
        &'s self,
        units: Expr<'a>,
        project: impl Fn(Expr<'a>) -> Result<Expr<'a>> + 's,
    ) -> Result<Step<'s, 'a>> {
        let coupled = self.node.get_or("input_forget", false)?;
        let peepholes = self.own(PEEPHOLES).map(|peepholes| peepholes.parts::<3>(0));
        let split = units * 3;
        Ok(Box::new(move |x, last| {
            let sums = x + project(last[0])?;
            // Without peepholes one instruction activates all gates, ahead of the cell.
            let activated_if = |holds: bool, x| if holds { self.activate(0, x) } else { x };
            let gates = activated_if(peepholes.is_none(), sums.slice(1, 0, split)).parts::<3>(1);
            let nth = |n: usize| Gate {
                peephole: peepholes.map(|weights| weights[n]),
                ..Gate::new(gates[n])
            };
            let lstm = FloatLstm {
                gate: &|role| match role {
                    GateRole::Input => nth(0),
                    GateRole::Output => nth(1),
                    GateRole::Forget => nth(2),
                    GateRole::Candidate => Gate::new(sums.slice(1, split, END)),
                },
                coupled: coupled.then_some(GateRole::Forget),
                gate_activation: &|x| activated_if(peepholes.is_some(), x),
                candidate_activation: &|x| self.activate(1, x),
                cell_activation: &|cell| self.activations[2].apply(cell),
                cell_clamp: Clamp::NONE,
            };
            let LstmStep { hidden, cell, .. } = lstm.step(last[1]);
            Ok(vec![hidden, cell])
        }))
    }
}
