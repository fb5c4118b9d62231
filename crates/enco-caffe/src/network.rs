//! A network's inputs, the blobs between its layers, and its outputs.

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap};

use coco_ir::{Builder, Code, ObjectId};
use nncc_compose::{Budget, Error, Handle, Result, ensure};
use nncc_core::{Dim, MAX_RANK};

use crate::layer::{Composer, Layer, input};
use crate::layers::{self, Conversion};
use crate::text::Message;
use crate::weights::Weights;

/// Every instruction of a layer has a copy of its name.
const MAX_NAME: usize = 1024;

pub(crate) fn convert(description: &Message, weights: &Weights, budget: Budget) -> Result<Code> {
    let composer = Composer::new(Builder::new(description.or("name", "")?), budget);
    let mut network = Network {
        composer,
        blobs: HashMap::new(),
        unconsumed: HashMap::new(),
    };
    let layers = layers(description)?;
    network.inputs(description)?;
    description.check_all_read(|field| !field.is_message() || field.name.ends_with("state"))?;
    for (position, (layer, conversion)) in layers.into_iter().enumerate() {
        let name = layer.or("name", "")?;
        if name.len() > MAX_NAME {
            return Err(layer.error(format!("a name is over the limit of {MAX_NAME} bytes")));
        }
        network
            .layer(position, layer, conversion, weights)
            .map_err(|error| error.in_named("layer", name))?;
    }
    network.outputs()?;
    network
        .composer
        .finish()?
        .finish()
        .map_err(Error::unverified)
}

/// The layers that take part in inference, each with its conversion.
fn layers(description: &Message) -> Result<Vec<(&Message, Conversion)>> {
    let mut layers = Vec::new();
    let mut unsupported = BTreeMap::new();
    let new = description.all::<&Message>("layer")?;
    let old = description.all("layers")?;
    ensure!(
        new.is_empty() || old.is_empty(),
        "the prototxt mixes \"layer\" with the older \"layers\""
    );
    let state = State::of(description)?;
    for layer in new.into_iter().chain(old) {
        if layer.get::<&Message>("layer")?.is_some() {
            return Err(
                layer.error("this is Caffe's first layout; convert it with upgrade_net_proto_text")
            );
        } else if state.includes(layer)? {
            let kind = layer.required("type")?;
            match layers::find(kind) {
                Some(conversion) => layers.push((layer, conversion)),
                None => {
                    *unsupported
                        .entry(kind.escape_debug().to_string())
                        .or_default() += 1
                }
            }
        }
    }
    if unsupported.is_empty() {
        return Ok(layers);
    }
    let trains = |kind: String| kind.ends_with("data") || kind.ends_with("loss");
    let is_for_training = unsupported.keys().any(|kind| trains(kind.to_lowercase()));
    let error = Error::UnsupportedOperators(unsupported);
    Err(if is_for_training {
        error.at("this prototxt is for training, so use the one for deployment")
    } else {
        error
    })
}

/// What a layer's rules are checked against. The phase is always `TEST`.
struct State<'a> {
    level: i64,
    stages: Vec<&'a str>,
}

impl<'a> State<'a> {
    fn of(description: &'a Message) -> Result<Self> {
        let Some(state) = description.get::<&Message>("state")? else {
            return Ok(Self {
                level: 0,
                stages: Vec::new(),
            });
        };
        let mut stages = state.all("stage")?;
        stages.sort_unstable();
        Ok(Self {
            level: state.or("level", 0)?,
            stages,
        })
    }

    fn includes(&self, layer: &Message) -> Result<bool> {
        let met = |name| {
            layer
                .all(name)?
                .into_iter()
                .map(|rule| self.meets(rule))
                .collect::<Result<Vec<_>>>()
        };
        let include = met("include")?;
        let exclude = met("exclude")?;
        Ok((include.is_empty() || include.contains(&true)) && !exclude.contains(&true))
    }

    fn meets(&self, rule: &Message) -> Result<bool> {
        let is_on = |stage: &&str| self.stages.binary_search(stage).is_ok();
        Ok(
            rule.choice("phase", 0, &["TRAIN", "TEST"])? != Some("TRAIN")
                && (rule.or("min_level", i64::MIN)?..=rule.or("max_level", i64::MAX)?)
                    .contains(&self.level)
                && rule.all("stage")?.iter().all(is_on)
                && !rule.all("not_stage")?.iter().any(is_on),
        )
    }
}

struct Network<'a> {
    composer: Composer,
    /// The latest blob of each name. A layer that works in place reuses its input's.
    blobs: HashMap<&'a str, Handle<ObjectId>>,
    /// The layer and the top that wrote each blob which nothing has read since.
    unconsumed: HashMap<&'a str, (usize, usize)>,
}

impl<'a> Network<'a> {
    /// Those that are declared outside any layer.
    fn inputs(&mut self, description: &'a Message) -> Result<()> {
        let names = description.all::<&str>("input")?;
        let lengths = description.all::<usize>("input_dim")?;
        let mut shapes = layers::shapes(description, "input_shape")?;
        shapes.extend(lengths.chunks(4).map(<[usize]>::to_vec));
        let fits = lengths.len().is_multiple_of(4) && [0, names.len()].contains(&shapes.len());
        ensure!(
            fits,
            "expected one input_shape or four input_dim for each of the {} inputs",
            names.len()
        );
        for (n, name) in names.into_iter().enumerate() {
            self.blobs
                .insert(name, input(&self.composer, name, shapes.get(n))?.handle());
        }
        Ok(())
    }

    fn layer(
        &mut self,
        position: usize,
        message: &'a Message,
        (options_field, convert): Conversion,
        weights: &Weights,
    ) -> Result<()> {
        let name = message.or("name", "")?;
        let tops = message.all::<&str>("top")?;
        let mut bottoms = Vec::new();
        for bottom in message.all::<&str>("bottom")? {
            let unwritten = || message.error(format!("no earlier layer writes {bottom:?}"));
            bottoms.push(
                self.composer
                    .expr(*self.blobs.get(bottom).ok_or_else(unwritten)?),
            );
            self.unconsumed.remove(bottom);
        }
        let absent = Message::empty(message.line());
        let options = message.or(options_field, &absent)?;
        // Any number of layers may share a name, and with it the weights.
        let weights = weights.of(name);
        self.composer.spend(
            weights
                .iter()
                .map(|blob| blob.bytes().len() + size_of_val(blob))
                .sum(),
        )?;

        let composer = &self.composer;
        composer.begin_node(name);
        let layer = Layer {
            composer,
            options,
            bottoms: &bottoms,
            tops: &tops,
            weights,
            used_weights: Cell::new(0),
        };
        let results = composer.end_node(convert(&layer))?;
        ensure!(
            results.len() == tops.len(),
            "expected {} tops, found {}",
            results.len(),
            tops.len()
        );
        layer.check_weights_used()?;
        options.check_all_read(|field| {
            field.name.ends_with("filler") || HARMLESS.contains(&&*field.name)
        })?;
        // Caffe itself ignores the options of other types of layer.
        message.check_all_read(|field| !field.is_message() || field.name.ends_with("param"))?;

        for (n, (&top, blob)) in tops.iter().zip(results).enumerate() {
            ensure!(
                blob.rank().is_some(),
                "a blob has over the limit of {MAX_RANK} axes"
            );
            blob.offer_name(top);
            self.blobs.insert(top, blob.handle());
            if !bottoms.is_empty() {
                self.unconsumed.insert(top, (position, n));
            }
        }
        Ok(())
    }

    fn outputs(&self) -> Result<()> {
        let mut outputs = Vec::from_iter(&self.unconsumed);
        ensure!(
            !outputs.is_empty(),
            "the prototxt has no layer that gives an output"
        );
        outputs.sort_by_key(|&(_, position)| position);
        for (name, _) in outputs {
            let blob = self.composer.expr(self.blobs[name]);
            let object = blob.id()?;
            let dims = blob.rank().map(|rank| {
                vec![
                    Dim::Open {
                        name: String::new(),
                        default: None
                    };
                    rank
                ]
            });
            self.composer.builder().output(name, object, dims);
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
