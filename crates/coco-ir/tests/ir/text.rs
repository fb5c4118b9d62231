//! Printing and parsing.

use coco_ir::{Builder, Code, Generic, InstrKind, Nchw, ObjectId};
use nncc_core::op::{BinaryKind, Custom, Unary};
use nncc_core::{Blob, DType, Dim, ElementType, Op, Quant, Shape, Tensor, TensorType};
use proptest::prelude::*;
use proptest::sample::{Index, select};

const EVERYTHING: &str = r#"module "a \"model\"\n"
metadata version = "1"
input %x: float32[2, 3]
input %"0": int8(0.5, -3) as image dims [batch=1, ?, "a b", 1]
input %free: float32[4] dims any
const %w: int8(axis 0, [0.5, 0.25], [0, 1])[2, 1, 1, 1] layout generic(0, 3, 1, 2) = [7, -7]
const %odd: float32[5] = [-0.0, inf, 0x7fc00001, 1e-45, 0.1]
const %0: int64[] = 3
const %1: bool[] = 1
const %six: float32[6] = 6.0
state %s: float32[3, 2]
state %s#1: float16[2] = 0.5
subnet {
  %y: int8(1.0, 0) = Conv() %"0", %w @conv @"relu:0"
  view %2: float32[3, 2] = %x offset 2 strides [-1, 3]
  %s = copy %2
}
host {
  %last: float32[2, 3], %all: float32[3, 2, 3] = loop 1 %0, %1, %x @repeat {
    input %i: int64[]
    input %go: bool[]
    input %v: float32[2, 3]
    if %go {
      view %flat: float32[6] = %s
      %flat = copy %six
    } else {
    }
    output %go
    output %v
    output %v
  }
}
output %y dims [batch, 2]
output %all as stacked
"#;

#[test]
fn every_statement_prints_as_it_was_written() {
    assert_eq!(EVERYTHING.parse::<Code>().unwrap().to_string(), EVERYTHING);
}

#[test]
fn detached_values_are_put_back_in_order() {
    let (text, values) = EVERYTHING.parse::<Code>().unwrap().detach();
    assert!(text.contains("const %odd: float32[5] = detached\n"));
    assert_eq!(
        Code::attach(&text, &values).unwrap().to_string(),
        EVERYTHING
    );
    let refusals = [&values[..2], &values[1..]]
        .map(|values| Code::attach(&text, values).unwrap_err().to_string());
    insta::assert_snapshot!(refusals.join("\n"), @r"
    line 8: the value has been detached, and is not given
    line 6: int8[2, 1, 1, 1] takes 2 bytes, but 20 are given
    ");
}

#[test]
fn the_brief_form_counts_long_lists() {
    let quant = Quant::per_axis(0, &[0.5; 20], &[0; 20]).ok();
    let ty = TensorType {
        dtype: DType::U8,
        quant,
        shape: Shape::new([20]).unwrap(),
    };
    let mut code = Code::default();
    code.add_constant(
        "long",
        Tensor::new(ty, Blob::copy_of(&Vec::from_iter(0..20)).unwrap()).unwrap(),
    );
    code.add_constant("short", Tensor::vector(&[1, 2]).unwrap());
    insta::assert_snapshot!(code.brief(), @r"
    const %long: uint8(axis 0, <20 scales>)[20] = <20 values>
    const %short: int32[2] = [1, 2]
    ");
}

#[test]
fn syntax_errors_give_the_line() {
    let errors = [
        "%y = Unary(Tanh) %z",
        "%x: float32[2] = Unary(Tanh) %x",
        "%y = Unary(Tanh %x",
        "const %c: int8[2] = [1, 2, 3]",
        "const %c: int8[] = 300",
        "const %c: float32[1, 1, 1, 1] layout tiled(4) = 0",
        "output %x as \"open",
        "const %c: bool[] = 2",
        "subnet {",
        &"if %x {\n".repeat(100),
    ]
    .map(|line| {
        format!("input %x: float32[2]\n{line}")
            .parse::<Code>()
            .unwrap_err()
            .to_string()
    });
    insta::assert_snapshot!(errors.join("\n"), @r#"
    line 2: %z is not defined
    line 2: %x is defined twice
    line 2: expected `)`, found nothing
    line 2: int8[2] takes 2 values, found 3
    line 2: expected a number in range, found "300"
    line 2: the layout "tiled(4)" is unknown
    line 2: expected `"`, found nothing
    line 2: a boolean is neither 0 nor 1
    line 2: expected `}`, found nothing
    line 34: control flow is nested over the limit of 32 levels
    "#);
}

fn name() -> impl Strategy<Value = String> {
    prop_oneof![
        select(&["", "x", "x", "0", "x#1", "any", "a//b", "(\"\\"][..]).prop_map(String::from),
        ".{0,4}",
        "\\PC?\n?"
    ]
}

fn tensor() -> impl Strategy<Value = Tensor> {
    // Bytes of all ones make NaNs and infinities common.
    let bytes = prop::collection::vec(prop_oneof![any::<u8>(), Just(0xff), Just(0)], 8 * 9);
    (
        select(&DType::ALL[..]),
        prop::collection::vec(0..4usize, 0..3),
        bytes,
        prop::num::f32::NORMAL,
    )
        .prop_map(|(dtype, dims, mut bytes, scale)| {
            bytes
                .iter_mut()
                .filter(|_| dtype == DType::Bool)
                .for_each(|byte| *byte &= 1);
            let quant = match dims[..] {
                [length @ (2 | 3)] => {
                    Quant::per_axis(0, &vec![scale.abs(); length], &vec![1; length]).ok()
                }
                [_, _] => Quant::per_tensor(scale, 3).ok(),
                _ => None,
            };
            let ty = TensorType {
                dtype,
                quant: quant.filter(|_| dtype.is_integer()),
                shape: Shape::new(dims).unwrap(),
            };
            Tensor::new(ty.clone(), Blob::copy_of(&bytes[..ty.bytes()]).unwrap()).unwrap()
        })
}

/// Builds a model from a list of steps, leaving out those whose operands do not suit them.
fn build(steps: &[(u8, String, Tensor, [Index; 2])]) -> Code {
    let mut builder = Builder::new(&steps[0].1);
    let condition = builder
        .input("condition", DType::Bool.into(), Some(Vec::new()))
        .unwrap();
    let mut objects = vec![condition];
    for (step, name, value, picks) in steps {
        let [a, b] = picks.map(|pick| *pick.get(&objects));
        let element: ElementType = builder.object(a).element();
        let open = Some(vec![Dim::Open {
            name: name.clone(),
            default: value.shape().first().copied(),
        }]);
        let made = match step {
            0 => builder.input(name, value.ty().element(), open),
            1 | 2 => Ok(builder.constant(name, value.clone())),
            3 => builder.eval_one(
                name,
                Op::Binary(BinaryKind::Add.into()),
                &[a, b],
                name,
                element,
            ),
            4 => builder.eval_one("", Op::Unary(Unary::Tanh), &[a], name, element),
            5 => builder.relabel(a, name, element.dtype.into()),
            6 => builder
                .state(name, value.ty().clone(), Some(value.clone()))
                .inspect(|&state| {
                    builder.assign(name, state, a).ok();
                }),
            7 => {
                let custom = Custom {
                    name: name.clone(),
                    outputs: vec![(DType::F32, vec![])],
                    ..Custom::default()
                };
                builder.eval_one(name, Op::Custom(custom), &[], name, DType::F32.into())
            }
            8 => {
                let filter = builder
                    .input(name, DType::F32.into(), Some(vec![Dim::Fixed(2); 4]))
                    .unwrap();
                let filter = builder.filter(filter, Nchw);
                Ok(builder.filter(filter, Generic::DEPTHWISE))
            }
            _ => {
                let [then, otherwise] = [(); 2].map(|()| {
                    builder.begin_region().unwrap();
                    let input = builder.input(name, element.clone(), None).unwrap();
                    let copy = builder.copy(name, input, name).unwrap();
                    builder.output("", copy, None);
                    builder.end_region()
                });
                builder
                    .control(
                        name,
                        InstrKind::If { then, otherwise },
                        &[condition, a],
                        &[name],
                    )
                    .map(|made| made[0])
            }
        };
        objects.extend(made);
        builder.metadata(name, name);
        builder.output(name, b, None);
    }
    builder.finish().unwrap()
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn parsing_undoes_printing(steps in prop::collection::vec((0..10u8, name(), tensor(), any::<[Index; 2]>()), 1..20)) {
        let code = build(&steps);
        let parsed: Code = code.to_string().parse()?;
        prop_assert_eq!(parsed.to_string(), code.to_string());
        let facts = |code: &Code| {
            let module = &code.module;
            let object = |id: ObjectId| (module[id].name().to_owned(), module[id].element(), module[id].shape().cloned());
            let ports = module.inputs().iter().chain(module.outputs());
            let instrs = module.all_instrs().into_iter().map(|instr| &module[instr]);
            (
                (module.name.clone(), module.metadata.clone()),
                Vec::from_iter(code.data.iter().map(|(_, value)| value.clone())),
                Vec::from_iter(ports.map(|port| (port.name.clone(), port.dims.clone(), object(port.object)))),
                Vec::from_iter(instrs.map(|instr| {
                    let operands = instr.inputs().iter().chain(instr.outputs()).map(|&id| object(id));
                    (instr.op().cloned(), instr.names().to_vec(), Vec::from_iter(operands))
                })),
            )
        };
        prop_assert_eq!(facts(&parsed), facts(&code));
    }
}

#[test]
fn text_with_a_character_missing_is_refused_or_round_trips() {
    for (index, _) in EVERYTHING.char_indices() {
        let damaged = [&EVERYTHING[..index], &EVERYTHING[index + 1..]].concat();
        if let Ok(printed) = damaged.parse::<Code>().map(|code| code.to_string()) {
            assert_eq!(printed.parse::<Code>().unwrap().to_string(), printed);
        }
    }
}
