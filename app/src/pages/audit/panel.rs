//! Every field of one entry.

use gatehouse_services::audit::Entry;
use leptos::prelude::*;

use crate::components::*;
use crate::pages::trial::rule_link;
use crate::web::Visit;

pub fn entry(visit: &Visit, entry: Entry) -> AnyView {
    let environment = entry.environment_id.map(|id| {
        let known = visit.place.iter().flat_map(|place| &place.environments).find(|environment| environment.id == id);
        known.map_or(id.to_string(), |environment| environment.name.clone())
    });
    let plan = entry.parent_run_id.filter(|_| ["step:", "plan:"].iter().any(|kind| entry.subject.starts_with(kind)));
    let links = [
        entry.run_id.map(|id| link(Destination::Calls.opening(visit, id), "The call")),
        plan.map(|id| link(Destination::Runs.opening(visit, id), "The plan's run")),
        entry.parent_run_id.or(entry.run_id).map(|id| link(visit.plain().with("run", id), "All entries of its run")),
    ];
    let links: Vec<_> = links.into_iter().flatten().collect();
    let facts = FactList::default()
        .with("Time", view! { <Moment time=entry.time with_milliseconds=true /> }.into_any())
        .text("Subject", entry.subject)
        .text("Actor", entry.actor)
        .text("Action", entry.action.clone())
        .text("Target", entry.target)
        .with("Decision", super::decision(entry.decision.as_deref()))
        .with("Rule", entry.rule.map(|rule| rule_link(visit, rule)))
        .text("Environment", environment)
        .with("Open", (!links.is_empty()).then(|| group("actions", links)));
    let ids = FactList::default()
        .text("Sequence", entry.sequence.to_string())
        .text("Format", entry.version.to_string())
        .id("Organization", "organization's id", entry.organization_id)
        .with("Environment", entry.environment_id.map(|id| copyable(id.to_string(), "environment's id")))
        .with("Caller", entry.caller_id.map(|id| copyable(id, "caller's id")))
        .with("Run", entry.run_id.map(|id| copyable(id.to_string(), "run's id")))
        .with("Parent run", entry.parent_run_id.map(|id| copyable(id.to_string(), "parent run's id")))
        .id("Payload digest", "payload's digest", hex::encode(&entry.payload_digest))
        .id("Hash", "hash", hex::encode(&entry.hash));
    let payload =
        entry.payload.map_or_else(|| aside("The payload has expired. Its digest stays in the chain."), json_block);
    visit.panel(
        entry.action,
        views![facts.show(), section("Details", views![payload]), section("In the chain", views![ids.show()])],
    )
}
