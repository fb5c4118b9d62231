//! `enco bench`

use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use cpu_time::ProcessTime;
use serde_json::{Value, json};

use crate::inputs::InputFiles;
use crate::load::Load;
use crate::profile::Profile;
use crate::save;
use crate::timing::{milliseconds, parse_seconds, repeat};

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
    /// Also lists each step with its time and speed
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

impl Bench {
    pub(crate) fn execute(self, out: &mut dyn Write) -> Result<()> {
        let start = Instant::now();
        let model = self.load.load()?;
        let load_ms = milliseconds(start.elapsed());
        let inputs = self.inputs.read_or_make_up(&self.load, &model)?;
        let (mut session, inputs) = (model.session(), inputs.borrow());
        let mut run = || {
            let start = Instant::now();
            self.load.blame(session.run(&inputs)).map(|_| start.elapsed())
        };
        let first_ms = milliseconds(run()?);
        repeat(self.seconds / 10, &mut run)?;
        let clock = ProcessTime::try_now()?;
        let mut times = repeat(self.seconds, &mut run)?;
        let cpu_ms = milliseconds(clock.try_elapsed()?) / times.len() as f64;
        times.sort_unstable();
        let [min_ms, median_ms, p90_ms] =
            [0, 50, 90].map(|percent| milliseconds(times[times.len() * percent / 100]));
        let gpu = self.load.place.adapter()?.map(|adapter| adapter.info().to_string());
        if gpu.is_some() {
            self.load.blame(self.load.place.run(&mut session, &inputs))?;
        }
        let profiled = self.profile || self.trace.is_some();
        let profile = profiled.then(|| Profile::measure(&mut session, &inputs, self.seconds)).transpose()?;
        if let Some((path, profile)) = self.trace.as_ref().zip(profile.as_ref()) {
            save::file(
                path,
                &profile.trace().to_string(),
                &self.inputs.sources(&self.load, &model),
                is_trace,
            )?;
        }
        let profile = profile.filter(|_| self.profile);

        let (runs, threads, isa) = (times.len(), model.threads(), model.isa().name());
        if self.json {
            let mut report = json!({
                "median_ms": median_ms, "min_ms": min_ms, "p90_ms": p90_ms, "cpu_ms": cpu_ms, "runs": runs,
                "load_ms": load_ms, "first_run_ms": first_ms, "threads": threads, "isa": isa, "gpu": gpu,
            });
            if let Some(profile) = profile {
                profile.describe(&mut report);
            }
            return Ok(writeln!(out, "{report}")?);
        }
        profile.map_or(Ok(()), |profile| profile.print(out))?;
        writeln!(
            out,
            "median {median_ms:.4} ms, least {min_ms:.4} ms, 90th percentile {p90_ms:.4} ms; {cpu_ms:.4} ms of CPU time"
        )?;
        writeln!(
            out,
            "{runs} runs on {threads} thread(s) with {isa}; load {load_ms:.1} ms, first run {first_ms:.1} ms"
        )?;
        gpu.iter().try_for_each(|gpu| writeln!(out, "the GPU is {gpu}"))?;
        Ok(())
    }
}

fn is_trace(file: &[u8]) -> bool {
    serde_json::from_slice::<Value>(file).is_ok_and(|old| old["otherData"]["generator"] == "enco")
}
