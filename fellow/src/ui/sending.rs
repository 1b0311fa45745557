//! Carries out one request of a page.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep};

use super::{
    attendant::Attendant,
    body::Body,
    placement::{Placement, place},
    request::{Prompt, Request},
    source::Source,
    transcript::{KEY_PREFIX, Transcript},
    view::View,
};
use crate::{
    Conversation, Error, ErrorKind, Message,
    conversation::{Identity, Session, entries_to_rewind},
    journal::{Entry, Halt, new_uid},
};

const STALE: &str =
    "This chat has changed since the page loaded it. Look again, and then repeat that.";
const STILL_BUSY: &str = "The agent is still busy with a call. Try again when that has ended.";

/// How long a request waits for the lease, as an edit does for the calls of the run that it has stopped.
const PATIENCE: Duration = Duration::from_secs(30);
const PAUSE: Duration = Duration::from_millis(50);

pub(super) struct Sending<'a> {
    pub(super) chat: Conversation,
    pub(super) view: &'a View,
    pub(super) attendant: &'a Arc<Attendant>,
}

/// What has come of a request.
enum Next {
    /// The worker does what is due. If it gets the session, no other process can be first, and so the
    /// page gets the reply in pieces.
    TakeUp(Option<Session>),
    Resume,
    Refuse(&'static str),
}

impl Sending<'_> {
    pub(super) async fn answer(
        self,
        request: &Request,
        metadata: Vec<(String, String)>,
    ) -> Result<Body, Error> {
        let chat = &self.chat;
        let mut prompt_id = None;
        let next = match &request.prompt {
            Some(prompt) => {
                if chat.is_empty() {
                    for (key, value) in metadata {
                        chat.set_metadata(key, value).await?;
                    }
                }
                let id = prompt_id.insert(prompt.id.clone().unwrap_or_else(new_uid));
                self.store(prompt, id, request.fork_at()).await?
            }
            None => self.without_a_prompt()?,
        };

        let id = chat.id().unwrap_or_default();
        let slot = self.attendant.runs.slot(id);
        let runs = slot.latest.subscribe();
        let mut transcript = self.view.transcript(chat);
        match next {
            Next::TakeUp(session) => self.attendant.take_up(id, session).await,
            Next::Resume => {
                transcript.forget_failure();
                self.attendant.resume(id, chat).await;
            }
            Next::Refuse(why) => return Ok(Body::refusal(why)),
        }
        let source = Source::of_chat(self.chat, transcript, request.page(), prompt_id, slot, runs);
        Ok(Body::new(source))
    }

    fn without_a_prompt(&self) -> Result<Next, Error> {
        self.chat.read(|facts| {
            let rests_after_an_error = facts.attempts.count > 0 && !facts.attempts.is_open;
            match facts.halt {
                Some(Halt::Frozen) => Err(Error::setup(
                    "a fatal error or a cancellation has halted this conversation, and a page cannot \
                     resume it. Send a new message, or let the host call `resume`",
                )),
                Some(Halt::Paused) if !facts.is_unfinished() => Ok(Next::Resume),
                _ if rests_after_an_error => Ok(Next::Resume),
                _ => Ok(Next::TakeUp(None)),
            }
        })
    }

    /// `id` is set to the one that the prompt has in the transcript.
    async fn store(
        &self,
        prompt: &Prompt,
        id: &mut String,
        earlier: Option<usize>,
    ) -> Result<Next, Error> {
        let chat = &self.chat;
        let key = format!("{KEY_PREFIX}{id}");
        let message = prompt.message.clone();
        let give_up = Instant::now() + PATIENCE;
        loop {
            let session = self.session().await?;
            let transcript = self.view.transcript(chat);
            let placement = place(prompt, earlier, &transcript, &chat.journal());
            let (entries, session) = match (placement, session) {
                (Placement::New, Some(session)) => {
                    (self.entries_to_add(transcript, message, key), session)
                }
                (Placement::Replaces(kept), Some(session)) => (
                    entries_to_rewind(&chat.journal(), kept, message, Some(key))?,
                    session,
                ),
                (Placement::New, None) => {
                    match self
                        .attendant
                        .steer(chat, message.clone(), key.clone())
                        .await
                    {
                        // The store has no inbox, and the holder may be about to let go.
                        Err(error)
                            if error.kind() == ErrorKind::Busy && Instant::now() < give_up =>
                        {
                            sleep(PAUSE).await;
                            continue;
                        }
                        sent => return sent.map(|()| Next::TakeUp(None)),
                    }
                }
                (Placement::Replaces(_), None) if give_up < Instant::now() => {
                    return Ok(Next::Refuse(STILL_BUSY));
                }
                (Placement::Replaces(_), None) => {
                    if chat.read(|facts| facts.is_unfinished()) {
                        self.attendant.stop(chat).await?;
                    }
                    sleep(PAUSE).await;
                    continue;
                }
                (Placement::Repeated(stored), session) => {
                    *id = stored;
                    return Ok(Next::TakeUp(session));
                }
                (Placement::Retried(stored), session) => {
                    *id = stored;
                    return release(session, Next::Resume).await;
                }
                (Placement::Stale, session) => return release(session, Next::Refuse(STALE)).await,
            };
            session.commit(entries).await?;
            session.sync().await?;
            return Ok(Next::TakeUp(Some(session)));
        }
    }

    /// `None` if another holds the conversation. Either way, the handle is then up to date.
    async fn session(&self) -> Result<Option<Session>, Error> {
        match Session::open(&self.chat, self.chat.writer()).await {
            Ok(session) => Ok(Some(session)),
            Err(error) if error.kind() == ErrorKind::Busy => {
                self.chat.catch_up_as(Identity::Any).await?;
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    /// The user has read the start of a reply that was stopped, and may refer to it. So the model
    /// reads it too.
    fn entries_to_add(&self, transcript: Transcript, prompt: Message, key: String) -> Vec<Entry> {
        let cut_short = transcript.cut_short.map(|text| Entry::Added {
            messages: vec![Message::assistant(text)],
        });
        let prompt = self
            .chat
            .read(|facts| facts.entries_for_prompt(prompt, Some(key), None));
        cut_short.into_iter().chain(prompt).collect()
    }
}

async fn release(session: Option<Session>, next: Next) -> Result<Next, Error> {
    match session {
        Some(session) => session.close(Ok(next)).await,
        None => Ok(next),
    }
}
