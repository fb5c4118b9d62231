//! Functions of single elements, and conversions.

use neurun_cpu::Cpu;
use nncc_core::op::{Binary, BinaryKind, Clamp, DynamicQuantize, Rounding, Unary};
use nncc_core::{DType, ElementType, Op, Quant, Shape, Tensor};
use proptest::prelude::*;

use crate::harness::*;
use crate::linear::{byte_types, clamps};

type Function = fn(f64) -> f64;

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

#[rustfmt::skip]
const FUNCTIONS: &[(Unary, Function)] = &[
    (Unary::Clamp(Clamp::RELU6), |x| x.clamp(0.0, 6.0)),
    (Unary::HardSwish, |x| x * (x + 3.0).clamp(0.0, 6.0) / 6.0),
    (Unary::HardSigmoid { slope: 0.25, offset: 0.5 }, |x| (x / 4.0 + 0.5).clamp(0.0, 1.0)),
    (Unary::LeakyRelu { slope: 0.5 }, |x| if x < 0.0 { x / 2.0 } else { x }),
    (Unary::Elu { alpha: 2.0 }, |x| if x < 0.0 { 2.0 * x.exp_m1() } else { x }),
    (Unary::Sigmoid, sigmoid),
    (Unary::Swish, |x| x * sigmoid(x)),
    (Unary::Mish, |x| x * x.exp().ln_1p().tanh()),
    (Unary::Softplus, |x| if x > 50.0 { x } else { x.exp().ln_1p() }),
    (Unary::Gelu, |x| x * (1.0 + libm::erf(x / 2f64.sqrt())) / 2.0),
    (Unary::GeluTanh, |x| x * (1.0 + (0.7978845608028654 * (x + 0.044715 * x.powi(3))).tanh()) / 2.0),
    (Unary::Sign, |x| if x == 0.0 { 0.0 } else { x.signum() }),
    (Unary::Round, f64::round_ties_even), (Unary::Floor, f64::floor), (Unary::Ceil, f64::ceil),
    (Unary::Abs, f64::abs), (Unary::Neg, |x| -x), (Unary::Square, |x| x * x), (Unary::Sqrt, f64::sqrt),
    (Unary::Rsqrt, |x| x.sqrt().recip()), (Unary::Reciprocal, f64::recip), (Unary::Exp, f64::exp),
    (Unary::Expm1, f64::exp_m1), (Unary::Log, f64::ln), (Unary::Log1p, f64::ln_1p), (Unary::Erf, libm::erf),
    (Unary::Sin, f64::sin), (Unary::Cos, f64::cos), (Unary::Tan, f64::tan), (Unary::Asin, f64::asin),
    (Unary::Acos, f64::acos), (Unary::Atan, f64::atan), (Unary::Sinh, f64::sinh), (Unary::Cosh, f64::cosh),
    (Unary::Tanh, f64::tanh), (Unary::Asinh, f64::asinh), (Unary::Acosh, f64::acosh), (Unary::Atanh, f64::atanh),
];

#[test]
fn real_functions_over_their_whole_range() {
    let mut noise = Noise(1);
    let edges = [
        0.0,
        0.5,
        1.0,
        1.5,
        2.5,
        88.5,
        89.0,
        1e-40,
        8388609.0,
        1e30,
        f64::INFINITY,
        f64::NAN,
    ];
    let spread = (0..999).map(|_| (12.0 * noise.unit() - 7.0).exp());
    let values: Vec<_> = edges
        .into_iter()
        .chain(spread)
        .flat_map(|x| [x, -x])
        .collect();
    let x = tensor(DType::F32, &[values.len()], &values);
    let doubles = tensor(DType::F64, x.shape(), &x.numbers());
    for &(unary, function) in FUNCTIONS {
        let results: Vec<_> = x.numbers().into_iter().map(function).collect();
        check(
            Op::Unary(unary),
            std::slice::from_ref(&x),
            1,
            &[nearly(5e-7, results.iter().map(|&y| (y as f32).into()))],
        );
        check(
            Op::Unary(unary),
            std::slice::from_ref(&doubles),
            1,
            &[Expected {
                tolerance: 1e-12,
                ..exactly(DType::F64, results)
            }],
        );
    }
}

#[test]
fn functions_of_integers() {
    let cases: [(DType, Unary, [f64; 3], [f64; 3]); 7] = [
        (
            DType::I8,
            Unary::Abs,
            [-128.0, -3.0, 4.0],
            [-128.0, 3.0, 4.0],
        ),
        (DType::I64, Unary::Sign, [-7.0, 0.0, 9.0], [-1.0, 0.0, 1.0]),
        (
            DType::I32,
            Unary::Square,
            [-7.0, 0.0, 9.0],
            [49.0, 0.0, 81.0],
        ),
        (DType::I16, Unary::Not, [-1.0, 0.0, 5.0], [0.0, -1.0, -6.0]),
        (
            DType::U16,
            Unary::Not,
            [65535.0, 0.0, 5.0],
            [0.0, 65535.0, 65530.0],
        ),
        (DType::Bool, Unary::Not, [1.0, 0.0, 1.0], [0.0, 1.0, 0.0]),
        (
            DType::I32,
            Unary::Clamp(Clamp::RELU),
            [-5.0, 0.0, 2147483647.0],
            [0.0, 0.0, 2147483647.0],
        ),
    ];
    for (dtype, unary, x, y) in cases {
        check(
            Op::Unary(unary),
            &[tensor(dtype, &[3], &x)],
            1,
            &[exactly(dtype, y)],
        );
    }
}

#[test]
fn dividing_an_integer_by_zero_fails_the_run() {
    let inputs = [integers(&[1, 2]), integers(&[1, 0])];
    let graph = graph(
        Op::Binary(BinaryKind::Div.into()),
        &inputs,
        2,
        [DType::I64.into()],
    );
    let error = run(&program(&graph, Cpu::default()), &inputs).unwrap_err();
    assert_eq!(
        error.to_string(),
        "node \"test\": an integer is divided by zero"
    );
}

/// Shapes that broadcast against each other.
pub(crate) fn shapes<const N: usize>() -> impl Strategy<Value = [Vec<usize>; N]> {
    let axis = (
        prop_oneof![1..5usize, 1..40usize],
        prop::array::uniform::<_, N>(prop::bool::weighted(0.7)),
    );
    prop::collection::vec(axis, 0..4).prop_map(|axes| {
        std::array::from_fn(|n| {
            axes.iter()
                .map(|(len, full)| if full[n] { *len } else { 1 })
                .collect()
        })
    })
}

/// The elements of the tensors that meet at each position.
fn zipped<const N: usize>(tensors: &[Tensor; N]) -> impl Iterator<Item = [f64; N]> {
    let shape = tensors.iter().fold(Shape::default(), |shape, x| {
        shape.broadcast(x.shape()).unwrap()
    });
    let values = tensors.each_ref().map(Tensor::numbers);
    indices(&shape)
        .map(move |index| std::array::from_fn(|n| values[n][position(tensors[n].shape(), &index)]))
}

fn kinds() -> impl Strategy<Value = BinaryKind> {
    use BinaryKind::*;
    prop::sample::select(vec![
        Add,
        Sub,
        Mul,
        Div,
        FloorDiv,
        Rem,
        FloorMod,
        Pow,
        Min,
        Max,
        SquaredDifference,
        Prelu,
        Atan2,
        LogAddExp,
        Equal,
        NotEqual,
        Less,
        LessEqual,
        And,
        Or,
        Xor,
        ShiftLeft,
        ShiftRight,
    ])
}

/// The function, if it is defined for floats or for integers as asked.
fn binary(kind: BinaryKind, float: bool, a: f64, b: f64) -> Option<f64> {
    use BinaryKind::*;
    let x = a as i64;
    let y = b as i64;
    Some(match kind {
        Add => a + b,
        Sub => a - b,
        Mul => a * b,
        Div => {
            if float {
                a / b
            } else {
                (x / y) as f64
            }
        }
        FloorDiv => (a / b).floor(),
        Rem => a % b,
        FloorMod => a - b * (a / b).floor(),
        Pow => {
            if float {
                a.powf(b)
            } else {
                a.powf(b).trunc()
            }
        }
        Min => a.min(b),
        Max => a.max(b),
        SquaredDifference => (a - b).powi(2),
        Prelu => {
            if a < 0.0 {
                a * b
            } else {
                a
            }
        }
        Atan2 if float => a.atan2(b),
        LogAddExp if float => (a.exp() + b.exp()).ln(),
        Equal => (a == b).into(),
        NotEqual => (a != b).into(),
        Less => (a < b).into(),
        LessEqual => (a <= b).into(),
        And if !float => (x & y) as f64,
        Or if !float => (x | y) as f64,
        Xor if !float => (x ^ y) as f64,
        ShiftLeft if !float => x.unbounded_shl(y as u32) as f64,
        ShiftRight if !float => x.unbounded_shr(y as u32) as f64,
        _ => return None,
    })
}

properties! { 300;
    #[test]
    fn functions_of_two_numbers(shapes in shapes::<2>(), kind in kinds(), dtype in prop::sample::select(vec![DType::F32, DType::F32, DType::F64, DType::I16, DType::I32, DType::I64]), seed: u64) {
        prop_assume!(binary(kind, dtype.is_float(), 1.0, 1.0).is_some());
        let mut noise = Noise(seed);
        let inputs = shapes.map(|dims| {
            let values: Vec<_> = indices(&dims).map(|_| [-4.0, -3.0, -1.0, 1.0, 2.0, 3.0, 5.0][noise.below(7)]).collect();
            tensor(dtype, &dims, &values)
        });
        let results = zipped(&inputs).map(|[a, b]| binary(kind, dtype.is_float(), a, b).unwrap());
        let element = if kind.is_comparison() { DType::Bool } else { dtype }.into();
        check(Op::Binary(kind.into()), &inputs, 2, &[Expected { element, ..nearly(1e-6, results) }]);
    }
}

properties! { 100;
    #[test]
    fn quantised_arithmetic(shapes in shapes::<2>(), kind in prop::sample::select(vec![BinaryKind::Add, BinaryKind::Add, BinaryKind::Sub, BinaryKind::Mul]), dtype in byte_types(), clamp in clamps(), seed: u64) {
        let mut noise = Noise(seed);
        let [left, right, output] = [0.05, 0.03, if kind == BinaryKind::Mul { 0.2 } else { 0.06 }].map(|scale| noise.byte_type(dtype, scale));
        let inputs = [noise.bytes(left, &shapes[0]), noise.bytes(right, &shapes[1])];
        let results = byte_arithmetic(Binary { kind, clamp }, &inputs, &output);
        check(Op::Binary(Binary { kind, clamp }), &inputs, 2, &[results]);
    }

    #[test]
    fn selection(shapes in shapes::<3>(), dtype in prop::sample::select(DType::ALL[1..].to_vec()), seed: u64) {
        let mut noise = Noise(seed);
        let inputs = [noise.tensor(DType::Bool, &shapes[0], 0.0, 2.0), noise.tensor(dtype, &shapes[1], 0.0, 50.0), noise.tensor(dtype, &shapes[2], 50.0, 99.0)];
        check(Op::Select, &inputs, 3, &[exactly(dtype, zipped(&inputs).map(|[holds, a, b]| if holds == 1.0 { a } else { b }))]);
    }

    #[test]
    fn casts(types in prop::array::uniform2(prop::sample::select(DType::ALL.to_vec())), seed: u64) {
        let x = Noise(seed).tensor(types[0], &[37], 0.0, if types[0] == DType::Bool { 2.0 } else { 9.0 });
        let cast = |x: f64| if types[1] == DType::Bool { (x != 0.0).into() } else if types[1].is_float() { x } else { x.trunc() };
        let expected = tensor(types[1], &[37], &x.numbers().into_iter().map(cast).collect::<Vec<_>>());
        check(Op::Cast, &[x], 1, &[exactly(types[1], expected.numbers())]);
    }

    #[test]
    fn casts_between_integers_wrap(types in prop::array::uniform2(prop::sample::select(vec![DType::I8, DType::U8, DType::I16, DType::U16, DType::I32, DType::U32])), seed: u64) {
        let x = Noise(seed).tensor(types[0], &[37], -2.1e9, 2.17e9);
        let wrapped = tensor(types[1], &[37], &x.numbers());
        check(Op::Cast, &[x], 1, &[exactly(types[1], wrapped.numbers())]);
    }

    #[test]
    fn quantising_and_back(len in 1..70usize, dtype in byte_types(), even: bool, seed: u64) {
        let mut noise = Noise(seed);
        let zero_point = quant(&noise.byte_type(dtype, 1.0)).1;
        let element = ElementType { dtype, quant: Some(Quant::per_tensor(0.25, zero_point).unwrap()) };
        let reals: Vec<_> = (0..len).map(|_| noise.below(2000) as f64 / 16.0 - 60.0).collect();
        let (rounding, round): (_, Function) = if even { (Rounding::HalfEven, f64::round_ties_even) } else { (Rounding::FixedPoint, f64::round) };
        let steps: Vec<_> = reals.iter().map(|x| stored(round(4.0 * x) as i64, &element, Clamp::NONE)).collect();
        check(Op::Requantize(rounding), &[tensor(DType::F32, &[len], &reals)], 1, &[exactly(element.clone(), steps.clone())]);
        let back = exactly(DType::F32, steps.iter().map(|step| (step - f64::from(zero_point)) / 4.0));
        check(Op::Requantize(rounding), &[tensor(element.clone(), &[len], &steps)], 1, &[back]);

        let other = noise.byte_type(DType::I8, 0.3);
        let moved = steps.iter().map(|step| stored(fixed_point(*step as i64 - i64::from(zero_point), 0.25 / f64::from(quant(&other).0)), &other, Clamp::NONE));
        check(Op::Requantize(Rounding::FixedPoint), &[tensor(element, &[len], &steps)], 1, &[exactly(other.clone(), moved)]);
    }

    #[test]
    fn quantising_over_the_range(len in 1..90usize, low in -2.0..0.5, seed: u64) {
        let x = Noise(seed).tensor(DType::F32, &[1, len], low, 1.0);
        let values = x.values::<f32>().unwrap();
        let [least, most] = [f32::min, f32::max].map(|pick| values.iter().copied().fold(0.0, pick));
        let expect = |dtype: DType, scale: f32, zero: f32, step: &dyn Fn(f32) -> f32| {
            [exactly(dtype, values.iter().map(|&x| step(x).into())), nearly(1e-7, [scale.into()]), exactly(dtype, [zero.into()])]
        };
        let scale = (most - least) / 255.0;
        let reach = most.max(-least);
        let zero = (-least / scale).round_ties_even();
        let whole = expect(DType::U8, scale, zero, &|x| ((x / scale).round_ties_even() + zero).clamp(0.0, 255.0));
        let symmetric = expect(DType::I8, reach / 127.0, 0.0, &|x| (x * (127.0 / reach)).round());
        let asymmetric = expect(DType::I8, scale, zero - 128.0, &|x| (x * (1.0 / scale) + (zero - 128.0)).round().clamp(-128.0, 127.0));
        for (rule, expected) in [(DynamicQuantize::Whole, whole), (DynamicQuantize::SymmetricRows, symmetric), (DynamicQuantize::AsymmetricRows, asymmetric)] {
            check(Op::DynamicQuantize(rule), std::slice::from_ref(&x), 1, &expected);
        }
    }
}

pub(crate) fn byte_arithmetic(
    Binary { kind, clamp }: Binary,
    inputs: &[Tensor; 2],
    output: &ElementType,
) -> Expected {
    let [(left, left_zero), (right, right_zero)] =
        inputs.each_ref().map(|x| quant(&x.ty().element()));
    let result = quant(output).0;
    let results = zipped(inputs).map(|[a, b]| {
        let a = a as i64 - i64::from(left_zero);
        let b = b as i64 - i64::from(right_zero);
        let common = 2.0 * f64::from(left.max(right));
        let terms = [
            fixed_point(a << 20, f64::from(left) / common),
            fixed_point(b << 20, f64::from(right) / common),
        ];
        let steps = match kind {
            BinaryKind::Mul => fixed_point(
                a * b,
                f64::from(left) * f64::from(right) / f64::from(result),
            ),
            _ => fixed_point(
                if kind == BinaryKind::Sub {
                    terms[0] - terms[1]
                } else {
                    terms[0] + terms[1]
                },
                common / f64::from(result) / 1048576.0,
            ),
        };
        stored(steps, output, clamp)
    });
    exactly(output.clone(), results)
}

#[test]
fn every_pair_of_bytes_adds_exactly() {
    for seed in 0..6 {
        let mut noise = Noise(seed);
        let (dtype, low) = [(DType::I8, -128), (DType::U8, 0)][seed as usize % 2];
        let [left, right, output] = [0.05, 0.03, 0.06].map(|scale| noise.byte_type(dtype, scale));
        let column = |value: fn(i32) -> i32| {
            (0..65536)
                .map(|n| f64::from(low + value(n)))
                .collect::<Vec<_>>()
        };
        let inputs = [
            tensor(left, &[65536], &column(|n| n / 256)),
            tensor(right, &[65536], &column(|n| n % 256)),
        ];
        check(
            Op::Binary(BinaryKind::Add.into()),
            &inputs,
            2,
            &[byte_arithmetic(BinaryKind::Add.into(), &inputs, &output)],
        );
    }
}

properties! { 20;
    #[test]
    fn fused_sums_of_all_pairs_of_bytes(signed: bool, repeats: bool, seed: u64) {
        let (dtype, least) = if signed { (DType::I8, -128) } else { (DType::U8, 0) };
        let mut noise = Noise(seed);
        let [a, b, y] = [0.05, 0.05, 0.1].map(|scale| noise.byte_type(dtype, scale));
        let bytes: Vec<_> = (least..least + 256).map(f64::from).collect();
        let rows: Vec<_> = bytes.iter().flat_map(|&byte| [byte; 256]).collect();
        let sums = rows.iter().zip(bytes.iter().cycle()).map(|(&row, &column)| {
            let mut terms = [(row, quant(&a)), (column, quant(&b))].map(|(x, (scale, zero))| [x as f32, scale / quant(&y).0, zero as f32]);
            terms.rotate_left(repeats.into());
            let [[x, x_ratio, x_zero], [z, z_ratio, z_zero]] = terms;
            let offset = quant(&y).1 as f32 - x_ratio.mul_add(x_zero, z_ratio * z_zero);
            f64::from(x.mul_add(x_ratio, z.mul_add(z_ratio, offset)).round_ties_even()).clamp(bytes[0], bytes[255])
        });
        let expected = exactly(y.clone(), sums);
        let first = if repeats { tensor(a, &[256, 1], &bytes) } else { tensor(a, &[256, 256], &rows) };
        check(Op::Binary(BinaryKind::FusedAdd.into()), &[first, tensor(b, &[256], &bytes)], 2, &[expected]);
    }
}
