//! The function that repeats a recorded run.

use nncc_core::{Blob, DType, Tensor, TensorType};

use super::Data;
use crate::{Library, SelfTest};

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

pub(super) fn print(library: &Library, test: &SelfTest, data: &Data) -> String {
    let recorded = |bytes| format!("recorded({:?})", data.range(bytes));
    let inputs: Vec<_> = test
        .inputs
        .iter()
        .map(|bytes| recorded(bytes) + ".cast()")
        .collect();
    let mut text = include_str!("../../templates/self_test.rs").to_owned();
    put!(text, "\npub(super) unsafe fn self_test(");
    put!(
        text,
        "    scratch: *mut u8,\n    state: *mut u8,\n    outputs: [*mut u8; OUTPUTS],"
    );
    put!(text, ") -> Result<(), Error> {{\n    reset(state);");
    put!(
        text,
        "    let outcome = invoke(scratch, state, [{}], outputs);",
        inputs.join(", ")
    );
    put!(text, "    reset(state);\n    outcome?;");
    for (n, (bytes, ty)) in test
        .outputs
        .iter()
        .zip(library.program.outputs())
        .enumerate()
    {
        let near = match tolerance(ty, bytes) {
            Some(limit) => {
                let bits = 8 * ty.dtype.size();
                format!(
                    "|a: f{bits}, b| a == b || (a - b).abs() <= {limit:e} || a.is_nan() && b.is_nan()"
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
    text + "    Ok(())\n}\n"
}
