//! Common subexpression elimination.

use std::collections::HashMap;

use coco_ir::{BagId, Code, InstrId, LayoutId, Object, ObjectId};
use nncc_core::{ElementType, Op, Shape, Tensor};

use crate::edit::{discard, is_state};
use crate::{Pass, Result};

/// Constants of up to this many bytes are compared by value: exporters write axes and scalars anew
/// for each use.
const SMALL: usize = 128;

/// Computes an operator once where a region applies it several times to the same inputs.
pub struct SubexpressionElimination;

impl Pass for SubexpressionElimination {
    fn name(&self) -> &str {
        "subexpression elimination"
    }

    fn run(&self, code: &mut Code) -> Result<()> {
        for region in code.module.regions(code.module.main()) {
            let mut seen = HashMap::new();
            for instr in code.module.region_instrs(region).collect::<Vec<_>>() {
                let Some(key) = Key::of(code, instr) else {
                    continue;
                };
                let first = *seen.entry(key).or_insert(instr);
                if first != instr {
                    for (n, &output) in discard(code, instr).outputs().iter().enumerate() {
                        let module = &mut code.module;
                        module.merge_bag(
                            module[output].bag(),
                            module[module[first].outputs()[n]].bag(),
                        );
                    }
                }
            }
        }
        Ok(())
    }
}

#[derive(PartialEq, Eq, Hash)]
struct Key {
    /// As text, since an operator's floats have no hash.
    op: String,
    inputs: Vec<(Contents, Type)>,
    outputs: Vec<Type>,
}

#[derive(PartialEq, Eq, Hash)]
enum Contents {
    Bag(BagId),
    Value(Tensor),
}

type Type = (ElementType, Option<Shape>, Option<(LayoutId, String)>);

impl Key {
    fn of(code: &Code, instr: InstrId) -> Option<Self> {
        let module = &code.module;
        let instr = &code.module[instr];
        let op = instr.op().filter(|op| !matches!(op, Op::Custom(_)))?;
        let ty = |object: &Object| {
            let layout = object
                .layout()
                .map(|layout| (layout.id(), layout.to_string()));
            (object.element(), object.shape().cloned(), layout)
        };
        let input = |&id: &ObjectId| {
            let value = code.value(id).filter(|value| value.bytes().len() <= SMALL);
            let contents = value.map_or(Contents::Bag(module[id].bag()), |value| {
                Contents::Value(value.into_owned())
            });
            (!is_state(module, id)).then(|| (contents, ty(&module[id])))
        };
        Some(Self {
            op: format!("{op:?}"),
            inputs: instr.inputs().iter().map(input).collect::<Option<_>>()?,
            outputs: instr
                .outputs()
                .iter()
                .map(|&output| ty(&module[output]))
                .collect(),
        })
    }
}
