//! This month's spending against each budget.

use gatehouse_services::access::{Agent, AgentInput, OrganizationInput, Right};
use gatehouse_services::costs::{CostFilter, Money};
use leptos::prelude::*;
use uuid::Uuid;

use crate::components::*;
use crate::web::{Acted, Done, Next, Result, Visit};

const COLUMNS: &[Column] = &[
    Column("Holder", "lead"),
    Column("Environment", "optional"),
    Column("Spent", "number"),
    Column("Budget", "number"),
    Column("Used", "status wide"),
];

/// The organization, or one of its agents.
struct Holder {
    id: Uuid,
    name: String,
    environment: String,
    spent: Money,
    budget: Option<Money>,
}

pub async fn act(visit: Visit) -> Acted {
    let (organization, id, budget) =
        (visit.organization()?, visit.open_id::<Uuid>()?, visit.sent.dollars::<Money>("monthly_budget_usd")?);
    match visit.verb() {
        "budget.save" if id == organization.0 => {
            let input = OrganizationInput { monthly_budget_usd: Some(budget), ..OrganizationInput::default() };
            visit.house.update_organization(&visit.caller, organization, input).await?;
        }
        "budget.save" => {
            let mut input = AgentInput::default();
            input.monthly_budget_usd = Some(budget.map(as_float));
            visit.save::<Agent>(Some(id), input).await?;
        }
        _ => return Next::unknown(),
    }
    visit.done(Done::Saved)
}

pub async fn show(visit: Visit) -> Result {
    let (house, caller, organization) = (&visit.house, &visit.caller, visit.organization()?);
    let month = house.cost_summary(caller, organization, CostFilter { days: Some(1), environment: None }).await?;
    let (spending, agents) =
        (house.spent_by_agents(caller, organization).await?, visit.in_organization::<Agent>().await?);
    let mut agents: Vec<_> = agents
        .into_iter()
        .map(|agent| Holder {
            id: agent.id.0,
            spent: spending.get(&agent.id).copied().unwrap_or_default(),
            budget: agent.monthly_budget_usd.map(Money::from_dollars),
            name: agent.name,
            environment: agent.environment.name,
        })
        .collect();
    agents.sort_by(|one, other| (other.spent, &one.name).cmp(&(one.spent, &other.name)));
    let (name, environment) = ("The whole organization".into(), "All".into());
    let whole =
        Holder { id: organization.0, name, environment, spent: month.spent_this_month, budget: month.monthly_budget };
    let holders: Vec<_> = [whole].into_iter().chain(agents).collect();

    let rows = holders.iter().map(|holder| {
        Row::opening(
            &visit,
            holder.id,
            views![
                text(&holder.name),
                text(&holder.environment),
                cost(Some(holder.spent), false),
                text_or_dash(holder.budget.map(dollars)),
                holder.budget.map(|budget| gauge(holder.spent, budget)),
            ],
        )
    });
    let open = visit.query.id::<Uuid>("open")?;
    let note = "A budget covers a calendar month in UTC, and stops the next call once it is used up. Unpriced tokens count against none.";
    visit
        .page(Destination::Budgets)
        .panel(holders.iter().find(|holder| Some(holder.id) == open).map(|holder| panel(&visit, holder)))
        .show((table("Budgets", COLUMNS, rows), group("pager", views![aside(note)])))
}

fn panel(visit: &Visit, holder: &Holder) -> AnyView {
    let facts = FactList::default()
        .with("This month", cost(Some(holder.spent), false))
        .with("Used", holder.budget.map(|budget| gauge(holder.spent, budget)));
    let form = visit
        .may(Right::ChangeConfiguration)
        .then(|| budget_field(visit.form("budget.save"), holder.budget).submit("Save"));
    visit.panel(&holder.name, views![facts.show(), form])
}

pub fn budget_field(form: FormBuilder<'_>, budget: Option<Money>) -> FormBuilder<'_> {
    form.text("Monthly budget in dollars", "monthly_budget_usd", budget.map(exact).unwrap_or_default())
        .example("No limit")
}
