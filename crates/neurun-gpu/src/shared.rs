//! Things that are made once, and kept for as long as a plan uses them.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

pub(crate) struct Shared<K, V>(Mutex<HashMap<K, Weak<V>>>);

impl<K, V> Default for Shared<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V> Shared<K, V> {
    /// What is under `key`. Nobody waits while it is made, so two who ask at once may each make
    /// one.
    pub(crate) fn get<E>(
        &self,
        key: K,
        make: impl FnOnce(&K) -> Result<V, E>,
    ) -> Result<Arc<V>, E> {
        if let Some(value) = lock(&self.0).get(&key).and_then(Weak::upgrade) {
            return Ok(value);
        }
        let value = Arc::new(make(&key)?);
        let mut entries = lock(&self.0);
        if entries.len() == entries.capacity() {
            entries.retain(|_, value| value.strong_count() > 0);
        }
        entries.insert(key, Arc::downgrade(&value));
        Ok(value)
    }
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_made_again_only_after_its_last_user_has_gone() {
        let shared = Shared::default();
        let get = |key, value| shared.get(key, |_| Ok::<_, ()>(value)).unwrap();
        let first = get("a", 1);
        assert_eq!([*get("a", 2), *get("b", 3)], [1, 3]);
        drop(first);
        assert_eq!(*get("a", 4), 4);
    }
}
