//! Packed weights, kept for as long as the weights that they were made from.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use neurun_core::Cause;
use nncc_core::{Blob, BlobKey, Buffer, Shelf};

/// What was made, and from which bytes.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Key {
    pub(crate) recipe: String,
    pub(crate) sources: Vec<BlobKey>,
}

#[derive(Default)]
pub(crate) struct Cache(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    made: HashMap<Key, Arc<OnceLock<Result<Blob, String>>>>,
    /// How many entries the last sweep left.
    swept: usize,
    shelf: Shelf,
}

impl Cache {
    /// The bytes under `key`. Only those who ask for the same key wait while they are made.
    pub(crate) fn get(&self, key: Key, make: impl FnOnce() -> Result<Blob, Cause>) -> Result<Blob, Cause> {
        let entry = {
            let mut entries = self.lock();
            if entries.made.len() > 2 * entries.swept {
                entries.made.retain(|key, _| key.sources.iter().all(BlobKey::is_alive));
                entries.swept = entries.made.len();
            }
            entries.made.entry(key).or_default().clone()
        };
        let made = entry.get_or_init(|| make().map_err(|cause| cause.to_string())).clone();
        if made.is_err() {
            // Memory may be found next time.
            self.lock().made.retain(|_, other| !Arc::ptr_eq(other, &entry));
        }
        Ok(made?)
    }

    /// Room for something that is about to be made, and is kept for long.
    pub(crate) fn room(&self, bytes: usize) -> nncc_core::Result<Buffer> {
        self.lock().shelf.zeroed(bytes)
    }

    fn lock(&self) -> MutexGuard<'_, Entries> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
