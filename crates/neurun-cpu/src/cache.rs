//! Packed weights, kept for as long as the weights that they were made from.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use foldhash::HashMap;
use neurun_core::Cause;
use neurun_kernels::{Loop, PackFilters, WinogradFilters};
use nncc_core::{BlobKey, Buffer, DType, Slab, Tensor, TensorType, View};

/// What was made, and from what.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Key {
    pub(crate) recipe: Recipe,
    /// The bytes of each source, and its whole type with its scales.
    pub(crate) sources: Vec<(BlobKey, TensorType)>,
}

/// A way to make a constant from others. With the sources it must determine every byte.
#[derive(PartialEq, Eq, Hash)]
pub(crate) enum Recipe {
    Packed(PackFilters),
    Winograd(WinogradFilters),
    /// Converted to another element type.
    Cast(DType),
    /// The high bytes of 16-bit values.
    HighBytes,
    /// Depthwise filters with their channels last.
    ChannelsLast,
    /// Filters whose first spatial axis has moved into the channels.
    Flattened,
    /// A transposed convolution's filters, with one for each phase. Each axis has its stride and
    /// its dilation.
    PhaseFilters {
        axes: Vec<[usize; 2]>,
        groups: usize,
    },
    /// Its bias, likewise.
    PhaseBias {
        groups: usize,
        phases: usize,
    },
    /// Filters for this many neighbouring outputs at once, which are `stride` apart.
    Widened {
        outputs: usize,
        stride: usize,
    },
    /// The transpose of a matrix.
    Transposed {
        columns: usize,
    },
    /// The positions that coordinates name.
    Located {
        nest: Vec<Loop>,
        axes: Vec<Loop>,
    },
    /// The sum of packed floats.
    Sum,
    /// What a view picks.
    Viewed(View),
    /// The same values this many times over.
    Repeated(usize),
}

#[derive(Default)]
pub(crate) struct Cache(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    made: HashMap<Key, Arc<OnceLock<Result<Tensor, String>>>>,
    /// How many entries the last sweep left.
    swept: usize,
    slab: Slab,
}

impl Cache {
    /// The constant under `key`, if it has been made.
    pub(crate) fn find(&self, key: &Key) -> Option<Tensor> {
        self.lock().made.get(key)?.get()?.as_ref().ok().cloned()
    }

    /// The constant under `key`. Only those who ask for the same key wait while it is made.
    pub(crate) fn get(
        &self,
        key: Key,
        make: impl FnOnce() -> Result<Tensor, Cause>,
    ) -> Result<Tensor, Cause> {
        let entry = {
            let mut entries = self.lock();
            if entries.made.len() > 2 * entries.swept {
                entries
                    .made
                    .retain(|key, _| key.sources.iter().all(|(bytes, _)| bytes.is_alive()));
                entries.swept = entries.made.len();
            }
            entries.made.entry(key).or_default().clone()
        };
        let made = entry
            .get_or_init(|| make().map_err(|cause| cause.to_string()))
            .clone();
        if made.is_err() {
            // Memory may be found next time.
            self.lock()
                .made
                .retain(|_, other| !Arc::ptr_eq(other, &entry));
        }
        Ok(made?)
    }

    /// Room for something that is about to be made, and is kept for long.
    pub(crate) fn room(&self, bytes: usize) -> nncc_core::Result<Buffer> {
        self.lock().slab.zeroed(bytes)
    }

    fn lock(&self) -> MutexGuard<'_, Entries> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
