//! The figures that describe a model.

use std::collections::BTreeMap;
use std::fmt;

use neurun_core::{Action, Program};
use serde::Serialize;

use crate::{Error, Model, Placement, Port, Result, Routine, Shape, TensorType};

/// What `enco inspect` shows. It displays as that text, and serialises as that JSON.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// The name that the file gives the model, or empty.
    pub name: String,
    /// What else the file says about it.
    pub metadata: BTreeMap<String, String>,
    /// What it takes.
    pub inputs: Vec<Port>,
    /// What it gives.
    pub outputs: Vec<Port>,
    /// How often each operator occurs, after the passes that need no input shapes.
    pub operators: BTreeMap<String, usize>,
    /// The elements of all constants.
    pub weights: usize,
    /// Their size, before they are packed for a processor.
    pub weight_bytes: usize,
    /// What is known once the shapes are.
    pub plan: Option<PlanSummary>,
    /// Why there is no `plan`.
    pub no_plan: Option<String>,
    /// Each node that no backend takes.
    pub unsupported: Vec<Unsupported>,
}

/// The cost of a run on one set of shapes. A loop's body counts once, and both sides of a branch
/// count.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PlanSummary {
    /// The shape of each input.
    pub input_shapes: Vec<Vec<usize>>,
    /// The shape of each output.
    pub output_shapes: Vec<Vec<usize>>,
    /// The calls of kernels, and the copies.
    pub steps: usize,
    /// The multiply-accumulates of convolutions and matrix products.
    pub macs: u64,
    /// A session's working memory.
    pub arena_bytes: usize,
    /// The most of it that is in use at one step, which no placement can beat.
    pub arena_lower_bound: usize,
    /// What a session keeps from run to run.
    pub state_bytes: usize,
    /// What runs where, if the model has a backend with memory of its own.
    pub placement: Option<Placement>,
}

/// A node that no backend takes.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Unsupported {
    /// Its name in the model.
    pub name: String,
    /// Its operator.
    pub op: String,
    /// What is lacking.
    pub reason: String,
}

impl Model {
    /// Describes it for these input shapes, or else for those that it fixes or suggests. It fails
    /// only on shapes that its inputs do not allow: any other obstacle to a plan is part of the
    /// description.
    pub fn summary(&self, shapes: Option<&[Shape]>) -> Result<Summary> {
        let code = self.code();
        let mut operators = BTreeMap::new();
        for instr in code.module.all_instrs() {
            *operators
                .entry(code.module[instr].kind().name())
                .or_default() += 1;
        }
        let routine = match shapes {
            Some(shapes) => self.plan(shapes),
            None => (self
                .inputs()
                .iter()
                .map(Port::default_shape)
                .collect::<Result<Vec<_>>>())
            .and_then(|shapes| self.plan(&shapes)),
        };
        let mut unsupported = Vec::new();
        let plan = match routine {
            Ok(routine) => match &*routine {
                Routine::Static(program) => Ok(PlanSummary::of(
                    program,
                    self.0.compiler.backends().has_remote(),
                )),
                Routine::Staged(_) => Err("some shapes depend on values".to_owned()),
            },
            Err(error @ Error::Argument(_)) if shapes.is_some() => return Err(error),
            Err(error) => {
                if let Error::Node(enco_lower::Error::Runtime(neurun_core::Error::Unsupported(
                    nodes,
                ))) = &error
                {
                    let copy = |neurun_core::Unsupported { name, op, reason }| Unsupported {
                        name,
                        op,
                        reason,
                    };
                    unsupported.extend(nodes.iter().cloned().map(copy));
                }
                Err(error.to_string())
            }
        };
        Ok(Summary {
            name: self.name().to_owned(),
            metadata: self.metadata().clone(),
            inputs: self.inputs().to_vec(),
            outputs: self.outputs().to_vec(),
            operators,
            weights: code
                .data
                .iter()
                .map(|(_, value)| value.shape().count())
                .sum(),
            weight_bytes: code.data.iter().map(|(_, value)| value.bytes().len()).sum(),
            no_plan: plan.as_ref().err().cloned(),
            plan: plan.ok(),
            unsupported,
        })
    }
}

impl PlanSummary {
    fn of(program: &Program, has_device: bool) -> Self {
        let shapes = |types: &[TensorType]| types.iter().map(|ty| ty.shape.to_vec()).collect();
        let work = |action: &Action| {
            if let Action::Kernel(kernel) = action {
                kernel.work()
            } else {
                None
            }
        };
        Self {
            input_shapes: shapes(program.inputs()),
            output_shapes: shapes(program.outputs()),
            steps: program.steps().count(),
            macs: program
                .steps()
                .filter_map(|step| work(&step.action))
                .map(|work| work.macs)
                .sum(),
            arena_bytes: program.arena_bytes(),
            arena_lower_bound: program.fullest().map_or(0, |(_, bytes)| bytes),
            state_bytes: program.state_bytes(),
            placement: has_device.then(|| Placement::of(program)),
        }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (inputs, outputs) = self
            .plan
            .as_ref()
            .map(|plan| (&plan.input_shapes, &plan.output_shapes))
            .unzip();
        for (kind, ports, shapes) in [
            ("input", &self.inputs, inputs),
            ("output", &self.outputs, outputs),
        ] {
            for (n, port) in ports.iter().enumerate() {
                write!(f, "{:<10} {port}", format!("{kind} {n}"))?;
                let planned = shapes.map(|shapes| format!("{:?}", shapes[n]));
                if let Some(shape) = planned.filter(|shape| !port.to_string().ends_with(shape)) {
                    write!(f, ", here {shape}")?;
                }
                port.quant
                    .iter()
                    .try_for_each(|quant| write!(f, ", {quant}"))?;
                if let Some([least, most]) = port.range() {
                    let decimals = (3.0 - (most - least).log10().floor()).max(0.0) as usize;
                    write!(f, ", range {least:.decimals$} to {most:.decimals$}")?;
                }
                writeln!(f)?;
            }
        }
        for (key, value) in &self.metadata {
            writeln!(
                f,
                "metadata   {key:?} = {:?}",
                value.chars().take(100).collect::<String>()
            )?;
        }
        let counts: Vec<_> = self
            .operators
            .iter()
            .map(|(name, count)| format!("{count} {name}"))
            .collect();
        writeln!(
            f,
            "operators  {}",
            if counts.is_empty() {
                "none".into()
            } else {
                counts.join(", ")
            }
        )?;
        writeln!(
            f,
            "weights    {} in {} bytes",
            self.weights, self.weight_bytes
        )?;
        if let Some(PlanSummary {
            steps,
            macs,
            arena_bytes,
            arena_lower_bound,
            state_bytes,
            ..
        }) = &self.plan
        {
            writeln!(f, "work       {macs} multiply-accumulates in {steps} steps")?;
            writeln!(
                f,
                "arena      {arena_bytes} bytes, lower bound {arena_lower_bound}"
            )?;
            writeln!(f, "state      {state_bytes} bytes")?;
        }
        self.plan
            .iter()
            .flat_map(|plan| &plan.placement)
            .try_for_each(|placement| write!(f, "{placement}"))?;
        self.no_plan
            .iter()
            .try_for_each(|reason| writeln!(f, "no plan    {reason}"))
    }
}
