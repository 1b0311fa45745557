//! Reading a config, as people and editors write it.

use fellow::Config;
use serde_json::{Value, json};

const SAMPLE: &str =
    "task: |\n  Zähle\n  words\nlog:\n  active: no\n  spoiler: Yes\ncommands:\n  - view_file\n";

fn load(bytes: impl AsRef<[u8]>) -> Result<Config, fellow::Error> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("a.yml"), bytes).unwrap();
    Config::load(folder.path().join("a.yml"))
}

fn value(text: &str) -> Value {
    json!(Config::from_yaml(text).unwrap())
}

fn mistake(text: &str) -> String {
    Config::from_yaml(text).unwrap_err().to_string()
}

/// Reports every config whose message lacks its part, and not only the first.
pub(crate) fn assert_messages(cases: &[(&str, &str)], mistake: impl Fn(&str) -> String) {
    let messages = cases.iter().map(|(text, part)| (mistake(text), part));
    let wrong: Vec<_> = messages
        .filter(|(message, part)| !message.contains(*part))
        .collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_file_merges_with_the_defaults_by_key() {
    let config = value(SAMPLE);
    assert_eq!(config["task"], "Zähle\nwords\n");
    let log =
        json!({"active": false, "spoiler": true, "filepath": ".fellow/runs/{{task_id}}/log.md"});
    assert_eq!(config["log"], log);
    assert_eq!(config["commands"], json!({"view_file": {}}));
    assert_eq!(config["planning"]["active"], true);
}

#[test]
fn every_way_to_save_a_file_gives_the_same_config() {
    let windows = format!("\u{feff}{}", SAMPLE.replace('\n', "\r\n"));
    let little: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let big: Vec<u8> = windows.encode_utf16().flat_map(u16::to_be_bytes).collect();
    let framed = format!("# mine\n---\n{SAMPLE}...\n");
    for bytes in [
        windows.as_bytes(),
        &little,
        &big,
        framed.as_bytes(),
        SAMPLE.replace('\n', "\r").as_bytes(),
        SAMPLE.trim_end().as_bytes(),
    ] {
        assert_eq!(load(bytes).unwrap(), Config::from_yaml(SAMPLE).unwrap());
    }
    assert!(
        load(b"task: Z\xe4hle")
            .unwrap_err()
            .message()
            .contains("save it as UTF-8")
    );
}

#[test]
fn nothing_written_means_the_defaults() {
    for text in [
        "",
        "\n\n",
        "\u{feff}",
        "# later\n",
        "---\n",
        "{}",
        "log:\nsettings:\ndefault_policies:\nai_client:\n  config:\nmcp_servers:",
        "workspace:\n  writable:\n  env:\ncustom_commands_paths:",
    ] {
        assert_eq!(load(text).unwrap(), Config::default(), "{text:?}");
    }
}

#[test]
fn text_that_looks_like_another_type_stays_text() {
    let config = value(
        "task: no\ntask_id: 007\nmcp_servers: {a: {command: x, args: [-y, 1.10], env: {A: on}}}",
    );
    assert_eq!(
        (&config["task"], &config["task_id"]),
        (&json!("no"), &json!("007"))
    );
    assert_eq!(config["mcp_servers"]["a"]["args"], json!(["-y", "1.10"]));
    assert_eq!(config["mcp_servers"]["a"]["env"], json!({"A": "on"}));
}

#[test]
fn commands_are_a_list_or_a_map() {
    let expected = json!({"a": {}, "b": {"policies": [{"name": "p", "config": {}}]}});
    for text in [
        "commands:\n  a:\n  b:\n    policies:\n      - name: p",
        "commands: {a: {policies: }, b: {policies: [p]}}",
        "commands:\n  - a\n  - b:\n      policies: [{name: p, config: }]\n  - b",
    ] {
        assert_eq!(value(text)["commands"], expected, "{text}");
    }
    assert_eq!(value("commands:\n#  - a")["commands"], json!({}));
}

#[test]
fn anchors_and_merges_work() {
    let config = value("commands:\n  a: &ask\n    policies: [p]\n  b: *ask\n  c:\n    <<: *ask");
    assert_eq!(config["commands"]["b"]["policies"][0]["name"], "p");
    assert_eq!(config["commands"]["c"], config["commands"]["a"]);
}

#[test]
fn a_mistake_names_its_line_its_key_and_the_fix() {
    let cases = [
        (
            "task: a\ncomands: []",
            "line 2, at `comands`: unknown key `comands`; did you mean `commands`?",
        ),
        (
            "log:\n  active: no\n  file: x",
            "line 3, at `log.file`: unknown key `file`; did you mean `filepath`?",
        ),
        (
            "commands:\n  a:\n    policy: []",
            "line 3, at `commands.a.policy`: unknown key `policy`; did you mean `policies`?",
        ),
        (
            "default_policies:\n  - name: a\n    conf: {}",
            "line 3, at `default_policies[0].conf`: unknown key `conf`; did you mean `config`?",
        ),
        (
            "\nsteps_limit: many",
            "line 2, at `steps_limit`: wrong type: expected a whole number",
        ),
        (
            "steps_limit: -1",
            "line 1, at `steps_limit`: wrong type: expected a whole number",
        ),
        (
            "steps_limit: 0",
            "line 1, at `steps_limit`: expected a number above 0",
        ),
        (
            "log:\n  active: maybe",
            "line 2, at `log.active`: wrong type: expected true, false, yes or no",
        ),
        (
            "planning: no",
            "line 1, at `planning`: wrong type: expected a map",
        ),
        (
            "custom_commands_paths: here",
            "line 1, at `custom_commands_paths`: wrong type: expected a list",
        ),
        (
            "introduction_prompt: {{TASK}}",
            "line 1, at `introduction_prompt`: wrong type: expected text; put it in quotes",
        ),
        ("task: a\ncommands: view_file", "line 2, at `commands`: "),
        ("task:\u{a0}a", "non-breaking space"),
        ("task: a\ntask: b", "line 2"),
        ("zzzz: 1", "unknown key `zzzz`; there are: "),
        ("steps_limt: 1", "did you mean `steps_limit`?"),
        (
            "ai_client:\n  config:\n    api_key: !ENV MY_KEY",
            "line 3, at `ai_client.config`: unknown tag `!ENV`",
        ),
        (
            "default_policies:\n  - name: a\n    config:\n      blacklist: [!include deny.txt]",
            "line 4",
        ),
        ("task: !secret a", "unknown tag `!secret`"),
        ("settings: !env {a: b}", "unknown tag `!env`"),
        ("log:\n\tactive: no", "line 2"),
    ];
    assert_messages(&cases, mistake);
    assert!(
        load("tsak: a")
            .unwrap_err()
            .message()
            .contains("a.yml, line 1")
    );
}

#[test]
fn settings_have_the_hosts_own_type() {
    #[derive(Debug, serde::Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Settings {
        limits: Vec<u8>,
    }
    let read = |text| Config::from_yaml(text).unwrap().settings::<Settings>();
    assert_eq!(read("settings: {limits: [1, 2]}").unwrap().limits, [1, 2]);
    let wrong_type = read("settings:\n  limits:\n    - 1\n    - x")
        .unwrap_err()
        .to_string();
    assert!(
        wrong_type.contains("line 4, at `settings.limits.1`"),
        "{wrong_type}"
    );
    let unknown = read("settings:\n  limit: []").unwrap_err().to_string();
    assert!(
        unknown.contains("line 2") && unknown.contains("did you mean `limits`?"),
        "{unknown}"
    );
}

#[test]
fn size_depth_and_aliases_have_limits() {
    let padded = |bytes: usize| format!("#{}", " ".repeat(bytes - 1));
    assert!(load(padded(1 << 20)).is_ok());
    assert!(
        load(padded((1 << 20) + 1))
            .unwrap_err()
            .message()
            .contains("1 MiB")
    );

    let nested = |depth: usize| {
        format!(
            "settings: {{a: {}{}}}",
            "[".repeat(depth - 2),
            "]".repeat(depth - 2)
        )
    };
    assert!(Config::from_yaml(&nested(32)).is_ok());
    assert!(mistake(&nested(33)).contains("32 levels"));
    assert!(mistake(&nested(100_000)).contains("line 1"));

    let mut laughs = "settings:\n  a0: &a0 [x, x]\n".to_owned();
    for level in 1..25 {
        let below = level - 1;
        laughs += &format!("  a{level}: &a{level} [*a{below}, *a{below}, *a{below}]\n");
    }
    assert!(mistake(&laughs).contains("aliases"), "{}", mistake(&laughs));
    let echoes = format!(
        "settings:\n  a: &a {}\n  b: [{}]",
        "x".repeat(100_000),
        "*a, ".repeat(1_000)
    );
    assert!(mistake(&echoes).contains("aliases"));
}

#[test]
fn debug_shows_no_key() {
    let config = Config::from_yaml("ai_client: {config: {api_key: sk-private}}").unwrap();
    assert!(!format!("{config:?}").contains("sk-private"));
}

#[test]
fn every_key_can_be_read_by_its_path() {
    let config =
        Config::from_yaml("ai_client: {config: {model: m}}\nworkspace: {allow: [a, b]}").unwrap();
    assert_eq!(config.get::<String>("ai_client.config.model").unwrap(), "m");
    assert_eq!(config.get::<String>("workspace.allow.1").unwrap(), "b");
    assert_eq!(config.get::<Option<u32>>("no.such.key").unwrap(), None);
    assert!(
        config
            .get::<u32>("ai_client.config.model")
            .unwrap_err()
            .message()
            .contains("line 1")
    );
}
