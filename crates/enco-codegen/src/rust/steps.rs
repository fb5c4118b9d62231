//! The program as functions: one that resets the state, one for the control flow, and one for each
//! kernel call.

use std::any::Any;

use neurun_core::{Action, Location, MAX_TRIPS, Stage};
use neurun_cpu::Call;
use nncc_core::{Blob, MAX_ELEMENTS};

use super::literal::{bracketed, literal};
use super::repeats::{self, Form, Run};
use super::{Data, indent};
use crate::footprint::torn_flag;
use crate::{Error, Library, Result};

/// Every constant that the printed code reads.
pub(super) fn weights(library: &Library) -> Result<Data> {
    let mut locations = Vec::new();
    reads(library.program.stages(), &mut locations);
    let constants = locations.into_iter().filter_map(|location| match location {
        Location::Constant(bytes) => Some(bytes),
        _ => None,
    });
    let first_values = library
        .program
        .state()
        .iter()
        .map(|(_, value)| value.bytes());
    Data::new(
        constants.chain(first_values.filter(|bytes| filler(bytes).is_none())),
        library.kernels,
    )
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

pub(super) fn print(library: &Library, weights: &Data) -> Result<String> {
    let program = &library.program;
    let mut printer = Printer::new(weights);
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
        match filler(value.bytes()) {
            Some(byte) => put!(text, "    state.add({start}).write_bytes({byte}, {bytes});"),
            None => {
                put!(
                    text,
                    "    copy(weights({:?}), part(state, {range:?}));",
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
    let start = format!(
        "pub(super) static NODES: [&str; {}] = [",
        printer.nodes.len()
    );
    put!(
        text,
        "{}\n{}",
        printer.functions,
        bracketed(&start, &printer.nodes, "];")
    );
    Ok(text)
}

pub(super) struct Printer<'a> {
    weights: &'a Data,
    pub(super) functions: String,
    /// The name of each call's node, as a literal.
    nodes: Vec<String>,
    tables: usize,
}

impl<'a> Printer<'a> {
    pub(super) fn new(weights: &'a Data) -> Self {
        Self {
            weights,
            functions: String::new(),
            nodes: Vec::new(),
            tables: 0,
        }
    }

    pub(super) fn stages(&mut self, stages: &[Stage]) -> Result<String> {
        let mut text = String::new();
        for stage in stages {
            match stage {
                Stage::Steps(steps) => {
                    for run in repeats::runs(steps) {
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
            let name = &form.first.name;
            if run.is_single() {
                return Ok(format!("{expression}; // {name:?}\n"));
            }
            let pattern = if number + 1 == run.forms.len() {
                "_".to_owned()
            } else {
                number.to_string()
            };
            put!(arms, "{pattern} => {expression}, // {name:?}");
        }
        let table = run.table();
        let ty = if table
            .iter()
            .flatten()
            .all(|&entry| entry <= u16::MAX.into())
        {
            "u16"
        } else {
            "usize"
        };
        let names: Vec<_> = ["step".to_owned()]
            .into_iter()
            .chain((1..table[0].len()).map(|n| start(n - 1)))
            .collect();
        let rows: Vec<_> = table
            .chunks(6)
            .map(|rows| format!("{rows:?}"))
            .map(|rows| rows[1..rows.len() - 1].to_owned())
            .collect();
        let kind = format!("[[{ty}; {}]; {}]", names.len(), table.len());
        let names = names.join(", ");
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
        Ok(format!(
            "for row in &{name} {{\n    let [{names}] = row.map(usize::from);\n    match step {{\n{arms}    }}\n}}\n"
        ))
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
        let kernel: &dyn Any = match &step.action {
            Action::Copy => return Ok(format!("copy({}, {})", inputs[0], outputs[0])),
            Action::Kernel(kernel) => &**kernel,
        };
        let refuse = |cause: String| Error::Node {
            name: step.name.to_string(),
            cause,
        };
        let call: &Call = kernel
            .downcast_ref()
            .ok_or_else(|| refuse("it is not on the CPU backend".into()))?;
        let parameters = literal(call.parameters()).map_err(|cause| refuse(cause.to_string()))?;

        let number = self.nodes.len();
        let [inputs, outputs] = [inputs, outputs].map(|places| bracketed("&[", &places, "]"));
        let call = bracketed(
            "m.call(",
            &[number.to_string(), "kernel".into(), inputs, outputs],
            ")",
        );
        let body = indent(&format!(
            "let kernel = &const {{\n{}}};\n{call}",
            indent(&parameters)
        ));
        put!(self.functions, "\n// {:?}\n#[inline(never)]", step.name);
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
        self.nodes.push(format!("{:?}", step.name));
        Ok(format!("step_{number}(m{arguments})?"))
    }

    fn place(&self, location: &Location) -> String {
        self.part(location, &format!("{:?}", location.range()))
    }

    /// The bytes `range` of whatever `location` is in.
    fn part(&self, location: &Location, range: &str) -> String {
        match location {
            Location::Arena(_) => format!("m.scratch({range})"),
            Location::State(_) => format!("m.state({range})"),
            Location::Input(n, _) => format!("m.input({n}, {range})"),
            Location::Output(n, _) => format!("m.output({n}, {range})"),
            Location::Constant(bytes) => format!("weights({:?})", self.weights.range(bytes)),
        }
    }
}

/// The variable for the start of a step's moving buffer number `n`.
fn start(n: usize) -> String {
    format!("at_{n}")
}
