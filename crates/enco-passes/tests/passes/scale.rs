//! Long programs, on which recursion would overflow the stack and quadratic time would not end.

use coco_ir::{Builder, InstrKind};
use enco_passes::{NoEvaluator, prepare, specialize, subnets};
use nncc_core::op::{BinaryKind, Clamp, Reshape, Unary};
use nncc_core::{DType, Op, Result, Tensor, TensorType};

use crate::shape;

#[test]
fn a_chain_of_100_000_instructions_in_a_branch() -> Result<()> {
    let mut builder = Builder::new("");
    let x = builder.input("x", DType::F32.into(), None)?;
    let one = builder.constant("", Tensor::scalar(1f32)?);
    let lengths = builder.constant("", Tensor::vector(&[2, 3])?);
    let yes = builder.constant(
        "",
        Tensor::scalar(1u8)?.with_type(TensorType::new(DType::Bool, shape(&[])))?,
    );
    let steps = [
        (Op::Reshape(Reshape::To), Some(lengths)),
        (Op::Transpose, None),
        (Op::Transpose, None),
        (Op::Binary(BinaryKind::Add.into()), Some(one)),
        (Op::Unary(Unary::Clamp(Clamp::RELU)), None),
    ];
    let mut branch = |length| {
        builder.begin_region()?;
        let mut last = builder.input("", DType::F32.into(), None)?;
        for (op, parameter) in steps.iter().cycle().take(length) {
            let inputs: Vec<_> = [last].into_iter().chain(*parameter).collect();
            last = builder.eval_one("node", op.clone(), &inputs, "", DType::F32.into())?;
        }
        builder.output("", last, None);
        Result::<_>::Ok(builder.end_region())
    };
    let kind = InstrKind::If {
        then: branch(100_000)?,
        otherwise: branch(0)?,
    };
    let y = builder.control("", kind, &[yes, x], &["y"])?[0];
    builder.output("y", y, None);

    let mut code = builder.finish().unwrap();
    prepare(&mut code, &NoEvaluator).unwrap();
    specialize(&mut code, &[shape(&[6])], &NoEvaluator).unwrap();
    assert_eq!(
        (code.module.all_instrs().len(), subnets(&code.module).len()),
        (20_000, 1)
    );
    Ok(())
}
