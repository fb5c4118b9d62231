//! Picking by index.

use crate::{Fault, Io, Plain};

/// `(x, indices) -> y`: `x` is `[outer, len, inner]`, and `y` has its rows at the int64 indices.
///
/// A negative index counts from the end.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct Gather {
    pub len: usize,
    pub inner_bytes: usize,
}

impl Plain for Gather {
    fn compute(&self, io: &mut Io<'_>) -> Result<(), Fault> {
        let (x, indices) = (io.input::<u8>(0), io.input::<i64>(1));
        for (outer, rows) in io.output::<u8>(0).chunks_exact_mut(indices.len() * self.inner_bytes).enumerate()
        {
            for (row, &index) in rows.chunks_exact_mut(self.inner_bytes).zip(indices) {
                let start = (outer * self.len + resolve_index(index, self.len)?) * self.inner_bytes;
                row.copy_from_slice(&x[start..][..self.inner_bytes]);
            }
        }
        Ok(())
    }
}

/// An index that arrived at run time, which may count from the end.
#[inline]
pub(crate) fn resolve_index(index: i64, len: usize) -> Result<usize, Fault> {
    let index = if index < 0 { index + len as i64 } else { index };
    usize::try_from(index).ok().filter(|&index| index < len).ok_or(Fault::Index)
}
