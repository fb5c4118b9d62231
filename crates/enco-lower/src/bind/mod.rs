//! Prepare once, bind often: a program for each new set of lengths, with no pass and no lowering.
//!
//! Binding works out the shapes of straight code. That also settles the *role* of each node, such as
//! whether a transposition moves anything. Lengths with the same roles give the same graph but for
//! its numbers, so they share a [`Template`]. A model needs few, most often one for single tokens or
//! items and one for many.

mod graph;
mod lengths;
mod nodes;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use coco_ir::Code;
use neurun_core::{Compiled, Program, ProgramBuilder, Template};
use nncc_core::{Shape, Tensor, TensorType};

use self::graph::Variables;
use self::lengths::{Fact, Lengths, Roles};
use self::nodes::Nodes;
use crate::function::Function;
use crate::key::Key;
use crate::program::{finish, initial_state};
use crate::{Backends, Compiler, Result, Routine};

/// The most templates that are kept for one segment.
const MAX_TEMPLATES: usize = 6;

/// A [straight](enco_passes::Body::Straight) segment.
pub(crate) struct Straight {
    pub(crate) function: Function,
    nodes: Nodes,
    state: Vec<Tensor>,
    /// Those that are not in use, so that no thread waits while another binds.
    binders: Mutex<Vec<Binder>>,
}

struct Binder {
    lengths: Lengths,
    /// The one that was used last comes first.
    variants: Vec<Variant>,
    /// A new session often starts with the shapes of the last.
    last: Option<(Key, Arc<Routine>)>,
}

struct Variant {
    class: Class,
    variables: Variables,
    template: Template,
}

/// Lengths of one class share a template.
#[derive(PartialEq)]
struct Class {
    roles: Roles,
    /// Each input's axes, where 2 stands for all greater lengths. An axis that is empty or single
    /// can make for decisions that suit no other length.
    inputs: Vec<Vec<usize>>,
}

impl Straight {
    pub(crate) fn new(code: Code) -> Result<Self> {
        Ok(Self {
            nodes: Nodes::of(&code),
            state: initial_state(&code)?
                .into_iter()
                .map(|(_, value)| value)
                .collect(),
            function: Function::new(code),
            binders: Mutex::default(),
        })
    }

    /// The positions of the inputs whose elements decide shapes.
    pub(crate) fn awaited(&self) -> &[usize] {
        &self.nodes.awaited
    }

    /// The program for the shapes and the awaited values in `key`.
    pub(crate) fn bind(&self, compiler: &Compiler, key: &Key) -> Result<Arc<Routine>> {
        let binder = self.binders().pop();
        let mut binder = binder.unwrap_or_else(|| Binder {
            lengths: Lengths::new(&self.nodes),
            variants: Vec::new(),
            last: None,
        });
        let routine = match binder.last.take().filter(|(last, _)| last == key) {
            Some((_, routine)) => Ok(routine),
            None => self
                .program(&mut binder, compiler, key)
                .map(|program| Arc::new(Routine::Static(program))),
        };
        binder.last = routine.clone().ok().map(|routine| (key.clone(), routine));
        self.binders().push(binder);
        routine
    }

    fn binders(&self) -> MutexGuard<'_, Vec<Binder>> {
        self.binders.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn program(&self, binder: &mut Binder, compiler: &Compiler, key: &Key) -> Result<Program> {
        let code = self.function.code();
        let types: Vec<_> = code
            .module
            .inputs()
            .iter()
            .zip(&key.shapes)
            .map(|(port, shape)| self.input_type(port, shape))
            .collect::<Result<_>>()?;
        let state = self.state.iter().map(Tensor::ty);
        let mut facts: Vec<_> = types
            .iter()
            .chain(state)
            .cloned()
            .map(Fact::unknown)
            .collect();
        for (position, value) in &key.values {
            facts[*position] = Fact::known(value.with_type(types[*position].clone())?);
        }
        binder
            .lengths
            .bind(code, &self.nodes, facts, compiler.evaluator())?;
        let plan = self.plan(binder, compiler.backends(), &key.shapes)?;

        let mut builder = ProgramBuilder::new();
        let mut inputs: Vec<_> = types.into_iter().map(|ty| builder.input(ty)).collect();
        let first_state = inputs.len();
        inputs.extend(self.state.iter().map(|value| builder.state(value.clone())));
        let outputs = &self.nodes.outputs[..code.module.outputs().len()];
        let updates = self.nodes.updates.iter().map(|n| inputs[first_state + n]);
        let updates: Vec<_> = (outputs.len()..).zip(updates).collect();
        let results = builder.plan_updating(plan, &inputs, &updates)?;
        let types = outputs.iter().map(|&y| binder.lengths.of(y).ty.clone());
        finish(builder, results.into_iter().zip(types).collect())
    }

    fn input_type(&self, port: &coco_ir::Port, shape: &Shape) -> Result<TensorType> {
        let object = &self.function.code().module[port.object];
        if let Some(stated) = object.shape().filter(|&stated| stated != shape) {
            let cause = format!(
                "{:?} has the shape {stated}, but gets {shape}",
                object.name()
            );
            return Err(nncc_core::Error::Invalid(cause).into());
        }
        Ok(object.element().shaped(shape.clone()))
    }

    fn plan(&self, binder: &mut Binder, backends: &Backends, shapes: &[Shape]) -> Result<Compiled> {
        let Binder {
            lengths, variants, ..
        } = binder;
        let build = || graph::build(self.function.code(), &self.nodes, lengths);
        if !backends.take_templates() {
            return Ok(backends.plan(build()?.0).compile()?);
        }
        let class = Class {
            roles: lengths.roles.clone(),
            inputs: shapes
                .iter()
                .map(|shape| shape.iter().map(|&len| len.min(2)).collect())
                .collect(),
        };
        for n in 0..variants.len() {
            let variant = &mut variants[n];
            if variant.class == class
                && let Ok(plan) = variant
                    .template
                    .bind(variant.variables.changes(&self.nodes, lengths))
            {
                variants[..=n].rotate_right(1);
                return Ok(plan);
            }
        }
        let (graph, variables) = build()?;
        let mut template = backends.template(graph)?;
        let plan = template.bind([])?;
        variants.truncate(MAX_TEMPLATES - 1);
        variants.insert(
            0,
            Variant {
                class,
                variables,
                template,
            },
        );
        Ok(plan)
    }
}
