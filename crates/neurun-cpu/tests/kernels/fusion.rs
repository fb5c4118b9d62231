//! Groups of operations that run as one step, against the same operations one by one.

use nncc_core::op::{Binary, BinaryKind, Conv, MatMul, PadMode, Softmax, Unary};
use nncc_core::{DType, Op, Tensor, View};
use proptest::prelude::*;

use crate::chain::Chain;
use crate::harness::*;
use crate::linear::{clamps, square};

fn functions() -> impl Strategy<Value = Unary> {
    prop::sample::select(vec![Unary::HardSwish, Unary::Gelu, Unary::Sin])
}

properties! { 40;
    #[test]
    fn the_gates_of_an_lstm_are_one_step(rows in 1..4usize, units in 1..40usize, together: bool, seed: u64) {
        let mut chain = Chain::default();
        let mut noise = Noise(seed);
        let sums = chain.input(noise.tensor(DType::F32, &[rows, 4 * units], -6.0, 6.0));
        let last = chain.input(noise.floats(&[rows, units]));
        let pick = |chain: &mut Chain, x, [first, count, of]: [usize; 3]| {
            let view = View { offset: first * units, dims: vec![rows, count * units], strides: vec![(of * units) as isize, 1] };
            chain.apply(Op::View(view), &[x], DType::F32)
        };
        let activated = |chain: &mut Chain, function, columns| {
            let x = pick(chain, sums, columns);
            chain.apply(Op::Unary(function), &[x], DType::F32)
        };
        let all = together.then(|| activated(&mut chain, Unary::Sigmoid, [1, 3, 4]));
        let [forget, reveal, admit] = [0, 1, 2].map(|n| match all {
            Some(all) => pick(&mut chain, all, [n, 1, 3]),
            None => activated(&mut chain, Unary::Sigmoid, [1 + n, 1, 4]),
        });
        let candidate = activated(&mut chain, Unary::Tanh, [0, 1, 4]);
        let kept = chain.binary(BinaryKind::Mul, forget, last);
        let news = chain.binary(BinaryKind::Mul, admit, candidate);
        let cell = chain.binary(BinaryKind::Add, kept, news);
        let squashed = chain.apply(Op::Unary(Unary::Tanh), &[cell], DType::F32);
        let hidden = chain.binary(BinaryKind::Mul, reveal, squashed);
        chain.binary(BinaryKind::Sub, hidden, cell);
        prop_assert_eq!(chain.check(), 2);
    }

    #[test]
    fn a_gated_layer_is_two_products((rows, depth, units) in (1..20usize, 1..40usize, 2..80usize), gate_first: bool, seed: u64) {
        let mut chain = Chain::default();
        let mut noise = Noise(seed);
        let x = chain.input(noise.floats(&[rows, depth]));
        let [gate, up] = [(); 2].map(|()| {
            let weights = chain.constant(noise.floats(&[depth, units]));
            chain.apply(Op::MatMul(MatMul::default()), &[x, weights], DType::F32)
        });
        let gate = chain.apply(Op::Unary(Unary::Gelu), &[gate], DType::F32);
        let [a, b] = if gate_first { [gate, up] } else { [up, gate] };
        chain.binary(BinaryKind::Mul, a, b);
        prop_assert_eq!(chain.check(), 2);
    }

    #[test]
    fn a_convolution_takes_a_padded_addend_and_a_function(
        (side, kernel, depth, filters) in (1..22usize, prop::sample::select(vec![1, 3]), 1..40usize, 2..75usize),
        pad_first: bool,
        clamp in clamps(),
        function in functions(),
        seed: u64,
    ) {
        let mut chain = Chain::default();
        let mut noise = Noise(seed);
        let geometry = square(side, kernel, 1, (1, depth, filters));
        let own = 1 + noise.below(filters - 1);
        let operands = [chain.input(noise.floats(&geometry.x)), chain.constant(noise.floats(&geometry.filter))];
        let narrow = [chain.input(noise.floats(&[1, side, side, own])), chain.constant(integers(&[0, 0, 0, 0, 0, 0, 0, (filters - own) as i64]))];
        let mut terms = [(Op::Conv(Conv { window: geometry.window, ..Conv::default() }), operands), (Op::Pad(PadMode::Constant), narrow)];
        terms.rotate_left(pad_first.into());
        let [a, b] = terms.map(|(op, inputs)| chain.apply(op, &inputs, DType::F32));
        let sum = chain.binary(Binary { kind: BinaryKind::Add, clamp }, a, b);
        chain.apply(Op::Unary(function), &[sum], DType::F32);
        prop_assert_eq!(chain.check(), 1);
    }

    #[test]
    fn a_depthwise_convolution_takes_functions(side in 1..12usize, channels in 2..40usize, functions in prop::collection::vec(functions(), 1..=2), seed: u64) {
        let mut chain = Chain::default();
        let mut noise = Noise(seed);
        let geometry = square(side, 3, 1, (channels, 1, 1));
        let operands = [chain.input(noise.floats(&geometry.x)), chain.constant(noise.floats(&geometry.filter))];
        let sums = chain.apply(Op::Conv(Conv { window: geometry.window, ..Conv::default() }), &operands, DType::F32);
        functions.into_iter().fold(sums, |x, function| chain.apply(Op::Unary(function), &[x], DType::F32));
        prop_assert_eq!(chain.check(), 1);
    }

    #[test]
    fn integer_sums_become_floats_in_their_own_step(
        (rows, depth, columns) in (1..15usize, 1..70usize, 2..75usize),
        (per_channel, residual) in any::<(bool, bool)>(),
        function in prop::option::of(functions()),
        seed: u64,
    ) {
        let mut chain = Chain::default();
        let mut noise = Noise(seed);
        let x = noise.bytes(DType::U8.into(), &[rows, depth]);
        let zero = noise.bytes(DType::U8.into(), &[]);
        let weights = noise.bytes(DType::I8.into(), &[depth, columns]);
        let operands = [chain.input(x), chain.constant(weights), chain.constant(integers(&[])), chain.input(zero)];
        let sums = chain.apply(Op::MatMul(MatMul::default()), &operands, DType::I32);
        let reals = chain.apply(Op::Cast, &[sums], DType::F32);
        let factor = chain.input(noise.tensor(DType::F32, &[if per_channel { columns } else { 1 }], 1e-5, 2e-5));
        let scaled = chain.binary(BinaryKind::Mul, reals, factor);
        let shift = chain.constant(noise.floats(&[columns]));
        let mut end = chain.binary(BinaryKind::Add, shift, scaled);
        if residual {
            let addend = chain.input(noise.floats(&[rows, columns]));
            end = chain.binary(BinaryKind::Add, end, addend);
        }
        function.map(|function| chain.apply(Op::Unary(function), &[end], DType::F32));
        prop_assert_eq!(chain.check(), 1);
    }

    #[test]
    fn a_softmax_takes_its_scale_and_mask(
        dims in (1..3usize, 1..4usize, 1..9usize, 1..40usize).prop_map(<[_; 4]>::from),
        full in any::<[bool; 3]>(),
        scaling in prop::option::of(prop::sample::select(vec![BinaryKind::Mul, BinaryKind::Div])),
        seed: u64,
    ) {
        let mut chain = Chain::default();
        let mut noise = Noise(seed);
        let mut logits = chain.input(noise.tensor(DType::F32, &dims, -5.0, 5.0));
        if let Some(kind) = scaling {
            let factor = chain.constant(Tensor::scalar(-3f32).unwrap());
            logits = chain.binary(kind, logits, factor);
        }
        let mask = chain.input(noise.floats(&std::array::from_fn::<_, 4, _>(|n| if full.get(n) == Some(&false) { 1 } else { dims[n] })));
        let masked = chain.binary(BinaryKind::Add, logits, mask);
        chain.apply(Op::Softmax(Softmax::default()), &[masked], DType::F32);
        prop_assert_eq!(chain.check(), 1);
    }
}
