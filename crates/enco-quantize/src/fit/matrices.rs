//! Dense linear algebra. Work is cut at fixed places, so the results do not depend on the threads.

use ndarray::linalg::general_mat_mul;
use ndarray::{Array1, Array2, ArrayView2, ArrayViewMut1, Axis, s};
use rayon::prelude::*;

/// The rows of a product that one thread computes at a time.
const BAND: usize = 192;

/// The rows that a triangular routine handles one by one, between two matrix products.
const PANEL: usize = 48;

pub(super) fn product(a: ArrayView2<'_, f32>, b: ArrayView2<'_, f32>) -> Array2<f32> {
    let mut result = Array2::zeros((a.nrows(), b.ncols()));
    let bands = result
        .axis_chunks_iter_mut(Axis(0), BAND)
        .zip(a.axis_chunks_iter(Axis(0), BAND));
    let bands: Vec<_> = bands.collect();
    bands
        .into_par_iter()
        .for_each(|(mut band, a)| general_mat_mul(1.0, &a, &b, 0.0, &mut band));
    result
}

/// Takes each column's mean out of it, and returns those.
pub(super) fn centre(x: &mut Array2<f32>) -> Array1<f32> {
    let width = x.ncols();
    let count = x.nrows().max(1) as f64;
    let elements = x.as_slice_mut().expect("it is in order");
    let mut sums = vec![0.0; width];
    for row in elements.chunks_exact(width) {
        sums.iter_mut()
            .zip(row)
            .for_each(|(sum, &x)| *sum += f64::from(x));
    }
    let means: Vec<_> = sums.into_iter().map(|sum| (sum / count) as f32).collect();
    for row in elements.chunks_exact_mut(width) {
        row.iter_mut().zip(&means).for_each(|(x, mean)| *x -= mean);
    }
    means.into()
}

/// The lower triangle of `xᵀx`.
pub(super) fn gram(x: ArrayView2<'_, f32>) -> Array2<f32> {
    let mut result = Array2::zeros((x.ncols(), x.ncols()));
    let bands: Vec<_> = result
        .axis_chunks_iter_mut(Axis(0), BAND)
        .enumerate()
        .collect();
    bands
        .into_par_iter()
        .with_max_len(1)
        .for_each(|(n, mut band)| {
            let end = n * BAND + band.nrows();
            let rows = x.slice(s![.., n * BAND..end]);
            general_mat_mul(
                1.0,
                &rows.t(),
                &x.slice(s![.., ..end]),
                0.0,
                &mut band.slice_mut(s![.., ..end]),
            );
        });
    result
}

/// The lower triangular `l` for which `l lᵀ` is a symmetric matrix.
pub(super) struct Cholesky(Array2<f32>);

impl Cholesky {
    /// From a lower triangle, with `damping` added to its diagonal. No pivot is less than that, even
    /// where rounding has left the matrix indefinite.
    pub(super) fn of(mut a: Array2<f64>, damping: &[f64]) -> Self {
        let n = a.nrows();
        for start in (0..n).step_by(PANEL) {
            let end = n.min(start + PANEL);
            let (done, mut panel) =
                a.multi_slice_mut((s![start.., ..start], s![start.., start..end]));
            general_mat_mul(
                -1.0,
                &done,
                &done.slice(s![..end - start, ..]).t(),
                1.0,
                &mut panel,
            );
            for j in 0..end - start {
                let earlier = panel.slice(s![j, ..j]).to_owned();
                let pivot =
                    ((panel[[j, j]] - earlier.dot(&earlier)).max(0.0) + damping[start + j]).sqrt();
                panel[[j, j]] = pivot;
                for mut row in panel.rows_mut().into_iter().skip(j + 1) {
                    let row = row.as_slice_mut().expect("a row is in order");
                    let known: f64 = row.iter().zip(&earlier).map(|(a, b)| a * b).sum();
                    row[j] = (row[j] - known) / pivot;
                }
            }
        }
        Self(a.mapv(|x| x as f32))
    }

    /// `l⁻¹ b`
    pub(super) fn forward(&self, mut b: Array2<f32>) -> Array2<f32> {
        let l = &self.0;
        for start in (0..l.nrows()).step_by(PANEL) {
            let end = l.nrows().min(start + PANEL);
            let (done, mut panel) = b.multi_slice_mut((s![..start, ..], s![start..end, ..]));
            general_mat_mul(
                -1.0,
                &l.slice(s![start..end, ..start]),
                &done,
                1.0,
                &mut panel,
            );
            for j in start..end {
                let (mut row, mut later) = b.multi_slice_mut((s![j, ..], s![j + 1..end, ..]));
                row /= l[[j, j]];
                for (i, mut later) in (j + 1..).zip(later.rows_mut()) {
                    later.scaled_add(-l[[i, j]], &row);
                }
            }
        }
        b
    }

    /// Solves `lᵀ (x - origin) = z`, from the last row to the first. `snap` may move each row as it
    /// is found, and those before it then make up for that.
    pub(super) fn backward(
        &self,
        origin: ArrayView2<'_, f32>,
        mut z: Array2<f32>,
        snap: impl Fn(usize, ArrayViewMut1<'_, f32>),
    ) -> Array2<f32> {
        let l = &self.0;
        let mut x = origin.to_owned();
        // Each row of `z` is replaced by its row of `x - origin`.
        for start in (0..l.nrows()).step_by(PANEL).rev() {
            let end = l.nrows().min(start + PANEL);
            let (mut panel, moves) = z.multi_slice_mut((s![start..end, ..], s![end.., ..]));
            general_mat_mul(
                -1.0,
                &l.slice(s![end.., start..end]).t(),
                &moves,
                1.0,
                &mut panel,
            );
            for j in (start..end).rev() {
                let (mut earlier, mut row) = z.multi_slice_mut((s![start..j, ..], s![j, ..]));
                x.row_mut(j).scaled_add(1.0 / l[[j, j]], &row);
                snap(j, x.row_mut(j));
                row.assign(&x.row(j));
                row -= &origin.row(j);
                for (i, mut earlier) in (start..).zip(earlier.rows_mut()) {
                    earlier.scaled_add(-l[[j, i]], &row);
                }
            }
        }
        x
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 12, rng_seed: proptest::test_runner::RngSeed::Fixed(0), ..Default::default() })]

        #[test]
        fn the_two_solves_invert_a_gram_matrix(n in 1..220usize, columns in 1..5usize, seed: u64) {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut noise = |shape| Array2::from_shape_simple_fn(shape, || random.f32() - 0.5);
            let x = noise((n + 10, n));
            let wanted = noise((n, columns));
            let b = product(x.t(), x.dot(&wanted).view()) + &wanted;
            let factor = Cholesky::of(gram(x.view()).mapv(f64::from), &vec![1.0; n]);
            let found = factor.backward(Array2::zeros(b.dim()).view(), factor.forward(b), |_, _| ());
            prop_assert!((found - wanted).iter().all(|error| error.abs() < 1e-3));
        }
    }
}
