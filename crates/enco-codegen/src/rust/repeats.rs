//! Finds steps that differ only in where their buffers start, as the bands of a rolled layer do.
//! They share one function, and a table gives their order and offsets, which takes a tenth of the
//! flash that calls would.

use std::collections::HashMap;
use std::mem::{Discriminant, discriminant};

use neurun_core::{Location, Step};

use super::Data;
use super::literal::{Parameters, literal};
use super::steps::call_of;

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

    /// For each step, its form and the start of each moving buffer.
    pub(super) fn table(&self, weights: &Data) -> Vec<Vec<usize>> {
        let row = |&(form, step): &(usize, &Step)| {
            let starts = self.forms[form]
                .moving
                .iter()
                .map(|&position| start(step, position, weights));
            [form].into_iter().chain(starts).collect()
        };
        self.steps.iter().map(row).collect()
    }
}

pub(super) fn runs<'a>(steps: &'a [Step], weights: &Data) -> Vec<Run<'a>> {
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
            moving.contains(position)
                || start(first, *position, weights) != start(step, *position, weights)
        };
        *moving = (0..step.buffers().count()).filter(moves).collect();
        run.steps.push((number, step));
    }
    runs
}

fn start(step: &Step, position: usize, weights: &Data) -> usize {
    step.buffers()
        .nth(position)
        .map_or(0, |location| weights.range_of(location).start)
}

/// All of a buffer but its start: its kind, the caller's position for it, and its size.
type Buffer = (Discriminant<Location>, usize, usize);

/// A step's name, its kernel as it is printed, and its buffers.
fn key(step: &Step) -> (&str, Option<String>, Vec<Buffer>) {
    let buffer = |location: &Location| {
        let position = match location {
            Location::Input(n, _) | Location::Output(n, _) => *n,
            _ => 0,
        };
        (discriminant(location), position, location.range().len())
    };
    let kernel =
        call_of(step).and_then(|call| literal(call.parameters(), &Parameters::default()).ok());
    (&step.name, kernel, step.buffers().map(buffer).collect())
}
