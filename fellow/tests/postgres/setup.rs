//! Connecting, and making the tables.

use std::time::Duration;

use fellow::{ErrorKind, PostgresStore, testing::check_store};
use sqlx::postgres::PgPoolOptions;
use tokio::task::JoinSet;

use crate::{
    cluster::{execute, fresh_url, number},
    fixtures::reserved_port,
};

#[tokio::test]
async fn a_malformed_url_is_refused_without_its_password() {
    let (_socket, address) = reserved_port();
    for url in [
        format!("mysql://app:hunter2@{address}/app"),
        format!("\"postgres://app:hunter2@{address}/app\""),
        format!("postgres://app:hunter2/1@{address}/app"),
        format!("postgres://app:hunter2@{address}/app?sslmode=please"),
    ] {
        let error = PostgresStore::connect(&url).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Setup, "{url}");
        let shown = format!("{error:?}");
        assert!(
            shown.contains("postgres://user:password@") && !shown.contains("hunter2"),
            "{shown}"
        );
    }
}

#[tokio::test]
async fn a_setting_out_of_range_is_named() {
    let (_socket, address) = reserved_port();
    let builder = PostgresStore::builder;
    for (builder, name) in [
        (
            builder().lease_time(Duration::from_millis(99)),
            "`lease_time`",
        ),
        (builder().lease_time(Duration::MAX), "`lease_time`"),
        (builder().timeout(Duration::ZERO), "`timeout`"),
        (builder().max_connections(0), "`max_connections`"),
    ] {
        let error = builder
            .connect(format!("postgres://{address}/app"))
            .await
            .unwrap_err();
        assert!(
            error.kind() == ErrorKind::Setup && error.message().starts_with(name),
            "{error}"
        );
    }
}

#[tokio::test]
async fn a_server_that_is_down_or_silent_is_named() {
    let (socket, address) = reserved_port();
    let url = format!("postgres://app:hunter2@{address}/app");
    let builder = PostgresStore::builder().timeout(Duration::from_secs(1));
    let down = builder.clone().connect(&url).await.unwrap_err();
    let _listener = socket.listen(1).unwrap();
    let silent = builder.connect(&url).await.unwrap_err();
    assert!(silent.message().ends_with("timed out"), "{silent}");
    for error in [down, silent] {
        assert!(
            error.kind() == ErrorKind::Store && error.is_retryable(),
            "{error}"
        );
        assert!(
            error
                .message()
                .contains(&format!("cannot connect to {address}")),
            "{error}"
        );
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn the_password_is_checked_and_never_shown() {
    let url = fresh_url().await;
    let password = url.split([':', '@']).nth(2).unwrap();
    let typed = format!(" {}\r\n", url.replace("postgres://", "PostgreSQL://"));
    let store = PostgresStore::builder()
        .timeout(Duration::MAX)
        .connect(typed)
        .await
        .unwrap();
    assert!(!format!("{store:?}").contains(password));

    let error = PostgresStore::connect(url.replace(password, "hunter2"))
        .await
        .unwrap_err();
    let shown = format!("{error:?}");
    assert!(shown.contains("password authentication failed") && !shown.contains("hunter2"));
    assert!(!error.is_retryable());
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn replicas_that_start_together_make_the_tables_once() {
    for isolation in ["", "&options[default_transaction_isolation]=serializable"].repeat(3) {
        let url = fresh_url().await + isolation;
        // The connections are made beforehand, so that all eight reach the tables at once.
        let pool = PgPoolOptions::new()
            .min_connections(8)
            .connect(&url)
            .await
            .unwrap();
        let starts: JoinSet<_> = (0..8)
            .map(|_| PostgresStore::from_pool(pool.clone()))
            .collect();
        for started in starts.join_all().await {
            started.unwrap();
        }
        assert_eq!(
            number(&url, "SELECT count(*) FROM fellow_migrations").await,
            3
        );
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn tables_of_a_newer_version_are_refused() {
    let url = fresh_url().await;
    PostgresStore::connect(&url).await.unwrap();
    execute(&url, "INSERT INTO fellow_migrations VALUES (99)").await;
    let error = PostgresStore::connect(&url).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unreadable);
    assert!(error.message().contains("have version 99"), "{error}");
}

#[tokio::test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn a_role_needs_no_right_to_create_once_the_tables_are_there() {
    let url = fresh_url().await;
    let name = url.rsplit('=').next().unwrap();
    execute(
        &url,
        &format!("CREATE ROLE {name}; GRANT USAGE ON SCHEMA {name} TO {name}"),
    )
    .await;
    let restricted = format!("{url}&options[role]={name}");
    let error = PostgresStore::connect(&restricted).await.unwrap_err();
    assert!(
        error.message().contains("permission denied") && !error.is_retryable(),
        "{error}"
    );

    PostgresStore::connect(&url).await.unwrap();
    let grants = format!(
        "GRANT SELECT ON fellow_migrations TO {name};
         GRANT SELECT, INSERT, UPDATE, DELETE ON fellow_conversations TO {name};
         GRANT SELECT, INSERT ON fellow_records TO {name}"
    );
    execute(&url, &grants).await;
    check_store(PostgresStore::connect(&restricted).await.unwrap()).await;
}
