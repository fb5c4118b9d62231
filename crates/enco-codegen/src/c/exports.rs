//! The Rust side of the header.

use super::renamed;
use crate::Library;
use crate::library::Port;

/// All that the archive defines for its users.
pub(super) fn symbols(library: &Library) -> Vec<String> {
    let always = [
        "inputs",
        "outputs",
        "init",
        "invoke",
        "release",
        "init_state",
        "invoke_with",
    ];
    let all = always
        .into_iter()
        .chain(library.self_test.as_ref().map(|_| "self_test"));
    all.map(|symbol| format!("{}_{symbol}", library.name))
        .collect()
}

pub(super) fn print(library: &Library) -> String {
    let mut text = renamed(include_str!("../../templates/exports.rs"), library);
    text += include_str!("../../templates/panic.rs");
    if library.self_test.is_some() {
        text += &renamed(include_str!("../../templates/export_self_test.rs"), library);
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
        put!(
            text,
            "#[unsafe(no_mangle)]\npub static {}_{kind}s: [Tensor; {count}] = [{tensors}];",
            library.name
        );
    }
    text
}

fn tensor(port: &Port) -> String {
    let c_string = |text: &str| format!("b\"{}\\0\".as_ptr()", text.as_bytes().escape_ascii());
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
