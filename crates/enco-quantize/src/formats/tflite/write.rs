//! Applies a plan to the first subgraph. Each tensor keeps its index, in the type that its producer
//! gives it, and gets copies for readers that need another.

use std::collections::{HashMap, HashSet};

use enco_tflite::document::{Document, Operator};

use super::Tflite;
use super::graph::{ADD, DEQUANTIZE, Graph, INT8, MUL, QUANTIZE, per_channel, per_tensor};
use crate::Result;
use crate::fit::Parameters;
use crate::formats::{IntegerLayer, RESCALED, Rule, placed};
use crate::network::{Network, Node, NodeId, OperandId};
use crate::plan::gate::{GATE, SIXTHS};
use crate::plan::{Grid, Plan};

struct Writer<'a> {
    file: &'a Tflite,
    network: &'a Network,
    plan: &'a Plan,
    parameters: &'a Parameters,
    graph: Graph,
    indices: HashMap<&'a str, i32>,
    /// By the original's index: its copies, each with its grid unless it has floats.
    copies: HashMap<i32, Vec<(Option<Grid>, i32)>>,
    /// The copies that are multiplied by their factors.
    restored: HashMap<OperandId, i32>,
}

pub(super) fn rewrite(
    file: &Tflite,
    network: &Network,
    plan: &Plan,
    parameters: &Parameters,
) -> Result<Document> {
    let names = &file.document.tensor_names;
    let mut writer = Writer {
        file,
        network,
        plan,
        parameters,
        graph: Graph::new(&file.document),
        indices: names.iter().map(String::as_str).zip(0..).collect(),
        copies: HashMap::new(),
        restored: HashMap::new(),
    };
    writer.retype_tensors();
    let placed = placed(network);
    let mut of_constants = HashSet::new();
    for (place, operator) in file.document.model.subgraphs[0]
        .operators
        .iter()
        .enumerate()
    {
        match placed.get(&place) {
            Some(&id) => writer.node(id, operator.clone())?,
            None => {
                of_constants.insert(writer.graph.operators.len());
                writer.graph.operators.push(operator.clone());
            }
        }
    }
    Ok(writer.graph.finish(&of_constants))
}

impl Writer<'_> {
    fn index(&self, id: OperandId) -> i32 {
        self.indices[self.network.operands[id].name.as_str()]
    }

    /// The grid of the tensor at the operand's own index.
    fn own_grid(&self, id: OperandId) -> Option<Grid> {
        self.plan.grids[id].filter(|_| !self.plan.has_floats(self.network, id))
    }

    fn retype_tensors(&mut self) {
        for (id, operand) in self
            .network
            .operands
            .iter_enumerated()
            .filter(|(_, operand)| operand.constant.is_none())
        {
            let grid = self.own_grid(id);
            let suffix = if self.plan.factors[id].is_some() {
                RESCALED
            } else {
                ""
            };
            let tensor = self.graph.tensor(self.index(id));
            tensor.name = format!("{}{suffix}", operand.name).into();
            if let Some(grid) = grid {
                tensor.element_type = INT8;
                tensor.quantization = Some(per_tensor(grid));
            }
        }
    }

    fn node(&mut self, id: NodeId, mut operator: Operator) -> Result<()> {
        let Self { network, plan, .. } = *self;
        let node = &network.nodes[id];
        let is_on_bytes = plan.is_on_bytes(id);
        let shared = network
            .floats(&node.outputs)
            .next()
            .filter(|_| node.rule == Rule::Shared);
        for x in network
            .floats(&node.inputs)
            .chain(node.constants.iter().copied())
        {
            let grid = plan.grids[shared.unwrap_or(x)].filter(|_| is_on_bytes);
            let original = self.index(x);
            let copy = self.on_grid(x, grid)?;
            let copy = self.in_units_of(id, x, copy)?;
            operator
                .inputs
                .iter_mut()
                .filter(|index| **index == original)
                .for_each(|index| *index = copy);
        }
        if !is_on_bytes {
            self.graph.operators.push(operator);
            return Ok(());
        }

        if let Some(fitted) = self.parameters.get(&id) {
            self.give_parameters(node, &mut operator, &IntegerLayer::new(node, plan, fitted))?;
        }
        if let Some(factors) = plan.factors[node.outputs[0]]
            .as_ref()
            .filter(|_| plan.is_gated(network, id))
        {
            return self.hard_swish(&operator, &factors.values);
        }
        let (_, version) = self.file.on_bytes(&operator);
        let mut code =
            self.graph.document.model.operator_codes[operator.code_index as usize].clone();
        code.version = code.version.max(version);
        operator.code_index = self.graph.code_index(code);
        self.graph.operators.push(operator);
        Ok(())
    }

    /// The index of a tensor that has the operand on this grid, or else in floats.
    fn on_grid(&mut self, id: OperandId, grid: Option<Grid>) -> Result<i32> {
        let original = self.index(id);
        let constant = self.network.operands[id].constant.as_ref();
        if grid == self.own_grid(id).filter(|_| constant.is_none()) {
            return Ok(original);
        }
        // Each reader of a constant may have other factors.
        let factors = self.plan.factors_of(id);
        let is_shared = constant.is_none() || factors.len() == 1;
        let mut earlier = self
            .copies
            .get(&original)
            .filter(|_| is_shared)
            .into_iter()
            .flatten();
        if let Some(&(_, copy)) = earlier.find(|(other, _)| *other == grid) {
            return Ok(copy);
        }
        let copy = match (constant, grid) {
            (Some(value), Some(grid)) => {
                let name = self.network.operands[id].name.clone();
                let divided = value
                    .values::<f32>()?
                    .iter()
                    .zip(factors.iter().cycle())
                    .map(|(x, factor)| x / factor);
                self.graph.rounded_constant(
                    name,
                    value.shape(),
                    &divided.collect::<Vec<_>>(),
                    grid,
                )?
            }
            (_, Some(_)) => self.graph.apply(QUANTIZE, &[original], "_int8", grid),
            (_, None) => self.graph.apply(DEQUANTIZE, &[original], "_float", grid),
        };
        if is_shared {
            self.copies.entry(original).or_default().push((grid, copy));
        }
        Ok(copy)
    }

    /// The tensor at `index`, which has the operand, or a multiple of it with the factors that the
    /// node needs.
    fn in_units_of(&mut self, node: NodeId, id: OperandId, index: i32) -> Result<i32> {
        let Self { network, plan, .. } = *self;
        if let Some(grid) = plan.restored_for(node, id) {
            if !self.restored.contains_key(&id) {
                let restored = self.graph.multiplied(index, plan.factors_of(id), grid)?;
                self.restored.insert(id, restored);
            }
            return Ok(self.restored[&id]);
        }
        let y = network.nodes[node].outputs[0];
        let is_addend = network.addend_of_rows(&network.nodes[node]) == Some(id);
        let Some(grid) = plan.grids[id].filter(|_| is_addend && plan.factors[y].is_some()) else {
            return Ok(index);
        };
        let inverses: Vec<_> = plan
            .factors_of(y)
            .iter()
            .map(|factor| factor.recip())
            .collect();
        let spread = self
            .graph
            .multiplied(index, &inverses, grid.times(&inverses))?;
        let tensor = self.graph.tensor(spread);
        for shape in [&mut tensor.shape, &mut tensor.shape_signature] {
            shape
                .iter_mut()
                .rev()
                .take(1)
                .for_each(|channels| *channels = inverses.len() as i32);
        }
        Ok(spread)
    }

    fn give_parameters(
        &mut self,
        node: &Node,
        operator: &mut Operator,
        layer: &IntegerLayer,
    ) -> Result<()> {
        let (order, axis, bias_at): (&[usize], _, _) = match self.file.kind(operator) {
            "FULLY_CONNECTED" => (&[0, 1], 0, 2),
            "DEPTHWISE_CONV_2D" => (&[3, 1, 2, 0], 3, 2),
            "TRANSPOSE_CONV" => (&[0, 1, 2, 3], 0, 3),
            _ => (&[0, 1, 2, 3], 0, 2),
        };
        operator.inputs.resize(bias_at + 1, -1);
        let [weights_name, bias_name] = [(1, "weights"), (bias_at, "bias")].map(|(at, role)| {
            let old = self.file.names(&operator.inputs[at..=at]).pop();
            old.unwrap_or_else(|| format!("{}/{role}", node.name))
        });
        operator.inputs[1] = self.graph.constant(
            weights_name,
            &layer.weights(order)?,
            per_channel(&layer.weight_scales, axis),
        );
        let bias = enco::Tensor::vector(&layer.bias)?;
        operator.inputs[bias_at] =
            self.graph
                .constant(bias_name, &bias, per_channel(&layer.bias_scales, 0));
        Ok(())
    }

    /// The operator's input and output have factors, so only its gate gets them multiplied back.
    fn hard_swish(&mut self, operator: &Operator, factors: &[f32]) -> Result<()> {
        let x = operator.inputs[0];
        let sixths: Vec<_> = factors.iter().map(|factor| factor / 6.0).collect();
        let sixth = self.graph.multiplied(x, &sixths, SIXTHS)?;
        let name = self.graph.name_after(x, "_half");
        let half = self.graph.rounded_constant(name, &[], &[0.5], SIXTHS)?;
        let gate = self.graph.apply(ADD, &[sixth, half], "_gate", Some(GATE));
        self.graph.push(MUL, &[x, gate], operator.outputs[0]);
        Ok(())
    }
}
