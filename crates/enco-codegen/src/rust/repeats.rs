//! Finds steps that differ only in where their buffers start, as the bands of a rolled layer do.
//! They share one function, and a table gives their order and offsets, which takes a tenth of the
//! flash that calls would.

use std::collections::HashMap;
use std::mem::{Discriminant, discriminant};
use std::sync::Arc;

use neurun_core::{Action, Location, Step};
use nncc_core::BlobKey;

/// Consecutive steps, none of which is repeated outside them.
pub(super) struct Run<'a> {
    pub(super) forms: Vec<Form<'a>>,
    /// Each step, with the number of its form.
    steps: Vec<(usize, &'a Step)>,
}

/// Steps that are alike.
pub(super) struct Form<'a> {
    pub(super) first: &'a Step,
    /// The positions of the buffers whose starts differ.
    pub(super) moving: Vec<usize>,
}

impl Run<'_> {
    pub(super) fn is_single(&self) -> bool {
        self.steps.len() == 1
    }

    /// For each step, its form and the start of each moving buffer, padded with zeros to one
    /// length.
    pub(super) fn table(&self) -> Vec<Vec<usize>> {
        let width = 1 + self
            .forms
            .iter()
            .map(|form| form.moving.len())
            .max()
            .unwrap_or(0);
        let row = |&(form, step): &(usize, &Step)| {
            let starts = self.forms[form]
                .moving
                .iter()
                .map(|&position| start(step, position));
            [form]
                .into_iter()
                .chain(starts)
                .chain([0].repeat(width))
                .take(width)
                .collect()
        };
        self.steps.iter().map(row).collect()
    }
}

pub(super) fn runs(steps: &[Step]) -> Vec<Run<'_>> {
    let keys: Vec<_> = steps.iter().map(key).collect();
    let last: HashMap<_, _> = keys.iter().zip(0..).collect();
    let mut runs = Vec::<Run<'_>>::new();
    let mut numbers = HashMap::new();
    let mut end = 0;
    for (n, (step, key)) in steps.iter().zip(&keys).enumerate() {
        if n == end {
            runs.push(Run {
                forms: Vec::new(),
                steps: Vec::new(),
            });
        }
        end = end.max(last[key] + 1);
        let run = runs.last_mut().expect("the first step starts one");
        let number = *numbers.entry(key).or_insert_with(|| {
            run.forms.push(Form {
                first: step,
                moving: Vec::new(),
            });
            run.forms.len() - 1
        });
        let Form { first, moving } = &mut run.forms[number];
        let moves = |position: &usize| {
            moving.contains(position) || start(first, *position) != start(step, *position)
        };
        *moving = (0..step.buffers().count()).filter(moves).collect();
        run.steps.push((number, step));
    }
    runs
}

fn start(step: &Step, position: usize) -> usize {
    step.buffers()
        .nth(position)
        .map_or(0, |location| location.range().start)
}

/// All of a buffer but its start: its kind, the caller's position for it or its constant, and its
/// size.
type Buffer = (Discriminant<Location>, usize, Option<BlobKey>, usize);

fn key(step: &Step) -> (&str, Option<*const ()>, Vec<Buffer>) {
    let buffer = |location: &Location| {
        let (position, constant) = match location {
            Location::Input(n, _) | Location::Output(n, _) => (*n, None),
            Location::Constant(bytes) => (0, Some(bytes.key())),
            Location::Arena(_) | Location::State(_) => (0, None),
        };
        (
            discriminant(location),
            position,
            constant,
            location.range().len(),
        )
    };
    let kernel = if let Action::Kernel(kernel) = &step.action {
        Some(Arc::as_ptr(kernel).cast())
    } else {
        None
    };
    (&step.name, kernel, step.buffers().map(buffer).collect())
}
