//! The MCP servers behind the gate: their health, their logs and their settings.

mod auth;
mod forms;

pub use forms::{import, import_form};
use gatehouse_services::access::Right;
use gatehouse_services::catalog::{Connection, ConnectionStatus};
use gatehouse_services::files::AuthMode;
use gatehouse_services::safeguards::Halted;
use leptos::prelude::*;

use super::kill_switch;
use crate::components::*;
use crate::web::{Acted, Next, Result, Visit};

const COLUMNS: &[Column] = &[
    Column("Name", "lead narrow"),
    Column("Health", "status"),
    Column("Address or command", "code"),
    Column("Last seen", "time optional"),
    Column("Tools", "number"),
];

pub async fn act(visit: Visit) -> Acted {
    let (house, caller, organization) = (&visit.house, &visit.caller, visit.organization()?);
    match visit.verb() {
        "connection.import" => import(&visit).await,
        "connection.save" => forms::save(&visit).await,
        "connection.secrets" => forms::save_secrets(&visit).await,
        "connection.delete" => visit.delete_open::<Connection>().await,
        "connection.check" if visit.button() == "sync" => {
            let synced = house.sync_connection(caller, organization, visit.open_id()?).await?;
            let words = format!("{}: {} new, {} changed.", synced.message, synced.tools_created, synced.tools_updated);
            Next::below(notice(Tone::Good, words))
        }
        "connection.check" => {
            let connection = house.test_connection(caller, organization, visit.open_id()?).await?.connection;
            Next::below(match connection.status {
                ConnectionStatus::Ok => notice(Tone::Good, "The server answers."),
                _ => notice(Tone::Bad, "The server gave no answer."),
            })
        }
        _ => kill_switch::act(&visit, Halted::Connection(visit.open_id()?)).await,
    }
}

pub async fn show(visit: Visit) -> Result {
    let mut connections = visit.in_environment::<Connection>().await?;
    connections.sort_by(|one, other| one.name.cmp(&other.name));
    let may_edit = visit.may(Right::ChangeConfiguration);
    let panel = match (visit.open::<Connection>().await?, visit.query.raw("new")) {
        (Some(connection), _) if visit.may(Right::OperateConnections) => {
            let report = visit.house.connection_report(&visit.caller, visit.organization()?, connection.id).await?;
            Some(panel(&visit, &report.connection, &report.log))
        }
        (Some(connection), _) => Some(panel(&visit, &connection, &[])),
        (_, "import") if may_edit => Some(visit.panel("Import servers", views![import_form(&visit)])),
        (_, kind @ ("http" | "stdio")) if may_edit => {
            Some(visit.panel("New connection", forms::create(&visit, kind == "stdio")))
        }
        _ => None,
    };
    let rows = connections.iter().map(|connection| {
        let held = (connection.held_tool_count > 0).then(|| format!(" ({} held)", connection.held_tool_count));
        Row::opening(
            &visit,
            connection.id,
            views![
                text(&connection.name),
                badge(connection),
                text(address(connection)),
                connection.last_seen_at.map_or_else(|| NOTHING.into_any(), moment),
                (thousands(connection.tool_count), held),
            ],
        )
    });
    let content = if connections.is_empty() {
        let advice = "A connection is one MCP server. Import the file that Claude, Cursor or VS Code already uses.";
        empty(
            Glyph::Plug,
            "No connections yet",
            advice,
            may_edit.then(|| new_link(visit.creating("import"), "Import servers")),
        )
    } else {
        table("Connections", COLUMNS, rows)
    };
    visit
        .page(Destination::Connections)
        .tool(may_edit.then(|| button_link(visit.creating("import"), "Import")))
        .tool(may_edit.then(|| new_link(visit.creating("http"), "New connection")))
        .panel(panel)
        .show(live("connections", content))
}

/// Words that complete "the server ...". For a missing secret they name no command, since the panel has a form.
pub fn problem(connection: &Connection) -> Option<String> {
    let missing =
        (!connection.missing_secrets.is_empty()).then(|| format!("needs {}", connection.missing_secrets.join(" and ")));
    missing.or(connection.problem.clone()).filter(|_| connection.enabled)
}

fn address(connection: &Connection) -> String {
    let words = connection.endpoint.iter().chain(&connection.command).chain(&connection.args);
    words.map(String::as_str).collect::<Vec<_>>().join(" ")
}

fn panel(visit: &Visit, connection: &Connection, log: &[String]) -> AnyView {
    let tools = Destination::Tools.href(visit).with("connection", connection.id);
    let held = (connection.held_tool_count > 0)
        .then(|| link(tools.clone().with("state", "held"), format!("{} to review", connection.held_tool_count)));
    let has_accounts = connection.auth.as_ref().is_some_and(|auth| auth.mode != AuthMode::ClientCredentials);
    let accounts = has_accounts.then(|| link(Destination::Linked.href(visit), "Connect an account"));
    let facts = FactList::default()
        .with("Health", badge(connection))
        .with(if connection.command.is_some() { "Command" } else { "Address" }, code(address(connection)))
        .text("Protocol", connection.protocol.map(String::from))
        .with("Last seen", connection.last_seen_at.map(moment))
        .with("Tools", link(tools, counted(connection.tool_count, ["tool", "tools"])))
        .with("Held", held)
        .with("Accounts", accounts)
        .text("Skipped", connection.skipped_tools.join("; "))
        .id("Id", "connection's id", connection.id);
    let health =
        views![problem(connection).map(|problem| notice(Tone::Bad, format!("The server {problem}."))), facts.show()];
    let check = visit
        .may(Right::OperateConnections)
        .then(|| visit.form("connection.check").also("Sync tools", "sync").button("Test"));
    let log = (!log.is_empty()).then(|| section("Log", views![listing(&log.join("\n"))]));
    let may_edit = visit.may(Right::ChangeConfiguration);
    let delete = may_edit.then(|| {
        visit
            .form("connection.delete")
            .confirm("Delete", "Its tools and secrets go with it. The audit log keeps its calls.")
    });
    visit.panel(
        &connection.name,
        views![
            kill_switch::state(visit, connection.halted.as_ref()),
            live("health", group("stack", health)),
            may_edit.then(|| forms::secrets(visit, connection)),
            check,
            live("log", log),
            may_edit.then(|| folded(
                "Settings",
                visit.verb() == "connection.save",
                views![forms::edit(visit, connection)]
            )),
            group("actions", views![kill_switch::switch(visit, connection.halted.as_ref()), delete]),
        ],
    )
}
