//! Small edits that several passes make.

use coco_ir::{BagId, BagKind, Code, Instr, InstrId, InstrKind, Module, Object, ObjectId, Place};
use nncc_core::{ElementType, Error, Op, Result, Shape, View};

/// Gives `shape` to the bag of `home`, or checks it against the one that it has. Returns whether it
/// was news.
pub(crate) fn bind_shape(module: &mut Module, home: ObjectId, shape: Shape) -> Result<bool> {
    let bag = module[home].bag();
    let name = module[home].name();
    match module[home].shape() {
        Some(known) if *known == shape => Ok(false),
        Some(known) => Err(Error::Invalid(format!(
            "{name:?} has the shape {known}, but gets {shape}"
        ))),
        None => {
            for object in module[bag].objects().map(|object| &module[object]) {
                if object.quant().is_some() || object.layout().is_some() {
                    let ty = object.element().shaped(shape.clone());
                    ty.check()?;
                    object
                        .layout()
                        .map(|layout| layout.reordered(&ty))
                        .transpose()?;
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

/// Removes an instruction whose one output holds the elements of its first input, which its readers
/// now read.
pub(crate) fn bypass(code: &mut Code, instr: InstrId) {
    let module = &mut code.module;
    let source = module[instr].inputs()[0];
    let target = module[instr].outputs()[0];
    module.remove_instr(instr);
    module.merge_bag(module[target].bag(), module[source].bag());
}

/// A source for a copy that picks `view` from `bag`.
pub(crate) fn strided(module: &mut Module, bag: BagId, view: View) -> Result<ObjectId> {
    let object = Object::strided("", shapeless_element(module.home(bag)), view)?;
    Ok(module.add_object(bag, object))
}

/// The element type of `object` as far as it holds under any shape, which scales along an axis do
/// not.
pub(crate) fn shapeless_element(object: &Object) -> ElementType {
    ElementType {
        dtype: object.dtype(),
        quant: object
            .quant()
            .filter(|quant| quant.axis().is_none())
            .cloned(),
    }
}

pub(crate) fn is_state(module: &Module, object: ObjectId) -> bool {
    module.bag_of(object).kind() == BagKind::State
}

/// Computes `op` just before `at`, into a new tensor that stands for the same nodes.
pub(crate) fn insert(
    code: &mut Code,
    at: InstrId,
    op: Op,
    inputs: &[ObjectId],
    element: ElementType,
) -> Result<ObjectId> {
    let kind = InstrKind::Eval(op);
    let shape = code.infer(&kind, inputs, 1)?.swap_remove(0);
    let output = code
        .module
        .add_bag(BagKind::Temporary, Object::new("", element, shape));
    let names = code.module[at].names().to_vec();
    code.module.add_instr(
        Place::Before(at),
        Instr::new(kind, inputs, &[output]).named(names),
    );
    Ok(output)
}

/// Lets `op` write the outputs of `old` in its place. Operators that only led to `old` go too, and
/// leave their names to the new instruction.
pub(crate) fn replace(code: &mut Code, old: InstrId, op: Op, inputs: &[ObjectId]) -> InstrId {
    let instr = Instr::new(InstrKind::Eval(op), inputs, code.module[old].outputs());
    let new = code.module.add_instr(Place::Before(old), instr);
    let mut dead = vec![old];
    let mut named = Vec::new();
    while let Some(instr) = dead.pop() {
        if code.module[instr].block().is_none() {
            continue;
        }
        let position = code.module[instr].position();
        let removed = discard(code, instr);
        let module = &code.module;
        let is_dead = |&instr: &InstrId| {
            let unused = |&output: &ObjectId| !module.bag_of(output).is_used();
            module[instr].op().is_some() && module[instr].outputs().iter().all(unused)
        };
        dead.extend(
            removed
                .inputs()
                .iter()
                .filter_map(|&x| module.bag_of(x).producer())
                .filter(is_dead),
        );
        named.extend(removed.names().iter().map(|name| (position, name.clone())));
    }
    named.sort_by_key(|(position, _)| *position);
    let names = code.module.names_mut(new);
    names.extend(named.into_iter().map(|(_, name)| name));
    names.dedup();
    new
}
