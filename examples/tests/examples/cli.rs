//! The host that embeds a config and a folder of commands.

use crate::{
    example,
    server::{Script, Server},
};

#[tokio::test]
async fn configured_offers_only_what_its_config_lists() {
    let file = r#""filepath": "data/lighthouse.txt""#;
    let calls = [
        ("count_word", format!(r#"{{{file}, "word": "LANTERN"}}"#)),
        ("count_lines", format!("{{{file}}}")),
    ];
    let model = Server::start([Script::calls(calls), Script::text("Seven.")]).await;
    let ran = example(env!("CARGO_BIN_EXE_configured"), &model)
        .output()
        .await
        .unwrap();
    assert_eq!(String::from_utf8_lossy(&ran.stdout), "Seven.\n");

    let sent = model.last();
    assert_eq!(sent.body["tools"].as_array().unwrap().len(), 1);
    assert_eq!(
        sent.body["messages"][3]["content"],
        "The word 'LANTERN' appears 7 times."
    );
    assert!(
        sent.last_text()
            .starts_with("[ERROR] unknown command `count_lines`")
    );
}
