//! The shape of a model, from its `config.json`.

use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use super::files::{self, cannot_read};
use crate::error::Error;

/// Beyond any real model, and small enough that no product of two sizes overflows.
const MAX_SIZE: usize = 1 << 24;
const MAX_LAYERS: usize = 1024;

/// A Llama model's sizes. The fields are named as in the file.
#[derive(Deserialize)]
pub(super) struct Architecture {
    pub(super) vocab_size: usize,
    pub(super) hidden_size: usize,
    pub(super) intermediate_size: usize,
    pub(super) num_hidden_layers: usize,
    pub(super) num_attention_heads: usize,
    pub(super) max_position_embeddings: usize,
    pub(super) rms_norm_eps: f32,
    #[serde(default)]
    pub(super) tie_word_embeddings: bool,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    rope_theta: Option<f64>,
    #[serde(default)]
    rope_parameters: Value,
    #[serde(default)]
    eos_token_id: Value,
}

impl Architecture {
    pub(super) fn read(folder: &Path) -> Result<Self, Error> {
        let path = folder.join(files::CONFIG);
        let config: Value = files::read_json(&path)?;
        if let Some(setting) = unsupported(&config) {
            return Err(Error::setup(format!(
                "unsupported model: it has {setting}. `Local` runs the plain Llama architecture, \
                 such as SmolLM2; serve other models with Ollama and use `OpenAi`"
            )));
        }
        let architecture = Self::deserialize(config).map_err(cannot_read(&path))?;
        if !architecture.is_consistent() {
            return Err(cannot_read(&path)("its sizes do not fit together"));
        }
        Ok(architecture)
    }

    pub(super) fn key_heads(&self) -> usize {
        self.num_key_value_heads.unwrap_or(self.num_attention_heads)
    }

    pub(super) fn head_size(&self) -> usize {
        self.head_dim
            .unwrap_or(self.hidden_size / self.num_attention_heads.max(1))
    }

    pub(super) fn rope_base(&self) -> f64 {
        self.rope_theta
            .or(self.rope_parameters["rope_theta"].as_f64())
            .unwrap_or(10_000.0)
    }

    pub(super) fn end_tokens(&self) -> Vec<u32> {
        let one_or_many = &self.eos_token_id;
        let ids = one_or_many
            .as_array()
            .map_or(std::slice::from_ref(one_or_many), Vec::as_slice);
        ids.iter()
            .filter_map(|id| id.as_u64()?.try_into().ok())
            .collect()
    }

    fn is_consistent(&self) -> bool {
        let heads = self.num_attention_heads;
        let head_size = self.head_size();
        [
            self.vocab_size,
            self.hidden_size,
            self.intermediate_size,
            heads,
            self.key_heads(),
            head_size,
        ]
        .iter()
        .all(|size| (1..=MAX_SIZE).contains(size))
            && (1..=MAX_LAYERS).contains(&self.num_hidden_layers)
            && heads.is_multiple_of(self.key_heads())
            && head_size.is_multiple_of(2)
    }
}

/// The first setting that would make this model compute something other than plain Llama.
fn unsupported(config: &Value) -> Option<String> {
    if config["model_type"] != "llama" {
        return Some(format!("the model_type {}", config["model_type"]));
    }
    let plain = [
        ("/hidden_act", Value::from("silu")),
        ("/attention_bias", Value::from(false)),
        ("/mlp_bias", Value::from(false)),
        ("/rope_scaling", Value::Null),
        ("/rope_parameters/rope_type", Value::from("default")),
        ("/quantization_config", Value::Null),
    ];
    plain.into_iter().find_map(|(pointer, plain)| {
        let value = config
            .pointer(pointer)
            .filter(|value| !value.is_null() && **value != plain)?;
        Some(format!("the {} {value}", pointer.trim_start_matches('/')))
    })
}
