//! Tensors that a loop only appends to. Joining their pieces once, after the last trip, spares each
//! trip a copy of all earlier ones and a new shape.

use coco_ir::{Code, InstrId};
use nncc_core::Op;

use crate::edit::discard;

/// A carried value for which the body gives only what the trip appends.
#[derive(Clone, Copy, Debug)]
pub struct Append {
    /// Its position among the carried values.
    pub carried: usize,
    /// The axis that grows.
    pub axis: i64,
}

/// The inputs and the outputs of a body that come before the carried values.
const LEADING_INPUTS: usize = 2;
const LEADING_OUTPUTS: usize = 1;

/// Takes such concatenations out of a loop's body.
pub(super) fn extract(body: &mut Code, carried: usize) -> Vec<Append> {
    let mut appends = Vec::new();
    for carried in 0..carried {
        let Some((concat, axis)) = concatenation(body, carried) else {
            continue;
        };
        let main = body.module.main();
        let mut outputs = body.module.take_outputs(main);
        outputs[LEADING_OUTPUTS + carried].object = body.module[concat].inputs()[1];
        for port in outputs {
            body.module.add_output(main, port);
        }
        discard(body, concat);
        appends.push(Append { carried, axis });
    }
    appends
}

/// The concatenation that alone reads a carried value, and only gives the next one.
fn concatenation(body: &Code, carried: usize) -> Option<(InstrId, i64)> {
    let module = &body.module;
    let old = module.inputs()[LEADING_INPUTS + carried].object;
    let new = module.outputs()[LEADING_OUTPUTS + carried].object;
    let id = module.bag_of(new).producer()?;
    let (&Op::Concat(axis), &[first, piece]) = (module[id].op()?, module[id].inputs()) else {
        return None;
    };
    let outputs = module
        .outputs()
        .iter()
        .map(|port| module[port.object].bag());
    let only_grows = first == old
        && module[id].outputs() == [new]
        && module[piece].bag() != module[old].bag()
        && module.bag_of(old).reads().len() == 1
        && !module.bag_of(old).is_output()
        && module.bag_of(new).reads().len() == 0
        && outputs.filter(|&bag| bag == module[new].bag()).count() == 1;
    let is_plain = [old, new]
        .iter()
        .all(|&x| module[x].shape().is_none() && module[x].element() == module[piece].element());
    (only_grows && is_plain).then_some((id, axis))
}
