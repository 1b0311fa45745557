//! Signing in, and keeping the tokens fresh.

use fellow::{
    Error, ErrorKind, Registry,
    mcp::{MemoryTokenStore, OAuth, Remote, TokenStore},
};
use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::{
    authority::{Authority, consent},
    call, eventually,
    mock::{Mock, tool},
    names,
};

const BACK: &str = "http://127.0.0.1/back";

struct User {
    authority: Authority,
    store: MemoryTokenStore,
}

impl User {
    async fn new() -> Self {
        Self {
            authority: Authority::start().await,
            store: MemoryTokenStore::new(),
        }
    }

    async fn signed_in() -> Self {
        let user = Self::new().await;
        sign_in(&user.remote()).await;
        user
    }

    fn remote_with(&self, set: impl FnOnce(OAuth) -> OAuth) -> Remote {
        let oauth = set(OAuth::new(self.store.clone()));
        Remote::http(&self.authority.url).prefix("my").oauth(oauth)
    }

    fn remote(&self) -> Remote {
        self.remote_with(|oauth| oauth)
    }

    async fn connect(&self) -> Result<Registry, Error> {
        self.remote().connect(&Registry::new()).await
    }

    async fn record(&self) -> Option<String> {
        self.store.load(&self.authority.url).await.unwrap()
    }

    async fn age_tokens_by(&self, seconds: u64) {
        let mut record: Value = serde_json::from_str(&self.record().await.unwrap()).unwrap();
        let received = &mut record["tokens"]["received_at"];
        *received = (received.as_u64().unwrap() - seconds).into();
        let record = record.to_string();
        self.store.save(&self.authority.url, &record).await.unwrap();
    }

    fn refreshes(&self) -> usize {
        let books = self.authority.books();
        let requests = books.token_requests.iter();
        requests
            .filter(|r| r["grant_type"] == "refresh_token")
            .count()
    }
}

async fn sign_in(remote: &Remote) {
    let sign_in = remote.sign_in(BACK).await.unwrap();
    sign_in.finish(&consent(sign_in.url()).await).await.unwrap();
}

async fn read(tools: &Registry) -> String {
    call(tools, "my_read", "{}").await.text().to_owned()
}

#[tokio::test]
async fn a_user_signs_in_calls_and_signs_out() {
    let user = User::new().await;
    let refused = user.connect().await.unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::Authentication);
    assert_eq!(
        refused.message(),
        "cannot connect to the MCP server `my`: the user must sign in to it"
    );

    sign_in(&user.remote()).await;
    let tools = user.connect().await.unwrap();
    assert_eq!(read(&tools).await, "done");
    let asked = user.authority.books().consents[0].clone();
    assert_eq!(asked["resource"], user.authority.url);
    assert_eq!(asked["scope"], "read");
    assert_eq!(asked["code_challenge_method"], "S256");

    user.remote().sign_out().await.unwrap();
    assert_eq!(user.record().await, None);
    assert_eq!(
        read(&tools).await,
        "[ERROR] not run: the MCP server `my` needs a valid token"
    );
}

#[tokio::test]
async fn a_server_that_wants_no_token_needs_no_sign_in() {
    let mock = Mock::of([tool("a")]).await;
    let store = MemoryTokenStore::new();
    let remote = mock.remote().oauth(OAuth::new(store.clone()));
    assert_eq!(
        names(&remote.connect(&Registry::new()).await.unwrap()),
        ["a"]
    );
    assert!(
        !mock.received("initialize")[0]
            .0
            .contains_key("authorization")
    );
    assert_eq!(store.load(&mock.site.url).await.unwrap(), None);
}

#[tokio::test]
async fn connections_that_share_a_store_refresh_once_between_them() {
    for is_expired in [true, false] {
        let user = User::new().await;
        user.authority.books().expires_in = Some(3600);
        sign_in(&user.remote()).await;
        let connections = join_all((0..4).map(|_| user.connect())).await;
        user.authority.books().access_token = None;
        if is_expired {
            user.age_tokens_by(3600).await;
        }
        let tools = connections.iter().map(|tools| tools.as_ref().unwrap());
        let results = join_all(tools.cycle().take(20).map(read)).await;
        assert_eq!(results, ["done"; 20]);
        assert_eq!(user.refreshes(), 1);
        let books = user.authority.books();
        assert_eq!(books.calls.len(), 20);
        let refresh = &books.token_requests[1];
        assert_eq!(refresh["client_secret"], Authority::REGISTERED_SECRET);
        assert_eq!(refresh["resource"], user.authority.url);
    }
}

#[tokio::test]
async fn a_refresh_is_saved_though_its_call_was_dropped() {
    let user = User::signed_in().await;
    user.authority.books().access_token = None;
    let delay = user.authority.delay_tokens().await;
    tokio::select! {
        connected = user.connect() => panic!("{connected:?}"),
        () = eventually("it refreshes", || user.refreshes() == 1) => {}
    }
    drop(delay);
    assert_eq!(read(&user.connect().await.unwrap()).await, "done");
    assert_eq!(user.refreshes(), 1);
}

#[tokio::test]
async fn an_outage_of_the_authorization_server_does_not_sign_the_user_out() {
    let user = User::new().await;
    user.authority.books().expires_in = Some(3600);
    sign_in(&user.remote()).await;
    let tools = user.connect().await.unwrap();
    user.authority.books().is_token_endpoint_down = true;
    user.age_tokens_by(3570).await;
    assert_eq!(read(&tools).await, "done");
    assert_eq!(user.refreshes(), 1);

    user.age_tokens_by(30).await;
    let failed = call(&tools, "my_read", "{}").await;
    assert!(failed.text().starts_with("[ERROR] not run"), "{failed}");
    let cause = failed.source().unwrap().to_string();
    assert!(cause.starts_with("cannot renew its token"), "{cause}");

    user.authority.books().is_token_endpoint_down = false;
    assert_eq!(read(&tools).await, "done");
}

#[tokio::test]
async fn a_refresh_token_that_was_revoked_is_tried_once() {
    let user = User::signed_in().await;
    let tools = user.connect().await.unwrap();
    user.authority.books().access_token = None;
    user.authority.books().refresh_token = None;
    for _ in 0..2 {
        assert!(read(&tools).await.starts_with("[ERROR] not run"));
    }
    assert_eq!(user.refreshes(), 1);
    sign_in(&user.remote()).await;
    assert_eq!(read(&tools).await, "done");
}

#[tokio::test]
async fn the_next_sign_in_adds_the_scope_that_a_call_lacked() {
    let user = User::signed_in().await;
    let tools = user.connect().await.unwrap();
    let refused = call(&tools, "my_write", "{}").await;
    assert_eq!(
        refused.source().unwrap().to_string(),
        "the user must sign in to it again, to grant the scope `write`"
    );
    sign_in(&user.remote()).await;
    assert_eq!(call(&tools, "my_write", "{}").await.text(), "done");
    sign_in(&user.remote_with(|oauth| oauth.scopes(["read"]))).await;
    let books = user.authority.books();
    let scopes: Vec<_> = books.consents.iter().map(|c| &c["scope"]).collect();
    assert_eq!(scopes, ["read", "read write", "read"]);
}

#[tokio::test]
async fn only_the_browsers_own_answer_finishes_a_sign_in() {
    let user = User::new().await;
    let sign_in = user.remote().sign_in(BACK).await.unwrap();
    let denied = format!("/back?error=access_denied&state={}", sign_in.state());
    for (url, expected) in [
        ("/favicon.ico", "that URL does not belong to this sign-in"),
        (
            "/back?code=1&state=x",
            "that URL does not belong to this sign-in",
        ),
        (&denied, "the sign-in was refused: access_denied"),
    ] {
        assert_eq!(sign_in.finish(url).await.unwrap_err().message(), expected);
    }
    assert!(user.authority.books().token_requests.is_empty());

    let back = consent(sign_in.url()).await;
    let pasted = format!(" {}\n", back.strip_prefix("http://127.0.0.1").unwrap());
    sign_in.finish(&pasted).await.unwrap();
    user.connect().await.unwrap();
}

#[tokio::test]
async fn a_web_service_registers_as_one() {
    let user = User::new().await;
    let remote = user.remote_with(|oauth| oauth.client_name("Helpdesk"));
    for back in [BACK, "https://app.example.com/back"] {
        drop(remote.sign_in(back).await.unwrap());
    }
    let registered = &user.authority.books().registrations;
    assert_eq!(registered[0]["client_name"], "Helpdesk");
    assert_eq!(registered[0]["application_type"], "native");
    assert_eq!(registered[1]["application_type"], "web");
}

#[tokio::test]
async fn secrets_go_only_to_the_issuer_that_they_belong_to() {
    let user = User::new().await;
    let remote = user.remote_with(|oauth| oauth.client_id("app").client_secret("hush"));
    sign_in(&remote).await;
    user.authority.books().access_token = None;
    let tools = remote.clone().connect(&Registry::new()).await.unwrap();
    assert_eq!(
        user.authority.books().token_requests[1]["client_secret"],
        "hush"
    );
    assert!(!user.record().await.unwrap().contains("hush"));

    user.authority.books().access_token = None;
    user.authority.books().tenant = "two".to_owned();
    assert!(read(&tools).await.starts_with("[ERROR] not run"));
    let refused = remote.sign_in(BACK).await.unwrap_err();
    assert!(refused.message().contains("sign out first"), "{refused}");
    let first = user.authority.url.replace("mcp", "one");
    let pinned = user.remote_with(|oauth| oauth.issuer(first));
    let refused = pinned.sign_in(BACK).await.unwrap_err();
    assert!(refused.message().contains("issuer mismatch"), "{refused}");
    let books = user.authority.books();
    assert_eq!(books.token_requests.len(), 2);
    assert!(books.registrations.is_empty());
}

#[tokio::test]
async fn a_key_in_the_url_is_not_shown_to_the_authorization_server() {
    let user = User::new().await;
    let url = format!("{}?key=hush", user.authority.url);
    sign_in(&Remote::http(url).oauth(OAuth::new(user.store.clone()))).await;
    let books = user.authority.books();
    assert!(!format!("{:?} {:?}", books.consents, books.token_requests).contains("hush"));
}

#[tokio::test]
async fn a_key_in_the_path_is_not_shown_in_an_error() {
    let user = User::new().await;
    let url = user.authority.url.replace("mcp", "keyed/hush-hush");
    let remote = Remote::http(url).oauth(OAuth::new(user.store));
    let error = format!("{:?}", remote.sign_in(BACK).await.unwrap_err());
    assert!(
        error.contains("resource mismatch") && !error.contains("hush"),
        "{error}"
    );
}

#[tokio::test]
async fn what_cannot_be_signed_in_to_is_named() {
    for (member, value, expected) in [
        (
            "authorization_endpoint",
            json!("file:///page"),
            "needs an https:// URL",
        ),
        ("registration_endpoint", json!(null), "set its `client_id`"),
        ("code_challenge_methods_supported", json!(["plain"]), "S256"),
    ] {
        let user = User::new().await;
        user.authority.books().metadata.insert(member.into(), value);
        let error = user.remote().sign_in(BACK).await.unwrap_err();
        assert!(error.message().contains(expected), "{error}");
    }

    let user = User::new().await;
    let remote = user.remote();
    for (remote, back, expected) in [
        (
            Remote::http(&user.authority.url),
            BACK,
            "needs a URL and `oauth`",
        ),
        (
            remote.clone().header("authorization", "x"),
            BACK,
            "takes no `Authorization`",
        ),
        (
            user.remote_with(|oauth| oauth.client_secret("x")),
            BACK,
            "needs its `client_id`",
        ),
        (remote, "/back", "must be a whole URL"),
    ] {
        let error = remote.sign_in(back).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Setup);
        assert!(error.message().contains(expected), "{error}");
    }
}

#[tokio::test]
async fn a_record_of_format_1_opens_and_no_other_is_used_or_replaced() {
    let user = User::new().await;
    let url = &user.authority.url;
    let record = |format: u32, server: &str| {
        let record = json!({
            "format": format, "server": server, "challenge": null, "scopes": ["read"],
            "client": {"id": "app", "secret": null, "issuer": url.replace("mcp", "one")},
            "tokens": {"access": "hush", "refresh": null, "received_at": 0, "expires_in": null},
        });
        record.to_string()
    };
    user.authority.books().access_token = Some("hush".to_owned());
    user.store.save(url, &record(1, url)).await.unwrap();
    user.connect().await.unwrap();

    for (stored, expected) in [
        (record(2, url), "newer Fellow"),
        (record(1, &format!("{url}/other")), "another server"),
        (r#"{"tokens": "hush"}"#.to_owned(), "damaged"),
    ] {
        user.store.save(url, &stored).await.unwrap();
        let error = format!("{:?}", user.connect().await.unwrap_err());
        assert!(error.starts_with("[Unreadable]"), "{error}");
        assert!(
            error.contains(expected) && !error.contains("hush"),
            "{error}"
        );
        assert_eq!(user.record().await, Some(stored));
    }
}
