//! Holds large weights once.

use std::collections::HashMap;

use coco_ir::{BagId, Code, Module};
use neurun_cpu::{Cpu, MatrixUse};
use nncc_core::op::{Conv, Indexing};
use nncc_core::{Blob, BlobKey, DType, Op, Shape, Tensor, Transposed};

use crate::Result;

/// Replaces each matrix that `cpu` would rather [hold](Cpu::hold) in its own form, in the prepared
/// code and in its source. A filter that has been transposed then stands for its source too. They go
/// one at a time, so only one is ever there twice.
pub(crate) fn hold(cpu: &Cpu, prepared: &mut Code, source: &mut Code) -> Result<()> {
    let sources = sharers(source);
    let mut in_order: Vec<_> = sharers(prepared).into_values().collect();
    in_order.sort_unstable();
    for bags in in_order {
        let old = prepared
            .data
            .get(bags[0])
            .expect("it was found there")
            .clone();
        let usage = usage(&prepared.module, &bags, old.shape());
        let held = usage
            .map(|usage| cpu.hold(&old, usage))
            .transpose()?
            .flatten();
        let transposed = old.bytes().encoding::<Transposed>();
        let new = match (held, transposed) {
            (Some(held), _) => held.bytes().clone(),
            (None, Some(_)) => old.bytes().detached()?,
            (None, None) => continue,
        };
        replace(prepared, &bags, &new)?;
        let (original, stand_in) = match transposed {
            Some(transposed) => (
                transposed.source(),
                transposed.source_from(new)?.bytes().clone(),
            ),
            None => (&old, new),
        };
        replace(
            source,
            sources
                .get(&original.bytes().key())
                .map_or(&[], |bags| bags),
            &stand_in,
        )?;
    }
    Ok(())
}

/// The bags that have each run of bytes as their value.
fn sharers(code: &Code) -> HashMap<BlobKey, Vec<BagId>> {
    let mut sharers: HashMap<_, Vec<_>> = HashMap::new();
    for (bag, value) in code.data.iter() {
        sharers.entry(value.bytes().key()).or_default().push(bag);
    }
    sharers
}

fn replace(code: &mut Code, bags: &[BagId], bytes: &Blob) -> Result<()> {
    for &bag in bags {
        let ty = code.data.get(bag).expect("it was found there").ty().clone();
        code.data.insert(bag, Tensor::new(ty, bytes.clone())?);
    }
    Ok(())
}

/// How the bags are read, if that is only ever as this one matrix.
fn usage(module: &Module, bags: &[BagId], shape: &Shape) -> Option<MatrixUse> {
    let mut found = None;
    for &bag in bags {
        (!module[bag].is_output()).then_some(())?;
        for instr in module[bag].reads().map(|instr| &module[instr]) {
            let mut operands = instr.inputs().iter().map(|&x| &module[x]).enumerate();
            let (position, object) = operands.find(|(_, x)| x.bag() == bag)?;
            let own = object.shape().filter(|own| own.first() == shape.first())?;
            let usage = match (instr.op()?, position) {
                (Op::MatMul(product), 1) if own == shape && product.transpose_b => {
                    MatrixUse::RowFilters
                }
                (Op::MatMul(_), 1) if own == shape => MatrixUse::ColumnFilters,
                (Op::BlockwiseMatMul(_), 1) => MatrixUse::Words,
                (Op::BlockwiseMatMul(_), 2) if own.rank() > 1 => MatrixUse::Scales,
                (Op::Conv(conv), 1) if object.dtype() == DType::F32 && is_plain(conv, own) => {
                    MatrixUse::Words
                }
                (Op::Gather(Indexing::Slices { axis: 0, batch: 0 }), 0) => MatrixUse::Table,
                _ => return None,
            };
            found = Some(match (found.unwrap_or(usage), usage) {
                (earlier, usage) if earlier == usage => usage,
                (MatrixUse::Table, other) | (other, MatrixUse::Table)
                    if other != MatrixUse::ColumnFilters =>
                {
                    other
                }
                _ => return None,
            });
        }
    }
    found
}

/// Whether a convolution reads its filters only as they are packed. Those that are depthwise or
/// deep do not, and those of 3x3 at stride 1 may be transformed by Winograd's method.
fn is_plain(conv: &Conv, filters: &Shape) -> bool {
    let is_strided = conv.window.strides.iter().any(|&stride| stride > 1);
    match *filters.dims() {
        [_, 3, 3, _] if !is_strided => false,
        [count, _, depth] | [count, _, _, depth] => count > 8 && depth > 1,
        _ => false,
    }
}
