//! Products and gathers on matrices that are held only in their packed form.

use std::num::NonZeroUsize;

use neurun_core::Graph;
use neurun_cpu::{Cpu, Isa, MatrixUse};
use nncc_core::op::{BlockwiseMatMul, Indexing, MatMul};
use nncc_core::{DType, Op, Tensor, f16};
use proptest::prelude::*;

use crate::harness::*;

/// Smaller matrices are not held.
const LEAST_WEIGHTS: usize = 64 << 10;

/// The bits that the weights were trained in.
#[derive(Clone, Copy, Debug)]
enum Origin {
    F32,
    F16,
    Bf16,
}

fn origins() -> impl Strategy<Value = Origin> {
    prop::sample::select(vec![Origin::F32, Origin::F16, Origin::Bf16])
}

fn weights(noise: &mut Noise, dims: [usize; 2], origin: Origin) -> Tensor {
    let round = |x: f64| match origin {
        Origin::F32 => x,
        Origin::F16 => f16::from_f64(x).into(),
        Origin::Bf16 => f32::from_bits((x as f32).to_bits() & !0xffff).into(),
    };
    let values: Vec<_> = noise
        .floats(&dims)
        .numbers()
        .into_iter()
        .map(round)
        .collect();
    tensor(DType::F32, &dims, &values)
}

/// Runs the graph that `build` makes of the held matrix, in every way.
fn check_held(
    matrix: &Tensor,
    usage: MatrixUse,
    build: impl Fn(Tensor) -> Graph,
    x: &Tensor,
    expected: &[f64],
) {
    let backends = isas()
        .into_iter()
        .filter(|isa| !isa.target().is_microcontroller())
        .map(|isa| (isa, 1))
        .chain([(Isa::best(), 4)]);
    for (isa, threads) in backends {
        let cpu = Cpu::new(isa, NonZeroUsize::new(threads).unwrap());
        let held = cpu.hold(matrix, usage).unwrap().unwrap();
        let program = program(&build(held.clone()), cpu);
        let found = run(&program, std::slice::from_ref(x)).unwrap()[0].numbers();
        assert_eq!(found.len(), expected.len());
        let mut pairs = found.iter().zip(expected);
        assert!(
            pairs.all(|(a, b)| (a - b).abs() <= 1e-4 * (1.0 + b.abs())),
            "{isa:?}:\n{program}"
        );
        assert!(
            **held.bytes() == **matrix.bytes(),
            "{isa:?} does not give the same bits back"
        );
    }
}

properties! { 16;
    #[test]
    fn products(
        rows in prop_oneof![1..5usize, 5..30usize],
        filters in 40..300usize,
        transpose_b: bool,
        origin in origins(),
        seed: u64,
    ) {
        let mut noise = Noise(seed);
        let depth = LEAST_WEIGHTS.div_ceil(filters);
        let (dims, usage) = if transpose_b { ([filters, depth], MatrixUse::RowFilters) } else { ([depth, filters], MatrixUse::ColumnFilters) };
        let matrix = weights(&mut noise, dims, origin);
        let x = noise.floats(&[rows, depth]);
        let [a, b] = [&x, &matrix].map(Tensor::numbers);
        let weight = |filter: usize, n: usize| b[if transpose_b { filter * depth + n } else { n * filters + filter }];
        let sums = indices(&[rows, filters]).map(|y| (0..depth).map(|n| a[y[0] * depth + n] * weight(y[1], n)).sum());
        let op = Op::MatMul(MatMul { transpose_b, ..MatMul::default() });
        let build = |held| graph(op.clone(), &[x.clone(), held], 1, [DType::F32.into()]);
        check_held(&matrix, usage, build, &x, &sums.collect::<Vec<_>>());
    }

    #[test]
    fn scales_of_blocks(rows in 1..20usize, filters in 410..500usize, may_round: bool, origin in origins(), seed: u64) {
        const BLOCKS: usize = 10;
        let mut noise = Noise(seed);
        let scales = weights(&mut noise, [filters, BLOCKS], origin);
        let codes = noise.tensor(DType::U8, &[filters, BLOCKS, 16], 0.0, 256.0);
        let x = noise.floats(&[rows, BLOCKS * 32]);
        let op = Op::BlockwiseMatMul(BlockwiseMatMul { bits: 4, depth: BLOCKS * 32, may_round });
        let build = |scales| graph(op.clone(), &[x.clone(), codes.clone(), scales], 1, [DType::F32.into()]);
        let plain = program(&build(scales.clone()), Cpu::new(Isa::PORTABLE, NonZeroUsize::MIN));
        let expected = run(&plain, std::slice::from_ref(&x)).unwrap()[0].numbers();
        check_held(&scales, MatrixUse::Scales, build, &x, &expected);
    }

    #[test]
    fn gathers(count in 200..700usize, origin in origins(), is_shared: bool, seed: u64) {
        let mut noise = Noise(seed);
        let width = LEAST_WEIGHTS.div_ceil(count);
        let table = weights(&mut noise, [count, width], origin);
        let usage = if is_shared || matches!(origin, Origin::F32) { MatrixUse::RowFilters } else { MatrixUse::Table };
        let picks = [0, count - 1, noise.below(count)];
        let ids = integers(&[0, -1, picks[2] as i64]);
        let build = |held| {
            let mut builder = neurun_core::GraphBuilder::new();
            let operands = [builder.constant("table", held), builder.input("ids", ids.ty().clone())];
            let op = Op::Gather(Indexing::Slices { axis: 0, batch: 0 });
            let y = builder.apply("y", op, &operands, DType::F32.into()).unwrap();
            builder.output(y);
            builder.finish().unwrap()
        };
        let all = table.numbers();
        check_held(&table, usage, build, &ids, &picks.map(|row| &all[row * width..][..width]).concat());
    }
}
