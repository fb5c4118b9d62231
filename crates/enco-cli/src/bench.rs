//! `enco bench`

use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use cpu_time::ProcessTime;
use enco::{Input, Session};
use serde_json::{Value, json};

use crate::inputs::InputFiles;
use crate::load::Load;
use crate::profile::Profile;
use crate::timing::{milliseconds, parse_seconds, repeat};
use crate::{samples, save};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  enco bench model.tflite --threads 1
  enco bench model.onnx --shape 0=1x3x224x224 --profile

Without -i, the inputs are noise.")]
pub(crate) struct Bench {
    #[command(flatten)]
    load: Load,
    /// How long to measure
    #[arg(long, value_name = "S", default_value = "2", value_parser = parse_seconds)]
    seconds: Duration,
    /// Runs each picture, sound, .npy or .npz file in this folder, and times binding to its
    /// shapes apart from running
    #[arg(long, value_name = "DIR", conflicts_with_all = ["inputs", "seconds", "profile", "trace"])]
    samples: Option<PathBuf>,
    /// Also lists each kernel and each step with its time
    #[arg(long)]
    profile: bool,
    /// Writes the steps as a trace for Chrome or Perfetto
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Prints one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    inputs: InputFiles,
}

/// The runs that warm up take this many times less than those that are timed.
const WARM_UP_DIVISOR: u32 = 10;

/// Of whole runs, in milliseconds.
struct Times {
    first: f64,
    least: f64,
    median: f64,
    p90: f64,
    /// The mean of what all threads spend together.
    cpu: f64,
    runs: usize,
}

impl Bench {
    pub(crate) fn execute(self, out: &mut dyn Write) -> Result<()> {
        let start = Instant::now();
        let model = self.load.load()?;
        let load_ms = milliseconds(start.elapsed());
        if let Some(folder) = &self.samples {
            let times = samples::measure(folder, &self.inputs, &self.load, &model)?;
            return samples::print(&times, self.json, out);
        }
        let tensors = self.inputs.read_or_make_up(&self.load, &model)?;
        let inputs = tensors.borrow();
        let mut session = model.session();
        let Times {
            first,
            least,
            median,
            p90,
            cpu,
            runs,
        } = self.time(&mut session, &inputs)?;

        let gpu = self
            .load
            .place
            .adapter()?
            .map(|adapter| adapter.info().to_string());
        if gpu.is_some() {
            // This run tells if the GPU had nothing to do.
            self.load
                .blame(self.load.place.run(&mut session, &inputs))?;
        }
        let needs_profile = self.profile || self.trace.is_some();
        let profile = needs_profile
            .then(|| Profile::measure(&mut session, &inputs, self.seconds))
            .transpose()?;
        if let (Some(path), Some(profile)) = (&self.trace, &profile) {
            let sources = self.inputs.sources(&self.load, &model);
            save::file(path, &profile.trace().to_string(), &sources, is_trace)?;
        }
        let profile = profile.filter(|_| self.profile);

        let threads = model.threads();
        let isa = model.isa().name();
        if self.json {
            let mut report = json!({
                "median_ms": median,
                "min_ms": least,
                "p90_ms": p90,
                "cpu_ms": cpu,
                "runs": runs,
                "load_ms": load_ms,
                "first_run_ms": first,
                "threads": threads,
                "isa": isa,
                "gpu": gpu,
            });
            if let Some(profile) = profile {
                profile.describe(&mut report);
            }
            return Ok(writeln!(out, "{report}")?);
        }
        if let Some(profile) = profile {
            profile.print(out)?;
        }
        writeln!(
            out,
            "median {median:.4} ms, least {least:.4} ms, 90th percentile {p90:.4} ms; {cpu:.4} ms of CPU time"
        )?;
        writeln!(
            out,
            "{runs} runs on {threads} thread(s) with {isa}; load {load_ms:.1} ms, first run {first:.1} ms"
        )?;
        if let Some(gpu) = gpu {
            writeln!(out, "the GPU is {gpu}")?;
        }
        Ok(())
    }

    fn time(&self, session: &mut Session, inputs: &[Input<'_>]) -> Result<Times> {
        let mut run = || {
            let start = Instant::now();
            self.load.blame(session.run(inputs))?;
            Ok(start.elapsed())
        };
        let first = milliseconds(run()?);
        repeat(self.seconds / WARM_UP_DIVISOR, &mut run)?;

        let cpu_clock = ProcessTime::try_now()?;
        let mut times = repeat(self.seconds, &mut run)?;
        let cpu_time = cpu_clock.try_elapsed()?;
        times.sort_unstable();
        let runs = times.len();
        let percentile = |percent: usize| milliseconds(times[runs * percent / 100]);
        Ok(Times {
            first,
            least: percentile(0),
            median: percentile(50),
            p90: percentile(90),
            cpu: milliseconds(cpu_time) / runs as f64,
            runs,
        })
    }
}

fn is_trace(file: &[u8]) -> bool {
    serde_json::from_slice::<Value>(file).is_ok_and(|old| old["otherData"]["generator"] == "enco")
}
