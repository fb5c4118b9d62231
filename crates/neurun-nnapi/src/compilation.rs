//! A model's programs: one for each set of input shapes, and of those input values that shapes
//! depend on.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use neurun_core::{Backend, Plan, Program, Workspace};
use neurun_cpu::Cpu;
use nncc_core::TensorType;

use crate::error::{Result, Status, in_state};
use crate::hashing::Hashing;
use crate::model::Model;
use crate::translate::{self, Feed};

/// The most programs that one compilation keeps.
const MAX_VARIANTS: usize = 16;

/// `ANeuralNetworksCompilation`
pub struct Compilation {
    model: Arc<Model>,
    /// Whether the client named the device, which deadlines and timing ask for.
    pub(crate) for_device: bool,
    /// Set by finishing, whether or not that succeeds.
    outcome: Option<Option<Arc<Compiled>>>,
}

impl Compilation {
    pub(crate) fn new(model: Arc<Model>, for_device: bool) -> Self {
        Self {
            model,
            for_device,
            outcome: None,
        }
    }

    pub(crate) fn check_open(&self) -> Result {
        in_state(self.outcome.is_none(), "the compilation is finished")
    }

    pub(crate) fn finish(&mut self) -> Result {
        self.check_open()?;
        self.outcome = Some(None);
        let compiled = Compiled {
            model: self.model.clone(),
            backends: backends(),
            variants: Mutex::default(),
            workspaces: Mutex::default(),
        };
        let declared = self
            .model
            .inputs
            .iter()
            .map(|&x| self.model.operands[x].ty.known());
        let feeds: Option<Vec<_>> = declared
            .map(|ty| {
                Some(Some(Feed {
                    ty: ty?,
                    bytes: None,
                }))
            })
            .collect();
        match feeds.map(|feeds| compiled.variant(&feeds)) {
            Some(Err(error)) if error.status != Status::Incomplete => return Err(error),
            _ => self.outcome = Some(Some(Arc::new(compiled))),
        }
        Ok(())
    }

    pub(crate) fn compiled(&self) -> Result<&Arc<Compiled>> {
        let compiled = self.outcome.as_ref().and_then(Option::as_ref);
        compiled.ok_or_else(|| {
            Status::BadState.because("the compilation has not finished successfully")
        })
    }
}

pub(crate) fn backends() -> Vec<Arc<dyn Backend>> {
    // The last backend's reason for declining is the one that is reported.
    vec![Arc::new(Hashing), Arc::new(Cpu::default())]
}

/// What the executions of one compilation share.
pub(crate) struct Compiled {
    pub(crate) model: Arc<Model>,
    backends: Vec<Arc<dyn Backend>>,
    variants: Mutex<VecDeque<Arc<Variant>>>,
    /// Those that no execution is using. Clients make an execution for each run, so it cannot own
    /// one.
    workspaces: Mutex<Vec<Workspace>>,
}

pub(crate) struct Variant {
    pub(crate) program: Program,
    /// The type of each input that is not omitted.
    types: Vec<Option<TensorType>>,
    /// The inputs that were taken as constants, and their values.
    pinned: Vec<(usize, Vec<u8>)>,
}

impl Variant {
    fn suits(&self, feeds: &[Option<Feed<'_>>]) -> bool {
        let bytes = |n: usize| feeds[n].as_ref().and_then(|feed| feed.bytes);
        self.types
            .iter()
            .zip(feeds)
            .all(|(ty, feed)| ty.as_ref() == feed.as_ref().map(|feed| &feed.ty))
            && self
                .pinned
                .iter()
                .all(|(n, value)| bytes(*n) == Some(&value[..]))
    }
}

impl Compiled {
    /// The program for these inputs. Planning a new one holds up no other execution.
    pub(crate) fn variant(&self, feeds: &[Option<Feed<'_>>]) -> Result<Arc<Variant>> {
        if let Some(variant) = lock(&self.variants)
            .iter()
            .find(|variant| variant.suits(feeds))
        {
            return Ok(variant.clone());
        }
        let (graph, pinned) = translate::model(&self.model, feeds)?;
        let program = Program::from_plan(Plan::new(graph, self.backends.clone()).compile()?)?;
        let types = feeds
            .iter()
            .map(|feed| feed.as_ref().map(|feed| feed.ty.clone()))
            .collect();
        let variant = Arc::new(Variant {
            program,
            types,
            pinned,
        });
        let mut variants = lock(&self.variants);
        variants.push_front(variant.clone());
        variants.truncate(MAX_VARIANTS);
        Ok(variant)
    }

    pub(crate) fn with_workspace<T>(&self, run: impl FnOnce(&mut Workspace) -> T) -> T {
        let mut workspace = lock(&self.workspaces).pop().unwrap_or_default();
        let result = run(&mut workspace);
        lock(&self.workspaces).push(workspace);
        result
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
