//! Kernel layout conversion.

use std::collections::HashMap;

use coco_ir::{
    BagKind, Code, Generic, Instr, InstrId, InstrKind, KernelIndex, KernelLayout, LayoutId, Nchw,
    Nhwc, Object, ObjectId, Place,
};
use nncc_core::{Buffer, Op, Tensor};

use crate::{Error, Pass, Result};

/// Brings the filter of every convolution into [`Nhwc`]: a constant now, and any other by a
/// transposition at run time, which only the built-in layouts allow.
///
/// It comes after constant folding, so that weights which are cast or dequantised first are
/// constants too.
pub struct KernelLayoutConversion;

impl Pass for KernelLayoutConversion {
    fn name(&self) -> &str {
        "kernel layout conversion"
    }

    fn run(&self, code: &mut Code) -> Result<()> {
        // Convolutions that shared a filter go on sharing it.
        let mut converted = HashMap::new();
        for conv in code.module.all_instrs() {
            let (Some(Op::Conv(_)), &[_, filter, ..]) =
                (code.module[conv].op(), code.module[conv].inputs())
            else {
                continue;
            };
            let old = code.module[filter].clone();
            let Some(layout) = old
                .layout()
                .filter(|layout| layout.id() != LayoutId::of::<Nhwc>())
            else {
                continue;
            };
            let new = match code.value(filter).map(|value| value.into_owned()) {
                Some(value) => converted
                    .entry((
                        old.bag(),
                        value.ty().clone(),
                        layout.id(),
                        layout.to_string(),
                    ))
                    .or_insert_with(|| {
                        reorder(&value, &**layout).map(|value| code.add_constant(old.name(), value))
                    })
                    .clone(),
                None => transpose(code, conv, filter, &**layout),
            };
            let new = new.map_err(|cause| Error::at(&code.module, conv, cause))?;
            code.module.set_input(conv, 1, new);
            code.release(old.bag());
        }
        Ok(())
    }
}

/// Whether the layout is known to be nothing but an order of axes.
fn is_strided(layout: &dyn KernelLayout) -> bool {
    [LayoutId::of::<Nchw>(), LayoutId::of::<Generic>()].contains(&layout.id())
}

fn transpose(
    code: &mut Code,
    conv: InstrId,
    filter: ObjectId,
    layout: &dyn KernelLayout,
) -> nncc_core::Result<ObjectId> {
    if !is_strided(layout) {
        return Err(nncc_core::Error::Invalid(format!(
            "a filter in the layout {layout} must be a constant"
        )));
    }
    let old = &code.module[filter];
    let order = layout.axes().to_nhwc();
    let shape = old
        .ty()
        .map(|ty| layout.reordered(ty))
        .transpose()?
        .map(|ty| ty.shape);
    let home = Object::new(old.name(), layout.reordered_element(&old.element()), shape);
    let new = code.module.add_bag(BagKind::Temporary, home);
    let order = code.add_constant("", Tensor::vector(&order.map(|axis| axis as i64))?);
    let instr = Instr::new(InstrKind::Eval(Op::Transpose), &[filter, order], &[new]);
    code.module.add_instr(
        Place::Before(conv),
        instr.named(code.module[conv].names().to_vec()),
    );
    Ok(new)
}

fn reorder(filter: &Tensor, layout: &dyn KernelLayout) -> nncc_core::Result<Tensor> {
    let ty = layout.reordered(filter.ty())?;
    let order = layout.axes().to_nhwc();
    if is_strided(layout) {
        return filter.transposed(&order, ty);
    }
    let mut to = Buffer::zeroed(ty.bytes())?;
    let dims = filter.shape().permuted(order)?;
    map_elements(filter.bytes(), &mut to, ty.dtype.size(), &dims, layout)?;
    Tensor::new(ty, to.into())
}

/// Asks the layout for each element of a filter that has the lengths `dims` in [`Nhwc`].
fn map_elements(
    from: &[u8],
    to: &mut [u8],
    size: usize,
    dims: &[usize],
    layout: &dyn KernelLayout,
) -> nncc_core::Result<()> {
    let lengths = KernelIndex {
        n: dims[0],
        row: dims[1],
        column: dims[2],
        channel: dims[3],
    };
    for (flat, element) in to.chunks_exact_mut(size).enumerate() {
        let pixel = flat / lengths.channel;
        let channel = flat % lengths.channel;
        let line = pixel / lengths.column;
        let column = pixel % lengths.column;
        let index = KernelIndex {
            n: line / lengths.row,
            row: line % lengths.row,
            column,
            channel,
        };
        let outside =
            || nncc_core::Error::Invalid(format!("the layout {layout} points outside the filter"));
        element.copy_from_slice(
            from.chunks_exact(size)
                .nth(layout.position(lengths, index))
                .ok_or_else(outside)?,
        );
    }
    Ok(())
}
