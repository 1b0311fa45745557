//! What the host learns on connecting: tools that were left out or renamed, and instructions.

use fellow::{
    Agent, Command, Registry,
    mcp::{Remote, Tools},
    policy::RequireUserConfirmation,
    testing::ScriptedClient,
};
use serde_json::json;

use crate::{
    Site, call,
    mock::{Mock, saying, tool},
    names,
    shop::Ledger,
};

fn local(name: &str) -> Registry {
    Command::from_schema(name, "Local.", json!({}), |_, _| async { "local" }).into()
}

fn notices(tools: &Tools) -> Vec<String> {
    tools.notices().iter().map(ToString::to_string).collect()
}

#[tokio::test]
async fn each_tool_that_is_left_out_is_named_with_the_reason() {
    let mock = Mock::of([
        json!({"name": "none\n", "inputSchema": null}),
        json!(7),
        tool("a"),
        json!({"name": "a", "inputSchema": {}}),
        tool("a"),
        json!({"name": "odd", "inputSchema": {"type": "string"}}),
        json!({"name": "far", "inputSchema": {"$ref": "other.json"}}),
    ]);
    let mock = mock.await;
    let tools = mock
        .remote()
        .connect_with_details(&Registry::new())
        .await
        .unwrap();
    assert_eq!(names(tools.commands()), ["a"]);
    let expected = [
        ("none ", "its entry is malformed"),
        ("", "its entry is malformed"),
        ("a", "an earlier tool under the same name"),
        ("odd", "object"),
        ("far", "other.json"),
    ];
    assert_eq!(tools.notices().len(), expected.len(), "{tools:?}");
    for (notice, (name, reason)) in notices(&tools).into_iter().zip(expected) {
        let start = format!("the MCP tool `{name}` is left out: ");
        assert!(notice.starts_with(&start), "{notice}");
        assert!(notice.contains(reason), "{notice}");
    }
}

#[tokio::test]
async fn a_tool_with_a_bad_header_is_named_too() {
    let with_header = |name: &str, header: &str| {
        let region = json!({"type": "string", "x-mcp-header": header});
        json!({"name": name, "inputSchema": {"type": "object", "properties": {"region": region}}})
    };
    let listed = [with_header("good", "Region"), with_header("bad", "a b")];
    let mock = Mock::start(move |method, _| match method {
        "server/discover" => json!({"result": {
            "resultType": "complete", "supportedVersions": ["2026-07-28"],
            "capabilities": {"tools": {}}, "ttlMs": 0, "cacheScope": "private",
        }}),
        _ => json!({"result": {"resultType": "complete", "tools": listed}}),
    })
    .await;
    let remote = mock.remote().handshake(false);
    let tools = remote.connect_with_details(&Registry::new()).await.unwrap();
    assert!(mock.received("initialize").is_empty());
    assert_eq!(names(tools.commands()), ["good"]);
    assert_eq!(
        notices(&tools),
        ["the MCP tool `bad` is left out: an `x-mcp-header` in its schema is not valid"]
    );
}

#[tokio::test]
async fn each_tool_that_is_renamed_is_named_with_the_reason() {
    let mock = Mock::of(["read", "a.b", "free"].map(tool)).await;
    let tools = mock
        .remote()
        .connect_with_details(&local("read"))
        .await
        .unwrap();
    let given = names(tools.commands());
    assert_eq!(tools.notices()[0].tool(), "read");
    assert_eq!(tools.notices()[0].command(), Some(given[0]));
    assert_eq!(
        notices(&tools),
        [
            &format!(
                "the MCP tool `read` is called `{}`: another command has the name `read`",
                given[0]
            ),
            "the MCP tool `a.b` is called `a_b_108bf50c`: providers take only names of 1 to 64 \
             ASCII letters, digits, `_` or `-`",
        ]
    );
}

#[tokio::test]
async fn a_policy_for_a_name_guards_the_tool_that_could_not_have_it() {
    fn guarded(mut registry: Registry, name: &str) -> Registry {
        registry.policy_for(name, RequireUserConfirmation::default());
        registry
    }
    fn merged(mut first: Registry, second: Registry) -> Registry {
        first.merge(second);
        first
    }
    for name in ["pay", "a.b"] {
        let mock = Mock::of([tool(name)]).await;
        let remote = mock.remote().connect(&local("pay")).await.unwrap();
        let given = names(&remote)[0].to_owned();
        let both = merged(local("pay"), remote.clone());
        let prefixed = guarded(both.clone().prefixed("x"), &format!("x_{name}"));
        for (registry, given) in [
            (guarded(both.clone(), name), &given),
            (guarded(remote.clone(), name), &given),
            (merged(guarded(local("pay"), name), remote.clone()), &given),
            (merged(remote.clone(), guarded(local("pay"), name)), &given),
            (guarded(both, name).subset([&given]).unwrap(), &given),
            (prefixed, &format!("x_{given}")),
        ] {
            let output = call(&registry, given, saying("paid")).await;
            assert!(output.is_denied(), "{registry:?}: {output}");
            let agent = Agent::builder(ScriptedClient::new()).commands(registry.clone());
            agent.build().unwrap();
        }
        assert!(mock.received("tools/call").is_empty());
    }
}

#[tokio::test]
async fn a_servers_instructions_say_what_its_tools_are_called_here() {
    let server = Ledger::default().server();
    let silent = Site::of(server.clone()).await;
    let tools = Remote::http(&silent.url)
        .connect_with_details(&Registry::new())
        .await;
    assert_eq!(tools.unwrap().instructions(), None);

    let site = Site::of(server.instructions("Call gross first.\n")).await;
    for handshake in [true, false] {
        let remote = Remote::http(&site.url).prefix("shop").handshake(handshake);
        let tools = remote
            .connect_with_details(&local("shop_gross"))
            .await
            .unwrap();
        let expected = format!(
            "Advice from the MCP server `shop` on its tools. Their names here start with `shop_`. \
             `gross` is called `{}`.\nCall gross first.",
            names(tools.commands())[0]
        );
        assert_eq!(tools.instructions(), Some(&*expected));
    }
}
