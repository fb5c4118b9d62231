//! A network's inputs, the blobs between its layers, and its outputs.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};

use coco_ir::{Builder, Code};
use nncc_core::Dim;

use crate::error::{Error, Result, ensure};
use crate::layers::{self, Conversion};
use crate::node::{Blob, Node, input};
use crate::text::Message;
use crate::weights::Weights;

/// Every instruction of a layer has a copy of its name.
const MAX_NAME: usize = 1024;

pub(crate) fn convert(description: &Message, weights: &Weights) -> Result<Code> {
    let builder = RefCell::new(Builder::new(description.or("name", "")?));
    let mut network = Network { builder, blobs: HashMap::new(), unconsumed: HashMap::new() };
    let layers = layers(description)?;
    network.inputs(description)?;
    description.check_all_read(|field| !field.is_message() || field.name.ends_with("state"))?;
    for (position, (layer, conversion)) in layers.into_iter().enumerate() {
        let name = layer.or("name", "")?;
        let short = name.len() <= MAX_NAME;
        short
            .then_some(())
            .ok_or_else(|| layer.error(format!("a name is over the limit of {MAX_NAME} bytes")))?;
        let outcome = network.layer(position, layer, conversion, weights);
        outcome.map_err(|cause| Error::At { name: name.into(), cause: Box::new(cause) })?;
    }
    let (mut builder, mut outputs) = (network.builder.into_inner(), Vec::from_iter(network.unconsumed));
    ensure!(!outputs.is_empty(), "the prototxt has no layer that gives an output");
    outputs.sort_by_key(|&(_, position)| position);
    for (name, _) in outputs {
        let Blob { id, rank } = network.blobs[name];
        builder.output(name, id, Some(vec![Dim::Open { name: String::new(), default: None }; rank]));
    }
    Ok(builder.finish()?)
}

/// The layers that take part in inference, each with its conversion.
fn layers(description: &Message) -> Result<Vec<(&Message, Conversion)>> {
    let (mut layers, mut unsupported) = (Vec::new(), BTreeMap::new());
    let (new, old) = (description.all::<&Message>("layer")?, description.all("layers")?);
    ensure!(new.is_empty() || old.is_empty(), "the prototxt mixes \"layer\" with the older \"layers\"");
    let state = State::of(description)?;
    for layer in new.into_iter().chain(old) {
        if layer.get::<&Message>("layer")?.is_some() {
            return Err(layer.error("this is Caffe's first layout; convert it with upgrade_net_proto_text"));
        } else if state.includes(layer)? {
            let kind = layer.required("type")?;
            match layers::find(kind) {
                Some(conversion) => layers.push((layer, conversion)),
                None => *unsupported.entry(kind.to_owned()).or_default() += 1,
            }
        }
    }
    if unsupported.is_empty() { Ok(layers) } else { Err(Error::UnsupportedLayers(unsupported)) }
}

/// What a layer's rules are checked against. The phase is always `TEST`.
struct State<'a> {
    level: i64,
    stages: Vec<&'a str>,
}

impl<'a> State<'a> {
    fn of(description: &'a Message) -> Result<Self> {
        let Some(state) = description.get::<&Message>("state")? else {
            return Ok(Self { level: 0, stages: Vec::new() });
        };
        let mut stages = state.all("stage")?;
        stages.sort_unstable();
        Ok(Self { level: state.or("level", 0)?, stages })
    }

    fn includes(&self, layer: &Message) -> Result<bool> {
        let met =
            |name| layer.all(name)?.into_iter().map(|rule| self.meets(rule)).collect::<Result<Vec<_>>>();
        let (include, exclude) = (met("include")?, met("exclude")?);
        Ok((include.is_empty() || include.contains(&true)) && !exclude.contains(&true))
    }

    fn meets(&self, rule: &Message) -> Result<bool> {
        let is_on = |stage: &&str| self.stages.binary_search(stage).is_ok();
        Ok(rule.choice("phase", 0, &["TRAIN", "TEST"])? != Some("TRAIN")
            && (rule.or("min_level", i64::MIN)?..=rule.or("max_level", i64::MAX)?).contains(&self.level)
            && rule.all("stage")?.iter().all(is_on)
            && !rule.all("not_stage")?.iter().any(is_on))
    }
}

struct Network<'a> {
    builder: RefCell<Builder>,
    /// The latest blob of each name. A layer that works in place reuses its input's.
    blobs: HashMap<&'a str, Blob>,
    /// The layer and the top that wrote each blob which nothing has read since.
    unconsumed: HashMap<&'a str, (usize, usize)>,
}

impl<'a> Network<'a> {
    /// Those that are declared outside any layer.
    fn inputs(&mut self, description: &'a Message) -> Result<()> {
        let (names, lengths) = (description.all::<&str>("input")?, description.all::<usize>("input_dim")?);
        let mut shapes = layers::shapes(description, "input_shape")?;
        shapes.extend(lengths.chunks(4).map(<[usize]>::to_vec));
        let fits = lengths.len().is_multiple_of(4) && [0, names.len()].contains(&shapes.len());
        ensure!(fits, "expected one input_shape or four input_dim for each of the {} inputs", names.len());
        for (n, name) in names.into_iter().enumerate() {
            self.blobs.insert(name, input(self.builder.get_mut(), name, shapes.get(n))?);
        }
        Ok(())
    }

    fn layer(
        &mut self,
        position: usize,
        layer: &'a Message,
        conversion: Conversion,
        weights: &Weights,
    ) -> Result<()> {
        let (name, tops) = (layer.or("name", "")?, layer.all::<&str>("top")?);
        let bottom = |bottom: &str| {
            self.unconsumed.remove(bottom);
            self.blobs
                .get(bottom)
                .copied()
                .ok_or_else(|| layer.error(format!("no earlier layer writes {bottom:?}")))
        };
        let bottoms = layer.all("bottom")?.into_iter().map(bottom).collect::<Result<Vec<_>>>()?;
        let (absent, (field, convert)) = (Message::empty(layer.line()), conversion);
        let options = layer.or(field, &absent)?;
        let node = Node::new(&self.builder, name, options, &bottoms, &tops, weights.of(name)?);
        let results = convert(&node)?;
        ensure!(results.len() == tops.len(), "expected {} tops, found {}", results.len(), tops.len());
        node.check_weights_used()?;
        options.check_all_read(|field| field.name.ends_with("filler") || HARMLESS.contains(&&*field.name))?;
        // Caffe itself ignores the options of other types of layer.
        layer.check_all_read(|field| !field.is_message() || field.name.ends_with("param"))?;
        for (n, (&top, blob)) in tops.iter().zip(results).enumerate() {
            self.blobs.insert(top, blob);
            if !bottoms.is_empty() {
                self.unconsumed.insert(top, (position, n));
            }
        }
        Ok(())
    }
}

/// Options that concern only training, speed or logging.
const HARMLESS: &[&str] = &[
    "conv_algos_override",
    "cudnn_convolution_algo_seeker",
    "dropout_ratio",
    "engine",
    "force_nd_im2col",
    "moving_average_fraction",
    "save_file",
    "save_output_param",
    "stable_prod_grad",
    "visualize",
    "visualize_threshold",
];
