//! Scalar normalisation.

use coco_ir::{Code, Object};
use nncc_core::{Op, Shape};

use crate::ranks::Ranks;
use crate::{Pass, Result};

/// Takes the axes from a constant of one element, where it is broadcast against a tensor that has at
/// least as many. Patterns then find it although the other's lengths are open.
pub struct ScalarNormalization;

impl Pass for ScalarNormalization {
    fn name(&self) -> &str {
        "scalar normalization"
    }

    fn run(&self, code: &mut Code) -> Result<()> {
        let ranks = Ranks::of(code);
        for instr in code.module.all_instrs() {
            let (Some(Op::Binary(_)), &[a, b]) =
                (code.module[instr].op(), code.module[instr].inputs())
            else {
                continue;
            };
            for (position, x, other) in [(0, a, b), (1, b, a)] {
                let module = &code.module;
                let rank = ranks
                    .get(module, other)
                    .filter(|_| module[other].shape().is_none());
                let has_spare_axes = |shape: &Shape| {
                    shape.count() == 1 && (1..=rank.unwrap_or(0)).contains(&shape.rank())
                };
                if code
                    .value(x)
                    .is_some_and(|value| has_spare_axes(value.shape()))
                {
                    let scalar = Object::new(
                        module[x].name(),
                        module[x].element(),
                        Some(Shape::default()),
                    );
                    let bag = module[x].bag();
                    let scalar = code.module.add_object(bag, scalar);
                    code.module.set_input(instr, position, scalar);
                }
            }
        }
        Ok(())
    }
}
