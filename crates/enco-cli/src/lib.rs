//! The `enco` command, as a function that both the binary and the Python package call.

#![forbid(unsafe_code)]

mod bench;
mod compile;
mod device_time;
mod devices;
mod diff;
mod files;
mod generate;
mod inputs;
mod inspect;
mod labels;
mod load;
mod place;
mod profile;
mod quantize;
mod report;
mod run;
mod samples;
mod save;
mod set;
mod split;
mod terminal;
mod timing;

use std::ffi::OsString;
use std::io::{self, BufWriter, Write};

use anyhow::Result;
use clap::{CommandFactory, Parser};
use clap_complete::Shell;

const SUCCESS: u8 = 0;
const REFUSED: u8 = 1;
const WRONG_USAGE: u8 = 2;

/// Runs trained neural networks, or compiles them into libraries.
#[derive(Parser)]
#[command(
    name = "enco",
    version,
    after_help = "\
Examples:
  enco inspect model.tflite
  enco run model.tflite -i cat.jpg --labels labels.txt
  enco generate exported_folder --prompt Hello
  enco quantize model.onnx --samples photos --normalize imagenet -o small.onnx
  enco compile model.tflite --emit c -o generated

A model is a TFLite, circle, ONNX or Caffe file, or the IR's text form.
The exit status is 0 for success, 1 for a refused model or input, and 2 for wrong usage."
)]
enum Command {
    /// Runs a model on pictures, sounds or arrays
    Run(run::Run),
    /// Generates text, chats or transcribes speech with an exported model
    Generate(generate::Generate),
    /// Times a model
    Bench(bench::Bench),
    /// Quantises a float ONNX or TFLite model on samples of its inputs
    Quantize(quantize::Quantize),
    /// Compiles a model into a library
    Compile(compile::Compile),
    /// Describes a model
    Inspect(inspect::Inspect),
    /// Draws a model's graph, memory and time as one HTML page
    Report(report::Report),
    /// Finds where two ways to run a model, or two models, give different numbers
    Diff(diff::Diff),
    /// Lists the processor's features and the GPUs
    Devices(devices::Devices),
    /// Prints a script with which a shell completes enco's arguments
    #[command(after_help = "\
Examples:
  source <(enco completions bash)
  enco completions fish > ~/.config/fish/completions/enco.fish")]
    Completions {
        /// The shell
        shell: Shell,
    },
}

/// Carries out a command line, whose first word is the program's name, and gives the exit status: 0
/// on success, 1 if a model or an input is refused, and 2 on wrong usage.
///
/// It ends the process itself after `--help`, and if the arguments cannot be parsed.
pub fn execute(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    // This stream drops colours unless it leads to a terminal that wants them.
    let out: &mut dyn Write = &mut BufWriter::new(anstream::stdout());
    let outcome = match Command::parse_from(arguments) {
        Command::Run(run) => run.execute(out),
        Command::Generate(generate) => generate.execute(out),
        Command::Bench(bench) => bench.execute(out),
        Command::Quantize(quantize) => quantize.execute(out),
        Command::Compile(compile) => compile.execute(out),
        Command::Inspect(inspect) => inspect.execute(out),
        Command::Report(report) => report.execute(out),
        Command::Diff(diff) => diff.execute(out),
        Command::Devices(devices) => devices.execute(out),
        Command::Completions { shell } => complete(shell, out),
    };
    let flushed = out.flush();
    let Err(error) = outcome.and_then(|()| Ok(flushed?)) else {
        return SUCCESS;
    };
    // A reader such as `head` has seen all that it wanted.
    if error
        .downcast_ref()
        .is_some_and(|error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe)
    {
        return SUCCESS;
    }
    terminal::error(format_args!("{error:#}"));
    if error.is::<terminal::Misuse>() {
        WRONG_USAGE
    } else {
        REFUSED
    }
}

fn complete(shell: Shell, out: &mut dyn Write) -> Result<()> {
    // The generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "enco", &mut script);
    Ok(out.write_all(&script)?)
}
