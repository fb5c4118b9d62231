//! `enco compile`

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Result, bail};
use enco::{Error, Flash, Generated, Name, Weights};

use crate::inputs::{InputFiles, Inputs};
use crate::load::Load;
use crate::terminal::Misuse;

#[derive(clap::Args)]
#[command(mut_arg("inputs", |inputs| inputs.requires("self_test")))]
#[command(after_help = "\
Examples:
  enco compile model.tflite --emit c -o generated
  enco compile model.tflite --emit c -o generated --target thumbv7em-none-eabihf --cpu cortex-m4
  enco compile model.onnx --emit rust -o net --shape 0=1x3x224x224")]
pub(crate) struct Compile {
    #[command(flatten)]
    load: Load,
    /// The form of the library
    #[arg(long)]
    emit: Emit,
    /// The oldest NNAPI to run on, for --emit nnapi: 1.0, 1.1, 1.2 or 1.3
    #[arg(long, value_name = "LEVEL", default_value_t)]
    feature_level: enco::FeatureLevel,
    /// The name of the crate, or the prefix of the C symbols [default: after the model's file]
    #[arg(long)]
    name: Option<Name>,
    /// The folder for the library
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    #[command(flatten)]
    device: Device,
    /// Gives this tensor of the model in place of its outputs. It may be repeated
    #[arg(long, value_name = "NAME")]
    tensor: Vec<String>,
    /// Puts the weights in this section of the linker's, as for external flash
    #[arg(long, value_name = "NAME")]
    weights_section: Option<String>,
    /// Writes the weights to NAME.weights, which NAME_init takes and an update can replace
    #[arg(long, conflicts_with = "weights_section")]
    weights_image: bool,
    /// Calls your NAME_on_layer before and after each layer's work, as for timing
    #[arg(long)]
    layer_hook: bool,
    /// Fails if scratch, state, inputs and outputs take more, as in 65536, 64k or 1M
    #[arg(long, value_name = "BYTES", value_parser = parse_bytes)]
    max_ram: Option<usize>,
    /// Adds a function that checks the device against this machine, on the inputs of -i or else on
    /// noise
    #[arg(long)]
    self_test: bool,
    #[command(flatten)]
    inputs: InputFiles,
}

#[derive(clap::Args)]
pub(crate) struct Device {
    /// A Rust target, as in thumbv7em-none-eabihf [default: this machine]
    #[arg(long, value_name = "TRIPLE")]
    pub(crate) target: Option<String>,
    /// A processor, as in cortex-m4 or x86-64-v3 [default: this machine's, or the target's
    /// baseline]
    #[arg(long)]
    pub(crate) cpu: Option<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Emit {
    /// A no_std crate
    Rust,
    /// A header and a static library
    C,
    /// The same header, and C++ that calls the Android Neural Networks API
    Nnapi,
}

impl Compile {
    pub(crate) fn execute(mut self, out: &mut dyn Write) -> Result<()> {
        anyhow::ensure!(
            !self.load.place.uses_gpu(),
            Misuse("a compiled library cannot use the GPU")
        );
        // This machine need not have the device's instruction set.
        let isa = self.load.isa.take();
        let mut model = self.load.load()?;
        if !self.tensor.is_empty() {
            model = self.load.blame(model.with_outputs(&self.tensor))?;
        }
        // Files bring their own shapes.
        let shapes = self
            .inputs
            .is_empty()
            .then(|| self.load.shapes(&model))
            .transpose()?;
        let tensors = self
            .self_test
            .then(|| self.inputs.read_or_make_up(&self.load, &model))
            .transpose()?;
        let inputs = tensors.as_ref().map(Inputs::borrow);

        let stem = self
            .load
            .model
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy();
        let name = self.name.unwrap_or_else(|| Name::like(&stem)).to_string();
        let emit = match self.emit {
            Emit::Rust => enco::Emit::Rust,
            Emit::C => enco::Emit::C,
            Emit::Nnapi => enco::Emit::Nnapi,
        };
        let mut request = enco::Compile::new(emit, &name);
        request.target = self.device.target.as_deref();
        request.cpu = self.device.cpu.as_deref();
        request.isa = isa;
        request.shapes = shapes.as_deref();
        request.self_test = inputs.as_deref();
        request.max_ram = self.max_ram;
        request.feature_level = self.feature_level;
        request.optimize = self.load.optimize;
        request.board.has_layer_hook = self.layer_hook;
        request.board.weights = match self.weights_section {
            Some(section) => Weights::Section(section),
            None if self.weights_image => Weights::Image,
            None => Weights::BuiltIn,
        };
        request.progress = |line| drop(writeln!(io::stderr(), "{line}"));

        let library = match model.compile(&request) {
            Err(error @ Error::Dynamic(_)) => bail!(
                "{}: {error}; if they come from an input, make that a constant with --set INPUT=VALUE",
                self.load.model.display()
            ),
            outcome => self.load.blame(outcome)?,
        };
        library.files.write(&self.output)?;
        Ok(report(&library, out)?)
    }
}

fn report(library: &Generated, out: &mut dyn Write) -> io::Result<()> {
    let Flash {
        weights,
        self_test,
        code,
    } = library.flash;
    writeln!(out, "RAM        {}", library.ram)?;
    writeln!(out, "weights    {weights} bytes")?;
    if self_test > 0 {
        writeln!(out, "self-test  {self_test} bytes")?;
    }
    match code {
        Some(code) => writeln!(out, "code       {code} bytes"),
        None => writeln!(
            out,
            "code       not linked yet; --emit c measures it for ELF targets"
        ),
    }
}

fn parse_bytes(text: &str) -> Result<usize> {
    const KIB: usize = 1024;
    let number = text.trim_end_matches(char::is_alphabetic);
    let unit = match &*text[number.len()..].to_lowercase() {
        "" | "b" => 1,
        "k" | "kb" | "kib" => KIB,
        "m" | "mb" | "mib" => KIB * KIB,
        _ => bail!("expected bytes, as in 65536, 64k or 1M"),
    };
    Ok(number.trim().parse::<usize>()?.saturating_mul(unit))
}
