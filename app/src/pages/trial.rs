//! Trying a call from a page: who makes it, what the gate would decide, and what came of it.

use gatehouse_services::Result;
use gatehouse_services::access::{Agent, Right};
use gatehouse_services::gate::{Call, Explanation, Outcome, Place, Requester};
use leptos::prelude::*;

use crate::components::*;
use crate::web::{Acted, Frame, Next, Visit};

/// The user, and the agents if the user holds `right`.
pub async fn callers(visit: &Visit, right: Right) -> Result<Vec<Choice>> {
    let agents = if visit.may(right) { agent_names(visit).await? } else { Vec::new() };
    Ok(agents.into_iter().chain([(String::new(), "Myself".into())]).collect())
}

/// By id, in the order of their names.
pub async fn agent_names(frame: &Frame) -> Result<Vec<Choice>> {
    let mut agents = frame.in_environment::<Agent>().await?;
    agents.sort_by(|one, other| one.name.cmp(&other.name));
    Ok(agents.into_iter().map(|agent| (agent.id.to_string(), agent.name)).collect())
}

/// `agent` is an id, or empty for the user as themselves.
pub fn place<'a>(frame: &'a Frame, agent: &'a str) -> Result<Place<'a>> {
    let (organization, environment) = (Some(frame.organization()?), Some(frame.environment()?.name.as_str()));
    Ok(Place { organization, environment, agent: Some(agent).filter(|agent| !agent.is_empty()) })
}

pub async fn requester(visit: &Visit) -> Result<Requester> {
    visit.house.requester(visit.caller.clone(), place(visit, visit.sent.raw("agent"))?).await
}

pub async fn explain(visit: &Visit, tool: &str) -> Acted {
    let (place, arguments) = (place(visit, visit.sent.raw("agent"))?, visit.sent.arguments()?);
    let Explanation { decision, reason, rule, set_aside, listed, .. } =
        visit.house.explain(visit.caller.clone(), place, tool, arguments.as_deref()).await?;
    let facts = FactList::default()
        .with("Decision", badge(decision))
        .text("Because", reason)
        .with("Rule", rule.map(|rule| rule_link(visit, rule)))
        .text("Set aside", set_aside.join("; "))
        .text("Listed", String::from(if listed { "The caller sees this tool" } else { "Hidden from the caller" }));
    Next::below(facts.show())
}

pub async fn call(visit: &Visit, tool: String) -> Acted {
    let call = Call { tool, arguments: visit.sent.arguments()?, ..Call::default() };
    let report = visit.house.call(requester(visit).await?, call).await?;
    let outcome = match report.outcome {
        Outcome::Result { json, is_error: false } => views![notice(Tone::Good, "The tool answered."), json_block(json)],
        Outcome::Result { json, .. } | Outcome::Error(json) => {
            views![notice(Tone::Bad, "The call failed."), json_block(json)]
        }
        Outcome::Refused(refusal) => {
            let request = refusal
                .waiting
                .map(|it| link(Destination::Approvals.opening(visit, it.approval_id), "Open the request"));
            views![notice(Tone::Warning, refusal.message), request]
        }
    };
    Next::below((outcome, link(Destination::Calls.opening(visit, report.run_id), "Open the call")).into_any())
}

/// A rule's label begins with its policy's name, and the policies page finds it by that. So too a plan's grant.
pub fn rule_link(frame: &Frame, rule: String) -> AnyView {
    link(Destination::Policies.href(frame).with("rule", &rule), rule)
}
