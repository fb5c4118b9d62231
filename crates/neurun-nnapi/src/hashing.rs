//! A backend for the two operations that no model format of ours has, and so `Op` lacks.

use std::sync::Arc;

use bytemuck::{cast_slice, cast_slice_mut};
use neurun_core::{Backend, Cause, Clause, Contract, Graph, Kernel, OperationId, Slot, Steps};
use nncc_core::{Op, Operand, TensorType};

/// `(lookups, sorted keys)`: the position of each lookup among the keys, or their count if it is
/// missing.
pub(crate) const FIND: &str = "nnapi.find";
/// `(seeds, items, weights)`: for each seed, whether the weighted sum of the items' fingerprints is
/// positive.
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

    fn compile(
        &self,
        graph: &Graph,
        group: &[OperationId],
        steps: &mut Steps<'_>,
    ) -> Result<(), Cause> {
        let operation = &graph[group[0]];
        let is_find = matches!(&operation.op, Op::Custom(custom) if custom.name == FIND);
        let names: &[_] = if is_find {
            &["lookups", "keys", "y"]
        } else {
            &["seeds", "items", "weights", "y"]
        };
        let tensors = names
            .iter()
            .copied()
            .zip(operation.inputs.iter().chain(&operation.outputs).copied());
        let mut inputs: Vec<_> = tensors
            .clone()
            .map(|(name, x)| Clause::tensor(name, &graph[x].ty))
            .collect();
        let mut outputs = inputs.split_off(operation.inputs.len());
        if is_find {
            return steps.push(Arc::new(Find(Contract::new(inputs, outputs))), tensors);
        }
        let items = &graph[operation.inputs[1]].ty;
        let key_bytes = size_of::<f32>() + items.bytes() / items.shape[0];
        outputs.push(Clause::scratch(key_bytes));
        let operands = tensors
            .map(|(name, x)| (name, Slot::Operand(x)))
            .chain([("scratch", steps.temporary(key_bytes))]);
        steps.push(Arc::new(Signs(Contract::new(inputs, outputs))), operands)
    }
}

struct Find(Contract);

// SAFETY: it sees its buffers only as slices, and overwrites no input.
unsafe impl Kernel for Find {
    fn contract(&self) -> &Contract {
        &self.0
    }

    fn name(&self) -> String {
        FIND.into()
    }

    unsafe fn run(&self, inputs: &[*const [u8]], outputs: &[*mut [u8]]) -> Result<(), Cause> {
        // SAFETY: the buffers are valid and apart.
        let (lookups, keys, rows) = unsafe { (&*inputs[0], &*inputs[1], &mut *outputs[0]) };
        let keys: &[i32] = cast_slice(keys);
        for (row, lookup) in cast_slice_mut::<u8, i32>(rows)
            .iter_mut()
            .zip(cast_slice::<u8, i32>(lookups))
        {
            *row = keys.binary_search(lookup).unwrap_or(keys.len()) as i32;
        }
        Ok(())
    }
}

struct Signs(Contract);

// SAFETY: it sees its buffers only as slices, and overwrites no input.
unsafe impl Kernel for Signs {
    fn contract(&self) -> &Contract {
        &self.0
    }

    fn name(&self) -> String {
        SIGNS.into()
    }

    unsafe fn run(&self, inputs: &[*const [u8]], outputs: &[*mut [u8]]) -> Result<(), Cause> {
        // SAFETY: the buffers are valid and apart.
        let (seeds, items, weights, bits, key) = unsafe {
            (
                &*inputs[0],
                &*inputs[1],
                &*inputs[2],
                &mut *outputs[0],
                &mut *outputs[1],
            )
        };
        for (bit, seed) in cast_slice_mut::<u8, i32>(bits)
            .iter_mut()
            .zip(seeds.chunks(size_of::<f32>()))
        {
            key[..seed.len()].copy_from_slice(seed);
            let mut score = 0.0;
            for (item, &weight) in items
                .chunks(key.len() - seed.len())
                .zip(cast_slice::<u8, f32>(weights))
            {
                key[seed.len()..].copy_from_slice(item);
                score += f64::from(weight) * (farmhash::fingerprint64(key) as i64) as f64;
            }
            *bit = i32::from(score > 0.0);
        }
        Ok(())
    }
}
