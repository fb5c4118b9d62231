//! Some runs of a program's steps as Rust, for code in another language to call between its own.

use neurun_core::{Location, Stage, Step};

use super::literal::Parameters;
use super::steps::Printer;
use super::{Data, NO_HOOK, indent, storage};
use crate::{Files, Library, Ram, Result, Weights};

/// The module `steps`, whose `invoke` runs the block that an int64 after the program's inputs
/// numbers, and the size of its weights. Those go into `files`.
pub(crate) fn source(
    library: &Library,
    blocks: &[&[Step]],
    files: &mut Files,
) -> Result<(String, usize)> {
    let constants = blocks
        .iter()
        .copied()
        .flatten()
        .flat_map(|step| &step.inputs)
        .filter_map(|input| match input {
            Location::Constant(bytes) => Some(bytes),
            _ => None,
        });
    let weights = Data::new([constants.collect()], library.kernels)?;
    let parameters = Parameters::default();
    let mut printer = Printer::new(&weights, &parameters);
    let mut arms = String::new();
    for (number, &steps) in blocks.iter().enumerate() {
        let calls = printer.stages(&[Stage::Steps(steps.to_vec())])?;
        put!(arms, "{number} => {{\n{}}}", indent(&calls));
    }

    let program = &library.program;
    let inputs = program.inputs().len();
    let bytes = weights.bytes().len();
    let mut text = format!(
        "const SCRATCH_BYTES: usize = {};\n\nmod steps {{\n",
        Ram::of(program).scratch
    );
    text += include_str!("../../templates/steps.rs");
    text += &storage::built_in("WEIGHTS", "weights.bin", bytes, &Weights::BuiltIn)?;
    put!(text, "const IS_OBSERVABLE: bool = false;\n{NO_HOOK}");
    put!(
        text,
        "const KERNELS: k::Target = k::Target::{:?};",
        library.kernels
    );
    put!(text, "pub(super) const INPUTS: usize = {};", inputs + 1);
    put!(
        text,
        "pub(super) const OUTPUTS: usize = {};",
        program.outputs().len()
    );
    put!(
        text,
        "unsafe fn program(m: &Memory) -> Result<(), Error> {{"
    );
    put!(
        text,
        "match integer(m.input({inputs}, 0..8)) {{\n{arms}_ => {{}}\n}}\nOk(())\n}}\n{}}}",
        printer.functions
    );
    files.add("src/weights.bin", weights.bytes());
    Ok((text, bytes))
}
