//! Pooling and resizing.

use nncc_core::op::{
    Coordinates, FeatureLayout, Interpolation, Padding, Pool, PoolKind, Resize, Window,
};
use nncc_core::{DType, Op, Tensor};
use proptest::prelude::*;

use crate::harness::*;
use crate::linear::byte_types;

fn pools(axes: std::ops::RangeInclusive<usize>) -> impl Strategy<Value = (Vec<usize>, Pool)> {
    let axis = (0..9usize, 1..5usize, 1..4usize, [0..3usize, 0..3usize]);
    (
        prop::collection::vec(axis, axes),
        1..3usize,
        prop_oneof![1..6usize, 1..80usize],
        any::<bool>(),
    )
        .prop_map(|(axes, images, channels, ceil)| {
            let window = Window {
                strides: axes.iter().map(|axis| axis.2).collect(),
                padding: Padding::Explicit(
                    axes.iter()
                        .map(|axis| axis.3.map(|pad| pad.min(axis.1 - 1)))
                        .collect(),
                ),
                ..Window::default()
            };
            let lengths = axes.iter().map(|axis| axis.0 / axes.len() * 2 + axis.1);
            let pool = Pool {
                size: axes.iter().map(|axis| axis.1).collect(),
                window,
                ceil,
                ..Pool::default()
            };
            (
                [images]
                    .into_iter()
                    .chain(lengths)
                    .chain([channels])
                    .collect(),
                pool,
            )
        })
}

fn pooled(x: &Tensor, pool: &Pool) -> Vec<f64> {
    let axes = pool.axes(x.shape()).unwrap();
    let values = x.numbers();
    let channels = x.shape()[pool.size.len() + 1];
    let dims: Vec<_> = [x.shape()[0]]
        .into_iter()
        .chain(axes.iter().map(|axis| axis.output))
        .collect();
    let mut results = Vec::new();
    for pixel in indices(&dims) {
        let mut sources = Vec::new();
        let mut padded = 0.0;
        for tap in indices(&pool.size) {
            let places = || {
                axes.iter()
                    .enumerate()
                    .map(|(n, axis)| (axis, pixel[n + 1] * axis.stride + tap[n]))
            };
            padded +=
                f64::from(places().all(|(axis, at)| at < axis.before + axis.input + axis.after));
            sources.extend(places().try_fold(pixel[0], |outer, (axis, at)| {
                Some(
                    outer * axis.input
                        + at.checked_sub(axis.before).filter(|&at| at < axis.input)?,
                )
            }));
        }
        results.extend((0..channels).map(|channel| {
            let taps = sources
                .iter()
                .map(|source| values[source * channels + channel]);
            match pool.kind {
                PoolKind::Max => taps.fold(f64::NEG_INFINITY, f64::max),
                PoolKind::Average => taps.sum::<f64>() / sources.len() as f64,
                PoolKind::PaddedAverage => taps.sum::<f64>() / padded,
            }
        }));
    }
    results
}

properties! { 60;
    #[test]
    fn float_pools((dims, pool) in pools(1..=3), seed: u64) {
        let x = Noise(seed).floats(&dims);
        for pool in [PoolKind::Max, PoolKind::Average, PoolKind::PaddedAverage].map(|kind| Pool { kind, ..pool.clone() }) {
            let expected = nearly(1e-6, pooled(&x, &pool));
            check(Op::Pool(pool), std::slice::from_ref(&x), 1, &[expected]);
        }
    }

    #[test]
    fn pools_of_long_rows_with_their_channels_first((dims, pool) in pools(2..=2), columns in 16..70usize, wide in 0..3usize, seed: u64) {
        let size = pool.size.iter().map(|side| side + wide).collect();
        let planes = [dims[0], 2, dims[1] + wide, columns];
        let x = Noise(seed).floats(&planes);
        let pixels = tensor(DType::F32, &[2 * planes[0], planes[2], columns, 1], &x.numbers());
        let pool = Pool { size, ..pool };
        for pool in [PoolKind::Max, PoolKind::Average, PoolKind::PaddedAverage].map(|kind| Pool { kind, ..pool.clone() }) {
            let expected = [nearly(1e-6, pooled(&pixels, &pool))];
            check(Op::Pool(pool.clone()), std::slice::from_ref(&pixels), 1, &expected);
            check(Op::Pool(Pool { layout: FeatureLayout::ChannelsFirst, ..pool }), std::slice::from_ref(&x), 1, &expected);
        }
    }

    #[test]
    fn resizing_the_last_axis(rows in 1..40usize, columns in 1..40usize, factor in 2..5usize, seed: u64) {
        let x = Noise(seed).floats(&[rows, columns]);
        let values = x.numbers();
        let dims = [2 * rows, factor * columns];
        let nearest = exactly(DType::F32, indices(&dims).map(|y| values[y[0] / 2 * columns + y[1] / factor]));
        check(Op::Resize(Resize::default()), &[x.clone(), integers(&dims.map(|len| len as i64))], 1, &[nearest]);

        let between = indices(&[rows, dims[1]]).map(|y| {
            let share = (y[1] % factor) as f64 / factor as f64;
            let [left, right] = [0, 1].map(|step| values[y[0] * columns + (y[1] / factor + step).min(columns - 1)]);
            left + share * (right - left)
        });
        let resize = Resize { axes: vec![1], interpolation: Interpolation::Linear, coordinates: Coordinates::Asymmetric, ..Resize::default() };
        check(Op::Resize(resize), &[x, integers(&[dims[1] as i64])], 1, &[nearly(2e-5, between)]);
    }

    #[test]
    fn doubling_bilinearly(rows in 1..6usize, columns in 1..6usize, channels in 1..40usize, dtype in byte_types(), seed: u64) {
        let mut noise = Noise(seed);
        let element = noise.byte_type(dtype, 0.1);
        let x = noise.bytes(element.clone(), &[2, rows, columns, channels]);
        let values = x.numbers();
        let means: Vec<_> = indices(&[2, 2 * rows, 2 * columns, channels]).map(|y| {
            let corner = |down: usize, across: usize| [y[0], ((y[1] + down) / 2).min(rows - 1), ((y[2] + across) / 2).min(columns - 1), y[3]];
            indices(&[2, 2]).map(|step| values[position(x.shape(), &corner(step[0], step[1]))]).sum::<f64>() / 4.0
        }).collect();
        let resize = Op::Resize(Resize { axes: vec![1, 2], interpolation: Interpolation::Linear, coordinates: Coordinates::Asymmetric, ..Resize::default() });
        let sizes = integers(&[2 * rows as i64, 2 * columns as i64]);
        check(resize.clone(), &[tensor(DType::F32, x.shape(), &values), sizes.clone()], 1, &[nearly(1e-6, means.clone())]);
        check(resize, &[x, sizes], 1, &[exactly(element, means.into_iter().map(f64::round))]);
    }

    #[test]
    fn repeating_pixels(rows in 1..6usize, columns in 1..6usize, channels in 1..40usize, down in 1..4usize, across in 1..4usize, seed: u64) {
        let x = Noise(seed).floats(&[2, rows, columns, channels]);
        let values = x.numbers();
        let dims = [2, down * rows, across * columns, channels];
        let expected = exactly(DType::F32, indices(&dims).map(|y| values[position(x.shape(), &[y[0], y[1] / down, y[2] / across, y[3]])]));
        let resize = Resize { axes: vec![1, 2], ..Resize::default() };
        check(Op::Resize(resize), &[x, integers(&[dims[1] as i64, dims[2] as i64])], 1, &[expected]);
    }

    #[test]
    fn quantised_pools((dims, pool) in pools(1..=2), dtype in byte_types(), seed: u64) {
        let mut noise = Noise(seed);
        let element = noise.byte_type(dtype, 0.1);
        let x = noise.bytes(element.clone(), &dims);
        for pool in [PoolKind::Max, PoolKind::Average].map(|kind| Pool { kind, ..pool.clone() }) {
            let expected = exactly(element.clone(), pooled(&x, &pool).into_iter().map(f64::round));
            check(Op::Pool(pool), std::slice::from_ref(&x), 1, &[expected]);
        }
    }
}

#[test]
fn a_maximum_passes_nan_on() {
    let pool = Pool {
        size: vec![2],
        ..Pool::default()
    };
    let x = tensor(DType::F32, &[1, 4, 1], &[1.0, f64::NAN, 2.0, -3.0]);
    check(
        Op::Pool(pool),
        &[x],
        1,
        &[exactly(DType::F32, [f64::NAN, f64::NAN, 2.0])],
    );
}
