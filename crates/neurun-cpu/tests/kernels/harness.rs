//! Runs operators in every way that this machine allows.

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::sync::{Arc, Once};

use neurun_core::{Graph, GraphBuilder, Location, Operation, Plan, Program, Stage, Workspace};
use neurun_cpu::{Cpu, Isa, Target};
use nncc_core::{Buffer, DType, ElementType, Op, Operand, Quant, Shape, Tensor, TensorType};

use crate::guarded::{self, Side};

/// What a test expects: stored values, each to within `tolerance` times one more than its
/// magnitude.
pub(crate) struct Expected {
    pub(crate) element: ElementType,
    pub(crate) values: Vec<f64>,
    pub(crate) tolerance: f64,
}

pub(crate) fn exactly(
    element: impl Into<ElementType>,
    values: impl IntoIterator<Item = f64>,
) -> Expected {
    Expected {
        element: element.into(),
        values: values.into_iter().collect(),
        tolerance: 0.0,
    }
}

pub(crate) fn nearly(tolerance: f64, values: impl IntoIterator<Item = f64>) -> Expected {
    Expected {
        tolerance,
        ..exactly(DType::F32, values)
    }
}

/// Checks one operation. The first `variable` inputs arrive at run time, and the rest are
/// constants.
pub(crate) fn check(op: Op, inputs: &[Tensor], variable: usize, expected: &[Expected]) {
    let graph = graph(
        op,
        inputs,
        variable,
        expected.iter().map(|output| output.element.clone()),
    );
    check_graph(&graph, &inputs[..variable], expected);
}

pub(crate) fn graph(
    op: Op,
    inputs: &[Tensor],
    variable: usize,
    outputs: impl IntoIterator<Item = ElementType>,
) -> Graph {
    let shapes = op
        .infer(&inputs.iter().map(Operand::from).collect::<Vec<_>>())
        .unwrap();
    let mut builder = GraphBuilder::new();
    let mut add = |(n, x): (usize, &Tensor)| {
        if n < variable {
            builder.input("x", x.ty().clone())
        } else {
            builder.constant("c", x.clone())
        }
    };
    let inputs = inputs.iter().enumerate().map(&mut add).collect();
    let outputs: Vec<_> = outputs
        .into_iter()
        .zip(shapes)
        .map(|(element, shape)| builder.operand("y", element.shaped(shape)))
        .collect();
    outputs.iter().for_each(|&y| builder.output(y));
    builder.operation(Operation {
        name: "test".into(),
        op,
        inputs,
        outputs,
    });
    builder.finish().unwrap()
}

/// The instruction sets that can run here. The first call says which cannot.
pub(crate) fn isas() -> Vec<Isa> {
    static REPORT: Once = Once::new();
    REPORT.call_once(|| {
        let absent: Vec<_> = Target::ALL
            .into_iter()
            .filter(|&target| Isa::detect(target).is_none())
            .map(Target::name)
            .collect();
        // Straight to the stream, which the test runner does not capture.
        let absent = absent.join(", ");
        let note =
            format!("skipped the kernels for instruction sets that are not here: {absent}\n");
        io::stderr().write_all(note.as_bytes()).unwrap();
    });
    let isas = Target::ALL.into_iter().filter_map(Isa::detect);
    #[cfg(target_arch = "x86_64")]
    let isas = isas.chain(
        Isa::detect(Target::Avx512)
            .is_none()
            .then_some(Isa::EMULATED_AVX512),
    );
    isas.collect()
}

pub(crate) fn check_graph(graph: &Graph, inputs: &[Tensor], expected: &[Expected]) {
    for (isa, threads) in isas()
        .into_iter()
        .map(|isa| (isa, 1))
        .chain([(Isa::best(), 4)])
    {
        let program = program(graph, Cpu::new(isa, NonZeroUsize::new(threads).unwrap()));
        if threads == 1 {
            let printed = self::program(graph, Cpu::for_target(isa.target()));
            assert!(
                constants(&printed) == constants(&program),
                "a generator packs otherwise for {isa:?}:\n{program}"
            );
        }
        for (output, expected) in run(&program, inputs).unwrap().iter().zip(expected) {
            let found = output.numbers();
            assert_eq!(found.len(), expected.values.len());
            for (n, (&found, &wanted)) in found.iter().zip(&expected.values).enumerate() {
                let near = wanted.is_finite()
                    && (found - wanted).abs() <= expected.tolerance * (1.0 + wanted.abs());
                let same = near || found == wanted || found.is_nan() && wanted.is_nan();
                assert!(
                    same,
                    "element {n} is {found}, not {wanted}, with {isa:?} on {threads}:\n{program}"
                );
            }
        }
    }
}

pub(crate) fn program(graph: &Graph, backend: impl neurun_core::Backend + 'static) -> Program {
    Program::from_plan(
        Plan::new(graph.clone(), vec![Arc::new(backend)])
            .compile()
            .unwrap(),
    )
    .unwrap()
}

fn constants(program: &Program) -> Vec<&[u8]> {
    let [Stage::Steps(steps)] = program.stages() else {
        return Vec::new();
    };
    let inputs = steps.iter().flat_map(|step| &step.inputs);
    inputs
        .filter_map(|input| {
            if let Location::Constant(bytes) = input {
                Some(&**bytes)
            } else {
                None
            }
        })
        .collect()
}

/// Runs twice, so that what the first run leaves in the arena would show, and guards both ends of
/// each output. Then it runs with a guard page at either end of every buffer, which must give the
/// same bytes.
pub(crate) fn run(program: &Program, inputs: &[Tensor]) -> neurun_core::Result<Vec<Tensor>> {
    const GUARD: [u8; 72] = [0xa5; 72];
    let mut buffers: Vec<_> = program
        .outputs()
        .iter()
        .map(|ty| Buffer::copy_of(&vec![GUARD[0]; ty.bytes() + 2 * GUARD.len()]).unwrap())
        .collect();
    let mut workspace = Workspace::new(program)?;
    for _ in 0..2 {
        let outputs = buffers
            .iter_mut()
            .zip(program.outputs())
            .map(|(y, ty)| &mut y[GUARD.len()..][..ty.bytes()]);
        program.run(&mut workspace, inputs.iter().map(|x| &**x.bytes()), outputs)?;
    }
    for side in [Side::Start, Side::End] {
        for (found, y) in guarded::run(program, inputs, side).iter().zip(&buffers) {
            assert!(
                found[..] == y[GUARD.len()..][..found.len()],
                "the result depends on where the buffers lie:\n{program}"
            );
        }
    }
    let tensor = |(y, ty): (&Buffer, &TensorType)| {
        assert!(y.starts_with(&GUARD) && y.ends_with(&GUARD));
        Ok(Tensor::new(
            ty.clone(),
            Buffer::copy_of(&y[GUARD.len()..][..ty.bytes()])?.into(),
        )?)
    };
    buffers.iter().zip(program.outputs()).map(tensor).collect()
}

/// Repeatable numbers, which are quicker to draw and to shrink than a strategy for each element.
pub(crate) struct Noise(pub(crate) u64);

impl Noise {
    /// From 0 to below 1.
    pub(crate) fn unit(&mut self) -> f64 {
        self.0 = self
            .0
            .wrapping_mul(6364136223846793005)
            .wrapping_add(1442695040888963407);
        (self.0 >> 40) as f64 / f64::from(1 << 24)
    }

    pub(crate) fn below(&mut self, end: usize) -> usize {
        (self.unit() * end as f64) as usize
    }

    /// Values from `low` to below `high`.
    pub(crate) fn tensor(
        &mut self,
        element: impl Into<ElementType>,
        dims: &[usize],
        low: f64,
        high: f64,
    ) -> Tensor {
        let element = element.into();
        let round = if element.dtype.is_float() {
            |x| x
        } else {
            f64::floor
        };
        let values: Vec<_> = (0..dims.iter().product())
            .map(|_: usize| round(low + (high - low) * self.unit()))
            .collect();
        tensor(element, dims, &values)
    }

    pub(crate) fn floats(&mut self, dims: &[usize]) -> Tensor {
        self.tensor(DType::F32, dims, -1.0, 1.0)
    }

    /// A quantised 8-bit type with about this scale, and any zero point.
    pub(crate) fn byte_type(&mut self, dtype: DType, scale: f64) -> ElementType {
        let zero_point = dtype.quantised_range().unwrap().start() + self.below(256) as i32;
        ElementType {
            dtype,
            quant: Some(
                Quant::per_tensor((scale * (0.5 + self.unit())) as f32, zero_point).unwrap(),
            ),
        }
    }

    /// Bytes over their whole range.
    pub(crate) fn bytes(&mut self, element: ElementType, dims: &[usize]) -> Tensor {
        let low = f64::from(*element.dtype.quantised_range().unwrap().start());
        self.tensor(element, dims, low, low + 256.0)
    }
}

pub(crate) fn tensor(element: impl Into<ElementType>, dims: &[usize], values: &[f64]) -> Tensor {
    let element = element.into();
    let bytes = values.iter().flat_map(|&value| {
        let bits = match element.dtype {
            DType::F16 => nncc_core::f16::from_f64(value).to_bits().into(),
            DType::F32 => (value as f32).to_bits().into(),
            DType::F64 => value.to_bits(),
            _ => value as i64 as u64,
        };
        bits.to_le_bytes().into_iter().take(element.dtype.size())
    });
    Tensor::new(
        element.shaped(Shape::new(dims).unwrap()),
        Buffer::copy_of(&bytes.collect::<Vec<_>>()).unwrap().into(),
    )
    .unwrap()
}

pub(crate) fn integers(values: &[i64]) -> Tensor {
    Tensor::vector(values).unwrap()
}

/// Every index of a shape, in row-major order.
pub(crate) fn indices(dims: &[usize]) -> impl Iterator<Item = Vec<usize>> + use<> {
    let (dims, strides) = (dims.to_vec(), Shape::new(dims).unwrap().strides());
    (0..dims.iter().product()).map(move |n: usize| {
        dims.iter()
            .zip(&strides)
            .map(|(dim, &stride)| n / stride as usize % dim)
            .collect()
    })
}

/// The position of an index, whose last axes are broadcast against `dims`.
pub(crate) fn position(dims: &[usize], index: &[usize]) -> usize {
    dims.iter()
        .zip(&index[index.len() - dims.len()..])
        .fold(0, |at, (&dim, &n)| at * dim + n % dim)
}

/// The scale and zero point of a tensor or a type that has one of each.
pub(crate) fn quant(element: &ElementType) -> (f32, i32) {
    element.quant.as_ref().unwrap().uniform().unwrap()
}

/// LiteRT's multiplication by a real factor, which rounds twice.
pub(crate) fn fixed_point(x: i64, factor: f64) -> i64 {
    let exponent = factor.log2().floor() as i32 + 1;
    let mantissa = (factor * 2f64.powi(31 - exponent)).round() as i64;
    let high = ((x << exponent.max(0)) * mantissa + (1 << 30)) >> 31;
    (high as f64 / 2f64.powi((-exponent).max(0))).round() as i64
}

/// The stored value that is `steps` above the zero point, after a clamp of real values.
pub(crate) fn stored(steps: i64, element: &ElementType, clamp: nncc_core::op::Clamp) -> f64 {
    let (scale, zero_point) = quant(element);
    let range = element.dtype.quantised_range().unwrap();
    let steps = (steps as f64).clamp(
        (clamp.min / scale).round().into(),
        (clamp.max / scale).round().into(),
    );
    (steps + f64::from(zero_point)).clamp((*range.start()).into(), (*range.end()).into())
}
