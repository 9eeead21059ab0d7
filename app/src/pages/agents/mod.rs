//! Agents: their limits, their tokens and what the gate lets each do.

mod abilities;
mod tokens;

use gatehouse_services::access::{Agent, AgentInput, Right, TokenInput};
use gatehouse_services::configuration::{NewAgent, Preset};
use gatehouse_services::costs::Money;
use gatehouse_services::safeguards::Halted;
use leptos::prelude::*;

use super::budgets::budget_field;
use super::{kill_switch, statuses};
use crate::components::*;
use crate::web::{Acted, Result, Visit, word};

const COLUMNS: &[Column] = &[
    Column("Name", "lead"),
    Column("State", "status"),
    Column("Tags", ""),
    Column("Calls a minute", "number optional"),
    Column("At once", "number optional"),
    Column("This month", "number"),
    Column("Budget", "number optional"),
];
const PRESETS: [(Preset, &str); 3] = [
    (Preset::ApproveWrites, "Read freely; anything else needs approval"),
    (Preset::ReadOnly, "Only read"),
    (Preset::NoRules, "Nothing, until a policy allows it"),
];

pub async fn act(visit: Visit) -> Acted {
    let sent = &visit.sent;
    match visit.verb() {
        "agent.create" => {
            let (name, environment) = (sent.text("name"), Some(visit.environment()?.id.to_string()));
            let new = NewAgent {
                name,
                environment,
                preset: sent.choice("preset")?,
                allow: vec![],
                approve: vec![],
                deny: vec![],
            };
            let agent = visit.house.add_agent(&visit.caller, visit.organization()?, new).await?.agent;
            tokens::issue(&visit, agent.id, TokenInput::default()).await
        }
        "agent.save" => {
            let mut input = AgentInput::default();
            (input.name, input.tags, input.enabled) =
                (Some(sent.text("name")), Some(sent.split("tags", ',')), Some(sent.has("enabled")));
            (input.calls_per_minute, input.concurrent_calls) =
                (sent.number("calls_per_minute")?, sent.number("concurrent_calls")?);
            input.monthly_budget_usd = Some(sent.dollars::<Money>("monthly_budget_usd")?.map(as_float));
            visit.saved(visit.save::<Agent>(Some(visit.open_id()?), input).await?.id)
        }
        "agent.delete" => visit.delete_open::<Agent>().await,
        verb if verb.starts_with("token.") => tokens::act(&visit).await,
        _ => kill_switch::act(&visit, Halted::Agent(visit.open_id()?)).await,
    }
}

pub async fn show(visit: Visit) -> Result {
    let (mut agents, may_edit) = (visit.in_environment::<Agent>().await?, visit.may(Right::ChangeConfiguration));
    agents.sort_by(|one, other| one.name.cmp(&other.name));
    let spending = visit.house.spent_by_agents(&visit.caller, visit.organization()?).await?;
    let spent = |agent: &Agent| spending.get(&agent.id).copied().unwrap_or_default();
    let panel = match visit.open::<Agent>().await? {
        Some(agent) => Some(panel(&visit, &agent, spent(&agent)).await?),
        None => (may_edit && visit.query.has("new")).then(|| visit.panel("New agent", views![create_form(&visit)])),
    };
    let rows = agents.iter().map(|agent| {
        Row::opening(
            &visit,
            agent.id,
            views![
                text(&agent.name),
                badge(statuses::switched(agent.enabled, agent.halted.is_some())),
                chips(agent.tags.clone()),
                thousands(agent.calls_per_minute),
                thousands(agent.concurrent_calls),
                cost(Some(spent(agent)), false),
                text_or_dash(budget(agent).map(dollars)),
            ],
        )
    });
    let new = || may_edit.then(|| new_link(visit.creating("agent"), "New agent"));
    let content = match agents.is_empty() {
        true => empty(
            Glyph::Bot,
            "No agents yet",
            "An agent is an identity for one client, with its own token, limits and rules.",
            new(),
        ),
        false => table("Agents", COLUMNS, rows),
    };
    visit.page(Destination::Agents).tool(new()).panel(panel).show(content)
}

pub fn create_form(visit: &Visit) -> AnyView {
    let form = visit.form("agent.create").text("Name", "name", "").example("claude-code").required();
    form.select("What it may do", "preset", variants(PRESETS), word(Preset::ApproveWrites)).submit("Add the agent")
}

fn budget(agent: &Agent) -> Option<Money> {
    agent.monthly_budget_usd.map(Money::from_dollars)
}

async fn panel(visit: &Visit, agent: &Agent, spent: Money) -> Result<AnyView> {
    let (abilities, tokens) = (abilities::section_for(visit, agent).await?, tokens::section_for(visit, agent).await?);
    let facts = FactList::default()
        .with("State", badge(statuses::switched(agent.enabled, agent.halted.is_some())))
        .text(
            "Limits",
            format!(
                "{} calls a minute, {} at once",
                thousands(agent.calls_per_minute),
                thousands(agent.concurrent_calls)
            ),
        )
        .with("This month", cost(Some(spent), false))
        .with(
            "Budget",
            budget(agent).map(|budget| (gauge(spent, budget), format!(" of {}", dollars(budget))).into_any()),
        )
        .with("Calls", link(Destination::Calls.href(visit).with("agent", agent.id), "Show its calls"))
        .id("Id", "agent's id", agent.id);
    let may_edit = visit.may(Right::ChangeConfiguration);
    let delete = may_edit.then(|| {
        visit.form("agent.delete").confirm("Delete", "Its tokens stop working at once. The audit log keeps its calls.")
    });
    Ok(visit.panel(
        &agent.name,
        views![
            kill_switch::state(visit, agent.halted.as_ref()),
            facts.show(),
            abilities,
            tokens,
            may_edit.then(|| folded("Settings", visit.verb() == "agent.save", views![settings(visit, agent)])),
            group("actions", views![kill_switch::switch(visit, agent.halted.as_ref()), delete]),
        ],
    ))
}

fn settings(visit: &Visit, agent: &Agent) -> AnyView {
    let form = visit
        .form("agent.save")
        .text("Name", "name", &agent.name)
        .required()
        .text("Tags", "tags", agent.tags.join(", "))
        .hint("With commas between them. Conditions see them as `caller.tags`.")
        .typed("number", "Calls a minute", "calls_per_minute", agent.calls_per_minute)
        .typed("number", "Calls at once", "concurrent_calls", agent.concurrent_calls);
    budget_field(form, budget(agent)).checkbox("Enabled", "enabled", agent.enabled).submit("Save")
}
