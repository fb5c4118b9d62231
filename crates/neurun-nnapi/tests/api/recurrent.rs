//! The values of recurrent cells.

use crate::client::*;

fn single(value: f64) -> Value {
    floats(&[1, 1], &[value])
}

#[test]
fn an_rnn_feeds_its_output_back() {
    let cell = |x: Value| {
        [
            x,
            single(2.0),
            single(0.5),
            floats(&[1], &[1]),
            single(4.0),
            int(1),
        ]
    };
    check_all("RNN", &cell(single(3.0)), &[single(9.0), single(9.0)]);
    let sequence = with(&cell(floats(&[1, 2, 1], &[3, -1])), &[0], &[]);
    check_all(
        "UNIDIRECTIONAL_SEQUENCE_RNN",
        &sequence,
        &[floats(&[1, 2, 1], &[9.0, 3.5]), single(3.5)],
    );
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
    let outputs = [
        floats(&[1, 6], &[2, 10, 0, 4, 20, 0]),
        single(35.0 + 152.0 + 0.5),
    ];
    check_all("SVDF", &with(&inputs, &[2, 0], &[]), &outputs);
}

#[test]
fn an_lstm_with_every_part_and_with_none() {
    // Input `n` holds `n / 20`, so that no two can be mistaken for each other.
    let w = |n: usize| n as f64 / 20.0;
    let sigmoid = |x: f64| 1.0 / (1.0 + (-x).exp());
    for full in [true, false] {
        let operand = |n: usize| match n {
            0 => single(-0.5),
            1 | 5 | 9..=12 | 16 | 17 if !full => omitted(),
            9..=15 | 17 => floats(&[1], &[w(n)]),
            _ => single(w(n)),
        };
        let mut inputs = with(
            &(0..20).map(operand).collect::<Vec<_>>(),
            &[4],
            &[float(1.25), float(0.0)],
        );
        let sum = |gate: usize| -0.5 * w(1 + gate) + w(18) * w(5 + gate) + w(12 + gate);
        let gate = |gate: usize, n: usize, cell: f64| {
            sigmoid(sum(gate) + if full { cell * w(n) } else { 0.0 })
        };
        let forget = gate(1, 10, w(19));
        let candidate = sum(2).tanh();
        let input = if full {
            gate(0, 9, w(19))
        } else {
            1.0 - forget
        };
        let cell = (w(19) * forget + input * candidate).min(1.25);
        let output = gate(3, 11, cell);
        let hidden = if full {
            output * cell.tanh() * w(16) + w(17)
        } else {
            output * cell.tanh()
        };
        let gates = [input, candidate, forget, output];
        let gates = &gates[usize::from(!full)..];
        check_all(
            "LSTM",
            &inputs,
            &[
                floats(&[1, gates.len() as u32], gates),
                single(hidden),
                single(cell),
                single(hidden),
            ],
        );

        inputs[0].dims.push(1);
        inputs.push(flag(true));
        check(
            "UNIDIRECTIONAL_SEQUENCE_LSTM",
            &inputs,
            floats(&[1, 1, 1], &[hidden]),
        );
    }
}

#[test]
fn a_bidirectional_rnn_links_its_inputs_in_three_ways() {
    let sequence = |values: &[f64]| floats(&[1, 2, values.len() as u32 / 2], values);
    let layer = |auxiliary: [Value; 3], merged: bool| {
        let cell = |weight, state| {
            [
                single(weight),
                single(0.5),
                floats(&[1], &[1]),
                single(state),
            ]
        };
        let tensors = [
            &[sequence(&[3.0, -1.0])],
            &cell(2.0, 4.0)[..],
            &cell(10.0, 0.0),
            &auxiliary,
        ]
        .concat();
        with(&tensors, &[0], &[flag(false), flag(merged)])
    };
    let name = "BIDIRECTIONAL_SEQUENCE_RNN";
    let other = sequence(&[5.0, 7.0]);
    let apart = [
        sequence(&[9.0, 3.5]),
        sequence(&[26.5, -9.0]),
        single(3.5),
        single(26.5),
    ];
    check_all(
        name,
        &layer([omitted(), omitted(), omitted()], false),
        &apart,
    );
    check(
        name,
        &layer([other.clone(), omitted(), omitted()], true),
        sequence(&[9.0, 86.5, 3.5, 71.0]),
    );
    check(
        name,
        &layer([other, single(1.0), single(-1.0)], true),
        sequence(&[14.0, 18.0, 13.0, -16.0]),
    );
}

/// One step of a cell with one unit, from the sums of its gates without their peepholes.
fn step(sums: [f64; 4], peepholes: [f64; 3], cell: f64) -> [f64; 2] {
    let sigmoid = |x: f64| 1.0 / (1.0 + (-x).exp());
    let [input, forget] = [0, 1].map(|gate| sigmoid(sums[gate] + cell * peepholes[gate]));
    let cell = cell * forget + input * sums[2].tanh();
    [sigmoid(sums[3] + cell * peepholes[2]) * cell.tanh(), cell]
}

#[test]
fn a_bidirectional_lstm_gives_each_direction_its_own_operands() {
    let w = |n: usize| (n as f64).sin();
    let x = [0.5, -1.0];
    let other = [2.0, 0.25];
    let operand = |n: usize| match n {
        0 | 39 => floats(&[2, 1, 1], if n == 0 { &x } else { &other }),
        9..=15 | 17 | 26..=32 | 34 => floats(&[1], &[w(n)]),
        48 => int(4),
        49 | 50 => float(0.0),
        51 | 52 => flag(n == 52),
        53.. => omitted(),
        _ => single(w(n)),
    };
    let [forward, backward] =
        [(1, 40, 35, [0, 1]), (18, 44, 37, [1, 0])].map(|(first, auxiliary, state, times)| {
            let mut hidden = w(state);
            let mut cell = w(state + 1);
            let mut all = [0.0; 2];
            for time in times {
                let sum = |n| {
                    x[time] * w(first + n)
                        + other[time] * w(auxiliary + n)
                        + hidden * w(first + 4 + n)
                };
                let sums = [0, 1, 2, 3].map(|gate| sum(gate) + w(first + 11 + gate));
                [hidden, cell] = step(sums, [8, 9, 10].map(|n| w(first + n)), cell);
                hidden = hidden * w(first + 15) + w(first + 16);
                all[time] = hidden;
            }
            [floats(&[2, 1, 1], &all), single(hidden), single(cell)]
        });
    let outputs = [&forward[..1], &backward[..1], &forward[1..], &backward[1..]].concat();
    check_all(
        "BIDIRECTIONAL_SEQUENCE_LSTM",
        &(0..61).map(operand).collect::<Vec<_>>(),
        &outputs,
    );
}

#[test]
fn a_quantised_lstm_follows_its_real_numbers() {
    let w = |n: usize| ((n as f64).sin() * 64.0).round() / 64.0;
    let signed = |real: f64| {
        Value::new(
            "TENSOR_QUANT8_ASYMM_SIGNED",
            &[1, 1],
            &[(real * 64.0) as i8 + 5],
        )
        .scaled(1.0 / 64.0, 5)
    };
    let wide = |dims: &[u32], real: f64| {
        Value::new("TENSOR_QUANT16_SYMM", dims, &[(real * 2048.0) as i16]).scaled(1.0 / 2048.0, 0)
    };
    for projects in [false, true] {
        let operand = |n: usize| match n {
            0 | 18 => signed(w(n + 2)),
            16 | 17 if !projects => Value {
                bytes: Vec::new(),
                ..list(&[0])
            },
            1..=8 | 16 => Value::new("TENSOR_QUANT8_SYMM", &[1, 1], &[(w(n) * 64.0) as i8])
                .scaled(1.0 / 64.0, 0),
            9..=11 => wide(&[1], w(n)),
            12..=15 | 17 => list(&[(w(n) * 4096.0) as i32]),
            19 => wide(&[1, 1], 1.5),
            20..=23 => omitted(),
            30 => int(5),
            31 => float(1.0 / 64.0),
            _ => float(0.0),
        };
        let sums = [0, 1, 2, 3].map(|gate| w(2) * w(1 + gate) + w(20) * w(5 + gate) + w(12 + gate));
        let [hidden, cell] = step(sums, [9, 10, 11].map(w), 1.5);
        let hidden = if projects {
            hidden * w(16) + w(17)
        } else {
            hidden
        };

        let inputs = (0..32).map(operand).collect::<Vec<_>>();
        let outputs = [signed(0.0), wide(&[1, 1], 0.0), signed(0.0)];
        let mut run = Run::new(
            &Draft::of("QUANTIZED_LSTM", &inputs, 1, &outputs)
                .compile()
                .unwrap(),
        );
        assert_eq!(
            [
                run.input(0, &inputs[0]),
                run.output(0, 1),
                run.output(1, 2),
                run.output(2, 1)
            ],
            [0; 4]
        );
        assert_eq!(run.compute(), 0);
        let byte = run.buffers[1][0] as i8;
        let pair = [run.buffers[2][0], run.buffers[2][1]];
        assert!(
            (f64::from(byte - 5) - hidden * 64.0).abs() <= 1.0,
            "{byte} for {hidden}"
        );
        assert!(
            (f64::from(i16::from_ne_bytes(pair)) - cell * 2048.0).abs() <= 2.0,
            "{pair:?} for {cell}"
        );
        assert_eq!(run.buffers[3], run.buffers[1]);
    }
}
