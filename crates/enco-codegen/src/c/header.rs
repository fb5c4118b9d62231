//! The header, for C99 and C++.

use nncc_core::ALIGN;

use super::renamed;
use crate::library::{NOTICE, Port};
use crate::platform::Cfg;
use crate::{Library, Platform, Ram};

const SELF_TEST: &str = "
/* Runs the model on a built-in input, and compares the outputs with the host's. It needs no net_init before it,
   and leaves the state reset. */
int net_self_test(void *arena, void *const outputs[]);
";

/// `notes` follow the functions.
pub(crate) fn print(library: &Library, platform: &Platform, cfg: &Cfg, notes: &str) -> String {
    let net = library.name.to_string().to_uppercase();
    let ram = Ram::of(&library.program);
    let mut text = format!("/* {NOTICE}\n   For {platform}. */\n\n");
    put!(
        text,
        "#ifndef {net}_H\n#define {net}_H\n\n#include <stddef.h>\n#include <stdint.h>\n"
    );
    if cfg.has("arch", "arm") {
        // Compilers define this macro for the hard float ABI.
        let (wrong, abi) = if cfg.has("abi", "eabihf") {
            ("!", "hard")
        } else {
            ("", "soft")
        };
        put!(
            text,
            "#if defined(__arm__) && {wrong}defined(__ARM_PCS_VFP)"
        );
        put!(
            text,
            "#error \"lib{}.a has the {abi} float ABI: match -mfloat-abi and enco's --target\"",
            library.name
        );
        put!(text, "#endif\n");
    }
    put!(
        text,
        "#define {net}_ARENA_BYTES {} /* everything mutable: state and scratch */",
        ram.state + ram.scratch
    );
    put!(text, "#define {net}_ARENA_ALIGN {ALIGN}");
    put!(
        text,
        "#define {net}_STATE_BYTES {}\n#define {net}_SCRATCH_BYTES {}\n",
        ram.state,
        ram.scratch
    );
    for (kind, ports) in ["INPUT", "OUTPUT"].into_iter().zip(library.ports()) {
        put!(text, "#define {net}_{kind}_COUNT {}\n", ports.len());
        for (n, Port { name, ty, .. }) in ports.into_iter().enumerate() {
            put!(
                text,
                "/* \"{}\": {}{} */",
                harmless(name),
                ty.dtype,
                ty.shape
            );
            put!(text, "#define {net}_{kind}_{n}_BYTES {}", ty.bytes());
            put!(
                text,
                "#define {net}_{kind}_{n}_ELEMENTS {}\n",
                ty.shape.count()
            );
        }
    }
    put!(text, "#ifdef __cplusplus\nextern \"C\" {{\n#endif\n");
    text += &renamed(include_str!("../../templates/header.h"), library);
    if library.self_test.is_some() {
        text += &renamed(SELF_TEST, library);
    }
    text + notes + "\n#ifdef __cplusplus\n}\n#endif\n\n#endif\n"
}

/// `name` for a comment: one line of ASCII, which cannot end the comment or make a trigraph.
pub(crate) fn harmless(name: &str) -> String {
    name.as_bytes()
        .escape_ascii()
        .to_string()
        .replace('*', "\\x2a")
        .replace('?', "\\x3f")
}
