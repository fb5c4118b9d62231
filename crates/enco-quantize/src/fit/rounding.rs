//! Rounding that makes up for errors, through the covariance of a layer's inputs.
//!
//! With `x` the inputs that the layer will get and `y` the float network's sums, it seeks the
//! weights `v` on the lattice that make `|x v - y|² + damping |v - w|²` least. A Cholesky factor of
//! `xᵀx` makes that triangular, so the weights are rounded one at a time, and each makes up for those
//! before it. That is GPTQ, aimed at the float network. Here weights have a column for each filter.

use ndarray::{Array2, ArrayView2, Axis, s};
use rayon::prelude::*;

use super::lattice::{Lattice, Scheme};
use super::matrices::{Cholesky, gram, product};

/// Each as a share of an input's variance. The least lets the most be made up for, and the greatest
/// suits a layer that has seen few rows.
const DAMPINGS: [f64; 3] = [1e-3, 2e-2, 0.4];

/// Those for blocks. A language model meets texts unlike its samples, which the judging rows cannot
/// show.
const BLOCK_DAMPINGS: [f64; 2] = [0.15, 0.6];

/// How much of the error in the inputs the weights may try to undo.
const CORRECTIONS: [f32; 3] = [0.0, 0.5, 1.0];

/// The filters on which the methods are tried, and that one thread rounds at a time.
const FILTERS: usize = 128;

pub(super) struct Rounded {
    pub(super) weights: Array2<f32>,
    pub(super) lattice: Lattice,
}

pub(super) struct Problem {
    inputs: Array2<f32>,
    /// The float network's inputs less those.
    drift: Array2<f32>,
    /// The rows before these judge what is fitted to them.
    training: usize,
}

/// The covariance of some rows, ready to round with.
struct Factored {
    factor: Cholesky,
    /// The inputs from the least variance to the greatest, which is rounded first.
    order: Vec<usize>,
    variances: Vec<f32>,
}

impl Problem {
    pub(super) fn new([exact, noisy]: [Array2<f32>; 2], training: usize) -> Self {
        Self {
            drift: exact - &noisy,
            inputs: noisy,
            training,
        }
    }

    pub(super) fn solve(&self, weights: ArrayView2<'_, f32>, scheme: &Scheme) -> Rounded {
        let (training, judging) = self.inputs.view().split_at(Axis(0), self.training);
        let covariance = gram(training);
        let Some((damping, correction)) = self.best_method(&covariance, weights, scheme) else {
            return nearest(weights, scheme, &covariance);
        };
        let factored = Factored::new(&(covariance + gram(judging)), damping);
        let pull = if correction == 0.0 {
            Array2::zeros(weights.dim())
        } else if weights.ncols() <= weights.nrows() {
            product(self.inputs.t(), product(self.drift.view(), weights).view()) * correction
        } else {
            product(product(self.inputs.t(), self.drift.view()).view(), weights) * correction
        };
        let filters: Vec<_> = (0..weights.ncols()).collect();
        let round = |filters: &[usize]| {
            let columns = s![.., filters[0]..filters[0] + filters.len()];
            factored.round(
                weights.slice(columns),
                pull.slice(columns),
                &scheme.select(filters),
            )
        };
        let (parts, lattices): (Vec<_>, Vec<_>) = filters
            .par_chunks(FILTERS)
            .map(round)
            .map(|part| (part.weights, part.lattice))
            .unzip();
        let parts: Vec<_> = parts.iter().map(|part| part.view()).collect();
        Rounded {
            weights: ndarray::concatenate(Axis(1), &parts).expect("the parts are equally long"),
            lattice: Lattice::joined(&lattices, Axis(1)),
        }
    }

    /// The damping and the correction that do best on rows that they were not fitted to, if any
    /// does better than the nearest values.
    fn best_method(
        &self,
        covariance: &Array2<f32>,
        weights: ArrayView2<'_, f32>,
        scheme: &Scheme,
    ) -> Option<(f64, f32)> {
        if self.training == 0 {
            return None;
        }
        let tried: Vec<_> = (0..weights.ncols())
            .step_by(weights.ncols().div_ceil(FILTERS))
            .collect();
        let weights = columns(weights, &tried);
        let scheme = scheme.select(&tried);
        let (training, judging) = self.inputs.view().split_at(Axis(0), self.training);
        let misses = product(self.drift.view(), weights.view());
        let (training_misses, judged_misses) = misses.view().split_at(Axis(0), self.training);
        let pull = product(training.t(), training_misses);
        // Each filter counts by its own size.
        let sizes = weights.map_axis(Axis(0), |filter| filter.dot(&filter).max(f32::MIN_POSITIVE));
        let error = |rounded: Rounded| {
            let errors = judging.dot(&(rounded.weights - &weights)) - judged_misses;
            (errors.pow2().sum_axis(Axis(0)) / &sizes).sum()
        };

        let try_damping = |&damping: &f64| {
            let factored = Factored::new(covariance, damping);
            CORRECTIONS.map(|correction| {
                let rounded = factored.round(weights.view(), (&pull * correction).view(), &scheme);
                (error(rounded), (damping, correction))
            })
        };
        let dampings: &[f64] = match scheme {
            Scheme::Filters(_) => &DAMPINGS,
            Scheme::Blocks(_) => &BLOCK_DAMPINGS,
        };
        let results: Vec<_> = dampings.par_iter().flat_map_iter(try_damping).collect();
        let plain = error(nearest(weights.view(), &scheme, covariance));
        let better = results.into_iter().filter(|&(error, _)| error < plain);
        better
            .min_by(|(a, _), (b, _)| a.total_cmp(b))
            .map(|(_, method)| method)
    }
}

/// As `select`, but row-major.
fn columns(matrix: ArrayView2<'_, f32>, picked: &[usize]) -> Array2<f32> {
    Array2::from_shape_fn((matrix.nrows(), picked.len()), |(row, n)| {
        matrix[[row, picked[n]]]
    })
}

/// An input that never varied in the samples still counts a little.
fn variances(covariance: &Array2<f32>) -> Vec<f32> {
    let mut sorted = covariance.diag().to_vec();
    sorted.retain(|&variance| variance > 0.0);
    sorted.sort_by(f32::total_cmp);
    let median = sorted.get(sorted.len() / 2).unwrap_or(&1.0);
    covariance
        .diag()
        .iter()
        .map(|variance| (variance + median) / 2.0)
        .collect()
}

fn nearest(weights: ArrayView2<'_, f32>, scheme: &Scheme, covariance: &Array2<f32>) -> Rounded {
    let lattice = scheme.lattice(weights, &variances(covariance));
    let mut weights = weights.to_owned();
    for (n, row) in weights.rows_mut().into_iter().enumerate() {
        lattice.snap(n, row);
    }
    Rounded { weights, lattice }
}

impl Factored {
    fn new(covariance: &Array2<f32>, damping: f64) -> Self {
        let variances = variances(covariance);
        let mut order: Vec<_> = (0..variances.len()).collect();
        order.sort_by(|&a, &b| variances[a].total_cmp(&variances[b]));
        let entry = |(i, j): (usize, usize)| match j <= i {
            true => f64::from(covariance[[order[i].max(order[j]), order[i].min(order[j])]]),
            false => 0.0,
        };
        let damping: Vec<_> = order
            .iter()
            .map(|&n| damping * f64::from(variances[n]))
            .collect();
        Self {
            factor: Cholesky::of(Array2::from_shape_fn(covariance.dim(), entry), &damping),
            order,
            variances,
        }
    }

    /// `pull` is `xᵀ (y - x w)`.
    fn round(
        &self,
        weights: ArrayView2<'_, f32>,
        pull: ArrayView2<'_, f32>,
        scheme: &Scheme,
    ) -> Rounded {
        let ordered = weights.select(Axis(0), &self.order);
        let z = self.factor.forward(pull.select(Axis(0), &self.order));
        let lattice = match scheme {
            Scheme::Filters(_) => scheme.lattice(weights, &self.variances),
            // Blocks are narrow enough to follow the weights to where they would go unrounded.
            Scheme::Blocks(_) => {
                let unrounded = self.factor.backward(ordered.view(), z.clone(), |_, _| ());
                scheme.lattice(self.unordered(&unrounded).view(), &self.variances)
            }
        };
        let rounded = self
            .factor
            .backward(ordered.view(), z, |n, row| lattice.snap(self.order[n], row));
        Rounded {
            weights: self.unordered(&rounded),
            lattice,
        }
    }

    fn unordered(&self, ordered: &Array2<f32>) -> Array2<f32> {
        let mut rows = Array2::zeros(ordered.dim());
        for (&n, row) in self.order.iter().zip(ordered.rows()) {
            rows.row_mut(n).assign(&row);
        }
        rows
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The squared error on new rows, of this module's rounding over that of the nearest values.
    fn gain(rows: usize, shrink: f32) -> f32 {
        let mut random = fastrand::Rng::with_seed(0);
        let mut noise = |shape| Array2::from_shape_simple_fn(shape, || random.f32() - 0.5);
        let mixing = noise((8, 64));
        let weights = noise((64, 20));
        let mut correlated = |rows| noise((rows, 8)).dot(&mixing) + noise((rows, 64)) * 0.1;
        let exact = correlated(rows);
        let fresh = correlated(500);
        let problem = Problem::new([exact.clone(), exact * shrink], rows * 4 / 5);
        let scheme = Scheme::Blocks(4);
        let error = |rounded: Rounded| {
            (fresh.dot(&rounded.weights) * shrink - fresh.dot(&weights))
                .pow2()
                .sum()
        };
        error(problem.solve(weights.view(), &scheme))
            / error(nearest(weights.view(), &scheme, &gram(fresh.view())))
    }

    #[test]
    fn correlated_inputs_let_errors_cancel() {
        assert!(gain(1000, 1.0) < 0.3, "{}", gain(1000, 1.0));
    }

    #[test]
    fn an_error_in_the_inputs_is_undone() {
        assert!(gain(1000, 0.8) < 0.05, "{}", gain(1000, 0.8));
    }

    #[test]
    fn few_rows_do_no_harm() {
        assert!(gain(10, 1.0) < 1.05, "{}", gain(10, 1.0));
    }
}
