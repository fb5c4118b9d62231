//! Products with weights that are quantised in blocks.

use nncc_core::op::BlockwiseMatMul;
use nncc_core::{DType, Op, Tensor};
use proptest::prelude::*;

use crate::harness::*;

/// Rows that rounding to 8 bits does not change, with another scale in each block.
fn rounded(noise: &mut Noise, dims: [usize; 2], block: usize) -> Tensor {
    let element = |index: Vec<usize>| {
        let steps = if index[1].is_multiple_of(block) {
            -127.0
        } else {
            noise.below(255) as f64 - 127.0
        };
        steps / f64::from(128 << ((index[0] + index[1] / block) % 3))
    };
    tensor(
        DType::F32,
        &dims,
        &indices(&dims).map(element).collect::<Vec<_>>(),
    )
}

properties! { 80;
    #[test]
    fn blockwise_products(
        bits in prop::sample::select(vec![4usize, 8]),
        block in prop::sample::select(vec![8usize, 16, 32, 128, 256]),
        (rows, depth, filters) in (prop_oneof![1..4usize, 4..20usize], 1..300usize, prop_oneof![1..80usize, 80..330usize]),
        has_zero_points: bool,
        has_bias: bool,
        may_round: bool,
        seed: u64,
    ) {
        let mut noise = Noise(seed);
        let blocks = depth.div_ceil(block);
        let levels = f64::from(1 << bits);
        let inputs = [
            if may_round { rounded(&mut noise, [rows, depth], block) } else { noise.floats(&[rows, depth]) },
            noise.tensor(DType::U8, &[filters, blocks, block * bits / 8], 0.0, 256.0),
            noise.tensor(DType::F32, &[filters * blocks], -1.0 / levels, 1.0 / levels),
            noise.tensor(DType::U8, &[filters * blocks * usize::from(has_zero_points)], 0.0, levels),
            noise.floats(&[filters * usize::from(has_bias)]),
        ];
        let [x, bytes, scales, zero_points, bias] = inputs.each_ref().map(|input| input.numbers());
        let weight = |filter: usize, n: usize| {
            let bit = (filter * blocks * block + n) * bits;
            let code = (bytes[bit / 8] as usize >> (bit % 8)) % (1 << bits);
            let block = filter * blocks + n / block;
            (code as f64 - zero_points.get(block).unwrap_or(&(levels / 2.0))) * scales[block]
        };
        let sums = indices(&[rows, filters]).map(|y| {
            let products = (0..depth).map(|n| x[y[0] * depth + n] * weight(y[1], n));
            products.sum::<f64>() + bias.get(y[1]).unwrap_or(&0.0)
        });
        check(Op::BlockwiseMatMul(BlockwiseMatMul { bits, depth, may_round }), &inputs, 1, &[nearly(1e-5, sums)]);
    }
}

#[test]
fn a_weight_of_zero_takes_nothing_from_an_outlier() {
    for rows in [1, 20] {
        let row = [1e30, 3.0].into_iter().chain([0.0; 14]);
        let x = tensor(
            DType::F32,
            &[rows, 16],
            &row.cycle().take(rows * 16).collect::<Vec<_>>(),
        );
        let codes = tensor(DType::U8, &[1, 1, 8], &[f64::from(0x98); 8]);
        let inputs = [x, codes, tensor(DType::F32, &[1], &[0.5])];
        let op = Op::BlockwiseMatMul(BlockwiseMatMul {
            bits: 4,
            depth: 16,
            may_round: false,
        });
        check(op, &inputs, 1, &[exactly(DType::F32, vec![1.5; rows])]);
    }
}

#[test]
fn rounding_keeps_a_nan_and_a_row_of_zeros_in_their_rows() {
    for rows in [3, 20] {
        let element = |index: Vec<usize>| match index[..] {
            [0, 5] => f64::NAN,
            [1, _] => 0.0,
            _ => 2.0,
        };
        let x = tensor(
            DType::F32,
            &[rows, 16],
            &indices(&[rows, 16]).map(element).collect::<Vec<_>>(),
        );
        let codes = tensor(DType::U8, &[1, 1, 8], &[f64::from(0x99); 8]);
        let inputs = [x, codes, tensor(DType::F32, &[1], &[0.5])];
        let op = Op::BlockwiseMatMul(BlockwiseMatMul {
            bits: 4,
            depth: 16,
            may_round: true,
        });
        let expected = [f64::NAN, 0.0].into_iter().chain(vec![16.0; rows - 2]);
        check(op, &inputs, 1, &[nearly(1e-6, expected)]);
    }
}
