//! The function that repeats a recorded run.

use neurun_core::Step;
use neurun_kernels::Digest;
use nncc_core::{Blob, DType, Tensor, TensorType};

use super::layers::digested;
use super::literal::{Parameters, literal};
use super::{Data, Layers};
use crate::{Library, Result, SelfTest};

/// How far a float may be from the host's, as a share of its output's range. Instruction sets sum
/// in different orders, and the host may lack the device's.
const TOLERANCE: f64 = 1e-4;

/// The same as a distance, for an output that is not compared exactly.
pub(crate) fn tolerance(ty: &TensorType, bytes: &Blob) -> Option<f64> {
    if !matches!(ty.dtype, DType::F32 | DType::F64) {
        return None;
    }
    let expected = Tensor::new(ty.clone(), bytes.clone()).ok()?.numbers();
    let largest = expected
        .into_iter()
        .filter(|x| x.is_finite())
        .map(f64::abs)
        .fold(0.0, f64::max);
    Some(TOLERANCE * largest)
}

/// The functions and what they read. `steps` has one for each number.
pub(super) fn print(
    library: &Library,
    test: &SelfTest,
    steps: &[Step],
    parameters: &Parameters,
) -> Result<(String, Data)> {
    let layers = Layers::of(&library.program);
    let digests = test.layers.for_device(&library.program);
    let words: Vec<_> = digests
        .iter()
        .map(|digest| digest.unwrap_or(Digest::ZERO).to_bits())
        .collect();
    let words = Blob::copy_of(bytemuck::cast_slice(&words))?;
    let blobs = test.inputs.iter().chain(&test.outputs).chain([&words]);
    let data = Data::new(blobs.map(|blob| vec![blob]), library.kernels)?;
    let recorded = |bytes| format!("recorded(state, {:?})", data.range(bytes));
    let inputs: Vec<_> = test.inputs.iter().map(|bytes| data.range(bytes)).collect();
    let is_float = |step: &Step| {
        digests[layers.number(step)]
            .and(digested(step))
            .map(|dtype| dtype == DType::F32)
    };
    let digested: Vec<_> = steps.iter().map(is_float).collect();

    let mut text = include_str!("../../templates/self_test.rs").to_owned();
    put!(
        text,
        "\nconst RECORDED_INPUTS: [Range<usize>; INPUTS] = {inputs:?};"
    );
    put!(
        text,
        "const RECORDED_DIGESTS: Range<usize> = {:?};",
        data.range(&words)
    );
    put!(text, "const LAYERS: usize = {};", layers.names.len());
    put!(
        text,
        "static DIGESTED: [Option<bool>; {}] = {digested:?};",
        digested.len()
    );
    put!(text, "\npub(super) unsafe fn self_test(");
    put!(
        text,
        "    scratch: *mut u8,\n    state: *mut u8,\n    outputs: [*mut u8; OUTPUTS],"
    );
    put!(
        text,
        ") -> Result<(), Error> {{\n    replay(scratch, state, outputs, None)?;"
    );
    for (n, (bytes, ty)) in test
        .outputs
        .iter()
        .zip(library.program.outputs())
        .enumerate()
    {
        let near = match tolerance(ty, bytes) {
            Some(limit) => {
                let bits = 8 * ty.dtype.size();
                let limit = match ty.dtype {
                    DType::F32 => literal(&(limit as f32), parameters),
                    _ => literal(&limit, parameters),
                };
                let limit = limit.expect("numbers can be printed");
                format!(
                    "|a: f{bits}, b| a == b || (a - b).abs() <= {limit} || a.is_nan() && b.is_nan()"
                )
            }
            None => "|a: u8, b| a == b".to_owned(),
        };
        put!(
            text,
            "    if !agree(outputs[{n}], {}, {near}) {{",
            recorded(bytes)
        );
        put!(text, "        return Err(Error::SelfTest({n}));\n    }}");
    }
    Ok((text + "    Ok(())\n}\n", data))
}
