//! Means and softmaxes between dequantising and quantising, which run on the bytes.

use neurun_core::{Graph, GraphBuilder};
use neurun_cpu::{Cpu, Target};
use nncc_core::op::{Clamp, FeatureLayout, Pool, PoolKind, Rounding, Softmax};
use nncc_core::{DType, ElementType, Op, Tensor};

use crate::harness::*;
use crate::linear::byte_types;

fn between(op: Op, x: &Tensor, output: &ElementType) -> Graph {
    let requantize = Op::Requantize(Rounding::HalfEven);
    let mut builder = GraphBuilder::new();
    let mut y = builder.input("x", x.ty().clone());
    for (op, element) in [
        (requantize.clone(), DType::F32.into()),
        (op, DType::F32.into()),
        (requantize, output.clone()),
    ] {
        y = builder.apply("y", op, &[y], element).unwrap();
    }
    builder.output(y);
    let graph = builder.finish().unwrap();
    assert_eq!(
        program(&graph, Cpu::for_target(Target::Dsp))
            .steps()
            .count(),
        1
    );
    graph
}

properties! { 30;
    #[test]
    fn a_global_pool(dtype in byte_types(), (images, pixels, channels) in (1..3usize, 1..40usize, 1..110usize), seed: u64) {
        let mut noise = Noise(seed);
        let [input, output] = [0.02, 0.01].map(|scale| noise.byte_type(dtype, scale));
        let (scale, zero_point) = quant(&input);
        let x = noise.bytes(input, &[images, pixels, channels]);
        let values = x.numbers();
        let factor = scale / (quant(&output).0 * pixels as f32);
        let means = indices(&[images, channels]).map(|at| {
            let steps = (0..pixels).map(|pixel| values[(at[0] * pixels + pixel) * channels + at[1]] - f64::from(zero_point));
            stored((steps.sum::<f64>() as f32 * factor).round_ties_even() as i64, &output, Clamp::NONE)
        });
        let expected = exactly(output.clone(), means);
        let pool = Pool { kind: PoolKind::Average, layout: FeatureLayout::ChannelsLast, ..Pool::default() };
        check_graph(&between(Op::Pool(pool), &x, &output), &[x], &[expected]);
    }

    #[test]
    fn a_softmax(dtype in byte_types(), (rows, len) in (1..4usize, 1..70usize), seed: u64) {
        let mut noise = Noise(seed);
        let [input, output] = [0.05, 0.004].map(|scale| noise.byte_type(dtype, scale));
        let scale = f64::from(quant(&input).0);
        let x = noise.bytes(input, &[rows, len]);
        let mut expected = Vec::new();
        for row in x.numbers().chunks(len) {
            let total: f64 = row.iter().map(|x| (x * scale).exp()).sum();
            let steps = row.iter().map(|x| (x * scale).exp() / total / f64::from(quant(&output).0));
            expected.extend(steps.map(|steps| stored(steps.round() as i64, &output, Clamp::NONE)));
        }
        let softmax = Softmax { axis: -1, beta: 1.0, log: false };
        check_graph(&between(Op::Softmax(softmax), &x, &output), &[x], &[exactly(output.clone(), expected)]);
    }
}
