//! The filters, as the address holds them and as a form.

use std::time::Duration;

use gatehouse_services::audit::{AuditFilter, action};
use gatehouse_services::policy::Effect;
use gatehouse_services::time::Time;
use gatehouse_services::{Error, Result};
use jiff::Timestamp;
use jiff::tz::Offset;
use leptos::prelude::*;

use crate::components::*;
use crate::pages::statuses;
use crate::web::Visit;

/// Value, words and minutes.
const PERIODS: [(&str, &str, u64); 7] = [
    ("15m", "Last 15 minutes", 15),
    ("1h", "Last hour", 60),
    ("", "Last 24 hours", 1440),
    ("7d", "Last 7 days", 7 * 1440),
    ("30d", "Last 30 days", 30 * 1440),
    ("90d", "Last 90 days", 90 * 1440),
    ("1y", "Last year", 366 * 1440),
];
const FIELDS: [&str; 8] = ["search", "actor", "action", "decision", "only", "period", "from", "to"];
/// What links from other pages set. Each shows as a chip that removes it.
const LINKED: [(&str, &str); 5] =
    [("run", "Run"), ("caller", "Caller"), ("subject", "Subject"), ("tool", "Tool"), ("outcomes", "Outcomes of calls")];

/// A run's entries are wanted however old they are.
pub fn read(visit: &Visit) -> Result<AuditFilter> {
    let query = &visit.query;
    let period = PERIODS.iter().find(|(value, ..)| *value == query.raw("period"));
    let (.., minutes) = period.ok_or_else(|| Error::invalid("period", "this is none of the choices"))?;
    let (run_id, to) = (query.id("run")?, time(visit, "to")?.unwrap_or_else(Time::now));
    let from = time(visit, "from")?.or(run_id.is_none().then(|| to.before(Duration::from_secs(minutes * 60))));
    Ok(AuditFilter {
        search: query.given("search"),
        subject: query.given("subject"),
        actor: query.given("actor"),
        action: query.given("action"),
        decision: query.given("decision"),
        tool: query.given("tool"),
        caller_id: query.id("caller")?,
        environment_id: query.id("only")?,
        outcomes: query.has("outcomes").then_some(true),
        run_id,
        ts_from: from,
        ts_to: Some(to),
        ..AuditFilter::default()
    })
}

fn time(visit: &Visit, name: &str) -> Result<Option<Time>> {
    let civil = visit.query.parsed(name, "a time such as 2027-01-04T09:30")?;
    civil
        .map(|civil| Offset::UTC.to_timestamp(civil).map(Into::into).map_err(|cause| Error::invalid(name, cause)))
        .transpose()
}

/// As `from` and `to` take it.
pub fn written(time: Time) -> String {
    Timestamp::from(time).strftime("%Y-%m-%dT%H:%M:%S%.3f").to_string()
}

pub fn form(visit: &Visit) -> AnyView {
    let input = |name: &'static str, kind: &'static str, label: &'static str| {
        let (value, list) = (visit.query.text(name), (name == "action").then_some("actions"));
        view! { <input type=kind name=name value=value aria-label=label placeholder=label list=list /> }.into_any()
    };
    let select = |name: &'static str, label: &'static str, choices: Vec<Choice>| {
        view! { <select name=name aria-label=label>{options(choices, visit.query.raw(name))}</select> }.into_any()
    };
    let any = |words: &str, choices: Vec<Choice>| [vec![(String::new(), words.into())], choices].concat();
    let environments =
        visit.place.iter().flat_map(|place| &place.environments).map(|it| (it.id.to_string(), it.name.clone()));
    let bound = |name: &'static str, label: &'static str| {
        view! { <label>{label}<input type="datetime-local" step="any" name=name value=visit.query.text(name) /></label> }.into_any()
    };
    let is_bounded = ["from", "to"].iter().any(|name| visit.query.given(name).is_some());
    let common = action::OPENINGS.iter().chain(&action::OUTCOMES).chain(&[
        action::APPROVAL_APPROVE,
        action::APPROVAL_REJECT,
        action::MODEL_CALL,
    ]);
    let common = common.map(|action| view! { <option value=*action></option> }).collect_view();
    let linked = LINKED.iter().filter(|(name, _)| visit.query.has(name)).map(|&(name, label)| {
        let (href, words) = (
            String::from(visit.filtered(name, "")),
            format!("{label} {}", visit.query.raw(name).trim_start_matches("true")),
        );
        view! { <a class="chip" href=href title="Remove this filter">{text(words)}<Icon glyph=Glyph::Close /></a> }
    });
    query_form(
        visit,
        "toolbar",
        &FIELDS,
        views![
            input("search", "search", "Search"),
            input("actor", "text", "Actor"),
            input("action", "text", "Action"),
            view! { <datalist id="actions">{common}</datalist> },
            select(
                "decision",
                "Decision",
                any("Any decision", statuses::named(&[Effect::Allow, Effect::Approve, Effect::Deny]))
            ),
            select("only", "In", any("All environments", environments.collect())),
            select("period", "Period", PERIODS.map(|(value, words, _)| (value.into(), words.into())).into()),
            view! { <button>"Filter"</button> },
            folded("Exact times", is_bounded, vec![bound("from", "From (UTC)"), bound("to", "To (UTC)")]),
            linked.collect_view(),
        ],
    )
}
