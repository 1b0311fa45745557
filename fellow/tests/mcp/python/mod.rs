//! Both directions against the official Python SDK. Serving on stdio takes a program, and so is
//! tested with the example `mcp_server`.

mod sdk;

use std::{fs, process::Stdio};

use fellow::{Image, Registry, mcp::Remote};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::{Site, call, eventually, names, shop::Ledger};

const SERVER: &str = include_str!("server.py");

async fn use_until_it_dies(tools: &Registry) {
    let mirror = names(tools)[1];
    assert_eq!(tools.len(), 8);
    assert!(mirror.starts_with("geometry_mirror_"), "{mirror}");
    let add = tools.get("add").unwrap();
    assert_eq!(
        (add.description(), add.is_read_only()),
        ("Adds two numbers.", true)
    );

    assert_eq!(call(tools, "add", json!({"a": "2"})).await.text(), "3");
    assert_eq!(
        call(tools, "words", json!({"text": "grüß dich"}))
            .await
            .text(),
        "grüß\ndich"
    );
    let mirrored = call(tools, mirror, json!({"point": {"x": 1}})).await;
    assert_eq!(
        mirrored.text().parse::<serde_json::Value>().unwrap(),
        json!({"x": 7, "y": 1})
    );
    assert_eq!(
        call(tools, "picture", "{}").await.images(),
        [Image::new("image/png", [1, 2, 3])]
    );
    let failed = call(tools, "fail", "{}").await;
    assert!(
        failed.is_error() && failed.text().ends_with("sold out"),
        "{failed}"
    );

    let file = tempfile::NamedTempFile::new().unwrap();
    let says = |text| fs::read_to_string(&file).unwrap() == text;
    tokio::select! {
        output = call(tools, "wait", json!({"file": file.path()})) => panic!("{output}"),
        () = eventually("the call starts", || says("waiting")) => {}
    }
    eventually("the server cancels it", || says("cancelled")).await;

    let died = call(tools, "die", "{}").await;
    assert!(
        died.text()
            .ends_with("failed, so the call's outcome is unknown"),
        "{died:?}"
    );
}

#[tokio::test]
#[ignore = "needs the Python SDK; .ci/run runs it"]
async fn fellow_uses_a_python_server_on_stdio() {
    let remote = Remote::stdio(sdk::python())
        .args(["-c", SERVER])
        .trusted(true);
    let tools = remote.connect(&Registry::new()).await.unwrap();
    use_until_it_dies(&tools).await;
    let after = call(&tools, "picture", "{}").await;
    assert_eq!(after.images().len(), 1, "{after:?}");
}

#[tokio::test]
#[ignore = "needs the Python SDK; .ci/run runs it"]
async fn fellow_uses_a_python_server_over_http() {
    let mut command = tokio::process::Command::new(sdk::python());
    command
        .args(["-c", SERVER, "--http"])
        .stdout(Stdio::piped())
        .kill_on_drop(true);
    let mut server = command.spawn().unwrap();
    let mut lines = BufReader::new(server.stdout.take().unwrap()).lines();
    let remote = Remote::http(lines.next_line().await.unwrap().unwrap()).header("X-Team", "search");
    let tools = remote
        .trusted(true)
        .connect(&Registry::new())
        .await
        .unwrap();
    assert_eq!(
        call(&tools, "header", json!({"name": "x-team"}))
            .await
            .text(),
        "search"
    );
    use_until_it_dies(&tools).await;
    // A dying process closes its sockets one by one, so it may still accept a connection.
    server.wait().await.unwrap();
    let after = call(&tools, "picture", "{}").await;
    assert!(after.text().ends_with("cannot be reached"), "{after:?}");
}

#[tokio::test]
#[ignore = "needs the Python SDK; .ci/run runs it"]
async fn a_python_client_uses_fellow_and_answers_its_questions() {
    for (mode, version) in sdk::MODES {
        let ledger = Ledger::default();
        let site = Site::of(
            ledger
                .server()
                .identity("shop", "1")
                .instructions("Be brief."),
        )
        .await;
        let calls = json!([
            ["logo", {}], ["gross", {"cents": 4}], ["fail", {}], ["pay", {"cents": 5}], ["order", {}],
        ]);
        let answers = ["accept", "decline", "accept"];
        let plan = json!({"server": site.url, "mode": mode, "calls": calls, "answers": answers});
        let seen = sdk::client(plan).await;

        assert_eq!([&seen["version"], &seen["name"]], [version, "shop"]);
        assert_eq!(seen["instructions"], "Be brief.");
        let gross = &seen["tools"][0];
        assert_eq!(gross["description"], "Adds the tax.");
        assert_eq!(
            gross["inputSchema"]["properties"]["cents"]["description"],
            "How many cents"
        );
        assert_eq!(
            gross["annotations"],
            json!({"readOnlyHint": true, "idempotentHint": true})
        );
        let logo = json!({"type": "image", "data": "AQID", "mimeType": "image/png"});
        assert_eq!(seen["results"][0]["content"][1], logo);
        let half_done = "[ERROR] denied: the user declined [OK]\n\
            These calls have taken effect, or may have, and were not undone:\n\
            - pay {\"cents\":2}: [OK]\n\
            (Effects in all: 1. In doubt: 0.)";
        assert_eq!(
            sdk::results(&seen)[1..],
            [
                ("8", false),
                ("[ERROR] sold out", true),
                ("[OK]", false),
                (half_done, true),
            ]
        );
        assert_eq!(seen["questions"][2], "Pay?\n\npay {\"cents\":2}");
        // `order` raised two questions, and still ran once.
        assert_eq!(ledger.deeds(), ["paid 5", "packed", "paid 2"]);
    }
}

#[tokio::test]
#[ignore = "needs the Python SDK; .ci/run runs it"]
async fn a_python_client_without_elicitation_is_denied() {
    let site = Site::of(Ledger::default().server()).await;
    for (mode, _) in sdk::MODES {
        let calls = json!([["pay", {"cents": 5}]]);
        let plan = json!({"server": site.url, "mode": mode, "calls": calls, "answers": null});
        let denial = "[ERROR] denied: `pay` needs approval, and nobody can be asked here";
        assert_eq!(sdk::results(&sdk::client(plan).await), [(denial, true)]);
    }
}
