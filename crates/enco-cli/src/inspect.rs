//! `enco inspect`

use std::io::Write;

use anyhow::{Result, bail};
use coco_ir::Code;
use enco::{FeatureLevel, Model, Platform, Routine, Shape};

use crate::compile::Device;
use crate::load::Load;
use crate::split;
use crate::terminal::{Misuse, note};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  enco inspect model.tflite
  enco inspect model.onnx --shape 0=1x3x224x224 --json
  enco inspect model.onnx --show ir --after scale-folding
  enco inspect model.onnx --show text > model.coco")]
pub(crate) struct Inspect {
    #[command(flatten)]
    load: Load,
    #[command(flatten)]
    device: Device,
    /// Prints this instead of a summary
    #[arg(long, value_name = "WHAT", conflicts_with = "json")]
    show: Option<Show>,
    /// Shows the IR after this pass, by number or name [default: the last that needs no shapes]
    #[arg(long, value_name = "PASS", requires = "show")]
    after: Option<String>,
    /// Shows the split for this level of NNAPI, as --show nnapi does for 1.3. It goes with --json
    /// too
    #[arg(long, value_name = "LEVEL")]
    feature_level: Option<FeatureLevel>,
    /// Prints one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Show {
    /// The compiler's IR, with long lists of weights left out
    Ir,
    /// The IR with all its weights, which every command takes as a model
    Text,
    /// The passes, with the number of instructions that each leaves
    Passes,
    /// The steps, with their kernels and their places in the arena
    Plan,
    /// The subnets and host blocks of --emit nnapi, with the reason for each instruction on the
    /// host
    Nnapi,
    /// Each subnet for Graphviz, with backends, layouts and transfers
    Dot,
}

impl Inspect {
    pub(crate) fn execute(mut self, out: &mut dyn Write) -> Result<()> {
        if self.after.is_some() && !matches!(self.show, Some(Show::Ir | Show::Text)) {
            bail!(Misuse("--after goes with --show ir or --show text"));
        }
        let model = self.model()?;
        // A --shape for no input is an error, but a shape that stays open only limits what can be
        // shown.
        self.load.given.of(&model)?;
        let shapes = self.load.shapes(&model);
        match self.show.or(self.feature_level.map(|_| Show::Nnapi)) {
            None => self.summarise(&model, shapes, out),
            Some(Show::Plan) => {
                match &*self.load.blame(model.plan(&shapes?))? {
                    Routine::Static(program) => write!(out, "{program}")?,
                    Routine::Staged(staged) => {
                        writeln!(out, "{}the rest is planned at run time", staged.head())?
                    }
                }
                Ok(())
            }
            Some(Show::Nnapi) => {
                let level = self.feature_level.unwrap_or_default();
                let split = self.load.blame(model.split_for_nnapi(&shapes?, level))?;
                split::show(&split, self.json, out)
            }
            Some(Show::Dot) => {
                let dot = self.load.blame(model.dot(&shapes?))?;
                Ok(write!(out, "{dot}")?)
            }
            Some(Show::Passes) => self.list_passes(&model, shapes, out),
            Some(show @ (Show::Ir | Show::Text)) => {
                let code = match &self.after {
                    Some(pass) => &self.code_after(pass, &model, shapes)?,
                    None => model.code(),
                };
                if show == Show::Ir {
                    write!(out, "{}", code.brief())?;
                } else {
                    write!(out, "{code}")?;
                }
                Ok(())
            }
        }
    }

    /// This machine need not have the instruction set that the plan is for.
    fn model(&mut self) -> Result<Model> {
        let Device { target, cpu } = &self.device;
        let isa = self.load.isa.take();
        let model = self.load.load()?;
        if target.is_none() && cpu.is_none() && isa.is_none() {
            return Ok(model);
        }
        let platform = Platform::new(target.as_deref(), cpu.as_deref(), isa)?;
        self.load
            .blame(model.planned_for(&platform, self.load.optimize))
    }

    fn list_passes(
        &self,
        model: &Model,
        shapes: Result<Vec<Shape>>,
        out: &mut dyn Write,
    ) -> Result<()> {
        let mut lines = Vec::new();
        let outcome = model.replay(shapes.as_deref().ok(), |name, code| {
            let number = lines.len();
            let instructions = code.module.all_instrs().len();
            lines.push(format!("{number:>2}  {:<26} {instructions:>6}", word(name)));
        });
        writeln!(out, "{}", lines.join("\n"))?;
        if let Err(error) = shapes {
            note(format_args!("further passes need shapes: {error}"));
        }
        self.load.blame(outcome)
    }

    /// What the pass of this number leaves, or the last run of the pass of this name.
    fn code_after(&self, pass: &str, model: &Model, shapes: Result<Vec<Shape>>) -> Result<Code> {
        let mut found = None;
        let mut number = 0;
        let outcome = model.replay(shapes.as_deref().ok(), |name, code| {
            if word(name) == word(pass) || pass.parse() == Ok(number) {
                found = Some(code.clone());
            }
            number += 1;
        });
        // The IR before a pass that fails is what explains the failure.
        if let Some(code) = found {
            return Ok(code);
        }
        self.load.blame(outcome)?;
        match shapes {
            Ok(_) => bail!("--after: there is no such pass; --show passes lists them"),
            Err(error) => bail!("--after: no such pass runs before the shapes are known: {error}"),
        }
    }

    fn summarise(
        &self,
        model: &Model,
        shapes: Result<Vec<Shape>>,
        out: &mut dyn Write,
    ) -> Result<()> {
        let mut summary = self.load.blame(model.summary(shapes.as_deref().ok()))?;
        // This message names the flag that helps.
        summary.no_plan = shapes
            .err()
            .map(|error| error.to_string())
            .or(summary.no_plan);
        if self.json {
            writeln!(out, "{}", serde_json::to_string(&summary)?)?;
        } else {
            write!(out, "{summary}")?;
        }
        Ok(())
    }
}

/// A pass's name as one word of a command line.
fn word(name: &str) -> String {
    name.to_lowercase().replace([' ', '_'], "-")
}
