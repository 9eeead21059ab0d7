//! The policies that hold in this environment, with an editor, and the gate's reasons for any call.

mod editor;
mod replay;

use axum::response::{IntoResponse, Redirect};
use gatehouse_services::access::Right;
use gatehouse_services::files::{Document, PolicySpec};
use gatehouse_services::plans::PlanVersion;
use gatehouse_services::policies::Policy;
use gatehouse_services::policy::Effect;
use leptos::prelude::*;

use super::{statuses, tools, trial};
use crate::components::*;
use crate::web::{Acted, Next, Result, Visit};

const COLUMNS: &[Column] = &[
    Column("Name", "lead"),
    Column("State", "status"),
    Column("Covers", ""),
    Column("Holds in", "optional narrow"),
    Column("Rules", "narrow"),
];

pub async fn act(visit: Visit) -> Acted {
    match visit.verb() {
        "policy.edit" => editor::act(&visit).await,
        "policy.explain" => trial::explain(&visit, &visit.sent.text("tool")).await,
        "policy.delete" => visit.delete_open::<Policy>().await,
        _ => Next::unknown(),
    }
}

pub async fn show(visit: Visit) -> Result {
    let (here, mut policies) = (visit.environment()?.id, visit.in_organization::<Policy>().await?);
    if let Some(rule) = visit.query.given("rule") {
        // Of two with one name, this environment's.
        let named = policies.iter().filter(|policy| rule.starts_with(&format!("{}: ", policy.name)));
        if let Some(policy) =
            named.max_by_key(|policy| policy.environment.as_ref().map_or(1, |it| 2 * u8::from(it.id == here.0)))
        {
            return Ok(Redirect::from(visit.plain().with("open", policy.id)).into_response());
        }
        let plans = visit.in_environment::<PlanVersion>().await?;
        if let Some(plan) = plans.iter().find(|plan| rule.starts_with(&format!("{}@{}/", plan.name, plan.version))) {
            return Ok(Redirect::from(Destination::Plans.opening(&visit, plan.id)).into_response());
        }
    }
    policies.retain(|policy| policy.environment.as_ref().is_none_or(|environment| environment.id == here.0));
    policies.sort_by(|one, other| one.name.cmp(&other.name));
    let stored = visit.house.export(&visit.caller, visit.organization()?, Some(&here.to_string())).await?;
    let may_edit = visit.may(Right::ChangeConfiguration);
    let panel = match (visit.open::<Policy>().await?, visit.query.raw("new")) {
        (Some(policy), _) => Some(editor::panel(&visit, &policy).await?),
        (_, "policy") if may_edit => Some(editor::create(&visit)),
        (_, "question") if visit.may(Right::Explain) => Some(question(&visit).await?),
        _ => None,
    };
    let rows = policies.iter().map(|policy| {
        let counts = [Effect::Allow, Effect::Approve, Effect::Deny].into_iter().filter_map(|effect| {
            let count = policy.rules.iter().filter(|rule| rule.effect == effect).count();
            (count > 0).then(|| format!("{count} {effect}"))
        });
        Row::opening(
            &visit,
            policy.id,
            views![
                text(&policy.name),
                badge(statuses::switched(policy.enabled, false)),
                text_or_dash(spec_in(&stored, policy).map(covered)),
                text(scope(policy)),
                text_or_dash(Some(counts.collect::<Vec<_>>().join(", "))),
            ],
        )
    });
    let new = || may_edit.then(|| new_link(visit.creating("policy"), "New policy"));
    let order = "Deny beats approve, approve beats allow, and a call that no rule matches is denied.";
    let content = match policies.is_empty() {
        true => empty(Glyph::Shield, "No policies yet", "Until a policy allows a call, the gate denies it.", new()),
        false => (table("Policies", COLUMNS, rows), group("pager", views![aside(order)])).into_any(),
    };
    let lost = visit
        .query
        .given("rule")
        .map(|rule| group("sheet", views![notice(Tone::Warning, format!("No policy holds \"{rule}\" any more."))]));
    visit
        .page(Destination::Policies)
        .tool(visit.may(Right::Explain).then(|| button_link(visit.creating("question"), "Explain a call")))
        .tool(new())
        .panel(panel)
        .show((lost, content))
}

fn spec_in<'a>(document: &'a Document, policy: &Policy) -> Option<&'a PolicySpec> {
    match policy.environment {
        Some(_) => document.policies.get(&policy.name),
        None => document.organization_policies.as_ref()?.get(&policy.name),
    }
}

fn scope(policy: &Policy) -> &str {
    policy.environment.as_ref().map_or("All environments", |environment| &environment.name)
}

fn covered(spec: &PolicySpec) -> String {
    let roles = spec.roles.as_ref().map(|roles| roles.iter().map(|role| format!("{role}s")).collect());
    let worded = |names: &Option<Vec<String>>, words| {
        names.as_ref().map(|names| names.iter().map(|name| format!("{words} {name}")).collect())
    };
    let lists = [
        spec.agents.clone(),
        spec.users.clone(),
        roles,
        worded(&spec.environments, "agents in"),
        worded(&spec.tools, "callers of"),
    ];
    let is_bound = lists.iter().any(Option::is_some);
    match lists.into_iter().flatten().flatten().collect::<Vec<String>>().join(", ") {
        names if !names.is_empty() => names,
        _ if is_bound => "Nobody".into(),
        _ => "Every agent".into(),
    }
}

async fn question(visit: &Visit) -> Result<AnyView> {
    let callers = trial::callers(visit, Right::Explain).await?;
    let tools = tools::tool_names(visit).await?;
    let first = callers.first().map(|(id, _)| id.clone()).unwrap_or_default();
    let form = visit
        .form("policy.explain")
        .select("Caller", "agent", callers, first)
        .select("Tool", "tool", choices(tools), "")
        .area("Arguments", "arguments", "", 4)
        .example("{}")
        .hint("Nothing is sent. Left empty, the tool's schema is not checked.")
        .submit("Explain");
    Ok(visit.panel("Explain a call", views![form]))
}
