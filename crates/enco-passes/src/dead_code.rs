//! Dead code elimination.

use coco_ir::{Code, RegionId};

use crate::access::updates_state;
use crate::{Pass, Result};

/// Removes instructions that lead to no output and update no state, and then the weights that
/// nothing reads.
pub struct DeadCodeElimination;

impl Pass for DeadCodeElimination {
    fn name(&self) -> &str {
        "dead code elimination"
    }

    fn run(&self, code: &mut Code) -> Result<()> {
        sweep(code, code.module.main());
        for bag in code.data.iter().map(|(bag, _)| bag).collect::<Vec<_>>() {
            code.release(bag);
        }
        Ok(())
    }
}

/// Goes backwards, so that an instruction's readers are gone before it is judged.
fn sweep(code: &mut Code, region: RegionId) {
    for instr in code
        .module
        .region_instrs(region)
        .collect::<Vec<_>>()
        .into_iter()
        .rev()
    {
        let module = &code.module;
        if module[instr]
            .outputs()
            .iter()
            .any(|&output| module.bag_of(output).is_used())
            || updates_state(module, instr)
        {
            module[instr]
                .kind()
                .regions()
                .for_each(|nested| sweep(code, nested));
        } else {
            code.module.remove_instr(instr);
        }
    }
}
