//! The `enco` binary, on the sample.

mod compile;
mod diff;
pub(crate) mod echo;
mod generate;
mod gpu;
mod inspect;
mod manual;
mod nnapi;
mod overwriting;
mod pictures;
mod quantize;
mod report;
mod run;
mod sounds;
mod terminal;

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use tempfile::TempDir;

pub(crate) const MODEL: &[u8] = include_bytes!("../models/shapes.tflite");
pub(crate) const IMAGE: &[u8] = include_bytes!("../models/shapes_input.npy");

/// A folder with `shapes.tflite` and `image.npy`, in which commands run.
pub(crate) struct Desk(TempDir);

impl Desk {
    fn new() -> Self {
        let desk = Self(TempDir::new().unwrap());
        desk.write("shapes.tflite", MODEL);
        desk.write("image.npy", IMAGE);
        desk
    }

    fn write(&self, path: &str, bytes: &[u8]) {
        let path = self.0.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }

    fn read(&self, path: impl AsRef<Path>) -> Vec<u8> {
        fs::read(self.0.path().join(path)).unwrap()
    }

    fn has(&self, path: &str) -> bool {
        self.0.path().join(path).exists()
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_enco"));
        command
            .args(line.split_whitespace())
            .current_dir(&self.0)
            .env("ENCO_CACHE", self.0.path().join("cache"));
        command
    }

    /// What a command that succeeds prints.
    fn succeeds(&self, line: &str) -> String {
        String::from_utf8(exits(&mut self.command(line), 0).stdout).unwrap()
    }

    /// Checks that a command exits with 1 and gives this reason.
    #[track_caller]
    fn refuses(&self, line: &str, reason: &str) {
        refuses(&mut self.command(line), reason);
    }
}

#[track_caller]
pub(crate) fn exits(command: &mut Command, status: i32) -> Output {
    let output = command.output().unwrap();
    assert_eq!(
        output.status.code(),
        Some(status),
        "{command:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    output
}

#[track_caller]
pub(crate) fn refuses(command: &mut Command, reason: &str) {
    let Output { stdout, stderr, .. } = exits(command, 1);
    let message = String::from_utf8(stderr).unwrap();
    assert!(
        stdout.is_empty() && message.contains(reason),
        "{command:?}: {message}"
    );
}

#[test]
fn wrong_usage_exits_with_2() {
    let lines = [
        "",
        "walk shapes.tflite",
        "run",
        "run shapes.tflite --threads 0",
        "run shapes.tflite --isa mmx",
        "bench shapes.tflite --shape 0=wide",
        "compile shapes.tflite -o out",
        "compile shapes.tflite -o out --emit cobol",
        "compile shapes.tflite -o out --emit c --name ../net",
        "compile shapes.tflite -o out --emit c --max-ram plenty",
        "compile shapes.tflite -o out --emit c -i image.npy",
    ];
    let desk = Desk::new();
    lines
        .into_iter()
        .for_each(|line| assert!(exits(&mut desk.command(line), 2).stdout.is_empty()));
}
