//! Code for any input shapes, and the routines that it has been planned as.

use std::collections::HashSet;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use coco_ir::Code;
use enco_passes::{Cut, Pipeline, Segments};
use neurun_core::{Location, Program};
use nncc_core::{Shape, Tensor};

use crate::cache::Cache;
use crate::segmented::Segmented;
use crate::{Backends, Result, Staged, lower};

/// About what a step or a bag takes, with its names and parameters.
const ITEM_BYTES: usize = 768;

/// Prepared code, which can be planned for any shapes that its inputs allow.
pub struct Function {
    /// Functions with one number share their routines.
    id: u64,
    code: Code,
    segmented: OnceLock<Option<Segmented>>,
}

impl Function {
    /// Wraps code that has been through [`enco_passes::prepare`].
    pub fn new(code: Code) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self {
            id: NEXT.fetch_add(1, Ordering::Relaxed),
            code,
            segmented: OnceLock::new(),
        }
    }

    /// Wraps code that differs from its own only in names.
    pub(crate) fn twin(&self, code: Code) -> Self {
        Self {
            id: self.id,
            ..Self::new(code)
        }
    }

    /// The code.
    pub fn code(&self) -> &Code {
        &self.code
    }
}

/// A function for one set of input shapes.
pub enum Routine {
    /// All its shapes are known.
    Static(Program),
    /// Some of its shapes depend on values.
    Staged(Box<Staged>),
}

/// Plans functions, and keeps the latest results. Threads may share it, and none waits while
/// another plans.
pub struct Compiler {
    backends: Backends,
    evaluator: Backends,
    optimize: bool,
    segments: bool,
    prefers_attention: bool,
    cache: Cache<Key, Arc<Routine>>,
}

#[derive(PartialEq, Eq, Hash)]
struct Key {
    function: u64,
    shapes: Vec<Shape>,
    frozen: Vec<(usize, Tensor)>,
}

impl Compiler {
    /// A compiler that plans for `backends`, folds constants on `evaluator` and keeps about
    /// `cache_bytes` of routines, not counting their weights.
    pub fn new(backends: Backends, evaluator: Backends, cache_bytes: usize) -> Self {
        Self {
            prefers_attention: backends.prefer_attention(),
            backends,
            evaluator,
            optimize: true,
            segments: true,
            cache: Cache::new(cache_bytes),
        }
    }

    /// With `false`, it runs only the passes that it cannot do without.
    #[must_use]
    pub fn optimize(self, optimize: bool) -> Self {
        Self { optimize, ..self }
    }

    /// With `false`, it plans every function as a whole.
    #[must_use]
    pub fn segments(self, segments: bool) -> Self {
        Self { segments, ..self }
    }

    /// The passes that make code fit to be a [`Function`].
    pub fn preparation(&self) -> Pipeline<'_> {
        (if self.optimize {
            Pipeline::prepare
        } else {
            Pipeline::prepare_plainly
        })(&self.evaluator)
    }

    /// The passes that it runs on a function for these input shapes.
    pub fn specialization<'a>(&'a self, shapes: &'a [Shape]) -> Pipeline<'a> {
        let pipeline = match (self.optimize, self.prefers_attention) {
            (true, true) => Pipeline::specialize_with_attention,
            (true, false) => Pipeline::specialize,
            (false, _) => Pipeline::specialize_plainly,
        };
        pipeline(shapes, &self.evaluator)
    }

    /// What it plans for.
    pub fn backends(&self) -> &Backends {
        &self.backends
    }

    /// What it folds constants on.
    pub fn evaluator(&self) -> &Backends {
        &self.evaluator
    }

    /// Whether [`call`](Self::call) runs the function in segments, which new shapes cost less than
    /// they do a whole [`routine`](Self::routine).
    pub fn is_segmented(&self, function: &Function) -> bool {
        self.segmented(function).is_some()
    }

    /// A device is better off with the whole, which leaves its tensors there.
    pub(crate) fn segmented<'a>(&self, function: &'a Function) -> Option<&'a Segmented> {
        if !self.optimize || !self.segments || self.backends.has_remote() {
            return None;
        }
        function
            .segmented
            .get_or_init(|| Segments::of(&function.code).map(Segmented::new))
            .as_ref()
    }

    /// The routine for inputs of these shapes.
    pub fn routine(&self, function: &Function, shapes: Vec<Shape>) -> Result<Arc<Routine>> {
        self.frozen_routine(function, shapes, Vec::new())
    }

    /// The same, after the inputs that are named by these numbers have become constants.
    pub(crate) fn frozen_routine(
        &self,
        function: &Function,
        shapes: Vec<Shape>,
        frozen: Vec<(usize, Tensor)>,
    ) -> Result<Arc<Routine>> {
        let key = Key {
            function: function.id,
            shapes,
            frozen,
        };
        if let Some(routine) = self.cache.get(&key) {
            return Ok(routine);
        }
        let mut code = function.code.clone();
        for (number, value) in &key.frozen {
            enco_passes::freeze(&mut code, &number.to_string(), value)?;
        }
        self.specialization(&key.shapes).run(&mut code)?;
        let routine = match Cut::of(&code)? {
            None => Routine::Static(lower(&code, &self.backends)?),
            Some(stage) => Routine::Staged(Box::new(Staged::new(stage, &self.backends)?)),
        };
        let bytes = footprint(&function.code, &code, &routine);
        let routine = Arc::new(routine);
        self.cache.insert(key, routine.clone(), bytes);
        Ok(routine)
    }
}

/// About what `routine` keeps alive beyond the weights of `general`, from which `special` was made.
fn footprint(general: &Code, special: &Code, routine: &Routine) -> usize {
    let (program, bags) = match routine {
        Routine::Static(program) => (program, 0),
        Routine::Staged(staged) => (&staged.head, 2 * special.module.bags().len()),
    };
    let weights: HashSet<_> = general
        .data
        .iter()
        .map(|(_, value)| value.bytes().key())
        .collect();
    let folded = special
        .data
        .iter()
        .map(|(_, value)| value.bytes())
        .filter(|bytes| !weights.contains(&bytes.key()));
    // Backends make small tables anew for each program, and share large ones.
    let tables = program
        .steps()
        .flat_map(|step| &step.inputs)
        .map(|location| match location {
            Location::Constant(bytes) => ITEM_BYTES / 4 + bytes.len().min(ITEM_BYTES),
            _ => 0,
        });
    (1 + program.steps().count() + bags) * ITEM_BYTES
        + folded.map(|bytes| bytes.len()).chain(tables).sum::<usize>()
}
