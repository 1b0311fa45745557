//! What is protected, and what programs can do with it all the same.

use fellow::builtins::Workspace;
use serde_json::json;

use crate::scratch::{Scratch, assert_error, assert_ok};

async fn is_protected(scratch: &Scratch, path: &str) -> bool {
    scratch.on("view_file", path).await.contains("is protected")
}

#[cfg(unix)]
async fn shell(scratch: &Scratch, script: &str) -> String {
    let arguments = json!({"program": "sh", "args": ["-c", script]});
    scratch.call("run_command", arguments).await
}

#[tokio::test]
async fn the_usual_files_of_credentials_are_protected() {
    let closed = ".npmrc web/.npmrc .netrc _netrc .pypirc prod.env deploy/Prod.ENV .envrc .env-local \
                  .git-credentials .pgpass .aws/credentials .kube/config .docker/config.json \
                  .cargo/credentials.toml credentials.json .streamlit/secrets.toml terraform.tfstate a.jks";
    let open =
        "example.env prod.sample.env .env-example env.py .cargo/config.toml config.json secrets.py";
    let scratch = Scratch::new();
    for (names, expected) in [(closed, true), (open, false)] {
        for name in names.split(' ') {
            scratch.write(name, "text");
            assert_eq!(is_protected(&scratch, name).await, expected, "{name}");
        }
    }
}

#[tokio::test]
async fn patterns_mean_what_they_do_in_a_gitignore() {
    let files = [
        "a.csv",
        "data/a.csv",
        "data/b.txt",
        "data/old/c.csv",
        "x/data/d.csv",
        "app/[id]/e",
    ];
    let mut scratch = Scratch::new();
    files.iter().for_each(|name| scratch.write(name, "text"));
    let absolute = format!("{}/data/*.txt", scratch.root.display());
    for (patterns, expected) in [
        (&["data/*.csv"][..], "data/a.csv"),
        (&["./DATA/*.csv"], "data/a.csv"),
        (&["data/**/*.csv"], "data/a.csv data/old/c.csv"),
        (&["**/data/*.csv"], "data/a.csv x/data/d.csv"),
        (&["/a.csv"], "a.csv"),
        (&["old/", "a.csv/"], "data/old/c.csv"),
        (&["data/*", "!data/*.txt"], "data/a.csv data/old/c.csv"),
        (&["app/[id]"], "app/[id]/e"),
        (&[&*absolute], "data/b.txt"),
    ] {
        scratch = scratch.configured(|set| patterns.iter().fold(set, Workspace::protect));
        let found = scratch.search(".", "text").await;
        let mut protected = Vec::new();
        for name in files {
            let is_closed = is_protected(&scratch, name).await;
            assert_ne!(
                is_closed,
                found.lines().any(|line| line == format!("{name}:1: text"))
            );
            if is_closed {
                protected.push(name);
            }
        }
        assert_eq!(protected.join(" "), expected, "{patterns:?}");
    }
    let scratch = scratch.configured(|set| set.protect("*.csv").unprotect("data/**/*.csv"));
    assert!(is_protected(&scratch, "a.csv").await && !is_protected(&scratch, "data/a.csv").await);
    let scratch = scratch
        .with("bücher/a", "text")
        .configured(|set| set.protect("BU\u{308}CHER/"));
    assert!(is_protected(&scratch, "bücher/a").await);
    let invalid = Workspace::new(&scratch.root).protect("{a,b").commands();
    assert!(invalid.unwrap_err().message().contains("{a,b"));
}

#[cfg(unix)]
#[tokio::test]
async fn a_pattern_holds_on_both_sides_of_a_link() {
    let scratch = Scratch::new()
        .with("store/a.csv", "text")
        .with("api/shared", "text");
    std::os::unix::fs::symlink("store", scratch.root.join("data")).unwrap();
    std::os::unix::fs::symlink("shared", scratch.root.join("api/.env")).unwrap();
    let scratch = scratch.configured(|set| set.protect("data/*.csv"));
    for name in ["data/a.csv", "store/a.csv", "api/.env"] {
        assert!(is_protected(&scratch, name).await, "{name}");
    }
}

#[tokio::test]
async fn a_variable_or_a_drive_makes_no_folder() {
    let scratch = Scratch::new().with("a", "");
    for path in [
        "$TMPDIR/a.txt",
        "${HOME}/a.txt",
        "$tmp/a.txt",
        "$(pwd)/a.txt",
        "$OUTPUT",
        "logs/$USER/a.txt",
        r"%USERPROFILE%\a.txt",
        "%TEMP%/a.txt",
        r"$env:TEMP\a.txt",
        r"~\a.txt",
        r"C:\Users\a.txt",
        "C:/Users/a.txt",
        #[cfg(unix)]
        "file:///tmp/a.txt",
    ] {
        assert_error(
            &scratch.on("create_file", path).await,
            "outside the workspace",
        );
        let moved = scratch.call("move_file", json!({"filepath": "a", "destination": path}));
        assert_error(&moved.await, "outside the workspace");
    }
    assert_eq!(scratch.list(".").await, "a\n");
    for path in ["$id.tsx", "routes/$slug/index.tsx", "100%/a.txt"] {
        assert_ok(&scratch.on("create_file", path).await, "Created");
    }
}

#[cfg(unix)]
#[tokio::test]
async fn a_program_shows_nothing_of_a_protected_file() {
    let settings = "# Billing\nSTRIPE_KEY=sk_live_abcdef # ours\nexport DB=\"postgres://app:pa55-word@db/app\"\n\
                    HOOK=https://hooks.example/T0/a1B2c3D4e5F6g7H8i9\nAPI_URL=http://localhost:3000\n";
    for form in crate::scratch::FORMS {
        let scratch = Scratch::new().with("api/.env", form(settings));
        let echoed = shell(
            &scratch,
            "echo sk_live_abcdef pa55-word http://localhost:3000",
        )
        .await;
        assert_ok(&echoed, "\n[hidden] [hidden] http://localhost:3000\n");
    }
    let scratch = Scratch::new()
        .with(".gitignore", "api\n")
        .with("api/.env", settings)
        .with(".netrc", "machine a\n login b\n password n3t-rc\n")
        .with("data/people.csv", "name,born\nAda Lovelace,1815-12-10\n")
        .with("keys.json", r#"{"mode":"live","apiKey":"json-k3y"}"#)
        .with(
            ".git/config",
            "url = https://x:ghp_a1B2c3D4e5F6g7H8i9@example.com/a\n",
        )
        .with(
            "pay.py",
            "URL = 'http://localhost:3000'\nKEY = 'sk_live_abcdef'\n",
        )
        .configured(|set| set.protect("data/*.csv").protect("keys.json"));
    let found = shell(&scratch, "grep -rn STRIPE api").await;
    assert_ok(&found, "\napi/.env:2:STRIPE_KEY=[hidden]\n");
    let all = shell(
        &scratch,
        "grep -r . .; cat -n data/*; tr '\"/ ' '\\n' < keys.json; cut -d= -f2 api/.env",
    )
    .await;
    for secret in ["sk_live", "pa55", "a1B2", "n3t-rc", "Lovelace", "json-k3y"] {
        assert!(!all.contains(secret), "{secret} is in {all}");
    }
    assert_eq!(
        scratch.on("view_file", "pay.py").await,
        "URL = 'http://localhost:3000'\nKEY = '[hidden]'\n"
    );
    scratch.write("later.env", "NEW_TOKEN=added-2day\n");
    assert_ok(
        &shell(&scratch, "cut -d= -f2 later.env").await,
        "\n[hidden]\n",
    );
}

#[cfg(unix)]
#[tokio::test]
async fn the_host_is_told_which_protected_file_a_program_changed() {
    let mut scratch = Scratch::new()
        .with(".git/HEAD", "")
        .with(".git/config", "[core]\n\thooksPath = .husky/_\n")
        .with(".husky/_/pre-commit", "")
        .with(".git/hooks/pre-push", "")
        .with(".git/modules/logs/config", "")
        .with("vendor/a/.git/config", "")
        .with(".envrc", "");
    let (sender, told) = std::sync::mpsc::channel();
    scratch.context = scratch
        .context
        .on_log(move |line| sender.send(line.to_owned()).unwrap());
    for (change, file) in [
        ("echo x >>", ".git/hooks/pre-commit"),
        ("chmod +x", ".git/hooks/pre-push"),
        ("rm", ".git/hooks/pre-push"),
        ("echo x >>", ".husky/_/pre-commit"),
        ("echo x >>", ".git/config"),
        ("echo x >>", ".git/modules/logs/config"),
        ("echo x >>", "vendor/a/.git/config"),
        ("echo x >>", ".envrc"),
    ] {
        let result = shell(&scratch, &format!("{change} {file}")).await;
        let warning = format!("[WARNING] The program changed protected files: {file}.");
        assert_ok(&result, &warning);
        assert!(told.try_iter().any(|line| line.starts_with(&warning)));
    }
    let ordinary = "touch .git/config .git/index .git/hooks/a.sample a; mkdir -p .git/refs/hooks; touch .git/refs/hooks/a";
    assert_eq!(
        shell(&scratch, ordinary).await,
        "[OK] Exit status 0. No output."
    );
}

#[cfg(unix)]
#[tokio::test]
async fn nor_does_a_program_show_a_private_key_from_any_file() {
    let body = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC";
    let key = format!(
        "-----BEGIN RSA PRIVATE KEY-----\nProc-Type: 4\n\n{body}\n{body}\n-----END RSA PRIVATE KEY-----\n"
    );
    let scratch = Scratch::new()
        .with("../deploy", &key)
        .with("account", format!("{}\n", json!({"private_key": key})))
        .with(
            "parser.py",
            format!("MARK = '-----BEGIN PRIVATE KEY-----'\n\n\n\n\n\n{body}\n"),
        );
    let shown = shell(&scratch, "cat ../deploy account; grep -n . ../deploy").await;
    assert_eq!(shown.matches("[hidden]").count(), 6, "{shown}");
    assert!(!shown.contains(body));
    assert_ok(&shell(&scratch, "cat parser.py").await, body);
}
