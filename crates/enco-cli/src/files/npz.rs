//! NumPy's `.npz` archives, compressed or not.

use std::io::Read;

use anyhow::{Context, Result, bail, ensure};
use enco::Tensor;
use flate2::bufread::DeflateDecoder;
use rawzip::{CompressionMethod, ZipArchive};

use super::npy;

/// Each array with its name. Those that NumPy has merely numbered come first, in order and without
/// one.
pub(super) fn parse(file: &[u8]) -> Result<Vec<(Option<String>, Tensor)>> {
    let archive = ZipArchive::from_slice(file).context("the archive is damaged")?;
    let mut records = archive.entries();
    let mut arrays = Vec::new();
    let mut unread = file.len();
    while let Some(record) = records.next_entry()? {
        let name = String::from_utf8_lossy(record.file_path().as_bytes()).into_owned();
        let name = name.strip_suffix(".npy").unwrap_or(&name);
        let mut read = || {
            let entry = archive.get_entry(record.wayfinder())?;
            // Entries that share their bytes would make a small file endlessly large.
            ensure!(entry.data().len() <= unread, "it overlaps another");
            unread -= entry.data().len();
            let reader: Box<dyn Read> = match record.compression_method() {
                CompressionMethod::STORE => Box::new(entry.data()),
                CompressionMethod::DEFLATE => Box::new(DeflateDecoder::new(entry.data())),
                other => bail!("its compression, {other:?}, is not NumPy's"),
            };
            let mut bytes = Vec::new();
            entry.verifying_reader(reader).read_to_end(&mut bytes)?;
            npy::parse(&bytes)
        };
        let number = name
            .strip_prefix("arr_")
            .and_then(|number| number.parse::<usize>().ok());
        let array = read().with_context(|| format!("the array {name:?}"))?;
        arrays.push((number, name.to_owned(), array));
    }
    arrays.sort_by_key(|(number, ..)| number.unwrap_or(usize::MAX));
    Ok(arrays
        .into_iter()
        .map(|(number, name, array)| (number.is_none().then_some(name), array))
        .collect())
}
