//! The arguments that say which model to load, and how.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use enco::{Model, Optimize, Options, Rounding, Shape, Target};

use crate::place::Place;
use crate::set;

#[derive(Clone, clap::Args)]
pub(crate) struct Load {
    /// The model's file
    pub(crate) model: PathBuf,
    /// Which of a TFLite file's signatures to load [default: its first subgraph]
    #[arg(long, value_name = "KEY")]
    signature: Option<String>,
    #[command(flatten)]
    pub(crate) given: Shapes,
    /// Fixes an input to a number, a list such as 1,2,3 or a .npy file. It then takes no -i
    #[arg(long, value_name = "INPUT=VALUE", value_parser = parse_setting)]
    set: Vec<String>,
    /// The most threads to use [default: one per core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// The instruction set to use
    #[arg(long, default_value = "auto", value_parser = isa_parser())]
    // Spelled in full, so that clap takes `auto` for a value and the flag not for an optional one.
    pub(crate) isa: std::option::Option<Target>,
    /// What to plan and build for [default: size when compiling for bare metal, else speed]
    #[arg(long, value_name = "GOAL", value_parser = goal_parser())]
    pub(crate) optimize: Option<Optimize>,
    /// Whose integer results to give, bit for bit
    #[arg(long, default_value = "standard", value_parser = rounding_parser())]
    rounding: Rounding,
    /// Takes and gives bytes, where a quantised model has float inputs and outputs
    #[arg(long)]
    integer_io: bool,
    /// Chooses the numbers that random operators draw
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub(crate) seed: u64,
    #[command(flatten)]
    pub(crate) place: Place,
    #[arg(skip)]
    pub(crate) unoptimized: bool,
}

#[derive(Clone, clap::Args)]
pub(crate) struct Shapes {
    /// The shape of an input, by position or name, as in 0=1x3x224x224
    #[arg(long, value_name = "INPUT=SHAPE", value_parser = parse_shape)]
    shape: Vec<(String, Shape)>,
}

impl Shapes {
    /// For each input, the shape that `--shape` gives it.
    pub(crate) fn of(&self, model: &Model) -> Result<Vec<Option<Shape>>> {
        let mut shapes = vec![None; model.inputs().len()];
        for (input, shape) in &self.shape {
            shapes[position(model, input).context("--shape")?] = Some(shape.clone());
        }
        Ok(shapes)
    }
}

impl Load {
    pub(crate) fn load(&self) -> Result<Model> {
        let mut options = Options::default().unoptimized(self.unoptimized);
        if let Some(threads) = self.threads {
            options = options.threads(threads);
        }
        if let Some(key) = &self.signature {
            options = options.signature(key);
        }
        if let Some(isa) = self.isa {
            options = options.isa(isa);
        }
        options = options
            .frugal(self.optimize == Some(Optimize::Size))
            .rounding(self.rounding)
            .integer_io(self.integer_io)
            .seed(self.seed);
        options = self.place.apply(options)?;
        let model = Model::load_with(&self.model, &options)?;
        self.place.note_idle_rules(&model);
        if self.set.is_empty() {
            return Ok(model);
        }
        for setting in &self.set {
            let known = cuts(setting).find(|(input, _)| position(&model, input).is_ok());
            let (input, text) = known
                .or_else(|| cuts(setting).next())
                .expect("the parser has found a `=`");
            let port = &model.inputs()[position(&model, input).context("--set")?];
            let value = set::value(text, port).with_context(|| format!("--set {input}"))?;
            options = options.set(&port.name, value);
        }
        self.blame(model.with_options(&options))
    }

    /// The paths that loading may read.
    pub(crate) fn sources(&self) -> Vec<PathBuf> {
        let mut sources = vec![self.model.clone()];
        sources.extend(
            ["caffemodel", "prototxt"].map(|extension| self.model.with_extension(extension)),
        );
        sources.extend(
            self.set
                .iter()
                .flat_map(|setting| cuts(setting))
                .map(|(_, value)| value.into()),
        );
        sources
    }

    /// Names the model's file in an error.
    pub(crate) fn blame<T>(&self, result: enco::Result<T>) -> Result<T> {
        result.with_context(|| self.model.display().to_string())
    }

    /// The shape of each input, from `--shape` or else from the model.
    pub(crate) fn shapes(&self, model: &Model) -> Result<Vec<Shape>> {
        let shapes = self
            .given
            .of(model)?
            .into_iter()
            .zip(model.inputs())
            .enumerate();
        let shapes = shapes.map(|(n, (shape, port))| {
            shape
                .map_or_else(|| port.default_shape(), Ok)
                .map_err(|error| {
                    let example = vec!["N"; port.dims.as_ref().map_or(2, Vec::len)].join("x");
                    anyhow!(
                        "{}: {error}; fix it with --shape {n}={example}",
                        self.model.display()
                    )
                })
        });
        shapes.collect()
    }
}

/// Each way to read `text` as `NAME=VALUE`. Both a name and a path may have `=` in them.
pub(crate) fn cuts(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.match_indices('=')
        .map(|(at, _)| (&text[..at], &text[at + 1..]))
}

/// The input that has this name, or else this position.
fn position(model: &Model, input: &str) -> Result<usize> {
    let ports = model.inputs();
    let by_name = ports.iter().position(|port| port.name == input);
    let by_number = input.parse().ok().filter(|&n| n < ports.len());
    by_name.or(by_number).with_context(|| {
        let names: Vec<_> = ports.iter().map(|port| &port.name).collect();
        format!("there is no input {input:?}, only {names:?}")
    })
}

fn parse_shape(text: &str) -> Result<(String, Shape)> {
    let (input, lengths) = text
        .rsplit_once('=')
        .context("expected INPUT=SHAPE, as in 0=1x3x224x224")?;
    // A scalar has no lengths.
    if lengths.is_empty() {
        return Ok((input.to_owned(), Shape::default()));
    }
    let lengths = lengths
        .split(['x', 'X', ','])
        .map(|length| length.trim().parse());
    let lengths: Vec<usize> = lengths
        .collect::<Result<_, _>>()
        .context("expected lengths, as in 1x3x224x224")?;
    Ok((input.to_owned(), Shape::new(lengths)?))
}

fn parse_setting(text: &str) -> Result<String> {
    ensure!(text.contains('='), "expected INPUT=VALUE, as in sr=16000");
    Ok(text.to_owned())
}

pub(crate) fn isa_parser() -> impl TypedValueParser<Value = Option<Target>> {
    PossibleValuesParser::new(["auto"].into_iter().chain(Target::ALL.map(Target::name)))
        .map(|name| Target::ALL.into_iter().find(|target| target.name() == name))
}

fn goal_parser() -> impl TypedValueParser<Value = Optimize> {
    PossibleValuesParser::new(["speed", "size"]).map(|goal| {
        if goal == "size" {
            Optimize::Size
        } else {
            Optimize::Speed
        }
    })
}

fn rounding_parser() -> impl TypedValueParser<Value = Rounding> {
    PossibleValuesParser::new(["standard", "tflite-micro"]).map(|name| {
        if name == "standard" {
            Rounding::Standard
        } else {
            Rounding::TfliteMicro
        }
    })
}
