//! The `enco` binary.

use std::env;
use std::process::ExitCode;

fn main() -> ExitCode {
    enco_cli::execute(env::args_os()).into()
}
