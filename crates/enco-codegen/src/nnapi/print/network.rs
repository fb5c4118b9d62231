//! The struct that holds the subnets, and runs them and the host blocks in order.

use std::ops::Range;

use neurun_core::{Action, Location, Stage, Step};

use super::{Data, about, indent, list};
use crate::footprint::torn_flag;
use crate::nnapi::call::{Call, handles};
use crate::rust::filler;
use crate::{Error, Library, Result};

/// Whether it is one of the kernels' steps. The C++ makes copies itself.
fn is_hosted(step: &Step) -> bool {
    matches!(step.action, Action::Kernel(_)) && Call::of(step).is_none()
}

/// The text, and the steps of each host block.
pub(super) fn print<'a>(
    library: &'a Library,
    calls: &[&Call],
    data: &Data,
) -> Result<(String, Vec<&'a [Step]>)> {
    let program = &library.program;
    let net = library.name.to_string().to_uppercase();
    let handles =
        handles(program).ok_or_else(|| Error::Argument("the program is not for NNAPI".into()))?;
    let mut printer = Printer {
        net: &net,
        data,
        host: Vec::new(),
    };
    let mut run = printer.stages(program.stages());

    let (mut members, mut init, mut release, mut reset) = <[String; 4]>::default().into();
    put!(init, "reset(state);");
    if !printer.host.is_empty() {
        put!(
            init,
            "if (int error = {}_host_check()) return error;",
            library.name
        );
    }
    for Call { number, .. } in calls {
        put!(members, "Subnet{number} subnet{number};");
        put!(
            init,
            "if (int status = subnet{number}.init()) return {net}_ERROR_NNAPI + status;"
        );
        put!(release, "subnet{number}.release();");
    }
    for (range, value) in program
        .state()
        .iter()
        .filter(|(range, _)| range.end <= handles.start)
    {
        let start = range.start;
        let bytes = range.len();
        match filler(value.bytes()) {
            _ if bytes == 0 => {}
            Some(byte) => put!(reset, "memset(state + {start}, {byte}, {bytes});"),
            None => put!(
                reset,
                "memcpy(state + {start}, {}, {bytes});",
                data.pointer(value.bytes())
            ),
        }
    }
    // The handles are no state that a run could leave half updated.
    if let Some(flag) = torn_flag(program).filter(|_| handles.start > 0) {
        put!(reset, "state[{flag}] = 0;");
        run = format!(
            "if (m.state[{flag}]) return {net}_ERROR_STATE;\nm.state[{flag}] = 1;\n{run}m.state[{flag}] = 0;\n"
        );
    }
    let place = format!(
        "void *place = static_cast<unsigned char *>(state) + {};\n",
        handles.start
    );
    let functions = [
        (
            "static Network *in(void *state)".to_owned(),
            place + "return static_cast<Network *>(place);",
        ),
        (
            format!(
                "static void reset(unsigned char *{})",
                if reset.is_empty() { "" } else { "state" }
            ),
            reset,
        ),
        (
            "int init(unsigned char *state)".to_owned(),
            init + "return 0;",
        ),
        (
            format!(
                "int run(Memory &{}) const",
                if run.is_empty() { "" } else { "m" }
            ),
            run + "return 0;",
        ),
        ("void release()".to_owned(), release),
    ];
    for (signature, body) in functions {
        put!(members, "\n{signature} {{\n{}}}", indent(&body));
    }
    let mut text = format!("struct Network {{\n{}}};\n", indent(members.trim_start()));
    put!(
        text,
        "static_assert(sizeof(Network) <= {}, \"it lies at the end of the state\");",
        handles.len()
    );
    Ok((text, printer.host))
}

struct Printer<'a, 'b> {
    /// The start of the header's macros.
    net: &'b str,
    data: &'b Data,
    host: Vec<&'a [Step]>,
}

impl<'a> Printer<'a, '_> {
    fn stages(&mut self, stages: &'a [Stage]) -> String {
        let mut text = String::new();
        for stage in stages {
            match stage {
                Stage::Steps(steps) if steps.iter().any(is_hosted) => {
                    text += &self.host_block(steps)
                }
                Stage::Steps(steps) => text.extend(steps.iter().map(|step| self.step(step))),
                Stage::If {
                    condition,
                    then,
                    otherwise,
                } => {
                    let [then, otherwise] =
                        [then, otherwise].map(|side| indent(&self.stages(side)));
                    put!(
                        text,
                        "if (load<uint8_t>({})) {{\n{then}}} else {{\n{otherwise}}}",
                        self.place(condition)
                    );
                }
                Stage::Loop {
                    counter,
                    limit,
                    condition,
                    body,
                } => {
                    let [counter, limit, condition] =
                        [counter, limit, condition].map(|at| self.place(at));
                    let goes_on = format!("round < limit && load<uint8_t>({condition})");
                    put!(
                        text,
                        "for (int64_t round = 0, limit = load<int64_t>({limit}); {goes_on}; round++) {{"
                    );
                    put!(
                        text,
                        "  memcpy({counter}, &round, sizeof round);\n{}}}",
                        indent(&self.stages(body))
                    );
                }
                Stage::Stack { counter, row, rows } => {
                    let buffers = list(
                        [row, rows].map(|at| format!("{}, {}", self.place(at), at.range().len())),
                    );
                    let round = self.place(counter);
                    let net = self.net;
                    put!(
                        text,
                        "if (!stack(load<int64_t>({round}), {buffers})) return {net}_ERROR_VALUE;"
                    );
                }
            }
        }
        text
    }

    fn host_block(&mut self, steps: &'a [Step]) -> String {
        let mut lines: Vec<_> = steps.iter().map(|step| about(&step.name)).collect();
        lines.dedup();
        self.host.push(steps);
        format!(
            "{}\nif (int error = m.host({})) return error;\n",
            lines.join("\n"),
            self.host.len() - 1
        )
    }

    fn step(&self, step: &Step) -> String {
        let places: Vec<_> = step
            .buffers()
            .map(|location| self.place(location))
            .collect();
        match (Call::of(step), step.inputs[0].range().len()) {
            (Some(Call { number, .. }), _) => {
                let failure = format!("{}_ERROR_NNAPI + status", self.net);
                format!(
                    "if (int status = subnet{number}.run({})) return {failure};\n",
                    list(places)
                )
            }
            (None, 0) => String::new(),
            (None, bytes) => format!("memmove({}, {}, {bytes});\n", places[1], places[0]),
        }
    }

    fn place(&self, location: &Location) -> String {
        match location {
            Location::Arena(range) => format!("m.scratch + {}", range.start),
            Location::State(range) => format!("m.state + {}", range.start),
            Location::Input(n, Range { start: 0, .. }) => format!("m.inputs[{n}]"),
            Location::Output(n, Range { start: 0, .. }) => format!("m.outputs[{n}]"),
            Location::Input(n, range) => {
                format!("static_cast<const char *>(m.inputs[{n}]) + {}", range.start)
            }
            Location::Output(n, range) => {
                format!("static_cast<char *>(m.outputs[{n}]) + {}", range.start)
            }
            Location::Constant(bytes) => self.data.pointer(bytes),
        }
    }
}
