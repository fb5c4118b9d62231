//! The graph that straight code comes to for some lengths.

use coco_ir::Code;
use neurun_core::{Change, Graph, GraphBuilder, OperandId, Operation, OperationId};
use nncc_core::{Op, Shape, TensorType, View};

use super::lengths::{Lengths, Role, Source};
use super::nodes::{Node, Nodes, SlotId};
use crate::Result;
use crate::subnet::name_of;

/// Where the parts of a graph that vary come from. It serves all lengths with the same roles.
#[derive(Default)]
pub(super) struct Variables {
    constants: Vec<(OperandId, SlotId)>,
    aliases: Vec<(OperationId, SlotId)>,
    copies: Vec<(OperationId, SlotId)>,
}

impl Variables {
    /// What makes the graph that for these lengths.
    pub(super) fn changes<'a>(
        &'a self,
        nodes: &'a Nodes,
        lengths: &'a Lengths,
    ) -> impl Iterator<Item = Change> + 'a {
        let shape = |slot: SlotId| &lengths.of(slot).ty.shape;
        let inputs = nodes
            .inputs
            .iter()
            .enumerate()
            .map(move |(n, &x)| Change::Input(n, shape(x).clone()));
        let constants = self
            .constants
            .iter()
            .filter_map(|&(id, x)| Some(Change::Constant(id, lengths.of(x).value()?.clone())));
        let aliases = self
            .aliases
            .iter()
            .map(move |&(id, y)| Change::View(id, View::dense(shape(y))));
        let copies = self
            .copies
            .iter()
            .map(|&(id, y)| Change::View(id, view_of(lengths, y).clone()));
        inputs.chain(constants).chain(aliases).chain(copies)
    }
}

fn view_of(lengths: &Lengths, copy: SlotId) -> &View {
    &lengths
        .of(copy)
        .origin
        .as_ref()
        .expect("a copy has an origin")
        .0
}

/// The graph of all that the outputs need.
pub(super) fn build(code: &Code, nodes: &Nodes, lengths: &Lengths) -> Result<(Graph, Variables)> {
    let sources = sources(nodes, lengths);
    let mut is_needed = vec![false; nodes.slots.len()];
    nodes.outputs.iter().for_each(|&y| is_needed[y] = true);
    let mut needed = Vec::new();
    for (n, node) in nodes.nodes.iter().enumerate().rev() {
        let role = lengths.roles[n].0;
        if role != Role::Known && node.outputs.iter().any(|&y| is_needed[y]) {
            let inputs = if role == Role::Computed {
                &node.inputs[..]
            } else {
                &sources[n..=n]
            };
            inputs.iter().for_each(|&x| is_needed[x] = true);
            needed.push((node, role, sources[n]));
        }
    }

    let mut emitter = Emitter {
        code,
        nodes,
        lengths,
        builder: GraphBuilder::new(),
        operands: vec![None; nodes.slots.len()],
        variables: Variables::default(),
    };
    for &x in &nodes.inputs {
        let fact = lengths.of(x);
        let input = emitter.builder.input(emitter.name(x), fact.ty.clone());
        emitter.operands[x] = fact.value().is_none().then_some(input);
    }
    for (node, role, source) in needed.into_iter().rev() {
        emitter.node(node, role, source)?;
    }
    for &y in &nodes.outputs {
        let output = emitter.operand(y);
        emitter.builder.output(output);
    }
    Ok((emitter.builder.finish()?, emitter.variables))
}

/// For each node that is an alias or a copy, the slot that it reads. That is never an alias.
fn sources(nodes: &Nodes, lengths: &Lengths) -> Vec<SlotId> {
    // For each slot, the one whose bytes it shares and the one that it is a copy of.
    let mut homes: Vec<SlotId> = (0..nodes.slots.len()).collect();
    let mut origins = homes.clone();
    let source = |(node, &(role, _)): (&Node, &(Role, u8))| {
        let (Role::Alias(source) | Role::Copy { source, .. }) = role else {
            return 0;
        };
        let x = node.inputs[0];
        let y = node.outputs[0];
        let source = if source == Source::Input {
            homes[x]
        } else {
            origins[x]
        };
        if let Role::Alias(_) = role {
            homes[y] = source;
            origins[y] = origins[source];
        } else {
            origins[y] = source;
        }
        source
    };
    nodes.nodes.iter().zip(&lengths.roles).map(source).collect()
}

struct Emitter<'a> {
    code: &'a Code,
    nodes: &'a Nodes,
    lengths: &'a Lengths,
    builder: GraphBuilder,
    operands: Vec<Option<OperandId>>,
    variables: Variables,
}

impl<'a> Emitter<'a> {
    fn node(&mut self, node: &Node, role: Role, source: SlotId) -> Result<()> {
        let name = node
            .instr
            .map_or_else(String::new, |instr| name_of(&self.code.module, instr));
        if let (Role::Computed, Some(op)) = (role, node.kind.op()) {
            let inputs = node.inputs.iter().map(|&x| self.operand(x)).collect();
            let outputs = node.outputs.iter().map(|&y| self.operand(y)).collect();
            self.builder.operation(Operation {
                name,
                op: op.clone(),
                inputs,
                outputs,
            });
            return Ok(());
        }
        let y = node.outputs[0];
        let ty = &self.lengths.of(y).ty;
        let mut from = self.operand(source);
        let output = self.operand(y);
        if let Role::Copy { is_split, .. } = role {
            let view = view_of(self.lengths, y).clone();
            let quant = ty.quant.clone().filter(|quant| quant.axis().is_none());
            let into = match is_split {
                true => self.builder.operand(
                    "",
                    TensorType {
                        dtype: ty.dtype,
                        quant,
                        shape: Shape::new(&view.dims)?,
                    },
                ),
                false => output,
            };
            let id = self.view(&name, view, from, into);
            self.variables.copies.push((id, y));
            from = into;
        }
        if from != output {
            let id = self.view(&name, View::dense(&ty.shape), from, output);
            self.variables.aliases.push((id, y));
        }
        Ok(())
    }

    fn view(&mut self, name: &str, view: View, x: OperandId, y: OperandId) -> OperationId {
        self.builder.operation(Operation {
            name: name.to_owned(),
            op: Op::View(view),
            inputs: vec![x],
            outputs: vec![y],
        })
    }

    fn name(&self, slot: SlotId) -> &'a str {
        self.code.module[self.nodes.slots[slot].object].name()
    }

    fn operand(&mut self, slot: SlotId) -> OperandId {
        if let Some(operand) = self.operands[slot] {
            return operand;
        }
        let fact = self.lengths.of(slot);
        let operand = match fact.value() {
            Some(value) => self.builder.constant(self.name(slot), value.clone()),
            None => self.builder.operand(self.name(slot), fact.ty.clone()),
        };
        if fact.value().is_some() && self.nodes.slots[slot].constant.is_none() {
            self.variables.constants.push((operand, slot));
        }
        *self.operands[slot].insert(operand)
    }
}
