//! Plans functions as wholes, and keeps the results.

use std::collections::HashSet;
use std::sync::Arc;

use coco_ir::{Code, Port};
use enco_passes::{AttentionRecognition, DeadCodeElimination, Pipeline, Segments};
use neurun_core::{Location, ProgramBuilder};
use nncc_core::{Dim, Shape};

use crate::bind::Straight;
use crate::cache::Cache;
use crate::key::Key;
use crate::segmented::Segmented;
use crate::{Backends, Function, Result, Routine, Staged, lower};

/// About what a step or a bag takes, with its names and parameters.
const ITEM_BYTES: usize = 768;

/// Plans functions, and keeps the latest results. Threads may share it, and none waits while
/// another plans.
pub struct Compiler {
    backends: Backends,
    evaluator: Backends,
    optimize: bool,
    prefers_attention: bool,
    cache: Cache<(u64, Key), Arc<Routine>>,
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
            cache: Cache::new(cache_bytes),
        }
    }

    /// With `false`, it runs only the passes that it cannot do without.
    #[must_use]
    pub fn optimize(self, optimize: bool) -> Self {
        Self { optimize, ..self }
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

    /// Whether a function is best run as its [`routine`](Self::routine) for these shapes. If not, a
    /// [`Runner`](crate::Runner) binds it, which costs far less for each new shape.
    ///
    /// The costly searches are kept for the shapes that the file states or suggests, and for
    /// backends that cannot bind.
    pub fn plans_whole(&self, function: &Function, shapes: &[Shape]) -> bool {
        let module = &function.code().module;
        let is_stated = |(port, shape): (&Port, &Shape)| {
            let is_usual = |(dim, &len): (&Dim, &usize)| match *dim {
                Dim::Fixed(_) => true,
                Dim::Open { default, .. } => default == Some(len),
            };
            let dims = port.dims.as_ref();
            module[port.object].shape().is_some()
                || dims.is_some_and(|dims| dims.iter().zip(shape.iter()).all(is_usual))
        };
        !self.optimize
            || !self.backends.take_templates()
            || module.inputs().iter().zip(shapes).all(is_stated)
    }

    /// The routine for inputs of these shapes.
    pub fn routine(&self, function: &Function, shapes: Vec<Shape>) -> Result<Arc<Routine>> {
        self.specialized(
            function,
            Key {
                shapes,
                values: Vec::new(),
            },
        )
    }

    /// The same, where the inputs that the key has values for become constants. Those are named by
    /// their positions.
    pub(crate) fn specialized(&self, function: &Function, key: Key) -> Result<Arc<Routine>> {
        self.cached(function, key, |key| {
            let mut code = function.code().clone();
            let mut shapes = key.shapes.clone();
            for (position, value) in key.values.iter().rev() {
                enco_passes::freeze(&mut code, &position.to_string(), value)?;
                shapes.remove(*position);
            }
            self.specialization(&shapes).run(&mut code)?;
            let module = &code.module;
            let is_static = module
                .region_instrs(module.main())
                .all(|instr| enco_passes::is_static(&code, instr));
            let folded = folded_bytes(function.code(), &code);
            let routine = match is_static {
                true => Routine::Static(lower(&code, &self.backends)?),
                false => Routine::Staged(Box::new(self.staged(code, shapes)?)),
            };
            Ok((Arc::new(routine), folded))
        })
    }

    fn staged(&self, code: Code, shapes: Vec<Shape>) -> Result<Staged> {
        let function = Function::new(code);
        let head = match self.segmented(&function)?.head(&shapes) {
            Some((straight, key)) => match &*self.bound(straight, key)? {
                Routine::Static(program) => program.clone(),
                Routine::Staged(_) => unreachable!("binding gives a program"),
            },
            None => ProgramBuilder::new().finish(Vec::new())?,
        };
        Ok(Staged { head, function })
    }

    /// The program for a straight segment. Only one that took a whole plan is worth keeping.
    pub(crate) fn bound(&self, straight: &Straight, key: Key) -> Result<Arc<Routine>> {
        if self.backends.take_templates() {
            return straight.bind(self, &key);
        }
        self.cached(&straight.function, key, |key| {
            Ok((straight.bind(self, key)?, 0))
        })
    }

    pub(crate) fn segmented<'a>(&self, function: &'a Function) -> Result<&'a Segmented> {
        let cut = || {
            let mut code = function.code().clone();
            if self.optimize && self.prefers_attention {
                Pipeline::default()
                    .then(AttentionRecognition)
                    .then(DeadCodeElimination)
                    .run(&mut code)?;
            }
            Segmented::new(Segments::of(code), function.code().module.inputs().len())
        };
        function
            .segmented
            .get_or_init(cut)
            .as_ref()
            .map_err(Clone::clone)
    }

    /// `plan` gives a routine, and the bytes that it keeps alive beside its steps.
    fn cached(
        &self,
        function: &Function,
        key: Key,
        plan: impl FnOnce(&Key) -> Result<(Arc<Routine>, usize)>,
    ) -> Result<Arc<Routine>> {
        let key = (function.id, key);
        if let Some(routine) = self.cache.get(&key) {
            return Ok(routine);
        }
        let (routine, bytes) = plan(&key.1)?;
        self.cache
            .insert(key, routine.clone(), bytes + footprint(&routine));
        Ok(routine)
    }
}

/// The size of the constants that `special` has and `general` has not.
fn folded_bytes(general: &Code, special: &Code) -> usize {
    let weights: HashSet<_> = general
        .data
        .iter()
        .map(|(_, value)| value.bytes().key())
        .collect();
    let constants = special.data.iter().map(|(_, value)| value.bytes());
    constants
        .filter(|bytes| !weights.contains(&bytes.key()))
        .map(|bytes| bytes.len())
        .sum()
}

/// About what a routine takes without its weights.
fn footprint(routine: &Routine) -> usize {
    let (program, bags) = match routine {
        Routine::Static(program) => (program, 0),
        // It is held as code, as segments and as templates.
        Routine::Staged(staged) => (&staged.head, 3 * staged.function.code().module.bags().len()),
    };
    // Backends make small tables anew for each program, and share large ones.
    let tables = program
        .steps()
        .flat_map(|step| &step.inputs)
        .map(|location| match location {
            Location::Constant(bytes) => ITEM_BYTES / 4 + bytes.len().min(ITEM_BYTES),
            _ => 0,
        });
    (1 + program.steps().count() + bags) * ITEM_BYTES + tables.sum::<usize>()
}
