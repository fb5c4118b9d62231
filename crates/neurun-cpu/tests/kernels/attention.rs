//! Attention.

use nncc_core::op::Attention;
use nncc_core::{DType, Op, Tensor};
use proptest::prelude::*;

use crate::harness::*;

/// The result by the definition, in the order that the operator gives it.
fn attended(attention: &Attention, inputs: &[Tensor]) -> Vec<f64> {
    let numbers: Vec<_> = inputs.iter().map(Tensor::numbers).collect();
    let [
        [batch, heads, queries, width],
        [_, shared, keys, _],
        [.., value_width],
    ] = [0, 1, 2].map(|n| attention.reordered(n, inputs[n].shape()).unwrap());
    let at = |n: usize, index: [usize; 4]| {
        numbers[n][position(inputs[n].shape(), &attention.reordered(n, &index).unwrap())]
    };
    let mut y = vec![0.0; batch * heads * queries * value_width];
    let dims = attention
        .reordered(3, &[batch, heads, queries, value_width])
        .unwrap();
    for index in indices(&[batch, heads, queries]) {
        let [item, head, query] = index[..].try_into().unwrap();
        let source = head / (heads / shared);
        let score = |key: usize| {
            let product: f64 = (0..width)
                .map(|n| at(0, [item, head, query, n]) * at(1, [item, source, key, n]))
                .sum();
            let bias = inputs.get(3).map_or(0.0, |bias| {
                numbers[3][position(bias.shape(), &[item, head, query, key])]
            });
            product * f64::from(attention.scale) + bias
        };
        let scores: Vec<_> = (0..keys).map(score).collect();
        let peak = scores.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let total: f64 = scores.iter().map(|score| (score - peak).exp()).sum();
        let weights = scores.iter().map(|score| (score - peak).exp() / total);
        let weights: Vec<_> = weights
            .map(|weight| {
                if attention.nan_as_zero && weight.is_nan() {
                    0.0
                } else {
                    weight
                }
            })
            .collect();
        for n in 0..value_width {
            let place = position(
                &dims,
                &attention.reordered(3, &[item, head, query, n]).unwrap(),
            );
            y[place] = (0..keys)
                .map(|key| weights[key] * at(2, [item, source, key, n]))
                .sum();
        }
    }
    y
}

fn check_attention(attention: Attention, inputs: &[Tensor]) {
    let expected = nearly(1e-5, attended(&attention, inputs));
    check(Op::Attention(attention), inputs, inputs.len(), &[expected]);
}

properties! { 60;
    #[test]
    fn attention_in_every_layout(
        (batch, shared, repeats) in (1..3usize, 1..3usize, 1..3usize),
        queries in prop_oneof![1..4usize, 4..80usize],
        (keys, width, value_width) in (1..110usize, 1..20usize, prop_oneof![1..20usize, 60..70usize]),
        inner_heads: [bool; 4],
        bias_axes: Option<[bool; 4]>,
        seed: u64,
    ) {
        let mut noise = Noise(seed);
        let attention = Attention { scale: 1.5, nan_as_zero: false, inner_heads };
        let heads = shared * repeats;
        let dims = [[batch, heads, queries, width], [batch, shared, keys, width], [batch, shared, keys, value_width]];
        let mut inputs: Vec<_> = (0..3).map(|n| noise.floats(&attention.reordered(n, &dims[n]).unwrap())).collect();
        if let Some(varies) = bias_axes {
            let dims: Vec<_> = [batch, heads, queries, keys].iter().zip(varies).map(|(&len, varies)| if varies { len } else { 1 }).collect();
            inputs.push(noise.tensor(DType::F32, &dims, -30.0, 30.0));
        }
        check_attention(attention, &inputs);
    }
}

#[test]
fn masks_and_nans_touch_only_their_own_queries() {
    const KEYS: usize = 100;
    for (queries, nan_as_zero) in [(2, false), (2, true), (20, false), (20, true)] {
        let mut noise = Noise(1);
        let [q, k, v] = [queries, KEYS, KEYS].map(|rows| noise.floats(&[1, 3, rows, 8]));
        // The first query of each head sees no key, only the last ones, or a NaN.
        let bias = indices(&[3, queries, KEYS]).map(|index| match index[..] {
            [0, 0, _] | [1, 0, ..90] => f64::NEG_INFINITY,
            [2, 0, 70] => f64::NAN,
            _ => 0.0,
        });
        let bias = tensor(DType::F32, &[3, queries, KEYS], &bias.collect::<Vec<_>>());
        check_attention(
            Attention {
                scale: 1.0,
                nan_as_zero,
                inner_heads: [false; 4],
            },
            &[q, k, v, bias],
        );
    }
}
