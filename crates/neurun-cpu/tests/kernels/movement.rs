//! Operators that move elements without computing.

use neurun_core::GraphBuilder;
use neurun_cpu::Cpu;
use nncc_core::op::{BinaryKind, FeatureLayout, Indexing, PadMode, Pool, Scatter};
use nncc_core::{DType, Op, Tensor};
use proptest::prelude::*;

use crate::harness::*;

fn tensors() -> impl Strategy<Value = Tensor> {
    let dims = prop::collection::vec(prop_oneof![4 => 1..5usize, 1 => 1..40usize], 1..4);
    let dtype = prop::sample::select(vec![
        DType::U8,
        DType::I16,
        DType::F32,
        DType::F32,
        DType::I64,
    ]);
    (dims, dtype, any::<u64>())
        .prop_map(|(dims, dtype, seed)| Noise(seed).tensor(dtype, &dims, 1.0, 99.0))
}

/// The tensor of these lengths whose every element is that of `x` at another index, or else zero.
fn picked(
    x: &Tensor,
    dims: &[usize],
    source: impl Fn(Vec<usize>) -> Option<Vec<usize>>,
) -> [Expected; 1] {
    let values = x.numbers();
    [exactly(
        x.dtype(),
        indices(dims)
            .map(|index| source(index).map_or(0.0, |from| values[position(x.shape(), &from)])),
    )]
}

fn transposed(x: &Tensor, order: &[usize]) -> [Expected; 1] {
    let dims: Vec<_> = order.iter().map(|&axis| x.shape()[axis]).collect();
    picked(x, &dims, |index| {
        (0..order.len())
            .map(|axis| Some(index[order.iter().position(|&n| n == axis)?]))
            .collect()
    })
}

fn list(values: &[usize]) -> Tensor {
    integers(&values.iter().map(|&value| value as i64).collect::<Vec<_>>())
}

/// Where padding takes position `at` from, found by walking.
fn padding_source(mode: PadMode, mut at: i64, len: i64) -> Option<usize> {
    while !(0..len).contains(&at) {
        at = match mode {
            PadMode::Constant => return None,
            PadMode::Wrap => at - len * at.signum(),
            PadMode::Symmetric => {
                if at < 0 {
                    -1 - at
                } else {
                    2 * len - 1 - at
                }
            }
            PadMode::Reflect if len > 1 => {
                if at < 0 {
                    -at
                } else {
                    2 * len - 2 - at
                }
            }
            PadMode::Edge | PadMode::Reflect => at.clamp(0, len - 1),
        };
    }
    Some(at as usize)
}

properties! { 100;
    #[test]
    fn transposition(x in tensors(), seed: u64) {
        let mut order: Vec<_> = (0..x.shape().rank()).collect();
        let mut noise = Noise(seed);
        order.sort_by_cached_key(|_| noise.below(100));
        let expected = transposed(&x, &order);
        check(Op::Transpose, &[x, list(&order)], 1, &expected);
    }

    #[test]
    fn padding_and_cropping(x in tensors(), amounts in prop::array::uniform6(-1..6i64), mode in prop::sample::select(vec![PadMode::Constant, PadMode::Edge, PadMode::Reflect, PadMode::Symmetric, PadMode::Wrap])) {
        let amounts = &amounts[..2 * x.shape().rank()];
        let dims: Vec<_> = x.shape().iter().zip(amounts.chunks(2)).map(|(&len, pair)| len as i64 + pair[0] + pair[1]).collect();
        prop_assume!(dims.iter().all(|&len| len >= 0));
        let kept = |axis: usize| x.shape()[axis] as i64 + amounts[2 * axis].min(0) + amounts[2 * axis + 1].min(0);
        prop_assume!(mode == PadMode::Constant || (0..dims.len()).all(|axis| kept(axis) > 0));
        let source = |(axis, at): (usize, usize)| Some(padding_source(mode, at as i64 - amounts[2 * axis].max(0), kept(axis))? + (-amounts[2 * axis].min(0)) as usize);
        let expected = picked(&x, &dims.iter().map(|&len| len as usize).collect::<Vec<_>>(), |index| index.into_iter().enumerate().map(source).collect());
        check(Op::Pad(mode), &[x, integers(amounts)], 1, &expected);
    }

    #[test]
    fn padding_a_large_image_from_itself(amounts in prop::array::uniform4(0..4i64), mode in prop::sample::select(vec![PadMode::Edge, PadMode::Reflect, PadMode::Symmetric, PadMode::Wrap]), seed: u64) {
        const SIDE: i64 = 97;
        let x = Noise(seed).floats(&[SIDE as usize; 2]);
        let dims = [0, 2].map(|n| (SIDE + amounts[n] + amounts[n + 1]) as usize);
        let source = |(axis, at): (usize, usize)| padding_source(mode, at as i64 - amounts[2 * axis], SIDE);
        let expected = picked(&x, &dims, |index| index.into_iter().enumerate().map(source).collect());
        check(Op::Pad(mode), &[x, integers(&amounts)], 1, &expected);
    }

    #[test]
    fn tiles_and_concatenations(x in tensors(), repeats in prop::array::uniform3(1..4usize), axis in 0..6usize) {
        let repeats = &repeats[..x.shape().rank()];
        let axis = axis % x.shape().rank();
        let mut dims: Vec<_> = x.shape().iter().zip(repeats).map(|(len, times)| len * times).collect();
        check(Op::Tile, &[x.clone(), list(repeats)], 1, &picked(&x, &dims, Some));
        (0..dims.len()).filter(|&other| other != axis).for_each(|other| dims[other] = x.shape()[other]);
        check(Op::Concat(axis as i64), &vec![x.clone(); repeats[axis]], 1, &picked(&x, &dims, Some));
    }

    #[test]
    fn gathering_slices(x in tensors(), count in 1..5usize, seed: u64) {
        let mut noise = Noise(seed);
        let axis = noise.below(x.shape().rank());
        let batch = noise.below(axis + 1);
        let len = x.shape()[axis] as f64;
        let mut dims = x.shape().to_vec();
        let chosen = noise.tensor(DType::I32, &[&dims[..batch], &[count]].concat(), -len, len);
        let values = chosen.numbers();
        dims[axis] = count;
        let expected = picked(&x, &dims, |mut index| {
            index[axis] = values[position(chosen.shape(), &[&index[..batch], &[index[axis]]].concat())].rem_euclid(len) as usize;
            Some(index)
        });
        check(Op::Gather(Indexing::Slices { axis: axis as i64, batch }), &[x, chosen], 2, &expected);
    }

    #[test]
    fn gathering_and_scattering_elements(x in tensors(), seed: u64) {
        let mut noise = Noise(seed);
        let axis = noise.below(x.shape().rank());
        let dims: Vec<_> = x.shape().iter().map(|&len| 1 + noise.below(len)).collect();
        let chosen = noise.tensor(DType::I64, &dims, 0.0, x.shape()[axis] as f64);
        let values = chosen.numbers();
        let indexing = Indexing::Elements(axis as i64);
        let source = |mut index: Vec<usize>| {
            index[axis] = values[position(&dims, &index)] as usize;
            index
        };
        check(Op::Gather(indexing), &[x.clone(), chosen.clone()], 2, &picked(&x, &dims, |index| Some(source(index))));
        let updates = noise.tensor(x.dtype(), &dims, 0.0, 120.0);
        let mut greatest = x.numbers();
        for (index, update) in indices(&dims).zip(updates.numbers()) {
            let at = position(x.shape(), &source(index));
            greatest[at] = greatest[at].max(update);
        }
        let expected = exactly(x.dtype(), greatest);
        check(Op::Scatter(Scatter { indexing, combine: Some(BinaryKind::Max) }), &[x, chosen, updates], 3, &[expected]);
    }
}

#[test]
fn coordinates_count_within_their_batch() {
    let x = tensor(
        DType::F32,
        &[2, 2, 2],
        &[0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0],
    );
    let gather = |batch| Op::Gather(Indexing::Coordinates { batch });
    check(
        gather(1),
        &[x.clone(), tensor(DType::I64, &[2, 1], &[1.0, -2.0])],
        2,
        &[exactly(DType::F32, [2.0, 3.0, 4.0, 5.0])],
    );
    check(
        gather(0),
        &[x, integers(&[1, 0, -1])],
        2,
        &[exactly(DType::F32, [5.0])],
    );
}

#[test]
fn an_index_out_of_range_fails_the_run() {
    for indexing in [
        Indexing::Slices { axis: 0, batch: 0 },
        Indexing::Elements(0),
        Indexing::Coordinates { batch: 0 },
    ] {
        for index in [3, -4, i64::MIN] {
            let inputs = [integers(&[7, 8, 9]), integers(&[index])];
            let graph = graph(Op::Gather(indexing), &inputs, 2, [DType::I64.into()]);
            let error = run(&program(&graph, Cpu::default()), &inputs).unwrap_err();
            assert_eq!(error.to_string(), "node \"test\": an index is out of range");
        }
    }
}

#[test]
fn ranges_stop_short_of_their_limit() {
    let scalars = |dtype, values: [f64; 3]| values.map(|value| tensor(dtype, &[], &[value]));
    check(
        Op::Range,
        &scalars(DType::I32, [10.0, 3.0, -3.0]),
        0,
        &[exactly(DType::I32, [10.0, 7.0, 4.0])],
    );
    check(
        Op::Range,
        &scalars(DType::F32, [0.5, 2.0, 0.5]),
        0,
        &[exactly(DType::F32, [0.5, 1.0, 1.5])],
    );
}

/// A pool of one tap changes nothing, but has its tensors stored channels last.
#[test]
fn transpositions_beside_layers_that_lie_channels_last() {
    let pool = Op::Pool(Pool {
        size: vec![1, 1],
        layout: FeatureLayout::ChannelsFirst,
        ..Pool::default()
    });
    let orders = indices(&[4; 4]).filter(|order| (0..4).all(|axis| order.contains(&axis)));
    for (order, sides) in orders.flat_map(|order| (1..4).map(move |sides| (order.clone(), sides))) {
        for dims in [[2, 3, 4, 5], [1, 3, 3, 3], [3, 2, 1, 3]] {
            let x = Noise(1).floats(&dims);
            let mut builder = GraphBuilder::new();
            let mut y = builder.input("x", x.ty().clone());
            let axes = builder.constant("order", list(&order));
            for (op, wanted) in [
                (&pool, sides & 1 != 0),
                (&Op::Transpose, true),
                (&pool, sides & 2 != 0),
            ] {
                let inputs = &[y, axes][..1 + usize::from(*op == Op::Transpose)];
                if wanted {
                    y = builder
                        .apply("y", op.clone(), inputs, DType::F32.into())
                        .unwrap();
                }
            }
            builder.output(y);
            check_graph(
                &builder.finish().unwrap(),
                std::slice::from_ref(&x),
                &transposed(&x, &order),
            );
        }
    }
}
