//! A billing service whose runs finish by themselves. See `docs/production.md`.

mod keys;
mod routes;
mod shop;

use std::{env, sync::Arc, time::Duration};

use fellow::{PostgresStore, SqliteStore, Store, Worker};
use tokio::net::TcpListener;
#[cfg(unix)]
use tokio::signal::unix::{SignalKind, signal};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let keys = keys::Keys::from_environment()?;
    let store: Arc<dyn Store> = match env::var("DATABASE_URL") {
        Ok(url) => Arc::new(PostgresStore::connect(url).await?),
        Err(_) => Arc::new(SqliteStore::open("billing.db").await?),
    };
    let agent = shop::agent(fellow_examples::client()?)?;
    let make_run = move |chat: &_| agent.resume(chat).state(shop::Account::of(chat));
    let worker = Worker::new(store.clone(), make_run).spawn();

    #[cfg(unix)]
    let mut terminate = signal(SignalKind::terminate())?;
    #[cfg(windows)]
    let mut terminate = tokio::signal::windows::ctrl_c()?;
    let port = env::var("PORT").unwrap_or_else(|_| "3000".into());
    let listener = TcpListener::bind(format!("127.0.0.1:{port}")).await?;
    tracing_subscriber::fmt::init();
    println!("Listening on http://{}", listener.local_addr()?);
    axum::serve(listener, routes::router(store, keys))
        .with_graceful_shutdown(async move { _ = terminate.recv().await })
        .await?;
    worker.drain(Duration::from_secs(25)).await;
    Ok(())
}
