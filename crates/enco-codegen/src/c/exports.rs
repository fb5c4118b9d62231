//! The Rust side of the header.

use super::renamed;
use crate::library::Port;
use crate::rust::Layers;
use crate::{Library, Platform, Weights};

/// What the archive defines for its users.
pub(super) fn symbols(library: &Library) -> Vec<String> {
    let mut all = vec!["init", "invoke", "release", "init_state", "invoke_with"];
    all.extend(match library.board.weights {
        Weights::Image => &["tensors"][..],
        _ => &["inputs", "outputs"],
    });
    all.extend(library.board.has_layer_hook.then_some("layers"));
    prefixed(library, &all)
}

/// What a self-test adds to those.
pub(super) fn self_test_symbols(library: &Library) -> Vec<String> {
    let mut all = vec!["self_test", "first_wrong_layer"];
    all.extend((!library.board.has_layer_hook).then_some("layers"));
    prefixed(library, &all)
}

fn prefixed(library: &Library, symbols: &[&str]) -> Vec<String> {
    symbols
        .iter()
        .map(|symbol| format!("{}_{symbol}", library.name))
        .collect()
}

/// The function that a user may define.
pub(super) fn panic_handler(library: &Library) -> String {
    format!("{}_on_panic", library.name)
}

/// What a panic does. Only a sealed archive can leave a symbol for the user to define or not.
pub(super) fn panic(library: &Library, platform: &Platform) -> String {
    let telling = match platform.system.is_elf {
        true => include_str!("../../templates/on_panic.rs"),
        false => "fn tell_of_panic() {}\n",
    };
    renamed(telling, library) + include_str!("../../templates/panic.rs")
}

pub(super) fn print(library: &Library, platform: &Platform) -> String {
    let net = &library.name;
    let is_image = library.board.weights == Weights::Image;
    let mut text = renamed(include_str!("../../templates/exports.rs"), library);
    let init = match is_image {
        true => include_str!("../../templates/export_image.rs"),
        false => include_str!("../../templates/export_init.rs"),
    };
    text += &renamed(init, library);
    text += &panic(library, platform);
    if library.self_test.is_some() {
        text += &renamed(include_str!("../../templates/export_self_test.rs"), library);
    }
    if library.names_layers() {
        let names: Vec<_> = Layers::of(&library.program)
            .names
            .into_iter()
            .map(c_string)
            .collect();
        put!(
            text,
            "#[repr(C)]\npub struct Names([*const u8; {}]);\nunsafe impl Sync for Names {{}}",
            names.len()
        );
        put!(
            text,
            "#[unsafe(no_mangle)]\npub static {net}_layers: Names = Names([{}]);",
            names.join(", ")
        );
    }
    for (kind, ports) in ["input", "output"].into_iter().zip(library.ports()) {
        let layouts: Vec<_> = ports
            .iter()
            .map(|port| (port.ty.bytes(), port.ty.dtype.size()))
            .collect();
        let count = ports.len();
        let tensors: String = ports.iter().map(tensor).collect();
        put!(
            text,
            "const {}_LAYOUTS: [(usize, usize); {count}] = {layouts:?};",
            kind.to_uppercase()
        );
        let item = match is_image {
            true => format!("static {}_TENSORS", kind.to_uppercase()),
            false => format!("#[unsafe(no_mangle)]\npub static {net}_{kind}s"),
        };
        put!(text, "{item}: [Tensor; {count}] = [{tensors}];");
    }
    text
}

fn c_string(text: &str) -> String {
    format!("b\"{}\\0\".as_ptr()", text.as_bytes().escape_ascii())
}

fn tensor(port: &Port) -> String {
    let name = c_string(port.name);
    let dtype = c_string(port.ty.dtype.name());
    let dims = port.ty.shape.dims();
    let rank = dims.len();
    let bytes = port.ty.bytes();
    let (scale, zero_point) = port.quant().unwrap_or_default();
    format!(
        "Tensor {{ name: {name}, dtype: {dtype}, rank: {rank}, dims: <[usize]>::as_ptr(&{dims:?}), \
         bytes: {bytes}, scale: {scale:?}, zero_point: {zero_point} }},\n"
    )
}
