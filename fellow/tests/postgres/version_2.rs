//! A database with schema 2, as the release that had it left it.

#[path = "../agent/format-2/cases.rs"]
mod cases;

use fellow::{PostgresStore, testing::check_store};

use crate::cluster::{execute, fresh_url};

#[tokio::test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn its_conversations_have_the_status_that_their_entries_imply_and_go_on() {
    let url = fresh_url().await;
    execute(&url, include_str!("version_2.sql")).await;
    let store = PostgresStore::connect(&url).await.unwrap();
    cases::each_has_its_status(&store).await;
    cases::each_goes_on(&store).await;
    check_store(store).await;
}
