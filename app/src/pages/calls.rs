//! Recent calls, with the open one in a side panel.

use gatehouse_services::access::Right;
use gatehouse_services::audit::{Run, RunDetail, RunFilter, RunOutcome, RunStep};
use gatehouse_services::ids::RunId;
use gatehouse_services::json::Object;
use gatehouse_services::paging::Paging;
use gatehouse_services::safeguards::Finding;
use leptos::prelude::*;
use serde_json::value::RawValue;

use super::{statuses, trial};
use crate::components::*;
use crate::web::{Result, Visit};

const PAGE: Paging = Paging { page: None, page_size: Some(50) };
const COLUMNS: &[Column] = &[
    Column("Time", "time"),
    Column("Caller", ""),
    Column("Tool", "lead"),
    Column("Outcome", "status"),
    Column("Rule", "optional"),
    Column("Duration", "number optional"),
    Column("Cost", "number optional"),
];

/// In the filter's order.
const OUTCOMES: &[RunOutcome] = &[
    RunOutcome::Succeeded,
    RunOutcome::Denied,
    RunOutcome::Failed,
    RunOutcome::Running,
    RunOutcome::AwaitingApproval,
    RunOutcome::Approved,
    RunOutcome::Rejected,
    RunOutcome::Expired,
    RunOutcome::Cancelled,
    RunOutcome::Unknown,
];

pub async fn show(visit: Visit) -> Result {
    let (house, caller, organization, query) = (&visit.house, &visit.caller, visit.organization()?, &visit.query);
    let filter = RunFilter {
        outcome: query.choice("outcome")?,
        agent_id: query.id("agent")?,
        tool: query.given("tool"),
        before: query.number("before")?,
        environment_id: Some(visit.environment()?.id),
        ..RunFilter::default()
    };
    let open = match query.id("open")? {
        Some(id) => Some(house.run_detail(caller, organization, id).await?),
        None => None,
    };
    let (runs, agents) = (house.runs(caller, organization, filter, PAGE).await?, trial::agent_names(&visit).await?);

    let pager = pager(&visit, &runs, ["call", "calls"]);
    let content = match runs.results.is_empty() {
        false => (list(runs.results, |id, cells| Row::opening(&visit, id, cells)), pager).into_any(),
        true if ["outcome", "agent", "tool", "before"].iter().any(|name| query.has(name)) => {
            no_match(&visit, Glyph::Activity)
        }
        true => {
            let guide = visit
                .may(Right::ChangeConfiguration)
                .then(|| button_link(Destination::Start.href(&visit), "Get started"));
            empty(Glyph::Activity, "No calls yet", "Each call appears here, with the rule that decided it.", guide)
        }
    };
    // New rows would push the open one away.
    let content = if open.is_some() || query.has("before") { content } else { live("calls", content) };
    visit
        .page(Destination::Calls)
        .tool(query.given("tool").map(|tool| any_of(&visit, "Tool", "tool", choices([tool]))))
        .tool(any_of(&visit, "Outcome", "outcome", statuses::named(OUTCOMES)))
        .tool(any_of(&visit, "Agent", "agent", agents))
        .panel(open.map(|detail| panel(&visit, detail)))
        .show(content)
}

pub fn list(runs: Vec<Run>, row: impl Fn(RunId, Vec<AnyView>) -> Row) -> AnyView {
    let rows = runs.into_iter().map(|run| {
        let repeats = run.count.filter(|count| *count > 1).map(|count| format!(" ×{count}"));
        let approver = run.decided_by.as_deref().map(|person| format!(" · {}", short_name(person)));
        row(
            run.id,
            views![
                moment(run.started_at),
                text(caller_name(&run)),
                text(run.target),
                (badge(run.outcome), repeats),
                text_or_dash(run.rule.map(|rule| rule + &approver.unwrap_or_default())),
                text_or_dash(run.duration_ms.map(duration)),
                cost_of(&run.usage).unwrap_or_else(|| NOTHING.into_any()),
            ],
        )
    });
    table("Recent calls", COLUMNS, rows)
}

fn caller_name(run: &Run) -> String {
    run.agent_name.as_deref().unwrap_or(short_name(&run.subject)).into()
}

/// How the audit log names someone, without the kind and the place. A panel has the whole.
pub fn short_name(subject: &str) -> &str {
    match subject.split_once(':') {
        Some(("agent" | "step" | "plan", name)) => name.rsplit_once('@').map_or(name, |(name, _)| name),
        Some(("user", email)) => email,
        _ => subject,
    }
}

fn panel(visit: &Visit, detail: RunDetail) -> AnyView {
    let RunDetail { run, input_json, output_json, error_text, steps, .. } = detail;
    let absence = match visit.may(Right::ReadAudit) {
        true => "The audit log no longer holds them.".into(),
        false => format!("Arguments and results need the {} role.", Right::ReadAudit.least_role()),
    };
    let arguments = input_json.map_or_else(|| views![aside(absence)], |json| excerpt(&json, "arguments", &steps));
    visit.panel(
        &run.target,
        views![
            error_text.map(|message| notice(Status::from(run.outcome).tone, message)),
            steps.iter().filter_map(flagged).collect_view(),
            facts(visit, &run),
            section("Arguments", arguments),
            output_json.map(|json| section("Result", excerpt(&json, "result", &steps))),
            section("Timeline", views![timeline(visit, &steps)]),
        ],
    )
}

fn flagged(step: &RunStep) -> Option<AnyView> {
    let payload = Object::parse(step.details.as_ref()?.get())?;
    let (findings, place) =
        (payload.read::<Vec<Finding>>("findings")?, payload.get("arguments").map_or("result", |_| "arguments"));
    Some(notice(Tone::Warning, format!("Screening found {} in the {place}.", Finding::list(&findings))))
}

fn facts(visit: &Visit, run: &Run) -> AnyView {
    let (name, is_step) = (caller_name(run), run.subject.starts_with("step:"));
    let caller =
        run.agent_id.map_or_else(|| text(&run.subject), |id| link(Destination::Agents.opening(visit, id), name));
    let approval = run.approval_id.map(|id| {
        let words = run.decided_by.as_ref().map_or("Open the request".into(), |person| format!("Decided by {person}"));
        link(Destination::Approvals.opening(visit, id), words)
    });
    let entries = Destination::Audit.href(visit).with("run", run.parent_run_id.unwrap_or(run.id));
    FactList::default()
        .with("Outcome", badge(run.outcome))
        .text("Refusals", run.count.filter(|count| *count > 1).map(thousands))
        .with("Caller", caller)
        .text("Actor", run.actor.clone())
        .with("Rule", run.rule.clone().map_or_else(|| text("None"), |rule| trial::rule_link(visit, rule)))
        .with("Approval", approval)
        .with(
            "Plan",
            run.parent_run_id.filter(|_| is_step).map(|id| link(Destination::Runs.opening(visit, id), "Open its run")),
        )
        .text("Environment", run.environment_name.clone())
        .with("Started", moment(run.started_at))
        .text("Duration", run.duration_ms.map(duration))
        .usage(visit, &run.usage)
        .id("Run", "run's id", run.id)
        .with("Record", visit.may(Right::ReadAudit).then(|| link(entries, "Show its audit entries")))
        .show()
}

/// Says so if the audit log kept less than the whole.
fn excerpt(json: &RawValue, key: &str, steps: &[RunStep]) -> Vec<AnyView> {
    let mut payloads = steps.iter().filter_map(|step| Object::parse(step.details.as_ref()?.get()));
    let payload = payloads.find(|payload| payload.get(key).is_some()).unwrap_or_default();
    let length = payload.read::<Object>("whole").and_then(|whole| whole.read::<u64>("length"));
    let cut = length.map(|length| format!("Shortened for the audit log, from {length} bytes."));
    let redacted = payload.get("redacted").map(|_| "Secrets were removed.".to_owned());
    let notes = cut.into_iter().chain(redacted).map(|note| view! { <p class="footnote">{note}</p> });
    views![json_block(json.get()), notes.collect_view()]
}
