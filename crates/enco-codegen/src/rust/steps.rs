//! The program as functions: one that resets the state, one for the control flow, and one for each
//! kernel call.

use std::any::Any;

use neurun_core::{Action, Location, MAX_TRIPS, Stage, Step};
use neurun_cpu::Call;
use nncc_core::{Blob, MAX_ELEMENTS};

use super::literal::{Parameters, bracketed, literal};
use super::repeats::{self, Form, Run};
use super::{Data, Layers, indent};
use crate::footprint::torn_flag;
use crate::{Error, Library, Result, Weights};

/// Every constant that the printed code reads.
pub(super) fn weights(library: &Library) -> Result<Data> {
    fn constants<'a>(
        locations: impl IntoIterator<Item = &'a Location>,
    ) -> impl Iterator<Item = &'a Blob> {
        locations.into_iter().filter_map(|location| match location {
            Location::Constant(bytes) => Some(bytes),
            _ => None,
        })
    }
    let program = &library.program;
    let mut locations = Vec::new();
    reads(program.stages(), &mut locations);
    let first_values = program.state().iter().map(|(_, value)| value.bytes());
    let all = constants(locations)
        .chain(first_values.filter(|bytes| state_filler(library, bytes).is_none()));
    if library.board.weights != Weights::Image {
        return Data::new([all.collect()], library.kernels);
    }
    // The places in an image must not depend on which weights happen to be equal, but a layer's
    // bands each have a copy of its filters.
    let layers = Layers::of(program);
    let mut groups = vec![Vec::new(); layers.names.len()];
    for step in program.steps().filter(|step| call_of(step).is_some()) {
        groups[layers.number(step)].extend(constants(&step.inputs));
    }
    Data::new(
        groups.into_iter().chain(all.map(|bytes| vec![bytes])),
        library.kernels,
    )
}

/// The same as [`filler`], where the code may depend on it.
fn state_filler(library: &Library, bytes: &Blob) -> Option<u8> {
    filler(bytes).filter(|_| library.board.weights != Weights::Image)
}

/// Its kernel, if that is the CPU backend's.
pub(super) fn call_of(step: &Step) -> Option<&Call> {
    let Action::Kernel(kernel) = &step.action else {
        return None;
    };
    (&**kernel as &dyn Any).downcast_ref()
}

fn reads<'a>(stages: &'a [Stage], found: &mut Vec<&'a Location>) {
    for stage in stages {
        match stage {
            Stage::Steps(steps) => found.extend(steps.iter().flat_map(|step| &step.inputs)),
            Stage::If {
                condition,
                then,
                otherwise,
            } => {
                found.push(condition);
                [then, otherwise]
                    .into_iter()
                    .for_each(|side| reads(side, found));
            }
            Stage::Loop {
                limit,
                condition,
                body,
                ..
            } => {
                found.extend([limit, condition]);
                reads(body, found);
            }
            Stage::Stack { counter, row, .. } => found.extend([counter, row]),
        }
    }
}

/// The byte that `bytes` repeats, if it has only one.
pub(crate) fn filler(bytes: &Blob) -> Option<u8> {
    let first = bytes.first().copied().unwrap_or(0);
    bytes.iter().all(|&byte| byte == first).then_some(first)
}

/// The functions, and a step for each number that they use.
pub(super) fn print<'a>(
    library: &'a Library,
    weights: &'a Data,
    parameters: &'a Parameters,
) -> Result<(String, Vec<Step>)> {
    let program = &library.program;
    let mut printer = Printer::new(weights, parameters);
    let mut body = printer.stages(program.stages())?;
    if let Some(flag) = torn_flag(program) {
        let start = format!(
            "if m.state.add({flag}).replace(1) != 0 {{\n    return Err(Error::TornState);\n}}"
        );
        body = format!("{start}\n{body}m.state.add({flag}).write(0);\n");
    }
    let mut text = String::new();
    put!(
        text,
        "const KERNELS: k::Target = k::Target::{:?};",
        library.kernels
    );
    let lacking = format!(
        "this needs the feature `{}` of neurun-kernels",
        library.kernels
    );
    put!(
        text,
        "const _: () = assert!(k::Isa::is_included(KERNELS), {lacking:?});"
    );
    put!(text, "const INPUTS: usize = {};", program.inputs().len());
    put!(
        text,
        "const OUTPUTS: usize = {};\n",
        program.outputs().len()
    );

    put!(text, "pub(super) const unsafe fn reset(state: *mut u8) {{");
    if let Some(flag) = torn_flag(program) {
        put!(text, "    state.add({flag}).write(0);");
    }
    for (range, value) in program.state() {
        let start = range.start;
        let bytes = range.len();
        match state_filler(library, value.bytes()) {
            Some(byte) => put!(text, "    state.add({start}).write_bytes({byte}, {bytes});"),
            None => {
                put!(
                    text,
                    "    copy(weights(state, {:?}), part(state, {range:?}));",
                    weights.range(value.bytes())
                )
            }
        }
    }
    put!(
        text,
        "}}\n\nunsafe fn program(m: &Memory) -> Result<(), Error> {{\n{}    Ok(())\n}}",
        indent(&body)
    );
    text += &printer.functions;
    Ok((text, printer.called))
}

pub(super) struct Printer<'a> {
    weights: &'a Data,
    pub(super) functions: String,
    parameters: &'a Parameters,
    /// The first step that each function stands for.
    called: Vec<Step>,
    tables: usize,
}

impl<'a> Printer<'a> {
    pub(super) fn new(weights: &'a Data, parameters: &'a Parameters) -> Self {
        Self {
            weights,
            functions: String::new(),
            parameters,
            called: Vec::new(),
            tables: 0,
        }
    }

    pub(super) fn stages(&mut self, stages: &[Stage]) -> Result<String> {
        let mut text = String::new();
        for stage in stages {
            match stage {
                Stage::Steps(steps) => {
                    for run in repeats::runs(steps, self.weights) {
                        text += &self.run(&run)?;
                    }
                }
                Stage::If {
                    condition,
                    then,
                    otherwise,
                } => {
                    let then = indent(&self.stages(then)?);
                    let otherwise = indent(&self.stages(otherwise)?);
                    put!(
                        text,
                        "if holds({}) {{\n{then}}} else {{\n{otherwise}}}",
                        self.place(condition)
                    );
                }
                Stage::Loop {
                    counter,
                    limit,
                    condition,
                    body,
                } => {
                    put!(text, "for round in 0..integer({}) {{", self.place(limit));
                    put!(
                        text,
                        "    if !holds({}) {{\n        break;\n    }}",
                        self.place(condition)
                    );
                    let endless = format!(
                        "round == {MAX_TRIPS} && integer({}) > {MAX_ELEMENTS}",
                        self.place(limit)
                    );
                    put!(
                        text,
                        "    if {endless} {{\n        return Err(Error::Loop);\n    }}"
                    );
                    put!(
                        text,
                        "    {}.cast::<i64>().write(round);",
                        self.place(counter)
                    );
                    put!(text, "{}}}", indent(&self.stages(body)?));
                }
                Stage::Stack { counter, row, rows } => {
                    let [counter, row, rows] =
                        [counter, row, rows].map(|location| self.place(location));
                    put!(text, "stack(integer({counter}), {row}, {rows})?;");
                }
            }
        }
        Ok(text)
    }

    fn run(&mut self, run: &Run<'_>) -> Result<String> {
        let mut arms = String::new();
        for (number, form) in run.forms.iter().enumerate() {
            let expression = self.step(form)?;
            let comment = self.comment(form.first);
            if run.is_single() {
                return Ok(format!("{expression}; {comment}\n"));
            }
            let pattern = if number + 1 == run.forms.len() {
                "_".to_owned()
            } else {
                number.to_string()
            };
            let starts = (0..form.moving.len()).map(|n| format!("let {} = next();\n", start(n)));
            let body = format!("{}{expression}; {comment}", starts.collect::<String>());
            put!(arms, "{pattern} => {{\n{}}}", indent(&body));
        }
        let table = run.table(self.weights);
        let ty = if table
            .iter()
            .flatten()
            .all(|&entry| entry <= u16::MAX.into())
        {
            "u16"
        } else {
            "usize"
        };
        let numbers = |steps: &[Vec<usize>]| {
            let numbers: Vec<_> = steps.iter().flatten().map(usize::to_string).collect();
            numbers.join(", ")
        };
        let rows: Vec<_> = table.chunks(6).map(numbers).collect();
        let kind = format!("[{ty}; {}]", table.iter().flatten().count());
        let name = format!("BANDS_{}", self.tables);
        let arms = indent(&indent(&arms));
        self.tables += 1;
        put!(
            self.functions,
            "\n/// Each step, and where its buffers start."
        );
        put!(
            self.functions,
            "static {name}: {kind} = [\n    {},\n];",
            rows.join(",\n    ")
        );
        let mut text = format!("let mut entry = {name}.as_ptr();\n");
        put!(
            text,
            "let mut next = || {{\n    entry = entry.add(1);\n    usize::from(entry.sub(1).read())\n}};"
        );
        put!(
            text,
            "for _ in 0..{} {{\n    match next() {{\n{arms}    }}\n}}",
            table.len()
        );
        Ok(text)
    }

    /// The expression for a step. Each call has a function of its own, which keeps the stack small
    /// and the compiler's time in proportion to the model.
    fn step(
        &mut self,
        &Form {
            first: step,
            ref moving,
        }: &Form<'_>,
    ) -> Result<String> {
        let place = |(position, location): (usize, &Location)| match moving
            .iter()
            .position(|&n| n == position)
            .map(start)
        {
            Some(start) => self.part(
                location,
                &format!("{start}..{start} + {}", location.range().len()),
            ),
            None => self.place(location),
        };
        let mut inputs: Vec<_> = step.buffers().enumerate().map(place).collect();
        let outputs = inputs.split_off(step.inputs.len());
        if let Action::Copy = step.action {
            return Ok(format!("m.copy({}, {})", inputs[0], outputs[0]));
        }
        let refuse = |cause: String| Error::Node {
            name: step.name.to_string(),
            cause,
        };
        let call = call_of(step).ok_or_else(|| refuse("it is not on the CPU backend".into()))?;
        let parameters = literal(call.parameters(), self.parameters)
            .map_err(|cause| refuse(cause.to_string()))?;

        // An input that is left out counts as empty.
        inputs.truncate(
            step.inputs
                .iter()
                .rposition(|input| !input.range().is_empty())
                .map_or(0, |last| last + 1),
        );
        let number = self.called.len();
        let [inputs, outputs] = [inputs, outputs].map(|places| bracketed("&[", &places, "]"));
        let call = bracketed(
            "m.call(",
            &[number.to_string(), "kernel".into(), inputs, outputs],
            ")",
        );
        let start_of_body = if self.parameters.are_apart() {
            "let state = m.state;\nlet kernel = &"
        } else {
            "let kernel = &const "
        };
        let body = indent(&format!(
            "{start_of_body}{{\n{}}};\n{call}",
            indent(&parameters)
        ));
        put!(self.functions, "\n{}\n#[inline(never)]", self.comment(step));
        let starts = |ty: &str| {
            (0..moving.len())
                .map(|n| format!(", {}{ty}", start(n)))
                .collect::<String>()
        };
        let parameters = starts(": usize");
        let arguments = starts("");
        put!(
            self.functions,
            "unsafe fn step_{number}(m: &Memory{parameters}) -> Result<(), Error> {{\n{body}}}"
        );
        self.called.push(step.clone());
        Ok(format!("step_{number}(m{arguments})?"))
    }

    /// The code for an image has no names, so that a model with others fits it too.
    fn comment(&self, step: &Step) -> String {
        if self.parameters.are_apart() {
            String::new()
        } else {
            format!("// {:?}", step.name)
        }
    }

    fn place(&self, location: &Location) -> String {
        self.part(location, &format!("{:?}", self.weights.range_of(location)))
    }

    /// The bytes `range` of whatever `location` is in.
    fn part(&self, location: &Location, range: &str) -> String {
        match location {
            Location::Arena(_) => format!("m.scratch({range})"),
            Location::State(_) => format!("m.state({range})"),
            Location::Input(n, _) => format!("m.input({n}, {range})"),
            Location::Output(n, _) => format!("m.output({n}, {range})"),
            Location::Constant(_) => format!("weights(m.state, {range})"),
        }
    }
}

/// The variable for the start of a step's moving buffer number `n`.
fn start(n: usize) -> String {
    format!("at_{n}")
}
