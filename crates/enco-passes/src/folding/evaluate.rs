//! The values of one instruction.

use std::collections::BTreeMap;

use coco_ir::{Code, Instr, InstrId, InstrKind, LayoutId, Nhwc};
use nncc_core::{Error, Op, Operand, Result, Tensor, TensorType};

use crate::edit::is_state;

/// A result of more bytes than this is folded only if it is within [`FOLD_GROWTH`].
pub const FOLD_LIMIT: usize = 1 << 20;
/// How many times the size of its inputs a large folded result may have. Any cast stays within it.
pub const FOLD_GROWTH: usize = 8;

/// The arithmetic that constant folding lacks.
pub trait Evaluator {
    /// Applies `op` to `inputs`, giving one tensor of each type in `outputs`, or `None` to leave it
    /// to the run time.
    fn evaluate(
        &self,
        op: &Op,
        inputs: &[Tensor],
        outputs: &[TensorType],
    ) -> Result<Option<Vec<Tensor>>, String>;
}

/// Evaluates nothing, so that only shapes and reshapes fold.
pub struct NoEvaluator;

impl Evaluator for NoEvaluator {
    fn evaluate(
        &self,
        _: &Op,
        _: &[Tensor],
        _: &[TensorType],
    ) -> Result<Option<Vec<Tensor>>, String> {
        Ok(None)
    }
}

/// The stored values of the outputs of `instr`, if they can be known now and are worth keeping.
pub(super) fn evaluate(
    code: &Code,
    instr: InstrId,
    evaluator: &dyn Evaluator,
) -> Result<Option<Vec<Tensor>>> {
    let module = &code.module;
    let instr = &code.module[instr];
    if instr.op() == Some(&Op::Shape) {
        let shape = instr
            .inputs()
            .first()
            .and_then(|&input| module[input].shape());
        return Ok(shape
            .and_then(|shape| Tensor::of_lengths(shape, module[instr.outputs()[0]].dtype()))
            .transpose()?
            .map(|value| vec![value]));
    }
    let Some((op, inputs, outputs)) = constant_call(code, instr) else {
        return Ok(None);
    };
    let operands: Vec<_> = inputs.iter().map(Operand::from).collect();
    if op
        .view(&operands)?
        .is_some_and(|view| view.is_whole(inputs[0].shape().count()))
    {
        return Ok((inputs[0].dtype() == outputs[0].dtype).then(|| vec![inputs[0].clone()]));
    }

    let bags = instr.inputs().iter().map(|&input| module[input].bag());
    let distinct: BTreeMap<_, _> = bags
        .zip(inputs.iter().map(|input| input.bytes().len()))
        .collect();
    let allowed = FOLD_LIMIT.max(distinct.values().sum::<usize>().saturating_mul(FOLD_GROWTH));
    if outputs
        .iter()
        .map(TensorType::bytes)
        .fold(0, usize::saturating_add)
        > allowed
    {
        return Ok(None);
    }
    match evaluator
        .evaluate(&op, &inputs, &outputs)
        .map_err(Error::Invalid)?
    {
        Some(values) if !values.iter().map(Tensor::ty).eq(&outputs) => Err(Error::Invalid(
            "the evaluator gave other types than it was asked for".into(),
        )),
        values => Ok(values),
    }
}

/// What to ask the evaluator, if all inputs of `instr` are constant.
fn constant_call(code: &Code, instr: &Instr) -> Option<(Op, Vec<Tensor>, Vec<TensorType>)> {
    let module = &code.module;
    let outputs = || {
        instr
            .outputs()
            .iter()
            .map(|&output| module[output].ty().cloned())
            .collect::<Option<Vec<_>>>()
    };
    match (instr.kind(), instr.inputs()) {
        (InstrKind::Eval(Op::Custom(_)), _) => None,
        (InstrKind::Eval(Op::Conv(_)), &[_, filter, ..])
            if module[filter]
                .layout()
                .is_some_and(|layout| layout.id() != LayoutId::of::<Nhwc>()) =>
        {
            None
        }
        (InstrKind::Eval(op), inputs) => {
            let values = inputs
                .iter()
                .map(|&input| code.value(input))
                .collect::<Option<Vec<_>>>()?;
            Some((
                op.clone(),
                values.into_iter().map(|value| value.into_owned()).collect(),
                outputs()?,
            ))
        }
        (InstrKind::Copy, &[source]) if !is_state(module, source) => {
            // A copy moves stored values, so the evaluator is shown no quantisation.
            let plain = |ty: &TensorType| TensorType::new(ty.dtype, ty.shape.clone());
            let whole = code.data.get(module[source].bag())?;
            let input = whole.with_type(plain(whole.ty())).ok()?;
            Some((
                Op::View(module[source].view()?),
                vec![input],
                outputs()?.iter().map(plain).collect(),
            ))
        }
        _ => None,
    }
}
