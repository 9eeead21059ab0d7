//! What the gate would say to an agent's call of each tool.

use gatehouse_services::Result;
use gatehouse_services::access::{Agent, Right};
use gatehouse_services::gate::{Explanation, Place};
use gatehouse_services::policy::Effect;
use leptos::prelude::*;

use crate::components::*;
use crate::pages::statuses;
use crate::web::Visit;

const TITLE: &str = "What it can do";
const COLUMNS: &[Column] = &[Column("Tool", "lead wide"), Column("Decision", "status")];
const LISTED: usize = 200;

pub async fn section_for(visit: &Visit, agent: &Agent) -> Result<Option<AnyView>> {
    if !visit.may(Right::Explain) || !agent.enabled {
        return Ok(None);
    }
    let id = agent.id.to_string();
    let place = Place { organization: Some(visit.organization()?), environment: None, agent: Some(&id) };
    let all = visit.house.explain_all(visit.caller.clone(), place).await?;
    let (open, closed): (Vec<_>, Vec<_>) = all.into_iter().partition(|tool| tool.listed);
    let is_conditional = open.iter().any(|tool| tool.decision == Effect::Deny);
    let denied = (!closed.is_empty()).then(|| {
        folded(counted(closed.len(), ["tool is denied", "tools are denied"]), false, views![list(visit, closed)])
    });
    Ok(Some(section(
        TITLE,
        views![
            if open.is_empty() { aside("Nothing. No policy allows it any tool.") } else { list(visit, open) },
            is_conditional.then(|| aside(
                "A call to a tool marked Depends is judged by its arguments, a condition or the budget."
            )),
            denied,
        ],
    )))
}

fn list(visit: &Visit, tools: Vec<Explanation>) -> AnyView {
    let more = tools.len().checked_sub(LISTED + 1).map(|more| aside(format!("And {} more.", thousands(more + 1))));
    let rows = tools.into_iter().take(LISTED).map(|Explanation { decision, reason, rule, tool, listed, .. }| {
        // The gate lists such a tool, yet refuses a call with no arguments.
        let status = if listed && decision == Effect::Deny { statuses::DEPENDS } else { decision.into() };
        let cells = views![view! { <span title=reason>{text_or_dash(tool)}</span> }, badge(status)];
        match rule {
            Some(rule) => Row::to(Destination::Policies.href(visit).with("rule", rule), cells),
            None => Row::plain(cells),
        }
    });
    (table(TITLE, COLUMNS, rows), more).into_any()
}
