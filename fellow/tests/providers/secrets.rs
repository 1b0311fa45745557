//! Keys reach their server, and nothing else.

use std::sync::atomic::{AtomicUsize, Ordering};

use fellow::{ErrorKind, OpenAi};
use serde_json::json;

use crate::{
    server::{Script, Server},
    wire::{ask, events, hello, listen, whole_chat},
};

#[tokio::test]
async fn no_secret_is_shown_or_stored_even_when_the_server_echoes_it() {
    let echo = "Got hush-key, hush-header, hush@password and hush-query.";
    let server = Server::start([
        Script::new(401, json!({"error": echo})),
        Script::ok(events([json!({"error": {"message": echo}})])),
        Script::ok(format!("data: {echo}\n\n")),
        Script::new(500, "x".repeat(4090) + "hush-key"),
        whole_chat(json!({"content": "4", "reasoning": "Hm."})),
    ])
    .await;
    let url = server.url.replace("//", "//me:hush%40password@") + "/v1?key=hush-query";
    let builder = server
        .builder()
        .base_url(url)
        .api_key("hush-key")
        .header("x-a", "Key hush-header");
    let client = builder.clone().build().unwrap();
    let mut shown = format!("{builder:?} {client:?}");
    for _ in 0..4 {
        shown += &format!("{:?}", listen(&client).await.0.unwrap_err());
    }
    shown += &serde_json::to_string(&listen(&client).await.0.unwrap()).unwrap();
    assert!(!shown.contains("hush"), "{shown}");
    assert_eq!(
        shown
            .matches("Got [hidden], [hidden], [hidden] and [hidden].")
            .count(),
        3
    );

    let request = server.last();
    assert_eq!(request.target, "/v1/chat/completions?key=hush-query");
    assert_eq!(request.headers["authorization"], "Bearer hush-key");
    assert_eq!(request.headers["x-a"], "Key hush-header");
}

#[tokio::test]
async fn a_user_and_password_in_the_url_are_basic_authentication() {
    let server = Server::start([hello()]).await;
    ask(OpenAi::builder("model").base_url(server.url.replace("//", "//me:pw@")))
        .await
        .unwrap();
    assert_eq!(server.last().headers["authorization"], "Basic bWU6cHc=");
}

#[tokio::test]
async fn a_callback_gives_each_request_its_key() {
    let server = Server::start([hello(), Script::new(401, "token-1 has expired")]).await;
    let count = AtomicUsize::new(0);
    let builder = server.builder().api_key_with(move || {
        let n = count.fetch_add(1, Ordering::Relaxed);
        async move {
            if n < 2 {
                Ok(format!("token-{n}"))
            } else {
                Err("the vault is shut")
            }
        }
    });
    let client = builder.build().unwrap();
    listen(&client).await.0.unwrap();
    assert_eq!(
        listen(&client).await.0.unwrap_err().message(),
        "[hidden] has expired"
    );
    let error = listen(&client).await.0.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Authentication);
    assert!(format!("{error:?}").contains("the vault is shut"));
    let keys: Vec<_> = server
        .received()
        .iter()
        .map(|r| r.headers["authorization"].clone())
        .collect();
    assert_eq!(keys, ["Bearer token-0", "Bearer token-1"]);
}

#[tokio::test]
async fn a_redirect_is_followed_only_within_the_server() {
    let elsewhere = Server::start([hello()]).await;
    let redirect = |to: &str| Script::new(307, "").header("location", to);
    let server = Server::start([redirect("/moved"), hello(), redirect(&elsewhere.url)]).await;
    let builder = server.builder().header("api-key", "hush-key");
    ask(builder.clone()).await.unwrap();
    assert_eq!(server.last().target, "/moved");
    let error = ask(builder).await.unwrap_err();
    assert_eq!((error.status(), error.is_retryable()), (Some(307), false));
    assert!(elsewhere.received().is_empty());
}
