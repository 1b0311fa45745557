//! Choosing a client by a string or in a config, and the way to its server.

use fellow::{Anthropic, Client, ErrorKind, Gemini, OpenAi, Provider, client_for};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

use crate::{
    environment::{has_environment, is_child},
    protocol::{Generate, Messages},
    server::Server,
    wire::{ask, hello, listen},
};

#[test]
fn a_string_chooses_any_preset() {
    let mut variables: Vec<_> = Provider::all()
        .iter()
        .filter_map(|provider| Some((provider.key_variable()?, "key")))
        .collect();
    variables.extend([
        ("AZURE_OPENAI_ENDPOINT", "https://a.openai.azure.com/"),
        ("AWS_REGION", "eu-west-1"),
    ]);
    if has_environment("choosing::a_string_chooses_any_preset", &variables) {
        for provider in Provider::all() {
            assert_eq!(
                client_for(&format!("{provider}:org/m:8b")).unwrap().model(),
                "org/m:8b"
            );
        }
        assert_eq!(client_for("Gemini: m").unwrap().provider(), "gcp.gemini");
        let shown = |provider| {
            format!(
                "{:?}",
                OpenAi::builder("m").provider(provider).build().unwrap()
            )
        };
        assert!(shown(Provider::Azure).contains("responses https://a.openai.azure.com/openai/v1 "));
        assert!(shown(Provider::Bedrock).contains("https://bedrock-mantle.eu-west-1.api.aws/v1 "));
        for (model, route) in [
            (
                "openai.gpt-5.6-luna",
                "responses https://bedrock-mantle.eu-west-1.api.aws/openai/v1 ",
            ),
            (
                "openai.gpt-oss-120b",
                "chat https://bedrock-mantle.eu-west-1.api.aws/v1 ",
            ),
        ] {
            let client = OpenAi::builder(model).provider(Provider::Bedrock).build();
            assert!(format!("{client:?}").contains(route), "{client:?}");
        }
    }
}

#[test]
fn a_string_that_names_no_client_says_what_is_missing() {
    if has_environment(
        "choosing::a_string_that_names_no_client_says_what_is_missing",
        &[],
    ) {
        for (name, words) in [
            ("gpt-6-luna", "`provider:model`"),
            ("ollama: ", "`provider:model`"),
            ("claude:m", "anthropic, azure"),
            ("anthropic:m", "set ANTHROPIC_API_KEY"),
            ("gemini:m", "set GEMINI_API_KEY"),
            ("azure:m", "AZURE_OPENAI_ENDPOINT"),
        ] {
            let error = client_for(name).err().unwrap();
            assert!(
                error.kind() == ErrorKind::Setup && error.message().contains(words),
                "{error:?}"
            );
        }
    }
}

#[tokio::test]
async fn each_native_client_reads_only_its_own_key() {
    let variables = [
        ("ANTHROPIC_API_KEY", "for-anthropic"),
        ("GOOGLE_API_KEY", "for-google"),
        ("GEMINI_API_KEY", "for-gemini"),
        ("OPENAI_API_KEY", "for-openai"),
    ];
    if has_environment(
        "choosing::each_native_client_reads_only_its_own_key",
        &variables,
    ) {
        let server = Server::start([Messages.says("a"), Generate.says("b")]).await;
        listen(
            &Anthropic::builder("m")
                .base_url(&server.url)
                .build()
                .unwrap(),
        )
        .await
        .0
        .unwrap();
        listen(&Gemini::builder("m").base_url(&server.url).build().unwrap())
            .await
            .0
            .unwrap();
        let keys: Vec<_> = server
            .received()
            .into_iter()
            .flat_map(|request| request.headers)
            .filter(|(_, value)| value.contains("for-"))
            .map(|(name, value)| format!("{name}: {value}"))
            .collect();
        assert_eq!(
            keys,
            ["x-api-key: for-anthropic", "x-goog-api-key: for-google"]
        );
        let vertex =
            Anthropic::builder("m").base_url(format!("{}/v1/publishers/anthropic", server.url));
        assert_eq!(vertex.build().unwrap_err().kind(), ErrorKind::Setup);
    }
}

#[cfg(feature = "yaml")]
#[tokio::test]
async fn a_config_means_the_native_protocols_unless_it_asks_for_chat() {
    use fellow::{Config, Registry};
    use serde_json::json;

    use crate::server::Script;

    let missing = Script::new(404, json!({"error": "no such model"}));
    for (client, path, keys, script, target) in [
        (
            "anthropic",
            "",
            json!({"prompt_cache": false, "idle_timeout": 60.5}),
            Messages.says("hi"),
            "/v1/messages",
        ),
        (
            "gemini",
            "",
            json!({"stream": false, "headers": null}),
            Generate.says("hi"),
            "/v1beta/models/fellow:generateContent",
        ),
        (
            "gemini",
            "",
            json!({"api": "chat"}),
            hello(),
            "/chat/completions",
        ),
        (
            "gemini",
            "/v1beta/openai/",
            json!({}),
            hello(),
            "/v1beta/openai/chat/completions",
        ),
    ] {
        let server = Server::start([script, missing.clone()]).await;
        let mut keys = keys;
        keys["model"] = "${CARGO_PKG_NAME}".into();
        keys["base_url"] = format!("{}{path}", server.url).into();
        keys["api_key"] = "".into();
        let config = json!({"commands": [], "ai_client": {"client": client, "config": keys}});
        let agent = Config::from_yaml(&config.to_string())
            .unwrap()
            .agent(Registry::new())
            .unwrap()
            .build()
            .unwrap();
        assert_eq!(agent.run("Hello.").await.unwrap().text(), "hi");
        assert_eq!(server.last().target, target);
        assert!(!server.last().body.to_string().contains("cache_control"));
        let error = agent.run("Hello.").await.unwrap_err();
        assert!(
            error
                .message()
                .contains("`fellow` is not available: set another in `ai_client.config.model`")
        );
    }
}

/// Takes one SOCKS5 connection, which asks for a name and a port. It resolves nothing.
async fn accept_socks(listener: &TcpListener) -> (TcpStream, String) {
    let (mut socket, _) = listener.accept().await.unwrap();
    let mut greeting = [0; 2];
    socket.read_exact(&mut greeting).await.unwrap();
    socket
        .read_exact(&mut vec![0; greeting[1].into()])
        .await
        .unwrap();
    socket.write_all(&[5, 0]).await.unwrap();
    let mut head = [0; 5];
    socket.read_exact(&mut head).await.unwrap();
    assert_eq!(head[..4], [5, 1, 0, 3]);
    let mut name = vec![0; head[4].into()];
    socket.read_exact(&mut name).await.unwrap();
    let port = socket.read_u16().await.unwrap();
    socket
        .write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])
        .await
        .unwrap();
    (
        socket,
        format!("{}:{port}", String::from_utf8(name).unwrap()),
    )
}

#[tokio::test]
async fn a_socks_proxy_carries_http_and_tls() {
    const TLS_HANDSHAKE: u8 = 22;
    if is_child() {
        let builder = OpenAi::builder("m").api_key("");
        ask(builder.clone().base_url("http://model.invalid"))
            .await
            .unwrap();
        // The proxy hangs up once it has seen the handshake begin.
        ask(builder.base_url("https://model.invalid"))
            .await
            .unwrap_err();
        return;
    }
    let server = Server::start([hello()]).await;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("socks5h://{}", listener.local_addr().unwrap());
    let address = server.url.replace("http://", "");
    let (seen, mut asked) = tokio::sync::mpsc::unbounded_channel();
    tokio::spawn(async move {
        let (mut plain, name) = accept_socks(&listener).await;
        seen.send(name).unwrap();
        let mut upstream = TcpStream::connect(address).await.unwrap();
        tokio::spawn(async move { tokio::io::copy_bidirectional(&mut plain, &mut upstream).await });
        let (mut secure, name) = accept_socks(&listener).await;
        assert_eq!(secure.read_u8().await.unwrap(), TLS_HANDSHAKE);
        seen.send(name).unwrap();
    });
    let child = move || {
        has_environment(
            "choosing::a_socks_proxy_carries_http_and_tls",
            &[("ALL_PROXY", &url)],
        )
    };
    tokio::task::spawn_blocking(child).await.unwrap();
    assert_eq!(
        [asked.try_recv().unwrap(), asked.try_recv().unwrap()],
        ["model.invalid:80", "model.invalid:443"]
    );
}
