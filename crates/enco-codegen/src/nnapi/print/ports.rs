//! The tables that describe inputs and outputs, and the self-test's run of them.

use nncc_core::Blob;

use super::{Data, float, list};
use crate::Library;
use crate::library::Port;
use crate::rust::tolerance;

const KINDS: [&str; 2] = ["input", "output"];

/// What the tables and the self-test refer to.
pub(super) fn private(library: &Library, data: &Data) -> String {
    let mut text = String::new();
    for (kind, ports) in KINDS.into_iter().zip(library.ports()) {
        for (n, port) in ports
            .iter()
            .enumerate()
            .filter(|(_, port)| !port.ty.shape.is_empty())
        {
            put!(
                text,
                "const size_t {kind}{n}[] = {{{}}};",
                list(port.ty.shape.iter())
            );
        }
    }
    if let Some(test) = &library.self_test {
        let inputs = test
            .inputs
            .iter()
            .map(|bytes| data.pointer(bytes))
            .chain(["nullptr".to_owned()]);
        put!(
            text,
            "\nconst void *const recorded[] = {{{}}};",
            list(inputs)
        );
        let mut answers = vec![comparison(library, &test.outputs, data)];
        answers.extend(
            test.android_outputs
                .iter()
                .map(|outputs| comparison(library, outputs, data)),
        );
        if answers.len() > 1 {
            put!(
                text,
                "\n// The second answer is stock Android's, whose multipliers differ in their last bits."
            );
        }
        let answers = answers.join(") ||\n         (");
        put!(
            text,
            "\nbool matches(void *const outputs[]) {{\n  return ({answers});\n}}"
        );
    }
    text + "\n"
}

/// An expression for whether all of `outputs` are as expected.
fn comparison(library: &Library, expected: &[Blob], data: &Data) -> String {
    let mut terms = Vec::new();
    for (n, (bytes, ty)) in expected.iter().zip(library.program.outputs()).enumerate() {
        let (element, count, limit) = match tolerance(ty, bytes) {
            Some(limit) => (
                if ty.dtype.size() == 4 {
                    "float"
                } else {
                    "double"
                },
                ty.shape.count(),
                limit,
            ),
            None => ("uint8_t", ty.bytes(), 0.0),
        };
        terms.push(format!(
            "agree<{element}>(outputs[{n}], {}, {count}, {limit:?})",
            data.pointer(bytes)
        ));
    }
    if terms.is_empty() {
        "outputs != nullptr".into()
    } else {
        terms.join(" &&\n          ")
    }
}

pub(super) fn tables(library: &Library) -> String {
    let mut text = String::new();
    let net = &library.name;
    for (kind, ports) in KINDS.into_iter().zip(library.ports()) {
        // C++ has no empty arrays.
        put!(
            text,
            "const {net}_tensor {net}_{kind}s[{}] = {{",
            ports.len().max(1)
        );
        for (n, port @ Port { name, ty, .. }) in ports.iter().enumerate() {
            let dims = if ty.shape.is_empty() {
                "nullptr".to_owned()
            } else {
                format!("{kind}{n}")
            };
            let (scale, zero_point) = port.quant().unwrap_or_default();
            let name = literal(name);
            let rank = ty.shape.rank();
            let bytes = ty.bytes();
            let scale = float(scale);
            put!(
                text,
                "  {{{name}, \"{}\", {rank}, {dims}, {bytes}, {scale}, {zero_point}}},",
                ty.dtype
            );
        }
        put!(text, "}};\n");
    }
    text
}

/// An octal escape has three digits at most, so it cannot swallow the next letter. `?` could start
/// a trigraph.
fn literal(text: &str) -> String {
    let escaped = text.bytes().map(|byte| match byte {
        b' '..=b'~' if !b"\"\\?".contains(&byte) => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    });
    format!("\"{}\"", escaped.collect::<String>())
}
