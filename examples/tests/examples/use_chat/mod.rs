//! The React page on `useChat`, over the back end that the manual shows.

use std::path::Path;

use crate::web_host::Fleet;

#[test]
fn the_manual_shows_the_examples_back_end() {
    let manual = include_str!("../../../../docs/ui.md");
    let file = include_str!("../../../src/bin/use_chat/routes.rs");
    let code = &file[file.find("use axum").unwrap()..];
    assert!(manual.contains(code), "docs/ui.md differs from routes.rs");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium, Playwright and the built page; .ci/run runs it"]
async fn the_page_works_in_chromium() {
    let page = std::env::var("FELLOW_USE_CHAT_PAGE");
    let page = page.expect("FELLOW_USE_CHAT_PAGE names the folder that Vite has built");
    let page = Some(Path::new(&page).to_owned());
    let mut fleet = Fleet::start(env!("CARGO_BIN_EXE_use_chat"), 1, page).await;
    fleet.browse("use_chat/browser.py").await;
}
