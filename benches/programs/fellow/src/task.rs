//! The command, and one run of an agent.

use fellow::{Event, Run, command};

#[fellow::input]
pub struct LookupInput {
    key: String,
    page: u32,
}

/// Looks up a page.
#[command]
pub async fn lookup(args: LookupInput) -> String {
    crate::work::document(&args.key, args.page)
}

pub async fn count_deltas(run: Run) -> usize {
    let mut events = run.stream();
    let mut deltas = 0;
    while let Some(event) = events.next().await {
        deltas += usize::from(matches!(event.unwrap(), Event::Text { .. }));
    }
    deltas
}
