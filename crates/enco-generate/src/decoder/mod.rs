//! Runs a decoder on the tokens that its cache lacks.
//!
//! Where it can, the cache has a fixed capacity and the decoder gives only its new rows. Shapes then
//! stay the same from token to token, so a step binds and allocates nothing. Otherwise each `present`
//! output is fed back as it is.

mod cache;
mod lane;
mod networks;
mod numbers;
mod ports;
mod whole;

use std::sync::Arc;

use enco::{DType, Input, Output};
use enco_passes::CachePadding;
use nncc_core::f16;

use self::cache::Cached;
use self::lane::Lane;
pub(crate) use self::networks::Networks;
use self::ports::Role;
pub use self::whole::TextInputs;
use crate::Result;

/// The most tokens of a prompt that run at a time.
const CHUNK: usize = 128;

/// A cache grows by a quarter, and by at least so many rows.
const LEAST_GROWTH: usize = 128;

/// What an encoder reads.
#[derive(Clone, Copy)]
pub(crate) enum Source<'a> {
    Tokens(&'a [u32]),
    Features(Input<'a>),
}

/// Each has a session of its own, which stays bound to its shapes.
#[derive(Clone, Copy)]
enum Work {
    Prompt,
    Token,
    Draft,
}

pub(crate) struct Decoder {
    networks: Arc<Networks>,
    lanes: [Option<Lane>; 3],
    encoder: Option<Lane>,
    /// The encoder's output, and the length of its input.
    encoded: Option<(Output, usize)>,
    cache: Vec<Cached>,
    /// The tokens in the cache.
    len: usize,
    capacity: usize,
    /// The rows that were last asked for.
    logits: Vec<f32>,
    vocabulary: usize,
}

/// One run of the decoder.
struct Step<'a> {
    tokens: &'a [u32],
    /// Its tokens, with those that only fill it up.
    width: usize,
    /// How many of its last tokens need logits.
    rows: usize,
}

impl Decoder {
    pub(crate) fn new(networks: Arc<Networks>) -> Self {
        Self {
            lanes: Default::default(),
            encoder: None,
            encoded: None,
            cache: networks.pasts.iter().map(Cached::empty).collect(),
            len: 0,
            capacity: 0,
            logits: Vec::new(),
            vocabulary: 0,
            networks,
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn takes_drafts(&self) -> bool {
        self.networks.extends_by_many()
    }

    /// Runs the encoder, and empties the cache.
    pub(crate) fn encode(&mut self, source: Source<'_>) -> Result<()> {
        self.rewind(0)?;
        self.encoded = None;
        let network = self
            .networks
            .encoder
            .as_ref()
            .expect("the caller has seen it");
        let lane = self.encoder.get_or_insert_with(|| Lane::new(network));
        let (tokens, features) = match source {
            Source::Tokens(tokens) => (tokens, None),
            Source::Features(features) => (&[][..], Some(features)),
        };
        for (role, numbers) in network.roles.iter().zip(&mut lane.numbers) {
            match role {
                Role::Ids => numbers.set(tokens.len(), |n| tokens[n] as usize),
                Role::Mask => numbers.set(tokens.len(), |_| 1),
                _ => numbers.set(tokens.len(), |_| 0),
            }
        }
        lane.run(network, |role| features.filter(|_| role == Role::Features))?;
        let states = lane
            .session
            .take_output(network.result)
            .expect("it has just run");
        let length = states.shape().get(1).copied().unwrap_or(0);
        self.encoded = Some((states, length));
        Ok(())
    }

    /// Forgets all but the first `len` tokens, or more if it must.
    pub(crate) fn rewind(&mut self, len: usize) -> Result<()> {
        if len >= self.len && len > 0 {
            return Ok(());
        }
        self.len = if self.networks.extends_by_many() {
            len
        } else {
            0
        };
        if self.networks.padding.is_some() {
            return Ok(());
        }
        self.resize(self.len)
    }

    /// Runs the tokens of `text` that the cache lacks, for the [logits](Self::logits) that follow
    /// each of the last `rows`.
    pub(crate) fn run(&mut self, text: &[u32], rows: usize) -> Result<()> {
        let networks = self.networks.clone();
        let count = text.len() - self.len;
        let width = match networks.extends_by_many() {
            // Equal chunks share their binding.
            true => count.div_ceil(count.div_ceil(CHUNK)),
            false if self.len == 0 => count,
            false => 1,
        };
        let is_prompt = self.len == 0 || count > rows && width > 1;
        let work = match rows {
            _ if is_prompt => Work::Prompt,
            1 => Work::Token,
            _ => Work::Draft,
        };
        for tokens in text[self.len..].chunks(width) {
            let may_fill_up = networks.padding.is_some()
                && self.len + width <= networks.context
                && !networks.decoders[0].has(Role::LogitCount);
            let step = Step {
                tokens,
                width: if may_fill_up { width } else { tokens.len() },
                rows,
            };
            self.make_room(&step, text.len())?;
            self.step(&networks, work, &step)?;
        }
        // Its arena is large, and an encoder-decoder will soon need it again.
        if is_prompt && !networks.has_encoder() && !networks.pasts.is_empty() {
            self.lanes[Work::Prompt as usize] = None;
        }
        Ok(())
    }

    pub(crate) fn logits(&mut self, row: usize) -> &mut [f32] {
        &mut self.logits[row * self.vocabulary..][..self.vocabulary]
    }

    /// Gives a cache of fixed capacity one that suits the step, on the way to `total` tokens.
    fn make_room(&mut self, step: &Step<'_>, total: usize) -> Result<()> {
        let context = self.networks.context;
        let (least, most) = match self.networks.padding {
            Some(CachePadding::After) => (self.len + step.width, context),
            // Some decoders have a mask for no more keys than their context.
            Some(CachePadding::Before) => (self.len, context - step.width),
            None => return Ok(()),
        };
        let wanted = least.max(total).min(most);
        if (wanted..=most).contains(&self.capacity) {
            return Ok(());
        }
        self.resize((wanted + LEAST_GROWTH.max(self.len / 4)).min(most))
    }

    fn resize(&mut self, capacity: usize) -> Result<()> {
        self.capacity = capacity;
        let mut tensors = self.cache.iter_mut().zip(&self.networks.pasts);
        let resized =
            tensors.try_for_each(|(cached, past)| cached.resize(past, self.len, capacity));
        resized.inspect_err(|_| *self = Self::new(self.networks.clone()))
    }

    fn step(&mut self, networks: &Networks, work: Work, step: &Step<'_>) -> Result<()> {
        let is_first = self.len == 0;
        let network = &networks.decoders[if is_first {
            0
        } else {
            networks.decoders.len() - 1
        }];
        let mut lane = self.lanes[work as usize]
            .take()
            .unwrap_or_else(|| Lane::new(network));
        for (&role, numbers) in network.roles.iter().zip(&mut lane.numbers) {
            self.set(role, numbers, step);
        }
        let mut pasts = network
            .pasts
            .iter()
            .map(|&n| self.cache[n].input(&networks.pasts[n]));
        let outputs = lane.run(network, |role| match role {
            Role::Past => pasts.next(),
            Role::EncoderStates => self.encoded.as_ref().map(|(states, _)| states.into()),
            _ => None,
        })?;
        let is_selected = network.has(Role::WantedLogits) || network.has(Role::LogitCount);
        let first_row = if is_selected {
            0
        } else {
            step.tokens.len() - step.rows
        };
        self.keep_logits(&outputs[network.result], first_row, step.rows)
            .ok_or_else(|| network.blame("its logits lack a row for each token"))?;

        let count = step.tokens.len();
        if networks.padding.is_some() && self.len + count > self.capacity {
            self.resize(self.len + count)?;
        }
        let presents = network
            .presents
            .iter()
            .zip(&networks.pasts)
            .zip(&mut self.cache);
        let presents =
            presents.filter_map(|((position, past), cached)| Some(((*position)?, past, cached)));
        if networks.padding.is_some() {
            for (position, past, cached) in presents {
                if !cached.write(past, &outputs[position], self.len, count) {
                    return Err(network.blame(format!("its new rows do not suit {:?}", past.name)));
                }
            }
        } else {
            for (position, past, cached) in
                presents.filter(|(_, past, _)| is_first || !past.is_cross)
            {
                let has_rows = |present: &Output| {
                    present.shape().rank() == past.dims.len()
                        && (past.is_cross || present.shape()[past.axis] == self.len + count)
                };
                let present = lane.session.take_output(position).filter(has_rows);
                cached.replace(present.ok_or_else(|| {
                    network.blame(format!(
                        "what it gives for {:?} lacks a row for each token",
                        past.name
                    ))
                })?);
            }
        }
        if !self.cache.is_empty() {
            self.len += count;
        }
        self.lanes[work as usize] = Some(lane);
        Ok(())
    }

    fn set(&self, role: Role, numbers: &mut numbers::Numbers, step: &Step<'_>) {
        let &Step {
            tokens,
            width,
            rows,
        } = step;
        let len = self.len;
        // The keys that the decoder sees, and the first of them that is no padding.
        let (keys, first) = match self.networks.padding {
            Some(CachePadding::Before) => (self.capacity + width, self.capacity - len),
            Some(CachePadding::After) => (self.capacity, 0),
            None => (len + width, 0),
        };
        match role {
            Role::Ids => numbers.set(width, |n| tokens[n.min(tokens.len() - 1)] as usize),
            Role::Mask => numbers.set(keys, |n| (first..first + len + width).contains(&n).into()),
            Role::Positions => numbers.set(width, |n| len + n),
            Role::CachePositions => numbers.set(width, |n| first + len + n),
            Role::TokenTypes => numbers.set(width, |_| 0),
            Role::UsesCache => numbers.set(1, |_| (len > 0).into()),
            Role::LogitCount => numbers.set(1, |_| rows),
            Role::WantedLogits => numbers.set(rows, |n| tokens.len() - rows + n),
            Role::CachedRows(_) => numbers.set(1, |_| len),
            Role::EncoderMask => numbers.set(
                self.encoded.as_ref().map_or(0, |&(_, length)| length),
                |_| 1,
            ),
            Role::EncoderStates | Role::Features | Role::Past => {}
        }
    }

    fn keep_logits(&mut self, all: &Output, first_row: usize, rows: usize) -> Option<()> {
        self.vocabulary = *all.shape().last()?;
        let wanted = first_row * self.vocabulary..(first_row + rows) * self.vocabulary;
        self.logits.clear();
        match all.ty().dtype {
            DType::F16 => self.logits.extend(
                all.values::<f16>()
                    .ok()?
                    .get(wanted)?
                    .iter()
                    .map(|logit| logit.to_f32()),
            ),
            _ => self
                .logits
                .extend_from_slice(all.values().ok()?.get(wanted)?),
        }
        Some(())
    }
}
