//! Options, and models in folders.

use std::{
    fs,
    sync::{Arc, Mutex},
};

use fellow::{Client, ErrorKind, Local, LocalProgress};
use serde_json::json;

use crate::{ask, greet, toy_model::ToyModel};

async fn assert_refused(model: &ToyModel, expected: &str) {
    let error = model.client().load().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Setup);
    assert!(
        format!("{error:?}").contains(expected),
        "{error:?} does not say {expected}"
    );
}

#[test]
fn build_checks_the_options_and_touches_nothing() {
    let cache = tempfile::tempdir().unwrap();
    let builder = || Local::builder().cache_dir(cache.path());
    assert_eq!(
        builder().build().unwrap().model(),
        "HuggingFaceTB/SmolLM2-1.7B-Instruct"
    );
    for wrong in [
        builder().model("no-org"),
        builder().model("../up"),
        builder().model("a/b/c"),
        builder().hub_url("ftp://127.0.0.1"),
        builder().context_window(0),
        builder().max_reply_tokens(0),
    ] {
        assert_eq!(wrong.build().unwrap_err().kind(), ErrorKind::Setup);
    }
    assert_eq!(fs::read_dir(cache.path()).unwrap().count(), 0);
}

#[tokio::test]
async fn an_unsupported_or_inconsistent_model_is_refused() {
    let model = ToyModel::saying(&["ok"]);
    for (key, value, expected) in [
        (
            "model_type",
            json!("mamba"),
            r#"unsupported model: it has the model_type "mamba""#,
        ),
        (
            "rope_scaling",
            json!({"factor": 8}),
            "unsupported model: it has the rope_scaling",
        ),
        (
            "attention_bias",
            json!(true),
            "unsupported model: it has the attention_bias",
        ),
        ("num_attention_heads", json!(0), "sizes do not fit together"),
        ("vocab_size", json!(32), "more tokens than the model"),
        (
            "intermediate_size",
            json!(64),
            "gate_proj.weight is not of the shape [64, 288]",
        ),
        ("num_hidden_layers", json!(2), "no tensor model.layers.1."),
    ] {
        model.configure(key, value);
        assert_refused(&model, expected).await;
    }
}

#[tokio::test]
async fn a_missing_or_damaged_file_is_named() {
    for file in [
        "config.json",
        "tokenizer.json",
        "tokenizer_config.json",
        "model.safetensors",
    ] {
        let model = ToyModel::saying(&["ok"]);
        let whole = model.read(file);
        for damaged in [&whole[..whole.len() / 2], b"<html>Please sign in</html>"] {
            model.write(file, damaged);
            assert_refused(&model, file).await;
        }
        fs::remove_file(model.folder().join(file)).unwrap();
        assert_refused(&model, file).await;
    }
}

#[tokio::test]
async fn the_chat_template_may_be_a_file_of_its_own_but_must_exist() {
    let model = ToyModel::saying(&["ok"]);
    model.write(
        "tokenizer_config.json",
        r#"{"eos_token": {"content": "<|end|>"}}"#,
    );
    assert_refused(&model, "no chat template").await;
    model.write(
        "chat_template.jinja",
        "{{ messages[0].content.strip() + eos_token + '\n' }}",
    );
    assert_eq!(greet(&model.client()).await.unwrap(), "ok");

    model.write(
        "chat_template.jinja",
        "{{ raise_exception('Roles must alternate') }}",
    );
    let error = greet(&model.client()).await.unwrap_err();
    assert!(
        format!("{error:?}").contains("Roles must alternate"),
        "{error:?}"
    );
}

#[tokio::test]
async fn a_chat_template_saved_on_windows_gives_the_same_prompt_or_an_error() {
    let model = ToyModel::saying(&["ok"]);
    let prompt_tokens = async |template: &str| {
        model.write("chat_template.jinja", template);
        ask(&model.client(), &["Hi".into()], &[])
            .await
            .unwrap()
            .0
            .usage()
            .input_tokens()
    };
    assert_eq!(prompt_tokens("{{ messages[0].content }}\nyou\n").await, 6);
    assert_eq!(
        prompt_tokens("\u{FEFF}{{ messages[0].content }}\r\nyou\r\n").await,
        6
    );

    for unusable in [&b"\xFF\xFEa\0"[..], b"{% if %}"] {
        model.write("chat_template.jinja", unusable);
        assert_refused(&model, "chat_template.jinja").await;
    }
}

#[tokio::test]
async fn an_index_may_name_only_files_beside_it() {
    let model = ToyModel::saying(&["ok"]);
    let index = json!({"weight_map": {"lm_head.weight": "../model/model.safetensors"}});
    model.write("model.safetensors.index.json", index.to_string());
    assert_refused(&model, "not a safetensors file name").await;
}

#[tokio::test]
async fn a_folder_is_quantized_once_until_it_changes() {
    let model = ToyModel::saying(&["ok"]);
    let quantizes = async || {
        let seen = Arc::new(Mutex::new(false));
        let flag = seen.clone();
        let builder = model.builder().on_progress(move |step| {
            *flag.lock().unwrap() |= matches!(step, LocalProgress::Quantizing { .. });
        });
        builder.build().unwrap().load().await.unwrap();
        *seen.lock().unwrap()
    };
    assert!(quantizes().await);
    assert!(!quantizes().await);
    model.configure("rope_theta", json!(500));
    assert!(quantizes().await);
    assert_eq!(
        fs::read_dir(model.folder()).unwrap().count(),
        4,
        "the folder is only read"
    );
}
