//! `runner INPUT.npy OUTPUT`: runs the generated crate `net`, which takes and gives one int8
//! tensor.

use std::error::Error;
use std::{env, fs};

/// The elements of a `.npy` file, which come last in it.
fn elements<const N: usize>(file: &[u8]) -> Option<[i8; N]> {
    file.last_chunk()
        .map(|bytes: &[u8; N]| bytes.map(u8::cast_signed))
}

fn main() -> Result<(), Box<dyn Error>> {
    let paths: Vec<_> = env::args_os().skip(1).collect();
    let input = elements(&fs::read(&paths[0])?).ok_or("the input is too short")?;
    let mut output = [0; _];
    net::run(
        &mut vec![0; net::SCRATCH_BYTES + net::ALIGN],
        &input,
        &mut output,
    )?;
    Ok(fs::write(&paths[1], output.map(i8::cast_unsigned))?)
}
