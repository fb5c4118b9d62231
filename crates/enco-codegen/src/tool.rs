//! Running the programs of the Rust toolchain.

use std::io::{self, BufRead, BufReader, ErrorKind};
use std::process::{Command, Stdio};

use crate::{Error, Result};

/// Runs `command`, and returns what it prints.
pub(crate) fn output(command: &mut Command) -> Result<String> {
    let output = command.output().map_err(|cause| not_run(command, &cause))?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout)
            .trim_end()
            .to_owned()),
        false => Err(failed(command, &String::from_utf8_lossy(&output.stderr))),
    }
}

/// Runs `command`, and shows `watch` each line of its standard error as it comes.
pub(crate) fn watched(command: &mut Command, mut watch: impl FnMut(&str)) -> Result<()> {
    let spawned = command
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn();
    let mut child = spawned.map_err(|cause| not_run(command, &cause))?;
    let mut log = String::new();
    let lines = BufReader::new(child.stderr.take().expect("it is piped")).split(b'\n');
    for line in lines.map_while(io::Result::ok) {
        let line = String::from_utf8_lossy(&line);
        watch(line.trim());
        put!(log, "{line}");
    }
    let status = child.wait().map_err(|cause| not_run(command, &cause))?;
    if status.success() {
        Ok(())
    } else {
        Err(failed(command, &log))
    }
}

fn not_run(command: &Command, cause: &io::Error) -> Error {
    match cause.kind() {
        ErrorKind::NotFound => Error::MissingTool(command.get_program().display().to_string()),
        _ => failed(command, &cause.to_string()),
    }
}

fn failed(command: &Command, output: &str) -> Error {
    Error::Tool {
        tool: command.get_program().display().to_string(),
        output: output.trim_end().to_owned(),
    }
}
