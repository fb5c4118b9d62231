//! `enco inspect`

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::Result;
use enco::{Dim, Model, Port, Routine};
use neurun_core::{Action, Program};
use serde_json::{Value, json};

use crate::load::Load;

#[derive(clap::Args)]
pub(crate) struct Inspect {
    #[command(flatten)]
    load: Load,
    /// Prints this instead of a summary
    #[arg(long, value_name = "WHAT", conflicts_with = "json")]
    show: Option<Show>,
    /// Prints one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Show {
    /// The compiler's IR
    Ir,
    /// The steps, with their kernels and their places in the arena
    Plan,
}

impl Inspect {
    pub(crate) fn execute(self, out: &mut dyn Write) -> Result<()> {
        let model = self.load.load()?;
        self.load.given_shapes(&model)?;
        if let Some(Show::Ir) = self.show {
            return Ok(write!(out, "{}", model.code().brief())?);
        }
        let routine = self.load.shapes(&model).and_then(|shapes| self.load.blame(model.plan(&shapes)));
        if let Some(Show::Plan) = self.show {
            return Ok(match &*routine? {
                Routine::Static(program) => write!(out, "{program}"),
                Routine::Staged(staged) => writeln!(out, "{}the rest is planned at run time", staged.head()),
            }?);
        }
        let program = match routine.as_deref() {
            Ok(Routine::Static(program)) => Ok(program),
            Ok(Routine::Staged(_)) => Err("some shapes depend on values".to_owned()),
            Err(error) => Err(format!("{error:#}")),
        };
        if self.json {
            Ok(writeln!(out, "{}", describe(&model, program))?)
        } else {
            print(&model, program, out)
        }
    }
}

fn operators(model: &Model) -> BTreeMap<String, usize> {
    let (module, mut counts) = (&model.code().module, BTreeMap::new());
    module
        .all_instrs()
        .into_iter()
        .for_each(|instr| *counts.entry(module[instr].kind().name()).or_default() += 1);
    counts
}

fn weight_bytes(model: &Model) -> usize {
    model.code().data.iter().map(|(_, value)| value.bytes().len()).sum()
}

fn macs(program: &Program) -> u64 {
    let work = |action: &Action| if let Action::Kernel(kernel) = action { kernel.work() } else { None };
    program.steps().filter_map(|step| work(&step.action)).map(|work| work.macs).sum()
}

fn print(model: &Model, program: Result<&Program, String>, out: &mut dyn Write) -> Result<()> {
    for (kind, ports) in [("input", model.inputs()), ("output", model.outputs())] {
        for (n, port) in ports.iter().enumerate() {
            let quant = port.quant.as_ref().map(|quant| format!(", {quant}")).unwrap_or_default();
            writeln!(out, "{:<10} {port}{quant}", format!("{kind} {n}"))?;
        }
    }
    for (key, value) in model.metadata() {
        writeln!(out, "metadata   {key:?} = {:?}", value.chars().take(100).collect::<String>())?;
    }
    let counts: Vec<_> = operators(model).iter().map(|(name, count)| format!("{count} {name}")).collect();
    writeln!(out, "operators  {}\nweights    {} bytes", counts.join(", "), weight_bytes(model))?;
    match program {
        Ok(program) => {
            writeln!(
                out,
                "work       {} multiply-accumulates in {} steps",
                macs(program),
                program.steps().count()
            )?;
            writeln!(
                out,
                "memory     {} bytes of arena, {} of state",
                program.arena_bytes(),
                program.state_bytes()
            )?;
        }
        Err(reason) => writeln!(out, "no plan    {reason}")?,
    }
    Ok(())
}

fn describe(model: &Model, program: Result<&Program, String>) -> Value {
    let dim = |dim: &Dim| match dim {
        Dim::Fixed(length) => json!(length),
        Dim::Open { name, .. } => json!(Some(name).filter(|name| !name.is_empty())),
    };
    let port = |port: &Port| {
        let quant = port.quant.as_ref().and_then(|quant| quant.uniform());
        json!({
            "name": port.name, "type": port.dtype.name(),
            "shape": port.dims.as_ref().map(|dims| dims.iter().map(dim).collect::<Value>()),
            "scale": quant.map(|quant| quant.0), "zero_point": quant.map(|quant| quant.1),
        })
    };
    let plan = program.as_ref().ok().map(|program| {
        json!({
            "steps": program.steps().count(), "macs": macs(program),
            "arena_bytes": program.arena_bytes(), "state_bytes": program.state_bytes(),
        })
    });
    json!({
        "name": model.name(), "metadata": model.metadata(),
        "inputs": model.inputs().iter().map(port).collect::<Value>(),
        "outputs": model.outputs().iter().map(port).collect::<Value>(),
        "operators": operators(model), "weight_bytes": weight_bytes(model),
        "plan": plan, "no_plan": program.err(),
    })
}
