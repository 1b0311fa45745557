//! A secret is hidden before anything is cut or sent, and its stand-in never reaches a file.

use fellow::testing::ScriptedClient;
use serde_json::json;

use crate::scratch::{FORMS, Scratch, assert_error, assert_ok, is_own_process};

const SECRET: &str = "hunter2-QZXW-secret-JKVB";

fn hiding() -> Scratch {
    Scratch::new().configured(|workspace| workspace.hide(SECRET))
}

#[track_caller]
fn assert_no_part(text: &str) {
    for part in ["hunter2", "QZXW", "JKVB"] {
        assert!(!text.contains(part), "{part} is in {text}");
    }
}

#[tokio::test]
async fn an_edit_keeps_a_secret_that_the_model_never_saw() {
    for form in FORMS {
        let scratch = hiding().with("a", form(&format!("PASSWORD={SECRET}\nPORT=80\n")));
        let shown = scratch.on("view_file", "a").await;
        assert_eq!(shown, "PASSWORD=[hidden]\nPORT=80\n");
        assert_ok(&scratch.edit("a", &shown.replace("80", "81")).await, "");
        let diff = scratch.replace("a", "PASSWORD=", "PASS=").await;
        assert_ok(&diff, "+PASS=[hidden]");
        let kept = form(&format!("PASS={SECRET}\nPORT=81\n"));
        assert_eq!(scratch.read("a"), kept);

        for refused in [
            scratch.edit("a", "PASS = [hidden]\nPORT=81\n").await,
            scratch.edit("a", "PORT=81\n").await,
            scratch
                .edit("a", "PASS=[hidden]\nPORT=81\nCOPY=[hidden]\n")
                .await,
            scratch.replace("a", "PASS=[hidden]", "PASS=").await,
            scratch.replace("a", "hunter2", "x").await,
            scratch.replace("a", "81", "[hidden]").await,
            scratch.replace("a", "PASS=hunter3", "x").await,
        ] {
            assert_error(&refused, "[hidden]");
            assert_no_part(&refused);
        }
        assert_eq!(scratch.read("a"), kept);
    }
}

#[tokio::test]
async fn the_stand_in_is_not_copied_to_another_file_but_is_ordinary_text_otherwise() {
    let scratch = hiding()
        .with("a", SECRET)
        .with("b.js", "")
        .with("c.css", "")
        .with("d", "");
    assert_ok(&scratch.edit("b.js", "find('[hidden]')\n").await, "");
    scratch.on("view_file", "a").await;
    assert_error(
        &scratch.edit("d", "KEY=[hidden]").await,
        "stands for a secret",
    );
    assert_ok(&scratch.edit("b.js", "findAll('[hidden]')\n").await, "");
    assert_ok(
        &scratch.edit("c.css", "[hidden] { display: none }").await,
        "",
    );
}

#[tokio::test]
async fn a_search_cannot_tell_a_right_guess_from_a_wrong_one() {
    for before in [0, (64 << 10) - 12] {
        let text = format!("{}PASS={SECRET}\n", "\n".repeat(before));
        let scratch = hiding().with("a", text);
        let search = async |pattern: &str| {
            let arguments = json!({"directory": ".", "search": pattern, "regex": true});
            scratch.call("search_files", arguments).await
        };
        assert_eq!(search("=hunter2").await, search("=hunter3").await);
        let found = search(r"=h|=\[").await;
        assert!(found.contains("PASS=[hidden]"), "{found}");
        assert_eq!(search(r"=x|=\[").await, found);
    }
}

#[tokio::test]
async fn a_private_key_is_protected_in_the_forms_that_tools_export() {
    let key = "-----BEGIN PRIVATE KEY-----\nMII\n";
    let scratch = Scratch::new()
        .with(
            "exported",
            format!("Bag Attributes\n  localKeyID: 01\n{key}"),
        )
        .with(
            "account.json",
            format!(
                "{:#}",
                json!({"type": "service_account", "private_key": key})
            ),
        )
        .with("parser.py", "MARK = '-----BEGIN PRIVATE KEY-----'\n");
    for name in ["exported", "account.json"] {
        assert_error(&scratch.on("view_file", name).await, "is protected");
    }
    assert!(scratch.on("view_file", "parser.py").await.contains("MARK"));
}

#[tokio::test]
async fn no_cut_leaves_a_part_of_a_secret() {
    for offset in (0..60).step_by(5) {
        let near_excerpt = format!(
            "needle {}{SECRET}{}",
            "x".repeat(255 + offset),
            "y".repeat(900)
        );
        let near_page = format!("{}{SECRET}{}", "x".repeat(660 + offset), "y".repeat(900));
        let scratch = hiding()
            .with("a", near_excerpt)
            .with("b", near_page)
            .max_output(1000);
        assert_no_part(&scratch.search("a", "needle").await);
        assert_no_part(&scratch.on("view_file", "b").await);
        assert_no_part(&scratch.replace("a", "needle", "pin").await);
        assert_no_part(&scratch.replace("a", "pin xxxxq", "").await);
    }
}

#[cfg(unix)]
#[tokio::test]
async fn nor_does_a_programs_output() {
    let text = format!("{SECRET} ").repeat(20_000);
    let scratch = hiding().with("a", text).max_output(1000);
    let result = scratch
        .call("run_command", json!({"program": "cat", "args": ["a"]}))
        .await;
    assert_ok(&result, "bytes cut");
    assert_no_part(&result);
}

#[tokio::test]
async fn a_secret_of_several_lines_is_hidden_from_any_line() {
    let secret = "first-QZXW\nsecond-JKVB\nthird-hunter2";
    let scratch = Scratch::new()
        .with("a", format!("{secret}\nopen\n"))
        .configured(|set| set.hide(secret));
    let shown = scratch
        .call("view_file", json!({"filepath": "a", "from_line": 2}))
        .await;
    assert_eq!(shown, "[hidden]\n[hidden]\nopen\n");
}

#[tokio::test]
async fn a_summary_and_an_outline_get_no_secret() {
    let client = ScriptedClient::new().text("Whole.").text("Cut.");
    let mut scratch = hiding().with("a.py", format!("def f(key='{SECRET}'): pass\n"));
    scratch.context = scratch.context.client(client.clone());
    scratch.on("summarize_file", "a.py").await;
    scratch
        .call(
            "summarize_file",
            json!({"filepath": "a.py", "max_chars": 25}),
        )
        .await;
    for request in client.requests() {
        assert!(request.last_text().contains("[hidden]"));
        assert_no_part(&request.last_text());
    }
    #[cfg(feature = "code")]
    assert!(
        scratch
            .on("list_definitions", "a.py")
            .await
            .contains("key='[hidden]'")
    );
}

#[tokio::test]
async fn a_variable_that_is_named_like_a_secret_is_hidden_by_default() {
    let with_password = |program| {
        let mut command = std::process::Command::new(program);
        command.env("DB_PASSWORD", SECRET);
        command
    };
    if is_own_process(with_password) {
        assert_eq!(
            Scratch::new().with("a", SECRET).on("view_file", "a").await,
            "[hidden]"
        );
    }
}

#[tokio::test]
async fn env_files_and_private_keys_are_protected_but_templates_are_not() {
    let key = "-----BEGIN OPENSSH PRIVATE KEY-----\nvalue\n";
    let closed = [
        ".env",
        "api/.ENV.local",
        "id_rsa",
        "tls/server.key",
        "a.pem",
        "deploy",
    ];
    let open = [
        ".env.example",
        ".env.local.sample",
        "example.env",
        "id_rsa.pub",
    ];
    let scratch = Scratch::new();
    closed.iter().for_each(|name| scratch.write(name, key));
    open.iter().for_each(|name| scratch.write(name, "value"));
    for name in closed {
        assert_error(&scratch.on("view_file", name).await, "is protected");
        assert_error(&scratch.edit(name, "").await, "is protected");
    }
    let hits: String = open
        .iter()
        .map(|name| format!("{name}:1: value\n"))
        .collect();
    let left_out =
        "[INFO] Left out, as protected: .env, a.pem, api/.ENV.local, deploy, id_rsa and 1 more\n";
    assert_eq!(scratch.search(".", "value").await, hits + left_out);

    let scratch = scratch.configured(|set| {
        set.unprotect(".env")
            .unprotect("tls/server.key")
            .protect("*.env")
            .unprotect("*.pem")
    });
    assert_eq!(scratch.on("view_file", "tls/server.key").await, key);
    assert_eq!(scratch.on("view_file", "a.pem").await, key);
    assert_error(
        &scratch.on("view_file", "example.env").await,
        "is protected",
    );
    assert_error(
        &scratch.on("view_file", "api/.ENV.local").await,
        "is protected",
    );
}

#[tokio::test]
async fn a_plain_word_in_the_environment_is_no_secret() {
    let with_passwords = |program| {
        let mut command = std::process::Command::new(program);
        command.env("POSTGRES_PASSWORD", "postgres");
        command.env("MAIL_PASSWORD", "qkzmvabcdefghiju");
        command
    };
    if is_own_process(with_passwords) {
        let scratch = Scratch::new().with("a", "image: postgres\n");
        assert_eq!(
            scratch.search(".", "postgres").await,
            "a:1: image: postgres\n"
        );
        scratch.write("b", "qkzmvabcdefghiju");
        assert_eq!(scratch.on("view_file", "b").await, "[hidden]");
    }
}

#[tokio::test]
async fn a_search_names_the_files_of_which_it_could_not_search_a_part() {
    let scratch = hiding()
        .with("a", format!("PASS={SECRET}\n"))
        .with("latin-1", b"caf\xe9\n")
        .with("plain", "nothing\n");
    let secrets = "[INFO] No matches found.\n\
                   [INFO] Left out, as hidden secrets (only the rest of each file was searched): a\n";
    assert_eq!(scratch.search(".", "hunter2").await, secrets);
    assert_eq!(
        scratch.search(".", "café").await,
        format!(
            "{secrets}[INFO] Left out, as not UTF-8 (only ASCII text can be found there): latin-1\n"
        )
    );
}
