//! What a folder's configuration says about generating.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use crate::Result;
use crate::folder::Folder;

const GENAI: &str = "genai_config.json";
const GENERATION: &str = "generation_config.json";
const MODEL: &str = "config.json";

#[derive(Default)]
pub(crate) struct Config {
    pub(crate) tokens: SpecialTokens,
    /// The most tokens that the decoder can have seen.
    pub(crate) context: Option<usize>,
    /// Those of the keys and values.
    pub(crate) heads: Option<usize>,
    pub(crate) head_width: Option<usize>,
    /// ONNX Runtime GenAI's name for the decoder's file.
    pub(crate) decoder_file: Option<String>,
    /// Likewise for its ports, by their roles. Those of the cache have `%d` for the layer.
    pub(crate) port_names: BTreeMap<String, String>,
}

/// The fields are named as in the files.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct SpecialTokens {
    eos_token_id: Option<OneOrMany>,
    pub(crate) decoder_start_token_id: Option<u32>,
    pub(crate) forced_bos_token_id: Option<u32>,
    suppress_tokens: Option<Vec<u32>>,
    begin_suppress_tokens: Option<Vec<u32>>,
    pub(crate) lang_to_id: BTreeMap<String, u32>,
    pub(crate) task_to_id: BTreeMap<String, u32>,
    pub(crate) no_timestamps_token_id: Option<u32>,
    pub(crate) max_initial_timestamp_index: Option<u32>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a token's number or a list of them")]
enum OneOrMany {
    One(u32),
    Many(Vec<u32>),
}

impl SpecialTokens {
    pub(crate) fn ends(&self) -> &[u32] {
        match &self.eos_token_id {
            Some(OneOrMany::One(token)) => std::slice::from_ref(token),
            Some(OneOrMany::Many(tokens)) => tokens,
            None => &[],
        }
    }

    /// Those that are never picked, or not as the first.
    pub(crate) fn suppressed(&self, is_first: bool) -> impl Iterator<Item = u32> {
        let at_first = self.begin_suppress_tokens.iter().filter(move |_| is_first);
        self.suppress_tokens
            .iter()
            .chain(at_first)
            .flatten()
            .copied()
    }
}

impl Config {
    pub(crate) fn read(folder: &Folder) -> Result<Self> {
        Self::read_if_any(folder)?.ok_or_else(|| folder.lacks(&format!("{MODEL} or {GENAI}")))
    }

    pub(crate) fn read_if_any(folder: &Folder) -> Result<Option<Self>> {
        let [genai, model, generation] =
            [GENAI, MODEL, GENERATION].map(|name| folder.json::<Value>(name));
        let [genai, model, generation] =
            [genai?, model?, generation?].map(Option::unwrap_or_default);
        if genai.is_null() && model.is_null() {
            return Ok(None);
        }
        let decoder = &genai["model"]["decoder"];
        // A later one overrides those before it.
        let layers = [
            &model["text_config"],
            &model,
            &genai["model"],
            decoder,
            &generation,
        ];
        let fields = layers.into_iter().filter_map(Value::as_object).flatten();
        let fields: Value = fields
            .filter(|(_, value)| !value.is_null())
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect();
        let number = |keys: &[&str]| {
            keys.iter()
                .find_map(|&key| fields[key].as_u64()?.try_into().ok())
        };

        let query_heads = number(&[
            "decoder_attention_heads",
            "num_attention_heads",
            "num_heads",
            "n_head",
        ]);
        let width: Option<usize> = number(&["hidden_size", "d_model", "n_embd"]);
        let names = ["inputs", "outputs"]
            .into_iter()
            .filter_map(|key| decoder[key].as_object())
            .flatten();
        Ok(Some(Self {
            tokens: SpecialTokens::deserialize(&fields)
                .map_err(|cause| folder.blame("", format!("its configuration has an {cause}")))?,
            context: number(&[
                "context_length",
                "max_target_positions",
                "max_position_embeddings",
                "n_positions",
                "max_seq_len",
            ]),
            heads: number(&["num_key_value_heads"]).or(query_heads),
            head_width: number(&["head_size", "head_dim", "d_kv"])
                .or_else(|| width?.checked_div(query_heads?)),
            decoder_file: decoder["filename"].as_str().map(str::to_owned),
            port_names: names
                .filter_map(|(role, name)| Some((role.clone(), name.as_str()?.to_owned())))
                .collect(),
        }))
    }
}
