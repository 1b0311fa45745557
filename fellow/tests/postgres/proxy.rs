//! A loopback relay to the test's own server, standing for a network that fails.

use std::{
    io,
    sync::{Arc, Mutex},
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::watch,
    task::{JoinHandle, JoinSet},
};

/// What happens to one request.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Fault {
    /// The connection breaks before the server has the request.
    LoseRequest,
    /// The connection breaks once the server has done all that was asked.
    LoseAnswer,
    /// The server gets the request, and then nothing moves until [`Proxy::resume`].
    Stall,
    /// The connection stays open and never carries anything again.
    Silence,
}

type Trigger = Box<dyn FnMut(&[u8]) -> bool + Send>;

struct Shared {
    planned: Mutex<Option<(Trigger, Fault)>>,
    flowing: watch::Sender<bool>,
}

pub(crate) struct Proxy {
    pub(crate) url: String,
    shared: Arc<Shared>,
    task: JoinHandle<()>,
}

impl Proxy {
    /// `url` must have a query.
    pub(crate) async fn to(url: &str) -> Self {
        let server = url.split(['@', '/']).nth(3).unwrap().to_owned();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = url.replace(&server, &listener.local_addr().unwrap().to_string());
        let shared = Arc::new(Shared {
            planned: Mutex::default(),
            flowing: watch::channel(true).0,
        });
        let for_relays = shared.clone();
        let task = tokio::spawn(async move {
            let mut relays = JoinSet::new();
            loop {
                let (client, _) = listener.accept().await.unwrap();
                relays.spawn(relay(client, server.clone(), for_relays.clone()));
            }
        });
        Self {
            url: url + "&sslmode=disable",
            shared,
            task,
        }
    }

    /// Plans a fault for the request that follows this many others.
    pub(crate) fn after(&self, requests: usize, fault: Fault) {
        let mut numbers = 0..;
        let trigger = Box::new(move |_: &[u8]| numbers.next() == Some(requests));
        *self.shared.planned.lock().unwrap() = Some((trigger, fault));
    }

    /// Plans a fault for the next request that has this text in it.
    pub(crate) fn at(&self, text: &'static str, fault: Fault) {
        let trigger = Box::new(move |bytes: &[u8]| String::from_utf8_lossy(bytes).contains(text));
        *self.shared.planned.lock().unwrap() = Some((trigger, fault));
    }

    pub(crate) fn has_struck(&self) -> bool {
        self.shared.planned.lock().unwrap().is_none()
    }

    pub(crate) fn stall(&self) {
        self.shared.flowing.send_replace(false);
    }

    pub(crate) fn resume(&self) {
        self.shared.flowing.send_replace(true);
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Shared {
    fn fault_for(&self, request: &[u8]) -> Option<Fault> {
        let mut planned = self.planned.lock().unwrap();
        planned
            .take_if(|(trigger, _)| trigger(request))
            .map(|(_, fault)| fault)
    }

    async fn flows(&self) {
        self.flowing
            .subscribe()
            .wait_for(|&flowing| flowing)
            .await
            .unwrap();
    }
}

async fn relay(mut client: TcpStream, server: String, shared: Arc<Shared>) -> io::Result<()> {
    let mut server = TcpStream::connect(server).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let mut request = vec![0; 1 << 16];
    let mut answer = vec![0; 1 << 16];
    loop {
        tokio::select! {
            length = client.read(&mut request) => {
                let request @ [_, ..] = &request[..length?] else { return Ok(()) };
                shared.flows().await;
                match shared.fault_for(request) {
                    None => server.write_all(request).await?,
                    Some(Fault::LoseRequest) => return Ok(()),
                    Some(Fault::LoseAnswer) => {
                        server.write_all(request).await?;
                        server.shutdown().await?;
                        return server.read_to_end(&mut Vec::new()).await.map(drop);
                    }
                    Some(Fault::Stall) => {
                        shared.flowing.send_replace(false);
                        server.write_all(request).await?;
                    }
                    Some(Fault::Silence) => std::future::pending().await,
                }
            }
            length = server.read(&mut answer) => {
                let answer @ [_, ..] = &answer[..length?] else { return Ok(()) };
                shared.flows().await;
                client.write_all(answer).await?;
            }
        }
    }
}
