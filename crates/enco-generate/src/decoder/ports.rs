//! What a network's ports are for, by their names.

use std::collections::BTreeMap;

use enco::{DType, Dim, Port};
use enco_passes::{CacheExtraction, CachePadding, LogitSelection};

use crate::config::Config;

/// Each role in ONNX Runtime GenAI's configuration for inputs of the cache, with that for the outputs.
const CACHE_ROLES: [[&str; 2]; 3] = [
    ["past_key_names", "present_key_names"],
    ["past_value_names", "present_value_names"],
    ["past_names", "present_names"],
];

/// What a loop feeds to an input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Ids,
    Mask,
    /// Of the tokens in the text.
    Positions,
    /// Of the tokens among the keys.
    CachePositions,
    TokenTypes,
    UsesCache,
    /// How many of the last tokens need logits.
    LogitCount,
    /// Which tokens do.
    WantedLogits,
    CachedRows(CachePadding),
    EncoderStates,
    EncoderMask,
    Features,
    /// A tensor of the cache.
    Past,
}

impl Role {
    /// Of an input whose rank the file does not give.
    pub(super) fn usual_rank(self) -> usize {
        match self {
            Self::LogitCount => 0,
            Self::CachePositions | Self::UsesCache | Self::WantedLogits | Self::CachedRows(_) => 1,
            _ => 2,
        }
    }
}

/// The names of ports, where a folder has its own.
#[derive(Clone)]
pub(super) struct Names(BTreeMap<String, String>);

impl Names {
    pub(super) fn of(config: &Config) -> Self {
        Self(config.port_names.clone())
    }

    pub(super) fn logits(&self) -> &str {
        self.0.get("logits").map_or("logits", String::as_str)
    }

    pub(super) fn role(&self, input: &str) -> Option<Role> {
        if self.present(input).is_some() {
            return Some(Role::Past);
        }
        let mut paddings = [CachePadding::Before, CachePadding::After].into_iter();
        if let Some(padding) = paddings.find(|&padding| input == CacheExtraction::input(padding)) {
            return Some(Role::CachedRows(padding));
        }
        let renamed = self.0.iter().find(|(_, name)| *name == input);
        Some(match renamed.map_or(input, |(role, _)| role) {
            "input_ids" | "decoder_input_ids" => Role::Ids,
            "attention_mask" | "decoder_attention_mask" => Role::Mask,
            "position_ids" => Role::Positions,
            "cache_position" => Role::CachePositions,
            "token_type_ids" => Role::TokenTypes,
            "use_cache_branch" => Role::UsesCache,
            "num_logits_to_keep" | "logits_to_keep" => Role::LogitCount,
            LogitSelection::INPUT => Role::WantedLogits,
            "encoder_hidden_states" => Role::EncoderStates,
            "encoder_attention_mask" => Role::EncoderMask,
            "input_features" => Role::Features,
            _ => return None,
        })
    }

    /// The output that feeds an input of the cache.
    pub(super) fn present(&self, input: &str) -> Option<String> {
        let by_pattern = |[past, present]: [&str; 2]| {
            let (before, after) = self.0.get(past)?.split_once("%d")?;
            let layer = input.strip_prefix(before)?.strip_suffix(after)?;
            Some(self.0.get(present)?.replace("%d", layer))
        };
        let usual = || Some(format!("present{}", input.strip_prefix("past_key_values")?));
        CACHE_ROLES.into_iter().find_map(by_pattern).or_else(usual)
    }
}

/// A tensor of the cache.
pub(super) struct Past {
    pub(super) name: String,
    pub(super) dtype: DType,
    /// While it is empty.
    pub(super) dims: Vec<usize>,
    /// The one that has a row for each token.
    pub(super) axis: usize,
    /// Whether it is of the encoder's output, so that only the first step gives it.
    pub(super) is_cross: bool,
}

impl Past {
    pub(super) fn of(port: &Port, config: &Config) -> Result<Self, String> {
        let dims = port.dims.as_deref().unwrap_or_default();
        let counts_tokens = |dim: &Dim| matches!(dim, Dim::Open { name, .. } if name.contains("seq") || name.contains("len"));
        let is_open = |&axis: &usize| axis > 0 && matches!(dims[axis], Dim::Open { .. });
        let named = dims.iter().position(counts_tokens).filter(is_open);
        let axis = named.or(dims.len().checked_sub(2).filter(is_open));
        let axis =
            axis.ok_or_else(|| format!("the cache {port} has no open axis for the tokens"))?;
        let length = |(n, dim): (usize, &Dim)| match *dim {
            Dim::Fixed(length) => Some(length),
            _ if n == axis => Some(0),
            _ if n == 0 => Some(1),
            _ if n == 1 => config.heads,
            _ => config.head_width,
        };
        let lengths = dims.iter().enumerate().map(length).collect::<Option<_>>();
        Ok(Self {
            name: port.name.clone(),
            dtype: port.dtype,
            dims: lengths.ok_or_else(|| format!("neither the cache {port} nor the configuration gives the number and the size of the heads"))?,
            axis,
            is_cross: port.name.contains(".encoder."),
        })
    }
}
