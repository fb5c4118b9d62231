//! The networks of a folder, each with what its ports are for.

use std::path::{Path, PathBuf};

use coco_ir::Code;
use enco::{DType, Dim, Model, Options};
use enco_passes::{CacheExtraction, CachePadding, LogitSelection, Pass};

use super::ports::{Names, Past, Role};
use crate::config::Config;
use crate::folder::Folder;
use crate::{Error, Result};

const ENCODER: &str = "encoder_model.onnx";
const DECODERS: [&str; 3] = ["decoder_model_merged.onnx", "model.onnx", FIRST_STEP];

/// An export that is not merged has a decoder for the first step, and one for the others.
const FIRST_STEP: &str = "decoder_model.onnx";
const LATER_STEPS: &str = "decoder_with_past_model.onnx";

pub(crate) struct Networks {
    pub(super) encoder: Option<Network>,
    /// The last one is for all steps but the first.
    pub(super) decoders: Vec<Network>,
    pub(super) pasts: Vec<Past>,
    /// If the cache has a fixed capacity, and the decoder gives only its new rows.
    pub(super) padding: Option<CachePadding>,
    pub(super) context: usize,
}

pub(super) struct Network {
    pub(super) path: PathBuf,
    pub(super) model: Model,
    /// Of each input.
    pub(super) roles: Vec<Role>,
    /// The position of the logits, or of the encoder's states.
    pub(super) result: usize,
    /// For each tensor of the cache, the position of the output that gives it.
    pub(super) presents: Vec<Option<usize>>,
    /// For each input of the cache in turn, its number among those tensors.
    pub(super) pasts: Vec<usize>,
}

impl Networks {
    pub(crate) fn load(folder: &Folder, config: &Config, options: &Options) -> Result<Self> {
        let names = Names::of(config);
        let named = config.decoder_file.as_deref();
        if named.is_some_and(|name| {
            !Path::new(name)
                .components()
                .all(|part| matches!(part, std::path::Component::Normal(_)))
        }) {
            return Err(Error::folder(
                &folder.0,
                "its configuration names a decoder outside it",
            ));
        }
        let files = named.as_ref().map_or(&DECODERS[..], std::slice::from_ref);
        let first = folder.network(files).ok_or_else(|| {
            folder.lacks(&format!(
                "{}; export the model to ONNX first",
                files.join(" or ")
            ))
        })?;
        let later = folder
            .network(&[LATER_STEPS])
            .filter(|_| first.with_extension("onnx").ends_with(FIRST_STEP));
        let encoder = folder
            .network(&[ENCODER])
            .map(|path| Network::load(path, &names, options, "last_hidden_state"));
        let encoder = encoder.transpose()?;

        let rewrite = ForTheLoop {
            names: names.clone(),
            extracts_cache: later.is_none() && encoder.is_none(),
        };
        let options = options.clone().pass(rewrite);
        let decoders = [first]
            .into_iter()
            .chain(later)
            .map(|path| Network::load(path, &names, &options, names.logits()));
        let mut decoders = decoders.collect::<Result<Vec<_>>>()?;
        let last = &decoders[decoders.len() - 1];
        let pasts = last
            .inputs(Role::Past)
            .map(|port| Past::of(port, config).map_err(|cause| last.blame(cause)));
        let pasts = pasts.collect::<Result<Vec<_>>>()?;
        let padding = last.roles.iter().find_map(|role| {
            if let Role::CachedRows(padding) = *role {
                Some(padding)
            } else {
                None
            }
        });
        for (n, decoder) in decoders.iter_mut().enumerate() {
            decoder.connect(&pasts, &names, n == 0)?;
            if decoder.has(Role::EncoderStates) && encoder.is_none() {
                return Err(folder.lacks(&format!("{ENCODER}, whose output its decoder takes")));
            }
            decoder.check(&[Role::Features], &[Role::Ids])?;
        }
        if let Some(encoder) = &encoder {
            let unfed: Vec<_> = encoder
                .roles
                .iter()
                .copied()
                .filter(|role| {
                    !matches!(
                        role,
                        Role::Ids | Role::Mask | Role::TokenTypes | Role::Features
                    )
                })
                .collect();
            encoder.check(&unfed, &[])?;
        }
        Ok(Self {
            encoder,
            decoders,
            pasts,
            padding,
            context: config.context.unwrap_or(usize::MAX),
        })
    }

    pub(crate) fn has_encoder(&self) -> bool {
        self.encoder.is_some()
    }

    pub(crate) fn takes_speech(&self) -> bool {
        self.encoder
            .as_ref()
            .is_some_and(|encoder| encoder.has(Role::Features))
    }

    /// Whether several tokens may follow a cache that is not empty. Exports that have a decoder or
    /// a branch for such steps were mostly traced with one token, and are right only for one.
    pub(super) fn extends_by_many(&self) -> bool {
        let [decoder] = &self.decoders[..] else {
            return false;
        };
        let has_open_length =
            |port: &enco::Port| !matches!(port.dims.as_deref(), Some([_, Dim::Fixed(_)]));
        !self.pasts.is_empty()
            && !self.has_encoder()
            && !decoder.has(Role::UsesCache)
            && decoder.inputs(Role::Ids).all(has_open_length)
    }
}

impl Network {
    fn load(path: PathBuf, names: &Names, options: &Options, result: &str) -> Result<Self> {
        let model = Model::load_with(&path, options)?;
        let roles: Vec<_> = model
            .inputs()
            .iter()
            .map(|port| names.role(&port.name))
            .collect();
        let unknown = model
            .inputs()
            .iter()
            .zip(&roles)
            .filter(|(_, role)| role.is_none());
        let unknown: Vec<_> = unknown.map(|(port, _)| port.to_string()).collect();
        if !unknown.is_empty() {
            return Err(Error::folder(
                &path,
                format!("the token loop cannot feed {}", unknown.join(", ")),
            ));
        }
        let result = model
            .outputs()
            .iter()
            .position(|port| port.name == result)
            .ok_or_else(|| {
                Error::folder(
                    &path,
                    format!(
                        "it has no output {result:?}; export it for a task that generates text"
                    ),
                )
            })?;
        Ok(Self {
            path,
            model,
            roles: roles.into_iter().flatten().collect(),
            result,
            presents: Vec::new(),
            pasts: Vec::new(),
        })
    }

    /// Finds its ports for the tensors of the cache.
    fn connect(&mut self, pasts: &[Past], names: &Names, is_first: bool) -> Result<()> {
        for past in pasts {
            let name = names.present(&past.name).unwrap_or_default();
            let position = self
                .model
                .outputs()
                .iter()
                .position(|port| port.name == name);
            if position.is_none() && (is_first || !past.is_cross) {
                return Err(
                    self.blame(format!("it has no output {name:?} to feed {:?}", past.name))
                );
            }
            self.presents.push(position);
        }
        let number = |port: &enco::Port| {
            let found = pasts.iter().position(|past| past.name == port.name);
            found.ok_or_else(|| self.blame(format!("no output feeds {port}")))
        };
        self.pasts = self.inputs(Role::Past).map(number).collect::<Result<_>>()?;
        match self.model.outputs()[self.result].dtype {
            DType::F32 | DType::F16 => Ok(()),
            other => Err(self.blame(format!("its logits are {other}"))),
        }
    }

    fn check(&self, unfed: &[Role], needed: &[Role]) -> Result<()> {
        if let Some(port) = unfed.iter().flat_map(|&role| self.inputs(role)).next() {
            return Err(self.blame(format!("the token loop cannot feed {port}")));
        }
        match needed.iter().all(|&role| self.has(role)) {
            true => Ok(()),
            false => Err(self.blame("it has no input \"input_ids\"")),
        }
    }

    pub(super) fn has(&self, role: Role) -> bool {
        self.roles.contains(&role)
    }

    fn inputs(&self, role: Role) -> impl Iterator<Item = &enco::Port> {
        let inputs = self.model.inputs().iter().zip(&self.roles);
        inputs
            .filter(move |(_, own)| **own == role)
            .map(|(port, _)| port)
    }

    pub(super) fn blame(&self, cause: impl std::fmt::Display) -> Error {
        Error::folder(&self.path, cause)
    }
}

/// The rewrites that a decoder's ports allow.
struct ForTheLoop {
    names: Names,
    extracts_cache: bool,
}

impl Pass for ForTheLoop {
    fn name(&self) -> &str {
        "token loop"
    }

    fn run(&self, code: &mut Code) -> enco_passes::Result<()> {
        let inputs = code.module.inputs();
        let has = |role| {
            inputs
                .iter()
                .any(|port| self.names.role(&port.name) == Some(role))
        };
        let pairs = inputs
            .iter()
            .filter_map(|port| Some((port.name.clone(), self.names.present(&port.name)?)));
        let extraction = CacheExtraction {
            pairs: pairs.collect(),
            pads_before: has(Role::Positions),
        };
        let selects_logits = !has(Role::LogitCount);
        if self.extracts_cache && has(Role::Mask) {
            extraction.run(code)?;
        }
        if selects_logits {
            LogitSelection {
                logits: self.names.logits().to_owned(),
            }
            .run(code)?;
        }
        Ok(())
    }
}
