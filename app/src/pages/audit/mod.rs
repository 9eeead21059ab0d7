//! The audit log of the whole organization: searched, counted over time, exported and verified.

mod chain;
mod filters;
mod histogram;
mod panel;

use axum::body::Body;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::IntoResponse;
pub use chain::act;
use futures_util::TryStreamExt;
use gatehouse_services::Error;
use gatehouse_services::audit::{AuditEvent, AuditFilter, Format};
use gatehouse_services::paging::Paging;
use gatehouse_services::policy::Effect;
use leptos::prelude::*;

use super::calls::short_name;
use crate::components::*;
use crate::web::{Result, Visit};

const PAGE: Paging = Paging { page: None, page_size: Some(50) };

pub async fn show(visit: Visit) -> Result {
    let (house, caller, organization) = (&visit.house, &visit.caller, visit.organization()?);
    let (filter, before) = (filters::read(&visit)?, visit.query.number("before")?);
    // A young chain would be one bar at the edge.
    let began = visit.place.as_ref().map(|place| place.organization.created_at).unwrap_or_default();
    let period = filter.ts_from.zip(filter.ts_to).map(|(from, to)| (from.max(began).min(to), to));
    let search = AuditFilter { before, ..filter.clone() };
    let (entries, histogram) = house.search_audit_with_histogram(caller, organization, search, PAGE, period).await?;
    let state = house.chain_state(caller, organization).await?;
    let open = match visit.query.number("open")? {
        Some(sequence) => Some(house.audit_entry(caller, organization, sequence).await?),
        None => None,
    };

    let with_costs = filter.outcomes.is_some();
    let columns = [
        Column("Time", "time"),
        Column("Action", "lead narrow"),
        Column("Target", ""),
        Column("Subject", "optional narrow"),
        Column("Actor", "optional narrow"),
        if with_costs { Column("Cost", "number") } else { Column("Decision", "status") },
    ];
    let rows = entries.results.iter().map(|entry| row(&visit, entry, with_costs));
    let content = match entries.results.is_empty() {
        true => no_match(&visit, Glyph::Ledger),
        false => views![
            histogram.map(|histogram| histogram::draw(&visit, &histogram)),
            table("Audit entries", &columns, rows),
            pager(&visit, &entries, ["entry", "entries"]),
        ]
        .into_any(),
    };
    // New rows would push the open one away.
    let is_live = open.is_none() && before.is_none() && visit.query.given("to").is_none();
    let panel = match open {
        Some(entry) => Some(panel::entry(&visit, entry)),
        None => visit.query.has("new").then(|| chain::panel(&visit, &state)),
    };
    let exports = [
        ("csv", "CSV of these entries"),
        ("ndjson", "NDJSON of these entries"),
        ("chain", "The whole chain, to verify"),
    ];
    let exports = exports.map(|(format, text)| {
        let href = String::from(visit.changing(&[("format", format), ("open", ""), ("before", "")]))
            .replacen('?', "/export?", 1);
        view! { <MenuLink href text is_chosen=false /> }
    });
    let emblem = view! { <Icon glyph=Glyph::Download /> }.into_any();
    visit
        .page(Destination::Audit)
        .tool(is_live.then(|| view! { <span class="live">"Live"</span> }.into_any()))
        .tool(live("chain", chain::summary(&visit, &state)))
        .tool(view! { <Menu label="Formats" chosen="Export" emblem>{exports}</Menu> }.into_any())
        .panel(panel)
        .show((filters::form(&visit), if is_live { live("entries", content) } else { content }))
}

/// Streams, so that a year of entries takes no more memory than a page of them.
pub async fn export(visit: Visit) -> Result {
    let (house, caller, organization) = (&visit.house, &visit.caller, visit.organization()?);
    let (body, format) = if visit.query.raw("format") == "chain" {
        (
            Body::from_stream(house.export_chain(caller, organization).await?.1.inspect_err(Error::log_cause)),
            Format::Ndjson,
        )
    } else {
        let format = visit.query.choice("format")?.unwrap_or(Format::Csv);
        let text = house.export_events(caller, organization, filters::read(&visit)?, format).await?;
        (Body::from_stream(text.inspect_err(Error::log_cause)), format)
    };
    Ok(([(CONTENT_TYPE, format.media_type()), (CONTENT_DISPOSITION, format.disposition())], body).into_response())
}

fn row(visit: &Visit, entry: &AuditEvent, with_cost: bool) -> Row {
    let last = match with_cost {
        true => cost_of(&usage_in(entry.details.as_deref())),
        false => decision(entry.decision.as_deref()),
    };
    Row::opening(
        visit,
        entry.id,
        views![
            moment(entry.ts),
            text(&entry.action),
            text(&entry.target),
            text(short_name(&entry.subject)),
            text(short_name(&entry.actor)),
            last,
        ],
    )
}

fn decision(stored: Option<&str>) -> Option<AnyView> {
    [Effect::Allow, Effect::Approve, Effect::Deny]
        .into_iter()
        .find(|effect| Some(&*effect.to_string()) == stored)
        .map(badge)
}
