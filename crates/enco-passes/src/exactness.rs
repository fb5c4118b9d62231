//! Finds the floats whose last bit can change a result by far more than that.

use std::collections::HashMap;

use coco_ir::{BagId, Code, InstrId, ObjectId};
use nncc_core::Op;
use nncc_core::exact::is_coarse;
use nncc_core::op::{BinaryKind, ReduceKind, Unary};

use crate::edit::is_state;

/// How much a tensor's last bits matter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Sensitivity {
    /// Only smooth functions depend on it.
    #[default]
    None,
    /// It reaches what most networks end in: a divisor, a root, a ranking or a quantisation. There
    /// a last bit matters only if the model computes it exactly, so that it ties or is zero.
    IfExact,
    /// It reaches a comparison, a sign, a rounding or a cast.
    Always,
}

/// The sensitivity of every tensor.
pub(crate) struct Sensitivities(HashMap<BagId, Sensitivity>);

impl Sensitivities {
    /// Goes backwards from each use that is not smooth, as far as exact values can travel.
    pub(crate) fn of(code: &Code) -> Self {
        let module = &code.module;
        let mut found = Self(HashMap::new());
        for instr in module.all_instrs().into_iter().rev() {
            let outputs = module[instr].outputs().iter();
            let inherited = outputs
                .map(|&y| found.get(code, y))
                .max()
                .unwrap_or_default();
            let passed_on = if inherited == Sensitivity::None || blurs(code, instr) {
                Sensitivity::None
            } else {
                inherited
            };
            for (position, &x) in module[instr].inputs().iter().enumerate() {
                let sensitivity = passed_on.max(own(code, instr, position));
                if sensitivity > Sensitivity::None && module[x].dtype().is_float() {
                    let entry = found.0.entry(module[x].bag()).or_default();
                    *entry = sensitivity.max(*entry);
                }
            }
        }
        found
    }

    pub(crate) fn get(&self, code: &Code, object: ObjectId) -> Sensitivity {
        let module = &code.module;
        let bag = module[object].bag();
        // What leaves a nested region, or is kept as state, is not followed further.
        let is_result = module[bag].is_output()
            && module
                .outputs()
                .iter()
                .all(|port| module[port.object].bag() != bag);
        let least = if is_result || is_state(module, object) {
            Sensitivity::IfExact
        } else {
            Sensitivity::None
        };
        self.0.get(&bag).map_or(least, |&found| found.max(least))
    }
}

/// What an instruction itself makes of one of its inputs.
fn own(code: &Code, instr: InstrId, position: usize) -> Sensitivity {
    use BinaryKind::{Atan2, Div, FloorDiv, FloorMod, Pow, Rem};
    let instr = &code.module[instr];
    let Some(op) = instr.op() else {
        return if instr.kind().regions().next().is_some() {
            Sensitivity::IfExact
        } else {
            Sensitivity::None
        };
    };
    let gives_floats = instr
        .outputs()
        .iter()
        .all(|&y| code.module[y].dtype().is_float());
    match op {
        _ if op.is_parameter(position) => Sensitivity::Always,
        Op::Unary(Unary::Sign | Unary::Round | Unary::Floor | Unary::Ceil) | Op::Bitcast => {
            Sensitivity::Always
        }
        Op::Cast if !gives_floats => Sensitivity::Always,
        Op::Binary(binary) => match binary.kind {
            kind if kind.is_comparison() => Sensitivity::Always,
            FloorDiv | FloorMod | Rem => Sensitivity::Always,
            Div if position == 1 => Sensitivity::IfExact,
            Pow | Atan2 => Sensitivity::IfExact,
            _ => Sensitivity::None,
        },
        Op::Unary(Unary::Reciprocal | Unary::Sqrt | Unary::Rsqrt | Unary::Log) => {
            Sensitivity::IfExact
        }
        Op::Reduce(reduce) if matches!(reduce.kind, ReduceKind::ArgMax | ReduceKind::ArgMin) => {
            Sensitivity::IfExact
        }
        Op::TopK(_)
        | Op::Suppress(_)
        | Op::Requantize(_)
        | Op::DynamicQuantize(_)
        | Op::Custom(_) => Sensitivity::IfExact,
        _ => Sensitivity::None,
    }
}

/// Whether the results are rounded whatever the inputs, in a way that each engine is free to
/// choose.
fn blurs(code: &Code, instr: InstrId) -> bool {
    let instr = &code.module[instr];
    match instr.op() {
        Some(Op::Conv(_) | Op::ConvTranspose(_) | Op::MatMul(_)) => {
            let weights = code.value(instr.inputs()[1]);
            weights.is_some_and(|weights| {
                weights
                    .values()
                    .is_ok_and(|all| !is_coarse(all.iter().copied()))
            })
        }
        Some(Op::Softmax(_) | Op::Normalize(_) | Op::Shape) => true,
        _ => false,
    }
}
