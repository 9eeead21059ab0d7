//! A request in words, answered with the tools that the user or an agent may use.

use gatehouse_services::access::Right;
use gatehouse_services::assistant::{AgentAnswer, AgentCall, Planner};
use gatehouse_services::audit::RunOutcome;
use gatehouse_services::safeguards::Finding;
use leptos::prelude::*;

use super::trial;
use crate::components::*;
use crate::web::{Acted, Next, Result, Visit};

pub async fn act(visit: Visit) -> Acted {
    if visit.verb() != "agent.ask" {
        return Next::unknown();
    }
    let answer = visit.house.answer_request(trial::requester(&visit).await?, visit.sent.document("request")).await?;
    Next::below(reply(&visit, answer))
}

pub async fn show(visit: Visit) -> Result {
    let callers = trial::callers(&visit, Right::ActAsAgent).await?;
    let form = visit
        .form("agent.ask")
        .area("What do you need?", "request", "", 3)
        .example("Find customer Asha, show her orders, and retrieve the refund policy.")
        .required()
        .when(callers.len() > 1, |form| form.select("Ask as", "agent", callers, ""))
        .submit("Ask");
    let intro = view! { <header class="intro"><h2>"Ask the agent"</h2>{aside("It answers with the tools that you may use. Each call passes the gate like any other.")}</header> };
    visit.page(Destination::Ask).show(group("guide prose", views![intro, form]))
}

fn reply(visit: &Visit, answer: AgentAnswer) -> AnyView {
    let by = match answer.answered_by {
        Planner::Claude => "Claude",
        Planner::Deterministic => {
            "The built-in planner, which knows only the demo's tools. Add an Anthropic provider to ask Claude."
        }
    };
    let found = (!answer.findings.is_empty())
        .then(|| format!("Screening found {} in the request.", Finding::list(&answer.findings)));
    let entries = Destination::Audit.href(visit).with("run", answer.run_id);
    let facts = FactList::default()
        .text("Answered by", String::from(by))
        .usage(visit, &answer.usage)
        .with("Record", visit.may(Right::ReadAudit).then(|| link(entries, "Show its audit entries")));
    let calls: Vec<_> = answer.calls.into_iter().map(|it| call(visit, it)).collect();
    group(
        "stack roomy",
        views![
            found.map(|found| notice(Tone::Warning, found)),
            answer.error.map(|error| notice(Tone::Bad, error)),
            view! { <div class="boxed"><Prose text=answer.answer /></div> },
            (!calls.is_empty()).then(|| section("Calls", calls)),
            facts.show(),
        ],
    )
}

fn call(visit: &Visit, call: AgentCall) -> AnyView {
    let outcome = match call.status {
        "ok" => RunOutcome::Succeeded,
        "denied" => RunOutcome::Denied,
        "approval_required" => RunOutcome::AwaitingApproval,
        _ => RunOutcome::Failed,
    };
    let request = call.approval_id.map(|id| link(Destination::Approvals.opening(visit, id), "Open the request"));
    let details = views![
        json_block(call.arguments.get()),
        call.message.map(aside),
        call.result.map(|result| json_block(result.to_string())),
    ];
    let marks = views![
        call.untrusted.then(|| chips([if call.findings.is_empty() { "untrusted" } else { "flagged" }.into()])),
        request,
        badge(outcome)
    ];
    group("beside", views![folded(call.tool, false, details), group("actions", marks)])
}
