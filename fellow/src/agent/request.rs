//! One request for the conversation's next reply, with the hooks around it.

use std::{fmt::Write, pin::pin, sync::Mutex};

use super::{
    main_loop::MainLoop,
    model::{Arrived, converse, usage_entry},
    read_result::offered_commands,
    refused, unusable,
};
use crate::{
    client::{CommandSpec, Finish, Reply, Request},
    command::{Draft, NextRequest, Verdict},
    conversation::check_prompt,
    error::{Error, ErrorKind},
    event::Event,
    host_code::host_code,
    journal::{Entry, NoticeCause, SideRequest},
    output::CommandError,
    sync::lock,
    text::head_and_tail,
};

/// How much of a reply that was sent back is quoted to the model.
const MAX_QUOTED: usize = 4_000;

impl MainLoop {
    pub(super) async fn ask(&mut self) -> Result<(), Error> {
        let token = self.context.token().clone();
        let Some(prepared) = token.run_until_cancelled(self.prepare()).await else {
            return Ok(());
        };
        let Some(next) = prepared? else {
            return Ok(());
        };
        let commands = offered_commands(self.agent());
        self.record_briefing(&commands)?;
        self.agent().writer.before_request().await?;

        let arrived = Mutex::new(Arrived::default());
        let request = Request::new(&next.messages)
            .with_instructions(self.settings().instructions.as_ref())
            .with_commands(&commands)
            .with_settings(&next.settings);
        let hooks = &self.settings().rules.hooks;
        let is_shown = !hooks
            .iter()
            .any(|hook| hook.holds_back_replies() && Draft::is_judged_by(&**hook, &self.context));
        let answered = {
            let asking = pin!(converse(request, is_shown, &arrived, &self.context));
            let cut = &self.agent().run.reception.cut;
            tokio::select! {
                biased;
                answered = token.run_until_cancelled(asking) => answered,
                // A sub-agent that could not go on in a later run is a call under way, and is left to end.
                () = cut.cancelled(), if self.context.can_wait() => None,
            }
        };
        // While the request holds the view's messages, the view cannot be extended in place.
        drop(next);
        let arrived = std::mem::take(&mut *lock(&arrived));
        let taken = match answered {
            Some(Ok(reply)) => self.take_reply(reply, !arrived.text.is_empty()).await,
            Some(Err(error)) => self.take_failure(error),
            None => {
                arrived.count(self.agent())?;
                self.partial_text = arrived.text;
                Ok(())
            }
        };
        let charged = self.agent().await_charges().await;
        taken.and(charged)
    }

    fn record_briefing(&self, commands: &[CommandSpec]) -> Result<(), Error> {
        let agent = self.agent();
        // Within a run, only `read_result` can join.
        if self.steps > 0 && commands.len() == agent.settings.rules.registry.specs().len() {
            return Ok(());
        }
        let instructions = agent.settings.instructions.as_ref();
        let changes = agent.writer.read(|facts| {
            facts
                .briefings
                .changes(agent.serves(), instructions, commands)
        });
        changes.into_iter().try_for_each(|entry| agent.add(entry))
    }

    /// The request as the hooks want it. `None` if it is not to be made as it stands.
    pub(super) async fn prepare(&mut self) -> Result<Option<NextRequest>, Error> {
        let agent = self.context.agent();
        if !agent.may_make_a_request().await? {
            self.is_over_budget = true;
            return Ok(None);
        }
        let mut next = self.next_request();
        for hook in &self.settings().rules.hooks {
            let hooked = host_code(async { hook.before_request(&mut next, &self.context).await });
            unless_failed(hooked.await)?;
            if next.stop.is_some() {
                self.hooks_reason = next.stop;
                return Ok(None);
            }
        }
        agent.live().chosen_client = next.client.take();
        if agent.serves().is_none() {
            self.show_as_under_way()?;
        }
        if next.added.is_empty() || agent.thread(|thread| thread.has_additions) {
            return Ok(Some(next));
        }
        next.added.iter().try_for_each(check_prompt)?;
        next.messages = Default::default();
        agent.add(Entry::Added {
            messages: std::mem::take(&mut next.added),
        })?;
        next.messages = agent.thread(|thread| thread.view.messages().clone());
        Ok(Some(next))
    }

    /// A run that takes up an idle conversation must show as under way before it asks.
    fn show_as_under_way(&self) -> Result<(), Error> {
        let mut writing = self.agent().writer.lock();
        let facts = writing.facts();
        if facts.is_unfinished() || facts.halt.is_some() {
            return Ok(());
        }
        let run = Box::new((*facts.root.overrides).clone());
        writing.add(None, None, Entry::RunResumed { run })
    }

    fn next_request(&self) -> NextRequest {
        NextRequest {
            agent_name: self.settings().name.clone(),
            messages: self.agent().thread(|thread| thread.view.messages().clone()),
            client: None,
            settings: self.settings().model_settings.clone(),
            added: Vec::new(),
            stop: None,
        }
    }

    /// A run that begins with calls has made no request yet. If a hook had chosen the client of
    /// their reply, this lets the hooks choose again, for the handlers' side questions.
    pub(super) async fn recall_chosen_client(&self) -> Result<(), Error> {
        let agent = self.agent();
        let was_chosen = |reply: &Reply| reply.is_from_chosen_client;
        if self.steps > 0
            || agent.live().chosen_client.is_some()
            || !agent.thread(|thread| thread.last_reply.as_ref().is_some_and(was_chosen))
        {
            return Ok(());
        }
        let mut next = self.next_request();
        for hook in &self.settings().rules.hooks {
            let hooked = host_code(async { hook.before_request(&mut next, &self.context).await });
            match self.context.token().run_until_cancelled(hooked).await {
                Some(hooked) => unless_failed(hooked)?,
                None => break,
            }
        }
        agent.live().chosen_client = next.client;
        Ok(())
    }

    fn take_failure(&mut self, error: Error) -> Result<(), Error> {
        if error.kind() == ErrorKind::Cancelled && self.context.is_stopping() {
            return Ok(());
        }
        if error.kind() == ErrorKind::ContextOverflow {
            self.overflow = Some(error);
            return Ok(());
        }
        let agent = self.agent();
        let remedy = error
            .refused_input()
            .and_then(|input| agent.thread(|thread| refused::remedy(input, &thread.view)));
        let Some(remedy) = remedy else {
            return Err(error);
        };
        agent.add(remedy.entry)?;
        if remedy.changes_the_prompt || error.kind() == ErrorKind::SafetyPolicy {
            return Err(error);
        }
        Ok(())
    }

    async fn take_reply(&mut self, mut reply: Reply, was_streamed: bool) -> Result<(), Error> {
        self.steps += 1;
        if matches!(
            reply.finish(),
            Finish::Refusal | Finish::ContentFilter | Finish::BadCall
        ) {
            reply = reply.map_message(|message| message.with_calls(Vec::new()));
        }
        let calls = reply.message().calls().len();
        let limit = self.settings().max_calls_per_reply;
        if calls > limit {
            self.agent()
                .add(usage_entry(&reply, SideRequest::Discarded))?;
            return self.send_back(format!(
                "Your reply had {calls} calls, and one may have at most {limit}, so none of them ran."
            ));
        }
        if !self.settings().rules.hooks.is_empty() && !Box::pin(self.review(&reply)).await? {
            return Ok(());
        }

        let agent = self.agent();
        if let Some(input) = reply.refused_input()
            && let Some(remedy) = agent.thread(|thread| refused::remedy(input, &thread.view))
        {
            agent.add(remedy.entry)?;
        }
        if !was_streamed && !reply.message().text().is_empty() {
            agent.emit(|time| Event::Text {
                time,
                text: reply.message().text().into_owned(),
            });
        }
        let reply = reply.map_message(|message| {
            agent
                .writer
                .read(|facts| facts.admit(agent.serves(), message))
        });
        agent.add(Entry::Reply(reply.for_the_journal()))
    }

    /// Lets the hooks judge a reply, and says whether it may enter the conversation.
    async fn review(&mut self, reply: &Reply) -> Result<bool, Error> {
        let draft = self.draft(reply);
        let token = self.context.token().clone();
        let verdict = token.run_until_cancelled(self.verdict(&draft)).await;
        if let Some(Ok(Verdict::Accept)) = verdict {
            return Ok(true);
        }
        self.agent()
            .add(usage_entry(reply, SideRequest::Discarded))?;
        match verdict.transpose()? {
            Some(Verdict::SendBack(reason)) => {
                let mut said = draft.text;
                for call in reply.message().calls() {
                    let _ = write!(said, "\nCall: {} {}", call.name(), call.arguments());
                }
                let said = head_and_tail(said.trim(), MAX_QUOTED);
                self.send_back(format!(
                    "Your last reply was sent back: it does not count, and no call in it ran. \
                     The reason: {reason}\n\nThat reply was:\n{said}"
                ))?;
            }
            Some(Verdict::Stop(reason)) => self.hooks_reason = Some(reason),
            Some(Verdict::Accept) | None => {}
        }
        Ok(false)
    }

    fn draft(&self, reply: &Reply) -> Draft {
        let settings = self.settings();
        let answer = if reply.message().calls().is_empty() {
            let earlier_pieces = self.agent().thread(|thread| thread.text_so_far());
            unusable::answer(reply, &earlier_pieces, settings).ok()
        } else {
            settings
                .output
                .as_ref()
                .and_then(|output| output.in_calls(reply))
        };
        Draft::new(settings.name.clone(), reply.clone(), answer)
    }

    async fn verdict(&self, draft: &Draft) -> Result<Verdict, Error> {
        for hook in &self.settings().rules.hooks {
            let judged = host_code(async { hook.after_reply(draft, &self.context).await });
            let verdict = unless_failed(judged.await)?;
            if verdict != Verdict::Accept {
                return Ok(verdict);
            }
        }
        Ok(Verdict::Accept)
    }

    fn send_back(&self, text: String) -> Result<(), Error> {
        let cause = NoticeCause::RejectedReply;
        self.agent().add(Entry::Notice { cause, text })
    }
}

fn unless_failed<T>(hooked: Result<Result<T, CommandError>, String>) -> Result<T, Error> {
    let failure = match hooked {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(failure)) => failure,
        Err(panic) => CommandError::new(format!("it panicked: {panic}")),
    };
    Err(failure.into_error("a hook ended the run"))
}
