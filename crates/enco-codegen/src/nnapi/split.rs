//! Decides what goes to NNAPI, and tells why the rest does not.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use coco_ir::{
    BagKind, BlockId, BlockKind, Code, InstrId, InstrKind, Module, ObjectId, Place, RegionId,
};
use enco_lower::{Backends, Result, Subnet, settle_layouts};
use enco_passes::{Pass, can_plan};
use neurun_core::{Cause, Program};
use neurun_cpu::Cpu;

use super::express::{Rules, express};
use super::multipliers::take_products_in_f32;
use super::{FeatureLevel, call};

/// Code in subnets that NNAPI can express, and host blocks of the rest.
pub struct Split {
    code: Code,
    rules: Rules,
    cpu: Arc<Cpu>,
    reasons: HashMap<InstrId, String>,
}

/// One block of a [`Split`]. Those of a branch or a loop follow the block that holds it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block {
    /// The number of its struct in the C++, unless it is a host block.
    pub subnet: Option<usize>,
    /// How many branches and loops it is inside.
    pub depth: usize,
    /// Its instructions by operator and name, each with the reason why it is on the host, if it is.
    pub instructions: Vec<(String, Option<String>)>,
}

impl Split {
    /// Splits code that has been through [`enco_passes::specialize`]. `cpu` plans the host blocks.
    pub fn new(mut code: Code, level: FeatureLevel, cpu: Arc<Cpu>) -> Result<Self> {
        settle_layouts(&mut code, &Backends::new(vec![cpu.clone()]))?;
        let instrs = code.module.all_instrs();
        let rules = Rules {
            level,
            exact_floats: instrs.iter().any(|&instr| decides(&code.module, instr)),
        };
        let mut alone = code.clone();
        let refusal = |instr| Some((instr, try_out(&mut alone, instr, rules).err()?.to_string()));
        let reasons: HashMap<_, _> = instrs.into_iter().filter_map(refusal).collect();
        enco_passes::Split(|_: &Code, instr| !reasons.contains_key(&instr)).run(&mut code)?;
        Ok(Self {
            code,
            rules,
            cpu,
            reasons,
        })
    }

    /// The blocks, in order.
    pub fn blocks(&self) -> Vec<Block> {
        let module = &self.code.module;
        let mut numbers = 0..;
        let describe = |(block, depth): (BlockId, usize)| {
            let instrs = module.instrs(block);
            let instructions =
                instrs.map(|instr| (module.describe(instr), self.reasons.get(&instr).cloned()));
            let subnet = if module[block].kind() == BlockKind::Subnet {
                numbers.next()
            } else {
                None
            };
            Block {
                subnet,
                depth,
                instructions: instructions.collect(),
            }
        };
        nested_blocks(module, module.main(), 0)
            .into_iter()
            .map(describe)
            .collect()
    }

    /// Code for the CPU alone that gives stock Android's integers, unless the original is sure to.
    pub fn with_android_multipliers(&self) -> Result<Option<Code>> {
        let mut code = self.code.clone();
        let mut is_changed = false;
        for instr in code
            .module
            .all_instrs()
            .into_iter()
            .filter(|instr| !self.reasons.contains_key(instr))
        {
            is_changed |= take_products_in_f32(&mut code.module, instr)?;
        }
        enco_passes::Split(can_plan).run(&mut code)?;
        Ok(is_changed.then_some(code))
    }

    /// The program for [`sources`](super::sources), in which each subnet is one step.
    pub fn plan(self) -> Result<Program> {
        let Self {
            mut code,
            rules,
            cpu,
            ..
        } = self;
        let mut models = Vec::new();
        for (block, _) in nested_blocks(&code.module, code.module.main(), 0) {
            if code.module[block].kind() == BlockKind::Host {
                set_control_flow_apart(&mut code, block);
                continue;
            }
            let subnet = Subnet::new(&code, block)?;
            let failure =
                |cause: Cause| neurun_core::Error::Malformed(format!("a subnet: {cause}"));
            models.push(express(&subnet.graph, rules).map_err(failure)?);
            call::outline(&mut code, block, &subnet, models.len() - 1);
        }
        call::lower(code, models, cpu)
    }
}

/// Whether `instr` makes integers or booleans from floats, by rounding, ranking or comparing them.
fn decides(module: &Module, instr: InstrId) -> bool {
    let instr = &module[instr];
    let is_float = |&object: &ObjectId| module[object].dtype().is_float();
    instr.op().is_some()
        && instr.inputs().first().is_some_and(is_float)
        && !instr.outputs().iter().all(is_float)
}

/// Moves `instr` into a block of its own, and writes that.
fn try_out(code: &mut Code, instr: InstrId, rules: Rules) -> Result<(), Cause> {
    let module = &code.module;
    if matches!(
        module[instr].kind(),
        InstrKind::If { .. } | InstrKind::Loop { .. }
    ) {
        return Err("control flow is the host's".into());
    }
    if !can_plan(code, instr) {
        return Err("its shapes depend on values".into());
    }
    if module[instr]
        .outputs()
        .iter()
        .any(|&y| module.bag_of(y).kind() == BagKind::State)
    {
        return Err("state is the host's".into());
    }
    let old = module[instr]
        .block()
        .expect("it is one of the module's instructions");
    let block = code.module.add_block(Place::Before(old), BlockKind::Subnet);
    code.module.move_instr(instr, Place::End(block));
    express(&Subnet::new(code, block)?.graph, rules).map(drop)
}

fn nested_blocks(module: &Module, region: RegionId, depth: usize) -> Vec<(BlockId, usize)> {
    let with_inner = |block| {
        let regions = module
            .instrs(block)
            .flat_map(|instr| module[instr].kind().regions());
        [(block, depth)]
            .into_iter()
            .chain(regions.flat_map(|inner| nested_blocks(module, inner, depth + 1)))
    };
    module.blocks(region).flat_map(with_inner).collect()
}

/// Lowering takes a host block for control flow, and plans any other block for the CPU.
fn set_control_flow_apart(code: &mut Code, block: BlockId) {
    let instrs: Vec<_> = code
        .module
        .instrs(block)
        .map(|instr| (instr, can_plan(code, instr)))
        .collect();
    for run in instrs.chunk_by(|a, b| a.1 == b.1) {
        let kind = if run[0].1 {
            BlockKind::Unsplit
        } else {
            BlockKind::Host
        };
        let part = code.module.add_block(Place::Before(block), kind);
        run.iter()
            .for_each(|&(instr, _)| code.module.move_instr(instr, Place::End(part)));
    }
    code.module.remove_block(block);
}

impl fmt::Display for Split {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let blocks = self.blocks();
        let on_host = self.reasons.len();
        for Block {
            subnet,
            depth,
            instructions,
        } in &blocks
        {
            let indent = "    ".repeat(*depth);
            match subnet {
                Some(number) => writeln!(f, "{indent}subnet {number}")?,
                None => writeln!(f, "{indent}host")?,
            }
            for (instruction, reason) in instructions {
                let reason = reason
                    .as_ref()
                    .map(|reason| format!(": {reason}"))
                    .unwrap_or_default();
                writeln!(f, "{indent}  {instruction}{reason}")?;
            }
        }
        let subnets = blocks.iter().filter(|block| block.subnet.is_some()).count();
        let given = blocks
            .iter()
            .map(|block| block.instructions.len())
            .sum::<usize>()
            - on_host;
        let level = self.rules.level;
        writeln!(
            f,
            "NNAPI {level}: {given} instruction(s) in {subnets} subnet(s), {on_host} on the host"
        )
    }
}
