//! Generated files, and writing them without harm to the user's own.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::{Component, Path};

use crate::error::at;
use crate::{Error, Result};

/// A digest has 64 bits, and is written in hexadecimal.
const DIGEST_DIGITS: usize = 16;

/// Files by their relative paths.
pub struct Files {
    /// The hidden file that lists the others with their digests, by which a later run knows them
    /// for its own.
    record: String,
    contents: BTreeMap<String, Vec<u8>>,
}

impl Files {
    /// Files of different labels can share a folder.
    pub(crate) fn new(label: &str) -> Self {
        Self {
            record: format!(".enco-{label}"),
            contents: BTreeMap::new(),
        }
    }

    pub(crate) fn add(&mut self, path: impl Into<String>, contents: impl Into<Vec<u8>>) {
        self.contents.insert(path.into(), contents.into());
    }

    /// The contents of one.
    pub fn get(&self, path: &str) -> Option<&[u8]> {
        self.contents.get(path).map(Vec::as_slice)
    }

    /// Each path with its contents, in order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.contents
            .iter()
            .map(|(path, contents)| (&**path, &**contents))
    }

    /// Puts them in `folder`, in place of those of an earlier run. If any other file is in the way,
    /// or one of those has been edited, it changes nothing. A file that is already right keeps its
    /// date.
    pub fn write(&self, folder: impl AsRef<Path>) -> Result<()> {
        let folder = folder.as_ref();
        let record_path = folder.join(&self.record);
        let earlier = read(&record_path)?.unwrap_or_default();
        let earlier = parse_record(&earlier).ok_or(Error::Occupied(record_path))?;
        let is_ours = |path: &str, found: &[u8]| earlier.get(path) == Some(&&*digest(found));

        let mut changed = Vec::new();
        for (path, contents) in self.iter() {
            match read(&folder.join(path))? {
                Some(found) if found == contents => {}
                Some(found) if !is_ours(path, &found) => {
                    return Err(Error::Occupied(folder.join(path)));
                }
                _ => changed.push((path, contents)),
            }
        }
        let mut stale = Vec::new();
        for &path in earlier.keys().filter(|&&path| self.get(path).is_none()) {
            let inside = Path::new(path)
                .components()
                .all(|part| matches!(part, Component::Normal(_)));
            if inside
                && matches!(read(&folder.join(path)), Ok(Some(found)) if is_ours(path, &found))
            {
                stale.push(folder.join(path));
            }
        }
        let record: String = self
            .iter()
            .map(|(path, bytes)| format!("{path} {}\n", digest(bytes)))
            .collect();
        changed.push((&self.record, record.as_bytes()));
        replace(folder, &changed)?;
        stale
            .iter()
            .try_for_each(|path| fs::remove_file(path).map_err(at(path)))
    }
}

/// The digest of each path, or nothing if this is some other file.
fn parse_record(record: &[u8]) -> Option<BTreeMap<&str, &str>> {
    let is_digest =
        |text: &str| text.len() == DIGEST_DIGITS && text.chars().all(|c| c.is_ascii_hexdigit());
    let lines = str::from_utf8(record).ok()?.lines();
    lines
        .map(|line| {
            line.rsplit_once(' ')
                .filter(|(_, digest)| is_digest(digest))
        })
        .collect()
}

impl std::fmt::Debug for Files {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.contents.keys()).finish()
    }
}

/// Writes all files before any takes its name, so that a failure leaves none half done.
pub(crate) fn replace(folder: &Path, files: &[(&str, &[u8])]) -> Result<()> {
    fs::create_dir_all(folder).map_err(at(folder))?;
    let staging = tempfile::tempdir_in(folder).map_err(at(folder))?;
    let staged = |n: usize| staging.path().join(n.to_string());
    for (n, (path, contents)) in files.iter().enumerate() {
        let path = folder.join(path);
        path.parent()
            .map_or(Ok(()), fs::create_dir_all)
            .map_err(at(&path))?;
        fs::write(staged(n), contents).map_err(at(&path))?;
    }
    let mut paths = files.iter().map(|(path, _)| folder.join(path)).enumerate();
    paths.try_for_each(|(n, path)| fs::rename(staged(n), &path).map_err(at(&path)))
}

/// The contents of a plain file, or nothing if the name is free.
fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    match fs::symlink_metadata(path) {
        Ok(found) if found.is_file() => fs::read(path).map(Some).map_err(at(path)),
        Ok(_) => Err(Error::Occupied(path.to_owned())),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(at(path)(error)),
    }
}

/// FNV-1a. It skips carriage returns, which version control may have added.
pub(crate) fn digest(bytes: &[u8]) -> String {
    const OFFSET_BASIS: u64 = 0xcbf2_9ce4_8422_2325;
    const PRIME: u64 = 0x100_0000_01b3;
    let step = |hash: u64, &byte: &u8| (hash ^ u64::from(byte)).wrapping_mul(PRIME);
    let hash = bytes
        .iter()
        .filter(|&&byte| byte != b'\r')
        .fold(OFFSET_BASIS, step);
    format!("{hash:0DIGEST_DIGITS$x}")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn write(folder: &Path, contents: &[(&str, &str)]) -> Result<()> {
        let mut files = Files::new("test");
        contents
            .iter()
            .for_each(|&(path, text)| files.add(path, text));
        files.write(folder)
    }

    fn texts<const N: usize>(folder: &Path, paths: [&str; N]) -> [String; N] {
        paths.map(|path| fs::read_to_string(folder.join(path)).unwrap_or("absent".into()))
    }

    #[test]
    fn a_later_run_replaces_and_removes_only_its_own_files() {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path();
        write(folder, &[("a", "1\n"), ("src/b", "1"), ("c", "1")]).unwrap();
        fs::write(folder.join("a"), "1\r\n").unwrap();
        fs::write(folder.join("c"), "edited").unwrap();
        write(folder, &[("a", "2")]).unwrap();
        assert_eq!(
            texts(folder, ["a", "src/b", "c"]),
            ["2", "absent", "edited"]
        );
    }

    #[test]
    fn a_foreign_or_edited_file_stops_all_writing() {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path();
        write(folder, &[("a", "1"), ("b", "1")]).unwrap();
        for path in ["b", "c"] {
            fs::write(folder.join(path), "mine").unwrap();
            let outcome = write(folder, &[("a", "2"), (path, "2")]);
            assert!(matches!(outcome, Err(Error::Occupied(found)) if found == folder.join(path)));
            assert_eq!(texts(folder, ["a", path]), ["1", "mine"]);
        }
    }

    #[test]
    fn a_record_cannot_reach_outside_its_folder() {
        let parent = tempfile::tempdir().unwrap();
        let folder = parent.path().join("out");
        let record = format!("../mine {}\n", digest(b"1"));
        replace(
            parent.path(),
            &[("mine", b"1"), ("out/.enco-test", record.as_bytes())],
        )
        .unwrap();
        write(&folder, &[("a", "1")]).unwrap();
        assert_eq!(texts(parent.path(), ["mine"]), ["1"]);
    }
}
