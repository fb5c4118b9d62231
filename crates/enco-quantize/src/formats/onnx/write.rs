//! Applies a plan to the main graph.

use std::collections::HashMap;

use enco::Tensor;
use enco_onnx::document::{Document, Node, Value};

use super::graph::Graph;
use super::{Onnx, blocks, opset, picked_table};
use crate::Result;
use crate::fit::{Fitted, Parameters};
use crate::formats::{IntegerLayer, RESCALED, placed};
use crate::network::{Network, NodeId, OperandId};
use crate::plan::{Plan, Precision};

struct Writer<'a> {
    file: &'a Onnx,
    network: &'a Network,
    plan: &'a Plan,
    parameters: &'a Parameters,
    graph: Graph,
    /// The new names of the tensors that are computed with factors.
    renamed: HashMap<&'a str, String>,
    dequantised: HashMap<OperandId, String>,
    tables: HashMap<String, [String; 2]>,
    blocks: HashMap<NodeId, [String; 3]>,
}

pub(super) fn rewrite(
    file: &Onnx,
    network: &Network,
    plan: &Plan,
    parameters: &Parameters,
) -> Result<Document> {
    let mut graph = Graph::new(&file.document);
    let operands = network.operands.iter().zip(&plan.factors);
    let folded =
        operands.filter(|(_, factors)| factors.as_ref().is_some_and(|factors| factors.is_folded));
    let renamed = folded
        .map(|(operand, _)| {
            (
                operand.name.as_str(),
                graph.fresh(&format!("{}{RESCALED}", operand.name)),
            )
        })
        .collect();
    let mut writer = Writer {
        file,
        network,
        plan,
        parameters,
        graph,
        renamed,
        blocks: HashMap::new(),
        dequantised: HashMap::new(),
        tables: HashMap::new(),
    };

    let placed = placed(network);
    for (place, node) in file.document.nodes.iter().enumerate() {
        let mut node = node.clone();
        let id = placed.get(&place).copied();
        if plan.usual == Precision::Bytes {
            let dims = id.map(|id| &network.operands[network.nodes[id].outputs[0]].dims[..]);
            opset::raise(&mut writer.graph, &mut node, file.document.opset(), dims)?;
        }
        node.inputs
            .iter_mut()
            .chain(&mut node.outputs)
            .for_each(|name| *name = writer.name(name));
        match id.filter(|&id| plan.precisions[id] != Precision::Float) {
            None => writer.float_node(node)?,
            Some(id) if network.nodes[id].places[0] != place => {}
            Some(id) => match parameters.get(&id) {
                Some(fitted) => writer.layer(id, node, fitted)?,
                None => writer.byte_node(id, node)?,
            },
        }
    }

    let mut document = writer.graph.document;
    if plan.usual == Precision::Bytes {
        document.require_opset("", opset::PER_CHANNEL);
        document.require_ir_version(opset::IR_VERSION);
    }
    document.prune();
    Ok(document)
}

impl Writer<'_> {
    fn name(&self, old: &str) -> String {
        self.renamed.get(old).map_or(old, String::as_str).to_owned()
    }

    fn float_node(&mut self, node: Node) -> Result<()> {
        let Some((name, table)) =
            picked_table(&node).and_then(|name| self.file.tables.get_key_value(name))
        else {
            self.graph.push(node);
            return Ok(());
        };
        let shares_it = |&id: &NodeId| {
            let layer = self.network.nodes[id].layer.as_ref();
            self.plan.precisions[id] == Precision::Blocks(u8::BITS)
                && layer.is_some_and(|layer| layer.tied_table.as_ref() == Some(name))
        };
        if let Some(id) = self.network.nodes.keys().find(shares_it) {
            let weights = self.blocks(id, name, u8::BITS)?;
            return blocks::look_up_in_blocks(&mut self.graph, node, weights, table.shape());
        }
        if !self.tables.contains_key(name) {
            self.tables
                .insert(name.clone(), blocks::table(&mut self.graph, name, table)?);
        }
        blocks::look_up(&mut self.graph, node, &self.tables[name]);
        Ok(())
    }

    fn blocks(&mut self, id: NodeId, name: &str, bits: u32) -> Result<[String; 3]> {
        if !self.blocks.contains_key(&id) {
            self.blocks.insert(
                id,
                blocks::weights(&mut self.graph, name, &self.parameters[&id], bits)?,
            );
        }
        Ok(self.blocks[&id].clone())
    }

    fn byte_node(&mut self, id: NodeId, mut node: Node) -> Result<()> {
        for x in self.network.floats(&self.network.nodes[id].inputs) {
            let name = self.name(&self.network.operands[x].name);
            let dequantised = self.dequantised(x)?;
            node.inputs
                .iter_mut()
                .filter(|input| **input == name)
                .for_each(|input| input.clone_from(&dequantised));
        }
        self.graph.push(node);
        Ok(())
    }

    /// The name of the operand after its rounding. If it is divided as it is quantised, it stays
    /// divided: only the quantisation has a scale for each channel.
    fn dequantised(&mut self, id: OperandId) -> Result<String> {
        if let Some(name) = self.dequantised.get(&id) {
            return Ok(name.clone());
        }
        let operand = &self.network.operands[id];
        let name = self.name(&operand.name);
        let grid = self.plan.grids[id].expect("a node on bytes reads it");
        let graph = &mut self.graph;
        let scale = graph.constant(&format!("{name}_scale"), &Tensor::scalar(grid.scale)?);
        let zero_point = graph.constant(
            &format!("{name}_zero_point"),
            &Tensor::scalar(grid.zero_point)?,
        );
        let wanted = format!("{name}_quantized");
        let divided = self.plan.factors[id]
            .as_ref()
            .filter(|factors| !factors.is_folded);
        let quantize = match divided {
            None => graph.apply("QuantizeLinear", &[&name, &scale, &zero_point], &wanted),
            Some(factors) => {
                let scales: Vec<_> = factors
                    .values
                    .iter()
                    .map(|factor| factor * grid.scale)
                    .collect();
                let zero_points = Tensor::vector(&vec![grid.zero_point; scales.len()])?;
                let zero_points = graph.constant(&format!("{name}_zero_points"), &zero_points);
                let scales = graph.constant(&format!("{name}_scales"), &Tensor::vector(&scales)?);
                let node = graph.apply("QuantizeLinear", &[&name, &scales, &zero_points], &wanted);
                let axis = operand.channels.layout.channel_axis(operand.dims.len());
                node.set("axis", Value::Int(axis as i64));
                node
            }
        };
        let quantised = quantize.outputs[0].clone();
        let wanted = format!("{name}{}_dequantized", divided.map_or("", |_| RESCALED));
        let result = graph
            .apply(
                "DequantizeLinear",
                &[&quantised, &scale, &zero_point],
                &wanted,
            )
            .outputs[0]
            .clone();
        Ok(self.dequantised.entry(id).or_insert(result).clone())
    }

    fn layer(&mut self, id: NodeId, mut node: Node, fitted: &Fitted) -> Result<()> {
        let own = &self.network.nodes[id];
        let bias_name = match node.inputs.get(2).filter(|name| !name.is_empty()) {
            Some(name) => name.clone(),
            None => format!("{}_bias", node.inputs[1]),
        };
        // What is added after the node, if it has no input for that.
        let addend = if let Precision::Blocks(bits) = self.plan.precisions[id] {
            let weights = self.blocks(id, &node.inputs[1], bits)?;
            blocks::product(&mut node, weights, fitted, bits);
            Some(fitted.bias.clone())
        } else {
            let layer = IntegerLayer::new(own, self.plan, fitted);
            node.inputs = vec![
                self.dequantised(own.inputs[0])?,
                self.weights(&mut node, &layer)?,
            ];
            if node.operator == "MatMul" {
                Some(layer.real_bias)
            } else {
                node.inputs.push(self.dequantised_constant(
                    &bias_name,
                    &Tensor::vector(&layer.bias)?,
                    &layer.bias_scales,
                    0,
                )?);
                None
            }
        };

        let output = self.name(&self.network.operands[own.outputs[0]].name);
        let takes_bias = own.layer.as_ref().is_some_and(|layer| layer.takes_bias);
        let Some(addend) = addend.filter(|_| takes_bias) else {
            node.outputs[0] = output;
            self.graph.push(node);
            return Ok(());
        };
        let folded = own.places[1..]
            .last()
            .map(|&place| &self.file.document.nodes[place]);
        if folded.is_none() {
            node.outputs[0] = self.graph.fresh(&format!("{output}_product"));
        }
        let bias = self.graph.constant(&bias_name, &Tensor::vector(&addend)?);
        let mut sum = Node::new("Add", &[&node.outputs[0], &bias], &output);
        sum.name = folded.map_or_else(
            || self.graph.fresh(&format!("{output}_sum")),
            |folded| folded.name.clone(),
        );
        self.graph.push(node);
        self.graph.push(sum);
        Ok(())
    }

    fn weights(&mut self, node: &mut Node, layer: &IntegerLayer) -> Result<String> {
        let last = layer.weights.ndim() - 1;
        let taps = 1..last;
        let order: Vec<_> = match node.operator.as_str() {
            "Conv" | "Gemm" => [0, last].into_iter().chain(taps).collect(),
            _ => [last, 0].into_iter().chain(taps).collect(),
        };
        if node.operator == "Gemm" {
            node.set("transB", Value::Int(1));
        }
        let axis = usize::from(order[0] != 0);
        self.dequantised_constant(
            &node.inputs[1],
            &layer.weights(&order)?,
            &layer.weight_scales,
            axis,
        )
    }

    fn dequantised_constant(
        &mut self,
        name: &str,
        codes: &Tensor,
        scales: &[f32],
        axis: usize,
    ) -> Result<String> {
        let graph = &mut self.graph;
        let mut inputs = vec![
            graph.constant(&format!("{name}_quantized"), codes),
            graph.constant(&format!("{name}_scales"), &Tensor::vector(scales)?),
        ];
        // ONNX Runtime fuses a layer only if its weights have them.
        if codes.dtype() == enco::DType::I8 {
            inputs.push(graph.constant(
                &format!("{name}_zero_points"),
                &Tensor::vector(&vec![0i8; scales.len()])?,
            ));
        }
        let inputs: Vec<_> = inputs.iter().map(String::as_str).collect();
        let node = graph.apply("DequantizeLinear", &inputs, &format!("{name}_dequantized"));
        node.set("axis", Value::Int(axis as i64));
        Ok(node.outputs[0].clone())
    }
}
