//! The values that weights can take. Here a matrix of weights has a column for each filter.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, ArrayViewMut1, Axis, Zip};

use crate::plan::round_small;

/// The weights that share a scale and a zero point, where only weights are quantised.
pub(crate) const BLOCK: usize = 32;

/// Symmetric weights leave out the least int8.
const GREATEST_BYTE: f32 = i8::MAX as f32;

/// A bias of more steps would leave the sums too little room in an int32.
const GREATEST_BIAS: f32 = (1 << 28) as f32;

/// Finer weights would not show in the output's steps, and requantising takes longer below this.
const LEAST_MULTIPLIER: f32 = 1.0 / 16384.0;

/// No filter's scale is a smaller share of the greatest, so that even one of zeros has a scale.
const LEAST_SCALE: f32 = 1e-6;

/// The shares of its extremes at which a block of 4 bits may end.
const SHRINKS: [f32; 4] = [1.0, 0.92, 0.84, 0.76];

pub(super) enum Scheme {
    /// Symmetric bytes, with these scales.
    Filters(Array1<f32>),
    /// So many bits.
    Blocks(u32),
}

/// Both arrays have a row for each block.
pub(super) struct Lattice {
    pub(super) scales: Array2<f32>,
    pub(super) zero_points: Array2<f32>,
    /// The least and the greatest code.
    codes: [f32; 2],
    block: usize,
}

impl Scheme {
    /// For weights that have a row for each filter, and an input of this scale. The output has one
    /// step for all filters or one for each, which is zero if it stays in floats.
    pub(super) fn for_filters(
        weights: ArrayView2<'_, f32>,
        bias: &[f32],
        input_scale: f32,
        output_steps: &[f32],
    ) -> Self {
        let scale = |((row, bias), step): ((ArrayView1<'_, f32>, &f32), &f32)| {
            let peak = row.fold(0f32, |peak, weight| peak.max(weight.abs()));
            let least_unit = (bias.abs() / GREATEST_BIAS).max(step * LEAST_MULTIPLIER);
            (peak / GREATEST_BYTE).max(least_unit / input_scale)
        };
        let filters = weights
            .rows()
            .into_iter()
            .zip(bias)
            .zip(output_steps.iter().cycle());
        let scales: Array1<_> = filters.map(scale).collect();
        let least = LEAST_SCALE * scales.fold(LEAST_SCALE, |greatest, &scale| greatest.max(scale));
        Self::Filters(scales.mapv(|scale| scale.max(least)))
    }

    pub(super) fn select(&self, filters: &[usize]) -> Self {
        match self {
            Self::Filters(scales) => Self::Filters(scales.select(Axis(0), filters)),
            Self::Blocks(bits) => Self::Blocks(*bits),
        }
    }

    pub(super) fn block(&self) -> usize {
        match self {
            Self::Filters(_) => usize::MAX,
            Self::Blocks(_) => BLOCK,
        }
    }

    /// The lattice that lies nearest to the weights, where each row counts by its importance.
    pub(super) fn lattice(&self, weights: ArrayView2<'_, f32>, importance: &[f32]) -> Lattice {
        let block = self.block();
        let blocks = weights.nrows().div_ceil(block);
        let mut scales = Array2::zeros((blocks, weights.ncols()));
        let mut zero_points = scales.clone();
        let codes = match *self {
            Self::Filters(ref given) => {
                scales.assign(given);
                [-GREATEST_BYTE, GREATEST_BYTE]
            }
            Self::Blocks(bits) => {
                let parts = weights
                    .axis_chunks_iter(Axis(0), block)
                    .zip(importance.chunks(block));
                for (n, (weights, importance)) in parts.enumerate() {
                    search_block(
                        weights,
                        importance,
                        bits,
                        [scales.row_mut(n), zero_points.row_mut(n)],
                    );
                }
                [0.0, greatest_code(bits)]
            }
        };
        Lattice {
            scales,
            zero_points,
            codes,
            block,
        }
    }
}

fn greatest_code(bits: u32) -> f32 {
    ((1 << bits) - 1) as f32
}

#[inline]
fn nearest(weight: f32, scale: f32, zero_point: f32, [least, greatest]: [f32; 2]) -> f32 {
    let code = (weight / scale + zero_point).max(least).min(greatest);
    (round_small(code) - zero_point) * scale
}

/// Finds each filter's scale and zero point for one block.
fn search_block(
    weights: ArrayView2<'_, f32>,
    importance: &[f32],
    bits: u32,
    [mut best_scales, mut best_zero_points]: [ArrayViewMut1<'_, f32>; 2],
) {
    let greatest = greatest_code(bits);
    let lows = weights.fold_axis(Axis(0), 0f32, |low, &weight| low.min(weight));
    let highs = weights.fold_axis(Axis(0), 0f32, |high, &weight| high.max(weight));
    let shrinks = if bits < 8 {
        &SHRINKS[..]
    } else {
        &SHRINKS[..1]
    };
    let mut least_errors = Array1::from_elem(weights.ncols(), f32::INFINITY);
    for (low_share, high_share) in shrinks
        .iter()
        .flat_map(|low| shrinks.iter().map(move |high| (low, high)))
    {
        let scale = |low: &f32, high: &f32| {
            ((high * high_share - low * low_share) / greatest).max(f32::MIN_POSITIVE)
        };
        let scales = Zip::from(&lows).and(&highs).map_collect(scale);
        let zero_points = Zip::from(&lows)
            .and(&scales)
            .map_collect(|low, scale| round_small(-low * low_share / scale));
        let mut errors = Array1::<f32>::zeros(weights.ncols());
        for (row, importance) in weights.rows().into_iter().zip(importance) {
            Zip::from(&mut errors)
                .and(row)
                .and(&scales)
                .and(&zero_points)
                .for_each(|error, &weight, &scale, &zero| {
                    *error += importance
                        * (nearest(weight, scale, zero, [0.0, greatest]) - weight).powi(2);
                });
        }
        for (filter, &error) in errors.iter().enumerate() {
            if error <= least_errors[filter] {
                least_errors[filter] = error;
                best_scales[filter] = scales[filter];
                best_zero_points[filter] = zero_points[filter];
            }
        }
    }
}

impl Lattice {
    /// Moves each weight of a row to its nearest value.
    pub(super) fn snap(&self, row: usize, weights: ArrayViewMut1<'_, f32>) {
        let block = row / self.block;
        let parameters = Zip::from(weights)
            .and(self.scales.row(block))
            .and(self.zero_points.row(block));
        parameters.for_each(|weight, &scale, &zero_point| {
            *weight = nearest(*weight, scale, zero_point, self.codes)
        });
    }

    /// From those of consecutive rows.
    pub(super) fn of_spans(mut spans: Vec<Self>) -> Self {
        if spans[0].block == usize::MAX {
            spans.truncate(1);
        }
        Self::joined(&spans, Axis(0))
    }

    pub(super) fn joined(parts: &[Self], axis: Axis) -> Self {
        let join = |array: fn(&Self) -> ArrayView2<'_, f32>| {
            ndarray::concatenate(axis, &parts.iter().map(array).collect::<Vec<_>>())
                .expect("the parts fit together")
        };
        Self {
            scales: join(|part| part.scales.view()),
            zero_points: join(|part| part.zero_points.view()),
            ..parts[0]
        }
    }
}
