//! `enco bench --samples`: what inputs of new shapes cost beyond running.

use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use enco::Model;
use serde_json::json;

use crate::inputs::InputFiles;
use crate::load::Load;
use crate::timing::{median, milliseconds};

/// The runs of each sample after its first.
const REPEATS: usize = 3;

/// The times of one sample.
pub(crate) struct SampleTime {
    name: String,
    first: Duration,
    /// The median of the runs that follow, which find the model bound.
    running: Duration,
}

impl SampleTime {
    fn binding(&self) -> Duration {
        self.first.saturating_sub(self.running)
    }
}

/// Runs the samples in one session, in the order of their names.
pub(crate) fn measure(
    folder: &Path,
    files: &InputFiles,
    load: &Load,
    model: &Model,
) -> Result<Vec<SampleTime>> {
    let mut session = model.session();
    let mut times = Vec::new();
    for path in crate::inputs::samples(folder)? {
        let tensors = files.reader(load, model).read_one(&path)?;
        let inputs = tensors.borrow();
        let mut run = || {
            let start = Instant::now();
            load.blame(session.run(&inputs))
                .with_context(|| path.display().to_string())?;
            anyhow::Ok(start.elapsed())
        };
        let first = run()?;
        let repeats = (0..REPEATS).map(|_| run()).collect::<Result<Vec<_>>>()?;
        let name = path
            .strip_prefix(folder)
            .unwrap_or(&path)
            .display()
            .to_string();
        times.push(SampleTime {
            name,
            first,
            running: median(repeats.into_iter()).unwrap_or_default(),
        });
    }
    Ok(times)
}

pub(crate) fn print(times: &[SampleTime], as_json: bool, out: &mut dyn Write) -> Result<()> {
    if as_json {
        let describe = |time: &SampleTime| {
            json!({
                "name": time.name,
                "first_run_ms": milliseconds(time.first),
                "running_ms": milliseconds(time.running),
                "binding_ms": milliseconds(time.binding()),
            })
        };
        let samples: Vec<_> = times.iter().map(describe).collect();
        return Ok(writeln!(out, "{}", json!({ "samples": samples }))?);
    }
    writeln!(out, "{:>12} {:>12}  sample", "running ms", "binding ms")?;
    for time in times {
        let [running, binding] = [time.running, time.binding()].map(milliseconds);
        writeln!(out, "{running:>12.3} {binding:>12.3}  {:?}", time.name)?;
    }
    // The first sample also packs the weights.
    if let Some(binding) = median(times.iter().skip(1).map(SampleTime::binding)) {
        writeln!(
            out,
            "after the first sample, binding takes {:.3} ms at the median",
            milliseconds(binding)
        )?;
    }
    Ok(())
}
