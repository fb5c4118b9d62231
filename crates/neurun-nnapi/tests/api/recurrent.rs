//! The values of recurrent cells.

use crate::client::*;

fn single(value: f64) -> Value {
    floats(&[1, 1], &[value])
}

#[test]
fn an_rnn_feeds_its_output_back() {
    let cell = |x: Value| [x, single(2.0), single(0.5), floats(&[1], &[1]), single(4.0), int(1)];
    check_all("RNN", &cell(single(3.0)), &[single(9.0), single(9.0)]);
    let sequence = with(&cell(floats(&[1, 2, 1], &[3, -1])), &[0], &[]);
    check_all("UNIDIRECTIONAL_SEQUENCE_RNN", &sequence, &[floats(&[1, 2, 1], &[9.0, 3.5]), single(3.5)]);
}

#[test]
fn an_svdf_ages_its_state() {
    let inputs = [
        single(10.0),
        ramp(&[2, 1]),
        ramp(&[2, 3]),
        floats(&[1], &[0.5]),
        floats(&[1, 6], &[1, 2, 0, 3, 4, 0]),
    ];
    let outputs = [floats(&[1, 6], &[2, 10, 0, 4, 20, 0]), single(35.0 + 152.0 + 0.5)];
    check_all("SVDF", &with(&inputs, &[2, 0], &[]), &outputs);
}

#[test]
fn an_lstm_with_every_part_and_with_none() {
    // Input `n` holds `n / 20`, so that no two can be mistaken for each other.
    let (w, sigmoid) = (|n: usize| n as f64 / 20.0, |x: f64| 1.0 / (1.0 + (-x).exp()));
    for full in [true, false] {
        let operand = |n: usize| match n {
            0 => single(-0.5),
            1 | 5 | 9..=12 | 16 | 17 if !full => omitted(),
            9..=15 | 17 => floats(&[1], &[w(n)]),
            _ => single(w(n)),
        };
        let mut inputs = with(&(0..20).map(operand).collect::<Vec<_>>(), &[4], &[float(1.25), float(0.0)]);
        let sum = |gate: usize| -0.5 * w(1 + gate) + w(18) * w(5 + gate) + w(12 + gate);
        let gate =
            |gate: usize, n: usize, cell: f64| sigmoid(sum(gate) + if full { cell * w(n) } else { 0.0 });
        let (forget, candidate) = (gate(1, 10, w(19)), sum(2).tanh());
        let input = if full { gate(0, 9, w(19)) } else { 1.0 - forget };
        let cell = (w(19) * forget + input * candidate).min(1.25);
        let output = gate(3, 11, cell);
        let hidden = if full { output * cell.tanh() * w(16) + w(17) } else { output * cell.tanh() };
        let gates = [input, candidate, forget, output];
        let gates = &gates[usize::from(!full)..];
        check_all(
            "LSTM",
            &inputs,
            &[floats(&[1, gates.len() as u32], gates), single(hidden), single(cell), single(hidden)],
        );

        inputs[0].dims.push(1);
        inputs.push(flag(true));
        check("UNIDIRECTIONAL_SEQUENCE_LSTM", &inputs, floats(&[1, 1, 1], &[hidden]));
    }
}
