//! Downloading and caching, against a mock hub.

use std::{fs, sync::mpsc};

use fellow::{ErrorKind, LocalProgress};
use serde_json::json;

use crate::{
    greet,
    mock_hub::{MockHub, State},
    toy_model::ToyModel,
};

const WEIGHTS: &str = "model.safetensors";
const CUT: usize = 100_000;

async fn hub() -> (ToyModel, MockHub) {
    let model = ToyModel::saying(&["ok"]);
    let hub = MockHub::serving(&model).await;
    (model, hub)
}

#[tokio::test]
async fn the_first_use_states_the_size_and_later_ones_need_no_network() {
    let (model, hub) = hub().await;
    let (sender, reports) = mpsc::channel();
    let builder = hub.builder().on_progress(move |step| {
        if let LocalProgress::Downloading {
            received, total, ..
        } = step
        {
            sender.send((received, total)).unwrap();
        }
    });
    assert_eq!(greet(&builder.build().unwrap()).await.unwrap(), "ok");
    let size = model.read(WEIGHTS).len() as u64;
    let reports: Vec<_> = reports.try_iter().collect();
    assert_eq!(reports.first(), Some(&(0, Some(size))));
    assert_eq!(reports.last(), Some(&(size, Some(size))));

    let entry = fs::read_dir(model.cache().join("hub/toy/model")).unwrap();
    let kept: u64 = entry
        .map(|file| file.unwrap().metadata().unwrap().len())
        .sum();
    assert!(kept < size / 2, "only the quantized weights are kept");

    hub.state().offline = true;
    assert_eq!(greet(&hub.client()).await.unwrap(), "ok");
}

#[tokio::test]
async fn no_network_is_an_error_that_the_same_client_gets_over() {
    let (_model, hub) = hub().await;
    let client = hub.client();
    hub.state().offline = true;
    let error = client.load().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Network);
    assert!(
        error
            .message()
            .contains("cannot reach 127.0.0.1 to download toy/model"),
        "{error}"
    );

    hub.state().offline = false;
    assert_eq!(greet(&client).await.unwrap(), "ok");
}

/// The offsets from which the weights are asked for, if the hub changes after an interruption.
async fn requests_around_an_interruption(change: impl FnOnce(&mut State)) -> Vec<usize> {
    let (_model, hub) = hub().await;
    hub.state().cut_after = Some(CUT);
    let error = hub.client().load().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Network);
    assert!(
        error.is_retryable() && error.message().contains("interrupted"),
        "{error}"
    );

    change(&mut hub.state());
    assert_eq!(greet(&hub.client()).await.unwrap(), "ok");
    hub.state().weight_requests.clone()
}

#[tokio::test]
async fn an_interrupted_download_goes_on_where_it_stopped() {
    assert_eq!(requests_around_an_interruption(|_| {}).await, [0, CUT]);
}

#[tokio::test]
async fn an_interrupted_download_starts_over_if_it_cannot_go_on() {
    assert_eq!(
        requests_around_an_interruption(|hub| hub.version += 1).await,
        [0, CUT, 0]
    );
    assert_eq!(
        requests_around_an_interruption(|hub| hub.ignores_ranges = true).await,
        [0, CUT, 0]
    );
}

#[tokio::test]
async fn damaged_weights_are_not_kept() {
    let (model, hub) = hub().await;
    let whole = model.read(WEIGHTS);
    model.write(WEIGHTS, &whole[..CUT]);
    assert_eq!(
        hub.client().load().await.unwrap_err().kind(),
        ErrorKind::Setup
    );
    model.write(WEIGHTS, whole);
    assert_eq!(greet(&hub.client()).await.unwrap(), "ok");
}

#[tokio::test]
async fn a_damaged_cache_is_an_error_that_says_what_to_delete() {
    let (model, hub) = hub().await;
    hub.client().load().await.unwrap();
    let cached = model.cache().join("hub/toy/model/weights-1.gguf");
    fs::File::options()
        .write(true)
        .open(&cached)
        .unwrap()
        .set_len(CUT as u64)
        .unwrap();
    let error = hub.client().load().await.unwrap_err();
    assert!(
        error.message().contains("weights-1.gguf and try again"),
        "{error}"
    );
    fs::remove_file(cached).unwrap();
    assert_eq!(greet(&hub.client()).await.unwrap(), "ok");

    let entry = model.cache().join("hub").join("toy/model");
    fs::write(entry.join("tokenizer.json"), "").unwrap();
    let error = hub.client().load().await.unwrap_err();
    assert!(
        error
            .to_string()
            .contains(&format!("delete {} and", entry.display())),
        "{error}"
    );
    fs::remove_dir_all(entry).unwrap();
    assert_eq!(greet(&hub.client()).await.unwrap(), "ok");
}

#[tokio::test]
async fn the_download_is_kept_if_its_conversion_cannot_be_saved() {
    let (model, hub) = hub().await;
    let obstacle = model.cache().join("hub/toy/model/weights.part");
    fs::create_dir_all(&obstacle).unwrap();
    let error = hub.client().load().await.unwrap_err();
    assert!(error.message().contains("cannot write"), "{error}");

    fs::remove_dir(obstacle).unwrap();
    assert_eq!(greet(&hub.client()).await.unwrap(), "ok");
    assert_eq!(hub.state().weight_requests, [0]);
}

#[tokio::test]
async fn a_model_that_cannot_run_is_refused_before_its_weights() {
    let (model, hub) = hub().await;
    model.configure("model_type", json!("bert"));
    let error = hub.client().load().await.unwrap_err();
    assert!(error.message().contains("unsupported model"), "{error}");
    let error = hub
        .builder()
        .model("toy/other")
        .build()
        .unwrap()
        .load()
        .await
        .unwrap_err();
    assert!(
        error.message().contains("toy/other; check the name"),
        "{error}"
    );
    assert!(hub.state().weight_requests.is_empty());
}

#[tokio::test]
async fn the_weights_are_those_that_the_index_names() {
    let (model, hub) = hub().await;
    let shard = "model-00001-of-00001.safetensors";
    fs::rename(model.folder().join(WEIGHTS), model.folder().join(shard)).unwrap();
    let index = json!({"weight_map": {"lm_head.weight": shard, "model.norm.weight": shard}});
    model.write("model.safetensors.index.json", index.to_string());
    assert_eq!(greet(&hub.client()).await.unwrap(), "ok");
}

#[tokio::test]
async fn two_clients_share_one_download() {
    let (_model, hub) = hub().await;
    let one = hub.client();
    let other = hub.client();
    tokio::try_join!(one.load(), other.load()).unwrap();
    assert_eq!(hub.state().weight_requests, [0]);
}

#[tokio::test]
async fn a_download_that_does_not_match_the_hubs_hash_is_not_kept() {
    for file in [WEIGHTS, "tokenizer.json"] {
        let (_model, hub) = hub().await;
        hub.state().commit = Some("c0ffee");
        hub.state().damages = Some(file);
        let error = hub.client().load().await.unwrap_err();
        assert!(
            error
                .message()
                .contains(&format!("{file} of toy/model does not match")),
            "{error}"
        );

        hub.state().damages = None;
        hub.state().cut_after = Some(CUT);
        hub.client().load().await.unwrap_err();
        assert_eq!(greet(&hub.client()).await.unwrap(), "ok");
    }
}

#[tokio::test]
async fn all_files_are_of_the_commit_of_the_first() {
    let (_model, hub) = hub().await;
    hub.state().commit = Some("c0ffee");
    hub.state().cut_after = Some(CUT);
    hub.client().load().await.unwrap_err();
    let requests = hub.state().requests.clone();
    assert!(requests.len() > 3 && requests[1..].iter().all(|asked| asked.revision == "c0ffee"));

    hub.state().commit = Some("decade");
    hub.client().load().await.unwrap();
    assert_eq!(hub.state().weight_requests, [0, 0]);
}
