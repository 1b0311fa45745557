//! TLS, which is never weaker than in libpq.

use std::{
    env, fs,
    os::unix::fs::{MetadataExt, PermissionsExt, chown},
    path::Path,
};

use fellow::{PostgresStore, Store, testing::check_store};
use tokio::process::Command;

use crate::cluster::{Cluster, execute, fresh_url, number};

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
        ("sslmode=require&channel_binding=require", "connected"),
        ("channel_binding=require&sslrootcert=ours.crt", "connected"),
        ("channel_binding=require&sslrootcert=other.crt", refused),
    ] {
        check(&url(query), &[], expected).await;
    }
    check(
        &url("sslmode=verify-full"),
        &[("SSL_CERT_FILE", "other.crt")],
        refused,
    )
    .await;
    check(
        &url("sslmode=require&channel_binding=require"),
        &[("SSL_CERT_FILE", "other.crt")],
        "Fellow meets `channel_binding=require` with `sslmode=verify-full`",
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
    let bound = format!("{renamed}&sslmode=verify-ca&channel_binding=require");
    check(&bound, &[], "not valid for name").await;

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

/// Makes the server show this certificate, whose key is in `{name}.key`.
async fn show(cluster: &Cluster, name: &str) {
    let data = cluster.data_folder();
    for ending in ["crt", "key"] {
        let contents = fs::read(data.join(format!("{name}.{ending}"))).unwrap();
        fs::write(data.join(format!("server.{ending}")), contents).unwrap();
    }
    cluster.restart().await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL and openssl; .ci/run runs it"]
async fn a_certificate_that_psql_takes_connects_or_the_error_says_what_would() {
    let cluster = server_with_tls().await;
    let data = cluster.data_folder();
    let connect = async |mode: &str, roots: &str| {
        let roots = data.join(roots);
        let url = format!(
            "{}?sslmode={mode}&sslrootcert={}",
            cluster.url,
            roots.display()
        );
        PostgresStore::connect(url).await
    };
    let refusal = async |mode, roots, expected| {
        let error = connect(mode, roots).await.unwrap_err();
        assert!(error.message().contains(expected), "{error}");
    };

    // These have no `subjectAltName`, and are their own authorities.
    show(&cluster, "ours").await;
    connect("verify-ca", "ours.crt").await.unwrap();
    refusal("verify-ca", "other.crt", "name a copy of it").await;
    refusal("verify-full", "ours.crt", "`subjectAltName`").await;

    let mut signing = Command::new("openssl");
    signing.args("x509 -in other.crt -clrext -CA ours.crt -CAkey ours.key".split(' '));
    signing.args([
        "-days",
        "-1",
        "-out",
        "expired.crt",
        "-extfile",
        "authority",
    ]);
    fs::write(data.join("authority"), "basicConstraints=CA:TRUE").unwrap();
    assert!(
        signing
            .current_dir(&data)
            .output()
            .await
            .unwrap()
            .status
            .success()
    );
    fs::copy(data.join("other.key"), data.join("expired.key")).unwrap();
    show(&cluster, "expired").await;
    refusal("verify-ca", "expired.crt", "invalid peer certificate").await;

    // OpenSSL 3.2 and later make version 1 only when they are asked to.
    let new = "openssl req -x509v1 -key other.key -subj /CN=old -out old.crt";
    let old = "openssl req -new -key other.key -subj /CN=old | openssl x509 -req -key other.key -out old.crt";
    let mut making = Command::new("sh");
    making
        .args(["-c", &format!("{new} || {old}")])
        .current_dir(&data);
    assert!(making.output().await.unwrap().status.success());
    fs::copy(data.join("other.key"), data.join("old.key")).unwrap();
    show(&cluster, "old").await;
    for mode in ["prefer", "verify-ca"] {
        refusal(mode, "ours.crt", "X.509 v1").await;
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL and openssl; .ci/run runs it"]
async fn allow_and_prefer_take_the_way_that_the_server_admits() {
    let cluster = server_with_tls().await;
    for (admitted, refused) in [("hostssl", "disable"), ("hostnossl", "require")] {
        let rule = format!("{admitted} all all 127.0.0.1/32 password");
        fs::write(cluster.data_folder().join("pg_hba.conf"), rule).unwrap();
        cluster.restart().await;
        let connect = |mode| PostgresStore::connect(format!("{}?sslmode={mode}", cluster.url));
        for mode in ["allow", "prefer"] {
            connect(mode).await.unwrap().list().await.unwrap();
        }
        let error = connect(refused).await.unwrap_err();
        assert!(error.message().contains("pg_hba.conf"), "{error}");
    }
}
