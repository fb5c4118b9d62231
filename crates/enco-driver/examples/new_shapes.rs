//! Measures what new input shapes cost in time and memory.
//!
//! ```text
//! cargo run --release --example new_shapes -- minilm.onnx 1xN --lengths 1 256
//! cargo run --release --example new_shapes -- detector.onnx 1x3xNxN --lengths 32 736 --step 32 --count 500 --callers 8
//! ```

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Instant;
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use enco::{Input, Model, Shape, Tensor, TensorType};
use nncc_core::Buffer;

#[derive(Parser)]
struct Arguments {
    model: PathBuf,
    /// The shape of every input, with N for each length that varies
    shape: String,
    /// The least and the greatest of those lengths
    #[arg(long, num_args = 2, required = true)]
    lengths: Vec<usize>,
    /// The distance between lengths
    #[arg(long, default_value = "1")]
    step: NonZeroUsize,
    /// How many of the shuffled shapes to run [default: all]
    #[arg(long)]
    count: Option<usize>,
    /// How many threads share the shapes, each with a session of its own
    #[arg(long, default_value = "1")]
    callers: NonZeroUsize,
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let shapes = shuffled_shapes(&arguments)?;
    let model = Model::load(&arguments.model)?;
    ensure!(shapes.len() > 1, "expected at least two shapes");
    let [first, _] = serve(&model, &shapes[..1])?[0];
    println!("The first run, which packs the weights, takes {first:.1} ms.");

    // In parts, to show whether memory levels off.
    let mut costs = Vec::new();
    let file = fs::metadata(&arguments.model)?.len() as f64;
    for part in shapes[1..].chunks(shapes.len().div_ceil(5)) {
        thread::scope(|scope| {
            let shares = part.chunks(part.len().div_ceil(arguments.callers.get()));
            let callers: Vec<_> = shares
                .map(|share| scope.spawn(|| serve(&model, share)))
                .collect();
            callers.into_iter().try_for_each(|caller| {
                costs.extend(
                    caller
                        .join()
                        .expect("no caller panics")?
                        .iter()
                        .map(|[new, again]| new - again),
                );
                anyhow::Ok(())
            })
        })?;
        let count = costs.len() + 1;
        let peak = peak_bytes()?;
        println!(
            "After {count} shapes the peak memory is {:.0} MB, {:.2} times the file.",
            peak / 1e6,
            peak / file
        );
    }
    costs.sort_by(f64::total_cmp);
    let [median, most, all] = [50, 95, 100].map(|percent| costs[(costs.len() - 1) * percent / 100]);
    println!(
        "A new shape adds {median:.1} ms to its run (median), {most:.1} ms (95%), {all:.1} ms (most)."
    );
    Ok(())
}

fn shuffled_shapes(arguments: &Arguments) -> Result<Vec<Vec<usize>>> {
    let mut shapes = vec![Vec::new()];
    for axis in arguments.shape.split('x') {
        let lengths: Vec<_> = match axis {
            "N" => (arguments.lengths[0]..=arguments.lengths[1])
                .step_by(arguments.step.get())
                .collect(),
            fixed => vec![fixed.parse().context("expected a shape such as 1x3xNxN")?],
        };
        shapes = shapes
            .iter()
            .flat_map(|shape| {
                lengths
                    .iter()
                    .map(move |&length| [shape, &[length][..]].concat())
            })
            .collect();
    }
    shapes.sort_by_key(|shape| BuildHasherDefault::<DefaultHasher>::new().hash_one(shape));
    shapes.truncate(arguments.count.unwrap_or(usize::MAX));
    Ok(shapes)
}

/// The milliseconds of the first and the second run with each shape, on zeros.
fn serve(model: &Model, shapes: &[Vec<usize>]) -> Result<Vec<[f64; 2]>> {
    let mut session = model.session();
    let measure = |dims: &Vec<usize>| {
        let zeros = model.inputs().iter().map(|port| {
            let ty = TensorType::new(port.dtype, Shape::new(dims.clone())?);
            Tensor::new(ty.clone(), Buffer::zeroed(ty.bytes())?.into())
        });
        let zeros = zeros.collect::<Result<Vec<_>, _>>()?;
        let mut run = || {
            let start = Instant::now();
            session.run(&zeros.iter().map(Input::from).collect::<Vec<_>>())?;
            anyhow::Ok(start.elapsed().as_secs_f64() * 1e3)
        };
        Ok([run()?, run()?])
    };
    shapes.iter().map(measure).collect()
}

fn peak_bytes() -> Result<f64> {
    let status =
        fs::read_to_string("/proc/self/status").context("peak memory is measured on Linux")?;
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))
        .context("expected VmHWM")?;
    Ok(line.trim_end_matches("kB").trim().parse::<f64>()? * 1024.0)
}
