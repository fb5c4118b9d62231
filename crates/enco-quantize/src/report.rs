//! How a quantised model compares with its float original.

use std::fmt;

use serde::Serialize;

/// A model that is further off is useless. Scores can be off by much and still be in the right order.
const MOST_ERROR: f64 = 0.6;
const LEAST_AGREEMENT: f64 = 0.5;

/// Measured on samples that the quantiser did not calibrate on. It prints as `enco quantize` shows
/// it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The distinct samples that it calibrated on.
    pub calibrated: usize,
    /// Those that it held back.
    pub held_back: usize,
    /// Those that it left out, since their values are far larger than the others'.
    pub outliers: usize,
    /// The size of the float file, with its external data.
    pub float_bytes: usize,
    /// That of the new one.
    pub bytes: usize,
    /// The time of one run of the float model, on enco and this machine.
    pub float_ms: f64,
    /// That of the new one.
    pub ms: f64,
    /// The root mean square of the difference from the float model over that of its output, for the
    /// output where that is greatest. Parts of an output that are in different units count apart.
    pub error: f64,
    /// If an output has scores for classes: the share of its rows whose best is the float model's.
    pub top1_agreement: Option<f64>,
    /// The nodes that got more bits than the others, or that the format has only in floats.
    pub wider_nodes: Vec<String>,
    /// The nodes that lose most, the worst first.
    pub losses: Vec<Loss>,
}

/// What the rounding of a node's inputs and weights costs.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Loss {
    /// The node's name.
    pub node: String,
    /// Its estimated share of the outputs' squared error.
    pub share: f64,
}

impl Report {
    pub(crate) fn is_useless(&self) -> bool {
        self.error > MOST_ERROR
            || self
                .top1_agreement
                .is_some_and(|share| share < LEAST_AGREEMENT)
    }

    pub(crate) fn verdict(&self) -> String {
        let mut verdict = format!("its output is off by {:.0}%", 100.0 * self.error);
        if let Some(share) = self.top1_agreement {
            verdict += &format!(", and its top-1 agrees on {:.0}%", 100.0 * share);
        }
        if let Some(loss) = self.losses.first() {
            verdict += &format!("; {:?} loses most", loss.node);
        }
        verdict
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const NAMED: usize = 3;
        let Self {
            calibrated,
            held_back,
            float_bytes,
            bytes,
            float_ms,
            ms,
            ..
        } = *self;
        let size = 100.0 * bytes as f64 / float_bytes as f64;
        writeln!(
            f,
            "samples     {calibrated} calibrated, {held_back} held back for these figures"
        )?;
        if let count @ 1.. = self.outliers {
            writeln!(
                f,
                "left out    {count} sample(s), whose values are far larger than the others'"
            )?;
        }
        writeln!(
            f,
            "size        {bytes} bytes, {size:.0}% of the float model's"
        )?;
        writeln!(
            f,
            "speed       {ms:.3} ms here, {:.2} times as fast",
            float_ms / ms
        )?;
        write!(f, "error       {:.2}% of the output", 100.0 * self.error)?;
        if let Some(share) = self.top1_agreement {
            write!(f, "\ntop-1       agrees on {:.1}%", 100.0 * share)?;
        }
        if let count @ 1.. = self.wider_nodes.len() {
            let more = if count > NAMED { ", such as" } else { ":" };
            let named = &self.wider_nodes[..count.min(NAMED)];
            write!(f, "\nmore bits   {count} node(s){more} {named:?}")?;
        }
        for (n, Loss { node, share }) in self.losses.iter().enumerate() {
            let heading = if n == 0 { "loses most" } else { "" };
            write!(f, "\n{heading:12}{:2.0}% {node:?}", 100.0 * share)?;
        }
        Ok(())
    }
}
