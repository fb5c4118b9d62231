//! Attention, the rotary embedding, and the update of a cache.

use neurun_core::{GraphBuilder, OperandId};
use neurun_cpu::{Cpu, Isa};
use nncc_core::op::{Attention, BinaryKind, Unary};
use nncc_core::{DType, Op, Shape, Tensor, View};
use proptest::prelude::*;

use crate::harness::*;

const FACTOR: f32 = 1.5;

/// The result by the definition. All are `[items, heads, rows, width]`, and heads of queries may share
/// one of keys and values.
fn attended([q, k, v]: [&Tensor; 3], bias: Option<&Tensor>, nan_as_zero: bool) -> Tensor {
    let dims = |x: &Tensor| <[usize; 4]>::try_from(x.shape().dims()).unwrap();
    let [items, heads, queries, width] = dims(q);
    let [_, shared, keys, value_width] = dims(v);
    let [q, k, v] = [q, k, v].map(reader);
    let bias = bias.map(reader);
    let mut y = Vec::new();
    for index in indices(&[items, heads, queries]) {
        let [item, head, query] = index[..].try_into().unwrap();
        let source = head / (heads / shared);
        let score = |key: usize| {
            let products =
                (0..width).map(|n| q(&[item, head, query, n]) * k(&[item, source, key, n]));
            let bias = bias
                .as_ref()
                .map_or(0.0, |bias| bias(&[item, head, query, key]));
            products.sum::<f64>() * f64::from(FACTOR) + bias
        };
        let scores: Vec<_> = (0..keys).map(score).collect();
        let peak = scores.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let total: f64 = scores.iter().map(|score| (score - peak).exp()).sum();
        let weights = scores.iter().map(|score| (score - peak).exp() / total);
        let weights: Vec<_> = weights
            .map(|weight| {
                if nan_as_zero && weight.is_nan() {
                    0.0
                } else {
                    weight
                }
            })
            .collect();
        let mixed = |n: usize| {
            (0..keys)
                .map(|key| weights[key] * v(&[item, source, key, n]))
                .sum::<f64>()
        };
        y.extend((0..value_width).map(mixed));
    }
    tensor(DType::F32, &[items, heads, queries, value_width], &y)
}

/// The element at an index, against which the tensor is broadcast.
fn reader(x: &Tensor) -> impl Fn(&[usize]) -> f64 + use<> {
    let numbers = x.numbers();
    let shape = x.shape().clone();
    move |index| numbers[position(&shape, index)]
}

fn permuted(x: &Tensor, order: [usize; 4]) -> Tensor {
    let dims = order.map(|axis| x.shape()[axis]);
    let read = reader(x);
    let element = |index: Vec<usize>| {
        let mut source = [0; 4];
        order
            .iter()
            .zip(index)
            .for_each(|(&axis, n)| source[axis] = n);
        read(&source)
    };
    tensor(
        DType::F32,
        &dims,
        &indices(&dims).map(element).collect::<Vec<_>>(),
    )
}

/// A graph of floats, and its inputs.
#[derive(Default)]
struct Floats {
    builder: GraphBuilder,
    inputs: Vec<Tensor>,
}

impl Floats {
    fn input(&mut self, value: &Tensor) -> OperandId {
        self.inputs.push(value.clone());
        self.builder.input("x", value.ty().clone())
    }

    fn apply(&mut self, op: Op, inputs: &[OperandId]) -> OperandId {
        self.builder
            .apply("y", op, inputs, DType::F32.into())
            .unwrap()
    }

    fn view(&mut self, x: OperandId, change: impl FnOnce(View) -> View) -> OperandId {
        let dense = View::dense(&self.builder.info(x).unwrap().ty.shape);
        self.apply(Op::View(change(dense)), &[x])
    }

    /// An input that has its heads after its rows if they are `inner`, and is transposed from there.
    fn heads(&mut self, value: &Tensor, are_inner: bool) -> OperandId {
        if !are_inner {
            return self.input(value);
        }
        let x = self.input(&permuted(value, [0, 2, 1, 3]));
        self.view(x, |view| view.permuted(&[0, 2, 1, 3]))
    }

    /// Each head several times, as exporters spell it out.
    fn repeated(&mut self, x: OperandId, repeats: usize) -> OperandId {
        let wide = self.view(x, |mut view| {
            view.dims.insert(2, repeats);
            view.strides.insert(2, 0);
            view
        });
        self.view(wide, |View { dims, .. }| {
            View::dense(&Shape::new([dims[0], dims[1] * repeats, dims[3], dims[4]]).unwrap())
        })
    }

    /// Gives the number of steps.
    fn check(mut self, y: OperandId, expected: Vec<f64>) -> usize {
        self.builder.output(y);
        let graph = self.builder.finish().unwrap();
        check_graph(&graph, &self.inputs, &[nearly(1e-5, expected)]);
        program(&graph, Cpu::new(Isa::best(), 1.try_into().unwrap()))
            .steps()
            .count()
    }
}

fn check_attention(
    attention: Attention,
    [q, k, v]: [&Tensor; 3],
    bias: Option<&Tensor>,
    inner_heads: [bool; 4],
) -> usize {
    let repeats = q.shape()[1] / k.shape()[1];
    let mut graph = Floats::default();
    let queries = graph.heads(q, inner_heads[0]);
    let [mut keys, values] = [(k, inner_heads[1]), (v, inner_heads[2])].map(|(x, are_inner)| {
        let x = graph.heads(x, are_inner);
        if repeats > 1 {
            graph.repeated(x, repeats)
        } else {
            x
        }
    });
    if !attention.transpose_k {
        keys = graph.view(keys, |view| view.permuted(&[0, 1, 3, 2]));
    }
    let factor = graph
        .builder
        .constant("factor", tensor(DType::F32, &[], &[FACTOR.into()]));
    let mut operands = vec![queries, keys, values, factor];
    operands.extend(bias.map(|bias| graph.input(bias)));
    let mut y = graph.apply(Op::Attention(attention), &operands);
    let mut expected = attended([q, k, v], bias, attention.nan_as_zero);
    if inner_heads[3] {
        y = graph.view(y, |view| view.permuted(&[0, 2, 1, 3]));
        expected = permuted(&expected, [0, 2, 1, 3]);
    }
    graph.check(y, expected.numbers())
}

properties! { 60;
    #[test]
    fn attention_in_every_layout(
        (items, shared, repeats) in (1..3usize, 1..3usize, 1..4usize),
        queries in prop_oneof![1..4usize, 4..80usize],
        (keys, width, value_width) in (1..110usize, 1..20usize, prop_oneof![1..20usize, 60..70usize]),
        inner_heads: [bool; 4],
        transpose_k: bool,
        bias_axes: Option<[bool; 4]>,
        seed: u64,
    ) {
        let mut noise = Noise(seed);
        let heads = shared * repeats;
        let dims = [[items, heads, queries, width], [items, shared, keys, width], [items, shared, keys, value_width]];
        let inputs = dims.map(|dims| noise.floats(&dims));
        let bias = bias_axes.map(|varies| {
            let dims: Vec<_> = [items, heads, queries, keys].iter().zip(varies).map(|(&len, varies)| if varies { len } else { 1 }).collect();
            noise.tensor(DType::F32, &dims, -30.0, 30.0)
        });
        check_attention(Attention { transpose_k, nan_as_zero: false }, inputs.each_ref(), bias.as_ref(), inner_heads);
    }

    #[test]
    fn causal_masks_and_windows(
        (queries, past, window) in (1..150usize, 0..100usize, 1..250usize),
        hidden in prop::sample::select(vec![f64::NEG_INFINITY, f32::MIN.into(), -1e4]),
        seed: u64,
    ) {
        let mut noise = Noise(seed);
        let keys = past + queries;
        let inputs = [[1, 2, queries, 8], [1, 1, keys, 8], [1, 1, keys, 8]].map(|dims| noise.floats(&dims));
        let is_seen = |index: Vec<usize>| (0..window).contains(&(past + index[0]).wrapping_sub(index[1]));
        let bias: Vec<_> = indices(&[queries, keys]).map(|index| if is_seen(index) { 0.0 } else { hidden }).collect();
        let bias = tensor(DType::F32, &[queries, keys], &bias);
        check_attention(Attention { transpose_k: true, nan_as_zero: false }, inputs.each_ref(), Some(&bias), [false; 4]);
    }

    #[test]
    fn attention_reads_the_parts_of_a_spliced_cache(
        (items, shared, repeats) in (1..3usize, 1..3usize, 1..4usize),
        (queries, capacity, width) in (prop_oneof![1..4usize, 4..24usize], 1..150usize, prop_oneof![1..20usize, Just(64)]),
        zeros_first: bool,
        seed: u64,
    ) {
        let mut noise = Noise(seed);
        let keys = capacity + queries;
        let starts: Vec<_> = (0..items).map(|_| noise.below(capacity + 1)).collect();
        let q = noise.floats(&[items, shared * repeats, queries, width]);
        // The zeros are not masked, so they have weights too.
        let bias = noise.floats(&[queries, keys]);
        let mut graph = Floats::default();
        let start_values = integers(&starts.iter().map(|&start| start as i64).collect::<Vec<_>>());
        let mut extras = vec![graph.input(&start_values)];
        extras.extend((!zeros_first).then(|| graph.builder.constant("length", integers(&[keys as i64]))));
        let [(k, whole_k), (v, whole_v)] = [(); 2].map(|()| {
            let parts = [capacity, queries].map(|rows| noise.floats(&[items, shared, rows, width]));
            let [old, new] = parts.each_ref().map(reader);
            let element = |mut index: Vec<usize>| {
                let start = starts[index[0]];
                index[2] = index[2].wrapping_sub(if zeros_first { capacity - start } else { 0 });
                if index[2] < start {
                    return old(&index);
                }
                index[2] -= start;
                if index[2] < queries { new(&index) } else { 0.0 }
            };
            let dims = [items, shared, keys, width];
            let whole = tensor(DType::F32, &dims, &indices(&dims).map(element).collect::<Vec<_>>());
            let parts = parts.each_ref().map(|part| graph.input(part));
            let spliced = graph.apply(Op::Splice(2), &[&parts[..], &extras].concat());
            (graph.repeated(spliced, repeats), whole)
        });
        let factor = graph.builder.constant("factor", tensor(DType::F32, &[], &[FACTOR.into()]));
        let operands = [graph.input(&q), k, v, factor, graph.input(&bias)];
        let y = graph.apply(Op::Attention(Attention { transpose_k: true, nan_as_zero: false }), &operands);
        let steps = graph.check(y, attended([&q, &whole_k, &whole_v], Some(&bias), false).numbers());
        prop_assert_eq!(steps, if queries <= 16 { 1 } else { 3 });
    }

    #[test]
    fn the_rotary_embedding_is_one_step(
        (items, heads, rows, half) in (1..3usize, 1..4usize, 2..9usize, 2..40usize),
        are_inner: bool,
        seed: u64,
    ) {
        let mut noise = Noise(seed);
        let dims = [items, heads, rows, 2 * half];
        let values = [&dims[..], &dims[2..], &dims[2..]].map(|dims| noise.floats(dims));
        let mut graph = Floats::default();
        let x = graph.heads(&values[0], are_inner);
        let [cosines, sines] = [1, 2].map(|n| graph.input(&values[n]));
        let [first, second] = [0, half].map(|offset| graph.view(x, |view| View { offset, dims: vec![items, heads, rows, half], ..view }));
        let negated = graph.apply(Op::Unary(Unary::Neg), &[second]);
        let turned = graph.apply(Op::Concat(-1), &[negated, first]);
        let terms = [[x, cosines], [turned, sines]].map(|factors| graph.apply(Op::Binary(BinaryKind::Mul.into()), &factors));
        let y = graph.apply(Op::Binary(BinaryKind::Add.into()), &terms);

        let [x, cosines, sines] = values.each_ref().map(reader);
        let element = |index: Vec<usize>| {
            let partner = x(&[index[0], index[1], index[2], index[3] + half]);
            x(&index) * cosines(&index) + if index[3] < half { -partner } else { partner } * sines(&index)
        };
        // A transposition that has several readers is a step of its own.
        let steps = graph.check(y, indices(&dims).map(element).collect());
        prop_assert!(steps <= 1 + usize::from(are_inner), "{steps}");
    }

    #[test]
    fn splicing_puts_each_item_s_rows_at_its_start(
        (items, heads, width) in (1..4usize, 1..4usize, 1..9usize),
        (old_rows, new_rows, spare) in (0..7usize, 1..5usize, 0..3usize),
        seed: u64,
    ) {
        let mut noise = Noise(seed);
        let [old, new] = [old_rows, new_rows].map(|rows| noise.floats(&[items, heads, rows, width]));
        let starts: Vec<_> = (0..items).map(|_| noise.below(old_rows + 1) as i64).collect();
        let length = old_rows + new_rows + spare;
        let [before, after] = [&old, &new].map(reader);
        let element = |mut index: Vec<usize>| match index[2].checked_sub(starts[index[0]] as usize) {
            None => before(&index),
            Some(row) if row < new_rows => {
                index[2] = row;
                after(&index)
            }
            Some(_) => 0.0,
        };
        let expected = exactly(DType::F32, indices(&[items, heads, length, width]).map(element));
        check(Op::Splice(2), &[old, new, integers(&starts), integers(&[length as i64])], 3, &[expected]);
    }
}

#[test]
fn heads_are_read_and_written_where_they_lie() {
    for (queries, transpose_k) in [(1, false), (1, true), (20, false), (20, true)] {
        let mut noise = Noise(1);
        let inputs =
            [[1, 4, queries, 8], [1, 2, 30, 8], [1, 2, 30, 8]].map(|dims| noise.floats(&dims));
        let attention = Attention {
            transpose_k,
            nan_as_zero: false,
        };
        assert_eq!(
            check_attention(attention, inputs.each_ref(), None, [true; 4]),
            1
        );
    }
}

#[test]
fn masks_and_nans_touch_only_their_own_queries() {
    const KEYS: usize = 100;
    for (queries, nan_as_zero) in [(2, false), (2, true), (20, false), (20, true)] {
        let mut noise = Noise(1);
        let inputs = [queries, KEYS, KEYS].map(|rows| noise.floats(&[1, 3, rows, 8]));
        // The first query of each head sees no key, only the last ones, or a NaN.
        let bias = indices(&[3, queries, KEYS]).map(|index| match index[..] {
            [0, 0, _] | [1, 0, ..90] => f64::NEG_INFINITY,
            [2, 0, 70] => f64::NAN,
            _ => 0.0,
        });
        let bias = tensor(DType::F32, &[3, queries, KEYS], &bias.collect::<Vec<_>>());
        let attention = Attention {
            transpose_k: true,
            nan_as_zero,
        };
        check_attention(attention, inputs.each_ref(), Some(&bias), [false; 4]);
    }
}
