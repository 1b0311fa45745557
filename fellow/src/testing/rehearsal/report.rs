//! What a rehearsal has found in all, as data, as text and as a page.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use super::turn::{EffectChange, Findings, RehearsedTurn};
use crate::{
    client::Usage,
    event::timeline::{
        Kind, Timeline,
        page::{Escaped, document, write_timeline},
        words::{counted, dollars, number},
    },
    journal::WaitingFor,
    text::{excerpt, on_one_line},
};

const MAX_LISTED: usize = 20;
const MAX_QUOTED: usize = 100;

/// What a [`Rehearsal`](super::Rehearsal) has found.
///
/// `Display` gives it as text, which lists the first 20 turns that differ, or all with `{:#}`.
#[derive(Debug, Clone)]
pub struct RehearsalReport {
    pub(super) turns: Vec<RehearsedTurn>,
    pub(super) repetitions: usize,
}

/// A row of the table that compares the recording with the rehearsal.
type Total = [String; 3];

impl RehearsalReport {
    /// Every turn, in the order of the conversations, and once for each repetition.
    pub fn turns(&self) -> &[RehearsedTurn] {
        &self.turns
    }

    /// The effects that were added, dropped or changed. A turn whose run failed is among them, so that
    /// a provider's outage passes no test.
    pub fn changed_effects(&self) -> Vec<&EffectChange> {
        self.turns
            .iter()
            .flat_map(RehearsedTurn::changed_effects)
            .collect()
    }

    /// The name of each [check](super::Rehearsal::check) that a turn failed, with the reason.
    pub fn failed_checks(&self) -> Vec<(&str, &str)> {
        self.turns
            .iter()
            .flat_map(RehearsedTurn::failed_checks)
            .collect()
    }

    /// One page that has no script and loads nothing. It shows the recording beside the rehearsal, for
    /// each turn that differs or fails a check.
    pub fn to_html(&self) -> String {
        document("Rehearsal", |to| self.write_page(to))
    }

    fn findings(&self) -> impl Iterator<Item = &Findings> + Clone {
        self.turns.iter().map(|turn| &*turn.0)
    }

    fn troubled(&self) -> impl Iterator<Item = &Findings> {
        self.findings()
            .filter(|turn| !turn.changes.is_empty() || !turn.failed_checks.is_empty())
    }

    fn conversations(&self) -> usize {
        self.findings()
            .map(|turn| turn.conversation)
            .collect::<BTreeSet<_>>()
            .len()
    }

    fn scope(&self) -> String {
        let turns = counted(self.turns.len() / self.repetitions, "turn");
        let mut scope = format!(
            "{} with {turns}",
            counted(self.conversations(), "conversation")
        );
        if self.repetitions > 1 {
            scope += &format!(", each rehearsed {} times", self.repetitions);
        }
        scope
    }

    /// One for each kind of change, the most frequent first.
    fn headlines(&self) -> Vec<String> {
        // The words for one conversation and for several, with the rehearsals that they are true of.
        let mut groups: BTreeMap<[String; 2], BTreeSet<(usize, usize)>> = BTreeMap::new();
        for turn in self.findings() {
            let changes = turn
                .changes
                .iter()
                .map(|change| [true, false].map(|is_one| change.headline(is_one)));
            let checks = turn.failed_checks.iter().map(|(name, _)| {
                ["fails", "fail"].map(|fail| format!("{fail} the check `{name}`"))
            });
            for words in changes.chain(checks) {
                groups
                    .entry(words)
                    .or_default()
                    .insert((turn.conversation, turn.repetition));
            }
        }
        let all = self.conversations();
        let mut headlines = Vec::new();
        for ([for_one, for_several], rehearsals) in groups {
            let count = rehearsals
                .iter()
                .map(|(chat, _)| chat)
                .collect::<BTreeSet<_>>()
                .len();
            let words = if count == 1 { for_one } else { for_several };
            let mut headline = format!("{count} of {} {words}", counted(all, "conversation"));
            if self.repetitions > 1 {
                headline += &format!(
                    " (in {} of {} tries)",
                    rehearsals.len(),
                    count * self.repetitions
                );
            }
            headlines.push((Reverse(count), headline + "."));
        }
        headlines.sort();
        headlines
            .into_iter()
            .map(|(_, headline)| headline)
            .collect()
    }

    fn totals(&self) -> Vec<Total> {
        let whole = self.findings().filter(|turn| turn.is_whole);
        if whole.clone().next().is_none() {
            return Vec::new();
        }
        let recorded = totals_of(whole.clone().map(|turn| &turn.recorded));
        let rehearsed = totals_of(whole.map(|turn| &turn.rehearsed));
        let rows = recorded.into_iter().zip(rehearsed);
        let rows = rows.map(|((name, before), (_, after))| [name.to_owned(), before, after]);
        let heading = ["", "recorded", "rehearsed"].map(str::to_owned);
        [heading].into_iter().chain(rows).collect()
    }

    /// What the comparison cannot tell.
    fn caveats(&self) -> Vec<String> {
        let mut caveats = Vec::new();
        let early = self.findings().filter(|turn| !turn.is_whole).count();
        if early > 0 {
            caveats.push(format!(
                "Steps, tokens and cost are not compared for {} that ended early.",
                counted(early, "turn")
            ));
        }
        let reads = self.findings().map(|turn| turn.unrecorded_reads).sum();
        if reads > 0 {
            caveats.push(format!(
                "{} had no recorded result and got an error. `live_reads` lets such commands run.",
                counted(reads, "read")
            ));
        }
        caveats
    }

    fn title_of(&self, turn: &Findings) -> String {
        let chat = turn
            .id
            .clone()
            .unwrap_or_else(|| format!("Conversation {}", turn.conversation + 1));
        let mut title = format!("{chat}, turn {}", turn.number + 1);
        if self.repetitions > 1 {
            title += &format!(", try {}", turn.repetition + 1);
        }
        on_one_line(&format!(
            "{title}: {}",
            excerpt(&turn.prompt.text(), MAX_QUOTED)
        ))
    }

    fn write_page(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(to, "<p class=facts>{}</p>", self.scope())?;
        for headline in self.headlines() {
            writeln!(to, "<p class=alarm>{}</p>", Escaped(&headline))?;
        }
        if self.changed_effects().is_empty() {
            writeln!(to, "<p>No effect has changed.</p>")?;
        }
        writeln!(to, "<table>")?;
        for [name, before, after] in self.totals() {
            writeln!(to, "<tr><th>{name}<td>{before}<td>{after}")?;
        }
        writeln!(
            to,
            "</table><p class=facts>{}</p>",
            self.caveats().join(" ")
        )?;
        for turn in self.troubled() {
            writeln!(
                to,
                "<details class=turn><summary><b>{}</b>",
                Escaped(&self.title_of(turn))
            )?;
            for line in lines_about(turn) {
                writeln!(to, "<div class=failed>{}</div>", Escaped(&line))?;
            }
            writeln!(to, "</summary><div class=sides>")?;
            for (side, timeline) in [("Recorded", &turn.recorded), ("Rehearsed", &turn.rehearsed)] {
                writeln!(to, "<div><h2>{side}</h2>")?;
                write_timeline(timeline, to)?;
                writeln!(to, "</div>")?;
            }
            writeln!(to, "</div></details>")?;
        }
        Ok(())
    }
}

impl fmt::Display for RehearsalReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Rehearsal of {}", self.scope())?;
        for headline in self.headlines() {
            writeln!(f, "{}", on_one_line(&headline))?;
        }
        if self.changed_effects().is_empty() {
            writeln!(f, "No effect has changed.")?;
        }
        writeln!(f)?;
        for [name, before, after] in self.totals() {
            writeln!(f, "{name:14}{before:>14}{after:>14}")?;
        }
        for caveat in self.caveats() {
            writeln!(f, "{caveat}")?;
        }
        let limit = if f.alternate() {
            usize::MAX
        } else {
            MAX_LISTED
        };
        for turn in self.troubled().take(limit) {
            writeln!(f, "\n{}", self.title_of(turn))?;
            for line in lines_about(turn) {
                writeln!(f, "  {line}")?;
            }
        }
        match self.troubled().count().saturating_sub(limit) {
            0 => Ok(()),
            more => writeln!(f, "\n{} more", number(more as u64)),
        }
    }
}

fn lines_about(turn: &Findings) -> Vec<String> {
    let mut lines: Vec<_> = turn.changes.iter().map(EffectChange::to_string).collect();
    for (name, reason) in &turn.failed_checks {
        lines.push(on_one_line(&format!("check `{name}`: {reason}")));
    }
    if turn.unreached_effects > 0 {
        let effects = counted(turn.unreached_effects, "recorded effect");
        lines.push(format!("The turn ended there, short of {effects}."));
    }
    lines
}

fn totals_of<'a>(timelines: impl Iterator<Item = &'a Timeline>) -> [(&'static str, String); 6] {
    let mut steps = 0;
    let mut questions = 0;
    let mut usage = Usage::default();
    let mut cost = Some(0.0);
    for timeline in timelines {
        let is_a_question = |kind: &&Kind| matches!(kind, Kind::Wait { call } if call.waiting_for() == WaitingFor::Approval);
        steps += timeline.steps() as u64;
        questions += timeline
            .all_items()
            .map(|item| item.kind())
            .filter(is_a_question)
            .count() as u64;
        usage += timeline.usage();
        cost = cost.zip(timeline.cost()).map(|(sum, more)| sum + more);
    }
    [
        ("steps", number(steps)),
        ("questions", number(questions)),
        ("input tokens", number(usage.input_tokens())),
        ("cached", number(usage.cached_tokens())),
        ("output tokens", number(usage.output_tokens())),
        ("cost", cost.map_or("no price".to_owned(), dollars)),
    ]
}
