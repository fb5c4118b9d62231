//! Reads a model's file.

use std::fs::File;
use std::io;
use std::path::Path;

use nncc_core::Buffer;

use crate::Result;

/// Reads a whole file into memory of our own, so that later changes to it do not matter.
pub(crate) fn read(path: &Path, threads: usize) -> Result<Buffer> {
    let file = File::open(path)?;
    let mut bytes = Buffer::zeroed(usize::try_from(file.metadata()?.len()).unwrap_or(usize::MAX))?;
    fill(&file, &mut bytes, threads)?;
    Ok(bytes)
}

/// The time goes to page faults and copying, which threads can share.
#[cfg(unix)]
fn fill(file: &File, bytes: &mut [u8], threads: usize) -> io::Result<()> {
    use std::os::unix::fs::FileExt;
    use std::sync::Mutex;
    use std::thread;

    const PART_BYTES: usize = 4 << 20;
    let helpers = (bytes.len() / PART_BYTES).min(threads).saturating_sub(1);
    let parts = Mutex::new(bytes.chunks_mut(PART_BYTES).enumerate());
    let next = || parts.lock().expect("nothing panics with it").next();
    let read_parts = || {
        std::iter::from_fn(next)
            .try_for_each(|(number, part)| file.read_exact_at(part, (number * PART_BYTES) as u64))
    };
    thread::scope(|scope| {
        let helpers: Vec<_> = (0..helpers)
            .map_while(|_| thread::Builder::new().spawn_scoped(scope, read_parts).ok())
            .collect();
        read_parts()?;
        helpers
            .into_iter()
            .try_for_each(|helper| helper.join().expect("reading does not panic"))
    })
}

#[cfg(not(unix))]
fn fill(mut file: &File, bytes: &mut [u8], _threads: usize) -> io::Result<()> {
    io::Read::read_exact(&mut file, bytes)
}

#[cfg(test)]
mod tests {
    #[test]
    fn threads_put_each_part_in_its_place() {
        let words = 0..(13u32 << 20) / 4 + 1;
        let bytes: Vec<_> = words.flat_map(u32::to_le_bytes).collect();
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, &bytes).unwrap();
        for threads in [1, 2, 8] {
            assert!(super::read(file.path(), threads).unwrap()[..] == bytes);
        }
    }
}
