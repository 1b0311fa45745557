//! Jobs for `ui::Chats`, on SQLite.

use anyhow::{Result, ensure};
use fellow::{
    Agent, Call, Client, Delta, Error, Message, Reply, Request, Role, commands,
    serde_json::{self, json},
    ui::{Chats, View},
};

use crate::{
    meter::Meter,
    model::{calling, pay, read},
    stores::{Kind, Scratch},
    table::Table,
};

pub async fn measure(table: &mut Table) -> Result<()> {
    table.row("Deltas of a reply", 2_000, text).await?;
    table.row("Deltas of arguments", 2_000, arguments).await?;
    table.row("Calls in a message", 100, calls).await?;
    table.row("Turns before a message", 50, sending).await?;
    table.row("Turns that a page loads", 50, loading).await
}

/// Streams this many words, as its text or as the memo of a payment.
struct Talker {
    words: usize,
    is_paying: bool,
}

#[fellow::async_trait]
impl Client for Talker {
    async fn complete(&self, request: Request<'_>) -> Result<Reply, Error> {
        if request.messages().last().map(Message::role) != Some(Role::User) {
            return Ok(Reply::new(Message::assistant("Done.")));
        }
        let mut pieces = vec![" word"; self.words];
        if self.is_paying {
            pieces.insert(0, r#"{"order": 1, "memo": ""#);
            pieces.push(r#""}"#);
        }
        for text in &pieces {
            if self.is_paying {
                request.emit(Delta::Arguments {
                    index: 0,
                    id: "call",
                    name: "pay",
                    text,
                });
            } else {
                request.emit(Delta::Text(text));
            }
            tokio::task::yield_now().await;
        }
        if self.is_paying {
            let call = Call::new("call", "pay", pieces.concat());
            return Ok(Reply::new(Message::assistant("").with_call(call)));
        }
        Ok(Reply::new(Message::assistant(pieces.concat() + " Done.")))
    }
}

struct Page {
    chats: Chats,
    _scratch: Scratch,
}

impl Page {
    async fn new(agent: Agent) -> Result<Self> {
        let scratch = Scratch::new(Kind::Sqlite).await?;
        let view = View::new().arguments(["pay", "read"]).results(["read"]);
        Ok(Self {
            chats: Chats::new(scratch.store.clone(), view, move |chat| agent.resume(chat)),
            _scratch: scratch,
        })
    }

    /// A chat in which each turn has had a call with a result of 2 KB.
    async fn after(turns: usize) -> Result<Self> {
        let agent = calling("read", 1).commands(commands![read]).build()?;
        let page = Self::new(agent.clone()).await?;
        let chat = page.chats.open("chat").await?;
        for _ in 0..turns {
            agent.run("Read.").conversation(&chat).await?.finished()?;
        }
        Ok(page)
    }

    /// Sends a message, and gives the stream that answers it.
    async fn send(&self, meter: &mut Meter) -> Result<String> {
        let message =
            json!({"id": "a", "role": "user", "parts": [{"type": "text", "text": "Go."}]});
        let request = serde_json::from_value(json!({"id": "chat", "message": message}))?;
        meter.restart()?;

        let mut body = self.chats.send("chat", request, [("user", "ada")]).await?;
        let mut stream = String::new();
        while let Some(Ok(frames)) = body.next().await {
            stream += &frames;
        }
        meter.stop()?;
        ensure!(stream.contains("Done."), "the stream has no answer");
        Ok(stream)
    }
}

async fn talk(talker: Talker, meter: &mut Meter) -> Result<()> {
    let words = talker.words;
    let agent = Agent::builder(talker).commands(commands![pay]).build()?;
    let stream = Page::new(agent).await?.send(meter).await?;
    ensure!(stream.matches(" word").count() >= words);
    Ok(())
}

async fn text(words: usize, meter: &mut Meter) -> Result<()> {
    let is_paying = false;
    talk(Talker { words, is_paying }, meter).await
}

async fn arguments(words: usize, meter: &mut Meter) -> Result<()> {
    let is_paying = true;
    talk(Talker { words, is_paying }, meter).await
}

async fn calls(count: usize, meter: &mut Meter) -> Result<()> {
    let agent = calling("read", count).commands(commands![read]).build()?;
    let stream = Page::new(agent).await?.send(meter).await?;
    ensure!(stream.matches("tool-output-available").count() == count);
    Ok(())
}

async fn sending(turns: usize, meter: &mut Meter) -> Result<()> {
    Page::after(turns).await?.send(meter).await.map(drop)
}

async fn loading(turns: usize, meter: &mut Meter) -> Result<()> {
    let page = Page::after(turns).await?;
    meter.restart()?;

    let snapshot = page.chats.read("chat", None).await?;
    let json = serde_json::to_string(&snapshot)?;
    meter.stop()?;
    ensure!(snapshot.messages().len() == 2 * turns && json.len() > 2000 * turns);
    Ok(())
}
