//! Compares what the journals say with what really happened.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use fellow::{ConversationQuery, ConversationStatus, Store};
use serde_json::Value;

use super::{
    ledger::Fact,
    work::{EFFECTS_EACH, wave_of},
};
use crate::fixtures::{entries, soon};

pub(super) async fn describe_the_stranded(store: &Arc<dyn Store>) -> ! {
    let page = store.find(&ConversationQuery::new().limit(1000)).await;
    let mut stranded = page.unwrap().conversations().to_vec();
    stranded.retain(|found| found.status() != ConversationStatus::Idle);
    let Some(first) = stranded.first() else {
        panic!("a conversation is idle without its answer");
    };
    let journal = store.read(first.id(), 0).await.unwrap().join("\n");
    panic!(
        "{} are stranded, such as {first:?}\n{journal}",
        stranded.len()
    );
}

/// Waits for the last runs to record their ends, and for the last inboxes to be emptied.
pub(super) async fn until_all_are_idle(store: &Arc<dyn Store>) {
    use ConversationStatus::{Halted, Interrupted, Running, Waiting};
    let is_busy = async || {
        for status in [Running, Interrupted, Running, Waiting, Halted] {
            let page = store.find(&ConversationQuery::new().status(status)).await;
            if !page.unwrap().conversations().is_empty() {
                return true;
            }
        }
        false
    };
    let polling = async {
        while is_busy().await {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    soon("all conversations to be idle", polling).await;
}

pub(super) async fn verify(
    store: &Arc<dyn Store>,
    facts: &[Fact],
    size: usize,
    is_drained: impl Fn(usize) -> bool,
) {
    let mut journals = HashMap::new();
    for id in store.list().await.unwrap() {
        assert_eq!(store.inbox(&id).await.unwrap(), []);
        journals.insert(id.clone(), store.read(&id, 0).await.unwrap());
    }
    assert_eq!(journals.len(), size);

    let mut effects = HashSet::new();
    let mut acknowledged = HashSet::new();
    for fact in facts {
        match fact {
            Fact::Effect { id, number } => {
                assert!(effects.insert((id, *number)), "twice: {fact:?}")
            }
            Fact::Acknowledged {
                id,
                position,
                records,
            } => {
                assert!(
                    journals[id][*position..].starts_with(records),
                    "lost: {fact:?}"
                );
                assert!(
                    acknowledged.insert((id, position)),
                    "written twice: {fact:?}"
                );
            }
            _ => {}
        }
    }

    let mut all_unknown = 0;
    for (id, journal) in &journals {
        let shown = journal.join("\n");
        let counts = ["prompt", "reply", "signal", "approval_given"].map(|it| entries(journal, it));
        assert_eq!(counts, [1, 4, 1, 1], "{shown}");
        let results = results_in(journal);
        let says = |text: &str| results.iter().any(|(result, _)| result.contains(text));
        assert!(says(&format!("heard {id:?}")), "{shown}");

        let mut done = 0;
        let mut unclaimed = 0;
        for number in 0..EFFECTS_EACH {
            let has_happened = effects.contains(&(id, number));
            if results.contains(&(format!("did {number}"), false)) {
                assert!(has_happened, "{id} claims effect {number}");
                done += 1;
            } else if has_happened {
                unclaimed += 1;
            }
        }
        let unknown = results.iter().filter(|(_, is_unknown)| *is_unknown).count();
        assert!(unclaimed <= unknown, "an effect is denied: {shown}");
        assert_eq!(
            done + unknown,
            EFFECTS_EACH,
            "an effect is left out: {shown}"
        );
        assert!(unknown == 0 || !is_drained(wave_of(id)), "drained: {shown}");
        all_unknown += unknown;
    }
    let effects = effects.len();
    let appends = acknowledged.len();
    println!("{size} conversations, {effects} effects, {appends} appends, {all_unknown} unknown");
    assert!(all_unknown > 0, "no blow fell during a call");
}

/// The text of each call's result, and whether its outcome is unknown.
fn results_in(journal: &[String]) -> Vec<(String, bool)> {
    let all = journal
        .iter()
        .map(|it| serde_json::from_str::<Value>(it).unwrap());
    let finished = all.filter(|entry| entry["type"] == "call_finished");
    let result = |entry: Value| {
        let text = entry["message"]["content"].as_str().unwrap_or_default();
        (text.to_owned(), entry["failure"] == "unknown")
    };
    finished.map(result).collect()
}
