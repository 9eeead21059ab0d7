//! The runs of plans, with the open one's timeline in a side panel.

use gatehouse_services::access::Right;
use gatehouse_services::paging::Paging;
use gatehouse_services::plans::PlanStatus::*;
use gatehouse_services::plans::{PlanRun, PlanRunFilter, PlanVersion};
use leptos::prelude::*;

use super::calls::short_name;
use super::statuses;
use crate::components::*;
use crate::web::{Acted, Done, Next, Result, Visit};

const COLUMNS: &[Column] = &[
    Column("Started", "time"),
    Column("Plan", "lead"),
    Column("Status", "status"),
    Column("Started by", ""),
    Column("Step", "optional"),
    Column("Duration", "number optional"),
    Column("Cost", "number optional"),
];

pub async fn act(visit: Visit) -> Acted {
    if visit.verb() != "run.cancel" {
        return Next::unknown();
    }
    visit.house.cancel_plan_run(&visit.caller, visit.organization()?, visit.open_id()?).await?;
    visit.done(Done::Cancelled)
}

pub async fn show(visit: Visit) -> Result {
    let (house, caller, organization, query) = (&visit.house, &visit.caller, visit.organization()?, &visit.query);
    let environment_id = Some(visit.environment()?.id);
    let (plan, status, before) = (query.given("plan"), query.choice("status")?, query.id("before")?);
    let filter = PlanRunFilter { plan, status, environment_id, before };
    let runs = house.plan_runs(caller, organization, filter, Paging { page: None, page_size: Some(50) }).await?;
    let open = match query.id("open")? {
        Some(id) => Some(house.plan_run(caller, organization, id).await?),
        None => None,
    };
    let plans = visit.in_environment::<PlanVersion>().await?.into_iter().filter(|plan| plan.is_latest);

    let rows = runs.results.iter().map(|run| {
        Row::opening(
            &visit,
            run.id,
            views![
                moment(run.created_at),
                text(title(run)),
                badge(run.status),
                text(short_name(&run.started_by)),
                text_or_dash(run.step.as_ref()),
                text_or_dash(length(run)),
                cost_of(&run.usage),
            ],
        )
    });
    let content = match runs.results.is_empty() {
        false => (table("Runs of plans", COLUMNS, rows), pager(&visit, &runs, ["run", "runs"])).into_any(),
        true if ["plan", "status", "page"].iter().any(|name| query.has(name)) => no_match(&visit, Glyph::Route),
        true => {
            let plans = button_link(Destination::Plans.href(&visit), "Go to the plans");
            empty(Glyph::Route, "No plan has run yet", "A person, a webhook or a schedule starts a run.", Some(plans))
        }
    };
    let states = [Queued, Running, AwaitingApproval, Succeeded, Failed, BlockedByPolicy, Cancelled];
    visit
        .page(Destination::Runs)
        .tool(any_of(&visit, "Status", "status", statuses::named(&states)))
        .tool(any_of(&visit, "Plan", "plan", choices(plans.map(|plan| plan.name))))
        .panel(open.map(|run| panel(&visit, &run)))
        .show(live_in_place("runs", query.has("open"), content))
}

fn title(run: &PlanRun) -> String {
    format!("{} {}", run.plan, run.version.as_deref().unwrap_or_default())
}

fn length(run: &PlanRun) -> Option<String> {
    run.status.is_over().then(|| duration(run.updated_at.millis_since(run.created_at)))
}

fn panel(visit: &Visit, run: &PlanRun) -> AnyView {
    let entries = Destination::Audit.href(visit).with("run", run.id);
    let facts = FactList::default()
        .with("Status", badge(run.status))
        .with(
            "Waits for",
            run.approval_id.map(|id| link(Destination::Approvals.opening(visit, id), "A request for approval")),
        )
        .with("Plan", link(Destination::Plans.opening(visit, run.plan_version_id), title(run)))
        .text("Started by", run.started_by.clone())
        .with("Started", moment(run.created_at))
        .text("Duration", length(run))
        .usage(visit, &run.usage)
        .id("Run", "run's id", run.id)
        .with("Record", visit.may(Right::ReadAudit).then(|| link(entries, "Show its audit entries")));
    let cancel = (!run.status.is_over() && visit.may(Right::ActAsAgent)).then(|| {
        visit.form("run.cancel").confirm("Cancel the run", "Nothing more is sent. What it has done stays done.")
    });
    let outputs = run.outputs.as_ref().filter(|outputs| outputs.as_object().is_some_and(|all| !all.is_empty()));
    let parts = views![
        run.error.as_ref().map(|error| notice(Tone::Bad, error)),
        facts.show(),
        section("Timeline", views![timeline(visit, &run.steps)]),
        outputs.map(|outputs| section("Handovers", views![json_block(outputs.to_string())])),
        cancel,
    ];
    visit.panel(title(run), views![live("run", group("stack roomy wide", parts))])
}
