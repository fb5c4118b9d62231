//! NumPy's `.npy` files.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use ndarray_npy::npy::header::{Header, Layout};
use nncc_core::{Buffer, DType, Shape, Tensor, TensorType, View};

/// More than a header of the highest rank has. The header's parser recurses on each.
const MAX_BRACKETS: usize = 8;

/// More than any header that [`write`] makes.
const MAX_HEADER_BYTES: u64 = 1024;
/// The magic string, the version and the header's length.
const PREAMBLE_BYTES: usize = 12;

const NATIVE: char = if cfg!(target_endian = "little") {
    '<'
} else {
    '>'
};

/// NumPy's letter and size for a type, as in `f4`.
fn code(dtype: DType) -> String {
    format!("{}{}", &dtype.name()[..1], dtype.size())
}

pub(crate) fn read(path: &Path) -> Result<Tensor> {
    parse(&fs::read(path)?)
}

pub(super) fn parse(mut bytes: &[u8]) -> Result<Tensor> {
    let header = take_header(&mut bytes)?;
    let descriptor = header
        .type_descriptor
        .as_string()
        .context("expected numbers, found records")?;
    let letters = descriptor.trim_start_matches(['<', '>', '|', '=']);
    let Some(dtype) = DType::ALL.into_iter().find(|&dtype| code(dtype) == letters) else {
        bail!("expected booleans, integers or floats, found the type {descriptor:?}");
    };
    let ty = TensorType::new(dtype, Shape::new(header.shape)?);
    ensure!(
        bytes.len() == ty.bytes(),
        "expected {} bytes for {ty}, found {}",
        ty.bytes(),
        bytes.len()
    );

    let mut elements = Buffer::copy_of(bytes)?;
    if header.layout.is_fortran() {
        // The file holds the transposed array row by row, so a transposed view of that is the array
        // itself.
        let reversed: Vec<_> = (0..ty.shape.rank()).rev().collect();
        let stored = Shape::new(View::dense(&ty.shape).permuted(&reversed).dims)?;
        let view = View::dense(&stored).permuted(&reversed);
        for (element, position) in elements
            .chunks_exact_mut(dtype.size())
            .zip(view.positions())
        {
            element.copy_from_slice(&bytes[position * dtype.size()..][..dtype.size()]);
        }
    }
    if descriptor.starts_with(['<', '>']) && !descriptor.starts_with(NATIVE) {
        elements
            .chunks_exact_mut(dtype.size())
            .for_each(<[u8]>::reverse);
    }
    if dtype == DType::Bool {
        elements
            .iter_mut()
            .for_each(|byte| *byte = u8::from(*byte != 0));
    }
    Ok(Tensor::new(ty, elements.into())?)
}

fn take_header(bytes: &mut &[u8]) -> Result<Header> {
    ensure!(
        bytes.starts_with(b"\x93NUMPY"),
        "expected a .npy file, as numpy.save writes"
    );
    let text = bytes
        .iter()
        .skip(PREAMBLE_BYTES)
        .take_while(|&&byte| byte != b'\n');
    let brackets = text.filter(|byte| b"([{".contains(byte)).count();
    ensure!(brackets <= MAX_BRACKETS, "expected an array of numbers");
    Header::from_reader(bytes).context("the header is damaged")
}

/// Whether the file has just the header that [`write`] would give it. NumPy's never is, since it
/// ends its dictionary with a comma.
pub(crate) fn is_ours(path: &Path) -> Result<bool> {
    let mut start = Vec::new();
    File::open(path)?
        .take(MAX_HEADER_BYTES)
        .read_to_end(&mut start)?;
    let Ok(header) = take_header(&mut &start[..]) else {
        return Ok(false);
    };
    Ok(start.starts_with(&header.to_bytes()?))
}

pub(crate) fn write(into: &mut impl Write, ty: &TensorType, bytes: &[u8]) -> Result<()> {
    let order = if ty.dtype.size() == 1 { '|' } else { NATIVE };
    let type_descriptor = format!("'{order}{}'", code(ty.dtype)).parse()?;
    Header {
        type_descriptor,
        layout: Layout::Standard,
        shape: ty.shape.to_vec(),
    }
    .write(&mut *into)?;
    Ok(into.write_all(bytes)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(version: u8, header: &str, data: &[u8]) -> Vec<u8> {
        let length = (header.len() as u32 + 1).to_le_bytes();
        let length = &length[..if version == 1 { 2 } else { 4 }];
        [
            b"\x93NUMPY",
            &[version, 0][..],
            length,
            header.as_bytes(),
            b"\n",
            data,
        ]
        .concat()
    }

    #[test]
    fn byte_order_memory_order_and_version_do_not_matter() {
        let expected = Tensor::from_slice([2, 3], &[1i16, 2, 3, 4, 5, 6]).unwrap();
        for version in 1..=3 {
            let header = "{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3), }";
            assert_eq!(
                parse(&file(
                    version,
                    header,
                    &[0, 1, 0, 4, 0, 2, 0, 5, 0, 3, 0, 6]
                ))
                .unwrap(),
                expected
            );
        }
    }

    #[test]
    fn scalars_and_empty_arrays_survive_a_round_trip() {
        for tensor in [
            Tensor::scalar(1.5f64),
            Tensor::from_slice::<u8>([3, 0], &[]),
        ]
        .map(Result::unwrap)
        {
            let mut bytes = Vec::new();
            write(&mut bytes, tensor.ty(), tensor.bytes()).unwrap();
            assert_eq!(parse(&bytes).unwrap(), tensor);
        }
    }

    #[test]
    fn faults_are_named() {
        let fault = |descr: &str, data: &[u8]| {
            let header = format!("{{'descr': {descr}, 'fortran_order': False, 'shape': (2,), }}");
            parse(&file(1, &header, data)).unwrap_err().to_string()
        };
        assert_eq!(
            fault("'<f4'", &[0; 7]),
            "expected 8 bytes for float32[2], found 7"
        );
        assert_eq!(
            fault("'<U3'", &[]),
            "expected booleans, integers or floats, found the type \"<U3\""
        );
        assert_eq!(
            fault(&"[".repeat(50_000), &[]),
            "expected an array of numbers"
        );
    }
}
