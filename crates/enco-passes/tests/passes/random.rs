//! Random programs keep their results.

use coco_ir::{BlockKind, Builder, Code, InstrId, InstrKind, ObjectId};
use enco_passes::{Pipeline, Split, prepare, specialize};
use nncc_core::op::{BinaryKind, Clamp, Reshape, Unary};
use nncc_core::{DType, Dim, Op, Tensor, TensorType};
use proptest::prelude::*;
use proptest::sample::Index;

use crate::interpreter::{Tiny, run_twice, tensor};
use crate::shape;

const DIMS: [usize; 3] = [2, 3, 4];

type Step = (u8, [Index; 3]);

fn ramp(start: f64) -> Tensor {
    tensor(
        TensorType::new(DType::F32, shape(&DIMS)),
        &Vec::from_iter((0..24).map(|n| start + f64::from(n))),
    )
}

/// Makes programs whose tensors all have three axes.
struct Writer {
    builder: Builder,
    states: [ObjectId; 2],
    conditions: [ObjectId; 3],
}

impl Writer {
    fn program(steps: &[Step]) -> Code {
        let mut builder = Builder::new("");
        let x = builder
            .input("x", DType::F32.into(), Some(DIMS.map(Dim::Fixed).into()))
            .unwrap();
        let open = builder
            .input("open", DType::Bool.into(), Some(Vec::new()))
            .unwrap();
        let states = [100.0, -50.0].map(|start| {
            builder
                .state("s", ramp(0.0).ty().clone(), Some(ramp(start)))
                .unwrap()
        });
        let [no, yes] = [false, true].map(|value| builder.constant("", boolean(value)));
        let mut objects = vec![builder.constant("c", ramp(7.0)), states[0], states[1], x];
        let mut writer = Self {
            builder,
            states,
            conditions: [open, no, yes],
        };
        for (n, &step) in steps.iter().enumerate() {
            objects.extend(writer.step(step, &objects));
            if n % 5 == 4 || n + 1 == steps.len() {
                writer.builder.output("", objects[objects.len() - 1], None);
            }
        }
        writer.builder.finish().unwrap()
    }

    fn step(&mut self, (kind, [a, b, choice]): Step, objects: &[ObjectId]) -> Option<ObjectId> {
        // Half of the steps continue a chain.
        let x = if a.index(2) == 0 {
            objects[objects.len() - 1]
        } else {
            *b.get(objects)
        };
        let dims = self.builder.shape(x)?.to_vec();
        let state = *choice.get(&self.states);
        match kind {
            0..=2 => self.view(
                Op::Transpose,
                x,
                &[choice.get::<[_; 3]>(&[[1, 0, 2], [0, 2, 1], [2, 0, 1], [1, 2, 0]])],
            ),
            3 | 4 => self.view(
                Op::Reshape(Reshape::To),
                x,
                &[choice.get::<[_; 3]>(&[[2, 3, -1], [-1, 2, 2], [1, -1, 2], [3, 1, -1]])],
            ),
            5 | 6 => {
                let [start, end, step] = *choice.get(&[
                    [-1, -99, -1],
                    [1, 99, 1],
                    [0, 99, 2],
                    [0, -1, 1],
                    [-2, -99, -2],
                ]);
                self.view(
                    Op::Slice,
                    x,
                    &[&[start], &[end], &[step], &[b.index(3) as i64]],
                )
            }
            7 => self.view(
                Op::Unary(Unary::Clamp(Clamp {
                    min: -5.0,
                    max: 150.0,
                })),
                x,
                &[],
            ),
            8 | 9 => {
                let alike = objects.iter().filter(|&&other| {
                    self.builder
                        .shape(other)
                        .is_some_and(|shape| **shape == dims)
                });
                let inputs = [x, **choice.get(&alike.collect::<Vec<_>>())];
                self.builder
                    .eval_one(
                        "",
                        Op::Binary(BinaryKind::Add.into()),
                        &inputs,
                        "",
                        DType::F32.into(),
                    )
                    .ok()
            }
            10 => self.builder.copy("", state, "").ok(),
            11 | 12 => self.builder.assign("", state, x).ok().and(None),
            _ => {
                let [then, otherwise] = [11, 8].map(|kind| {
                    self.builder.begin_region().unwrap();
                    let input = self
                        .builder
                        .input(
                            "",
                            DType::F32.into(),
                            Some(dims.iter().copied().map(Dim::Fixed).collect()),
                        )
                        .unwrap();
                    let result = self.step((kind, [a, b, choice]), &[input]).unwrap_or(input);
                    self.builder.output("", result, None);
                    self.builder.end_region()
                });
                let inputs = [*b.get(&self.conditions), x];
                Some(
                    self.builder
                        .control("", InstrKind::If { then, otherwise }, &inputs, &[""])
                        .unwrap()[0],
                )
            }
        }
    }

    fn view(&mut self, op: Op, x: ObjectId, parameters: &[&[i64]]) -> Option<ObjectId> {
        let parameters = parameters
            .iter()
            .map(|list| self.builder.constant("", Tensor::vector(list).unwrap()));
        let inputs: Vec<_> = [x].into_iter().chain(parameters).collect();
        self.builder
            .eval_one("", op, &inputs, "", DType::F32.into())
            .ok()
    }
}

fn boolean(value: bool) -> Tensor {
    tensor(TensorType::new(DType::Bool, shape(&[])), &[value.into()])
}

fn steps(kinds: u8) -> impl Strategy<Value = Vec<Step>> {
    prop::collection::vec((0..kinds, any::<[Index; 3]>()), 1..24)
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn both_pipelines_keep_results(steps in prop_oneof![steps(7), steps(14)], condition: bool) {
        let mut code = Writer::program(&steps);
        let inputs = [ramp(-9.0), boolean(condition)];
        let expected = run_twice(&code, &inputs);
        prepare(&mut code, &Tiny)?;
        specialize(&mut code, &[shape(&DIMS), shape(&[])], &Tiny)?;
        prop_assert_eq!(run_twice(&code, &inputs), expected);
    }

    #[test]
    fn split_keeps_results_under_any_predicate(steps in steps(14), condition: bool, accepted: u64) {
        let mut code = Writer::program(&steps);
        let inputs = [ramp(-9.0), boolean(condition)];
        let expected = run_twice(&code, &inputs);
        let accepts = |_: &Code, instr: InstrId| accepted >> (instr.index() % 64) & 1 == 1;
        Pipeline::default().then(Split(accepts)).run(&mut code)?;
        prop_assert_eq!(run_twice(&code, &inputs), expected);

        let module = &code.module;
        let blocks: Vec<_> = module.blocks(module.main()).collect();
        prop_assert!(blocks.is_sorted_by(|&a, &b| module[a].kind() != module[b].kind()));
        for block in blocks {
            let is_subnet = module[block].kind() == BlockKind::Subnet;
            prop_assert!(module.instrs(block).count() > 0);
            prop_assert!(module.instrs(block).all(|instr| accepts(&code, instr) == is_subnet));
        }
    }
}
