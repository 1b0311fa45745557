//! Connection strings, which mean what they do to psql.

use std::{fs, os::unix::fs::PermissionsExt};

use fellow::{ErrorKind, PostgresStore, Store};
use tokio::process::Command;

use crate::{
    cluster::{Cluster, execute, number},
    fixtures::reserved_port,
};

fn port_of(cluster: &Cluster) -> &str {
    cluster.url.rsplit([':', '/']).nth(1).unwrap()
}

#[tokio::test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn what_psql_takes_connects() {
    let cluster = Cluster::start().await;
    let port = port_of(&cluster);
    let folder = tempfile::Builder::new().prefix("p:r:i").tempdir().unwrap();
    fs::set_permissions(&folder, fs::Permissions::from_mode(0o777)).unwrap();
    let socket = folder.path().to_str().unwrap();
    let escaped_socket = socket.replace('/', "%2F").replace(':', "%3A");
    for sql in [
        &format!("ALTER SYSTEM SET unix_socket_directories = '{socket}'"),
        "CREATE ROLE u LOGIN PASSWORD 'a+b#c?d=e'' f'",
        "CREATE DATABASE db OWNER u",
    ] {
        execute(&cluster.url, sql).await;
    }
    cluster.restart().await;
    let (_reserved, down) = reserved_port();
    let user = "u:a+b#c?d=e'%20f";
    let tcp = format!("postgresql://{user}@127.0.0.1:{port}/db");

    for text in [
        tcp.clone(),
        format!("postgresql://{user}@/db?host={socket}&port={port}"),
        format!("postgresql://{user}@:{port}/db?host={socket}&sslmode=require"),
        format!("postgresql://{user}@{escaped_socket}:{port}/db"),
        format!("postgres://127.0.0.1:{port}?user=u&password=a+b#c?d%3De'%20f&dbname=db"),
        format!("postgresql://{user}@/db?hostaddr=127.0.0.1&port={port}"),
        format!("postgresql://{user}@{down},127.0.0.1:{port}/db?target_session_attrs=read-write"),
        format!("{tcp}?keepalives=1&keepalives_idle=30&keepalives_interval=5&keepalives_count=3"),
        format!("{tcp}?tcp_user_timeout=900&client_encoding=LATIN1&sslcompression=0&sslsni=1"),
        format!("{tcp}?fallback_application_name=shop&options=-c%20work_mem%3D1MB&"),
        format!(r"host=127.0.0.1 port = {port}  dbname=db user=u password='a+b#c?d=e\' f'"),
        format!(r"host={socket} port={port} dbname='db' user=u password=a+b#c?d=e'\ f"),
    ] {
        let mut psql = Command::new(cluster.program("psql"));
        let asked = psql.args(["-Xwc", "SELECT", &text]).output().await.unwrap();
        assert!(asked.status.success(), "{text}: {asked:?}");
        let store = PostgresStore::connect(&text).await;
        let store = store.unwrap_or_else(|error| panic!("{text}: {error}"));
        store.list().await.unwrap();
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn of_several_hosts_the_store_uses_the_one_that_takes_writes() {
    let first = Cluster::start().await;
    let second = Cluster::start().await;
    let set_read_only = async |cluster: &Cluster, value: &str| {
        let sql = format!("ALTER SYSTEM SET default_transaction_read_only = {value}");
        execute(&cluster.url, &sql).await;
        cluster.restart().await;
    };
    for cluster in [&first, &second] {
        execute(&cluster.url, "CREATE ROLE u LOGIN SUPERUSER PASSWORD 'p'").await;
        PostgresStore::connect(&cluster.url).await.unwrap();
    }
    let [one, two] = [&first, &second].map(|cluster| format!("127.0.0.1:{}", port_of(cluster)));
    let url = format!("postgres://u:p@{one},{two}/postgres");
    let conversations = "SELECT count(*) FROM fellow_conversations";

    set_read_only(&first, "on").await;
    let store = PostgresStore::connect(&url).await.unwrap();
    let write = async |id: &str| {
        let lease = store.acquire(id).await.unwrap();
        lease.append(0, vec!["{}".to_owned()]).await.unwrap();
    };
    write("before").await;
    assert_eq!(number(&second.url, conversations).await, 1);

    set_read_only(&second, "on").await;
    let error = PostgresStore::connect(&url).await.unwrap_err();
    assert_eq!(
        error.message().matches("it takes no writes").count(),
        2,
        "{error}"
    );
    assert!(error.is_retryable());

    set_read_only(&first, "off").await;
    write("after").await;
    assert_eq!(number(&first.url, conversations).await, 1);
}

#[tokio::test]
async fn an_option_that_cannot_be_honoured_is_named_without_its_value() {
    let (_socket, address) = reserved_port();
    for (query, wording) in [
        ("sslmod=hunter2", r#"unknown option "sslmod""#),
        ("options[search_path=hunter2", "unknown option"),
        ("sslcrl=hunter2", "`sslcrl`"),
        ("channel_binding=hunter2", "`channel_binding`"),
        ("channel_binding=require&sslmode=disable", "needs TLS"),
        ("service=hunter2", "no service file"),
        ("passfile=hunter2", "PGPASSFILE"),
        ("sslpassword=hunter2", "decrypt the key"),
        ("port=1,2", "equally many"),
        ("user=a%00options%00hunter2", "must look like"),
        ("target_session_attrs=standby", "`target_session_attrs`"),
        ("connect_timeout=hunter2", "`connect_timeout`"),
        (
            "sslmode=require&sslrootcert=system",
            "needs `sslmode=verify-full`",
        ),
        (
            "sslmode=require&sslrootcert=missing.pem",
            "missing.pem as `sslrootcert`",
        ),
        (
            "sslmode=require&sslrootcert=Cargo.toml",
            "holds no certificate",
        ),
    ] {
        let url = format!("postgres://app@{address}/app?{query}");
        let error = PostgresStore::connect(url).await.unwrap_err();
        let shown = format!("{error:?}");
        assert_eq!(error.kind(), ErrorKind::Setup, "{shown}");
        assert!(
            shown.contains(wording) && !shown.contains("hunter2"),
            "{shown}"
        );
    }

    let harmless = "channel_binding=prefer&gssencmode=disable&connect_timeout=10";
    let url = format!("postgres://app@{address}/app?{harmless}");
    let error = PostgresStore::connect(url).await.unwrap_err();
    assert!(error.message().contains("cannot connect to"), "{error}");
}
