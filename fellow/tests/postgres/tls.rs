//! TLS, and the options of a URL, which are never weaker than in libpq.

use std::{
    env, fs,
    os::unix::fs::{MetadataExt, PermissionsExt, chown},
    path::Path,
};

use fellow::{ErrorKind, PostgresStore, Store, testing::check_store};
use tokio::process::Command;

use crate::{
    cluster::{Cluster, execute, fresh_url, number},
    fixtures::reserved_port,
};

const CHILD_URL: &str = "FELLOW_TEST_CHILD_URL";

async fn openssl(folder: &Path, arguments: &str) {
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
    let mut command = Command::new("openssl");
    command.args(request.split(' ')).args(arguments.split(' '));
    let made = command.current_dir(folder).output().await.unwrap();
    assert!(
        made.status.success(),
        "{}",
        String::from_utf8_lossy(&made.stderr)
    );
}

/// A server whose certificate is for 127.0.0.1, from the authority `ours.crt`. Its folder also has
/// the authority `other.crt`, and the certificate `client.crt`.
async fn server_with_tls() -> Cluster {
    let cluster = Cluster::start().await;
    let data = cluster.data_folder();
    for name in ["ours", "other"] {
        openssl(
            &data,
            &format!("-subj /CN={name} -keyout {name}.key -out {name}.crt"),
        )
        .await;
    }
    for name in ["server", "client"] {
        let arguments = format!(
            "-subj /CN={name} -CA ours.crt -CAkey ours.key -addext subjectAltName=IP:127.0.0.1 \
             -addext basicConstraints=CA:FALSE -keyout {name}.key -out {name}.crt"
        );
        openssl(&data, &arguments).await;
    }
    for file in ["server.key", "server.crt", "ours.crt"].map(|name| data.join(name)) {
        fs::set_permissions(&file, fs::Permissions::from_mode(0o600)).unwrap();
        chown(file, Some(data.metadata().unwrap().uid()), None).unwrap();
    }
    execute(&cluster.url, "ALTER SYSTEM SET ssl = on").await;
    execute(&cluster.url, "ALTER SYSTEM SET ssl_ca_file = 'ours.crt'").await;
    cluster.restart().await;
    cluster
}

#[tokio::test]
#[ignore = "needs PostgreSQL and openssl; .ci/run runs it"]
async fn a_certificate_is_checked_against_the_named_file_alone() {
    // The child is a process whose system trusts the authority in `SSL_CERT_FILE`.
    if let Ok(url) = env::var(CHILD_URL) {
        return match PostgresStore::connect(url).await {
            Ok(_) => eprintln!("connected"),
            Err(error) => eprintln!("{error}"),
        };
    }
    let cluster = server_with_tls().await;
    let data = cluster.data_folder();
    let check = async |url: &str, variables: &[(&str, &str)], expected: &str| {
        let name = "tls::a_certificate_is_checked_against_the_named_file_alone";
        let mut child = Command::new(env::current_exe().unwrap());
        child.args([name, "--exact", "--ignored", "--nocapture"]);
        child.current_dir(&data).env_clear().env(CHILD_URL, url);
        child.env("HOME", &data).env("SSL_CERT_FILE", "ours.crt");
        let output = child.envs(variables.iter().copied()).output().await;
        let said = String::from_utf8(output.unwrap().stderr).unwrap();
        assert!(said.contains(expected), "{url} with {variables:?}: {said}");
    };
    let url = |query: &str| format!("{}?{query}", cluster.url);
    let refused = "invalid peer certificate";

    for (query, expected) in [
        ("sslmode=require", "connected"),
        ("sslmode=verify-full", "connected"),
        ("sslrootcert=system", "connected"),
        ("sslmode=require&sslrootcert=ours.crt", "connected"),
        ("sslmode=verify-full&sslrootcert=ours.crt", "connected"),
        ("sslmode=require&sslrootcert=other.crt", refused),
        ("sslmode=verify-ca&sslrootcert=other.crt", refused),
        ("sslmode=verify-full&sslrootcert=other.crt", refused),
        ("sslmode=verify-ca", "needs `sslrootcert`"),
    ] {
        check(&url(query), &[], expected).await;
    }
    check(
        &url("sslmode=verify-full"),
        &[("SSL_CERT_FILE", "other.crt")],
        refused,
    )
    .await;
    let from_variables = [("PGSSLMODE", "require"), ("PGSSLROOTCERT", "other.crt")];
    check(&cluster.url, &from_variables, refused).await;
    check(
        &cluster.url,
        &[("PGSSLMODE", "verify_full")],
        "`sslmode` must be",
    )
    .await;

    let renamed = cluster.url.replace("127.0.0.1", "database.invalid");
    let renamed = format!("{renamed}?hostaddr=127.0.0.1&sslrootcert=ours.crt");
    check(&format!("{renamed}&sslmode=verify-ca"), &[], "connected").await;
    check(
        &format!("{renamed}&sslmode=verify-full"),
        &[],
        "not valid for name",
    )
    .await;

    fs::create_dir(data.join(".postgresql")).unwrap();
    fs::copy(data.join("other.crt"), data.join(".postgresql/root.crt")).unwrap();
    check(&url("sslmode=require"), &[], refused).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL and openssl; .ci/run runs it"]
async fn works_over_tls_with_a_clients_certificate_and_through_a_restart() {
    let cluster = server_with_tls().await;
    let data = cluster.data_folder();
    let data = data.display();
    let url = format!("{}?sslmode=verify-full", cluster.url);
    let error = PostgresStore::connect(&url).await.unwrap_err();
    assert!(
        error.message().contains("certificate") && !error.is_retryable(),
        "{error}"
    );

    let url = format!(
        "{url}&sslrootcert={data}/ours.crt&sslcert={data}/client.crt&sslkey={data}/client.key\
         &application_name=shop"
    );
    let store = PostgresStore::connect(url).await.unwrap();
    check_store(store.clone()).await;
    cluster.restart().await;
    assert!(store.list().await.unwrap().is_empty());
    let secured = "SELECT count(*) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) \
                   WHERE application_name = 'shop' AND client_dn = '/CN=client'";
    assert!(number(&cluster.url, secured).await > 0);
}

#[tokio::test]
#[ignore = "needs PostgreSQL and openssl; .ci/run runs it"]
async fn a_server_without_tls_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    openssl(
        folder.path(),
        "-subj /CN=ours -keyout ours.key -out ours.crt",
    )
    .await;
    let roots = folder.path().join("ours.crt");
    let url = format!(
        "{}&sslmode=require&sslrootcert={}",
        fresh_url().await,
        roots.display()
    );
    let error = PostgresStore::connect(url).await.unwrap_err();
    assert!(
        error.message().ends_with("does not support TLS") && !error.is_retryable(),
        "{error}"
    );
}

#[tokio::test]
async fn an_option_that_cannot_be_honoured_is_named_without_its_value() {
    let (_socket, address) = reserved_port();
    for (query, wording) in [
        ("sslmod=hunter2", r#"unknown option "sslmod""#),
        ("options[search_path=hunter2", "unknown option"),
        ("sslcrl=hunter2", "`sslcrl`"),
        ("channel_binding=require", "`channel_binding`"),
        ("target_session_attrs=read-write", "`target_session_attrs`"),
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
