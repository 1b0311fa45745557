//! A real Llama model, small enough to write in a test, whose weights make it recite a script.
//!
//! Its layer does nothing and each token has a dimension of its own, so the output matrix is a
//! table of which token follows which. Each piece of the script is one token; all others are bytes.

use std::{fs, path::PathBuf};

use fellow::{Local, LocalBuilder};
use serde_json::{Map, Value, json};
use tempfile::TempDir;

const SIZE: usize = 288;
const NARROW: usize = 32;
const START: usize = 256;
const END: usize = 257;
const FIRST_PIECE: usize = 258;
/// What it writes when the grammar forbids the script, best first.
const SECOND_CHOICES: &[u8] = b"]},\"x1";
const TEMPLATE: &str = "{% for m in messages %}<|start|>{{ m.role }} {{ m.content }}<|end|>\
    {% endfor %}<|start|>assistant{{ '\n' }}";

pub(crate) struct ToyModel(TempDir);

impl ToyModel {
    pub(crate) fn saying(script: &[impl AsRef<[u8]>]) -> Self {
        Self::new(script, END)
    }

    pub(crate) fn repeating(piece: &str) -> Self {
        Self::new(&[piece], FIRST_PIECE)
    }

    fn new(script: &[impl AsRef<[u8]>], after_script: usize) -> Self {
        let model = Self(TempDir::new().unwrap());
        fs::create_dir(model.folder()).unwrap();
        model.write("config.json", config().to_string());
        model.write("tokenizer.json", tokenizer(script).to_string());
        let chat = json!({"chat_template": TEMPLATE, "eos_token": "<|end|>"});
        model.write("tokenizer_config.json", chat.to_string());
        model.write("model.safetensors", weights(script.len(), after_script));
        model
    }

    pub(crate) fn folder(&self) -> PathBuf {
        self.0.path().join("model")
    }

    pub(crate) fn cache(&self) -> PathBuf {
        self.0.path().join("cache")
    }

    pub(crate) fn builder(&self) -> LocalBuilder {
        Local::builder()
            .folder(self.folder())
            .cache_dir(self.cache())
    }

    pub(crate) fn client(&self) -> Local {
        self.builder().build().unwrap()
    }

    pub(crate) fn read(&self, file: &str) -> Vec<u8> {
        fs::read(self.folder().join(file)).unwrap()
    }

    pub(crate) fn write(&self, file: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.folder().join(file), bytes).unwrap();
    }

    pub(crate) fn configure(&self, key: &str, value: Value) {
        let mut config = config();
        config[key] = value;
        self.write("config.json", config.to_string());
    }
}

fn config() -> Value {
    json!({
        "model_type": "llama", "vocab_size": SIZE, "hidden_size": SIZE, "intermediate_size": NARROW,
        "num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 1,
        "head_dim": NARROW / 2, "max_position_embeddings": 1 << 20, "rms_norm_eps": 1e-5,
    })
}

fn tokenizer(script: &[impl AsRef<[u8]>]) -> Value {
    let mut vocabulary: Map<_, _> = (0..=255)
        .map(|byte| (spell(&[byte]), byte.into()))
        .collect();
    vocabulary.extend([
        ("<|start|>".into(), START.into()),
        ("<|end|>".into(), END.into()),
    ]);
    for (id, piece) in (FIRST_PIECE..).zip(script) {
        let earlier = vocabulary.insert(spell(piece.as_ref()), id.into());
        assert!(
            earlier.is_none(),
            "each piece must be new, and longer than a byte"
        );
    }
    let special = |id, content| {
        json!({"id": id, "content": content, "special": true, "normalized": false,
               "single_word": false, "lstrip": false, "rstrip": false})
    };
    let bytes = json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false});
    json!({
        "added_tokens": [special(START, "<|start|>"), special(END, "<|end|>")],
        "pre_tokenizer": bytes,
        "decoder": bytes,
        "model": {"type": "BPE", "vocab": vocabulary, "merges": []},
    })
}

/// A byte-level vocabulary writes each unprintable byte as a character from U+0100 on.
fn spell(bytes: &[u8]) -> String {
    let printable = |byte: &u8| matches!(byte, 0x21..=0x7E | 0xA1..=0xAC | 0xAE..);
    let stand_in = |byte| 0x100 + (0..byte).filter(|below| !printable(below)).count() as u32;
    let code = |&byte: &u8| {
        if printable(&byte) {
            byte.into()
        } else {
            stand_in(byte)
        }
    };
    bytes.iter().map(code).filter_map(char::from_u32).collect()
}

fn weights(pieces: usize, after_script: usize) -> Vec<u8> {
    let mut follows = vec![0.0; SIZE * SIZE];
    for (rank, &byte) in SECOND_CHOICES.iter().enumerate() {
        follows[usize::from(byte) * SIZE..][..SIZE].fill(0.5 - 0.05 * rank as f32);
    }
    follows[END * SIZE..][..SIZE].fill(0.6);
    let script = [b'\n'.into()]
        .into_iter()
        .chain(FIRST_PIECE..FIRST_PIECE + pieces);
    for pair in script.chain([after_script]).collect::<Vec<_>>().windows(2) {
        follows[pair[1] * SIZE + pair[0]] = 1.0;
    }
    let identity = (0..SIZE * SIZE)
        .map(|at| f32::from(at / SIZE == at % SIZE))
        .collect();
    let mut tensors = vec![
        ("model.embed_tokens".to_owned(), vec![SIZE, SIZE], identity),
        ("model.norm".to_owned(), vec![SIZE], vec![1.0; SIZE]),
        ("lm_head".to_owned(), vec![SIZE, SIZE], follows),
    ];
    for (part, shape) in [
        ("input_layernorm", vec![SIZE]),
        ("post_attention_layernorm", vec![SIZE]),
        ("self_attn.q_proj", vec![NARROW, SIZE]),
        ("self_attn.k_proj", vec![NARROW / 2, SIZE]),
        ("self_attn.v_proj", vec![NARROW / 2, SIZE]),
        ("self_attn.o_proj", vec![SIZE, NARROW]),
        ("mlp.gate_proj", vec![NARROW, SIZE]),
        ("mlp.up_proj", vec![NARROW, SIZE]),
        ("mlp.down_proj", vec![SIZE, NARROW]),
    ] {
        let zeros = vec![0.0; shape.iter().product()];
        tensors.push((format!("model.layers.0.{part}"), shape, zeros));
    }
    safetensors(tensors)
}

fn safetensors(tensors: Vec<(String, Vec<usize>, Vec<f32>)>) -> Vec<u8> {
    let mut header = Map::new();
    let mut data = Vec::new();
    for (name, shape, values) in tensors {
        let start = data.len();
        data.extend(values.into_iter().flat_map(f32::to_le_bytes));
        let info = json!({"dtype": "F32", "shape": shape, "data_offsets": [start, data.len()]});
        header.insert(name + ".weight", info);
    }
    let header = Value::Object(header).to_string();
    [
        &(header.len() as u64).to_le_bytes(),
        header.as_bytes(),
        &data,
    ]
    .concat()
}
