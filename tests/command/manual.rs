//! The commands in the manual print what it says they do.

use std::fs;
use std::path::Path;

use crate::Desk;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

#[test]
fn the_page_on_the_command_line_is_true() {
    assert!(replay("docs/command-line.md") > 10);
}

#[test]
fn so_is_the_page_on_nnapi() {
    assert_eq!(replay("docs/nnapi.md"), 2);
}

#[test]
fn so_is_the_page_on_generating() {
    assert_eq!(replay("docs/generate.md"), 2);
}

#[test]
fn so_is_the_page_on_quantising() {
    assert_eq!(replay("docs/quantize.md"), 2);
}

#[test]
fn so_is_the_readme() {
    assert_eq!(replay("README.md"), 1);
}

#[test]
fn the_page_names_every_flag_of_its_commands() {
    let desk = Desk::new();
    let pages = ["run", "bench", "inspect", "report", "diff"]
        .map(|command| (command, "docs/command-line.md"));
    for (command, page) in pages.into_iter().chain([
        ("generate", "docs/generate.md"),
        ("quantize", "docs/quantize.md"),
    ]) {
        let page = fs::read_to_string(Path::new(ROOT).join(page)).unwrap();
        let help = desk.succeeds(&format!("{command} -h"));
        let flags = help
            .lines()
            .filter(|line| line.trim_start().starts_with('-'));
        for flag in
            flags.filter_map(|line| line.split_whitespace().find(|word| word.starts_with("--")))
        {
            assert!(page.contains(flag), "{command} {flag}");
        }
    }
}

/// Runs each `$ enco` line of a page's `console` blocks beside a copy of the samples, and returns
/// their number.
fn replay(page: &str) -> usize {
    let desk = Desk::new();
    let page = fs::read_to_string(Path::new(ROOT).join(page))
        .unwrap()
        .replace('\r', "");
    for folder in [
        "tests/models",
        "tests/models/pictures",
        "tests/models/counter",
        "tests/models/float",
        "tests/models/float/samples",
    ] {
        let paths = fs::read_dir(Path::new(ROOT).join(folder))
            .unwrap()
            .map(|entry| entry.unwrap().path());
        for path in paths.filter(|path| path.is_file()) {
            desk.write(
                &format!("{folder}/{}", path.file_name().unwrap().display()),
                &fs::read(path).unwrap(),
            );
        }
    }
    let blocks = page
        .split("```")
        .filter_map(|block| block.strip_prefix("console\n"));
    let exchanges = blocks
        .flat_map(|block| block.split("$ enco ").skip(1))
        .inspect(|exchange| {
            let exchange = exchange.replace("\\\n", "");
            let (line, expected) = exchange.split_once('\n').unwrap();
            let (line, file) = line
                .split_once(" > ")
                .map_or((line, None), |(line, file)| (line, Some(file)));
            let mut output = desk.command(line).output().unwrap();
            file.inspect(|file| desk.write(file, &std::mem::take(&mut output.stdout)));
            let found = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
            assert!(
                matches(expected.trim_end(), found.trim_end()),
                "enco {line}\n{found}"
            );
            assert_eq!(
                output.status.success(),
                !expected.contains("error:"),
                "enco {line}"
            );
        });
    exchanges.count()
}

/// Whether `text` is `pattern` with something in place of each `…`.
fn matches(pattern: &str, text: &str) -> bool {
    let Some((head, pattern)) = pattern.split_once('…') else {
        return pattern == text;
    };
    text.strip_prefix(head).is_some_and(|text| {
        let mut starts = text.char_indices().map(|(at, _)| at).chain([text.len()]);
        starts.any(|at| matches(pattern, &text[at..]))
    })
}
