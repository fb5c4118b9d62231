//! Another crate adds a pass and a kernel layout, with nothing but the public interfaces.

use std::fmt;
use std::sync::Arc;

use coco_ir::text::parse_with;
use coco_ir::{Code, Instr, InstrKind, KernelIndex, KernelLayout, Nchw, Place};
use enco_passes::{NoEvaluator, Pass, Pipeline, Result};

/// NCHW with the taps in reverse, as a true convolution has them.
#[derive(Debug)]
struct Flipped;

impl KernelLayout for Flipped {
    fn axes(&self) -> KernelIndex {
        Nchw.axes()
    }

    fn position(&self, lengths: KernelIndex, index: KernelIndex) -> usize {
        let row = lengths.row - 1 - index.row;
        let column = lengths.column - 1 - index.column;
        Nchw.position(
            lengths,
            KernelIndex {
                row,
                column,
                ..index
            },
        )
    }
}

impl fmt::Display for Flipped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("flipped")
    }
}

/// Replaces every `Tanh` by a clamp to the same range.
struct HardTanh;

impl Pass for HardTanh {
    fn name(&self) -> &str {
        "hard tanh"
    }

    fn run(&self, code: &mut Code) -> Result<()> {
        let module = &mut code.module;
        for old in module.all_instrs() {
            if module[old].kind().name() == "Tanh" {
                let clamp = InstrKind::Eval("Unary(Clamp(min: -1.0, max: 1.0))".parse().unwrap());
                let new = Instr::new(clamp, module[old].inputs(), module[old].outputs());
                module.add_instr(Place::Before(old), new.named(module[old].names().to_vec()));
                module.remove_instr(old);
            }
        }
        Ok(())
    }
}

fn model(filter: &str) -> Code {
    let text = format!(
        "input %x: float32[1, 4, 4, 2]
         {filter}
         %sum = Conv() %x, %w @conv
         %y = Unary(Tanh) %sum @squash
         output %y"
    );
    parse_with(&text, &|name| {
        (name == "flipped").then(|| Arc::new(Flipped) as _)
    })
    .unwrap()
}

#[test]
fn a_pass_and_a_layout_of_our_own() {
    let mut code = model("const %w: float32[1, 2, 2, 2] layout flipped = [1, 2, 3, 4, 5, 6, 7, 8]");
    let mut seen = Vec::new();
    let pipeline = Pipeline::prepare(&NoEvaluator).then(HardTanh);
    pipeline
        .run_observed(&mut code, |name, _| seen.push(name.to_owned()))
        .unwrap();
    insta::assert_snapshot!(format!("// {}\n{code}", seen.join(", ")), @r"
    // dead code elimination, transposed weights, early folding, dead code elimination, copy elimination, scalar normalization, subexpression elimination, algebraic simplification, activation folding, movement quantization, layer quantization, sum quantization, real layer quantization, constant folding, kernel layout conversion, gate recognition, normalization recognition, scale folding, padding folding, activation folding, dead channel elimination, dequantization cloning, dead code elimination, hard tanh
    input %x: float32[1, 4, 4, 2]
    const %w: float32[1, 2, 2, 2] = [4.0, 8.0, 3.0, 7.0, 2.0, 6.0, 1.0, 5.0]
    %sum: float32[1, 3, 3, 1] = Conv() %x, %w @conv
    %y: float32[1, 3, 3, 1] = Unary(Clamp(min: -1.0, max: 1.0)) %sum @squash
    output %y
    ");
}

#[test]
fn a_layout_of_our_own_needs_a_constant() {
    let error = Pipeline::prepare(&NoEvaluator)
        .run(&mut model("input %w: float32[1, 2, 2, 2] layout flipped"));
    insta::assert_snapshot!(error.unwrap_err(), @r#"Conv "conv": a filter in the layout flipped must be a constant"#);
}

#[test]
#[cfg(debug_assertions)]
fn a_pass_that_breaks_the_code_is_named() {
    struct Careless;

    impl Pass for Careless {
        fn name(&self) -> &str {
            "careless"
        }

        fn run(&self, code: &mut Code) -> Result<()> {
            code.module.remove_instr(code.module.all_instrs()[0]);
            Ok(())
        }
    }

    let error = Pipeline::default()
        .then(Careless)
        .run(&mut model("const %w: float32[1, 1, 1, 2] = 1"));
    insta::assert_snapshot!(error.unwrap_err(), @r#"
    the pass "careless" left invalid code:
    Tanh "squash": "sum" is read before it is written
    "#);
}
