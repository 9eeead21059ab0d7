//! The user's organizations. Opening one also switches to it.

use gatehouse_services::Error;
use gatehouse_services::access::{Organization, OrganizationInput, Right};
use gatehouse_services::safeguards::Halted;
use leptos::prelude::*;

use super::{kill_switch, statuses};
use crate::components::*;
use crate::web::{Acted, Done, Href, Next, Result, Visit};

const COLUMNS: &[Column] =
    &[Column("Name", "lead"), Column("State", "status"), Column("Your role", ""), Column("Made", "time")];

pub async fn act(visit: Visit) -> Acted {
    let (house, caller, sent) = (&visit.house, &visit.caller, &visit.sent);
    match visit.verb() {
        "organization.create" => {
            let made = house.create_organization_with_environment(caller, &sent.text("name")).await?;
            Ok(Next::Go(page_of(&made).with("done", Done::Saved)))
        }
        "organization.save" => {
            let range = |text: String| {
                text.parse().map_err(|_| {
                    Error::invalid("private_networks", format!("\"{text}\" is no range such as 10.0.0.0/8"))
                })
            };
            let ranges = sent
                .split("private_networks", ',')
                .into_iter()
                .map(range)
                .collect::<gatehouse_services::Result<_>>()?;
            let input = OrganizationInput {
                name: Some(sent.text("name")),
                private_networks: sent.has("private_networks").then_some(ranges),
                ..OrganizationInput::default()
            };
            let saved = house.update_organization(caller, visit.organization()?, input).await?;
            Ok(Next::Go(page_of(&saved).with("done", Done::Saved)))
        }
        "organization.delete" => {
            let organization = house.organization(caller, visit.organization()?).await?;
            check_typed_name(&visit, &organization.name)?;
            house.delete_organization(caller, organization.id).await?;
            Ok(Next::Go(Href::to(Destination::Organizations.path()).with("done", Done::Deleted)))
        }
        _ => kill_switch::act(&visit, Halted::Organization).await,
    }
}

/// Deleting much at once takes more than a click.
pub fn check_typed_name(visit: &Visit, name: &str) -> gatehouse_services::Result<()> {
    if visit.sent.text("typed_name") == name {
        Ok(())
    } else {
        Err(Error::invalid("typed_name", format!("type \"{name}\" to delete it")))
    }
}

fn page_of(organization: &Organization) -> Href {
    Href::to(Destination::Organizations.path()).with("org", &organization.name).with("open", organization.id)
}

pub async fn show(visit: Visit) -> Result {
    let may_found = visit.caller.is_superuser() || visit.house.settings.open_registration;
    let panel = match &visit.place {
        Some(place) if visit.query.has("open") => Some(panel(&visit, &place.organization)),
        _ => (may_found && visit.query.has("new")).then(|| {
            visit.panel(
                "New organization",
                views![visit.form("organization.create").text("Name", "name", "").required().submit("Create")],
            )
        }),
    };
    let rows = visit.organizations.iter().map(|organization| {
        let state = badge(statuses::switched(true, organization.halted.is_some()));
        let role = text_or_dash(organization.role.map(|role| format!("{role:?}")));
        Row::to(page_of(organization), views![text(&organization.name), state, role, moment(organization.created_at)])
    });
    let content = match visit.organizations.is_empty() {
        true => none_yet(),
        false => table("Organizations", COLUMNS, rows),
    };
    let new = may_found.then(|| new_link(visit.creating("organization"), "New organization"));
    visit.page(Destination::Organizations).tool(new).panel(panel).show(content)
}

pub fn none_yet() -> AnyView {
    empty(Glyph::User, "You belong to no organization", "Ask an admin for an invitation, then open its link.", None)
}

fn panel(visit: &Visit, organization: &Organization) -> AnyView {
    let ranges = organization.private_networks.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
    let may_edit = visit.may(Right::ChangeConfiguration);
    let form = visit.form("organization.save").text("Name", "name", &organization.name).required().when(visit.caller.is_superuser(), |form| {
        let form = form.text("Private networks", "private_networks", &ranges).example("10.0.0.0/8, 192.168.4.0/24");
        form.hint("Servers that this organization's admins add may be in these ranges, and otherwise only on public addresses.")
    });
    let delete = may_edit.then(|| {
        let form = visit.form("organization.delete").text("Type its name", "typed_name", "").required();
        form.confirm("Delete", "Everything in it goes, except its audit chain.")
    });
    visit.panel(
        &organization.name,
        views![
            kill_switch::state(visit, organization.halted.as_ref()),
            FactList::default().id("Id", "organization's id", organization.id).text("May reach", ranges).show(),
            may_edit.then(|| form.submit("Save")),
            group("actions", views![kill_switch::switch(visit, organization.halted.as_ref()), delete]),
        ],
    )
}
