//! A backend for the two operations that no model format of ours has, and so `Op` lacks.

use std::sync::Arc;

use bytemuck::{cast_slice, cast_slice_mut};
use neurun_core::{Backend, Cause, Graph, Kernel, OperandId, OperationId, Slot, Steps};
use nncc_core::{Op, Operand, TensorType};

/// `(lookups, sorted keys)`: the position of each lookup among the keys, or their count if it is missing.
pub(crate) const FIND: &str = "nnapi.find";
/// `(seeds, items, weights)`: for each seed, whether the weighted sum of the items' fingerprints is positive.
pub(crate) const SIGNS: &str = "nnapi.signs";

pub(crate) struct Hashing;

impl Backend for Hashing {
    fn name(&self) -> &str {
        "hashing"
    }

    fn supports(&self, op: &Op, _: &[Operand<'_>], _: &[&TensorType]) -> Result<(), Cause> {
        match op {
            Op::Custom(custom) if [FIND, SIGNS].contains(&custom.name.as_str()) => Ok(()),
            _ => Err("it does not hash".into()),
        }
    }

    fn compile(&self, graph: &Graph, group: &[OperationId], steps: &mut Steps) -> Result<(), Cause> {
        let operation = &graph[group[0]];
        let slots = |operands: &[OperandId]| operands.iter().copied().map(Slot::Operand).collect::<Vec<_>>();
        let (inputs, mut outputs) = (slots(&operation.inputs), slots(&operation.outputs));
        if matches!(&operation.op, Op::Custom(custom) if custom.name == FIND) {
            steps.push(Arc::new(Find), inputs, outputs);
        } else {
            let items = &graph[operation.inputs[1]].ty;
            outputs.push(steps.temporary(size_of::<f32>() + items.bytes() / items.shape[0]));
            steps.push(Arc::new(Signs), inputs, outputs);
        }
        Ok(())
    }
}

struct Find;

impl Kernel for Find {
    fn name(&self) -> String {
        FIND.into()
    }

    unsafe fn run(&self, inputs: &[*const [u8]], outputs: &[*mut [u8]]) -> Result<(), Cause> {
        // SAFETY: the buffers are valid and apart.
        let (lookups, keys, rows) = unsafe { (&*inputs[0], &*inputs[1], &mut *outputs[0]) };
        let keys: &[i32] = cast_slice(keys);
        for (row, lookup) in cast_slice_mut::<u8, i32>(rows).iter_mut().zip(cast_slice::<u8, i32>(lookups)) {
            *row = keys.binary_search(lookup).unwrap_or(keys.len()) as i32;
        }
        Ok(())
    }
}

struct Signs;

impl Kernel for Signs {
    fn name(&self) -> String {
        SIGNS.into()
    }

    unsafe fn run(&self, inputs: &[*const [u8]], outputs: &[*mut [u8]]) -> Result<(), Cause> {
        // SAFETY: the buffers are valid and apart.
        let (seeds, items, weights, bits, key) =
            unsafe { (&*inputs[0], &*inputs[1], &*inputs[2], &mut *outputs[0], &mut *outputs[1]) };
        for (bit, seed) in cast_slice_mut::<u8, i32>(bits).iter_mut().zip(seeds.chunks(size_of::<f32>())) {
            key[..seed.len()].copy_from_slice(seed);
            let mut score = 0.0;
            for (item, &weight) in items.chunks(key.len() - seed.len()).zip(cast_slice::<u8, f32>(weights)) {
                key[seed.len()..].copy_from_slice(item);
                score += f64::from(weight) * (farmhash::fingerprint64(key) as i64) as f64;
            }
            *bit = i32::from(score > 0.0);
        }
        Ok(())
    }
}
