//! Weights that are packed once, and shared between plans.

use std::sync::Arc;

use neurun_core::{Plan, Program};
use neurun_cpu::Cpu;
use nncc_core::op::{Conv, ConvTranspose, Window};
use nncc_core::{DType, ElementType, Op, Quant};

use crate::harness::*;

#[test]
fn the_same_bytes_with_other_scales_are_other_weights() {
    let mut noise = Noise(1);
    let activations = noise.byte_type(DType::U8, 0.05);
    let x = noise.bytes(activations.clone(), &[1, 5, 5, 8]);
    let weights = noise.bytes(activations.clone(), &[4, 3, 3, 8]);
    let conv = Conv {
        window: Window {
            strides: vec![2, 2],
            ..Window::default()
        },
        ..Conv::default()
    };
    let transposed = ConvTranspose {
        conv: conv.clone(),
        ..ConvTranspose::default()
    };

    let shared = Arc::new(Cpu::default());
    for op in [Op::Conv(conv), Op::ConvTranspose(transposed)] {
        let results = [(0.001, 120), (0.002, 120), (0.001, 135)].map(|(scale, zero_point)| {
            let quant = Some(Quant::per_tensor(scale, zero_point).unwrap());
            let ty = ElementType {
                dtype: DType::U8,
                quant,
            }
            .shaped(weights.shape().clone());
            let inputs = [x.clone(), weights.with_type(ty).unwrap()];
            let graph = graph(op.clone(), &inputs, 1, [activations.clone()]);
            let plan = Plan::new(graph.clone(), vec![shared.clone()])
                .compile()
                .unwrap();
            let found = run(&Program::from_plan(plan).unwrap(), &inputs[..1]).unwrap();
            let alone = run(&program(&graph, Cpu::default()), &inputs[..1]).unwrap();
            assert_eq!(found[0].numbers(), alone[0].numbers());
            found[0].numbers()
        });
        assert!(results[0] != results[1] && results[0] != results[2]);
    }
}
