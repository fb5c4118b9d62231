//! Measures how the time to load an ONNX model, and to run it once, grows with its number of
//! operators.
//!
//! ```text
//! cargo run --release --example long_chains
//! ```

use std::time::Instant;

use enco::{Input, Model, Options, Result};

fn main() -> Result<()> {
    println!("operators  load (ms)  first run (ms)  both, per operator (µs)");
    for length in [10_000, 20_000, 50_000, 100_000] {
        let file = chain(length);
        let start = Instant::now();
        let model = Model::from_bytes(&file, &Options::default())?;
        let load = start.elapsed().as_secs_f64() * 1e3;
        model.session().run(&[Input::new(&[4, 4], &[0.5f32; 16])])?;
        let both = start.elapsed().as_secs_f64() * 1e3;
        println!(
            "{length:9}  {load:9.0}  {:14.0}  {:23.1}",
            both - load,
            both * 1e3 / length as f64
        );
    }
    Ok(())
}

/// An ONNX file in which each operator reads the one before it, and some a weight of their own.
fn chain(length: usize) -> Vec<u8> {
    let operators = [
        "MatMul",
        "Add",
        "Relu",
        "Transpose",
        "Mul",
        "Tanh",
        "Softmax",
    ];
    let mut graph = Vec::new();
    for (n, operator) in operators.into_iter().cycle().take(length).enumerate() {
        let mut node = [
            field(1, format!("x{n}")),
            field(2, format!("x{}", n + 1)),
            field(4, operator),
        ]
        .concat();
        if matches!(operator, "MatMul" | "Add" | "Mul") {
            let name = format!("w{n}");
            let values = 0.25f32.to_le_bytes().repeat(16);
            graph.extend(field(
                5,
                [
                    number(1, 4),
                    number(1, 4),
                    number(2, 1),
                    field(8, &name),
                    field(9, values),
                ]
                .concat(),
            ));
            node.extend(field(1, name));
        }
        graph.extend(field(1, node));
    }
    let matrix = field(
        2,
        field(
            1,
            [number(1, 1), field(2, field(1, number(1, 4)).repeat(2))].concat(),
        ),
    );
    graph.extend(field(11, [field(1, "x0"), matrix.clone()].concat()));
    graph.extend(field(12, [field(1, format!("x{length}")), matrix].concat()));
    [number(1, 8), field(7, graph), field(8, number(2, 17))].concat()
}

fn number(tag: u8, mut value: usize) -> Vec<u8> {
    let mut bytes = vec![tag << 3];
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    [bytes, vec![value as u8]].concat()
}

fn field(tag: u8, contents: impl AsRef<[u8]>) -> Vec<u8> {
    let mut bytes = number(tag, contents.as_ref().len());
    bytes[0] |= 2;
    [&bytes, contents.as_ref()].concat()
}
