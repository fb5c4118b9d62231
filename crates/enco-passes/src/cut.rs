//! Cutting code where its shapes start to depend on values.
//!
//! What is static runs first. The values that the rest waits for are then frozen in it, and it is
//! specialised again. That settles at least its first instruction, unless that is a loop, which the
//! host has to run.

use std::collections::{HashMap, HashSet};

use coco_ir::{
    BagId, BagKind, Code, Instr, InstrId, InstrKind, Module, ObjectId, Place, Port, RegionId,
};
use nncc_core::{ElementType, Shape};

use crate::access::accesses;
use crate::edit::is_state;
use crate::{DeadCodeElimination, Error, Pass, Result, Split, can_plan};

/// Whether `instr` can be part of a program that is planned ahead, as control flow can if all
/// inside it can.
pub fn is_static(code: &Code, instr: InstrId) -> bool {
    let module = &code.module;
    let shaped = |object: ObjectId| module[object].shape().is_some();
    let region = |region: RegionId| {
        module[region]
            .inputs()
            .iter()
            .chain(module[region].outputs())
            .all(|port| shaped(port.object))
            && module
                .region_instrs(region)
                .all(|nested| is_static(code, nested))
    };
    match module[instr].kind() {
        InstrKind::Eval(_) | InstrKind::Copy => can_plan(code, instr),
        kind => {
            let operands = module[instr].inputs().iter().chain(module[instr].outputs());
            operands.copied().all(shaped) && kind.regions().all(region)
        }
    }
}

/// Specialised code in parts that run one after the other. They pass *values*, which are numbered:
/// first the code's inputs, then the outputs of `head`, then those of `repeat`.
pub struct Cut {
    /// All that is static and waits for nothing else. It takes the code's inputs, and is split.
    pub head: Code,
    /// A loop whose shapes or number of trips are not known ahead.
    pub repeat: Option<HostLoop>,
    /// The rest, which gives the code's outputs. Each of its inputs is named by its position.
    pub tail: Code,
    /// The value for each input of the tail, and whether it is to be frozen there.
    pub arguments: Vec<(usize, bool)>,
}

/// An [`InstrKind::Loop`] that is taken out of its code.
pub struct HostLoop {
    /// How errors name it.
    pub name: String,
    /// The body, as a model of its own.
    pub body: Code,
    /// How many values each iteration hands to the next.
    pub carried: usize,
    /// The value for each input of the loop.
    pub arguments: Vec<usize>,
    /// The element type of each scan output, and its shape after no trips.
    pub scans: Vec<(ElementType, Vec<usize>)>,
}

impl Cut {
    /// Cuts specialised code, unless all of it is static.
    pub fn of(code: &Code) -> Result<Option<Self>> {
        let module = &code.module;
        let (early, mut late) = partition(code);
        let Some(&first) = late.first() else {
            return Ok(None);
        };
        let repeat = matches!(module[first].kind(), InstrKind::Loop { .. }).then(|| late.remove(0));
        let is_late: HashSet<_> = late.iter().copied().collect();

        let bag = |object: &ObjectId| module[*object].bag();
        let needed = late.iter().flat_map(|&instr| module[instr].inputs());
        let needed = needed
            .chain(module.outputs().iter().map(|port| &port.object))
            .map(bag);
        let mut seen = HashSet::new();
        let crossing: Vec<_> = needed
            .filter(|&bag| matches!(module[bag].kind(), BagKind::Input | BagKind::Temporary))
            .filter(|&bag| {
                !module[bag]
                    .producer()
                    .is_some_and(|instr| is_late.contains(&instr))
                    && seen.insert(bag)
            })
            .collect();

        let mut values: HashMap<BagId, usize> = module
            .inputs()
            .iter()
            .enumerate()
            .map(|(n, port)| (bag(&port.object), n))
            .collect();
        let mut results: Vec<ObjectId> = repeat
            .map_or(&[][..], |instr| module[instr].inputs())
            .to_vec();
        let loop_arguments = (0..results.len())
            .map(|n| module.inputs().len() + n)
            .collect();
        for &bag in crossing.iter().filter(|&&bag| {
            module[bag]
                .producer()
                .is_some_and(|instr| Some(instr) != repeat)
        }) {
            values.insert(bag, module.inputs().len() + results.len());
            results.push(module[bag].home());
        }
        let looped = repeat
            .iter()
            .flat_map(|&instr| module[instr].outputs())
            .map(bag);
        values.extend(looped.zip(module.inputs().len() + results.len()..));

        let awaited = late.iter().flat_map(|&instr| awaited(module, instr));
        let awaited: HashSet<_> = awaited.map(|(_, input)| bag(&input)).collect();
        if early.is_empty() && repeat.is_none() && !crossing.iter().any(|bag| awaited.contains(bag))
        {
            // The tail would be this very code again, and so on for ever.
            return Self::of(&with_snapshot(code, first)?);
        }
        Ok(Some(Self {
            head: head(code, late.iter().chain(&repeat), &results)?,
            repeat: repeat
                .map(|instr| host_loop(code, instr, loop_arguments))
                .transpose()?,
            tail: tail(code, early.iter().chain(&repeat), &crossing)?,
            arguments: crossing
                .iter()
                .map(|bag| (values[bag], awaited.contains(bag)))
                .collect(),
        }))
    }
}

/// The instructions that can run now, and those that cannot.
fn partition(code: &Code) -> (Vec<InstrId>, Vec<InstrId>) {
    let module = &code.module;
    let mut held = HashSet::new();
    module.region_instrs(module.main()).partition(|&instr| {
        let ready =
            is_static(code, instr) && !accesses(module, instr).any(|(bag, _)| held.contains(&bag));
        if !ready {
            let state = accesses(module, instr)
                .map(|(bag, _)| bag)
                .filter(|&bag| module[bag].kind() == BagKind::State);
            held.extend(
                state.chain(
                    module[instr]
                        .outputs()
                        .iter()
                        .map(|&output| module[output].bag()),
                ),
            );
        }
        ready
    })
}

/// State cannot be frozen, so this lets `instr` wait for a copy of it instead.
fn with_snapshot(code: &Code, instr: InstrId) -> Result<Code> {
    let old = &code.module;
    let mut new = code.clone();
    let Some((n, state)) = awaited(old, instr).find(|&(_, input)| is_state(old, input)) else {
        return Err(Error::at(
            old,
            instr,
            "its shapes do not follow from its inputs",
        ));
    };
    let copy = new.module.add_bag(BagKind::Temporary, old[state].clone());
    new.module.add_instr(
        Place::Before(instr),
        Instr::new(InstrKind::Copy, &[state], &[copy]),
    );
    new.module.set_input(instr, n, copy);
    Ok(new)
}

/// The inputs whose values decide the shapes of `instr`, each after its position.
fn awaited(module: &Module, instr: InstrId) -> impl Iterator<Item = (usize, ObjectId)> {
    let inputs = module[instr].inputs().iter().copied().enumerate();
    inputs.filter(move |&(n, _)| match module[instr].kind() {
        InstrKind::Eval(op) => op.is_parameter(n),
        InstrKind::If { .. } => n == 0,
        InstrKind::Copy | InstrKind::Loop { .. } => false,
    })
}

fn port(position: usize, object: ObjectId) -> Port {
    Port {
        name: position.to_string(),
        object,
        dims: None,
    }
}

fn without<'a>(code: &Code, instrs: impl Iterator<Item = &'a InstrId>) -> Code {
    let mut part = code.clone();
    instrs.for_each(|&instr| drop(part.module.remove_instr(instr)));
    part
}

fn set_inputs(module: &mut Module, inputs: impl Iterator<Item = ObjectId>) {
    (0..module.inputs().len())
        .rev()
        .for_each(|index| drop(module.remove_input(module.main(), index)));
    for (position, object) in inputs.enumerate() {
        module.set_kind(module[object].bag(), BagKind::Input);
        module.insert_input(module.main(), position, port(position, object));
    }
}

fn set_outputs(module: &mut Module, outputs: impl Iterator<Item = ObjectId>) {
    module.take_outputs(module.main());
    outputs
        .enumerate()
        .for_each(|(position, object)| module.add_output(module.main(), port(position, object)));
}

fn head<'a>(
    code: &Code,
    late: impl Iterator<Item = &'a InstrId>,
    results: &[ObjectId],
) -> Result<Code> {
    let mut head = without(code, late);
    set_outputs(&mut head.module, results.iter().copied());
    Split(can_plan).run(&mut head).map(|()| head)
}

fn tail<'a>(
    code: &Code,
    early: impl Iterator<Item = &'a InstrId>,
    inputs: &[BagId],
) -> Result<Code> {
    let mut tail = without(code, early);
    set_inputs(
        &mut tail.module,
        inputs.iter().map(|&bag| code.module[bag].home()),
    );
    DeadCodeElimination.run(&mut tail).map(|()| tail)
}

fn host_loop(code: &Code, instr: InstrId, arguments: Vec<usize>) -> Result<HostLoop> {
    let module = &code.module;
    let main = code.module.main();
    let &InstrKind::Loop {
        body: region,
        carried,
    } = module[instr].kind()
    else {
        unreachable!("it is a loop")
    };
    let mut body = code.clone();
    module
        .blocks(region)
        .for_each(|block| body.module.move_block(block, Place::End(main)));
    module
        .blocks(main)
        .for_each(|block| body.module.remove_block(block));
    set_inputs(
        &mut body.module,
        module[region].inputs().iter().map(|port| port.object),
    );
    set_outputs(
        &mut body.module,
        module[region].outputs().iter().map(|port| port.object),
    );
    DeadCodeElimination.run(&mut body)?;
    let scans = module[region].outputs()[1 + carried..].iter().map(|port| {
        let row = &module[port.object];
        (
            row.element(),
            [0].iter()
                .chain(row.shape().into_iter().flat_map(Shape::dims))
                .copied()
                .collect(),
        )
    });
    Ok(HostLoop {
        name: module.describe(instr),
        body,
        carried,
        arguments,
        scans: scans.collect(),
    })
}
