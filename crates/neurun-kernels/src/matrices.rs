//! A stack of matrices that is read or written where it lies in a larger tensor.

use crate::Clause;

/// Where each matrix is. The elements of a row lie side by side. Distances are in elements.
#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Matrices {
    /// The elements of the whole tensor.
    pub len: usize,
    /// The start of the first matrix.
    pub offset: usize,
    /// The length and the stride of each axis that the matrices are counted along, innermost first.
    /// Spare ones have a length of 0.
    pub axes: [[usize; 2]; Matrices::MAX_AXES],
    /// From one row to the next.
    pub pitch: usize,
}

impl Matrices {
    /// Enough for items, groups of heads, the heads in a group and one more.
    pub const MAX_AXES: usize = 4;

    pub(crate) fn clause(&self) -> Clause {
        Clause::floats(self.len)
    }

    /// The start of this matrix.
    #[inline(always)]
    pub(crate) fn start(&self, mut number: usize) -> usize {
        let mut start = self.offset;
        for &[len, stride] in self.axes.iter().take_while(|axis| axis[0] > 0) {
            start += number % len * stride;
            number /= len;
        }
        start
    }
}
