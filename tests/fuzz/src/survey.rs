//! Going on after a panic, so that one run finds many.

use std::path::PathBuf;
use std::sync::{LazyLock, Mutex};
use std::{env, fs, panic};

static FOLDER: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
    let folder = env::var_os("ENCO_FUZZ_FINDINGS")?;
    // This takes the place of libFuzzer's hook, which aborts.
    panic::set_hook(Box::new(|info| {
        let place = info.location().map(ToString::to_string).unwrap_or_default();
        *PLACE.lock().unwrap() = place
            .rsplit("crates/")
            .next()
            .unwrap_or_default()
            .replace(['/', ':'], "-");
    }));
    Some(folder.into())
});

static PLACE: Mutex<String> = Mutex::new(String::new());

/// Calls `test`. If `ENCO_FUZZ_FINDINGS` names a folder, a panic does not end the run: the shortest
/// `file` for each line that panics is saved there.
pub fn survey(file: &[u8], test: impl FnOnce() + panic::UnwindSafe) {
    let Some(folder) = &*FOLDER else {
        return test();
    };
    if panic::catch_unwind(test).is_err() {
        let path = folder.join(&*PLACE.lock().unwrap());
        if fs::metadata(&path)
            .ok()
            .is_none_or(|known| known.len() > file.len() as u64)
        {
            fs::write(path, file).expect("the folder for findings can be written");
        }
    }
}
