//! One page of calls.

use gatehouse_services::audit::Run;
use gatehouse_services::paging::Page;
use leptos::prelude::*;

use super::{Shown, caller_name};
use crate::components::{Badge, Column, Moment, Pager, Row, Table, Visible, duration};
use crate::web::Frame;

const COLUMNS: &[Column] = &[
    Column("Time", "time"),
    Column("Caller", ""),
    Column("Tool", "lead"),
    Column("Outcome", "status"),
    Column("Rule", "optional"),
    Column("Duration", "number optional"),
];

pub fn table(frame: &Frame, shown: Shown, runs: Page<Run>) -> AnyView {
    let from = |before| Shown { before, run: None, ..shown }.href(frame);
    let (newest, older) = (shown.before.map(|_| from(None)), runs.has_more.then(|| from(runs.cursor)));
    let summary = match runs.count {
        1 => "1 call".into(),
        count if runs.count_is_exact => format!("{count} calls"),
        count => format!("At least {count} calls"),
    };
    let rows = runs.results.into_iter().map(|run| row(frame, shown, run)).collect_view();
    view! {
        <Table label="Recent calls" columns=COLUMNS>{rows}</Table>
        <Pager summary newest older />
    }
    .into_any()
}

fn row(frame: &Frame, shown: Shown, run: Run) -> AnyView {
    let repeats = run.count.filter(|count| *count > 1).map(|count| format!(" ×{count}"));
    let cells = vec![
        view! { <Moment time=run.started_at /> }.into_any(),
        view! { <Visible text=caller_name(&run) /> }.into_any(),
        view! { <Visible text=run.target /> }.into_any(),
        view! { <Badge status=run.outcome />{repeats} }.into_any(),
        view! { <Visible text=run.rule.unwrap_or_else(|| "—".into()) /> }.into_any(),
        run.duration_ms.map_or_else(|| "—".into(), duration).into_any(),
    ];
    let (href, is_open) = (Shown { run: Some(run.id), ..shown }.href(frame), shown.run == Some(run.id));
    view! { <Row columns=COLUMNS id=run.id.to_string() href is_open cells /> }.into_any()
}
