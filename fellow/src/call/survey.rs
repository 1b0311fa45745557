//! Compares a new call with the effects that are in doubt, for the gate to judge.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::Value;

use super::{
    context::Context,
    gate::Concern,
    likeness::{Likeness, reading_of},
};
use crate::{
    command::{Command, Registry, policy::Invocation},
    journal::{CallIndex, CallNode, CallState, Effect, Facts, GroupReadings, Owner},
    sync::lock,
};

/// `is_private` says that the call's command is not the one that its agent has under that name.
pub(super) fn survey(call: &Invocation, is_private: bool, context: &Context) -> Vec<Concern> {
    let seen = context.recorded(|own, facts| {
        let groups = facts.account.groups();
        let groups: Vec<_> = groups
            .map(|(number, owner, _)| (number, owner.clone()))
            .collect();
        if groups.is_empty() {
            return None;
        }
        let is_in_a_script = facts.is_in_a_script(own);
        Some((
            groups,
            own.node.agents(),
            batches_of(own, facts),
            is_in_a_script,
        ))
    });
    let Some((groups, agents, batches, is_in_a_script)) = seen.flatten() else {
        return Vec::new();
    };
    let root = context.agent().root().settings.rules.all_commands();
    let survey = Survey {
        call,
        is_private,
        is_in_a_script,
        agents,
        batches,
        root,
        context,
    };
    let readings = context.writer().readings();
    let mut readings = lock(&readings);
    let mut concerns = Vec::new();
    for (number, owner) in groups {
        concerns.extend(survey.group(number, &owner, readings.entry(number).or_default()));
    }
    concerns.sort_unstable_by_key(|concern| concern.doubt);
    concerns
}

struct Survey<'a> {
    call: &'a Invocation,
    is_private: bool,
    is_in_a_script: bool,
    /// The sub-agents above the call.
    agents: Vec<String>,
    batches: Vec<CallIndex>,
    /// The commands of the root agent.
    root: &'a Registry,
    context: &'a Context,
}

impl Survey<'_> {
    /// The doubts about one command that concern the call.
    fn group(&self, number: usize, owner: &Owner, readings: &mut GroupReadings) -> Vec<Concern> {
        let new = self.call.command();
        let is_same_agent = owner.agents == self.agents
            || self
                .root
                .of_sub_agent(&owner.agents)
                .zip(self.root.of_sub_agent(&self.agents))
                .is_some_and(|(one, other)| std::ptr::eq(one, other));
        let is_in_the_same_place = is_same_agent && owner.is_private == self.is_private;
        let commands = self.root.of_sub_agent(&owner.agents);
        let mut command = commands.and_then(|commands| commands.serving(&owner.name));
        if owner.is_private && is_in_the_same_place && new.names().any(|name| name == owner.name) {
            command = Some(new);
        } else if owner.is_private {
            command = command.and_then(|command| command.0.replaced.as_ref());
        }
        self.read_new_doubts(number, owner, command, readings);

        let mut names = command
            .into_iter()
            .flat_map(Command::names)
            .chain([&*owner.name]);
        let is_related = names.any(|name| new.names().any(|own| own == name));
        let is_own =
            is_in_the_same_place && command.is_some_and(|command| command.name() == new.name());
        let distinct_by = command.map_or(&[][..], |command| &command.0.distinct_by);
        let mut reading = None;
        if is_related {
            reading = Some(reading_of(self.call.arguments(), distinct_by));
        }

        self.context.writer().read(|facts| {
            let account = &facts.account;
            let orphans = readings.unreadable(account);
            let is_repeatable = command.is_some_and(Command::is_repeatable);
            let related = match &reading {
                Some(reading) => {
                    readings.concerning(reading, &self.batches, is_repeatable, account)
                }
                None => BTreeSet::new(),
            };
            let concern = |&index: &CallIndex| {
                let effect = &account.open(index)?.effect;
                let compared = readings.get(index).zip(reading.as_ref());
                let batch = batch_of(&effect.node);
                let likeness = match compared.map(|(earlier, new)| Likeness::of(earlier, new)) {
                    Some(Likeness::Other) if self.is_written_like(effect) => Some(Likeness::Agrees),
                    likeness => likeness,
                };
                Some(Concern {
                    doubt: index,
                    likeness,
                    is_orphan: orphans.contains(&index),
                    is_repeatable: command.map_or(effect.start.repeatable, Command::is_repeatable),
                    is_in_the_same_batch: batch.is_some_and(|batch| self.batches.contains(&batch)),
                    is_own,
                    is_in_a_script: self.is_in_a_script,
                    is_about_all_untaken: false,
                    was_asked: false,
                })
            };
            let mut concerns: Vec<_> = orphans.union(&related).filter_map(concern).collect();
            if self.is_in_a_script && is_related && distinct_by.is_empty() && !is_repeatable {
                let group = account.groups().find(|(other, ..)| *other == number);
                let untaken = group.and_then(|(.., group)| group.newest_untaken());
                concerns.extend(
                    untaken
                        .and_then(|index| concern(&index))
                        .map(|one| Concern {
                            is_about_all_untaken: true,
                            ..one
                        }),
                );
            }
            concerns
        })
    }

    /// Whether the two calls differ only in what an approver has changed.
    fn is_written_like(&self, earlier: &Effect) -> bool {
        let written = self.context.node().map(|node| node.call().raw_arguments());
        written == Some(earlier.node.call().raw_arguments())
    }

    fn read_new_doubts(
        &self,
        number: usize,
        owner: &Owner,
        command: Option<&Command>,
        readings: &mut GroupReadings,
    ) {
        let reader = command.map(|command| (command.0.input_id, command.0.distinct_by.clone()));
        if readings.reader != reader {
            *readings = GroupReadings::default();
            readings.reader = reader;
        }
        let unread: Vec<Arc<Effect>> = self.context.writer().read(|facts| {
            let group = facts.account.groups().find(|(other, ..)| *other == number);
            let opened = group.map_or(&[][..], |(.., group)| &group.opened[readings.count..]);
            readings.count += opened.len();
            let open = opened.iter().filter_map(|&index| facts.account.open(index));
            open.map(|doubt| doubt.effect.clone()).collect()
        });
        for effect in unread {
            let index = effect.node.index;
            let accepted = command.and_then(|command| {
                let accepted = command.reader().read(effect.arguments()).ok()?;
                Some(Invocation::accepted(command, accepted))
            });
            let distinct_by = command.map_or(&[][..], |command| &command.0.distinct_by);
            let reading = match accepted {
                Some(earlier) => reading_of(earlier.arguments(), distinct_by),
                None => {
                    // No agent ever had a private command, so its absence says nothing.
                    if !owner.is_private {
                        readings.note_unreadable(index);
                    }
                    let written = serde_json::from_str(effect.arguments()).unwrap_or(Value::Null);
                    reading_of(&written, distinct_by)
                }
            };
            // A call that ran with other arguments than were written can concern its own batch.
            let batch = batch_of(&effect.node).filter(|_| effect.start.arguments.is_none());
            readings.add(index, reading, batch);
        }
    }
}

/// The outermost handler above a call, with no model between.
fn batch_of(call: &CallNode) -> Option<CallIndex> {
    Some(call.handlers_above().last()?.index)
}

/// The call's own batch, and those of the calls that the handlers above it continue.
fn batches_of(call: &CallState, facts: &Facts) -> Vec<CallIndex> {
    let handlers = call.node.handlers_above();
    let handlers = handlers.filter_map(|handler| facts.calls.open(handler.index));
    let continued = handlers.flat_map(|handler| &handler.continued);
    let earlier = continued.map(|earlier| batch_of(earlier).unwrap_or(earlier.index));
    earlier.chain(batch_of(&call.node)).collect()
}
