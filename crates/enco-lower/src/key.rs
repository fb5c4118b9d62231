//! What a routine is made for.

use nncc_core::{DType, Shape, Tensor};

/// All that a function is planned for.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    /// Of each input.
    pub(crate) shapes: Vec<Shape>,
    /// Of some inputs, each after its position.
    pub(crate) values: Vec<(usize, Tensor)>,
}

impl Key {
    /// Whether each of its lengths is that in `earlier` or one more, as when a cache grows by a token.
    pub(crate) fn follows(&self, earlier: &Self) -> bool {
        let grows = |(new, old): (&Shape, &Shape)| {
            new.rank() == old.rank()
                && new
                    .iter()
                    .zip(old.iter())
                    .all(|(new, old)| new.wrapping_sub(*old) <= 1)
        };
        self.shapes.iter().zip(&earlier.shapes).all(grows)
    }

    /// The key that is as far on from this one as this one [is](Self::follows) from `earlier`.
    pub(crate) fn next(&self, earlier: &Self) -> Option<Self> {
        let shape = |(new, old): (&Shape, &Shape)| {
            let dims: Vec<_> = new
                .iter()
                .zip(old.iter())
                .map(|(new, old)| 2 * new - old)
                .collect();
            Shape::new(dims).ok()
        };
        let value = |((position, new), (_, old)): (&(usize, Tensor), &(usize, Tensor))| {
            Some((*position, next_value(new, old)?))
        };
        Some(Self {
            shapes: self
                .shapes
                .iter()
                .zip(&earlier.shapes)
                .map(shape)
                .collect::<Option<_>>()?,
            values: self
                .values
                .iter()
                .zip(&earlier.values)
                .map(value)
                .collect::<Option<_>>()?,
        })
    }
}

fn next_value(new: &Tensor, old: &Tensor) -> Option<Tensor> {
    if new == old {
        return Some(new.clone());
    }
    (new.ty() == old.ty()).then_some(())?;
    let pairs = new.integers().ok()?.into_iter().zip(old.integers().ok()?);
    let next = pairs.map(|(new, old)| {
        new.checked_add(new.checked_sub(old).filter(|step| (0..=1).contains(step))?)
    });
    let next: Vec<_> = next.collect::<Option<_>>()?;
    match new.dtype() {
        DType::I64 => Tensor::from_slice(new.shape().dims(), &next).ok(),
        DType::I32 => {
            let narrow: Option<Vec<i32>> = next
                .into_iter()
                .map(|value| value.try_into().ok())
                .collect();
            Tensor::from_slice(new.shape().dims(), &narrow?).ok()
        }
        _ => None,
    }
}
