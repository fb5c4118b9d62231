//! RNN, GRU and LSTM, each direction as one loop. The inputs of all steps are projected ahead of it.

use nncc_core::DType;
use nncc_core::op::{Clamp, Unary};

use super::activation::Activation;
use super::index::reversed;
use super::integer::dynamic_product;
use super::quantize::Scaling;
use crate::error::{Result, ensure};
use crate::expr::{END, Value};
use crate::node::Node;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cell {
    Rnn,
    Gru,
    Lstm,
    /// ONNX Runtime's form with 8-bit weights, which are transposed. It quantises what it multiplies them by.
    QuantisedLstm,
}

/// One direction of a node.
struct Layer<'n, 'a> {
    node: &'n Node<'a>,
    cell: Cell,
    index: i64,
    activations: &'n [Activation],
    clip: Option<f32>,
}

/// Gives the next states from one step's projected input and the last states.
type Step<'n, 'a> = Box<dyn Fn(Value<'a>, &[Value<'a>]) -> Result<Vec<Value<'a>>> + 'n>;

pub(super) fn recurrent<'a>(node: &Node<'a>, cell: Cell) -> Result<Vec<Value<'a>>> {
    let directions = [("forward", &[false][..]), ("reverse", &[true]), ("bidirectional", &[false, true])];
    let directions = node.choice("direction", &directions)?;
    let batch_first = node.get_or("layout", false)?;
    let time_first = |x: Value<'a>| if batch_first { x.transpose([1, 0, 2]) } else { x };
    let (x, lengths) = (time_first(node.input(0)?), node.optional(4));
    let (activations, clip) = (activations(node, cell, directions.len())?, node.get("clip")?);

    let mut results = Vec::new();
    for (index, (&reverse, activations)) in (0..).zip(directions.iter().zip(&activations)) {
        let turn = |x: Value<'a>| match lengths {
            _ if !reverse => x,
            Some(lengths) => reversed(x, lengths, 0, 1),
            None => x.flip(0),
        };
        let blank =
            x.filled(0.0, (x.dim(1), node.input(2)?.dim(if cell == Cell::QuantisedLstm { 1 } else { 2 })));
        let initial = |n| node.optional(n).map_or(blank, |state| time_first(state).gather(0, index));
        let states: Vec<_> =
            (5..if matches!(cell, Cell::Rnn | Cell::Gru) { 6 } else { 7 }).map(initial).collect();
        let mut outputs = Layer { node, cell, index, activations, clip }.run(turn(x), &states, lengths)?;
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
    let (names, count) =
        (node.get_or("activations", defaults.repeat(directions))?, defaults.len() * directions);
    ensure!(names.len() >= count, "expected {count} activations, found {}", names.len());
    let list = |name| node.get_or::<&[f32]>(name, &[]).map(|list| list.iter().copied());
    let mut coefficients = [list("activation_alpha")?, list("activation_beta")?];
    let mut activation = |name: &&str| Activation::new(name, |n| Ok(coefficients[n].next()));
    names[..count].chunks(defaults.len()).map(|names| names.iter().map(&mut activation).collect()).collect()
}

impl<'a> Layer<'_, 'a> {
    /// The last states, and then the hidden state of every step.
    fn run(&self, x: Value<'a>, states: &[Value<'a>], lengths: Option<Value<'a>>) -> Result<Vec<Value<'a>>> {
        let [w, r] = [self.node.input(1)?, self.node.input(2)?].map(|weights| weights.gather(0, self.index));
        let biases = self.own(3).map(|biases| biases.parts::<2>(0));
        let both = biases.map(|[w, r]| w + r);
        let (projected, step) = match self.cell {
            Cell::Rnn => (x.project(w, both), self.rnn(r)),
            Cell::Gru => (x.project(w, biases.map(|[w, _]| w)), self.gru(r, biases.map(|[_, r]| r))?),
            Cell::Lstm => (x.project(w, both), self.lstm(r.dim(1), move |h| Ok(h.project(r, None)))?),
            Cell::QuantisedLstm => {
                let scaling =
                    |n| Scaling::at(self.node, n).map(|all| all.map(|each| each.gather(0, self.index)));
                let (projected, scaling) = (dynamic_product(self.node, x, w, scaling(8)?)?, scaling(10)?);
                (
                    projected.plus(both),
                    self.lstm(r.dim(0), move |h| dynamic_product(self.node, h, r, scaling))?,
                )
            }
        };
        let lengths = lengths.map(|lengths| lengths.cast(DType::I64).unsqueeze(1));
        // An empty sequence ends in zeros, whatever it starts from.
        let start =
            |state: &Value<'a>| lengths.map_or(*state, |lengths| state.only_if(lengths.greater(0), 0));
        self.node.graph.repeat(x.dim(0), &states.iter().map(start).collect::<Vec<_>>(), |t, last| {
            let next = step(projected.gather(0, t), last)?;
            let Some(running) = lengths.map(|lengths| t.less(lengths)) else {
                return Ok([&next[..], &next[..1]].concat());
            };
            let kept = next.iter().zip(last).map(|(next, &last)| next.only_if(running, last));
            Ok(kept.chain([next[0].only_if(running, 0)]).collect())
        })
    }

    /// This direction's part of an optional input.
    fn own(&self, n: usize) -> Option<Value<'a>> {
        self.node.optional(n).map(|input| input.gather(0, self.index))
    }

    fn activate(&self, n: usize, x: Value<'a>) -> Value<'a> {
        self.activations[n].apply(self.clip.map_or(x, |max| x.unary(Unary::Clamp(Clamp { min: -max, max }))))
    }

    fn rnn(&self, r: Value<'a>) -> Step<'_, 'a> {
        Box::new(move |x, last| Ok(vec![self.activate(0, x + last[0].project(r, None))]))
    }

    /// The rows of the weights are for the update gate, the reset gate and the candidate.
    fn gru(&self, r: Value<'a>, bias: Option<Value<'a>>) -> Result<Step<'_, 'a>> {
        let (linear_first, split) = (self.node.get_or("linear_before_reset", false)?, r.dim(1) * 2);
        let halves = move |x: Value<'a>, axis| [x.slice(axis, 0, split), x.slice(axis, split, END)];
        let (weights, biases) = (halves(r, 0), bias.map(|bias| halves(bias, 0)));
        let part = move |n: usize, h: Value<'a>| h.project(weights[n], biases.map(|biases| biases[n]));
        Ok(Box::new(move |x, last| {
            let ([x_gates, x_new], h) = (halves(x, 1), last[0]);
            let projected = linear_first.then(|| halves(h.project(r, bias), 1));
            let [update, reset] =
                self.activate(0, x_gates + projected.map_or_else(|| part(0, h), |h| h[0])).parts(1);
            let new =
                self.activate(1, x_new + projected.map_or_else(|| part(1, reset * h), |h| reset * h[1]));
            Ok(vec![new + update * (h - new)])
        }))
    }

    /// The rows of the weights are for the input, output and forget gates, and the candidate.
    fn lstm<'s>(
        &'s self,
        units: Value<'a>,
        project: impl Fn(Value<'a>) -> Result<Value<'a>> + 's,
    ) -> Result<Step<'s, 'a>> {
        let coupled = self.node.get_or("input_forget", false)?;
        let (peepholes, split) = (self.own(7).map(|peepholes| peepholes.parts::<3>(0)), units * 3);
        Ok(Box::new(move |x, last| {
            let (sums, c) = (x + project(last[0])?, last[1]);
            let (gates, new) = (sums.slice(1, 0, split), self.activate(1, sums.slice(1, split, END)));
            // Without peepholes one instruction activates all gates.
            let gates = if peepholes.is_some() { gates } else { self.activate(0, gates) }.parts::<3>(1);
            let gate = |n: usize, c| {
                peepholes.map_or(gates[n], |weights| self.activate(0, gates[n] + weights[n] * c))
            };
            let input = gate(0, c);
            let c = if coupled { input.peer(1) - input } else { gate(2, c) } * c + input * new;
            Ok(vec![gate(1, c) * self.activations[2].apply(c), c])
        }))
    }
}
