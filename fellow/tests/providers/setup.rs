//! Presets, the environment, and settings that are refused.

use fellow::{Api, Client, ErrorKind, OpenAi, OpenAiBuilder, Provider};

use crate::{
    environment::has_environment,
    server::Server,
    wire::{ask, hello},
};

fn refusal(builder: OpenAiBuilder) -> String {
    let error = builder.build().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Setup);
    format!("{error:?}")
}

#[test]
fn a_providers_own_url_needs_a_key() {
    if has_environment(
        "setup::a_providers_own_url_needs_a_key",
        &[("OPENAI_API_KEY", "")],
    ) {
        assert!(refusal(OpenAi::builder("m")).contains("OPENAI_API_KEY"));
        assert!(refusal(OpenAi::builder("m").provider(Provider::Groq)).contains("GROQ_API_KEY"));
        OpenAi::builder("m")
            .provider(Provider::Ollama)
            .build()
            .unwrap();
        OpenAi::builder("m")
            .base_url("http://localhost:9/v1")
            .build()
            .unwrap();

        let openai = OpenAi::builder("m").api_key("key").build().unwrap();
        assert_eq!(
            format!("{openai:?}"),
            r#"OpenAi("responses https://api.openai.com/v1 m")"#
        );
    }
}

#[tokio::test]
async fn a_preset_reads_only_its_own_variable() {
    let variables = [
        ("OPENAI_API_KEY", "for-openai"),
        ("OPENAI_BASE_URL", "http://localhost:9/custom"),
        ("GROQ_API_KEY", "for-groq"),
    ];
    if has_environment("setup::a_preset_reads_only_its_own_variable", &variables) {
        let server = Server::start([hello()]).await;
        let plain = OpenAi::builder("m");
        for (builder, key) in [
            (plain.clone(), Some("Bearer for-openai")),
            (plain.clone().api_key("given"), Some("Bearer given")),
            (plain.clone().api_key(""), None),
            (
                plain.clone().provider(Provider::Groq),
                Some("Bearer for-groq"),
            ),
            (plain.clone().provider(Provider::Mistral), None),
        ] {
            ask(builder.base_url(&server.url)).await.unwrap();
            assert_eq!(
                server
                    .last()
                    .headers
                    .get("authorization")
                    .map(String::as_str),
                key
            );
        }
        let shown = |builder: OpenAiBuilder| format!("{:?}", builder.build().unwrap());
        assert!(shown(plain.clone()).contains("chat http://localhost:9/custom"));
        assert!(shown(plain.provider(Provider::Groq)).contains("https://api.groq.com/openai/v1"));
    }
}

#[test]
fn presets_have_names() {
    let unknown = "grok".parse::<Provider>().unwrap_err();
    for provider in Provider::all() {
        assert_eq!(provider.to_string().parse::<Provider>().unwrap(), *provider);
        assert!(unknown.message().contains(&provider.to_string()));
    }
    assert_eq!("Llama.cpp".parse::<Provider>().unwrap(), Provider::LlamaCpp);
    let client = OpenAi::builder("m")
        .base_url("https://api.mistral.ai/v1")
        .api_key("key");
    let client = client.build().unwrap();
    assert_eq!((client.model(), client.provider()), ("m", "mistral_ai"));
}

#[tokio::test]
async fn azure_has_two_url_forms() {
    let server = Server::start([hello()]).await;
    let azure = server.builder().provider(Provider::Azure).api_key("key");

    let current = azure.clone().base_url(format!("{}/openai/v1/", server.url));
    ask(current).await.unwrap();
    assert_eq!(server.last().target, "/openai/v1/responses");
    assert_eq!(server.last().headers["authorization"], "Bearer key");

    let older = format!("{}/openai/deployments/d?api-version=1", server.url);
    ask(azure.base_url(older)).await.unwrap();
    let request = server.last();
    assert_eq!(
        request.target,
        "/openai/deployments/d/chat/completions?api-version=1"
    );
    assert_eq!(
        (
            &*request.headers["api-key"],
            request.headers.get("authorization")
        ),
        ("key", None)
    );
}

#[test]
fn a_wrong_setting_is_named_but_not_quoted() {
    if !has_environment("setup::a_wrong_setting_is_named_but_not_quoted", &[]) {
        return;
    }
    let local = || OpenAi::builder("m").provider(Provider::LlamaCpp);
    for (builder, words) in [
        (local().base_url("localhost:8080/hush"), "base URL"),
        (local().base_url("http://me:hush@"), "base URL"),
        (local().api_key("hush\nhush"), "the key"),
        (local().header("x-a", "hush\n"), "x-a"),
        (local().header("x-a: hush", ""), "header"),
        (local().temperature(f64::NAN), "temperature"),
        (local().body_field("messages", "hush"), "messages"),
        (local().provider(Provider::Azure), "<resource>"),
    ] {
        let refusal = refusal(builder);
        assert!(
            refusal.contains(words) && !refusal.contains("hush"),
            "{refusal}"
        );
    }
}

#[tokio::test]
async fn a_model_that_cannot_reason_is_not_asked_for_its_reasoning() {
    let server = Server::start([hello()]).await;
    for (model, is_asked) in [
        ("gpt-4.1", false),
        ("ft:gpt-4.1-mini:acme::x1", false),
        ("gpt-6-luna", true),
    ] {
        let builder = OpenAi::builder(model).base_url(&server.url).api_key("");
        ask(builder.api(Api::Responses)).await.unwrap();
        assert_eq!(server.last().body["include"].is_array(), is_asked);
    }
}

#[cfg(feature = "reqwest-0_13")]
#[tokio::test]
async fn the_hosts_own_http_client_is_used() {
    let server = Server::start([hello()]).await;
    let mark = [(reqwest::header::FROM, "host".parse().unwrap())]
        .into_iter()
        .collect();
    let http = reqwest::Client::builder()
        .no_proxy()
        .default_headers(mark)
        .build()
        .unwrap();
    ask(server.builder().http_client(http)).await.unwrap();
    assert_eq!(server.last().headers["from"], "host");
}

#[cfg(feature = "reqwest-0_13")]
#[tokio::test]
async fn no_http_client_takes_a_key_to_another_server() {
    use crate::{protocol::claude, server::Script, wire::listen};

    let elsewhere = Server::start([hello()]).await;
    let server = Server::start([Script::new(307, "").header("location", &elsewhere.url)]).await;
    let http = || reqwest::Client::builder().no_proxy();
    let keyed = || claude(&server).api_key("secret");
    let following = http().build().unwrap();
    for error in [
        keyed().http_client(following.clone()).build().unwrap_err(),
        server
            .builder()
            .header("x-token", "secret")
            .http_client(following)
            .build()
            .unwrap_err(),
    ] {
        assert_eq!(error.kind(), ErrorKind::Setup);
        assert!(error.message().contains("http_settings"), "{error:?}");
    }

    let staying = http().redirect(reqwest::redirect::Policy::none());
    let own_settings = |http: reqwest::ClientBuilder| {
        let mark = [(reqwest::header::FROM, "host".parse().unwrap())];
        let http = http.default_headers(mark.into_iter().collect());
        http.redirect(reqwest::redirect::Policy::limited(5))
    };
    for builder in [
        keyed().http_client(staying.build().unwrap()),
        keyed().http_settings(own_settings),
    ] {
        let error = listen(&builder.build().unwrap()).await.0.unwrap_err();
        assert_eq!(error.status(), Some(307));
    }
    assert_eq!(server.last().headers["from"], "host");
    assert!(elsewhere.received().is_empty());
}
