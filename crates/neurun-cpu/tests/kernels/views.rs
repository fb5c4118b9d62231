//! Slices and concatenations that are views, against the same graphs with every tensor in a buffer
//! of its own.

use std::num::NonZeroUsize;

use neurun_core::{Graph, GraphBuilder, OperandId};
use neurun_cpu::{Cpu, Isa, Target};
use nncc_core::op::{BinaryKind, Conv, FeatureLayout, Pool, PoolKind, Resize, Sizing, Unary};
use nncc_core::{DType, ElementType, Op, Shape, Tensor, View};
use proptest::prelude::*;

use crate::harness::*;
use crate::network::{assert_alike, same};

/// A network with its channels first, as ONNX has them.
struct Branches {
    builder: GraphBuilder,
    noise: Noise,
    element: ElementType,
    input: Tensor,
    tensors: Vec<OperandId>,
}

impl Branches {
    fn new(dtype: DType, dims: [usize; 4], seed: u64) -> Self {
        let mut noise = Noise(seed);
        let element = if dtype == DType::F32 {
            dtype.into()
        } else {
            noise.byte_type(dtype, 0.01)
        };
        let input = if dtype == DType::F32 {
            noise.floats(&dims)
        } else {
            noise.bytes(element.clone(), &dims)
        };
        let mut builder = GraphBuilder::new();
        let tensors = vec![builder.input("x", input.ty().clone())];
        Self {
            builder,
            noise,
            element,
            input,
            tensors,
        }
    }

    fn shape(&self, x: OperandId) -> Shape {
        self.builder.info(x).unwrap().ty.shape.clone()
    }

    /// Gives its first input if the shapes do not suit the operator.
    fn apply(&mut self, op: Op, inputs: &[OperandId]) -> OperandId {
        let name = op.name().to_lowercase();
        let Ok(y) = self.builder.apply(&name, op, inputs, self.element.clone()) else {
            return inputs[0];
        };
        *self.tensors.push_mut(y)
    }

    fn conv(&mut self, x: OperandId, filters: usize, kernel: usize, depth: usize) -> OperandId {
        let dims = [filters, kernel, kernel, depth];
        let bound = 1.5 / ((kernel * kernel * depth) as f64).sqrt();
        let weights = match self.element.dtype {
            DType::F32 => self.noise.tensor(DType::F32, &dims, -bound, bound),
            dtype => {
                let element = self.noise.byte_type(dtype, bound / 128.0);
                self.noise.bytes(element, &dims)
            }
        };
        let weights = self.builder.constant("w", weights);
        self.apply(
            Op::Conv(Conv {
                window: same(1),
                layout: FeatureLayout::ChannelsFirst,
                ..Conv::default()
            }),
            &[x, weights],
        )
    }

    fn dense(&mut self, x: OperandId, filters: usize, kernel: usize) -> OperandId {
        self.conv(x, filters, kernel, self.shape(x)[1])
    }

    fn halves(&mut self, x: OperandId, axis: usize) -> [OperandId; 2] {
        let whole = View::dense(&self.shape(x));
        let middle = whole.dims[axis] / 2;
        [0..middle, middle..whole.dims[axis]].map(|part| {
            let mut view = View {
                offset: part.start * whole.strides[axis] as usize,
                ..whole.clone()
            };
            view.dims[axis] = part.len();
            if part.is_empty() {
                x
            } else {
                self.apply(Op::View(view), &[x])
            }
        })
    }

    fn shuffle(&mut self, x: OperandId, groups: usize) -> OperandId {
        let shape = self.shape(x);
        if !shape[1].is_multiple_of(groups) {
            return x;
        }
        let grouped =
            Shape::new([shape[0], groups, shape[1] / groups, shape[2], shape[3]]).unwrap();
        let shuffled = Op::View(View::dense(&grouped).permuted(&[0, 2, 1, 3, 4]));
        let shuffled = self
            .builder
            .apply("shuffle", shuffled, &[x], self.element.clone())
            .unwrap();
        self.apply(Op::View(View::dense(&shape)), &[shuffled])
    }

    fn grow(&mut self) {
        let [x, y, z] = [2, 4, 99].map(|reach: usize| {
            self.tensors[self.tensors.len() - 1 - self.noise.below(reach.min(self.tensors.len()))]
        });
        let channels = self.shape(x)[1];
        let filters = [channels, channels, 2, 16, 34, 64][self.noise.below(6)].min(80);
        let axis = [1, 1, 1, 1, 0, 2, 3][self.noise.below(7)];
        match self.noise.below(15) {
            0..2 => self.dense(x, filters, 1),
            2 => self.dense(x, filters, 3),
            3 => self.conv(x, channels, 3, 1),
            4..7 => self.halves(x, axis)[0],
            7 => self.apply(Op::Concat(axis as i64), &[y, x]),
            8 => self.apply(Op::Concat(axis as i64), &[z, y, x]),
            9 => self.apply(Op::Binary(BinaryKind::Add.into()), &[x, y]),
            10 => self.apply(Op::Unary(Unary::HardSwish), &[x]),
            11 => {
                let pool = Pool {
                    kind: PoolKind::Max,
                    size: vec![2, 2],
                    window: same(1),
                    layout: FeatureLayout::ChannelsFirst,
                    ..Pool::default()
                };
                self.apply(Op::Pool(pool), &[x])
            }
            12 => {
                let joined = self.apply(Op::Concat(1), &[x, y]);
                self.shuffle(joined, 2)
            }
            13 if self.shape(x)[2] < 9 => {
                let scales = self
                    .builder
                    .constant("scales", Tensor::vector(&[1f32, 1.0, 2.0, 3.0]).unwrap());
                self.apply(
                    Op::Resize(Resize {
                        sizing: Sizing::Scales,
                        ..Resize::default()
                    }),
                    &[x, scales],
                )
            }
            _ => self.shuffle(x, 3),
        };
    }

    /// The graph with these outputs, after a check that it gives what it does if every tensor is an
    /// output.
    fn check(mut self, outputs: &[OperandId]) -> Graph {
        outputs.iter().for_each(|&y| self.builder.output(y));
        let graph = self.builder.clone().finish().unwrap();
        self.tensors.iter().for_each(|&y| self.builder.output(y));
        let inputs = [self.input];
        let plain = Cpu::new(Isa::PORTABLE, NonZeroUsize::MIN).plain(true);
        let expected = run(&program(&self.builder.finish().unwrap(), plain), &inputs).unwrap();
        let backends = isas()
            .into_iter()
            .map(|isa| Cpu::new(isa, NonZeroUsize::MIN));
        for cpu in backends.chain([Cpu::default(), Cpu::default().frugal(true)]) {
            assert_alike(&graph, &program(&graph, cpu), &inputs, &expected);
        }
        graph
    }
}

properties! { 80;
    #[test]
    fn views_keep_the_results(
        dtype in prop::sample::select(vec![DType::F32, DType::F32, DType::U8]),
        (items, rows, columns, layers) in (1..3usize, 1..9usize, 1..9usize, 3..12usize),
        seed: u64,
    ) {
        let mut network = Branches::new(dtype, [items, 4, rows, columns], seed);
        network.dense(network.tensors[0], 64, 1);
        (0..layers).for_each(|_| network.grow());
        let ends: Vec<_> = network.tensors.iter().rev().step_by(3).take(2).copied().collect();
        let outputs: Vec<_> = ends.into_iter().map(|x| network.dense(x, 17, 1)).collect();
        network.check(&outputs);
    }
}

#[test]
fn a_block_that_splits_and_joins_its_channels_copies_nothing() {
    let mut network = Branches::new(DType::F32, [1, 1, 12, 12], 1);
    let both = network.dense(network.tensors[0], 64, 1);
    let [kept, changed] = network.halves(both, 1);
    let branch = network.dense(changed, 32, 3);
    let branch = network.apply(Op::Unary(Unary::HardSwish), &[branch]);
    let sum = network.apply(Op::Binary(BinaryKind::Add.into()), &[changed, branch]);
    let joined = network.apply(Op::Concat(1), &[kept, changed, sum]);
    let y = network.dense(joined, 16, 1);
    insta::assert_snapshot!(program(&network.check(&[y]), Cpu::for_target(Target::Avx2)));
}

#[test]
fn a_shuffle_reads_its_halves_where_they_lie() {
    let mut network = Branches::new(DType::U8, [1, 1, 4, 4], 1);
    let mut x = network.dense(network.tensors[0], 116, 1);
    for _ in 0..2 {
        let [kept, changed] = network.halves(x, 1);
        let branch = network.dense(changed, 58, 1);
        let joined = network.apply(Op::Concat(1), &[kept, branch]);
        x = network.shuffle(joined, 2);
    }
    let y = network.dense(x, 1, 1);
    insta::assert_snapshot!(program(&network.check(&[y]), Cpu::for_target(Target::Avx2)));
}

#[test]
fn the_halves_of_a_shuffle_are_views_without_a_reshape_between() {
    let mut network = Branches::new(DType::U8, [1, 1, 4, 4], 1);
    let [a, b] = [(); 2].map(|()| network.dense(network.tensors[0], 58, 1));
    let joined = network.apply(Op::Concat(1), &[a, b]);
    let grouped = View::dense(&Shape::new([1, 2, 58, 4, 4]).unwrap());
    let shuffled = network.apply(Op::View(grouped.permuted(&[0, 2, 1, 3, 4])), &[joined]);
    let halves = [0, 58 * 16].map(|offset| {
        let view = View {
            offset,
            dims: vec![1, 58, 4, 4],
            strides: vec![116 * 16, 16, 4, 1],
        };
        let half = network.apply(Op::View(view), &[shuffled]);
        network.dense(half, 1, 1)
    });
    insta::assert_snapshot!(program(
        &network.check(&halves),
        Cpu::for_target(Target::Avx2)
    ));
}
