//! Regions as the stages of a program: a plan for each subnet, and host steps for control flow.

use std::collections::HashMap;

use coco_ir::{
    BagId, BagKind, BlockId, BlockKind, Code, InstrId, InstrKind, ObjectId, Port, RegionId,
};
use neurun_core::{Program, ProgramBuilder, ValueId};
use nncc_core::{Buffer, Tensor, TensorType};

use crate::subnet::type_of;
use crate::{Backends, Error, Result, Subnet};

/// The most that a program's inputs, outputs, arena and state may take together. Where memory is
/// overcommitted an allocation does not fail, and the process is killed later instead.
pub const MAX_RUN_BYTES: u64 = 16 << 30;

/// Plans code that [`enco_passes::specialize`] has left with every shape known.
pub fn lower(code: &Code, backends: &Backends) -> Result<Program> {
    let module = &code.module;
    let mut builder = ProgramBuilder::new();
    let mut lowering = Lowering {
        code,
        backends,
        values: HashMap::new(),
        unsupported: Vec::new(),
    };
    for object in module.inputs().iter().map(|port| &module[port.object]) {
        lowering
            .values
            .insert(object.bag(), builder.input(type_of(object)?));
    }
    for (bag, initial) in initial_state(code)? {
        lowering.values.insert(bag, builder.state(initial));
    }
    lowering.blocks(&mut builder, module.main())?;
    if !lowering.unsupported.is_empty() {
        return Err(neurun_core::Error::Unsupported(lowering.unsupported).into());
    }
    let output = |port: &Port| {
        Ok((
            lowering.value(&mut builder, port.object),
            type_of(&module[port.object])?,
        ))
    };
    let outputs = module.outputs().iter().map(output).collect::<Result<_>>()?;
    finish(builder, outputs)
}

/// The first value of each piece of state. Even what a program does not use has its place in it, so
/// that all programs of a model agree.
pub(crate) fn initial_state(code: &Code) -> Result<Vec<(BagId, Tensor)>> {
    let module = &code.module;
    let initial = |bag: BagId| {
        let ty = type_of(module.home(bag))?;
        let value = match code.data.get(bag) {
            Some(value) => value.clone(),
            None => Tensor::new(ty.clone(), Buffer::zeroed(ty.bytes())?.into())?,
        };
        Ok((bag, value))
    };
    module
        .bags()
        .filter(|&bag| module[bag].kind() == BagKind::State)
        .map(initial)
        .collect()
}

/// Ends a program, unless it is over the limit of memory.
pub(crate) fn finish(
    builder: ProgramBuilder,
    outputs: Vec<(ValueId, TensorType)>,
) -> Result<Program> {
    let program = builder.finish(outputs)?;
    let ports = program
        .inputs()
        .iter()
        .chain(program.outputs())
        .map(|ty| ty.bytes());
    match ports
        .chain([program.arena_bytes(), program.state_bytes()])
        .map(|bytes| bytes as u64)
        .sum()
    {
        ..=MAX_RUN_BYTES => Ok(program),
        bytes => Err(Error::Memory(bytes)),
    }
}

struct Lowering<'a> {
    code: &'a Code,
    backends: &'a Backends,
    values: HashMap<BagId, ValueId>,
    /// Collected over all subnets, so that one message lists them.
    unsupported: Vec<neurun_core::Unsupported>,
}

impl Lowering<'_> {
    fn blocks(&mut self, builder: &mut ProgramBuilder, region: RegionId) -> Result<()> {
        let module = &self.code.module;
        module
            .blocks(region)
            .try_for_each(|block| match module[block].kind() {
                BlockKind::Host => module
                    .instrs(block)
                    .try_for_each(|instr| self.host(builder, instr)),
                BlockKind::Subnet | BlockKind::Unsplit => self.subnet(builder, block),
            })
    }

    fn subnet(&mut self, builder: &mut ProgramBuilder, block: BlockId) -> Result<()> {
        let module = &self.code.module;
        let Subnet {
            graph,
            inputs,
            outputs,
        } = Subnet::new(self.code, block)?;
        let inputs: Vec<_> = inputs.iter().map(|bag| self.values[bag]).collect();
        let state = outputs
            .iter()
            .enumerate()
            .filter(|&(_, &bag)| module[bag].kind() == BagKind::State);
        let updates: Vec<_> = state
            .map(|(position, bag)| (position, self.values[bag]))
            .collect();
        let results = match self.backends.plan(graph).compile() {
            Ok(plan) => builder.plan_updating(plan, &inputs, &updates)?,
            Err(neurun_core::Error::Unsupported(operations)) => {
                self.unsupported.extend(operations);
                self.variables(builder, outputs.iter().map(|&bag| module[bag].home()))?
            }
            Err(error) => return Err(error.into()),
        };
        self.values.extend(outputs.into_iter().zip(results));
        Ok(())
    }

    fn host(&mut self, builder: &mut ProgramBuilder, id: InstrId) -> Result<()> {
        let module = &self.code.module;
        let instr = &self.code.module[id];
        let dynamic = || Error::Dynamic(module.describe(id));
        let outputs = self
            .variables(builder, instr.outputs().iter().copied())
            .map_err(|_| dynamic())?;
        let inputs: Vec<_> = instr
            .inputs()
            .iter()
            .map(|&x| self.value(builder, x))
            .collect();
        match *instr.kind() {
            InstrKind::If { then, otherwise } => builder.branch(inputs[0], |builder, holds| {
                let results =
                    self.region(builder, if holds { then } else { otherwise }, &inputs[1..])?;
                Ok::<_, Error>(
                    results
                        .iter()
                        .zip(&outputs)
                        .try_for_each(|(&from, &into)| builder.copy(from, into))?,
                )
            })?,
            InstrKind::Loop { body, carried } => {
                let running = self.variables(builder, [instr.inputs()[1]])?[0];
                let changing = [&[running], &outputs[..carried]].concat();
                inputs[1..]
                    .iter()
                    .zip(&changing)
                    .try_for_each(|(&from, &into)| builder.copy(from, into))?;
                builder.repeat(inputs[0], running, |builder, counter| {
                    let arguments = [&[counter], &changing[..], &inputs[2 + carried..]].concat();
                    let mut results = self.region(builder, body, &arguments)?;
                    for (&row, &rows) in results[1 + carried..].iter().zip(&outputs[carried..]) {
                        builder.stack(counter, row, rows)?;
                    }
                    // One carried value may be handed to another, so it is saved before any is
                    // overwritten.
                    for (n, port) in module[body].outputs()[..changing.len()].iter().enumerate() {
                        if results[n] != changing[n] && changing.contains(&results[n]) {
                            let saved = self.variables(builder, [port.object])?[0];
                            builder.copy(std::mem::replace(&mut results[n], saved), saved)?;
                        }
                    }
                    Ok::<_, Error>(
                        results
                            .iter()
                            .zip(&changing)
                            .try_for_each(|(&from, &into)| builder.copy(from, into))?,
                    )
                })?;
            }
            InstrKind::Eval(_) | InstrKind::Copy => return Err(dynamic()),
        }
        self.values.extend(
            instr
                .outputs()
                .iter()
                .map(|&y| module[y].bag())
                .zip(outputs),
        );
        Ok(())
    }

    /// Appends a nested region, and returns its results.
    fn region(
        &mut self,
        builder: &mut ProgramBuilder,
        region: RegionId,
        arguments: &[ValueId],
    ) -> Result<Vec<ValueId>> {
        let module = &self.code.module;
        let parameters = module[region]
            .inputs()
            .iter()
            .map(|port| module[port.object].bag());
        self.values
            .extend(parameters.zip(arguments.iter().copied()));
        self.blocks(builder, region)?;
        Ok(module[region]
            .outputs()
            .iter()
            .map(|port| self.value(builder, port.object))
            .collect())
    }

    /// A new variable with the type of each object.
    fn variables(
        &self,
        builder: &mut ProgramBuilder,
        objects: impl IntoIterator<Item = ObjectId>,
    ) -> Result<Vec<ValueId>> {
        objects
            .into_iter()
            .map(|object| Ok(builder.variable(type_of(&self.code.module[object])?)))
            .collect()
    }

    fn value(&self, builder: &mut ProgramBuilder, object: ObjectId) -> ValueId {
        let bag = self.code.module[object].bag();
        self.values.get(&bag).copied().unwrap_or_else(|| {
            builder.constant(
                self.code
                    .data
                    .get(bag)
                    .expect("what is neither an input nor computed is a constant"),
            )
        })
    }
}
