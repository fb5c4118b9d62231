//! Help, completions, colours and pipes.

use std::io;

use crate::{Desk, exits};

#[test]
fn each_command_has_examples_whose_flags_exist() {
    let desk = Desk::new();
    for command in [
        "run",
        "generate",
        "bench",
        "compile",
        "inspect",
        "report",
        "diff",
        "completions",
    ] {
        let help = desk.succeeds(&format!("{command} --help"));
        let (flags, examples) = help.split_once("\nExamples:\n").expect(command);
        for flag in examples
            .split_whitespace()
            .filter(|word| word.starts_with("--"))
        {
            assert!(
                flags.contains(flag.trim_end_matches([',', '.'])),
                "{command} {flag}"
            );
        }
    }
}

#[test]
fn completions_know_the_flags() {
    for shell in ["bash", "zsh", "fish", "powershell"] {
        assert!(
            Desk::new()
                .succeeds(&format!("completions {shell}"))
                .contains("sample-rate"),
            "{shell}"
        );
    }
}

#[test]
fn a_pipe_gets_no_colour_unless_it_is_forced() {
    let desk = Desk::new();
    for (line, status) in [
        ("run shapes.tflite -i image.npy", 0),
        ("run absent.tflite", 1),
    ] {
        for (force, is_coloured) in [("", false), ("1", true)] {
            let output = exits(
                desk.command(line)
                    .env_remove("NO_COLOR")
                    .env("CLICOLOR_FORCE", force),
                status,
            );
            assert_eq!(
                [output.stdout, output.stderr].concat().contains(&0x1b),
                is_coloured,
                "{line}"
            );
        }
    }
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    let desk = Desk::new();
    for line in [
        "inspect shapes.tflite",
        "inspect shapes.tflite --show text",
        "run shapes.tflite -i image.npy",
        "diff shapes.tflite -i image.npy --all",
        "completions bash",
        "--help",
    ] {
        let (_, writer) = io::pipe().unwrap();
        assert_eq!(
            exits(desk.command(line).stdout(writer), 0).stderr,
            b"",
            "{line}"
        );
    }
}
