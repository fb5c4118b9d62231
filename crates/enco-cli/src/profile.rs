//! The time of each step.

use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::Result;
use enco::{Input, Session};
use neurun_core::{Action, Location, Step, Work};
use serde_json::{Value, json};

use crate::bench::{milliseconds, repeat};

/// The steps of one run, in order.
pub(crate) struct Profile(Vec<Row>);

struct Row {
    name: String,
    kernel: String,
    work: Option<Work>,
    /// Of the buffers that it mentions.
    bytes: usize,
    /// The median.
    time: Duration,
}

impl Profile {
    pub(crate) fn measure(session: &mut Session, inputs: &[Input<'_>], period: Duration) -> Result<Self> {
        let mut rows = Vec::new();
        session.run_observed(inputs, |step| rows.push(Row::of(step)))?;
        let mut runs = repeat(period, || {
            let mut starts = Vec::with_capacity(rows.len() + 1);
            session.run_observed(inputs, |_| starts.push(Instant::now()))?;
            starts.push(Instant::now());
            Ok(starts)
        })?;
        // State may send a run down another branch.
        runs.retain(|starts| starts.len() == rows.len() + 1);
        for (n, row) in rows.iter_mut().enumerate() {
            let mut times: Vec<_> = runs.iter().map(|starts| starts[n + 1] - starts[n]).collect();
            times.sort_unstable();
            row.time = times.get(times.len() / 2).copied().unwrap_or_default();
        }
        Ok(Self(rows))
    }

    pub(crate) fn print(&self, out: &mut dyn Write) -> Result<()> {
        let total: Duration = self.0.iter().map(|row| row.time).sum();
        writeln!(out, "{:<20} {:>10} {:>6} {:>16}  node", "kernel", "µs", "share", "speed")?;
        for Row { name, kernel, work, bytes, time } in &self.0 {
            let (amount, unit) = match work {
                Some(Work { macs, integer: true }) => (*macs as f64, "GMAC/s"),
                Some(Work { macs, integer: false }) => (2.0 * *macs as f64, "GFLOP/s"),
                None => (*bytes as f64, "GB/s"),
            };
            let (micros, share) = (1e3 * milliseconds(*time), 100.0 * time.div_duration_f64(total));
            writeln!(
                out,
                "{kernel:<20} {micros:>10.2} {share:>5.1}% {:>8.1} {unit:<7}  {name:?}",
                amount / micros / 1e3
            )?;
        }
        Ok(())
    }

    pub(crate) fn json(&self) -> Value {
        let step = |row: &Row| {
            let macs = row.work.map(|work| work.macs);
            json!({"name": row.name, "kernel": row.kernel, "ms": milliseconds(row.time), "macs": macs, "bytes": row.bytes})
        };
        self.0.iter().map(step).collect()
    }
}

impl Row {
    fn of(step: &Step) -> Self {
        let bytes = step.buffers().map(|location| match location {
            Location::Arena(range) | Location::State(range) => range.len(),
            Location::Constant(bytes) => bytes.len(),
            Location::Input(_) | Location::Output(_) => 0,
        });
        let work = if let Action::Kernel(kernel) = &step.action { kernel.work() } else { None };
        Self {
            name: step.name.clone(),
            kernel: step.action.name(),
            work,
            bytes: bytes.sum(),
            time: Duration::ZERO,
        }
    }
}
