//! Operators that find elements, on lines that are long enough for their vectors and short cuts.

use nncc_core::op::{Reduce, ReduceKind, Suppress, TopK};
use nncc_core::{DType, Op, Tensor};
use proptest::prelude::*;

use crate::harness::*;

/// Few distinct numbers, so that there are ties, and now and then an infinity or NaN.
fn rough(noise: &mut Noise, dims: &[usize]) -> Tensor {
    let rare = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY];
    let number = |_| {
        rare.get(noise.below(200))
            .copied()
            .unwrap_or_else(|| noise.below(40) as f64 - 20.0)
    };
    tensor(
        DType::F32,
        dims,
        &indices(dims).map(number).collect::<Vec<_>>(),
    )
}

properties! { 60;
    #[test]
    fn the_first_nan_or_else_the_first_best(dims in [1..4usize, 1..70usize, 1..40usize], in_rows: bool, greatest: bool, seed: u64) {
        let dims @ [outer, len, inner] = [dims[0], dims[1], if in_rows { 1 } else { dims[2] }];
        let x = rough(&mut Noise(seed), &dims);
        let values = x.numbers();
        let places = indices(&[outer, inner]).map(|index| {
            let line = (0..len).map(|n| values[(index[0] * len + n) * inner + index[1]]);
            let best = line.clone().reduce(if greatest { f64::max } else { f64::min });
            line.clone().position(f64::is_nan).or(line.clone().position(|x| Some(x) == best)).unwrap() as f64
        });
        let kind = if greatest { ReduceKind::ArgMax } else { ReduceKind::ArgMin };
        check(Op::Reduce(Reduce { kind, keep_dims: false }), &[x, integers(&[1])], 1, &[exactly(DType::I64, places)]);
    }

    #[test]
    fn the_few_best_of_many(len in 100..400usize, k in 1..12usize, greatest: bool, seed: u64) {
        let x = rough(&mut Noise(seed), &[len]);
        let values = x.numbers();
        let mut order: Vec<_> = (0..len).collect();
        order.sort_by(|&a, &b| if greatest { values[b].total_cmp(&values[a]) } else { values[a].total_cmp(&values[b]) });
        let best = &order[..k];
        let expected = [exactly(DType::F32, best.iter().map(|&n| values[n])), exactly(DType::I64, best.iter().map(|&n| n as f64))];
        check(Op::TopK(TopK { axis: 0, greatest }), &[x, integers(&[k as i64])], 1, &expected);
    }

    #[test]
    fn where_booleans_hold(dims in prop::collection::vec(0..7usize, 0..4), share in 1.0..9.0f64, seed: u64) {
        let draws = Noise(seed).tensor(DType::U8, &dims, 0.0, share).numbers();
        let holds: Vec<_> = draws.iter().map(|&draw| f64::from(draw == 0.0)).collect();
        let places: Vec<_> = indices(&dims).zip(&holds).filter(|(_, holds)| **holds == 1.0).map(|(index, _)| index).collect();
        let columns = |axis: usize| (0..holds.len()).map(|n| places.get(n).map_or(0.0, |index| index[axis] as f64)).collect::<Vec<_>>();
        let expected = [exactly(DType::I64, (0..dims.len()).flat_map(columns)), exactly(DType::I64, [places.len() as f64])];
        check(Op::NonZero, &[tensor(DType::Bool, &dims, &holds)], 1, &expected);
    }

    #[test]
    fn suppression_of_many_boxes(count in 1..150usize, limit in 1..80usize, seed: u64) {
        let mut noise = Noise(seed);
        let limit = limit.min(count);
        let boxes = noise.tensor(DType::I32, &[1, count, 4], 0.0, 30.0).numbers();
        let scores = noise.tensor(DType::I32, &[1, 1, count], -9.0, 30.0).numbers();
        let span = |n: usize, axis: usize| [f64::min, f64::max].map(|pick| pick(boxes[4 * n + axis], boxes[4 * n + axis + 2]));
        let shared = |a: usize, b: usize| [0, 1].map(|axis| (span(a, axis)[1].min(span(b, axis)[1]) - span(a, axis)[0].max(span(b, axis)[0])).max(0.0)).iter().product::<f64>();
        let mut order: Vec<_> = (0..count).filter(|&n| scores[n] > -5.0).collect();
        order.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
        let mut taken = Vec::new();
        for a in order {
            if !taken.iter().any(|&b| 4.0 * shared(a, b) > shared(a, a) + shared(b, b) - shared(a, b)) {
                taken.push(a);
            }
        }
        let inputs = [
            tensor(DType::F32, &[1, count, 4], &boxes),
            tensor(DType::F32, &[1, 1, count], &scores),
            integers(&[limit as i64]),
            Tensor::scalar(0.25f32).unwrap(),
            Tensor::scalar(-5f32).unwrap(),
        ];
        let expected = exactly(DType::I64, (0..limit).map(|n| taken.get(n).map_or(-1.0, |&index| index as f64)));
        check(Op::Suppress(Suppress::default()), &inputs, 2, &[expected]);
    }
}
