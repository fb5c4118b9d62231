//! Passes, and the order in which they run.

use coco_ir::Code;
use nncc_core::Shape;

use crate::folding::Budgeted;
use crate::{
    ActivationFolding, AlgebraicSimplification, AttentionRecognition, CopyElimination,
    DeadChannelElimination, DeadCodeElimination, DequantizationCloning, Error, Evaluator,
    GateRecognition, KernelLayoutConversion, LayerQuantization, MovementQuantization,
    NormalizationRecognition, PaddingFolding, RealLayerQuantization, Result, ScalarNormalization,
    ScaleFolding, Specialization, Split, SubexpressionElimination, SumQuantization,
    TransposedWeights, TranspositionFolding, ViewLowering, can_plan,
};

/// A rewrite that takes valid code to valid code with the same results.
pub trait Pass {
    /// A few lowercase words, for observers and errors.
    fn name(&self) -> &str;

    /// Rewrites `code`.
    fn run(&self, code: &mut Code) -> Result<()>;
}

impl<P: Pass + ?Sized> Pass for &P {
    fn name(&self) -> &str {
        (**self).name()
    }

    fn run(&self, code: &mut Code) -> Result<()> {
        (**self).run(code)
    }
}

/// Passes in order. Debug builds verify the code after each.
#[derive(Default)]
pub struct Pipeline<'a> {
    passes: Vec<Box<dyn Pass + 'a>>,
}

impl<'a> Pipeline<'a> {
    /// What runs once per model, when shapes may still be unknown.
    pub fn prepare(evaluator: &'a dyn Evaluator) -> Self {
        let [early_folding, constant_folding] = Budgeted::pair(evaluator);
        Self::default()
            .then(DeadCodeElimination)
            .then(TransposedWeights)
            .then(early_folding)
            .then(DeadCodeElimination)
            .then(CopyElimination)
            .then(ScalarNormalization)
            .then(SubexpressionElimination)
            .then(AlgebraicSimplification)
            .then(ActivationFolding)
            .then(MovementQuantization)
            .then(LayerQuantization)
            .then(SumQuantization)
            .then(RealLayerQuantization)
            .then(constant_folding)
            .then(KernelLayoutConversion)
            .then(GateRecognition)
            .then(NormalizationRecognition)
            .then(ScaleFolding)
            .then(PaddingFolding)
            .then(ActivationFolding)
            .then(DeadChannelElimination)
            .then(DequantizationCloning)
            .then(DeadCodeElimination)
    }

    /// What runs on prepared code for each set of input shapes. It ends with a split by
    /// [`can_plan`].
    pub fn specialize(shapes: &'a [Shape], evaluator: &'a dyn Evaluator) -> Self {
        Self::simplify(shapes, evaluator).finish()
    }

    /// The same for a target that has a kernel for attention.
    pub fn specialize_with_attention(shapes: &'a [Shape], evaluator: &'a dyn Evaluator) -> Self {
        Self::simplify(shapes, evaluator)
            .then(AttentionRecognition)
            .finish()
    }

    fn simplify(shapes: &'a [Shape], evaluator: &'a dyn Evaluator) -> Self {
        Self::default()
            .then(Specialization { shapes, evaluator })
            .then(ViewLowering)
            .then(CopyElimination)
            .then(AlgebraicSimplification)
            .then(ActivationFolding)
            .then(GateRecognition)
            .then(NormalizationRecognition)
    }

    fn finish(self) -> Self {
        self.then(TranspositionFolding)
            .then(PaddingFolding)
            .then(DeadCodeElimination)
            .then(Split(can_plan))
    }

    /// Only those passes of [`prepare`](Self::prepare) without which nothing can run.
    pub fn prepare_plainly(evaluator: &'a dyn Evaluator) -> Self {
        Self::default()
            .then(Budgeted::alone(evaluator))
            .then(KernelLayoutConversion)
            .then(DeadCodeElimination)
    }

    /// Only those passes of [`specialize`](Self::specialize) without which nothing can run.
    pub fn specialize_plainly(shapes: &'a [Shape], evaluator: &'a dyn Evaluator) -> Self {
        Self::default()
            .then(Specialization { shapes, evaluator })
            .then(ViewLowering)
            .then(DeadCodeElimination)
            .then(Split(can_plan))
    }

    /// Appends `pass`.
    #[must_use]
    pub fn then(mut self, pass: impl Pass + 'a) -> Self {
        self.passes.push(Box::new(pass));
        self
    }

    /// Leaves out the passes that have the name of `pass`.
    #[must_use]
    pub fn without(mut self, pass: impl Pass) -> Self {
        self.passes.retain(|other| other.name() != pass.name());
        self
    }

    /// Runs all passes.
    pub fn run(&self, code: &mut Code) -> Result<()> {
        self.run_observed(code, |_, _| ())
    }

    /// Runs all passes, and shows `observer` the name of each with the code that it leaves.
    pub fn run_observed(
        &self,
        code: &mut Code,
        mut observer: impl FnMut(&str, &Code),
    ) -> Result<()> {
        for pass in &self.passes {
            pass.run(code)?;
            observer(pass.name(), code);
            if cfg!(debug_assertions) {
                code.verify().map_err(|faults| Error::Broken {
                    pass: pass.name().into(),
                    faults,
                })?;
            }
        }
        Ok(())
    }
}

/// Runs [`Pipeline::prepare`].
pub fn prepare(code: &mut Code, evaluator: &dyn Evaluator) -> Result<()> {
    Pipeline::prepare(evaluator).run(code)
}

/// Runs [`Pipeline::specialize`], with one shape for each of the model's inputs.
pub fn specialize(code: &mut Code, shapes: &[Shape], evaluator: &dyn Evaluator) -> Result<()> {
    Pipeline::specialize(shapes, evaluator).run(code)
}
