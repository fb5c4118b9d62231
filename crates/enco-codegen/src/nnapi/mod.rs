//! A library as C++ that drives the Android Neural Networks API, with neurun's kernels for what
//! that lacks.
//!
//! ```
//! use enco_codegen::nnapi::{FeatureLevel, Split};
//!
//! let mut code: coco_ir::Code = "
//!     input %x: float32[4]
//!     %y = Unary(Exp) %x @grow
//!     output %y
//! "
//! .parse()?;
//! enco_passes::specialize(&mut code, &[nncc_core::Shape::new([4])?], &enco_passes::NoEvaluator)?;
//! let cpu = neurun_cpu::Cpu::for_target(neurun_cpu::Target::Portable);
//! let split = Split::new(code, FeatureLevel::V1_1, cpu.into())?;
//! assert!(split.to_string().contains(r#"Exp "grow": EXP of float32 needs feature level 1.2"#));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod call;
mod express;
mod level;
mod model;
mod multipliers;
mod print;
mod split;
#[cfg(test)]
mod tests;

pub use self::level::FeatureLevel;
use self::print::Source;
pub use self::split::{Block, Split};
use crate::c::{self, renamed};
use crate::library::NOTICE;
use crate::{Files, Flash, Generated, Library, Optimize, Platform, Ram, Result};

/// `NAME.h`, `NAME.cpp`, `NAME.bin`, `NAME.S` and `CMakeLists.txt`, with the headers that they
/// include. Host blocks add `libNAME_host.a`, which is built as [`c::archive`] builds its own.
///
/// The library's program comes from [`Split::plan`], at this `level`.
pub fn sources(
    library: &Library,
    level: FeatureLevel,
    platform: &Platform,
    optimize: Optimize,
    progress: &mut dyn FnMut(&str),
) -> Result<Generated> {
    let name = &library.name;
    let source = Source::new(library, level)?;
    let mut files = Files::new(&format!("{name}-nnapi"));
    let recorded = library.self_test.iter().flat_map(|test| {
        test.inputs
            .iter()
            .chain(&test.outputs)
            .chain(test.android_outputs.iter().flatten())
    });
    let self_test = recorded.map(|bytes| bytes.len()).sum();
    let mut flash = Flash {
        weights: source.data.len().saturating_sub(self_test),
        self_test,
        code: None,
    };
    if !source.host.is_empty() {
        let (archive, weights) =
            c::host::archive(library, &source.host, platform, optimize, progress)?;
        files.add(format!("lib{name}_host.a"), archive);
        flash.weights += weights;
    }
    let filled = |template: &str| format!("/* {NOTICE} */\n\n{}", renamed(template, library));
    let notes = renamed(include_str!("../../templates/nnapi/notes.h"), library);
    files.add(
        format!("{name}.h"),
        c::header::print(library, platform, &notes),
    );
    files.add(
        format!("{name}_support.h"),
        filled(include_str!("../../templates/nnapi/support.h")),
    );
    files.add(
        "neurun/NeuralNetworks.h",
        include_str!("../../templates/nnapi/NeuralNetworks.h"),
    );
    let assembly = filled(include_str!("../../templates/nnapi/data.S"));
    files.add(
        format!("{name}.S"),
        assembly.replace("\"NAME.bin\"", &format!("\"{name}.bin\"")),
    );
    files.add("CMakeLists.txt", cmake(library, !source.host.is_empty()));
    files.add(format!("{name}.cpp"), source.text);
    files.add(format!("{name}.bin"), &source.data[..]);
    Ok(Generated {
        files,
        ram: Ram::of(&library.program),
        flash,
    })
}

fn cmake(Library { name, .. }: &Library, has_host: bool) -> String {
    let mut text = format!("# {NOTICE}\n\n");
    let here = "${CMAKE_CURRENT_SOURCE_DIR}";
    put!(
        text,
        "cmake_minimum_required(VERSION 3.13)\nproject({name} LANGUAGES CXX ASM)\n"
    );
    put!(
        text,
        "set(NEURALNETWORKS_LIBRARY neuralnetworks CACHE STRING \"The name or the path of NNAPI's library\")\n"
    );
    put!(
        text,
        "add_library({name} STATIC {name}.cpp {name}.S)\nadd_library({name}::{name} ALIAS {name})"
    );
    put!(
        text,
        "set_source_files_properties({name}.S PROPERTIES OBJECT_DEPENDS \"{here}/{name}.bin\")"
    );
    put!(
        text,
        "set_target_properties({name} PROPERTIES POSITION_INDEPENDENT_CODE ON)"
    );
    put!(text, "target_compile_features({name} PRIVATE cxx_std_11)");
    put!(text, "target_include_directories({name} PUBLIC \"{here}\")");
    let host = if has_host {
        format!("\"{here}/lib{name}_host.a\" ")
    } else {
        String::new()
    };
    put!(
        text,
        "target_link_libraries({name} PRIVATE {host}\"${{NEURALNETWORKS_LIBRARY}}\")"
    );
    text
}
