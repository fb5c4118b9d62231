//! Samples on their way through the network, node by node.

use enco::Model;
use rayon::prelude::*;

use super::{ByOperand, Network, Node, NodeId, OperandId, Value};
use crate::samples::Sample;
use crate::workers::Workers;
use crate::{Error, Result, Stage};

/// What the live tensors of a pass may take.
const MOST_BYTES: usize = 3 << 29;

/// A larger batch would only leave the cache sooner.
const LARGEST_BATCH: usize = 16;

/// For each operand that is still to be read, its value in each sample.
pub(crate) struct Stream<'a> {
    network: &'a Network,
    values: ByOperand<Vec<Value>>,
    last_readers: ByOperand<Option<NodeId>>,
}

impl<'a> Stream<'a> {
    pub(crate) fn new(network: &'a Network, samples: &[Sample]) -> Self {
        let mut values = network.by_operand(Vec::new());
        for (n, &input) in network.inputs.iter().enumerate() {
            values[input] = samples.iter().map(|sample| sample[n].clone()).collect();
        }
        Self {
            network,
            values,
            last_readers: network.last_readers(),
        }
    }

    pub(crate) fn inputs(&self, node: &Node) -> Vec<&[Value]> {
        node.inputs.iter().map(|&x| &self.values[x][..]).collect()
    }

    /// Adds a copy of the first sample, in which one operand is changed.
    pub(crate) fn fork(&mut self, id: OperandId, change: impl FnOnce(&Value) -> Value) {
        for values in self.values.iter_mut().filter(|values| !values.is_empty()) {
            values.push(values[0].clone());
        }
        let value = self.values[id]
            .last_mut()
            .expect("the operand is still to be read");
        *value = change(value);
    }

    /// Takes a node's results, and drops what no later one reads.
    pub(crate) fn advance(&mut self, id: NodeId, results: Vec<Vec<Value>>) {
        let node = &self.network.nodes[id];
        for (&y, values) in node.outputs.iter().zip(results) {
            self.values[y] = values;
        }
        for &operand in node.inputs.iter().chain(&node.outputs) {
            if self.last_readers[operand] <= Some(id) {
                self.values[operand] = Vec::new();
            }
        }
    }
}

/// Runs a node's model on each sample of its inputs, and gives each output for each sample.
pub(crate) fn run(model: &Model, inputs: &[&[Value]]) -> Result<Vec<Vec<Value>>> {
    let run = |session: &mut enco::Session, sample: usize| {
        let inputs: Vec<_> = inputs.iter().map(|values| values[sample].input()).collect();
        session.run(&inputs)?.iter().map(Value::of).collect()
    };
    let samples = (0..inputs[0].len()).into_par_iter();
    let share = inputs[0].len() / rayon::current_num_threads();
    let results = samples
        .with_min_len(share)
        .map_init(|| model.session(), run);
    let mut outputs = vec![Vec::new(); model.outputs().len()];
    for result in results.collect::<Result<Vec<Vec<_>>>>()? {
        outputs
            .iter_mut()
            .zip(result)
            .for_each(|(values, value)| values.push(value));
    }
    Ok(outputs)
}

fn bytes_of(dims: &[usize]) -> usize {
    size_of::<f32>() * dims.iter().product::<usize>()
}

/// What a pass over the float network sees.
pub(crate) trait Visit: Send {
    /// The values of an operand in a batch of samples.
    fn operand(&mut self, id: OperandId, values: &[Value]) -> Result<()>;

    /// A node with its inputs and outputs, in the first batch.
    fn node(
        &mut self,
        _: NodeId,
        _: &Model,
        _inputs: &[&[Value]],
        _outputs: &[Vec<Value>],
    ) -> Result<()> {
        Ok(())
    }
}

impl Network {
    /// Takes the samples through the float network, in batches.
    pub(crate) fn visit(
        &self,
        samples: &[Sample],
        visitor: &mut impl Visit,
        stage: Stage,
        workers: &mut Workers<'_>,
    ) -> Result<()> {
        let batch = self
            .affordable(samples, self.nodes.len(), 1)
            .min(LARGEST_BATCH);
        let steps = self.nodes.len() * samples.len().div_ceil(batch);
        let mut step = 0;
        for (number, batch) in samples.chunks(batch).enumerate() {
            let mut stream = Stream::new(self, batch);
            for &input in &self.inputs {
                workers.run(|| visitor.operand(input, &stream.values[input]))?;
            }
            for (id, node) in self.nodes.iter_enumerated() {
                let results = workers.run(|| {
                    let model = self.model(node)?;
                    let inputs = stream.inputs(node);
                    let results = run(&model, &inputs)?;
                    for (&y, values) in node.outputs.iter().zip(&results) {
                        visitor.operand(y, values)?;
                    }
                    if number == 0 {
                        visitor.node(id, &model, &inputs, &results)?;
                    }
                    Ok::<_, Error>(results)
                })?;
                stream.advance(id, results);
                step += 1;
                workers.report(stage, step, steps)?;
            }
        }
        Ok(())
    }

    /// How many of the samples fit in memory at once, in so many streams through the first `nodes`.
    /// The tensors of each are taken to grow with its inputs.
    pub(crate) fn affordable(&self, samples: &[Sample], nodes: usize, streams: usize) -> usize {
        let first: usize = self.inputs.iter().map(|&id| self.bytes(id)).sum();
        let growth = (streams * self.peak_bytes(nodes)) as f64 / first.max(1) as f64;
        let mut total = 0.0;
        let fits = |sample: &&Sample| {
            total += growth
                * sample
                    .iter()
                    .map(|value| bytes_of(value.dims()))
                    .sum::<usize>() as f64;
            total <= MOST_BYTES as f64
        };
        samples.iter().take_while(fits).count().max(1)
    }

    /// How many copies of the first sample do.
    pub(crate) fn affordable_copies(&self) -> usize {
        (MOST_BYTES / self.peak_bytes(self.nodes.len()).max(1)).max(1)
    }

    fn peak_bytes(&self, nodes: usize) -> usize {
        let last_readers = self.last_readers();
        let bytes = |&id: &OperandId| self.bytes(id);
        let mut live: usize = self.inputs.iter().map(bytes).sum();
        let mut peak = live;
        for (id, node) in self.nodes.iter_enumerated().take(nodes) {
            live += node.outputs.iter().map(bytes).sum::<usize>();
            peak = peak.max(live);
            let operands = node.inputs.iter().chain(&node.outputs);
            live -= operands
                .filter(|&&x| last_readers[x] <= Some(id))
                .map(bytes)
                .sum::<usize>();
        }
        peak
    }

    fn bytes(&self, id: OperandId) -> usize {
        bytes_of(&self.operands[id].dims)
    }

    fn last_readers(&self) -> ByOperand<Option<NodeId>> {
        let mut last = self.by_operand(None);
        for (id, node) in self.nodes.iter_enumerated() {
            node.inputs.iter().for_each(|&x| last[x] = Some(id));
        }
        last
    }
}
