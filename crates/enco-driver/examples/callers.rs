//! Compares the throughput of several callers that share a model with that of one, on default
//! settings.
//!
//! `cargo run --release -p enco-driver --example callers -- MODEL [CALLERS]`

use std::thread;
use std::time::{Duration, Instant};

use enco::{Input, Model};
use nncc_core::Buffer;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const ROUND: Duration = Duration::from_millis(500);

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let model = Model::load(arguments.next().ok_or("expected a model's file")?)?;
    let callers = arguments.next().map_or(Ok(8), |callers| callers.parse())?;
    throughput(&model, 1)?;
    let mut ratios = Vec::new();
    for _ in 0..5 {
        let one = throughput(&model, 1)?;
        let many = throughput(&model, callers)?;
        println!("{one:.1} runs a second with 1 caller, {many:.1} with {callers}");
        ratios.push(many / one);
    }
    ratios.sort_by(f64::total_cmp);
    println!("median ratio {:.2}", ratios[ratios.len() / 2]);
    Ok(())
}

/// The runs a second of all callers together, on inputs of zeros.
fn throughput(model: &Model, callers: usize) -> Result<f64> {
    let zeros = model.inputs().iter().map(|port| {
        let shape = port.default_shape()?;
        Ok((
            Buffer::zeroed(shape.count() * port.dtype.size())?,
            shape,
            port.dtype,
        ))
    });
    let zeros = zeros.collect::<Result<Vec<_>>>()?;
    let inputs: Vec<_> = zeros
        .iter()
        .map(|(bytes, shape, dtype)| Input::from_bytes(*dtype, shape, bytes))
        .collect();
    let mut sessions: Vec<_> = (0..callers).map(|_| model.session()).collect();
    sessions
        .iter_mut()
        .try_for_each(|session| session.run(&inputs).map(drop))?;

    let start = Instant::now();
    let call = |session: &mut enco::Session| {
        let mut runs = 0;
        while start.elapsed() < ROUND {
            session.run(&inputs)?;
            runs += 1;
        }
        Ok(runs)
    };
    let runs = thread::scope(|scope| {
        let threads: Vec<_> = sessions
            .iter_mut()
            .map(|session| scope.spawn(|| call(session)))
            .collect();
        threads
            .into_iter()
            .map(|thread| thread.join().expect("no caller panics"))
            .sum::<Result<u32>>()
    })?;
    Ok(f64::from(runs) / start.elapsed().as_secs_f64())
}
