//! The organization's stages.

use gatehouse_services::access::{Environment, EnvironmentInput, Right, Stage};
use leptos::prelude::*;

use crate::components::*;
use crate::web::{Acted, Done, Href, Next, Result, Visit, word};

const COLUMNS: &[Column] = &[Column("Name", "lead"), Column("Stage", ""), Column("Made", "time")];
const STAGES: [(Stage, &str); 3] =
    [(Stage::Dev, "Development"), (Stage::Staging, "Staging"), (Stage::Prod, "Production")];

pub async fn act(visit: Visit) -> Acted {
    // The address names an environment, which may be the one that gets a new name or goes.
    let page = Href::to(Destination::Environments.path()).with("org", visit.organization()?);
    match visit.verb() {
        "environment.save" => {
            let input = EnvironmentInput { name: Some(visit.sent.text("name")), stage: visit.sent.choice("type")? };
            let saved = visit.save::<Environment>(visit.query.id("open")?, input).await?;
            Ok(Next::Go(page.with("env", &saved.name).with("open", saved.id).with("done", Done::Saved)))
        }
        "environment.delete" => {
            if let Some(environment) = visit.open::<Environment>().await? {
                super::organizations::check_typed_name(&visit, &environment.name)?;
            }
            visit.delete_open::<Environment>().await.map(|_| Next::Go(page.with("done", Done::Deleted)))
        }
        _ => Next::unknown(),
    }
}

pub async fn show(visit: Visit) -> Result {
    let (environments, may_edit) =
        (visit.in_organization::<Environment>().await?, visit.may(Right::ChangeConfiguration));
    let panel = match visit.open::<Environment>().await? {
        Some(environment) => {
            let delete = || {
                let form = visit.form("environment.delete").text("Type its name", "typed_name", "").required();
                form.confirm(
                    "Delete",
                    "Its connections, agents, policies and plans go with it. The audit log keeps its calls.",
                )
            };
            let controls = may_edit.then(|| (form(&visit, Some(&environment)), delete()));
            Some(visit.panel(
                &environment.name,
                views![FactList::default().id("Id", "environment's id", environment.id).show(), controls],
            ))
        }
        None => {
            (may_edit && visit.query.has("new")).then(|| visit.panel("New environment", views![form(&visit, None)]))
        }
    };
    let rows = environments.iter().rev().map(|environment| {
        let stage = STAGES.iter().find(|(stage, _)| *stage == environment.stage).map(|(_, words)| *words);
        Row::opening(&visit, environment.id, views![text(&environment.name), stage, moment(environment.created_at)])
    });
    let new = || may_edit.then(|| new_link(visit.creating("environment"), "New environment"));
    let content = match environments.is_empty() {
        true => empty(Glyph::Layers, "No environments", "Connections, agents and plans each belong to one.", new()),
        false => table("Environments", COLUMNS, rows),
    };
    visit.page(Destination::Environments).tool(new()).panel(panel).show(content)
}

fn form(visit: &Visit, old: Option<&Environment>) -> AnyView {
    let form = visit.form("environment.save").text("Name", "name", old.map_or("", |old| &old.name)).required();
    form.select("Stage", "type", variants(STAGES), word(old.map(|old| old.stage).unwrap_or_default())).submit("Save")
}
