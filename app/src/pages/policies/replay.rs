//! What a draft would have decided differently.

use std::time::Duration;

use futures_util::TryStreamExt;
use gatehouse_services::Result;
use gatehouse_services::configuration::{ChangedDecision, ReplayLine, ReplayOptions, ReplaySummary};
use gatehouse_services::files::Document;
use gatehouse_services::time::Time;
use leptos::prelude::*;

use crate::components::*;
use crate::pages::calls::short_name;
use crate::web::Visit;

/// A page cannot show progress, so it takes less than the command does.
const DAYS: u64 = 30;
const LISTED: usize = 50;
const COLUMNS: &[Column] =
    &[Column("Caller", ""), Column("Tool", "lead"), Column("Was", "status"), Column("Would be", "status")];

pub async fn run(visit: &Visit, draft: Document) -> Result<AnyView> {
    let options = ReplayOptions { prune: false, since: Some(Time::now().before(Duration::from_secs(DAYS * 86_400))) };
    let mut batches = std::pin::pin!(visit.house.replay(&visit.caller, draft, options).await?);
    let (mut changes, mut summary) = (std::collections::VecDeque::new(), ReplaySummary::default());
    while let Some(batch) = batches.try_next().await? {
        for line in batch {
            match line {
                ReplayLine::Change(change) => changes.push_front(change),
                ReplayLine::Summary(whole) => summary = whole,
                ReplayLine::Progress { .. } => {}
            }
        }
        changes.truncate(LISTED);
    }
    let ReplaySummary { calls, changed, uncertain_calls, uncertain_changed } = summary;
    let mut words = format!(
        "Of {} in the last {DAYS} days, {} would be decided differently.",
        counted(calls, ["call", "calls"]),
        thousands(changed)
    );
    if uncertain_calls > 0 {
        words += &format!(
            " So might {} of {} more, whose arguments were cut or redacted.",
            thousands(uncertain_changed),
            thousands(uncertain_calls)
        );
    }
    let (tone, is_cut) =
        (if changes.is_empty() { Tone::Good } else { Tone::Warning }, changed + uncertain_changed > LISTED as u64);
    let rows = (!changes.is_empty())
        .then(|| table("Decisions that would change", COLUMNS, changes.into_iter().map(|change| row(visit, change))));
    Ok((notice(tone, words), rows, is_cut.then(|| aside(format!("These are the newest {LISTED}.")))).into_any())
}

fn row(visit: &Visit, change: ChangedDecision) -> Row {
    let cells = views![
        text(short_name(&change.subject)),
        text(change.tool),
        badge(change.was),
        (badge(change.would_be), change.uncertain.then_some("?"))
    ];
    Row::to(Destination::Calls.href(visit).maybe("open", change.run_id), cells)
}
