//! Fixing what a model is given: the shapes or values of its inputs, and its seed.

use coco_ir::{BagKind, Code, Module, Port};
use nncc_core::{Op, Shape, Tensor};

use crate::edit::bind_shape;
use crate::folding::Budget;
use crate::{ConstantFolding, Error, Evaluator, Pass, Result};

/// Gives each of the model's inputs a shape that its declared axes allow, and works out what
/// follows by [`ConstantFolding`]. The two are one pass because only the second shows whether the
/// shapes suit the model.
pub struct Specialization<'a> {
    /// One for each input, in order.
    pub shapes: &'a [Shape],
    /// For folding.
    pub evaluator: &'a dyn Evaluator,
}

impl Pass for Specialization<'_> {
    fn name(&self) -> &str {
        "specialization"
    }

    fn run(&self, code: &mut Code) -> Result<()> {
        let ports = code.module.inputs().to_vec();
        if ports.len() != self.shapes.len() {
            return Err(Error::InputCount {
                expected: ports.len(),
                given: self.shapes.len(),
            });
        }
        ports
            .iter()
            .zip(self.shapes)
            .try_for_each(|(port, shape)| bind(&mut code.module, port, shape))?;
        ConstantFolding(&Budget::new(self.evaluator)).run(code)
    }
}

/// Turns the input `name` into a constant with the stored values of `value`. Later inputs move up
/// by one.
///
/// Call it before [`prepare`](crate::prepare), which then folds what follows from the value.
pub fn freeze(code: &mut Code, name: &str, value: &Tensor) -> Result<()> {
    let refuse = |cause: String| Error::Input {
        name: name.into(),
        cause,
    };
    let module = &mut code.module;
    let Some(index) = module.inputs().iter().position(|port| port.name == name) else {
        let names: Vec<_> = module.inputs().iter().map(|port| &port.name).collect();
        return Err(refuse(format!(
            "the model has no such input, only {names:?}"
        )));
    };
    let port = module.inputs()[index].clone();
    let bag = module[port.object].bag();
    let element = module[port.object].element();
    if element.dtype != value.dtype() {
        return Err(refuse(format!(
            "expected {} elements, found {}",
            element.dtype,
            value.dtype()
        )));
    }
    let value = value
        .with_type(element.shaped(value.shape().clone()))
        .map_err(|cause| refuse(cause.to_string()))?;
    bind(module, &port, value.shape())?;
    module.remove_input(module.main(), index);
    module.set_kind(bag, BagKind::Constant);
    code.data.insert(bag, value);
    Ok(())
}

/// Makes every random operator draw other numbers for each `seed`, and with 0 those that it did.
pub fn reseed(code: &mut Code, seed: u64) {
    /// Any large odd number keeps seeds apart, and spreads small ones over all bits.
    const SPREAD: u64 = 0x2545_f491_4f6c_dd1d;
    for instr in code.module.all_instrs() {
        if let Some(Op::Random { seed: own }) = code.module.op_mut(instr) {
            *own ^= seed.wrapping_mul(SPREAD);
        }
    }
}

/// Refuses a shape that the declared axes of an input do not allow.
pub fn admit(port: &Port, shape: &Shape) -> Result<()> {
    if port.admits(shape) {
        return Ok(());
    }
    let dims: Vec<_> = port
        .dims
        .iter()
        .flatten()
        .map(ToString::to_string)
        .collect();
    Err(Error::Input {
        name: port.name.clone(),
        cause: format!("expected the shape [{}], found {shape}", dims.join(", ")),
    })
}

fn bind(module: &mut Module, port: &Port, shape: &Shape) -> Result<()> {
    let refuse = |cause: String| Error::Input {
        name: port.name.clone(),
        cause,
    };
    admit(port, shape)?;
    bind_shape(module, port.object, shape.clone())
        .map(drop)
        .map_err(|cause| refuse(cause.to_string()))
}
