//! What one run tells of the network: its shapes and channels, and what folds into a layer.

use std::collections::HashSet;

use enco::Model;
use nncc_core::op::{Clamp, FeatureLayout};

use super::{ByOperand, Channels, Network, NodeId, OperandId, Value, Visit, run};
use crate::formats::Rule;
use crate::samples::Sample;
use crate::workers::Workers;
use crate::{Result, Stage};

/// An input at which a scale is found without losing its digits to the shift.
const LARGE: f32 = 4096.0;

struct Shapes(ByOperand<Vec<usize>>);

impl Visit for Shapes {
    fn operand(&mut self, id: OperandId, values: &[Value]) -> Result<()> {
        self.0[id] = values[0].dims().to_vec();
        Ok(())
    }
}

impl Network {
    pub(crate) fn learn_shapes(
        &mut self,
        sample: &Sample,
        workers: &mut Workers<'_>,
    ) -> Result<()> {
        let mut shapes = Shapes(self.by_operand(Vec::new()));
        self.visit(
            std::slice::from_ref(sample),
            &mut shapes,
            Stage::Reading,
            workers,
        )?;
        for (operand, dims) in self.operands.iter_mut().zip(shapes.0) {
            operand.dims = operand
                .constant
                .as_ref()
                .map_or(dims, |value| value.shape().to_vec());
        }
        self.find_channels();
        workers.run(|| self.fold_affine_nodes())
    }

    /// A layer tells the channels of its input and its output. Others get those of an input.
    fn find_channels(&mut self) {
        let mut layouts = self.by_operand(None);
        for node in &self.nodes {
            if let Some(layer) = &node.layer {
                layouts[node.inputs[0]].get_or_insert(layer.layout());
                layouts[node.outputs[0]] = Some(layer.layout());
            }
        }
        for node in &self.nodes {
            for y in self.floats(&node.outputs) {
                let keeps = |&x: &OperandId| {
                    let count =
                        |id: OperandId, layout| Channels::of(&self.operands[id].dims, layout).count;
                    let own = layouts[x]?;
                    let others = node
                        .only_moves()
                        .then_some([FeatureLayout::ChannelsLast, FeatureLayout::ChannelsFirst]);
                    [own]
                        .into_iter()
                        .chain(others.into_iter().flatten())
                        .find(|&layout| count(x, own) == count(y, layout))
                };
                let inherited = node.inputs.iter().find_map(keeps);
                let of_output = self.operands[y]
                    .is_output
                    .then_some(FeatureLayout::ChannelsLast);
                layouts[y] = layouts[y].or(inherited).or(of_output);
                node.constants
                    .iter()
                    .for_each(|&id| layouts[id] = Some(FeatureLayout::ChannelsLast));
            }
        }
        for (operand, layout) in self.operands.iter_mut().zip(layouts) {
            operand.channels = layout.map_or(Channels::default(), |layout| {
                Channels::of(&operand.dims, layout)
            });
        }
    }

    /// Moves each batch normalisation, and each sum or product with a constant for each channel,
    /// into the layer before it.
    fn fold_affine_nodes(&mut self) -> Result<()> {
        let mut folded = HashSet::new();
        for id in self.nodes.keys() {
            while let Some(next) = self.affine_reader(id) {
                let result = self.nodes[next].outputs[0];
                let Some(terms) =
                    self.affine_terms(&self.model(&self.nodes[next])?, self.nodes[id].outputs[0])?
                else {
                    break;
                };
                let place = self.nodes[next].places[0];
                let node = &mut self.nodes[id];
                let layer = node.layer.as_mut().expect("it has an affine reader");
                for ((mut row, bias), [scale, shift]) in layer
                    .weights
                    .rows_mut()
                    .into_iter()
                    .zip(&mut layer.bias)
                    .zip(terms)
                {
                    row *= scale;
                    *bias = *bias * scale + shift;
                }
                layer.takes_bias = true;
                layer.tied_table = None;
                node.places.push(place);
                node.outputs[0] = result;
                folded.insert(next);
            }
        }
        let mut ids = self.nodes.keys();
        self.nodes
            .retain(|_| ids.next().is_some_and(|id| !folded.contains(&id)));
        self.link();
        Ok(())
    }

    fn affine_reader(&self, id: NodeId) -> Option<NodeId> {
        let node = &self.nodes[id];
        let y = node.outputs[0];
        let result = &self.operands[y];
        let is_open =
            node.layer.as_ref()?.filters() == result.channels.count && node.clamp() == Clamp::NONE;
        let is_read_once = || {
            self.nodes
                .iter()
                .filter(|node| node.inputs.contains(&y))
                .count()
                == 1
        };
        let [reader] = result.readers[..] else {
            return None;
        };
        let next = &self.nodes[reader];
        let is_affine = next.rule == Rule::Affine && next.inputs == [y] && next.outputs.len() == 1;
        (is_open && is_affine && !result.is_output && is_read_once()).then_some(reader)
    }

    /// The scale and the shift of each channel, if they are the same at every position.
    fn affine_terms(&self, model: &Model, x: OperandId) -> Result<Option<Vec<[f32; 2]>>> {
        let x = &self.operands[x];
        let filled = |value| Value::Floats {
            dims: x.dims.clone(),
            values: vec![value; x.dims.iter().product()],
        };
        let results = run(model, &[&[filled(0.0), filled(LARGE)]])?.swap_remove(0);
        let mut levels = vec![[f32::NAN; 2]; x.channels.count];
        let mut is_uniform = results[0].dims() == x.dims;
        for (n, result) in results.iter().enumerate() {
            result.for_each(x.channels, |channel, y| {
                let earlier = std::mem::replace(&mut levels[channel][n], y);
                is_uniform &= y.is_finite() && (earlier.is_nan() || earlier == y);
            });
        }
        let terms = |&[shift, far]: &[f32; 2]| {
            [
                ((f64::from(far) - f64::from(shift)) / f64::from(LARGE)) as f32,
                shift,
            ]
        };
        Ok(is_uniform.then(|| levels.iter().map(terms).collect()))
    }
}
