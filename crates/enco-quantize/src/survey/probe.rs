//! Finds what a node does by running it, so that no operator needs a rule of its own.

use enco::Model;
use fastrand::Rng;

use crate::Error;
use crate::network::{Network, Node, OperandId, Value, run};

/// The samples on which gains are measured.
const SAMPLES: usize = 4;

/// The noise that is added, as a share of an input's root mean square. Rounding adds about as much.
const NOISE: f32 = 0.01;

/// For each input and each output, the variance in each of its channels for a unit of variance in
/// all of the input.
pub(super) type Gains = Vec<Vec<Vec<f64>>>;

pub(super) fn gains(
    network: &Network,
    node: &Node,
    model: &Model,
    inputs: &[&[Value]],
    outputs: &[Vec<Value>],
) -> Gains {
    let inputs: Vec<_> = inputs
        .iter()
        .map(|values| &values[..values.len().min(SAMPLES)])
        .collect();
    let of_input = |n: usize| {
        let noise = NOISE * root_mean_square(inputs[n]);
        if noise == 0.0 {
            return Vec::new();
        }
        let mut random = Rng::with_seed(0);
        let mut disturb = |x, ()| if random.bool() { x + noise } else { x - noise };
        let noisy: Vec<_> = inputs[n]
            .iter()
            .map(|value| value.map(Default::default(), &[()], &mut disturb))
            .collect();
        let mut inputs = inputs.clone();
        inputs[n] = &noisy;
        // Noise in a parameter, such as the scale of a resize, may make the node fail.
        let results = run(model, &inputs).unwrap_or_default();
        let gain = |((&y, exact), noisy): ((&OperandId, &Vec<Value>), Vec<Value>)| {
            let variances = mean_square_differences(network, y, exact, &noisy).into_iter();
            variances
                .map(|variance| variance / f64::from(noise).powi(2))
                .collect()
        };
        node.outputs
            .iter()
            .zip(outputs)
            .zip(results)
            .map(gain)
            .collect()
    };
    (0..inputs.len()).map(of_input).collect()
}

fn root_mean_square(values: &[Value]) -> f32 {
    let squares = values
        .iter()
        .flat_map(Value::floats)
        .map(|x| x * x)
        .filter(|square| square.is_finite());
    let (count, sum) = squares.fold((0u64, 0.0), |(count, sum), square| {
        (count + 1, sum + f64::from(square))
    });
    (sum / count.max(1) as f64).sqrt() as f32
}

pub(super) fn mean_square_differences(
    network: &Network,
    id: OperandId,
    exact: &[Value],
    noisy: &[Value],
) -> Vec<f64> {
    let channels = network.operands[id].channels;
    let mut sums = vec![0.0; channels.count];
    let mut count = 0;
    for (exact, noisy) in exact
        .iter()
        .zip(noisy)
        .filter(|(exact, noisy)| exact.dims() == noisy.dims())
    {
        count += exact.floats().len();
        let mut exact = exact.floats().iter();
        noisy.for_each(channels, |channel, y| {
            let square = exact.next().map_or(0.0, |exact| (y - exact).powi(2));
            if square.is_finite() {
                sums[channel] += f64::from(square);
            }
        });
    }
    let each = (count / channels.count).max(1) as f64;
    sums.into_iter().map(|sum| sum / each).collect()
}

/// How factors go through a node.
#[derive(Clone, Default)]
pub(crate) struct Carried {
    /// The operands for which a factor on each channel gives the same factor on that channel of the
    /// output, short of the node's ceiling: all those of a sum, and one of a product.
    pub(crate) inputs: Vec<OperandId>,
    /// Whether negative factors do too.
    pub(crate) is_odd: bool,
}

pub(super) fn carried(
    network: &Network,
    node: &Node,
    model: &Model,
    inputs: &[&[Value]],
) -> Carried {
    let [y] = node.outputs[..] else {
        return Carried::default();
    };
    let count = network.operands[y].channels.count;
    let mut alike: Vec<_> = network.floats(&node.inputs).collect();
    alike.retain(|&x| network.operands[x].channels.count == count);
    if count == 1 || alike.is_empty() || !network.operands[y].is_float {
        return Carried::default();
    }
    // A gate is the smaller, or else the later.
    let size = |&x: &OperandId| network.operands[x].dims.iter().product::<usize>();
    let main = alike.iter().copied().rev().max_by_key(size);
    let constants = node
        .constants
        .iter()
        .filter(|&&id| network.operands[id].channels == network.operands[y].channels);
    let choices = [
        alike.clone(),
        Vec::from_iter(main),
        alike.iter().chain(constants).copied().collect(),
    ];
    let carries = |chosen: &[OperandId], sign| carries(network, node, model, inputs, chosen, sign);
    let chosen = choices.into_iter().find(|chosen| carries(chosen, 1.0));
    chosen.map_or(Carried::default(), |inputs| Carried {
        is_odd: carries(&inputs, -1.0),
        inputs,
    })
}

fn carries(
    network: &Network,
    node: &Node,
    model: &Model,
    inputs: &[&[Value]],
    chosen: &[OperandId],
    sign: f32,
) -> bool {
    const TOLERANCE: f32 = 1e-3;
    let channels = |id: OperandId| network.operands[id].channels;
    let y = node.outputs[0];
    let mut random = Rng::with_seed(0);
    // Powers of two scale floats exactly.
    let factors: Vec<_> = (0..channels(y).count)
        .map(|n| sign * 2f32.powi(1 + (n % 2 + 2 * random.usize(..3)) as i32))
        .collect();
    // Values of every size meet any bend in the function.
    let mut any_size = |_, ()| (random.f32() - 0.5) * 2f32.powi(random.i32(-8..12));
    let pair = |(&x, values): (&OperandId, &&[Value])| {
        if !chosen.contains(&x) {
            return vec![values[0].clone(); 2];
        }
        let plain = values[0].map(Default::default(), &[()], &mut any_size);
        let scaled = plain.map(channels(x), &factors, |x, factor| x * factor);
        vec![plain, scaled]
    };
    let pairs: Vec<_> = node.inputs.iter().zip(inputs).map(pair).collect();
    let run_one = |model: &Model, n: usize| {
        let inputs: Vec<_> = pairs.iter().map(|pair| &pair[n..=n]).collect();
        Ok::<_, Error>(run(model, &inputs)?.swap_remove(0).swap_remove(0))
    };
    let scaled_constant = |&id: &OperandId| {
        let value = Value::from(network.operands[id].constant.as_ref()?);
        let value = if chosen.contains(&id) {
            value.map(channels(id), &factors, |x, factor| x * factor)
        } else {
            value
        };
        value.input().to_tensor().ok()
    };
    let scaled_model = node.with_constants(node.constants.iter().filter_map(scaled_constant));
    let (Ok(plain), Ok(scaled)) = (
        run_one(model, 0),
        scaled_model.and_then(|model| run_one(&model, 1)),
    ) else {
        return false;
    };
    let ceiling = node.clamp().max;
    let expected = plain.map(channels(y), &factors, |y, factor| (y * factor).min(ceiling));
    let agrees = |(&expected, &found): (&f32, &f32)| {
        let are_unbounded = expected.max(found) < -1e30;
        are_unbounded || (expected - found).abs() <= TOLERANCE * expected.abs()
    };
    let says_something = plain.floats().iter().any(|&y| y != 0.0);
    says_something
        && expected.dims() == scaled.dims()
        && expected.floats().iter().zip(scaled.floats()).all(agrees)
}
