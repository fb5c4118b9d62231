//! Sums over the elements of a tensor and its reference.

use super::{Difference, Top1};
use crate::{DType, Shape, Tensor, TensorType, reals};

#[derive(Clone, Default)]
pub(super) struct Tally {
    ty: String,
    /// The reference's shape, if that is another.
    other_shape: Option<Vec<usize>>,
    elements: usize,
    unequal: usize,
    saturated: usize,
    /// Sums of squares.
    signal: f64,
    noise: f64,
    largest: f64,
    worst: f64,
    departs: bool,
    top1: Option<Top1>,
}

impl Tally {
    pub(super) fn of(expected: &Tensor, found: &Tensor, tolerance: Option<f64>) -> Self {
        let ty = found.ty().to_string();
        let elements = found.shape().count();
        if expected.shape() != found.shape() {
            let other_shape = Some(expected.shape().to_vec());
            let unequal = elements;
            let noise = f64::INFINITY;
            let worst = f64::INFINITY;
            return Self {
                ty,
                other_shape,
                elements,
                unequal,
                noise,
                worst,
                departs: true,
                ..Self::default()
            };
        }
        // Saved integers come without their quantisation.
        let is_bare = expected.dtype() == found.dtype() && expected.ty().quant.is_none();
        let expected = &expected
            .with_type(found.ty().clone())
            .ok()
            .filter(|_| is_bare)
            .unwrap_or(expected.clone());
        let wanted = reals::decode(expected);
        let got = reals::decode(found);
        let top1 = top1(found.shape(), &wanted, &got);
        let mut tally = Self {
            ty,
            elements,
            top1,
            ..Self::default()
        };
        let [least, most] = reach(found.ty()).unwrap_or([f64::NEG_INFINITY, f64::INFINITY]);
        for (&wanted, &got) in wanted.iter().zip(&got) {
            if wanted.is_finite() {
                (tally.signal, tally.largest) = (
                    tally.signal + wanted * wanted,
                    tally.largest.max(wanted.abs()),
                );
            }
            if wanted != got && !(wanted.is_nan() && got.is_nan()) {
                // Where only one is NaN, `min` makes the error infinite.
                let error = (wanted - got).abs().min(f64::INFINITY);
                (tally.noise, tally.worst) = (tally.noise + error * error, tally.worst.max(error));
                tally.unequal += 1;
                tally.saturated += usize::from(wanted < least || wanted > most);
            }
        }
        let dtypes = [expected.dtype(), found.dtype()];
        tally.departs = match tolerance {
            Some(tolerance) => tally.worst > tolerance * tally.largest,
            // Large integers have no f64 of their own.
            None if expected.ty() == found.ty() && !found.dtype().is_float() => expected != found,
            None => {
                tally.worst
                    > tally.largest
                        * if dtypes.contains(&DType::F16) {
                            1e-2
                        } else {
                            1e-4
                        }
            }
        };
        tally
    }

    pub(super) fn merge(&mut self, other: Self) {
        let add = |a: Top1, b: Top1| Top1 {
            agreed: a.agreed + b.agreed,
            rows: a.rows + b.rows,
        };
        *self = Self {
            ty: other.ty,
            other_shape: self.other_shape.take().or(other.other_shape),
            elements: self.elements + other.elements,
            unequal: self.unequal + other.unequal,
            saturated: self.saturated + other.saturated,
            signal: self.signal + other.signal,
            noise: self.noise + other.noise,
            largest: self.largest.max(other.largest),
            worst: self.worst.max(other.worst),
            departs: self.departs || other.departs,
            top1: self.top1.into_iter().chain(other.top1).reduce(add),
        };
    }

    pub(super) fn departs(&self) -> bool {
        self.departs
    }

    pub(super) fn is_empty(&self) -> bool {
        self.elements == 0
    }

    pub(super) fn difference(&self, name: &str) -> Difference {
        let error = if self.noise == 0.0 {
            0.0
        } else {
            (self.noise / self.signal).sqrt()
        };
        Difference {
            name: name.into(),
            ty: self.ty.clone(),
            other_shape: self.other_shape.clone(),
            elements: self.elements,
            unequal: self.unequal,
            largest: self.largest,
            worst: self.worst,
            error,
            added: error,
            saturated: self.saturated as f64 / self.elements.max(1) as f64,
            departs: self.departs,
            top1: self.top1,
        }
    }
}

/// The real numbers that round to a value of a quantised type.
fn reach(ty: &TensorType) -> Option<[f64; 2]> {
    let [least, most] = reals::range(ty.dtype, ty.quant.as_ref())?;
    let half_step = f64::from(ty.quant.as_ref()?.uniform()?.0) / 2.0;
    Some([least - half_step, most + half_step])
}

fn top1(shape: &Shape, wanted: &[f64], got: &[f64]) -> Option<Top1> {
    let classes = crate::classes(shape)?;
    let best =
        |row: &[f64]| (0..classes).reduce(|best, n| if row[n] > row[best] { n } else { best });
    let agreed = wanted
        .chunks(classes)
        .zip(got.chunks(classes))
        .filter(|(a, b)| best(a) == best(b))
        .count();
    Some(Top1 {
        agreed,
        rows: wanted.len() / classes,
    })
}
