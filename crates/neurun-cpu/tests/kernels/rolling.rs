//! Frugal plans, which roll rows through their layers, against plans that compute each layer whole.

use std::num::NonZeroUsize;

use neurun_core::{Graph, GraphBuilder, OperandId};
use neurun_cpu::{Cpu, Isa, Target};
use nncc_core::op::{
    BinaryKind, Conv, FeatureLayout, MatMul, PadMode, Padding, Pool, PoolKind, Unary, Window,
};
use nncc_core::{DType, ElementType, Op, Shape, Tensor, TensorType, View};
use proptest::prelude::*;

use crate::harness::*;

/// A network of one image, in floats or in bytes.
struct Network {
    builder: GraphBuilder,
    noise: Noise,
    /// That of every activation.
    element: ElementType,
    input: Tensor,
    tensors: Vec<OperandId>,
}

impl Network {
    fn new(dtype: DType, dims: [usize; 4], seed: u64) -> Self {
        let mut noise = Noise(seed);
        let element = if dtype == DType::F32 { dtype.into() } else { noise.byte_type(dtype, 0.01) };
        let input =
            if dtype == DType::F32 { noise.floats(&dims) } else { noise.bytes(element.clone(), &dims) };
        let mut builder = GraphBuilder::new();
        let tensors = vec![builder.input("x", input.ty().clone())];
        Self { builder, noise, element, input, tensors }
    }

    fn last(&self) -> OperandId {
        self.tensors[self.tensors.len() - 1]
    }

    fn dims(&self, x: OperandId) -> [usize; 4] {
        self.builder.info(x).unwrap().ty.shape.dims().try_into().unwrap()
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
    fn apply(&mut self, op: Op, inputs: &[OperandId]) {
        let name = format!("{}{}", op.name().to_lowercase(), self.tensors.len());
        self.tensors.extend(self.builder.apply(&name, op, inputs, self.element.clone()).ok());
    }

    fn conv(&mut self, x: OperandId, filter: [usize; 4], window: Window) {
        let filter = self.weights(&filter, filter[1..].iter().product());
        self.apply(
            Op::Conv(Conv { window, layout: FeatureLayout::ChannelsLast, ..Conv::default() }),
            &[x, filter],
        );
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
        let (x, earlier) = (self.last(), self.tensors[self.noise.below(self.tensors.len())]);
        let dims @ [_, rows, columns, depth] = self.dims(x);
        let (kernel, filters, window) = (1 + self.noise.below(4), 1 + self.noise.below(20), self.window());
        match self.noise.below(14) {
            0..3 => self.conv(x, [filters, kernel, 1 + kernel / 3, depth], window),
            3..5 => self.conv(x, [depth, kernel, 3, 1], window),
            5 => {
                self.conv(x, [depth, 3, 3, depth], same(1));
                self.apply(Op::Binary(BinaryKind::Add.into()), &[self.last(), x]);
            }
            6 => {
                let kind = [PoolKind::Max, PoolKind::Average][filters % 2];
                let window =
                    Window { strides: window.strides, padding: Padding::SameUpper, ..Window::default() };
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
                let amounts = self.builder.constant("p", integers(&[0, 0, kernel as i64 / 4, 0, 1, 0, 0, 2]));
                self.apply(Op::Pad(PadMode::Constant), &[x, amounts]);
            }
            _ => {
                let dense = |dims: [usize; 4]| View::dense(&Shape::new(dims).unwrap());
                let views = [
                    dense([1, columns, rows, depth]),
                    dense(dims).permuted(&[0, 1, 3, 2]),
                    dense(dims).permuted(&[0, 2, 1, 3]),
                ];
                self.apply(Op::View(views[filters % 3].clone()), &[x]);
            }
        }
    }

    fn finish(mut self, outputs: &[OperandId]) -> (Graph, [Tensor; 1]) {
        outputs.iter().for_each(|&y| self.builder.output(y));
        (self.builder.finish().unwrap(), [self.input])
    }
}

fn same(stride: usize) -> Window {
    Window { strides: vec![stride; 2], padding: Padding::SameUpper, ..Window::default() }
}

fn cpu(isa: Isa, frugal: bool) -> Cpu {
    Cpu::new(isa, NonZeroUsize::MIN).frugal(frugal)
}

/// Returns the size of the arena, whole and then rolled, for the portable kernels.
fn compare(graph: &Graph, inputs: &[Tensor]) -> [usize; 2] {
    let whole = program(graph, cpu(Isa::PORTABLE, false));
    let expected = run(&whole, inputs).unwrap();
    for isa in [Isa::PORTABLE, Isa::best(), Isa::detect(Target::Scalar).unwrap()] {
        let rolled = program(graph, cpu(isa, true));
        for (found, wanted) in run(&rolled, inputs).unwrap().iter().zip(&expected) {
            let mut pairs = found.numbers().into_iter().zip(wanted.numbers());
            assert!(pairs.all(|(a, b)| (a - b).abs() <= 1e-4 * (1.0 + b.abs())), "{graph}\n{rolled}");
        }
    }
    [whole.arena_bytes(), program(graph, cpu(Isa::PORTABLE, true)).arena_bytes()]
}

properties! { 80;
    #[test]
    fn rolling_keeps_the_results(
        dtype in prop::sample::select(vec![DType::F32, DType::I8, DType::U8]),
        (rows, columns, layers) in (2..40usize, 1..7usize, 1..9usize),
        seed: u64,
    ) {
        let mut network = Network::new(dtype, [1, rows, columns, 3], seed);
        (0..layers).for_each(|_| network.grow());
        let outputs = [network.last(), network.tensors[network.noise.below(network.tensors.len())]];
        let (graph, inputs) = network.finish(&outputs[..1 + layers / 7]);
        compare(&graph, &inputs);
    }
}

#[test]
fn the_early_layers_of_a_mobile_network_never_exist_whole() {
    let mut network = Network::new(DType::I8, [1, 64, 16, 3], 1);
    network.conv(network.last(), [8, 3, 3, 3], same(1));
    for (depth, stride) in [(8, 1), (16, 2), (32, 2)] {
        network.conv(network.last(), [depth, 3, 3, 1], same(stride));
        network.conv(network.last(), [2 * depth, 1, 1, depth], same(1));
    }
    let output = network.last();
    let (graph, inputs) = network.finish(&[output]);
    let [_, rolled] = compare(&graph, &inputs);
    assert!(rolled < 64 * 16 * 8, "{rolled}");
}

#[test]
fn a_layer_is_written_over_its_input() {
    let mut network = Network::new(DType::F32, [1, 24, 4, 8], 1);
    // Reversed rows cannot be rolled, so the tensor at each end exists whole.
    let reversed = |network: &mut Network| {
        let view = View { offset: 23 * 32, dims: vec![1, 24, 4, 8], strides: vec![0, -32, 8, 1] };
        network.apply(Op::View(view), &[network.last()]);
    };
    reversed(&mut network);
    network.conv(network.last(), [8, 3, 3, 1], same(1));
    reversed(&mut network);
    let output = network.last();
    let (graph, inputs) = network.finish(&[output]);
    let tensor = TensorType::new(DType::F32, Shape::new([24, 4, 8]).unwrap()).bytes();
    let [whole, rolled] = compare(&graph, &inputs);
    assert!(whole >= 2 * tensor && rolled < tensor * 5 / 4, "{whole} and {rolled}");
}

#[test]
fn a_rolled_residual_block() {
    let mut network = Network::new(DType::F32, [1, 6, 4, 1], 1);
    network.conv(network.last(), [16, 1, 1, 1], same(1));
    let block = network.last();
    network.conv(block, [16, 3, 3, 1], same(1));
    network.apply(Op::Binary(BinaryKind::Add.into()), &[network.last(), block]);
    network.conv(network.last(), [1, 1, 1, 16], same(1));
    let output = network.last();
    let (graph, inputs) = network.finish(&[output]);
    compare(&graph, &inputs);
    insta::assert_snapshot!(program(&graph, Cpu::for_target(Target::Avx2).frugal(true)));
}
