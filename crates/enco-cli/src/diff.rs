//! `enco diff`

use std::collections::HashSet;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::builder::PossibleValuesParser;
use enco::{Comparison, Model, Target, Tensor, Top1};

use crate::files::{self, Contents};
use crate::inputs::{InputFiles, Inputs};
use crate::load::Load;
use crate::terminal::{BAD, GOOD, Misuse, STRONG, note};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  enco diff model.onnx -i x.npy                       as it runs, against no optimisation
  enco diff model.onnx --isa avx2 --against portable  two instruction sets
  enco diff model.onnx --backend gpu --against cpu    the GPU against the CPU
  enco diff model.onnx -i x.npy --saved tensors.npz   against another engine
  enco diff float.tflite int8.tflite --samples photos --normalize 0..1

The exit status is 1 if a tensor departs. Two models are only measured, unless there is a --tolerance.")]
pub(crate) struct Diff {
    #[command(flatten)]
    load: Load,
    /// A second model, such as the quantised version, for which MODEL is the reference
    #[arg(group = "reference")]
    other: Option<PathBuf>,
    /// The way to run the reference [default: unoptimized]
    #[arg(long, value_name = "WAY", group = "reference", value_parser = ways())]
    against: Option<String>,
    /// The reference's tensors: a .npz file, a folder of .npy files, or one of those for the first
    /// output
    #[arg(long, value_name = "PATH", group = "reference", requires = "inputs")]
    saved: Option<PathBuf>,
    /// Runs on each picture, sound, .npy or .npz file in this folder [default: -i, or else noise]
    #[arg(long, value_name = "DIR", conflicts_with = "inputs")]
    samples: Option<PathBuf>,
    /// The share of a tensor's largest value by which an element may be off [default: 1e-4; 0 for
    /// integers]
    #[arg(long, value_name = "SHARE", value_parser = parse_share)]
    tolerance: Option<f64>,
    /// Lists every tensor, as it always does for two models
    #[arg(long)]
    all: bool,
    /// Prints one JSON object
    #[arg(long, conflicts_with = "all")]
    json: bool,
    #[command(flatten)]
    inputs: InputFiles,
}

impl Diff {
    pub(crate) fn execute(self, out: &mut dyn Write) -> Result<()> {
        let model = self.load.load()?;
        let mut comparison = self.comparison(&model)?;
        if let Some(tolerance) = self.tolerance {
            comparison = comparison.tolerance(tolerance);
        }
        let mut add = |inputs: Inputs| self.load.blame(comparison.add(&inputs.borrow()));
        if let Some(folder) = &self.samples {
            for path in crate::inputs::samples(folder)? {
                let inputs = self.inputs.reader(&self.load, &model).read_one(&path)?;
                add(inputs).with_context(|| path.display().to_string())?;
            }
        } else {
            if self.inputs.is_empty() && !model.inputs().is_empty() {
                note("the inputs are noise; real ones, from -i or --samples, tell more");
            }
            add(self.inputs.read_or_make_up(&self.load, &model)?)?;
        }

        let diff = comparison.diff();
        // Two models are expected to differ, unless the user has said by how much.
        let is_judged = self.other.is_none() || self.tolerance.is_some();
        let printed = match self.json {
            true => writeln!(out, "{}", serde_json::to_string(&diff)?),
            false => self.print(&diff, is_judged, out),
        };
        // The verdict holds even if nobody reads the table to its end.
        match diff.first_departure.filter(|_| is_judged) {
            Some(first) => bail!("the results differ, first at {:?}", first.name),
            None => Ok(printed?),
        }
    }

    fn comparison(&self, model: &Model) -> Result<Comparison> {
        if let Some(path) = &self.saved {
            let saved = saved(path, model).with_context(|| path.display().to_string())?;
            return self.load.blame(Comparison::with_saved(&saved, model));
        }
        let mut load = self.load.clone();
        if let Some(other) = &self.other {
            load.model = other.clone();
            return load.blame(Comparison::new(model, &load.load()?));
        }
        load.place = Default::default();
        match self.against.as_deref().unwrap_or("unoptimized") {
            "unoptimized" => {
                load.isa = Some(Target::Portable);
                load.unoptimized = true;
            }
            "cpu" => {}
            isa => load.isa = Target::ALL.into_iter().find(|target| target.name() == isa),
        }
        let reference = load.load()?;
        if !load.unoptimized && reference.isa() == model.isa() && !self.load.place.uses_gpu() {
            bail!(Misuse(
                "both sides would run the same way; choose another --isa or --backend"
            ));
        }
        self.load.blame(Comparison::new(&reference, model))
    }

    fn print(&self, diff: &enco::Diff, is_judged: bool, out: &mut dyn Write) -> io::Result<()> {
        if self.all || self.other.is_some() {
            writeln!(out, "{diff}")?;
        }
        writeln!(
            out,
            "compared       {} tensor(s) and {} output(s), on {} sample(s)",
            diff.tensors.len(),
            diff.outputs.len(),
            diff.samples
        )?;
        if let Some(loss) = diff.greatest_loss.as_ref().filter(|_| self.other.is_some()) {
            writeln!(
                out,
                "greatest loss  {STRONG}{:?}{STRONG:#} adds {:.2}% of error, with {:.2}% saturated",
                loss.name,
                100.0 * loss.added,
                100.0 * loss.saturated
            )?;
        }
        if self.other.is_some() || diff.samples > 1 {
            for output in &diff.outputs {
                let Some(Top1 { agreed, rows }) = output.top1 else {
                    continue;
                };
                let share = 100.0 * agreed as f64 / rows.max(1) as f64;
                writeln!(
                    out,
                    "top-1          {:?} agrees on {agreed} of {rows} ({share:.1}%)",
                    output.name
                )?;
            }
        }
        if is_judged {
            print_verdict(diff, out)
        } else {
            Ok(())
        }
    }
}

fn print_verdict(diff: &enco::Diff, out: &mut dyn Write) -> io::Result<()> {
    let Some(first) = &diff.first_departure else {
        let unequal = diff
            .tensors
            .iter()
            .chain(&diff.outputs)
            .filter(|row| row.unequal > 0);
        return match unequal.max_by(|a, b| (a.worst / a.largest).total_cmp(&(b.worst / b.largest)))
        {
            Some(worst) => writeln!(
                out,
                "{GOOD}agrees{GOOD:#}         furthest apart is {worst}"
            ),
            None => writeln!(out, "{GOOD}identical{GOOD:#}"),
        };
    };
    writeln!(out, "{BAD}departs{BAD:#}        {first}")?;
    for output in &diff.outputs {
        if output.unequal == 0 && output.other_shape.is_none() {
            writeln!(out, "output         {:?} is identical", output.name)?;
        } else {
            writeln!(out, "output         {output}")?;
        }
    }
    Ok(())
}

/// The arrays at `path` that the model has a tensor for. A dump of another engine's has weights and
/// inputs too.
fn saved(path: &Path, model: &Model) -> Result<Vec<(String, Tensor)>> {
    let mut saved = Vec::new();
    let paths = if path.is_dir() {
        files::find(path, &["npy"])?
    } else {
        vec![path.to_owned()]
    };
    for file in paths {
        // Folders stand for the slashes in a tensor's name. A file that is named alone has no stem
        // here.
        let stem = file.strip_prefix(path)?.with_extension("");
        let stem = stem
            .iter()
            .map(|part| part.to_string_lossy())
            .collect::<Vec<_>>()
            .join("/");
        let arrays = files::read(&file).with_context(|| file.display().to_string())?;
        for (n, (name, contents)) in arrays.into_iter().enumerate() {
            let Contents::Array(tensor) = contents else {
                bail!("expected a .npy or .npz file")
            };
            let implied = if stem.is_empty() {
                format!("output_{n}")
            } else {
                stem.clone()
            };
            saved.push((name.unwrap_or(implied), tensor));
        }
    }
    let outputs = model
        .outputs()
        .iter()
        .enumerate()
        .flat_map(|(n, port)| [port.name.clone(), format!("output_{n}")]);
    let known: HashSet<_> = model
        .tensors()
        .into_iter()
        .map(str::to_owned)
        .chain(outputs)
        .collect();
    let (saved, unknown): (Vec<_>, Vec<_>) = saved
        .into_iter()
        .partition(|(name, _)| known.contains(name));
    ensure!(
        !saved.is_empty(),
        "no array there has the name of one of the model's tensors, or output_0 and so on"
    );
    if let Some((first, _)) = unknown.first() {
        note(format_args!(
            "{} saved array(s), such as {first:?}, are not computed by the model",
            unknown.len()
        ));
    }
    Ok(saved)
}

fn ways() -> PossibleValuesParser {
    PossibleValuesParser::new(
        ["unoptimized", "cpu"]
            .into_iter()
            .chain(Target::ALL.map(Target::name)),
    )
}

fn parse_share(text: &str) -> Result<f64> {
    let share: f64 = text.parse()?;
    ensure!(
        share.is_finite() && share >= 0.0,
        "expected a share of 0 or more, as in 1e-3"
    );
    Ok(share)
}
