//! Integer convolutions whose activations have a scale and a zero point for each channel.

use nncc_core::op::{BinaryKind, Clamp, Conv, Rounding, Unary};
use nncc_core::{DType, Op, Tensor};
use proptest::prelude::*;

use crate::chain::Chain;
use crate::formulas::by_channel;
use crate::harness::*;
use crate::linear::{Geometry, byte_operands, byte_types, clamps, square, sums};

/// A dense or a depthwise convolution, and its operands. The depthwise one's input is quantised by
/// channel.
fn layers() -> impl Strategy<Value = (Conv, [Tensor; 3], u64)> {
    let shape = (
        1..9usize,
        prop::sample::select(vec![1, 3, 5]),
        1..3usize,
        2..80usize,
    );
    (shape, any::<bool>(), byte_types(), any::<u64>()).prop_map(
        |((side, kernel, stride, channels), is_depthwise, dtype, seed)| {
            let mut noise = Noise(seed);
            let groups = if is_depthwise {
                (channels, 1, 1)
            } else {
                (1, 5, channels)
            };
            let Geometry { x, filter, window } = square(side, kernel, stride, groups);
            let (mut operands, _) = byte_operands(&mut noise, &x, &filter, DType::I8);
            let element = if is_depthwise {
                by_channel(&mut noise, dtype, 0.05, [3, channels])
            } else {
                noise.byte_type(dtype, 0.05)
            };
            operands[0] = noise.bytes(element, &x);
            (
                Conv {
                    window,
                    rounding: Rounding::HalfEven,
                    ..Conv::default()
                },
                operands,
                seed,
            )
        },
    )
}

fn channel(x: &Tensor, n: usize) -> (f32, i32) {
    x.ty().quant.as_ref().unwrap().channel(n)
}

properties! { 50;
    #[test]
    fn each_channel_has_its_own_factor((conv, operands, seed) in layers(), dtype in byte_types(), clamp in clamps()) {
        let [x, filter, bias] = &operands;
        let channels = filter.shape()[0];
        let centred = x.numbers().into_iter().enumerate().map(|(n, stored)| stored - f64::from(channel(x, n % x.shape()[3]).1));
        let centred = tensor(DType::F64, x.shape(), &centred.collect::<Vec<_>>());
        let sums = sums(&centred, filter, bias, &conv.axes(x.shape(), filter.shape()).unwrap(), false);
        let output = by_channel(&mut Noise(!seed), dtype, 0.3, [3, channels]);
        let range = dtype.quantised_range().unwrap();
        let stored = sums.iter().zip((0..channels).cycle()).map(|(&sum, n)| {
            let (step, zero_point) = output.quant.as_ref().unwrap().channel(n);
            let steps = sum as f32 * (channel(x, n).0 * channel(filter, n).0 / step);
            let whole = steps.clamp(clamp.min / step, clamp.max / step).round_ties_even() as i32;
            f64::from((whole + zero_point).clamp(*range.start(), *range.end()))
        });
        let expected = exactly(output.clone(), stored);
        check(Op::Conv(Conv { clamp, ..conv }), &operands, 1, &[expected]);
    }

    #[test]
    fn real_results_are_quantised_in_the_same_step(
        (conv, [x, filter, _], seed) in layers(),
        function in prop::option::of(prop::sample::select(vec![Unary::Clamp(Clamp::RELU6), Unary::LeakyRelu { slope: 0.3 }])),
        dtype in byte_types(),
    ) {
        let mut noise = Noise(!seed);
        let mut chain = Chain::default();
        let channels = filter.shape()[0];
        let operands = [chain.input(x), chain.constant(filter)];
        let sums = chain.apply(Op::Conv(conv), &operands, DType::I32);
        let reals = chain.apply(Op::Cast, &[sums], DType::F32);
        let factors = chain.constant(noise.tensor(DType::F32, &[channels], 1e-4, 2e-4));
        let shifts = chain.constant(noise.floats(&[channels]));
        let scaled = chain.binary(BinaryKind::Mul, reals, factors);
        let shifted = chain.binary(BinaryKind::Add, scaled, shifts);
        let activated = function.map_or(shifted, |function| chain.apply(Op::Unary(function), &[shifted], DType::F32));
        chain.apply(Op::Requantize(Rounding::HalfEven), &[activated], by_channel(&mut noise, dtype, 0.05, [3, channels]));
        prop_assert_eq!(chain.check_within(0.0), 1);
    }
}
