//! Has eight threads share a model for many runs. It fails if any result differs from that of a
//! lone session, or if the process grows. It reads its size from `/proc`, so it needs Linux.
//!
//! `cargo run --release -p enco-driver --example soak -- MODEL [RUNS]`

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use enco::{Input, Model, Output, Port, Session, Tensor};

const THREADS: usize = 8;
const ROUNDS: usize = 10;
const SAMPLES: usize = 7;
/// What may still be added after the first round. A leak of the allocator's least block in each run
/// is more.
const SLACK_KIB: usize = 1024;

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let model = Model::load(arguments.next().context("expected a model's file")?)?;
    let runs: usize = arguments.next().map_or(Ok(100_000), |runs| runs.parse())?;
    let sample = |seed| {
        model
            .inputs()
            .iter()
            .map(|port| wave(port, seed))
            .collect::<Result<Vec<_>>>()
    };
    let samples = (1..=SAMPLES).map(sample).collect::<Result<Vec<_>>>()?;
    let answers = samples
        .iter()
        .map(|inputs| answer(&mut model.session(), inputs))
        .collect::<Result<Vec<_>>>()?;

    let mut sessions: Vec<_> = (0..THREADS).map(|_| model.session()).collect();
    let start = Instant::now();
    let mut sizes = Vec::new();
    for round in 1..=ROUNDS {
        let next = AtomicUsize::new(runs * (round - 1) / ROUNDS);
        let end = runs * round / ROUNDS;
        let work = |session: &mut Session| {
            let numbers = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            numbers.take_while(|&n| n < end).try_for_each(|n| {
                ensure!(
                    answer(session, &samples[n % SAMPLES])? == answers[n % SAMPLES],
                    "run {n} differs"
                );
                Ok(())
            })
        };
        thread::scope(|scope| {
            let threads: Vec<_> = sessions
                .iter_mut()
                .map(|session| scope.spawn(|| work(session)))
                .collect();
            threads
                .into_iter()
                .try_for_each(|thread| thread.join().expect("no run panics"))
        })?;
        let size = *sizes.push_mut(resident_kib()?);
        println!(
            "{end:>7} identical runs after {:>5.1} s, {size} KiB resident",
            start.elapsed().as_secs_f64()
        );
    }
    let growth = sizes[ROUNDS - 1].saturating_sub(sizes[0]);
    ensure!(growth <= SLACK_KIB, "the process has grown by {growth} KiB");
    Ok(())
}

/// Real numbers that differ from seed to seed, or zeros for plain integers, which may be indices.
fn wave(port: &Port, seed: usize) -> Result<Tensor> {
    let [least, most] = port
        .range()
        .unwrap_or([0.0, f64::from(port.dtype.is_float())]);
    let shape = port.default_shape()?;
    let value = |n| least + (most - least) * (n as f64 / seed as f64).sin().abs();
    let values: Vec<_> = (1..=shape.count()).map(value).collect();
    Ok(port.encode(shape, &values)?)
}

fn answer(session: &mut Session, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    session.reset();
    let outputs = session.run(&inputs.iter().map(Input::from).collect::<Vec<_>>())?;
    Ok(outputs
        .iter()
        .map(Output::to_tensor)
        .collect::<Result<_, _>>()?)
}

fn resident_kib() -> Result<usize> {
    let status = fs::read_to_string("/proc/self/status")?;
    let size = status
        .lines()
        .find_map(|line| line.strip_prefix("VmRSS:")?.strip_suffix("kB"));
    Ok(size
        .context("the kernel gives no resident size")?
        .trim()
        .parse()?)
}
