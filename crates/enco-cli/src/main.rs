//! The `enco` command. It exits with 0 on success, 1 if a model or an input is refused, and 2 on wrong usage.

#![forbid(unsafe_code)]

mod bench;
mod compile;
mod inputs;
mod inspect;
mod load;
mod npy;
mod profile;
mod run;
mod set;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;

/// Runs trained neural networks, or compiles them into libraries.
#[derive(Parser)]
#[command(name = "enco", version)]
enum Command {
    /// Runs a model on inputs from files
    Run(run::Run),
    /// Times a model
    Bench(bench::Bench),
    /// Compiles a model into a library
    Compile(compile::Compile),
    /// Describes a model
    Inspect(inspect::Inspect),
}

fn main() -> ExitCode {
    let out: &mut dyn Write = &mut io::stdout();
    let outcome = match Command::parse() {
        Command::Run(run) => run.execute(out),
        Command::Bench(bench) => bench.execute(out),
        Command::Compile(compile) => compile.execute(out),
        Command::Inspect(inspect) => inspect.execute(out),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error)
            if error
                .downcast_ref()
                .is_some_and(|error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            let _ = writeln!(io::stderr(), "error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
