//! Splitting a model for the Android Neural Networks API.

use enco_codegen::nnapi::{FeatureLevel, Split};
use neurun_cpu::Cpu;

use crate::{Model, Result, Shape};

impl Model {
    /// What [`Emit::Nnapi`](crate::Emit::Nnapi) gives to NNAPI for these input shapes, and why it
    /// keeps the rest.
    pub fn split_for_nnapi(&self, shapes: &[Shape], level: FeatureLevel) -> Result<Split> {
        let mut code = self.code().clone();
        enco_passes::specialize(&mut code, shapes, self.0.compiler.evaluator())?;
        Ok(Split::new(code, level, Cpu::for_target(self.isa()).into())?)
    }
}
