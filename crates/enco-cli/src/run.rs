//! `enco run`

use std::fs;
use std::io::Write;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use enco::Output;

use crate::inputs::InputFiles;
use crate::load::Load;
use crate::npy;

/// How many elements of an output are shown.
const SHOWN: usize = 10;

#[derive(clap::Args)]
pub(crate) struct Run {
    #[command(flatten)]
    load: Load,
    #[command(flatten)]
    inputs: InputFiles,
    /// The folder for output_0.npy and so on [default: print a summary]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Runs this often in one session, so that state carries over, and keeps the last outputs
    #[arg(long, value_name = "N", default_value = "1")]
    repeat: NonZeroUsize,
}

impl Run {
    pub(crate) fn execute(self, out: &mut dyn Write) -> Result<()> {
        let model = self.load.load()?;
        let inputs = self.inputs.read(&self.load, &model)?;
        let (mut session, inputs) = (model.session(), inputs.borrow());
        for _ in 1..self.repeat.get() {
            self.load.blame(session.run(&inputs))?;
        }
        let outputs = self.load.blame(session.run(&inputs))?;
        match &self.output {
            Some(folder) => save(outputs, folder).with_context(|| folder.display().to_string()),
            None => outputs.iter().try_for_each(|output| summarise(output, out)),
        }
    }
}

/// Writes all files before any takes its name, so that a failure leaves none half done.
fn save(outputs: &[Output], folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)?;
    let staging = tempfile::tempdir_in(folder)?;
    let names: Vec<_> = (0..outputs.len()).map(|n| format!("output_{n}.npy")).collect();
    for (output, name) in outputs.iter().zip(&names) {
        npy::write(&mut fs::File::create(staging.path().join(name))?, output.ty(), output.bytes())?;
    }
    Ok(names.iter().try_for_each(|name| fs::rename(staging.path().join(name), folder.join(name)))?)
}

fn summarise(output: &Output, out: &mut dyn Write) -> Result<()> {
    let numbers = output.to_tensor()?.numbers();
    let show = |number: f64| {
        if output.ty().dtype.is_float() { format!("{:?}", number as f32) } else { number.to_string() }
    };
    let quant = output.ty().quant.as_ref().map(|quant| format!(" ({quant})")).unwrap_or_default();
    let shown: Vec<_> = numbers.iter().copied().take(SHOWN).map(show).collect();
    write!(out, "{:?}: {}{quant} = [{}", output.name(), output.ty(), shown.join(", "))?;
    if numbers.len() <= SHOWN {
        return Ok(writeln!(out, "]")?);
    }
    let [least, most] = [f64::min, f64::max].map(|pick| show(numbers.iter().copied().fold(f64::NAN, pick)));
    Ok(writeln!(out, ", ...], from {least} to {most}")?)
}
