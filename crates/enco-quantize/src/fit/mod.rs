//! Rounds the layers' weights, one layer after another.
//!
//! The samples go through the float network and through the quantised one side by side. Each layer
//! is fitted to give the float network's sums from the inputs that it will really get, so it makes
//! up for what it can of all earlier errors.

mod lattice;
mod matrices;
mod patches;
mod rounding;

use std::collections::HashMap;
use std::ops::Range;

use enco::Tensor;
use ndarray::{Array1, Array2, ArrayView2, Axis, s};
use rayon::prelude::*;

pub(crate) use self::lattice::BLOCK;
use self::lattice::{Lattice, Scheme};
use self::matrices::centre;
use self::patches::Patches;
use self::rounding::{Problem, Rounded};
use crate::network::{Layer, Network, NodeId, Stream, Value, run};
use crate::plan::gate::hard_swish;
use crate::plan::{Plan, Precision};
use crate::samples::Sample;
use crate::workers::Workers;
use crate::{Error, Result, Stage};

/// More samples would add only time.
const MOST_SAMPLES: usize = 128;

/// A filter with more weights is fitted in spans of channels, since the work grows with the cube.
const LONGEST_SPAN: usize = 1536;

/// A layer's quantised parameters, for an input that is divided by its factors. Each array has a row
/// for each filter.
pub(crate) struct Fitted {
    pub(crate) codes: Array2<i16>,
    /// A column for each block. On bytes there is one, and its zero point is 0.
    pub(crate) scales: Array2<f32>,
    pub(crate) zero_points: Array2<u8>,
    pub(crate) bias: Vec<f32>,
}

/// For each quantised layer.
pub(crate) type Parameters = HashMap<NodeId, Fitted>;

pub(crate) fn parameters(
    network: &Network,
    plan: &Plan,
    samples: &[Sample],
    workers: &mut Workers<'_>,
) -> Result<Parameters> {
    let is_fitted =
        |id: NodeId| network.nodes[id].layer.is_some() && plan.precisions[id] != Precision::Float;
    let last = network.nodes.keys().rev().find(|&id| is_fitted(id));
    let steps = last.map_or(0, |last| usize::from(last) + 1);
    // One more for the rounded copy of a node's inputs.
    let count = network
        .affordable(samples, steps.saturating_sub(1), 3)
        .min(MOST_SAMPLES);
    let mut exact = Stream::new(network, &samples[..count]);
    let mut noisy = Stream::new(network, &samples[..count]);
    let mut parameters = Parameters::default();
    for (id, node) in network.nodes.iter_enumerated().take(steps) {
        let results = workers.run(|| {
            let exact = exact.inputs(node);
            let read = |(&x, values)| plan.as_read(network, id, x, values);
            let noisy: Vec<_> = node
                .inputs
                .iter()
                .zip(noisy.inputs(node))
                .map(read)
                .collect();
            let noisy: Vec<_> = noisy.iter().map(AsRef::as_ref).collect();
            if plan.is_gated(network, id) {
                let results = noisy[0].par_iter().map(hard_swish).collect();
                return Ok([run(&network.model(node)?, &exact)?, vec![results]]);
            }
            let model = if is_fitted(id) {
                let (fitted, weights) = fit(network, plan, id, [exact[0], noisy[0]])?;
                let fitted = parameters.entry(id).or_insert(fitted);
                if Some(id) == last {
                    return Ok([Vec::new(), Vec::new()]);
                }
                node.with_weights(weights.view(), &fitted.bias)?
            } else {
                with_rounded_constants(network, plan, id)?
            };
            Ok::<_, Error>([run(&network.model(node)?, &exact)?, run(&model, &noisy)?])
        })?;
        let [exact_results, noisy_results] = results;
        exact.advance(id, exact_results);
        noisy.advance(id, noisy_results);
        workers.report(Stage::Rounding, usize::from(id) + 1, steps)?;
    }
    Ok(parameters)
}

fn with_rounded_constants(network: &Network, plan: &Plan, id: NodeId) -> Result<enco::Model> {
    let node = &network.nodes[id];
    if node.constants.is_empty() {
        return network.model(node);
    }
    let mut constants = Vec::new();
    for &x in &node.constants {
        let values = Vec::from_iter(network.operands[x].constant.as_ref().map(Value::from));
        for value in plan.as_read(network, id, x, &values).iter() {
            constants.push(Tensor::from_slice(value.dims(), value.floats())?);
        }
    }
    node.with_constants(constants.into_iter())
}

/// The parameters, and the weights that they stand for in the float model's units.
fn fit(
    network: &Network,
    plan: &Plan,
    id: NodeId,
    inputs: [&[Value]; 2],
) -> Result<(Fitted, Array2<f32>)> {
    let node = &network.nodes[id];
    let layer = node.layer.as_ref().expect("only layers are fitted");
    let x = node.inputs[0];
    let factors = plan.factors_of(x);
    let scale_rows = |weights: &mut Array2<f32>, by: fn(f32, f32) -> f32| {
        for (filter, mut row) in weights.rows_mut().into_iter().enumerate() {
            row.iter_mut()
                .zip(layer.along_filter(filter, factors))
                .for_each(|(weight, &factor)| *weight = by(*weight, factor));
        }
    };
    let mut weights = layer.weights.clone();
    scale_rows(&mut weights, |weight, factor| weight * factor);
    let scheme = match (plan.precisions[id], plan.grids[x]) {
        (Precision::Blocks(bits), _) => Scheme::Blocks(bits),
        (_, grid) => {
            let y = node.outputs[0];
            let step = plan.grids[y]
                .filter(|_| !plan.has_floats(network, y))
                .map_or(0.0, |grid| grid.scale);
            let steps: Vec<_> = plan
                .factors_of(y)
                .iter()
                .map(|factor| step * factor.abs())
                .collect();
            Scheme::for_filters(
                weights.view(),
                &layer.bias,
                grid.expect("its input is quantised").scale,
                &steps,
            )
        }
    };
    let groups = layer.groups(network.operands[x].channels.count);
    // Weights that are also a table have to stay near their values.
    let is_shared = layer.tied_table.is_some() && plan.precisions[id] != Precision::Bytes;
    let inputs = if is_shared { [&[][..]; 2] } else { inputs };
    let fitter = Fitter {
        layer,
        factors,
        weights: weights.view(),
        scheme,
        patches: Patches::new(layer, groups, inputs)?,
    };
    let parts: Vec<_> = (0..groups)
        .into_par_iter()
        .map(|group| fitter.group(group, groups))
        .collect();

    let mut weights = stacked(parts.iter().map(|(rounded, _)| rounded.weights.t()));
    let scales = stacked(parts.iter().map(|(rounded, _)| rounded.lattice.scales.t()));
    let zero_points = stacked(
        parts
            .iter()
            .map(|(rounded, _)| rounded.lattice.zero_points.t()),
    );
    let block = fitter.scheme.block();
    let code = |(filter, n): (usize, usize)| {
        let at = [filter, n / block];
        (weights[[filter, n]] / scales[at] + zero_points[at]).round() as i16
    };
    let shifts = parts.iter().flat_map(|(_, shifts)| shifts);
    let fitted = Fitted {
        codes: Array2::from_shape_fn(weights.dim(), code),
        zero_points: zero_points.mapv(|zero| zero as u8),
        scales,
        bias: layer
            .bias
            .iter()
            .zip(shifts)
            .map(|(bias, shift)| bias + shift)
            .collect(),
    };
    scale_rows(&mut weights, |weight, factor| weight / factor);
    Ok((fitted, weights))
}

fn stacked<'a>(parts: impl Iterator<Item = ArrayView2<'a, f32>>) -> Array2<f32> {
    let whole = ndarray::concatenate(Axis(0), &parts.collect::<Vec<_>>());
    whole
        .expect("the parts are equally wide")
        .as_standard_layout()
        .into_owned()
}

struct Fitter<'a> {
    layer: &'a Layer,
    factors: &'a [f32],
    /// Times the factors.
    weights: ArrayView2<'a, f32>,
    scheme: Scheme,
    patches: Patches<'a>,
}

impl Fitter<'_> {
    /// The filters of a group, and what to add to their biases.
    fn group(&self, group: usize, groups: usize) -> (Rounded, Array1<f32>) {
        let depth = self.layer.depth();
        let taps = self.weights.ncols() / depth;
        let count = self.layer.filters() / groups;
        let filters = group * count..(group + 1) * count;
        let spans = (taps * depth).div_ceil(LONGEST_SPAN);
        let span = depth.div_ceil(spans).next_multiple_of(BLOCK);

        let mut weights = Array2::zeros((taps * depth, count));
        let mut shifts = Array1::zeros(count);
        let mut lattices = Vec::new();
        for start in (0..depth).step_by(span) {
            let channels = start..depth.min(start + span);
            let columns: Vec<_> = (0..taps)
                .flat_map(|tap| channels.clone().map(move |channel| tap * depth + channel))
                .collect();
            let in_input = group * depth + channels.start..group * depth + channels.end;
            let (rounded, shift) = self.span(filters.clone(), &columns, in_input);
            for (&column, row) in columns.iter().zip(rounded.weights.rows()) {
                weights.row_mut(column).assign(&row);
            }
            shifts += &shift;
            lattices.push(rounded.lattice);
        }
        (
            Rounded {
                weights,
                lattice: Lattice::of_spans(lattices),
            },
            shifts,
        )
    }

    fn span(
        &self,
        filters: Range<usize>,
        columns: &[usize],
        channels: Range<usize>,
    ) -> (Rounded, Array1<f32>) {
        let weights = self.weights.slice(s![filters.clone(), ..]);
        let weights = Array2::from_shape_fn((columns.len(), filters.len()), |(n, filter)| {
            weights[[filter, columns[n]]]
        });
        let scheme = self.scheme.select(&filters.collect::<Vec<_>>());
        let mut rows = self.patches.gather(channels, self.factors);
        let means = rows.each_mut().map(|rows| match self.layer.takes_bias {
            true => centre(rows),
            false => Array1::zeros(columns.len()),
        });
        let rounded =
            Problem::new(rows, self.patches.training_rows()).solve(weights.view(), &scheme);
        // Apart, the two terms keep their digits where the means are large.
        let [exact, noisy] = means;
        let shift = (exact - &noisy).dot(&weights) + noisy.dot(&(weights - &rounded.weights));
        (rounded, shift)
    }
}
