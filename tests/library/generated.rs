//! Builds generated Rust with warnings denied, and runs it. It is all one program, so that the
//! kernels are built once, and a debug build, so that Rust checks each pointer's alignment.

use std::fs;
use std::path::Path;
use std::process::Command;

use enco::{Compile, Emit, Input, Optimize, Target, Tensor};

use crate::cases::{Case, FAILS_AFTER_AN_UPDATE, STATIC};
use crate::{answer, image, model, sample, tensors};

const MANIFEST: &str = r#"
[package]
name = "cases"
edition = "2024"

[dependencies]
neurun-kernels = { package = "shapes-kernels", path = "shapes/kernels" }
shapes = { path = "shapes" }

[profile.dev]
debug = false

[workspace]
"#;

const SAMPLE_CHECKS: &str = "
    use shapes::outputs::probabilities::{dequantize, quantize};
    assert_eq!([-1.0, 0.25, 1.5 / 256.0, f32::INFINITY].map(quantize), [-128, -64, -126, 127]);
    assert_eq!(dequantize(-64), 0.25);

    let mut scores = [0; 4];
    let mut bytes = vec![0xa5; shapes::SCRATCH_BYTES + shapes::ALIGN];
    shapes::run(&mut bytes[1..], &IMAGE, &mut scores).unwrap();
    assert_eq!(scores, ANSWER);
    let short = &mut bytes[..shapes::SCRATCH_BYTES - 1];
    assert_eq!(shapes::run(short, &IMAGE, &mut scores), Err(shapes::Error::Memory));

    scores.fill(0);
    cases::rolled::run(&mut bytes, &IMAGE, &mut scores).unwrap();
    assert_eq!(scores, ANSWER);
    assert!(2 * cases::rolled::SCRATCH_BYTES < shapes::SCRATCH_BYTES);

    assert_eq!(cases::damaged::self_test(&mut bytes, &mut scores), Err(cases::damaged::Error::SelfTest(0)));
";

const TORN_STATE_CHECKS: &str = "
    let (mut state, mut count) = (cases::fallible::State::new(), [0]);
    assert!(matches!(cases::fallible::run(&mut bytes, &mut state, &[5], &mut count), Err(cases::fallible::Error::Step(..))));
    assert_eq!(cases::fallible::run(&mut bytes, &mut state, &[0], &mut count), Err(cases::fallible::Error::TornState));
    state.reset();
    (0..2).for_each(|_| cases::fallible::run(&mut bytes, &mut state, &[0], &mut count).unwrap());
    assert_eq!(count, [2]);
";

#[test]
fn generated_code_gives_the_right_answers() {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("generated");
    let _ = fs::remove_dir_all(folder.join("src"));
    let mut library = String::from("#![no_std]\n");
    let mut main = String::new();
    let mut include =
        |name: &str| library += &format!("pub mod {name} {{ include!(\"{name}.rs\"); }}\n");

    let image = image();
    sample()
        .compile(&portable(Emit::Rust, "shapes", None))
        .unwrap()
        .files
        .write(folder.join("shapes"))
        .unwrap();
    main += &format!(
        "const IMAGE: [i8; 3072] = {};\nconst ANSWER: [i8; 4] = {:?};",
        array(&image),
        answer()
    );
    main += SAMPLE_CHECKS;

    let mut rolled = portable(Emit::Module, "rolled", None);
    rolled.optimize = Some(Optimize::Size);
    sample()
        .compile(&rolled)
        .unwrap()
        .files
        .write(folder.join("src"))
        .unwrap();
    include("rolled");

    // A self-test must notice weights that were flashed wrongly.
    let damaged = sample()
        .compile(&portable(Emit::Module, "damaged", Some(&[(&image).into()])))
        .unwrap();
    damaged.files.write(folder.join("src")).unwrap();
    fs::write(
        folder.join("src/damaged.weights.bin"),
        vec![0; damaged.flash.weights],
    )
    .unwrap();
    include("damaged");

    let fallible = model(FAILS_AFTER_AN_UPDATE)
        .compile(&portable(Emit::Module, "fallible", None))
        .unwrap();
    fallible.files.write(folder.join("src")).unwrap();
    include("fallible");
    main += TORN_STATE_CHECKS;

    for case in STATIC {
        let inputs = tensors(case.runs[0].0);
        let inputs: Vec<_> = inputs.iter().map(Input::from).collect();
        let module = model(case.text)
            .compile(&portable(Emit::Module, case.name, Some(&inputs)))
            .unwrap();
        module.files.write(folder.join("src")).unwrap();
        include(case.name);
        main += &checks(case, module.ram.state > 0);
    }

    fs::write(folder.join("src/lib.rs"), library).unwrap();
    fs::write(
        folder.join("src/main.rs"),
        format!("fn main() {{\n{main}}}\n"),
    )
    .unwrap();
    fs::write(folder.join("Cargo.toml"), MANIFEST).unwrap();
    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .args(["run", "--quiet", "--offline", "--target-dir", "target"])
        .env("RUSTFLAGS", "-Dwarnings");
    let output = cargo.current_dir(folder).output().unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
}

fn portable<'a>(emit: Emit, name: &'a str, self_test: Option<&'a [Input<'a>]>) -> Compile<'a> {
    let mut request = Compile::new(emit, name);
    request.isa = Some(Target::Portable);
    request.self_test = self_test;
    request
}

/// A block that makes the case's runs, then the self-test, which resets the state, and then the
/// runs again.
fn checks(Case { name, runs, .. }: &Case, stateful: bool) -> String {
    let mut text = format!("{{\nuse cases::{name}::*;\nlet mut scratch = Scratch::new();\n");
    let memory = if stateful {
        "&mut scratch, &mut state"
    } else {
        "&mut scratch"
    };
    if stateful {
        text += "let mut state = const { State::new() };\n";
    }
    let mut outputs = String::new();
    for n in 0..tensors(runs[0].1).len() {
        text += &format!("let mut y{n} = [Default::default(); _];\n");
        outputs += &format!(", &mut y{n}");
    }
    text += "for _ in 0..2 {\n";
    for (inputs, expected) in *runs {
        let inputs: String = tensors(inputs)
            .iter()
            .map(|x| format!(", &{}", array(x)))
            .collect();
        text += &format!("scratch.fill(0xa5);\nrun({memory}{inputs}{outputs}).unwrap();\n");
        for (n, y) in tensors(expected).iter().enumerate() {
            text += &format!("assert_eq!(y{n}, {}, {name:?});\n", array(y));
        }
    }
    text + &format!("self_test({memory}{outputs}).unwrap();\n}}\n}}\n")
}

fn array(tensor: &Tensor) -> String {
    let numbers = tensor.numbers();
    if tensor.dtype().is_float() {
        return format!("{numbers:?}");
    }
    format!(
        "{:?}",
        numbers
            .into_iter()
            .map(|number| number as i64)
            .collect::<Vec<_>>()
    )
}
