//! The inside of a step that runs on a device, with its kernels timed by the device's own clock.

use std::io::Write;
use std::time::Duration;

use anyhow::{Result, anyhow};
use neurun_core::{Offload, Part, PartKind};
use serde_json::{Value, json};

use crate::timing::{FLOPS_PER_MAC, giga_rate, median, microseconds, milliseconds, repeat};

/// Each part, with its median time if it is a kernel and the device has a clock.
pub(crate) struct DeviceTime(Vec<(Part, Option<Duration>)>);

impl DeviceTime {
    pub(crate) fn measure(run: &dyn Offload, period: Duration) -> Result<Self> {
        let rounds = repeat(period, || {
            run.time_kernels().map_err(|cause| anyhow!(cause))
        })?;
        // A round has a time for each kernel, and none for the transfers among them.
        let mut medians = (0..).map(|n| median(rounds.iter().flatten().map(|times| times[n])));
        let timed = |part: &Part| match part.kind {
            PartKind::Kernel(_) => (part.clone(), medians.next().flatten()),
            PartKind::Upload | PartKind::Download => (part.clone(), None),
        };
        Ok(Self(run.parts().iter().map(timed).collect()))
    }

    fn total(&self) -> Option<Duration> {
        self.0
            .iter()
            .filter_map(|(_, time)| *time)
            .reduce(|sum, time| sum + time)
    }

    /// Rows for a profile's table, under that of the step, which took `step` of the `whole` run.
    pub(crate) fn print(&self, step: Duration, whole: Duration, out: &mut dyn Write) -> Result<()> {
        let columns = |time: Duration| {
            format!(
                "{:>10.2} {:>5.1}%",
                microseconds(time),
                100.0 * time.div_duration_f64(whole)
            )
        };
        let rate = |amount: f64, time: &Duration| format!("{:.1}", giga_rate(amount, *time));
        for (
            Part {
                name,
                kind,
                bytes,
                work,
            },
            time,
        ) in &self.0
        {
            let (amount, unit) = match (time, work) {
                (None, _) => (bytes.to_string(), "bytes"),
                (Some(time), Some(work)) => {
                    (rate(FLOPS_PER_MAC * work.macs as f64, time), "GFLOP/s")
                }
                (Some(time), None) => (rate(*bytes as f64, time), "GB/s"),
            };
            let time = time.map(columns).unwrap_or_default();
            writeln!(
                out,
                "  {:<16} {time:>17} {amount:>8} {unit:<15}  {name:?}",
                kind.name()
            )?;
        }
        if let Some(total) = self.total() {
            writeln!(out, "  {:<16} {}", "all kernels", columns(total))?;
            let rest = columns(step.saturating_sub(total));
            writeln!(
                out,
                "  {:<16} {rest}{:27}transfers and submission",
                "the rest", ""
            )?;
        }
        Ok(())
    }

    pub(crate) fn describe(&self) -> Value {
        let parts = self.0.iter().map(
            |(
                Part {
                    name,
                    kind,
                    bytes,
                    work,
                },
                time,
            )| {
                json!({
                    "name": name,
                    "kernel": kind.name(),
                    "ms": time.map(milliseconds),
                    "macs": work.map(|work| work.macs),
                    "bytes": bytes,
                })
            },
        );
        json!({"ms": self.total().map(milliseconds), "parts": parts.collect::<Value>()})
    }
}
