//! Copy elimination.

use std::mem::take;

use coco_ir::{BagKind, Code, InstrId, InstrKind, Module, Object};

use crate::access::updates_state;
use crate::edit::{bypass, is_state, shapeless_element, strided};
use crate::{Error, Pass, Result};

/// Joins a copy of a copy into one where a single view can express both, and drops copies that move
/// all of a bag in order. So transpositions that undo each other vanish.
///
/// Readers keep their objects, and with those their names and quantisation.
pub struct CopyElimination;

impl Pass for CopyElimination {
    fn name(&self) -> &str {
        "copy elimination"
    }

    fn run(&self, code: &mut Code) -> Result<()> {
        for region in code.module.regions(code.module.main()) {
            let instrs: Vec<_> = code.module.region_instrs(region).collect();
            let mut updates: Vec<_> = instrs
                .iter()
                .rev()
                .copied()
                .filter(|&instr| updates_state(&code.module, instr))
                .collect();
            for instr in instrs {
                updates.pop_if(|update| *update == instr);
                if *code.module[instr].kind() == InstrKind::Copy {
                    join(&mut code.module, instr)
                        .map_err(|cause| Error::at(&code.module, instr, cause))?;
                    if is_needless(&code.module, instr, updates.last().copied()) {
                        bypass(code, instr);
                    }
                }
            }
        }
        Ok(())
    }
}

/// Lets `second` read what the copy before it read.
fn join(module: &mut Module, second: InstrId) -> nncc_core::Result<()> {
    let between = module[second].inputs()[0];
    let target = module[second].outputs()[0];
    let Some(first) = module
        .bag_of(between)
        .producer()
        .filter(|&first| *module[first].kind() == InstrKind::Copy)
    else {
        return Ok(());
    };
    let origin = module[first].inputs()[0];
    let views = module[origin].view().zip(module[between].view());
    let view = views.and_then(|(first, second)| first.then(&second));
    // State may be updated between the two copies.
    let Some(view) = view.filter(|_| !is_state(module, origin) && module[target].shape().is_some())
    else {
        return Ok(());
    };
    // The slices of a shuffle would each shuffle again, where they could be views of its result.
    let splits_an_axis = module[target]
        .shape()
        .is_some_and(|shape| shape.dims() != view.dims);
    if splits_an_axis && module.bag_of(between).reads().len() > 1 {
        return Ok(());
    }
    let source = strided(module, module[origin].bag(), view)?;
    module.set_input(second, 0, source);
    if module[source].shape() != module[target].shape() && !is_state(module, target) {
        // The view had to split an axis. The copy writes that shape, and the old target becomes a
        // reshape of it.
        let home = Object::new(
            "",
            shapeless_element(&module[target]),
            module[source].shape().cloned(),
        );
        let home = module.add_bag(BagKind::Temporary, home);
        module.set_output(second, 0, home);
        module.merge_bag(module[target].bag(), module[home].bag());
    }
    if !module.bag_of(between).is_used() {
        let mut names = take(module.names_mut(first));
        names.append(module.names_mut(second));
        *module.names_mut(second) = names;
        module.remove_instr(first);
    }
    Ok(())
}

/// Whether the readers of `copy` may as well read its source. `next_update` is the next change of
/// any state.
fn is_needless(module: &Module, copy: InstrId, next_update: Option<InstrId>) -> bool {
    let source = module[copy].inputs()[0];
    let target = module[copy].outputs()[0];
    let whole = match (
        module[source].view(),
        module.home(module[source].bag()).shape(),
        module[target].shape(),
    ) {
        (Some(view), Some(shape), Some(_)) => view.is_whole(shape.count()),
        (view, _, shape) => view.is_none() && shape.is_none(),
    };
    let read_in_time = || {
        let copied = module.bag_of(target);
        !copied.is_output()
            && next_update
                .is_none_or(|update| copied.reads().all(|read| module.precedes(read, update)))
    };
    whole && !is_state(module, target) && (!is_state(module, source) || read_in_time())
}
