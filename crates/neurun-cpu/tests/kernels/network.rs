//! Small networks, built by hand or at random, for tests of whole plans.

use neurun_core::{Graph, GraphBuilder, OperandId, Program};
use nncc_core::op::{
    BinaryKind, Conv, ConvTranspose, FeatureLayout, MatMul, PadMode, Padding, Pool, PoolKind,
    Reduce, ReduceKind, Resize, Rounding, Sizing, Unary, Window,
};
use nncc_core::{DType, ElementType, Op, Shape, Tensor, View};

use crate::harness::*;

/// A network of images, in floats or in bytes.
pub(crate) struct Network {
    builder: GraphBuilder,
    noise: Noise,
    /// That of every activation.
    element: ElementType,
    input: Tensor,
    tensors: Vec<OperandId>,
}

impl Network {
    pub(crate) fn new(dtype: DType, dims: [usize; 4], seed: u64) -> Self {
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

    pub(crate) fn last(&self) -> OperandId {
        self.tensors[self.tensors.len() - 1]
    }

    fn dims(&self, x: OperandId) -> [usize; 4] {
        self.builder
            .info(x)
            .unwrap()
            .ty
            .shape
            .dims()
            .try_into()
            .unwrap()
    }

    /// Small enough that sums of this many `terms` keep their range.
    fn weights(&mut self, dims: &[usize], terms: usize) -> OperandId {
        let bound = 1.5 / (terms as f64).sqrt();
        let value = match self.element.dtype {
            DType::F32 => self.noise.tensor(DType::F32, dims, -bound, bound),
            dtype => {
                let element = self.noise.byte_type(dtype, bound / 128.0);
                self.noise.bytes(element, dims)
            }
        };
        self.builder.constant("w", value)
    }

    /// Does nothing if the shapes do not suit the operator.
    pub(crate) fn apply(&mut self, op: Op, inputs: &[OperandId]) {
        let name = format!("{}{}", op.name().to_lowercase(), self.tensors.len());
        self.tensors.extend(
            self.builder
                .apply(&name, op, inputs, self.element.clone())
                .ok(),
        );
    }

    pub(crate) fn conv(&mut self, x: OperandId, filter: [usize; 4], window: Window) {
        let filter = self.weights(&filter, filter[1..].iter().product());
        self.apply(
            Op::Conv(Conv {
                window,
                layout: FeatureLayout::ChannelsLast,
                ..Conv::default()
            }),
            &[x, filter],
        );
    }

    /// The ways in which [`total`](Self::total) adds an image up.
    pub(crate) const TOTALS: usize = 5;

    pub(crate) fn total(&mut self, way: usize) {
        let x = self.last();
        let count = self.dims(x).iter().product();
        let pool = |kind| {
            Op::Pool(Pool {
                kind,
                layout: FeatureLayout::ChannelsLast,
                ..Pool::default()
            })
        };
        match way {
            0 => self.apply(pool(PoolKind::Average), &[x]),
            1 => self.apply(pool(PoolKind::Max), &[x]),
            2 => {
                let axes = self.builder.constant("axes", integers(&[1, 2]));
                self.apply(
                    Op::Reduce(Reduce {
                        kind: ReduceKind::Mean,
                        keep_dims: false,
                    }),
                    &[x, axes],
                );
            }
            3 => {
                let requantize = Op::Requantize(Rounding::HalfEven);
                let mut float = |op, x| {
                    self.builder
                        .apply("float", op, &[x], DType::F32.into())
                        .unwrap()
                };
                let reals = float(requantize.clone(), x);
                let mean = float(pool(PoolKind::Average), reals);
                self.apply(requantize, &[mean]);
            }
            _ => {
                self.apply(
                    Op::View(View::dense(&Shape::new([1, count]).unwrap())),
                    &[x],
                );
                let matrix = self.weights(&[count, 5], count);
                self.apply(Op::MatMul(MatMul::default()), &[self.last(), matrix]);
            }
        }
    }

    fn window(&mut self) -> Window {
        let mut below = |end| self.noise.below(end);
        let padding = match below(6) {
            0 => Padding::Valid,
            1 => Padding::Explicit(vec![[below(3), below(3)], [below(2), 0]]),
            2 => Padding::SameLower,
            _ => Padding::SameUpper,
        };
        Window {
            strides: vec![1 + below(7) / 5 + below(12) / 11, 1],
            dilations: vec![1 + below(6) / 5, 1],
            padding,
        }
    }

    fn grow(&mut self) {
        let x = self.last();
        let earlier = self.tensors[self.noise.below(self.tensors.len())];
        let dims @ [items, rows, columns, depth] = self.dims(x);
        let kernel = 1 + self.noise.below(4);
        let filters = 1 + self.noise.below(20);
        let window = self.window();
        match self.noise.below(19) {
            0..3 => self.conv(x, [filters, kernel, 1 + kernel / 3, depth], window),
            3..5 => self.conv(x, [depth, kernel, 3, 1], window),
            5 => {
                self.conv(x, [depth, 3, 3, depth], same(1));
                self.apply(Op::Binary(BinaryKind::Add.into()), &[self.last(), x]);
            }
            6 => {
                let kind = [PoolKind::Max, PoolKind::Average][filters % 2];
                let window = Window {
                    strides: window.strides,
                    padding: Padding::SameUpper,
                    ..Window::default()
                };
                self.apply(
                    Op::Pool(Pool {
                        kind,
                        size: vec![kernel, 2],
                        window,
                        ceil: filters > 9,
                        ..Pool::default()
                    }),
                    &[x],
                );
            }
            7 => self.apply(Op::Unary(Unary::HardSwish), &[x]),
            8 => self.apply(Op::Concat(3), &[earlier, x]),
            9 => self.apply(Op::Binary(BinaryKind::Add.into()), &[earlier, x]),
            10 => {
                let factors = self.weights(&dims[1 + 2 * (filters % 2)..], 1);
                self.apply(Op::Binary(BinaryKind::Mul.into()), &[x, factors]);
            }
            11 => {
                let matrix = self.weights(&[depth, filters], depth);
                self.apply(Op::MatMul(MatMul::default()), &[x, matrix]);
            }
            12 => {
                let amounts = self
                    .builder
                    .constant("p", integers(&[0, 0, kernel as i64 / 4, 0, 1, 0, 0, 2]));
                self.apply(Op::Pad(PadMode::Constant), &[x, amounts]);
            }
            13 => {
                let axes = self
                    .builder
                    .constant("a", integers(&[filters as i64 % 2, 2]));
                self.apply(
                    Op::Reduce(Reduce {
                        kind: ReduceKind::Max,
                        keep_dims: true,
                    }),
                    &[x, axes],
                );
                self.apply(Op::Binary(BinaryKind::Sub.into()), &[x, self.last()]);
            }
            14 => {
                let scales =
                    Tensor::from_slice([4], &[[1f32, 1.0, 1.25][filters % 3], 1.5, 1.0, 1.0])
                        .unwrap();
                let scales = self.builder.constant("s", scales);
                self.apply(
                    Op::Resize(Resize {
                        sizing: Sizing::Scales,
                        ..Resize::default()
                    }),
                    &[x, scales],
                );
            }
            15 => {
                let filter = self.weights(&[filters, kernel, 1, depth], kernel * depth);
                let conv = Conv {
                    layout: FeatureLayout::ChannelsLast,
                    ..Conv::default()
                };
                self.apply(
                    Op::ConvTranspose(ConvTranspose {
                        conv,
                        extra: Vec::new(),
                    }),
                    &[x, filter],
                );
            }
            16 => self.apply(
                Op::MatMul(MatMul {
                    transpose_b: true,
                    ..MatMul::default()
                }),
                &[x, earlier],
            ),
            _ => {
                let dense = |dims: [usize; 4]| View::dense(&Shape::new(dims).unwrap());
                let views = [
                    dense([items, columns, rows, depth]),
                    dense(dims).permuted(&[0, 1, 3, 2]),
                    dense(dims).permuted(&[0, 2, 1, 3]),
                    dense([rows, items, columns, depth]).permuted(&[1, 0, 2, 3]),
                    View {
                        dims: vec![items, rows.div_ceil(2), columns, depth],
                        ..dense(dims)
                    },
                ];
                self.apply(Op::View(views[filters % 5].clone()), &[x]);
            }
        }
    }

    /// Grows by `layers` at random. The longest have a second output.
    pub(crate) fn grown(mut self, layers: usize) -> (Graph, [Tensor; 1]) {
        (0..layers).for_each(|_| self.grow());
        let outputs = [
            self.last(),
            self.tensors[self.noise.below(self.tensors.len())],
        ];
        self.finish(&outputs[..1 + layers / 7])
    }

    pub(crate) fn finish(mut self, outputs: &[OperandId]) -> (Graph, [Tensor; 1]) {
        outputs.iter().for_each(|&y| self.builder.output(y));
        (self.builder.finish().unwrap(), [self.input])
    }
}

pub(crate) fn same(stride: usize) -> Window {
    Window {
        strides: vec![stride; 2],
        padding: Padding::SameUpper,
        ..Window::default()
    }
}

/// Holds a program's outputs to those of another plan of the same graph.
pub(crate) fn assert_alike(
    graph: &Graph,
    program: &Program,
    inputs: &[Tensor],
    expected: &[Tensor],
) {
    for (found, wanted) in run(program, inputs).unwrap().iter().zip(expected) {
        let mut pairs = found.numbers().into_iter().zip(wanted.numbers());
        assert!(
            pairs.all(|(a, b)| (a - b).abs() <= 1e-4 * (1.0 + b.abs())),
            "{graph}\n{program}"
        );
    }
}
