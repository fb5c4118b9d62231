//! The arguments that say where to compute.

use anyhow::{Context, Result, bail, ensure};
use enco::{Adapter, GpuError, Input, Model, Options, Output, Session};

use crate::terminal::{Misuse, note};

const BACKENDS: [&str; 2] = ["cpu", "gpu"];

#[derive(Clone, Default, clap::Args)]
pub(crate) struct Place {
    /// Where to compute [default: cpu]. The CPU takes what the GPU cannot do
    #[arg(long, value_parser = BACKENDS)]
    backend: Option<String>,
    /// Sends an operator, a node or * to a backend, as in Softmax=cpu. The last that fits counts
    #[arg(long, value_name = "OP=BACKEND", value_parser = parse_rule)]
    backend_for: Vec<(String, String)>,
    /// Which of the GPUs that `enco devices` lists [default: 0]
    #[arg(long, value_name = "N")]
    adapter: Option<usize>,
}

impl Place {
    fn prefers_gpu(&self) -> bool {
        self.backend.as_deref() == Some("gpu")
    }

    pub(crate) fn uses_gpu(&self) -> bool {
        self.prefers_gpu() || self.backend_for.iter().any(|(_, backend)| backend == "gpu")
    }

    /// The GPU that is asked for. If none is, no driver is loaded.
    pub(crate) fn adapter(&self) -> Result<Option<Adapter>> {
        if !self.uses_gpu() {
            ensure!(
                self.adapter.is_none(),
                Misuse("--adapter goes with --backend gpu")
            );
            return Ok(None);
        }
        let adapters = Adapter::all();
        ensure!(!adapters.is_empty(), GpuError::NoAdapter);
        let chosen = adapters.into_iter().nth(self.adapter.unwrap_or(0));
        chosen
            .context("--adapter: `enco devices` lists no such GPU")
            .map(Some)
    }

    pub(crate) fn apply(&self, mut options: Options) -> Result<Options> {
        let Some(adapter) = self.adapter()? else {
            return Ok(options);
        };
        if adapter.info().is_software() {
            note(format_args!(
                "{} is a software driver, which computes on the CPU",
                adapter.info().name
            ));
        }
        options = options.backend(adapter.open()?);
        if !self.prefers_gpu() {
            options = options.backend_for("*", "cpu");
        }
        for (op, backend) in &self.backend_for {
            options = options.backend_for(op, backend);
        }
        Ok(options)
    }

    /// Tells of each rule that names nothing in the model.
    pub(crate) fn note_idle_rules(&self, model: &Model) {
        let module = &model.code().module;
        for (pattern, _) in self
            .backend_for
            .iter()
            .filter(|(pattern, _)| pattern != "*")
        {
            let named = module
                .all_instrs()
                .into_iter()
                .map(|id| &module[id])
                .any(|instr| {
                    pattern.eq_ignore_ascii_case(&instr.kind().name())
                        || instr.names().iter().any(|name| **name == *pattern)
                });
            if !named {
                note(format_args!(
                    "the model has no operator or node {pattern:?}; `enco inspect` lists its operators"
                ));
            }
        }
    }

    /// Runs once, and tells if the GPU was asked for and has had nothing to do.
    pub(crate) fn run<'a>(
        &self,
        session: &'a mut Session,
        inputs: &[Input<'_>],
    ) -> enco::Result<&'a [Output]> {
        let mut idle = self.uses_gpu();
        let outputs =
            session.run_observed(inputs, |step| idle &= step.action.offload().is_none())?;
        if idle {
            note(
                "all of this ran on the CPU: the GPU takes float32 convolutions and products, and what joins them",
            );
        }
        Ok(outputs)
    }
}

fn parse_rule(text: &str) -> Result<(String, String)> {
    match text.rsplit_once('=') {
        Some((op, backend)) if !op.is_empty() && BACKENDS.contains(&backend) => {
            Ok((op.to_owned(), backend.to_owned()))
        }
        _ => bail!("expected OP=cpu or OP=gpu, as in Softmax=cpu"),
    }
}
