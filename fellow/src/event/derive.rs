//! The events that follow from an entry. Nothing else makes an event that is not live.

use super::{
    kinds::{Event, EventTime},
    outcome::Outcome,
};
use crate::{
    conversation::Conversation,
    journal::{CallNode, Detail, Entry, Record, Subject},
    output::CommandOutput,
};

pub(crate) fn events_of(
    (record, subject): &(Record, Subject),
    conversation: &Conversation,
) -> impl Iterator<Item = Event> + use<> {
    let call = subject.call.as_deref();
    let time = EventTime(record.time);
    let events = match call {
        Some(call) if call.is_aside => [None, None],
        Some(call) if record.agent.is_none() => {
            let made = if subject.is_first {
                Some(call_event(call, time))
            } else {
                None
            };
            let event = about_call(&record.entry, subject, call, time);
            [made, event.map(|event| nest(event, call.parent.as_deref()))]
        }
        agent => {
            let event = about_thread(&record.entry, subject, conversation, time);
            [None, event.map(|event| nest(event, agent))]
        }
    };
    events.into_iter().flatten()
}

pub(super) fn call_event(node: &CallNode, time: EventTime) -> Event {
    let event = Event::Call {
        id: node.id.clone(),
        name: node.name().to_owned(),
        arguments: serde_json::from_str(node.call().arguments()).unwrap_or_default(),
        time,
    };
    nest(event, node.parent.as_deref())
}

/// The event as it is seen from the root, if it happened within this call.
pub(crate) fn nest(mut event: Event, mut within: Option<&CallNode>) -> Event {
    while let Some(call) = within {
        event = Event::Nested {
            id: call.id.clone(),
            event: Box::new(event),
        };
        within = call.parent.as_deref();
    }
    event
}

fn about_call(entry: &Entry, subject: &Subject, node: &CallNode, time: EventTime) -> Option<Event> {
    match (entry, subject.detail.as_deref()) {
        (_, Some(Detail::Pending(call))) => Some(Event::Pending {
            call: call.clone(),
            time,
        }),
        (_, Some(Detail::Decided(decision))) => Some(Event::Decided {
            decision: decision.clone(),
            time,
        }),
        (
            Entry::CallFinished {
                message,
                failure,
                cause,
                ..
            },
            _,
        ) => {
            let mut output = CommandOutput::from_message(message, *failure);
            output.cause = cause.clone();
            Some(Event::Result {
                id: node.id.clone(),
                name: node.name().to_owned(),
                output,
                time,
            })
        }
        _ => None,
    }
}

fn about_thread(
    entry: &Entry,
    subject: &Subject,
    conversation: &Conversation,
    time: EventTime,
) -> Option<Event> {
    Some(match entry {
        // A sub-agent's task is in the arguments of its call.
        Entry::Prompt { .. } if subject.is_first => return None,
        Entry::Prompt { message, .. } => Event::Prompt {
            message: message.clone(),
            steering: false,
            time,
        },
        Entry::Steering { message, .. } => Event::Prompt {
            message: message.clone(),
            steering: true,
            time,
        },
        Entry::Rewound(rewind) => Event::Rewound {
            kept: rewind.kept,
            time,
        },
        Entry::Reply(reply) => Event::Replied {
            text: reply.message().text().into_owned(),
            usage: reply.usage(),
            time,
        },
        Entry::Notice { text, .. } => Event::Notice {
            text: text.clone(),
            time,
        },
        Entry::Summary { text, .. } => Event::Compacted {
            summary: text.clone(),
            time,
        },
        Entry::Shortened { max_bytes, .. } => Event::Shortened {
            max_bytes: *max_bytes,
            time,
        },
        Entry::LeftOut { input, .. } => Event::LeftOut {
            input: *input,
            time,
        },
        Entry::RunFailed { kind, .. } => Event::Failed { kind: *kind, time },
        Entry::RunEnded(ending) => {
            let Detail::Ended {
                last_reply,
                pending,
            } = subject.detail.as_deref()?
            else {
                return None;
            };
            let outcome = Outcome::new(
                (**ending).clone(),
                last_reply.as_ref(),
                pending.clone(),
                conversation.clone(),
            );
            Event::End {
                outcome: Box::new(outcome),
                time,
            }
        }
        _ => return None,
    })
}
