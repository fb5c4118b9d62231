//! Subgraphs, functions and recurrent layers.

use nncc_core::Tensor;

use crate::net::*;
use crate::proto::Attribute;

fn branches(then: &str, otherwise: &str) -> [Attribute; 2] {
    let body = |node| Net::body("").node(node, []).outputs("r");
    [
        graph("then_branch", body(then)),
        graph("else_branch", body(otherwise)),
    ]
}

#[test]
fn a_branch_in_a_loop_sees_the_values_around_both() {
    let body = Net::body("i go last")
        .node("early = Less i two", [])
        .node(
            "next = If early",
            branches("r = Add last x", "r = Mul last z"),
        )
        .outputs("go next next");
    let net = Net::new(16)
        .input("x", scalar(3f32))
        .input("z", scalar(10f32))
        .input("n", scalar(3i64));
    let net = net
        .constant("two", scalar(2i64))
        .node("y all = Loop n _ x", [graph("body", body)]);
    net.check(&[scalar(90f32), floats(&[3], &[6.0, 9.0, 90.0])]);
}

#[test]
fn a_branch_that_is_not_taken_need_not_suit_the_shapes() {
    let net = Net::new(16)
        .declared("x", &[3], counting(&[3]))
        .constant("pair", counting(&[2]))
        .input("n", scalar(1i64));
    let net = net
        .node("holds = Equal n n", [])
        .node("y = If holds", branches("r = Neg x", "r = Add x pair"));
    net.check(&[floats(&[3], &[0.0, -1.0, -2.0])]);
}

#[test]
fn a_scan_follows_its_axes_and_directions() {
    let body = Net::body("sum column")
        .node("next = Add sum column", [])
        .outputs("next next");
    let settings = [
        ("scan_input_axes", 1),
        ("scan_input_directions", 1),
        ("scan_output_axes", -1),
    ];
    let attributes = settings
        .map(|(name, n)| ints(name, &[n]))
        .into_iter()
        .chain([int("num_scan_inputs", 1), graph("body", body)]);
    let net = Net::new(16)
        .input("zero", floats(&[2], &[0.0; 2]))
        .input("x", counting(&[2, 3]));
    let expected = [
        floats(&[2], &[3.0, 12.0]),
        floats(&[2, 3], &[2.0, 3.0, 3.0, 5.0, 9.0, 12.0]),
    ];
    net.node("y sums = Scan zero x", attributes)
        .check(&expected);
}

#[test]
fn a_function_takes_attributes_from_its_call_or_its_defaults() {
    let slope = Attribute {
        reference: "slope".into(),
        ..float("alpha", 0.0)
    };
    let body = Net::body("x bias")
        .node("y = LeakyRelu x", [slope])
        .outputs("y");
    let net = Net::new(16)
        .function("Leak", body, vec![float("slope", 0.5)])
        .input("x", scalar(-8f32));
    net.node("y = local.Leak x", [])
        .node("z = local.Leak y", [float("slope", 0.25)])
        .check(&[scalar(-1f32)]);
}

#[test]
fn nodes_need_not_be_sorted_however_long_their_chain() {
    let net = Net::new(13).input("t0", scalar(1f32)).outputs("t20001");
    let net = (0..20001).rev().fold(net, |net, n| {
        net.node(&format!("t{} = Identity t{n}", n + 1), [])
    });
    net.check(&[scalar(1f32)]);
}

const STEPS: usize = 4;
const UNITS: usize = 2;

/// One step of a layer with one feature, from the definition. `sums(h)` has the input's and the
/// state's part of each row.
type Cell = fn(&dyn Fn(&[f64]) -> Vec<[f64; 2]>, &mut [f64], &mut [f64]);

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

/// Runs a layer both ways over two sequences, of which the second is shorter.
fn check_layer(operator: &str, gates: usize, attribute: Option<Attribute>, cell: Cell) {
    let rows = gates * UNITS;
    let tensors = [
        noise(&[STEPS, 2, 1], 0),
        noise(&[2, rows, 1], 1),
        noise(&[2, rows, UNITS], 2),
        noise(&[2, 2 * rows], 3),
    ];
    let [x, w, r, b] = tensors.each_ref().map(Tensor::numbers);
    let lengths = [STEPS, 2];
    let mut all = vec![0.0; STEPS * 4 * UNITS];
    let mut last = Vec::new();
    for (direction, member) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
        let mut h = [0.0; UNITS];
        let mut c = [0.0; UNITS];
        for t in (0..lengths[member]).map(|t| {
            if direction == 0 {
                t
            } else {
                lengths[member] - 1 - t
            }
        }) {
            let row = |h: &[f64], n: usize| {
                let weights = &r[(direction * rows + n) * UNITS..];
                let biases = &b[direction * 2 * rows + n..];
                let recurrent: f64 = h.iter().zip(weights).map(|(h, r)| h * r).sum();
                [
                    x[t * 2 + member] * w[direction * rows + n] + biases[0],
                    recurrent + biases[rows],
                ]
            };
            cell(&|h| (0..rows).map(|n| row(h, n)).collect(), &mut h, &mut c);
            all[((t * 2 + direction) * 2 + member) * UNITS..][..UNITS]
                .copy_from_slice(&h.map(|h| h as f32));
        }
        last.extend(h.map(|h| h as f32));
    }
    let [x, w, r, b] = tensors;
    let net = Net::new(14)
        .input("x", x)
        .constant("w", w)
        .constant("r", r)
        .constant("b", b);
    let attributes = attribute
        .into_iter()
        .chain([text("direction", "bidirectional")]);
    let net = net
        .input("n", tensor(&[2], &lengths.map(|n| n as i32)))
        .node(&format!("y h = {operator} x w r b n"), attributes);
    net.check(&[
        floats(&[STEPS, 2, 2, UNITS], &all),
        floats(&[2, 2, UNITS], &last),
    ]);
}

#[test]
fn lstm() {
    check_layer("LSTM", 4, None, |sums, h, c| {
        let sums: Vec<_> = sums(h).iter().map(|[x, h]| x + h).collect();
        for n in 0..UNITS {
            c[n] =
                sigmoid(sums[2 * UNITS + n]) * c[n] + sigmoid(sums[n]) * sums[3 * UNITS + n].tanh();
            h[n] = sigmoid(sums[UNITS + n]) * c[n].tanh();
        }
    });
}

#[test]
fn gru_that_resets_the_projected_state() {
    check_layer(
        "GRU",
        3,
        Some(int("linear_before_reset", 1)),
        |sums, h, _| {
            let sums = sums(h);
            for n in 0..UNITS {
                let [update, reset] =
                    [n, UNITS + n].map(|row| sigmoid(sums[row][0] + sums[row][1]));
                h[n] = (1.0 - update)
                    * (sums[2 * UNITS + n][0] + reset * sums[2 * UNITS + n][1]).tanh()
                    + update * h[n];
            }
        },
    );
}

#[test]
fn gru_that_resets_the_state_itself() {
    check_layer("GRU", 3, None, |sums, h, _| {
        let gates: Vec<_> = sums(h).iter().map(|[x, h]| sigmoid(x + h)).collect();
        let new = sums(&[0, 1].map(|n| h[n] * gates[UNITS + n]));
        for n in 0..UNITS {
            h[n] =
                (1.0 - gates[n]) * new[2 * UNITS + n].iter().sum::<f64>().tanh() + gates[n] * h[n];
        }
    });
}

#[test]
fn rnn_with_a_clip() {
    check_layer("RNN", 1, Some(float("clip", 0.5)), |sums, h, _| {
        sums(h)
            .iter()
            .zip(h)
            .for_each(|([x, r], h)| *h = (x + r).clamp(-0.5, 0.5).tanh());
    });
}

#[test]
fn an_empty_sequence_ends_in_zeros() {
    let one = || floats(&[1, 1, 1], &[1.0]);
    let net = Net::new(14)
        .input("x", one())
        .constant("w", one())
        .input("n", tensor(&[1], &[0i32]));
    net.node("_ h = RNN x w w _ n x", [])
        .check(&[floats(&[1, 1, 1], &[0.0])]);
}
