//! Where the printed code finds its constants: in statics, or in an image that comes at run time.
//!
//! An image has the weights, the self-test, and every parameter that is not a length. Its
//! fingerprint is that of all that is left in the code.

use neurun_kernels::image::{self, HEADER_BYTES};
use nncc_core::ALIGN;

use super::kernels::{self, Libm};
use super::literal::{Parameters, literal};
use super::{Data, alignment};
use crate::files::digest;
use crate::footprint::image_slot;
use crate::{Error, Files, Library, Result, Weights};

/// The static `name` with the contents of `file`, and the function that finds it.
pub(super) fn built_in(name: &str, file: &str, bytes: usize, weights: &Weights) -> Result<String> {
    let mut text = String::new();
    if let Weights::Section(section) = weights {
        let is_usual = |c: char| c.is_ascii_alphanumeric() || "._,$".contains(c);
        if section.is_empty() || !section.chars().all(is_usual) {
            return Err(Error::Argument(format!(
                "{section:?} is not the name of a section, as .external_flash is"
            )));
        }
        put!(text, "#[unsafe(link_section = {section:?})]");
    }
    put!(
        text,
        "static {name}: Aligned<{bytes}> = Aligned(*include_bytes!({file:?}));\n"
    );
    put!(
        text,
        "const unsafe fn {}_start(_: *mut u8) -> *const u8 {{\n    {name}.0.as_ptr()\n}}",
        name.to_lowercase()
    );
    Ok(text)
}

/// Starts the parameters of an image with each port's scale and zero point.
pub(super) fn image_parameters(library: &Library) -> Parameters {
    let parameters = Parameters::apart();
    for port in library.ports().iter().flatten() {
        literal(&port.quant().unwrap_or_default(), &parameters).expect("numbers can be printed");
    }
    parameters
}

/// The items that read an image, and the image. `code` is all else that is printed, without names.
pub(super) fn image(
    library: &Library,
    code: &str,
    data: [&Data; 2],
    parameters: Parameters,
) -> (String, Vec<u8>) {
    let mut text = include_str!("../../templates/image.rs").to_owned();
    let mut bytes = vec![0; HEADER_BYTES];
    let parameters = parameters.into_bytes();
    for (name, part) in [
        ("WEIGHTS", data[0].bytes()),
        ("SELF_TEST", data[1].bytes()),
        ("PARAMETERS", &parameters),
    ] {
        put!(text, "const {name}_AT: usize = {};", bytes.len());
        bytes.extend(part);
        bytes.resize(bytes.len().next_multiple_of(ALIGN), 0);
    }
    put!(
        text,
        "const IMAGE_SLOT: usize = {};",
        image_slot(&library.program)
    );
    put!(
        text,
        "pub(super) const IMAGE_ALIGN: usize = {};",
        alignment(library.kernels)
    );

    let mut sources = Files::new("kernels");
    kernels::copy("", library.kernels, Libm::Registry, &mut sources);
    let sources: Vec<_> = sources.iter().map(|(_, source)| digest(source)).collect();
    let ports = library.ports().map(|ports| {
        ports
            .iter()
            .map(|port| (port.ty.dtype, port.ty.shape.clone()))
            .collect::<Vec<_>>()
    });
    let all = format!(
        "{code}{text}{sources:?}{ports:?}{:?}{}",
        library.ram(),
        bytes.len()
    );
    let fingerprint = u64::from_str_radix(&digest(all.as_bytes()), 16).expect("it is hexadecimal");
    put!(
        text,
        "pub(super) const FINGERPRINT: u64 = {fingerprint:#x};"
    );
    image::seal(&mut bytes, fingerprint);
    (text, bytes)
}
