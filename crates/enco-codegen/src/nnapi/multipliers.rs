//! Android's multipliers for quantised convolutions and matrix products, stated so that the kernels
//! use them.
//!
//! A sum is rescaled by `input * filter / output`. Android takes the product in f32 and the kernels
//! may take it in f64, which now and then moves a value by a step. With an input scale of 1 and the
//! f32 product as the filter's, both agree.

use coco_ir::{InstrId, Module, Object, ObjectId};
use nncc_core::{ElementType, Op, Quant, Result};

/// Restates `instr` if it is such a layer, and tells whether it is.
pub(super) fn take_products_in_f32(module: &mut Module, instr: InstrId) -> Result<bool> {
    let (Some(Op::Conv(_) | Op::ConvTranspose(_) | Op::MatMul(_)), &[x, filter, ..]) =
        (module[instr].op(), module[instr].inputs())
    else {
        return Ok(false);
    };
    let Some((scale, zero_point)) = module[x].quant().and_then(Quant::uniform) else {
        return Ok(false);
    };
    let Some(weights) = module[filter].quant() else {
        return Ok(false);
    };
    let products: Vec<_> = weights
        .scales()
        .iter()
        .map(|weight| scale * weight)
        .collect();
    let products = match weights.axis() {
        Some(axis) => Quant::per_axis(axis, &products, weights.zero_points())?,
        None => Quant::per_tensor(products[0], weights.zero_points()[0])?,
    };
    let x = relabelled(module, x, Quant::per_tensor(1.0, zero_point)?);
    let filter = relabelled(module, filter, products);
    module.set_input(instr, 0, x);
    module.set_input(instr, 1, filter);
    Ok(true)
}

/// The stored values of `x` under another quantisation.
fn relabelled(module: &mut Module, x: ObjectId, quant: Quant) -> ObjectId {
    let old = &module[x];
    let element = ElementType {
        dtype: old.dtype(),
        quant: Some(quant),
    };
    let new = Object::new(old.name(), element, old.shape().cloned());
    module.add_object(old.bag(), new)
}
