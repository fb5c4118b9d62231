//! Strided views: every transposition, slice, reversal and broadcast is one.

mod compose;

use serde::{Deserialize, Serialize};

use crate::error::ensure;
use crate::{Result, Shape};

/// Picks elements of a flat buffer: index `i` reads position
/// `offset + sum(i[axis] * strides[axis])`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct View {
    /// The position of the first element.
    pub offset: usize,
    /// The length of each axis.
    pub dims: Vec<usize>,
    /// In elements; zero repeats an element and a negative stride runs backwards.
    pub strides: Vec<isize>,
}

impl View {
    /// All of a row-major tensor.
    pub fn dense(shape: &Shape) -> Self {
        Self {
            offset: 0,
            dims: shape.to_vec(),
            strides: shape.strides(),
        }
    }

    /// A row-major tensor of shape `from`, repeated to fill `to`.
    pub fn broadcast(from: &Shape, to: &Shape) -> Result<Self> {
        ensure!(
            from.broadcast(to)? == *to,
            "the shape {from} does not broadcast to {to}"
        );
        let mut strides = vec![0; to.rank() - from.rank()];
        strides.extend(
            from.iter()
                .zip(from.strides())
                .map(|(&dim, stride)| if dim == 1 { 0 } else { stride }),
        );
        Ok(Self {
            offset: 0,
            dims: to.to_vec(),
            strides,
        })
    }

    /// The view whose axis `n` is this one's axis `order[n]`.
    pub fn permuted(&self, order: &[usize]) -> Self {
        let (dims, strides) = order
            .iter()
            .map(|&axis| (self.dims[axis], self.strides[axis]))
            .unzip();
        Self {
            offset: self.offset,
            dims,
            strides,
        }
    }

    /// The number of elements picked.
    pub fn count(&self) -> usize {
        self.dims.iter().product()
    }

    /// Checks that the view is well formed and stays inside a buffer of `len` elements.
    pub fn check(&self, len: usize) -> Result<()> {
        ensure!(
            self.dims.len() == self.strides.len(),
            "a view needs one stride per axis"
        );
        if Shape::new(&self.dims)?.count() == 0 {
            return Ok(());
        }
        let reaches = self
            .dims
            .iter()
            .zip(&self.strides)
            .map(|(&dim, &stride)| (dim as i128 - 1) * stride as i128);
        let lowest = self.offset as i128 + reaches.clone().filter(|&reach| reach < 0).sum::<i128>();
        let highest = self.offset as i128 + reaches.filter(|&reach| reach > 0).sum::<i128>();
        ensure!(
            lowest >= 0 && highest < len as i128,
            "a view reaches outside its {len} elements"
        );
        Ok(())
    }

    /// The same elements in the same order, over as few axes as possible.
    pub fn simplified(&self) -> Self {
        if self.count() == 0 {
            return Self {
                offset: 0,
                dims: vec![0],
                strides: vec![1],
            };
        }
        let mut axes: Vec<(usize, isize)> = Vec::new();
        for (&dim, &stride) in self
            .dims
            .iter()
            .zip(&self.strides)
            .filter(|(dim, _)| **dim != 1)
        {
            match axes.last_mut() {
                Some(outer) if outer.1 == stride * dim as isize => *outer = (outer.0 * dim, stride),
                _ => axes.push((dim, stride)),
            }
        }
        let (dims, strides) = axes.into_iter().unzip();
        Self {
            offset: self.offset,
            dims,
            strides,
        }
    }

    /// Whether it picks all of a buffer of `len` elements, in order.
    pub fn is_whole(&self, len: usize) -> bool {
        if self.count() == 0 {
            return len == 0;
        }
        let mut axes = self.dims.iter().zip(&self.strides).rev();
        let inner = axes.try_fold(1, |inner, (&dim, &stride)| {
            (dim == 1 || stride == inner as isize).then(|| inner * dim)
        });
        self.offset == 0 && inner == Some(len)
    }

    /// The position of each element, in row-major order.
    pub fn positions(&self) -> impl Iterator<Item = usize> + '_ {
        (0..self.count()).map(|mut index| {
            let mut position = self.offset as isize;
            for (&dim, &stride) in self.dims.iter().zip(&self.strides).rev() {
                position += (index % dim) as isize * stride;
                index /= dim;
            }
            position as usize
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn moving_only_unit_axes_keeps_a_view_whole() {
        let dense = View::dense(&Shape::new([1, 6, 1, 2]).unwrap());
        assert!(dense.permuted(&[2, 1, 3, 0]).is_whole(12));
        assert!(!dense.permuted(&[0, 3, 2, 1]).is_whole(12));
    }

    #[test]
    fn both_ends_are_checked() {
        let backwards = View {
            offset: 4,
            dims: vec![3],
            strides: vec![-2],
        };
        assert_eq!(backwards.positions().collect::<Vec<_>>(), [4, 2, 0]);
        assert!(backwards.check(5).is_ok());
        assert!(backwards.check(4).is_err());
        assert!(
            View {
                offset: 3,
                ..backwards
            }
            .check(5)
            .is_err()
        );
    }
}
