//! Prepares what xtask/bench/compare.py needs, and runs it.

use std::ffi::OsString;
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result};

use crate::{root, run};

pub(crate) fn compare(arguments: &[OsString]) -> Result<ExitStatus> {
    let scripts = root().join("xtask/bench");
    let target = root().join("target");
    let peers = target.join("bench/peers");
    let python = || Command::new(peers.join("bin/python"));
    if !peers.join("bin/pip").exists() {
        run(Command::new("python3").args(["-m", "venv"]).arg(&peers))
            .context("the peers need python3 and its venv module")?;
    }
    let install = [
        "-m",
        "pip",
        "install",
        "--quiet",
        "--no-deps",
        "--requirement",
    ];
    run(python().args(install).arg(scripts.join("requirements.txt")))?;

    let has = |options: &[&str]| {
        let names = arguments.iter().map(|argument| argument.to_string_lossy());
        names
            .into_iter()
            .any(|name| options.contains(&name.split('=').next().unwrap_or_default()))
    };
    if has(&["--enco", "--package", "--help", "-h"]) {
        // There is nothing to build.
    } else if has(&["--jobs", "--scale"]) {
        let install = [
            "-m",
            "pip",
            "install",
            "--quiet",
            "--no-deps",
            "--upgrade",
            "--target",
        ];
        run(python()
            .args(install)
            .arg(target.join("bench/package"))
            .arg(root().join("crates/enco-python")))?;
    } else {
        let build = [
            "build",
            "--release",
            "--package",
            "enco-cli",
            "--target-dir",
        ];
        run(Command::new(env!("CARGO"))
            .current_dir(root())
            .args(build)
            .arg(target))?;
    }
    Ok(python()
        .arg(scripts.join("compare.py"))
        .args(arguments)
        .status()?)
}
