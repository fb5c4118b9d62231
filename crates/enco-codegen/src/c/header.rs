//! The header, for C99 and C++.

use nncc_core::ALIGN;

use super::renamed;
use crate::library::{NOTICE, Port};
use crate::platform::Arch;
use crate::rust::{Layers, alignment};
use crate::{Library, Platform, Weights};

const SELF_TEST: &str = "
/* Runs the model on a built-in input, and compares the outputs with the host's. It needs no net_init before it,
   unless the weights are an image, and leaves the state reset. */
int net_self_test(void *arena, void *const outputs[]);
";

const WRONG_LAYER: &str = "
/* The same, for when that fails. It gives the name of the first layer whose results are not the host's, or null. */
const char *net_first_wrong_layer(void *arena, void *const outputs[]);
";

const LAYER_HOOK: &str = "
/* Yours to define. It is called before and after each piece of a layer's work, of which there may be many. */
void net_on_layer(size_t layer, int has_ended);
";

const PANIC_HANDLER: &str = "
/* You may define it. It is called if a check inside the library fails, and if it returns the program traps. */
void net_on_panic(void);
";

/// The functions that only an archive has.
pub(super) fn archive_notes(library: &Library, platform: &Platform) -> String {
    let mut text = String::new();
    if library.self_test.is_some() {
        text += WRONG_LAYER;
    }
    if library.names_layers() {
        put!(
            text,
            "\n#define NET_LAYER_COUNT {}",
            Layers::of(&library.program).names.len()
        );
        put!(text, "extern const char *const net_layers[];");
    }
    if library.board.has_layer_hook {
        text += LAYER_HOOK;
    }
    if platform.system.is_elf {
        text += PANIC_HANDLER;
    }
    renamed(&text, library)
}

/// `notes` follow the functions.
pub(crate) fn print(library: &Library, platform: &Platform, notes: &str) -> String {
    let net = library.name.to_string().to_uppercase();
    let ram = library.ram();
    let mut text = format!("/* {NOTICE}\n   For {platform}. */\n\n");
    put!(
        text,
        "#ifndef {net}_H\n#define {net}_H\n\n#include <stddef.h>\n#include <stdint.h>\n"
    );
    if platform.system.arch == Arch::Arm {
        // Compilers define this macro for the hard float ABI.
        let (wrong, abi) = if platform.system.is_hard_float {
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
    if library.board.weights == Weights::Image {
        put!(
            text,
            "\n#define {net}_WEIGHTS_ALIGN {}",
            alignment(library.kernels)
        );
        text += &renamed(include_str!("../../templates/init_image.h"), library);
    } else {
        text += &renamed(include_str!("../../templates/init.h"), library);
    }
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
