//! The choices that are made when a model is loaded.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::sync::Arc;

use enco_lower::{Backends, Compiler};
use enco_passes::Pass;
use neurun_core::Backend;
use neurun_cpu::{Cpu, Isa};
use nncc_core::op::Definition;

use crate::rules::{self, Rule};
use crate::{Error, Result, Shape, Target, Tensor};

/// How a model is to run. The defaults are the fastest.
#[derive(Clone)]
#[must_use]
pub struct Options {
    threads: NonZeroUsize,
    isa: Option<Target>,
    cache_bytes: usize,
    frugal: bool,
    pub(crate) rounding: Rounding,
    pub(crate) signature: Option<String>,
    pub(crate) resized: BTreeMap<usize, Shape>,
    pub(crate) unoptimized: bool,
    pub(crate) seed: u64,
    pub(crate) integer_io: bool,
    /// So that no shape depends on the values of the weights.
    pub(crate) keeps_dead_channels: bool,
    backends: Vec<Arc<dyn Backend>>,
    rules: Vec<Rule>,
    pub(crate) passes: Vec<Arc<dyn Pass + Send + Sync>>,
    pub(crate) operators: Vec<Definition>,
    pub(crate) frozen: Vec<(String, Tensor)>,
}

/// Whose integer results a model is to give, bit for bit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rounding {
    /// Those of its format's own engine: LiteRT's reference kernels, or ONNX Runtime.
    #[default]
    Standard,
    /// TensorFlow Lite Micro's, for a TFLite model.
    TfliteMicro,
}

impl Default for Options {
    fn default() -> Self {
        let (frugal, rounding, backends, passes, operators, frozen) = Default::default();
        Self {
            threads: Cpu::cores(),
            isa: None,
            cache_bytes: 16 << 20,
            frugal,
            rounding,
            signature: None,
            resized: BTreeMap::new(),
            unoptimized: false,
            seed: 0,
            integer_io: false,
            keeps_dead_channels: false,
            backends,
            rules: Vec::new(),
            passes,
            operators,
            frozen,
        }
    }
}

impl Options {
    /// The most threads that one run uses. It never uses more than there are cores.
    pub fn threads(self, threads: NonZeroUsize) -> Self {
        Self { threads, ..self }
    }

    /// Uses this instruction set rather than the best one.
    pub fn isa(self, isa: Target) -> Self {
        Self {
            isa: Some(isa),
            ..self
        }
    }

    /// Plans for the least memory, at some cost in time, as a library that is compiled for size
    /// does.
    pub fn frugal(self, frugal: bool) -> Self {
        Self { frugal, ..self }
    }

    /// Chooses the integer arithmetic. It takes effect when a file is read, so not in
    /// [`Model::with_options`](crate::Model::with_options).
    pub fn rounding(self, rounding: Rounding) -> Self {
        Self { rounding, ..self }
    }

    /// Chooses which of a TFLite file's signatures to load, in place of its first subgraph. Like
    /// [`rounding`](Self::rounding), it takes effect when a file is read.
    pub fn signature(mut self, key: impl Into<String>) -> Self {
        self.signature = Some(key.into());
        self
    }

    /// Gives the input at this position of a TFLite model another shape than the file declares, such
    /// as a larger batch. It too takes effect when a file is read.
    pub fn resize(mut self, input: usize, shape: Shape) -> Self {
        self.resized.insert(input, shape);
        self
    }

    /// Chooses the numbers that random operators draw: 0 unless set. With one seed, every session
    /// and every compiled library draws the same ones, from its start or its last reset on.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Takes and gives the bytes themselves, where a quantised model has float inputs and outputs.
    /// The ports then tell their scales.
    pub fn integer_io(self, integer_io: bool) -> Self {
        Self { integer_io, ..self }
    }

    /// The memory for programs that were planned as wholes for earlier shapes, as they are for a GPU:
    /// 16 MiB unless set.
    pub fn cache_bytes(self, cache_bytes: usize) -> Self {
        Self {
            cache_bytes,
            ..self
        }
    }

    /// Simplifies and fuses nothing, so each operator runs as the file has it. That is slow, and
    /// serves as the reference of a [`Comparison`](crate::Comparison).
    pub fn unoptimized(self, unoptimized: bool) -> Self {
        Self {
            unoptimized,
            ..self
        }
    }

    /// Offers each operation to `backend` before the built-in ones, and after any that were added
    /// earlier.
    pub fn backend(mut self, backend: impl Backend + 'static) -> Self {
        self.backends.push(Arc::new(backend));
        self
    }

    /// Sends some operations to the backend of this name, wherever it supports them and however
    /// cheap they are.
    ///
    /// `operations` is an operator such as `Softmax`, the name of a node, or `*`. The last rule
    /// that fits counts.
    pub fn backend_for(
        mut self,
        operations: impl Into<String>,
        backend: impl Into<String>,
    ) -> Self {
        self.rules.push(Rule {
            operations: operations.into(),
            backend: backend.into(),
        });
        self
    }

    /// Runs `pass` on the imported code, before the built-in passes.
    pub fn pass(mut self, pass: impl Pass + Send + Sync + 'static) -> Self {
        self.passes.push(Arc::new(pass));
        self
    }

    /// Lets TFLite and ONNX files use an operator that enco lacks, for a backend to run or a pass
    /// to replace.
    pub fn operator(mut self, definition: Definition) -> Self {
        self.operators.push(definition);
        self
    }

    /// Turns the input `name` into a constant.
    pub fn set(mut self, name: impl Into<String>, value: Tensor) -> Self {
        self.frozen.push((name.into(), value));
        self
    }

    pub(crate) fn uses_only_the_cpu(&self) -> bool {
        self.backends.is_empty()
    }

    pub(crate) fn cpu(&self) -> Result<Cpu> {
        let isa = self.isa.map_or(Ok(Isa::best()), |target| {
            Isa::detect(target).ok_or(Error::Isa(target))
        })?;
        Ok(Cpu::new(isa, self.threads)
            .frugal(self.frugal)
            .plain(self.unoptimized))
    }

    pub(crate) fn compiler(&self, cpu: Arc<Cpu>) -> Result<Compiler> {
        let cpu: Arc<dyn Backend> = cpu;
        let backends: Vec<_> = self.backends.iter().cloned().chain([cpu]).collect();
        let pins = rules::pins(&self.rules, &backends)?;
        // Folded constants must not depend on the machine that folds them.
        let evaluator = Backends::new(vec![Arc::new(Cpu::new(Isa::PORTABLE, NonZeroUsize::MIN))]);
        Ok(Compiler::new(
            Backends::new(backends).pinned(pins),
            evaluator,
            self.cache_bytes,
        )
        .optimize(!self.unoptimized))
    }
}
