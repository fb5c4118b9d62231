//! `enco report`: one HTML page, with no script and nothing to fetch.

mod arena;
mod graph;
mod lanes;
mod text;
mod times;

use std::fmt::{self};
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use enco::{Model, Outline, Routine, Summary};

use self::text::{Text, amount, bytes, time};
use self::times::Layers;
use crate::inputs::InputFiles;
use crate::load::Load;
use crate::profile::Profile;
use crate::save;
use crate::timing::parse_seconds;

/// A later run knows its own page by this.
const HEAD: &str = r#"<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="generator" content="enco">
"#;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  enco report model.tflite
  enco report model.onnx --shape 0=1x3x224x224 --threads 1 -o model.html

Without -i, the inputs are noise.")]
pub(crate) struct Report {
    #[command(flatten)]
    load: Load,
    /// The page [default: the model's name with .html, in this folder]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// How long to measure
    #[arg(long, value_name = "S", default_value = "1", value_parser = parse_seconds)]
    seconds: Duration,
    #[command(flatten)]
    inputs: InputFiles,
}

impl Report {
    pub(crate) fn execute(self, out: &mut dyn Write) -> Result<()> {
        let model = self.load.load()?;
        let tensors = self.inputs.read_or_make_up(&self.load, &model)?;
        let inputs = tensors.borrow();
        let mut session = model.session();
        self.load.blame(session.run(&inputs))?;
        let shapes = session.shapes().unwrap_or_default().to_vec();
        let profile = Profile::measure(&mut session, &inputs, self.seconds)?;
        let name = self.load.model.file_name().unwrap_or_default();
        let outline = self.load.blame(model.outline(&shapes))?;
        let page = Page {
            title: &name.to_string_lossy(),
            model: &model,
            summary: &self.load.blame(model.summary(Some(&shapes)))?,
            outline: &outline,
            routine: &*self.load.blame(model.plan(&shapes))?,
            layers: &Layers::new(&profile.steps(), &outline.nodes),
        };
        let path = self
            .output
            .unwrap_or_else(|| PathBuf::from(name).with_extension("html"));
        let sources = self.inputs.sources(&self.load, &model);
        save::file(&path, &page.to_string(), &sources, |old| {
            old.starts_with(HEAD.as_bytes())
        })?;
        Ok(writeln!(out, "{}", path.display())?)
    }
}

struct Page<'a> {
    title: &'a str,
    model: &'a Model,
    summary: &'a Summary,
    outline: &'a Outline,
    routine: &'a Routine,
    layers: &'a Layers<'a>,
}

impl Page<'_> {
    fn figures(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Summary {
            weights,
            weight_bytes,
            operators,
            plan,
            ..
        } = self.summary;
        let threads = self.model.threads();
        let plural = if threads == 1 { "" } else { "s" };
        let isa = self.model.isa().name();

        writeln!(f, "<dl>")?;
        let mut figure = |label: &str, value: String, detail: &str| {
            writeln!(
                f,
                "<div><dt>{label}</dt><dd><b>{value}</b>{detail}</dd></div>"
            )
        };
        figure(
            "Time",
            time(self.layers.total),
            &format!("{threads} thread{plural}, {isa}"),
        )?;
        figure(
            "Weights",
            bytes(*weight_bytes),
            &format!("{} values", amount(*weights as u64)),
        )?;
        if let Some(plan) = plan {
            figure(
                "Arena",
                bytes(plan.arena_bytes),
                &format!("lower bound {}", bytes(plan.arena_lower_bound)),
            )?;
            if plan.state_bytes > 0 {
                figure("State", bytes(plan.state_bytes), "kept between runs")?;
            }
            figure("Work", amount(plan.macs), "multiply-accumulates")?;
        }
        let steps = plan
            .as_ref()
            .map(|plan| format!("in {} steps", plan.steps))
            .unwrap_or_default();
        figure(
            "Operators",
            operators.values().sum::<usize>().to_string(),
            &steps,
        )?;
        writeln!(f, "</dl>")
    }
}

impl fmt::Display for Page<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let title = Text(self.title);
        let style = include_str!("page.css");
        writeln!(
            f,
            r#"{HEAD}<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>
{style}</style>
<header><h1>{title}</h1>"#
        )?;
        self.figures(f)?;
        writeln!(f, "</header>\n<main>\n<aside>")?;
        arena::write(f, self.routine)?;
        self.layers.write(f)?;
        writeln!(f, "</aside>")?;
        graph::write(f, self.outline, self.layers)?;
        writeln!(f, "</main>\n<footer><h2>Summary</h2>")?;
        for line in self.summary.to_string().lines() {
            writeln!(f, "<pre>{}</pre>", Text(line))?;
        }
        writeln!(
            f,
            "<p>Written by enco {}.</p></footer>",
            env!("CARGO_PKG_VERSION")
        )
    }
}
