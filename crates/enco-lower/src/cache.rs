//! A cache that is bounded in bytes, and forgets what was used least lately.

use std::hash::Hash;
use std::sync::{Mutex, MutexGuard, PoisonError};

use foldhash::HashMap;

pub(crate) struct Cache<K, V> {
    limit: usize,
    table: Mutex<Table<K, V>>,
}

struct Table<K, V> {
    entries: HashMap<K, Entry<V>>,
    bytes: usize,
    clock: u64,
}

struct Entry<V> {
    value: V,
    bytes: usize,
    used: u64,
}

impl<K: Eq + Hash, V: Clone> Cache<K, V> {
    pub(crate) fn new(limit: usize) -> Self {
        Self {
            limit,
            table: Mutex::new(Table {
                entries: HashMap::default(),
                bytes: 0,
                clock: 0,
            }),
        }
    }

    pub(crate) fn get(&self, key: &K) -> Option<V> {
        let Table { entries, clock, .. } = &mut *self.lock();
        let entry = entries.get_mut(key)?;
        *clock += 1;
        entry.used = *clock;
        Some(entry.value.clone())
    }

    /// The newest entry stays even if it alone is over the limit.
    pub(crate) fn insert(&self, key: K, value: V, bytes: usize) {
        let table = &mut *self.lock();
        if table.bytes + bytes > self.limit {
            // Making room for several at once spreads the cost of sorting.
            let mut ages: Vec<_> = table
                .entries
                .values()
                .map(|entry| (entry.used, entry.bytes))
                .collect();
            ages.sort_unstable();
            let mut oldest = ages.into_iter();
            let mut cutoff = 0;
            while table.bytes + bytes > self.limit / 4 * 3
                && let Some((used, freed)) = oldest.next()
            {
                cutoff = used;
                table.bytes -= freed;
            }
            table.entries.retain(|_, entry| entry.used > cutoff);
        }
        table.clock += 1;
        let replaced = table.entries.insert(
            key,
            Entry {
                value,
                bytes,
                used: table.clock,
            },
        );
        table.bytes = table.bytes + bytes - replaced.map_or(0, |entry| entry.bytes);
    }

    fn lock(&self) -> MutexGuard<'_, Table<K, V>> {
        self.table.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_was_used_least_lately_goes_first() {
        let cache = Cache::new(400);
        (0..4).for_each(|key| cache.insert(key, key, 100));
        cache.get(&0);
        cache.insert(4, 4, 100);
        assert_eq!(
            (0..5).filter_map(|key| cache.get(&key)).collect::<Vec<_>>(),
            [0, 3, 4]
        );
        cache.insert(5, 5, 1000);
        assert_eq!(
            (0..6).filter_map(|key| cache.get(&key)).collect::<Vec<_>>(),
            [5]
        );
    }
}
