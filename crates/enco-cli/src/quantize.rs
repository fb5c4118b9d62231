//! `enco quantize`

use std::fs;
use std::io::{self, IsTerminal, Write};
use std::num::NonZeroUsize;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use enco::Input;
use enco_generate::TextInputs;
use enco_quantize::{Progress, Quantizer, Settings, Stage, Weights, check_destination};

use crate::files::{self, Conversion};
use crate::inputs::Reader;
use crate::load::Shapes;

const TEXT: &str = "txt";

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  enco quantize model.onnx --samples photos --normalize imagenet -o small.onnx
  enco quantize model.tflite --samples arrays --max-error 0.02 -o small.tflite
  enco quantize smollm2/model.onnx --samples texts --weights int4 -o small/model.onnx")]
pub(crate) struct Quantize {
    /// The float model's file
    model: PathBuf,
    /// About 100 real inputs: pictures, sounds, .npy or .npz files, or .txt files for a language model
    #[arg(long, value_name = "DIR")]
    samples: PathBuf,
    /// The file to write, in the model's format. It must not exist
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Gives the fewest layers more bits until the output's error is within this, as in 0.02
    #[arg(long, value_name = "SHARE")]
    max_error: Option<f64>,
    /// Quantises only the weights of a transformer, in blocks [default: 8 bits for weights and
    /// activations]
    #[arg(long, value_name = "TYPE", value_parser = weights_parser())]
    weights: Option<Weights>,
    #[command(flatten)]
    shapes: Shapes,
    /// The most threads to use [default: one per core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// Prints the report as one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    conversion: Conversion,
}

impl Quantize {
    pub(crate) fn execute(self, out: &mut dyn Write) -> Result<()> {
        let mut quantizer = Quantizer::open(&self.model, &self.settings())?;
        check_destination(&self.output)?;
        self.add_samples(&mut quantizer)?;
        let mut meter = Meter::default();
        let quantized = quantizer.finish_watched(|progress| {
            meter.show(progress);
            ControlFlow::Continue(())
        });
        meter.clear();
        let quantized = quantized?;
        quantized.save(&self.output)?;
        match self.json {
            true => writeln!(out, "{}", serde_json::to_string(&quantized.report)?)?,
            false => writeln!(out, "{}", quantized.report)?,
        }
        Ok(())
    }

    fn settings(&self) -> Settings {
        let mut settings = Settings::default();
        if let Some(weights) = self.weights {
            settings = settings.weights(weights);
        }
        if let Some(share) = self.max_error {
            settings = settings.max_error(share);
        }
        if let Some(threads) = self.threads {
            settings = settings.threads(threads);
        }
        settings
    }

    fn add_samples(&self, quantizer: &mut Quantizer) -> Result<()> {
        let model = quantizer.model().clone();
        // Beside pictures, a text file is a list of labels or a licence.
        let paths = files::find(&self.samples, files::EXTENSIONS)?;
        if paths.is_empty() {
            return self.add_texts(quantizer);
        }
        let reader = Reader {
            conversion: &self.conversion,
            shapes: &self.shapes,
            model: &model,
        };
        for path in paths {
            let inputs = reader.read_one(&path)?;
            quantizer
                .add(&inputs.borrow())
                .with_context(|| path.display().to_string())?;
        }
        Ok(())
    }

    fn add_texts(&self, quantizer: &mut Quantizer) -> Result<()> {
        let paths = files::find(&self.samples, &[TEXT])?;
        ensure!(
            !paths.is_empty(),
            "{}: it has no picture, sound, .npy, .npz or .txt file",
            self.samples.display()
        );
        let texts =
            TextInputs::beside(&self.model, quantizer.model()).context("the samples are text")?;
        let mut add = |path: &Path| {
            let bytes = fs::read(path)?;
            let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
            ensure!(
                !is_malformed,
                "the text is neither UTF-8 nor marked as UTF-16"
            );
            for tensors in texts.of(&text)? {
                quantizer.add(&tensors?.iter().map(Input::from).collect::<Vec<_>>())?;
            }
            Ok(())
        };
        paths
            .iter()
            .try_for_each(|path| add(path).with_context(|| path.display().to_string()))
    }
}

/// Shows progress on standard error: in place on a terminal, and elsewhere as a line for each stage.
#[derive(Default)]
struct Meter {
    shown: Option<(Stage, u32)>,
}

impl Meter {
    fn show(&mut self, Progress { stage, done, .. }: Progress) {
        let percent = (100.0 * done) as u32;
        let before = self.shown.replace((stage, percent));
        let mut stderr = io::stderr();
        let _ = match stderr.is_terminal() {
            true if before != self.shown => {
                write!(stderr, "\r{:40}", format!("{stage}: {percent}%"))
            }
            false if before.is_none_or(|(earlier, _)| earlier != stage) => {
                writeln!(stderr, "{stage}")
            }
            _ => Ok(()),
        };
    }

    fn clear(&self) {
        let mut stderr = io::stderr();
        if self.shown.is_some() && stderr.is_terminal() {
            let _ = write!(stderr, "\r{:40}\r", "");
        }
    }
}

fn weights_parser() -> impl TypedValueParser<Value = Weights> {
    PossibleValuesParser::new(["int4", "int8"]).map(|name| {
        if name == "int4" {
            Weights::Int4
        } else {
            Weights::Int8
        }
    })
}
