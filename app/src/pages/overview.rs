//! How the environment is doing, and what needs a person.

use axum::response::{IntoResponse, Redirect};
use gatehouse_services::access::{Agent, Right};
use gatehouse_services::audit::RunFilter;
use gatehouse_services::catalog::{Connection, ConnectionStatus};
use gatehouse_services::costs::{CostFilter, CostSummary, Dimension};
use gatehouse_services::paging::Paging;
use leptos::prelude::*;

use super::{calls, costs, organizations, statuses};
use crate::components::*;
use crate::web::{Href, Result, Visit};

const DAYS: u32 = 30;
const RECENT: Paging = Paging { page: None, page_size: Some(8) };

pub async fn show(visit: Visit) -> Result {
    let Ok(environment) = visit.environment() else {
        let content = match visit.place {
            Some(_) => empty(Glyph::Layers, "No environment yet", "An admin adds one under Settings.", None),
            None => organizations::none_yet(),
        };
        return visit.page(Destination::Overview).show(content);
    };
    let (house, caller, organization) = (&visit.house, &visit.caller, visit.organization()?);
    let here = RunFilter { environment_id: Some(environment.id), ..RunFilter::default() };
    let recent = house.runs(caller, organization, here, RECENT).await?.results;
    let (connections, agents) = (visit.in_environment::<Connection>().await?, visit.in_environment::<Agent>().await?);
    if recent.is_empty() && (connections.is_empty() || agents.is_empty()) && visit.may(Right::ChangeConfiguration) {
        return Ok(Redirect::from(Destination::Start.href(&visit)).into_response());
    }
    let period = CostFilter { days: Some(DAYS), environment: Some(environment.id.to_string()) };
    let summary = house.cost_summary(caller, organization, period.clone()).await?;
    let days = house.cost_breakdown(caller, organization, period, Dimension::Day).await?;

    let chart = (summary.totals.total_runs > 0).then(|| {
        group(
            "box plot",
            views![section("Calls by day", views![costs::calls_by_day(&days), costs::sample_note(&summary.totals)])],
        )
    });
    let recent = match recent.is_empty() {
        true => aside("No calls yet. Each appears here, with the rule that decided it."),
        false => calls::list(recent, |id, cells| Row::to(Destination::Calls.opening(&visit, id), cells)),
    };
    let headlines = views![tiles(&visit, &summary, &connections), attention(&visit, &connections, &agents)];
    let recent = group("box", views![section("Recent calls", views![live("recent", recent)])]);
    visit
        .page(Destination::Overview)
        .show(group("sheet", views![live("headlines", group("stack", headlines)), chart, recent]))
}

fn tiles(visit: &Visit, summary: &CostSummary, connections: &[Connection]) -> AnyView {
    let (totals, to) = (&summary.totals, |page: Destination| Some(page.href(visit).into()));
    let healthy = connections.iter().filter(|connection| connection.status == ConnectionStatus::Ok).count();
    let tools = connections.iter().map(|connection| connection.tool_count).sum::<usize>();
    let spent = format!("{} this month, in all environments", dollars(summary.spent_this_month));
    group(
        "tiles",
        vec![
            tile("Calls in 30 days", thousands(totals.total_runs), costs::success_rate(totals), to(Destination::Calls)),
            tile("Waiting for approval", thousands(visit.waiting), "In all environments", to(Destination::Approvals)),
            tile(
                "Healthy servers",
                format!("{healthy} of {}", connections.len()),
                counted(tools, ["tool", "tools"]),
                to(Destination::Connections),
            ),
            tile("Cost in 30 days", costs::total(totals), spent, to(Destination::Costs)),
        ],
    )
}

fn attention(visit: &Visit, connections: &[Connection], agents: &[Agent]) -> Option<AnyView> {
    let mut matters: Vec<(Status, String, Href)> = Vec::new();
    for connection in connections {
        let (status, name) = (Status::from(connection), &connection.name);
        if matches!(status.tone, Tone::Bad | Tone::Warning) {
            let words = format!(
                "The {name} server {}",
                super::connections::problem(connection).unwrap_or("takes no calls".into())
            );
            matters.push((status, words, Destination::Connections.opening(visit, connection.id)));
        }
        if connection.held_tool_count > 0 {
            let words = format!("{} of {name} changed or new", counted(connection.held_tool_count, ["tool", "tools"]));
            let held = Destination::Tools.href(visit).with("connection", connection.id).with("state", "held");
            matters.push((statuses::HELD, words, held));
        }
    }
    for agent in agents.iter().filter(|agent| agent.halted.is_some()) {
        let words = format!("The agent {} makes no calls", agent.name);
        matters.push((statuses::HALTED, words, Destination::Agents.opening(visit, agent.id)));
    }
    let rows: Vec<_> =
        matters.into_iter().map(|(status, words, href)| Row::to(href, views![badge(status), text(words)])).collect();
    let columns = [Column("State", "status"), Column("What", "lead wide")];
    (!rows.is_empty())
        .then(|| group("box", views![section("Needs attention", views![table("Needs attention", &columns, rows)])]))
}
