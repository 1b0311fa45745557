//! `fellow mcp login`, against an MCP server and its authorization server on loopback.

use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
};

use crate::{
    authority::{Authority, consent},
    project::{Project, finish, instructions},
    server::Script,
};

async fn with_server(keys: serde_json::Value) -> (Project, Authority) {
    let project = Project::new();
    let authority = Authority::start().await;
    let mut config = json!({"commands": ["wiki", "run_command"], "mcp_servers": {"wiki": keys}});
    config["mcp_servers"]["wiki"]["url"] = json!(authority.url);
    project.write("fellow.yml", config.to_string());
    project.fellow(&["trust"]).await.exits(0);
    (project, authority)
}

async fn visit(url: &url::Url, target: &str) -> String {
    let mut browser = TcpStream::connect(url.authority()).await.unwrap();
    let request = format!("GET {target} HTTP/1.1\r\nhost: here\r\n\r\n");
    browser.write_all(request.as_bytes()).await.unwrap();
    let mut page = String::new();
    browser.read_to_string(&mut page).await.unwrap();
    page
}

async fn log_in(project: &Project) {
    let mut login = project.start(&["mcp", "login", "wiki"]);
    let mut notes = BufReader::new(login.stderr.take().unwrap()).lines();
    assert!(
        notes
            .next_line()
            .await
            .unwrap()
            .unwrap()
            .contains("open this page")
    );
    let page = notes.next_line().await.unwrap().unwrap();
    let back = url::Url::parse(&consent(&page).await).unwrap();
    let _unused = TcpStream::connect(back.authority()).await.unwrap();
    assert!(visit(&back, "/favicon.ico").await.contains("404"));
    assert!(
        visit(&back, &back[url::Position::BeforePath..])
            .await
            .contains("You are signed in")
    );
    finish(login)
        .await
        .exits(0)
        .prints("[OK] Signed in to wiki.");
}

#[tokio::test]
async fn a_sign_in_lasts_through_a_refresh_until_the_user_signs_out() {
    let (project, authority) = with_server(json!({})).await;
    let call = ["call", "wiki_read", "--yes"];
    project
        .fellow(&call)
        .await
        .fails("run `fellow mcp login wiki`");
    project
        .fellow(&["mcp", "login", "wicki"])
        .await
        .fails("did you mean `wiki`?");
    log_in(&project).await;
    project.fellow(&call).await.exits(0).prints("done");
    authority.books().access_token = None;
    project.fellow(&call).await.exits(0);
    assert_eq!(authority.books().calls, ["read", "read"]);

    let token = authority.books().refresh_token.clone().unwrap();
    project.fellow(&["mcp", "logout", "wiki"]).await.exits(0);
    project.assert_nowhere(&token);
    project.fellow(&call).await.fails("login");
}

#[cfg(unix)]
#[tokio::test]
async fn tokens_are_private_outside_the_project_and_hidden_from_the_model() {
    use std::os::unix::fs::PermissionsExt;
    let keys = json!({"oauth": {"clientId": "ours", "scopes": ["read", "write"]}});
    let (project, authority) = with_server(keys).await;
    log_in(&project).await;
    assert_eq!(authority.books().consents[0]["client_id"], "ours");
    assert_eq!(authority.books().consents[0]["scope"], "read write");
    let token = authority.books().access_token.clone().unwrap();
    let mut holders = project.files();
    holders.retain(|file| std::fs::read_to_string(file).unwrap().contains(&token));
    assert!(holders.len() == 1 && !holders[0].starts_with(&project.root));
    assert_eq!(
        holders[0].metadata().unwrap().permissions().mode() & 0o777,
        0o600
    );
    let print = json!({"program": "sh", "args": ["-c", "tr , '\\n' < \"$0\"", holders[0]]});
    let ran = project
        .fellow(&["call", "run_command", &print.to_string(), "--yes"])
        .await;
    assert!(!ran.exits(0).prints("[hidden]").stdout.contains(&token));
}

#[cfg(unix)]
#[tokio::test]
async fn without_a_browser_on_this_machine_the_address_can_be_pasted() {
    let (mut project, _authority) = with_server(json!({})).await;
    project.set("PATH", "");
    let mut pty = crate::pty::Pty::start(&project, &["mcp", "login", "wiki"]);
    pty.shows("that it ends at:").await;
    let screen = pty.screen();
    let page = screen
        .lines()
        .find(|line| line.starts_with("http"))
        .unwrap();
    let back = consent(page.split('\u{1b}').next().unwrap()).await;
    pty.types(&format!("{back}\n"))
        .shows("Signed in")
        .await
        .exits(0)
        .await;
}

#[tokio::test]
async fn a_servers_instructions_reach_the_model_only_on_request() {
    for is_wanted in [false, true] {
        let (mut project, _authority) = with_server(json!({"instructions": is_wanted})).await;
        let model = project.model([Script::text("Done.")]).await;
        log_in(&project).await;
        project.fellow(&["--task", "Go."]).await.exits(0);
        assert_eq!(
            instructions(&model.last().body).contains("Read before you write."),
            is_wanted
        );
    }
}
