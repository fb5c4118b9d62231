//! Writing statements.

use std::collections::HashMap;
use std::fmt::{self, Formatter};

use super::cursor::{self, commas, name};
use super::types::{implied_dims, show_dims, show_type};
use super::values;
use crate::{BagKind, BlockId, BlockKind, Code, InstrId, InstrKind, ObjectId, Port, RegionId};

/// Writes `code`, and only counts the values or scales of a list that is longer than `longest`.
/// With `detach`, all values are left out.
pub(super) fn print(
    code: &Code,
    f: &mut Formatter<'_>,
    longest: usize,
    detach: bool,
) -> fmt::Result {
    if !code.module.name.is_empty() {
        writeln!(f, "module {}", name(&code.module.name))?;
    }
    for (key, value) in &code.module.metadata {
        writeln!(f, "metadata {} = {value:?}", name(key))?;
    }
    let mut printer = Printer {
        code,
        f,
        longest,
        detach,
        depth: 0,
        labels: HashMap::new(),
        namesakes: HashMap::new(),
    };
    printer.region(code.module.main())
}

struct Printer<'a, 'f> {
    code: &'a Code,
    f: &'a mut Formatter<'f>,
    longest: usize,
    detach: bool,
    depth: usize,
    /// What each object that has appeared is called. Labels depend on the order of appearance
    /// alone, not on ids.
    labels: HashMap<ObjectId, String>,
    /// How many of those objects have each name.
    namesakes: HashMap<&'a str, usize>,
}

impl Printer<'_, '_> {
    fn region(&mut self, region: RegionId) -> fmt::Result {
        let module = &self.code.module;
        for port in module[region].inputs() {
            let typed = self.typed(port.object);
            self.port(
                "input",
                &typed,
                port,
                port.dims != implied_dims(&module[port.object]),
            )?;
        }
        if region == module.main() {
            self.constants_and_state()?;
        }
        match module.blocks(region).collect::<Vec<_>>()[..] {
            [only] if module[only].kind() == BlockKind::Unsplit => self.instrs(only)?,
            ref blocks => blocks.iter().try_for_each(|&block| self.block(block))?,
        }
        for port in module[region].outputs() {
            let label = self.mention(port.object)?;
            self.port("output", &label, port, port.dims.is_some())?;
        }
        Ok(())
    }

    fn port(&mut self, keyword: &str, object: &str, port: &Port, with_dims: bool) -> fmt::Result {
        let mut line = format!("{keyword} {object}");
        if port.name != self.code.module[port.object].name() {
            line += &format!(" as {}", name(&port.name));
        }
        if with_dims {
            line += &format!(" dims {}", show_dims(port.dims.as_deref()));
        }
        self.line(line)
    }

    fn constants_and_state(&mut self) -> fmt::Result {
        let Code { module, data } = self.code;
        for (bag, value) in module.bags().map(|bag| (&module[bag], data.get(bag))) {
            let keyword = if bag.kind() == BagKind::State {
                "state"
            } else {
                "const"
            };
            if value.is_some() && self.detach {
                let typed = self.typed(bag.home());
                self.line(format_args!("{keyword} {typed} = detached"))?;
            } else if let Some(value) = value {
                let typed = self.typed(bag.home());
                self.line(format_args!(
                    "{keyword} {typed} = {}",
                    values::show(value, self.longest)
                ))?;
            } else if bag.kind() == BagKind::State && (bag.is_used() || bag.updates().len() > 0) {
                let typed = self.typed(bag.home());
                self.line(format_args!("state {typed}"))?;
            }
        }
        Ok(())
    }

    fn block(&mut self, block: BlockId) -> fmt::Result {
        self.line(match self.code.module[block].kind() {
            BlockKind::Unsplit => "block {",
            BlockKind::Subnet => "subnet {",
            BlockKind::Host => "host {",
        })?;
        self.indented(|printer| printer.instrs(block))?;
        self.line("}")
    }

    fn instrs(&mut self, block: BlockId) -> fmt::Result {
        self.code
            .module
            .instrs(block)
            .try_for_each(|instr| self.instr(instr))
    }

    fn instr(&mut self, instr: InstrId) -> fmt::Result {
        let module = &self.code.module;
        let instr = &self.code.module[instr];
        let inputs = instr
            .inputs()
            .iter()
            .map(|&input| self.mention(input))
            .collect::<Result<Vec<_>, _>>()?;
        let outputs = instr
            .outputs()
            .iter()
            .map(|&output| match module.bag_of(output).kind() {
                BagKind::State => self.mention(output),
                _ => Ok(self.typed(output)),
            });
        let outputs = outputs.collect::<Result<Vec<_>, _>>()?;
        let mut words = if outputs.is_empty() {
            Vec::new()
        } else {
            vec![format!("{} =", commas(&outputs))]
        };
        words.push(match instr.kind() {
            InstrKind::Eval(op) => op.to_string(),
            InstrKind::Copy => "copy".into(),
            InstrKind::If { .. } => "if".into(),
            InstrKind::Loop { carried, .. } => format!("loop {carried}"),
        });
        words.extend((!inputs.is_empty()).then(|| inputs.join(", ")));
        words.extend(instr.names().iter().map(|node| format!("@{}", name(node))));
        let mut line = words.join(" ");
        for (index, region) in instr.kind().regions().enumerate() {
            self.line(format_args!(
                "{line}{} {{",
                if index == 0 { "" } else { " else" }
            ))?;
            self.indented(|printer| printer.region(region))?;
            line = "}".into();
        }
        self.line(line)
    }

    /// The label of an object that is about to be used, after a `view` statement if it needs one.
    fn mention(&mut self, id: ObjectId) -> Result<String, fmt::Error> {
        let object = &self.code.module[id];
        let home = self.code.module.bag_of(id).home();
        if id != home && !self.labels.contains_key(&id) {
            let mut line = format!("view {} = {}", self.typed(id), self.label(home));
            if let Some(view) = object.view().filter(|_| !object.is_dense()) {
                line += &format!(" offset {} strides {:?}", view.offset, view.strides);
            }
            self.line(line)?;
        }
        Ok(self.label(id))
    }

    fn typed(&mut self, object: ObjectId) -> String {
        format!(
            "{}: {}",
            self.label(object),
            show_type(&self.code.module[object], self.longest)
        )
    }

    fn label(&mut self, object: ObjectId) -> String {
        let label = self.labels.entry(object).or_insert_with(|| {
            let text = self.code.module[object].name();
            cursor::label(
                text,
                *self
                    .namesakes
                    .entry(text)
                    .and_modify(|count| *count += 1)
                    .or_default(),
            )
        });
        label.clone()
    }

    fn indented(&mut self, write: impl FnOnce(&mut Self) -> fmt::Result) -> fmt::Result {
        self.depth += 1;
        write(self)?;
        self.depth -= 1;
        Ok(())
    }

    fn line(&mut self, line: impl fmt::Display) -> fmt::Result {
        writeln!(self.f, "{:indent$}{line}", "", indent = 2 * self.depth)
    }
}
