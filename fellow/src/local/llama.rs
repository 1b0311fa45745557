//! The Llama network over quantized weights.
//!
//! candle-transformers has one too, but its cache of keys and values cannot be cut back to a
//! shared prefix, and is twice the size.

use std::{fs::File, path::Path};

use candle_core::{
    Device, Module, Result, Tensor,
    quantized::{QMatMul, QTensor, gguf_file},
};
use candle_nn::ops::rms_norm;

use super::{
    architecture::Architecture,
    attention::{Attention, Positions},
};

const EMBEDDING: &str = "model.embed_tokens.weight";
const FINAL_NORM: &str = "model.norm.weight";
const OUTPUT: &str = "lm_head.weight";

/// A tensor that the network needs, by its name on Hugging Face.
pub(super) struct Weight {
    pub(super) name: String,
    pub(super) shape: Vec<usize>,
}

pub(super) struct Llama {
    architecture: Architecture,
    embedding: QMatMul,
    layers: Vec<Layer>,
    final_norm: Tensor,
    output: QMatMul,
}

struct Layer {
    attention_norm: Tensor,
    query: QMatMul,
    key: QMatMul,
    value: QMatMul,
    attention: Attention,
    attention_output: QMatMul,
    feed_forward_norm: Tensor,
    gate: QMatMul,
    up: QMatMul,
    down: QMatMul,
}

pub(super) fn weights(architecture: &Architecture) -> Vec<Weight> {
    let &Architecture {
        vocab_size,
        hidden_size,
        ..
    } = architecture;
    let mut all = vec![
        Weight {
            name: EMBEDDING.to_owned(),
            shape: vec![vocab_size, hidden_size],
        },
        Weight {
            name: FINAL_NORM.to_owned(),
            shape: vec![hidden_size],
        },
    ];
    if !architecture.tie_word_embeddings {
        all.push(Weight {
            name: OUTPUT.to_owned(),
            shape: vec![vocab_size, hidden_size],
        });
    }
    all.extend((0..architecture.num_hidden_layers).flat_map(|n| layer_weights(architecture, n)));
    all
}

fn layer_weights(architecture: &Architecture, layer: usize) -> [Weight; 9] {
    let &Architecture {
        hidden_size: hidden,
        intermediate_size: wide,
        ..
    } = architecture;
    let queries = architecture.num_attention_heads * architecture.head_size();
    let keys = architecture.key_heads() * architecture.head_size();
    [
        ("input_layernorm", vec![hidden]),
        ("self_attn.q_proj", vec![queries, hidden]),
        ("self_attn.k_proj", vec![keys, hidden]),
        ("self_attn.v_proj", vec![keys, hidden]),
        ("self_attn.o_proj", vec![hidden, queries]),
        ("post_attention_layernorm", vec![hidden]),
        ("mlp.gate_proj", vec![wide, hidden]),
        ("mlp.up_proj", vec![wide, hidden]),
        ("mlp.down_proj", vec![hidden, wide]),
    ]
    .map(|(part, shape)| Weight {
        name: format!("model.layers.{layer}.{part}.weight"),
        shape,
    })
}

impl Llama {
    pub(super) fn load(path: &Path, architecture: Architecture) -> Result<Self> {
        let mut file = File::open(path)?;
        let content = gguf_file::Content::read(&mut file)?;
        let mut read = |name: &str| content.tensor(&mut file, name, &Device::Cpu);
        let matrix = |tensor: Result<QTensor>| QMatMul::from_qtensor(tensor?);
        let vector = |tensor: Result<QTensor>| tensor?.dequantize(&Device::Cpu);

        let embedding = matrix(read(EMBEDDING))?;
        let tied = architecture.tie_word_embeddings;
        let output = if tied {
            embedding.clone()
        } else {
            matrix(read(OUTPUT))?
        };
        let final_norm = vector(read(FINAL_NORM))?;
        let layers = (0..architecture.num_hidden_layers).map(|layer| {
            let [
                first_norm,
                query,
                key,
                value,
                output,
                second_norm,
                gate,
                up,
                down,
            ] = layer_weights(&architecture, layer).map(|weight| read(&weight.name));
            Ok(Layer {
                attention_norm: vector(first_norm)?,
                query: matrix(query)?,
                key: matrix(key)?,
                value: matrix(value)?,
                attention: Attention::new(&architecture)?,
                attention_output: matrix(output)?,
                feed_forward_norm: vector(second_norm)?,
                gate: matrix(gate)?,
                up: matrix(up)?,
                down: matrix(down)?,
            })
        });
        let layers = layers.collect::<Result<_>>()?;
        Ok(Self {
            architecture,
            embedding,
            layers,
            final_norm,
            output,
        })
    }

    /// Reads `tokens` in place of whatever was read from position `start` on, and returns the
    /// network's state after the last.
    pub(super) fn read(&mut self, tokens: &[u32], start: usize) -> Result<Tensor> {
        let epsilon = self.architecture.rms_norm_eps;
        let positions = Positions::new(&self.architecture, start, tokens.len())?;
        let mut state = self
            .embedding
            .embedding(&Tensor::new(tokens, &Device::Cpu)?)?;
        for layer in &mut self.layers {
            let input = rms_norm(&state, &layer.attention_norm, epsilon)?;
            let attended = layer.attention.attend(
                &layer.query.forward(&input)?,
                &layer.key.forward(&input)?,
                &layer.value.forward(&input)?,
                &positions,
            )?;
            state = (state + layer.attention_output.forward(&attended)?)?;

            let input = rms_norm(&state, &layer.feed_forward_norm, epsilon)?;
            let gated = (layer.gate.forward(&input)?.silu()? * layer.up.forward(&input)?)?;
            state = (state + layer.down.forward(&gated)?)?;
        }
        state.narrow(0, tokens.len().saturating_sub(1), 1)
    }

    /// How well each token of the vocabulary would follow a state.
    pub(super) fn scores(&self, state: &Tensor) -> Result<Vec<f32>> {
        let state = rms_norm(state, &self.final_norm, self.architecture.rms_norm_eps)?;
        self.output.forward(&state)?.flatten_all()?.to_vec1()
    }
}
