//! The verifier: every rule of the IR that the mutators do not keep by themselves.

use std::collections::HashSet;
use std::fmt;

use nncc_core::Result;

use crate::{BagKind, Code, InstrId, InstrKind, MAX_NESTING, ObjectId, Port, RegionId};

/// All that is wrong with some code, in program order. It displays one fault per line.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct VerifyError(pub Vec<Fault>);

/// One broken rule.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// The instruction at fault, unless it is a port.
    pub instr: Option<InstrId>,
    /// The instruction or port, by the model's names.
    pub place: String,
    /// What is wrong there.
    pub cause: String,
}

impl fmt::Display for VerifyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines: Vec<_> = self
            .0
            .iter()
            .map(|fault| format!("{}: {}", fault.place, fault.cause))
            .collect();
        f.write_str(&lines.join("\n"))
    }
}

impl Code {
    /// Checks the rules that the entities' docs state, in linear time.
    pub fn verify(&self) -> Result<(), VerifyError> {
        let defined = vec![None; self.module.bags().len()];
        let mut verifier = Verifier {
            code: self,
            defined,
            entered: HashSet::new(),
            faults: Vec::new(),
        };
        verifier.entered.insert(self.module.main());
        verifier.region(self.module.main(), 0);
        if verifier.faults.is_empty() {
            Ok(())
        } else {
            Err(VerifyError(verifier.faults))
        }
    }

    /// Checks that a copy can give `target` the elements of `source`.
    pub fn check_copy(&self, source: ObjectId, target: ObjectId) -> Result<()> {
        let source = &self.module[source];
        let target = &self.module[target];
        ensure!(
            source.bag() != target.bag(),
            "it copies {:?} onto itself",
            target.name()
        );
        ensure!(
            source.dtype() == target.dtype(),
            "cannot copy {} to {}",
            source.dtype(),
            target.dtype()
        );
        if let Some((from, to)) = source.shape().zip(target.shape()) {
            ensure!(
                from.count() == to.count(),
                "cannot copy the shape {from} to {to}"
            );
        }
        Ok(())
    }
}

struct Verifier<'a> {
    code: &'a Code,
    /// For each bag that has its contents by now, the region in which it got them.
    defined: Vec<Option<RegionId>>,
    entered: HashSet<RegionId>,
    faults: Vec<Fault>,
}

impl Verifier<'_> {
    fn region(&mut self, region: RegionId, depth: usize) {
        let module = &self.code.module;
        for port in module[region].inputs() {
            let outcome = self.input(port, region);
            self.report(outcome, None, || format!("input {:?}", port.name));
        }
        for instr in module.region_instrs(region) {
            let outcome = self
                .nested(instr, depth)
                .and_then(|()| self.instr(instr, region));
            self.report(outcome, Some(instr), || module.describe(instr));
            // Even a faulty instruction defines its outputs, so that its readers are not blamed
            // too.
            for &output in module[instr].outputs() {
                self.defined[module[output].bag().index()] = Some(region);
            }
        }
        for port in module[region].outputs() {
            let outcome = self.read(port.object, region, false);
            self.report(outcome, None, || format!("output {:?}", port.name));
        }
    }

    fn report(
        &mut self,
        outcome: Result<()>,
        instr: Option<InstrId>,
        place: impl FnOnce() -> String,
    ) {
        if let Err(cause) = outcome {
            self.faults.push(Fault {
                instr,
                place: place(),
                cause: cause.to_string(),
            });
        }
    }

    fn nested(&mut self, instr: InstrId, depth: usize) -> Result<()> {
        for region in self.code.module[instr].kind().regions() {
            ensure!(
                depth < MAX_NESTING,
                "control flow is nested over the limit of {MAX_NESTING} levels"
            );
            ensure!(
                self.entered.insert(region),
                "its region is used elsewhere too"
            );
            self.region(region, depth + 1);
        }
        Ok(())
    }

    fn input(&mut self, port: &Port, region: RegionId) -> Result<()> {
        let object = &self.code.module[port.object];
        let bag = self.code.module.bag_of(port.object);
        let fresh = self.defined[object.bag().index()].replace(region).is_none();
        let own = fresh && bag.kind() == BagKind::Input && bag.home() == port.object;
        ensure!(own, "it is not the home of an input bag of its own");
        if let Some(shape) = object.shape() {
            ensure!(
                port.admits(shape),
                "the shape {shape} contradicts its declared axes"
            );
        }
        self.object(port.object, false)
    }

    fn instr(&self, instr: InstrId, region: RegionId) -> Result<()> {
        let module = &self.code.module;
        let instr = &self.code.module[instr];
        let is_copy = *instr.kind() == InstrKind::Copy;
        instr
            .inputs()
            .iter()
            .try_for_each(|&input| self.read(input, region, is_copy))?;
        instr
            .outputs()
            .iter()
            .try_for_each(|&output| self.write(output, is_copy))?;
        let shapes = self
            .code
            .infer(instr.kind(), instr.inputs(), instr.outputs().len())?;
        if is_copy {
            self.code
                .check_copy(instr.inputs()[0], instr.outputs()[0])?;
        }
        for (&output, result) in instr.outputs().iter().zip(self.code.results(instr.kind())) {
            let output = &module[output];
            let result = &module[result.object];
            ensure!(
                output.element() == result.element(),
                "{:?} and {:?} differ in type",
                output.name(),
                result.name()
            );
        }
        for (&output, inferred) in instr.outputs().iter().zip(shapes) {
            let name = module[output].name();
            let is_state = module.bag_of(output).kind() == BagKind::State;
            if let Some((declared, inferred)) = module[output].shape().zip(inferred) {
                ensure!(
                    is_state || *declared == inferred,
                    "{name:?} has the shape {declared}, but gets {inferred}"
                );
            }
        }
        Ok(())
    }

    fn read(&self, id: ObjectId, region: RegionId, may_stride: bool) -> Result<()> {
        let object = &self.code.module[id];
        let bag = object.bag();
        let name = object.name();
        match self.code.module[bag].kind() {
            BagKind::Constant => {
                ensure!(
                    self.code.data.get(bag).is_some(),
                    "the constant {name:?} has no value"
                )
            }
            BagKind::State => {}
            BagKind::Temporary | BagKind::Input => {
                let defined = self.defined[bag.index()];
                ensure!(defined.is_some(), "{name:?} is read before it is written");
                ensure!(
                    defined == Some(region),
                    "{name:?} belongs to another region"
                );
            }
        }
        self.object(id, may_stride)
    }

    fn write(&self, id: ObjectId, is_copy: bool) -> Result<()> {
        let bag = self.code.module.bag_of(id);
        let name = self.code.module[id].name();
        match bag.kind() {
            BagKind::State => ensure!(is_copy, "only a copy may update the state {name:?}"),
            kind => {
                ensure!(kind == BagKind::Temporary, "{name:?} cannot be written");
                ensure!(
                    bag.updates().len() == 1,
                    "{name:?} is written {} times",
                    bag.updates().len()
                );
                ensure!(
                    bag.home() == id,
                    "{name:?} is written, but is not the home of its bag"
                );
            }
        }
        self.object(id, false)
    }

    fn object(&self, id: ObjectId, may_stride: bool) -> Result<()> {
        let object = &self.code.module[id];
        let name = object.name();
        let home = self.code.module.home(object.bag());
        let kind = self.code.module[object.bag()].kind();
        ensure!(
            home.is_dense() && (may_stride || object.is_dense()),
            "{name:?} is strided, but no copy's source"
        );
        ensure!(
            object.dtype() == home.dtype(),
            "{name:?} is {} on a bag of {}",
            object.dtype(),
            home.dtype()
        );
        if let Some(value) = self.code.data.get(object.bag()) {
            ensure!(
                matches!(kind, BagKind::Constant | BagKind::State),
                "{name:?} has a value, but is no constant"
            );
            ensure!(
                home.ty() == Some(value.ty()),
                "the value of {name:?} has another type, {}",
                value.ty()
            );
        }
        let Some((ty, whole)) = object.ty().zip(home.shape()) else {
            ensure!(kind != BagKind::State, "the state {name:?} has no shape");
            ensure!(
                object.shape() == home.shape(),
                "only one of {name:?} and its bag has a shape"
            );
            return Ok(());
        };
        ty.check()?;
        if let Some(layout) = object.layout() {
            layout.reordered(ty)?;
        }
        if object.is_dense() {
            ensure!(
                ty.shape.count() == whole.count(),
                "{name:?} is {ty} on a bag of the shape {whole}"
            );
            return Ok(());
        }
        object
            .view()
            .map_or(Ok(()), |view| view.check(whole.count()))
    }
}
