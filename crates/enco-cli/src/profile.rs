//! The time of each step.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use enco::{Input, Session};
use neurun_core::{Action, Step, Work};
use neurun_cpu::{Isa, Peak};
use serde_json::{Value, json};

use crate::device_time::DeviceTime;
use crate::timing::{FLOPS_PER_MAC, GIGA, giga_rate, median, microseconds, milliseconds, repeat};

/// The steps of one run, in order.
pub(crate) struct Profile {
    rows: Vec<Row>,
    /// Of all the threads together.
    peak: Peak,
}

pub(crate) struct StepTime<'a> {
    /// The names of the nodes that it computes, joined by ` + `.
    pub(crate) name: &'a str,
    pub(crate) kernel: &'a str,
    pub(crate) time: Duration,
}

struct Row {
    name: String,
    kernel: String,
    operator: String,
    work: Option<Work>,
    /// Of the buffers that it mentions.
    bytes: usize,
    /// The median.
    time: Duration,
    /// For a step that runs on a device.
    device: Option<DeviceTime>,
}

impl Profile {
    /// Lists the steps in one run, and then reads the clock between them in many.
    pub(crate) fn measure(
        session: &mut Session,
        inputs: &[Input<'_>],
        period: Duration,
    ) -> Result<Self> {
        let mut steps = Vec::new();
        session.run_observed(inputs, |step| steps.push(step.clone()))?;
        let share = period / steps.len().max(1) as u32;
        let mut rows = steps
            .iter()
            .map(|step| Row::of(step, share))
            .collect::<Result<Vec<_>>>()?;
        let mut runs = repeat(period, || {
            let mut starts = Vec::with_capacity(rows.len() + 1);
            session.run_observed(inputs, |_| starts.push(Instant::now()))?;
            starts.push(Instant::now());
            Ok(starts)
        })?;
        // State may send a run down another branch.
        runs.retain(|starts| starts.len() == rows.len() + 1);
        for (n, row) in rows.iter_mut().enumerate() {
            row.time =
                median(runs.iter().map(|starts| starts[n + 1] - starts[n])).unwrap_or_default();
        }
        let threads = session.model().threads() as f64;
        let isa = Isa::detect(session.model().isa()).context("the instruction set is gone")?;
        let Peak {
            float_macs,
            integer_macs,
            bytes,
        } = Peak::measure(isa);
        Ok(Self {
            rows,
            peak: Peak {
                float_macs: threads * float_macs,
                integer_macs: threads * integer_macs,
                bytes: threads * bytes,
            },
        })
    }

    /// The time that a step would take at the peak.
    fn ideal_seconds(&self, row: &Row) -> f64 {
        match row.work {
            // The peak is the processor's, which has no part in this.
            _ if row.device.is_some() => 0.0,
            Some(Work {
                macs,
                integer: true,
            }) => macs as f64 / self.peak.integer_macs,
            Some(Work {
                macs,
                integer: false,
            }) => macs as f64 / self.peak.float_macs,
            None => row.bytes as f64 / self.peak.bytes,
        }
    }

    /// The share of the run that its multiply-accumulates would take at the peak.
    fn share_of_peak(&self) -> f64 {
        let ideal: f64 = self
            .rows
            .iter()
            .filter(|row| row.work.is_some())
            .fold(0.0, |total, row| total + self.ideal_seconds(row));
        ideal / self.total().as_secs_f64()
    }

    pub(crate) fn steps(&self) -> Vec<StepTime<'_>> {
        self.rows
            .iter()
            .map(|row| StepTime {
                name: &row.name,
                kernel: &row.kernel,
                time: row.time,
            })
            .collect()
    }

    fn total(&self) -> Duration {
        self.rows.iter().map(|row| row.time).sum()
    }

    /// The time and the number of steps for each `key`, the slowest first.
    fn print_totals(
        &self,
        heading: &str,
        key: fn(&Row) -> &str,
        out: &mut dyn Write,
    ) -> Result<()> {
        let mut totals: BTreeMap<&str, (Duration, usize)> = BTreeMap::new();
        for row in &self.rows {
            let (time, steps) = totals.entry(key(row)).or_default();
            *time += row.time;
            *steps += 1;
        }
        let mut totals = Vec::from_iter(totals);
        totals.sort_by_key(|&(_, (time, _))| Reverse(time));
        writeln!(
            out,
            "{:>6} {:>10} {:>6}  {heading}",
            "of run", "µs", "steps"
        )?;
        for (key, (time, steps)) in totals {
            let share = 100.0 * time.div_duration_f64(self.total());
            writeln!(
                out,
                "{share:>5.1}% {:>10.2} {steps:>6}  {key}",
                microseconds(time)
            )?;
        }
        Ok(writeln!(out)?)
    }

    pub(crate) fn print(&self, out: &mut dyn Write) -> Result<()> {
        self.print_totals("by kernel", |row| &row.kernel, out)?;
        self.print_totals("by operator", |row| &row.operator, out)?;
        let total = self.total();
        writeln!(
            out,
            "{:<18} {:>10} {:>6} {:>16} {:>7}  node",
            "kernel", "µs", "of run", "speed", "of peak"
        )?;
        for row @ Row {
            name,
            kernel,
            work,
            bytes,
            time,
            device,
            ..
        } in &self.rows
        {
            let (amount, unit) = match work {
                Some(Work {
                    macs,
                    integer: true,
                }) => (*macs as f64, "GMAC/s"),
                Some(Work {
                    macs,
                    integer: false,
                }) => (FLOPS_PER_MAC * *macs as f64, "GFLOP/s"),
                None => (*bytes as f64, "GB/s"),
            };
            let micros = microseconds(*time);
            let share = 100.0 * time.div_duration_f64(total);
            let speed = giga_rate(amount, *time);
            let of_peak = 100.0 * self.ideal_seconds(row) / time.as_secs_f64();
            let of_peak = if device.is_some() {
                String::new()
            } else {
                format!("{of_peak:.0}%")
            };
            writeln!(
                out,
                "{kernel:<18} {micros:>10.2} {share:>5.1}% {speed:>8.1} {unit:<7} {of_peak:>7}  {name:?}"
            )?;
            if let Some(device) = device {
                device.print(*time, total, out)?;
            }
        }
        let floats = FLOPS_PER_MAC * self.peak.float_macs / GIGA;
        let integers = self.peak.integer_macs / GIGA;
        let bytes = self.peak.bytes / GIGA;
        let share = 100.0 * self.share_of_peak();
        Ok(writeln!(
            out,
            "{share:.0}% of the peak, which is {floats:.0} GFLOP/s, {integers:.0} 8-bit GMAC/s and {bytes:.0} GB/s in cache"
        )?)
    }

    /// Adds its fields to a report.
    pub(crate) fn describe(&self, report: &mut Value) {
        let step = |row: &Row| {
            json!({
                "name": row.name,
                "kernel": row.kernel,
                "operator": row.operator,
                "ms": milliseconds(row.time),
                "macs": row.work.map(|work| work.macs),
                "bytes": row.bytes,
                "share_of_peak": self.ideal_seconds(row) / row.time.as_secs_f64(),
                "device": row.device.as_ref().map(DeviceTime::describe),
            })
        };
        report["steps"] = self.rows.iter().map(step).collect();
        report["share_of_peak"] = self.share_of_peak().into();
        let Peak {
            float_macs,
            integer_macs,
            bytes,
        } = self.peak;
        report["peak"] =
            json!({"float_macs": float_macs, "integer_macs": integer_macs, "bytes": bytes});
    }

    /// The steps end to end, in the trace format of Chrome and Perfetto.
    pub(crate) fn trace(&self) -> Value {
        const COMPLETE_EVENT: &str = "X";
        let mut events = Vec::new();
        let mut start = 0.0;
        for row in &self.rows {
            let duration = microseconds(row.time);
            events.push(json!({
                "name": row.name,
                "cat": row.kernel,
                "ph": COMPLETE_EVENT,
                "ts": start,
                "dur": duration,
                "pid": 0,
                "tid": 0,
                "args": {"macs": row.work.map(|work| work.macs), "bytes": row.bytes},
            }));
            start += duration;
        }
        json!({"traceEvents": events, "otherData": {"generator": "enco"}})
    }
}

impl Row {
    /// It spends about `period` on timing the kernels of a device.
    fn of(step: &Step, period: Duration) -> Result<Self> {
        let work = if let Action::Kernel(kernel) = &step.action {
            kernel.work()
        } else {
            None
        };
        Ok(Self {
            name: step.name.to_string(),
            kernel: step.action.name(),
            operator: step.operator.to_string(),
            work,
            bytes: step.bytes(),
            time: Duration::ZERO,
            device: step
                .action
                .offload()
                .map(|run| DeviceTime::measure(run, period))
                .transpose()?,
        })
    }
}
