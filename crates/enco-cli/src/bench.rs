//! `enco bench`

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use cpu_time::ProcessTime;
use serde_json::{Value, json};

use crate::inputs::{InputFiles, Inputs};
use crate::load::Load;
use crate::profile::Profile;

/// The fewest runs that are timed, and that warm up before them.
const MIN_RUNS: usize = 3;

#[derive(clap::Args)]
pub(crate) struct Bench {
    #[command(flatten)]
    load: Load,
    #[command(flatten)]
    inputs: InputFiles,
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
}

impl Bench {
    pub(crate) fn execute(self, out: &mut dyn Write) -> Result<()> {
        let start = Instant::now();
        let model = self.load.load()?;
        let load_ms = milliseconds(start.elapsed());
        let inputs = match self.inputs.is_empty() {
            true => Inputs::made_up(&model, self.load.shapes(&model)?)?,
            false => self.inputs.read(&self.load, &model)?,
        };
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
        let profiled = self.profile || self.trace.is_some();
        let profile = profiled.then(|| Profile::measure(&mut session, &inputs, self.seconds)).transpose()?;
        if let Some((path, profile)) = self.trace.as_ref().zip(profile.as_ref()) {
            save_trace(path, profile).with_context(|| path.display().to_string())?;
        }
        let profile = profile.filter(|_| self.profile);

        let (runs, threads, isa) = (times.len(), model.threads(), model.isa().name());
        if self.json {
            let mut report = json!({
                "median_ms": median_ms, "min_ms": min_ms, "p90_ms": p90_ms, "cpu_ms": cpu_ms, "runs": runs,
                "load_ms": load_ms, "first_run_ms": first_ms, "threads": threads, "isa": isa,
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
        Ok(())
    }
}

fn save_trace(path: &Path, profile: &Profile) -> Result<()> {
    if let Ok(old) = fs::read(path) {
        let ours =
            serde_json::from_slice::<Value>(&old).is_ok_and(|old| old["otherData"]["generator"] == "enco");
        ensure!(ours || old.is_empty(), "the file exists and is no trace of enco's; choose another name");
    }
    Ok(fs::write(path, profile.trace().to_string())?)
}

/// The results of calling `run` for about this long.
pub(crate) fn repeat<T>(period: Duration, mut run: impl FnMut() -> Result<T>) -> Result<Vec<T>> {
    let (start, mut results) = (Instant::now(), Vec::new());
    while results.len() < MIN_RUNS || start.elapsed() < period {
        results.push(run()?);
    }
    Ok(results)
}

pub(crate) fn milliseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}

fn parse_seconds(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}
