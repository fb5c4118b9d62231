//! Transposition folding.

use coco_ir::{BagKind, Code, InstrId, InstrKind, Object};
use nncc_core::{Op, Shape, View};

use crate::edit::{is_state, strided};
use crate::pattern::Call;
use crate::{Error, Pass, Result};

/// Lets a matrix product swap the last two axes of an operand itself, where that saves the copy
/// before it. For the second operand it also does so where the copy can then move whole rows.
///
/// It comes after [`CopyElimination`](crate::CopyElimination).
pub struct TranspositionFolding;

impl Pass for TranspositionFolding {
    fn name(&self) -> &str {
        "transposition folding"
    }

    fn run(&self, code: &mut Code) -> Result<()> {
        for instr in code.module.all_instrs() {
            for operand in 0..2 {
                if let Some((copy, view)) = swapped(code, instr, operand) {
                    swap(code, instr, operand, copy, view)
                        .map_err(|cause| Error::at(&code.module, instr, cause))?;
                }
            }
        }
        Ok(())
    }
}

/// The copy that writes an operand, and a better view for it.
fn swapped(code: &Code, product: InstrId, operand: usize) -> Option<(InstrId, View)> {
    let module = &code.module;
    let x = Call::at(code, product)
        .filter(|call| matches!(call.op, Op::MatMul(_)))?
        .input(operand)?;
    let copy = module
        .bag_of(x.id)
        .producer()
        .filter(|&copy| *module[copy].kind() == InstrKind::Copy)?;
    let source = module[copy].inputs()[0];
    let dims = x.object().shape()?.dims();
    let per_axis = x
        .object()
        .quant()
        .is_some_and(|quant| quant.axis().is_some());
    if is_state(module, source) || per_axis || !x.is_private() || dims.len() < 2 {
        return None;
    }
    // The copy may have written other axes than the product reads.
    let old = module[source]
        .view()?
        .then(&View::dense(x.object().shape()?))?;
    let last = dims.len() - 1;
    let new = (old.dims == dims)
        .then(|| old.permuted(&(0..last - 1).chain([last, last - 1]).collect::<Vec<_>>()))?;
    let in_rows = |view: &View| view.strides[last] == 1;
    let whole = new.is_whole(module.home(module[source].bag()).shape()?.count());
    (whole || (operand == 1 && in_rows(&new) && !in_rows(&old))).then_some((copy, new))
}

fn swap(
    code: &mut Code,
    product: InstrId,
    operand: usize,
    copy: InstrId,
    view: View,
) -> nncc_core::Result<()> {
    let module = &mut code.module;
    let old = &module[module[product].inputs()[operand]];
    let bag = module[module[copy].inputs()[0]].bag();
    let object = Object::new(
        old.name(),
        old.element(),
        Some(Shape::new(view.dims.clone())?),
    );
    let new = if module
        .home(bag)
        .shape()
        .is_some_and(|shape| view.is_whole(shape.count()))
    {
        let names = module.remove_instr(copy).names().to_vec();
        module.names_mut(product).splice(..0, names);
        module.add_object(bag, object)
    } else {
        let source = strided(module, bag, view)?;
        let target = module.add_bag(BagKind::Temporary, object);
        module.set_input(copy, 0, source);
        module.set_output(copy, 0, target);
        target
    };
    module.set_input(product, operand, new);
    if let Some(Op::MatMul(flags)) = module.op_mut(product) {
        *[&mut flags.transpose_a, &mut flags.transpose_b][operand] ^= true;
    }
    Ok(())
}
