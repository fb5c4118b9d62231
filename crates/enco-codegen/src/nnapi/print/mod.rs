//! `NAME.cpp`, and the bytes that it reads.
//!
//! A model's names appear only in comments and in string literals, and are escaped in both.

mod network;
mod ports;
mod subnet;

use std::cell::RefCell;
use std::collections::HashMap;

use enco_passes::GlobalData;
use neurun_core::Step;
use nncc_core::{ALIGN, Blob};

use super::FeatureLevel;
use super::call::Call;
use crate::c::header::harmless;
use crate::c::renamed;
use crate::library::NOTICE;
use crate::{Library, Result};

pub(super) struct Source<'a> {
    pub(super) text: String,
    pub(super) data: Blob,
    /// The steps of each host block.
    pub(super) host: Vec<&'a [Step]>,
}

impl<'a> Source<'a> {
    /// It is printed twice: to learn which bytes it reads, and again once those have their places.
    pub(super) fn new(library: &'a Library, level: FeatureLevel) -> Result<Self> {
        let (offsets, asked) = Default::default();
        let mut data = Data {
            symbol: format!("{}_data", library.name),
            offsets,
            asked,
        };
        print(library, level, &data)?;
        let laid_out = GlobalData::lay_out(
            data.asked
                .take()
                .into_iter()
                .map(|blob| (blob.clone(), blob)),
            ALIGN,
        )?;
        data.offsets = laid_out.offsets;
        let (text, host) = print(library, level, &data)?;
        Ok(Self {
            text,
            data: laid_out.blob,
            host,
        })
    }
}

fn print<'a>(
    library: &'a Library,
    level: FeatureLevel,
    data: &Data,
) -> Result<(String, Vec<&'a [Step]>)> {
    let name = &library.name;
    let net = library.name.to_string().to_uppercase();
    let mut text = format!("/* {NOTICE} */\n\n#include \"{name}.h\"\n\n");
    put!(
        text,
        "#define {net}_FEATURE_LEVEL {}",
        level.to_string().replace('.', "")
    );
    put!(text, "#include \"{name}_support.h\"\n\nnamespace {{\n");
    let calls: Vec<_> = library.program.steps().filter_map(Call::of).collect();
    for call in &calls {
        put!(text, "{}", subnet::print(call, data)?);
    }
    let (network, host) = network::print(library, &calls, data)?;
    put!(
        text,
        "{network}\n{}}}  // namespace\n",
        ports::private(library, data)
    );
    text += &ports::tables(library);
    text += &renamed(
        include_str!("../../../templates/nnapi/interface.cpp"),
        library,
    );
    if library.self_test.is_some() {
        text += &renamed(
            concat!("\n", include_str!("../../../templates/nnapi/self_test.cpp")),
            library,
        );
    }
    Ok((text, host))
}

/// The places in `NAME.bin`.
struct Data {
    symbol: String,
    offsets: HashMap<Blob, usize>,
    asked: RefCell<Vec<Blob>>,
}

impl Data {
    fn offset(&self, blob: &Blob) -> usize {
        self.asked.borrow_mut().push(blob.clone());
        self.offsets.get(blob).copied().unwrap_or(0)
    }

    fn pointer(&self, blob: &Blob) -> String {
        format!("{} + {}", self.symbol, self.offset(blob))
    }
}

/// A comment that names a node.
fn about(node: &str) -> String {
    format!("// \"{}\"", harmless(node))
}

fn float(value: f32) -> String {
    match value {
        f32::INFINITY => "INFINITY".into(),
        f32::NEG_INFINITY => "-INFINITY".into(),
        _ if value.is_nan() => "NAN".into(),
        _ => format!("{value:?}f"),
    }
}

fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    items
        .into_iter()
        .map(|item| item.to_string())
        .collect::<Vec<_>>()
        .join(", ")
}

/// Each line of `text`, one level deeper.
fn indent(text: &str) -> String {
    text.lines()
        .map(|line| format!("  {line}").trim_end().to_owned() + "\n")
        .collect()
}
