//! Small edits that several passes make.

use coco_ir::{BagId, BagKind, Code, Instr, InstrId, Module, Object, ObjectId};
use nncc_core::{ElementType, Error, Result, Shape, View};

/// Gives `shape` to the bag of `home`, or checks it against the one that it has. Returns whether it was news.
pub(crate) fn bind_shape(module: &mut Module, home: ObjectId, shape: Shape) -> Result<bool> {
    let (bag, name) = (module[home].bag(), module[home].name());
    match module[home].shape() {
        Some(known) if *known == shape => Ok(false),
        Some(known) => Err(Error::Invalid(format!("{name:?} has the shape {known}, but gets {shape}"))),
        None => {
            for object in module[bag].objects().map(|object| &module[object]) {
                if object.quant().is_some() || object.layout().is_some() {
                    let ty = object.element().shaped(shape.clone());
                    ty.check()?;
                    object.layout().map(|layout| layout.reordered(&ty)).transpose()?;
                }
            }
            module.set_shape(bag, Some(shape));
            Ok(true)
        }
    }
}

/// Removes `instr`, and the values of constants that only it read.
pub(crate) fn discard(code: &mut Code, instr: InstrId) -> Instr {
    let removed = code.module.remove_instr(instr);
    for &input in removed.inputs() {
        code.release(code.module[input].bag());
    }
    removed
}

/// Removes an instruction whose one output holds the elements of its first input, which its readers now read.
pub(crate) fn bypass(code: &mut Code, instr: InstrId) {
    let module = &mut code.module;
    let (source, target) = (module[instr].inputs()[0], module[instr].outputs()[0]);
    module.remove_instr(instr);
    module.merge_bag(module[target].bag(), module[source].bag());
}

/// A source for a copy that picks `view` from `bag`.
pub(crate) fn strided(module: &mut Module, bag: BagId, view: View) -> Result<ObjectId> {
    let object = Object::strided("", shapeless_element(module.home(bag)), view)?;
    Ok(module.add_object(bag, object))
}

/// The element type of `object` as far as it holds under any shape, which scales along an axis do not.
pub(crate) fn shapeless_element(object: &Object) -> ElementType {
    ElementType {
        dtype: object.dtype(),
        quant: object.quant().filter(|quant| quant.axis().is_none()).cloned(),
    }
}

pub(crate) fn is_state(module: &Module, object: ObjectId) -> bool {
    module.bag_of(object).kind() == BagKind::State
}
