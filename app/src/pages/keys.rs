//! Keys for the REST API: the user's own, and the organization's for services.

use gatehouse_services::access::{ApiKey, KeyInput, Right, Role};

use super::members::ROLES;
use crate::components::*;
use crate::web::{Acted, Done, Frame, Next, Result, Visit, word};

const COLUMNS: &[Column] =
    &[Column("Name", "lead"), Column("Acts as", "status wide"), Column("Begins with", "code"), Column("Made", "time")];

pub async fn act(visit: Visit) -> Acted {
    let (house, caller, organization, sent) = (&visit.house, &visit.caller, visit.organization()?, &visit.sent);
    match visit.verb() {
        "key.create" => {
            let issued = match (KeyInput { name: sent.text("name"), role: sent.choice("role")? }) {
                service @ KeyInput { role: Some(_), .. } => {
                    house.create_service_key(caller, organization, service).await?
                }
                personal => house.create_personal_key(caller, personal).await?,
            };
            Next::instead(shown_once(&issued.key, "key"))
        }
        "key.delete" if sent.has("service") => visit.delete_open::<ApiKey>().await,
        "key.delete" => {
            house.delete_personal_key(caller, visit.open_id()?).await?;
            Ok(Next::Go(visit.closed().with("done", Done::Revoked)))
        }
        _ => Next::unknown(),
    }
}

pub async fn show(visit: Visit) -> Result {
    visit.organization()?;
    let (mut keys, may_manage) =
        (visit.house.list_personal_keys(&visit.caller, Frame::MENU).await?.results, visit.may(Right::ManageAccess));
    if may_manage {
        keys.extend(visit.in_organization::<ApiKey>().await?);
    }
    let open = visit.query.id("open")?;
    let panel = match keys.iter().find(|key| Some(key.id) == open) {
        Some(key) => {
            let facts = FactList::default()
                .text("Acts as", holder(key))
                .with("Begins with", code(&key.hint))
                .with("Made", moment(key.created_at));
            let revoke = visit.form("key.delete").when(key.role.is_some(), |form| form.hidden("service", true));
            Some(visit.panel(
                &key.name,
                views![facts.show(), revoke.confirm("Revoke", "Whatever uses it is refused from its next request on.")],
            ))
        }
        None => visit.query.has("new").then(|| {
            let roles = [(String::new(), "Me, with my roles in all my organizations".into())]
                .into_iter()
                .chain(variants(ROLES));
            let form = visit.form("key.create").text("Name", "name", "").example("deploy script").required();
            visit.panel(
                "New key",
                views![
                    form.when(may_manage, |form| form.select("Acts as", "role", roles, word(Role::Viewer)))
                        .submit("Make the key")
                ],
            )
        }),
    };
    let rows = keys.iter().map(|key| {
        Row::opening(&visit, key.id, views![text(&key.name), holder(key), text(&key.hint), moment(key.created_at)])
    });
    let new = || new_link(visit.creating("key"), "New key");
    let content = match keys.is_empty() {
        true => empty(
            Glyph::Key,
            "No keys yet",
            "A key lets a script use the REST API, which `/docs` describes. Agents have tokens instead.",
            Some(new()),
        ),
        false => table("Keys", COLUMNS, rows),
    };
    visit.page(Destination::Keys).tool(new()).panel(panel).show(content)
}

fn holder(key: &ApiKey) -> String {
    key.role.map_or("You".into(), |role| format!("A service, as {role}"))
}
