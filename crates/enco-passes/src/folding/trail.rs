//! What folding has found, until it is either taken back or made part of the code.

use coco_ir::{
    BagId, BagKind, Code, Instr, InstrId, InstrKind, Object, ObjectId, Place, Port, RegionId,
};
use nncc_core::{Result, Shape, Tensor};

use crate::edit::{bind_shape, discard};

#[derive(Default)]
pub(super) struct Trail(Vec<Finding>);

pub(super) enum Finding {
    /// The bag got its shape.
    Shape(BagId),
    /// The bag got a value in `Data`, though it is not marked as a constant yet.
    Value(BagId),
    /// All outputs of the instruction have values.
    Folded(InstrId),
    /// The region was walked, and some of its inputs may have values.
    Entered(RegionId),
    /// The `If` always takes this branch.
    Taken(InstrId, RegionId),
}

impl Trail {
    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn push(&mut self, finding: Finding) {
        self.0.push(finding);
    }

    pub(super) fn note_shape(
        &mut self,
        code: &mut Code,
        home: ObjectId,
        shape: Option<Shape>,
    ) -> Result<()> {
        if shape.map_or(Ok(false), |shape| bind_shape(&mut code.module, home, shape))? {
            self.push(Finding::Shape(code.module[home].bag()));
        }
        Ok(())
    }

    /// Gives the bytes of `value` to an object that has its shape.
    pub(super) fn note_value(
        &mut self,
        code: &mut Code,
        home: ObjectId,
        value: &Tensor,
    ) -> Result<()> {
        let home = &code.module[home];
        code.data.insert(
            home.bag(),
            value.with_type(home.ty().expect("shapes come before values").clone())?,
        );
        self.push(Finding::Value(home.bag()));
        Ok(())
    }

    /// Takes back all but the first `kept` findings.
    pub(super) fn undo(&mut self, code: &mut Code, kept: usize) {
        for finding in self.0.drain(kept..) {
            match finding {
                Finding::Shape(bag) => code.module.set_shape(bag, None),
                Finding::Value(bag) => drop(code.data.remove(bag)),
                Finding::Folded(_) | Finding::Entered(_) | Finding::Taken(..) => {}
            }
        }
    }

    pub(super) fn commit(&mut self, code: &mut Code) {
        for finding in self.0.drain(..) {
            match finding {
                Finding::Shape(_) => {}
                Finding::Value(bag) => code.module.set_kind(bag, BagKind::Constant),
                Finding::Folded(instr) => drop(discard(code, instr)),
                Finding::Entered(region) => replace_constant_inputs(code, region),
                Finding::Taken(instr, branch) => inline(code, instr, branch),
            }
        }
    }
}

/// A region keeps its signature, so an input that became a constant leaves an unused one in its
/// place.
fn replace_constant_inputs(code: &mut Code, region: RegionId) {
    let module = &mut code.module;
    for index in 0..module[region].inputs().len() {
        let old = &module[module[region].inputs()[index].object];
        if module[old.bag()].kind() == BagKind::Constant {
            let unused = module.add_bag(
                BagKind::Input,
                Object::new(old.name(), old.element(), old.shape().cloned()),
            );
            module.redirect_input(region, index, unused);
        }
    }
}

/// Puts `branch` in the place of `instr`, between copies of the arguments and copies of the
/// results.
fn inline(code: &mut Code, instr: InstrId, branch: RegionId) {
    let module = &mut code.module;
    let copy = |(source, target)| {
        Instr::new(InstrKind::Copy, &[source], &[target]).named(module[instr].names().to_vec())
    };
    let objects = |ports: &[Port]| ports.iter().map(|port| port.object).collect::<Vec<_>>();
    let arguments = module[instr].inputs()[1..]
        .iter()
        .copied()
        .zip(objects(module[branch].inputs()));
    let results = objects(module[branch].outputs())
        .into_iter()
        .zip(module[instr].outputs().iter().copied());
    let entries: Vec<_> = arguments
        .filter(|&(_, input)| module.bag_of(input).is_used())
        .map(copy)
        .collect();
    let exits: Vec<_> = results
        .filter(|&(_, output)| module.bag_of(output).kind() != BagKind::Constant)
        .map(copy)
        .collect();
    for entry in entries {
        module.set_kind(module[entry.outputs()[0]].bag(), BagKind::Temporary);
        module.add_instr(Place::Before(instr), entry);
    }
    for nested in module.region_instrs(branch).collect::<Vec<_>>() {
        module.move_instr(nested, Place::Before(instr));
    }
    for exit in exits {
        module.add_instr(Place::Before(instr), exit);
    }
    discard(code, instr);
}
