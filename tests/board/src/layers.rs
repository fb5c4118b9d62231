//! Each kernel beside a naive version.

use alloc::vec;
use alloc::vec::Vec;

use neurun_kernels::MicroRule::{self, *};
use neurun_kernels::{
    Activation, IntegerBinary, MicroAdd, MicroAddition, MicroConv, MicroDepthwise, MicroGemv,
    MicroPool, MicroPooling, Multiplier, Window, move_bytes,
};
use proptest::test_runner::TestCaseError;

use crate::case::{Case, Operand, range_of};

type Outcome = Result<(), TestCaseError>;

const RULES: [MicroRule; 7] = [
    RoundTwice, RoundTwice, RoundOnce, HalfEven, FixedPoint, HalfAway, Sums,
];
const BYTES: [Activation; 2] = [Activation::I8, Activation::U8];
const ALL: [Activation; 3] = [Activation::I8, Activation::U8, Activation::I16];

/// For each output pixel, the first element of each tap that is not in the padding.
fn taps(
    &Window {
        images,
        rows,
        columns,
        channels,
    }: &Window,
) -> impl Iterator<Item = Vec<Option<usize>>> {
    (0..images * rows.output * columns.output).map(move |pixel| {
        let image = pixel / columns.output / rows.output;
        let tap = |n: usize| {
            let row = pixel / columns.output % rows.output * rows.stride
                + n / columns.kernel * rows.dilation;
            let column =
                pixel % columns.output * columns.stride + n % columns.kernel * columns.dilation;
            let row = row
                .checked_sub(rows.before)
                .filter(|&row| row < rows.input)?;
            let column = column
                .checked_sub(columns.before)
                .filter(|&column| column < columns.input)?;
            Some(((image * rows.input + row) * columns.input + column) * channels)
        };
        (0..rows.kernel * columns.kernel).map(tap).collect()
    })
}

/// About that of a sum of so many products.
fn magnitude(input: Activation, terms: usize) -> f64 {
    range_of(input).len() as f64 * 128.0 * libm::sqrt(terms as f64)
}

/// Filters of bytes, with zero points in one case of three.
struct Filters {
    weights: Vec<i32>,
    biases: Vec<i32>,
    zero_points: Vec<i32>,
    terms: usize,
}

impl Filters {
    fn new(case: &mut Case, count: usize, terms: usize) -> Self {
        let zero_points = case.pick(&[0, 0, count]);
        Self {
            weights: case.ints(count * terms, -128..128),
            biases: case.ints(count, -5000..5000),
            zero_points: case.ints(zero_points, -128..128),
            terms,
        }
    }

    fn weight(&self, filter: usize, tap: usize) -> i32 {
        self.weights[filter * self.terms + tap]
    }

    fn sum(&self, filter: usize, x: impl Fn(usize) -> i32) -> i32 {
        let zero_point = self.zero_points.get(filter).unwrap_or(&0);
        let products = (0..self.terms).map(|tap| x(tap) * (self.weight(filter, tap) - zero_point));
        products.fold(self.biases[filter], i32::wrapping_add)
    }
}

pub(crate) fn conv(case: &mut Case) -> Outcome {
    let input = case.pick(&ALL);
    let groups = case.pick(&[1, 1, 2]);
    let depth = case.len(1..20);
    let count = case.len(1..40);
    let window = case.window(groups * depth);
    let filters = Filters::new(case, groups * count, window.taps() * depth);
    let ending = case.ending(&RULES, groups * count, magnitude(input, filters.terms));
    let (values, x) = case.activations(input, window.input_count());
    let padding = case.int(range_of(input));
    let kernel = MicroConv {
        target: case.target(),
        window,
        groups,
        depth,
        filters: count,
        input,
        zero_point: (padding - input.offset()) as i16,
        is_asymmetric: !filters.zero_points.is_empty(),
        requantizer: ending.requantizer,
    };
    let mut packed = Vec::new();
    for first in (0..groups).map(|group| group * count) {
        let weight = |n, tap| filters.weight(first + n, tap) as i8;
        kernel.layout().pack(
            |n| filters.biases[first + n],
            weight,
            |word| packed.push(word),
        );
    }
    let mut sums = Vec::new();
    for taps in taps(&window) {
        sums.extend((0..groups * count).map(|n| {
            let stored = |k: usize| {
                taps[k / depth].map_or(padding, |at| values[at + n / count * depth + k % depth])
            };
            filters.sum(n, |k| stored(k) - input.offset())
        }));
    }
    let [packed, zero_points, carried] =
        [&packed[..], &filters.zero_points, &[]].map(Operand::ints);
    case.check(kernel, ([x, packed], [zero_points, carried]), ending, &sums)
}

pub(crate) fn gemv(case: &mut Case) -> Outcome {
    let input = case.pick(&ALL);
    let rows = case.len(1..3);
    let depth = input.step(case.target()) + case.len(0..70);
    let count = case.len(1..110);
    let filters = Filters::new(case, count, depth);
    let ending = case.ending(&RULES, count, magnitude(input, depth));
    let (values, x) = case.activations(input, rows * depth);
    let carried = case.pick(&[0, rows * count]);
    let carried = case.ints(carried, -5000..5000);
    let kernel = MicroGemv {
        target: case.target(),
        rows,
        depth,
        filters: count,
        input,
        is_asymmetric: !filters.zero_points.is_empty(),
        requantizer: ending.requantizer,
    };
    let mut packed = Vec::new();
    kernel.layout().pack(
        |n| filters.biases[n],
        |n, tap| filters.weight(n, tap) as i8,
        |word| packed.push(word),
    );
    let sum = |n: usize| {
        let own = filters.sum(n % count, |k| {
            values[n / count * depth + k] - input.offset()
        });
        own + carried.get(n).unwrap_or(&0)
    };
    let sums: Vec<_> = (0..rows * count).map(sum).collect();
    let [packed, zero_points, carried] =
        [&packed[..], &filters.zero_points, &carried].map(Operand::ints);
    case.check(kernel, ([x, packed], [zero_points, carried]), ending, &sums)
}

pub(crate) fn depthwise(case: &mut Case) -> Outcome {
    let input = case.pick(&ALL);
    let most = case.pick(&[20, 20, 110]);
    let channels = MicroDepthwise::block(case.target()) + case.len(0..most);
    let window = case.window(channels);
    let weights = case.ints(channels * window.taps(), -255..256);
    let biases = case.ints(channels, -5000..5000);
    let ending = case.ending(&RULES, channels, magnitude(input, window.taps()));
    let (values, x) = case.activations(input, window.input_count());
    let padding = case.int(range_of(input));
    let kernel = MicroDepthwise {
        target: case.target(),
        window,
        input,
        zero_point: padding as i16,
        requantizer: ending.requantizer,
    };
    let weight = |n: usize, tap: usize| weights[n * window.taps() + tap];
    let mut packed = Vec::new();
    kernel.pack(
        |n| biases[n],
        |n, tap| weight(n, tap) as i16,
        |word| packed.push(word),
    );
    let mut sums = Vec::new();
    for taps in taps(&window) {
        sums.extend((0..channels).map(|n| {
            let products = taps
                .iter()
                .enumerate()
                .map(|(tap, at)| at.map_or(padding, |at| values[at + n]) * weight(n, tap));
            products.sum::<i32>() + biases[n]
        }));
    }
    let [packed, zero_points, carried] = [&packed[..], &[], &[]].map(Operand::ints);
    case.check(kernel, ([x, packed], [zero_points, carried]), ending, &sums)
}

pub(crate) fn pool(case: &mut Case) -> Outcome {
    let input = case.pick(&BYTES);
    let most = case.pick(&[20, 20, 110]);
    let channels = case.len(1..most);
    let window = case.window(channels);
    let (values, x) = case.activations(input, window.input_count());
    let carried = case.pick(&[0, window.output_pixels() * channels]);
    let carried = case.ints(carried, -128..256);
    let earlier = usize::from(!carried.is_empty());
    let offset = case.int(-500..500);
    let pooling = case.pick(&[
        MicroPooling::Max,
        MicroPooling::Average { earlier },
        MicroPooling::Sum { offset },
    ]);
    let ending = case.ending(&[Unscaled, Unscaled, RoundTwice, HalfEven, Sums], 1, 1000.0);
    let mut sums = Vec::new();
    for taps in taps(&window) {
        for n in 0..channels {
            let carried = carried.get(sums.len());
            let terms: Vec<_> = taps
                .iter()
                .flatten()
                .map(|at| values[at + n])
                .chain(carried.copied())
                .collect();
            let total: i32 = terms.iter().sum();
            sums.push(match pooling {
                MicroPooling::Max => terms.iter().copied().fold(-128, i32::max),
                MicroPooling::Average { .. } => {
                    libm::round(f64::from(total) / terms.len().max(1) as f64) as i32
                }
                MicroPooling::Sum { offset } => total + if carried.is_some() { 0 } else { offset },
            });
        }
    }
    let kernel = MicroPool {
        window,
        input,
        pooling,
        requantizer: ending.requantizer,
    };
    case.check(kernel, ([x], [Operand::ints(&carried)]), ending, &sums)
}

pub(crate) fn add(case: &mut Case) -> Outcome {
    let input = case.pick(&BYTES);
    let count = case.len(1..250);
    let [(left, a), (right, b)] = [(); 2].map(|()| case.activations(input, count));
    let ratios = [(); 2]
        .map(|()| case.int(1..1000) as f32 / 1000.0)
        .map(|ratio| ratio.min(0.5));
    let mut sums = vec![0; count];
    let (addition, ending) = if case.len(0..2) == 0 {
        let offset = case.int(-400..400) as f32 / 4.0;
        for n in 0..count {
            let half = libm::fmaf(right[n] as f32, ratios[1], offset);
            sums[n] = libm::rintf(libm::fmaf(left[n] as f32, ratios[0], half)) as i32;
        }
        (
            MicroAddition::Fused { ratios, offset },
            case.ending(&[Unscaled], 1, 1.0),
        )
    } else {
        let zero_points = [(); 2].map(|()| case.int(range_of(input)));
        let multipliers = ratios.map(|ratio| Multiplier::new(ratio.into()).unwrap());
        for (side, values) in [&left, &right].into_iter().enumerate() {
            for (sum, value) in sums.iter_mut().zip(values) {
                *sum += multipliers[side]
                    .apply((value - zero_points[side]) << IntegerBinary::SUM_SHIFT);
            }
        }
        let entries =
            multipliers.map(|multiplier| MicroAddition::entry(case.target(), multiplier).unwrap());
        (
            MicroAddition::FixedPoint {
                zero_points,
                entries,
            },
            case.ending(&[RoundTwice], 1, 2e8),
        )
    };
    let kernel = MicroAdd {
        count,
        input,
        addition,
        requantizer: ending.requantizer,
    };
    case.check(kernel, ([a, b], []), ending, &sums)
}

pub(crate) fn copy(case: &mut Case) -> Outcome {
    let mut bytes: Vec<_> = (0..=u8::MAX).collect();
    let mut expected = bytes.clone();
    let unit = case.pick(&[1, 4]);
    let [from, into, len] = [(); 3].map(|()| case.len(0..120) / unit * unit);
    expected.copy_within(from..from + len, into);
    let start = bytes.as_mut_ptr();
    // SAFETY: both ranges lie in the bytes.
    unsafe {
        move_bytes(
            case.isa,
            core::ptr::slice_from_raw_parts(start.add(from), len),
            start.add(into),
        )
    };
    proptest::prop_assert_eq!(bytes, expected);
    Ok(())
}
