//! A host makes an agent from a config and what it has.

use fellow::{
    Catalog, Client, Command, Config, Context, Error, Provider, Registry, Stop, command, commands,
    policy::{Decision, Invocation, Policy, RequireUserConfirmation},
    testing::ScriptedClient,
};
use serde_json::json;

use crate::server::{Script, Server};

#[fellow::input]
struct FileInput {
    /// Which file
    filepath: String,
}

/// Looks at a file.
#[command]
fn look(args: FileInput) -> String {
    format!("saw {}", args.filepath)
}

/// Wipes everything.
#[command]
fn wipe() -> &'static str {
    "wiped"
}

/// Tells what it knows of the run.
#[command]
fn tell(context: &Context) -> Result<String, Error> {
    Ok(format!(
        "{} {}",
        context.task(),
        context.config().settings::<serde_json::Value>()?
    ))
}

fn available() -> Registry {
    let mut registry = commands![look, wipe, tell];
    registry.policy_for("wipe", RequireUserConfirmation::default());
    registry
}

fn enabled(config: &str) -> Result<Registry, Error> {
    Config::from_yaml(config)?.registry(available())
}

fn names(registry: &Registry) -> Vec<&str> {
    registry.iter().map(Command::name).collect()
}

async fn call(registry: &Registry, name: &str, arguments: &str) -> String {
    registry
        .call(name, arguments, &Context::default())
        .await
        .text()
        .to_owned()
}

#[tokio::test]
async fn only_listed_commands_are_enabled_and_planning_adds_its_own() {
    let registry = enabled("commands: [look]").unwrap();
    assert_eq!(names(&registry), ["look", "make_plan"]);
    assert!(
        call(&registry, "wipe", "{}")
            .await
            .starts_with("[ERROR] unknown command")
    );
    assert!(
        call(&registry, "make_plan", r#"{"plan": "a"}"#)
            .await
            .starts_with("[OK]")
    );
    assert_eq!(
        names(&enabled("commands: [look]\nplanning: {active: no}").unwrap()),
        ["look"]
    );
}

#[test]
fn only_an_explicit_setting_takes_a_commands_own_policies_away() {
    let policies = |entry: &str| {
        let mut available = available();
        available.policy_for("wipe", Audit);
        let config = format!("commands: {{wipe: {entry}}}\ndefault_policies: []");
        let registry = Config::from_yaml(&config)?.registry(available)?;
        let names: Vec<_> = registry
            .policies_for("wipe")
            .map(|policy| &policy.name()[..4])
            .collect();
        Ok::<_, Error>(names.join(" "))
    };
    let blacklist =
        "{name: deny_if_field_in_blacklist, config: {fields: [filepath], blacklist: [a]}}";
    for (entry, expected) in [
        ("{}", "requ audi"),
        (&format!("{{policies: [{blacklist}]}}"), "deny requ audi"),
        (
            &format!("{{policies: [{blacklist}], ask: no}}"),
            "deny audi",
        ),
        ("{policies: [require_user_confirmation]}", "requ audi"),
        ("{policies: []}", ""),
        ("{policies: [], ask: yes}", "requ"),
        ("{ask: yes}", "requ audi"),
    ] {
        assert_eq!(policies(entry).unwrap(), expected, "{entry}");
    }
    let both = policies("{policies: [require_user_confirmation], ask: no}");
    assert!(both.unwrap_err().message().contains("contradicts"));
}

struct Audit;

#[fellow::async_trait]
impl Policy for Audit {
    async fn check(&self, _: &Invocation, _: &Context) -> Result<Decision, fellow::CommandError> {
        Ok(Decision::Allow)
    }

    fn name(&self) -> &str {
        "audit"
    }
}

#[test]
fn a_config_makes_promises_for_a_command() {
    let registry =
        enabled("commands: {wipe: {repeatable: yes}, look: {distinct_by: filepath}}").unwrap();
    let repeatable: Vec<_> = registry.iter().map(Command::is_repeatable).collect();
    assert_eq!(repeatable, [false, true, false]);
    for fields in ["'filepath, path'", "[path]"] {
        let mistake =
            enabled(&format!("commands:\n  look:\n    distinct_by: {fields}")).unwrap_err();
        let message = mistake.to_string();
        assert!(
            message.contains("line 3") && message.contains("the field `path`"),
            "{message}"
        );
    }
}

#[tokio::test]
async fn no_entry_takes_the_checks_on_its_paths_from_an_override() {
    let folder = tempfile::tempdir().unwrap();
    let own = Command::new("edit_file", "Writes.", |_: FileInput, _| async {
        "written"
    });
    let catalog = Catalog::from(fellow::builtins::all(&folder).unwrap()).commands(own);
    let config =
        Config::from_yaml("commands: {edit_file: {policies: []}}\ndefault_policies: []").unwrap();
    let registry = config.registry(catalog).unwrap();
    let edit = async |path| {
        call(
            &registry,
            "edit_file",
            &json!({"filepath": path}).to_string(),
        )
        .await
    };
    assert!(edit("../a").await.contains("outside the workspace"));
    assert_eq!(edit("a").await, "written");
}

#[tokio::test]
async fn an_override_keeps_the_policies_and_the_default_blacklist_holds() {
    let own = Command::new("wipe", "Wipes.", |_: FileInput, _| async { "mine" });
    let config = Config::from_yaml("commands: [look, wipe]").unwrap();
    let registry = config
        .registry(Catalog::from(available()).commands(own))
        .unwrap();
    assert!(
        call(&registry, "wipe", r#"{"filepath": "a"}"#)
            .await
            .contains("needs approval")
    );
    assert!(
        call(&registry, "look", r#"{"filepath": ".git/config"}"#)
            .await
            .contains("blacklist")
    );
    assert_eq!(
        call(&registry, "look", r#"{"filepath": "a"}"#).await,
        "saw a"
    );
}

#[test]
fn what_the_catalog_lacks_is_a_mistake_with_its_line() {
    let cases = [
        (
            "commands:\n  - look\n  - whipe",
            "line 3, at `commands.whipe`: unknown command `whipe`; did you mean `wipe`?",
        ),
        (
            "commands:\n  look:\n  whipe:",
            "line 3, at `commands.whipe`",
        ),
        (
            "commands: []\ndefault_policies:\n  - name: confirm",
            "line 3, at `default_policies.0.name`: unknown policy `confirm`; did you mean `require_user_confirmation`?",
        ),
        (
            "commands:\n  look:\n    policies:\n      - name: require_user_confirmation\n        config:\n          mesage: a",
            "line 6, at `commands.look.policies.0.config.mesage`: unknown key `mesage`; did you mean `message`?",
        ),
        (
            "commands: []\ndefault_policies: [deny_if_field_in_blacklist]",
            "line 2, at `default_policies.0.config`: missing field `fields`",
        ),
        (
            "commands: []\nai_client:\n  client: gemeni",
            "line 3, at `ai_client.client`: unknown client `gemeni`; did you mean `gemini`?",
        ),
        (
            "commands: []\nai_client:\n  config:\n    memory_max_token: 1",
            "line 4, at `ai_client.config.memory_max_token`: unknown key `memory_max_token`; did you mean `memory_max_tokens`?",
        ),
        (
            "commands: []\nai_client:\n  config:\n    temperature: hot",
            "line 4, at `ai_client.config.temperature`: invalid type",
        ),
        (
            "commands: []\nai_client: {client: ollama}",
            "needs a `model`",
        ),
        (
            "commands: []\nai_client: {config: {api_key: '${FELLOW_NOT_SET}'}}",
            "FELLOW_NOT_SET is not set",
        ),
        (
            "commands: []\nmcp_servers: {a: {command: b}}",
            "Catalog::connect",
        ),
        ("commands: [bash]", "unknown command `bash`; there are: "),
        (
            "commands: []\ndefault_policies:\n  - name: deny_if_field_in_blacklist\n    config:\n      fields: [file_path]\n      blacklist: [a]",
            "line 5, at `default_policies.0.config.fields`: unknown field `file_path`; did you mean `filepath`?",
        ),
        ("", "list the commands to enable"),
    ];
    let mistake = |text: &str| {
        Config::from_yaml(text)
            .unwrap()
            .agent(available())
            .unwrap_err()
            .to_string()
    };
    crate::config_files::assert_messages(&cases, mistake);
}

#[tokio::test]
async fn a_hosts_own_policy_and_client_are_named_in_the_config() {
    #[fellow::input]
    #[serde(deny_unknown_fields)]
    struct Words {
        say: String,
    }
    let catalog = Catalog::from(available())
        .policy("refuse", |words: Words| {
            Ok::<_, Error>(move |_: &Invocation, _: &Context| Decision::deny(&words.say))
        })
        .client("ollama", |words: Words| {
            Ok::<_, Error>(
                ScriptedClient::new()
                    .call("wipe", "{}")
                    .call("tell", "{}")
                    .text(words.say),
            )
        });
    let config = Config::from_yaml(
        "ai_client: {client: ollama, config: {say: Done., memory_max_tokens: 9000}}\n\
         commands: {tell: , wipe: {policies: [{name: refuse, config: {say: never}}]}}\n\
         settings: {colour: red}",
    );
    let agent = config.unwrap().agent(catalog).unwrap().build().unwrap();
    assert_eq!(
        agent.commands().policies_for("wipe").next().unwrap().name(),
        "refuse"
    );
    let outcome = agent.run("Go.").await.unwrap();
    let messages = outcome.conversation().messages();
    assert_eq!(messages[2].text(), "[ERROR] denied: never");
    assert_eq!(messages[4].text(), r#"Go. {"colour":"red"}"#);
    assert_eq!(outcome.text(), "Done.");
}

#[tokio::test]
async fn the_limits_reach_the_agent() {
    let path = |index| json!({"filepath": format!("{index}{}", "x".repeat(900))}).to_string();
    let model = Server::start(Vec::from_iter(
        (0..9).map(|index| Script::call("look", path(index))),
    ))
    .await;
    let config = format!(
        "commands: [look]\nsteps_limit: 3\nai_client: {{config: {{base_url: {}, api_key: '', memory_max_tokens: 600}}}}",
        model.url
    );
    let agent = Config::from_yaml(&config)
        .unwrap()
        .agent(available())
        .unwrap()
        .build()
        .unwrap();
    let outcome = agent.run("Go.").await.unwrap();
    assert_eq!((outcome.stop(), outcome.steps()), (Stop::StepLimit, 3));
    assert!(
        outcome.conversation().history()[2]
            .text()
            .contains("bytes cut")
    );
}

#[tokio::test]
async fn every_preset_can_be_the_client_with_its_settings() {
    let model = Server::start([Script::text("Hi.")]).await;
    for provider in Provider::all() {
        let config = json!({"commands": [], "ai_client": {"client": provider.to_string(), "config": {
            "model": "m", "base_url": model.url, "api_key": "k", "temperature": 0.5, "api": "chat",
            "headers": {"x-package": "${CARGO_PKG_NAME}!"}, "body": {"seed": 7},
        }}});
        let agent = Config::from_yaml(&config.to_string())
            .unwrap()
            .agent(Registry::new())
            .unwrap();
        assert_eq!(
            agent.build().unwrap().run("Hello.").await.unwrap().text(),
            "Hi."
        );
        let sent = model.last();
        assert_eq!(
            json!([
                sent.body["model"],
                sent.body["temperature"],
                sent.body["seed"]
            ]),
            json!(["m", 0.5, 7])
        );
        assert_eq!(
            (&*sent.headers["authorization"], &*sent.headers["x-package"]),
            ("Bearer k", "fellow!")
        );
    }
}

#[tokio::test]
async fn a_host_can_bring_its_own_client() {
    let client = ScriptedClient::new().text("Hi.");
    let model = client.model().to_owned();
    let config = Config::from_yaml("commands: [look]\nai_client: {client: unknown}").unwrap();
    let agent = config
        .agent_with_client(client, available())
        .unwrap()
        .build()
        .unwrap();
    assert!(format!("{agent:?}").contains(&model));
    assert_eq!(agent.run("Hello.").await.unwrap().text(), "Hi.");
}

#[tokio::test]
async fn a_folder_compiles_into_a_host() {
    let registry = fellow::commands_in!("tests/cli/commands");
    assert_eq!(names(&registry), ["greet", "say-goodbye", "next-number"]);
    for number in ["7", "8"] {
        assert_eq!(call(&registry, "next-number", "{}").await, number);
    }
    assert_eq!(
        call(&registry, "say-goodbye", r#"{"name": "Ada"}"#).await,
        "Goodbye, Ada."
    );
}

#[tokio::test]
async fn a_command_on_demand_is_not_sent_and_keeps_its_policies() {
    let config = "commands: {tell: , look: {on_demand: yes}, wipe: {on_demand: yes}}\nplanning: {active: no}";
    let client = ScriptedClient::new()
        .call(
            "call_command",
            json!({"name": "look", "arguments": {"filepath": ".git/config"}}),
        )
        .call("call_command", json!({"name": "wipe", "arguments": {}}));
    let builder = Config::from_yaml(config)
        .unwrap()
        .agent_with_client(client.clone(), available());
    let outcome = builder.unwrap().build().unwrap().run("Go.").await.unwrap();
    let second = &client.requests()[1];
    let sent: Vec<_> = second.commands().iter().map(|spec| spec.name()).collect();
    assert_eq!(sent, ["tell", "find_commands", "call_command"]);
    assert!(second.last_text().contains("blacklist"));
    assert_eq!(outcome.pending()[0].name(), "wipe");
}
