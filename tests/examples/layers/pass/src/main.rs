//! Adds a pass and a kernel layout to the compiler, with no runtime and no importer.

use std::error::Error;
use std::fmt;

use coco_ir::{Builder, Code, Instr, InstrKind, KernelIndex, KernelLayout, Nchw, Place};
use enco_passes::{NoEvaluator, Pass, Pipeline};
use nncc_core::op::{Clamp, Conv, Unary};
use nncc_core::{DType, Dim, Op, Tensor};

/// NCHW with the taps in reverse, as a signal processing library keeps a true convolution.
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

/// Trades accuracy for speed: every `Tanh` becomes a clamp to the same range.
struct HardTanh;

impl Pass for HardTanh {
    fn name(&self) -> &str {
        "hard tanh"
    }

    fn run(&self, code: &mut Code) -> enco_passes::Result<()> {
        let module = &mut code.module;
        for old in module.all_instrs() {
            if let Some(Op::Unary(Unary::Tanh)) = module[old].op() {
                let clamp = InstrKind::Eval(Op::Unary(Unary::Clamp(Clamp {
                    min: -1.0,
                    max: 1.0,
                })));
                let new = Instr::new(clamp, module[old].inputs(), module[old].outputs());
                module.add_instr(Place::Before(old), new.named(module[old].names().to_vec()));
                module.remove_instr(old);
            }
        }
        Ok(())
    }
}

fn network() -> Result<Code, Box<dyn Error>> {
    let mut builder = Builder::new("smoothing");
    let x = builder.input(
        "x",
        DType::F32.into(),
        Some([1, 4, 4, 1].map(Dim::Fixed).into()),
    )?;
    let taps = builder.constant(
        "taps",
        Tensor::from_slice([1, 1, 2, 2], &[1f32, 2.0, 3.0, 4.0])?,
    );
    let taps = builder.filter(taps, Flipped);
    let sum = builder.eval_one(
        "conv",
        Op::Conv(Conv::default()),
        &[x, taps],
        "sum",
        DType::F32.into(),
    )?;
    let y = builder.eval_one(
        "squash",
        Op::Unary(Unary::Tanh),
        &[sum],
        "y",
        DType::F32.into(),
    )?;
    builder.output("y", y, None);
    Ok(builder.finish()?)
}

/// The built-in passes then reorder the filter, and fuse the new clamp into the convolution.
fn optimise(mut code: Code) -> enco_passes::Result<Code> {
    Pipeline::default().then(HardTanh).run(&mut code)?;
    Pipeline::prepare(&NoEvaluator).run(&mut code)?;
    Ok(code)
}

fn main() -> Result<(), Box<dyn Error>> {
    let code = network()?;
    println!("{code}\nbecomes\n\n{}", optimise(code.clone())?);
    Ok(())
}

#[test]
fn the_filter_is_turned_round_and_the_clamp_fused() {
    let text = optimise(network().unwrap()).unwrap().to_string();
    assert!(
        text.contains("const %taps: float32[1, 2, 2, 1] = [4.0, 3.0, 2.0, 1.0]"),
        "{text}"
    );
    assert!(
        text.contains("Conv(clamp: (min: -1.0, max: 1.0)) %x, %taps @conv @squash"),
        "{text}"
    );
}
