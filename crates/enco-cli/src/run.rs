//! `enco run`

use std::io::Write;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use enco::Output;

use crate::inputs::InputFiles;
use crate::labels::Labels;
use crate::load::Load;
use crate::save;
use crate::terminal::{FAINT, STRONG};

/// How many elements of an output are shown.
const SHOWN: usize = 10;
/// A longer label does not push the other lines' scores further out.
const MAX_PADDED_WIDTH: usize = 100;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  enco run model.tflite -i cat.jpg --labels labels.txt
  enco run model.onnx -i cat.jpg --normalize imagenet --crop --labels labels.txt
  enco run model.onnx -i speech.wav --sample-rate 16000
  enco run model.onnx -i ids=ids.npy -i mask=mask.npy -o out")]
pub(crate) struct Run {
    #[command(flatten)]
    load: Load,
    /// The folder for output_0.npy and so on [default: print a summary]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Prints the top classes, with their names from this file
    #[arg(long, value_name = "FILE")]
    labels: Option<PathBuf>,
    /// How many classes to print
    #[arg(long, value_name = "N", default_value = "5", requires = "labels")]
    top: NonZeroUsize,
    /// Gives this tensor of the model in place of its outputs. It may be repeated
    #[arg(long, value_name = "NAME")]
    tensor: Vec<String>,
    /// Runs this often in one session, so that state carries over, and keeps the last outputs
    #[arg(long, value_name = "N", default_value = "1")]
    repeat: NonZeroUsize,
    #[command(flatten)]
    inputs: InputFiles,
}

impl Run {
    pub(crate) fn execute(self, out: &mut dyn Write) -> Result<()> {
        let labels = self.labels.as_deref().map(Labels::read).transpose()?;
        let mut model = self.load.load()?;
        if !self.tensor.is_empty() {
            model = self.load.blame(model.with_outputs(&self.tensor))?;
        }
        let tensors = self.inputs.read(&self.load, &model)?;
        let inputs = tensors.borrow();
        let mut session = model.session();
        for _ in 1..self.repeat.get() {
            self.load.blame(session.run(&inputs))?;
        }
        let outputs = self
            .load
            .blame(self.load.place.run(&mut session, &inputs))?;
        let names = match labels.zip(self.labels.as_ref()) {
            Some((labels, path)) => {
                names(&labels, outputs).with_context(|| path.display().to_string())?
            }
            None => vec![None; outputs.len()],
        };
        if let Some(folder) = &self.output {
            let mut sources = self.inputs.sources(&self.load, &model);
            sources.extend(self.labels.clone());
            save::outputs(folder, outputs, &sources)?;
        }
        for (output, names) in outputs.iter().zip(names) {
            match names {
                Some(names) => rank(output, &names, self.top.get(), outputs.len() > 1, out)?,
                None if self.output.is_none() => summarise(output, out)?,
                None => {}
            }
        }
        Ok(())
    }
}

/// For each output, its classes' names if the labels fit it. They must fit one.
fn names(labels: &Labels, outputs: &[Output]) -> Result<Vec<Option<Vec<String>>>> {
    let names: Vec<_> = outputs
        .iter()
        .map(|y| enco::classes(y.shape()).map(|count| labels.names(count)))
        .collect();
    if names.iter().flatten().any(Result::is_ok) {
        return Ok(names.into_iter().map(|names| names?.ok()).collect());
    }
    if let Some(misfit) = names.into_iter().flatten().find_map(Result::err) {
        return Err(misfit);
    }
    let types: Vec<_> = outputs
        .iter()
        .map(|output| output.ty().to_string())
        .collect();
    bail!(
        "labels need an output with one score for each class, but the model gives {}",
        types.join(", ")
    )
}

/// Prints the `top` classes of each row. A `titled` one says which output it belongs to.
fn rank(
    output: &Output,
    names: &[String],
    top: usize,
    titled: bool,
    out: &mut dyn Write,
) -> Result<()> {
    let scores = output.reals()?;
    for (n, row) in scores.chunks(names.len()).enumerate() {
        if titled || scores.len() > names.len() {
            writeln!(out, "{:?}, row {n}:", output.name())?;
        }
        let mut classes: Vec<_> = (0..row.len()).collect();
        classes.sort_by(|&a, &b| row[b].total_cmp(&row[a]));
        classes.truncate(top);
        let width = classes
            .iter()
            .map(|&class| names[class].chars().count())
            .max()
            .unwrap_or(0)
            .min(MAX_PADDED_WIDTH);
        for (place, class) in classes.into_iter().enumerate() {
            let style = if place == 0 {
                STRONG
            } else {
                Default::default()
            };
            let name = &names[class];
            let score = row[class];
            writeln!(
                out,
                "{style}{name:<width$} {score:>8.4}{style:#}  {FAINT}class {class}{FAINT:#}"
            )?;
        }
    }
    Ok(())
}

fn summarise(output: &Output, out: &mut dyn Write) -> Result<()> {
    let numbers = output.to_tensor()?.numbers();
    let show = |number: f64| {
        if output.ty().dtype.is_float() {
            format!("{:?}", number as f32)
        } else {
            number.to_string()
        }
    };
    let quant = output
        .ty()
        .quant
        .as_ref()
        .map(|quant| format!(" ({quant})"))
        .unwrap_or_default();
    let shown: Vec<_> = numbers.iter().copied().take(SHOWN).map(show).collect();
    write!(
        out,
        "{STRONG}{:?}{STRONG:#}: {}{quant} = [{}",
        output.name(),
        output.ty(),
        shown.join(", ")
    )?;
    if numbers.len() <= SHOWN {
        return Ok(writeln!(out, "]")?);
    }
    // Both pass over NaN unless there is nothing else.
    let least = numbers.iter().copied().fold(f64::NAN, f64::min);
    let most = numbers.iter().copied().fold(f64::NAN, f64::max);
    write!(out, ", ...], from {} to {}", show(least), show(most))?;
    if let Some(index) = numbers.iter().position(|&number| number == most) {
        write!(out, " at index {index}")?;
    }
    match numbers.iter().filter(|number| number.is_nan()).count() {
        0 => Ok(writeln!(out)?),
        count => Ok(writeln!(out, ", with {count} NaN")?),
    }
}
