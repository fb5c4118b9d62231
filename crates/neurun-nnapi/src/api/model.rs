//! `ANeuralNetworksModel_*`

use std::ffi::c_void;
use std::sync::Arc;

use super::memory::optional_buffer;
use super::{array, create, required, status};
use crate::Memory;
use crate::error::{Result, Status, in_state};
use crate::memory::Region;
use crate::model::{self, Operand, Source};
use crate::operand::Declared;

/// `ANeuralNetworksModel`
pub struct Model(Arc<model::Model>);

impl Model {
    pub(super) fn finished(&self) -> Result<&Arc<model::Model>> {
        in_state(self.0.is_finished(), "the model is not finished").map(|()| &self.0)
    }
}

fn open(model: Option<&mut Model>) -> Result<&mut model::Model> {
    let model = Arc::get_mut(&mut required(model)?.0).filter(|model| !model.is_finished());
    model.ok_or_else(|| Status::BadState.because("the model is finished"))
}

/// `ANeuralNetworksOperandType`
#[repr(C)]
#[allow(missing_docs)]
pub struct OperandType {
    pub code: i32,
    pub dimension_count: u32,
    pub dimensions: *const u32,
    pub scale: f32,
    pub zero_point: i32,
}

impl OperandType {
    /// # Safety
    ///
    /// `dimensions` is null or points to `dimension_count` lengths.
    pub(super) unsafe fn declared(&self) -> Result<Declared> {
        // SAFETY: the caller's contract.
        let dims = unsafe { array(self.dimensions, self.dimension_count) };
        let dims = dims.map_err(|_| Status::BadData.because("the type lacks its dimensions"))?;
        Declared::new(self.code, dims, self.scale, self.zero_point)
    }
}

/// `ANeuralNetworksSymmPerChannelQuantParams`
#[repr(C)]
#[allow(missing_docs)]
pub struct ChannelScales {
    pub axis: u32,
    pub count: u32,
    pub scales: *const f32,
}

/// Creates an empty model.
#[unsafe(no_mangle)]
pub extern "C" fn ANeuralNetworksModel_create(model: Option<&mut *mut Model>) -> i32 {
    create(model, || Ok(Model(Arc::default())))
}

/// Frees a model. Its compilations stay usable.
#[unsafe(no_mangle)]
pub extern "C" fn ANeuralNetworksModel_free(_model: Option<Box<Model>>) {}

/// Checks a model, which can then be compiled and no longer changed.
#[unsafe(no_mangle)]
pub extern "C" fn ANeuralNetworksModel_finish(model: Option<&mut Model>) -> i32 {
    status(|| open(model)?.finish())
}

/// Adds the next operand.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ANeuralNetworksModel_addOperand(
    model: Option<&mut Model>,
    ty: Option<&OperandType>,
) -> i32 {
    status(|| {
        let ty = required(ty)?;
        let model = open(model)?;
        // SAFETY: the client's contract.
        let ty = unsafe { ty.declared() }?;
        model.operands.push(Operand {
            ty,
            source: Source::Computed,
        });
        Ok(())
    })
}

/// Copies a constant's value, or marks an operand as omitted.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ANeuralNetworksModel_setOperandValue(
    model: Option<&mut Model>,
    index: i32,
    buffer: *const c_void,
    length: usize,
) -> i32 {
    status(|| {
        // SAFETY: the client's contract.
        let region = unsafe { optional_buffer(buffer, length) }?;
        open(model)?.set_value(index, region.as_ref().map(Region::read))
    })
}

/// Copies a constant's value from a memory.
#[unsafe(no_mangle)]
pub extern "C" fn ANeuralNetworksModel_setOperandValueFromMemory(
    model: Option<&mut Model>,
    index: i32,
    memory: Option<&Memory>,
    offset: usize,
    length: usize,
) -> i32 {
    status(|| {
        let memory = required(memory)?;
        open(model)?.set_value(index, Some(memory.region(offset, length, false)?.read()))
    })
}

/// Gives an operand a scale for each channel.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ANeuralNetworksModel_setOperandSymmPerChannelQuantParams(
    model: Option<&mut Model>,
    index: i32,
    parameters: Option<&ChannelScales>,
) -> i32 {
    status(|| {
        let &ChannelScales {
            axis,
            count,
            scales,
        } = required(parameters)?;
        // SAFETY: the client's contract.
        let scales = unsafe { array(scales, count) }?;
        open(model)?
            .operand_mut(index)?
            .ty
            .set_scales(axis as usize, scales)
    })
}

/// Adds an operation, if its operands have the number and the types that it takes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ANeuralNetworksModel_addOperation(
    model: Option<&mut Model>,
    code: i32,
    input_count: u32,
    inputs: *const u32,
    output_count: u32,
    outputs: *const u32,
) -> i32 {
    status(|| {
        // SAFETY: the client's contract.
        let (inputs, outputs) =
            unsafe { (array(inputs, input_count)?, array(outputs, output_count)?) };
        open(model)?.add_operation(code, inputs, outputs)
    })
}

/// Names the operands that executions provide and receive.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ANeuralNetworksModel_identifyInputsAndOutputs(
    model: Option<&mut Model>,
    input_count: u32,
    inputs: *const u32,
    output_count: u32,
    outputs: *const u32,
) -> i32 {
    // SAFETY: the client's contract.
    let (inputs, outputs) = unsafe { (array(inputs, input_count), array(outputs, output_count)) };
    status(|| open(model)?.identify(inputs?, outputs?))
}

/// Permits float16 arithmetic. The permission is never used.
#[unsafe(no_mangle)]
pub extern "C" fn ANeuralNetworksModel_relaxComputationFloat32toFloat16(
    model: Option<&mut Model>,
    _allow: bool,
) -> i32 {
    status(|| open(model).map(drop))
}
