//! A port on loopback whose connections go on to the server over TLS.

use std::{
    io,
    net::{self, Ipv4Addr},
    sync::{Arc, Mutex},
    time::Duration,
};

use sqlx::postgres::{PgConnectOptions, PgSslMode};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional},
    net::{TcpListener, TcpStream},
    time::{sleep, timeout},
};
use tokio_rustls::{TlsConnector, client::TlsStream, rustls::pki_types::ServerName};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::trust::Trust;
use crate::{
    error::{Error, ErrorKind},
    store::sql::random_number,
    sync::lock,
};

/// The message with which a client asks for TLS: its length, and the code 80877103.
const SSL_REQUEST: [u8; 8] = [0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x2f];
/// PostgreSQL's own limit on a startup message.
const MAX_STARTUP_BYTES: u32 = 10_000;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(60);
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub(in crate::store::postgres::connect) struct Tunnel {
    route: Arc<Route>,
    _open: DropGuard,
    /// Keeps the port for as long as a pool may connect to it, even if the runtime has gone.
    _port: net::TcpListener,
}

struct Route {
    address: (String, u16),
    host: ServerName<'static>,
    connector: TlsConnector,
    /// Starts the `application_name` of the pool's connections, and is taken out here. Other users
    /// of this machine do not know it, and so cannot borrow the client's certificate.
    secret: String,
    /// Why the last connection failed, if it did. sqlx sees only that it was closed.
    failure: Mutex<Option<(io::ErrorKind, String)>>,
}

impl Tunnel {
    /// Opens a tunnel to the server that `options` name, and makes them name the tunnel.
    pub(in crate::store::postgres::connect) fn open(
        options: &mut PgConnectOptions,
        address: Option<String>,
        trust: &Trust,
    ) -> Result<Self, Error> {
        let host = options.get_host().trim_matches(['[', ']']).to_owned();
        let route = Arc::new(Route {
            address: (address.unwrap_or(host.clone()), options.get_port()),
            host: ServerName::try_from(host).map_err(|error| {
                Error::setup("the database's host is no name or address").with_source(error)
            })?,
            connector: Arc::new(trust.client_config()?).into(),
            secret: format!("{:016x}{:016x}", random_number()?, random_number()?),
            failure: Mutex::default(),
        });
        let fail = |error: io::Error| {
            Error::new(ErrorKind::Store, "cannot open a port on loopback").with_source(error)
        };
        let port = net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).map_err(fail)?;
        port.set_nonblocking(true).map_err(fail)?;
        let listener = port.try_clone().and_then(TcpListener::from_std);
        let listener = listener.map_err(fail)?;

        let name = options.get_application_name().unwrap_or_default();
        *options = options
            .clone()
            .hostaddr(Ipv4Addr::LOCALHOST)
            .port(port.local_addr().map_err(fail)?.port())
            .ssl_mode(PgSslMode::Disable)
            .application_name(&format!("{}{name}", route.secret));
        let open = CancellationToken::new();
        let accepting = accept(listener, route.clone());
        tokio::spawn(open.clone().run_until_cancelled_owned(accepting));
        Ok(Self {
            route,
            _open: open.drop_guard(),
            _port: port,
        })
    }

    /// What lies behind an error that sqlx met while it connected, perhaps through a tunnel.
    pub(in crate::store::postgres::connect) fn cause(
        tunnel: Option<&Self>,
        error: sqlx::Error,
    ) -> sqlx::Error {
        let failure = tunnel.and_then(|tunnel| lock(&tunnel.route.failure).clone());
        match (error, failure) {
            (sqlx::Error::Io(_), Some((kind, text))) => io::Error::new(kind, text).into(),
            (error, _) => error,
        }
    }
}

async fn accept(listener: TcpListener, route: Arc<Route>) {
    loop {
        match listener.accept().await {
            Ok((client, _)) => drop(tokio::spawn(route.clone().carry(client))),
            // The process may be out of descriptors for a while.
            Err(_) => sleep(ACCEPT_PAUSE).await,
        }
    }
}

impl Route {
    async fn carry(self: Arc<Self>, mut client: TcpStream) -> io::Result<()> {
        client.set_nodelay(true)?;
        let startup = timeout(HANDSHAKE_TIMEOUT, self.read_startup(&mut client)).await??;
        let server = timeout(HANDSHAKE_TIMEOUT, self.connect()).await?;
        let failure = server.as_ref().err();
        *lock(&self.failure) = failure.map(|error| (error.kind(), error.to_string()));

        let mut server = server?;
        server.write_all(&startup).await?;
        server.flush().await?;
        copy_bidirectional(&mut client, &mut server).await.map(drop)
    }

    /// The client's first message, without the secret that it must have.
    async fn read_startup(&self, client: &mut TcpStream) -> io::Result<Vec<u8>> {
        let length = client.read_u32().await?;
        if !(4..=MAX_STARTUP_BYTES).contains(&length) {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        let mut body = vec![0; length as usize - 4];
        client.read_exact(&mut body).await?;

        let secret = self.secret.as_bytes();
        let start = body.windows(secret.len()).position(|bytes| bytes == secret);
        let start = start.ok_or(io::ErrorKind::PermissionDenied)?;
        body.drain(start..start + secret.len());
        let length = length - secret.len() as u32;
        Ok([&length.to_be_bytes()[..], &body].concat())
    }

    async fn connect(&self) -> io::Result<TlsStream<TcpStream>> {
        let mut server = TcpStream::connect(&self.address).await?;
        server.set_nodelay(true)?;
        server.write_all(&SSL_REQUEST).await?;
        if server.read_u8().await? != b'S' {
            let problem = "the server does not support TLS";
            return Err(io::Error::new(io::ErrorKind::InvalidData, problem));
        }
        self.connector.connect(self.host.clone(), server).await
    }
}
