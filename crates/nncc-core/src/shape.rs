//! Shapes whose size is known to be sane, and the open dimensions of a model's interface.

use std::fmt;
use std::ops::Deref;

use smallvec::SmallVec;

use crate::error::ensure;
use crate::{Error, Result};

/// The most axes that a tensor may have.
pub const MAX_RANK: usize = 12;
/// The most elements that a tensor may have.
pub const MAX_ELEMENTS: usize = i32::MAX as usize;

/// The length of each axis, outermost first.
///
/// The product of the lengths that are not zero is at most [`MAX_ELEMENTS`], so no product of some
/// of them can overflow. The default is a scalar's shape.
#[derive(Default, PartialEq, Eq, Hash)]
pub struct Shape(Dims);

/// Shapes are made and copied at each step of planning, and few have more axes than this holds.
pub(crate) type Dims = SmallVec<[usize; 5]>;

impl Clone for Shape {
    #[inline]
    fn clone(&self) -> Self {
        Self(Dims::from_slice(&self.0))
    }
}

impl Shape {
    /// Checks `dims` against the limits.
    pub fn new(dims: impl AsRef<[usize]>) -> Result<Self> {
        let dims = dims.as_ref();
        if dims.len() > MAX_RANK {
            return Err(Error::Rank(dims.len()));
        }
        let count = dims
            .iter()
            .fold(1usize, |count, &dim| count.saturating_mul(dim.max(1)));
        if count > MAX_ELEMENTS {
            Err(Error::TooLarge(dims.to_vec()))
        } else {
            Ok(Self(dims.into()))
        }
    }

    /// As [`new`](Self::new), for lengths as files store them.
    pub fn from_signed(dims: &[i64]) -> Result<Self> {
        ensure!(
            dims.iter().all(|&dim| dim >= 0),
            "the shape {dims:?} has a negative length"
        );
        Self::new(
            dims.iter()
                .map(|&dim| usize::try_from(dim).unwrap_or(usize::MAX))
                .collect::<Dims>(),
        )
    }

    /// The lengths.
    #[inline]
    pub fn dims(&self) -> &[usize] {
        &self.0
    }

    /// The number of axes.
    #[inline]
    pub fn rank(&self) -> usize {
        self.0.len()
    }

    /// The number of elements.
    #[inline]
    pub fn count(&self) -> usize {
        self.0.iter().product()
    }

    /// Row-major strides, in elements.
    pub fn strides(&self) -> Vec<isize> {
        (0..self.rank())
            .map(|axis| self.0[axis + 1..].iter().product::<usize>() as isize)
            .collect()
    }

    /// Resolves an axis that may count from the end.
    pub fn axis(&self, axis: i64) -> Result<usize> {
        resolve_axis(axis, self.rank())
    }

    /// The element counts before, along and after `axis`.
    pub fn around(&self, axis: usize) -> [usize; 3] {
        [
            self.0[..axis].iter().product(),
            self.0[axis],
            self.0[axis + 1..].iter().product(),
        ]
    }

    /// The shape whose axis `n` is this one's axis `order[n]`.
    pub fn permuted(&self, order: impl IntoIterator<Item = usize>) -> Result<Self> {
        Self::new(order.into_iter().map(|axis| self.0[axis]).collect::<Dims>())
    }

    /// The shape that both broadcast to, by NumPy's rule.
    pub fn broadcast(&self, other: &Self) -> Result<Self> {
        let rank = self.rank().max(other.rank());
        let length = |shape: &Self, axis: usize| {
            (axis + shape.rank())
                .checked_sub(rank)
                .map_or(1, |a| shape[a])
        };
        let dims = (0..rank).map(|axis| {
            let a = length(self, axis);
            let b = length(other, axis);
            ensure!(
                a == b || a == 1 || b == 1,
                "the shapes {self} and {other} do not broadcast"
            );
            Ok(if a == 1 { b } else { a })
        });
        Self::new(dims.collect::<Result<Dims>>()?)
    }
}

pub(crate) fn resolve_axis(axis: i64, rank: usize) -> Result<usize> {
    let signed = rank as i64;
    ensure!(
        (-signed..signed).contains(&axis),
        "axis {axis} does not exist in a tensor of rank {rank}"
    );
    Ok(axis.rem_euclid(signed) as usize)
}

impl Deref for Shape {
    type Target = [usize];

    #[inline]
    fn deref(&self) -> &[usize] {
        &self.0
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.0)
    }
}

impl fmt::Debug for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// One axis of a model's input or output, as its file declares it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Dim {
    /// Only this length is allowed.
    Fixed(usize),
    /// The caller chooses the length.
    Open {
        /// The file's name for it, or empty.
        name: String,
        /// The length that the file suggests, as TFLite does.
        default: Option<usize>,
    },
}

impl fmt::Display for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed(length) => write!(f, "{length}"),
            Self::Open { name, .. } if name.is_empty() => f.write_str("?"),
            Self::Open { name, .. } => write!(f, "{}", name.escape_debug()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_zero_length_does_not_hide_an_overflow() {
        assert!(matches!(
            Shape::new([1 << 30, 0, 1 << 30]),
            Err(Error::TooLarge(_))
        ));
        assert_eq!(Shape::new([5, 0, 7]).unwrap().count(), 0);
    }

    #[test]
    fn broadcasting_aligns_the_last_axes() {
        let shape = |dims: &[usize]| Shape::new(dims).unwrap();
        assert_eq!(
            shape(&[4, 1, 0]).broadcast(&shape(&[3, 1])),
            Ok(shape(&[4, 3, 0]))
        );
        let error = shape(&[2, 3]).broadcast(&shape(&[2])).unwrap_err();
        assert_eq!(
            error.to_string(),
            "the shapes [2, 3] and [2] do not broadcast"
        );
    }
}
