//! A model's lowered graphs, for Graphviz.

use coco_ir::BlockKind;
use enco_lower::Subnet;
use neurun_core::PlanState;

use crate::{Model, Result, Shape};

impl Model {
    /// A graph in the DOT language for each subnet, with its operations' backends and layouts, its
    /// permutations and a box around each run on a device.
    pub fn dot(&self, shapes: &[Shape]) -> Result<String> {
        let compiler = &self.0.compiler;
        let mut code = self.code().clone();
        compiler.specialization(shapes).run(&mut code)?;
        let module = &code.module;
        let mut text = String::new();
        let blocks = module
            .regions(module.main())
            .into_iter()
            .flat_map(|region| module.blocks(region));
        for block in blocks.filter(|&block| module[block].kind() != BlockKind::Host) {
            let mut plan = compiler.backends().plan(Subnet::new(&code, block)?.graph);
            loop {
                match plan.state() {
                    PlanState::Lowered(lowered) => break text += &lowered.dot(),
                    PlanState::NotCompiled(error) => return Err(error.clone().into()),
                    _ => plan.advance(),
                };
            }
        }
        Ok(text)
    }
}
