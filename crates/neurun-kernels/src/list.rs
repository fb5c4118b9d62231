//! A short list that can be a constant.

use core::fmt;
use core::ops::Deref;

/// The most items in a [`List`].
pub const LIST_CAPACITY: usize = 12;

/// A few items, stored inline.
#[derive(Clone, Copy)]
pub struct List<T> {
    items: [T; LIST_CAPACITY],
    len: usize,
}

impl<T: Copy> List<T> {
    /// A copy of `items`, of which there must be at least one and at most [`LIST_CAPACITY`].
    pub const fn of(items: &[T]) -> Self {
        let mut list = Self {
            items: [items[0]; LIST_CAPACITY],
            len: items.len(),
        };
        list.items
            .split_at_mut(items.len())
            .0
            .copy_from_slice(items);
        list
    }
}

impl<T> Deref for List<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        &self.items[..self.len]
    }
}

impl<T: fmt::Debug> fmt::Debug for List<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

#[cfg(feature = "serde")]
impl<T: serde::Serialize> serde::Serialize for List<T> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}
