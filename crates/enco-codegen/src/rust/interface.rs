//! The public items: sizes, a module for each input and output, and `run`.
//!
//! A model's names go into string literals and never into documentation, which is Markdown.

use nncc_core::{ALIGN, DType};

use super::literal::bracketed;
use super::{Layers, indent};
use crate::Library;
use crate::library::Port;

const RUN: &str = "\
/// Runs the model once. Tensors are row-major, and described in [`inputs`] and [`outputs`].
///
/// `scratch` is a [`Scratch`], or any bytes that have [`SCRATCH_BYTES`] from a multiple of [`ALIGN`] on.";

const SELF_TEST: &str = "\
/// Runs the model on a built-in input, and compares the outputs with the host's. It resets any state.";

const WRONG_LAYER: &str = "\
/// The same, for when that fails. It finds the first of the [`LAYERS`] whose results are not the host's.";

/// Clippy complains of a function with more.
const CLIPPY_MAX_PARAMETERS: usize = 7;

pub(super) fn print(library: &Library) -> String {
    let ram = library.ram();
    let [inputs, outputs] = library.ports();
    let mut text = String::new();
    let stateful = !library.program.state().is_empty();
    put!(
        text,
        "{RUN}\n{}",
        entry(["run", "invoke", "()"], stateful, Some(&inputs), &outputs)
    );
    if library.self_test.is_some() {
        put!(
            text,
            "{SELF_TEST}\n{}",
            entry(["self_test", "self_test", "()"], stateful, None, &outputs)
        );
        let names = ["first_wrong_layer", "first_wrong_layer", "Option<usize>"];
        put!(
            text,
            "{WRONG_LAYER}\n{}",
            entry(names, stateful, None, &outputs)
        );
    }
    if library.names_layers() {
        let names: Vec<_> = Layers::of(&library.program)
            .names
            .iter()
            .map(|name| format!("{name:?}"))
            .collect();
        let start = format!("pub static LAYERS: [&str; {}] = [", names.len());
        put!(
            text,
            "/// The name of each layer, in the order in which they start.\n{}\n",
            bracketed(&start, &names, "];")
        );
    }
    for (kind, ports) in [("input", &inputs), ("output", &outputs)] {
        let modules: Vec<_> = ports
            .iter()
            .enumerate()
            .map(|(n, port)| describe(kind, n, port))
            .collect();
        put!(
            text,
            "/// The model's {kind}s.\npub mod {kind}s {{\n{}}}\n",
            indent(&modules.join("\n"))
        );
    }
    put!(
        text,
        "/// The alignment of the scratch and the state.\npub const ALIGN: usize = {ALIGN};\n"
    );
    put!(
        text,
        "/// The working memory of one run.\npub const SCRATCH_BYTES: usize = {};\n",
        ram.scratch
    );
    put!(
        text,
        "/// The memory that is kept between runs.\npub const STATE_BYTES: usize = {};\n",
        ram.state
    );
    text += include_str!("../../templates/interface.rs");
    if stateful {
        text += concat!("\n", include_str!("../../templates/state.rs"));
    }
    text
}

/// A safe function around `steps::INNER`: each buffer is a parameter of the one, and a pointer for
/// the other.
fn entry(
    [name, inner, result]: [&str; 3],
    stateful: bool,
    inputs: Option<&[Port]>,
    outputs: &[Port],
) -> String {
    let mut parameters = vec!["scratch: &mut [u8]".to_owned()];
    parameters.extend(stateful.then(|| "state: &mut State".to_owned()));
    let state = if stateful {
        "state.0.as_mut_ptr()"
    } else {
        "core::ptr::null_mut()"
    };
    let mut arguments = vec!["steps::aligned(scratch)?".to_owned(), state.to_owned()];
    for (ports, borrow, pointer) in [
        (inputs, "&", "as_ptr"),
        (Some(outputs), "&mut ", "as_mut_ptr"),
    ] {
        let Some(ports) = ports else { continue };
        parameters.extend(ports.iter().map(|Port { identifier, ty, .. }| {
            format!(
                "{identifier}: {borrow}[{}; {}]",
                element(ty.dtype),
                ty.shape.count()
            )
        }));
        let pointers: Vec<_> = ports
            .iter()
            .map(|port| format!("{}.{pointer}().cast()", port.identifier))
            .collect();
        arguments.push(bracketed("[", &pointers, "]"));
    }
    let lints = if parameters.len() > CLIPPY_MAX_PARAMETERS {
        "#[allow(clippy::too_many_arguments)]\n"
    } else {
        ""
    };
    let signature = bracketed(
        &format!("pub fn {name}("),
        &parameters,
        &format!(") -> Result<{result}, Error>"),
    );
    let call = indent(&bracketed(&format!("steps::{inner}("), &arguments, ")"));
    let safety = "// SAFETY: the types give each buffer its size and alignment, and the borrows keep them apart.";
    format!(
        "{lints}{signature} {{\n{}}}\n",
        indent(&format!("{safety}\nunsafe {{\n{call}}}"))
    )
}

/// The module for one input or output.
fn describe(kind: &str, position: usize, port: &Port) -> String {
    let Port {
        name,
        identifier,
        ty,
    } = port;
    let mut items = String::new();
    put!(
        items,
        "/// Its name in the model.\npub const NAME: &str = {name:?};"
    );
    put!(
        items,
        "/// Its shape.\npub const SHAPE: [usize; {}] = {:?};",
        ty.shape.rank(),
        ty.shape.dims()
    );
    put!(
        items,
        "/// Its number of elements.\npub const LEN: usize = {};",
        ty.shape.count()
    );
    put!(
        items,
        "/// How one {} is stored.\npub type Element = {};",
        ty.dtype,
        element(ty.dtype)
    );
    if let Some((scale, zero_point)) = port.quant() {
        put!(
            items,
            "/// The real size of one step.\npub const SCALE: f32 = {scale:?};"
        );
        put!(
            items,
            "/// The stored value that means zero.\npub const ZERO_POINT: i32 = {zero_point};"
        );
        items += include_str!("../../templates/quantized.rs");
    }
    format!(
        "/// The {kind} at position {position}.\npub mod {identifier} {{\n{}}}\n",
        indent(&items)
    )
}

/// A type for which any bytes are a value, since kernels write the outputs.
fn element(dtype: DType) -> String {
    match dtype {
        DType::Bool => "u8".into(),
        DType::F16 => "u16".into(),
        other => format!("{other:?}").to_lowercase(),
    }
}
